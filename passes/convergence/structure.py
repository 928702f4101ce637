"""Edits of structured control flow that keep its meaning."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import Builder
from vyre.dialects.scalars import BOOL
from vyre.passes.edits import carry_more, erase, replace


def assume_uniform(b: Builder, value: SSAValue, holds: Callable[[Scope], object]) -> SSAValue:
    """Wrap a value in an `assume_uniform` of the widest scope that holds, for later analyses."""
    for scope in reversed(Scope):
        if holds(scope):
            return b.insert(kernel.AssumeUniformOp(scope, value)).result
    return value


def for_to_loop(loop: kernel.LoopLikeOp) -> kernel.LoopLikeOp:
    """Turn a `for` into a `loop` that carries its counter first, and breaks at the top."""
    if not isinstance(loop, kernel.ForOp):
        return loop
    jumps, counter, upper = kernel.jumps_of(loop), loop.counter, loop.upper
    new = Builder.before(loop).insert(kernel.LoopOp(loop.starts, loop.region.detach_block(0)))
    replace(loop, *new.results[1:])
    b = Builder.at_start(new)
    b.break_if(b[counter] >= b[upper], *new.carried)
    following = (b[counter] + 1).ssa
    for jump in jumps:
        jump.operands = [following, *jump.operands]
    return new


def _returns_in(block: Block) -> list[Operation]:
    """The returns under a block, after `hoist_returns` has taken them out of its loops."""
    found: list[Operation] = []
    for op in list(block.ops):
        if isinstance(op, kernel.LoopLikeOp):
            found += hoist_returns(op)
        elif type(op) is kernel.ReturnOp:
            found.append(op)
        else:
            found += (inner for arm in blocks_of(op) for inner in _returns_in(arm))
    return found


def hoist_returns(loop: kernel.LoopLikeOp) -> list[Operation]:
    """Make a loop's returns break with a flag, and give the one return that then follows it."""
    if not (returns := _returns_in(loop.body)):
        return []
    b = Builder.before(loop)
    jumps, no, yes = kernel.jumps_of(loop), b.ssa(False, BOOL), b.ssa(True, BOOL)
    new = carry_more(loop, [no])
    for jump in jumps:
        jump.operands = [*jump.operands, no]
    for op in returns:
        Builder.before(op).insert(kernel.BreakOp(*new.carried[:-1], yes))
        erase(op)
    with b.at(InsertPoint.after(new)):
        b.exit_if(new.results[-1], hoisted := kernel.ReturnOp())
    return [hoisted]
