"""Values that are affine in one variable, and tests of a whole run of them at once.

Loop batching asks this of a counter, and coarsening of the global id.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import OPERATOR_NAMES, producer
from vyre.dialects.operators import Flag
from vyre.dialects.scalars import I32
from vyre.passes.analysis.kinds import is_speculatable
from vyre.passes.base import walk
from vyre.passes.cloning import Copies, copy
from vyre.passes.optimize.linear import linear


def slice_of(block: Block, roots: Iterable[Operation]) -> list[Operation]:
    """These ops, and the ops under the block that they need, in program order."""
    needed, found = set(roots), []
    for op in reversed(list(walk(block))):
        if op in needed:
            found.append(op)
            needed.update(source for x in op.operands if (source := producer(x)) is not None)
    return found[::-1]


def index_from_first(accesses: Sequence[Operation], stride: int, never_wraps: bool) -> None:
    """Index copies of an access by constant offsets from the first, which addresses can absorb."""
    for k, op in enumerate(accesses[1:], 1):
        first = kernel.Builder.before(op)[accesses[0].operands[1]]
        op.operands[1] = first.apply(
            "add", k * stride, flag=Flag.NO_WRAP if never_wraps else None
        ).ssa


class Strides:
    """Sorts the values under a block by how they depend on the variable."""

    def __init__(self, block: Block, variable: SSAValue) -> None:
        self.block, self.variable = block, variable
        self.varying: set[SSAValue] = set(block.args)
        """What cannot be computed once, before the block."""
        self.affine = {variable}
        """What is `base + stride * variable` modulo 2^32, for a fixed base and stride."""
        for op in walk(block):
            moving = [x for x in op.operands if x in self.varying]
            if moving or not is_speculatable(op):
                self.varying.update(op.results, *(region.block.args for region in op.regions))
            name = OPERATOR_NAMES.get(type(op))
            is_scaling = name == "mul" or (name == "shl" and op.operands[1] not in self.varying)
            is_linear = name in ("add", "sub") or (is_scaling and len(moving) == 1)
            if is_linear and moving and self.affine.issuperset(moving):
                self.affine.add(op.results[0])

    def stride(self, value: SSAValue) -> int | None:
        """The stride of an affine value, if it is a constant."""
        if value not in self.affine:
            return None
        moving = {term: factor for term, factor in linear(value).terms if term in self.varying}
        return moving.get(self.variable) if len(moving) == 1 else None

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
