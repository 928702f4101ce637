"""Lists of statements, variables and control flow.

Every statement has a counterpart in `vyre.kernel` except `leave`, which must skip the rest of an
inlined function. It sets the function's results, and then:

- where nothing follows it, that is all;
- in `if c { leave }; rest`, the rest moves into the other arm, so that nothing follows it;
- in a loop it is a `break` that carries the results out;
- anywhere else it sets a flag, and what follows stands under `if not left`.

No loop is ever added, and the flag varies between threads only if the decision to leave does, so
barriers and subgroup ops stay exactly as uniform as their author wrote them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel, program
from vyre.dialects.program.limits import MAX_TOTAL_NESTING
from vyre.dialects.scalars import BOOL, U32
from vyre.passes.lower import casts
from vyre.passes.lower.async_copies import require_landed
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault
from vyre.passes.lower.joins import Arm, arm, branch, close_loop, enter_loop, jump
from vyre.passes.lower.prepass import is_endless
from vyre.passes.lower.types import Typed, typed
from vyre.passes.lower.variables import Kind, Variable, name_words

_DEEPEST_MOVE = 24
"""Past this nesting, a chain of `if c { leave }` goes on with a flag, which does not nest."""
_REMATERIALIZED = (program.LiteralOp, program.IdOp)
"""Lowered again after an `if not left`, since as its results they would be opaque."""


@contextmanager
def _scope(cx: Lowering) -> Iterator[None]:
    frame = cx.frame
    outer, frame.scope = frame.scope, {}
    yield
    for name in frame.scope:
        del frame.names[name]
    frame.scope = outer


def lower_block(cx: Lowering, block: Block, last: bool = False) -> None:
    """Lower a block as a scope. `last` says that nothing of the function comes after it."""
    if not block.is_empty:
        with _scope(cx):
            lower_ops(cx, list(block.ops), last)


def lower_ops(cx: Lowering, ops: Sequence[Operation], last: bool = False) -> None:
    """Lower statements in the current scope. Those that cannot be reached are only checked."""
    if ops and cx.depth >= MAX_TOTAL_NESTING:
        message = f"statements nest more than {MAX_TOTAL_NESTING} deep, once calls are inlined"
        cx.report(ops[0], Fault("V018", message))
        return
    frame, point, ended = cx.frame, cx.b.point, False
    may_leave = frame.left is not None and frame.loop is None and frame.callee.survey.leaves
    cx.depth += 1
    for position, op in enumerate(ops):
        if cx.ended:
            ended, cx.ended, cx.b.point = True, False, InsertPoint.at_end(cx.unreachable)
        if may_leave and cx.effects.leaves(op):
            _lower_leaving(cx, op, ops[position + 1 :], last)
            break
        cx.run(op)
    cx.depth -= 1
    cx.b.point = point
    cx.ended |= ended


def _lower_leaving(cx: Lowering, op: Operation, rest: Sequence[Operation], last: bool) -> None:
    """Lower a statement outside loops that may leave the function, and the rest of its list."""
    if not rest or not cx.effects.completes(op):
        cx.run(op, last)
    elif last and type(op) is program.IfOp and _takes_rest(cx, op):
        cx.run(op, last, rest)
    else:
        cx.run(op)
        start = 0
        for end, inner in enumerate(rest, 1):
            is_final = end == len(rest) or not cx.effects.completes(inner)
            if is_final or cx.effects.leaves(inner):
                goes_on = _lower_unless_left(cx, op, rest[start:end], is_final, last and is_final)
                if is_final or not goes_on:
                    break
                start = end


def _declares(block: Block) -> bool:
    return any(type(op) is program.LetOp for op in block.ops)


def _takes_rest(cx: Lowering, op: program.IfOp) -> bool:
    """Whether only one arm goes on, and what follows the `if` can be appended to it."""
    block, *others = (block for block in (op.then, op.otherwise) if cx.effects[block].completes)
    tangled = cx.effects[block].leaves and _declares(block)
    return not others and not tangled and cx.depth < _DEEPEST_MOVE


def _lower_unless_left(
    cx: Lowering, op: Operation, ops: Sequence[Operation], is_final: bool, last: bool
) -> bool:
    """Lower a run of ops for the threads that have not left. Gives whether any gets past them."""
    frame = cx.frame
    assert frame.left is not None
    if frame.left.value is None or cx.ended:
        lower_ops(cx, ops, last)
        return not cx.ended
    cx.b.location = op.location
    staying = ~cx.b[frame.left.value.words[0]]
    with arm(cx) as guarded:
        lower_ops(cx, ops, last)
        needed = [] if is_final else _used_later(ops)
        exported = {} if is_final else _export(cx, ops, needed, guarded.block)
    branch(cx, op, staying.ssa, [guarded, Arm()], last=last)
    frame.values.update({x: v.value for x, v in exported.items() if v.value is not None})
    for value in needed:
        if type(value.op) in _REMATERIALIZED:
            cx.run(value.op)
    return not guarded.ended


def _used_later(ops: Sequence[Operation]) -> list[OpResult]:
    inside = {inner for op in ops for inner in op.walk()}
    results = (result for op in ops for result in op.results)
    return [x for x in results if any(use.operation not in inside for use in x.uses)]


def _export(
    cx: Lowering, ops: Sequence[Operation], needed: Sequence[OpResult], block: Block
) -> dict[SSAValue, Variable]:
    """Let the variables of `ops`, and the needed values that `block` computes, outlive it."""
    frame = cx.frame
    exported: dict[SSAValue, Variable] = {
        result: cx.variables.create("", Kind.LOCAL, value)
        for result in needed
        if type(value := frame.values.get(result)) is Typed
        and type(result.op) not in _REMATERIALIZED
        and any(word.owner.parent is block for word in value.words)
    }
    names = {op.variable.data: None for op in ops if type(op) is program.LetOp}
    declared = [frame.scope[name] for name in names if name in frame.scope]
    for variable in (*declared, *exported.values()):
        cx.variables.export(variable)
    return exported


def _let(cx: Lowering, op: program.LetOp) -> None:
    name, value = op.variable.data, None
    try:
        name_words(value := cx.value(op.value), name)
    finally:
        cx.declare(op, name, value, Kind.LOCAL)


def _assign(cx: Lowering, op: program.AssignOp) -> None:
    variable = cx.variable(op.variable.data)
    if variable.kind is Kind.COUNTER:
        raise Fault("V011", f"the loop variable {variable.name!r} cannot be assigned")
    value = cx.value(op.value)
    if variable.type is not None:
        if value.type.key != variable.type.key:
            message = f"{variable.name!r} is {variable.type}, and the value is {value.type}"
            raise Fault("V045", message)
        name_words(value, variable.name)
        cx.variables.assign(variable, value)


def _test(cx: Lowering, op: Operation, user: str) -> SSAValue:
    """The condition of a statement; a stand-in if it is at fault, so that the body is checked."""
    with cx.checking(op):
        return casts.condition(cx.b, cx.value(op.operands[0]), user)
    return cx.b.constant(False, BOOL).ssa


def _if(cx: Lowering, op: program.IfOp, last: bool = False, rest: Sequence[Operation] = ()) -> None:
    condition, arms = _test(cx, op, "`if`"), []
    for block in (op.then, op.otherwise):
        with arm(cx) as side:
            if not rest or not cx.effects[block].completes:
                lower_block(cx, block, last)
            elif _declares(block):
                lower_block(cx, block)
                lower_ops(cx, rest, last)
            else:
                lower_ops(cx, [*block.ops, *rest], last)
        arms.append(side)
    branch(cx, op, condition, arms, last=last)


def _bounds(cx: Lowering, op: program.ForOp) -> list[SSAValue]:
    with cx.checking(op):
        values = [cx.value(operand) for operand in op.operands]
        wanted = "u64" if all(value.type.key == "u64" for value in values) else "u32"
        if wrong := [value.type for value in values if value.type.key != wanted]:
            raise Fault("E-TYPE", f"a loop's bounds are u32, not {wrong[0]}")
        return [value.words[0] for value in values]
    return [cx.b.constant(0).ssa] * 2


def _loop(cx: Lowering, op: program.ForOp | program.WhileOp, last: bool = False) -> None:
    frame, outer = cx.frame, cx.frame.loop
    bounds = _bounds(cx, op) if type(op) is program.ForOp else []
    loop, body = enter_loop(cx, op, [x.type for x in bounds[:1]], flags_leaving=not last)
    frame.loop = loop
    with cx.b.at(InsertPoint.at_end(body)), _scope(cx):
        if isinstance(op, program.ForOp):
            name_words(counter := typed(body.args[0]), op.variable.data)
            cx.declare(op, op.variable.data, counter, Kind.COUNTER)
        else:
            lower_block(cx, op.test)
        lower_block(cx, op.body)
        cx.b.location = op.location
        if not cx.ended:
            jump(cx, op, kernel.ContinueOp)
    frame.loop, cx.ended = outer, False
    results = close_loop(cx, loop, body, bounds)
    if results and outer is not None:
        assert frame.left is not None
        left = results.pop(frame.left).words[0]
        with arm(cx) as leaving:
            _exit(cx, op, results, last=False)
        branch(cx, op, left, [leaving, Arm()])
    else:
        for variable, value in results.items():
            cx.variables.assign(variable, value)


def _condition(cx: Lowering, op: program.ConditionOp) -> None:
    loop = op.parent_op()
    assert isinstance(loop, program.WhileOp)
    cx.b.location = loop.location
    holds = _test(cx, op, "`while`")
    if not is_endless(loop):
        fails = ~cx.b[holds]
        with arm(cx) as leaving:
            jump(cx, loop, kernel.BreakOp)
        branch(cx, loop, fails.ssa, [leaving, Arm()])


def _scoped(cx: Lowering, op: program.BlockOp | program.RegionOp, last: bool = False) -> None:
    lower_block(cx, op.body, last)


def _jump(cx: Lowering, op: program.BreakOp | program.ContinueOp) -> None:
    is_break = type(op) is program.BreakOp
    if cx.frame.loop is None:
        raise Fault("E-JUMP", f"`{'break' if is_break else 'continue'}` stands outside a loop")
    jump(cx, op, kernel.BreakOp if is_break else kernel.ContinueOp)


def _exit(cx: Lowering, op: Operation, results: dict[Variable, Typed], last: bool) -> None:
    frame = cx.frame
    assert frame.left is not None
    needs_flag = not last if frame.loop is None else frame.loop.flags_leaving
    if needs_flag:
        results[frame.left] = typed(cx.b.constant(True, BOOL).ssa)
    if frame.loop is not None:
        jump(cx, op, kernel.BreakOp, results)
    else:
        for variable, value in results.items():
            cx.variables.assign(variable, value)


def _leave(cx: Lowering, op: program.LeaveOp, last: bool = False) -> None:
    frame = cx.frame
    if frame.left is None:
        raise Fault("E-JUMP", "`leave` stands outside a function")
    if frame.results and len(op.operands) != len(frame.results):
        message = f"this gives {len(op.operands)} results, and the call takes {len(frame.results)}"
        raise Fault("E-CALL", message)
    require_landed(cx, op, whole_thread=False)
    results = dict(zip(frame.results, map(cx.value, op.operands), strict=False))
    for variable, value in results.items():
        variable.type = variable.type or value.type
        if value.type.key != variable.type.key:
            message = f"this result is {value.type}, and an earlier `leave` gave {variable.type}"
            raise Fault("E-TYPE", message)
    _exit(cx, op, results, last)


def _return(cx: Lowering, op: program.ReturnOp) -> None:
    if op.next_op is not None:
        cx.report(op, Fault("E-UNREACHABLE", "statements follow this `return` in its list"))
    require_landed(cx, op, whole_thread=True)
    cx.end(kernel.ReturnOp())


def _trap(cx: Lowering, op: program.TrapOp) -> None:
    address = cx.b[cx.value(op.address).number("a trap's address")].to(U32)
    cx.end(kernel.TrapOp(op.tag.data, address.ssa))


def _print(cx: Lowering, op: program.PrintOp) -> None:
    values = [cx.value(operand).number("`print`") for operand in op.operands]
    cx.b.insert(kernel.PrintOp(op.template.data, values))


def _check_index(cx: Lowering, op: program.CheckIndexOp) -> None:
    index = cx.b[casts.index(cx.b, cx.value(op.index), "an index")]
    if cx.check_lists:
        with cx.b.at(InsertPoint.at_start(cx.body)):
            stand_in = kernel.AllocOp(op.label.data, kernel.ELEMENTS["u8"], op.count.data)
            cx.b.insert(stand_in)
        cx.b.load(stand_in.result, index, index >= op.count.data)


def _resume(cx: Lowering, op: program.ResumeOp) -> None:
    message = f"`resume` {op.tag.data!r} needs a host that replays the launch"
    raise Fault(UNSUPPORTED, message, "remove it; catch `vyre.TrapError` and launch again.")


HANDLERS: dict[type, Handler] = {
    program.LetOp: _let,
    program.AssignOp: _assign,
    program.IfOp: _if,
    program.ForOp: _loop,
    program.WhileOp: _loop,
    program.ConditionOp: _condition,
    program.BlockOp: _scoped,
    program.RegionOp: _scoped,
    program.BreakOp: _jump,
    program.ContinueOp: _jump,
    program.LeaveOp: _leave,
    program.ReturnOp: _return,
    program.TrapOp: _trap,
    program.PrintOp: _print,
    program.CheckIndexOp: _check_index,
    program.ResumeOp: _resume,
}
