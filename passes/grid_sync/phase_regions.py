"""Cutting a function into straight pieces at its grid syncs.

Only the branches and loops that hold a sync are taken apart. A piece runs from its start to a
transfer: to a later piece, back to a loop's head, or out of the launch. The values that such a
branch or loop handed over become variables, which the caller keeps in memory.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.kernel import Builder
from vyre.dialects.operators import select
from vyre.passes.edits import erase


@dataclass(eq=False)
class Piece:
    """Code without a grid sync. It ends by returning, or by naming the next piece to a dispatcher.

    It `yield`s the number of a later piece, and `continue`s with that of any.
    """

    number: int
    block: Block = field(default_factory=Block)


class Cutter:
    """Moves the ops of a block into pieces. `holders` are the syncs and the ops around them.

    `assign` sets a variable, and `suspend` ends a piece at a sync, given the next one's number.
    """

    def __init__(
        self,
        holders: set[Operation],
        assign: Callable[[Builder, SSAValue, SSAValue], None],
        suspend: Callable[[Builder, Operation, int], None],
    ) -> None:
        self._holders, self._assign, self._suspend = holders, assign, suspend
        self._count = 0
        self.pieces: list[Piece] = []
        """In program order."""
        self.has_loops = False
        self.pieces.append(self._new())

    def cut(self, block: Block) -> None:
        """Append a block's ops, up to and including its terminator."""
        for op in list(block.ops):
            if op not in self._holders:
                op.detach()
                self.pieces[-1].block.add_op(op)
            elif isinstance(op, kernel.IfOp):
                self._cut_branch(op)
            elif isinstance(op, kernel.LoopLikeOp):
                self._cut_loop(op)
            else:
                resumed = self._new()
                self._suspend(self._builder(op), op, resumed.number)
                self.pieces.append(resumed)

    def _new(self) -> Piece:
        self._count += 1
        return Piece(self._count - 1)

    def _builder(self, op: Operation) -> Builder:
        return Builder(InsertPoint.at_end(self.pieces[-1].block), op.location)

    def _hand_over(
        self, b: Builder, variables: Sequence[SSAValue], values: Sequence[SSAValue]
    ) -> None:
        for variable, value in zip(variables, values, strict=True):
            if variable is not value:
                self._assign(b, variable, value)

    def _redirect(self, jump: Operation, variables: Sequence[SSAValue], target: Piece) -> None:
        b = Builder.before(jump)
        self._hand_over(b, variables, jump.operands)
        transfer = kernel.YieldOp if type(jump) is kernel.YieldOp else kernel.ContinueOp
        b.insert(transfer(b.ssa(target.number)))
        erase(jump)

    def _cut_branch(self, op: kernel.IfOp) -> None:
        b, (then, otherwise, after) = self._builder(op), (self._new() for _ in range(3))
        b.insert(
            kernel.YieldOp(select(b[op.condition], b.constant(then.number), otherwise.number).ssa)
        )
        for piece, arm in ((then, op.then), (otherwise, op.otherwise)):
            last = kernel.terminator_of(arm)
            self.pieces.append(piece)
            self.cut(arm)
            if type(last) is kernel.YieldOp:
                self._redirect(last, op.results, after)
        self.pieces.append(after)

    def _cut_loop(self, loop: kernel.LoopLikeOp) -> None:
        b, head, after = self._builder(loop), self._new(), self._new()
        jumps, self.has_loops = kernel.jumps_of(loop), True
        self._hand_over(b, loop.carried, loop.initial)
        b.insert(kernel.YieldOp(b.ssa(head.number)))
        self.pieces.append(head)
        self.cut(loop.body)
        for jump in jumps:
            if type(jump) is kernel.BreakOp:
                self._redirect(jump, loop.results, after)
            else:
                self._redirect(jump, loop.carried, head)
        self.pieces.append(after)
