"""Powers and logarithms that the wire format lacks, as formulas over the operators that it has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from vyre.dialects import program
from vyre.dialects.operators import Flag, Operator, Term
from vyre.dialects.operators.approximations import approximation
from vyre.dialects.program.expressions import LOGICAL_OPERATORS, ExpressionOp
from vyre.dialects.program.types import DataTypeAttr
from vyre.dialects.scalars import BOOL, F32, F64, Scalar

_ON_BOOLS = {row: name for name, row in LOGICAL_OPERATORS.items()}


class _Expression(Term):
    """A value of `vyre.program`, whose operators insert expressions before an op."""

    __slots__ = ("anchor", "ssa")

    def __init__(self, anchor: Operation, ssa: SSAValue, scalar: Scalar) -> None:
        self.anchor, self.ssa, self.scalar = anchor, ssa, scalar

    def _inserted(self, op: ExpressionOp, scalar: Scalar) -> Self:
        Rewriter.insert_op(op.at(self.anchor.location), InsertPoint.before(self.anchor))
        return type(self)(self.anchor, op.result, scalar)

    def from_pattern(self, bits: int, scalar: Scalar) -> Self:
        return self._inserted(program.LiteralOp(bits, scalar), scalar)

    def combine(self, operator: Operator, operands: Sequence[Self], flag: Flag | None) -> Self:
        name = _ON_BOOLS[operator.name] if operands[-1].scalar is BOOL else operator.name
        op = program.ApplyOp(name, *(operand.ssa for operand in operands))
        return self._inserted(op, operator.result_of([operand.scalar for operand in operands]))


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
