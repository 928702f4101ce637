"""Long private arrays in scratch memory, for llvmpipe.

Mesa keeps a private array in SSA values, and turns each access into a tree of branches over all of
its elements. Compiling takes seconds at 512 elements, and minutes at 2,048.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.interface import Role
from vyre.passes.base import KernelPass
from vyre.passes.edits import replace
from vyre.passes.grid_sync.cooperative import workgroup_index
from vyre.passes.legalize.bounds import GuardBoundsPass, resolve_lengths
from vyre.passes.legalize.vectors import SplitVectorsPass


def _spill(function: kernel.FuncOp, array: kernel.AllocOp) -> None:
    element, _, count = array.layout
    b, threads = kernel.Builder.before(array), function.interface.lanes
    first = (workgroup_index(b) * threads + b.id(IdKind.LINEAR)) * count
    for access in resolve_lengths(array):
        access.operands[1] = (kernel.Builder.before(access)[access.index] + first).ssa
    scratch = function.require(Role.SCRATCH, per_workgroup=-(-threads * array.layout.nbytes // 4))
    type = kernel.BufferType(kernel.Layout(element, kernel.Space.READ_WRITE))
    replace(array, Rewriter.replace_value_with_new_type(scratch, type))


@dataclass(frozen=True)
class SpillPrivatePass(KernelPass):
    """Give each thread a part of a scratch buffer for a private array of more than `most` elements.

    Each `clear` must have become stores.
    """

    name = "vyre-spill-private"
    most: int = 256

    def run(self, function: kernel.FuncOp) -> None:
        arrays = kernel.allocs_in(function, kernel.Space.PRIVATE)
        if long := [array for array in arrays if array.layout.count > self.most]:
            SplitVectorsPass().run(function)
            GuardBoundsPass().run(function)  # while each array still has its own length
        for array in long:
            _spill(function, array)
