"""What lanes have learnt of each other through releases and acquires, as a graph.

A vector clock for each of a million lanes would cost more than the run itself. So a lane's
knowledge is one node of a graph, and is worked out only when two accesses conflict and no barrier
orders them. A *release* node says how far its lane, subgroup and workgroup had come, and links to
what the lane knew then. An *acquire* node links to what was published where the lane read. A
*join* node only links. Node 0 knows nothing.

    lane 1: data = 7; release flag           release(lane 1, time 2)
    lane 9: acquire flag; read data          acquire(lane 9) -> release(lane 1, time 2)

The write, at time 1, is reachable from lane 9's node, so it happened before the read.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.backends.reference.lanes import run_starts
from vyre.dialects.scalars import Array

LANE_BITS = 33
"""Lanes are numbered so that those of a scope agree but for some low bits: its *span*."""
_JOIN, _RELEASE, _ACQUIRE = range(3)
_KIND, _BORN, _START, _STOP, _LANE, _SPAN, _TIMES = range(7)
_WIDEST_SEARCH = 1 << 21


class _Table:
    """Rows that only grow."""

    def __init__(self, *shape: int) -> None:
        self.rows: Array = np.zeros((64, *shape), np.int64)
        self.size = 1

    def extend(self, count: int) -> slice:
        if self.size + count > len(self.rows):
            rows = np.zeros((2 * (self.size + count), *self.rows.shape[1:]), np.int64)
            rows[: self.size] = self.rows[: self.size]
            self.rows = rows
        self.size += count
        return slice(self.size - count, self.size)


class History:
    """The graph. `spans` are those of a lane, a subgroup and a workgroup."""

    def __init__(self, spans: Sequence[int]) -> None:
        self._spans = spans
        self._nodes, self._links = _Table(_TIMES + len(spans)), _Table()
        self._nodes.rows[0, _SPAN] = LANE_BITS

    def release(self, known: Array, lanes: Array, span: int, times: Sequence[Array | int]) -> Array:
        """`times` say, for each of the spans, up to when its accesses came before this."""
        nodes = self._wrap(_RELEASE, known, lanes, span, int(np.max(times[0])))
        for column, time in enumerate(times, _TIMES):
            self._nodes.rows[nodes[0] : nodes[-1] + 1, column] = time
        return nodes

    def acquire(self, published: Array, lanes: Array, span: int, now: int) -> Array:
        """What was published, as far as it was released within the lanes' scope."""
        return self._wrap(_ACQUIRE, published, lanes, span, now)

    def join(self, first: Array, second: Array, now: int) -> Array:
        """For each pair of nodes, one that knows what both do."""
        joined = np.maximum(first, second)
        needed = ((first != second) & (first != 0) & (second != 0)).nonzero()[0]
        if len(needed):
            links = np.stack([first.take(needed), second.take(needed)], 1).ravel()
            starts = np.arange(0, len(links), 2)
            joined[needed] = self.join_ranges(links, starts, starts + 2, now)
        return joined

    def join_ranges(self, nodes: Array, starts: Array, stops: Array, now: int) -> Array:
        """For each range of the nodes, one that knows what they all do. Ranges may overlap."""
        links, new = self._links.extend(len(nodes)), self._nodes.extend(len(starts))
        self._links.rows[links] = nodes
        rows = self._nodes.rows[new]
        rows[:, _BORN], rows[:, _START] = now, starts + links.start
        rows[:, _STOP] = stops + links.start
        return np.arange(new.start, new.stop)

    def _wrap(self, kind: int, inner: Array, lanes: Array, span: int, now: int) -> Array:
        starts = np.arange(len(inner))
        nodes = self.join_ranges(inner, starts, starts + (inner != 0), now)
        rows = self._nodes.rows[nodes[0] : nodes[-1] + 1]
        rows[:, _KIND], rows[:, _LANE], rows[:, _SPAN] = kind, lanes, span
        return nodes

    def first_unknown(self, roots: Array, lanes: Array, times: Array) -> int | None:
        """The position of an access, given by lane and time, that its root does not know of."""
        if not roots.all():
            return int(roots.argmin())
        distinct, owners = np.unique(roots, return_inverse=True)
        known = self._search(distinct, owners, lanes, times)
        if known is not None:
            return None if known.all() else int(known.argmin())
        is_early = owners < len(distinct) // 2
        for half in (is_early.nonzero()[0], (~is_early).nonzero()[0]):
            if (found := self.first_unknown(roots[half], lanes[half], times[half])) is not None:
                return int(half[found])
        return None

    def _search(self, roots: Array, owners: Array, lanes: Array, times: Array) -> Array | None:
        """Search breadth first from all roots at once; `None` if that takes too much memory."""
        queries = _Queries(self._spans, owners, lanes, times)
        earliest = np.full(len(roots), np.iinfo(np.int64).max)
        np.minimum.at(earliest, owners, times)
        owner, node, gate, depth = np.arange(len(roots)), roots, np.zeros_like(roots), 0
        while len(node):
            rows, gates = self._nodes.rows.take(node, 0), self._nodes.rows.take(gate, 0)
            is_release = rows[:, _KIND] == _RELEASE
            apart = (rows[:, _LANE] ^ gates[:, _LANE]) >> np.minimum(
                rows[:, _SPAN], gates[:, _SPAN]
            )
            is_open = (rows[:, _BORN] >= earliest.take(owner)) & ~(is_release & (apart != 0))
            depth += 1
            if len(found := (is_release & is_open).nonzero()[0]):
                queries.learn(owner.take(found), rows.take(found, 0))
                if depth < 8 or not depth & depth - 1:
                    is_open &= np.isin(owner, owners[~queries.answers()])
            gate = np.where(rows[:, _KIND] == _ACQUIRE, node, gate * ~is_release)
            fans = (rows[:, _STOP] - rows[:, _START]) * is_open
            if (total := int(fans.sum())) > _WIDEST_SEARCH and len(roots) > 1:
                return None
            links = np.arange(total) + (rows[:, _START] - fans.cumsum() + fans).repeat(fans)
            owner, node, gate = owner.repeat(fans), self._links.rows.take(links), gate.repeat(fans)
            if depth > 2:
                owner, node, gate = _distinct(owner, node, gate)
        return queries.answers()


class _Queries:
    """Accesses to look for, indexed by their root and by their lane, subgroup and workgroup."""

    def __init__(self, spans: Sequence[int], owners: Array, lanes: Array, times: Array) -> None:
        self._spans, self._times = spans, times
        self._keys = [np.unique(_key(owners, lanes, s), return_inverse=True) for s in spans]
        self._reached = [np.zeros(len(keys), np.int64) for keys, _ in self._keys]

    def learn(self, owners: Array, releases: Array) -> None:
        for level, (span, (keys, _)) in enumerate(zip(self._spans, self._keys, strict=True)):
            wanted = _key(owners, releases[:, _LANE], span)
            at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
            times = releases[:, _TIMES + level] * (keys.take(at) == wanted)
            np.maximum.at(self._reached[level], at, times)

    def answers(self) -> Array:
        reached = [r.take(at) for r, (_, at) in zip(self._reached, self._keys, strict=True)]
        known: Array = self._times <= np.maximum.reduce(reached)
        return known


def _key(owners: Array, lanes: Array, span: int) -> Array:
    keys: Array = owners << LANE_BITS | lanes >> span
    return keys


def _distinct(*columns: Array) -> list[Array]:
    order = np.lexsort(columns[::-1])
    ordered = [column.take(order) for column in columns]
    is_first = np.logical_or.reduce([run_starts(column) for column in ordered])
    return [column[is_first] for column in ordered]
