"""Bounds checks. Out of bounds, an access must do nothing; targets clamp, wrap or fault."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import masked, replace, set_mask
from vyre.passes.legalize.vectors import one_by_one


def resolve_lengths(declaration: kernel.StorageOp) -> list[kernel.AccessOp]:
    """Put a constant in place of each `length` of a declared buffer, and give its accesses."""
    users = [use.operation for use in declaration.result.uses]
    for op in users:
        if type(op) is kernel.LengthOp:
            replace(op, kernel.Builder.before(op).constant(declaration.layout.count))
    return [op for op in users if isinstance(op, kernel.AccessOp)]


def _is_plainly_inside(op: kernel.AccessOp, width: int) -> bool:
    index = kernel.constant_bits(op.index)
    return index is not None and index + width <= op.layout.count


def _guard_vector(op: kernel.VectorOp) -> None:
    b = kernel.Builder.before(op)

    def whole() -> list[SSAValue]:
        copy = b.insert(op.clone())
        copy.in_bounds = UnitAttr()
        return list(copy.results)

    fits = b[op.index] + (op.width - 1) < b.length(op.buffer)
    replace(op, *b.if_(fits, whole, lambda: one_by_one(b, op)))


def _guard_scalar(op: kernel.AccessOp) -> None:
    b = kernel.Builder.before(op)
    set_mask(op, masked(op, b[op.index] < b.length(op.buffer)).ssa)


@dataclass(frozen=True)
class GuardBoundsPass(KernelPass):
    """Mask each access that is not known to be in bounds by a test of its index."""

    name = "vyre-guard-bounds"

    def run(self, function: kernel.FuncOp) -> None:
        for vector in ops_of(function, kernel.VectorOp):
            if _is_plainly_inside(vector, vector.width):
                vector.in_bounds = UnitAttr()
            elif vector.in_bounds is None:
                _guard_vector(vector)
        for op in ops_of(function, kernel.AccessOp):
            if op.in_bounds is None and not _is_plainly_inside(op, 1):
                _guard_scalar(op)
            op.in_bounds = UnitAttr()
