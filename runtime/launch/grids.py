"""The grid of a launch: given, counted in threads, or inferred; and cut into dispatches."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple, SupportsIndex, TypeAlias

from vyre.common.errors import LaunchError
from vyre.dialects.interface import Interface
from vyre.dialects.kernel.arrays import MOST_INDEX_AXES
from vyre.dialects.syntax import Size, size_of

Extent: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""A number for the x axis, or up to three numbers."""

MOST_WORKGROUPS = (1 << 31) - 1
"""On one axis."""


def whole_numbers(name: str, extent: Extent, most: int) -> tuple[int, ...]:
    try:
        given = extent if hasattr(extent, "__len__") else [extent]
        numbers = [operator.index(number) for number in given]  # type: ignore[union-attr]
    except TypeError:
        numbers = []
    if not 1 <= len(numbers) <= most or min(numbers) < 0:
        raise LaunchError(
            f"`{name}` is {extent!r}",
            code="E-GRID",
            fix=f"give a whole number that is not negative, or a tuple of up to {most}.",
        )
    return tuple(numbers)


def shape_of(interface: Interface, shape: Extent | None) -> tuple[int, ...]:
    """The launch's shape, if one is given. It has the axes of the kernel's index."""
    rank = interface.index_rank
    extents = () if shape is None else whole_numbers("shape", shape, MOST_INDEX_AXES)
    most = rank or (1 if interface.infers_grid and interface.threads else 3)
    if len(extents) > most or (len(extents) < rank and (extents or rank > 3)):
        given = f"`shape` is {shape!r}" if extents else "no `shape` is given"
        wanted = (
            f"`vyre.index({rank})`"
            if rank
            else f"global ids on {'one axis' if most == 1 else 'three axes'}"
        )
        raise LaunchError(
            f"{given}, and `{interface.name}` uses {wanted}",
            code="E-GRID",
            fix="give `shape=` an extent for each axis of the kernel's index.",
        )
    return extents


def threads_of(shape: Sequence[int]) -> Size:
    """The last axis of a shape is x and the one before it y. The others share z."""
    return size_of([*shape[:-3:-1], prod(shape[:-2])])


class Grid(NamedTuple):
    """The size of a launch."""

    workgroups: Size
    threads: Size = (0, 0, 0)
    """How many of their threads are wanted on each axis; 0 stands for all."""


def covering(workgroup: Size, threads: Size) -> Grid:
    """The fewest workgroups that have so many threads."""
    x, y, z = (-(-n // extent) for n, extent in zip(threads, workgroup, strict=True))
    return Grid((x, y, z), threads)


def requested(
    workgroup: Size, grid: Extent | None, threads: Extent | None, shape: tuple[int, ...]
) -> Grid | None:
    """What the caller asks for, if anything."""
    asked = {"grid": grid, "threads": threads, "shape": shape or None}
    if len(names := [name for name in asked if asked[name] is not None]) > 1:
        message = f"both `{names[0]}` and `{names[1]}` are given"
        raise LaunchError(message, code="E-GRID", fix="give one.")
    if shape:
        return covering(workgroup, threads_of(shape))
    if threads is not None:
        return covering(workgroup, size_of(whole_numbers("threads", threads, 3)))
    return None if grid is None else Grid(size_of(whole_numbers("grid", grid, 3)))


def refitted(grid: Grid, declared: Interface, variant: Interface) -> Grid:
    """The same threads for a variant that has another workgroup, or has collapsed its axes."""
    if variant.index_rank < declared.index_rank:
        return covering(variant.callers_workgroup, (prod(grid.threads), 1, 1))
    is_same = variant.callers_workgroup == declared.callers_workgroup
    return grid if is_same else covering(variant.callers_workgroup, grid.threads)


def inferred(workgroup: Size, elements: int) -> Size:
    """A blob's grid: a thread for each element, spread evenly over the workgroup's axes."""
    x, y, z = workgroup
    count = -(-max(elements, 1) // (x * y * z))
    used = [extent > 1 for extent in workgroup] if y * z > 1 else [True, False, False]
    side = int(count ** (1 / sum(used)))
    while side ** sum(used) < count:
        side += 1
    x, y, z = (side if is_used else 1 for is_used in used)
    return x, y, z


def check(workgroup: Size, grid: Size) -> None:
    for axis, extent, count in zip("xyz", workgroup, grid, strict=True):
        if count > MOST_WORKGROUPS or count * extent > 1 << 32:
            raise LaunchError(
                f"the grid has {count:,} workgroups of {extent} on {axis}, and ids are 32 bits",
                code="E-GRID",
                fix="keep to 2^32 lanes and 2^31 − 1 workgroups on an axis.",
            )


def dispatches(grid: Size, limit: Size) -> Iterator[tuple[Size, Size]]:
    """The first workgroup and the size of each dispatch."""
    for x, y, z in product(*(range(0, n, step) for n, step in zip(grid, limit, strict=True))):
        size = min(grid[0] - x, limit[0]), min(grid[1] - y, limit[1]), min(grid[2] - z, limit[2])
        yield (x, y, z), size
