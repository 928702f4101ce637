"""Which loads can overlap a write.

Barriers cut a kernel into epochs. Two accesses can only overlap if they fall in one epoch, so a
load from a buffer that nothing writes in its epoch sees settled memory. Where paths meet, at the
end of an `if` or the head of a loop, their epochs are merged into one.
"""

from __future__ import annotations

from collections.abc import Collection

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.disjoint_set import IntDisjointSet

from vyre.dialects import kernel
from vyre.passes.base import blocks_of

_Loop = tuple[int, int]
"""The epochs at a loop's head and after its end."""


class Epochs:
    """The epochs of a function, between ops of the given types."""

    def __init__(self, function: kernel.FuncOp, boundaries: Collection[type[Operation]]) -> None:
        self._boundaries = boundaries
        self._epochs = IntDisjointSet(size=1)
        self._loads: dict[Operation, int] = {}
        self._writes: list[tuple[SSAValue, int]] = []
        self._visit(function.body, 0, (0, 0))
        self._written = {(buffer, self._epochs[epoch]) for buffer, epoch in self._writes}

    def is_settled(self, load: Operation) -> bool:
        """Whether no lane can write to the load's buffer while the load runs."""
        return (load.operands[0], self._epochs[self._loads[load]]) not in self._written

    def _visit(self, block: Block, epoch: int, loop: _Loop) -> int:
        for op in block.ops:
            kind = type(op)
            if kind in self._boundaries:
                epoch = self._epochs.add()
            elif kind is kernel.LoadOp or kind is kernel.LoadVectorOp:
                self._loads[op] = epoch
            elif kind is kernel.ContinueOp or kind is kernel.BreakOp:
                self._epochs.union(epoch, loop[kind is kernel.BreakOp])
            elif kind is not kernel.LengthOp:
                buffers = (x for x in op.operands if type(x.type) is kernel.BufferType)
                self._writes += ((buffer, epoch) for buffer in buffers)
                if op.regions:
                    epoch = self._visit_regions(op, epoch, loop)
        return epoch

    def _visit_regions(self, op: Operation, epoch: int, loop: _Loop) -> int:
        after = self._epochs.add()
        if isinstance(op, kernel.LoopLikeOp):
            self._visit(op.body, epoch, (epoch, after))
            if isinstance(op, kernel.ForOp):
                self._epochs.union(epoch, after)
            return after
        for block in blocks_of(op):
            end = self._visit(block, epoch, loop)
            if not isinstance(op, kernel.IfOp):
                self._epochs.union(epoch, end)
            if not isinstance(op, kernel.IfOp) or isinstance(block.last_op, kernel.YieldOp):
                self._epochs.union(end, after)
        return after
