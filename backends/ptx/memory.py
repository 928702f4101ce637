"""Where PTX keeps workgroup arrays and tables.

A kernel may declare 48 KiB of shared memory. With more, all of it is *dynamic*: one external array,
whose size each launch gives. That size is the interface's `workgroup_bytes`.

The constant cache serves one address at a time, so a table goes there only if the threads of a
subgroup always load the same element. Any other is read through the read-only data cache.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from xdsl.dialects.builtin import UnitAttr
from xdsl.rewriter import Rewriter

from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr, Scope
from vyre.passes.analysis.kinds import is_plain
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import KernelPass

ALIGNMENT = 16
"""Of every array, in bytes: enough for a vector."""
MOST_STATIC_SHARED_BYTES = 48 << 10
MOST_EMBEDDED_BYTES = 16 << 10
"""A larger table is not printed, but supplied by the launcher."""
IN_CONSTANT_BANK = "constant_bank"
"""The attribute of a table that goes into `.const`."""
_MOST_CONSTANT_BYTES = 8 << 10


def alignment_of(array: kernel.AllocOp) -> int:
    """Its attribute `alignment` may ask for more than the usual."""
    wanted = array.attributes.get("alignment")
    return max(wanted.data, ALIGNMENT) if isinstance(wanted, NaturalAttr) else ALIGNMENT


def dynamic_offsets(function: kernel.FuncOp) -> dict[kernel.AllocOp, int]:
    """Where each workgroup array starts in dynamic memory. The most aligned comes first."""
    arrays = sorted(
        kernel.allocs_in(function, kernel.Space.WORKGROUP), key=alignment_of, reverse=True
    )
    return dict(
        zip(arrays, accumulate((op.layout.nbytes for op in arrays), initial=0), strict=False)
    )


def _padded(layout: kernel.Layout) -> kernel.Layout:
    return layout._replace(
        count=layout.count + -layout.count % (8 * ALIGNMENT // layout.element.bits)
    )


def _pad_dynamic_arrays(function: kernel.FuncOp) -> None:
    """Make each array end where the next may start, so that their sizes add up to the whole."""
    arrays = kernel.allocs_in(function, kernel.Space.WORKGROUP)
    if sum(_padded(op.layout).nbytes for op in arrays) > MOST_STATIC_SHARED_BYTES:
        for op in arrays:
            Rewriter.replace_value_with_new_type(op.result, kernel.BufferType(_padded(op.layout)))


def _choose_constant_tables(function: kernel.FuncOp) -> None:
    if not (tables := [op for op in function.body.ops if type(op) is kernel.TableOp]):
        return
    uniformity, room = Uniformity(function), _MOST_CONSTANT_BYTES
    for table in tables:
        loads = [use.operation for use in table.result.uses]
        if table.layout.nbytes <= room and all(
            is_plain(op) and uniformity.value(op.operands[1], Scope.SUBGROUP) for op in loads
        ):
            table.attributes[IN_CONSTANT_BANK] = UnitAttr()
            room -= table.layout.nbytes


@dataclass(frozen=True)
class PlaceMemoryPass(KernelPass):
    """Pad dynamic shared arrays, and mark the tables for `.const`. Lengths must be lowered."""

    name = "vyre-ptx-place-memory"

    def run(self, function: kernel.FuncOp) -> None:
        _pad_dynamic_arrays(function)
        _choose_constant_tables(function)
