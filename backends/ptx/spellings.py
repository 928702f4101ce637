"""The PTX for each operator. `{d}` is the result and `{0}`, `{1}`, `{2}` are the operands.

Division and shifts reach the emitter already guarded, and floats as `floats.py` describes. An
explicit rounding mode also stops `ptxas` from contracting a product and a sum. `{ftz}` is `.ftz` in
a function that flushes subnormals, and otherwise nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

from vyre.backends.emitter import Row, spelling_table
from vyre.dialects.operators import Signature
from vyre.dialects.operators.numerics import CANONICAL_NAN
from vyre.dialects.scalars import BOOL, F32, FLOATS, I32, INTEGERS, NUMBERS, U32, U64, Scalar


def typed(scalar: Scalar) -> str:
    """The suffix of an instruction that cares for the kind of number: `s32`."""
    return "pred" if scalar is BOOL else scalar.name.replace("i", "s")


def untyped(scalar: Scalar) -> str:
    """The suffix of an instruction that only moves or masks bits: `b32`."""
    return "pred" if scalar is BOOL else f"b{scalar.bits}"


def immediate(bits: int, scalar: Scalar) -> str:
    if scalar.is_float:
        return f"0f{bits:08X}" if scalar is F32 else f"0d{bits:016X}"
    return str(bits) if bits < 1 << 16 else f"0x{bits:X}"


def _ftz(scalar: Scalar) -> str:
    return "{ftz}" if scalar is F32 else ""


def _unary(opcode: str) -> str:
    return opcode + " {d}, {0};"


def _binary(opcode: str) -> str:
    return opcode + " {d}, {0}, {1};"


def _with(temporary: str, *lines: str) -> str:
    return " ".join(["{{", f".reg .{temporary};", *lines, "}}"])


def _integer_rows(scalar: Scalar) -> Iterator[tuple[str, str]]:
    t, b, signed = typed(scalar), untyped(scalar), f"s{scalar.bits}"
    for name in ("add", "sub", "div", "rem", "min", "max"):
        yield name, _binary(f"{name}.{t}")
    yield "mul", _binary(f"mul.lo.{t}")
    yield "mul_high", _binary(f"mul.hi.{t}")
    yield "neg", _unary(f"neg.{signed}")
    yield "reverse_bits", _unary(f"brev.{b}")
    for name, opcode in (("shl", f"shl.{b}"), ("shr", f"shr.{t}")):
        # The count is 32 bits wide, whatever is shifted.
        wide = _with("b32 n", "cvt.u32.u64 n, {1};", opcode + " {d}, {0}, n;")
        yield name, wide if scalar.bits == 64 else _binary(opcode)
    for name, opcode in (("popcount", f"popc.{b}"), ("clz", f"clz.{b}")):
        wide = _with("b32 n", opcode + " n, {0};", "cvt.u64.u32 {d}, n;")
        yield name, wide if scalar.bits == 64 else _unary(opcode)
    if scalar.bits == 32:
        yield "rotate_left", "shf.l.wrap.b32 {d}, {0}, {0}, {1};"
        yield "rotate_right", "shf.r.wrap.b32 {d}, {0}, {0}, {1};"
        yield "ctz", "brev.b32 {d}, {0}; clz.b32 {d}, {d};"


def _float_rows(scalar: Scalar) -> Iterator[tuple[str, str]]:
    t = f"{_ftz(scalar)}.{typed(scalar)}"
    for name in ("add", "sub"):
        yield name, _binary(f"{name}.rn{t}")
    for name in ("mul", "div"):
        yield name, _binary(f"{name}.rn.{typed(scalar)}")
    for name in ("min", "max"):
        yield name, _binary(name + t)
    for name in ("neg", "abs"):
        yield name, _unary(name + t)
    yield "sqrt", _unary(f"sqrt.rn{t}")
    for name, mode in (("floor", "rmi"), ("ceil", "rpi"), ("trunc", "rzi")):
        yield name, _unary(f"cvt.{mode}{t}.{typed(scalar)}")


def _cast(source: Scalar, target: Scalar) -> str:
    if target is BOOL:
        opcode = f"setp.{'neu' if source.is_float else 'ne'}{_ftz(source)}.{typed(source)}"
        return f"{opcode} {{d}}, {{0}}, {immediate(0, source)};"
    if source is BOOL:
        one, zero = (immediate(target.encode(n), target) for n in (1, 0))
        return f"selp.{typed(target)} {{d}}, {one}, {zero}, {{0}};"
    types = f"{typed(target)}.{typed(source)}"
    if source.is_integer and target.is_integer:
        # Both types get the source's sign: `ptxas` extends by the target's when a shift follows.
        resize = f"cvt.{'s' if source.is_signed else 'u'}{target.bits}.{typed(source)}"
        return _unary(f"mov.{untyped(source)}" if source.bits == target.bits else resize)
    if source.is_integer:
        return _unary(f"cvt.rn.{types}")
    if target.is_float:
        return _unary(f"cvt{'.rn' if target is F32 else _ftz(source)}.{types}")
    # The conversion saturates. A NaN gives 0 only from f32 to 32 bits.
    convert = _unary(f"cvt.rzi{_ftz(source)}.{types}")
    if source.bits == target.bits == 32:
        return convert
    test = f"setp.nan.{typed(source)} p, {{0}}, {{0}};"
    return _with("pred p", convert, test, f"selp.{typed(target)} {{d}}, 0, {{d}}, p;")


def _canonical_bits(scalar: Scalar) -> str:
    nan = immediate(CANONICAL_NAN[scalar.bits], scalar)
    test = f"setp.nan.{scalar} p, {{0}}, {{0}};"
    return _with("pred p", test, f"selp.{scalar} {{d}}, {nan}, {{0}}, p;")


def _bitwise_rows(scalar: Scalar) -> Iterator[tuple[str, str]]:
    for name in ("and", "or", "xor"):
        yield name, _binary(f"{name}.{untyped(scalar)}")
    yield "not", _unary(f"not.{untyped(scalar)}")


def _comparison_rows(scalar: Scalar) -> Iterator[tuple[str, str]]:
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        test = "neu" if name == "ne" and scalar.is_float else name
        yield name, _binary(f"setp.{test}{_ftz(scalar)}.{typed(scalar)}")
    yield "select", f"selp.{typed(scalar)} {{d}}, {{1}}, {{2}}, {{0}};"


_ROWS: list[Row] = [
    *((name, [s], text) for s in INTEGERS for name, text in _integer_rows(s)),
    *((name, [s], text) for s in FLOATS for name, text in _float_rows(s)),
    *((name, [s], text) for s in (BOOL, *INTEGERS) for name, text in _bitwise_rows(s)),
    *((name, [s], text) for s in NUMBERS for name, text in _comparison_rows(s)),
    ("ne", [BOOL], _binary("xor.pred")),
    ("eq", [BOOL], "xor.pred {d}, {0}, {1}; not.pred {d}, {d};"),
    ("select", [BOOL], "mov.pred {d}, {2}; @{0} mov.pred {d}, {1};"),
    ("abs", [I32], _unary("abs.s32")),
    ("fma", [F32], "fma.rn.f32 {d}, {0}, {1}, {2};"),
    ("reciprocal", [F32], _unary("rcp.rn.f32")),
    ("from_f16", [U32], _with("b16 h", "cvt.u16.u32 h, {0};", "cvt.f32.f16 {d}, h;")),
    # The hardware's NaN is 0x7FFF: the one signed half above ours.
    (
        "to_f16",
        [F32],
        _with("b16 h", "cvt.rn.f16.f32 h, {0};", "min.s16 h, h, 0x7E00;", "cvt.u32.u16 {d}, h;"),
    ),
    ("from_bits", [U32], _unary("mov.b32")),
    ("from_bits", [U64], _unary("mov.b64")),
    *(("bits", [s], _canonical_bits(s)) for s in FLOATS),
]
SPELLINGS = spelling_table(_ROWS, _cast)

FLUSHING_SPELLINGS: dict[Signature, str] = {
    # Adding −0 flushes, and turns any NaN into 0x7FFFFFFF: the one signed word above ours.
    ("bits", F32): "add.rn.ftz.f32 {d}, {0}, 0f80000000; min.s32 {d}, {d}, 0x7FC00000;",
}
"""What an exact op is instead, in a function that flushes subnormals."""

_LOG2_E, _LN_2 = "0f3FB8AA3B", "0f3F317218"

FLAGGED_SPELLINGS: dict[Signature, str] = {
    **{
        (name, s): _binary(f"{name}{_ftz(s)}.{s}") for name in ("add", "sub", "mul") for s in FLOATS
    },
    **{("bits", scalar): _unary(f"mov.b{scalar.bits}") for scalar in FLOATS},
    **{(name, F32): _unary(f"{name}.approx.ftz.f32") for name in ("sqrt", "sin", "cos")},
    **{
        (name, U32): _with("b64 p", "mul.wide.u32 p, {0}, {1};", f"mov.b64 {halves}, p;")
        for name, halves in (("mul", "{{{d}, _}}"), ("mul_high", "{{_, {d}}}"))
    },
    ("inverse_sqrt", F32): _unary("rsqrt.approx.ftz.f32"),
    ("reciprocal", F32): _unary("rcp.approx.ftz.f32"),
    ("exp2", F32): _unary("ex2.approx.ftz.f32"),
    ("log2", F32): _unary("lg2.approx.ftz.f32"),
    ("fma", F32): "fma.rn.ftz.f32 {d}, {0}, {1}, {2};",
    ("div", F32): _binary("div.full.ftz.f32"),
    ("exp", F32): f"mul.ftz.f32 {{d}}, {{0}}, {_LOG2_E}; ex2.approx.ftz.f32 {{d}}, {{d}};",
    ("log", F32): f"lg2.approx.ftz.f32 {{d}}, {{0}}; mul.ftz.f32 {{d}}, {{d}}, {_LN_2};",
}
"""What an op with a flag is instead, where the hardware has a shortcut."""
