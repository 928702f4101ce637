"""`Graph.bfs` and `Graph.multi_source_bfs` on an NVIDIA GPU, beside hand-written CUDA.

Needs CuPy and nvcc. The whole public call on a ready `Graph` is timed, with its checks and its
allocations, and its result must equal the peer's. The peer has one setting for each graph.
"""

import statistics
from functools import partial

import cupy as cp
import numpy as np
from peers import graphs, workloads
from peers.cuda import held_bytes, time_ms
from table import REPEATS, Table, host_ms, parser_for, require_equal

import vyre
from vyre.primitives import Graph

PEER = "hand-written, tuned"
DEEPEST = 8


def report_memory(name, run, csr):
    """Of a graph's first call, since it keeps its working arrays for later ones."""
    held = held_bytes(run)
    print(f"  {name}: {held / 2**20:.0f} MiB, or {held / csr.nodes:.1f} bytes a node")


def on_shaders(csr, backend, sources, peer):
    """The median time on the host's clock, from the call until the device is idle."""
    arrays = (vyre.DeviceArray.of(array.get(), backend) for array in (csr.offsets, csr.targets))
    graph, medians = Graph(*arrays, symmetric=True), []
    for source in sources:
        require_equal(np.array_equal(graph.bfs(source).numpy(), peer(source).get()), backend)
        medians.append(host_ms(partial(graph.bfs, source), 5))
    return statistics.median(medians)


def single_source(table):
    for name, settings in graphs.BFS_SETTINGS.items():
        csr = workloads.to_csr(workloads.GRAPHS[name](xp=cp), cp)
        graph, peer = Graph(csr.offsets, csr.targets, symmetric=True), graphs.Bfs(csr, *settings)
        sources = workloads.sources(csr, 8, cp).tolist()
        report_memory(name, partial(graph.bfs, sources[0]), csr)
        ours, tree, theirs = (
            statistics.median(time_ms(partial(run, source), 5) for source in sources)
            for run in (graph.bfs, graph.bfs_tree, peer)
        )
        for source in sources:
            require_equal(cp.array_equal(graph.bfs(source), peer(source)), name)
            require_equal(cp.array_equal(graph.bfs_tree(source)[0], peer(source)), name)
        table.add("bfs", name, ours, PEER, theirs)
        table.add("bfs_tree", name, tree, "vyre's bfs", ours)
        for backend in ("wgsl", "spirv") if name == "rmat" else ():
            ours = on_shaders(csr, backend, sources, peer)
            table.add("bfs", f"{name}, {backend}", ours, PEER, theirs)


def in_order(rows):
    rows = rows.get()
    return rows[np.lexsort(rows.T)]


def multi_source(table):
    csr = workloads.to_csr(workloads.rmat(20, xp=cp), cp)
    labels = workloads.sink_labels(csr.nodes, xp=cp)
    for count, settings in graphs.MSBFS_SETTINGS.items():
        sources, name = workloads.sources(csr, count, cp), f"{count:,} sources"
        graph = Graph(csr.offsets, csr.targets, symmetric=True)
        run = partial(graph.multi_source_bfs, labels, sources, DEEPEST + 1)
        report_memory(name, run, csr)
        peer = graphs.MultiSourceBfs(csr, labels, sources, DEEPEST, *settings)
        require_equal(np.array_equal(in_order(run()), in_order(peer())), name)
        ours, theirs = (time_ms(call, REPEATS) for call in (run, peer))
        table.add("multi-source bfs", name, ours, PEER, theirs)


def main():
    parser_for(__doc__).parse_args()
    table = Table()
    single_source(table)
    multi_source(table)


if __name__ == "__main__":
    main()
