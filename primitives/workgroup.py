"""Reductions and scans of one u32 a lane, for kernels to call.

The workgroup's functions hold barriers, so every lane of the workgroup must make the call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import vyre
from vyre.primitives.calls import Words


class Reduction(NamedTuple):
    """One associative operator, at each level of the machine."""

    identity: int
    of_two: Callable[[int, int], int]
    of_subgroup: Callable[[int], int]
    into_memory: Callable[[Words, int, int], int]


def _add(a: int, b: int) -> int:
    return a + b


def _and(a: int, b: int) -> int:
    return a & b


def _or(a: int, b: int) -> int:
    return a | b


def _xor(a: int, b: int) -> int:
    return a ^ b


REDUCTIONS = {
    "add": Reduction(0, _add, vyre.subgroup_sum, vyre.atomic_add),
    "min": Reduction(0xFFFFFFFF, min, vyre.subgroup_min, vyre.atomic_min),
    "max": Reduction(0, max, vyre.subgroup_max, vyre.atomic_max),
    "and": Reduction(0xFFFFFFFF, _and, vyre.subgroup_and, vyre.atomic_and),
    "or": Reduction(0, _or, vyre.subgroup_or, vyre.atomic_or),
    "xor": Reduction(0, _xor, vyre.subgroup_xor, vyre.atomic_xor),
}


def combine(values: list[int], by: str) -> int:
    """One lane's values, reduced."""
    combined = values[0]
    for value in values[1:]:
        combined = REDUCTIONS[by].of_two(combined, value)
    return combined


def _of_each_subgroup(value: int) -> list[int]:
    """The value that each subgroup's last lane holds."""
    lanes = vyre.workgroup_size(0) * vyre.workgroup_size(1) * vyre.workgroup_size(2)
    posted = vyre.workgroup_array(vyre.u32, (lanes + 31) // 32)
    if vyre.subgroup_lane() == 31 or vyre.local_index() == lanes - 1:
        posted[vyre.local_index() // 32] = value
    vyre.barrier()
    values = [posted[subgroup] for subgroup in range(len(posted))]
    vyre.barrier()
    return values


@vyre.function
def workgroup_reduce(value: vyre.u32, by: str = "add") -> int:
    """All lanes' values, combined by `"add"`, `"min"`, `"max"`, `"and"`, `"or"` or `"xor"`."""
    return combine(_of_each_subgroup(REDUCTIONS[by].of_subgroup(value)), by)


@vyre.function
def subgroup_scan(value: vyre.u32) -> int:
    """The sum of the values of the lanes before this one in its subgroup."""
    lane, so_far = vyre.subgroup_lane(), value
    for distance in (1, 2, 4, 8, 16):
        earlier = vyre.subgroup_shuffle(so_far, (lane - distance) & 31)
        so_far += earlier if lane >= distance else 0
    return so_far - value


@vyre.function
def workgroup_scan(value: vyre.u32) -> tuple[int, int]:
    """The sum of the values of the lanes before this one, and the sum of all."""
    before = subgroup_scan(value)
    sums = _of_each_subgroup(before + value)
    for subgroup, theirs in enumerate(sums):
        before += theirs if subgroup < vyre.local_index() // 32 else 0
    return before, sum(sums)
