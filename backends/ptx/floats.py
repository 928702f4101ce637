"""Exact floats in PTX.

The instructions are IEEE 754's, but a store writes whatever the register holds, the hardware's own
NaN too. So a stored float goes through `bits`.

In a function that flushes, a register may hold a subnormal, which stands for zero: instructions
marked `.ftz` read it so, and a load needs no flush. But a product or quotient under `.ftz` is
flushed even where IEEE rounding would lift it to the least normal number, so those run without it,
on operands flushed beforehand.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import operator_of
from vyre.dialects.operators.numerics import SMALLEST_NORMAL
from vyre.dialects.scalars import F32
from vyre.passes.base import KernelPass, ops_of

_WITHOUT_FTZ = ("mul", "div", "fma", "reciprocal")


def _is_exact(value: SSAValue, *names: str) -> bool:
    """Whether a value comes from one of these operators, with no flag."""
    op = value.owner
    return isinstance(op, kernel.OperatorOp) and not op.flags and op.operator.name in names


def _is_flushed(value: SSAValue) -> bool:
    if value.type != F32.type:
        return True
    if (number := kernel.constant_value(value)) is not None:
        return not 0 < abs(number) < SMALLEST_NORMAL
    return _is_exact(value, "add", "sub")


def _is_canonical(value: SSAValue) -> bool:
    name, operands = operator_of(value)
    return name == "from_bits" and _is_exact(operands[0], "bits")


def _flush_factors(function: kernel.FuncOp) -> None:
    for op in ops_of(function, kernel.OperatorOp):
        lacks_ftz = op.operator.name in _WITHOUT_FTZ and op.scalar is F32 and not op.flags
        if lacks_ftz or not op.operator.is_built_in:
            b = kernel.Builder.before(op)
            op.operands = [x if _is_flushed(x) else (b[x] + -0.0).ssa for x in op.operands]


@dataclass(frozen=True)
class ExactFloatsPass(KernelPass):
    """Send stored floats through `bits`. If the function flushes, flush factors and divisors."""

    name = "vyre-ptx-exact-floats"

    def run(self, function: kernel.FuncOp) -> None:
        if kernel.flushes(function):
            _flush_factors(function)
        for access in ops_of(function, kernel.OrderedOp):
            # Only this thread loads from private memory, and into a register again.
            if access.layout.element.scalar.is_float and access.layout.space.is_communal:
                b = kernel.Builder.before(access)
                for position, value in enumerate(access.data, 2):
                    if not _is_canonical(value):
                        access.operands[position] = b[value].apply("bits").apply("from_bits").ssa
