"""Leaving a retry loop after an iteration that found nothing to do.

    for _ in range(n):                       # nothing carried, the counter unused
        a, b = find(x), find(y)              # atomic reads, and minima that shorten the path
        if a != b:
            compare_exchange(parent[max(a, b)], max(a, b), min(a, b))

An iteration of such a loop is a function of the words that its atomics return. Call it *idle* if it
changed no word, and saw no word with two values. Atomics are relaxed, so each word has an order of
its own, and a copy of each of the iteration's atomics can be placed right after the iteration's
last atomic on that word. The copies return the same values, so they are the next iteration, idle
again, and no other thread can tell that they ran. All remaining iterations fit in this way: the
loop may stop.

"Changed nothing" alone would not do. A thread that reads a root, and then loses the race to link
it, has changed nothing and must try again. So an iteration keeps a small log of the words that it
has seen. If the log overflows, the iteration just does not count as idle.

A loop that waits for another thread remembers what it saw, or breaks or returns, or polls a buffer
that it never changes. All of those are left alone.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import cast

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import constant_bits
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, U32
from vyre.passes.analysis.block_summary import BlockSummary, counted_loops, likely_trip_count
from vyre.passes.analysis.kinds import KINDS, Kind, reads_constant_memory
from vyre.passes.base import RewritePass
from vyre.passes.optimize.atomics import only_reads
from vyre.passes.optimize.loop_carried import CarriedState, State

_LOG = 8
_EMPTY = U32.highest
_FEWEST_ITERATIONS = 16
_MOST_SITES = 16
_IDEMPOTENT = (kernel.Update.AND, kernel.Update.OR, kernel.Update.MIN, kernel.Update.MAX)


def _changes(b: kernel.Builder, op: kernel.AccessOp) -> kernel.Value:
    """Whether an atomic that has just run may have changed its word."""
    old, value = b[op.results[0]], b[op.data[-1]]
    if type(op) is not kernel.AtomicOp:
        return (old == b[op.data[0]]) & (old != value)
    return op.update.data.applied(old, value) != old


def _observe(op: kernel.AccessOp, salt: int, state: State) -> State:
    """The state is whether the iteration is busy, then the log's keys, then their values.

    Two words that share a key can only make an iteration look busy.
    """
    b = kernel.Builder.after(op)
    if KINDS[type(op)] is Kind.STORE:
        return [b.constant(True, BOOL).ssa, *state[1:]]
    busy, *log = (b[value] for value in state)
    keys, values = log[:_LOG], log[_LOG:]
    key, seen = b[op.index] + salt, b[op.results[0]].to(U32)
    hits = [key == known for known in keys]
    differs = [hit & (seen != value) for hit, value in zip(hits, values, strict=True)]
    is_known = reduce(or_, hits)
    is_lost = (key == _EMPTY) | (~is_known & (keys[-1] != _EMPTY))
    pushed = [key, *keys[:-1], seen, *values[:-1]]
    log = [select(is_known, old, new) for old, new in zip(log, pushed, strict=True)]
    return [x.ssa for x in (reduce(or_, [busy, _changes(b, op), is_lost, *differs]), *log)]


def _always_writes(op: Operation) -> bool:
    if type(op) is kernel.AtomicOp:
        return op.update.data not in _IDEMPOTENT and constant_bits(op.value) != 0
    return KINDS[type(op)] is Kind.STORE


def _sites_of(loop: kernel.ForOp) -> list[kernel.AccessOp]:
    """The accesses to watch, if this is a retry loop that is worth watching."""
    is_short = likely_trip_count(loop, _FEWEST_ITERATIONS) < _FEWEST_ITERATIONS
    if is_short or loop.results or loop.counter.first_use:
        return []
    body = BlockSummary(loop.body)
    sites = [op for op in body.accesses if not reads_constant_memory(op)]
    is_eligible = (
        body.has(Kind.ATOMIC)
        and not body.has(Kind.OPAQUE, Kind.MEMORY, Kind.CONVERGENT, Kind.LOOP)
        and all(op.writes and op.layout.element.bits == 32 for op in sites)
        and all(type(jump) is kernel.ContinueOp for jump in kernel.jumps_of(loop))
        and not any(map(_always_writes, loop.body.ops))
        and not _may_wait(body)
    )
    return sites if is_eligible and len(sites) <= _MOST_SITES else []


def _may_wait(body: BlockSummary) -> bool:
    """Whether a thread may be polling a buffer that the loop only reads, or polling to return."""
    return any(type(op) is kernel.ReturnOp for op in body.ops) or any(
        all(map(only_reads, accesses)) for accesses in body.by_buffer.values()
    )


def _watch(loop: kernel.ForOp) -> bool:
    if not (sites := _sites_of(loop)):
        return False
    salts: dict[SSAValue, int] = {}

    def step(op: Operation, state: State) -> State:
        salt = salts.setdefault(op.operands[0], len(salts) * 0x9E3779B9)
        return _observe(cast(kernel.AccessOp, op), salt, state)

    def leave_if_idle(jump: Operation, state: State) -> None:
        b = kernel.Builder.before(jump)
        b.break_if(~b[state[0]])

    b = kernel.Builder.before(loop)
    start = [b.ssa(False, BOOL), *[b.ssa(_EMPTY)] * (2 * _LOG)]
    CarriedState(loop, sites, step).through_block(loop.body, start, leave_if_idle)
    return True


@dataclass(frozen=True)
class LeaveIdleLoopsPass(RewritePass):
    """Leave a counted retry loop after an iteration whose atomics found and changed nothing."""

    name = "vyre-leave-idle-loops"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        return sum(map(_watch, counted_loops(function))) > 0
