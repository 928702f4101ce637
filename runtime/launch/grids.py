"""The grid of a launch: given, counted in threads, or inferred; and cut into dispatches."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, SupportsIndex, TypeAlias

from vyre.common.errors import LaunchError
from vyre.dialects.syntax import Size

Extent: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""A number for the x axis, or up to three numbers."""

MOST_WORKGROUPS = (1 << 31) - 1
"""On one axis."""


def _size(name: str, extent: Extent) -> Size:
    try:
        given = extent if hasattr(extent, "__len__") else [extent]
        numbers = [operator.index(number) for number in given]  # type: ignore[union-attr]
    except TypeError:
        numbers = []
    if not 1 <= len(numbers) <= 3 or min(numbers) < 0:
        raise LaunchError(
            f"`{name}` is {extent!r}",
            code="E-GRID",
            fix="give a whole number that is not negative, or a tuple of up to three.",
        )
    x, y, z = [*numbers, 1, 1][:3]
    return x, y, z


class Grid(NamedTuple):
    """The size of a launch."""

    workgroups: Size
    threads: Size = (0, 0, 0)
    """How many of their threads are wanted on each axis; 0 stands for all."""


def covering(workgroup: Size, threads: Size) -> Grid:
    """The fewest workgroups that have so many threads."""
    x, y, z = (-(-n // extent) for n, extent in zip(threads, workgroup, strict=True))
    return Grid((x, y, z), threads)


def requested(workgroup: Size, grid: Extent | None, threads: Extent | None) -> Grid | None:
    """What the caller asks for, if anything."""
    if grid is not None and threads is not None:
        raise LaunchError("both `grid` and `threads` are given", code="E-GRID", fix="give one.")
    if threads is not None:
        return covering(workgroup, _size("threads", threads))
    return None if grid is None else Grid(_size("grid", grid))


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
