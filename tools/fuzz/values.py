"""Bit patterns worth trying: the edges of each type, among enough ordinary numbers to matter."""

from __future__ import annotations

import math
from functools import cache
from random import Random

from vyre.dialects.scalars import BOOL, BY_NAME, F32, NARROW_TYPES, TYPES, U32, Scalar

_FLOAT_EDGES = (
    *(0.0, 1.0, 2.0, 0.5, 1.5, 2.5, 3.0, 0.1, 0.49999997, 1 + 2**-12, 1 + 2**-11, math.pi, 88.7),
    *(1e8, 65504.0, 65520.0, 2.0**-14, 2.0**-24, 2.0**23, 2.0**24, 2.0**31, 2.0**32, 2.0**63),
    *(2.0**64, 2.0**-126, 2.0**-127, 1e-45, 3.4028234e38, 5e-324, 1.7e308, math.inf, math.nan),
    *(2.0**-126 - 2.0**-149, 1e-40, 2.0**-120, 1e-20),
)


def size_of(element: str) -> int:
    """The bytes that an element takes in a buffer."""
    return TYPES[element].stored_bits // 8


def scalar_of(element: str) -> Scalar:
    """The type that an element computes in."""
    return NARROW_TYPES.get(element) or BY_NAME[element]


@cache
def _edges(scalar: Scalar) -> list[int]:
    if scalar.is_float:
        patterns = [scalar.encode(sign * x) for x in _FLOAT_EDGES for sign in (1, -1)]
        return [*patterns, scalar.encode(math.inf) + 1]
    powers = [1 << n for n in (1, 2, 3, 4, 5, 6, 7, 8, 16, 24, 30, 31, 32, 63) if n < scalar.bits]
    near = [power + step for power in powers for step in (-1, 0, 0, 1)]
    return [scalar.encode(n) for n in (*near, *[0, 1, -1] * 5, -2, -7, -8, 7, 10)]


def pattern(random: Random, scalar: Scalar) -> int:
    """The bits of a value."""
    if scalar is BOOL:
        return random.getrandbits(1)
    draw = random.random()
    if draw < 0.4:
        return random.choice(_edges(scalar))
    if draw < 0.55:
        return random.getrandbits(scalar.bits)
    if scalar.is_float:
        return scalar.encode(random.uniform(-9, 9))
    return scalar.encode(random.randint(-12 if scalar.is_signed else 0, 20))


def contents(random: Random, element: str, count: int) -> bytes:
    """A buffer. Its values repeat, so that comparisons go both ways."""
    size = size_of(element)

    def draw() -> int:
        if element in ("f16", "bf16"):
            return pattern(random, F32) >> 16
        return pattern(random, U32 if element == "bool" else scalar_of(element))

    pool = [draw().to_bytes(8, "little")[:size] for _ in range(min(count, 48))]
    return b"".join(random.choices(pool, k=count))
