"""Fewer atomics: those whose results nobody uses are combined before they reach memory.

Integer add, min, max, and, or and xor commute and associate. So if code touches a buffer with one
of these alone, looks at none of the results, and does not synchronise, then no thread can tell when
or in what groups the updates land, provided that they land before that code ends. They are
gathered in a register through a loop, across a subgroup, or in workgroup memory.
"""

from __future__ import annotations

from collections import defaultdict
from contextlib import nullcontext
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Reduction, Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import constant_bits
from vyre.dialects.operators import select
from vyre.dialects.scalars import SUBGROUP_SIZE, Scalar
from vyre.passes.analysis.block_summary import BlockSummary, is_used, likely_runs
from vyre.passes.analysis.kinds import KINDS, LOOPS, Kind
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import RewritePass, ops_of
from vyre.passes.edits import erase, masked, replace, set_mask
from vyre.passes.legalize.threads import GuardThreadsPass
from vyre.passes.optimize.loop_carried import CarriedState, State
from vyre.passes.thread_guard import guard_lifted

_REDUCTIONS = {kernel.Update(r): r for r in Reduction if r is not Reduction.MUL}
_MOST_ACCUMULATORS = 8
_MOST_PRIVATE, _USUAL_PRIVATE = 2048, 1024
"""Elements of workgroup memory for a buffer whose count is declared, and for any other."""
_USUAL_TRIP_COUNT = 16
_UPDATES_AN_ELEMENT = 4
"""The fewest updates for each element that repay zeroing and flushing a copy of it."""


def _identity(op: kernel.AtomicOp) -> int:
    return _REDUCTIONS[op.update.data].identity(Scalar.of(op.value))


def _contribution(b: kernel.Builder, op: kernel.AtomicOp) -> kernel.Value:
    return b[op.value] if op.mask is None else select(b[op.mask], b[op.value], _identity(op))


def only_reads(op: Operation) -> bool:
    """Whether an op is an atomic that never changes its word, such as an `or` with 0."""
    return (
        type(op) is kernel.AtomicOp
        and op.update.data in _REDUCTIONS
        and constant_bits(op.value) == _identity(op)
    )


def combinable(code: BlockSummary) -> list[list[kernel.AtomicOp]]:
    """The updates of each buffer whose updates may be put off until the end of the code."""
    if not code.has(Kind.ATOMIC) or code.has(Kind.EXIT) or code.communicates:
        return []
    groups = []
    for buffer, accesses in code.by_buffer.items():
        if any(effects.may_access(buffer) for effects in code.footprints):
            continue
        updates = {op.update.data if type(op) is kernel.AtomicOp else None for op in accesses}
        if len(updates) == 1 and updates <= _REDUCTIONS.keys():
            groups.append(cast(list[kernel.AtomicOp], accesses))
    return groups


def _accumulate(loop: kernel.LoopLikeOp, words: list[list[kernel.AtomicOp]]) -> None:
    slots = {site: k for k, sites in enumerate(words) for site in sites}

    def step(site: Operation, state: State) -> State:
        op = cast(kernel.AtomicOp, site)
        b, k = kernel.Builder.before(op), slots[op]
        total = b[state[k]].apply(op.update.data, _contribution(b, op))
        return [*state[:k], total.ssa, *state[k + 1 :]]

    b = kernel.Builder.before(loop)
    start = [b.ssa(_identity(op), Scalar.of(op.value)) for op, *_ in words]
    new, totals = CarriedState(loop, slots, step).through_loop(loop, start)
    b = kernel.Builder.after(new)
    for (op, *_), total, nothing in zip(words, totals, start, strict=True):
        b.location = op.location
        b.atomic(op.update.data, op.buffer, op.index, total, b[total] != b[nothing])
    for site in slots:
        erase(site)


def _sink(block: Block) -> bool:
    changed = False
    for op in ops_in(block):
        if not op.regions:
            continue
        inner = blocks_of(op)
        if KINDS[type(op)] in LOOPS and KINDS[type(inner[0].last_op or op)] is Kind.JUMP:
            body, words = BlockSummary(inner[0]), defaultdict(list)
            for site in (site for group in combinable(body) for site in group):
                if body.is_outside(site.index):
                    words[site.buffer, site.index].append(site)
            if words:
                _accumulate(cast(kernel.LoopLikeOp, op), list(words.values())[:_MOST_ACCUMULATORS])
                changed = True
        changed |= sum(map(_sink, inner)) > 0
    return changed


@dataclass(frozen=True)
class SinkAtomicsPass(RewritePass):
    """Gather a loop's updates of one word in a register, and apply them once after it."""

    name = "vyre-sink-atomics"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        return _sink(function.body)


@dataclass(frozen=True)
class ReduceAtomicsPass(RewritePass):
    """Let one thread apply the updates of a whole subgroup, if all its threads go to one word.

    A kernel that has subgroup ops is taken to have done this itself.
    """

    name = "vyre-reduce-atomics"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        code = BlockSummary(function.body)
        if code.has(Kind.CONVERGENT) or function.interface.lanes % SUBGROUP_SIZE:
            return False
        sites = [op for group in combinable(code) for op in group if op.layout.element.bits == 32]
        if sites:
            # In one dimension the guard lets a subgroup's first thread through, if it lets any.
            is_flat = function.interface.lanes == function.interface.workgroup[0]
            with guard_lifted(function) if is_flat else nullcontext():
                uniformity = Uniformity(function)
            sites = [
                op
                for op in sites
                if uniformity.control(op, Scope.SUBGROUP)
                and uniformity.value(op.index, Scope.SUBGROUP)
            ]
        for op in sites:
            b = kernel.Builder.before(op)
            total = b.value(kernel.ReduceOp(_REDUCTIONS[op.update.data], _contribution(b, op).ssa))
            is_first = b.id(IdKind.LINEAR) & SUBGROUP_SIZE - 1 == 0
            b.atomic(
                op.update.data, op.buffer, op.index, total, is_first & (total != _identity(op))
            )
            erase(op)
        return bool(sites)


def private_size(sites: list[kernel.AtomicOp]) -> int:
    """How many of a buffer's first elements are worth a copy in workgroup memory."""
    op = sites[0]
    element, space, count = op.layout
    if element.bits != 32 or space is kernel.Space.WORKGROUP or _identity(op):
        return 0
    if count:
        return count if count <= _MOST_PRIVATE else 0
    return _USUAL_PRIVATE if op.update.data is kernel.Update.ADD else 0


def _privatize(function: kernel.FuncOp, sites: list[kernel.AtomicOp], size: int) -> None:
    buffer, update, threads = sites[0].buffer, sites[0].update.data, function.interface.lanes
    b = kernel.Builder(InsertPoint.at_start(function.body), sites[0].location)
    private = b.insert(kernel.AllocOp("private", sites[0].layout.element, size)).result
    for op in sites:
        b = kernel.Builder.before(op)
        is_low = b[op.index] < size
        b.atomic(update, private, op.index, op.value, masked(op, is_low), in_bounds=True)
        set_mask(op, masked(op, ~is_low).ssa)

    def flush(turn: kernel.Value) -> None:
        index = turn * threads + b.id(IdKind.LINEAR)
        total = b.load(private, index)
        b.atomic(update, buffer, index, total, total != 0)

    b.point = InsertPoint.before(kernel.terminator_of(function.body))
    b.insert(kernel.BarrierOp())
    b.for_(0, -(-size // threads), flush)


@dataclass(frozen=True)
class PrivatizeAtomicsPass(RewritePass):
    """Gather a workgroup's many updates of a small buffer in workgroup memory.

    A kernel that has workgroup memory already is left alone, so that it stays within any limit.
    """

    name = "vyre-privatize-atomics"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        GuardThreadsPass().run(function)
        code = BlockSummary(function.body)
        has_own = kernel.allocs_in(function, kernel.Space.WORKGROUP)
        if has_own or type(function.body.last_op) is not kernel.ReturnOp:
            return False
        for sites in combinable(code):
            runs = sum(likely_runs(op, _USUAL_TRIP_COUNT) for op in sites)
            size, is_in_loop = private_size(sites), likely_runs(sites[0], 2) > 1
            if is_in_loop and 0 < size * _UPDATES_AN_ELEMENT <= runs * function.interface.lanes:
                _privatize(function, sites, size)
                return True
        return False


@dataclass(frozen=True)
class AtomicsToLoadsPass(RewritePass):
    """Turn an update that changes nothing into an atomic load, which threads need not queue for.

    Next to a fence an update orders more than a load does, so a kernel with one is left alone.
    """

    name = "vyre-atomics-to-loads"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        sites = [op for op in ops_of(function, kernel.AtomicOp) if only_reads(op) and is_used(op)]
        if not sites or ops_of(function, kernel.FenceOp):
            return False
        for op in sites:
            how = {"order": Order.RELAXED, "in_bounds": op.in_bounds is not None}
            replace(op, kernel.Builder.before(op).load(op.buffer, op.index, op.mask, **how))
        return True
