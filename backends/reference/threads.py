"""Sets of threads, and the batch of workgroups that they are drawn from.

A value is an array with one element for each thread of some set, in order. An array of length 1
stands for a value that all threads of the set share.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import TypeAlias

import numpy as np

from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.scalars import SUBGROUP_SIZE, Array
from vyre.dialects.syntax import Size

Arrival: TypeAlias = "tuple[Threads, Sequence[Array]]"
"""Threads at the start of a segment, with the values of its parameters."""

_serials = count()


def spread(value: Array, length: int) -> Array:
    """The value with an element of its own for each of `length` threads."""
    return value if len(value) == length else value.repeat(length)


def pick(value: Array, positions: Array | None) -> Array:
    """The value for some of its threads. `None` stands for all."""
    return value if positions is None or len(value) == 1 else value.take(positions)


def run_starts(keys: Array) -> Array:
    """For sorted keys, whether each is the first of its run."""
    starts = np.ones(len(keys), np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


class Threads:
    """A set of a batch's threads, which is never empty. `ids` are their positions in it, rising."""

    def __init__(self, ids: Array, *, is_batch: bool = False) -> None:
        self.ids = ids
        self.count = len(ids)
        self._is_batch = is_batch
        # A set holds no other alive, or a loop that threads leave one by one would keep every set.
        self._serial = next(_serials)
        self._parent: weakref.ref[Threads] | None = None
        self._positions: dict[int, Array] = {}

    def subset(self, positions: Array) -> Threads:
        """The threads at these positions of this set."""
        part = Threads(positions if self._is_batch else self.ids.take(positions))
        part._parent = weakref.ref(self)
        part._positions[self._serial] = positions
        return part

    def positions_in(self, whole: Threads) -> Array:
        """Where each of these threads stands in a set that holds them all."""
        if whole._is_batch:
            return self.ids
        positions = self._positions.get(whole._serial)
        if positions is None:
            is_sparse = 16 * self.count < int(whole.ids[-1])
            positions = whole.ids.searchsorted(self.ids) if is_sparse else whole._rank[self.ids]
            self._positions[whole._serial] = positions
        return positions

    def narrow(self, value: Array) -> Array:
        """A value of the whole batch, for these threads."""
        return value if self._is_batch else pick(value, self.ids)

    @cached_property
    def _rank(self) -> Array:
        rank = np.empty(self.ids[-1] + 1, np.intp)
        rank[self.ids] = np.arange(self.count)
        return rank

    @staticmethod
    def join(arrivals: Sequence[Arrival]) -> Arrival:
        """One arrival for several, whose sets have no thread in common."""
        if len(arrivals) == 1:
            return arrivals[0]
        parts = [threads for threads, _ in arrivals]
        columns = list(zip(*(values for _, values in arrivals), strict=True))
        total, origin = sum(part.count for part in parts), parts[0]._parent
        whole = origin() if origin is not None else None
        if whole is None or whole.count != total or not all(p._is_within(whole) for p in parts):
            ids = np.concatenate([part.ids for part in parts])
            order = ids.argsort(kind="stable")
            sizes = [part.count for part in parts]
            joined = [np.concatenate(list(map(spread, c, sizes))).take(order) for c in columns]
            return Threads(ids.take(order)), joined
        merged = [np.empty(total, column[0].dtype) for column in columns]
        for value, column in zip(merged, columns, strict=True):
            for part, piece in zip(parts, column, strict=True):
                value[part.positions_in(whole)] = piece
        return whole, merged

    def _is_within(self, whole: Threads) -> bool:
        """Whether these threads are known to be among the others."""
        return whole._is_batch or whole._serial in self._positions


class Batch:
    """Consecutive workgroups of a dispatch, which run together."""

    def __init__(self, shape: Size, launched: Size, grid: Size, first: int, groups: int) -> None:
        self.shape, self.launched, self.grid = shape, launched, grid
        self.first, self.groups = first, groups
        self.width = math.prod(shape)
        self.size = groups * self.width
        self.everyone = Threads(np.arange(self.size), is_batch=True)
        self._ids: dict[tuple[IdKind, int], Array] = {}

    @cached_property
    def group(self) -> Array:
        """Each thread's workgroup, counted from the batch's first."""
        return self._by_group(np.arange(self.groups))

    @cached_property
    def padded_id(self) -> Array:
        """Each thread's number, were workgroups padded to whole subgroups."""
        padded_ids: Array = self.everyone.ids + self.group * (-self.width % SUBGROUP_SIZE)
        return padded_ids

    def id(self, kind: IdKind, axis: int) -> Array:
        """What `vyre.kernel.id` gives in each thread."""
        if (kind, axis) not in self._ids:
            self._ids[kind, axis] = self._compute_id(kind, axis).astype(np.uint32, copy=False)
        return self._ids[kind, axis]

    def scope_keys(self, ids: Array, scope: Scope) -> Array:
        """For each of these threads, a number that it shares with just the threads of its scope."""
        if scope is Scope.SUBGROUP:
            return self.padded_id.take(ids) // SUBGROUP_SIZE
        return ids // (self.width if scope is Scope.WORKGROUP else self.size)

    def describe(self, thread: int) -> str:
        """A thread of this batch, in the words of a message."""
        group, linear = divmod(thread, self.width)
        return describe_thread(self.first + group, linear, self.launched)

    def _compute_id(self, kind: IdKind, axis: int) -> Array:
        if kind is IdKind.WORKGROUP_COUNT:
            return np.array([self.grid[axis]])
        if kind is IdKind.GLOBAL:
            base = self.id(IdKind.WORKGROUP, axis) * np.uint32(self.shape[axis])
            return base + self.id(IdKind.LOCAL, axis)
        if kind is IdKind.WORKGROUP:
            numbers = np.arange(self.first, self.first + self.groups)
            return self._by_group(_coordinate(numbers, self.launched, axis))
        linear = np.arange(self.width, dtype=np.uint32)
        local = linear if kind is IdKind.LINEAR else _coordinate(linear, self.shape, axis)
        return local if len(local) == 1 else np.tile(local, self.groups)

    def _by_group(self, values: Array) -> Array:
        return values if len(values) == 1 else values.repeat(self.width)


def _coordinate(numbers: Array, extents: Size, axis: int) -> Array:
    if extents[axis] == 1:
        return np.zeros(1, np.uint32)
    coordinates: Array = numbers // math.prod(extents[:axis]) % extents[axis]
    return coordinates.astype(np.uint32)


def describe_thread(group: int, linear: int, launched: Size) -> str:
    """`lane 3 of workgroup 7`, or of `workgroup (1, 3, 0)` in a grid that has more axes."""
    x, y, z = launched
    where = group if y == z == 1 else (group % x, group // x % y, group // (x * y))
    return f"lane {linear} of workgroup {where}"
