"""Zeroing workgroup memory, which on a device holds what the last workgroup left."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.passes.base import KernelPass

_MOST_UNROLLED = 8


def _zero(b: kernel.Builder, buffer: SSAValue, threads: int) -> None:
    thread = b.id(IdKind.LINEAR)
    rounds, rest = divmod(kernel.layout_of(buffer).count, threads)
    if rounds > _MOST_UNROLLED:
        b.for_(0, rounds, lambda k: b.store(buffer, thread + k * threads, 0, in_bounds=True))
    else:
        for k in range(rounds):
            b.store(buffer, thread + k * threads if k else thread, 0, in_bounds=True)
    if rest:
        b.store(
            buffer,
            thread + rounds * threads if rounds else thread,
            0,
            thread < rest,
            in_bounds=True,
        )


@dataclass(frozen=True)
class ZeroWorkgroupMemoryPass(KernelPass):
    """Start the kernel by zeroing its workgroup memory, and then synchronise at a barrier."""

    name = "vyre-zero-workgroup-memory"

    def run(self, function: kernel.FuncOp) -> None:
        shared = kernel.allocs_in(function, kernel.Space.WORKGROUP)
        allocations = [op for op in shared if op.uninitialized is None]
        if not allocations:
            return
        for op in allocations:
            function.body.detach_op(op)
            op.uninitialized = UnitAttr()
        b = kernel.Builder(InsertPoint.at_start(function.body))
        for op in allocations:
            b.location = op.location
            _zero(b, b.insert(op).result, function.interface.lanes)
        b.insert(kernel.BarrierOp())
