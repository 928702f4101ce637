"""The atomics that a target lacks, as compare-exchange loops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.kernel import Update
from vyre.dialects.kernel.builder import Input
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import replace


def retry_exchange(
    first: kernel.Value,
    buffer: SSAValue,
    index: Input,
    update: Callable[[kernel.Value], kernel.Value],
    mask: SSAValue | None = None,
    *,
    in_bounds: bool,
) -> kernel.Value:
    """Update an element atomically, and give its old value. `first` is a guess at that."""
    b = first.builder

    def attempt(expected: kernel.Value) -> list[kernel.Value]:
        new = update(expected)
        seen = b.compare_exchange(buffer, index, expected, new, mask, in_bounds=in_bounds)
        b.break_if(seen == expected, seen)
        return [seen]

    return b.loop(attempt, [first])[0]


def _expand(op: kernel.AtomicOp) -> None:
    b, in_bounds = kernel.Builder.before(op), op.in_bounds is not None

    def update(old: kernel.Value) -> kernel.Value:
        return op.update.data.applied(old, b[op.value])

    # A masked lane reads 0 both times, and so leaves at once.
    first = b.load(op.buffer, op.index, op.mask, order=Order.RELAXED, in_bounds=in_bounds)
    replace(op, retry_exchange(first, op.buffer, op.index, update, op.mask, in_bounds=in_bounds))


@dataclass(frozen=True)
class ExpandAtomicsPass(KernelPass):
    """Replace an atomic `nand` or `add_float` with a loop that retries a compare-exchange."""

    name = "vyre-expand-atomics"
    floats: bool = False
    """The target adds floats atomically, so `add_float` stays."""

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AtomicOp):
            update = op.update.data
            if update is Update.NAND or (update is Update.ADD_FLOAT and not self.floats):
                _expand(op)
