"""The functions of `math` on integers. A result wraps at 64 bits.

Where Python refuses a negative argument, the result is 0.
"""

from __future__ import annotations

from functools import reduce
from typing import Any

from vyre.dialects.scalars import U64
from vyre.frontends.builder.arithmetic import table_operator
from vyre.frontends.builder.control import Variable, while_loop
from vyre.frontends.builder.values import Value, literal, select


def _magnitude(n: Value) -> Value:
    size: Value = abs(n)
    return size.to(size.scalar.unsigned)


def _natural(n: Value) -> Value:
    """n as an unsigned integer, or 0 if it is negative."""
    return select(n > 0, n, 0).to(n.scalar.unsigned)


def isqrt(n: Value) -> Any:
    """The integer square root, a bit at a time from the top."""
    n = _natural(n)
    root = Variable("root", literal(0, n.scalar))
    bit = Variable("bit", literal(1 << n.scalar.bits // 2 - 1, n.scalar))
    with while_loop(lambda: bit.value != 0):
        trial = root.value | bit.value
        root.value = select(trial * trial <= n, trial, root.value)
        bit.value >>= 1
    return root.value


def _euclid(a: Value, b: Value) -> Any:
    scalar = U64 if U64 in (a.scalar, b.scalar) else a.scalar
    greater, lesser = Variable("greater", a.to(scalar)), Variable("lesser", b.to(scalar))
    with while_loop(lambda: lesser.value != 0):
        rest = table_operator("rem", greater.value, lesser.value)
        greater.value = lesser.value
        lesser.value = rest
    return greater.value


def gcd(*numbers: Value) -> Value:
    return reduce(_euclid, map(_magnitude, numbers))


def _least_multiple(a: Value, b: Value) -> Any:
    return table_operator("div", a.to(U64), _euclid(a, b).to(U64)) * b.to(U64)


def lcm(*numbers: Value) -> Value:
    return reduce(_least_multiple, map(_magnitude, numbers))


def perm(n: Value, k: Value | None = None) -> Any:
    """n (n − 1) …, for k factors. The loop ends once the wrapped product is 0, by the 66th."""
    k = n if k is None else k
    product = Variable("product", ((n >= 0) & (k >= 0)).to(U64))
    factor, left = Variable("factor", _natural(n).to(U64)), Variable("left", _natural(k))
    with while_loop(lambda: (left.value != 0) & (product.value != 0)):
        product.value *= factor.value
        factor.value -= 1
        left.value -= 1
    return product.value


def factorial(n: Value) -> Any:
    return perm(n)


def comb(n: Value, k: Value) -> Value:
    """The binomial coefficient, without a division, so that nothing wraps before the result does.

    Factors of two are counted apart, which leaves an odd denominator. Newton's method finds its
    inverse modulo 2^64: an odd number is its own inverse to 3 bits, and each step doubles that.
    """
    total, chosen = _natural(n).to(U64), _natural(k).to(U64)
    is_valid = (n >= 0) & (k >= 0) & (chosen <= total)
    count = Variable("count", select(is_valid, table_operator("min", chosen, total - chosen), 0))
    above, below = (Variable(name, literal(1, U64)) for name in ("above", "below"))
    twos = Variable("twos", literal(0, U64))
    with while_loop(lambda: count.value != 0):
        top, bottom = total - count.value + 1, count.value
        gained, lost = (table_operator("ctz", x) for x in (top, bottom))
        above.value *= top >> gained
        below.value *= bottom >> lost
        twos.value = twos.value + gained - lost
        count.value -= 1
    inverse = odd = below.value
    for _ in range(5):
        inverse = inverse * (2 - odd * inverse)
    return select(is_valid, above.value * inverse << twos.value, 0)
