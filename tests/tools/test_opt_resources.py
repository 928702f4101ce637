"""`vyre-opt -t resources`."""

import json

import pytest

from vyre.tools.opt import main

from support import ROOT

MATMUL = str(ROOT / "examples" / "matmul.py:matmul")
CROWDED = """\
import vyre

@vyre.kernel(workgroup=1024)
def crowded(data: vyre.Buffer[vyre.u32]):
    held = [vyre.atomic_add(data, k, 1) for k in range(80)]
    for k, x in enumerate(held[::-1]):
        vyre.atomic_add(data, k, x)
"""


def report(capsys, *arguments):
    assert main([*arguments, "-t", "resources", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_registers_and_shared_memory(capsys):
    found = report(capsys, MATMUL, "-p", "vyre-lower,vyre-convert-to-ptx{sm=90}")
    assert found["sm"] == 90 and 8 < found["registers"] < 256 and found["shared_bytes"] > 0
    assert found["spill_store_bytes"] == 0
    assert main([MATMUL, "-t", "resources"]) == 0
    assert f"shared memory: {found['shared_bytes']} bytes\n" in capsys.readouterr().out


def test_spills(capsys, tmp_path):
    (file := tmp_path / "crowded.py").write_text(CROWDED)
    found = report(capsys, f"{file}:crowded")
    assert found["registers"] <= 64
    assert min(found[f"{x}_bytes"] for x in ("stack", "spill_store", "spill_load")) > 0


@pytest.mark.parametrize(
    ("has_ptxas", "sm", "message"), [(False, 80, "cannot run `ptxas`"), (True, 999, "sm_999")]
)
def test_a_missing_or_refusing_ptxas(has_ptxas, sm, message, capsys, monkeypatch, tmp_path):
    if not has_ptxas:
        monkeypatch.setenv("PATH", str(tmp_path))
    assert (
        main([MATMUL, "-p", f"vyre-lower,vyre-convert-to-ptx{{sm={sm}}}", "-t", "resources"]) == 1
    )
    error = capsys.readouterr().err
    assert "error[E-PTXAS]" in error and message in error and "Fix: " in error
