"""Placing tiles in workgroup memory, each with the swizzle of the axis that its elements run along.

An operand that is staged straight from a load never enters registers, if its box is aligned:

    %t = load box                  %ring = alloc slots = 1
    %s = stage %t         →        copy box, %ring, 0, true
                                   %s = await %ring, 0, 0
                                   free %ring

On sm_90 a product goes back the same way, staged and then stored by a tensor copy.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue
from xdsl.rewriter import Rewriter

from vyre.dialects import kernel, tile
from vyre.dialects.scalars import BOOL, SUBGROUP_SIZE, Scalar
from vyre.dialects.tile import Swizzled, tile_of
from vyre.passes.base import ops_of
from vyre.passes.edits import erase, replace
from vyre.passes.tile.allocate import SLACK, Lifetimes
from vyre.passes.tile.base import TilePass, sweep, untransposed
from vyre.passes.tile.boxes import is_copyable, tensor_map, unit_axis


@dataclass(frozen=True)
class PlaceTilesPass(TilePass):
    """Choose the swizzle of each staged tile, and copy it asynchronously where that is possible."""

    name = "vyre-tile-place"
    FOLLOWS = "vyre-tile-assign-layouts"

    def lower(self, function: kernel.FuncOp) -> None:
        for stage in ops_of(function, tile.StageOp):
            layout = Swizzled(tile_of(stage.operands[0]).distributed.fastest)
            Rewriter.replace_value_with_new_type(stage.result, stage.tile.typed(layout))
        copies: dict[SSAValue, SSAValue] = {}
        is_whole = function.interface.lanes >= SUBGROUP_SIZE
        for stage in ops_of(function, tile.StageOp) if self.sm >= 80 and is_whole else ():
            self._copy(function, stage, copies)
        sweep(function)
        for store in ops_of(function, tile.StoreOp) if self.sm == 90 and is_whole else ():
            self._store_by_tensor(function, store)

    def _copy(
        self, function: kernel.FuncOp, stage: tile.StageOp, copies: dict[SSAValue, SSAValue]
    ) -> None:
        loaded, is_turned = untransposed(stage.operands[0])
        load = loaded.owner
        if type(load) is not tile.LoadOp or len(stage.operands) > 1 or not is_copyable(load):
            return
        is_constant = kernel.layout_of(load.box.buffer).space is kernel.Space.READ
        is_suited = stage.tile.swizzled.major == unit_axis(load) ^ is_turned
        if not (is_constant and is_suited and kernel.constant_bits(load.operands[-1]) == 0):
            return
        if self.sm == 90 and tensor_map(function, load) is None:
            return
        if loaded not in copies:
            held = load.tile._replace(layout=Swizzled(unit_axis(load)))
            if Lifetimes(function).peak() + held.nbytes + SLACK > self.room(function):
                return  # It would stay there for longer, and so might not fit.
            b, by = kernel.Builder.before(load), "tensor" if self.sm == 90 else "thread"
            ring, zero = b.insert(tile.AllocOp([], [held.typed()], slots=1, by=by)).result, b.ssa(0)
            operands = [*load.box.operands, ring, zero, b.ssa(True, BOOL)]
            b.insert(tile.CopyOp(operands, axes=load.axes.data, in_bounds=True))
            copies[loaded] = b.insert(tile.AwaitOp([ring, zero, zero], [ring.type], later=0)).result
            b.insert(tile.FreeOp([ring]))
        shared = copies[loaded]
        if is_turned:
            turn = tile.TransposeOp([shared], [tile_of(shared).T.typed()])
            shared = kernel.Builder.before(stage).insert(turn).result
        replace(stage, shared)

    def _store_by_tensor(self, function: kernel.FuncOp, store: tile.StoreOp) -> None:
        """Where a thread's own stores would be short. The engine takes no negative origin."""
        held, axis = store.moved, unit_axis(store)
        run = held.distributed.run(held.shape, axis) * held.itemsize
        is_unsigned = not any(Scalar.of(x).is_signed for x in store.box.origin)
        suits = is_unsigned and is_copyable(store) and tensor_map(function, store) is not None
        if not (suits and 4 <= run < 16 and store.operands[0].has_one_use()):
            return
        value, b = store.operands[-1], kernel.Builder.before(store)
        stage = b.insert(tile.StageOp([value], [held.typed(Swizzled(axis))]))
        store.operands[len(store.operands) - 1] = stage.result
        if Lifetimes(function).peak() + SLACK > self.room(function):
            store.operands[len(store.operands) - 1] = value
            erase(stage)
