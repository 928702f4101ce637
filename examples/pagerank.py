"""PageRank, with the graph's edges shared evenly. Usage: python pagerank.py [BACKEND]"""

import sys

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Buffer, f32, u32
from vyre.primitives import Graph, for_each_edge, reduce


@vyre.kernel
def push(
    offsets: Buffer[u32], targets: Buffer[u32], ranks: Buffer[f32], gained: Buffer[f32]
) -> None:
    """Each node divides its rank among its edges."""
    for_each_edge(
        offsets,
        lambda node, edge: vyre.atomic_add(
            gained, targets[edge], ranks[node] / f32(offsets[node + 1] - offsets[node])
        ),
    )


@vyre.kernel
def settle(ranks: Buffer[f32], gained: Buffer[f32], damping: f32, rest: f32) -> None:
    node = vyre.global_id()
    ranks[node], gained[node] = damping * gained[node] + rest, 0


def pagerank(graph: Graph, damping: float = 0.85, rounds: int = 50) -> NDArray[np.float32]:
    """Each node's rank. That of a node with no edges is shared among all nodes."""
    nodes, backend = graph.nodes, graph.offsets.device.backend
    ranks = vyre.DeviceArray.of(np.full(nodes, 1 / nodes, np.float32), backend)
    gained = vyre.DeviceArray.zeros(nodes, np.float32, backend)
    for _ in range(rounds):
        push.launch(graph.offsets, graph.targets, ranks, gained, threads=nodes)
        settle.launch(ranks, gained, damping, (1 - damping * reduce(gained)) / nodes)
    return ranks.numpy()


if __name__ == "__main__":
    links = ["home", "home", "news", "shop", "help"], ["news", "shop", "home", "home", "home"]
    graph = Graph.from_edges(*links, backend=sys.argv[1] if sys.argv[1:] else "auto")
    ranks = [round(float(rank), 2) for rank in pagerank(graph)]
    print(dict(zip(graph.ids, ranks, strict=True)))
