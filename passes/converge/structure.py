"""Edits of structured control flow that keep its meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.kernel import Builder
from vyre.dialects.scalars import BOOL, Scalar
from vyre.passes.base import replace


def blocks_of(op: Operation) -> Iterator[Block]:
    return (block for region in op.regions for block in region.blocks)


def take_blocks(op: Operation) -> list[Block]:
    """Detach an op's blocks, to give them to its replacement."""
    return [region.detach_block(0) for region in op.regions]


def mark_around(op: Operation, marked: set[Operation], stop: Operation) -> None:
    """Add an op to a set, with all the ops around it that are inside `stop`."""
    at: Operation | None = op
    while at is not None and at is not stop and at not in marked:
        marked.add(at)
        at = at.parent_op()


def zeros(b: Builder, like: Sequence[SSAValue]) -> list[SSAValue]:
    return [b.ssa(0, Scalar.of(value)) for value in like]


def vouch(b: Builder, value: SSAValue, holds: Callable[[Scope], object]) -> SSAValue:
    """Tell later analyses, which could not see it, the widest scope of a value's uniformity."""
    for scope in reversed(Scope):
        if holds(scope):
            return b.insert(kernel.AssumeUniformOp(scope, value)).result
    return value


def guard(op: Operation, condition: SSAValue) -> kernel.IfOp:
    """Put an op under a new `if`. Lanes that skip it get zeros for its results."""
    b = Builder.before(op)
    wrapper = b.insert(kernel.IfOp(condition, op.result_types, Block(), Block()))
    for old, new in zip(op.results, wrapper.results, strict=True):
        old.replace_all_uses_with(new)
    op.detach()
    wrapper.then.add_ops([op, kernel.YieldOp(*op.results)])
    with b.at(InsertPoint.at_end(wrapper.otherwise)):
        b.insert(kernel.YieldOp(*zeros(b, op.results)))
    return wrapper


def rebuild_loop(
    loop: kernel.LoopLikeOp, extra: Sequence[SSAValue], *, counted: bool = True
) -> kernel.LoopLikeOp:
    """Replace a loop by one that carries more values, last. The caller mends its jumps."""
    initial, (body,) = [*loop.initial, *extra], take_blocks(loop)
    for value in extra:
        body.insert_arg(value.type, len(body.args))
    new: kernel.LoopLikeOp
    if counted and isinstance(loop, kernel.ForOp):
        new = kernel.ForOp(loop.lower, loop.upper, initial, body)
    else:
        lower = [loop.lower] if isinstance(loop, kernel.ForOp) else []
        new = kernel.LoopOp([*lower, *initial], body)
    Builder.before(loop).insert(new)
    first = len(new.results) - len(initial)
    replace(loop, *new.results[first : first + len(loop.results)])
    return new


def uncount(loop: kernel.LoopLikeOp) -> kernel.LoopLikeOp:
    """Turn a `for` into a `loop` that carries its counter first, and breaks at the top."""
    if not isinstance(loop, kernel.ForOp):
        return loop
    jumps, counter, upper = kernel.jumps_of(loop), loop.counter, loop.upper
    new = rebuild_loop(loop, (), counted=False)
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
    new = rebuild_loop(loop, [no])
    for jump in jumps:
        jump.operands = [*jump.operands, no]
    for op in returns:
        Builder.before(op).insert(kernel.BreakOp(*new.carried[:-1], yes))
        replace(op)
    with b.at(InsertPoint.after(new)):
        b.exit_if(new.results[-1], hoisted := kernel.ReturnOp())
    return [hoisted]
