"""The atomics that a target lacks, as compare-exchange loops."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.kernel import Update
from vyre.dialects.operators.fields import MAGNITUDE
from vyre.dialects.scalars import F32
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import replace, retry_exchange

_ABSORBS_SUBNORMALS = F32.encode(2.0**-101)
"""From this size on, an addend is not changed by a subnormal, and no sum with it is one."""


def _by_retrying(
    b: kernel.Builder, op: kernel.AtomicOp, *, only_if_changed: bool = False
) -> kernel.Value:
    def update(old: kernel.Value) -> kernel.Value:
        return op.update.data.applied(old, b[op.value])

    # A masked thread reads 0 here and from the exchange, and so leaves at once.
    in_bounds = op.in_bounds is not None
    first = b.load(op.buffer, op.index, op.mask, order=Order.RELAXED, in_bounds=in_bounds)
    how = {"in_bounds": in_bounds, "only_if_changed": only_if_changed}
    return retry_exchange(first, op.buffer, op.index, update, op.mask, **how)


def _loses_subnormals(op: kernel.AtomicOp) -> bool:
    """Whether an `add_float` must keep subnormals where CUDA's flushes them: f32, in storage."""
    element, space, _ = op.layout
    return element.bits == 32 and space is not kernel.Space.WORKGROUP and not kernel.flushes(op)


def _add_unless_tiny(b: kernel.Builder, op: kernel.AtomicOp) -> kernel.Value:
    """The target's own `add_float` where flushing cannot matter, and else a loop."""
    buffer, index, in_bounds = op.buffer, op.index, op.in_bounds is not None
    return b.if_(
        b[op.value] & MAGNITUDE >= _ABSORBS_SUBNORMALS,
        lambda: [b.atomic(Update.ADD_FLOAT, buffer, index, op.value, op.mask, in_bounds=in_bounds)],
        # Most tiny addends are zero or lost in the sum, and threads need not contend for those.
        lambda: [_by_retrying(b, op, only_if_changed=True)],
    )[0]


@dataclass(frozen=True)
class ExpandAtomicsPass(KernelPass):
    """Replace an atomic `nand` or `add_float` with a loop that retries a compare-exchange."""

    name = "vyre-expand-atomics"
    floats: bool = False
    """The target adds floats atomically, so `add_float` stays, unless it might flush."""

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.AtomicOp):
            update = op.update.data
            if update is Update.NAND or (update is Update.ADD_FLOAT and not self.floats):
                replace(op, _by_retrying(kernel.Builder.before(op), op))
            elif update is Update.ADD_FLOAT and _loses_subnormals(op):
                replace(op, _add_unless_tiny(kernel.Builder.before(op), op))
