"""Zeroing private memory with stores: at its `alloc`, and at each `clear`."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel.storage import MOST_PRIVATE_BYTES, check_private_bytes
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase

_MOST_UNROLLED = 128
"""Stores in a row. A longer array is zeroed by a loop."""
_VECTOR_BITS = 128


def _zero(b: kernel.Builder, buffer: SSAValue, vectors: bool) -> None:
    element, _, count = kernel.layout_of(buffer)
    width = _VECTOR_BITS // element.bits if vectors and element.bits >= 32 else 1
    zero, stores = b.ssa(0, element.scalar), count // width

    def store(turn: kernel.Value) -> None:
        if width == 1:
            b.store(buffer, turn, zero, in_bounds=True)
        else:
            b.insert(
                kernel.StoreVectorOp(buffer, (turn * width).ssa, [zero] * width, in_bounds=True)
            )

    if stores > _MOST_UNROLLED:
        b.for_(0, stores, store)
    else:
        for turn in range(stores):
            store(b.constant(turn))
    for index in range(stores * width, count):
        b.store(buffer, index, zero, in_bounds=True)


@dataclass(frozen=True)
class ZeroPrivateMemoryPass(KernelPass):
    """Spell the zeroing of private arrays as stores, and refuse more than `limit` bytes of them."""

    name = "vyre-zero-private-memory"
    limit: int = MOST_PRIVATE_BYTES
    target: str = "this target"
    vectors: bool = False
    starts_zeroed: bool = False
    """The target's arrays start as zeros, so only a `clear` needs stores."""

    def run(self, function: kernel.FuncOp) -> None:
        if not (arrays := kernel.allocs_in(function, kernel.Space.PRIVATE)):
            return
        check_private_bytes(function, self.limit, self.target)
        for array in arrays:
            if array.uninitialized is None and not self.starts_zeroed:
                _zero(kernel.Builder.after(array), array.result, self.vectors)
                array.uninitialized = UnitAttr()
        for clear in ops_of(function, kernel.ClearOp):
            _zero(kernel.Builder.before(clear), clear.buffer, self.vectors)
            erase(clear)
