"""The WGSL expression for each operator. `{0}`, `{1}` and `{2}` are names or literals."""

from __future__ import annotations

from vyre.backends.emitter import Row, spelling_table
from vyre.dialects.scalars import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    U64,
    Scalar,
)

# fmt: off
_ROWS: list[Row] = [
    ("add", NUMBERS, "{0} + {1}"),
    ("sub", NUMBERS, "{0} - {1}"),
    ("mul", NUMBERS, "{0} * {1}"),
    ("div", NUMBERS, "{0} / {1}"),
    ("rem", (U32, U64), "{0} % {1}"),
    ("neg", INTEGERS, "0 - {0}"),
    ("neg", FLOATS, "-{0}"),
    ("abs", FLOATS, "abs({0})"),
    ("min", NUMBERS, "min({0}, {1})"),
    ("max", NUMBERS, "max({0}, {1})"),

    ("and", (BOOL, *INTEGERS), "{0} & {1}"),
    ("or", (BOOL, *INTEGERS), "{0} | {1}"),
    ("xor", INTEGERS, "{0} ^ {1}"),
    ("xor", (BOOL,), "{0} != {1}"),
    ("not", INTEGERS, "~{0}"),
    ("not", (BOOL,), "!{0}"),
    ("shl", (U32,), "{0} << {1}"),
    ("shr", (U32,), "{0} >> {1}"),
    ("shl", (I32, U64, I64), "{0} << u32({1})"),
    ("shr", (I32, U64, I64), "{0} >> u32({1})"),
    ("popcount", (U32, I32), "countOneBits({0})"),
    ("clz", (U32,), "countLeadingZeros({0})"),
    ("clz", (I32,), "i32(countLeadingZeros(u32({0})))"),
    ("reverse_bits", (U32, I32), "reverseBits({0})"),

    ("eq", SCALARS, "{0} == {1}"),
    ("ne", SCALARS, "{0} != {1}"),
    ("lt", NUMBERS, "{0} < {1}"),
    ("le", NUMBERS, "{0} <= {1}"),
    ("gt", NUMBERS, "{0} > {1}"),
    ("ge", NUMBERS, "{0} >= {1}"),
    ("select", SCALARS, "select({2}, {1}, {0})"),

    ("fma", (F32,), "fma({0}, {1}, {2})"),
    *((name, FLOATS, f"{name}({{0}})") for name in ("sqrt", "floor", "ceil", "trunc")),

    ("bits", (F32,), "bitcast<u32>({0})"),
    ("bits", (F64,), "bitcast<u64>({0})"),
    ("from_bits", (U32,), "bitcast<f32>({0})"),
    ("from_bits", (U64,), "bitcast<f64>({0})"),
]
# fmt: on


def _conversion(source: Scalar, target: Scalar) -> str:
    if source is BOOL:
        return f"select({target}(0), {target}(1), {{0}})"
    if target is BOOL:
        return "{0} != 0"
    if source.is_integer and target.is_integer and source.is_signed != target.is_signed:
        # The width changes first, by the source's own sign.
        resized = f"{source.name[0]}{target.bits}({{0}})" if source.bits != target.bits else "{0}"
        return f"bitcast<{target}>({resized})"
    return f"{target}({{0}})"


SPELLINGS = spelling_table(_ROWS, _conversion)

FLAGGED_SPELLINGS = {
    (name, F32): f"{name}({{0}})" for name in ("exp", "exp2", "log", "log2", "sin", "cos")
} | {("inverse_sqrt", F32): "inverseSqrt({0})"}
"""Built-in functions that only a `fast` or `native` operator may use."""
