"""The LLVM IR for each operator, on scalars and on vectors alike.

`{d}` is the result and `{0}`, `{1}`, `{2}` are the operands. `{t}` is the operands' type, `{r}` the
result's, and `{s}` the suffix of an intrinsic for `{t}`. `{bool}`, `{wide}` and `{f64}` are types
of the same shape. Divisions, shifts and float-to-integer casts reach the emitter guarded, and no
spelling has a flag that makes poison, so all of it is defined for any operands.
"""

from __future__ import annotations

from collections.abc import Iterator

from vyre.backends.emitter import Row, spelling_table
from vyre.dialects.operators import Signature
from vyre.dialects.scalars import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    INTEGERS,
    SCALARS,
    U32,
    U64,
    Element,
    Scalar,
)

_FAST = "reassoc arcp contract afn"


def element_type(element: Element) -> str:
    return {32: "float", 64: "double"}[element.bits] if element.is_float else f"i{element.bits}"


def shaped(type: str, lanes: int) -> str:
    return type if lanes == 1 else f"<{lanes} x {type}>"


def suffix(element: Element, lanes: int) -> str:
    """A type, as the name of an overloaded intrinsic has it."""
    return f"{f'v{lanes}' if lanes > 1 else ''}{'f' if element.is_float else 'i'}{element.bits}"


def literal(bits: int, scalar: Scalar) -> str:
    """A constant. LLVM writes a float of either width as the bits of a double."""
    if scalar is F32:
        return literal(F64.encode(scalar.decode(bits)), F64)
    return f"0x{bits:016X}" if scalar.is_float else str(bits)


def _binary(opcode: str) -> str:
    return "{d} = " + opcode + " {t} {0}, {1}"


def _cast(opcode: str) -> str:
    return "{d} = " + opcode + " {t} {0} to {r}"


def _call(intrinsic: str, operands: str = "0", rest: str = "", flags: str = "") -> str:
    listed = ", ".join(f"{{t}} {{{k}}}" for k in operands)
    return f"{{d}} = call {flags}{{t}} @llvm.{intrinsic}.{{s}}({listed}{rest})"


def _integer_rows(scalar: Scalar) -> Iterator[tuple[str, str]]:
    sign, extend = ("s", "sext") if scalar.is_signed else ("u", "zext")
    for name in ("add", "sub", "mul", "shl"):
        yield name, _binary(name)
    for name in ("div", "rem"):
        yield name, _binary(sign + name)
    yield "shr", _binary("ashr" if scalar.is_signed else "lshr")
    yield "neg", "{d} = sub {t} zeroinitializer, {0}"
    for name in ("min", "max"):
        yield name, _call(sign + name, "01")
    for name in ("add", "sub"):
        yield f"saturating_{name}", _call(f"{sign}{name}.sat", "01")
    for name in ("lt", "le", "gt", "ge"):
        yield name, _binary(f"icmp {sign}{name}")
    if scalar.is_signed:
        yield "abs", _call("abs", rest=", i1 false")
    yield "clz", _call("ctlz", rest=", i1 false")
    yield "ctz", _call("cttz", rest=", i1 false")
    yield "popcount", _call("ctpop")
    yield "reverse_bits", _call("bitreverse")
    yield "rotate_left", _call("fshl", "001")
    yield "rotate_right", _call("fshr", "001")
    high_half = (
        *(f"{{d}}.{k} = {extend} {{t}} {{{k}}} to {{wide}}" for k in "01"),
        "{d}.product = mul {wide} {d}.0, {d}.1",
        "{d}.high = lshr {wide} {d}.product, {half}",
        "{d} = trunc {wide} {d}.high to {t}",
    )
    yield "mul_high", "\n".join(high_half)


def _float_rows(flags: str = "") -> Iterator[tuple[str, str]]:
    for name in ("add", "sub", "mul", "div"):
        yield name, _binary(f"f{name} {flags}".rstrip())
    yield "neg", "{d} = fneg {t} {0}"
    yield "abs", _call("fabs")
    for name in ("sqrt", "floor", "ceil", "trunc"):
        yield name, _call(name, flags=flags and f"{flags} ")
    for name in ("eq", "lt", "le", "gt", "ge"):
        yield name, _binary(f"fcmp o{name}")
    yield "ne", _binary("fcmp une")


def _conversion(source: Scalar, target: Scalar) -> str:
    if target is BOOL:
        comparison = "fcmp une" if source.is_float else "icmp ne"
        return "{d} = " + comparison + " {t} {0}, zeroinitializer"
    if source.is_float and target.is_float:
        return _cast("fptrunc" if target is F32 else "fpext")
    if source.is_float:
        return _cast("fptosi" if target.is_signed else "fptoui")
    if target.is_float:
        return _cast("sitofp" if source.is_signed else "uitofp")
    if source.bits < target.bits:
        return _cast("sext" if source.is_signed else "zext")
    return _cast("trunc" if source.bits > target.bits else "bitcast")


_BITWISE = (BOOL, *INTEGERS)
_ROWS: list[Row] = [
    *((name, [scalar], text) for scalar in INTEGERS for name, text in _integer_rows(scalar)),
    *((name, FLOATS, text) for name, text in _float_rows()),
    *((name, _BITWISE, _binary(name)) for name in ("and", "or", "xor")),
    *((name, _BITWISE, _binary(f"icmp {name}")) for name in ("eq", "ne")),
    ("not", _BITWISE, "{d} = xor {t} {0}, {ones}"),
    ("select", SCALARS, "{d} = select {bool} {0}, {t} {1}, {t} {2}"),
    ("fma", [F32], _call("fma", "012")),
    ("from_bits", [U32, U64], _cast("bitcast")),
    ("bits", FLOATS, _cast("bitcast")),
]
SPELLINGS = spelling_table(_ROWS, _conversion)

FLAGGED_SPELLINGS: dict[Signature, str] = {
    (name, scalar): text for name, text in _float_rows(_FAST) for scalar in FLOATS
}
"""What an op is instead under fast math. It makes no promise about NaN or infinity."""


def _by_doubles(scalar: Scalar, name: str) -> str:
    widen, narrow = ("sitofp", "fptosi") if scalar.is_signed else ("uitofp", "fptoui")
    lines = [
        *(f"{{d}}.{k} = {widen} {{t}} {{{k}}} to {{f64}}" for k in "01"),
        "{d}.ratio = fdiv {f64} {d}.0, {d}.1",
        f"{{d}}{'.quotient' * (name == 'rem')} = {narrow} {{f64}} {{d}}.ratio to {{t}}",
    ]
    remainder = ["{d}.whole = mul {t} {d}.quotient, {1}", "{d} = sub {t} {0}, {d}.whole"]
    return "\n".join(lines + remainder * (name == "rem"))


VECTOR_DIVISIONS = {(name, s): _by_doubles(s, name) for name in ("div", "rem") for s in (U32, I32)}
"""Vector units do not divide integers, but a quotient of doubles truncates to the exact one."""
