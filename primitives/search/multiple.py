"""The sinks that each of many sources reaches, with a bit for each source (Then et al., 2014).

`reach` holds two sets of sources for each node: those that arrived at even levels, and at odd ones.
A step reads one and adds to the other. Neither is ever cleared, since a source that arrived two
levels ago has already reached every neighbour, and passing it on again changes nothing.

A source arrives at a node once. If the node is a sink, the lane that brought it writes the row.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import vyre
from vyre.dialects.errors import InputError
from vyre.primitives.calls import Call, Words
from vyre.primitives.search import engine
from vyre.primitives.search.engine import Engine, Limits
from vyre.primitives.search.frontier import (
    EXTRA,
    PIECES,
    Lists,
    Marks,
    Page,
    Queue,
    new_queue,
)
from vyre.runtime.arrays import DeviceArray

MOST_SOURCES = 1024
"""In a batch."""
_PULL_PIECE = 32
_LOOKS = 4
_ROWS, _FAULT = 0, 1
"""The words of `found`."""


class Findings(NamedTuple):
    """Rows of (sink, depth, source within the batch). Those past the end are only counted."""

    labels: Words
    rows: Words
    found: Words

    def is_sink(self, node: int) -> bool:
        return self.labels[node] >> 16 & 0xFF in (2, 3)

    def report(self, level: int, node: int, word: int, bits: int) -> None:
        row = vyre.atomic_add(self.found, _ROWS, vyre.popcount(bits))
        while bits and row < len(self.rows) // 3:
            for k, value in enumerate((node, level, 32 * word + vyre.ctz(bits))):
                self.rows[3 * row + k] = value
            row, bits = row + 1, bits & bits - 1


class Reach(NamedTuple):
    """The `Search` from many sources.

    A level's marks are cleared as it is left. `alive` gathers the sources that arrive anywhere in a
    step, since a pull need not wait for the others. A pulling lane takes `vector` words of a node.
    """

    parents: Words
    pieces: Queue
    reach: Words
    marks: Marks
    findings: Findings
    alive: Words
    shift: int
    vector: int

    def _cell(self, level: int, node: int, word: int) -> int:
        return level % 2 * (len(self.reach) // 2) + (node << self.shift) + word

    def _missing(self, level: int, node: int, word: int) -> int:
        """The sources that had not arrived when the step began, less some that just have."""
        earlier = self.reach[self._cell(level - 1, node, word)]
        return ~(earlier | vyre.load_stale(self.reach, self._cell(level, node, word)))

    def _arrive(self, level: int, node: int, word: int, bits: int, is_sink: bool) -> None:
        cell = self._cell(level, node, word)
        if is_sink:
            self.findings.report(level, node, word, bits & ~vyre.atomic_or(self.reach, cell, bits))
        else:
            vyre.atomic_or(self.reach, cell, bits)
        if bits & ~vyre.load_stale(self.alive, word):
            vyre.atomic_or(self.alive, word, bits)

    def leave(self, level: int, node: int, word: int) -> int:
        if word == 0:
            vyre.store_stale(self.marks.bits, self.marks.at(level - 1, node // 32), 0)
        return self.reach[self._cell(level - 1, node, word)]

    def mark(self, level: int, node: int, word: int, bits: int) -> None:
        self.claim(level, node, word, bits)

    def claim(self, level: int, node: int, word: int, bits: int) -> bool:
        bits &= self._missing(level, node, word)
        if not bits:
            return False
        self._arrive(level, node, word, bits, self.findings.is_sink(node))
        return self.marks.add(level, node)

    def settle_word(self, level: int, word: int) -> int:
        return self.marks.bits[self.marks.at(level, word)]

    def settle(self, level: int, node: int) -> None:
        pass

    def pull(self, level: int, last: Page) -> tuple[int, int]:
        """A team of lanes takes each piece of a list of parents, and a lane some of its words."""
        for word in range(vyre.global_id(), self.marks.words(), vyre.global_size()):
            self.marks.bits[self.marks.at(level - 1, word)] = 0
        team = self.shift - (self.vector.bit_length() - 1)
        first = self.vector * (vyre.global_id() & (1 << team) - 1)
        words = [first + k for k in range(self.vector)]
        alive = [last.read(EXTRA + word) for word in words]
        gain = waste = vyre.u32(0)
        pieces = len(self.pieces.words) // 3
        for piece in range(vyre.global_id() >> team, pieces, vyre.global_size() >> team):
            node, begin, end = self.pieces.read(0, piece)
            wanted = [a & self._missing(level, node, w) for a, w in zip(alive, words, strict=True)]
            unmet = self._look(level - 1, begin, end, first, wanted)
            new = [before ^ after for before, after in zip(wanted, unmet, strict=True)]
            if any(new):
                is_sink = self.findings.is_sink(node)
                for word, bits in zip(words, new, strict=True):
                    if bits:
                        self._arrive(level, node, word, bits, is_sink)
                self.marks.add(level, node)
                gain += end - begin
            waste += end - begin if any(unmet) else 1
        return gain, waste

    def _look(self, level: int, edge: int, end: int, first: int, wanted: list[int]) -> list[int]:
        """Those of the wanted sources that have reached none of some parents."""
        unmet = list(wanted)
        while edge < end and any(unmet):
            parents = [self.parents[min(edge + k, end - 1)] for k in range(_LOOKS)]
            for parent in parents:
                cell = self._cell(level, parent, first) // self.vector * self.vector
                unmet = [bits & ~self.reach[cell + k] for k, bits in enumerate(unmet)]
            edge += _LOOKS
        return unmet

    def close(self, last: Page, page: Page, has_moved: bool) -> None:
        word = vyre.local_id()
        vyre.barrier()
        if word < len(self.alive):
            bits = self.alive[word] if has_moved else last.read(EXTRA + word)
            self.alive[word] = 0
            if bits:
                vyre.atomic_or(page.words, page.start + EXTRA + word, bits)


@cache
def _kernel(vector: int, lanes: int, is_cooperative: bool) -> vyre.PythonKernel:
    @vyre.kernel(workgroup=lanes, op_id="graph.bfs")
    def multi_source_search(
        offsets: Words,
        targets: Words,
        parents: Words,
        pieces: Words,
        labels: Words,
        rows: Words,
        shift: vyre.u32,
        reach: Words,
        marks: Words,
        queue: Words,
        found: Words,
        wide: vyre.u32,
        dense: vyre.u32,
        deepest: vyre.u32,
        journal: Words,
        step: vyre.u32,
    ) -> None:
        alive = vyre.workgroup_array(vyre.u32, MOST_SOURCES // 32)
        findings, marked = Findings(labels, rows, found), Marks(marks)
        search = Reach(parents, Queue(pieces), reach, marked, findings, alive, shift % 8, vector)
        graph, limits = Lists(offsets, targets), Limits(wide, dense, deepest)
        Engine(search, graph, Queue(queue), marked, limits).run(journal, step, is_cooperative)

    return multi_source_search


multi_source_search = _kernel(2, 256, True)
"""The cooperative form, at a size that suits every target."""


@vyre.kernel(workgroup=64)
def multi_source_start(
    offsets: Words,
    sources: Words,
    first: vyre.u32,
    count: vyre.u32,
    shift: vyre.u32,
    reach: Words,
    marks: Words,
    queue: Words,
    found: Words,
    journal: Words,
) -> None:
    """A lane takes a source of the batch."""
    index = vyre.global_id()
    node = begin = end = vyre.u32(0)
    if index < count:
        node, word, bit = sources[first + index], index // 32, 1 << index % 32
        if node >= len(offsets) - 1:
            vyre.atomic_store(found, _FAULT, 1)
        else:
            vyre.atomic_or(reach, (node << shift) + word, bit)
            vyre.atomic_or(journal, EXTRA + word, bit)
            if Marks(marks).add(0, node):
                begin, end = offsets[node], offsets[node + 1]
    Queue(queue).append(0, Page(journal, 0), node, begin, end)


@vyre.kernel(workgroup=256)
def cut_lists(offsets: Words, is_head: bool, pieces: Words, counts: Words) -> None:
    """Append the first piece of each list, or else the others."""
    node = vyre.global_id()
    begin, end = (offsets[node], offsets[node + 1]) if node < len(offsets) - 1 else (0, 0)
    middle = min(begin + _PULL_PIECE, end)
    begin, end = (begin, middle) if is_head else (middle, end)
    Queue(pieces, _PULL_PIECE).append(0, Page(counts, 0), node, begin, end)


@vyre.kernel(workgroup=256)
def write_rows(
    rows: Words, count: vyre.u32, sources: Words, first: vyre.u32, start: vyre.u32, table: Words
) -> None:
    """Make a batch's findings rows of the result."""
    row = vyre.global_id()
    if row < count:
        sink, depth, index = [rows[3 * row + k] for k in range(3)]
        for k, value in enumerate((sources[first + index], sink, depth, first + index)):
            table[4 * (start + row) + k] = value


class Parents(NamedTuple):
    """All lists of parents, in pieces. First pieces come first, and may make the rest needless."""

    parents: DeviceArray
    pieces: DeviceArray

    @classmethod
    def cut(cls, call: Call, offsets: DeviceArray, parents: DeviceArray) -> Parents:
        nodes, counts = len(offsets) - 1, engine.new_journal(call)
        pieces = new_queue(call, nodes, len(parents), piece=_PULL_PIECE)
        for is_head in (True, False):
            call.launch(cut_lists, offsets, is_head, pieces, counts, threads=nodes)
        return cls(parents, call.head(pieces, 3 * int(counts.read(PIECES, PIECES + 1)[0])))


class _Batches:
    """The searches of one call, each from as many sources as its memory allows."""

    def __init__(
        self,
        call: Call,
        lists: tuple[DeviceArray, DeviceArray],
        parents: Parents | None,
        labels: DeviceArray,
        sources: DeviceArray,
        deepest: int,
    ) -> None:
        self.call, self.offsets, self.sources = call, lists[0], sources
        self.nodes, self.edges = len(labels), len(lists[1])
        self.inputs = (*lists, *(parents or lists), labels)
        self.limits = engine.limits(self.nodes, self.edges, parents is not None, deepest)
        self.queue = new_queue(call, self.nodes, self.edges, copies=2)
        # A batch's sets take at most 1 GiB, and so its findings can be counted in 32 bits.
        bits = 4 * min(1 << 30, call.device.limits.buffer_bytes)
        self.size = min(MOST_SOURCES, 1 << max(0, (bits // self.nodes).bit_length() - 1))
        self.room = max(self.nodes, 1 << 16)

    def search(self, first: int) -> tuple[DeviceArray, int]:
        """The findings of the batch from `first`. It is run again if they need more room."""
        call, count = self.call, min(self.size, len(self.sources) - first)
        shift = max(1, ((count - 1) // 32).bit_length())
        reach, marks = call.zeros(2 * self.nodes << shift), call.zeros(2 * -(-self.nodes // 32))
        found, journal = call.zeros(2), engine.new_journal(call)
        state = shift, reach, marks, self.queue, found
        batch = self.offsets, self.sources, first, count
        call.launch(multi_source_start, *batch, *state, journal, threads=count)
        rows = call.empty(3 * self.room)
        make = partial(_kernel, 4 if shift > 1 and call.device.is_hardware else 2)
        work = self.nodes + self.edges << shift - 1
        engine.drive(call, make, (*self.inputs, rows, *state, *self.limits), journal, work)
        total, fault = found.read().tolist()
        if fault:
            call.refuse()
        if total <= self.room:
            return rows, total
        _check_rows(total)
        self.room = total
        del reach, state, rows
        return self.search(first)


def _check_rows(rows: int) -> None:
    if rows >= 1 << 30:
        raise InputError(
            f"the search has {rows:,} findings or more, and a result holds less than 2^30",
            code="E-LIMIT",
            fix="search from fewer sources at a time.",
        )


def findings(
    call: Call,
    lists: tuple[DeviceArray, DeviceArray],
    parents: Parents | None,
    labels: DeviceArray,
    sources: DeviceArray,
    deepest: int,
) -> DeviceArray:
    """Four words for each finding, at depths 1 to `deepest`."""
    batches, table, total = _Batches(call, lists, parents, labels, sources, deepest), None, 0
    for first in range(0, len(sources), batches.size):
        rows, count = batches.search(first)
        _check_rows(total + count)
        if table is None or 4 * (total + count) > len(table):
            is_last = first + batches.size >= len(sources)
            room = total + count if is_last else min(2 * (total + count), (1 << 30) - 1)
            earlier, table = table, call.empty(4 * room)
            call.launch(copy_rows, earlier, 4 * total, table, threads=4 * total)
        call.launch(write_rows, rows, count, sources, first, total, table, threads=count)
        total += count
    assert table is not None
    return call.head(table, 4 * total)


@vyre.kernel(workgroup=256)
def copy_rows(earlier: Words, words: vyre.u32, table: Words) -> None:
    if vyre.global_id() < words:
        table[vyre.global_id()] = earlier[vyre.global_id()]
