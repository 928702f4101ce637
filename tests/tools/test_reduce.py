"""`vyre-reduce`, and the shrinker that it shares with the fuzzer."""

import os
import shlex
import signal
import sys

import pytest

import vyre
from vyre.dialects import registry
from vyre.dialects.verifier import verify
from vyre.frontends.text import parse_text
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.generate import generate
from vyre.tools.reduce import main
from vyre.tools.scripts import kernel_named
from vyre.tools.shrink import Shrinker

KERNEL = """\
import vyre

@vyre.kernel(workgroup=32)
def count(a: vyre.Buffer[vyre.u32], b: vyre.Buffer[vyre.u32], n: vyre.u32):
    total = vyre.u32(0)
    for k in range(n):
        x = a[k] * 3
        if x > 7:
            total += vyre.popcount(x ^ total)
        elif x == 2:
            break
    b[vyre.local_id()] = total + 1
"""
BLOB = """\
vyre.program.kernel workgroup(1) {
  vyre.program.buffer "first" read_write : u32
  vyre.program.buffer "second" read_write : u32
  %0 = vyre.program.literal 1 : u32
  vyre.program.store "first"[%0], %0
  vyre.program.store "second"[%0], %0
}
"""
DIALECT = """\
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import *

@irdl_attr_definition
class Token(ParametrizedAttribute, TypeAttribute):
    name = "chain.token"

@irdl_op_definition
class LinkOp(IRDLOperation):
    name = "chain.link"
    inputs = var_operand_def()
    result = result_def(Token)

CHAIN = Dialect("chain", [LinkOp], [Token])
"""
CHAIN = """\
vyre.kernel.func "k"(%n: ui32) workgroup(1) {
  %a = "chain.link"(%n) : (ui32) -> !chain.token
  %d = vyre.kernel.for %i = %n to %n (%b = %a) {
    %c = "chain.link"(%b) : (!chain.token) -> !chain.token
    vyre.kernel.continue %c
  }
  %e = "chain.link"(%d) {wanted} : (!chain.token) -> !chain.token
}
"""


@pytest.fixture
def reduce(tmp_path, monkeypatch, capsys):
    """Runs the command beside a kernel and an old output, and gives its status and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "k.py").write_text(KERNEL)
    (tmp_path / "out").write_text("old")

    def run(*arguments):
        try:
            status = main(["-o", "out", *arguments])
        except SystemExit as stop:
            status = stop.code
        return status, capsys.readouterr().err

    return run


def names(module):
    return [op.name.rpartition(".")[2] for op in module.body.walk()]


def lowered(module):
    vyre.Pipeline.default("reference", 0).apply(module)
    return module


def test_a_python_kernel_shrinks_through_valid_programs_only(reduce, tmp_path):
    (tmp_path / "test.sh").write_text('cat "$1" >> offered; echo ==== >> offered; grep popcount $1')
    status, summary = reduce("k.py:count", "--test", "sh test.sh")
    assert status == 0 and " reduced to 3 in " in summary
    assert names(vyre.load("out")) == ["kernel", "literal", "apply"]
    for text in (tmp_path / "offered").read_text().split("====")[:-1]:
        verify(module := parse_text(text))
        lowered(module)


@pytest.mark.parametrize("wanted", ["popcount", "break", "store"])
def test_lowered_ir_shrinks_to_what_the_test_wants(reduce, tmp_path, wanted):
    (tmp_path / "k.mlir").write_text(str(lowered(kernel_named("k.py"))))
    assert reduce("k.mlir", "--test", f"grep -q kernel.{wanted}")[0] == 0
    left = names(vyre.load("out"))
    assert wanted in left and len(left) <= 5, left


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_shrinker_offers_reads_back(seed):
    def is_kept(module):
        verify(parse_text(text := str(module)))
        return text.count("vyre.kernel.if") >= wanted

    module = lowered(generate(seed, 3).program)
    wanted = min(2, names(module).count("if"))
    assert len(names(Shrinker(module, is_kept).run())) <= 3 + 3 * wanted


def test_a_few_ops_among_many_take_few_tests():
    lines = (
        f"%{n + 1} = vyre.kernel.{'mul' if n == 99 else 'add'} %{n}, %0 : ui32" for n in range(300)
    )
    module = parse_text(f'vyre.kernel.func "k"(%0: ui32) workgroup(1) {{ {" ".join(lines)} }}')
    assert "add" not in names(Shrinker(module, lambda x: "mul" in names(x), attempts=30).run())


def test_ops_and_types_of_a_loaded_dialect_shrink(reduce, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    (tmp_path / "chain.py").write_text(DIALECT)
    (tmp_path / "k.mlir").write_text(CHAIN)
    assert reduce("k.mlir", "--load", "chain.py", "--test", "grep -q wanted")[0] == 0
    assert names(vyre.load("out")) == ["func", "link", "link", "return"]


def test_a_function_stays_while_it_is_called():
    module = parse_text("""
        vyre.kernel.device_func "called"() {}
        vyre.kernel.device_func "other"() {}
        vyre.kernel.func "spare"() workgroup(1) {}
        vyre.kernel.func "k"() workgroup(1) { vyre.kernel.call "called"() : () -> () }""")
    left = Shrinker(module, lambda candidate: "call" in names(candidate)).run()
    assert [op.symbol_name for op in left.ops] == ["called", "k"]


def test_a_blob_shrinks_to_text_or_to_a_blob(reduce, tmp_path):
    (tmp_path / "k.vir").write_bytes(vyre.to_wire(parse_text(BLOB)))
    assert reduce("k.vir", "--test", "grep -q second")[0] == 0
    assert reduce("k.vir", "--test", "grep -q second", "-o", "small.vir")[0] == 0
    assert (tmp_path / "small.vir").read_bytes().startswith(b"VYRE")
    for result in ("out", "small.vir"):
        assert "second" in (text := str(vyre.load(result))) and "first" not in text


def test_an_invalid_program_shrinks_too(reduce, tmp_path):
    (tmp_path / "k.mlir").write_text(BLOB.replace('store "second"', 'store "third"'))
    assert reduce("k.mlir", "--test", "grep -q third")[0] == 0
    assert names(vyre.load("out")) == ["kernel", "literal", "store"]


def test_a_case_of_the_fuzzer_keeps_its_launch(reduce, tmp_path):
    (tmp_path / "k.mlir").write_text((case := generate(1, 1)).text("a remark"))
    assert reduce("k.mlir", "--test", "true")[0] == 0
    assert (Case.load("out").grid, Case.load("out").inputs) == (case.grid, case.inputs)


def test_a_test_that_hangs_has_failed(reduce, tmp_path):
    (tmp_path / "k.mlir").write_text('vyre.kernel.func "k"(%n: ui32) workgroup(1) {}')
    test = """sh -c 'grep -q ui32 "$0" || sleep 600'"""
    status, summary = reduce("k.mlir", "--test", test, "--timeout", "1")
    assert status == 0 and "(1 timed out)" in summary and "ui32" in (tmp_path / "out").read_text()


@pytest.mark.usefixtures("ctrl_c")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_best_so_far(reduce, tmp_path, number):
    (tmp_path / "test.sh").write_text(
        'grep -q popcount "$1" || exit 1\n'
        f"if [ -e second ]; then kill -{int(number)} {os.getpid()}; sleep 600; fi\n"
        'if [ -e first ]; then cp "$1" second; else cp "$1" first; fi\n'
    )
    status, summary = reduce("k.py", "--test", "sh test.sh")
    first, second, out = ((tmp_path / name).read_text() for name in ("first", "second", "out"))
    assert status == 130 and summary.startswith("interrupted") and out == second != first


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("k.py --test false", "k.py: error[E-TEST]: the test does not hold of the input"),
        ("k.py --test ./absent.sh", "not found"),
        ("k.py --test 'sleep 600 #' --timeout 0.1", "ran for over 0.1 s"),
        ("k.py --test ''", "needs a command"),
        ("k.py --test true --timeout nan", "--timeout is above 0"),
        ("k.py --test true -o absent/out", "error[E-OUTPUT]"),
        ("k.py --test true -o out.vir", "a blob cannot hold"),
        ("absent.mlir --test true", "error[E-FILE]"),
        ("out --test true", "out:1:1: error[E-SYNTAX]"),
    ],
)
def test_a_failure_is_explained_and_leaves_the_output_alone(reduce, tmp_path, arguments, expected):
    status, message = reduce(*shlex.split(arguments))
    assert status != 0 and expected in message and "\nFix: " in message
    assert (tmp_path / "out").read_text() == "old"
