"""A Python kernel in the terms of a blob, whose ids, lengths and counters have 32 bits."""

from __future__ import annotations

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from vyre.dialects import program
from vyre.dialects.program import WireType
from vyre.dialects.scalars import BY_NAME, INTEGERS
from vyre.frontends.wire.substitutes import substitute_operators, substitute_tables

_CONVERSIONS = {f"to_{scalar.name}": scalar.name for scalar in INTEGERS}


def narrowed(kernel: program.KernelOp) -> program.KernelOp:
    """A copy with only the format's operators, and with 32-bit integers if it says `widened`."""
    if kernel.threads is None:
        return kernel
    types = {"i64": "i32", "u64": "u32"} if kernel.widened is not None else {}
    substitute_operators(kernel := kernel.clone())
    substitute_tables(kernel)
    for op in list(kernel.walk()):
        if type(op) is program.CheckIndexOp:
            Rewriter.erase_op(op)
        elif (new := _retyped(op, types)) is not None:
            Rewriter.replace_op(op, new.at(op.location))
    return kernel


def _retyped(op: Operation, types: dict[str, str]) -> program.ExpressionOp | None:
    if type(op) is program.ApplyOp and (name := _CONVERSIONS.get(str(op.operator.data))):
        return program.CastOp(op.operands[0], WireType(types.get(name, name)))
    if type(op) is program.CastOp and op.target.data.name in types:
        return program.CastOp(op.value, WireType(types[op.target.data.name]))
    if type(op) is program.LiteralOp and op.scalar.name in types:
        # The only ones that do not fit are the limits to which indices are clamped.
        scalar, number = BY_NAME[types[op.scalar.name]], op.scalar.decode(op.bits.data)
        clamped = min(max(number, scalar.lowest), scalar.highest)
        return program.LiteralOp(scalar.encode(clamped), scalar)
    return None
