"""The thread guard: the branch with which `vyre-guard-threads` keeps surplus threads idle."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from xdsl.ir import Operation

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.scalars import BOOL
from vyre.passes.base import walk
from vyre.passes.edits import erase

GUARD = "vyre.guard"


def is_guard(op: Operation) -> bool:
    return GUARD in op.attributes


def ops_without_guard(function: kernel.FuncOp) -> Iterator[Operation]:
    """The function's ops in pre-order, as they were before it was guarded."""
    if (guard := next(filter(is_guard, function.body.ops), None)) is None:
        yield from walk(function.body)
        return
    *inner, end = walk(guard.regions[0].block)
    yield from (op for op in function.body.ops if isinstance(op, kernel.StorageOp))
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
