"""Control-flow joins in SSA: the results of an `if`, and loop-carried values.

Only a variable that an arm or a body assigns passes through. A variable with no value on one path
is one that the path never reads, such as a function's result before its `leave`, and is zero.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.scalars import U32, DataType, Scalar
from vyre.passes.lower.context import Loop, Lowering
from vyre.passes.lower.error_codes import Fault
from vyre.passes.lower.types import Typed
from vyre.passes.lower.variables import Kind, Variable, name_words


@dataclass
class Arm:
    """One side of a branch, lowered."""

    block: Block = field(default_factory=Block)
    changes: dict[Variable, Typed | None] = field(default_factory=dict)
    ended: bool = False


@contextmanager
def arm(cx: Lowering) -> Iterator[Arm]:
    """Lower into a new block, and then return to the state before it."""
    location = cx.b.location
    with cx.variables.arm() as changes:
        lowered = Arm(changes=changes)
        with cx.b.at(InsertPoint.at_end(lowered.block)):
            yield lowered
    lowered.ended, cx.ended, cx.b.location = cx.ended, False, location


def zero(cx: Lowering, type: DataType) -> Typed:
    """A value for a path that does not read it. A foreign type has no zero, but a placeholder."""
    if isinstance(type.key, Attribute):
        cx.placeholders.append(cx.b.insert(UnrealizedConversionCastOp.get([], type.words)))
        return Typed(type, tuple(cx.placeholders[-1].results))
    return Typed(type, tuple(cx.b.constant(0, Scalar.of(word)).ssa for word in type.words))


def _words(values: Iterable[Typed]) -> list[SSAValue]:
    return [word for value in values for word in value.words]


def _unpack(variable: Variable, type: DataType, words: Iterator[SSAValue]) -> Typed:
    value = Typed(type, tuple(next(words) for _ in type.words))
    name_words(value, variable.name)
    return value


def _same_copy(
    cx: Lowering, op: Operation, variable: Variable, values: Sequence[Typed | None]
) -> bool:
    """Whether the paths agree on what is pending, if the variable is an async tag."""
    if variable.kind is Kind.TAG and len({value and value.type.key for value in values}) > 1:
        message = f"the paths that meet here disagree about the copy {variable.name!r}"
        cx.report(op, Fault("E-ASYNC-TAG", message))
        return False
    return True


def branch(
    cx: Lowering, op: Operation, condition: SSAValue, arms: Sequence[Arm], *, last: bool = False
) -> None:
    """Insert the `if` of two arms. After the `last` of a function, its locals are not needed."""
    then, otherwise = arms
    if then.ended and otherwise.ended:
        # The block needs a terminator, and the second arm has one.
        branch(cx, op, condition, [then, Arm()])
        cx.b.point.block.add_ops(map(otherwise.block.detach_op, list(otherwise.block.ops)))
        cx.ended = True
        return
    live = [side for side in arms if not side.ended]
    merged: dict[Variable, DataType] = {}
    for variable in {variable: None for side in live for variable in side.changes}:
        values = [side.changes.get(variable, variable.value) for side in live]
        known = next((value for value in values if value is not None), None)
        if not _same_copy(cx, op, variable, values) or known is None:
            cx.variables.assign(variable, None)
        elif not (last and variable.kind is Kind.LOCAL):
            merged[variable] = known.type
    for side in live:
        with cx.b.at(InsertPoint.at_end(side.block)):
            yielded = [side.changes.get(v, v.value) or zero(cx, t) for v, t in merged.items()]
            cx.b.insert(kernel.YieldOp(*_words(yielded)))
    types = [word for type in merged.values() for word in type.words]
    results = iter(cx.b.insert(kernel.IfOp(condition, types, then.block, otherwise.block)).results)
    for variable, type in merged.items():
        cx.variables.assign(variable, _unpack(variable, type, results))


def enter_loop(
    cx: Lowering, op: Operation, counters: Sequence[Attribute], *, flags_leaving: bool
) -> tuple[Loop, Block]:
    """A loop, and its empty body, which has an argument for each variable that it assigns."""
    names = cx.frame.names
    variables = [names[key] for key in cx.effects[op].assigned if key in names]
    loop = Loop([(v, v.value) for v in variables if v.kind is not Kind.COUNTER], flags_leaving)
    types = [word for _, value in loop.carried if value for word in value.type.words]
    body = Block(arg_types=[*counters, *types])
    arguments = iter(body.args[len(counters) :])
    for variable, value in loop.carried:
        cx.variables.assign(variable, value and _unpack(variable, value.type, arguments))
    return loop, body


def jump(
    cx: Lowering,
    op: Operation,
    terminator: type[kernel.BreakOp | kernel.ContinueOp],
    results: dict[Variable, Typed] | None = None,
) -> None:
    """End the block with a jump of the innermost loop. A `leave` adds its `results`."""
    loop = cx.frame.loop
    assert loop is not None
    values = []
    for variable, before in loop.carried:
        agrees = _same_copy(cx, op, variable, [before, variable.value])
        if before is not None:
            values.append(variable.value if agrees and variable.value else before)
    cx.end(lowered := terminator(*_words(values)))
    loop.jumps.append((lowered, results or {}))


def _carry_wide_counter(cx: Lowering, loop: Loop, body: Block, upper: SSAValue) -> None:
    """A `for` counts in 32 bits, so a wider counter is the first carried value of a `loop`."""
    counter = cx.b[body.args[0]]
    with cx.b.at(InsertPoint.at_start(body)):
        cx.b.break_if(counter >= cx.b[upper], *body.args)
        following = counter + 1
    for lowered, _ in loop.jumps:
        passed = following if type(lowered) is kernel.ContinueOp else counter
        lowered.operands = [passed.ssa, *lowered.operands]


def close_loop(
    cx: Lowering, loop: Loop, body: Block, bounds: Sequence[SSAValue]
) -> dict[Variable, Typed]:
    """Insert the loop, a counted one if it has bounds. Gives the results of the `leave`s in it."""
    types = {v: value.type for _, results in loop.jumps for v, value in results.items()}
    unset = {variable: zero(cx, type) for variable, type in types.items()}
    if unset:
        for word in _words(unset.values()):
            body.insert_arg(word.type, len(body.args))
        for lowered, results in loop.jumps:
            lowered.operands = [*lowered.operands, *_words((unset | results).values())]
    initial = _words([*(value for _, value in loop.carried if value), *unset.values()])
    if not bounds:
        words = iter(cx.b.insert(kernel.LoopOp(initial, body)).results)
    elif bounds[0].type == U32.type:
        words = iter(cx.b.insert(kernel.ForOp(bounds[0], bounds[1], initial, body)).results)
    else:
        _carry_wide_counter(cx, loop, body, bounds[1])
        words = iter(cx.b.insert(kernel.LoopOp([bounds[0], *initial], body)).results[1:])
    for variable, value in loop.carried:
        cx.variables.assign(variable, value and _unpack(variable, value.type, words))
    return {variable: _unpack(variable, type, words) for variable, type in types.items()}
