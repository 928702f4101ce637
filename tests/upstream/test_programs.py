"""Whole programs print what `mlir-runner` printed, which `checks_runner.py` verifies."""

import pytest

from support import BACKENDS, mlir


@pytest.mark.parametrize("backend", [*BACKENDS, "cpu"])
@pytest.mark.parametrize("path", sorted(mlir.PROGRAMS.glob("*.mlir")), ids=lambda path: path.stem)
def test_a_program_prints_what_mlirs_runner_does(path, backend):
    mlir.assert_same_output(
        mlir.by_vyre(path.read_text(), backend), path.with_suffix(".out").read_text()
    )
