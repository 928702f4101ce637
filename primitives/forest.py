"""Lock-free union-find on a `parent` array, for kernels to call.

The forest is *ordered*: `parent[v] <= v`, and a root is its own parent. The lower root always wins
a union, so that each set's root is its least node under any schedule.

Only a compare-exchange ever changes a root. Every other write moves a node closer to its root, and
every other read may be stale, because an old parent is still an ancestor. Walks only go to lower
ids, so that they end on any array.
"""

from __future__ import annotations

import vyre
from vyre.primitives.calls import Words

THREADS = 256
NODES_A_WORKGROUP = 4 * THREADS
WERE_ONE, JOINED, GAVE_UP = range(3)
_STEPS = 8
_ENOUGH_ROUNDS = 0xFFFFFFFF


@vyre.function
def ascend(parent: Words, node: int, above: int) -> int:
    """The root over a node and its parent, or an ancestor some steps up. The node skips to it.

    Short walks thus cost one store, and a long one divides its path's length by `_STEPS`.
    """
    if above >= node:
        return node
    top = above
    for _ in range(_STEPS):
        higher = vyre.load_stale(parent, top)
        if higher >= top:
            break
        top = higher
    if top < above:
        vyre.store_stale(parent, node, top)
    return top


@vyre.function
def find(parent: Words, node: vyre.u32) -> int:
    """The root of a node's set. If other threads are uniting sets, it may be stale."""
    while True:
        top = ascend(parent, node, vyre.load_stale(parent, node))
        if top == node:
            return node
        node = top


@vyre.function
def link(parent: Words, a: int, b: int, rounds: int = _ENOUGH_ROUNDS) -> int:
    """Unite the sets of two nodes, unless that takes more than so many rounds of ascent.

    Only the higher of the two walks has to reach its root: any lower node can adopt that. This
    saves most of a long walk, but lets trees grow as deep as a path is long.
    """
    above_a, above_b = vyre.load_stale(parent, a), vyre.load_stale(parent, b)
    for _ in range(rounds):
        if above_a == above_b:
            return WERE_ONE
        a, b = ascend(parent, a, above_a), ascend(parent, b, above_b)
        if a == b:
            return WERE_ONE
        a, b = max(a, b), min(a, b)
        above_a = vyre.atomic_compare_exchange(parent, a, a, b)
        if above_a >= a:
            return JOINED if above_a == a else WERE_ONE
        above_b = vyre.load_stale(parent, b)
    return GAVE_UP


@vyre.function
def union(parent: Words, a: vyre.u32, b: vyre.u32) -> bool:
    """Unite the sets of two nodes, and say whether this call was the one that joined them."""
    return link(parent, find(parent, a), find(parent, b)) == JOINED


@vyre.function
def own_nodes() -> list[int]:
    first = vyre.u32(vyre.workgroup_id()) * NODES_A_WORKGROUP + vyre.local_id()
    return [first + step for step in range(0, NODES_A_WORKGROUP, THREADS)]


def threads_for(nodes: int) -> int:
    """The threads that `own_nodes` needs."""
    return -(-nodes // NODES_A_WORKGROUP) * THREADS


@vyre.function
def jump_to_roots(parent: Words, nodes: list[int]) -> list[int]:
    """Make each node's root its parent. Each step is stored, so that walks shorten each other."""
    above = [vyre.load_stale(parent, node) for node in nodes]
    while True:
        higher = [vyre.load_stale(parent, node) for node in above]
        moves = [new != old for new, old in zip(higher, above, strict=True)]
        if not any(moves):
            return above
        for node, new, moved in zip(nodes, higher, moves, strict=True):
            if moved:
                vyre.store_stale(parent, node, new)
        above = list(higher)


@vyre.function
def _checked_root(parent: Words, node: int) -> int:
    root = find(parent, node)
    above = vyre.load_stale(parent, root)
    if above >= len(parent):
        vyre.trap("union-find-parent-oob", above)
    if above > root:
        vyre.trap("union-find-parent-order", root)
    return root


@vyre.kernel(workgroup=THREADS, op_id="vyre-primitives::graph::union_find")
def union_find(parent: Words, edge_a: Words, edge_b: Words) -> None:
    """Unite the ends of every edge. Any grid will do."""
    for edge in range(vyre.global_id(), len(edge_a), vyre.global_size()):
        a, b = edge_a[edge], edge_b[edge]
        if max(a, b) >= len(parent):
            vyre.trap("union-find-edge-oob", edge)
        link(parent, _checked_root(parent, a), _checked_root(parent, b))


@vyre.kernel(workgroup=THREADS)
def check_order(parent: Words, fault: Words) -> None:
    if any(parent[node] > node for node in own_nodes()):
        vyre.atomic_store(fault, 0, 1)


@vyre.kernel(workgroup=THREADS)
def copy_forest(source: Words, parent: Words) -> None:
    for node, above in [(node, source[node]) for node in own_nodes()]:
        parent[node] = above


@vyre.kernel(workgroup=THREADS)
def flatten(parent: Words) -> None:
    jump_to_roots(parent, own_nodes())
