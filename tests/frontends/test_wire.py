"""The wire codec. Blobs are laid out by hand here, so the reader is not judged by the writer."""

import struct
import tracemalloc

import numpy as np
import pytest
from blake3 import blake3

import vyre
from vyre.dialects import program
from vyre.dialects.base import place_of
from vyre.frontends.text import parse_text
from vyre.frontends.wire import layouts

from support import ROOT, mutation

ALL_TAGS = ROOT / "tests/filecheck/dialects/wire-ops.mlir"


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def leb(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb(number >> 7)


def text(string):
    return u32(len(string.encode())) + string.encode()


def record(name, payload, operands=b"\0"):
    return leb(len(name)) + name.encode() + leb(len(payload)) + payload + operands


def literal(number):
    return b"\0" + u32(number)


def store(value):
    return b"\2" + text("out") + literal(0) + value


def root(*statements):
    body = u32(len(statements)) + b"".join(statements)
    return record("vyre.node.region", b"\x0b" + text("vyre.program.root") + b"\0" + body)


HINTS = b"\0" + u32(0) + b"\1"
SEVEN = root(store(literal(7)))


def blob(
    *,
    version=4,
    flags=4,
    count=b"\2",
    name="vyre.program.metadata",
    marker=b"VYRE-META",
    workgroup=(1, 1, 1),
    composable=b"\0",
    buffers=b"\1",
    elements=1,
    outputs=b"\1\1",
    span=b"\0",
    extra=b"",
    statement=SEVEN,
    region=b"\1\0\0\1\1\0",
    shape=b"\1",
    hints=HINTS,
    output_set=b"\1\0",
):
    """`out[0] = 7`, with any part replaced."""
    buffer = text("out") + u32(0, elements) + outputs + span + HINTS + extra
    metadata = marker + b"\0" + u32(*workgroup) + composable + buffers + buffer
    regions = region + leb(len(shape)) + shape + leb(len(hints)) + hints
    body = count + record(name, metadata) + statement + regions + output_set
    return b"VYRE" + struct.pack("<HH", version, flags) + blake3(body).digest() + body


def storing(value, **parts):
    return blob(statement=root(store(value)), **parts)


def cast_to(data_type):
    return storing(b"\x0d" + data_type + literal(1))


def kernel(body, header="workgroup(1)", buffers=None):
    buffers = buffers or 'buffer "a" read_write : u32\nbuffer "b" read_write binding 1 : u32'
    lines = [f"kernel {header} {{", *buffers.splitlines(), *body.splitlines(), "}"]

    def qualified(line):
        result, equals, rest = line.partition(" = ") if line.startswith("%") else ("", "", line)
        return line if line[:1] in "}" else f"{result}{equals}vyre.program.{rest}"

    return parse_text("\n".join(qualified(line.strip()) for line in lines))


def ops(module, kind):
    return [op for op in module.walk() if isinstance(op, kind)]


@pytest.fixture(autouse=True)
def _extension():
    vyre.register_opaque("kind")


def test_the_smallest_program_has_the_known_bytes():
    data = blob()
    assert len(data) == 194
    assert data[8:12].hex() == "49d86c8b"
    source = kernel(
        '%0 = literal 0 : u32\n%1 = literal 7 : u32\nstore "out"[%0], %1',
        buffers='buffer "out" read_write count 1 output live_out : u32',
    )
    assert vyre.to_wire(source) == data
    assert "literal 7 : u32" in str(vyre.from_wire(bytearray(data)))


def test_every_tag_survives_a_blob_and_an_envelope():
    source = vyre.load(ALL_TAGS)
    used = {type(op) for op in source.walk()}
    assert used >= {layout.op for layout in (*layouts.STATEMENTS, *layouts.EXPRESSIONS)}
    assert vyre.from_wire(vyre.to_wire(source)).is_structurally_equivalent(source)
    assert vyre.from_envelope(vyre.to_envelope(source)).is_structurally_equivalent(source)


def test_an_op_is_located_at_its_first_byte():
    data = blob()
    (op,) = ops(vyre.from_wire(data, "k.vir"), program.StoreOp)
    assert str(place_of(op)) == f"k.vir: byte {data.index(store(literal(7)))}"


@pytest.mark.parametrize(("read", "written"), [(4, 4), (5, 6), (6, 6)])
def test_versions_5_and_6_are_written_as_6(read, written):
    defaults = {4: b"", 5: b"", 6: b"\3\0\0"}
    module = parse_text(str(vyre.from_wire(blob(version=read, extra=defaults[read]))))
    assert vyre.to_wire(module) == blob(version=written, extra=defaults[written])
    assert vyre.to_wire(module, version=4) == blob()


def test_the_subgroup_sum_of_0_6_1_is_read():
    old, new = storing(b"\x11" + literal(1)), storing(b"\x11\1" + literal(1))
    assert vyre.to_wire(vyre.from_wire(old)) == new
    with pytest.raises(vyre.InputError, match="no reduction"):
        vyre.from_wire(storing(b"\x11" + literal(1), version=5))


@pytest.mark.parametrize(
    "data",
    [
        blob(statement=record("vyre.node.store", store(literal(7)))),
        blob(count=b"\1", statement=b""),
        blob(count=b"\3", statement=SEVEN * 2),
        blob(statement=root()),
        storing(b"\3" + text("undeclared")),
        storing(b"\6\xc8"),
    ],
    ids=["no root", "no statement", "two regions", "empty root", "undeclared", "axis 200"],
)
def test_a_blob_survives_text_whether_or_not_it_is_valid(data):
    assert vyre.to_wire(parse_text(str(vyre.from_wire(data)))) == data


def test_loose_spellings_are_read_and_written_tidily():
    loose = blob(count=b"\x82\0", outputs=b"\x07\xff")
    assert vyre.to_wire(vyre.from_wire(loose)) == blob()
    (buffer,) = ops(vyre.from_wire(blob(hints=b"\0" + u32(16) + b"\2")), program.BufferOp)
    assert (buffer.alignment.data, buffer.locality.data) == (16, "random")


@pytest.mark.parametrize(
    ("bits", "written"),
    [(0x80000000,) * 2, (0xFF800000,) * 2, (0xFF800001, 0x7FC00000), (1, 0), (0x807FFFFF, 1 << 31)],
)
def test_floats_are_read_as_found_and_written_with_their_meaning(bits, written):
    module = vyre.from_wire(storing(b"\x0f" + u32(bits)))
    assert ops(module, program.LiteralOp)[1].bits.data == bits
    assert vyre.to_wire(module) == storing(b"\x0f" + u32(written))


def nested(levels):
    """A program whose deepest expression is at this level."""
    return storing(b"\x0a\2" * (levels - 3) + literal(1))


def predicate(form):
    return blob(version=6, extra=b"\3\0" + form)


def test_the_deepest_nesting_is_read_and_kept():
    for data in (
        nested(64),
        cast_to(b"\x16" * 60 + b"\1"),
        predicate(b"\x09" * 31 + b"\1" + u32(1)),
    ):
        assert vyre.to_wire(parse_text(str(vyre.from_wire(data)))) == data
    blocks = blob(statement=root((b"\6" + u32(1)) * 62 + b"\5"))
    assert vyre.to_wire(parse_text(str(vyre.from_wire(blocks)))) == blocks


INVALID, TRUNCATED, LIMIT = "InvalidDiscriminant", "TruncatedPayload", "LimitExceeded"
REJECTIONS = {
    "another magic": (b"VIR0" + blob()[4:], "MagicMismatch", 0),
    "nothing": (b"", TRUNCATED, 0),
    "half a version": (b"VYRE\4", TRUNCATED, 4),
    "version 3": (blob(version=3), "VersionMismatch: expected version 4, 5 or 6, found 3", 4),
    "version 7 in a short header": (blob(version=7)[:9], "VersionMismatch", 4),
    "a short header": (blob(flags=0)[:39], TRUNCATED, 39),
    "compression": (blob(flags=5), INVALID, 6),
    "a changed byte": (blob()[:-1] + b"\1", "IntegrityMismatch", 8),
    "no record": (blob(count=b"\0"), TRUNCATED, 40),
    "too many records": (blob(count=leb(1_000_001)), LIMIT, 40),
    "a number of 65 bits": (blob(count=b"\x80" * 9 + b"\2"), INVALID, 40),
    "a number of 11 bytes": (blob(count=b"\x82" + b"\x80" * 9 + b"\0"), INVALID, 40),
    "another first record": (blob(name="other"), "UnknownOp", 41),
    "another marker": (blob(marker=b"VYRE-MATE"), INVALID, 64),
    "an empty workgroup": (blob(workgroup=(1, 0, 1)), INVALID, 78),
    "a strict flag of 2": (blob(composable=b"\2"), INVALID, 86),
    "too many buffers": (blob(buffers=leb(16_385)), LIMIT, 87),
    "an empty output": (blob(elements=0, outputs=b"\1\0"), INVALID, 88),
    "an empty live-out": (blob(elements=0, outputs=b"\0\1"), INVALID, 88),
    "an option of 2": (blob(span=b"\2"), INVALID, 105),
    "a backward range": (blob(span=b"\1\2\1"), INVALID, 106),
    "spare metadata": (blob(extra=b"\0"), TRUNCATED, 112),
    "a record's operand": (blob(statement=SEVEN[:-1] + b"\1\0"), INVALID, 176),
    "a misnamed record": (blob(statement=record("vyre.node.let", b"\5")), INVALID, 113),
    "a spare statement": (blob(statement=record("vyre.node.return", b"\5\5")), TRUNCATED, 132),
    "a record over 4 MiB": (blob(statement=b"\0" + leb(4 << 20 | 1)), LIMIT, 114),
    "an unknown statement": (blob(statement=root(b"\x13")), INVALID, 158),
    "too many statements": (blob(statement=root(b"\6" + u32(1_000_001))), LIMIT, 159),
    "an unknown expression": (storing(b"\x17"), INVALID, 171),
    "an unknown operator": (storing(b"\x09\x22"), INVALID, 172),
    "an id without bit 31": (storing(b"\x0a\x80" + u32(5) + literal(1)), INVALID, 173),
    "too many arguments": (storing(b"\x0b" + text("f") + u32(4097)), LIMIT, 177),
    "a string over 1 MiB": (storing(b"\3" + u32(1 << 20 | 1)), LIMIT, 172),
    "a string that is not UTF-8": (storing(b"\3" + u32(2) + b"a\xff"), INVALID, 177),
    "an unregistered kind": (storing(b"\x80" + text("what") + u32(0)), "UnknownOp", 171),
    "a short literal": (storing(b"\x80" + text("vyre.literal.u64") + u32(0)), INVALID, 171),
    "an opaque over 4 MiB": (storing(b"\x80" + text("kind") + u32(4 << 20 | 1)), LIMIT, 180),
    "65 levels": (nested(65), LIMIT, 172 + 2 * 62),
    "a type at level 65": (cast_to(b"\x16" * 61 + b"\1"), LIMIT, 172 + 61),
    "too high a rank": (cast_to(b"\x15\1" + u32(4097)), LIMIT, 174),
    "quantized f32": (cast_to(b"\x1f\x0b" + bytes(10)), INVALID, 173),
    "a group of 0": (cast_to(b"\x1f\x1b\2" + bytes(9)), INVALID, 173),
    "a per-tensor parameter": (cast_to(b"\x1f\x1b\0" + u32(0) + b"\1" + u32(1)), INVALID, 173),
    "two regions": (blob(region=b"\2\0\0\1\1\0"), INVALID, 177),
    "another id": (blob(region=b"\1\1\0\1\1\0"), INVALID, 178),
    "a vec element": (blob(region=b"\1\0\0\1\x14\0"), INVALID, 181),
    "a sparse shape": (blob(region=b"\1\0\0\1\1\1"), INVALID, 182),
    "another count": (blob(shape=b"\2"), INVALID, 184),
    "a spare byte of shape": (blob(shape=b"\1\0"), TRUNCATED, 185),
    "long hints": (blob(hints=bytes(65)), LIMIT, 185),
    "empty workgroup memory": (
        blob(elements=0, outputs=b"\0\0", region=b"\1\0\1\3\1\0", shape=b"\0"),
        INVALID,
        178,
    ),
    "a range past the end": (blob(span=b"\1\0\5"), INVALID, 180),
    "a range of a tensor": (blob(span=b"\1\0\0", region=b"\1\0\0\1\x0d\0"), INVALID, 180),
    "another output set": (blob(output_set=b"\0"), INVALID, 192),
    "a trailing byte": (blob(output_set=b"\1\0\0"), TRUNCATED, 194),
    "an absent operand of a predicate": (predicate(b"\x09\0"), INVALID, 115),
    "33 predicates": (predicate(b"\x09" * 32 + b"\1" + u32(1)), LIMIT, 114 + 32),
}


@pytest.mark.parametrize("case", REJECTIONS)
def test_a_damaged_blob_is_refused_with_its_offset_and_label(case):
    data, label, offset = REJECTIONS[case]
    with pytest.raises(vyre.InputError) as caught:
        vyre.from_wire(data, "k.vir")
    assert str(caught.value).startswith(f"k.vir: byte {offset}: error[E-WIRE]: {label}")
    assert "\nFix: " in str(caught.value)


def test_a_blob_over_64_mib_is_refused():
    with pytest.raises(vyre.InputError, match="larger than 64 MiB"):
        vyre.from_wire(blob().ljust((64 << 20) + 1))


def test_every_truncation_is_refused():
    data = vyre.to_wire(vyre.load(ALL_TAGS))
    for length in range(len(data)):
        with pytest.raises(vyre.InputError, match=TRUNCATED):
            vyre.from_wire(mutation.sealed(data[:length]))


def test_a_false_count_allocates_nothing():
    lies = [blob(statement=root(b"\6" + u32(1_000_000))), storing(b"\3" + u32(1 << 20))]
    tracemalloc.start()
    for data in lies:
        with pytest.raises(vyre.InputError, match=TRUNCATED):
            vyre.from_wire(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


def test_an_extension_checks_its_payload():
    def two_bytes(payload):
        if len(payload) != 2:
            raise ValueError("it takes two bytes")

    vyre.register_opaque("test.pair", two_bytes)
    good, bad = (storing(b"\x80" + text("test.pair") + text(p)) for p in ("ab", "abc"))
    assert vyre.to_wire(vyre.from_wire(good)) == good
    with pytest.raises(vyre.InputError, match="it takes two bytes"):
        vyre.from_wire(bad)
    with pytest.raises(vyre.InputError, match="cannot be the kind"):
        vyre.register_opaque("")


ONE = "%0 = literal 1 : u32\n"
UNFIT = {
    "vyre.program.while`: the format has no such": kernel(ONE + "while {\ncondition %0\n} do {\n}"),
    "vyre.program.parameter": kernel('parameter "n" : u32'),
    "vyre.program.bitcast": kernel(ONE + "%1 = bitcast %0 to f32"),
    "no order `acquire`": kernel(ONE + '%1 = load "a"[%0] order acquire'),
    "no kind `linear`": kernel("%0 = id linear 0"),
    "no unary operator `to_f16`": kernel(ONE + "%1 = apply to_f16(%0)"),
    "a call has one result, not 2": kernel('%0, %1 = call "f"() -> 2'),
    "256 is not an unsigned number of 8 bits": kernel("%0 = id global 256"),
    "lacks bit 31": kernel(ONE + "%1 = apply 0x7(%0)"),
    "'what' is not registered": kernel('opaque_statement "what" ""'),
    "nested deeper than 64": kernel("block {\n" * 63 + "return\n" + "}\n" * 63),
    "a workgroup dimension is 0": kernel("", "workgroup(0)"),
    "bytes in a string": kernel(f'resume "{"x" * (1 << 20 | 1)}"'),
    "bytes in a top-level statement": kernel(f'resume "{"x" * (1 << 20)}"\n' * 4),
    "has a count of 0": kernel("", buffers='buffer "a" read_write output : u32'),
    "past its 0 bytes": kernel("", buffers='buffer "a" read_write bytes 0 to 4 : u32'),
    "cannot be `vec`": kernel("", buffers='buffer "a" read_only : vec(f32, 4)'),
    "write `version 6`": kernel("", buffers='buffer "a" read_only bytes_extraction : bytes'),
    "one kernel and nothing else": parse_text(
        'vyre.program.function "f"() {} vyre.program.kernel workgroup(1) {}'
    ),
}


@pytest.mark.parametrize("cause", UNFIT)
def test_what_a_blob_cannot_hold_is_refused_by_name(cause):
    with pytest.raises(vyre.CompileError) as caught:
        vyre.to_wire(UNFIT[cause])
    assert cause in str(caught.value)
    assert str(caught.value).startswith("<text>:")


def random_statements(rng, visible, depth=0):
    """Ops that share, drop and reorder values, among stores, atomics and assignments."""
    lines, visible = [], list(visible)
    for _ in range(rng.integers(3, 14)):
        x, y = (visible[-min(rng.geometric(0.5), len(visible))] for _ in range(2))
        i, name = rng.choice(visible[:2]), f"%v{rng.integers(1 << 60)}"
        expressions = [f'load "a"[{i}]', 'var "x"', f'atomic add "a"[{i}], {x}']
        expressions += [f"apply sub({x}, {y})", f"apply xor({y}, {x})"]
        statements = [f'store "a"[{i}], {x}', f'assign "x" = {x}', f'store "b"[{i}], {y}']
        if (choice := rng.random()) < 0.7:
            lines.append(f"{name} = {rng.choice(expressions)}")
            visible.append(name)
        elif choice < 0.9 or depth == 2:
            lines.append(rng.choice(statements))
        else:
            lines += [f"if {x} {{", *random_statements(rng, visible, depth + 1), "}"]
    return [*lines, f'store "b"[{visible[0]}], {visible[-1]}']


def results(module):
    inputs = {"a": np.array([3, 50], np.uint32), "b": np.array([700, 9000], np.uint32)}
    outputs = vyre.compile(module, "reference", 0).run(inputs, grid=1)
    return {name: array.tolist() for name, array in outputs.items()}


@pytest.mark.parametrize("seed", range(60))
def test_values_that_are_not_trees_keep_their_meaning(seed):
    start = ["%0 = literal 0 : u32", "%1 = literal 1 : u32", 'let "x" = %1', 'let "%0" = %0']
    lines = random_statements(np.random.default_rng(seed), ["%0", "%1"])
    source = kernel("\n".join(start + lines))
    assert results(vyre.from_wire(vyre.to_wire(source))) == results(source)


def test_a_deep_expression_is_cut_with_lets():
    chain = [f"%{n + 1} = apply add(%{n}, %0)" for n in range(120)]
    source = kernel(ONE + "\n".join(chain) + '\nstore "b"[%0], %120')
    decoded = vyre.from_wire(vyre.to_wire(source))
    assert len(ops(decoded, program.LetOp)) == 1
    assert results(decoded)["b"] == [700, 121]


def test_pure_operands_in_another_order_need_no_let():
    source = kernel(ONE + '%1 = load "a"[%0]\n%2 = load "b"[%0]\nstore "b"[%2], %1')
    assert not ops(vyre.from_wire(vyre.to_wire(source)), program.LetOp)


def test_the_fingerprint_of_a_normal_program_is_the_hash_of_its_blob():
    assert vyre.fingerprint(vyre.from_wire(blob())) == blake3(blob()).hexdigest()


def binary(tag, left, right):
    return b"\x09" + bytes([tag]) + left + right


def block(*statements):
    return b"\6" + u32(len(statements)) + b"".join(statements)


X, Y, LET = b"\3" + text("x"), b"\3" + text("y"), b"\0" + text("x") + literal(1)
ADD, SUB, XOR = 1, 2, 8


@pytest.mark.parametrize(
    ("statement", "normal"),
    [
        (store(binary(ADD, literal(1), X)), store(binary(ADD, X, literal(1)))),
        (
            store(binary(ADD, literal(1), literal(256))),
            store(binary(ADD, literal(256), literal(1))),
        ),
        (store(binary(XOR, Y, X)), store(binary(XOR, X, Y))),
        (store(binary(ADD, Y, X)), store(binary(ADD, Y, X))),
        (store(binary(SUB, literal(1), X)), store(binary(SUB, literal(1), X))),
        (block(block(store(X)), block()), store(X)),
        (block(block(LET)), block(LET)),
    ],
)
def test_the_fingerprint_is_of_the_normal_form(statement, normal):
    module = vyre.from_wire(blob(statement=root(statement)))
    assert vyre.fingerprint(module) == blake3(blob(statement=root(normal))).hexdigest()


def test_the_fingerprint_sorts_buffers_by_length_and_then_by_name():
    short, long = 'buffer "z" read_only : u32\n', 'buffer "aa" read_write binding 1 : u32\n'
    expected = blake3(vyre.to_wire(kernel("", buffers=short + long))).hexdigest()
    assert vyre.fingerprint(kernel("", buffers=long + short)) == expected


HEX = blob().hex()
ENVELOPE = "vyre_ir v0.1\nwire_bytes 194\n" + "".join(
    f"{HEX[at : at + 64]}\n" for at in range(0, len(HEX), 64)
)


@pytest.mark.parametrize(
    "variant",
    [
        ENVELOPE,
        ENVELOPE.replace("\n", "\r\n"),
        f"vyre_ir v0.1\nwire_bytes +00194\n\n{HEX[:2]}\n\n{HEX[2:].upper()}",
    ],
    ids=["plain", "crlf", "loose"],
)
def test_an_envelope_is_read_loosely_and_written_tidily(variant):
    assert vyre.to_envelope(vyre.from_envelope(variant)) == ENVELOPE


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("v0.1", "v0.2", ":1:1: error[E-ENVELOPE]: MissingHeader"),
        ("wire_bytes 194", "wire_bytes", ":2:1: error[E-ENVELOPE]: MissingWireBytesLine"),
        ("bytes 194", f"bytes {'9' * 5000}", ":2:12: error[E-ENVELOPE]: WireBytesTooLarge"),
        ("\n5659", "\n565", ":3:63: error[E-ENVELOPE]: OddHexLineLength"),
        ("\n5659", "\n565 ", ":3:4: error[E-ENVELOPE]: InvalidHexCharacter"),
        ("bytes 194", "bytes 195", ":2:12: error[E-ENVELOPE]: DeclaredLengthMismatch"),
        ("\n0100\n", "\n0101\n", ": byte 8: error[E-WIRE]: WireDecodeFailed: IntegrityMismatch"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_envelope_is_refused_with_its_place_and_label(old, new, start):
    with pytest.raises(vyre.InputError) as caught:
        vyre.from_envelope(ENVELOPE.replace(old, new), "k.vyre")
    assert str(caught.value).startswith(f"k.vyre{start}")


def test_an_envelope_given_as_bytes_is_refused():
    with pytest.raises(vyre.InputError, match="an envelope is a string, not bytes"):
        vyre.from_envelope(ENVELOPE.encode())


@pytest.mark.parametrize("reader", mutation.READERS)
def test_mutated_input_is_refused_cleanly_or_survives_a_round_trip(reader):
    outcomes = list(mutation.outcomes(reader, 1500))
    assert [(data, error) for data, error in outcomes if not mutation.is_clean(error)] == []
    assert 10 < sum(error is None for _, error in outcomes) < 1000
