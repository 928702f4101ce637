"""Loops on a device that silently cuts them short.

Mesa's llvmpipe gives each group of eight threads 65,535 iterations for all loops together. Once
they are spent, every loop leaves after one iteration. Nothing turns that off, so this pass does two
things to a kernel that might pass the budget. It repeats the bodies of small innermost loops, so
that one of the device's iterations makes several of the program's. And it ends each thread with a
loop of three iterations: if that comes out short, the budget is spent, and the launch fails with an
error.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.base import blocks_of
from vyre.dialects.interface import Role, TrapSite
from vyre.dialects.scalars import U32
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.cloning import copy_iteration
from vyre.passes.edits import add_results, replace

_TEST_ITERATIONS = 3
_MOST_COPIES = 8
# What a repeated body may weigh. An access weighs most, since llvmpipe emits it once per thread.
_MOST_WEIGHT, _ACCESS_WEIGHT = 192, 12
_SHORT_LOOP = 64
# A loop of known length may weigh more, if that is what it takes to fit the budget.
_MOST_NEEDED_WEIGHT, _HEADROOM = 4096, 1.125


def _trip_count(loop: kernel.LoopLikeOp) -> float:
    if isinstance(loop, kernel.ForOp):
        lower, upper = kernel.constant_bits(loop.lower), kernel.constant_bits(loop.upper)
        if upper is not None:
            return max(upper - (lower or 0), 0)
    return math.inf


def _cost(block: Block) -> float:
    """The most iterations that a block spends. Both arms of a branch run, and each loop's test."""
    total = 0.0
    for op in block.ops:
        inner = sum(map(_cost, blocks_of(op)))
        if isinstance(op, kernel.LoopLikeOp):
            inner = (_trip_count(op) + 1) * (inner + 1)
        # On WGSL a compare-exchange is a loop.
        total += inner + isinstance(op, kernel.CompareExchangeOp)
    return total


def _copies(loop: kernel.LoopLikeOp, budget: int) -> int:
    """How often to repeat a body. It must continue at its end and nowhere else."""
    weight, last = 0, loop.body.last_op
    for op in walk(loop.body):
        if isinstance(op, kernel.LoopLikeOp | kernel.CompareExchangeOp | kernel.SyncOp):
            return 1
        if isinstance(op, kernel.ContinueOp) != (op is last):
            return 1
        weight += _ACCESS_WEIGHT if isinstance(op, kernel.AccessOp) else 1
    trip_count = _trip_count(loop)
    usual = 1 if trip_count <= _SHORT_LOOP else min(_MOST_WEIGHT // weight, _MOST_COPIES)
    needed = _HEADROOM * trip_count / budget
    return max(usual, math.ceil(needed)) if needed * weight <= _MOST_NEEDED_WEIGHT else usual


def _repeat(loop: kernel.LoopLikeOp, copies: int) -> None:
    b = kernel.Builder.before(loop)
    is_counted = isinstance(loop, kernel.ForOp)
    if is_counted:
        for jump in kernel.jumps_of(loop):
            jump.operands = [loop.body.args[0], *jump.operands]

    def body(*carried: kernel.Value) -> list[SSAValue]:
        values = [value.ssa for value in carried]
        for _ in range(copies):
            if isinstance(loop, kernel.ForOp):
                b.break_if(b[values[0]] >= b[loop.upper], *values)
            values = copy_iteration(b, loop, values)
            if is_counted:
                values[0] = (b[values[0]] + 1).ssa
        return values

    results = b.loop(body, loop.starts)
    replace(loop, *(results[1:] if is_counted else results))


def _exits_after_loops(function: kernel.FuncOp) -> list[kernel.ReturnOp]:
    """The returns that can follow a loop that was cut short. No loop repeats after a cut."""
    exits, after_loop = [], False
    for op in function.body.walk(region_first=True):
        after_loop |= isinstance(op, kernel.LoopLikeOp)
        if after_loop and isinstance(op, kernel.ReturnOp):
            exits.append(op)
    return exits


@dataclass(frozen=True)
class WatchLoopBudgetPass(KernelPass):
    """Stretch llvmpipe's budget of iterations, and fail the launch if a thread spends it."""

    name = "vyre-watch-loop-budget"
    trips: int = 65535

    def run(self, function: kernel.FuncOp) -> None:
        site = TrapSite(f"a lane's loops passed the budget of {self.trips:,} trips", None, True)
        if site in function.interface.traps or _cost(function.body) < self.trips:
            return
        for loop in ops_of(function, kernel.LoopLikeOp):
            if (copies := _copies(loop, self.trips)) > 1:
                _repeat(loop, copies)
        function.update(traps=(*function.interface.traps, site))
        status, zero = function.require(Role.STATUS), function.require(Role.ZERO)
        code = len(function.interface.traps)
        for loop in ops_of(function, kernel.LoopOp):
            if not any(isinstance(op, kernel.AccessOp) and op.writes for op in walk(loop.body)):
                _keep_alive(loop, status, zero, code)
        for op in _exits_after_loops(function):
            _check_budget(kernel.Builder.before(op), status, zero, code)


def _keep_alive(loop: kernel.LoopOp, status: SSAValue, zero: SSAValue, code: int) -> None:
    """Use a loop's trip count, since Mesa deletes a loop with no effect, even an endless one."""
    count = loop.body.insert_arg(U32.type, len(loop.body.args))
    more = kernel.Builder.at_start(loop)[count] + 1
    for jump in kernel.jumps_of(loop):
        jump.operands = [*jump.operands, more.ssa]
    loop = add_results(loop, [U32.type], [zero])
    b = kernel.Builder.after(loop)
    _fail_if(b[loop.results[-1]] & b[zero] != 0, status, code)


def _check_budget(b: kernel.Builder, status: SSAValue, zero: SSAValue, code: int) -> None:
    (count,) = b.for_(0, b[zero] + _TEST_ITERATIONS, lambda _, count: [count + 1], [0])
    # This replaces any trap that was recorded, since a loop that was cut may have caused it.
    _fail_if(count != _TEST_ITERATIONS, status, code)


def _fail_if(condition: kernel.Value, status: SSAValue, code: int) -> None:
    b = condition.builder
    b.if_(condition, lambda: b.store(status, 0, code, order=Order.RELAXED, in_bounds=True))
