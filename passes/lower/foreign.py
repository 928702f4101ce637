"""The ops of other dialects, which are copied with their operands lowered.

    %x = vyre.program.load "a"[%i]             %x = vyre.kernel.load %a[%i] : f32
    %t = vyre.program.typed %x : f32    ==>    %y = math.erf %x : f32
    %y = math.erf %t : f32
    %e = vyre.program.untyped %y : f32

A region may hold expressions and statements, and read the variables around it. Nothing is known of
when it runs, so it cannot assign them, or jump out.
"""

from __future__ import annotations

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from vyre.dialects import kernel, program
from vyre.dialects.kernel.types import BufferType
from vyre.dialects.program.expressions import may_write
from vyre.passes.lower.async_copies import note_write
from vyre.passes.lower.buffers import Buffer
from vyre.passes.lower.context import Handler, Lowering
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault
from vyre.passes.lower.joins import arm, zero
from vyre.passes.lower.statements import lower_block
from vyre.passes.lower.types import Typed, type_of, typed


def _typed(cx: Lowering, op: Operation) -> Typed | Buffer:
    (operand,), wanted = op.operands, op.results[0].type
    if isinstance(buffer := cx.frame.values.get(operand), Buffer):
        users = {type(use.operation) for use in op.results[0].uses}
        suits = isinstance(wanted, BufferType) and wanted.data.element is buffer.unit
        if not suits and users != {kernel.StridedMetadataOp}:
            message = f"{buffer.name!r} is {buffer.ssa.type}, not {wanted}"
            raise Fault("E-TYPE", message, "write that type.")
        return buffer
    value = cx.value(operand)
    if value.type.key != type_of(wanted).key:
        spelling = "" if value.type.scalar is None else f", or write `{value.type.scalar.type}`"
        message = f"the value is {value.type}, not `{wanted}`"
        raise Fault("E-TYPE", message, f"convert it first{spelling}.")
    return value


def _untyped(cx: Lowering, op: Operation) -> Typed:
    return cx.value(op.operands[0])


def _conversion(cx: Lowering, op: UnrealizedConversionCastOp) -> Typed | Buffer | None:
    """MLIR's spelling of `typed`, of `untyped`, and of a value that is never read."""
    if len(op.results) == 1 and len(op.operands) == 1:
        if op.results[0].type == program.EXPR:
            return _untyped(cx, op)
        if op.operands[0].type == program.EXPR:
            return _typed(cx, op)
    elif len(op.results) == 1 and not op.operands and op.results[0].type != program.EXPR:
        return zero(cx, type_of(op.results[0].type))
    copy_op(cx, op)
    return None


def copy_op(cx: Lowering, op: Operation) -> None:
    parent = op.parent_op()
    assert parent is not None
    if program.is_program_op(op) or (op.has_trait(IsTerminator) and program.is_program_op(parent)):
        message = f"`{op.name}` cannot stand among the statements of `{parent.name}`"
        raise Fault(UNSUPPORTED, message, "use a statement of `vyre.program`.")
    if any(len(region.blocks) > 1 for region in op.regions):
        message = f"a region of `{op.name}` has several blocks"
        raise Fault(UNSUPPORTED, message, "use structured control flow.")
    arguments = [x for region in op.regions for block in region.blocks for x in block.args]
    if any(value.type == program.EXPR for value in (*op.results, *arguments)):
        message = f"`{op.name}` defines a value of type `{program.EXPR}`"
        raise Fault("E-TYPE", message, "give it a real type, and use `vyre.program.untyped`.")
    copy = op.clone_without_regions({x: _operand(cx, op, x) for x in op.operands})
    for region, target in zip(op.regions, copy.regions, strict=True):
        target.add_block([_lower_region(cx, op, block) for block in region.blocks])
    for result, lowered in zip(op.results, cx.b.insert(copy).results, strict=True):
        cx.define(result, typed(lowered))


def _operand(cx: Lowering, op: Operation, operand: SSAValue) -> SSAValue:
    if isinstance(buffer := cx.frame.values.get(operand), Buffer):
        buffer.uses += 1
        if may_write(op, operand):
            note_write(cx, buffer)
        return buffer.ssa
    value = cx.value(operand)
    return value.words[0] if value.is_foreign else value.number(f"`{op.name}`")


def _lower_region(cx: Lowering, op: Operation, block: Block) -> Block:
    frame = cx.frame
    outer, frame.loop, frame.left = (frame.loop, frame.left), None, None
    with arm(cx) as lowered:
        for position, argument in enumerate(block.args):
            value = lowered.block.insert_arg(argument.type, position)
            value.name_hint = argument.name_hint
            cx.define(argument, typed(value))
        lower_block(cx, block)
    frame.loop, frame.left = outer
    for variable in lowered.changes:
        message = f"a region of `{op.name}` assigns {variable.name!r}, which is declared outside it"
        cx.report(op, Fault(UNSUPPORTED, message, "make the new value a result of the op."))
    return lowered.block


HANDLERS: dict[type, Handler] = {
    program.TypedOp: _typed,
    program.UntypedOp: _untyped,
    UnrealizedConversionCastOp: _conversion,
}
