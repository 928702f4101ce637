"""Connected components of an edge list, and union-find on a caller's forest.

The plain method unites the ends of every edge and then points each node at its root. It costs two
random reads of `parent` for each edge. But most dense graphs have one *giant* component, which
shows after a small share of the edges (Sutton, Ben-Nun and Barak's Afforest, 2018), so:

1. `hook` unites the first edges.
2. `elect` samples the edges still to come, and takes their commonest root if it is common enough.
3. `mark` makes a bitmap of that set. At a bit a node, it stays in the cache.
4. `spread` takes the other edges. With both ends marked there is nothing to do; with one, the other
   is marked too. Only an edge with neither touches `parent`.
5. `absorb` unites all marked nodes.

Without a giant, steps 3 and 5 return at once and step 4 is the plain method. Before all this,
`prepare` samples whether edges join nearby ids, as those of meshes and roads do. Threads that take
such edges side by side contend for the same roots, so each subgroup then gets a longer stretch.

Both choices are made on the device, into a *plan*. The host never waits between steps, and no
choice changes the answer.

One thread would take long to walk a very deep tree, such as the path that a ring's last edge
closes. It gives up instead, and the host hooks again after all threads have flattened the forest.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre.common.errors import InputError, TrapError
from vyre.primitives import forest
from vyre.primitives.arguments import Array, same_length, whole_number
from vyre.primitives.calls import Call, Words
from vyre.primitives.forest import GAVE_UP, THREADS, ascend, jump_to_roots, link, own_nodes
from vyre.primitives.workgroup import is_solo, stretch, workgroup_reduce
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.team import Communicator, together

_EACH, GIANT = range(2)
"""The words of a plan: how many edges a thread takes, and a root of the giant or `NONE`."""
_BAD_END, UNFINISHED = range(2)
"""The flags that kernels raise for the host."""
NONE = 0xFFFFFFFF
_BUSY_THREADS = 1 << 18
"""About as many as a large GPU runs at once. Longer stretches pay only once these have work."""
_CPU_STRETCH = 4096
_PATIENCE = 96
"""The rounds after which one thread's walk has cost about as much as a pass over all edges."""
_GOLDEN_RATIO = 0x9E3779B9
"""The multiplier of Fibonacci hashing: the high bits of the product tell nodes apart."""


def _sample(begin: vyre.u32, end: vyre.u32) -> int:
    return begin + (end - begin) // THREADS * vyre.local_id()


def _own_edges(begin: vyre.u32, end: vyre.u32, plan: Words) -> tuple[int, int, int]:
    """The range of the thread's edges between these two: every 32nd, or on a CPU a stretch.

    A GPU's grid has a thread for each edge. If threads take several, the last workgroups get none.
    """
    if is_solo():
        first, last, step = stretch(vyre.global_id(), end - begin, vyre.workgroup_count())
        return begin + first, begin + last, step
    subgroup, each = vyre.u32(vyre.global_id()) // 32, plan[_EACH]
    start = vyre.saturating_add(begin, vyre.saturating_mul(subgroup, 32 * each))
    first = min(start, end) + vyre.subgroup_lane()
    return first, min(first + 32 * each, end), 32


def _ends(edge_a: Words, edge_b: Words, edge: int, nodes: int, flags: Words) -> tuple[int, int]:
    a, b = edge_a[edge], edge_b[edge]
    if max(a, b) >= nodes:
        vyre.atomic_store(flags, _BAD_END, 1)
    return a, b


def unite(parent: Words, a: int, b: int, flags: Words) -> None:
    if link(parent, a, b, _PATIENCE) == GAVE_UP:
        vyre.atomic_store(flags, UNFINISHED, 1)


def is_marked(marks: Words, node: int) -> bool:
    return vyre.load_stale(marks, node // 32) & (1 << node % 32) != 0


@vyre.kernel(workgroup=THREADS)
def prepare(parent: Words, edge_a: Words, edge_b: Words, plan: Words, flags: Words) -> None:
    for node in own_nodes():
        parent[node] = node
    if vyre.workgroup_id() == 0:
        edge = _sample(0, len(edge_a))
        is_near = vyre.abs_diff(edge_a[edge], edge_b[edge]) <= len(parent) // 32
        near = workgroup_reduce(vyre.u32(is_near))
        if vyre.local_id() == 0:
            each = min(16, len(edge_a) // _BUSY_THREADS + 1)
            plan[_EACH] = each if near >= THREADS * 3 // 4 else 1
            flags[_BAD_END] = flags[UNFINISHED] = 0


@cache
def _edge_kernels(is_cpu: bool) -> tuple[vyre.PythonKernel, vyre.PythonKernel]:
    @vyre.kernel(workgroup=1 if is_cpu else THREADS)
    def hook(
        parent: Words, edge_a: Words, edge_b: Words, end: vyre.u32, plan: Words, flags: Words
    ) -> None:
        for edge in range(*_own_edges(0, end, plan)):
            a, b = _ends(edge_a, edge_b, edge, len(parent), flags)
            unite(parent, a, b, flags)

    @vyre.kernel(workgroup=1 if is_cpu else 2 * THREADS)
    def spread(
        parent: Words,
        edge_a: Words,
        edge_b: Words,
        begin: vyre.u32,
        plan: Words,
        marks: Words,
        flags: Words,
    ) -> None:
        for edge in range(*_own_edges(begin, len(edge_a), plan)):
            a, b = _ends(edge_a, edge_b, edge, len(parent), flags)
            a_marked = b_marked = False
            if plan[GIANT] != NONE:
                a_marked, b_marked = is_marked(marks, a), is_marked(marks, b)
            if a_marked != b_marked:
                other = b if a_marked else a
                vyre.atomic_or(marks, other // 32, 1 << other % 32)
            elif not a_marked:
                unite(parent, a, b, flags)

    return hook, spread


hook, spread = _edge_kernels(False)


@vyre.kernel(workgroup=THREADS)
def elect(parent: Words, edge_a: Words, begin: vyre.u32, plan: Words) -> None:
    counts, lane = vyre.workgroup_array(vyre.u32, 1024), vyre.local_id()
    root = edge_a[_sample(begin, len(edge_a))]
    for _ in range(4):
        root = ascend(parent, root, vyre.load_stale(parent, root))
    votes = vyre.atomic_add(counts, (root * _GOLDEN_RATIO) >> 22, 1) + 1
    votes, winner = divmod(workgroup_reduce(votes * THREADS + lane, "max"), THREADS)
    if lane == winner:
        plan[GIANT] = root if votes >= THREADS // 4 else NONE


@vyre.kernel(workgroup=THREADS)
def mark(parent: Words, plan: Words, marks: Words) -> None:
    if plan[GIANT] != NONE:
        nodes = own_nodes()
        for node, root in zip(nodes, jump_to_roots(parent, nodes), strict=True):
            word = vyre.subgroup_ballot(root == plan[GIANT])
            if node % 32 == 0:
                marks[node // 32] = word


@vyre.kernel(workgroup=THREADS)
def absorb(parent: Words, plan: Words, marks: Words) -> None:
    """Few threads read the giant's own word, which WGSL could not serve from a near cache."""
    node, giant = vyre.global_id(), plan[GIANT]
    if node >= len(parent) or giant == NONE or vyre.load_stale(parent, node) == giant:
        return
    is_member, [root] = is_marked(marks, node), jump_to_roots(parent, [node])
    if not is_member or root == giant:
        return
    if root < giant or vyre.atomic_compare_exchange(parent, root, root, giant) != root:
        link(parent, root, giant)


def _pays_to_sample(call: Call, nodes: int, edges: int) -> bool:
    """Whether skipping edges can repay four more launches and two more passes over the nodes."""
    if call.target.is_cpu:
        return edges >= max(2 * nodes, 1 << 16)
    return call.target.is_gpu and edges >= max(5 * nodes // 2, 1 << 16)


def _threads_for(call: Call, edges: int) -> int:
    return -(-edges // _CPU_STRETCH) if call.target.is_cpu else edges


def _label(call: Call, a: DeviceArray, b: DeviceArray, nodes: int) -> DeviceArray:
    parent, edges = call.empty(nodes), len(a)
    plan, flags = call.few("plan", 2), call.few("mailbox", 2)
    hook, spread = _edge_kernels(call.target.is_cpu)
    call.launch(prepare, parent, a, b, plan, flags, threads=forest.threads_for(max(nodes, 1)))
    # In a random graph the giant appears after nodes / 2 edges, and soon holds half of the nodes.
    first = 2 * nodes // 3 + edges // 64 if _pays_to_sample(call, nodes, edges) else edges
    call.launch_with_retry(
        hook, parent, a, b, first, plan, flags, threads=_threads_for(call, first)
    )
    if first < edges:
        marks = call.empty(-(-nodes // 32))
        call.launch(elect, parent, a, first, plan, grid=1)
        call.launch(mark, parent, plan, marks, threads=forest.threads_for(nodes))
        threads = _threads_for(call, edges - first)
        call.launch(spread, parent, a, b, first, plan, marks, flags, threads=threads)
    read_flags = call.device.read_later(flags.memory, flags.nbytes)
    if first < edges:
        call.launch(absorb, parent, plan, marks, threads=nodes)
    while True:
        call.launch_with_retry(forest.flatten, parent, threads=forest.threads_for(nodes))
        raised = read_flags().view(np.uint32)
        if raised[_BAD_END]:
            call.refuse()
        if not raised[UNFINISHED]:
            return parent
        flags.clear()
        call.launch_with_retry(
            hook, parent, a, b, edges, plan, flags, threads=_threads_for(call, edges)
        )
        read_flags = call.device.read_later(flags.memory, flags.nbytes)


def connected_components(
    edge_a: Array,
    edge_b: Array,
    nodes: int,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
    comm: Communicator = None,
) -> Array:
    """For each node, the least node of its component. Edges have no direction.

    With `comm`, each rank gives a share of the edges, and gets the labels of the whole graph.
    """
    with together(comm, "components"):
        call, nodes = Call(backend, pipeline, edge_a, edge_b), whole_number("nodes", nodes)
        a, b = call.words("edge_a", edge_a, nodes), call.words("edge_b", edge_b, nodes)
        same_length(edge_a=a, edge_b=b)
        parent = _label(call, a, b, nodes)
        if comm is not None:
            from vyre.primitives.distributed.components import merge_labels

            merge_labels(comm, call, parent)
        return call.result(parent)


def _refuse_cycles(parent: NDArray[Any]) -> None:
    """Doubling takes every node to its root, or else onto a cycle."""
    far = parent
    for _ in range(len(parent).bit_length()):
        far = far[far]
    if len(on_cycles := far[parent[far] != far]):
        node = on_cycles.min()
        raise InputError(
            f"`parent[{node}]` is {parent[node]}, from which the parents lead back to {node}",
            code="E-CYCLE",
            fix="pass a forest, in which each root is its own parent.",
        )


def _ordered(call: Call, parent: DeviceArray) -> DeviceArray:
    """A forest with the same sets, in which no node's parent is higher than itself."""
    fault, nodes = call.zeros(1), len(parent)
    call.launch(forest.check_order, parent, fault, threads=forest.threads_for(nodes))
    if not fault.read()[0]:
        return parent
    call.check()
    _refuse_cycles(parent.numpy())
    return _label(call, call.words("nodes", np.arange(nodes, dtype=np.uint32)), parent, nodes)


def union_find(
    parent: Array,
    edge_a: Array,
    edge_b: Array,
    *,
    in_place: bool = False,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """The forest `parent` with the ends of each edge united. Each root is its set's least node.

    With `in_place`, the result is `parent` itself, which a refused call leaves as it was.
    """
    call = Call(backend, pipeline, parent, edge_a, edge_b)
    nodes = len(call.flat("parent", parent))
    given = call.words("parent", parent, nodes)
    a, b = call.words("edge_a", edge_a, nodes), call.words("edge_b", edge_b, nodes)
    same_length(edge_a=a, edge_b=b)
    if in_place:
        call.require_writable("parent", parent)
        call.check()
    is_on_host = isinstance(parent, np.ndarray)
    merged = given if in_place and not is_on_host else call.empty(nodes)
    if (ordered := _ordered(call, given)) is not merged:
        call.launch(forest.copy_forest, ordered, merged, threads=forest.threads_for(nodes))
    try:
        call.launch_with_retry(forest.union_find, merged, a, b, threads=len(a))
    except TrapError:
        call.refuse()
    if in_place and is_on_host:
        parent[:] = merged.numpy()
    return parent if in_place else call.result(merged)
