"""Removing the checks that value ranges make needless."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, OpResult, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import producer
from vyre.dialects.operators.intervals import Interval, is_shift_count
from vyre.dialects.scalars import BY_TYPE, U32, Scalar
from vyre.passes.analysis.kinds import ACCESSES, KINDS
from vyre.passes.analysis.ranges import RangeAnalysis
from vyre.passes.base import RewritePass
from vyre.passes.edits import replace


class _RangeUser(RangeAnalysis):
    """Rewrites each op with what is known where it stands."""

    changed = False

    def before(self, op: Operation) -> None:
        for k, operand in enumerate(op.operands):
            if type(operand) is OpResult and type(operand.op) is kernel.ConstantOp:
                continue
            low, high = self.known.get(operand, (0, 1))
            if low == high and operand.type in BY_TYPE:
                op.operands[k] = kernel.Builder.before(op).constant(low, Scalar.of(operand)).ssa
                self.known[op.operands[k]] = low, high
                self.changed = True
        if KINDS[type(op)] in ACCESSES:
            self._prove_in_bounds(cast(kernel.AccessOp, op))

    def after_operator(self, op: kernel.OperatorOp) -> None:
        name = op.OPERATOR.name
        if name not in ("add", "and", "rem", "div", "shl", "shr", "min", "max"):
            return
        (x, y), (result,) = op.operands, op.results
        a, b = self.known[x], self.known[y]
        if name == "add":
            if b[0] == b[1] and a[1] + b[1] <= U32.highest and _is_storage_index(result):
                op.no_wrap = UnitAttr()
        elif _gives_first(name, a, b) or (name == "rem" and a[0] >= 0 and self.is_below(x, y)):
            replace(op, x)
            self.changed = True
        elif name in ("min", "max", "and") and _gives_first(name, b, a):
            replace(op, y)
            self.changed = True
        elif name in ("div", "rem") and a[0] >= 0 and b[0] > 0:
            op.proven = UnitAttr()
            if name == "rem":
                self.order(result, y, gap=1)
        elif name in ("shl", "shr") and is_shift_count(b, op.scalar):
            op.proven = UnitAttr()

    def _prove_in_bounds(self, op: kernel.AccessOp) -> None:
        if op.in_bounds is not None:
            return
        buffer, index, start = *op.operands[:2], self.mark()
        if op.mask is not None:
            self.assume(op.mask, True)
        width = op.width if isinstance(op, kernel.VectorOp) else 1
        is_below = width == 1 and self.is_below(index, buffer)
        if is_below or self.known[index][1] + width <= self.known[buffer][0]:
            op.in_bounds = UnitAttr()
        self.undo(start)


def _is_storage_index(value: SSAValue) -> bool:
    return any(
        use.index == 1
        and KINDS[type(use.operation)] in ACCESSES
        and producer(use.operation.operands[0]) is None
        for use in value.uses
    )


def _gives_first(name: str, a: Interval, b: Interval) -> bool:
    """Whether the operator gives its first operand, whenever the two are in these intervals."""
    if name == "and":
        is_low_ones = b[0] == b[1] and b[0] & (b[0] + 1) == 0
        return is_low_ones and a[0] >= 0 and a[1] <= b[0]
    if name == "rem":
        return a[0] >= 0 and a[1] < b[0]
    return (name == "min" and a[1] <= b[0]) or (name == "max" and a[0] >= b[1])


@dataclass(frozen=True)
class UseRangesPass(RewritePass):
    """Mark accesses `in_bounds` and divisions and shifts `proven`, and find decided values.

    An index `x + constant` that cannot wrap is `no_wrap`, so the constant may join the address.
    The pass reports a change only if it replaced a value, which `vyre-simplify` can build on.
    """

    name = "vyre-use-ranges"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        user = _RangeUser(function)
        user.run()
        return user.changed
