"""The five public graphs on several ranks, beside SciPy and the command in one process."""

import numpy as np
from checks_graphs import SINK, distances, least_nodes

from vyre.primitives import Graph, connected_components, read_share
from vyre.primitives.files import read_graph

from support import SHARED
from support.ranks import assert_as_alone

NAMES = ["ca-GrQc.txt", "wiki-Vote.txt.gz", "netscience.mtx", "rome99.gr", "ENGB_edges.csv"]
FILES = [SHARED / "graphs" / name for name in NAMES]


def check_shares_give_the_whole_graphs_answers(comm, backend):
    options = {"backend": backend, "comm": comm}
    for file in FILES:
        whole, own = read_graph(file), read_share(file, comm)
        edges, nodes = np.stack([whole.edge_a, whole.edge_b]), whole.nodes
        assert 0 < len(own.edge_a) < 1.3 * len(whole.edge_a) / comm.size
        sources, is_sink = whole.edge_a[::1000][:9], np.arange(nodes) % 50 == 0
        depths = distances(edges, nodes, sources, not whole.symmetric)
        index, sink = np.nonzero(is_sink & (depths >= 1) & (depths < 4))
        rows = sorted(np.column_stack([sources[index], sink, depths[index, sink], index]).tolist())
        shares = [(own.edge_a, own.edge_b)]
        if comm.size > 1:  # Rank 0 gets no edges.
            shares.append(edges[:, comm.rank - 1 :: comm.size - 1] if comm.rank else edges[:, :0])
        for share in shares:
            found = connected_components(*share, nodes, **options)
            assert found.tolist() == least_nodes(edges, nodes).tolist()
            graph = Graph.from_edges(*share, nodes, whole.symmetric, **options)
            assert graph.components().tolist() == found.tolist()
            assert graph.bfs(sources).tolist() == depths.min(0).tolist()
            assert graph.bfs(sources[0]).tolist() == depths[0].tolist()
            assert sorted(graph.multi_source_bfs(SINK * is_sink, sources, 4).tolist()) == rows


def check_the_command_finds_the_same_components(comm, backend):
    for file in FILES:
        assert_as_alone(comm, "components", file, "--backend", backend)


def check_the_command_finds_the_same_depths(comm, backend):
    for file in FILES:
        whole = read_graph(file)
        source = whole.ids.ids_of(whole.edge_b[-1:]).to_pylist()[0]
        assert_as_alone(comm, "bfs", file, "--source", source, "--undirected", "--backend", backend)
