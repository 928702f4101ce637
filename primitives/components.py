from __future__ import annotations

import vyre
from vyre.primitives import forest
from vyre.primitives.calls import Array, Call, Words, same_length, whole_number
from vyre.primitives.forest import LANES, NODES_A_LANE, own_edges, own_nodes, union


@vyre.kernel(workgroup=LANES)
def separate(parent: Words, fault: Words) -> None:
    for node in own_nodes():
        parent[node] = node
    if vyre.global_id() == 0:
        fault[0] = 0


@vyre.kernel(workgroup=LANES)
def hook(parent: Words, edge_a: Words, edge_b: Words, end: vyre.u32, fault: Words) -> None:
    for edge in range(*own_edges(0, end), 32):
        a, b = edge_a[edge], edge_b[edge]
        if max(a, b) >= len(parent):
            vyre.atomic_store(fault, 0, 1)
        union(parent, a, b)


def connected_components(
    edge_a: Array,
    edge_b: Array,
    nodes: int,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """For each node, the least node of its component. Edges have no direction."""
    call, nodes = Call(backend, pipeline, edge_a, edge_b), whole_number("nodes", nodes)
    a, b = call.words("edge_a", edge_a, nodes), call.words("edge_b", edge_b, nodes)
    same_length(edge_a=a, edge_b=b)
    parent, fault, lanes = call.empty(nodes), call.empty(1), -(-nodes // NODES_A_LANE)
    call.launch(separate, parent, fault, threads=max(lanes, 1))
    call.launch(hook, parent, a, b, len(a), fault, threads=-(-len(a) // 8))
    call.launch(forest.flatten, parent, threads=lanes)
    if fault.read()[0]:
        call.refuse()
    return call.result(parent)
