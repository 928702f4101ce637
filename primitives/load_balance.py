"""Spreading uneven work evenly over the threads of a subgroup.

Each lane of a subgroup owns a *segment* of elements: the edges of a node, say, or the set bits of
a word. `Segments` numbers all elements by a prefix sum, and the lanes take them 32 at a time. Each
finds its element's owner by a binary search, which is ModernGPU's load-balancing search.

    lane     0  1  2  3          element   0  1  2  3  4  5
    length   2  0  3  1          owner     0  0  2  2  2  3
    before   0  2  2  5          rank      0  1  0  1  2  0

Every lane of the subgroup must make each call. On a CPU a workgroup is a single thread, whose
subgroup is itself. It gets its own elements one at a time, and takes a range of the items.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import vyre
from vyre.frontends.builder.generic import require
from vyre.primitives.calls import Words
from vyre.primitives.workgroup import stretch, subgroup_scan

PIECE = 256
"""The most edges that a lane holds at once, so that many subgroups share a long list."""


def grid_threads() -> int:
    """The size of a search's grid, which is far below 2^32."""
    return vyre.u32(vyre.workgroup_count()) * vyre.workgroup_size()


def lanes() -> int:
    """The threads in a subgroup, which is known when compiling."""
    return min(32, vyre.workgroup_size())


def _halves(size: int) -> list[int]:
    return [size >> k for k in range(1, size.bit_length())]


class Share(NamedTuple):
    """Items that the grid's subgroups take in turns, each up to 32 at a time."""

    items: int
    span: int

    def turns(self) -> tuple[int, int, int]:
        """The range of this subgroup's first items. A few turns go to as many workgroups."""
        subgroup = (
            vyre.local_id() // lanes() * vyre.u32(vyre.workgroup_count()) + vyre.workgroup_id()
        )
        return stretch(subgroup * self.span, self.items, grid_threads() // lanes() * self.span)

    def item(self, first: vyre.u32) -> tuple[int, bool]:
        """The lane's item in a turn, and whether it has one."""
        lane = vyre.u32(vyre.subgroup_lane())
        return first + lane, lane < min(self.span, self.items - first)


def share(items: vyre.u32, least: int = 1) -> Share:
    """Turns of at least `least` items, and no longer than it takes to keep the grid busy."""
    return Share(items, min(lanes(), max(least, items // (grid_threads() // lanes()) + 1)))


class Segments(NamedTuple):
    before: int
    total: int

    def element(self, first: vyre.u32) -> tuple[int, int, bool]:
        """The owner and rank of the lane's element among the 32 from `first`, and if it exists."""
        element, owner, before = first + vyre.subgroup_lane(), vyre.u32(0), vyre.u32(0)
        for step in _halves(lanes()):
            theirs = vyre.subgroup_shuffle(self.before, owner + step)
            if theirs <= element:
                owner, before = owner + step, theirs
        return owner, element - before, element < self.total

    def bit(self, word: int, first: int) -> tuple[int, bool]:
        """Where elements are set bits: the place of the lane's among the subgroup's 1,024."""
        owner, rank, is_valid = self.element(first)
        word, place = vyre.subgroup_shuffle(word, owner), vyre.u32(0)
        for step in _halves(32):
            below = vyre.popcount(word & (1 << step) - 1)
            if below <= rank:
                word, rank, place = word >> step, rank - below, place + step
        return 32 * owner + place, is_valid

    def verdicts(self, verdict: bool, first: vyre.u32) -> int:
        """Give each owner the verdicts on its elements, as a bit for each rank."""
        ballot = vyre.subgroup_ballot(verdict)
        return ballot >> (self.before - first) | ballot << (first - self.before)


def segments_of(length: int) -> Segments:
    return Segments(subgroup_scan(length), vyre.subgroup_sum(length))


def chosen_bits(word: int, verdicts: int) -> int:
    """Those set bits of a word whose ranks are set in `verdicts`."""
    chosen = vyre.u32(0)
    while word and verdicts:
        rest = word & word - 1
        chosen |= word ^ rest if verdicts & 1 else 0
        word, verdicts = rest, verdicts >> 1
    return chosen


def tail_of(offsets: Words, edge: int) -> int:
    """The node whose list holds an edge."""
    low, high = vyre.u32(0), vyre.u32(len(offsets)) - 1
    while high - low > 1:
        middle = low + (high - low) // 2
        low, high = (middle, high) if offsets[middle] <= edge else (low, middle)
    return low


def _piece(
    offsets: Words, item: int, is_first: bool, where: Callable[[int], bool]
) -> tuple[int, int, int]:
    """Lists are cut at each multiple of `PIECE`. Give a node's first piece, or that at a cut."""
    node = item if is_first else tail_of(offsets, item * PIECE)
    if not where(node):
        return node, 0, 0
    begin = offsets[node] if is_first else item * PIECE
    length = min(offsets[node + 1] - begin, (0 - begin) % PIECE if is_first else PIECE)
    return node, begin, length


@vyre.function
def for_each_edge(
    offsets: Words,
    visit: Callable[[int, int], object],
    where: Callable[[int], bool] = lambda node: True,
) -> None:
    """Call `visit(node, edge)` once for each edge of each node for which `where(node)` is true.

    The threads of the grid share the edges evenly, however uneven the lists are, and neighbouring
    threads get neighbouring edges. Every thread must make the call. Any grid along x will do.
    """
    width, rows = vyre.workgroup_size(), vyre.workgroup_size(1) * vyre.workgroup_size(2)
    require(
        rows == 1 and (width % 32 == 0 or 32 % width == 0),
        "`for_each_edge` needs a workgroup of one axis, in whole subgroups",
        "make `workgroup=` a multiple of 32, or a power of two.",
    )
    nodes, subgroups = vyre.u32(len(offsets)) - 1, grid_threads() // lanes()
    cuts = (offsets[nodes] + (PIECE - 1)) // PIECE
    # Finding a cut's node is a search, so no more subgroups do that than a GPU runs at once.
    for is_first, items in ((False, share(cuts, cuts >> 13)), (True, Share(nodes, lanes()))):
        own = vyre.u32(vyre.global_id()) // lanes() * items.span
        for turn in range(*stretch(own, items.items, subgroups * items.span)):
            item, has_item = items.item(turn)
            node, begin, length = _piece(offsets, item, is_first, where) if has_item else (0, 0, 0)
            if vyre.subgroup_any(length > 0):
                _visit_all(segments_of(length), node, begin, visit)


def _visit_all(
    segments: Segments, node: int, begin: int, visit: Callable[[int, int], object]
) -> None:
    for first in range(0, segments.total, lanes()):
        owner, rank, is_valid = segments.element(first)
        tail, start = [vyre.subgroup_shuffle(x, owner) for x in (node, begin)]
        if is_valid:
            visit(tail, start + rank)
