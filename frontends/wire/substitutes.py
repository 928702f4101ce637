"""What the wire format lacks, in its own operators: powers, logarithms and small tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from vyre.dialects import program
from vyre.dialects.operators import Flag, Operator, Term
from vyre.dialects.operators.approximations import approximation
from vyre.dialects.program.expressions import ON_BOOLS, ExpressionOp
from vyre.dialects.program.types import DataTypeAttr
from vyre.dialects.scalars import BOOL, F32, F64, TYPES, U32, Scalar

_LONGEST_TABLE = 4096


class _Expression(Term):
    """A value of `vyre.program`, whose operators insert expressions before an op."""

    __slots__ = ("anchor", "ssa")

    def __init__(self, anchor: Operation, ssa: SSAValue, scalar: Scalar) -> None:
        self.anchor, self.ssa, self.scalar = anchor, ssa, scalar

    def inserted(self, op: ExpressionOp, scalar: Scalar) -> Self:
        Rewriter.insert_op(op.at(self.anchor.location), InsertPoint.before(self.anchor))
        return type(self)(self.anchor, op.result, scalar)

    def from_pattern(self, bits: int, scalar: Scalar) -> Self:
        return self.inserted(program.LiteralOp(bits, scalar), scalar)

    def combine(self, operator: Operator, operands: Sequence[Self], flag: Flag | None) -> Self:
        name = ON_BOOLS[operator.name] if operands[-1].scalar is BOOL else operator.name
        op = program.ApplyOp(name, *(operand.ssa for operand in operands))
        return self.inserted(op, operator.result_of([operand.scalar for operand in operands]))


def _names_f64(op: Operation) -> bool:
    types = (value for value in op.properties.values() if isinstance(value, DataTypeAttr))
    return any(each.data.name == F64.name for each in types)


def substitute_operators(kernel: program.KernelOp) -> None:
    """Replace these operators with their formulas.

    Expressions are untyped, so a kernel that names f64 is left as it is, for the encoder to refuse.
    """
    ops = list(kernel.walk())
    if any(map(_names_f64, ops)):
        return
    for op in ops:
        if type(op) is not program.ApplyOp:
            continue
        last = op.operands[-1].owner
        constant = last.scalar.decode(last.bits.data) if type(last) is program.LiteralOp else None
        if formula := approximation(op.operator.data, constant):
            result = formula(*(_Expression(op, operand, F32) for operand in op.operands))
            assert isinstance(result, _Expression)
            Rewriter.replace_op(op, [], [result.ssa])


def _elements(table: program.BufferOp) -> tuple[list[int], Scalar] | None:
    """The patterns of a table's elements and the type that they compute in, if it is small."""
    type = TYPES.get(table.element.data.name)
    if table.contents is None or type is None or type.promoted is None:
        return None
    size, scalar = table.count.data * type.stored_dtype.itemsize, type.promoted
    if not 0 < table.count.data <= _LONGEST_TABLE or len(table.contents.data) != size:
        return None
    stored = np.frombuffer(table.contents.data, type.stored_dtype)
    values = (stored.astype(np.uint32) << 16).view(np.float32) if type.name == "bf16" else stored
    return values.astype(scalar.dtype).view(f"u{scalar.dtype.itemsize}").tolist(), scalar


def _look_up(
    index: _Expression, patterns: Sequence[int], first: int, scalar: Scalar
) -> _Expression:
    """A binary search among the patterns, whose first has this index. The last is the default."""
    if not (half := len(patterns) // 2):
        return index.from_pattern(patterns[0], scalar)
    is_low = index < first + half
    low = _look_up(index, patterns[:half], first, scalar)
    high = _look_up(index, patterns[half:], first + half, scalar)
    choice = program.ApplyOp("select", is_low.ssa, low.ssa, high.ssa)
    return index.inserted(choice, scalar)


def substitute_tables(kernel: program.KernelOp) -> None:
    """Replace each load of a small table with selects. The encoder refuses any other table."""
    tables = {op.label: op for op in kernel.buffers}
    found = {name: pair for name, op in tables.items() if (pair := _elements(op))}
    for op in list(kernel.walk()) if found else ():
        if not isinstance(op, program.LoadOp | program.LengthOp) or op.buffer not in found:
            continue
        patterns, scalar = found[op.buffer]
        if isinstance(op, program.LengthOp):
            Rewriter.replace_op(op, program.LiteralOp(len(patterns), U32).at(op.location))
            continue
        value = _look_up(_Expression(op, op.index, U32), [*patterns, 0], 0, scalar)
        if (element := tables[op.buffer].element.data).name != scalar.name:
            value = value.inserted(program.CastOp(value.ssa, element), scalar)
        Rewriter.replace_op(op, [], [value.ssa])
    for name in found:
        Rewriter.erase_op(tables[name])
