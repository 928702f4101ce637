"""The fast launch, for the usual call: plain numbers, and arrays that are on the device already.

It takes a few microseconds, and explains nothing: at the first doubt it declines, and the general
launch runs the kernel or raises the error.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, groupby
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from vyre.dialects.interface import CALLER_BUFFERS, Argument, Role
from vyre.dialects.scalars import BY_DTYPE, U32
from vyre.runtime.launch.foreign import note_write
from vyre.runtime.launch.grids import MOST_WORKGROUPS
from vyre.runtime.launch.locators import locators
from vyre.runtime.launch.plan import LaunchPlan
from vyre.runtime.launch.tensors import TENSOR_TYPES, stream_test

Launched: TypeAlias = Callable[[], object] | bool
"""Whether there was a launch. A function makes the same again, while its arrays are alive."""
Launcher: TypeAlias = Callable[[Sequence[Any], Any, Any], Launched]
"""A function of (arguments, grid, threads)."""


def decline(arguments: Sequence[Any], grid: Any, threads: Any) -> bool:
    return False


def fast_launcher(
    plan: LaunchPlan, large: float, when_large: Launcher, most_workgroups: float
) -> Launcher:
    """The fast launch of a plan, which declines a grid of more than `most_workgroups` in all.

    A grid of `large` workgroups or more on x goes to `when_large` instead.
    """
    device, interface, given = plan.device, plan.interface, list(enumerate(plan.given))
    if len(given) > len(interface.callers_arguments) or not is_one_dispatch(plan):
        return decline

    numbers = number_checks(plan)
    apart = [(j, [k for _, k in pairs]) for j, pairs in groupby(pairs_apart(plan), itemgetter(0))]
    buffers = [
        (k, locators(device, a.role is not Role.INPUT), *_buffer_range(a))
        for k, a in given
        if a.role is not Role.SCALAR
    ]
    written = [k for k, a in given if a.role in (Role.INOUT, Role.OUTPUT)]
    is_torchs_stream = stream_test(device)
    if interface.cooperative and plan.executable.resident:
        most_workgroups = min(most_workgroups, plan.executable.resident)
    width, height, depth = extents = interface.callers_workgroup
    assumed = interface.most_workgroups or (MOST_WORKGROUPS,) * 3
    most_x, most_y, most_z = (
        min(limit, most, U32.highest // extent)
        for limit, most, extent in zip(device.limits.workgroups, assumed, extents, strict=True)
    )
    count, coarsening, dispatch = len(given), interface.coarsening, plan.executable.dispatch
    blank, supplied, own = plan.blank, plan.supplied, plan.own

    def launch(values: Sequence[Any], grid: Any, threads: Any) -> Launched:
        if grid is None and type(threads) is int:
            x, y, z = -(-threads // width), 1, 1
            facts = [*blank, x, 1, 1, threads, 1, 1]
        elif threads is None and type(grid) is int:
            x, y, z = grid, 1, 1
            facts = [*blank, x, 1, 1, 0, 0, 0]
        else:
            extent = grid if threads is None else threads if grid is None else None
            if type(extent) is not tuple or not 0 < len(extent) <= 3:
                return False
            x, y, z = asked = (*extent, 1, 1)[:3]
            if not type(x) is type(y) is type(z) is int:
                return False
            if grid is None:
                x, y, z = -(-x // width), -(-y // height), -(-z // depth)
            if not (0 < y <= most_y and 0 < z <= most_z):
                return False
            facts = [*blank, x, y, z, *(asked if grid is None else (0, 0, 0))]
        if len(values) != count or not 0 < x <= most_x:
            return False
        if x >= large:
            return when_large(values, grid, threads)
        words, starts, ends = [*values], facts.copy(), facts.copy()
        for k, locator_of, dtype, least, most, misalignment in buffers:
            array = words[k]
            if not (location := locator_of[type(array)](array)):
                return False
            words[k], address, found, nbytes = location
            if found is not dtype and found != dtype:
                return False
            if not least <= nbytes < most or address & misalignment:
                return False
            starts[k], ends[k], facts[k] = address, address + nbytes, nbytes
        for j, others in apart:
            start, end = starts[j], ends[j]
            for k in others:
                if start < ends[k] and starts[k] < end:
                    return False
        for k, kinds, lowest, highest in numbers:
            if type(value := values[k]) not in kinds or not lowest <= value <= highest:
                return False
        has_tensors = TENSOR_TYPES and not TENSOR_TYPES.isdisjoint(map(type, values))
        if has_tensors and not is_torchs_stream():
            return False
        callers = size = x, y, z
        if coarsening > 1:
            size = (x := -(-x // coarsening)), y, z
        if x * y * z > most_workgroups:
            return False
        for k, bits in supplied:
            words.append(8 * facts[k] // bits)
        if own:
            # These live until the launch is in the stream, after which the pool may reuse them.
            held = {k: plan.allocate(argument, x * y * z) for k, argument in own}
            for k, scratch in held.items():
                words[k] = scratch.location[0]
        dispatch(words, size, callers)
        for k in written if has_tensors else ():
            if type(values[k]) in TENSOR_TYPES:
                note_write(values[k])
        return True if own or has_tensors else partial(dispatch, words, size, callers)

    return launch


def is_one_dispatch(plan: LaunchPlan) -> bool:
    """Whether the host has nothing to read or to decide while the kernel runs."""
    interface = plan.interface
    reports = any(argument.role not in (Role.SCRATCH, Role.TABLE) for _, argument in plan.own)
    return not (reports or interface.indirect or interface.phases > 1 or interface.exchanges)


def number_checks(plan: LaunchPlan) -> list[tuple[int, tuple[type, ...], float, float]]:
    """Each of the caller's numbers by position, with the types and the range that it may have."""
    return [(k, *_number_range(a)) for k, a in enumerate(plan.given) if a.role is Role.SCALAR]


def pairs_apart(plan: LaunchPlan) -> list[tuple[int, int]]:
    """The pairs of the caller's buffers that must not overlap, by position."""
    roles = {k: a.role for k, a in enumerate(plan.given) if a.role in CALLER_BUFFERS}
    return [(j, k) for j, k in combinations(roles, 2) if not roles[j] is roles[k] is Role.INPUT]


def _buffer_range(argument: Argument) -> tuple[np.dtype[Any], int, int, int]:
    """A buffer's type, the range of its bytes, and the mask of a misalignment."""
    bits, (fewest, most) = argument.bits, argument.bounds or (0, U32.highest)
    least = max(argument.least_bytes, -(-fewest * bits // 8))
    limit = min(min(bits, 32) << 29, (most + 1) * bits // 8)
    return np.dtype(argument.dtype), least, limit, (argument.alignment or 1) - 1


def _number_range(argument: Argument) -> tuple[tuple[type, ...], float, float]:
    scalar = BY_DTYPE[np.dtype(argument.dtype)]
    if not scalar.is_float:
        return (int, bool, scalar.dtype.type), *(argument.bounds or (scalar.lowest, scalar.highest))
    highest = float(np.finfo(scalar.dtype).max)
    return (float, int, scalar.dtype.type), -highest, highest
