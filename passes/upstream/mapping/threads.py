"""A thread for each point of the parallel loops. Adjacent threads write adjacent elements.

One loop is a flat grid, which `vyre-coarsen` later gives vector accesses. Several loops of static
extents lie on the grid's axes, which saves dividing; a thread then also runs a few iterations of
the outermost, so that more loads are in flight and a stencil's overlap stays in cache. Other shapes
are flattened, which leaves no thread idle however short the rows are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import cast

from xdsl.dialects import gpu
from xdsl.ir import Block, Operation, Region, SSAValue

from vyre.dialects.scalars import SUBGROUP_SIZE, U32
from vyre.dialects.upstream.base import INDEX
from vyre.passes.upstream.builder import Builder, Dynamic, Index, ceil_div, delinearize
from vyre.passes.upstream.mapping.nest import Nest, Point, Tuning

_FEWEST_UNROLLED = 1 << 20
"""A smaller nest needs all its points as threads, to fill a large GPU."""
_MOST_IDLE = 1.125


def launch(b: Builder, grid: Point, block: Point, body: Callable[[], None]) -> None:
    blocks, threads = (b.values([*part, 1, 1][:3]) for part in (grid, block))
    with b.inside(code := Block(arg_types=[INDEX] * 12)):
        body()
        b.insert(gpu.TerminatorOp())
    b.insert(gpu.LaunchOp(Region(code), blocks, threads))


def gpu_id(b: Builder, kind: Callable[..., Operation], axis: int) -> Dynamic:
    return Dynamic(b, b.result(kind(gpu.DimensionAttr(gpu.DimensionEnum("xyz"[axis])))))


def for_kernel(b: Builder, extents: Point) -> Callable[[], list[Index]]:
    """Pass a kernel the product of some extents, and all but the first, as 32-bit numbers."""
    total = prod(extents)
    if not isinstance(total, int):
        b.require(b.compare("ule", total, U32.highest), "a loop nest has fewer than 2^32 points")
    narrowed = [b.narrow(extent) for extent in extents[1:]]
    count = b.narrow(total)
    return lambda: [count(), *(extent() for extent in narrowed)]


def below(b: Builder, index: Index, extent: Index, step: int) -> list[SSAValue]:
    """The test that an id needs, unless the grid covers the extent exactly."""
    is_exact = isinstance(extent, int) and extent % step == 0
    return [] if is_exact else [b.compare("ult", index, extent)]


def _flat(b: Builder, extents: Point, run: Callable[[Point], None], tuning: Tuning) -> None:
    total, passed = prod(extents), for_kernel(b, extents)
    size = max(min(tuning.threads, total), 1) if isinstance(total, int) else tuning.threads

    def body() -> None:
        (count, *inner), thread = passed(), gpu_id(b, gpu.GlobalIdOp, 0)
        point = delinearize(thread, [count, *inner][: len(extents)])
        b.only_if(below(b, thread, count, size), lambda: run(point))

    launch(b, [ceil_div(total, size)], [size], body)


def _tile(extents: Point, tuning: Tuning) -> tuple[int, int] | None:
    """A workgroup for the last two loops that leaves few threads idle, if there is one."""
    if len(extents) < 2 or not all(isinstance(extent, int) for extent in extents):
        return None
    *_, height, width = cast("list[int]", extents)
    x = min(tuning.row_threads, tuning.threads)
    while x >= SUBGROUP_SIZE:
        y = tuning.threads // x
        if -(-width // x) * x * -(-height // y) * y <= _MOST_IDLE * width * height:
            return x, y
        x //= 2
    return None


def _tiled(b: Builder, extents: Point, tile: Sequence[int], run: Callable[[Point], None]) -> None:
    *outer, height, width = extents

    def body() -> None:
        x, y = (gpu_id(b, gpu.GlobalIdOp, axis) for axis in (0, 1))
        point = [*delinearize(gpu_id(b, gpu.BlockIdOp, 2), outer), y, x]
        b.only_if(below(b, x, width, tile[0]) + below(b, y, height, tile[1]), lambda: run(point))

    launch(b, [ceil_div(width, tile[0]), ceil_div(height, tile[1]), prod(outer)], tile, body)


def map_to_threads(nest: Nest, tuning: Tuning) -> None:
    long = [k for k, extent in enumerate(nest.parallel) if extent != 1]
    extents, unroll = [nest.parallel[k] for k in long], 1
    if len(long) > 1 and isinstance(total := prod(extents), int) and total >= _FEWEST_UNROLLED:
        most = tuning.unroll if nest.is_simple and not nest.reduction else 1
        unroll = next(n for n in range(most, 0, -1) if extents[0] % n == 0)
        extents[0] //= unroll

    def run(indices: Point) -> None:
        for k in range(unroll):
            unrolled = [*(x * unroll + k for x in indices[:1]), *indices[1:]]
            known = dict(zip(long, unrolled, strict=True))
            nest.run([known.get(loop, 0) for loop in range(len(nest.parallel))])

    if tile := _tile(extents, tuning):
        _tiled(nest.b, extents, tile, run)
    else:
        _flat(nest.b, extents, run, tuning)
