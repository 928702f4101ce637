"""Powers and logarithms as short formulas over `exp`, `log` and `tanh`, for f32.

They serve `fast_math`, under which those are the hardware's, and blobs, which have no others. With
exact parts they are within 8 ULP, but for `pow`, whose error grows with the exponent of its result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from vyre.dialects.operators.terms import Term, select

_MOST_FACTORS = 1 << 16


def multiplied_out(base: Any, exponent: int) -> Any:
    """A number to a constant power that is not zero, by repeated squaring."""
    product = base
    for bit in f"{abs(exponent):b}"[1:]:
        product = product * product * base if bit == "1" else product * product
    return 1.0 / product if exponent < 0 else product


def approximation(name: str | int, last: float | None) -> Callable[..., Term] | None:
    """An operator's formula, if it has one. `last` is its last operand, if that is a constant."""
    if name == "pow" and last and abs(last) <= _MOST_FACTORS and last == int(last):
        return lambda base, _: multiplied_out(base, int(last))
    return _FORMULAS.get(name)


def _pow(x: Term, y: Term) -> Term:
    size = select((y == 0) | (abs(x) == 1), 1, (y * abs(x).apply("log2")).apply("exp2"))
    is_whole, is_even = (n.apply("trunc") == n for n in (y, y * 0.5))
    return select(x < 0, select(is_even, size, select(is_whole, -size, math.nan)), size)


def _log1p(x: Term) -> Term:
    """The logarithm of the rounded sum, corrected by how far that sum was rounded."""
    total = 1 + x
    return select((total == 1) | (x == math.inf), x, total.apply("log") * (x / (total - 1)))


def _expm1(x: Term) -> Term:
    half = (x * 0.5).apply("tanh")
    return select(abs(x) < 1, 2 * half / (1 - half), x.apply("exp") - 1)


_FORMULAS: dict[str | int, Callable[..., Term]] = {
    "pow": _pow,
    "log1p": _log1p,
    "expm1": _expm1,
    "log10": lambda x: x.apply("log") / math.log(10),
    "log_base": lambda x, base: x.apply("log") / base.apply("log"),
}
