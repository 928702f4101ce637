"""Distribution: each tile becomes the elements that one thread holds, or a place in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatchmethod
from typing import Any

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel, tile
from vyre.dialects.attributes import Scope
from vyre.dialects.scalars import I32
from vyre.dialects.tile import is_tile, tile_of
from vyre.passes.base import ops_of, statements
from vyre.passes.cloning import Copies, copy
from vyre.passes.edits import erase, reshape
from vyre.passes.tile.base import ARENA, TilePass
from vyre.passes.tile.distribute import accesses, copies, exchanges, products
from vyre.passes.tile.distribute.thread import Registers, Shared, Thread


def _points(value: SSAValue) -> list[tile.Point]:
    held = tile_of(value)
    return held.distributed.registers(held.shape)


def _types(values: Sequence[SSAValue]) -> list[Attribute]:
    parts = ([tile_of(x).scalar.type] * len(_points(x)) if is_tile(x) else [x.type] for x in values)
    return [type for part in parts for type in part]


def _needs_order(op: tile.BoxOp) -> bool:
    """Whether another access of the workgroup may meet this one, in another thread."""
    buffer = op.operands[0]
    is_plain_store = type(op) is tile.StoreOp and not op.in_flight
    is_repeated = is_plain_store and kernel.enclosing_loop(op) is not None
    return kernel.layout_of(buffer).space.is_communal and (is_repeated or not buffer.has_one_use())


class _Rewrite:
    def __init__(self, function: kernel.FuncOp, options: TilePass) -> None:
        self.ordered = set(filter(_needs_order, ops_of(function, tile.BoxOp)))
        self.thread, self.old = Thread(function, options), list[Operation]()
        self.tiles: dict[SSAValue, Any] = {}
        """The `Registers` or the `Shared` that each tile has become."""

    def flat(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        parts = ([self.tiles[x][p].ssa for p in _points(x)] if is_tile(x) else [x] for x in values)
        return [value for part in parts for value in part]

    def bind(self, values: Sequence[SSAValue], flat: Sequence[SSAValue]) -> None:
        """The inverse of `flat`."""
        rest = iter(flat)
        for value in values:
            if is_tile(value):
                self.tiles[value] = {point: self.thread.b[next(rest)] for point in _points(value)}
            else:
                value.replace_all_uses_with(next(rest))

    def block(self, block: Block) -> None:
        thread = self.thread
        for op in list(block.ops):
            thread.b.point, thread.b.location = InsertPoint.before(op), op.location
            if isinstance(op, tile.TileOp):
                self.tile_op(op)
            elif isinstance(op, kernel.JumpOp):
                thread.publish()
                op.operands = self.flat(op.operands)
            elif op.regions and any(map(_matters, op.walk())):
                thread.publish()
                self.structured(op)
                thread.may_be_read = True

    def tile_op(self, op: tile.TileOp) -> None:
        if op in self.ordered:
            self.thread.barrier(workgroup_only=False)
        found = self.lower(op, *[self.tiles[x] for x in op.operands if x in self.tiles])
        if found is not None:
            self.tiles[op.result] = found
        if op in self.ordered:
            self.thread.barrier(workgroup_only=False)
        self.old.append(op)

    def structured(self, op: Operation) -> None:
        if any(map(is_tile, op.results)):
            self.old.append(old := op)
            op = reshape(old, self.flat(old.operands), _types(old.results))
            self.bind(old.results, op.results)
        for region in op.regions:
            if any(map(is_tile, region.block.args)):
                body = region.detach_block(0)
                region.add_block(Block(arg_types=_types(body.args)))
                self.bind(body.args, region.block.args)
                region.block.add_ops([body.detach_op(inner) for inner in list(body.ops)])
            self.thread.may_be_read, self.thread.is_unpublished = True, False
            self.block(region.block)

    @singledispatchmethod
    def lower(self, op: Operation, *operands: Any) -> Registers | Shared | None:
        """Insert the code of an op. It takes and gives tiles as what they have become."""
        raise NotImplementedError(op.name)

    @lower.register
    def _(self, op: tile.FullOp) -> Registers:
        return dict.fromkeys(_points(op.result), self.thread.b[op.operands[0]])

    @lower.register
    def _(self, op: tile.ArangeOp) -> Registers:
        first = self.thread.coordinate(op.tile.distributed, 1).to(I32)
        return {point: first + point[1] for point in _points(op.result)}

    @lower.register
    def _(self, op: tile.MapOp, *_: Registers) -> Registers:
        b, shared, found = self.thread.b, Copies(), Registers()
        body = [x for x in statements(op.body) if type(x) is not kernel.ConstantOp]
        copy(b, [x for x in op.body.ops if type(x) is kernel.ConstantOp], shared)
        assert op.body.last_op is not None
        (result,), done = op.body.last_op.operands, dict[tuple[SSAValue, ...], kernel.Value]()

        def element(value: SSAValue, row: int, column: int) -> SSAValue:
            if not is_tile(value):
                return value
            (rows, columns), registers = tile_of(value).shape, self.tiles[value]
            picked: SSAValue = registers[row % rows, column % columns].ssa
            return picked

        for point in _points(op.result):
            if (inputs := tuple(element(x, *point) for x in op.operands)) not in done:
                copy(b, body, known := shared | dict(zip(op.body.args, inputs, strict=True)))
                done[inputs] = b[known[result]]
            found[point] = done[inputs]
        return found

    @lower.register
    def _(self, op: tile.TransposeOp, source: Any) -> Registers | Shared:
        if isinstance(source, Shared):
            return source._replace(held=source.held.T)
        return {(column, row): value for (row, column), value in source.items()}

    @lower.register
    def _(self, op: tile.ItemOp, source: Any) -> None:
        agreed = self.thread.b.insert(kernel.AssumeUniformOp(Scope.WORKGROUP, source[0, 0].ssa))
        op.result.replace_all_uses_with(agreed.result)

    @lower.register
    def _(self, op: tile.ReduceOp, source: Any) -> Registers:
        return exchanges.reduce_axis(self.thread, op, source)

    @lower.register
    def _(self, op: tile.ConvertOp, source: Any) -> Registers:
        return exchanges.convert(self.thread, op, source)

    @lower.register
    def _(self, op: tile.StageOp, source: Any) -> Shared:
        return exchanges.stage(self.thread, op, source)

    @lower.register
    def _(self, op: tile.LoadOp) -> Registers:
        return accesses.load(self.thread, op)

    @lower.register
    def _(self, op: tile.StoreOp, source: Any) -> None:
        store: Any = copies.store_by_tensor if isinstance(source, Shared) else accesses.store
        store(self.thread, op, source)

    @lower.register
    def _(self, op: tile.DotOp, a: Any, b: Any, sums: Any) -> Registers:
        self.thread.before_reading()
        by = {"fma": products.by_fma, "mma": products.by_mma, "wgmma": products.by_wgmma}
        return by[op.instruction](self.thread, op, a, b, sums)

    @lower.register
    def _(self, op: tile.DrainOp, sums: Any = None) -> Registers | None:
        return products.drain(self.thread, sums or {}, op.later.data) or None

    @lower.register
    def _(self, op: tile.AllocOp) -> None:
        copies.open_ring(self.thread, op)

    @lower.register
    def _(self, op: tile.CopyOp) -> None:
        copies.start(self.thread, op)

    @lower.register
    def _(self, op: tile.AwaitOp) -> Shared:
        return copies.wait(self.thread, op)

    @lower.register
    def _(self, op: tile.AwaitStoresOp) -> None:
        copies.await_stores(self.thread, op)

    @lower.register
    def _(self, op: tile.FreeOp) -> None:
        copies.close_ring(self.thread, op.ring)


def _matters(op: Operation) -> bool:
    """Whether an op handles tiles, or jumps past code that may."""
    is_jump = type(op) in (kernel.BreakOp, kernel.ContinueOp)
    return is_jump or isinstance(op, tile.TileOp) or any(map(is_tile, op.results))


@dataclass(frozen=True)
class DistributeTilesPass(TilePass):
    """Replace each tile op with what one thread does, in plain ops and in `vyre.ptx`."""

    name = "vyre-tile-distribute"
    FOLLOWS = "vyre-tile-allocate"

    def lower(self, function: kernel.FuncOp) -> None:
        rewrite = _Rewrite(function, self)
        rewrite.block(function.body)
        for op in reversed(rewrite.old):
            erase(op)
        del function.attributes[ARENA]
