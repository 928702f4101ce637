"""A workgroup for each tile of a matrix product.

The op moves into the launch as it is, with the sizes of its tiles. If it follows a fill, the number
that its sums start from becomes a third input. `to_kernel/linalg.py` turns it into `vyre.tile`.
"""

from __future__ import annotations

from math import prod

from xdsl.dialects.builtin import DenseArrayBase, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineMap

from vyre.passes.upstream.builder import Builder, ceil_div
from vyre.passes.upstream.contractions import TILE_SIZES, contraction_of
from vyre.passes.upstream.mapping.nest import Point
from vyre.passes.upstream.mapping.threads import launch
from vyre.passes.upstream.structured import generic, maps_of, reductions_of

_SHORTEST = 64
"""With a shorter extent, a thread for each result is about as fast, and adds in MLIR's order."""
_FEWEST_PRODUCTS = 1 << 21
_ENOUGH_WORKGROUPS = 128
_ANY_WORKGROUP = 256
"""The size that leaves the choice to `vyre-tile-plan`."""
_SIZES = {
    8: ((128, 256, 64), (64, 64, 64)),
    16: ((128, 256, 64), (128, 128, 64), (64, 64, 64)),
    32: ((128, 128, 16), (64, 64, 16)),
}
"""Tile sizes (m, n, k) by the bits of an input, from the most efficient to the smallest."""


def map_to_tiles(b: Builder, op: GenericOp, extents: Point, start: SSAValue | None = None) -> bool:
    """Launch an op as tiles, if it is a large contraction. A dynamic extent counts as large."""
    if len(op.inputs) != 2 or (found := contraction_of(op)) is None:
        return False
    static = [n if isinstance(n, int) else 1 << 16 for n in extents]
    m, n, k = (static[loop] for loop in found[:3])
    if min(m, n, k) < _SHORTEST or prod(static) < _FEWEST_PRODUCTS:
        return False
    *larger, smallest = _SIZES[found.element.bits]
    most = prod(static) // k // _ENOUGH_WORKGROUPS
    sizes = next((x for x in larger if x[0] <= m and x[1] <= n and x[0] * x[1] <= most), smallest)

    def body() -> None:
        block, maps, starts = op.body.detach_block(0), maps_of(op), [start] if start else []
        for value in starts:
            block.insert_arg(value.type, 2)
            maps.insert(2, AffineMap(len(static), 0, ()))
        tiled = generic(b, [*op.inputs, *starts], op.outputs, block, maps, reductions_of(op))
        tiled.attributes[TILE_SIZES] = DenseArrayBase.from_list(i32, sizes)

    across, down = ceil_div(extents[found.n], sizes[1]), ceil_div(extents[found.m], sizes[0])
    launch(b, [across, down, prod(extents[loop] for loop in found.batch)], [_ANY_WORKGROUP], body)
    return True
