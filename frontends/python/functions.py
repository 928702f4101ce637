"""The functions of `math` that are no operator of the IR, written with those that are."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

from vyre.frontends.builder.arithmetic import copysign, table_operator
from vyre.frontends.builder.values import Value, literal, select

_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(11)
]
# Abramowitz and Stegun, formula 7.1.26.
_ERF_SCALE = 0.3275911
_ERF_TAIL = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429]


def _polynomial(coefficients: list[float], x: Value) -> Any:
    return reduce(lambda total, c: total * x + c, coefficients[-2::-1], coefficients[-1])


def atan2(y: Value, x: Value) -> Value:
    is_left = copysign(literal(1, x.scalar), x) < 0
    diagonal = select(y == 0, 0.0, 1.0)  # 0 / 0 and inf / inf would be NaN
    angle = table_operator(
        "atan", select(abs(y) == abs(x), diagonal, abs(table_operator("div", y, x)))
    )
    return copysign(select(is_left, math.pi - angle, angle), y)


def hypot(*sides: Value) -> Value:
    """Scaled by the longest side, so that no square overflows."""
    longest = reduce(lambda a, b: table_operator("max", a, b), map(abs, sides))
    scale = select(longest == 0, 1.0, longest)
    length = scale * table_operator("sqrt", sum((side / scale) ** 2 for side in sides))
    return select(longest == math.inf, longest, length)


def log1p(x: Value) -> Value:
    """The logarithm of the rounded sum, corrected by how far that sum was rounded."""
    rounded = 1 + x
    corrected = table_operator("log", rounded) * (x / (rounded - 1))
    return select((rounded == 1) | (x == math.inf), x, corrected)


def expm1(x: Value) -> Value:
    half = table_operator("tanh", x * 0.5)
    return select(abs(x) < 1, 2 * half / (1 - half), table_operator("exp", x) - 1)


def erf(x: Value) -> Value:
    t = 1 / (1 + _ERF_SCALE * abs(x))
    tail = 1 - t * _polynomial(_ERF_TAIL, t) * table_operator("exp", -x * x)
    return select(abs(x) < 1, x * _polynomial(_ERF_SERIES, x * x), copysign(tail, x))
