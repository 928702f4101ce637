"""Elementwise kernels, whose axes can be collapsed into one.

If a kernel uses its index only as the whole index of arrays, and those are contiguous and have the
launch's shape, then thread `k` of a flat launch may as well take element `k` of each:

    i, j = index(2)                     k = global_id()
    if i < a.shape[0]:          →       if k < len(a):
        a[i, j] *= 2                        a[k] *= 2

That is the flat kernel, which is then coarsened and vectorised like any other.
"""

from __future__ import annotations

from xdsl.ir import Operation, OpResult, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Threads
from vyre.dialects.kernel import OPERATOR_NAMES, producer
from vyre.passes.base import ops_of
from vyre.passes.edits import erase, replace

_INDEX_POSITION = {"lt": 0, "ge": 0, "gt": 1, "le": 1}
"""The comparisons that ask whether an index is below an extent, with the operand that it is."""


def _axis_of(value: SSAValue) -> int | None:
    return value.index if type(value) is OpResult and type(value.op) is kernel.IndexOp else None


def _array_at(user: Operation, rank: int) -> SSAValue | None:
    """The array that an op indexes by the whole index, or against whose extent it tests an axis."""
    if type(user) is kernel.LinearizeOp:
        source, is_whole = user.metadata, list(map(_axis_of, user.indices)) == [*range(rank)]
        return source.buffer if source and is_whole else None
    if (position := _INDEX_POSITION.get(OPERATOR_NAMES.get(type(user), ""))) is None:
        return None
    axis, bound = _axis_of(user.operands[position]), user.operands[1 - position]
    described = producer(bound)
    if axis is None or type(described) is not kernel.StridedMetadataOp:
        return None
    extents = described.geometry.extents
    return described.buffer if len(extents) == rank and extents[axis] is bound else None


def elementwise_uses(function: kernel.FuncOp) -> dict[Operation, SSAValue]:
    """Each user of the index with its array, if the kernel is elementwise; else nothing."""
    if function.interface.threads is not Threads.EXACT or ops_of(function, kernel.IdOp):
        return {}
    uses = {}
    for op in ops_of(function, kernel.IndexOp):
        for use in (use for index in op.results for use in index.uses):
            if (array := _array_at(use.operation, len(op.results))) is None:
                return {}
            uses[use.operation] = array
    return uses


def collapse(function: kernel.FuncOp, uses: dict[Operation, SSAValue]) -> None:
    """Make an elementwise kernel flat."""
    for user, array in uses.items():
        b = kernel.Builder.before(user)
        thread = b.id(IdKind.GLOBAL)
        if type(user) is kernel.LinearizeOp:
            replace(user, thread)
        else:
            is_inside = thread < b.length(array)
            replace(user, is_inside if OPERATOR_NAMES[type(user)] in ("lt", "gt") else ~is_inside)
    for op in ops_of(function, kernel.IndexOp):
        erase(op)
    function.update(workgroup=(function.interface.lanes, 1, 1), index_rank=1)
