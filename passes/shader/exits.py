"""Long sequences of early exits, which Mesa would nest deeper than llvmpipe can follow.

Mesa moves whatever follows `if c { return }` or `if c { continue }` into the branch's other arm.
So 80 exits in turn become 80 levels, past which llvmpipe ignores conditions. It moves nothing
after a `return` that is inside a loop, nor after an arm that might not reach its `continue`.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase, zeros


def _wrap_in_loop(function: kernel.FuncOp) -> None:
    *ops, last = function.body.ops
    body = Block()
    for op in ops:
        if not isinstance(op, kernel.StorageOp):
            op.detach()
            body.add_op(op)
    b = kernel.Builder.before(last)
    b.insert(kernel.LoopOp([], body))
    with b.at(InsertPoint.at_end(body)):
        # A loop that plainly runs once would be unwrapped.
        b.break_if(b[function.require(Role.ZERO)] == 0)
        b.insert(kernel.ContinueOp())


def _disguise(jump: kernel.ContinueOp, branch: kernel.IfOp, zero: SSAValue) -> None:
    b = kernel.Builder.before(jump)
    b.exit_if(b[zero] == 0, kernel.ContinueOp(*jump.operands))
    b.insert(kernel.YieldOp(*zeros(b, branch.results)))
    erase(jump)


@dataclass(frozen=True)
class KeepExitsFlatPass(KernelPass):
    """Keep Mesa from nesting more than `most` returns of a kernel, or `continue`s of a loop."""

    name = "vyre-keep-exits-flat"
    most: int = 8

    def run(self, function: kernel.FuncOp) -> None:
        for loop in ops_of(function, kernel.LoopLikeOp):
            jumps = [
                (jump, branch)
                for jump in kernel.jumps_of(loop)
                if isinstance(jump, kernel.ContinueOp)
                and isinstance(branch := jump.parent_op(), kernel.IfOp)
            ]
            if len(jumps) > self.most:
                zero = function.require(Role.ZERO)
                for jump, branch in jumps:
                    _disguise(jump, branch, zero)
        if len(ops_of(function, kernel.ReturnOp)) > self.most:
            _wrap_in_loop(function)
