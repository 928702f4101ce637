"""Reductions and scans of one u32 a lane, for kernels to call.

Every lane of the workgroup makes the call, and a workgroup is a whole number of subgroups.
`partials` is a `vyre.workgroup_array(vyre.u32, 32)`, which is free again when the call returns.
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


@vyre.function
def _exchange(value: int, partials: Words, identity: int) -> int:
    """Lane k of every subgroup gets the value of subgroup k's last lane."""
    lane = vyre.subgroup_lane()
    subgroups = vyre.workgroup_size(0) * vyre.workgroup_size(1) * vyre.workgroup_size(2) // 32
    if lane == 31:
        partials[vyre.local_index() // 32] = value
    vyre.barrier()
    received = partials[lane] if lane < subgroups else identity
    vyre.barrier()
    return received


@vyre.function
def workgroup_reduce(value: vyre.u32, partials: Words, by: str = "add") -> int:
    """All lanes' values, combined by `"add"`, `"min"`, `"max"`, `"and"`, `"or"` or `"xor"`."""
    combine = REDUCTIONS[by].of_subgroup
    return combine(_exchange(combine(value), partials, REDUCTIONS[by].identity))


@vyre.function
def subgroup_scan(value: vyre.u32) -> int:
    """The sum of the values of the lanes before this one in its subgroup."""
    lane, so_far = vyre.subgroup_lane(), value
    for distance in (1, 2, 4, 8, 16):
        earlier = vyre.subgroup_shuffle(so_far, (lane - distance) & 31)
        so_far += earlier if lane >= distance else 0
    return so_far - value


@vyre.function
def workgroup_scan(value: vyre.u32, partials: Words) -> tuple[int, int]:
    """The sum of the values of the lanes before this one, and the sum of all."""
    before = subgroup_scan(value)
    theirs = _exchange(before + value, partials, 0)
    is_earlier = vyre.subgroup_lane() < vyre.local_index() // 32
    return before + vyre.subgroup_sum(theirs if is_earlier else 0), vyre.subgroup_sum(theirs)
