"""The depth of every node from one source.

`seen` has a bit for each node that needs no more looking at. A level's marks hold its nodes, and
perhaps some from earlier levels, which do no harm: their neighbours have all been seen.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import vyre
from vyre.primitives.calls import UNREACHED, Call, Words
from vyre.primitives.csr import Csr
from vyre.primitives.search import engine
from vyre.primitives.search.engine import Engine, Limits
from vyre.primitives.search.frontier import Lists, Marks, Page, Queue, new_queue, set_bit
from vyre.primitives.search.load_balance import chosen_bits, deal, lanes, share
from vyre.primitives.workgroup import is_solo
from vyre.runtime.launch.arrays import DeviceArray

_LOOKS = 2
"""How many parents a thread looks at before it asks whether one was marked."""
_OWN_LOOKS = 32
"""How many it looks at alone. Its subgroup helps with the rest of a longer list."""


class Depths(NamedTuple):
    """The `Search` from one source, whose state is one bit a node."""

    parents: Lists
    depths: Words
    seen: Words
    marks: Marks
    shift: int = 0

    def leave(self, level: int, node: int, word: int) -> int:
        return 1

    def mark(self, level: int, node: int, word: int, bits: int) -> None:
        if not self.seen[node // 32] >> node % 32 & 1:
            self.marks.add(level, node)

    def claim(self, level: int, node: int, word: int, bits: int, is_alone: bool = False) -> bool:
        is_new = set_bit(self.seen, node // 32, node, is_alone)
        if is_new:
            if not (is_alone and is_solo()):  # A core's crawl marks only its last level.
                self.marks.add(level, node)
            self.depths[node] = level
        return is_new

    def settle_word(self, level: int, word: int) -> int:
        seen = self.seen[word]
        new = self.marks.bits[self.marks.at(level, word)] & ~seen
        self.marks.bits[self.marks.at(level, word)], self.seen[word] = new, seen | new
        return new

    def settle(self, level: int, node: int) -> None:
        self.depths[node] = level

    def pull(self, level: int, last: Page) -> tuple[int, int]:
        """Deal out the nodes not yet seen. Those that have no parent count as seen from now on."""
        words, gain, waste = share(len(self.seen)), vyre.u32(0), vyre.u32(0)
        for turn in range(*words.turns()):
            word, has_word = words.item(turn)
            unseen = ~self.seen[word] if has_word else 0
            cards, found, orphans = deal(vyre.popcount(unseen)), vyre.u32(0), vyre.u32(0)
            for first in range(0, cards.total, lanes()):
                place, is_dealt = cards.bit(unseen, first)
                node = 32 * vyre.u32(turn) + place
                is_node = is_dealt and node < len(self.depths)
                begin, end = self.parents.edges(node) if is_node else (0, 0)
                is_found = self._has_marked_parent(level - 1, begin, end)
                if is_found:
                    self.depths[node] = level
                    gain += end - begin
                else:
                    waste += end - begin
                found |= cards.verdicts(is_found, first)
                orphans |= cards.verdicts(begin == end, first)
            if has_word:
                self.marks.bits[self.marks.at(level, word)] = new = chosen_bits(unseen, found)
                self.seen[word] = ~unseen | new | chosen_bits(unseen, orphans)
                waste += 1
        return gain, waste

    def _has_marked_parent(self, level: int, edge: int, end: int) -> bool:
        parents, lane = self.parents.targets, vyre.subgroup_lane()
        stop, is_found = min(end, edge + _OWN_LOOKS), False
        while edge < stop and not is_found:
            some = [parents[min(edge + k, end - 1)] for k in range(_LOOKS)]
            is_found = sum([self.marks.has(level, parent) for parent in some]) > 0
            edge += _LOOKS
        waiting = vyre.subgroup_ballot(edge < end and not is_found)
        while waiting:
            owner = vyre.ctz(waiting)
            waiting &= waiting - 1
            their_end = vyre.subgroup_shuffle(end, owner)
            for first in range(vyre.subgroup_shuffle(edge, owner), their_end, lanes()):
                parent = parents[min(vyre.u32(first) + lane, their_end - 1)]
                if vyre.subgroup_any(self.marks.has(level, parent) == 1):
                    is_found |= lane == owner
                    break
        return is_found

    def close(self, last: Page, page: Page, has_moved: bool) -> None:
        pass


@vyre.kernel(workgroup=256)
def bfs_start(
    offsets: Words,
    source: vyre.u32,
    depths: Words,
    seen: Words,
    marks: Words,
    queue: Words,
    journal: Words,
) -> None:
    """A thread takes 32 depths and a word of each bitmap. The first also queues the source."""
    for k in vyre.unroll(range(32)):
        node = 256 * (32 * vyre.u32(vyre.workgroup_id()) + k) + vyre.local_id()
        if node < len(depths):
            depths[node] = 0 if node == source else UNREACHED
    word = vyre.u32(vyre.global_id())
    if word < len(seen):
        seen[word] = marks[word] = 1 << source % 32 if word == source // 32 else 0
        marks[len(seen) + word] = 0
    if vyre.workgroup_id() == 0:
        for counter in range(word, len(journal), 256):
            journal[counter] = 0
        vyre.barrier()
        begin, end = (offsets[source], offsets[source + 1]) if word == 0 else (0, 0)
        Queue(queue).append(0, Page(journal, 0), source, begin, end)


@cache
def _kernel(threads: int, is_cooperative: bool) -> vyre.PythonKernel:
    @vyre.kernel(workgroup=threads)
    def bfs_search(
        offsets: Words,
        targets: Words,
        parent_offsets: Words,
        parents: Words,
        depths: Words,
        seen: Words,
        marks: Words,
        queue: Words,
        wide: vyre.u32,
        dense: vyre.u32,
        deepest: vyre.u32,
        journal: Words,
        step: vyre.u32,
    ) -> None:
        search = Depths(Lists(parent_offsets, parents), depths, seen, Marks(marks))
        graph, limits = Lists(offsets, targets), Limits(wide, dense, deepest)
        Engine(search, graph, Queue(queue), Marks(marks), limits).run(journal, step, is_cooperative)

    return bfs_search


bfs_search = _kernel(256, True)
"""The cooperative kernel, at a size that suits every target."""


def depths_from(
    call: Call, lists: Csr, parents: Csr | None, source: int, deepest: int = engine.NEVER
) -> DeviceArray:
    """Without the lists of `parents`, the search never pulls."""
    nodes, edges = lists.nodes, lists.edges
    depths, words, journal = call.empty(nodes), -(-nodes // 32), call.empty(engine.JOURNAL)
    state = depths, call.empty(words), call.empty(2 * words), new_queue(call, nodes, edges)
    call.launch(bfs_start, lists.offsets, source, *state, journal, threads=words)
    limits = engine.limits(call, nodes, edges, parents is not None, deepest)
    arguments = (*lists, *(parents or lists), *state, *limits)
    engine.drive(call, _kernel, arguments, journal, nodes, edges)
    return depths
