"""The spare SIMD lanes with which llvmpipe pads its vectors.

llvmpipe runs each row of a workgroup as vectors of up to 16 lanes. The spare lanes of the last one
store nothing and load zeros, but they do keep a loop going. One that waits for a value then spends
the loop budget, and its barriers fall out of step with those of the other vectors.

Ids cannot identify them, since Mesa knows that an axis of one thread has the id 0. Memory can: only
a spare lane writes 1 and then reads 0.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import allocate

_WIDEST_VECTOR = 16


@dataclass(frozen=True)
class DismissSpareLanesPass(KernelPass):
    """Return at once from the lanes with which llvmpipe pads a workgroup, if there are loops."""

    name = "vyre-dismiss-spare-lanes"

    def run(self, function: kernel.FuncOp) -> None:
        if function.interface.workgroup[0] % _WIDEST_VECTOR and ops_of(function, kernel.LoopLikeOp):
            b = kernel.Builder.at_start(function)
            word = allocate(function, "present", 1, zeroed=False)
            b.atomic(kernel.Update.EXCHANGE, word, 0, 1, in_bounds=True)
            seen = b.atomic(kernel.Update.EXCHANGE, word, 0, 1, in_bounds=True)
            b.exit_if(seen == 0, kernel.ReturnOp())
