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
from vyre.passes.optimize.profile import Profile, Site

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
    for scope in Scope:
        keys = [batch.scope_keys(ids, scope) for ids in (taken, not_taken)]
        first, second = (key[run_starts(key)] for key in keys)
        parted = len(np.intersect1d(first, second, True)) if len(first) and len(second) else 0
        site.visits[scope] += len(first) + len(second) - parted
        site.divergences[scope] += parted
