"""Counts which way lanes go at each branch and loop, and where they part."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from vyre.backends.reference.flow import Loop, Segment
from vyre.backends.reference.lanes import Batch, run_starts, spread
from vyre.backends.reference.state import State
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.scalars import Array
from vyre.passes.analysis.profile import Profile, Site

_NOBODY = np.zeros(0, np.intp)


class Profiler:
    """Adds to a profile. A loop's decision is between the lanes that begin a trip and those that
    have left the loop since the trip before."""

    def __init__(self, profile: Profile, function: kernel.FuncOp) -> None:
        self._sites = profile.of(function)
        self._left: dict[Loop, list[Array]] = defaultdict(list)

    def enter(self, segment: Segment, state: State) -> None:
        if (loop := segment.begins or segment.follows) is not None:
            left = np.sort(np.concatenate([_NOBODY, *self._left.pop(loop, ())]))
            staying = state.lanes.ids if segment.begins else _NOBODY
            _record(self._sites[loop.op], state.batch, staying, left)

    def leave(self, segment: Segment, state: State, condition: Array | None) -> None:
        ways = [state.lanes.ids]
        if condition is not None:
            condition = spread(condition, state.lanes.count)
            ways = [ways[0][condition], ways[0][~condition]]
        if segment.branch is not None:
            _record(self._sites[segment.branch], state.batch, *ways)
        for edge, ids in zip(segment.edges, ways, strict=True):
            if edge.target.follows is not None and len(ids):
                self._left[edge.target.follows].append(ids)


def _record(site: Site, batch: Batch, taken: Array, not_taken: Array) -> None:
    site.taken += len(taken)
    site.not_taken += len(not_taken)
    ways = [ids for ids in (taken, not_taken) if len(ids)]
    for scope in Scope:
        visits, parted = _meetings(batch, ways, scope)
        site.visits[scope] += visits
        site.divergences[scope] += parted


def _meetings(batch: Batch, ways: list[Array], scope: Scope) -> tuple[int, int]:
    """How many sets of the scope have lanes on either way, and how many on both."""
    if len(ways) == 1 and len(ways[0]) == 1:  # Serial code comes here at every decision.
        return 1, 0
    keys = [batch.scope_keys(ids, scope) for ids in ways]
    sets = [key[run_starts(key)] for key in keys]
    parted = len(np.intersect1d(sets[0], sets[1], True)) if len(sets) == 2 else 0
    return sum(map(len, sets)) - parted, parted
