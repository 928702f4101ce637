"""The fuzzer's programs are sound, a seeded share of them agrees everywhere, and it can fail."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest

import vyre
from vyre.backends.spirv import spellings as spirv
from vyre.backends.wgsl import spellings as wgsl
from vyre.dialects import kernel, program
from vyre.dialects.operators import intervals
from vyre.dialects.scalars import I32, U32
from vyre.passes.legalize import bounds, workgroup_memory
from vyre.passes.optimize import barriers, cse, dce, licm, memory
from vyre.tools.fuzz import command
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.command import main
from vyre.tools.fuzz.compare import Comparison, routes_of
from vyre.tools.fuzz.generate import generate
from vyre.tools.fuzz.insertions import Insertions
from vyre.tools.opt.catalog import load_files

from support import BACKENDS

USER_PASS = """
from xdsl.pattern_rewriter import RewritePattern
from vyre.dialects.kernel import OPERATOR_OPS

class MinIsMax(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if op.name == "vyre.kernel.min":
            rewriter.replace_op(op, OPERATOR_OPS["max"](*op.operands))
"""


@cache
def comparison(seed):
    return Comparison(generate(seed))


def test_programs_are_valid_and_free_of_races():
    assert [seed for seed in range(40) if not comparison(seed).is_valid] == []


def test_programs_use_the_whole_language():
    ops = [op for seed in range(120) for op in generate(seed).program.walk()]
    statements = {"if", "for", "while", "break", "continue", "return", "leave", "call", "trap"}
    meetings = {f"subgroup_{name}" for name in ("ballot", "shuffle", "reduce", "barrier")}
    others = {"atomic", "barrier", "fence", "print", "async_store", "bitcast", "assume_uniform"}
    assert statements | meetings | others <= {op.name.rpartition(".")[2] for op in ops}
    assert len({op.operator.data for op in ops if isinstance(op, program.ApplyOp)}) > 55
    assert {op.subnormals is None for op in ops if type(op) is program.KernelOp} == {False, True}


def test_a_seed_gives_one_case_and_its_file_reads_back(tmp_path):
    text = generate(7).text()
    assert text == generate(7).text() != generate(8).text()
    path = tmp_path / "case.mlir"
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert Case.load(str(path)).text() == text


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_seeded_share_agrees(backend, tmp_path, capsys):
    count = "20" if backend == "reference" else "6"
    assert main(["--backend", backend, "--count", count, "--output", str(tmp_path)]) == 0
    assert f"{count} of {count} programs agree" in capsys.readouterr().out


def test_every_pass_keeps_the_answer_by_itself():
    for route in routes_of(["reference", "wgsl"], [2]):
        assert comparison(1).check(route, each_pass=True) is None


def _attribute(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value)


def _item(table, key, value):
    return lambda patch: patch.setitem(table, key, value)


def _sloppy_key(op, key_of=cse.key_of):
    return key_of(op)[:-1] if len(op.operands) == 2 else key_of(op)


def _drop_barriers(block):
    for op in [op for op in block.ops if isinstance(op, kernel.BarrierOp)]:
        block.erase_op(op)


OPTIMISED, LEGALISED, WGSL, SPIRV = "reference at level 2", "CUDA's", "wgsl", "spirv"
FAULTS = {
    "value numbering overlooks an operand": (
        _attribute(cse, "key_of", _sloppy_key),
        LEGALISED,
        "after `vyre-",
    ),
    "an atomic with an unused result is dead": (
        _attribute(dce, "_EFFECTS", tuple(k for k in dce._EFFECTS if k is not dce.Kind.ATOMIC)),
        OPTIMISED,
        "vyre-dce",
    ),
    "every load leaves its loop": (
        _attribute(licm, "reads_constant_memory", lambda op: isinstance(op, kernel.LoadOp)),
        OPTIMISED,
        "vyre-licm",
    ),
    "a range is one too narrow": (
        _item(
            intervals.EXACT, "and", lambda a, b: (0, b[1] - 1) if b[0] > 0 else (-(2**63), 2**63)
        ),
        OPTIMISED,
        "vyre-use-ranges",
    ),
    "loads are remembered across loops and barriers": (
        _attribute(memory, "_in_spaces", lambda known, *_: dict(known)),
        OPTIMISED,
        "vyre-forward-memory",
    ),
    "needed barriers are merged away": (
        _attribute(barriers, "_merge", _drop_barriers),
        OPTIMISED,
        "vyre-merge-barriers`: E-RACE",
    ),
    "bounds go unchecked": (
        _attribute(bounds, "_is_plainly_inside", lambda op, width: True),
        LEGALISED,
        "vyre-guard-bounds",
    ),
    "workgroup memory is not zeroed": (
        _attribute(workgroup_memory, "_zero", lambda *_: None),
        LEGALISED,
        "vyre-zero-workgroup-memory",
    ),
    "WGSL's `<` is `<=`": (_item(wgsl.SPELLINGS, ("lt", U32), "{0} <= {1}"), WGSL, "emitter"),
    "SPIR-V's logical shift is arithmetic": (
        _item(spirv.SPELLINGS, ("shr", U32), spirv.SPELLINGS["shr", I32]),
        SPIRV,
        "emitter",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found_and_blamed(fault, monkeypatch):
    plant, name, culprit = FAULTS[fault]
    backend = name if name in (WGSL, SPIRV) else "reference"
    route = next(route for route in routes_of([backend], [2]) if route.name.startswith(name))
    plant(monkeypatch)
    seed = next(n for n in range(100) if comparison(n).check(route, blame=False))
    assert culprit in str(comparison(seed).check(route))
    monkeypatch.undo()
    assert comparison(seed).check(route) is None


def test_a_users_pass_is_blamed_and_its_failure_shrinks_and_replays(tmp_path, capsys):
    (tmp_path / "mine.py").write_text(USER_PASS)
    mine = ["--load", str(tmp_path / "mine.py"), "--pass", "MinIsMax"]
    common = ["--backend", "reference", "--output", str(tmp_path)]
    assert main([*common, *mine, "--max-failures", "1", "--size", "4"]) == 1
    assert "after `MinIsMax`" in capsys.readouterr().out
    (saved,) = map(str, tmp_path.glob("seed-*.mlir"))
    assert len(list(Case.load(saved).program.walk())) < 30
    replay = [*common, "--replay", saved]
    assert (main([*replay, *mine]), main(replay)) == (1, 0)


def test_a_pass_is_found_through_an_entry_point(tmp_path, monkeypatch, capsys):
    universe = "Universe(all_passes={'min-is-max': lambda: MinIsMax})"
    (tmp_path / "fuzzed.py").write_text(
        f"{USER_PASS}\nfrom xdsl.universe import Universe\nUNIVERSE = {universe}"
    )
    (info := tmp_path / "fuzzed-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: fuzzed\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\nfuzzed = fuzzed:UNIVERSE\n")
    monkeypatch.syspath_prepend(tmp_path)
    quick = ["--backend", "reference", "--size", "4", "--max-failures", "1", "--no-shrink"]
    assert main([*quick, "--output", str(tmp_path), "--pass", "min-is-max"]) == 1
    assert "after `MinIsMax`" in capsys.readouterr().out


def test_several_processes_share_the_seeds(tmp_path, capsys):
    assert main(["--backend", "reference", "--count", "4", "-j", "2", "-o", str(tmp_path)]) == 0
    assert "4 of 4 programs agree" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "arguments", "cause"),
    [
        ("// grid: 1 1\n", ["--replay", "case.mlir"], "case.mlir:1: error[E-CASE]"),
        ("// input a: xyz\n", ["--replay", "case.mlir"], "case.mlir:1: error[E-CASE]"),
        ("", ["--replay", "case.mlir"], "gives no grid"),
        ("", ["--replay", "missing.mlir"], "cannot read"),
        ("", ["--pass", "no-such-pass"], "no pass named"),
        ("", ["--insert-after", "vyre-unrol=cse"], "no pass named 'vyre-unrol'"),
        ("", ["--output", "missing"], "no such folder"),
    ],
)
def test_bad_input_gets_a_diagnostic(text, arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "case.mlir").write_text(text)
    assert main([*arguments, "--backend", "reference"]) == 1
    message = capsys.readouterr().err
    assert cause in message and "Fix:" in message


def test_workers_are_handed_seeds_as_they_need_them(monkeypatch, tmp_path, capsys):
    tried = []

    def try_seed(seed, options):
        tried.append(seed)
        return command.Report(problem="wrong" if seed == 300 else "")

    monkeypatch.setattr(command, "ProcessPoolExecutor", lambda jobs, _: ThreadPoolExecutor(jobs))
    monkeypatch.setattr(command, "_try_seed", try_seed)
    options = ["--backend", "reference", "--jobs", "2", "--max-failures", "1", "-o", str(tmp_path)]
    assert main(["--count", "50000", *options]) == 1
    assert "300 of 301 programs agree" in capsys.readouterr().out
    assert len(tried) < 500


def test_stock_passes_agree_between_random_steps(tmp_path, capsys):
    stock = ["--pass", "canonicalize,cse,dce", "--random-steps", "3"]
    assert main(["--backend", "reference", "--count", "5", "-o", str(tmp_path), *stock]) == 0
    out = capsys.readouterr().out
    assert "5 of 5 programs agree" in out
    for name in ("canonicalize", "cse", "dce"):
        assert re.search(f"`{name}` changed [1-5] of 5 programs\n", out)


def test_a_pass_that_changes_nothing_is_pointed_out(tmp_path, capsys):
    quick = ["--backend", "reference", "--count", "2", "--size", "2", "-o", str(tmp_path)]
    assert main([*quick, "--pass", "licm"]) == 0
    assert "`licm` changed 0 of 2 programs, so they say nothing" in capsys.readouterr().out


@pytest.mark.parametrize(
    "where",
    [
        "--insert-before=vyre-unroll=MinIsMax",
        "--replace=vyre-dce#2=MinIsMax",
        "-pMinIsMax --random",
    ],
)
def test_a_pass_at_a_step_is_blamed_and_replays(where, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(USER_PASS)
    common = ["--backend", "reference", "-o", str(tmp_path), "--load", str(tmp_path / "mine.py")]
    quick = ["--max-failures", "1", "--size", "4", "--no-shrink"]
    assert main([*common, *quick, *where.split()]) == 1
    problem, edits, _, changes = capsys.readouterr().out.splitlines()
    assert "after `MinIsMax`" in problem and re.match("`MinIsMax` changed [1-9]", changes)
    (saved,) = map(str, tmp_path.glob("seed-*.mlir"))
    assert main([*common, *where.split(), "--replay", saved]) == 1
    assert capsys.readouterr().out.splitlines() == [problem, edits]
    assert main([*common, *shlex.split(edits)[1:], "--replay", saved]) == 1
    assert "after `MinIsMax`" in capsys.readouterr().out


def test_random_steps_reach_every_place_of_the_pipeline():
    route = routes_of(["reference"], [2])[-1]
    insertions = Insertions([route], load_files([]), "cse", [], 4)
    edits = " ".join(insertions.routes(seed, set())[0].edits for seed in range(150))
    assert set(re.findall(r"(vyre-\S+)=cse", edits)) == set(vyre.Pipeline(route.passes).places)


def test_a_tile_program_that_crashes_is_saved(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(command.tiles, "result_of", lambda program, backend: 1 // 0)
    assert main(["--tiles", "--count", "1", "--backend", "reference", "-o", str(tmp_path)]) == 1
    assert "seed-0.py: reference: ZeroDivisionError" in capsys.readouterr().out


def test_a_missing_device_is_not_blamed_on_a_tile_program(monkeypatch, tmp_path, capsys):
    def absent(backend):
        raise vyre.DeviceError(f"no {backend} device", code="E-NO-DEVICE", fix="plug one in.")

    monkeypatch.setattr(vyre, "get_device", absent)
    assert main(["--tiles", "--backend", "cuda", "-o", str(tmp_path)]) == 1
    assert "no cuda device" in capsys.readouterr().err and not list(tmp_path.iterdir())
