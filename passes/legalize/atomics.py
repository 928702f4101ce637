"""The atomics that a target lacks, as compare-exchange loops."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.kernel import Update
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import replace


def _expand(op: kernel.AtomicOp) -> None:
    b, in_bounds = kernel.Builder.before(op), op.in_bounds is not None

    def attempt(expected: kernel.Value) -> list[kernel.Value]:
        new = op.update.data.applied(expected, b[op.value])
        seen = b.compare_exchange(op.buffer, op.index, expected, new, op.mask, in_bounds=in_bounds)
        b.break_if(seen == expected, seen)
        return [seen]

    # A masked lane reads 0 both times, and so leaves at once.
    first = b.load(op.buffer, op.index, op.mask, order=Order.RELAXED, in_bounds=in_bounds)
    replace(op, *b.loop(attempt, [first]))


@dataclass(frozen=True)
class ExpandAtomicsPass(KernelPass):
    """Replaces an atomic `nand` or `add_float` with a loop that retries a compare-exchange."""

    name = "vyre-expand-atomics"
    floats: bool = False
    """The target adds floats atomically, so `add_float` stays."""

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AtomicOp):
            update = op.update.data
            if update is Update.NAND or (update is Update.ADD_FLOAT and not self.floats):
                _expand(op)
