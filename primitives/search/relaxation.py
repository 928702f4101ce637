"""Several levels of a deep search in one step, with no grid sync between them.

A level of a mesh or a road map is a few thousand nodes, and most of its time goes to synchronising.
So each workgroup takes a share of the queue, and searches on from it in its own memory (the k-level
asynchrony of Harshvardhan, Fidel, Amato and Rauchwerger, 2014). One that runs ahead may give a node
too great a depth. Depths only fall, by an atomic minimum, and whoever lowers one follows the node's
edges again, so all are right when the step ends. The next queue may also hold nodes whose depths
fell later, which does no harm: their neighbours have all been seen.

A workgroup whose frontier outgrows its memory, or meets a hub, stops at that level. The levels up
to there are complete. The next step forgets the later ones, and the search goes on a level a time.
"""

from __future__ import annotations

from typing import NamedTuple

import vyre
from vyre.primitives.calls import UNREACHED, Words
from vyre.primitives.load_balance import grid_threads
from vyre.primitives.search.frontier import WASTE, Lists, Marks, Page, Queue, set_bit

LEVELS = 15
"""In a step. It is odd, since the queue's ends take turns."""
FIRST_LEVEL = 32
"""A search that has come so far is taken to grow slowly."""
_ROOM, _SHARE = 512, 128
"""The nodes of a level that a workgroup can hold, and the most that it starts with."""
_TEAM = 4
"""The threads that share a list."""
_HUB = 256 * _TEAM


def suits(level: int, pieces: int) -> bool:
    return level >= FIRST_LEVEL and pieces <= _SHARE * vyre.u32(vyre.workgroup_count())


class Relaxation(NamedTuple):
    graph: Lists
    depths: Words
    seen: Words
    queue: Queue
    marks: Marks
    flag: int
    """The word of the journal that is raised."""

    def run(self, level: int, page: Page, pieces: int) -> int:
        """Give the level reached. The page's waste is 1 + the levels to forget, if any are."""
        lists = Queue(vyre.workgroup_array(vyre.u32, 2 * 3 * _ROOM), _HUB)
        counts = vyre.workgroup_array(vyre.u32, LEVELS)
        lane, threads = vyre.u32(vyre.local_id()), vyre.workgroup_size()
        each = (pieces - 1) // vyre.u32(vyre.workgroup_count()) + 1
        first = each * vyre.u32(vyre.workgroup_id())
        count, done = min(each, vyre.saturating_sub(pieces, first)), vyre.u32(0)
        for item in range(lane, count, threads):
            lists.write(0, item, *self.queue.read(level, first + item))
        if lane < LEVELS:
            counts[lane] = 0
        vyre.barrier()
        while done < LEVELS and 0 < count <= _ROOM:
            for item in range(lane // _TEAM, count, threads // _TEAM):
                _, begin, end = lists.read(done, item)
                for edge in range(begin + lane % _TEAM, end, _TEAM):
                    self._reach(level, done, self.graph.targets[edge], lists, counts)
            vyre.barrier()
            count, done = vyre.assume_uniform(counts[done]), done + 1
        if lane == 0:
            vyre.atomic_store(page.words, self.flag, 1)
            if count > _ROOM:
                vyre.atomic_max(page.words, page.start + WASTE, 1 + LEVELS - done)
        for row in range(0, count if count <= _ROOM else 0, threads):
            node, begin, end = lists.read(LEVELS, row + lane) if row + lane < count else (0, 0, 0)
            if begin < end:
                self.marks.add(level + LEVELS, node)
            self.queue.append(level + LEVELS, page, node, begin, end)
        return level + LEVELS

    def _reach(self, level: int, done: int, node: int, lists: Queue, counts: Words) -> None:
        (begin, end), depth = self.graph.edges(node), level + done + 1
        if vyre.atomic_min(self.depths, node, depth) > depth:
            set_bit(self.seen, node // 32, node)
            item = vyre.atomic_add(counts, done, 1 if end - begin <= _HUB else _ROOM + 1)
            if item < _ROOM:
                lists.write(done + 1, item, node, begin, end)

    def rewind(self, level: int, waste: int) -> tuple[int, int]:
        """Leave the last complete level as a spread would. Give it, and when to relax again."""
        level, nodes = level + 1 - waste, vyre.u32(len(self.depths))
        for node in range(
            vyre.u32(vyre.global_id()), 32 * vyre.u32(len(self.seen)), grid_threads()
        ):
            depth = self.depths[node] if node < nodes else UNREACHED
            if level < depth < UNREACHED:
                self.depths[node] = UNREACHED
            earlier, last = (
                vyre.subgroup_ballot(depth < level),
                vyre.subgroup_ballot(depth == level),
            )
            if node % 32 == 0:
                self.seen[node // 32] = earlier
                self.marks.bits[self.marks.at(level, node // 32)] = last
                self.marks.bits[self.marks.at(level + 1, node // 32)] = 0
        # This pass costs about as much as a level for each million nodes.
        return level, vyre.saturating_add(level, 2 * LEVELS + (nodes >> 16))
