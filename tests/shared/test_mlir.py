"""Others' programs in upstream MLIR, through their checker.

All run on the CPU, and a sample on each other backend. `check.py BACKEND` itself runs all on any.
"""

import runpy
import subprocess
import sys

import pytest

import vyre

from support import BACKENDS, SHARED

PROGRAMS = sorted((SHARED / "mlir/programs").glob("*.mlir"))
QUICK = [path for path in PROGRAMS if "MnistCnn" not in path.name]
"""The convolutional network takes a minute without a GPU or the CPU backend."""
SHARES = 4


def faults(paths, backend, monkeypatch):
    monkeypatch.setattr(sys, "argv", sys.argv)
    fault = runpy.run_path(str(SHARED / "mlir/check.py"))["fault"]
    assert paths
    return {path.name: why for path in paths if (why := fault(path, backend))}


@pytest.mark.parametrize("share", range(SHARES))
def test_every_program_is_right_on_the_cpu(share, monkeypatch):
    assert faults(PROGRAMS[share::SHARES], "cpu", monkeypatch) == {}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sample_is_right_on_each_backend(backend, monkeypatch):
    assert faults(QUICK[len(backend) :: 11], backend, monkeypatch) == {}


def ptx_of(path):
    module = vyre.load(path)
    try:
        vyre.Pipeline.default("cuda").apply(module)
    except vyre.CompileError as error:
        if error.code == "E-NO-KERNEL":
            return []
        raise
    return [binary.text.data for binary in module.ops]


@pytest.mark.parametrize("share", range(SHARES))
def test_ptxas_takes_every_kernel(share, tmp_path):
    texts = {text for path in PROGRAMS[share::SHARES] for text in ptx_of(path)}
    assert texts
    for text in texts:
        (file := tmp_path / "kernel.ptx").write_text(text)
        subprocess.run(["ptxas", "-arch=sm_90", file, "-o", tmp_path / "kernel.cubin"], check=True)
