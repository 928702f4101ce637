"""A contraction that `vyre-map-to-grid` has tiled, to `vyre.tile`.

Each workgroup computes one tile of the result:

    total = full(start), or load c[row, column]
    for k in range(0, K, depth):
        total = dot(load a[row, k], load b[k, column], total)
    store c[row, column], total
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.ir import SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.attributes import IdKind
from vyre.dialects.kernel import Geometry, Value
from vyre.dialects.tile.values import SUMS
from vyre.passes.upstream.contractions import TILE_SIZES, contraction_of
from vyre.passes.upstream.structured import maps_of, plain_dims
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.descriptors import Descriptor

_BAND = 8
"""So many rows of tiles are computed together, which keeps their operands in the L2 cache."""


def _position(b: Converter) -> tuple[Value, Value]:
    """The row and the column of this workgroup's tile."""
    across, down = (b.id(IdKind.WORKGROUP_COUNT, axis) for axis in (0, 1))
    x, y = (b.id(IdKind.WORKGROUP, axis) for axis in (0, 1))
    first, within = y - y % _BAND, y % _BAND * across + x
    height = (down - first).apply("min", _BAND)
    return first + within % height, within / height


class _Operand:
    """A memref, and the two loops that the rows and the columns of its tiles run along."""

    def __init__(
        self, b: Converter, op: Any, position: int, loops: tuple[int, int], held: tile.Tile
    ) -> None:
        self.b, self.held, self.view = b, held, Descriptor.of(b, op.operands[position])
        self.loops, letters = plain_dims(maps_of(op)[position]), dict(zip(loops, "rc", strict=True))
        function, buffer = b.function, self.view.buffer
        is_argument = isinstance(function, kernel.FuncOp) and buffer.owner is function.body
        self.settings: dict[str, Any] = {
            "axes": "".join(letters.get(loop, "-") for loop in self.loops),
            "in_bounds": is_argument and function.argument_of(buffer).aligned_rows,  # type: ignore[attr-defined]
        }

    def _box(self, at: Mapping[int, Value]) -> list[SSAValue]:
        buffer, offset, extents, strides = self.view
        geometry = Geometry(offset.ssa, [x.ssa for x in extents], [x.ssa for x in strides])
        return tile.Box(buffer, [at[loop].ssa for loop in self.loops], geometry, "").operands

    def load(self, at: Mapping[int, Value]) -> SSAValue:
        operands = [*self._box(at), self.b.ssa(0, self.held.scalar)]
        return self.b.insert(tile.LoadOp(operands, [self.held.typed()], **self.settings)).result

    def store(self, at: Mapping[int, Value], value: SSAValue) -> None:
        self.b.insert(tile.StoreOp([*self._box(at), value], **self.settings))


class ContractionConversion(OpConversion):
    OPS = ("linalg.generic",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue] | None:
        if TILE_SIZES not in op.attributes or (found := contraction_of(op)) is None:
            return None
        m, n, k, batch, element = found
        height, width, depth = op.attributes[TILE_SIZES].get_values()
        left = _Operand(b, op, 0, (m, k), tile.Tile((height, depth), element))
        right = _Operand(b, op, 1, (k, n), tile.Tile((depth, width), element))
        out = _Operand(b, op, -1, (m, n), tile.Tile((height, width), SUMS[element]))

        (row, column), rest = _position(b), b.id(IdKind.WORKGROUP, 2)
        at = {m: row * height, n: column * width}
        for loop in reversed(batch):
            extent = out.view.extents[out.loops.index(loop)]
            at[loop], rest = rest % extent, rest / extent

        def step(count: Value, total: Value) -> list[SSAValue]:
            here = at | {k: count * depth}
            operands = [left.load(here), right.load(here), total.ssa]
            return [b.insert(tile.DotOp(operands, [total.ssa.type])).result]

        starts = [b.number(x).ssa for x in op.inputs[2:]]
        start = b.insert(tile.FullOp(starts, [out.held.typed()])).result if starts else out.load(at)
        length = left.view.extents[left.loops.index(k)]
        steps = length / depth + (length % depth != 0).to(length.scalar)
        out.store(at, b.for_(0, steps, step, [start])[0].ssa)
        return []


PATTERNS = (ContractionConversion(),)
