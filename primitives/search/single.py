"""The depth of every node from the nearest source, and its least parent on a shortest path.

`seen` has a bit for each node that needs no more looking at. A level's marks hold its nodes, and
perhaps some from earlier levels, which do no harm: their neighbours have all been seen.

The parents do not depend on the schedule. Pushed edges meet in an atomic minimum, and a pull reads
ascending lists, so that the first parent that it finds is the least.
"""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import vyre
from vyre.primitives.calls import UNREACHED, Call, Words, nothing
from vyre.primitives.csr import Csr
from vyre.primitives.load_balance import chosen_bits, for_each_edge, lanes, segments_of, share
from vyre.primitives.search import engine
from vyre.primitives.search.engine import Engine, Limits
from vyre.primitives.search.frontier import Lists, Marks, Page, Queue, queue_words, set_bit
from vyre.primitives.search.relaxation import FIRST_LEVEL, Relaxation
from vyre.primitives.workgroup import is_solo
from vyre.runtime.launch.arrays import DeviceArray

_LOOKS = 2
"""How many parents a thread looks at before it asks whether one was marked."""
_OWN_LOOKS = 32
"""How many it looks at alone. Its subgroup helps with the rest of a longer list."""
_RELAXED = engine.JOURNAL
"""One more word of the journal, which says whether any step was a relaxation."""


class Depths(NamedTuple):
    """The `Search` from one source, whose state is one bit a node."""

    parents: Lists
    depths: Words
    seen: Words
    marks: Marks
    tree: Words | None
    """Each node's least parent so far, if that is wanted."""
    shift: int = 0

    def leave(self, level: int, node: int, word: int) -> int:
        return 1 if self.tree is None else node + 1

    def _offer(self, node: int, bits: int) -> None:
        """Offer a parent, as `leave` gave it. A core looks before it locks."""
        if self.tree is not None and not (is_solo() and vyre.load_stale(self.tree, node) < bits):
            vyre.atomic_min(self.tree, node, bits - 1)

    def mark(self, level: int, node: int, word: int, bits: int) -> None:
        if not self.seen[node // 32] >> node % 32 & 1:
            self.marks.add(level, node)
            self._offer(node, bits)

    def claim(self, level: int, node: int, word: int, bits: int, is_alone: bool = False) -> bool:
        is_one_core = is_alone and is_solo()
        if self.tree is None or is_one_core:
            is_new = set_bit(self.seen, node // 32, node, is_alone)
            if is_new:
                self.depths[node] = level
            if self.tree is not None and self.depths[node] == level:
                self.tree[node] = min(self.tree[node], bits - 1)
        else:  # Only the depth tells a thread that comes second whether it is on the same level.
            before = vyre.atomic_min(self.depths, node, level)
            is_new = before > level
            if is_new:
                set_bit(self.seen, node // 32, node)
            if before >= level:
                self._offer(node, bits)
        if is_new and not is_one_core:  # A core's crawl marks only its last level.
            self.marks.add(level, node)
        return is_new

    def settle_word(self, level: int, word: int) -> int:
        seen = self.seen[word]
        new = self.marks.bits[self.marks.at(level, word)] & ~seen
        self.marks.bits[self.marks.at(level, word)], self.seen[word] = new, seen | new
        return new

    def settle(self, level: int, node: int) -> None:
        self.depths[node] = level

    def pull(self, level: int, last: Page) -> tuple[int, int]:
        """Each node not yet seen looks for a marked parent. One with no parent counts as seen."""
        words, gain, waste = share(len(self.seen)), vyre.u32(0), vyre.u32(0)
        for turn in range(*words.turns()):
            word, has_word = words.item(turn)
            unseen = ~self.seen[word] if has_word else 0
            segments, found, orphans = segments_of(vyre.popcount(unseen)), vyre.u32(0), vyre.u32(0)
            for first in range(0, segments.total, lanes()):
                place, is_valid = segments.bit(unseen, first)
                node = 32 * vyre.u32(turn) + place
                is_node = is_valid and node < len(self.depths)
                begin, end = self.parents.edges(node) if is_node else (0, 0)
                is_found, parent = self._marked_parent(level - 1, begin, end)
                if is_found:
                    self.depths[node] = level
                    if self.tree is not None:
                        self.tree[node] = parent
                    gain += end - begin
                else:
                    waste += end - begin
                found |= segments.verdicts(is_found, first)
                orphans |= segments.verdicts(begin == end, first)
            if has_word:
                self.marks.bits[self.marks.at(level, word)] = new = chosen_bits(unseen, found)
                self.seen[word] = ~unseen | new | chosen_bits(unseen, orphans)
                waste += 1
        return gain, waste

    def _marked_parent(self, level: int, edge: int, end: int) -> tuple[bool, int]:
        """Whether any parent in a list is marked, and the first that is."""
        parents, lane = self.parents.targets, vyre.subgroup_lane()
        stop, is_found, found = min(end, edge + _OWN_LOOKS), False, vyre.u32(0)
        while edge < stop and not is_found:
            some = [parents[min(edge + k, end - 1)] for k in range(_LOOKS)]
            verdicts = [self.marks.has(level, parent) for parent in some]
            for parent, verdict in zip(some[::-1], verdicts[::-1], strict=True):
                found = parent if verdict else found
            is_found, edge = sum(verdicts) > 0, edge + _LOOKS
        waiting = vyre.subgroup_ballot(edge < end and not is_found)
        while waiting:
            owner = vyre.ctz(waiting)
            waiting &= waiting - 1
            their_end = vyre.subgroup_shuffle(end, owner)
            for first in range(vyre.subgroup_shuffle(edge, owner), their_end, lanes()):
                parent = parents[min(vyre.u32(first) + lane, their_end - 1)]
                if votes := vyre.subgroup_ballot(self.marks.has(level, parent) == 1):
                    if self.tree is not None:
                        parent = vyre.subgroup_shuffle(parent, vyre.ctz(votes))
                    if lane == owner:
                        is_found, found = True, parent
                    break
        return is_found, found

    def close(self, last: Page, page: Page, has_moved: bool) -> None:
        pass


@vyre.kernel(workgroup=256)
def bfs_start(
    offsets: Words,
    source: vyre.u32,
    depths: Words,
    tree: Words,
    seen: Words,
    marks: Words,
    queue: Words,
    journal: Words,
) -> None:
    """A thread takes 32 nodes and a word of each bitmap. The first also queues the source."""
    for k in vyre.unroll(range(32)):
        node = 256 * (32 * vyre.u32(vyre.workgroup_id()) + k) + vyre.local_id()
        if node < len(depths):
            depths[node] = 0 if node == source else UNREACHED
        if node < len(tree):
            tree[node] = UNREACHED
    word = vyre.u32(vyre.global_id())
    if word < len(seen):
        seen[word] = marks[word] = 1 << source % 32 if word == source // 32 else 0
        marks[len(seen) + word] = 0
    if vyre.workgroup_id() == 0:
        for counter in range(word, len(journal), 256):
            journal[counter] = 0
        vyre.barrier()
        has_source = word == 0 and source < len(depths)
        begin, end = (offsets[source], offsets[source + 1]) if has_source else (0, 0)
        Queue(queue).append(0, Page(journal, 0), source, begin, end)


@vyre.kernel(workgroup=256)
def bfs_add_sources(
    offsets: Words,
    sources: Words,
    depths: Words,
    seen: Words,
    marks: Words,
    queue: Words,
    journal: Words,
) -> None:
    node = begin = end = vyre.u32(0)
    if vyre.global_id() < len(sources):
        node = sources[vyre.global_id()]
        if Depths(Lists(offsets, offsets), depths, seen, Marks(marks), None).claim(0, node, 0, 1):
            begin, end = offsets[node], offsets[node + 1]
    Queue(queue).append(0, Page(journal, 0), node, begin, end)


@cache
def _kernel(has_tree: bool, threads: int, is_cooperative: bool) -> vyre.PythonKernel:
    @vyre.kernel(workgroup=threads)
    def bfs_search(
        offsets: Words,
        targets: Words,
        parent_offsets: Words,
        parents: Words,
        depths: Words,
        tree: Words,
        seen: Words,
        marks: Words,
        queue: Words,
        wide: vyre.u32,
        dense: vyre.u32,
        deepest: vyre.u32,
        journal: Words,
        step: vyre.u32,
    ) -> None:
        graph, frontier = Lists(offsets, targets), (Queue(queue), Marks(marks))
        lists = Lists(parent_offsets, parents)
        search = Depths(lists, depths, seen, Marks(marks), tree if has_tree else None)
        relaxation = None if is_solo() else Relaxation(graph, depths, seen, *frontier, _RELAXED)
        limits = Limits(wide, dense, deepest)
        Engine(search, graph, *frontier, limits, relaxation).run(journal, step, is_cooperative)

    return bfs_search


bfs_search = _kernel(False, 256, True)
"""The cooperative kernel, at a size that suits every target."""


@vyre.kernel(workgroup=256)
def bfs_adopt(offsets: Words, targets: Words, depths: Words, tree: Words, journal: Words) -> None:
    """Find the parents that relaxation leaves out, since it cannot yet trust its depths."""
    if journal[_RELAXED]:
        for_each_edge(
            offsets,
            lambda node, edge: _adopt(depths, tree, node, targets[edge]),
            where=lambda node: FIRST_LEVEL <= depths[node] < UNREACHED,
        )


def _adopt(depths: Words, tree: Words, parent: int, child: int) -> None:
    if depths[child] == depths[parent] + 1:
        vyre.atomic_min(tree, child, parent)


def search(
    call: Call,
    lists: Csr,
    parents: Csr | None,
    source: int | DeviceArray,
    deepest: int = engine.NEVER,
    *,
    has_tree: bool = False,
) -> tuple[DeviceArray, DeviceArray]:
    """The depths, and the tree or an empty array. Without `parents`, the search never pulls."""
    nodes, edges, is_one = lists.nodes, lists.edges, isinstance(source, int)
    words, journal = -(-nodes // 32), call.working("journal", _RELAXED + 1)
    depths, tree = call.empty(nodes), call.empty(nodes) if has_tree else nothing(call.device)
    sizes = ("seen", words), ("marks", 2 * words), ("queue", queue_words(nodes, edges))
    state = [call.working(*size) for size in sizes]
    first = source if is_one else UNREACHED
    call.launch(bfs_start, lists.offsets, first, depths, tree, *state, journal, threads=words)
    if isinstance(source, DeviceArray):
        call.launch(
            bfs_add_sources, lists.offsets, source, depths, *state, journal, threads=len(source)
        )
    limits = engine.limits(call, nodes, edges, parents is not None, deepest)
    arguments = (*lists, *(parents or lists), depths, tree, *state, *limits)
    engine.drive(call, partial(_kernel, has_tree), arguments, journal, nodes, edges)
    if has_tree and not call.target.is_cpu:
        grid = min((nodes + edges) // 4096 + 1, 1024)
        call.launch(bfs_adopt, *lists, depths, tree, journal, grid=grid)
    return depths, tree
