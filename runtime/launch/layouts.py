"""The layout of a launch: what its strided arrays and its shape let a variant assume."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple, cast

from vyre.dialects.attributes import Threads
from vyre.dialects.interface import DYNAMIC, Interface, Role, geometry_name
from vyre.dialects.syntax import Size
from vyre.dialects.tile.layouts import CHUNK_BYTES
from vyre.passes.arrays.lower import VECTOR_WIDTH
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.grids import Grid
from vyre.runtime.launch.plan import Values
from vyre.runtime.launch.views import View

_MOST_IDLE = 1 / 8
"""The share of a row's threads that may fall past its end."""
_MOST_ON_Z = 64
_LONGEST_AXIS = 1 << 30


class Layout(NamedTuple):
    """The options of `vyre-lower-arrays`."""

    known: tuple[str, ...] = ()
    aligned: tuple[str, ...] = ()
    alike: tuple[str, ...] = ()
    aligned_rows: tuple[str, ...] = ()
    whole_rows: tuple[str, ...] = ()
    collapse: bool = False
    workgroup: tuple[int, ...] = ()


def geometry_arguments(views: Mapping[str, View], shape: tuple[int, ...]) -> dict[str, int]:
    """The value of each argument that describes these arrays, or the launch's shape."""
    numbers = {geometry_name(Role.SHAPE, "", axis): n for axis, n in enumerate(shape)}
    for name, view in views.items():
        numbers[geometry_name(Role.OFFSET, name)] = view.offset
        for axis, (extent, stride) in enumerate(zip(*view, strict=True)):
            numbers[geometry_name(Role.EXTENT, name, axis)] = extent
            numbers[geometry_name(Role.STRIDE, name, axis)] = stride % (1 << 32)
    return numbers


def layout_of(
    interface: Interface, views: Mapping[str, View], shape: tuple[int, ...], threads: Size
) -> Layout:
    """`shape` is empty unless the caller gave one, and `threads` are zeros for a given grid."""
    known, aligned, alike = [], [], []
    firsts: dict[View, str] = {}
    for argument in (a for a in interface.arguments if a.shape is not None):
        name, view = argument.name, views[argument.name]
        if (first := firsts.setdefault(view, name)) != name and "=" not in name:
            alike.append(f"{name}={first}")
            continue
        usual = 0, 1, *(argument.shape or ())[-1:]  # The last is that of packed records.
        if not view.offset:
            known.append(f"{geometry_name(Role.OFFSET, name)}=0")
        for axis, step in enumerate(view.strides):
            if step in usual and step != DYNAMIC:
                known.append(f"{geometry_name(Role.STRIDE, name, axis)}={step}")
            elif step % VECTOR_WIDTH == 0:
                aligned.append(geometry_name(Role.STRIDE, name, axis))
    layout = Layout(tuple(known), tuple(aligned), tuple(alike))
    if interface.index_rank < 2 or interface.threads is not Threads.GUARDED or not all(threads):
        return layout
    elementwise = {views[a.name] for a in interface.arguments if a.is_elementwise}
    if elementwise == {View.contiguous(shape)}:
        return layout._replace(collapse=True)
    return layout._replace(workgroup=_fitted(interface.callers_workgroup, threads))


def starts_on_chunk(array: object) -> bool:
    return not cast(DeviceArray, array).location[1] % CHUNK_BYTES


@lru_cache(maxsize=1024)
def rows_of(view: View, is_on_chunk: bool, bits: int) -> tuple[bool, bool]:
    """Whether `Argument.aligned_rows` holds of a view, and whether `whole_rows`."""
    (shape, strides), chunk = view, max(8 * CHUNK_BYTES // bits, 1)
    is_aligned = (
        all(step == 1 or (step >= 0 and not step % chunk) for step in strides)
        and all(0 < n <= _LONGEST_AXIS for n in shape)
        and is_on_chunk
    )
    is_ragged = any(n % chunk for n, step in zip(shape, strides, strict=True) if step == 1)
    return is_aligned, is_aligned and not is_ragged


def with_rows(
    layout: Layout, interface: Interface, views: Mapping[str, View], at: Values
) -> Layout:
    """A layout, with the arrays that suit the fast copies of tiles."""
    arrays = (a for a in interface.arguments if a.shape is not None)
    rows = {a.name: rows_of(views[a.name], starts_on_chunk(at[a.name]), a.bits) for a in arrays}
    aligned, whole = (tuple(name for name in rows if rows[name][k]) for k in range(2))
    return layout._replace(aligned_rows=aligned, whole_rows=whole)


def _idle(threads: int, extent: int) -> float:
    return -threads % extent / (threads + -threads % extent)


def _fitted(workgroup: Size, threads: Size) -> tuple[int, ...]:
    """Another workgroup of as many threads, if this one leaves many idle, as short rows do."""
    if max(map(_idle, threads, workgroup)) <= _MOST_IDLE:
        return ()
    left, extents = 1 << prod(workgroup).bit_length() - 1, []
    for count in threads[:2]:
        extent = min(left, 1 << (count - 1).bit_length())
        while extent > 32 and _idle(count, extent) > _MOST_IDLE:
            extent //= 2
        extents.append(extent)
        left //= extent
    return *extents, min(left, _MOST_ON_Z, 1 << (threads[2] - 1).bit_length())


def coarsenable(grid: Grid, interface: Interface) -> int:
    """How many workgroups count toward coarsening: those of all rows, if whole tiles fill them."""
    width, tile = grid.threads[0], VECTOR_WIDTH * interface.lanes
    is_filled = interface.index_rank > 1 and width % tile <= _MOST_IDLE * width and width >= tile
    return prod(grid.workgroups) if is_filled else grid.workgroups[0]
