"""Comparisons with `mlir-runner`, of Debian's `mlir-22-tools`. `.ci/run` names this file."""

import os
import re

import pytest

from support import mlir, random_mlir

SEEDS = int(os.environ.get("VYRE_MLIR_SEEDS", 26))
BACKENDS = ("reference", "cpu", "reference", "cpu", "wgsl", "reference", "cpu", "spirv")
_ROUTINE_ULPS = 4
"""Ours are within 2 of the exact value, and the C library's about as near."""


def _table(printed):
    rows = printed.partition("data =")[2].strip().splitlines()
    return [[int(word) for word in re.findall(r"-?\d+", row)] for row in rows]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_program_agrees(seed):
    text, columns = random_mlir.program(seed)
    ours = mlir.by_vyre(mlir.generic(text) if seed % 2 else text, BACKENDS[seed % len(BACKENDS)])
    for row, pair in enumerate(zip(_table(ours), _table(mlir.by_mlir(text)), strict=True)):
        for (op, _, is_exact), x, y in zip(columns, *pair, strict=True):
            assert abs(x - y) <= (0 if is_exact else _ROUTINE_ULPS), (
                f"row {row} of {op}: {x:#x}, not {y:#x}"
            )


@pytest.mark.parametrize("path", sorted(mlir.PROGRAMS.glob("*.mlir")), ids=lambda path: path.stem)
def test_a_stored_output_is_the_runners(path):
    wanted = path.with_suffix(".out").read_text()
    assert mlir.by_mlir(path.read_text()) == wanted
    mlir.assert_same_output(mlir.by_vyre(mlir.generic(path.read_text()), "reference"), wanted)
