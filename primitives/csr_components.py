"""Connected components of compressed sparse rows, by neighbour sampling.

This is Afforest (Sutton, Ben-Nun and Barak, 2018), with ECL-CC's start:

1. `adopt_least` points each node at the least of its first neighbours. It needs no atomics.
2. `link_samples` unites some nodes with their last neighbours, which joins most of those trees.
3. `elect` and `mark`, as for an edge list, make a bitmap of the giant component if there is one.
4. `link_rest` follows the edges. In a symmetric graph it skips the lists of marked nodes, since an
   edge that leaves the giant is also in the list of its other end.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

import vyre
from vyre.primitives import forest
from vyre.primitives.calls import Call, Words
from vyre.primitives.components import GIANT, NONE, UNFINISHED, elect, is_marked, mark, unite
from vyre.primitives.csr import Csr
from vyre.primitives.forest import THREADS
from vyre.primitives.load_balance import PIECE, for_each_edge
from vyre.runtime.launch.arrays import DeviceArray

_FIRST_NEIGHBOURS = 4
_SAMPLED = 4
"""One node in so many links to its last neighbour."""
_NODES_A_CORE, _MOST_THREADS = 1 << 12, 1 << 21


@vyre.kernel(workgroup=THREADS)
def adopt_least(offsets: Words, targets: Words, parent: Words, flags: Words) -> None:
    node = vyre.u32(vyre.global_id())
    begin, end = offsets[node], offsets[node + 1]
    firsts = [targets[begin + k] if k < end - begin else node for k in range(_FIRST_NEIGHBOURS)]
    parent[node] = min(node, *firsts)
    if node == 0:
        flags[UNFINISHED] = 0


@vyre.kernel(workgroup=THREADS)
def link_samples(offsets: Words, targets: Words, parent: Words) -> None:
    """A subgroup takes neighbouring nodes. A walk that gives up leaves its edge to `link_rest`."""
    node = vyre.u32(vyre.global_id()) // 32 * (32 * _SAMPLED) + vyre.u32(vyre.global_id()) % 32
    if node < len(parent) and offsets[node] < offsets[node + 1]:
        forest.link(parent, node, targets[offsets[node + 1] - 1], rounds=8)


class _Linker(NamedTuple):
    parent: Words
    giant: int
    marks: Words
    flags: Words
    is_symmetric: bool

    def is_in_giant(self, node: int) -> bool:
        return self.giant != NONE and is_marked(self.marks, node)

    def follows(self, node: int) -> bool:
        return not (self.is_symmetric and self.is_in_giant(node))

    def link(self, tail: int, head: int) -> None:
        """Of an edge and its reverse, both outside the giant, the one that leads down will do."""
        if self.is_in_giant(head):
            is_needed, head = self.is_symmetric or not self.is_in_giant(tail), self.giant
        else:
            is_needed = not self.is_symmetric or head < tail
        if is_needed:
            unite(self.parent, tail, head, self.flags)


@cache
def _linker(is_symmetric: bool, threads: int) -> vyre.PythonKernel:
    @vyre.kernel(workgroup=threads)
    def link_rest(
        offsets: Words, targets: Words, parent: Words, plan: Words, marks: Words, flags: Words
    ) -> None:
        linker = _Linker(parent, plan[GIANT], marks, flags, is_symmetric)
        for_each_edge(offsets, lambda node, edge: linker.link(node, targets[edge]), linker.follows)

    return link_rest


link_rest = _linker(True, THREADS)


def labels(call: Call, csr: Csr, is_symmetric: bool) -> DeviceArray:
    """For each node, the least node of its component."""
    nodes, parent, flags = csr.nodes, call.empty(csr.nodes), call.few("mailbox", 2)
    call.launch(adopt_least, *csr, parent, flags, threads=nodes)
    if not csr.edges:
        return parent
    call.launch_with_retry(link_samples, *csr, parent, threads=nodes // _SAMPLED)
    plan, marks = call.few("plan", 2), call.working("giant", -(-nodes // 32))
    flat = forest.threads_for(nodes)
    call.launch_with_retry(forest.flatten, parent, threads=flat)
    call.launch(elect, parent, csr.targets, 0, plan, grid=1)
    call.launch(mark, parent, plan, marks, threads=flat)
    kernel = _linker(is_symmetric, 1 if call.target.is_cpu else THREADS)
    threads = nodes + csr.edges // PIECE
    threads = -(-threads // _NODES_A_CORE) if call.target.is_cpu else min(threads, _MOST_THREADS)
    while True:
        call.launch_with_retry(kernel, *csr, parent, plan, marks, flags, threads=threads)
        read_flags = call.device.read_later(flags.memory, flags.nbytes)
        call.launch_with_retry(forest.flatten, parent, threads=flat)
        if not read_flags().view(np.uint32)[UNFINISHED]:
            return parent
        flags.clear()
