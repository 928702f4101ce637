"""Running upstream MLIR with vyre and with MLIR's own runner, and comparing what they print."""

import contextlib
import io
import re
import subprocess
from pathlib import Path

import numpy as np

import vyre
from vyre.frontends.text import parse_text

LLVM = Path("/usr/lib/llvm-22")
PROGRAMS = Path(__file__).parents[1] / "upstream" / "programs"
_TO_LLVM = (
    "func.func(linalg-generalize-named-ops)",
    "convert-elementwise-to-linalg",
    "convert-tensor-to-linalg",
    "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
    " function-boundary-type-conversion=identity-layout-map}",
    "convert-bufferization-to-memref",
    "expand-realloc",
    "convert-linalg-to-loops",
    "convert-vector-to-scf",
    "scf-forall-to-for",
    "expand-strided-metadata",
    "affine-expand-index-ops",
    "lower-affine",
    "convert-math-to-funcs",
    "convert-scf-to-cf",
    "memref-expand",
    "convert-vector-to-llvm",
    "convert-math-to-llvm{approximate-log1p=false}",
    "convert-math-to-libm",
    "convert-arith-to-llvm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)
_TOKEN = re.compile(r"-?(?:inf|nan|[\d.]+(?:e[-+]?\d+)?)|\S")


def by_mlir(text):
    """What `mlir-runner` prints for a program's `main`."""
    libraries = [
        f"--shared-libs={path}" for path in sorted(LLVM.glob("lib/libmlir_*runner_utils.so.*"))
    ]
    for command in (
        [LLVM / "bin/mlir-opt", f"--pass-pipeline=builtin.module({','.join(_TO_LLVM)})"],
        [LLVM / "bin/mlir-runner", "--entry-point-result=void", *libraries],
    ):
        done = subprocess.run(command, input=text, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        text = done.stdout
    return re.sub(r"base@ = 0x[0-9a-f]+", "base@ = 0x0", text)


def generic(text):
    """A program as MLIR prints it in the generic syntax."""
    command = [LLVM / "bin/mlir-opt", "--mlir-print-op-generic"]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


def compiled(text, backend="reference", **options):
    return vyre.compile(parse_text(text), backend, **options)


def by_vyre(text, backend, **options):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compiled(text, backend, **options)()
    return printed.getvalue()


def assert_same_output(ours, theirs):
    """Integers and all other text agree exactly, and floats in the digits that are printed."""
    for line, wanted in zip(ours.splitlines(), theirs.splitlines(), strict=True):
        for x, y in zip(_TOKEN.findall(line), _TOKEN.findall(wanted), strict=True):
            is_float = re.search(r"\.|e|nan", x + y) and x[-1].isalnum() and len(x + y) > 2
            agree = is_float and np.isclose(float(x), float(y), 2e-5, 1e-7, equal_nan=True)
            assert x == y or agree, f"{line}\nis not\n{wanted}"
