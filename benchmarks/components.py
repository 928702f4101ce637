"""`connected_components` on an NVIDIA GPU, beside hand-written CUDA. Needs CuPy and nvcc.

The whole public call is timed, with its checks and its allocations, and its labels must equal the
peer's. The first four graphs are those that the peer was tuned for, one setting for each.
"""

import statistics
import sys
import time
from functools import partial

import cupy as cp
from table import REPEATS, Table, import_baselines, parser_for

import vyre
from vyre.primitives import connected_components


def other_graphs(workloads):
    """Graphs of other sizes, densities and orders."""

    def sorted_both_ways():
        nodes, offsets, targets = workloads.to_csr(workloads.rmat(21, 12, cp), cp)
        edges = cp.arange(len(targets), dtype=cp.uint32)
        sources = cp.searchsorted(offsets, edges, side="right") - 1
        return workloads.Edges(nodes, sources.astype(cp.uint32), targets)

    def islands():
        nodes, a, b = workloads.uniform(22, 10, cp)
        b = a & cp.uint32(nodes - 4096) | b & cp.uint32(4095)
        return workloads.Edges(nodes, workloads.scramble(a, 22), workloads.scramble(b, 22))

    def ring():
        ids = cp.arange(1 << 24, dtype=cp.uint32)
        return workloads.Edges(len(ids), ids, cp.roll(ids, -1))

    return {
        "rmat 2^25 x 3": partial(workloads.rmat, 25, 3, cp),
        "uniform 2^19 x 48": partial(workloads.uniform, 19, 48, cp),
        "uniform 2^23 x 1": partial(workloads.uniform, 23, 1, cp),
        "sorted rmat 2^21": sorted_both_ways,
        "1,024 islands": islands,
        "ring 2^24": ring,
        "uniform 2^18 x 8": partial(workloads.uniform, 18, 8, cp),
        "uniform 2^20 x 1": partial(workloads.uniform, 20, 1, cp),
    }


def require_equal(name, ours, theirs):
    if not bool((cp.asarray(ours) == theirs).all()):
        sys.exit(f"the labels of {name} differ")


def bytes_a_node(run, nodes):
    """The most device memory that the call holds, its result included."""
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        run()
    return pool.total_bytes() / nodes


def on_shaders(edges, backend, expected):
    """The median time on the host's clock, from the call until the device is idle."""
    a, b = (vyre.DeviceArray.of(ends.get(), backend) for ends in (edges.src, edges.dst))
    require_equal(backend, connected_components(a, b, edges.nodes).numpy(), expected)
    times = []
    for _ in range(41):
        start = time.perf_counter()
        connected_components(a, b, edges.nodes).device.wait()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def main():
    args = parser_for(__doc__).parse_args()
    baselines, workloads = import_baselines(args.shared)
    graphs = {name: partial(make, xp=cp) for name, make in workloads.GRAPHS.items()}
    print(vyre.get_device("cuda").name)
    table, memory = Table(args.json), 0.0
    for name, make in (graphs | other_graphs(workloads)).items():
        edges = make()
        run = partial(connected_components, edges.src, edges.dst, edges.nodes)
        peers = {"hand-written, plain": baselines.UnionFind(edges)}
        if name in graphs:
            peers["hand-written, tuned"] = baselines.UnionFind(edges, *baselines.UF_SETTINGS[name])
        ours = baselines.time_ms(run, REPEATS)
        for peer, run_peer in peers.items():
            theirs = baselines.time_ms(run_peer, REPEATS)
            require_equal(name, run(), run_peer())
            table.add("components", name, ours, peer, theirs)
        for backend in ("wgsl", "spirv") if name == "rmat" else ():
            ours = on_shaders(edges, backend, run_peer())
            table.add("components", f"{name}, {backend}", ours, peer, theirs)
        memory = max(memory, bytes_a_node(run, edges.nodes))
    print(f"device memory beyond the inputs: at most {memory:.2f} bytes a node")


if __name__ == "__main__":
    main()
