"""One bounds check for all the values that an affine index takes, made ahead of them.

Loop batching asks this of a counter, and coarsening of the global id.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import producer
from vyre.dialects.operators import Flag
from vyre.dialects.scalars import I32
from vyre.passes.analysis.affine import Strides, slice_of
from vyre.passes.cloning import Copies, copy


def index_from_first(accesses: Sequence[Operation], stride: int, never_wraps: bool) -> None:
    """Index copies of an access by constant offsets from the first, which addresses can absorb."""
    for k, op in enumerate(accesses[1:], 1):
        first = kernel.Builder.before(op)[accesses[0].operands[1]]
        op.operands[1] = first.apply(
            "add", k * stride, flag=Flag.NO_WRAP if never_wraps else None
        ).ssa


class RangeChecks(Strides):
    """Builds tests that hold for a whole range of the variable."""

    def at(self, b: kernel.Builder, value: SSAValue, variable: kernel.Value) -> kernel.Value:
        """Compute an affine or fixed value outside the block, for one value of the variable."""
        copies: Copies = {self.variable: variable.ssa}
        copy(b, slice_of(self.block, filter(None, [producer(value)])), copies)
        return b[copies.get(value, value)]

    def can_check(self, access: kernel.AccessOp) -> bool:
        """Whether an access needs a bounds check that `is_inside` is likely to pass."""
        return (
            access.in_bounds is None
            and not isinstance(access, kernel.VectorOp)
            and access.index in self.affine
            and (self.stride(access.index) or 0) <= I32.highest
        )

    def ends(
        self, b: kernel.Builder, value: SSAValue, first: kernel.Value, steps: kernel.Value
    ) -> tuple[kernel.Value, kernel.Value, kernel.Value]:
        """An affine value at `first` and `steps` later, and whether it rises without wrapping."""
        start, known = self.at(b, value, first), self.stride(value)
        stride = self.at(b, value, first + 1) - start if known is None else b.constant(known)
        end = start + steps * stride
        rises = start <= end
        return start, end, rises if known == 1 else rises & (steps.apply("mul_high", stride) == 0)

    def is_inside(
        self, b: kernel.Builder, access: kernel.AccessOp, first: kernel.Value, steps: kernel.Value
    ) -> kernel.Value:
        """Whether an access is in bounds for each value of the variable from `first` on."""
        _, end, rises = self.ends(b, access.index, first, steps)
        return rises & (end < b.length(access.buffer))
