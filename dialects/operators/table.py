"""The operator table, which the verifier, the folder, the reference and the docs all read.

Every operator is total and pure. A row gives its meaning as a NumPy function, as an expansion
into other operators, or both. A target spells an operator, or else gets its expansion.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre.dialects.operators import derived, numerics, transcendental
from vyre.dialects.operators.terms import OPERATORS, Operator
from vyre.dialects.scalars import (
    BOOL,
    F32,
    F64,
    FLOATS,
    I32,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    U64,
    Scalar,
)

__all__ = ["INTEGER_CASTS", "OPERATORS"]

INTEGER_CASTS = frozenset(f"to_{scalar.name}" for scalar in INTEGERS)
"""The names of the casts to an integer type."""


def _gives(result: Scalar) -> Callable[[Scalar], Scalar]:
    return lambda _: result


def _unsigned(scalar: Scalar) -> Scalar:
    return scalar.unsigned


def _float(scalar: Scalar) -> Scalar:
    return F64 if scalar is U64 else F32


_BITWISE = (BOOL, *INTEGERS)
_TRUTH = _gives(BOOL)

# fmt: off
_ROWS = (
    # Arithmetic.
    Operator("add", 2, NUMBERS, "The sum; integers wrap.",
             compute=np.add, commutative=True),
    Operator("sub", 2, NUMBERS, "The difference; integers wrap.",
             compute=np.subtract),
    Operator("mul", 2, NUMBERS, "The product; integers wrap.",
             compute=np.multiply, commutative=True),
    Operator("div", 2, NUMBERS, "The quotient. Integers round toward zero; x / 0 is all ones.",
             compute=numerics.div),
    Operator("rem", 2, INTEGERS, "The remainder, with the dividend's sign; x % 0 is 0.",
             compute=numerics.rem),
    Operator("neg", 1, NUMBERS, "The negation; integers wrap.",
             compute=np.negative),
    Operator("abs", 1, NUMBERS, "The magnitude; the least integer is its own.",
             compute=np.abs, expand=derived.absolute),
    Operator("min", 2, NUMBERS, "The lesser. A NaN is ignored, and −0 is below +0.",
             compute=numerics.minimum, commutative=True),
    Operator("max", 2, NUMBERS, "The greater. A NaN is ignored, and +0 is above −0.",
             compute=numerics.maximum, commutative=True),
    Operator("abs_diff", 2, INTEGERS, "The magnitude of the exact difference, unsigned.",
             expand=derived.abs_diff, result=_unsigned, commutative=True),
    Operator("saturating_add", 2, INTEGERS, "The exact sum, clamped to the type.",
             expand=derived.saturating_add, commutative=True),
    Operator("saturating_sub", 2, INTEGERS, "The exact difference, clamped to the type.",
             expand=derived.saturating_sub),
    Operator("saturating_mul", 2, INTEGERS, "The exact product, clamped to the type.",
             expand=derived.saturating_mul, commutative=True),
    Operator("mul_high", 2, INTEGERS, "The upper half of the exact product.",
             expand=derived.mul_high, commutative=True),

    # Bits.
    Operator("and", 2, _BITWISE, "Bitwise and.", compute=np.bitwise_and, commutative=True),
    Operator("or", 2, _BITWISE, "Bitwise or.", compute=np.bitwise_or, commutative=True),
    Operator("xor", 2, _BITWISE, "Bitwise exclusive or.", compute=np.bitwise_xor, commutative=True),
    Operator("not", 1, _BITWISE, "Bitwise complement.", compute=np.invert),
    Operator("shl", 2, INTEGERS, "Shift left, by the count modulo the width.",
             compute=numerics.shl),
    Operator("shr", 2, INTEGERS, "Shift right, by the count modulo the width; signed types extend.",
             compute=numerics.shr),
    Operator("rotate_left", 2, INTEGERS, "Rotate left.", expand=derived.rotate_left),
    Operator("rotate_right", 2, INTEGERS, "Rotate right.", expand=derived.rotate_right),
    Operator("popcount", 1, INTEGERS, "The number of set bits.", compute=numerics.popcount),
    Operator("clz", 1, INTEGERS, "Leading zero bits; the width for 0.", compute=numerics.clz),
    Operator("ctz", 1, INTEGERS, "Trailing zero bits; the width for 0.", expand=derived.ctz),
    Operator("reverse_bits", 1, INTEGERS, "The bits in reverse.", expand=derived.reverse_bits),
    *(
        Operator(name, 1, (U32, I32), f"Bits {offset} to {offset + width - 1}, as u32.",
                 expand=derived.field(offset, width), result=_unsigned)
        for name, offset, width in (
            ("unpack4_low", 0, 4), ("unpack4_high", 4, 4),
            ("unpack8_low", 0, 8), ("unpack8_high", 24, 8),
        )
    ),

    # Comparisons. With a NaN, only `ne` holds.
    Operator("eq", 2, SCALARS, "Equal.", compute=np.equal, result=_TRUTH, commutative=True),
    Operator("ne", 2, SCALARS, "Not equal.", compute=np.not_equal, result=_TRUTH, commutative=True),
    Operator("lt", 2, NUMBERS, "Less.", compute=np.less, result=_TRUTH),
    Operator("le", 2, NUMBERS, "Less or equal.", compute=np.less_equal, result=_TRUTH),
    Operator("gt", 2, NUMBERS, "Greater.", compute=np.greater, result=_TRUTH),
    Operator("ge", 2, NUMBERS, "Greater or equal.", compute=np.greater_equal, result=_TRUTH),
    Operator("select", 3, SCALARS, "The second operand if the first holds, else the third.",
             compute=np.where, leading=(BOOL,)),

    # Floats.
    Operator("fma", 3, (F32,), "a × b + c, rounded once.", compute=numerics.fma),
    Operator("sqrt", 1, FLOATS, "The square root, correctly rounded.", compute=np.sqrt),
    Operator("reciprocal", 1, FLOATS, "1 / x.", expand=lambda x: 1 / x),
    Operator("inverse_sqrt", 1, FLOATS, "1 / √x, rounded twice.",
             expand=lambda x: 1 / x.apply("sqrt")),
    Operator("floor", 1, FLOATS, "Round down.", compute=np.floor),
    Operator("ceil", 1, FLOATS, "Round up.", compute=np.ceil),
    Operator("trunc", 1, FLOATS, "Round toward zero.", compute=np.trunc),
    Operator("round", 1, FLOATS, "Round to nearest; halves go away from zero.",
             expand=derived.round_away),
    Operator("sign", 1, FLOATS, "±1; +0 for either zero; NaN for NaN.", expand=derived.sign),
    Operator("is_nan", 1, FLOATS, "Whether it is a NaN.", expand=lambda x: x != x, result=_TRUTH),
    Operator("is_inf", 1, FLOATS, "Whether it is infinite.", expand=derived.is_inf, result=_TRUTH),
    Operator("is_finite", 1, FLOATS, "Whether it is neither infinite nor a NaN.",
             expand=derived.is_finite, result=_TRUTH),
    *(
        Operator(name, *transcendental.signature(name),
                 f"`{name}`, within 2 ULP, by one routine on every target.", expand=routine)
        for name, routine in transcendental.ROUTINES.items()
    ),

    # Conversions.
    *(
        Operator(f"to_{target.name}", 1, tuple(s for s in SCALARS if s is not target),
                 f"The value as {target.name}.", compute=numerics.cast(target),
                 result=_gives(target))
        for target in SCALARS
    ),
    Operator("bits", 1, FLOATS, "The bit pattern that a store would write.",
             compute=numerics.bits, result=_unsigned),
    Operator("from_bits", 1, (U32, U64), "The float that a load of this pattern would give.",
             compute=numerics.from_bits, result=_float),
    Operator("from_f16", 1, (U32,), "The value of the f16 in the low half.",
             expand=derived.from_f16, result=_gives(F32)),
    Operator("to_f16", 1, (F32,), "The pattern of the nearest f16.",
             expand=derived.to_f16, result=_unsigned),
    Operator("from_bf16", 1, (U32,), "The value of the bf16 in the low half.",
             expand=derived.from_bf16, result=_gives(F32)),
    Operator("to_bf16", 1, (F32,), "The pattern of the nearest bf16.",
             expand=derived.to_bf16, result=_unsigned),
)
# fmt: on

OPERATORS.update((row.name, row) for row in _ROWS)
