"""The scheduler, which runs one batch to its end.

It always runs the lowest segment at which threads wait, for all of them at once. Threads thus
diverge at a branch and reconverge at its join, and the cost of a segment follows the threads in it.

Lockstep alone would hang on `while locked(): pass`, since the thread that holds the lock waits at
the loop's exit. So threads can be *held* until all others have gone as far as they can:

- at the head of a loop whose last iteration changed nothing, or that has polled memory for long;
- at a barrier that the rest of their workgroup has yet to reach;
- before a subgroup op or a back edge, while a thread of their subgroup is held behind them.

If a whole round of that changes nothing, the third rule is waived once; if that does not help,
the threads wait for ever, which is an error.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from vyre.backends.reference.code import Code, Routine
from vyre.backends.reference.flow import Loop, Segment
from vyre.backends.reference.profiler import Profiler
from vyre.backends.reference.state import Slots, State
from vyre.backends.reference.threads import Arrival, Threads, pick
from vyre.common.errors import LaunchError, Note
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.dialects.scalars import Array

_TIME_SLICE = 1024
_THREADS_PER_STEP = 1024


@dataclass
class _LoopWatch:
    """A loop's iterations so far by the same threads, and their state at an earlier one."""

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
        self._registers: list[tuple[Array, Threads] | None] = [None] * code.register_count
        self._queue: list[int] = []
        self._waiting: dict[int, list[Arrival]] = {}
        self._watches: dict[int, _LoopWatch] = {}
        self._alive = batch.size
        self._ended: list[Threads] = []
        self._alive_in_group = np.full(batch.groups, batch.width)
        self._held: list[tuple[int, Arrival]] = []
        self._home: Threads | None = None
        """Once a thread has been held: the owner of registers with an element for every thread."""
        self._last_round: object = None
        self._may_overtake = False

    def run(self) -> None:
        self._send(0, self._batch.everyone, ())
        while self._queue or self._wake():
            number = heappop(self._queue)
            self._follow(number, *Threads.join(self._waiting.pop(number)))

    def _send(self, number: int, threads: Threads, values: Sequence[Array]) -> None:
        if number not in self._waiting:
            self._waiting[number] = []
            heappush(self._queue, number)
        self._waiting[number].append((threads, values))

    def _follow(self, number: int, threads: Threads, values: Sequence[Array]) -> None:
        """Run threads from a segment on, for as long as no others are further behind."""
        slots, state, queue, profiler = self._slots, self._state, self._queue, self._profiler
        is_repeat = False
        while True:
            routine = self._routines[number]
            if routine.may_hold or self._held:
                if (arrival := self._admit(routine.segment, threads, values, is_repeat)) is None:
                    return
                threads, values = arrival
            state.threads = threads
            if profiler is not None:
                profiler.enter(routine.segment, state)
            self._execute(routine, threads, values)
            if not routine.edges:
                self._alive -= threads.count
                self._ended.append(threads)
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
                    self._send(other, threads.subset(rest), [pick(slots[n], rest) for n in others])
                    threads = threads.subset(positions)
                else:
                    target, handed = other, others
            values = [pick(slots[n], positions) for n in handed] if handed else ()
            if queue and queue[0] <= target:
                self._send(target, threads, values)
                return
            number, is_repeat = target, target <= number

    def _execute(self, routine: Routine, threads: Threads, values: Sequence[Array]) -> None:
        slots, state, registers = self._slots, self._state, self._registers
        for position, slot in enumerate(routine.parameters):
            slots[slot] = values[position]
        for slot, register in routine.restores:
            value, owner = registers[register]  # type: ignore[misc]
            is_fit = owner is threads or len(value) == 1
            slots[slot] = value if is_fit else value.take(threads.positions_in(owner))
        for step in routine.steps:
            step(slots, state)
        for slot, register in routine.saves:
            if self._home is None or threads.count == self._alive:
                registers[register] = slots[slot], threads
            else:
                self._save_in_place(register, slots[slot], threads, self._home)

    def _save_in_place(self, register: int, value: Array, threads: Threads, home: Threads) -> None:
        """Write only these threads' elements of a register: held threads may still need theirs."""
        kept, owner = self._registers[register] or (value, threads)
        if owner is not home:
            whole = np.zeros(home.count, value.dtype)
            whole[owner.ids] = kept
            self._registers[register] = kept, owner = whole, home
        kept[threads.ids] = value

    def _admit(
        self, segment: Segment, threads: Threads, values: Sequence[Array], is_repeat: bool
    ) -> Arrival | None:
        """The threads that may run the segment now. The others are held."""
        stays: Array | bool = False
        if (loop := segment.begins) is not None:
            if self._max_steps is not None:
                self._spend(loop, threads, self._max_steps)
            stays = not loop.is_counted and self._is_waiting(loop, threads, values, is_repeat)
        elif segment.barrier is not None:
            stays = threads.count < self._alive and self._is_early(segment, threads)
        elif segment.gathers_from is not None:
            stays = self._is_ahead(range(segment.gathers_from, segment.number), threads)
        if stays is False or not np.any(stays):
            return threads, values
        self._state.watching = True
        self._home = self._home or Threads(self._batch.everyone.ids, is_batch=True)
        if stays is True or stays.all():
            self._held.append((segment.number, (threads, values)))
            return None
        held, free = (
            (threads.subset(positions), [pick(value, positions) for value in values])
            for positions in (stays.nonzero()[0], (~stays).nonzero()[0])
        )
        self._held.append((segment.number, held))
        return free

    def _spend(self, loop: Loop, threads: Threads, budget: int) -> None:
        self._steps += 1 + threads.count // _THREADS_PER_STEP
        if self._steps > budget:
            raise LaunchError(
                f"{self._name(threads)} is still in this loop after the budget of {budget:,} steps",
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
        self, loop: Loop, threads: Threads, values: Sequence[Array], is_repeat: bool
    ) -> bool:
        """Whether threads should pause in a loop. It looks for change in iterations 4, 8, 16, …"""
        state, watch = self._state, self._watches.get(loop.head.number)
        if watch is None or not is_repeat or watch.count != threads.count:
            self._watches[loop.head.number] = _LoopWatch(threads.count)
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
            if iterations >= _TIME_SLICE and loop.polls and threads.count < self._alive:
                state.changes += 1
                return True
        return False

    def _is_early(self, segment: Segment, threads: Threads) -> Array | bool:
        """Which threads reach a barrier before the other live ones of their workgroup or grid."""
        if type(segment.barrier) is kernel.GridSyncOp:
            return True
        width, groups = self._batch.width, self._batch.groups
        while self._ended:
            self._alive_in_group -= np.bincount(self._ended.pop().ids // width, minlength=groups)
        group = threads.ids // width
        incomplete: Array = np.bincount(group, minlength=groups) != self._alive_in_group
        return incomplete.take(group)

    def _is_ahead(self, behind: range, threads: Threads) -> Array | bool:
        """Which threads have one of their subgroup held in these segments, but not by a barrier."""
        late = [
            self._batch.scope_keys(held.ids, Scope.SUBGROUP)
            for number, (held, _) in self._held
            if number in behind and self._routines[number].segment.barrier is None
        ]
        if not late:
            return False
        ahead = np.isin(self._batch.scope_keys(threads.ids, Scope.SUBGROUP), np.concatenate(late))
        if self._may_overtake and ahead.any():
            self._may_overtake = False
            self._state.changes += 1
            return False
        return ahead

    def _wake(self) -> bool:
        """Start another round for the held threads, if there are any."""
        held, self._held = self._held, []
        this_round = (self._state.changes, sorted((n, threads.count) for n, (threads, _) in held))
        if this_round == self._last_round and self._may_overtake:
            raise self._deadlock(held)
        self._may_overtake, self._last_round = this_round == self._last_round, this_round
        for number, arrival in held:
            self._send(number, *arrival)
        return bool(held)

    def _deadlock(self, held: Sequence[tuple[int, Arrival]]) -> LaunchError:
        places = {self._routines[number].segment: threads for number, (threads, _) in held}
        for segment, stuck in places.items():
            if segment.begins is not None:
                return LaunchError(
                    f"{self._name(stuck)} never leaves this loop: nothing that it reads can change",
                    code="E-ENDLESS-LOOP",
                    fix="let the loop's condition change; wait only for lanes of the same or an "
                    "earlier workgroup.",
                    place=place_of(segment.begins.op),
                )
        (first, threads), *others = places.items()
        return LaunchError(
            f"{self._name(threads)} waits at this barrier for lanes that never come",
            code="E-BARRIER-DIVERGED",
            fix="let all lanes that have not returned reach the same barrier.",
            place=place_of(first.barrier),
            notes=[Note(f"{self._name(who)} waits here", place_of(s.barrier)) for s, who in others],
        )

    def _name(self, threads: Threads) -> str:
        return self._batch.describe(int(threads.ids[0]))


def _is_same(a: Array, b: Array) -> bool:
    if a.dtype == object:  # tiles
        return all(map(operator.is_, a, b))
    return a is b or bool((a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")).all())
