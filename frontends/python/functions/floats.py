"""The functions on floats that are no operator of the IR. The arguments have one float type."""

from __future__ import annotations

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from vyre.dialects.operators.transcendental.formats import FORMATS
from vyre.dialects.scalars import I32, Scalar
from vyre.frontends.builder.arithmetic import copysign, fmod, is_negative, table_operator
from vyre.frontends.builder.control import Variable, while_loop
from vyre.frontends.builder.values import Value, literal, select
from vyre.frontends.python.functions.arguments import untyped


def _two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and its exact error, by Knuth's method."""
    total = a + b
    virtual = total - a
    return total, (a - (total - virtual)) + (b - virtual)


def hypot(*sides: Value) -> Value:
    """The norm, scaled by a power of two so that no square overflows or underflows harmfully."""
    scalar = sides[0].scalar
    longest = reduce(lambda a, b: table_operator("max", a, b), map(abs, sides))
    unit = 2.0 ** ((FORMATS[scalar].bias + 1) // 128)

    def factor(if_long: float, if_short: float) -> Value:
        short = select(longest < unit**-40, literal(if_short, scalar), 1.0)
        return select(longest > unit**50, if_long, short)

    scale = factor(unit**-80, unit**90)
    total, *squares = ((scaled := side * scale) * scaled for side in sides)
    if len(squares) > 1:  # With so many roundings, their errors have to be added too.
        errors = []
        for square in squares:
            total, error = _two_sum(total, square)
            errors.append(error)
        squares = [reduce(lambda a, b: a + b, errors)]
    length = table_operator("sqrt", sum(squares, total)) * factor(unit**80, unit**-90)
    return select(longest == math.inf, longest, length)


def fsum(*terms: Value) -> Value:
    """The exact sum, rounded once.

    A pass replaces each pair of neighbours with its rounding error and its sum, which keeps the
    exact total. Once a pass changes nothing, each part is at most half a unit of the next. The last
    is then the answer, unless the one before it makes a tie, which the one before that breaks.
    """
    zero = literal(0, terms[0].scalar)
    parts = [Variable("part", term) for term in (*[zero] * (3 - len(terms)), *terms)]
    moving = Variable("moving", zero == 0)
    with while_loop(lambda: moving.value):
        moving.value = False
        for lower, upper in pairwise(parts):
            total, error = _two_sum(lower.value, upper.value)
            moving.value |= total != upper.value
            lower.value, upper.value = error, total
        moving.value &= table_operator("is_finite", parts[-1].value)
    third, second, first = (part.value for part in parts[-3:])
    other = first + 2 * second
    tips = (other - first == 2 * second) & (third != 0) & ((third < 0) == (second < 0))
    return select(tips & table_operator("is_finite", second), other, first + 0.0)


def _power_of_two(exponent: Value, scalar: Scalar) -> Value:
    layout = FORMATS[scalar]
    field = (exponent + layout.bias).to(scalar.unsigned)
    return table_operator("from_bits", field << layout.fraction)


def _frexp(x: Value) -> tuple[Value, Value]:
    """`frexp`, with an i32 for the exponent."""
    layout = FORMATS[x.scalar]
    subnormal = abs(x) < layout.least_normal
    word = table_operator("bits", select(subnormal, x * 2.0**layout.precision, x))
    field = word & (2 * layout.bias + 1) << layout.fraction
    fraction = table_operator("from_bits", word ^ field | x.scalar.encode(0.5))
    exponent = (field >> layout.fraction).to(I32) - (layout.bias - 1)
    exponent = select(subnormal, exponent - layout.precision, exponent)
    ordinary = (x != 0) & table_operator("is_finite", x)
    return select(ordinary, fraction, x), select(ordinary, exponent, 0).to(I32)


def frexp(x: Value) -> tuple[Value, Value]:
    fraction, exponent = _frexp(x)
    return fraction, untyped(exponent)


def ldexp(count: Value, x: Value) -> Value:
    """x · 2^count, in two products of which only the second can round."""
    reach = 2 * FORMATS[x.scalar].bias - 4
    count = select(count > 2 * reach, 2 * reach, count)
    if count.scalar.is_signed:
        count = select(count < -2 * reach, -2 * reach, count)
    fraction, exponent = _frexp(x)
    exponent = table_operator("min", exponent + count.to(I32), literal(reach, I32))
    exponent = table_operator("max", exponent, literal(-reach, I32))
    half = exponent >> 1
    product: Value = fraction * _power_of_two(half, x.scalar)
    return table_operator("mul", product, _power_of_two(exponent - half, x.scalar))


def modf(x: Value) -> tuple[Value, Value]:
    whole = table_operator("trunc", x)
    return copysign(select(abs(x) == math.inf, 0.0, x - whole), x), whole


def remainder(x: Value, y: Value) -> Value:
    """x − n y for the n nearest to x / y, a tie going to the even one. It is exact."""
    size = abs(y)
    rest = fmod(abs(x), size + size)
    is_odd = rest >= size
    below = select(is_odd, rest - size, rest)
    above = size - below
    nearest = select((above < below) | (above == below) & is_odd, -above, below)
    return select(is_negative(x), -nearest, nearest)


def nextafter(x: Value, toward: Value) -> Value:
    word = table_operator("bits", select(x == 0, copysign(x, toward), x))
    outward = (x == 0) | ((toward > x) == (x > 0))
    moved = table_operator("from_bits", select(outward, word + 1, word - 1))
    return select((x < toward) | (x > toward), moved, select(x == x, toward, x))


def ulp(x: Value) -> Value:
    info = np.finfo(x.scalar.dtype)
    power = table_operator("from_bits", table_operator("bits", x) & x.scalar.encode(math.inf))
    unit = table_operator("max", power * float(info.eps), float(info.smallest_subnormal))
    return select(x == x, unit, x)


def is_close(a: Value, b: Value, relative: Value, absolute: Value) -> Any:
    """`math.isclose`, which takes the tolerance relative to the greater."""
    gap, greater = abs(a - b), table_operator("max", abs(a), abs(b))
    return (a == b) | (greater < math.inf) & ((gap <= relative * greater) | (gap <= absolute))


def is_close_to_second(a: Value, b: Value, relative: Value, absolute: Value) -> Any:
    """`np.isclose`."""
    return (a == b) | table_operator("is_finite", b) & (abs(a - b) <= absolute + relative * abs(b))


def half_to_even(x: Value) -> Value:
    away = table_operator("round", x)
    return select(abs(away - x) == 0.5, 2 * table_operator("round", x * 0.5), away)


def logarithm(base: float, x: Value) -> Value:
    """To a constant base. One that the type cannot hold is rounded, and the result corrected."""
    if base in (2, 10):
        return table_operator(f"log{int(base)}", x)
    held = x.scalar.decode(x.scalar.encode(base))
    if held == base:
        return table_operator("log_base", x, base)
    if held in (0, 1, math.inf):
        return table_operator("div", table_operator("log", x), math.log(base))
    rough = table_operator("log_base", x, held)
    corrected = rough + rough * (math.log(held) / math.log(base) - 1)
    return select(table_operator("is_finite", rough), corrected, rough)
