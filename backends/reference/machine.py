"""The scheduler, which runs one batch to its end.

It always runs the lowest segment at which lanes wait, for all of those lanes at once. Lanes thus
diverge at a branch and reconverge at its join, and the cost of a segment follows the lanes in it.

Lockstep alone would hang on `while locked(): pass`, since the lane that holds the lock waits at
the loop's exit. So lanes can be *held* until all others have gone as far as they can:

- at the head of a loop whose last iteration changed nothing, or that has polled memory for long;
- at a barrier that the rest of their workgroup has yet to reach;
- before a subgroup op or a back edge, while a lane of their subgroup is held behind them.

If a whole round of that changes nothing, the third rule is waived once; if that does not help,
the lanes wait for ever, which is an error.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from vyre.backends.reference.code import Code, Routine
from vyre.backends.reference.flow import Loop, Segment
from vyre.backends.reference.lanes import Arrival, Lanes, pick
from vyre.backends.reference.profiler import Profiler
from vyre.backends.reference.state import Slots, State
from vyre.common.errors import LaunchError, Note
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.dialects.scalars import Array

_TIME_SLICE = 1024
_LANES_PER_STEP = 1024


@dataclass
class _Watch:
    """How many iterations the same lanes have made of a loop, and how things stood one ago."""

    count: int
    iterations: int = 0
    values: Sequence[Array] = ()
    changes: int = -1


class Machine:
    """Runs the code for one batch."""

    def __init__(
        self,
        code: Code,
        slots: Slots,
        state: State,
        profiler: Profiler | None,
        max_steps: int | None,
    ) -> None:
        self._routines, self._slots, self._state = code.routines, slots, state
        self._profiler, self._max_steps, self._steps = profiler, max_steps, 0
        self._batch = batch = state.batch
        self._registers: list[tuple[Array, Lanes] | None] = [None] * code.register_count
        self._queue: list[int] = []
        self._waiting: dict[int, list[Arrival]] = {}
        self._watches: dict[int, _Watch] = {}
        self._alive = batch.size
        self._ended: list[Lanes] = []
        self._alive_in_group = np.full(batch.groups, batch.width)
        self._held: list[tuple[int, Arrival]] = []
        self._home: Lanes | None = None
        """Once a lane has been held: the set for registers that have an element for every lane."""
        self._last_round: object = None
        self._may_overtake = False

    def run(self) -> None:
        self._send(0, self._batch.everyone, ())
        while self._queue or self._wake():
            number = heappop(self._queue)
            self._follow(number, *Lanes.join(self._waiting.pop(number)))

    def _send(self, number: int, lanes: Lanes, values: Sequence[Array]) -> None:
        if number not in self._waiting:
            self._waiting[number] = []
            heappush(self._queue, number)
        self._waiting[number].append((lanes, values))

    def _follow(self, number: int, lanes: Lanes, values: Sequence[Array]) -> None:
        """Run lanes from a segment on, for as long as no others are further behind."""
        slots, state, queue, profiler = self._slots, self._state, self._queue, self._profiler
        is_repeat = False
        while True:
            routine = self._routines[number]
            if routine.has_gate or self._held:
                if (arrival := self._admit(routine.segment, lanes, values, is_repeat)) is None:
                    return
                lanes, values = arrival
            state.lanes = lanes
            if profiler is not None:
                profiler.enter(routine.segment, state)
            self._execute(routine, lanes, values)
            if not routine.edges:
                self._alive -= lanes.count
                self._ended.append(lanes)
                return
            target, handed = routine.edges[0]
            condition = slots[routine.condition] if routine.condition >= 0 else None
            if profiler is not None:
                profiler.leave(routine.segment, state, condition)
            positions = None
            if condition is not None and (taken := np.count_nonzero(condition)) < len(condition):
                other, others = routine.edges[1]
                if taken:
                    rest, positions = (~condition).nonzero()[0], condition.nonzero()[0]
                    self._send(other, lanes.subset(rest), [pick(slots[n], rest) for n in others])
                    lanes = lanes.subset(positions)
                else:
                    target, handed = other, others
            values = [pick(slots[n], positions) for n in handed] if handed else ()
            if queue and queue[0] <= target:
                self._send(target, lanes, values)
                return
            number, is_repeat = target, target <= number

    def _execute(self, routine: Routine, lanes: Lanes, values: Sequence[Array]) -> None:
        slots, state, registers = self._slots, self._state, self._registers
        for position, slot in enumerate(routine.parameters):
            slots[slot] = values[position]
        for slot, register in routine.restores:
            value, owner = registers[register]  # type: ignore[misc]
            is_fit = owner is lanes or len(value) == 1
            slots[slot] = value if is_fit else value.take(lanes.positions_in(owner))
        for step in routine.steps:
            step(slots, state)
        for slot, register in routine.saves:
            if self._home is None or lanes.count == self._alive:
                registers[register] = slots[slot], lanes
            else:
                self._save_in_place(register, slots[slot], lanes, self._home)

    def _save_in_place(self, register: int, value: Array, lanes: Lanes, home: Lanes) -> None:
        """Lanes that are out of step may still need what the register holds for them."""
        kept, owner = self._registers[register] or (value, lanes)
        if owner is not home:
            whole = np.zeros(home.count, value.dtype)
            whole[owner.ids] = kept
            self._registers[register] = kept, owner = whole, home
        kept[lanes.ids] = value

    def _admit(
        self, segment: Segment, lanes: Lanes, values: Sequence[Array], is_repeat: bool
    ) -> Arrival | None:
        """The lanes that may run the segment now. The others are held."""
        stays: Array | bool = False
        if (loop := segment.begins) is not None:
            if self._max_steps is not None:
                self._spend(loop, lanes, self._max_steps)
            stays = not loop.is_counted and self._is_waiting(loop, lanes, values, is_repeat)
        elif segment.barrier is not None:
            stays = lanes.count < self._alive and self._lacks_company(segment, lanes)
        elif segment.gathers_from is not None:
            stays = self._is_ahead(range(segment.gathers_from, segment.number), lanes)
        if stays is False or not np.any(stays):
            return lanes, values
        self._state.watching = True
        self._home = self._home or Lanes(self._batch.everyone.ids, is_batch=True)
        if stays is True or stays.all():
            self._held.append((segment.number, (lanes, values)))
            return None
        held, free = (
            (lanes.subset(positions), [pick(value, positions) for value in values])
            for positions in (stays.nonzero()[0], (~stays).nonzero()[0])
        )
        self._held.append((segment.number, held))
        return free

    def _spend(self, loop: Loop, lanes: Lanes, budget: int) -> None:
        self._steps += 1 + lanes.count // _LANES_PER_STEP
        if self._steps > budget:
            raise LaunchError(
                f"{self._name(lanes)} is still in this loop after the budget of {budget:,} steps",
                code="E-STEP-BUDGET",
                fix="make sure that every lane leaves the loop, or raise `max_steps`.",
                place=place_of(self._likeliest_endless(loop).op),
            )

    def _likeliest_endless(self, loop: Loop) -> Loop:
        """Of this loop and those around it, the uncounted one that has run longest, if any."""
        around = [loop]
        while (outer := around[-1].outer) is not None:
            around.append(outer)
        iterations = {number: watch.iterations for number, watch in self._watches.items()}
        return max(around, key=lambda each: iterations.get(each.head.number, -1))

    def _is_waiting(
        self, loop: Loop, lanes: Lanes, values: Sequence[Array], is_repeat: bool
    ) -> bool:
        """Whether lanes should pause in a loop. It compares iterations 4, 8, 16, … to the last."""
        state, watch = self._state, self._watches.get(loop.head.number)
        if watch is None or not is_repeat or watch.count != lanes.count:
            self._watches[loop.head.number] = _Watch(lanes.count)
            return False
        watch.iterations = iterations = watch.iterations + 1
        if iterations < 3:
            return False
        if not iterations & iterations + 1:
            watch.values, watch.changes, state.watching = values, state.changes, True
        elif not iterations & iterations - 1:
            state.watching = self._home is not None
            if watch.changes == state.changes and all(map(_is_same, values, watch.values)):
                return True
            if iterations >= _TIME_SLICE and loop.polls and lanes.count < self._alive:
                state.changes += 1
                return True
        return False

    def _lacks_company(self, segment: Segment, lanes: Lanes) -> Array | bool:
        """Which lanes are at a barrier before all that live of their workgroup, or of the grid."""
        if type(segment.barrier) is kernel.GridSyncOp:
            return True
        width, groups = self._batch.width, self._batch.groups
        while self._ended:
            self._alive_in_group -= np.bincount(self._ended.pop().ids // width, minlength=groups)
        group = lanes.ids // width
        incomplete: Array = np.bincount(group, minlength=groups) != self._alive_in_group
        return incomplete.take(group)

    def _is_ahead(self, behind: range, lanes: Lanes) -> Array | bool:
        """Which lanes have one of their subgroup held in these segments, but not by a barrier."""
        late = [
            self._batch.scope_keys(held.ids, Scope.SUBGROUP)
            for number, (held, _) in self._held
            if number in behind and self._routines[number].segment.barrier is None
        ]
        if not late:
            return False
        ahead = np.isin(self._batch.scope_keys(lanes.ids, Scope.SUBGROUP), np.concatenate(late))
        if self._may_overtake and ahead.any():
            self._may_overtake = False
            self._state.changes += 1
            return False
        return ahead

    def _wake(self) -> bool:
        """Start another round for the held lanes, if there are any."""
        held, self._held = self._held, []
        this_round = (self._state.changes, sorted((n, lanes.count) for n, (lanes, _) in held))
        if this_round == self._last_round and self._may_overtake:
            raise self._deadlock(held)
        self._may_overtake, self._last_round = this_round == self._last_round, this_round
        for number, arrival in held:
            self._send(number, *arrival)
        return bool(held)

    def _deadlock(self, held: Sequence[tuple[int, Arrival]]) -> LaunchError:
        places = {self._routines[number].segment: lanes for number, (lanes, _) in held}
        for segment, lanes in places.items():
            if segment.begins is not None:
                return LaunchError(
                    f"{self._name(lanes)} never leaves this loop: nothing that it reads can change",
                    code="E-ENDLESS-LOOP",
                    fix="let the loop's condition change; wait only for lanes of the same or an "
                    "earlier workgroup.",
                    place=place_of(segment.begins.op),
                )
        (first, lanes), *others = places.items()
        return LaunchError(
            f"{self._name(lanes)} waits at this barrier for lanes that never come",
            code="E-BARRIER-DIVERGED",
            fix="let all lanes that have not returned reach the same barrier.",
            place=place_of(first.barrier),
            notes=[Note(f"{self._name(who)} waits here", place_of(s.barrier)) for s, who in others],
        )

    def _name(self, lanes: Lanes) -> str:
        return self._batch.describe(int(lanes.ids[0]))


def _is_same(a: Array, b: Array) -> bool:
    return a is b or bool((a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")).all())
