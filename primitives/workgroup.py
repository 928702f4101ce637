"""Reductions and scans of one number a thread, for kernels to call.

A result has the type of the values, and untyped integers stay exact. Floats are combined in one
order on every device. The workgroup's functions hold barriers, so every thread of the workgroup
must make the call.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import vyre
from vyre.frontends.builder.generic import accumulator, is_float, type_of

N = TypeVar("N", bound=float)


class Reduction(NamedTuple):
    """One associative operator, at each level of the machine."""

    of_two: Callable[[Any, Any], Any]
    of_subgroup: Callable[[Any], Any]
    into_memory: Callable[[Any, int, Any], Any]


def _add(a: float, b: float) -> float:
    return a + b


def _min(a: float, b: float) -> float:
    return _unless_nan(vyre.fmin(a, b), a != a or b != b) if is_float(a) else min(a, b)


def _max(a: float, b: float) -> float:
    return _unless_nan(vyre.fmax(a, b), a != a or b != b) if is_float(a) else max(a, b)


def _subgroup_min(value: float) -> float:
    least = vyre.subgroup_min(value)
    return _unless_nan(least, vyre.subgroup_any(value != value)) if is_float(value) else least


def _subgroup_max(value: float) -> float:
    most = vyre.subgroup_max(value)
    return _unless_nan(most, vyre.subgroup_any(value != value)) if is_float(value) else most


def _unless_nan(extremum: float, has_nan: bool) -> float:
    """The IR's `min` and `max` ignore a NaN, and NumPy's give it."""
    return math.nan if has_nan else extremum


def _and(a: int, b: int) -> int:
    return a & b


def _or(a: int, b: int) -> int:
    return a | b


def _xor(a: int, b: int) -> int:
    return a ^ b


REDUCTIONS = {
    "add": Reduction(_add, vyre.subgroup_sum, vyre.atomic_add),
    "min": Reduction(_min, _subgroup_min, vyre.atomic_min),
    "max": Reduction(_max, _subgroup_max, vyre.atomic_max),
    "and": Reduction(_and, vyre.subgroup_and, vyre.atomic_and),
    "or": Reduction(_or, vyre.subgroup_or, vyre.atomic_or),
    "xor": Reduction(_xor, vyre.subgroup_xor, vyre.atomic_xor),
}


def combine(values: list[N], by: str) -> N:
    """One thread's values, reduced."""
    combined = values[0]
    for value in values[1:]:
        combined = REDUCTIONS[by].of_two(combined, value)
    return combined


def _threads() -> int:
    return vyre.workgroup_size(0) * vyre.workgroup_size(1) * vyre.workgroup_size(2)


def is_solo() -> bool:
    """Whether the workgroup is one thread, as suits a CPU: it then has a core to itself."""
    return _threads() == 1


def stretch(index: int, count: int, takers: int) -> tuple[int, int, int]:
    """The range of one taker's items. Threads take neighbouring items, and cores distant ones."""
    if not is_solo():
        return index, count, takers
    each = vyre.u32(count) // vyre.u32(takers) + 1
    first, last = [min(vyre.saturating_mul(vyre.u32(index) + k, each), count) for k in (0, 1)]
    return first, last, 1


def _of_each_subgroup(value: N) -> list[N]:
    """The value that each subgroup's last thread holds."""
    posted = vyre.workgroup_array(type_of(value), (_threads() + 31) // 32)
    index = vyre.u32(vyre.local_index())
    if vyre.u32(vyre.subgroup_lane()) == 31 or index == _threads() - 1:
        posted[index // 32] = value
    vyre.barrier()
    values = [posted[subgroup] for subgroup in range(len(posted))]
    vyre.barrier()
    return values


@vyre.function
def workgroup_reduce(value: N, by: str = "add") -> N:
    """All threads' values, combined by `"add"`, `"min"`, `"max"`, `"and"`, `"or"` or `"xor"`."""
    total = accumulator(value, by, _threads())
    parts = _of_each_subgroup(REDUCTIONS[by].of_subgroup(total.operand(value)))
    result: N = total.result(combine(parts, by))
    return result


def _subgroup_scan(value: Any) -> Any:
    lane, so_far = vyre.u32(vyre.subgroup_lane()), value
    for distance in (1, 2, 4, 8, 16):
        earlier = vyre.subgroup_shuffle(so_far, (lane - distance) & 31)
        so_far += earlier if lane >= distance else 0
    if not is_float(value):
        return so_far - value
    # A subtraction would round again, and turn an infinity into NaN.
    earlier = vyre.subgroup_shuffle(so_far, (lane - 1) & 31)
    return earlier if lane else 0


@vyre.function
def subgroup_scan(value: N) -> N:
    """The sum of the values of the threads before this one in its subgroup."""
    total = accumulator(value, "add", 32)
    result: N = total.result(_subgroup_scan(total.operand(value)))
    return result


@vyre.function
def workgroup_scan(value: N) -> tuple[N, N]:
    """The sum of the values of the threads before this one, and the sum of all."""
    total = accumulator(value, "add", _threads())
    own = total.operand(value)
    before = _subgroup_scan(own)
    sums = _of_each_subgroup(before + own)
    for subgroup, theirs in enumerate(sums):
        before += theirs if subgroup < vyre.u32(vyre.local_index()) // 32 else 0
    return total.result(before), total.result(sum(sums))


def next_tile(chain: vyre.Buffer[Any]) -> int:
    """The workgroup's number in the order of starting, which `chain[0]` counts.

    A workgroup that takes this tile, and waits only for earlier ones, waits for none yet to start.
    """
    mailbox = vyre.workgroup_array(vyre.u32, 1)
    if vyre.local_index() == 0:
        mailbox[0] = vyre.u32(vyre.atomic_add(chain, 0, 1))
    vyre.barrier()
    return mailbox[0]
