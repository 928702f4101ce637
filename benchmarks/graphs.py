"""Building a `Graph`, its components, and a batch of a `DisjointSet`. Needs CuPy and nvcc.

The whole public call is timed, and its result must equal the peer's. The peer that builds rows also
sorts them and drops repeated edges. The one for components starts from the edges.
"""

from functools import partial

import cupy as cp
from peers import graphs, workloads
from peers.cuda import time_ms
from table import Table, parser_for, require_equal

from vyre.primitives import DisjointSet, Graph, union_find


def batches(table, nodes=1 << 26, count=1000):
    a, b = (workloads.hashes(count, stream, cp) % cp.uint32(nodes) for stream in (0, 1))
    sets, parent = DisjointSet(nodes), cp.arange(nodes, dtype=cp.uint32)
    ours = time_ms(partial(sets.merge, a, b), 51)
    theirs = time_ms(partial(union_find, parent, a, b, in_place=True), 51)
    require_equal(cp.array_equal(sets.find(a), sets.find(b)), "the batch")
    table.add("DisjointSet.merge", "1,000 edges, 2^26 nodes", ours, "vyre's union_find", theirs)


def main():
    parser_for(__doc__).parse_args()
    table = Table()
    for name, make in workloads.GRAPHS.items():
        edges = make(xp=cp)
        build = partial(Graph.from_edges, edges.src, edges.dst, edges.nodes, symmetric=True)
        theirs = time_ms(partial(workloads.to_csr, edges, cp), 3)
        table.add("from_edges", name, time_ms(build, 5), "CuPy", theirs)
        csr, peer = workloads.to_csr(edges, cp), graphs.UnionFind(edges, *graphs.UF_SETTINGS[name])
        made = {name: Graph(csr.offsets, csr.targets, True), f"{name}, unsorted rows": build()}
        for case, graph in made.items():
            require_equal(cp.array_equal(graph.components(), peer()), case)
            ours, theirs = time_ms(graph.components, 51), time_ms(peer, 51)
            table.add("Graph.components", case, ours, "hand-written, tuned", theirs)
    batches(table)


if __name__ == "__main__":
    main()
