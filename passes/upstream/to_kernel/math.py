"""`math` to `vyre.kernel`. Most of its ops are rows of the operator table already."""

from __future__ import annotations

from xdsl.dialects.builtin import f16
from xdsl.ir import Operation

from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import F32
from vyre.passes.upstream.to_kernel import floats
from vyre.passes.upstream.to_kernel.base import Elementwise, as_is, operand_type, typed
from vyre.passes.upstream.to_kernel.types import signed, unsigned, width_of

_SAME_NAME = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def _power(base: Value, exponent: Value) -> Value:
    """`base` to the magnitude of an integer, by repeated squaring."""
    b = base.builder

    def square(product: Value, factor: Value, bits: Value) -> list[Value]:
        b.break_if(bits == 0, product, factor, bits)
        return [select(bits & 1 != 0, product * factor, product), factor * factor, bits >> 1]

    return b.loop(square, [base.constant(1), base, abs(exponent).to(exponent.scalar.unsigned)])[0]


def _float_power(x: Value, n: Value) -> Value:
    power = _power(x, n)
    return select(n < 0, 1 / power, power)


def _integer_power(x: Value, n: Value) -> Value:
    return select((n < 0) & (abs(x) != 1), 0, _power(x, n))


@typed
def _is_normal(op: Operation, x: Value) -> Value:
    least = -14 if operand_type(op) == f16 else -126 if x.scalar is F32 else -1022
    return x.apply("is_finite") & (abs(x) >= 2.0**least)


@typed
def _leading_zeros(op: Operation, x: Value) -> Value:
    return x.apply("clz") - (x.scalar.bits - width_of(operand_type(op)))


@typed
def _trailing_zeros(op: Operation, x: Value) -> Value:
    return x.apply("ctz").apply("min", width_of(operand_type(op)))


ROUNDED = Elementwise(
    {
        **{f"math.{name}": name for name in _SAME_NAME},
        "math.powf": "pow",
        "math.rsqrt": "inverse_sqrt",
        "math.fma": floats.fma,
        "math.sincos": lambda x: (x.apply("sin"), x.apply("cos")),
    }
)
EXACT = Elementwise(
    {
        **{f"math.{name}": name for name in ("floor", "ceil", "trunc", "round")},
        "math.roundeven": floats.round_even,
        "math.absf": "abs",
        "math.copysign": floats.copy_sign,
        "math.clampf": lambda x, low, high: select(
            x != x, x, x.apply("min", high).apply("max", low)
        ),
        "math.isnan": "is_nan",
        "math.isinf": "is_inf",
        "math.isfinite": "is_finite",
        "math.isnormal": _is_normal,
    },
    write=as_is,
)
SIGNED = Elementwise(
    {"math.absi": "abs", "math.ipowi": _integer_power, "math.fpowi": _float_power}, read=signed
)
UNSIGNED = Elementwise(
    {"math.ctlz": _leading_zeros, "math.cttz": _trailing_zeros, "math.ctpop": "popcount"},
    read=unsigned,
)
PATTERNS = ROUNDED, EXACT, SIGNED, UNSIGNED
