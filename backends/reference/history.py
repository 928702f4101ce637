"""What threads have learnt of each other through releases and acquires, as a graph.

A vector clock for each of a million threads would cost more than the run itself. So a thread's
knowledge is one node of a graph, and is worked out only when two accesses conflict and no barrier
orders them. A *release* node says how far its thread, subgroup and workgroup had come, and links to
what the thread knew then. An *acquire* node links to what was published where the thread read. A
*join* node only links. Node 0 knows nothing.

    thread 1: data = 7; release flag           release(thread 1, time 2)
    thread 9: acquire flag; read data          acquire(thread 9) -> release(thread 1, time 2)

The write, at time 1, is reachable from thread 9's node, so it happened before the read. Each node
also names one recent release that it leads to, which answers most questions without a search.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.backends.reference.threads import run_starts
from vyre.dialects.scalars import Array

THREAD_BITS = 33
"""Threads are numbered so that those of a scope agree but for some low bits: its *span*."""
_JOIN, _RELEASE, _ACQUIRE = range(3)
_KIND, _BORN, _START, _STOP, _NEAREST, _THREAD, _SPAN, _TIMES = range(8)
_WIDEST_SEARCH = 1 << 21


class _Table:
    """Rows that only grow."""

    def __init__(self, *shape: int) -> None:
        self.rows: Array = np.zeros((64, *shape), np.int64, order="F")
        self.size = 1

    def extend(self, count: int) -> slice:
        if self.size + count > len(self.rows):
            rows = np.zeros((2 * (self.size + count), *self.rows.shape[1:]), np.int64, order="F")
            rows[: self.size] = self.rows[: self.size]
            self.rows = rows
        self.size += count
        return slice(self.size - count, self.size)


class History:
    """The graph. `spans` are those of a thread, a subgroup and a workgroup."""

    def __init__(self, spans: Sequence[int]) -> None:
        self._spans = spans
        self._nodes, self._links = _Table(_TIMES + len(spans)), _Table()
        self._nodes.rows[0, _SPAN] = THREAD_BITS
        self._recent = _Releases(spans, np.zeros(1, np.int64), self._nodes.rows[:1])
        """What the last search found. A loop of reads asks about the same roots again and again."""

    def __bool__(self) -> bool:
        """Whether anything has been released."""
        return self._nodes.size > 1

    def release(
        self, known: Array, threads: Array, span: int, times: Sequence[Array | int]
    ) -> Array:
        """`times` say, for each of the spans, up to when its accesses came before this."""
        nodes = self._wrap(_RELEASE, known, threads, span, int(np.max(times[0])))
        for column, time in ((_NEAREST, nodes), *enumerate(times, _TIMES)):
            self._nodes.rows[nodes[0] : nodes[-1] + 1, column] = time
        return nodes

    def acquire(self, published: Array, threads: Array, span: int, now: int) -> Array:
        """What was published, as far as it was released within the threads' scope."""
        nodes = self._wrap(_ACQUIRE, published, threads, span, now)
        nearest = self._nodes.rows[nodes[0] : nodes[-1] + 1, _NEAREST]
        narrower = np.minimum(self._get(_SPAN, nearest), span)
        nearest *= (self._get(_THREAD, nearest) ^ threads) >> narrower == 0
        return nodes

    def _get(self, column: int, nodes: Array) -> Array:
        return self._nodes.rows[:, column].take(nodes)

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
        if len(nodes):
            ends = (nodes.take(at, mode="clip") for at in (starts, stops - 1))
            nearest = np.maximum(*(self._get(_NEAREST, end) for end in ends))
            rows[:, _NEAREST] = nearest * (stops > starts)
        return np.arange(new.start, new.stop)

    def _wrap(self, kind: int, inner: Array, threads: Array, span: int, now: int) -> Array:
        starts = np.arange(len(inner))
        nodes = self.join_ranges(inner, starts, starts + (inner != 0), now)
        rows = self._nodes.rows[nodes[0] : nodes[-1] + 1]
        rows[:, _KIND], rows[:, _THREAD], rows[:, _SPAN] = kind, threads, span
        return nodes

    def first_unknown(self, roots: Array, threads: Array, times: Array) -> int | None:
        """The position of an access, given by thread and time, that its root does not know of."""
        if not roots.all():
            return int(roots.argmin())
        nearest = self._get(_NEAREST, roots)
        apart, is_known = self._get(_THREAD, nearest) ^ threads, np.zeros(len(roots), np.bool_)
        for column, span in enumerate(self._spans, _TIMES):
            if (is_within := apart < 1 << span).any():
                is_known |= is_within & (times <= self._get(column, nearest))
        if len(among := (~is_known).nonzero()[0]):
            among = among[self._recent.missing(*(a.take(among) for a in (roots, threads, times)))]
        return self._first_missing(among, roots, threads, times) if len(among) else None

    def _first_missing(self, among: Array, *queries: Array) -> int | None:
        roots, threads, times = (column.take(among) for column in queries)
        missing = self._search(roots, threads, times)
        if missing is not None:
            return int(among[missing[0]]) if len(missing) else None
        is_early = roots <= (roots.min() + roots.max()) // 2
        found = self._first_missing(among[is_early], *queries)
        return found if found is not None else self._first_missing(among[~is_early], *queries)

    def _search(self, roots: Array, threads: Array, times: Array) -> Array | None:
        """Search breadth first from all roots at once, and give the positions that stay unknown.

        `gate` is the acquire that a path came through. `None` says that the search grew too wide.
        """
        root = node = np.unique(roots)
        gate, earliest, is_single = np.zeros_like(root), times.min(), len(root) == 1
        found: list[tuple[Array, Array]] = [(np.zeros(1, np.int64), self._nodes.rows[:1])]
        depth = 0
        while True:
            rows, gates = self._nodes.rows[node], self._nodes.rows[gate, _THREAD:_TIMES]
            is_release = rows[:, _KIND] == _RELEASE
            apart = (rows[:, _THREAD] ^ gates[:, 0]) >> np.minimum(rows[:, _SPAN], gates[:, 1])
            is_open = (rows[:, _BORN] >= earliest) & ~(is_release & (apart != 0))
            if has_news := (is_new := is_release & is_open).any():
                found.append((root[is_new], rows[is_new]))
            fans = (rows[:, _STOP] - rows[:, _START]) * is_open
            is_last = not fans.any()
            if is_last or (has_news and (len(found) < 8 or not len(found) & len(found) - 1)):
                columns = map(np.concatenate, zip(*found, strict=True))
                self._recent = _Releases(self._spans, *columns)
                missing = self._recent.missing(roots, threads, times)
                if is_last or not len(missing):
                    return missing
                fans *= np.isin(root, roots.take(missing))
                earliest = times.take(missing).min()
            if (total := int(fans.sum())) > _WIDEST_SEARCH and not is_single:
                return None
            gate = np.where(rows[:, _KIND] == _ACQUIRE, node, gate * ~is_release)
            links = np.arange(total) + (rows[:, _START] - fans.cumsum() + fans).repeat(fans)
            root, node, gate = root.repeat(fans), self._links.rows.take(links), gate.repeat(fans)
            if (depth := depth + 1) > 4:
                root, node, gate = _distinct(root, node, gate)


class _Releases:
    """Releases that roots lead to, indexed by root and by thread, subgroup or workgroup."""

    def __init__(self, spans: Sequence[int], roots: Array, rows: Array) -> None:
        self._spans, self._roots, self._rows = spans, roots, rows
        self._indices: dict[int, tuple[Array, Array]] = {}

    def missing(self, roots: Array, threads: Array, times: Array) -> Array:
        """The positions of the accesses that none of their root's releases covers."""
        positions = np.arange(len(roots))
        for level, span in enumerate(self._spans):
            keys, reached = self._index(level)
            wanted = roots << THREAD_BITS | threads >> span
            at = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
            is_open = (keys.take(at) != wanted) | (reached.take(at) < times)
            positions = positions[is_open]
            roots, threads, times = (a[is_open] for a in (roots, threads, times))
            if not len(positions):
                break
        return positions

    def _index(self, level: int) -> tuple[Array, Array]:
        if level not in self._indices:
            keys = self._roots << THREAD_BITS | self._rows[:, _THREAD] >> self._spans[level]
            order = keys.argsort(kind="stable")
            starts = run_starts(keys := keys.take(order)).nonzero()[0]
            reached = np.maximum.reduceat(self._rows[order, _TIMES + level], starts)
            self._indices[level] = keys.take(starts), reached
        return self._indices[level]


def _distinct(*columns: Array) -> list[Array]:
    order = np.lexsort(columns[::-1])
    ordered = [column.take(order) for column in columns]
    is_first = np.logical_or.reduce([run_starts(column) for column in ordered])
    return [column[is_first] for column in ordered]
