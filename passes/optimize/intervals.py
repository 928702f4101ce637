"""What the operators do to intervals of integers. A bool is an integer from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from vyre.dialects.scalars import BOOL, INTEGERS, Scalar

Interval: TypeAlias = tuple[int, int]
"""The least and the greatest value."""

FULL: dict[Scalar, Interval] = {s: (s.lowest, s.highest) for s in (BOOL, *INTEGERS)}
TRUE, FALSE = (1, 1), (0, 0)


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def _product(a: Interval, b: Interval) -> Interval:
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _ones_over(a: Interval, b: Interval) -> int:
    return (1 << max(a[1], b[1]).bit_length()) - 1


def _less(a: Interval, b: Interval) -> Interval:
    return int(a[1] < b[0]), int(a[0] < b[1])


def _equal(a: Interval, b: Interval) -> Interval:
    return int(a[0] == a[1] == b[0] == b[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _opposite(a: Interval) -> Interval:
    return 1 - a[1], 1 - a[0]


_Transfer: TypeAlias = Callable[..., Interval | None]

# Each gives bounds of the exact result, before it wraps.
_ANY_SIGN: dict[str, _Transfer] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _product,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "not": lambda a: (~a[1], ~a[0]),
    "and": lambda a, b: (0, min(x[1] for x in (a, b) if x[0] >= 0)) if max(a, b)[0] >= 0 else None,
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
_NATURAL: dict[str, _Transfer] = {
    "div": lambda a, b: (a[0] // b[1], a[1] // b[0]) if b[0] else None,
    "rem": lambda a, b: (0, min(a[1], max(b[1] - 1, 0))),
    "or": lambda a, b: (max(a[0], b[0]), _ones_over(a, b)),
    "xor": lambda a, b: (0, _ones_over(a, b)),
    "shl": lambda a, b: (a[0] << b[0], a[1] << b[1]),
    "shr": lambda a, b: (a[0] >> b[1], a[1] >> b[0]),
}


def is_shift_count(count: Interval, scalar: Scalar) -> bool:
    return count[0] >= 0 and count[1] < scalar.bits


def transfer(name: str, operands: Sequence[Interval], result: Scalar) -> Interval:
    """An interval that holds the operator's result for all operands within theirs."""
    if name in ("shl", "shr") and not is_shift_count(operands[1], result):
        operands = operands[0], (0, result.bits - 1)
    elif name == "and" and result is BOOL:
        name = "min"
    rule = _ANY_SIGN.get(name) or (_NATURAL.get(name) if min(operands)[0] >= 0 else None)
    full = FULL[result]
    if rule is None or (exact := rule(*operands)) is None:
        return full
    wraps = (exact[0] - full[0]) >> result.bits << result.bits
    return (exact[0] - wraps, exact[1] - wraps) if exact[1] - wraps <= full[1] else full
