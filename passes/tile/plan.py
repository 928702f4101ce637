"""The first decisions: the size of the workgroup, and the instruction for each product.

Operands that the instruction reads from workgroup memory get a `stage`. Multiply-adds read 32-bit
elements, so narrower ones are widened first. If the operands of a product do not fit in that
memory, it becomes a loop over parts of their common axis:

    dot(load a[i, k] : 128 x 64, …)   →   for part in range(4):
                                              dot(stage(load a[i, k + 16 * part] : 128 x 16), …)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import SSAValue

from vyre.common.errors import CompileError
from vyre.dialects import kernel, tile
from vyre.dialects.attributes import IdKind
from vyre.dialects.base import place_of
from vyre.dialects.scalars import F32, I64, SUBGROUP_SIZE, Element
from vyre.dialects.tile.hardware import WARPGROUP_SIZE
from vyre.dialects.tile.layouts import along, power_above
from vyre.dialects.tile.values import SUMS
from vyre.passes.base import ops_of, walk
from vyre.passes.edits import replace
from vyre.passes.tile.base import (
    TilePass,
    mapped,
    remade,
    sums_at_once,
    sweep,
    too_large,
    untransposed,
)

_DEFAULT_WORKGROUP = (256, 1, 1)
_MOST_REGISTERS = 256
"""Of one tile in one thread."""
_PLAIN_OPERAND_BYTES = 32 << 10
"""Without asynchronous copies, several small workgroups hide each other's loads."""


def _observes_its_workgroup(function: kernel.FuncOp) -> bool:
    """Whether the kernel could tell how many threads a workgroup has."""
    shared = IdKind.WORKGROUP, IdKind.WORKGROUP_COUNT
    return any(
        op.kind.data not in shared
        if type(op) is kernel.IdOp
        else isinstance(op, kernel.SubgroupOp | kernel.PrintOp)
        or (isinstance(op, kernel.AccessOp) and op.is_atomic)
        for op in walk(function.body)
    )


def _reloads(value: SSAValue) -> tile.LoadOp | None:
    """The load that a tile is, or is the transpose of, if it may be repeated anywhere later."""
    load = untransposed(value)[0].owner
    if type(load) is tile.LoadOp and kernel.layout_of(load.box.buffer).space is kernel.Space.READ:
        return load
    return None


def _widened(b: kernel.Builder, value: SSAValue) -> SSAValue:
    element = tile.tile_of(value).element
    if element is F32:
        return value
    is_number = isinstance(element, Element)
    return mapped(b, value, SUMS[element], lambda x: x if is_number else x.apply(f"from_{element}"))


def _part(
    b: kernel.Builder, value: SSAValue, axis: int, start: kernel.Value, depth: int
) -> SSAValue:
    """Part of a loaded operand, loaded by itself."""
    load, is_turned = _reloads(value), untransposed(value)[1]
    assert load is not None
    box, axis = load.box, axis ^ is_turned
    origin, k = list(box.origin), box.array_axis(axis)
    assert k is not None
    first = b[origin[k]]
    # An origin that is this far out stays out, and cannot wrap.
    first = first.apply("min", 1 << 40) if first.scalar.bits == 64 else first
    moved = first.to(I64) + start.to(I64)
    origin[k] = (moved if first.scalar.is_signed else moved.to(I64.unsigned)).ssa
    held = load.tile._replace(shape=along(axis, depth, load.tile.shape[1 - axis]))
    operands = [*box._replace(origin=origin).operands, load.operands[-1]]
    part = b.insert(remade(load, operands, held)).results[0]
    return b.insert(tile.TransposeOp([part], [held.T.typed()])).result if is_turned else part


@dataclass(frozen=True)
class PlanTilesPass(TilePass):
    """Choose the workgroup size and each product's instruction, and stage its operands."""

    name = "vyre-tile-plan"

    def lower(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, UnrealizedConversionCastOp):
            if not op.operands and len(op.results) == 1 and tile.is_tile(unset := op.results[0]):
                b = kernel.Builder.before(op)
                zero = b.ssa(0, tile.tile_of(unset).scalar)
                replace(op, b.insert(tile.FullOp([zero], [unset.type])).result)
        sweep(function)
        dots = ops_of(function, tile.DotOp)
        self._size_workgroup(function, dots)
        for dot in dots:
            if dot.by is None:
                self._plan(dot, function.interface.lanes, self.room(function))
        sweep(function)
        function.update(tiles=True)

    def _instruction(self, dot: tile.DotOp, lanes: int) -> str:
        (m, k), element, _ = tile.tile_of(dot.operands[0])
        fits = m >= 16 and dot.tile.shape[1] >= 16 and k * element.bits >= 256
        if self.sm < 80 or element is F32 or not fits or lanes < SUBGROUP_SIZE:
            return "fma"
        has_warpgroups = WARPGROUP_SIZE <= lanes <= 4 * WARPGROUP_SIZE
        return (
            "wgmma"
            if self.sm == 90 and element.bits == 16 and m >= 64 and has_warpgroups
            else "mma"
        )

    def _lanes_for(self, dots: Sequence[tile.DotOp], largest: int) -> int:
        """Enough threads to hold the sums, and few enough that each has much to do."""
        sums = {self._instruction(dot, WARPGROUP_SIZE) for dot in dots}
        total = sums_at_once(dots)
        if "wgmma" in sums:
            rows = max(dot.tile.shape[0] for dot in dots)
            return max(min(2 * rows, 256), power_above(total // 192), largest // 128)
        if "mma" in sums:
            return max(min(total // 16, 128), power_above(total // 128), largest // 128)
        if sums:
            return max(min(largest // 16, 256), largest // 64)
        return max(min(largest // 16, 512), largest // 64)

    def _size_workgroup(self, function: kernel.FuncOp, dots: Sequence[tile.DotOp]) -> None:
        tiles = [
            op for op in ops_of(function, tile.TileOp) if op.results and tile.is_tile(op.result)
        ]
        if not tiles:
            return
        largest, interface = max(tiles, key=lambda op: op.tile.size), function.interface
        if interface.workgroup == _DEFAULT_WORKGROUP and not _observes_its_workgroup(function):
            wanted = max(power_above(self._lanes_for(dots, largest.tile.size)), SUBGROUP_SIZE)
            lanes = min(wanted, 1 << self.lanes.bit_length() - 1)
            if lanes != interface.lanes:
                function.update(workgroup=(lanes, 1, 1), declared_workgroup=interface.workgroup)
        if (lanes := function.interface.lanes).bit_count() != 1:
            raise CompileError(
                f"tiles are shared among a power of two of lanes, and the workgroup has {lanes}",
                code="E-SHAPE",
                fix=f"leave `workgroup=` out, or make it {power_above(lanes)}.",
                place=place_of(tiles[0]),
            )
        if (excess := largest.tile.size / lanes / _MOST_REGISTERS) > 1:
            why = f"each of {lanes} lanes holds at most {_MOST_REGISTERS} of its elements"
            raise too_large(largest, largest.tile, excess, why)

    def _plan(self, dot: tile.DotOp, lanes: int, room: int) -> None:
        by, b = self._instruction(dot, lanes), kernel.Builder.before(dot)
        (left, right, total), (m, n) = dot.operands, dot.tile.shape
        held = tile.tile_of(left)
        whole = depth = held.shape[1]
        itemsize, least = (4, 1) if by == "fma" else (held.itemsize, 32 // held.itemsize)
        if by == "fma":
            room = min(room, 2 * _PLAIN_OPERAND_BYTES if self.sm >= 80 else _PLAIN_OPERAND_BYTES)
        while (m + n) * depth * itemsize > room and depth > least:
            depth //= 2

        def operand(value: SSAValue, axis: int, start: kernel.Value | None) -> SSAValue:
            is_loaded = type(untransposed(value)[0].owner) is tile.LoadOp
            if by != "fma" and axis == 1 and start is None and not is_loaded:
                return value  # Tensor cores take a computed A from registers.
            if start is not None and _reloads(value):
                value, start = _part(b, value, axis, start, depth), None
            value = _widened(b, value) if by == "fma" else value
            source = tile.tile_of(value)
            part = source._replace(shape=along(axis, depth, source.shape[1 - axis]))
            operands = [value] if start is None else [value, start.ssa]
            return b.insert(tile.StageOp(operands, [part.typed()])).result

        def product(start: kernel.Value | None, sums: SSAValue) -> list[SSAValue]:
            operands = [operand(left, 1, start), operand(right, 0, start), sums]
            return [b.insert(tile.DotOp(operands, [sums.type], by=by)).result]

        if depth == whole:
            replace(dot, *product(None, total))
        else:
            parts = whole // depth
            replace(dot, *b.for_(0, parts, lambda k, sums: product(k * depth, sums.ssa), [total]))
