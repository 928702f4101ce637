"""The typing and lowering of expressions that touch no buffer. Operators follow their table."""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel, program
from vyre.dialects.attributes import IdKind
from vyre.dialects.kernel import OPERATOR_OPS
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program.expressions import LOGICAL_OPERATORS, WRAPPING_OPERATORS, is_literal_zero
from vyre.dialects.program.opaque import objection_to
from vyre.dialects.scalars import SUBGROUP_SIZE, U32, Scalar
from vyre.passes.lower import casts
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import NARROWING, UNSUPPORTED, AlreadyReported, Fault
from vyre.passes.lower.types import Typed, data_type, typed

_SHIFTS = ("shl", "shr", "rotate_left", "rotate_right")


def _emit(cx: Lowering, op: Operation) -> Typed:
    return typed(cx.b.insert(op).results[0])


def _literal(cx: Lowering, op: program.LiteralOp) -> Typed:
    bits = op.scalar.canonical(op.bits.data, flush=kernel.flushes(cx.graph.root.op))
    return _emit(cx, kernel.ConstantOp(bits, op.scalar))


def _variable(cx: Lowering, op: program.VarOp) -> Typed:
    if (value := cx.variable(op.variable.data).value) is None:
        raise AlreadyReported
    return value


def _select(cx: Lowering, condition: Typed, first: Typed, second: Typed) -> Typed:
    if first.type.key != second.type.key:
        raise Fault("V029", f"the arms of `select` are {first.type} and {second.type}")
    test = casts.truth(cx.b, condition, "`select`")
    if first.is_foreign:
        arms = (Block([kernel.YieldOp(*x.words).at(cx.b.location)]) for x in (first, second))
        return _emit(cx, kernel.IfOp(test, first.type.words, *arms))
    pairs = zip(first.words, second.words, strict=True)
    words = [cx.b.insert(OPERATOR_OPS["select"](test, *pair)).result for pair in pairs]
    return Typed(first.type, tuple(words))


def _apply(cx: Lowering, op: program.ApplyOp) -> Typed:
    name = op.operator.data
    if isinstance(name, int):
        raise Fault(UNSUPPORTED, f"the operator 0x{name:X} is an extension")
    if name in ("div", "rem") and is_literal_zero(op.operands[1]):
        cx.report(op, Fault("V044", "the divisor is a literal zero"))
    values, user = [cx.value(operand) for operand in op.operands], f"`{name}`"
    if name == "select":
        return _select(cx, *values)
    if name in LOGICAL_OPERATORS:
        tests = [casts.condition(cx.b, value, user) for value in values]
        return _emit(cx, OPERATOR_OPS[LOGICAL_OPERATORS[name]](*tests))
    if name in WRAPPING_OPERATORS and not values[0].type.is_integer:
        raise Fault("E-TYPE", f"{user} takes integers, not {values[0].type}")
    if (operator := OPERATOR_OPS.get(WRAPPING_OPERATORS.get(name, name))) is None:
        fix = "use `subgroup_ballot`, `subgroup_shuffle` or `subgroup_reduce`."
        raise Fault("E-TYPE", f"{user} is not valid as an operator", fix)
    operands = [value.number(user) for value in values]
    if name in _SHIFTS and values[0].type.is_integer and values[1].type.scalar is U32:
        operands[1] = cx.b[operands[1]].to(Scalar.of(operands[0])).ssa
    try:
        return _emit(cx, operator(*operands))
    except TypeError:
        raise _mistyped(operator.OPERATOR.name, user, values) from None


def _mistyped(name: str, user: str, values: list[Typed]) -> Fault:
    *others, last = (scalar.name for scalar in OPERATORS[name].types)
    accepted = f"{', '.join(others)} or {last}" if others else last
    if len(values) > 1 and others:
        accepted = f"operands of one type ({accepted})"
    if leading := OPERATORS[name].leading:
        accepted = " and ".join([*map(str, leading), last])
    found = " and ".join(value.type.name for value in values)
    return Fault("V028" if name == "fma" else "E-TYPE", f"{user} takes {accepted}, not {found}")


def _cast(cx: Lowering, op: program.CastOp) -> Typed:
    value, target = cx.value(op.value), data_type(op.target.data)
    if value.type.is_integer and target.is_integer and target.bits < value.type.bits:
        cx.report(op, Fault(NARROWING, f"the cast from {value.type} to {target} drops bits"))
    return casts.cast(cx.b, value, target)


def _bitcast(cx: Lowering, op: program.BitcastOp) -> Typed:
    return casts.bitcast(cx.b, cx.value(op.value), data_type(op.target.data))


def _id(cx: Lowering, op: program.IdOp) -> Typed:
    if op.axis.data > 2:
        raise Fault("E-AXIS", f"there is no axis {op.axis.data}")
    return _emit(cx, kernel.IdOp(op.kind.data, op.axis.data))


def _subgroup_id(cx: Lowering, op: program.SubgroupIdOp) -> Typed:
    return typed((cx.b.id(IdKind.LINEAR) & SUBGROUP_SIZE - 1).ssa)


def _subgroup_size(cx: Lowering, op: program.SubgroupSizeOp) -> Typed:
    return typed(cx.b.constant(SUBGROUP_SIZE).ssa)


def _ballot(cx: Lowering, op: program.BallotOp) -> Typed:
    return _emit(cx, kernel.BallotOp(casts.truth(cx.b, cx.value(op.condition), "a ballot")))


def _bits(value: Typed, user: str) -> tuple[SSAValue, ...]:
    """The words of a value of any type but a foreign one."""
    return (value.number(user),) if value.is_foreign else value.words


def _shuffle(cx: Lowering, op: program.ShuffleOp) -> Typed:
    value, lane = cx.value(op.value), casts.index(cx.b, cx.value(op.lane), "a shuffle's lane")
    words = [cx.b.insert(kernel.ShuffleOp(x, lane)).result for x in _bits(value, "a shuffle")]
    return Typed(value.type, tuple(words))


def _reduce(cx: Lowering, op: program.ReduceOp) -> Typed:
    value, reduction = cx.value(op.value), op.reduction.data
    number = value.number("a reduction")
    if (scalar := Scalar.of(number)) not in OPERATORS[reduction].types:
        code = "V047" if scalar.is_float else "E-TYPE"
        raise Fault(code, f"a subgroup cannot reduce {value.type} by `{reduction}`")
    return _emit(cx, kernel.ReduceOp(reduction, number))


def _assume_uniform(cx: Lowering, op: program.AssumeUniformOp) -> Typed:
    value, scope = cx.value(op.value), op.scope.data
    bits = _bits(value, "`assume_uniform`")
    words = [cx.b.insert(kernel.AssumeUniformOp(scope, word)).result for word in bits]
    return Typed(value.type, tuple(words))


def _opaque(cx: Lowering, op: program.OpaqueExpressionOp | program.OpaqueStatementOp) -> None:
    code, what = ("V030", "expression") if op.results else ("V031", "statement")
    if (objection := objection_to(op.kind.data, op.payload.data)) is not None:
        raise Fault(code, objection)
    raise Fault(UNSUPPORTED, f"the opaque {what} {op.kind.data!r} has no meaning to run")


HANDLERS: dict[type, Handler] = {
    program.LiteralOp: _literal,
    program.VarOp: _variable,
    program.ApplyOp: _apply,
    program.CastOp: _cast,
    program.BitcastOp: _bitcast,
    program.IdOp: _id,
    program.SubgroupIdOp: _subgroup_id,
    program.SubgroupSizeOp: _subgroup_size,
    program.BallotOp: _ballot,
    program.ShuffleOp: _shuffle,
    program.ReduceOp: _reduce,
    program.AssumeUniformOp: _assume_uniform,
    program.OpaqueExpressionOp: _opaque,
    program.OpaqueStatementOp: _opaque,
}
