"""Which loads can overlap a write.

Barriers cut a kernel into epochs. Two accesses can only overlap if they fall in one epoch, so a
load from a buffer that nothing writes in its epoch sees settled memory. Where paths meet, at the
end of an `if` or the head of a loop, their epochs are merged into one.
"""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.disjoint_set import IntDisjointSet

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.scalars import BY_TYPE
from vyre.passes.analysis.kinds import ACCESSES, KINDS, Kind, barrier_scope, footprint

_Loop = tuple[int, int]
"""The epochs at a loop's head and after its end."""


class Epochs:
    """The epochs of a function, between the barriers of a scope or a wider one."""

    def __init__(self, function: kernel.FuncOp, scope: Scope) -> None:
        self._scopes = scope, Scope.GRID
        self._captured: set[SSAValue] = set()
        """The buffers that a foreign value may refer to, and so be written through at any time."""
        self._epochs = IntDisjointSet(size=1)
        self._loads: dict[Operation, int] = {}
        self._writes: list[tuple[SSAValue, int]] = []
        self._visit(function.body, 0, (0, 0))
        self._written = {(buffer, self._epochs[epoch]) for buffer, epoch in self._writes}

    def is_settled(self, load: Operation) -> bool:
        """Whether no thread can write to the load's buffer while the load runs."""
        buffer, epoch = load.operands[0], self._epochs[self._loads[load]]
        return buffer not in self._captured and (buffer, epoch) not in self._written

    def _visit(self, block: Block, epoch: int, loop: _Loop) -> int:
        for op in ops_in(block):
            kind = KINDS[type(op)]
            if kind is Kind.OPERATOR or kind is Kind.YIELD or type(op) is kernel.ConstantOp:
                continue
            if barrier_scope(type(op)) in self._scopes:
                epoch = self._epochs.add()
            elif kind is Kind.LOAD:
                self._loads[op] = epoch
            elif kind in ACCESSES:
                self._writes.append((op.operands[0], epoch))
            elif kind is Kind.JUMP:
                self._epochs.union(epoch, loop[type(op) is kernel.BreakOp])
            elif type(op) is not kernel.LengthOp:
                if buffers := [x for x in op.operands if type(x.type) is kernel.BufferType]:
                    self._writes += ((x, epoch) for x in buffers if footprint(op).may_write(x))
                    if any(result.type not in BY_TYPE for result in op.results):
                        self._captured.update(buffers)
                if op.regions:
                    epoch = self._visit_regions(op, epoch, loop)
        return epoch

    def _visit_regions(self, op: Operation, epoch: int, loop: _Loop) -> int:
        if type(op) is kernel.IfOp:
            ends = [(self._visit(arm, epoch, loop), arm.last_op) for arm in blocks_of(op)]
            joined = [end for end, last in ends if type(last) is kernel.YieldOp]
            if not joined:
                return self._epochs.add()
            if joined[0] != joined[-1]:
                self._epochs.union(joined[0], joined[-1])
            return joined[0]
        after = self._epochs.add()
        is_loop = isinstance(op, kernel.LoopLikeOp)
        for block in blocks_of(op):
            end = self._visit(block, epoch, (epoch, after) if is_loop else loop)
            if not is_loop:
                self._epochs.union(epoch, end)
        if type(op) is not kernel.LoopOp:
            self._epochs.union(epoch, after)
        return after
