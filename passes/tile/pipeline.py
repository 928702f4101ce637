"""Software pipelining: a loop starts the copies of later iterations before it needs them.

A ring of one slot in a loop's body moves out of the loop and gets several. The origins of later
iterations come from `lookahead.py`. With three slots:

    copy(0) into slot 0; copy(1) into slot 1      the prologue
    for i in …:
        copy(i + 2) into the slot of i - 1        once every thread has left that
        total = dot(await slot i % 3, …, total)

If nothing in the loop but `wgmma` touches the totals, the products stay in flight too. An iteration
then waits only for the one before it, and refills that one's slot at its end.

A *persistent* kernel has such a loop inside another, over its tiles of the result. There the rings
go on from tile to tile, and a tile's store overlaps the next one's products:

    prologue(0)
    for t in …:
        total = the loop above
        prologue(t + 1)
        await the store of t - 1; start to store total
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.attributes import NaturalAttr
from vyre.dialects.kernel import Builder
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, U32
from vyre.passes.analysis.kinds import KINDS, Kind
from vyre.passes.base import ops_of, walk
from vyre.passes.cloning import Copies
from vyre.passes.edits import carry_more, erase, move_before, redirect
from vyre.passes.tile.allocate import SLACK, Lifetimes
from vyre.passes.tile.base import TilePass, ancestor_in, untransposed
from vyre.passes.tile.lookahead import Lookahead, State, exit_test

_RESERVED = 1 << 10
"""What CUDA keeps of a multiprocessor's shared memory, for each workgroup."""


def _users(ring: SSAValue, kind: type[Operation]) -> list[Operation]:
    return [use.operation for use in ring.uses if type(use.operation) is kind]


def _may_stay_in_flight(loop: kernel.LoopLikeOp, rings: Sequence[SSAValue]) -> list[tile.DotOp]:
    """The loop's products, if each only adds to a total of its own, from tiles that outlast it."""
    dots = [op for op in walk(loop.body) if type(op) is tile.DotOp]
    end, test = kernel.terminator_of(loop.body), exit_test(loop)
    for dot in dots:
        total = dot.operands[2]
        if dot.instruction != "wgmma" or dot.parent is not loop.body or total not in loop.carried:
            return []
        k = loop.carried.index(total)
        uses = {(use.operation, use.index) for value in (total, dot.result) for use in value.uses}
        if uses - {(test and test.then.first_op, k)} != {(dot, 2), (end, k)}:
            return []
        if end.operands[k] is not dot.result:
            return []
        for source in (untransposed(x)[0].owner for x in dot.operands[:2]):
            if type(source) is not tile.AwaitOp or source.operands[0] not in rings:
                return []
    return dots


def _sink_wait(ring: tile.AllocOp) -> None:
    """Wait for a single copy as late as possible, so that the next ones start meanwhile."""
    (wait,), (free,) = _users(ring.result, tile.AwaitOp), _users(ring.result, tile.FreeOp)
    users = {ancestor_in(wait.parent, use.operation) for use in wait.results[0].uses}
    anchor = free.next_op
    while anchor and anchor not in users:
        if any(KINDS[type(op)] in (Kind.EXIT, Kind.JUMP, Kind.YIELD) for op in anchor.walk()):
            break
        anchor = anchor.next_op
    assert anchor is not None
    move_before([wait, free], anchor)


def _hand_on(loop: kernel.LoopLikeOp, following: Sequence[SSAValue]) -> None:
    """Extend the jumps of a loop that has a lookahead, after `carry_more`."""
    end = kernel.terminator_of(loop.body)
    end.operands = [*end.operands, *following]
    if (test := exit_test(loop)) and (leave := test.then.first_op):
        leave.operands = [*leave.operands, *loop.carried[-len(following) :]]


class _Pipeline:
    """The rewrite of one loop. A *cursor* is a slot, its lap, and the slot before it."""

    def __init__(self, loop: kernel.LoopLikeOp, copies: Sequence[tile.CopyOp]) -> None:
        ahead = Lookahead.of(loop, [x for op in copies for x in op.box.operands])
        assert ahead is not None
        self.loop, self.copies, self.ahead = loop, copies, ahead
        self.rings = [op.ring.result for op in copies]
        self.in_flight = _may_stay_in_flight(loop, self.rings)

    def within_one_loop(self, slots: int) -> None:
        b, cursor = self._open(self.loop, slots)
        self._rewrite(cursor, self._prologue(b, cursor[0]))
        self._drain(b := Builder.after(self.loop))
        self._free(b)

    def across(self, outer: kernel.LoopLikeOp, around: Lookahead, slots: int) -> kernel.LoopLikeOp:
        """Pipeline over the iterations of the outer loop too, and give what replaces that."""
        b, initial = self._open(outer, slots)
        known, state = around.step(b, State(around.starts, b.ssa(True, BOOL)))
        self._prologue(b, initial[0], known, state.is_alive)
        # A division is slow, so an iteration takes over those that the lookahead made for it.
        divisions, own = around.results_of("div", "rem"), len(outer.results)
        outer = carry_more(outer, [*initial, *(known[x] for x in divisions)])
        slot, lap, previous, *results = outer.carried[own:]
        cursor = self._rewrite([slot, lap, previous], self._prologue(Builder.before(self.loop)))
        # The next prologue comes before the last product has ended, whose slot it leaves alone.
        b = Builder.after(self.loop)
        _, state = around.step(b, State(around.arguments, b.ssa(True, BOOL)))
        known, state = around.step(b, state)
        self._prologue(b, cursor[0], known, state.is_alive)
        _hand_on(outer, [*cursor, *(known[x] for x in divisions)])
        for division, result in zip(divisions, results, strict=True):
            division.replace_all_uses_with(result)
        self._drain(b)
        self._free(Builder.after(outer))
        return outer

    def _open(self, loop: kernel.LoopLikeOp, slots: int) -> tuple[Builder, Sequence[SSAValue]]:
        """Put the rings before a loop, and give the first cursor."""
        for op in self.copies:
            op.ring.slots = NaturalAttr(slots)
            move_before([op.ring], loop)
        b = Builder.before(loop)
        return b, [b.ssa(0), b.ssa(0), b.ssa(slots - 1)]

    @property
    def _slots(self) -> int:
        return self.copies[0].ring.slots.data

    def _start(self, b: Builder, known: Copies, slot: SSAValue, is_alive: SSAValue) -> None:
        for op in self.copies:
            operands = [*(known.get(x, x) for x in op.operands[:-2]), slot, is_alive]
            b.insert(tile.CopyOp(operands, axes=op.axes.data, in_bounds=True)).at(op.location)

    def _prologue(
        self,
        b: Builder,
        slot: SSAValue | None = None,
        outside: Copies | None = None,
        is_alive: SSAValue | None = None,
    ) -> State:
        """Run ahead of the loop's start, and with a slot fill all but one from that on."""
        starts = [(outside or {}).get(x, x) for x in self.ahead.starts]
        state = State(starts, is_alive or b.ssa(True, BOOL))
        for k in range(self._slots - 1):
            known, state = self.ahead.step(b, state, outside)
            if slot is not None:
                self._start(b, known, ((b[slot] + k) % self._slots).ssa, state.is_alive)
        return state

    def _rewrite(self, cursor: Sequence[SSAValue], state: State) -> Sequence[SSAValue]:
        """Rewrite the loop itself, and give the cursor with which it ends."""
        own, slots, test = len(self.loop.results), self._slots, self.ahead.test
        self.loop = loop = carry_more(self.loop, [*cursor, *state.values, state.is_alive])
        end = kernel.terminator_of(loop.body)
        slot, lap, previous, *values, is_alive = loop.carried[own:]
        slot.name_hint, lap.name_hint, previous.name_hint = "slot", "lap", "previous"

        # Each thread's own copies are known to the others only past the barrier before the refill.
        top = test.next_op if test else loop.body.first_op
        assert top is not None
        for wait in (wait for ring in self.rings for wait in _users(ring, tile.AwaitOp)):
            wait.operands = [wait.operands[0], slot, lap]
            wait.properties["later"] = NaturalAttr((slots - 2) * len(self.rings))
            if self.copies[0].ring.by.data == "thread":
                move_before([wait], top)
        b = Builder.before(end if self.in_flight else top)
        if self.in_flight:
            b.insert(tile.DrainOp(later=len(self.in_flight)))
        known, state = self.ahead.step(b, State(values, is_alive))
        self._start(b, known, previous, state.is_alive)
        b = Builder.before(end)
        wraps = b[slot] == slots - 1
        turned = select(wraps, 0, b[slot] + 1).ssa, (b[lap] ^ wraps.to(U32)).ssa, slot
        _hand_on(loop, [*turned, *state.values, state.is_alive])
        return loop.results[own:][: len(cursor)]

    def _drain(self, b: Builder) -> None:
        """After the loop, wait for the products that it leaves in flight."""
        for dot in self.in_flight:
            total = self.loop.results[self.loop.carried.index(dot.operands[2])]
            dot.in_flight, uses = UnitAttr(), list(total.uses)
            redirect(uses, b.insert(tile.DrainOp([total], [total.type], later=0)).result)

    def _free(self, b: Builder) -> None:
        for op in self.copies:
            erase(op)
        for ring in self.rings:
            (free,) = _users(ring, tile.FreeOp)
            free.detach()
            b.insert(free)


@dataclass(frozen=True)
class PipelineTilesPass(TilePass):
    """Start each loop's asynchronous copies some iterations early, into rings of several slots."""

    name = "vyre-tile-pipeline"
    FOLLOWS = "vyre-tile-place"

    def lower(self, function: kernel.FuncOp) -> None:
        for loop in ops_of(function, kernel.LoopLikeOp):
            copies = [op for op in loop.body.ops if type(op) is tile.CopyOp]
            single = [op for op in copies if op.ring.slots.data == 1]
            if early := [op for op in single if Lookahead.of(loop, op.box.operands)]:
                self._pipeline(function, _Pipeline(loop, early))
        for ring in ops_of(function, tile.AllocOp):
            if ring.slots.data == 1:
                _sink_wait(ring)

    def _pipeline(self, function: kernel.FuncOp, inner: _Pipeline) -> None:
        slots, outer = self._slots(function, inner, inner.loop), inner.loop.parent_op()
        if inner.in_flight and isinstance(outer, kernel.LoopLikeOp):
            # Fewer than three starve the products, and more mean that a second workgroup has gone.
            fewer = self._slots(function, inner, outer)
            if 3 <= fewer <= slots and (around := Lookahead.of(outer, inner.ahead.inputs)):
                self._overlap_stores(function, inner.across(outer, around, fewer))
                return
        if slots > 1:
            inner.within_one_loop(slots)

    def _slots(self, function: kernel.FuncOp, inner: _Pipeline, within: Operation) -> int:
        """Three if two workgroups can then share a multiprocessor, and else up to four.

        Two will do where each `wgmma` is waited for: there only other workgroups hide the waits.
        """
        rings, lifetimes = {op.ring for op in inner.copies}, Lifetimes(function)
        lifetimes.spans = [span for span in lifetimes.spans if span.op not in rings]
        each, others = sum(op.moved.nbytes for op in inner.copies), lifetimes.peak(within) + SLACK
        fitting = (self.room(function) - others) // each
        is_halved = others + 3 * each <= (self.room(function) - _RESERVED) // 2
        dots = (op for op in walk(inner.loop.body) if type(op) is tile.DotOp)
        waits = not inner.in_flight and any(dot.instruction == "wgmma" for dot in dots)
        return min(self.stages or (2 if waits else 3 if is_halved else 4), fitting)

    def _overlap_stores(self, function: kernel.FuncOp, loop: kernel.LoopLikeOp) -> None:
        """Leave each tensor store of a loop in flight, if its tile can keep its memory so long."""
        for store in [op for op in loop.body.ops if type(op) is tile.StoreOp and not op.in_flight]:
            if type(stage := store.operands[-1].owner) is not tile.StageOp:
                continue
            store.in_flight = UnitAttr()
            if Lifetimes(function).peak() + SLACK > self.room(function):
                store.in_flight = None
                continue
            Builder.before(stage).insert(tile.AwaitStoresOp())
            Builder.after(loop).insert(tile.AwaitStoresOp())
