"""Counts, for one dispatch, what each op costs and which way threads go at each branch and loop."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference.code import Code
from vyre.backends.reference.flow import Loop, Segment
from vyre.backends.reference.state import Slots, State, Step
from vyre.backends.reference.threads import Batch, run_starts, spread
from vyre.backends.reference.transactions import count_bank_conflicts, count_sectors
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.dialects.scalars import Array
from vyre.passes.analysis.costs import Costs, Line
from vyre.passes.analysis.profile import Profile, Site, blank_sites, digest_of, sites_of

_NOBODY = np.zeros(0, np.intp)


class Profiler:
    """Watches one dispatch of its own `code`, which has a counting step before each access.

    A loop's decision is between the threads that begin an iteration and those that have left the
    loop since the iteration before.
    """

    def __init__(self, function: kernel.FuncOp) -> None:
        self.code = Code(function, self._access_counter)
        self._name, self._digest = function.interface.name, digest_of(function)
        self._site_ops = sites_of(function)
        self._issued = {
            r.segment: Counter(map(_line, _issued(r.segment))) for r in self.code.routines
        }
        self._reset()

    def _reset(self) -> None:
        self._sites = blank_sites(self._site_ops)
        self._left: dict[Loop, list[Array]] = defaultdict(list)
        self._subgroups, self._threads = Counter[Segment](), Counter[Segment]()
        self._sectors, self._conflicts = Counter[Line](), Counter[Line]()

    def enter(self, segment: Segment, state: State) -> None:
        self._subgroups[segment] += _visits(state.batch, [state.threads.ids], Scope.SUBGROUP)[0]
        self._threads[segment] += state.threads.count
        if (loop := segment.begins or segment.follows) is not None:
            left = np.sort(np.concatenate([_NOBODY, *self._left.pop(loop, ())]))
            staying = state.threads.ids if segment.begins else _NOBODY
            _record(self._sites[loop.op], state.batch, staying, left)

    def leave(self, segment: Segment, state: State, condition: Array | None) -> None:
        ways = [state.threads.ids]
        if condition is not None:
            condition = spread(condition, state.threads.count)
            ways = [ways[0][condition], ways[0][~condition]]
        if segment.branch in self._sites:
            _record(self._sites[segment.branch], state.batch, *ways)
        for edge, ids in zip(segment.edges, ways, strict=True):
            if edge.target.follows is not None and len(ids):
                self._left[edge.target.follows].append(ids)

    def _access_counter(self, op: kernel.AccessOp, operands: Sequence[int]) -> Step:
        line, is_masked = _line(op), op.mask is not None
        width = op.width if isinstance(op, kernel.VectorOp) else 1

        def step(slots: Slots, state: State) -> None:
            buffer, index = slots[operands[0]], spread(slots[operands[1]], state.threads.count)
            active = index < buffer.length
            if is_masked:
                active &= slots[operands[-1]]
            if buffer.is_private or not active.any():
                return
            size = buffer.data.itemsize
            threads = state.batch.padded_id.take(state.threads.ids[active])
            at = index[active].astype(np.int64) * size
            if buffer.is_workgroup:
                self._conflicts[line] += count_bank_conflicts(threads, at, width * size)
            else:
                self._sectors[line] += count_sectors(threads, at)

        return step

    def report(self, profiles: Iterable[Profile]) -> None:
        """Add the counts to these profiles, and start again from zero."""
        issued, active = Counter[Line](), Counter[Line]()
        for segment, subgroups in self._subgroups.items():
            for line, ops in self._issued[segment].items():
                issued[line] += ops * subgroups
                active[line] += ops * self._threads[segment]
        costs = {
            line: Costs(issued[line], active[line], self._sectors[line], self._conflicts[line])
            for line in issued
        }
        for profile in profiles:
            profile.add(self._name, self._digest, list(self._sites.values()), costs)
        self._reset()


def _issued(segment: Segment) -> Iterator[Operation]:
    """An op for each instruction: a loop stands for its own counting, and for its jump."""
    loop = segment.edges[0].target.begins if segment.edges else None
    for action, _, _ in segment.instructions:
        if not isinstance(action, Operation):
            assert loop is not None
            yield loop.op
        elif type(action) is not kernel.AssumeUniformOp:
            yield action
    if segment.branch is not None:
        yield segment.branch
    elif loop is not None:
        yield loop.op


def _line(op: Operation) -> Line:
    return Line(place.file, place.line) if (place := place_of(op)) else Line("", 0)


def _record(site: Site, batch: Batch, taken: Array, not_taken: Array) -> None:
    site.taken += len(taken)
    site.not_taken += len(not_taken)
    ways = [ids for ids in (taken, not_taken) if len(ids)]
    for scope in Scope:
        visits, divergent = _visits(batch, ways, scope)
        site.visits[scope] += visits
        site.divergences[scope] += divergent


def _visits(batch: Batch, ways: list[Array], scope: Scope) -> tuple[int, int]:
    """How many sets of the scope have threads on either way, and how many on both."""
    if len(ways) == 1 and len(ways[0]) == 1:  # Serial code comes here at every decision.
        return 1, 0
    keys = [batch.scope_keys(ids, scope) for ids in ways]
    sets = [key[run_starts(key)] for key in keys]
    divergent = len(np.intersect1d(sets[0], sets[1], True)) if len(sets) == 2 else 0
    return sum(map(len, sets)) - divergent, divergent
