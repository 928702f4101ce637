"""Weighted shortest paths, by Bellman and Ford. Usage: python shortest_paths.py [BACKEND]"""

import sys
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre import Buffer, f32, u32
from vyre.primitives import Graph, for_each_edge

T = TypeVar("T")


@vyre.kernel
def relax(
    offsets: Buffer[u32],
    targets: Buffer[u32],
    weights: Buffer[T],
    distances: Buffer[f32],
    due: Buffer[u32],
    turn: u32,
) -> None:
    """`due` has the turn in which to follow each node's edges. Its last item is the latest turn."""
    for_each_edge(
        offsets,
        lambda node, edge: offer(
            distances,
            due,
            turn,
            targets[edge],
            vyre.load_stale(distances, node) + f32(weights[edge]),
        ),
        where=lambda node: vyre.load_stale(due, node) >= turn,
    )


def offer(distances: Buffer[f32], due: Buffer[u32], turn: u32, node: u32, distance: f32) -> None:
    if distance < vyre.atomic_min(distances, node, distance):
        vyre.store_stale(due, node, turn + 1)
        vyre.store_stale(due, len(due) - 1, turn + 1)


def distances_from(graph: Graph, source: int) -> NDArray[Any]:
    """Each node's distance, or infinity. A weight may be negative, but not the sum of a cycle."""
    start, backend = np.arange(graph.nodes + 1) == source, graph.offsets.device.backend
    distances = vyre.DeviceArray.of(np.where(start[:-1], 0, np.inf).astype(np.float32), backend)
    due = vyre.DeviceArray.of(start.astype(np.uint32), backend)
    for turn in range(1, graph.nodes + 1):
        arrays = graph.offsets, graph.targets, graph.weights, distances, due
        relax.launch(*arrays, turn, threads=graph.nodes)
        if due.read(-1)[0] <= turn:
            return distances.numpy()
    raise ValueError("the weights of a cycle have a negative sum")


if __name__ == "__main__":
    roads, km = (["Bern", "Bern", "Olten"], ["Zurich", "Olten", "Zurich"]), [130, 67, 59]
    backend = sys.argv[1] if sys.argv[1:] else "auto"
    graph = Graph.from_edges(*roads, symmetric=True, weights=km, backend=backend)
    distances = distances_from(graph, graph.ids.find(["Bern"])[0])
    print(dict(zip(graph.ids, distances.tolist(), strict=True)))
