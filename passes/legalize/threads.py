"""Running exactly the threads that a launch asks for, on devices that run whole workgroups.

The body moves under `if global_id <= threads - 1`. The launcher supplies `threads`, and one that
passes 0 gets whole workgroups, since the difference wraps. The guard is the compiler's and not the
author's, so it is marked, and profiles and reports leave it out.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import and_

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope, Threads
from vyre.passes.analysis.kinds import sync_scope
from vyre.passes.base import KernelPass, walk
from vyre.passes.thread_guard import GUARD, last_thread


@dataclass(frozen=True)
class GuardThreadsPass(KernelPass):
    """Keep the last workgroup's surplus threads idle, in a function with `threads = "exact"`.

    If an earlier pass has made the workgroup's threads cooperate, they all run instead.
    """

    name = "vyre-guard-threads"

    def run(self, function: kernel.FuncOp) -> None:
        if function.interface.threads is not Threads.EXACT:
            return
        if {sync_scope(type(op)) for op in walk(function.body)} & {Scope.WORKGROUP, Scope.GRID}:
            function.update(threads=Threads.ROUNDED)
            return
        function.update(threads=Threads.GUARDED)
        if axes := [axis for axis, size in enumerate(function.interface.workgroup) if size > 1]:
            _guard(function, axes)


def _guard(function: kernel.FuncOp, axes: list[int]) -> None:
    body, arm = function.body, Block()
    for op in body.ops:
        if not isinstance(op, kernel.StorageOp | kernel.ReturnOp):
            arm.add_op(body.detach_op(op))
    if isinstance(arm.last_op, kernel.TerminatorOp):
        body.add_op(kernel.ReturnOp())
    else:
        arm.add_op(kernel.YieldOp())
    b = kernel.Builder(InsertPoint.before(kernel.terminator_of(body)), function.location)
    tests = [b.id(IdKind.GLOBAL, axis) <= last_thread(b, function, axis) for axis in axes]
    guard = b.insert(kernel.IfOp(reduce(and_, tests).ssa, [], arm, Block([kernel.YieldOp()])))
    guard.attributes[GUARD] = UnitAttr()
