"""The atomic that no target has, as a compare-exchange loop."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.passes.base import KernelPass, ops_of, replace


def _expand_nand(op: kernel.AtomicOp) -> None:
    b, in_bounds = kernel.Builder.before(op), op.in_bounds is not None

    def attempt(expected: kernel.Value) -> list[kernel.Value]:
        new = ~(expected & b[op.value])
        seen = b.compare_exchange(op.buffer, op.index, expected, new, op.mask, in_bounds=in_bounds)
        b.break_if(seen == expected, seen)
        return [seen]

    # A masked lane reads 0 both times, and so leaves at once.
    first = b.load(op.buffer, op.index, op.mask, order=Order.RELAXED, in_bounds=in_bounds)
    replace(op, *b.loop(attempt, [first]))


@dataclass(frozen=True)
class ExpandAtomicsPass(KernelPass):
    """Replaces an atomic `nand` with a loop that retries a compare-exchange."""

    name = "vyre-expand-atomics"

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AtomicOp):
            if op.update.data is kernel.Update.NAND:
                _expand_nand(op)
