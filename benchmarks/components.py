"""`connected_components` on an NVIDIA GPU, beside hand-written CUDA. Needs CuPy and nvcc.

The whole public call is timed, with its checks and its allocations, and its labels must equal the
peer's. The first four graphs are those that the peer was tuned for, one setting for each.
"""

from functools import partial

import cupy as cp
from peers import graphs, workloads
from peers.cuda import held_bytes, time_ms
from table import REPEATS, Table, host_ms, parser_for, require_equal

import vyre
from vyre.primitives import connected_components


def other_graphs():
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


def main():
    parser_for(__doc__).parse_args()
    tuned = {name: partial(make, xp=cp) for name, make in workloads.GRAPHS.items()}
    table, memory = Table(), 0.0
    for name, make in (tuned | other_graphs()).items():
        edges = make()
        run = partial(connected_components, edges.src, edges.dst, edges.nodes)
        peer = graphs.UnionFind(edges, *graphs.UF_SETTINGS.get(name, ()))
        label = f"hand-written, {'tuned' if name in tuned else 'plain'}"
        require_equal(cp.array_equal(run(), peer()), name)
        ours, theirs = time_ms(run, REPEATS), time_ms(peer, REPEATS)
        table.add("components", name, ours, label, theirs)
        memory = max(memory, held_bytes(run) / edges.nodes)
        for backend in ("wgsl", "spirv") if name == "rmat" else ():
            ends = (vyre.DeviceArray.of(x.get(), backend) for x in (edges.src, edges.dst))
            run = partial(connected_components, *ends, edges.nodes)
            require_equal(cp.array_equal(cp.asarray(run().numpy()), peer()), backend)
            table.add("components", f"{name}, {backend}", host_ms(run, 41), label, theirs)
    print(f"Device memory beyond the inputs: at most {memory:.2f} bytes a node")


if __name__ == "__main__":
    main()
