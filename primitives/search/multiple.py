"""The sinks that each of many sources reaches, with a bit for each source (Then et al., 2014).

`reach` holds two sets of sources for each node: those that arrived at even levels, and at odd ones.
A step reads one and adds to the other. Neither is ever cleared, since a source that arrived two
levels ago has already reached every neighbour, and passing it on again changes nothing.

A source arrives at a node once. If the node is a sink, the thread that brought it writes the row.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import vyre
from vyre.common.errors import InputError
from vyre.primitives.arguments import LONGEST
from vyre.primitives.calls import Call, Words
from vyre.primitives.csr import Csr
from vyre.primitives.load_balance import grid_threads, lanes
from vyre.primitives.search import engine
from vyre.primitives.search.engine import Engine, Limits
from vyre.primitives.search.frontier import (
    EXTRA,
    PIECES,
    Lists,
    Marks,
    Page,
    Queue,
    queue_words,
    set_bits,
)
from vyre.primitives.workgroup import stretch
from vyre.runtime.launch.arrays import DeviceArray

MOST_SOURCES = 1024
"""In a batch."""
SINK_KINDS = 2, 3
_PULL_PIECE = 64
_LOOKS = 4
_PAIRS_A_ROW = 256
"""A batch first has room for a finding in so many pairs of source and node: a quarter of its sets'
memory. Room that falls short costs a second search."""
_SPARE_ROWS = 1 << 20
"""The most unused rows that a result keeps."""
_ROWS, _FAULT = engine.JOURNAL, engine.JOURNAL + 1
"""Two more words of the journal."""


class Findings(NamedTuple):
    """The rows of the batch of sources from `first`. Those past the end are only counted."""

    labels: Words
    sources: Words
    first: int
    rows: Words
    journal: Words

    def is_sink(self, node: int) -> bool:
        return self.labels[node] >> 16 & 0xFF in SINK_KINDS

    def report(self, level: int, node: int, word: int, bits: int) -> None:
        row = vyre.atomic_add(self.journal, _ROWS, vyre.popcount(bits))
        while bits and row < len(self.rows) // 4:
            index = self.first + 32 * word + vyre.ctz(bits)
            for k, value in enumerate((self.sources[index], node, level, index)):
                self.rows[4 * row + k] = value
            row, bits = row + 1, bits & bits - 1


class Reach(NamedTuple):
    """The `Search` from many sources.

    A level's marks are cleared as it is left. `alive` gathers the sources that arrive anywhere in a
    step, since a pull need not wait for the others. A thread pulls `vector` words of a node.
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

    def _keep_alive(self, word: int, bits: int) -> None:
        if bits & ~vyre.load_stale(self.alive, word):
            vyre.atomic_or(self.alive, word, bits)

    def _add(self, level: int, node: int, word: int, bits: int, is_alone: bool = False) -> int:
        """Add sources to a node's set for this level, and give those that it lacked."""
        return bits & ~set_bits(self.reach, self._cell(level, node, word), bits, is_alone)

    def leave(self, level: int, node: int, word: int) -> int:
        if word == 0:
            vyre.store_stale(self.marks.bits, self.marks.at(level - 1, node // 32), 0)
        return self.reach[self._cell(level - 1, node, word)]

    def mark(self, level: int, node: int, word: int, bits: int) -> None:
        self.claim(level, node, word, bits)

    def claim(self, level: int, node: int, word: int, bits: int, is_alone: bool = False) -> bool:
        bits &= ~self.reach[self._cell(level - 1, node, word)]
        new = bits and self._add(level, node, word, bits, is_alone)
        if not new:
            return False
        self._keep_alive(word, new)
        if self.findings.is_sink(node):
            self.findings.report(level, node, word, new)
        return self.marks.add(level, node, is_alone)

    def settle_word(self, level: int, word: int) -> int:
        return self.marks.bits[self.marks.at(level, word)]

    def settle(self, level: int, node: int) -> None:
        pass

    def pull(self, level: int, last: Page) -> tuple[int, int]:
        """A team of threads takes each piece of a list of parents, and each some of its words."""
        for word in range(*stretch(vyre.global_id(), self.marks.words(), grid_threads())):
            self.marks.bits[self.marks.at(level - 1, word)] = 0
        team = self.shift - (self.vector.bit_length() - 1)
        first = self.vector * (vyre.u32(vyre.global_id()) & (vyre.u32(1) << team) - 1)
        words = [first + k for k in range(self.vector)]
        alive = [last.read(EXTRA + word) for word in words]
        gain = waste = vyre.u32(0)
        pieces = len(self.pieces.words) // 3
        for piece in range(*stretch(vyre.global_id() >> team, pieces, grid_threads() >> team)):
            node, begin, end = self.pieces.read(0, piece)
            wanted = [a & self._missing(level, node, w) for a, w in zip(alive, words, strict=True)]
            unmet = self._look(level - 1, node, begin, end, first, wanted)
            new = [before ^ after for before, after in zip(wanted, unmet, strict=True)]
            if any(new):
                self._arrive(level, node, words, new)
                gain += end - begin
            waste += end - begin if any(unmet) else 1
        return gain, waste

    def _arrive(self, level: int, node: int, words: list[int], new: list[int]) -> None:
        """Another piece may bring the same sources, so only a sink waits to hear which were new."""
        is_sink = self.findings.is_sink(node)
        for word, bits in zip(words, new, strict=True):
            if bits and is_sink:
                self.findings.report(level, node, word, self._add(level, node, word, bits))
            elif bits:
                self._add(level, node, word, bits)
            self._keep_alive(word, bits)
        self.marks.add(level, node)

    def _look(
        self, level: int, node: int, begin: int, end: int, first: int, wanted: list[int]
    ) -> list[int]:
        """Those of the wanted sources that have reached none of some parents.

        Both the parents and their words are read as aligned runs, which become vector loads.
        """
        unmet, run = list(wanted), begin // _LOOKS
        while _LOOKS * run < end and any(unmet):
            edges = [_LOOKS * run + k for k in range(_LOOKS)]
            loaded = [(edge, self.parents[edge]) for edge in edges]
            # The node itself, which has nothing that it wants, stands in past the list's ends.
            parents = [parent if begin <= edge < end else node for edge, parent in loaded]
            for theirs in [self._words(level, parent, first) for parent in parents]:
                unmet = [bits & ~met for bits, met in zip(unmet, theirs, strict=True)]
            run += 1
        return unmet

    def _words(self, level: int, node: int, first: int) -> list[int]:
        cell = self._cell(level, node, first) // self.vector * self.vector
        return [self.reach[cell + k] for k in range(self.vector)]

    def close(self, last: Page, page: Page, has_moved: bool) -> None:
        words = [vyre.local_id() + first for first in range(0, len(self.alive), lanes())]
        vyre.barrier()
        for word in words:
            self._publish(last, page, has_moved, word)

    def _publish(self, last: Page, page: Page, has_moved: bool, word: int) -> None:
        if word < len(self.alive):
            bits = self.alive[word] if has_moved else last.read(EXTRA + word)
            self.alive[word] = 0
            if bits:
                vyre.atomic_or(page.words, page.start + EXTRA + word, bits)


def _seed(
    offsets: Words,
    sources: Words,
    first: int,
    count: int,
    shift: int,
    reach: Words,
    marks: Words,
    queue: Words,
    journal: Words,
) -> None:
    """Make a batch's sources level 0. A subgroup takes the 32 that share a word."""
    for word in range(vyre.global_id() // 32, (count + 31) // 32, grid_threads() // 32):
        index, bit = 32 * word + vyre.subgroup_lane(), 1 << vyre.subgroup_lane()
        node = begin = end = vyre.u32(0)
        if index < count:
            node = sources[first + index]
            if node >= vyre.u32(len(offsets)) - 1:
                vyre.atomic_store(journal, _FAULT, 1)
            else:
                vyre.atomic_or(reach, (node << shift) + word, bit)
                vyre.atomic_or(journal, EXTRA + word, bit)
                if Marks(marks).add(0, node):
                    begin, end = offsets[node], offsets[node + 1]
        Queue(queue).append(0, Page(journal, 0), node, begin, end)


@cache
def _kernel(vector: int, threads: int, is_cooperative: bool) -> vyre.PythonKernel:
    @vyre.kernel(workgroup=threads, op_id="graph.bfs")
    def multi_source_search(
        offsets: Words,
        targets: Words,
        parents: Words,
        pieces: Words,
        labels: Words,
        sources: Words,
        first: vyre.u32,
        count: vyre.u32,
        rows: Words,
        shift: vyre.u32,
        reach: Words,
        marks: Words,
        queue: Words,
        wide: vyre.u32,
        dense: vyre.u32,
        deepest: vyre.u32,
        journal: Words,
        step: vyre.u32,
    ) -> None:
        if is_cooperative:  # A grid sync costs much less than a launch.
            for words in (marks, journal):
                for word in range(vyre.global_id(), len(words), grid_threads()):
                    words[word] = 0
            vyre.grid_sync()
            _seed(offsets, sources, first, count, shift, reach, marks, queue, journal)
            vyre.grid_sync()
        alive = vyre.workgroup_array(vyre.u32, MOST_SOURCES // 32)
        findings, marked = Findings(labels, sources, first, rows, journal), Marks(marks)
        search = Reach(parents, Queue(pieces), reach, marked, findings, alive, shift % 8, vector)
        graph, limits = Lists(offsets, targets), Limits(wide, dense, deepest)
        Engine(search, graph, Queue(queue), marked, limits).run(journal, step, is_cooperative)

    return multi_source_search


multi_source_search = _kernel(2, 256, True)
"""The cooperative kernel, at a size that suits every target."""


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
    journal: Words,
) -> None:
    _seed(offsets, sources, first, count, shift, reach, marks, queue, journal)


@vyre.kernel(workgroup=256)
def cut_lists(offsets: Words, is_head: bool, pieces: Words, counts: Words) -> None:
    """Append the first piece of each list, or else the others."""
    node, nodes = vyre.u32(vyre.global_id()), vyre.u32(len(offsets)) - 1
    begin, end = (offsets[node], offsets[node + 1]) if node < nodes else (0, 0)
    middle = min(begin + _PULL_PIECE, end)
    begin, end = (begin, middle) if is_head else (middle, end)
    Queue(pieces, _PULL_PIECE).append(0, Page(counts, 0), node, begin, end)


@vyre.kernel(workgroup=256)
def copy_rows(rows: Words, start: vyre.u32, table: Words) -> None:
    if vyre.global_id() < len(rows):
        table[start + vyre.global_id()] = rows[vyre.global_id()]


class Parents(NamedTuple):
    """All lists of parents, in pieces. First pieces come first, and may make the rest needless."""

    parents: DeviceArray
    pieces: DeviceArray

    @classmethod
    def cut(cls, call: Call, offsets: DeviceArray, parents: DeviceArray) -> Parents:
        nodes, counts = len(offsets) - 1, call.zeros(engine.JOURNAL)
        pieces = call.empty(queue_words(nodes, len(parents), piece=_PULL_PIECE))
        for is_head in (True, False):
            call.launch(cut_lists, offsets, is_head, pieces, counts, threads=nodes)
        return cls(parents, call.head(pieces, 3 * int(counts.read(PIECES, PIECES + 1)[0])))


class _Batches:
    """The searches of one call, each from as many sources as its memory allows."""

    def __init__(
        self,
        call: Call,
        lists: Csr,
        parents: Parents | None,
        labels: DeviceArray,
        sources: DeviceArray,
        deepest: int,
    ) -> None:
        self.call, self.offsets, self.sources = call, lists.offsets, sources
        self.nodes, self.edges = lists.nodes, lists.edges
        self.inputs = (*lists, *(parents or lists), labels, sources)
        self.limits = engine.limits(call, self.nodes, self.edges, parents is not None, deepest)
        self.queue = call.working("queue", queue_words(self.nodes, self.edges, copies=2))
        # A batch's sets take at most 1 GiB, and so its findings can be counted in 32 bits.
        bits = 4 * min(1 << 30, call.target.limits.buffer_bytes)
        self.size = min(MOST_SOURCES, 1 << max(0, (bits // self.nodes).bit_length() - 1))
        pairs = self.nodes * min(self.size, len(sources))
        self.room = max(min(max(self.nodes, 1 << 16), _SPARE_ROWS), pairs // _PAIRS_A_ROW)

    def search(self, first: int) -> tuple[DeviceArray, int]:
        """The rows of the batch from `first`, and their words. If room is short, it runs again."""
        rows, journal = self._start(first)
        total, fault = journal.read(_ROWS).tolist()
        if fault:
            self.call.refuse()
        if total <= self.room:
            return rows, 4 * total
        check_rows(total)
        self.room = total
        del rows
        return self.search(first)

    def _start(self, first: int) -> tuple[DeviceArray, DeviceArray]:
        """Queue a batch, and give its rows and journal."""
        call, count = self.call, min(self.size, len(self.sources) - first)
        shift = max(1, ((count - 1) // 32).bit_length())
        (reach := call.working("reach", 2 * self.nodes << shift)).clear()
        marks = call.working("marks", 2 * -(-self.nodes // 32))
        journal = call.working("journal", _FAULT + 1)
        state = shift, reach, marks, self.queue
        if not call.target.cooperative:
            marks.clear()
            journal.clear()
            batch = self.offsets, self.sources, first, count
            call.launch(multi_source_start, *batch, *state, journal, threads=count)
        rows = call.empty(4 * self.room)
        make = partial(_kernel, 4 if shift > 1 and call.target.is_gpu else 2)
        arguments = *self.inputs, first, count, rows, *state, *self.limits
        engine.drive(call, make, arguments, journal, self.nodes, self.edges << shift - 1)
        return rows, journal


def check_rows(rows: int) -> None:
    if rows >= 1 << 30:
        raise InputError(
            f"the search has {rows:,} findings or more, and a result holds less than 2^30",
            code="E-LIMIT",
            fix="search from fewer sources at a time.",
        )


def findings(
    call: Call,
    lists: Csr,
    parents: Parents | None,
    labels: DeviceArray,
    sources: DeviceArray,
    deepest: int,
) -> DeviceArray:
    """Four words for each finding, at depths 1 to `deepest`."""
    batches = _Batches(call, lists, parents, labels, sources, deepest)
    table, words = batches.search(0)
    for first in range(batches.size, len(sources), batches.size):
        rows, more = batches.search(first)
        needed = words + more
        check_rows(needed // 4)
        if needed > len(table):
            most = min(call.target.limits.buffer_bytes // 4, LONGEST)
            table = _moved(call, table, words, max(needed, min(2 * needed, most)))
        call.launch(copy_rows, call.head(rows, more), words, table, threads=more)
        words = needed
    if len(table) - words > 4 * _SPARE_ROWS:
        return _moved(call, table, words, words)
    return call.head(table, words)


def _moved(call: Call, table: DeviceArray, words: int, room: int) -> DeviceArray:
    """The first words of a table, in new memory."""
    moved = call.empty(room)
    call.launch(copy_rows, call.head(table, words), 0, moved, threads=words)
    return moved
