"""Where a search keeps its frontier, and what one step tells the next."""

from __future__ import annotations

from typing import NamedTuple

import vyre
from vyre.common.errors import InputError
from vyre.primitives.calls import Words
from vyre.primitives.load_balance import PIECE, Segments, lanes, segments_of
from vyre.primitives.workgroup import is_solo, workgroup_reduce

PAGE = 96
PIECES, WASTE, STEP, LEVEL, RESUME, EDGES, EXTRA = 0, 1, 2, 3, 4, 32, 64
"""The words of a page. The busy counters have a cache line each, and `EXTRA` is the search's."""


class Lists(NamedTuple):
    """A graph's lists of neighbours."""

    offsets: Words
    targets: Words

    def edges(self, node: int) -> tuple[int, int]:
        return self.offsets[node], self.offsets[node + 1]


class Marks(NamedTuple):
    """A bit a node for even levels, and another for odd ones, so that a step can read its input."""

    bits: Words

    def words(self) -> int:
        return vyre.u32(len(self.bits)) // 2

    def at(self, level: int, word: int) -> int:
        return level % 2 * self.words() + word

    def has(self, level: int, node: int) -> int:
        return self.bits[self.at(level, node // 32)] >> node % 32 & 1

    def add(self, level: int, node: int, is_alone: bool = False) -> bool:
        """Mark a node, and say whether this call was the first to."""
        return set_bit(self.bits, self.at(level, node // 32), node, is_alone)


def set_bits(words: Words, index: int, bits: int, is_alone: bool = False) -> int:
    """An atomic `or`. A core looks before it locks, and need not lock if no other is at work."""
    if not is_solo():
        return vyre.atomic_or(words, index, bits)
    old = vyre.load_stale(words, index)
    if bits & ~old and is_alone:
        vyre.store_stale(words, index, old | bits)
    elif bits & ~old:
        old = vyre.atomic_or(words, index, bits)
    return old


def set_bit(bits: Words, word: int, node: int, is_alone: bool = False) -> bool:
    return set_bits(bits, word, 1 << node % 32, is_alone) >> node % 32 & 1 == 0


class Page(NamedTuple):
    """The counters of one step."""

    words: Words
    start: int

    def read(self, field: int) -> int:
        return self.words[self.start + field]

    def add(self, field: int, amount: int) -> int:
        return vyre.atomic_add(self.words, self.start + field, amount)

    def add_sums(self, edges: int, waste: int) -> None:
        """Add up a workgroup's figures, in a step that leaves no queue."""
        edges, waste = workgroup_reduce(edges), workgroup_reduce(waste)
        if vyre.local_id() == 0:
            self.add(PIECES, min(edges, 1))
            self.add(EDGES, edges)
            self.add(WASTE, waste)


class Queue(NamedTuple):
    """Pieces of lists, as (node, begin, end). Odd levels fill it from the back."""

    words: Words
    piece: int = PIECE

    def _start(self, level: int, index: vyre.u32) -> int:
        return vyre.u32(len(self.words)) - 3 * index - 3 if level % 2 else 3 * index

    def read(self, level: int, index: int) -> tuple[int, int, int]:
        at = self._start(level, index)
        return self.words[at], self.words[at + 1], self.words[at + 2]

    def write(self, level: int, index: int, node: int, begin: int, end: int) -> None:
        at = self._start(level, index)
        self.words[at], self.words[at + 1] = node, begin
        self.words[at + 2] = min(end, begin + self.piece)

    def pieces(self, begin: int, end: int) -> int:
        return (end - begin + self.piece - 1) // self.piece

    def append_alone(self, level: int, page: Page, node: int, begin: int, end: int) -> None:
        """Append a list, whatever other threads are doing."""
        index = page.add(PIECES, self.pieces(begin, end))
        page.add(EDGES, end - begin)
        while begin < end:
            self.write(level, index, node, begin, end)
            index, begin = index + 1, begin + self.piece

    def append_bare(self, level: int, page: Page, node: int) -> None:
        """Append a node whose list `add_lists` will look up."""
        self.words[self._start(level, page.add(PIECES, 1))] = node

    def add_lists(self, level: int, page: Page, lists: Lists) -> None:
        """In a loop of their own, with no branch to mispredict, a core's cache misses overlap."""
        for index in range(page.read(PIECES)):
            node, _, _ = self.read(level, index)
            begin, end = lists.edges(node)
            self.write(level, index, node, begin, end)
            page.add(EDGES, min(end - begin, self.piece))
            if end - begin > self.piece:
                self.append_alone(level, page, node, begin + self.piece, end)

    def append(self, level: int, page: Page, node: int, begin: int, end: int) -> None:
        """Append a list from each thread of a subgroup, with one addition to each counter."""
        own, lane = self.pieces(begin, end), vyre.subgroup_lane()
        total, edges = vyre.subgroup_sum(own), vyre.subgroup_sum(end - begin)
        index = vyre.u32(0)
        if lane == 0 and total:
            index = page.add(PIECES, total)
            page.add(EDGES, edges)
        appending, index = vyre.subgroup_ballot(own > 0), vyre.subgroup_shuffle(index, 0)
        if total > vyre.popcount(appending):
            self._fill(level, index, segments_of(own), node, begin, end)
        elif own:
            self.write(level, index + vyre.popcount(appending & (1 << lane) - 1), node, begin, end)

    def _fill(
        self, level: int, index: int, pieces: Segments, node: int, begin: int, end: int
    ) -> None:
        for first in range(0, pieces.total, lanes()):
            owner, rank, is_valid = pieces.element(first)
            whose, start, stop = [vyre.subgroup_shuffle(x, owner) for x in (node, begin, end)]
            at = index + first + vyre.subgroup_lane()
            if is_valid:
                self.write(level, at, whose, start + rank * self.piece, stop)


def queue_words(nodes: int, edges: int, copies: int = 1, piece: int = PIECE) -> int:
    """Room for `copies` of every list."""
    words = 3 * copies * (min(nodes, edges) + edges // piece + 1)
    if words >= 1 << 32:
        raise InputError(
            f"a search of {nodes:,} nodes and {edges:,} edges needs a queue of {words:,} words,"
            " and an array holds less than 2^32",
            code="E-LIMIT",
            fix="search a part of the graph.",
        )
    return words
