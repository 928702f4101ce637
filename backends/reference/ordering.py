"""Happens-before: which earlier accesses a thread is ordered after.

Time counts the accessing ops that have run. An access is stamped with its thread and its time, and
comes before a later one if the same thread made both, if a barrier around both threads has passed
since, or if a chain of releases and acquires leads from one to the other. Barriers cost a number
for each scope; only the chains need the `History`.
"""

from __future__ import annotations

import numpy as np

from vyre.backends.reference.atomics import stable_order
from vyre.backends.reference.history import THREAD_BITS, History
from vyre.backends.reference.threads import Batch, Threads, run_starts, spread
from vyre.dialects.attributes import Scope
from vyre.dialects.scalars import SUBGROUP_SIZE, Array

TIME_BITS = 63 - THREAD_BITS
TIME_MASK = (1 << TIME_BITS) - 1
_SUBGROUP_SPAN = SUBGROUP_SIZE.bit_length() - 1


class Ordering:
    """The order among the threads of one dispatch, each given by its position in the batch."""

    def __init__(self, workgroup_threads: int) -> None:
        self.now = 0
        self.span = max((workgroup_threads - 1).bit_length(), _SUBGROUP_SPAN)
        """A thread's number is its workgroup's, shifted left by this, and its linear index."""
        self._spans = dict(zip(Scope, (_SUBGROUP_SPAN, self.span, THREAD_BITS), strict=True))
        self._history = History([0, _SUBGROUP_SPAN, self.span])
        self._grid_time = 0

    def begin(self, batch: Batch) -> None:
        self._batch = batch
        groups = np.arange(batch.first, batch.first + batch.groups) << self.span
        self._threads = (groups[:, None] + np.arange(batch.width)).ravel()
        self._stamps = self._threads << TIME_BITS
        self._has_synced = False
        self._batch_synced = 0
        """When every workgroup of the batch was last at a barrier."""
        self._subgroup_synced = np.zeros(batch.size, np.int64)
        """When each thread was last at a barrier with its whole subgroup."""
        self._workgroup_synced = np.zeros(batch.size, np.int64)
        self._forget()

    def _forget(self) -> None:
        """Each thread's nodes: what it knows, what its next fence will acquire, what its last fence
        released, and the last that it acquired and observed."""
        nodes = np.zeros((5, self._batch.size), int)
        self._known, self._observed, self._fenced, *self._last = nodes

    def stamps(self, ids: Array) -> Array:
        """Advance the time, and stamp an access by these threads."""
        self.now += 1
        is_everyone = ids is self._batch.everyone.ids
        stamps: Array = (self._stamps if is_everyone else self._stamps.take(ids)) + self.now
        return stamps

    def settled(self, *, is_workgroup: bool) -> int:
        """The time up to which all accesses to storage, or to workgroup memory, come before now."""
        return max(self._grid_time, self._batch_synced * is_workgroup)

    def unordered(self, earlier: Array, stamps: Array, ids: Array) -> Array:
        """The positions of the earlier stamps that no barrier puts before the threads' own."""
        is_other = (earlier ^ stamps) > TIME_MASK
        is_other &= (earlier & TIME_MASK) > self._grid_time if self._grid_time else earlier != 0
        positions: Array = is_other.nonzero()[0]
        if not self._has_synced or not len(positions):
            return positions
        if len(positions) < len(ids):
            earlier, stamps, ids = (a.take(positions) for a in (earlier, stamps, ids))
        apart, time = earlier ^ stamps, earlier & TIME_MASK
        is_open = (apart >= 1 << self.span + TIME_BITS) | (time > self._workgroup_synced.take(ids))
        if is_open.any():
            is_open &= (apart >= SUBGROUP_SIZE << TIME_BITS) | (
                time > self._subgroup_synced.take(ids)
            )
        positions = positions[is_open]
        return positions

    def first_unknown(self, earlier: Array, ids: Array) -> int | None:
        """The position of a stamp that no chain of releases and acquires puts before its thread."""
        if not len(ids):
            return None
        roots = self._known.take(ids)
        return self._history.first_unknown(roots, earlier >> TIME_BITS, earlier & TIME_MASK)

    def barrier(self, scope: Scope, threads: Threads) -> None:
        if scope is Scope.GRID:
            self._grid_time = self.now
            self._forget()
            return
        self._has_synced, ids = True, threads.ids
        if scope is Scope.WORKGROUP:
            self._workgroup_synced[slice(None) if threads.count == self._batch.size else ids] = (
                self.now
            )
            if np.count_nonzero(run_starts(ids // self._batch.width)) == self._batch.groups:
                self._batch_synced = self.now
        else:
            # Threads that synchronise without the rest of their subgroup learn only of each other.
            keys = self._batch.scope_keys(ids, scope)
            first_thread = (self._threads.take(ids) & (1 << self.span) - 1) & -SUBGROUP_SIZE
            size = np.minimum(self._batch.width - first_thread, SUBGROUP_SIZE)
            is_whole = np.bincount(keys).take(keys) == size
            self._subgroup_synced[ids[is_whole]] = self.now
            if len(some := ids[~is_whole]):
                self._known[some] = self.release(some)
        # Past a barrier, any thread's atomic releases or acquires for the fences of all the others.
        for nodes in (self._known, self._fenced, self._observed) if self._history else ():
            if (own := nodes.take(ids)).any():
                nodes[ids] = self._pool(self._batch.scope_keys(ids, scope), own)

    def _pool(self, keys: Array, known: Array) -> Array:
        """For each thread, a node that knows what all threads with its key do."""
        is_first = run_starts(keys)
        is_new = is_first | run_starts(known)
        nodes, starts = known[is_new], is_first[is_new].nonzero()[0]
        if len(nodes) > len(starts):
            stops = np.append(starts[1:], len(nodes))
            nodes = self._history.join_ranges(nodes, starts, stops, self.now)
        pooled: Array = nodes.take(is_first.cumsum() - 1)
        return pooled

    def fence(self, scope: Scope, ids: Array) -> None:
        self._acquire(ids, self._observed.take(ids), scope)
        released = self.release(ids, scope)
        if scope is Scope.GRID:
            self._observed[ids], self._fenced[ids] = 0, released
        else:
            self._fenced[ids] = self._history.join(self._fenced.take(ids), released, self.now)

    def release(self, ids: Array, scope: Scope = Scope.GRID) -> Array:
        """A node for all that each thread has done and learnt."""
        times: list[Array | int] = [
            self.now,
            self._subgroup_synced.take(ids),
            self._workgroup_synced.take(ids),
        ]
        known, threads = self._known.take(ids), self._threads.take(ids)
        return self._history.release(known, threads, self._spans[scope], times)

    def fenced(self, ids: Array) -> Array:
        """What a relaxed write by each thread publishes."""
        return self._fenced.take(ids)

    def read(self, ids: Array, published: Array, *, acquires: bool) -> None:
        """Threads read atomically where these nodes were published."""
        last = self._last[acquires]
        news = ((published != 0) & (published != last.take(ids))).nonzero()[0]
        ids, published = ids.take(news), published.take(news)
        last[ids] = published
        if acquires:
            self._acquire(ids, published, Scope.GRID)
        else:
            self._observed[ids] = self._history.join(self._observed.take(ids), published, self.now)

    def _acquire(self, ids: Array, published: Array, scope: Scope) -> None:
        ids, published = ids[published != 0], published[published != 0]
        if len(ids):
            threads, span = self._threads.take(ids), self._spans[scope]
            acquired = self._history.acquire(published, threads, span, self.now)
            self._known[ids] = self._history.join(self._known.take(ids), acquired, self.now)

    def update(self, ids: Array, cells: Array, writes: Array, published: Array) -> None:
        """Threads update cells one after another. Each sees what all before it published there."""
        offered = self.fenced(ids) * spread(writes, len(ids))
        if not offered.any():
            self.read(ids, published.take(cells), acquires=False)
            return
        order = stable_order(cells)
        ids, cells, offered = ids.take(order), cells.take(order), offered.take(order)
        # Each cell's list is what it held, then what its threads offer; a thread sees a prefix.
        is_first = run_starts(cells)
        entries = np.stack([published.take(cells) * is_first, offered], 1).ravel()
        stops = (entries != 0).cumsum()
        starts = np.maximum.accumulate((stops - (entries != 0))[::2] * is_first)
        nodes = self._history.join_ranges(entries[entries != 0], starts, stops[1::2], self.now)
        nodes *= stops[1::2] > starts
        published[cells] = nodes
        self.read(ids, nodes, acquires=False)
