"""A breadth-first search as steps, each chosen on the device from the last one's counts.

    CRAWL    a few short lists: one workgroup goes on for many levels, with barriers between them
    PUSH     follow the queue's edges, and queue the nodes that are new
    SPREAD   follow the queue's edges, and only mark the nodes that are new; then COUNT
    COUNT    add up the marked nodes' edges
    PULL     each node looks among its parents for a marked one (Beamer, Asanović, Patterson, 2012)
    GATHER   queue the marked nodes
    RELAX    in a deep search from one source, every workgroup goes on alone for several levels
    REWIND   undo the levels of a RELAX that some workgroup had no room for; then COUNT

A search of a social graph runs PUSH, SPREAD, COUNT, PULL, PULL, GATHER, PUSH, CRAWL. On a CPU
a workgroup is one thread. Cores would contend for the queue, so there CRAWL takes PUSH's place.

A step writes its counts on one page of a journal of three, reads the page before, and clears the
page after. Nothing else passes between steps, so that they can be iterations of one cooperative
kernel, or launches that the host makes several ahead.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import vyre
from vyre.primitives.calls import Call, Words
from vyre.primitives.load_balance import PIECE, grid_threads, lanes, segments_of, share
from vyre.primitives.search import relaxation
from vyre.primitives.search.frontier import (
    EDGES,
    LEVEL,
    PAGE,
    PIECES,
    RESUME,
    STEP,
    WASTE,
    Lists,
    Marks,
    Page,
    Queue,
)
from vyre.primitives.search.relaxation import Relaxation
from vyre.primitives.workgroup import is_solo
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.fast_launch import Launched

PUSH, CRAWL, SPREAD, COUNT, PULL, GATHER, RELAX, REWIND, DONE = range(9)
NEVER = 0xFFFFFFFF
JOURNAL = 3 * PAGE
"""Its words. A search begins with them zero, and queues its sources as level 0 on page 0."""

_CRAWL_ITEMS, _CRAWL_DEGREE, _CRAWL_LEVELS = 128, 8, 128
_CHUNKS = PIECE // 32
_PULL_GAIN = 8
"""About how many looks at a parent cost as much as pushing along an edge."""


class Search(Protocol):
    """What a step does at a node. `level` is the depth of the nodes that the step reaches.

    A node's state is `1 << shift` words, and a word's *bits* are the searches that it carries.
    """

    @property
    def shift(self) -> int: ...

    def leave(self, level: int, node: int, word: int) -> int:
        """The bits that a queued node passes on."""

    def mark(self, level: int, node: int, word: int, bits: int) -> None:
        """Bring bits to a node, and mark it if any is new."""

    def claim(self, level: int, node: int, word: int, bits: int, is_alone: bool = False) -> bool:
        """As `mark`. Of the threads that bring something new, one is told to queue the node.

        `is_alone` says that no other workgroup is at work.
        """

    def settle_word(self, level: int, word: int) -> int:
        """A word of the marks that `mark` left."""

    def settle(self, level: int, node: int) -> None:
        """Finish what `mark` began."""

    def pull(self, level: int, last: Page) -> tuple[int, int]:
        """Mark the next level. Give the edges that gained, and the looks that are left."""

    def close(self, last: Page, page: Page, has_moved: bool) -> None:
        """End a step. Every thread of the workgroup makes the call."""


class Limits(NamedTuple):
    """The edges past which a frontier spreads, and pulls; and the last level."""

    wide: int
    dense: int
    deepest: int


class Engine(NamedTuple):
    search: Search
    graph: Lists
    queue: Queue
    marks: Marks
    limits: Limits
    relaxation: Relaxation | None = None

    def run(self, journal: Words, step: int, is_cooperative: bool) -> None:
        while self._step(journal, step) and is_cooperative:
            vyre.grid_sync()
            step = (step + 1) % 3

    def _step(self, journal: Words, step: int) -> bool:
        last, page, later = [Page(journal, (step + k) % 3 * PAGE) for k in (2, 0, 1)]
        done, level, pieces, edges, waste, resume = [
            vyre.assume_uniform(last.read(field), "grid")
            for field in (STEP, LEVEL, PIECES, EDGES, WASTE, RESUME)
        ]
        for word in range(vyre.global_id(), PAGE, grid_threads()):
            journal[later.start + word] = 0
        kind = self._choose(done, level, pieces, edges, waste)
        if self.relaxation is not None:
            if done == RELAX and waste:
                kind = REWIND
                level, resume = self.relaxation.rewind(level, waste)
            elif kind == PUSH and self._may_relax(level, pieces, edges, resume):
                kind, level = RELAX, self.relaxation.run(level, page, pieces)
        has_moved = kind in (PUSH, CRAWL, SPREAD, PULL)
        level += has_moved
        if kind in (PUSH, SPREAD):
            self._push(level, page, pieces, edges, not is_solo() and kind == PUSH)
        elif kind in (COUNT, GATHER):
            self._sweep(level, page, kind == GATHER)
        elif kind == PULL:
            page.add_sums(*self.search.pull(level, last))
        elif kind == CRAWL and vyre.workgroup_id() == 0:
            level = self._crawl(level, page, pieces)
        self.search.close(last, page, has_moved)
        if vyre.global_id() == 0:
            for field, value in ((STEP, kind), (LEVEL, level), (RESUME, resume)):
                journal[page.start + field] = value
        return kind != DONE

    def _choose(self, done: int, level: int, pieces: int, edges: int, waste: int) -> int:
        if level >= self.limits.deepest or (pieces == 0 and done not in (SPREAD, REWIND)):
            return DONE
        if done in (SPREAD, REWIND):
            return COUNT
        if done == PULL:
            return PULL if edges > waste // _PULL_GAIN else GATHER
        if edges > self.limits.dense and done != GATHER:
            return PULL
        if done == COUNT:
            return GATHER
        if self._is_thin(pieces, edges):
            return CRAWL
        return SPREAD if edges > self.limits.wide else PUSH

    def _may_relax(self, level: int, pieces: int, edges: int, resume: int) -> bool:
        is_due = resume <= level < vyre.saturating_sub(self.limits.deepest, relaxation.LEVELS)
        return is_due and edges <= _CRAWL_DEGREE * pieces and relaxation.suits(level, pieces)

    def _is_thin(self, pieces: int, edges: int) -> bool:
        if is_solo():
            return edges <= self.limits.wide
        return pieces <= _CRAWL_ITEMS >> self.search.shift and edges <= _CRAWL_DEGREE * pieces

    def _take(self, level: int, item: int) -> tuple[int, int, int, int]:
        """An item is one word of one piece of the queue. Give its word, bits and edges."""
        shift = self.search.shift
        node, begin, end = self.queue.read(level - 1, item >> shift)
        word = item & (1 << shift) - 1
        bits = self.search.leave(level, node, word)
        return word, bits, begin, end if bits else begin

    def _push(self, level: int, page: Page, pieces: int, edges: int, is_queueing: bool) -> None:
        """A subgroup takes about 32 edges' worth of items or more, and its lanes share the edges.

        If items are long and few, each is split into chunks of 32 edges, for as many subgroups.
        """
        count, least = pieces << self.search.shift, 32 >> ((edges - 1) // pieces).bit_length()
        is_split = least <= 1 and count <= grid_threads() // PIECE
        items = share(count * _CHUNKS if is_split else count, least)
        for turn in range(*items.turns()):
            item, has_item = items.item(turn)
            own_word, own_bits, own_begin, own_end = (
                self._take(level, item // _CHUNKS if is_split else item)
                if has_item
                else (0, 0, 0, 0)
            )
            if is_split:
                own_begin += min(32 * (item % _CHUNKS), own_end - own_begin)
                own_end = min(own_end, own_begin + 32)
            segments = segments_of(own_end - own_begin)
            for first in range(0, segments.total, lanes()):
                owner, rank, is_valid = segments.element(first)
                edge = vyre.subgroup_shuffle(own_begin, owner) + rank
                word = vyre.subgroup_shuffle(own_word, owner)
                bits = vyre.subgroup_shuffle(own_bits, owner)
                node = self.graph.targets[edge] if is_valid else 0
                if is_queueing:
                    begin, end = self.graph.edges(node)
                    is_new = is_valid and self.search.claim(level, node, word, bits)
                    self.queue.append(level, page, node, begin, end if is_new else begin)
                elif is_valid:
                    self.search.mark(level, node, word, bits)

    def _sweep(self, level: int, page: Page, is_queueing: bool) -> None:
        """Queue the marked nodes, or else settle and count them."""
        words, edges = share(self.marks.words()), vyre.u32(0)
        for turn in range(*words.turns()):
            word, has_word = words.item(turn)
            marked = vyre.u32(0)
            if has_word and is_queueing:
                marked = self.marks.bits[self.marks.at(level, word)]
            elif has_word:
                marked = self.search.settle_word(level, word)
            segments = segments_of(vyre.popcount(marked))
            for first in range(0, segments.total, lanes()):
                place, is_valid = segments.bit(marked, first)
                node = 32 * vyre.u32(turn) + place
                begin, end = self.graph.edges(node) if is_valid else (0, 0)
                if is_queueing:
                    self.queue.append(level, page, node, begin, end)
                elif is_valid:
                    self.search.settle(level, node)
                    edges += end - begin
        if not is_queueing:
            page.add_sums(edges, 0)

    def _crawl(self, level: int, page: Page, pieces: int) -> int:
        """Go on while the frontier is thin, with four threads an item. Give the level reached."""
        counts = Page(vyre.workgroup_array(vyre.u32, EDGES + 1), 0)
        team = min(4, vyre.workgroup_size())
        lane, teams = vyre.local_id(), vyre.workgroup_size() // team
        last = self.limits.deepest if is_solo() else min(level + _CRAWL_LEVELS, self.limits.deepest)
        while True:
            for item in range(lane // team, pieces << self.search.shift, teams):
                word, bits, first, stop = self._take(level, item)
                for edge in range(first + lane % team, stop, team):
                    node = self.graph.targets[edge]
                    begin, end = self.graph.edges(node)
                    is_new = self.search.claim(level, node, word, bits, is_alone=True)
                    if is_new and is_solo():
                        self.queue.append_bare(level, counts, node)
                    elif is_new:
                        self.queue.append_alone(level, counts, node, begin, end)
            if is_solo():
                self.queue.add_lists(level, counts, self.graph)
            vyre.barrier()
            pieces, edges = [vyre.assume_uniform(counts.read(f)) for f in (PIECES, EDGES)]
            vyre.barrier()
            if lane == 0:
                counts.words[PIECES] = counts.words[EDGES] = 0
            vyre.barrier()
            if pieces == 0 or level == last or not self._is_thin(pieces, edges):
                break
            level += 1
        if is_solo():
            for item in range(pieces):
                self.marks.add(level, self.queue.read(level, item)[0], is_alone=True)
        if lane == 0:
            page.add(PIECES, pieces)
            page.add(EDGES, edges)
        return level


# The host's side.

_GPU_THREADS, _OTHER_THREADS = 512, 32
_WIDE, _DENSE, _CPU_WIDE = 256, 8, 1 << 14
_AHEAD = 10
"""The steps that a GPU is first given without a wait: enough for a small world."""
_HEAD_START = 4
"""It starts on so many, while the host records the rest."""


def limits(call: Call, nodes: int, edges: int, can_pull: bool, deepest: int = NEVER) -> Limits:
    """A sweep costs as much as pushing along a few edges a word, and a pull as along many more."""
    size = nodes + edges
    wide, dense = max(size // _WIDE, nodes // 32), size // _DENSE
    if call.target.is_cpu:  # Sharing a step takes two sweeps, and locks.
        wide = max(wide, _CPU_WIDE, dense // call.target.multiprocessors)
    return Limits(wide, dense if can_pull else NEVER, deepest)


def _shape(call: Call, nodes: int, edges: int) -> tuple[int, int]:
    """The workgroup size and the grid: if cooperative, one workgroup on each multiprocessor."""
    size = nodes + edges
    if call.target.is_cpu:  # The threads that share a node's words must all be there.
        return 1, 32 * call.target.multiprocessors
    if not call.target.is_gpu:
        return _OTHER_THREADS, size // (256 * _OTHER_THREADS) + 1
    # Short lists make for many small levels, whose cost grows with the threads to synchronise.
    each = 512 if edges < 4 * nodes else 1024
    threads = each if call.target.cooperative else min(_GPU_THREADS, call.target.limits.lanes)
    return threads, min(size // (4 * threads) + 1, each // threads * call.target.multiprocessors)


def drive(
    call: Call,
    make: Callable[[int, bool], vyre.PythonKernel],
    arguments: tuple[Any, ...],
    journal: DeviceArray,
    nodes: int,
    edges: int,
) -> None:
    """Run a search to its end.

    `make(threads, is_cooperative)` gives the kernel, of `arguments`, the journal and a step.
    """
    threads, grid = _shape(call, nodes, edges)
    kernel = make(threads, call.target.cooperative)
    if call.target.cooperative:
        grid = min(grid, call.compiled(kernel).resident_workgroups or grid)
        call.launch(kernel, *arguments, journal, 1, grid=grid)
        return
    step, ahead = 0, _AHEAD
    earlier: list[Launched] = [False] * 3
    while True:
        for launches in range(ahead if call.target.is_gpu else 1):
            if launches == _HEAD_START:
                call.device.flush()
            step = (step + 1) % 3
            if callable(again := earlier[step]):  # The host's time is most of a small step's.
                again()
            else:
                earlier[step] = call.launch(kernel, *arguments, journal, step, grid=grid)
        page = journal.read(step * PAGE, (step + 1) * PAGE)
        if page[PIECES] == 0 and page[STEP] not in (SPREAD, RELAX, REWIND):
            return
        ahead = min(2 * ahead, 64)
