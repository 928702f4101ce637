"""Checks of the graph primitives on shares of the edges, against SciPy on all of them."""

import warnings
from unittest import mock

import networkx
import numpy as np

import vyre
from vyre.primitives import Graph, bfs, connected_components, multi_source_bfs
from vyre.primitives.calls import Call
from vyre.primitives.distributed import search
from vyre.runtime.team import Team

from support.graphs import matrix_of, scipy_components, scipy_depths
from support.ranks import refusal

SINK = 2 << 16


def random_edges(nodes, edges, seed=0):
    return np.random.default_rng(seed).integers(0, nodes, (2, edges), np.uint32)


def path_edges(nodes):
    order = np.random.default_rng(1).permutation(nodes).astype(np.uint32)
    return np.stack([order[:-1], order[1:]])


def shares(comm, edges):
    """Every so-manyth edge; then a split in which rank 0 has none."""
    yield edges[:, comm.rank :: comm.size]
    if comm.size > 1:
        yield np.array_split(edges, comm.size - 1, 1)[comm.rank - 1] if comm.rank else edges[:, :0]


def least_nodes(edges, nodes):
    return scipy_components(matrix_of(*edges, nodes))


def distances(edges, nodes, sources, directed=True):
    return scipy_depths(matrix_of(*edges, nodes), sources, directed)


def bytes_sent(comm, call):
    before = Team.of(comm).bytes_sent
    call()
    return comm.allreduce(Team.of(comm).bytes_sent - before)


def check_components_equal_scipys(comm, backend):
    cases = [(700, random_edges(700, count)) for count in (0, 40, 500, 4000)]
    for nodes, edges in [*cases, (300, path_edges(300)), (2, np.uint32([[1], [0]]))]:
        for share in shares(comm, edges):
            found = connected_components(*share, nodes, backend=backend, comm=comm)
            assert found.tolist() == least_nodes(edges, nodes).tolist()
    assert connected_components([], [], 0, backend=backend, comm=comm).tolist() == []


def check_components_exchange_changes_and_not_edges(comm, backend):
    nodes, messages = 1000, 2 * (comm.size - 1)
    for among, most in ((nodes, 4 * nodes), (10, 8 * 9)):
        share = random_edges(among, 20_000, comm.rank)
        sent = bytes_sent(
            comm, lambda s=share: connected_components(*s, nodes, backend=backend, comm=comm)
        )
        assert sent == messages * most


@mock.patch.object(search, "_SMALLEST_CHUNK", 300)
def check_depths_equal_scipys(comm, backend):
    star = np.stack([np.zeros(900, np.uint32), np.arange(900, dtype=np.uint32)])
    for nodes, edges in [(2000, random_edges(2000, 6000)), (12, path_edges(12)), (901, star)]:
        source = int(edges[0, 0])
        for share in shares(comm, edges):
            rows = matrix_of(*share, nodes)
            found = bfs(rows.indptr, rows.indices, source, backend=backend, comm=comm)
            assert found.tolist() == distances(edges, nodes, source).tolist()
        graph = Graph.from_edges(*share, nodes, True, backend, comm=comm)
        assert graph.bfs(nodes - 1).tolist() == distances(edges, nodes, nodes - 1, False).tolist()


@mock.patch.object(search, "_SMALLEST_CHUNK", 300)
def check_sinks_equal_scipys(comm, backend):
    nodes, edges = 400, random_edges(400, 900)
    labels = np.random.default_rng(2).integers(0, 16, nodes, np.uint32) << 16 | 0x01000007
    sources = np.random.default_rng(3).integers(0, nodes, 70, np.uint32)
    sources[1] = sources[0]
    depths = distances(edges, nodes, sources)
    is_sink = np.isin(labels >> 16 & 0xFF, (2, 3))
    *_, share = shares(comm, edges)
    rows = matrix_of(*share, nodes)
    for max_depth, words in [(0, 1), (2, 1), (4, nodes), (2**32 - 1, 1 << 22)]:
        index, sink = np.nonzero(is_sink & (depths >= 1) & (depths < max_depth))
        expected = np.column_stack([sources[index], sink, depths[index, sink], index])
        with mock.patch.object(search, "_BATCH_WORDS", words):
            given = rows.indptr, rows.indices, labels, sources, max_depth
            found = multi_source_bfs(*given, backend=backend, comm=comm)
        assert found.shape == expected.shape
        assert sorted(found.tolist()) == sorted(expected.tolist())


def check_device_arrays_stay_on_the_device(comm, backend):
    a, b = (vyre.DeviceArray.of(np.uint32([comm.rank + k]), backend) for k in (0, 1))
    found = connected_components(a, b, comm.size + 1, comm=comm)
    assert found.device is a.device and found.numpy().tolist() == [0] * (comm.size + 1)
    depths = Graph.from_edges(a, b, comm.size + 1, comm=comm).bfs(0)
    assert depths.device is a.device and depths.numpy().tolist() == list(range(comm.size + 1))


def check_the_kernels_have_no_races(comm, backend):
    if backend != "reference":
        return

    def sanitized(call, kernel):
        return kernel.compile(backend, sanitize=True)

    share, options = next(shares(comm, random_edges(100, 200))), {"backend": backend, "comm": comm}
    # The kernels rely on zeros past the end of an array, and in new workgroup memory.
    with mock.patch.object(Call, "compiled", sanitized), warnings.catch_warnings(action="ignore"):
        connected_components(*share, 100, **options)
        graph = Graph.from_edges(*share, 100, True, **options)
        assert graph.bfs(0)[0] == 0
        assert len(graph.multi_source_bfs([SINK] * 100, range(40), 3))


def check_bad_input_on_one_rank_is_raised_on_all(comm, backend):
    last, options = comm.size - 1, {"backend": backend, "comm": comm}
    odd = int(comm.rank == last)

    def message(function, *arguments):
        return str(refusal(comm, lambda: function(*arguments, **options)))

    assert f"rank {last}: `edge_b[0]` is 9" in message(connected_components, [0], [9 * odd], 4)
    assert f"rank {last}: `targets[0]` is 5" in message(bfs, [0, 1, 1], [5 * odd], 0)
    rows = [0, 1, 1], [1]
    assert f"rank {last}: `sources[0]`" in message(multi_source_bfs, *rows, [0, 0], [2 * odd], 3)
    if comm.size > 1:
        named = f"the number of nodes is 5 on rank {last}, but 4"
        assert named in message(connected_components, [0], [1], 4 + odd)
        assert f"the source is 1 on rank {last}" in message(bfs, *rows, odd)
        assert "`labels`" in message(multi_source_bfs, *rows, [0, SINK * odd], [0], 3)


def check_a_graphs_components_and_several_sources_equal_scipys(comm, backend):
    nodes, edges = 300, random_edges(300, 280)
    for share in shares(comm, edges):
        graph = Graph.from_edges(*share, nodes, backend=backend, weights=share[0], comm=comm)
        assert graph.components().tolist() == least_nodes(edges, nodes).tolist()
        nearest = distances(edges, nodes, edges[0, :5]).min(0)
        assert graph.bfs(edges[0, :5]).tolist() == nearest.tolist()


def check_a_call_that_needs_all_edges_is_bad_input(comm, backend):
    graph = Graph.from_edges([0], [1], 2, backend=backend, comm=comm)
    calls = {
        "`bfs_tree`": lambda: graph.bfs_tree(0),
        "`paths`": lambda: graph.paths([[0, 1, 1, 0]]),
        "without `nodes`": lambda: Graph.from_edges(["a"], ["b"], backend=backend, comm=comm),
        "NetworkX": lambda: Graph(networkx.path_graph(2), backend=backend, comm=comm),
    }
    for name, call in calls.items():
        assert name in str(refusal(comm, call, vyre.InputError))
