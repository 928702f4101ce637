"""Running exactly the threads that a launch asks for, on devices that run whole workgroups.

The body moves under `if global_id <= threads - 1`. The launcher supplies `threads`, and one that
passes 0 gets whole workgroups, since the difference wraps. The guard is the compiler's and not the
author's, so it is marked, and profiles and reports leave it out.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import and_

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope, Threads
from vyre.dialects.interface import Role
from vyre.dialects.scalars import BOOL
from vyre.passes.analysis.kinds import sync_scope
from vyre.passes.base import KernelPass, walk
from vyre.passes.edits import erase

_MARK = "vyre.guard"


def is_guard(op: Operation) -> bool:
    return _MARK in op.attributes


def ops_without_guard(function: kernel.FuncOp) -> Iterator[Operation]:
    """The function's ops in pre-order, as they were before it was guarded."""
    if (guard := next(filter(is_guard, function.body.ops), None)) is None:
        yield from walk(function.body)
        return
    *inner, end = walk(guard.regions[0].block)
    yield from (op for op in function.body.ops if type(op) is kernel.AllocOp)
    yield from inner
    yield kernel.terminator_of(function.body) if type(end) is kernel.YieldOp else end


def last_thread(b: kernel.Builder, function: kernel.FuncOp, axis: int) -> kernel.Value:
    """The greatest id that the launch asks for, or else the greatest u32."""
    return b[function.require(Role.ZERO, or_threads=True, axis=axis)] - 1


@contextmanager
def guard_lifted(function: kernel.FuncOp) -> Iterator[None]:
    """Let an analysis see the function as if every thread passed the guard."""
    if (guard := next(filter(is_guard, function.body.ops), None)) is None:
        yield
        return
    always = kernel.Builder.before(guard).insert(kernel.ConstantOp(1, BOOL))
    condition, guard.operands[0] = guard.operands[0], always.result
    try:
        yield
    finally:
        guard.operands[0] = condition
        erase(always)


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
        if type(op) not in (kernel.AllocOp, kernel.ReturnOp):
            arm.add_op(body.detach_op(op))
    if isinstance(arm.last_op, kernel.TerminatorOp):
        body.add_op(kernel.ReturnOp())
    else:
        arm.add_op(kernel.YieldOp())
    b = kernel.Builder(InsertPoint.before(kernel.terminator_of(body)), function.location)
    tests = [b.id(IdKind.GLOBAL, axis) <= last_thread(b, function, axis) for axis in axes]
    guard = b.insert(kernel.IfOp(reduce(and_, tests).ssa, [], arm, Block([kernel.YieldOp()])))
    guard.attributes[_MARK] = UnitAttr()
