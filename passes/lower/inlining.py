"""A call, lowered as its callee's body in a frame of its own, with this call's types."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.dialects import program
from vyre.dialects.program import Access
from vyre.dialects.scalars import TYPES, DataType
from vyre.passes.base import walk
from vyre.passes.lower.async_copies import require_landed
from vyre.passes.lower.buffers import Buffer
from vyre.passes.lower.context import Frame, Handler, Lowering
from vyre.passes.lower.error_codes import AlreadyReported, Fault
from vyre.passes.lower.joins import zero
from vyre.passes.lower.statements import lower_ops
from vyre.passes.lower.types import Typed, data_type
from vyre.passes.lower.variables import Kind, name_words

_PER_THREAD = (
    program.IdOp,
    program.SubgroupIdOp,
    program.SubgroupSizeOp,
    program.BallotOp,
    program.ShuffleOp,
    program.ReduceOp,
)
_SIGNATURE_FIX = "give it read-only buffers as parameters, and store to one `output` buffer."


def lower_body(cx: Lowering, frame: Frame) -> None:
    """Lower the body of the kernel or of a callee, whose parameters are bound."""
    op, caller, cx.frame = frame.callee.op, cx.frame, frame
    for tag in frame.callee.survey.tags:
        frame.names["tag", tag] = cx.variables.create(tag, Kind.TAG)
    declarations = (program.BufferOp, program.ParameterOp)
    lower_ops(cx, [inner for inner in op.body.ops if type(inner) not in declarations], last=True)
    if not cx.ended:
        require_landed(cx, op, whole_thread=False)
    cx.frame = caller


def _check_count(frame: Frame, parameters: int, arguments: int) -> None:
    if parameters != arguments:
        raise Fault("V020", f"{frame.callee.name!r} takes {parameters} arguments, not {arguments}")


def _bind_function(
    cx: Lowering, frame: Frame, op: program.FunctionOp, arguments: Sequence[Typed | Buffer]
) -> None:
    assert frame.call is not None
    names = [parameter.data for parameter in op.parameters]
    _check_count(frame, len(names), len(arguments))
    if len(set(names)) < len(names):
        raise Fault("E-DUPLICATE", f"two parameters of {frame.callee.name!r} have one name")
    if frame.call.results and cx.effects[op.body].completes:
        raise Fault("E-CALL", f"{frame.callee.name!r} can reach its end without giving a result")
    for name, argument in zip(names, arguments, strict=True):
        if isinstance(argument, Buffer):
            frame.buffers[name] = argument
        else:
            name_words(argument, name)
            frame.names[name] = cx.variables.create(name, Kind.LOCAL, argument)
    frame.left = cx.variables.create("left", Kind.LOCAL)
    frame.results = [cx.variables.create("result", Kind.RESULT) for _ in frame.call.results]


def _signature(cx: Lowering, name: str, op: program.KernelOp) -> list[program.BufferOp]:
    """A registered program's parameters, and then its output."""
    declared = [x for x in op.body.ops if isinstance(x, program.BufferOp | program.ParameterOp)]
    outputs = [buffer for buffer in op.buffers if buffer.is_output is not None]
    inputs = [x for x in op.buffers if x.access.data in (Access.READ_ONLY, Access.UNIFORM)]
    if len(outputs) != 1 or len({*inputs, *outputs}) != len(declared) or outputs[0] in inputs:
        raise Fault("E-CALL", f"{name!r} does not have the buffers of a function", _SIGNATURE_FIX)
    if ("buffer", outputs[0].label.data) not in cx.effects[op.body].assigned:
        raise Fault("E-CALL", f"{name!r} never stores its result", _SIGNATURE_FIX)
    if found := next((inner for inner in walk(op.body) if type(inner) in _PER_THREAD), None):
        message = f"{name!r} uses `{found.name}`, so its result is not a function of its arguments"
        raise Fault("E-CALL", message, "compute that in the caller, and pass it as an argument.")
    return [*sorted(inputs, key=lambda buffer: buffer.binding.data), *outputs]


def _declared_type(name: str, buffer: program.BufferOp) -> DataType:
    declared = data_type(buffer.element.data)
    if not declared.words:
        raise Fault("V021", f"{buffer.label.data!r} of {name!r} is {declared}, which has no values")
    return declared


def _bind_program(
    cx: Lowering, frame: Frame, op: program.KernelOp, arguments: Sequence[Typed | Buffer]
) -> None:
    assert frame.call is not None
    name = frame.callee.name
    *parameters, output = _signature(cx, name, op)
    _check_count(frame, len(parameters), len(arguments))
    if len(frame.call.results) > 1:
        raise Fault("E-CALL", f"{name!r} gives one result, not {len(frame.call.results)}")
    for parameter, argument in zip(parameters, arguments, strict=True):
        label, wanted, found = parameter.label.data, _declared_type(name, parameter), argument.type
        if found.name != wanted.name and (isinstance(argument, Buffer) or found.key != wanted.key):
            raise Fault("V022", f"{label!r} of {name!r} is {wanted}, and the argument is {found}")
        if isinstance(argument, Buffer):
            frame.buffers[label] = argument
        else:
            frame.names["buffer", label] = cx.variables.create(label, Kind.LOCAL, argument)
    label = output.label.data
    result = cx.variables.create(label, Kind.RESULT, zero(cx, _declared_type(name, output)))
    frame.names["buffer", label] = result
    frame.results = [result]


def _call(cx: Lowering, op: program.CallOp) -> None:
    caller = cx.frame
    callee = caller.callee.targets.get(op)
    if callee is None or not all(operand in caller.values for operand in op.operands):
        raise AlreadyReported
    frame, arguments = Frame(callee, op, caller), [caller.values[x] for x in op.operands]
    if isinstance(callee.op, program.FunctionOp):
        _bind_function(cx, frame, callee.op, arguments)
    else:
        _bind_program(cx, frame, callee.op, arguments)
    faults = cx.findings.count
    lower_body(cx, frame)
    for result, variable in zip(op.results, frame.results, strict=False):
        if variable.value is not None:
            cx.define(result, variable.value)
        elif not cx.ended and cx.findings.count == faults:
            # The callee loops until its thread ends, so nothing reads this.
            caller.values[result] = zero(cx, variable.type or TYPES["u32"])


HANDLERS: dict[type, Handler] = {program.CallOp: _call}
