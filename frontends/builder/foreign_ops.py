"""Adding the typed ops of other dialects to a program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from vyre.common.errors import VyreError
from vyre.dialects import program
from vyre.dialects.kernel.traits import Convergent
from vyre.dialects.kernel.types import BufferType, Layout, Space
from vyre.dialects.program import Access
from vyre.dialects.program.expressions import may_write
from vyre.dialects.scalars import BY_TYPE
from vyre.frontends.builder.arithmetic import nominal_type
from vyre.frontends.builder.emitter import current, emit, emit_once, refusal
from vyre.frontends.builder.foreign_values import ForeignValue, RuntimeValue
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.values import Value, as_value, describe, is_number, static

_SPACES: dict[Access | None, Space] = {
    Access.WORKGROUP: Space.WORKGROUP,
    Access.PRIVATE: Space.PRIVATE,
}
_FIX = "give the op's class and then its operands; cast a number to the type that the op takes."


def emit_op(build: Callable[..., Operation], /, *operands: Any, **keywords: Any) -> Any:
    """Add an op of any dialect, and give its result: None, a value, or a tuple of them.

    `build`, an op's class or a function of the host, is called at translation. It gets a typed SSA
    value for each number, buffer and foreign value among the operands, and all else as it is.
    """
    buffers: dict[SSAValue, Buffer[Any]] = {}

    def typed(thing: Any) -> Any:
        if isinstance(thing, tuple | list):
            return list(map(typed, thing))
        if isinstance(thing, Buffer):
            buffers[value := typed_buffer(thing)] = thing
            return value
        if isinstance(thing, ForeignValue):
            return thing.typed()
        return _typed_number(as_value(thing)) if is_number(thing) else thing

    arguments = typed(operands)
    for name, thing in keywords.items():
        thing = static(thing)
        keywords[name] = typed(thing) if isinstance(thing, RuntimeValue | Buffer) else thing
    try:
        op = build(*arguments, **keywords)
    except VyreError:
        raise
    except Exception as error:
        raise refusal(f"the op cannot be built: {type(error).__name__}: {error}", _FIX) from None
    results = add_op(op)
    for value, buffer in buffers.items():
        buffer.note_read()
        buffer.written |= may_write(op, value)
    return results


def add_op(op: object) -> Any:
    """Append an op that has been built, and give its typed results as `emit_op` does."""
    if not isinstance(op, Operation) or op.parent is not None:
        raise refusal(f"a new op is needed here, not {describe(op)}", _FIX)
    emit(op)
    if program.is_program_op(op):
        return None
    try:
        op.verify()
    except DiagnosticException as error:
        raise refusal(f"`{op.name}` is invalid: {error}", _FIX, "E-INVALID-IR") from None
    emitter = current()
    emitter.uses_workgroup |= any(inner.has_trait(Convergent) for inner in op.walk())
    results = tuple(map(_value_of, op.results))
    return results[0] if len(results) == 1 else results or None


def _typed_number(value: Value) -> SSAValue:
    """A number as an operand of a foreign op. An untyped integer takes its nominal type."""
    if value.scalar.is_integer:
        value = value.to(nominal_type([value]))
    return value.typed()


def typed_buffer(buffer: Buffer[Any]) -> SSAValue:
    space = _SPACES.get(buffer.access, Space.READ_WRITE)
    layout = Layout(buffer.element.type.unit, space, buffer.options.get("count", 0))
    return emit_once(
        program.TypedOp, emit_once(program.BufferRefOp, buffer.name), BufferType(layout)
    )


def _value_of(result: SSAValue) -> RuntimeValue:
    if (scalar := BY_TYPE.get(result.type)) is None:
        return ForeignValue(result, result.type)
    return Value(emit(program.UntypedOp(result)).result, scalar)
