"""What the sanitizer remembers of each element of a buffer.

For each kind of access it keeps the stamps of two that nothing has yet superseded: those of the
lowest and the highest thread. Scopes are ranges of threads, so if any such access lies outside a
thread's subgroup or workgroup, one of these two does.
"""

from __future__ import annotations

from collections import defaultdict
from enum import Enum

import numpy as np

from vyre.backends.reference.ordering import TIME_MASK, Ordering
from vyre.dialects.scalars import Array

_THREAD_MASK = np.iinfo(np.int64).max ^ TIME_MASK


class Kind(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC_READ = "atomically reads"
    ATOMIC_WRITE = "atomically writes"


class Stamps:
    """The outermost accesses of one kind to each cell. The low side is 0 if there is only one."""

    def __init__(self, cells: int, ordering: Ordering, *, is_workgroup: bool) -> None:
        self._ordering, self._is_workgroup = ordering, is_workgroup
        self._sides = [np.zeros(cells, np.int64)]
        self._scratch = np.empty(cells, np.int32)
        self._latest = 0

    def sides(self) -> list[Array]:
        """The high side and, once a cell was shared, the low one; none if a barrier ended all."""
        is_open = self._latest > self._ordering.settled(is_workgroup=self._is_workgroup)
        return self._sides if is_open else []

    def add(self, cells: Array, stamps: Array, ids: Array) -> Array | None:
        """Record accesses, in thread order. If some share a cell, say which are the last to it."""
        positions, scratch = np.arange(len(cells), dtype=np.int32), self._scratch
        scratch[cells] = positions
        is_last: Array = scratch.take(cells) == positions
        high = low = stamps
        if not (are_distinct := is_last.all()):
            scratch[cells[::-1].copy()] = positions[::-1].copy()
            last = is_last.nonzero()[0]
            cells, high, ids = cells.take(last), stamps.take(last), ids.take(last)
            low = stamps.take(scratch.take(cells))
        own = high
        for side in self.sides():
            earlier = side.take(cells)
            if earlier.any() and len(kept := self._ordering.unordered(earlier, own, ids)):
                rivals, high, low = earlier.take(kept), high.copy(), low.copy()
                high[kept] = np.maximum(high.take(kept), rivals)
                # With threads complemented, the greatest stamp is the lowest thread's latest.
                lowest = np.maximum(low.take(kept) ^ _THREAD_MASK, rivals ^ _THREAD_MASK)
                low[kept] = lowest ^ _THREAD_MASK
        if low is not high and len(self._sides) == 1:
            self._sides.append(np.zeros(len(scratch), np.int64))
        self._sides[0][cells] = high
        if len(self._sides) == 2:
            self._sides[1][cells] = low * (low != high)
        self._latest = self._ordering.now
        return None if are_distinct else is_last


class Shadow:
    """What is known of the cells of one buffer."""

    def __init__(
        self, cells: int, ordering: Ordering, *, is_workgroup: bool, publishes: bool
    ) -> None:
        self.stamps: dict[Kind, Stamps] = defaultdict(
            lambda: Stamps(cells, ordering, is_workgroup=is_workgroup)
        )
        self.written = np.zeros(cells, np.bool_) if is_workgroup else None
        self.published = np.zeros(cells, np.int64) if publishes else None
        """The node of the history that an atomic read of each cell sees."""
