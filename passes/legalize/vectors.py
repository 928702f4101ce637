"""Vector accesses as scalar ones, for a target that has none or an array that is misaligned."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import replace


def one_by_one(b: kernel.Builder, op: kernel.VectorOp) -> list[kernel.Value]:
    """Insert the scalar accesses that a vector access stands for, and give what they load."""
    how = {"order": op.order.data, "in_bounds": op.in_bounds is not None}
    indices = [b[op.index], *(b[op.index] + k for k in range(1, op.width))]
    if not op.writes:
        return [b.load(op.buffer, index, None, **how) for index in indices]
    for index, value in zip(indices, op.data, strict=True):
        b.store(op.buffer, index, value, None, **how)
    return []


@dataclass(frozen=True)
class SplitVectorsPass(KernelPass):
    """Replace each vector load or store with one access for each element."""

    name = "vyre-split-vectors"

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.VectorOp):
            replace(op, *one_by_one(kernel.Builder.before(op), op))
        for value in function.body.args:
            if function.argument_of(value).alignment:
                function.describe(value, alignment=0)
