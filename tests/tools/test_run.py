"""`vyre-run`, run in this process."""

import json
import pickle
import sys

import numpy as np
import pytest

import vyre
from vyre.tools.run import main

from support import BACKENDS

SCALE = """\
vyre.program.kernel workgroup(2) {
  vyre.program.buffer "a" read_only : u32
  vyre.program.buffer "file" read_write binding 1 count 4 output : u32
  vyre.program.parameter "n" : u32
  %i = vyre.program.id global 0
  %x = vyre.program.load "a"[%i]
  %n = vyre.program.var "n"
  %y = vyre.program.apply mul(%x, %n)
  vyre.program.if %x {
    vyre.program.store "file"[%i], %y
  }
}
"""
KERNELS = """\
import vyre

@vyre.kernel(workgroup=2)
def shift(a: vyre.Buffer[vyre.f32], by: vyre.f32, b: vyre.Buffer[vyre.u32]):
    a[vyre.global_id()] += by
    b[0] = vyre.global_id()
"""
A = np.array([1, 2, 0, 4], np.uint32)
SHIFT = "kernels.py -i a=floats.npy -i by=-1.5 -i b=a.npy --threads 2"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "k.mlir").write_text(SCALE)
    (tmp_path / "kernels.py").write_text(KERNELS)
    np.save("a.npy", A)
    np.save("floats.npy", np.array([2, 4], np.float32))

    def command(arguments, backend="reference"):
        try:
            status = main(["--backend", backend, *arguments.split()])
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return command


def test_entry_chooses_among_kernels(run, tmp_path):
    sums = SCALE.replace("kernel ", 'kernel "sums" ').replace("mul", "add")
    (tmp_path / "k.mlir").write_text(SCALE + sums)
    assert run("k.mlir --entry sums -i a=a.npy -i n=3 -o o.npz")[0] == 0
    assert np.load("o.npz")["file"].tolist() == [4, 5, 0, 7]
    status, _, err = run("k.mlir -i a=a.npy -i n=3")
    assert status != 0 and "--entry" in err


@pytest.mark.parametrize("backend", BACKENDS)
def test_outputs_are_saved_by_name(run, backend):
    status, out, err = run("k.mlir --input a=a.npy --input n=3 --output o.npz", backend)
    assert (status, out) == (0, "") and err.startswith(f"backend: {backend} (")
    with np.load("o.npz") as outputs:
        assert {name: outputs[name].tolist() for name in outputs} == {"file": [3, 6, 0, 12]}


@pytest.mark.parametrize(
    "inputs",
    [
        "a=a.npy -i n=0x10",
        "a=A.BIN -i n=016",
        "a=swapped.npy -i n=n.npy",
        "all.npz",
        "a=all.npz -i n=16",
    ],
)
def test_inputs_come_in_several_forms(run, inputs):
    A.tofile("A.BIN")
    np.save("swapped.npy", A.astype(">u4"))
    np.save("n.npy", 16)
    np.savez_compressed("all.npz", a=A, n=16)
    assert run(f"k.mlir -i {inputs}")[:2] == (0, "file: uint32[4] = [16, 32,  0, 64]\n")


@pytest.mark.parametrize("size", ["--grid 1", "--grid 1,1,1", "--threads 1x1"])
def test_the_grid_can_be_given(run, size):
    assert run(f"k.mlir -i a=a.npy -i n=3 -O0 {size} -o o.npy")[0] == 0
    assert np.load("o.npy").tolist() == [3, 6, 0, 0]


def test_a_python_kernel_runs(run):
    assert "a: float32[2] = [0.5, 2.5]\n" in run(SHIFT)[1]


def test_the_time_is_reported(run):
    line = run("k.mlir -i a=a.npy -i n=3 --time -o o.npz")[1].split()
    assert line[:2] == ["device", "time:"] and float(line[2]) > 0


def test_a_profile_counts_one_launch(run, tmp_path):
    assert run("k.mlir -i a=a.npy -i n=3 --profile p.json --time")[0] == 0
    (site,) = json.loads((tmp_path / "p.json").read_text())["sites"]
    assert (site["taken"], site["not_taken"]) == (3, 1)


PROFILED = "k.mlir -i a=a.npy -i n=3"
DOUBLING = """\
from xdsl.pattern_rewriter import RewritePattern
from vyre.dialects import kernel

class MulToAdd(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if op.name == "vyre.kernel.mul":
            b = kernel.Builder.before(op, rewriter)
            rewriter.replace(op, [], [(b[op.operands[0]] + b[op.operands[1]]).ssa])
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loaded_pass_runs_before_the_default_pipeline(run, tmp_path, backend):
    (tmp_path / "mine.py").write_text(DOUBLING)
    status, out, _ = run(f"{PROFILED} --load mine.py -p vyre-lower,MulToAdd", backend)
    assert (status, out) == (0, "file: uint32[4] = [4, 5, 0, 7]\n")


def test_a_loaded_pass_runs_at_a_step_of_the_optimiser(run, tmp_path):
    (tmp_path / "mine.py").write_text(DOUBLING)
    edit = "--load mine.py --insert-before vyre-branches-to-selects=MulToAdd"
    assert run(f"{PROFILED} {edit} --profile p.json")[1] == "file: uint32[4] = [4, 5, 0, 7]\n"


@pytest.mark.parametrize("arguments", [f"{PROFILED} --profile", f"--profile {PROFILED}"])
def test_the_table_of_costs_follows_the_results(run, arguments):
    status, out, _ = run(arguments)
    result, titles, *rows, total = out.splitlines()
    assert status == 0 and result == run(PROFILED)[1].strip()
    assert titles.split()[:4] == ["line", "instructions", "efficiency", "sectors"]
    assert any(row.startswith("k.mlir:6 ") and 'load "a"' in row for row in rows)
    assert total.split()[0::3] == ["total", "4"]


def test_saving_a_profile_leaves_standard_output_to_the_results(run):
    _, out, err = run(f"{PROFILED} --profile p.json")
    assert out == run(PROFILED)[1] and "\ntotal " in err


def test_profiles_of_two_pipelines_are_compared(run):
    run(f"{PROFILED} --profile before.json")
    run(f"{PROFILED} --profile after.json --pipeline-of cuda")
    before, after = (vyre.Profile.load(f"{name}.json") for name in ("before", "after"))
    status, out, _ = run("--compare before.json after.json")
    assert status == 0 and f" {before.instructions} -> {after.instructions} " in out


def test_a_profile_saved_at_any_level_guides_the_optimiser(run):
    run(f"{SHIFT} --profile p0.json")
    run(f"{SHIFT} --profile p2.json -O2")
    written, optimised = vyre.Profile.load("p0.json"), vyre.Profile.load("p2.json")
    assert optimised.instructions < written.instructions
    assert run(f'{SHIFT} -p vyre-lower,vyre-apply-profile{{file="p2.json"}}')[0] == 0


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (f"{PROFILED} -p nonesuch", "E-OPTION"),
        (f"{PROFILED} --load missing.py", "E-FILE"),
        (f"{PROFILED} --pipeline-of cuda", "E-USAGE"),
        (f"{PROFILED} --compare a.json b.json", "E-USAGE"),
        ("--compare a.npy b.json", "E-PROFILE"),
    ],
)
def test_bad_passes_and_profiles_are_refused(run, arguments, code):
    status, out, err = run(arguments)
    assert status and not out and f"[{code}]" in err and "Fix:" in err


def test_devices_are_listed(run):
    status, out, _ = run("--list-devices")
    assert status == 0 and "\nreference " in out and out.count("(auto)") == 1


class Planted:
    def __reduce__(self):
        return open, ("unpickled", "w")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "name a program's file"),
        ("k.mlir -i n=3", "`a` is missing"),
        ("k.mlir -i b=a.npy", "with one of a, n"),
        ("k.mlir -i a.npy", "write NAME=VALUE"),
        ("k.mlir -i n=1 -i n=2", "given twice"),
        ("k.mlir -i a=a.npy -i n=three", "not a number"),
        ("k.mlir -i a=a.npy -i n=-1", "not a value of u32"),
        ("k.mlir -i a=a.npy -i n=1.5", "not a value of u32"),
        ("k.mlir -i a=floats.npy -i n=3", "holds float32"),
        ("k.mlir -i a=absent.npy", "absent.npy: error[E-INPUT]: cannot read the input: No such"),
        *(
            (f"k.mlir -i a={name}", f"{name}: error[E-INPUT]")
            for name in ("objects.npy", "pickle.npy", "cut.npy", "huge.npy", "empty.npy", "cut.npz")
        ),
        ("k.mlir --grid 1,2,3,4", "one to three counts"),
        ("k.mlir --grid 1 --threads 1", "not allowed with"),
        ("k.mlir --backend metal", "no backend 'metal'"),
        ("k.mlir --backend wgsl --sanitize", "works on the reference"),
        (f"{SHIFT} --sanitize", "kernels.py:6"),
        (SHIFT, "the kernel has 2 outputs"),
    ],
)
def test_a_failure_is_explained_and_leaves_the_output_alone(run, tmp_path, arguments, expected):
    np.save("objects.npy", np.array([Planted()]))
    whole = (tmp_path / "a.npy").read_bytes()
    files = {
        "pickle.npy": pickle.dumps(Planted()),
        "cut.npy": whole[:-1],
        "huge.npy": whole.replace(b"(4,), }" + b" " * 15, b"(4000000000000000,), }"),
        "empty.npy": b"",
        "cut.npz": b"PK\3\4",
        "o.npy": b"old",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    status, out, err = run(f"{arguments} -o o.npy")
    assert status != 0 and out == ""
    assert expected in err and "\nFix: " in err
    assert (tmp_path / "o.npy").read_bytes() == b"old"
    assert not (tmp_path / "unpickled").exists()
