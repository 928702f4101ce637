"""Software pipelining: a loop starts the copies of later iterations before it needs them.

A ring of one slot in a loop's body moves out of the loop and gets several. The scalar code that
gives its origins and ends the loop is cloned, and runs ahead on loop-carried values of its own, so
the trip count need not be known. With three slots:

    copy(0) into slot 0; copy(1) into slot 1
    for i in …:
        copy(i + 2) into the slot of i - 1        once every thread has left that
        total = dot(await slot i % 3, …, total)

If nothing in the loop but `wgmma` touches the totals, the products stay in flight too. An iteration
then waits only for the one before it, and refills that one's slot at its end.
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
from vyre.passes.analysis.kinds import KINDS, Kind, is_speculatable, reads_constant_memory
from vyre.passes.base import ops_of, walk
from vyre.passes.cloning import Copies, copy
from vyre.passes.edits import add_results, erase, move_before, redirect
from vyre.passes.tile.allocate import SLACK, Lifetimes
from vyre.passes.tile.base import TilePass, ancestor_in, untransposed

_RESERVED = 1 << 10
"""What CUDA keeps of a multiprocessor's shared memory, for each workgroup."""


def _exit_test(loop: kernel.LoopLikeOp) -> kernel.IfOp | None:
    """The `if … break` that opens a `loop`."""
    first = next(op for op in loop.body.ops if not is_speculatable(op))
    if type(loop) is kernel.LoopOp and type(first) is kernel.IfOp and not first.results:
        ends = type(first.then.first_op), type(first.otherwise.first_op)
        return first if ends == (kernel.BreakOp, kernel.YieldOp) else None
    return None


def _is_regular(loop: kernel.LoopLikeOp) -> bool:
    """Whether only its count or its opening test ends a loop, or cuts an iteration short."""
    test = _exit_test(loop)
    expected = [test.then.first_op] if test else []
    is_ended = test is not None or type(loop) is kernel.ForOp
    leaves = any(
        KINDS[type(op)] is Kind.EXIT or type(op) is kernel.GridSyncOp for op in walk(loop.body)
    )
    is_plain = kernel.jumps_of(loop) == [*expected, loop.body.last_op]
    return is_ended and is_plain and type(loop.body.last_op) is kernel.ContinueOp and not leaves


def _slice(loop: kernel.LoopLikeOp, roots: Sequence[SSAValue]) -> set[SSAValue] | None:
    """The values of a loop's body from which these follow, if all can be computed early."""
    found, pending = set[SSAValue](), list(roots)
    following = kernel.terminator_of(loop.body).operands
    while pending:
        if (value := pending.pop()) in found:
            continue
        if value.owner is loop.body:
            pending += [following[k] for k, x in enumerate(loop.carried) if x is value]
        elif not isinstance(op := value.owner, Operation) or op.parent is not loop.body:
            continue
        elif is_speculatable(op) or reads_constant_memory(op):
            pending += op.operands
        else:
            return None
        found.add(value)
    return found


class _Ahead:
    """The part of a loop that runs ahead. Its state is some of the body's arguments, and a flag."""

    def __init__(self, loop: kernel.LoopLikeOp, copies: Sequence[tile.CopyOp]) -> None:
        self.test, self.copies = _exit_test(loop), copies
        self.upper = loop.upper if type(loop) is kernel.ForOp else None
        roots = [x for op in copies for x in op.box.operands]
        values = _slice(loop, [*roots, self.test.condition if self.test else loop.body.args[0]])
        assert values is not None
        self.ops = [op for op in loop.body.ops if not values.isdisjoint(op.results)]
        self.arguments = [x for x in loop.body.args if x in values]
        self.starts = [loop.starts[x.index] for x in self.arguments]
        following = kernel.terminator_of(loop.body).operands
        self.following = [following[k] for k, x in enumerate(loop.carried) if x in values]

    def step(self, b: Builder, state: Sequence[SSAValue], slot: SSAValue) -> list[SSAValue]:
        """Start one iteration's copies if the loop gets that far, and give the next state."""
        known: Copies = dict(zip(self.arguments, state, strict=False))
        copy(b, self.ops, known)
        if self.test is not None:
            goes_on, counter = ~b[known.get(self.test.condition, self.test.condition)], []
        else:
            assert self.upper is not None
            goes_on, counter = b[state[0]] < b[self.upper], [(b[state[0]] + 1).ssa]
        is_alive = (b[state[-1]] & goes_on).ssa
        for op in self.copies:
            operands = [*(known.get(x, x) for x in op.operands[:-2]), slot, is_alive]
            b.insert(tile.CopyOp(operands, axes=op.axes.data, in_bounds=True)).at(op.location)
        return [*counter, *(known.get(x, x) for x in self.following), is_alive]


def _users(ring: SSAValue, kind: type[Operation]) -> list[Operation]:
    return [use.operation for use in ring.uses if type(use.operation) is kind]


def _may_stay_in_flight(loop: kernel.LoopLikeOp, rings: Sequence[SSAValue]) -> list[tile.DotOp]:
    """The loop's products, if each only adds to a total of its own, from tiles that outlast it."""
    dots = [op for op in walk(loop.body) if type(op) is tile.DotOp]
    end, test = kernel.terminator_of(loop.body), _exit_test(loop)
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


@dataclass(frozen=True)
class PipelineTilesPass(TilePass):
    """Start each loop's asynchronous copies some iterations early, into rings of several slots."""

    name = "vyre-tile-pipeline"
    FOLLOWS = "vyre-tile-place"

    def lower(self, function: kernel.FuncOp) -> None:
        for loop in ops_of(function, kernel.LoopLikeOp):
            copies = self._early_copies(loop) if _is_regular(loop) else []
            if copies and (slots := self._slots(function, loop, copies)) > 1:
                _pipeline(loop, copies, slots)
        for ring in ops_of(function, tile.AllocOp):
            if ring.slots.data == 1:
                _sink_wait(ring)

    def _early_copies(self, loop: kernel.LoopLikeOp) -> list[tile.CopyOp]:
        test = [x.condition for x in [_exit_test(loop)] if x]
        copies = [op for op in loop.body.ops if type(op) is tile.CopyOp]
        single = [op for op in copies if op.ring.slots.data == 1]
        return [op for op in single if _slice(loop, [*op.box.operands, *test]) is not None]

    def _slots(
        self, function: kernel.FuncOp, loop: kernel.LoopLikeOp, copies: Sequence[tile.CopyOp]
    ) -> int:
        """Three if two workgroups can then share a multiprocessor, and else up to four.

        Two will do where each `wgmma` is waited for: there only other workgroups hide the waits.
        """
        rings, lifetimes = {op.ring for op in copies}, Lifetimes(function)
        lifetimes.spans = [span for span in lifetimes.spans if span.op not in rings]
        each, others = sum(op.moved.nbytes for op in copies), lifetimes.peak(loop) + SLACK
        fitting = (self.room(function) - others) // each
        is_halved = others + 3 * each <= (self.room(function) - _RESERVED) // 2
        has_wgmma = any(type(x) is tile.DotOp and x.instruction == "wgmma" for x in walk(loop.body))
        waits = has_wgmma and not _may_stay_in_flight(loop, [ring.result for ring in rings])
        return min(self.stages or (2 if waits else 3 if is_halved else 4), fitting)


def _pipeline(loop: kernel.LoopLikeOp, copies: Sequence[tile.CopyOp], slots: int) -> None:
    ahead, rings = _Ahead(loop, copies), [op.ring.result for op in copies]
    in_flight, end = _may_stay_in_flight(loop, rings), kernel.terminator_of(loop.body)
    waits = [wait for ring in rings for wait in _users(ring, tile.AwaitOp)]
    for op in copies:
        op.ring.slots = NaturalAttr(slots)
        move_before([op.ring], loop)

    b = Builder.before(loop)
    state = [*ahead.starts, b.ssa(True, BOOL)]
    for k in range(slots - 1):
        state = ahead.step(b, state, b.ssa(k))
    initial = [b.ssa(0), b.ssa(0), b.ssa(slots - 1), *state]
    added = [loop.body.insert_arg(x.type, len(loop.body.args)) for x in initial]
    slot, lap, previous, *carried = added
    slot.name_hint, lap.name_hint, previous.name_hint = "slot", "lap", "previous"

    # Each thread's own copies are known to the others only past the barrier before the refill.
    top = ahead.test.next_op if ahead.test else loop.body.first_op
    assert top is not None
    b, by_threads = Builder.before(top), copies[0].ring.by.data == "thread"
    for wait in waits:
        wait.operands = [wait.operands[0], slot, lap]
        wait.properties["later"] = NaturalAttr((slots - 2) * len(rings))
        if by_threads:
            move_before([wait], top)
    if in_flight:
        b = Builder.before(end)
        b.insert(tile.DrainOp(later=len(in_flight)))
    following = ahead.step(b, carried, previous)
    b = Builder.before(end)
    wraps = b[slot] == slots - 1
    turned = select(wraps, 0, b[slot] + 1).ssa, (b[lap] ^ wraps.to(U32)).ssa, slot
    end.operands = [*end.operands, *turned, *following]
    if ahead.test and (leave := ahead.test.then.first_op):
        leave.operands = [*leave.operands, *added]
    for op in copies:
        erase(op)

    totals = [loop.body.args.index(dot.operands[2]) - len(loop.body.args) for dot in in_flight]
    loop = add_results(loop, [x.type for x in initial], initial)
    b = Builder.after(loop)
    for dot, k in zip(in_flight, totals, strict=True):
        dot.in_flight, total = UnitAttr(), loop.results[k]
        uses = list(total.uses)
        redirect(uses, b.insert(tile.DrainOp([total], [total.type], later=0)).result)
    for ring in rings:
        (free,) = _users(ring, tile.FreeOp)
        free.detach()
        b.insert(free)
