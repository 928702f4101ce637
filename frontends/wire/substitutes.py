"""Powers and logarithms that the wire format lacks, as formulas over the f32 operators that it has.

A blob cannot take a float apart, so these are less accurate than the routines: within 8 ULP, but
for `pow`, whose error grows with the exponent of its result.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Self

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from vyre.dialects import program
from vyre.dialects.operators import Operator, Term, select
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

    def combine(self, operator: Operator, operands: Sequence[Self], raw: bool) -> Self:
        name = _ON_BOOLS[operator.name] if operands[-1].scalar is BOOL else operator.name
        op = program.ApplyOp(name, *(operand.ssa for operand in operands))
        return self._inserted(op, operator.result_of([operand.scalar for operand in operands]))


def _pow(x: Term, y: Term) -> Term:
    size = select((y == 0) | (abs(x) == 1), 1, (y * abs(x).apply("log2")).apply("exp2"))
    is_whole, is_even = (n.apply("trunc") == n for n in (y, y * 0.5))
    return select(x < 0, select(is_even, size, select(is_whole, -size, math.nan)), size)


def _log1p(x: Term) -> Term:
    """The logarithm of the rounded sum, corrected by how far that sum was rounded."""
    total = 1 + x
    return select((total == 1) | (x == math.inf), x, total.apply("log") * (x / (total - 1)))


def _expm1(x: Term) -> Term:
    half = (x * 0.5).apply("tanh")
    return select(abs(x) < 1, 2 * half / (1 - half), x.apply("exp") - 1)


_FORMULAS: dict[str | int, Callable[..., Term]] = {
    "pow": _pow,
    "log1p": _log1p,
    "expm1": _expm1,
    "log10": lambda x: x.apply("log") / math.log(10),
    "log_base": lambda x, base: x.apply("log") / base.apply("log"),
}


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
        if type(op) is program.ApplyOp and (formula := _FORMULAS.get(op.operator.data)):
            result = formula(*(_Expression(op, operand, F32) for operand in op.operands))
            assert isinstance(result, _Expression)
            Rewriter.replace_op(op, [], [result.ssa])
