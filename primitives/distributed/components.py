"""Connected components of edges that are shared among ranks.

Each rank labels the nodes by its own edges. The labels that *changed*, from a node's own number,
join the same nodes as those edges do, and there are fewer of them than nodes. Ranks merge them
pairwise, up a binary tree, and rank 0 broadcasts the result.

    round 1    0 <- 1    2 <- 3
    round 2    0 <------ 2

That is ⌈log2 ranks⌉ rounds, whatever the graph's diameter. Changes travel as pairs (node, label),
or as all the labels if that is shorter, so no message is over 4 bytes a node.
"""

from __future__ import annotations

import vyre
from vyre.primitives.calls import Call, Words
from vyre.primitives.distributed.link import Link
from vyre.primitives.forest import THREADS, flatten, threads_for, union
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.team import Communicator


@vyre.kernel(workgroup=THREADS)
def list_changes(parent: Words, pairs: Words, count: Words) -> None:
    """Count the nodes that are not roots, and list as many as there is room for."""
    node = vyre.global_id()
    if node < len(parent) and parent[node] != node:
        slot = vyre.atomic_add(count, 0, 1)
        if slot < len(pairs) // 2:
            pairs[2 * slot], pairs[2 * slot + 1] = node, parent[node]


@vyre.kernel(workgroup=THREADS)
def merge_changes(parent: Words, changes: Words) -> None:
    """Unite each pair, or each node with its label if there is a word for every node."""
    i = vyre.global_id()
    if len(changes) == len(parent):
        if i < len(changes):
            union(parent, i, changes[i])
    elif i < len(changes) // 2:
        union(parent, changes[2 * i], changes[2 * i + 1])


def merge_labels(comm: Communicator, call: Call, parent: DeviceArray) -> None:
    """Turn the labels by this rank's edges into those by all ranks' edges."""
    nodes = len(parent)

    def changes() -> DeviceArray:
        pairs, count = call.empty(nodes), call.zeros(1)
        call.launch(list_changes, parent, pairs, count, threads=nodes)
        words = 2 * int(count.read()[0])
        return call.head(pairs, words) if words < nodes else parent

    def merge(theirs: DeviceArray) -> None:
        if len(theirs):
            call.launch_with_retry(merge_changes, parent, theirs, threads=len(theirs))
            call.launch_with_retry(flatten, parent, threads=threads_for(nodes))

    Link(comm, call, "components", {"the number of nodes": nodes}).merge_all(changes, merge)
