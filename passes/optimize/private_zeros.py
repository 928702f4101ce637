"""Private arrays that need no zeros, because the thread reads only what it has written."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from vyre.dialects import kernel
from vyre.passes.analysis.written_prefix import reads_only_written
from vyre.passes.base import KernelPass
from vyre.passes.edits import erase


@dataclass(frozen=True)
class SkipPrivateZerosPass(KernelPass):
    """Mark a private array `uninitialized`, and drop its `clear`s, where no load needs the zeros.

    That covers a stack, and an array that is filled from its start before it is read.
    """

    name = "vyre-skip-private-zeros"

    def run(self, function: kernel.FuncOp) -> None:
        for array in kernel.allocs_in(function, kernel.Space.PRIVATE):
            clears = [x.operation for x in array.result.uses if type(x.operation) is kernel.ClearOp]
            if reads_only_written(array, clears_write=False):
                array.uninitialized = UnitAttr()
                for clear in clears:
                    erase(clear)
            elif clears and reads_only_written(array, clears_write=True):
                array.uninitialized = UnitAttr()
