"""`vyre-opt`, run in this process."""

import io
import json
import re
import subprocess
import sys

import pytest

import vyre
from vyre.dialects import registry
from vyre.tools.opt import main

PROGRAM = """\
vyre.program.kernel "größe" workgroup(64) {
  vyre.program.buffer "a" read_write : u32
  %i = vyre.program.id global 0
  %two = vyre.program.literal 2 : u32
  %four = vyre.program.apply add(%two, %two)
  %small = vyre.program.apply lt(%i, %four)
  vyre.program.if %small {
    vyre.program.store "a"[%i], %four
  }
}
"""
LOOP = """\
vyre.kernel.func "k"(%out: !vyre.kernel.buffer<ui32, read_write>, %n: ui32) workgroup(64) {
  %zero = vyre.kernel.constant 0 : ui32
  %four = vyre.kernel.constant 4 : ui32
  vyre.kernel.for %j = %zero to %four {
    vyre.kernel.store %out[%j], %n : ui32
    vyre.kernel.continue
  }
}
"""
PASSES = '''\
from dataclasses import dataclass

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern, op_type_rewrite_pattern
from xdsl.utils.exceptions import ShrinkException

from vyre.dialects import program


@dataclass(frozen=True)
class Bump(ModulePass):
    """Raises each literal."""

    name = "bump"
    by: int = 1

    def apply(self, ctx, module):
        for op in module.walk():
            if isinstance(op, program.LiteralOp):
                op.bits = type(op.bits)(op.bits.data + self.by)


class DropStores(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: program.StoreOp, rewriter):
        rewriter.erase_op(op)


class Crash(ModulePass):
    name = "crash"

    def apply(self, ctx, module):
        raise KeyError("lost")


class Shrink(ModulePass):
    name = "shrink"

    def apply(self, ctx, module):
        raise ShrinkException
'''
KERNELS = """\
import vyre

print("chatter")

@vyre.kernel(workgroup=32)
def fill(a: vyre.Buffer[vyre.u32]):
    a[vyre.global_id()] = 7

@vyre.kernel(workgroup=32)
def scale(a: vyre.Buffer[vyre.f32], by: vyre.f32):
    a[vyre.global_id()] *= by
"""


@pytest.fixture
def opt(tmp_path, monkeypatch, capsys):
    """Runs the command beside some sample files, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in {"k.mlir": PROGRAM, "passes.py": PASSES, "kernels.py": KERNELS}.items():
        (tmp_path / name).write_text(text)

    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return (status, *capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("target", "mark"), [("ptx", ".entry"), ("wgsl", "@compute"), ("spirv", "OpEntryPoint")]
)
def test_a_target_runs_only_what_is_still_needed(opt, target, mark):
    status, whole, _ = opt("k.mlir", "-t", target)
    assert status == 0 and mark in whole
    assert opt("k.mlir", "-p", "vyre-lower", "-t", target)[1] == whole
    assert mark in opt("k.mlir", "-p", f"vyre-lower,vyre-convert-to-{target}", "-t", target)[1]


def test_the_level_is_a_flag_or_an_option_of_the_target(opt):
    def optimises(*target):
        return "Pass vyre-optimize" in opt("k.mlir", "--time-passes", "-t", *target)[1]

    assert optimises("ptx")
    assert not optimises("ptx", "-O0")
    assert not optimises("ptx{opt_level=0}")


@pytest.mark.parametrize(
    ("passes", "flags", "runs"),
    [
        ("vyre-lower,vyre-simplify", [], 1),
        ("vyre-lower,vyre-optimize{level=0}", [], 1),
        ("vyre-lower,vyre-optimize,cse", ["--fast-math"], 1),
        ("vyre-lower,vyre-optimize", ["-O0"], 1),
        ("vyre-lower,vyre-optimize{level=1}", ["-O2"], 2),
    ],
)
def test_a_target_optimises_again_only_if_it_is_asked_to(opt, passes, flags, runs):
    status, out, _ = opt("k.mlir", "-p", passes, "-t", "ptx", "--time-passes", *flags)
    assert status == 0 and out.count("Pass vyre-optimize") == runs


def test_a_level_gives_the_same_text_as_a_pass_or_as_a_flag(opt, tmp_path):
    (tmp_path / "k.mlir").write_text(LOOP)
    asked = opt("k.mlir", "-p", "vyre-lower,vyre-optimize{level=1}", "-t", "ptx")
    assert asked == opt("k.mlir", "-O1", "-t", "ptx") != opt("k.mlir", "-t", "ptx")


@pytest.mark.parametrize("flag", ["-O2", "--fast-math"])
def test_a_flag_that_comes_after_the_conversion_draws_a_warning(opt, flag):
    converted = "k.mlir", "-p", "vyre-lower,vyre-convert-to-ptx", "-t", "ptx"
    assert "W-OPTION" in opt(*converted, flag)[2] and not opt(*converted)[2]


def test_the_architecture_is_an_option_of_the_target(opt):
    assert ".target sm_90" in opt("k.mlir", "-t", "ptx{sm=90}")[1]
    assert "W-OPTION" in opt("k.mlir", "-p=vyre-lower,vyre-convert-to-ptx", "-t=ptx{sm=90}")[2]


def test_a_python_kernel_is_compiled_ahead_of_time(opt, tmp_path):
    result = opt("kernels.py:scale", "-t", "spv", "-o", "k.spv", "--interface", "k.json")
    assert result == (0, "", "chatter\n")
    subprocess.run(["spirv-val", tmp_path / "k.spv"], check=True)
    interface = json.loads((tmp_path / "k.json").read_text())
    assert interface["workgroup"] == [32, 1, 1]
    assert [argument["name"] for argument in interface["arguments"]][:2] == ["a", "by"]


def test_one_of_several_kernels_is_chosen_by_name(opt, tmp_path):
    (tmp_path / "two.mlir").write_text(PROGRAM + LOOP)
    assert "`--entry`" in opt("two.mlir", "-t", "ptx")[2]
    assert opt("two.mlir", "-t", "ptx", "--entry", "größe") == opt("k.mlir", "-t", "ptx")


def test_a_python_kernel_becomes_a_blob(opt, tmp_path):
    assert opt("kernels.py:fill", "-t", "vir", "-o", "k.vir")[0] == 0
    outputs = vyre.compile(vyre.load(tmp_path / "k.vir"), "reference").run({"a": bytes(8)})
    assert outputs["a"].tolist() == [7, 7]


@pytest.mark.parametrize("target", ["uniformity", "memory"])
def test_a_report_is_text_or_json(opt, target):
    status, text, _ = opt("k.mlir", "-t", target)
    assert status == 0 and "k.mlir:" in text
    assert json.loads(opt("k.mlir", "-t", target, "--json")[1])


def test_a_users_pass_and_pattern_run_by_name(opt):
    status, out, _ = opt("k.mlir", "--load", "passes.py", "-p", "bump{by=5},DropStores")
    assert status == 0 and "literal 7 : u32" in out and "store" not in out


def test_a_pass_is_found_through_an_entry_point(opt, tmp_path):
    (tmp_path / "plugin.py").write_text(
        PASSES + "from xdsl.universe import Universe\n"
        "UNIVERSE = Universe(all_passes={'bump': lambda: Bump})"
    )
    (info := tmp_path / "plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xdsl.universe]\nplugin = plugin:UNIVERSE\n")
    sys.path.append(str(tmp_path))
    assert "literal 3 : u32" in opt("k.mlir", "-p", "bump")[1]


def test_passes_are_listed_with_their_options(opt):
    out = opt("--list-passes", "--load", "passes.py")[1]
    assert "bump{by=1}\n    Raises each literal.\n" in out
    assert "\nvyre-lower" in out and "\ncanonicalize\n" in out


def test_each_pass_is_timed_and_printed(opt):
    passes = ("k.mlir", "-p", "vyre-lower,canonicalize")
    out = opt(*passes, "--time-passes", "--print-after-all")[1]
    assert "Pass vyre-lower took " in out and "IR after canonicalize:" in out
    assert opt(*passes, "--print-between-passes")[1].count("IR after") == 1
    assert "Pass vyre-convert-to-ptx took" in opt("k.mlir", "-t", "ptx", "--time-passes")[1]


@pytest.mark.parametrize("flags", [[], ["--print-op-generic", "--print-debuginfo"]])
def test_the_optimisers_steps_are_shown_and_each_dump_parses_back(opt, tmp_path, flags):
    (tmp_path / "k.mlir").write_text(LOOP)
    arguments = "k.mlir", "-t", "ptx", "-o", "k.ptx"
    _, *parts = re.split(r"IR after (\S+):\n", opt(*arguments, "--print-after-all", *flags)[1])
    names, dumps = parts[::2], parts[1::2]
    assert names == re.findall(r"Pass (\S+) took", opt(*arguments, "--time-passes")[1])
    assert names.index("vyre-unroll") < names.index("vyre-optimize")
    for dump in dict.fromkeys(dumps):
        (tmp_path / "dump.mlir").write_text(dump)
        unplaced = re.compile(r'loc\((unknown|"dump.mlir"[0-9:]+)\)')
        assert unplaced.sub("", opt("dump.mlir", *flags)[1]) == unplaced.sub("", dump)


def test_passes_go_before_after_or_instead_of_a_step(opt):
    def steps(*edits):
        return " ".join(
            re.findall(r"Pass (\S+)", opt("k.mlir", "-t=ptx", "--time-passes", *edits)[1])
        )

    assert "cse dce vyre-unroll" in steps("--insert-before", "vyre-unroll=cse,dce")
    assert "vyre-lower bump" in steps("--load=passes.py", "--insert-after=vyre-lower=bump{by=2}")
    assert steps("--replace", "vyre-unroll=") == steps().replace(" vyre-unroll", "")


def test_shrinking_succeeds_only_where_a_pass_asks(opt):
    assert opt("k.mlir", "--load", "passes.py", "-p", "shrink", "--shrink")[0] == 0
    assert opt("k.mlir", "--shrink")[0] == 1


@pytest.mark.parametrize("form", ["mlir", "vir", "vyre"])
def test_any_format_is_read_from_stdin_and_under_any_name(opt, tmp_path, monkeypatch, form):
    assert opt("k.mlir", "-t", form, "-o", "k.bin")[0] == 0
    status, out, _ = opt("-f", form, "k.bin")
    assert status == 0 and 'vyre.program.store "a"' in out
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "k.bin").read_bytes()))
    )
    assert opt() == (0, out, "")


def test_a_file_can_be_rewritten_in_place(opt, tmp_path):
    (tmp_path / "k.mlir").write_text(PROGRAM, "utf-8-sig", newline="\r\n")
    assert opt("k.mlir", "-p", "vyre-lower", "-o", "k.mlir") == (0, "", "")
    assert "vyre.kernel.func" in (tmp_path / "k.mlir").read_text()


def test_pieces_keep_the_line_numbers_of_the_file(opt, tmp_path):
    (tmp_path / "k.mlir").write_text(f"// heading\n// -----\n{PROGRAM}// -----\n$\n")
    status, out, _ = opt("k.mlir", "--split-input-file", "--parsing-diagnostics")
    assert status == 0 and "// -----\nk.mlir:14:1: error[E-SYNTAX]" in out
    assert opt("k.mlir", "--split-input-file", "--verify-diagnostics")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("absent.mlir", "absent.mlir: error[E-FILE]"),
        ("k.mlir -f vir", "k.mlir: byte 0: error[E-WIRE]: MagicMismatch"),
        ("k.mlir -f python", "no frontend named `python`"),
        ("k.mlir -p lower", "no pass named `lower`\nFix: write `vyre-lower`"),
        ("k.mlir -p vyre-lower{", "cannot use `-p vyre-lower{`"),
        ("k.mlir -p vyre-optimize{speed=9}", "speed"),
        ("k.mlir -p vyre-cse", "k.mlir:1:1: error[E-NOT-LOWERED]"),
        ("k.mlir -t ptxx", "no target named `ptxx`\nFix: write `ptx`"),
        ("k.mlir -t ptx{opt_level=7}", "no optimisation level 7"),
        ("k.mlir -t riscv-asm", "the target `riscv-asm` cannot print"),
        ("k.mlir -t ptx --insert-after vyre-unrol=cse", "no pass named 'vyre-unrol'"),
        ("k.mlir -t ptx --insert-after vyre-unroll", "is not STEP=PASSES"),
        ("k.mlir -O1", "--opt-level has no effect on `-t mlir`"),
        ("k.mlir --json", "one of the targets uniformity, memory, resources."),
        ("k.mlir --interface k.json", "one of the targets ptx, wgsl, spirv, spv, llvm"),
        ("k.mlir -t ptx --interface ./out", "give each a file of its own"),
        ("k.mlir -t ptx --interface absent/k.json", "absent/k.json: error[E-OUTPUT]"),
        ("k.mlir -p vyre-lower,vyre-convert-to-ptx -t wgsl", "already converted to ptx"),
        ("k.mlir --unheard-of", "error[E-USAGE]"),
        (
            "k.mlir --load passes.py -p crash",
            "passes.py:33: error[E-PASS]: the pass `crash` raised",
        ),
        ("k.mlir --load passes.py -p bump{by=4294967295}", "k.mlir:4:3: error[E-PASS]"),
        ("k.mlir --load passes.py -p DropStores{x=1}", "takes no options"),
        ("k.mlir --load kernels.py", "defines no pass"),
        ("k.mlir --load absent.py", "absent.py: error[E-FILE]"),
        ("kernels.py", "with one of fill, scale"),
        ("kernels.py:other", "no kernel named 'other'"),
        ("kernels.py:scale -t vir", "a blob cannot hold this `vyre.program.parameter`"),
        ("raises.py:k", "raises.py:2: error[E-SCRIPT]: running the file raised ZeroDivisionError"),
        ("exits.py:k", "exits.py:1: error[E-SCRIPT]"),
        ("garbled.py:k", "garbled.py:1:5: error[E-SCRIPT]: running the file raised SyntaxError"),
    ],
)
def test_a_failure_is_explained_and_leaves_the_output_alone(opt, tmp_path, arguments, expected):
    files = {
        "raises.py": "\n1 / 0",
        "exits.py": "raise SystemExit",
        "garbled.py": "def (",
        "out": "old",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    status, out, err = opt(*arguments.split(), "-o", "out")
    assert status != 0 and out == ""
    assert expected in err and "\nFix: " in err
    assert (tmp_path / "out").read_text() == "old"


def test_the_entry_point_loads_nothing_until_it_is_asked():
    script = "import sys, vyre.universe; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if name.startswith(("vyre.dialects", "numpy"))]


def test_an_output_that_links_to_itself_is_refused(tmp_path, capsys):
    (source := tmp_path / "k.mlir").write_text(PROGRAM)
    (loop := tmp_path / "loop").symlink_to(loop)
    assert main([str(source), "-o", str(loop)]) == 1
    assert "error[E-OUTPUT]" in capsys.readouterr().err


DIALECT = """\
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition

@irdl_op_definition
class MarkOp(IRDLOperation):
    name = "marks.mark"
    assembly_format = "attr-dict"

MARKS = Dialect("marks", [MarkOp])
"""
ERASER = """\
from xdsl.pattern_rewriter import RewritePattern
from marks_dialect import MarkOp

class EraseMarks(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(op, MarkOp):
            rewriter.erase(op)
"""


@pytest.mark.parametrize("order", [1, -1])
def test_a_loaded_dialect_is_the_one_that_its_neighbours_import(opt, tmp_path, monkeypatch, order):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    monkeypatch.delitem(sys.modules, "marks_dialect", raising=False)
    for name, text in {"marks_dialect.py": DIALECT, "eraser.py": ERASER}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "k.mlir").write_text("marks.mark")
    assert "there is no op `marks.mark`" in opt("k.mlir")[2]
    files = ["--load=marks_dialect.py", "--load=eraser.py"][::order]
    assert "marks.mark" in opt("k.mlir", *files)[1]
    assert opt("k.mlir", *files, "-p", "EraseMarks")[:2] == (0, "builtin.module {\n}\n\n")


def test_a_dialect_may_not_take_our_name(opt, tmp_path):
    (tmp_path / "clash.py").write_text(DIALECT.replace('Dialect("marks"', 'Dialect("vyre"'))
    status, _, err = opt("k.mlir", "--load", "clash.py")
    assert status == 1 and "error[E-DIALECT]: the dialect `vyre` cannot be registered" in err
