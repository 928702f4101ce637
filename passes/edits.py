"""The edits of lowered IR that several passes make."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue, Use
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.kernel.builder import Input
from vyre.dialects.operators import select
from vyre.dialects.scalars import BY_TYPE
from vyre.passes.base import OpT


def erase(op: Operation) -> None:
    """Remove an op whose results have no use left."""
    op.detach()
    op.drop_all_references()


def replace(op: Operation, *values: SSAValue | kernel.Value) -> None:
    """Remove an op, and give its users these values in place of its results."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value if isinstance(value, SSAValue) else value.ssa)
    erase(op)


def redirect(uses: Iterable[Use], value: SSAValue) -> None:
    """Point these uses at a value. List them first, if the value is computed from the old one."""
    for use in uses:
        use.operation.operands[use.index] = value


def move_before(ops: Iterable[Operation], anchor: Operation) -> None:
    assert anchor.parent is not None
    for op in list(ops):
        op.detach()
        anchor.parent.insert_op_before(op, anchor)


def zeros(b: kernel.Builder, like: Iterable[SSAValue]) -> list[SSAValue]:
    """A zero of each value's type. A foreign type has none, and gets a cast from nothing."""
    return [
        b.ssa(0, BY_TYPE[x.type])
        if x.type in BY_TYPE
        else b.insert(UnrealizedConversionCastOp.get([], [x.type])).results[0]
        for x in like
    ]


def choose(b: kernel.Builder, condition: SSAValue, x: SSAValue, y: SSAValue) -> SSAValue:
    """One of two values: a `select`, or for a foreign type a branch."""
    if x.type in BY_TYPE:
        return select(b[condition], b[x], b[y]).ssa
    return b.if_(condition, lambda: [x], lambda: [y])[0].ssa


def allocate(function: kernel.FuncOp, label: str, count: int, *, zeroed: bool = True) -> SSAValue:
    """Allocate `count` u32 words of workgroup memory, at the start of the function."""
    op = kernel.AllocOp(label, kernel.ELEMENTS["u32"], count, uninitialized=not zeroed)
    op.result.name_hint = label
    return kernel.Builder.at_start(function).insert(op).result


# Accesses.


def set_mask(access: kernel.AccessOp, mask: SSAValue | None) -> None:
    access.operands = [*access.operands[:2], *access.data, *([] if mask is None else [mask])]


def masked(access: kernel.AccessOp, condition: kernel.Value) -> kernel.Value:
    """Whether the condition and the access's own mask both hold."""
    return condition if access.mask is None else condition & condition.builder[access.mask]


def speculate(load: kernel.AccessOp) -> None:
    """Prepare a load to run where it would not have, by dropping what was proven of its index.

    That may have held only where the load ran: that the index is in bounds, and that it is a
    `no_wrap` sum. PTX tests such a sum in 32 bits and adds it to the address in 64.
    """
    load.in_bounds = None
    if isinstance(index := load.index.owner, kernel.OPERATOR_OPS["add"]):
        index.no_wrap = None


def retry_exchange(
    first: kernel.Value,
    buffer: SSAValue,
    index: Input,
    update: Callable[[kernel.Value], kernel.Value],
    mask: SSAValue | None = None,
    *,
    in_bounds: bool,
    only_if_changed: bool = False,
) -> kernel.Value:
    """Update an element by a compare-exchange loop, and give its old value. `first` guesses it."""
    b = first.builder

    def attempt(expected: kernel.Value) -> list[kernel.Value]:
        new = update(expected)
        if only_if_changed:
            b.break_if(new == expected, expected)
        seen = b.compare_exchange(buffer, index, expected, new, mask, in_bounds=in_bounds)
        b.break_if(seen == expected, seen)
        return [seen]

    return b.loop(attempt, [first])[0]


# Branches and loops.


def enclose(b: kernel.Builder, ops: Sequence[Operation], condition: SSAValue) -> kernel.IfOp:
    """Move ops into a new branch. Where it is not taken, later users of their results see zeros."""
    arm, otherwise = Block(), Block()
    for op in ops:
        op.detach()
        arm.add_op(op)
    escaping = {
        result: uses
        for op in ops
        for result in op.results
        if (uses := [use for use in result.uses if not arm.is_ancestor(use.operation)])
    }
    if not isinstance(arm.last_op, kernel.TerminatorOp):
        arm.add_op(kernel.YieldOp(*escaping))
    with b.at(InsertPoint.at_end(otherwise)):
        b.insert(kernel.YieldOp(*zeros(b, escaping)))
    branch = b.insert(kernel.IfOp(condition, [value.type for value in escaping], arm, otherwise))
    for uses, result in zip(escaping.values(), branch.results, strict=True):
        redirect(uses, result)
    return branch


def run_only_if(op: Operation, condition: SSAValue) -> kernel.IfOp:
    """Move one op into a new branch, in its place."""
    return enclose(kernel.Builder.after(op), [op], condition)


def reshape(op: OpT, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> OpT:
    """Move the regions of a branch or loop to a new op before it, with these operands and types."""
    regions = [op.detach_region(0) for _ in op.regions]
    new = op.create(
        operands=operands, result_types=types, attributes=op.attributes, regions=regions
    )
    return kernel.Builder.before(op).insert(new)


def keep_arguments(region: Region, kept: Sequence[SSAValue]) -> None:
    """Give a region a block with only these arguments. Erasing the others would be quadratic."""
    old, new = region.detach_block(0), Block(arg_types=[argument.type for argument in kept])
    for argument, successor in zip(kept, new.args, strict=True):
        argument.replace_all_uses_with(successor)
    for op in old.ops:
        new.add_op(old.detach_op(op))
    region.add_block(new)


def add_results(op: OpT, types: Sequence[Attribute], initial: Sequence[SSAValue] = ()) -> OpT:
    """Replace a branch or loop with one that has more results, and a loop more initial values.

    The caller adds the arguments of a loop's body, and the operands of the jumps.
    """
    new = reshape(op, [*op.operands, *initial], [*op.result_types, *types])
    replace(op, *new.results[: len(op.results)])
    return new


def carry_more(loop: kernel.LoopLikeOp, initial: Sequence[SSAValue]) -> kernel.LoopLikeOp:
    """Replace a loop with one that carries more values, last. The caller extends its jumps."""
    for value in initial:
        loop.body.insert_arg(value.type, len(loop.body.args))
    return add_results(loop, [value.type for value in initial], initial)
