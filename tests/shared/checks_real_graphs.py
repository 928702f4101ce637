"""The five public graphs on several ranks, beside the answers of one process."""

import numpy as np

from vyre.primitives import Graph, connected_components, read_share
from vyre.primitives.files import read_graph

from support import SHARED
from support.ranks import assert_as_alone

FILES = ["ca-GrQc.txt", "wiki-Vote.txt.gz", "netscience.mtx", "rome99.gr", "ENGB_edges.csv"]


def answers(a, b, whole, **options):
    graph = Graph.from_edges(a, b, whole.nodes, whole.symmetric, **options)
    labels = np.uint32(np.arange(whole.nodes) % 50 == 0) * (2 << 16)
    return [
        connected_components(a, b, whole.nodes, **options).tolist(),
        graph.bfs(int(whole.edge_a[0])).tolist(),
        sorted(graph.multi_source_bfs(labels, whole.edge_a[::1000][:9], 4).tolist()),
    ]


def check_shares_give_the_whole_graphs_answers(comm, backend):
    for name in FILES:
        whole, own = (
            read_graph(SHARED / "graphs" / name),
            read_share(SHARED / "graphs" / name, comm),
        )
        expected = comm.bcast(
            None if comm.rank else answers(whole.edge_a, whole.edge_b, whole, backend=backend)
        )
        assert 0 < len(own.edge_a) < 1.3 * len(whole.edge_a) / comm.size
        assert answers(own.edge_a, own.edge_b, whole, backend=backend, comm=comm) == expected
        if comm.size > 1:  # Rank 0 gets no edges.
            part = slice(comm.rank - 1, None, comm.size - 1) if comm.rank else slice(0)
            a, b = whole.edge_a[part], whole.edge_b[part]
            assert answers(a, b, whole, backend=backend, comm=comm) == expected


def check_the_command_prints_and_writes_the_same(comm, backend):
    for name in FILES:
        file = SHARED / "graphs" / name
        whole = read_graph(file)
        source = whole.ids.ids_of(whole.edge_b[-1:]).to_pylist()[0]
        assert_as_alone(comm, "components", file, "--backend", backend)
        assert_as_alone(comm, "bfs", file, "--source", source, "--undirected", "--backend", backend)
