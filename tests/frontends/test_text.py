"""Text IR: locations, limits, and files as people save them."""

import os
import re

import pytest
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition

import vyre
from vyre.dialects import program, registry
from vyre.dialects.base import place_of
from vyre.dialects.kernel import OPERATOR_OPS
from vyre.dialects.operators import OPERATORS
from vyre.dialects.registry import Vyre
from vyre.dialects.verifier import verify
from vyre.frontends import text as frontend
from vyre.frontends.parser import MAX_REGION_NESTING
from vyre.frontends.text import parse_text

from support import ROOT

ROUND_TRIPS = sorted(
    path
    for path in (ROOT / "tests/filecheck/dialects").glob("*.mlir")
    if "VYRE_ROUNDTRIP" in path.read_text()
)
SOURCE = """\
vyre.program.kernel "größe" workgroup(1) {
  vyre.program.buffer "ü" read_write : u32
  %0 = vyre.program.literal 1 : u32  // a comment
  vyre.program.if %0 {
    vyre.program.store "ü"[%0], %0
  }  vyre.program.return
}
"""


def in_kernel(body):
    return f"vyre.program.kernel workgroup(1) {{\n{body}\n}}"


def refusal(text):
    with pytest.raises(vyre.VyreError) as caught:
        verify(parse_text(text, "k.mlir"))
    assert "\nFix: " in str(caught.value)
    return str(caught.value)


def test_every_op_is_in_a_round_trip_test():
    tested = {op.name for path in ROUND_TRIPS for op in vyre.load(path).walk()}
    tested |= {op.name for op in OPERATOR_OPS.values()}
    assert {op.name for op in Vyre.operations} - tested == set()


def test_every_operator_of_the_table_reads_back_on_every_type():
    for name, row in OPERATORS.items():
        for on in row.types:
            declared = {f"%x{k}": each.type for k, each in enumerate(row.operand_types(on))}
            line = f"%0 = vyre.kernel.{name} {', '.join(declared)} : {on.type}"
            arguments = ", ".join(f"{value}: {type}" for value, type in declared.items())
            head = f'vyre.kernel.func "f"({arguments}) workgroup(1, 1, 1)'
            assert line in str(parse_text(f"{head} {{\n{line}\nvyre.kernel.return\n}}"))


@pytest.mark.parametrize("path", ROUND_TRIPS, ids=lambda path: path.name)
def test_the_round_trip_tests_print_as_they_are_written(path):
    written = re.sub(r"(?m)^ *//.*", "", path.read_text())
    assert str(vyre.load(path)).split() == f"builtin.module {{ {written} }}".split()


def test_each_op_has_its_line_and_column():
    places = [str(place_of(op)) for op in list(parse_text(SOURCE, "k").walk())[1:]]
    assert places == ["k:1:1", "k:2:3", "k:3:3", "k:4:3", "k:5:5", "k:6:6"]


def test_a_written_location_is_kept():
    module = parse_text(in_kernel('vyre.program.return loc("source.py":7:9)'))
    assert str(place_of(list(module.walk())[-1])) == "source.py:7:9"


@pytest.mark.parametrize("name", ["größe", "", 'a"b\\c', "two\nlines\0", "// -----", "🙂\u2028"])
def test_any_name_reads_back(name):
    module = parse_text(in_kernel(""))
    program.kernel_of(module).body.add_op(program.ResumeOp(name))
    assert parse_text(str(module)).is_structurally_equivalent(module)


def test_values_whose_names_end_in_numbers_stay_distinct():
    names = ["x", "x_5", "x_1_2", "_1", "_1_2"]
    module = parse_text(in_kernel("".join(f'%{n} = vyre.program.var "{n}"\n' for n in names)))
    assert parse_text(str(module)).is_structurally_equivalent(module)


def test_a_name_is_free_again_after_its_region():
    literal = "%x = vyre.program.literal 1 : u32\n"
    verify(parse_text(in_kernel(f"vyre.program.block {{ {literal} }}\n" * 2 + literal)))
    inside = in_kernel(f'vyre.program.block {{ {literal} }}\nvyre.program.let "v" = %x')
    assert refusal(inside).startswith("k.mlir:4:24: error[E-SYNTAX]: %x is not defined here")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "1:1: error[E-SYNTAX]: there is no op"),
        ("$", "1:1: error[E-SYNTAX]: Unexpected character"),
        (
            in_kernel("vyre.program.lett"),
            "2:1: error[E-SYNTAX]: there is no op `vyre.program.lett`",
        ),
        (in_kernel("^0:"), "2:3: error[E-SYNTAX]: this cannot be read"),
        (in_kernel('vyre.program.resume "' + "x" * 5000), "2:21: error[E-SYNTAX]: End of file"),
        (in_kernel(f"%0 = vyre.program.literal {'9' * 5000} : u32"), "error[E-SYNTAX]"),
        (in_kernel('"vyre.program.let"() : () -> ()'), "2:1: error[E-INVALID-IR]"),
        ('\n"builtin.module"() : () -> ()', "2:1: error[E-INVALID-IR]: `builtin.module`"),
        (in_kernel("vyre.program.block {\n" * 100_000), "81:20: error[E-LIMIT]"),
        (in_kernel('"vyre.program.block"() ({\n' * 500), "81:25: error[E-LIMIT]"),
        (in_kernel("vyre.program.return {a = " + "[" * 100_000), "error[E-LIMIT]"),
        (in_kernel('vyre.program.parameter "n" : ' + "sparse_csr(" * 99), "deeper than 64 levels"),
        (in_kernel("vyre.program.return {a = 1 : i99999999999}"), "at most 4,096 bits"),
        (in_kernel("vyre.program.return {a = dense<1> : tensor<9999999999xi8>}"), "than 64 MiB"),
        ("#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)), "than 64 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_text_gets_a_place_and_a_cause(text, expected):
    message = refusal(text)
    assert message.startswith("k.mlir:") and expected in message
    assert len(message) < 1000


@pytest.mark.parametrize("opening", ["vyre.program.block {", '"vyre.program.block"() ({'])
def test_the_deepest_text_reads_and_prints(opening):
    closing, levels = "}" if opening[0] == "v" else "}) : () -> ()", MAX_REGION_NESTING - 2
    module = parse_text(in_kernel(opening * levels + "vyre.program.return" + closing * levels))
    verify(module)
    assert parse_text(str(module.clone())).is_structurally_equivalent(module)


def test_too_many_statements_are_refused_before_any_is_parsed():
    text = in_kernel("$\n" + "vyre.program.return\n" * 100_001)
    assert refusal(text).startswith("k.mlir:100003:1: error[V019]")


def test_comments_and_strings_are_not_counted_as_statements(monkeypatch):
    monkeypatch.setattr(frontend, "MAX_STATEMENTS", 3)
    line = 'vyre.program.resume "vyre.program.return" // vyre.program.return\n'
    parse_text(in_kernel(line * 3))
    assert "V019" in refusal(in_kernel(line * 3 + '"vyre.program.return"() : () -> ()'))


@pytest.mark.parametrize("name", ["k.mlir", "K.MLIR", "k.txt", "k"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_is_read_however_it_was_saved(tmp_path, name, encoding, newline):
    (tmp_path / name).write_bytes(SOURCE.replace("\n", newline).encode(encoding))
    assert str(vyre.load(tmp_path / name)) == str(parse_text(SOURCE))


@pytest.mark.parametrize("name", ["k.vir", "K.VIR", "k.vyre", "k.mlir", "k.bin"])
def test_a_blob_and_an_envelope_are_known_by_their_contents(tmp_path, name):
    source = parse_text(SOURCE)
    for data in (vyre.to_wire(source), vyre.to_envelope(source).encode("utf-8-sig")):
        (tmp_path / name).write_bytes(data)
        assert vyre.to_wire(vyre.load(str(tmp_path / name))) == vyre.to_wire(source)


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("k.VIR", b"text", "byte 0: error[E-WIRE]: MagicMismatch"),
        ("k.vyre", b"text", "MissingHeader"),
        ("k.mlir", b"\n\n\xff", "k.mlir:3: error[E-ENCODING]"),
        ("k.mlir", SOURCE.encode("utf-16"), "save it as UTF-8"),
        ("k.mlir", None, "No such file"),
        ("", None, "Is a directory"),
    ],
    ids=["blob", "envelope", "latin-1", "utf-16", "missing", "folder"],
)
def test_a_bad_file_is_refused(tmp_path, name, data, expected):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(vyre.InputError, match=re.escape(expected)):
        vyre.load(tmp_path / name)


def test_a_huge_file_is_refused_without_being_read_whole(tmp_path):
    with (tmp_path / "k.mlir").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(vyre.InputError, match="larger than 64 MiB"):
        vyre.load(tmp_path / "k.mlir")


def test_a_message_quotes_the_file_as_it_is_now(tmp_path):
    for line in ("first $", "and then $"):
        (tmp_path / "k.mlir").write_text(f"// a comment\n{line}\n")
        with pytest.raises(vyre.InputError) as caught:
            vyre.load(tmp_path / "k.mlir")
        assert f"\n    {line}\n" in str(caught.value)


def test_a_message_does_not_wait_to_quote_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    assert refusal(
        in_kernel(f'vyre.program.collective all_gather "a" loc("{pipe}":1:1)')
    ).startswith(f"{pipe}:1:1: error[E-INVALID-IR]")


def test_attributes_on_statements_with_bodies_survive_printing():
    module = parse_text("""
        vyre.program.function "f"() {
          vyre.program.block {}
        }
        vyre.program.kernel workgroup(1) {
          vyre.program.region "r" {
            %n = vyre.program.subgroup_size
            vyre.program.if %n {
              vyre.program.for "i" = %n to %n {}
            }
            vyre.program.while {
              vyre.program.condition %n
            } do {}
          }
        }""")
    for op in module.body.walk():
        op.attributes["seen"] = UnitAttr()
    assert all("seen" in op.attributes for op in parse_text(str(module)).body.walk())


def located(location, aliases="", **options):
    text = f"builtin.module {{\n{in_kernel(f'vyre.program.return loc({location})')}\n}}\n{aliases}"
    return list(parse_text(text, **options).walk())[-1]


@pytest.mark.parametrize(
    ("location", "spelled"),
    [
        ("#a", '"a.py":1:2'),
        ('"x"(#a)', '"x"("a.py":1:2)'),
        ("#call", 'callsite("a.py":1:2 at "b.py":3:4)'),
        ('fused["x", #a, #b]', 'fused["x", "a.py":1:2, "b.py":3:4]'),
        ('fused<"why">[#a]', 'fused<"why">["a.py":1:2]'),
        ('"a.py":1:2 to :9', '"a.py":1:2'),
        ('"a.py":1:2 to 3:4', '"a.py":1:2'),
    ],
)
@pytest.mark.parametrize("implicit_module", [True, False])
def test_locations_are_read_as_mlir_prints_them(location, spelled, implicit_module):
    aliases = """#call = loc(callsite(#a at #b))
        #a = loc("a.py":1:2)  // #a = loc("comment":1:1)
        #b = loc("b.py":3:4)
        #text = "#b = loc(unknown)"
    """
    op = located(location, aliases, implicit_module=implicit_module)
    assert str(op.location) == f"loc({spelled})" and str(place_of(op)) == "a.py:1:2"
    assert located(spelled).location == op.location


@pytest.mark.parametrize(
    ("aliases", "cause"),
    [
        ("", "#a0 is not defined"),
        ("#a0 = 1 : i32", "#a0 is not defined"),
        ('#a0 = loc("x"(#a1))\n#a1 = loc(#a0)', "#a0 contains itself"),
        ("#a0 = loc(unknown)\n#a0 = loc(unknown)", "re-declaration"),
        (
            "".join(f"#a{n} = loc(fused[#a{n + 1}, #a{n + 1}])\n" for n in range(40))
            + "#a40 = loc(unknown)",
            "larger than 64 MiB",
        ),
        (
            "#a0 = loc(unknown)\n" + "".join(f'#a{n + 1} = loc("x"(#a{n}))\n' for n in range(99)),
            "at most 64 levels",
        ),
    ],
    ids=["absent", "number", "cycle", "twice", "huge", "deep"],
)
def test_a_bad_location_alias_is_refused(aliases, cause):
    with pytest.raises(vyre.InputError, match=cause):
        located("#a0", aliases)


def test_a_registered_dialect_is_read(tmp_path, monkeypatch):
    @irdl_op_definition
    class MarkOp(IRDLOperation):
        name = "test.mark"

    monkeypatch.setattr(registry, "_REGISTERED", {})
    (tmp_path / "k.mlir").write_text('"test.mark"() : () -> ()')
    with pytest.raises(vyre.InputError, match="there is no op"):
        vyre.load(tmp_path / "k.mlir")
    vyre.register_dialect(Dialect("test", [MarkOp]))
    assert type(vyre.load(tmp_path / "k.mlir").body.block.first_op) is MarkOp


@pytest.mark.parametrize(
    "text",
    [
        "%0 = ub.poison : i32",
        "builtin.module attributes {a = #llvm.fastmath<fast>} {}",
        "builtin.module attributes {a = !llvm.ptr} {}",
    ],
)
def test_installed_dialects_are_searched_only_when_the_text_names_one(text, monkeypatch):
    assert text.removesuffix("{}") in str(parse_text(text))
    monkeypatch.delattr(registry, "installed")
    verify(parse_text(SOURCE))
    assert "installed" in refusal(text)
