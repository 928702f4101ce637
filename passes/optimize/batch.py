"""Running a long loop in batches of iterations, so that several loads are in flight at once.

    for i in range(lo, hi):             batches = (hi - lo) // 4 if a[lo … hi) is in bounds else 0
        s += a[i]               →       for n in range(batches):
                                            i = lo + 4 * n
                                            x0, x1, x2, x3 = a[i], a[i + 1], a[i + 2], a[i + 3]
                                            s = s + x0 + x1 + x2 + x3
                                        for i in range(lo + 4 * batches, hi):
                                            s += a[i]

The loop itself stays, for the last iterations and for a thread whose test fails. An index that is
affine in the counter is in bounds on every iteration if it is on the last and has not wrapped on
the way, so the batches need no checks. Only plain loads of buffers that the loop never writes move
to the front of a batch; all else keeps its order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import producer
from vyre.dialects.operators import select
from vyre.passes.analysis.affine import slice_of
from vyre.passes.analysis.block_summary import (
    BlockSummary,
    counted_loops,
    likely_trip_count,
    trip_count,
)
from vyre.passes.analysis.kinds import KINDS, PURE, Kind, is_plain
from vyre.passes.base import RewritePass, statements
from vyre.passes.cloning import Copies, copy
from vyre.passes.optimize.range_checks import RangeChecks, index_from_first
from vyre.passes.optimize.unroll import Budget

BATCHED = "batched"
"""The attribute of a loop whose iterations each have `_MANY_LOADS` or more in flight."""
_MANY_LOADS = 16
_SIZES = ((4096, 64), (256, 16), (32, 8), (8, 4))
"""Pairs of a least trip count, and the number of loads in flight that suits it."""
_USUAL_TRIP_COUNT = 8
_MOST_COST = 320
_FEWEST_ON_A_TILE, _MOST_ON_A_TILE = 16, 16
_FEWEST_ELEMENTS = 1024
"""A loop over buffers that are all declared smaller is not worth the code."""


def _early_loads(loop: kernel.ForOp, body: BlockSummary) -> list[kernel.AccessOp]:
    """The loads that wait for nothing that an earlier iteration does."""
    unwritten = {buffer for buffer in body.by_buffer if not body.may_write(buffer)}
    late: set[SSAValue] = set(loop.carried)
    loads: list[kernel.AccessOp] = []
    for op in statements(loop.body):
        is_load = type(op) is kernel.LoadOp and is_plain(op) and op.buffer in unwritten
        if not (is_load or KINDS[type(op)] in PURE) or not late.isdisjoint(op.operands):
            late.update(op.results)
        elif type(op) is kernel.LoadOp and op.layout.space.is_global:
            loads.append(op)
    return loads


def _size_of(loop: kernel.ForOp, body: BlockSummary, loads: list[kernel.AccessOp]) -> int:
    if all(0 < load.layout.count < _FEWEST_ELEMENTS for load in loads):
        return 0
    iterations = likely_trip_count(loop, _USUAL_TRIP_COUNT)
    in_flight = next((size for least, size in _SIZES if iterations >= least), 0)
    size = min(max(in_flight // len(loads), min(in_flight, 4)), _MOST_COST // body.cost)
    return 1 << size.bit_length() >> 1  # rounded down to a power of two


def _unrolled_size(loop: kernel.ForOp, body: BlockSummary) -> int:
    """A loop over a tile in workgroup memory waits for no load, but pays for its counter."""
    iterations = trip_count(loop) or 0
    if iterations < _FEWEST_ON_A_TILE or not any(_reads_tile(op, loop) for op in body.accesses):
        return 0
    size = min(iterations & -iterations, _MOST_ON_A_TILE, _MOST_COST // body.cost)
    return 1 << size.bit_length() >> 1


def _reads_tile(op: kernel.AccessOp, loop: kernel.ForOp) -> bool:
    return not op.writes and op.layout.space is kernel.Space.WORKGROUP and op.parent is loop.body


def _batch(loop: kernel.ForOp, budget: Budget) -> bool:
    body = BlockSummary(loop.body)
    if not body.is_straight or body.has(Kind.OPAQUE, Kind.CONVERGENT, Kind.EXIT):
        return False
    if any(KINDS[type(op)] is not Kind.ATOMIC and not is_plain(op) for op in body.accesses):
        return False
    loads = _early_loads(loop, body)
    size = _size_of(loop, body, loads) if loads else _unrolled_size(loop, body)
    if size < 2 or not budget.spend(size * len(body.ops)):
        return False

    b = kernel.Builder.before(loop)
    lower, upper = b[loop.lower], b[loop.upper]
    batches = (upper.apply("max", lower) - lower) / size
    strides = RangeChecks(loop.body, loop.counter)
    checked = [
        op
        for op in body.accesses
        if op.parent is loop.body and op.mask is None and strides.can_check(op)
    ]
    for access in checked:
        batches = select(strides.is_inside(b, access, lower, batches * size - 1), batches, 0)
    front = slice_of(loop.body, loads)
    rest = [op for op in statements(loop.body) if op not in front]

    def run(number: kernel.Value, *carried: kernel.Value) -> list[SSAValue]:
        first = lower + number * size
        iterations: list[Copies] = [{loop.counter: (first + k).ssa} for k in range(size)]
        for copies in iterations:
            copy(b, front, copies)
        for load in loads:
            if (stride := strides.stride(load.index)) is not None:
                twins = [cast(Operation, producer(x[load.results[0]])) for x in iterations]
                index_from_first(twins, stride, never_wraps=load in checked)
        values = [value.ssa for value in carried]
        for copies in iterations:
            copies.update(zip(loop.carried, values, strict=True))
            copy(b, rest, copies)
            values = [copies.get(x, x) for x in kernel.terminator_of(loop.body).operands]
        return values

    for access in checked:
        access.in_bounds = UnitAttr()
    results = b.for_(0, batches, run, loop.initial)
    if size * len(loads) >= _MANY_LOADS:
        cast(Operation, loop.prev_op).attributes[BATCHED] = UnitAttr()
    for access in checked:
        access.in_bounds = None
    loop.operands = [(lower + batches * size).ssa, upper.ssa, *(x.ssa for x in results)]
    return True


@dataclass(frozen=True)
class BatchLoopsPass(RewritePass):
    """Unroll long loops that load, with their bounds checks hoisted and their loads first."""

    name = "vyre-batch-loops"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        budget = Budget(function)
        return sum(_batch(loop, budget) for loop in counted_loops(function)) > 0
