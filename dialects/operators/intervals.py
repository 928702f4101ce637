"""Interval arithmetic: what each operator does to ranges of integers. A bool is 0 or 1.

The front end chooses types with it, and the range analysis removes checks with it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from vyre.dialects.scalars import BOOL, INTEGERS, Scalar

Interval: TypeAlias = tuple[int, int]
"""The least and the greatest value."""

FULL: dict[Scalar, Interval] = {s: (s.lowest, s.highest) for s in (BOOL, *INTEGERS)}
TRUE, FALSE = (1, 1), (0, 0)


def hull(*intervals: Interval) -> Interval:
    """The least interval that contains all of these."""
    lows, highs = zip(*intervals, strict=True)
    return min(lows), max(highs)


def fits(interval: Interval, scalar: Scalar) -> bool:
    """Whether an integer type holds every value of the interval."""
    low, high = FULL[scalar]
    return low <= interval[0] and interval[1] <= high


def corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    """The interval of a function that is monotonic in each operand."""
    results = [function(x, y) for x in a for y in b]
    return min(results), max(results)


def _magnitude(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _quotient(a: Interval, b: Interval) -> Interval:
    def toward_zero(x: int, y: int) -> int:
        return x // y if x * y > 0 else -(-x // y)

    by_sign = (b[0], min(b[1], -1)), (max(b[0], 1), b[1])
    parts = [corners(toward_zero, a, part) for part in by_sign if part[0] <= part[1]]
    return hull(*parts, (-1, -1)) if b[0] <= 0 <= b[1] else hull(*parts)


def _remainder(a: Interval, b: Interval) -> Interval:
    most = max(_magnitude(b)[1] - 1, 0)
    return max(min(a[0], 0), -most), min(max(a[1], 0), most)


def _any_bits(a: Interval, b: Interval) -> Interval:
    """All numbers that have no more significant bits than the operands."""
    low, high = hull(a, b)
    size = 1 << max(high, ~low).bit_length()
    return -size if low < 0 else 0, size - 1


def _and(a: Interval, b: Interval) -> Interval:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _any_bits(a, b)


def _or(a: Interval, b: Interval) -> Interval:
    return (max if min(a, b)[0] >= 0 else min)(a[0], b[0]), _any_bits(a, b)[1]


def _less(a: Interval, b: Interval) -> Interval:
    return int(a[1] < b[0]), int(a[0] < b[1])


def _equal(a: Interval, b: Interval) -> Interval:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _opposite(a: Interval) -> Interval:
    return 1 - a[1], 1 - a[0]


NEGATED = {"eq": "ne", "ne": "eq", "lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
"""The opposite of each comparison of integers."""

EXACT: dict[str, Callable[..., Interval]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": partial(corners, operator.mul),
    "div": _quotient,
    "rem": _remainder,
    "neg": lambda a: (-a[1], -a[0]),
    "abs": _magnitude,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "not": lambda a: (~a[1], ~a[0]),
    "and": _and,
    "or": _or,
    "xor": _any_bits,
    "shl": partial(corners, operator.lshift),
    "shr": partial(corners, operator.rshift),
    "select": lambda p, a, b: a if p == TRUE else b if p == FALSE else hull(a, b),
    "eq": _equal,
    "ne": lambda a, b: _opposite(_equal(a, b)),
    "lt": _less,
    "gt": lambda a, b: _less(b, a),
    "le": lambda a, b: _opposite(_less(b, a)),
    "ge": lambda a, b: _opposite(_less(a, b)),
    **{f"to_{scalar.name}": lambda a: a for scalar in INTEGERS},
    **dict.fromkeys(("popcount", "clz", "ctz"), lambda a: (0, 64)),
    **dict.fromkeys(("unpack4_low", "unpack4_high"), lambda a: (0, 15)),
    **dict.fromkeys(("unpack8_low", "unpack8_high"), lambda a: (0, 255)),
}
"""Bounds of each operator's result before it wraps. Shift counts must be in range."""


def is_shift_count(count: Interval, scalar: Scalar) -> bool:
    return count[0] >= 0 and count[1] < scalar.bits


def transfer(name: str, operands: Sequence[Interval], result: Scalar) -> Interval:
    """An interval that holds the operator's result for all operands within theirs."""
    if name in ("shl", "shr") and not is_shift_count(operands[1], result):
        operands = operands[0], (0, result.bits - 1)
    elif name == "and" and result is BOOL:
        name = "min"
    full = FULL[result]
    if (rule := EXACT.get(name)) is None:
        return full
    low, high = rule(*operands)
    wraps = (low - full[0]) >> result.bits << result.bits
    return (low - wraps, high - wraps) if high - wraps <= full[1] else full
