"""Double-word arithmetic: a number as the unevaluated sum of two floats.

Sums keep their rounding error by Knuth's TwoSum and Dekker's Fast2Sum. A product needs no `fma`:
each factor's head is cut to half of its bits, so that the product of the heads is exact, and the
rest goes to the tail. That gives one and a half times the precision, 34 bits in f32 and 77 in f64.
Quotients and roots come from Newton's method, which costs a shader less than one exact `div`.

Numbers, and their tails, must be far from both ends of the type's range.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TypeAlias

from vyre.dialects.operators.fields import number, pattern
from vyre.dialects.operators.terms import Term, select
from vyre.dialects.operators.transcendental.formats import FORMATS
from vyre.dialects.scalars import F32, F64

WideOperand: TypeAlias = "Wide | Term | Fraction | float"

# Each of Newton's steps doubles the 4 bits of a first guess.
_STEPS = {F32: 3, F64: 4}


def _plus(term: Term, *others: Term | None) -> Term:
    return sum((other for other in others if other is not None), term)


def _short(x: Term) -> Term:
    """x with the lower half of its significant bits cleared."""
    return number(pattern(x) & -1 << (FORMATS[x.scalar].precision + 1) // 2)


def _guess(x: Term, word: Term, offset: float) -> Term:
    """A negative power of x, from its pattern, which is roughly its logarithm."""
    layout = FORMATS[x.scalar]
    return number(round(offset * (layout.bias - 0.05) * (1 << layout.fraction)) - word)


def reciprocal(x: Term) -> Term:
    """1 / x, within 2 ULP."""
    r = _guess(x, pattern(x), 2)
    for _ in range(_STEPS[x.scalar]):
        r *= 2 - x * r
    return r


@dataclass(frozen=True, eq=False)
class Wide:
    """A double word, head + tail. A tail of `None` is zero, and costs no ops."""

    head: Term
    tail: Term | None = None
    is_short: bool = False
    """Whether the head is known to have only half of its bits."""

    def constant(self, value: Fraction | float) -> Wide:
        """A constant of this number's type."""
        scalar = self.head.scalar
        head = scalar.decode(scalar.encode(float(value)))
        tail = float(Fraction(value) - Fraction(head))
        return Wide(self.head.constant(head), self.head.constant(tail) if tail else None)

    def _coerced(self, other: WideOperand) -> Wide:
        if isinstance(other, Wide):
            return other
        return Wide(other) if isinstance(other, Term) else self.constant(other)

    @cached_property
    def rounded(self) -> Term:
        """The nearest float."""
        return _plus(self.head, self.tail)

    @cached_property
    def _halves(self) -> tuple[Term, Term]:
        if self.is_short and self.tail is not None:
            return self.head, self.tail
        high = _short(self.head)
        return high, _plus(self.head - high, self.tail)

    def normalized(self) -> Wide:
        """The same number, with the nearest float as its head."""
        if self.tail is None:
            return self
        return Wide(self.rounded, self.tail - (self.rounded - self.head))

    def corrected(self, amount: Term) -> Wide:
        """The sum with an amount so small that it may be rounded along with the tail."""
        return Wide(self.head, _plus(amount, self.tail), self.is_short)

    def shifted(self, power: Term | float) -> Wide:
        """The exact product with a power of two, of either sign."""
        return Wide(self.head * power, None if self.tail is None else self.tail * power)

    def fast_add(self, other: WideOperand) -> Wide:
        """Fast2Sum: the sum, where this head is zero or has at least the other's exponent."""
        other = self._coerced(other)
        total = self.head + other.head
        return Wide(total, _plus(other.head - (total - self.head), self.tail, other.tail))

    def __add__(self, other: WideOperand) -> Wide:
        other = self._coerced(other)
        total = self.head + other.head
        virtual = total - self.head
        error = (self.head - (total - virtual)) + (other.head - virtual)
        return Wide(total, _plus(error, self.tail, other.tail))

    def __neg__(self) -> Wide:
        return Wide(-self.head, None if self.tail is None else -self.tail, self.is_short)

    def __sub__(self, other: WideOperand) -> Wide:
        return self + -self._coerced(other)

    def __mul__(self, other: WideOperand) -> Wide:
        other = self._coerced(other)
        (a, a_rest), (b, b_rest) = self._halves, other._halves
        return Wide(a * b, a * b_rest + a_rest * other.rounded)

    def times_fully(self, other: Wide) -> Wide:
        """Dekker's product of normalised numbers, to twice the precision."""
        (a, a_rest), (b, b_rest) = Wide(self.head)._halves, Wide(other.head)._halves
        head = self.head * other.head
        error = a * b - head + a * b_rest + a_rest * b + a_rest * b_rest
        cross = (x.head * y.tail for x, y in ((self, other), (other, self)) if y.tail is not None)
        return Wide(head, _plus(error, *cross))

    def __truediv__(self, other: WideOperand) -> Wide:
        other = self._coerced(other)
        inverse, (b, b_rest) = reciprocal(other.rounded), other._halves
        q = _short(self.rounded * inverse)
        return Wide(q, (_plus(self.head - q * b, self.tail) - q * b_rest) * inverse, True)

    def root(self) -> Wide:
        """The square root of a number that is not negative."""
        x = self.rounded
        half, r = x * 0.5, _guess(x, pattern(x) >> 1, 1.5)
        for _ in range(_STEPS[x.scalar]):
            r *= 1.5 - half * r * r
        q = _short(x * r)
        # The root is q + d, where d (2q + d) is the remainder. So d is that over q + the root.
        rest = _plus(self.head - q * q, self.tail) * r
        return Wide(q, rest * (0.75 - 0.25 * q * r), True)


def choose(condition: Term, if_true: Wide, if_false: Wide) -> Wide:
    """`select` of double words."""
    zero = if_true.head.constant(0)
    tails = (zero if each.tail is None else each.tail for each in (if_true, if_false))
    return Wide(select(condition, if_true.head, if_false.head), select(condition, *tails))
