"""Both searches against SciPy, on graphs that lead them through every kind of step."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

import vyre
from vyre.backends.target import Target
from vyre.primitives import UNREACHED, Graph, bfs, multi_source_bfs, programs
from vyre.primitives.calls import Call
from vyre.primitives.search import engine, frontier, multiple

from support import BACKENDS
from support.graphs import (
    GRAPHS,
    lattice,
    lattice_with_a_hub,
    least_parents,
    matrix_of,
    random_edges,
    scipy_depths,
)

SINK = 2 << 16
every_backend = pytest.mark.parametrize("backend", BACKENDS)


def scipy_rows(matrix, labels, sources, max_depth, directed=True):
    depths = scipy_depths(matrix, sources, directed)
    is_sink = np.isin(labels >> 16 & 0xFF, (2, 3))
    index, sink = np.nonzero((depths > 0) & (depths < max_depth) & is_sink)
    return in_order(np.stack([sources[index], sink, depths[index, sink], index], 1))


def in_order(rows):
    return rows[np.lexsort(rows.T)].tolist()


def check_tree(graph, matrix, sources):
    wanted = scipy_depths(matrix, sources, nearest=True)
    depths, parents = graph.bfs_tree(sources)
    assert depths.tolist() == graph.bfs(sources).tolist() == wanted.tolist()
    assert parents.tolist() == least_parents(matrix, wanted).tolist()


def check_both(name, symmetric, backend, count=70):
    a, b, nodes = GRAPHS[name]
    graph, matrix = Graph.from_edges(a, b, nodes, symmetric, backend), matrix_of(a, b, nodes)
    rng = np.random.default_rng(4)
    sources, labels = (
        np.r_[a[0], rng.integers(0, nodes, count - 1)],
        rng.integers(0, 1 << 21, nodes),
    )
    for source in sources[:2]:
        depths = graph.bfs(source)
        assert depths.dtype == np.uint32
        assert depths.tolist() == scipy_depths(matrix, source, not symmetric).tolist()
    check_tree(graph, matrix + matrix.T if symmetric else matrix, sources[:3])
    for max_depth in (3, 12):
        rows = graph.multi_source_bfs(labels, sources, max_depth)
        assert rows.dtype == np.uint32
        assert in_order(rows) == scipy_rows(matrix, labels, sources, max_depth, not symmetric)


@every_backend
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_searches_equal_scipys(name, symmetric, backend):
    check_both(name, symmetric, backend)


@pytest.fixture
def steps(monkeypatch):
    """The kinds of step that each search kernel takes."""
    kinds, launch = defaultdict(set), Call.launch

    def noting_steps(call, kernel, *arguments, **extent):
        launch(call, kernel, *arguments, **extent)
        if kernel.__name__.endswith("_search"):
            journal, step = arguments[-2:]
            kinds[kernel.__name__].add(journal.numpy()[step * frontier.PAGE + frontier.STEP])

    monkeypatch.setattr(Call, "launch", noting_steps)
    return kinds


def test_no_kind_of_step_races(sanitized, steps):
    for name in ("sparse", "hub"):
        check_both(name, True, "reference", count=5)
    assert steps["bfs_search"] & steps["multi_source_search"] >= {*range(engine.RELAX)}


def check_deep_search(backend, symmetric=True):
    a, b, nodes = lattice_with_a_hub()
    graph, matrix = Graph.from_edges(a, b, nodes, symmetric, backend), matrix_of(a, b, nodes)
    check_tree(graph, matrix + matrix.T if symmetric else matrix, np.arange(150))


@every_backend
@pytest.mark.parametrize("symmetric", [False, True])
def test_a_deep_search_relaxes_and_rewinds_at_a_hub(symmetric, backend, steps):
    check_deep_search(backend, symmetric)
    if backend not in ("cpu", "cuda") and symmetric:
        assert {engine.RELAX, engine.REWIND} <= steps["bfs_search"]


def test_relaxation_is_free_of_races(sanitized):
    check_deep_search("reference")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "wgsl", "spirv"])
def test_deep_searches_of_a_mesh_that_fills_a_gpu(backend):
    (a, b, nodes), rng = lattice(1200, 1000), np.random.default_rng(7)
    far, is_kept = rng.integers(0, nodes, (2, 30)), rng.random(len(a)) < 0.7
    a, b = np.r_[a[is_kept], far[0]], np.r_[b[is_kept], far[1]]
    graph, matrix = Graph.from_edges(a, b, nodes, True, backend), matrix_of(a, b, nodes)
    for count in (1, 5):
        check_tree(graph, matrix + matrix.T, rng.integers(0, nodes, count))


@every_backend
def test_no_sources_reach_nothing_and_repeated_ones_count_once(backend):
    graph = Graph.from_edges([0, 1, 3], [1, 2, 2], 4, backend=backend)
    assert graph.bfs([]).tolist() == [UNREACHED] * 4
    depths, parents = graph.bfs_tree([3, 1] * 300)
    assert depths.tolist() == [UNREACHED, 0, 1, 0]
    assert parents.tolist() == [UNREACHED, UNREACHED, 1, UNREACHED]


def test_the_shape_for_a_cpu_is_free_of_races(sanitized, monkeypatch):
    monkeypatch.setattr(Target, "is_cpu", True)
    device = vyre.get_device("reference")
    monkeypatch.setattr(device, "target", replace(device.target, multiprocessors=3))
    monkeypatch.setattr(engine, "_CPU_WIDE", 0)
    check_both("hub", True, "reference", count=3)


@pytest.mark.parametrize("name", ["sparse", "dense", "lattice"])
def test_cores_share_the_levels_that_are_wide(name, monkeypatch):
    device = vyre.get_device("cpu")
    monkeypatch.setattr(device, "target", replace(device.target, multiprocessors=16))
    monkeypatch.setattr(engine, "_CPU_WIDE", 0)
    check_both(name, name == "lattice", "cpu")


@pytest.mark.parametrize(("name", "is_deep"), [("lattice", True), ("dense", False)])
@pytest.mark.parametrize("max_depth", [70, 10**6])
def test_a_cpu_takes_the_sources_of_a_deep_graph_one_by_one(name, is_deep, max_depth, monkeypatch):
    (a, b, nodes), batches, batch = GRAPHS[name], [], multiple.findings
    monkeypatch.setattr(multiple, "findings", lambda *given: batches.append(1) or batch(*given))
    labels, sources = np.arange(nodes) % 7 << 16, np.array([0, 5, nodes // 2, 5, nodes - 1])
    rows = Graph.from_edges(a, b, nodes, True, "cpu").multi_source_bfs(labels, sources, max_depth)
    assert rows.dtype == np.uint32 and bool(batches) != is_deep
    assert in_order(rows) == scipy_rows(matrix_of(a, b, nodes), labels, sources, max_depth, False)


@pytest.fixture
def cooperative(monkeypatch):
    device = vyre.get_device("reference")
    monkeypatch.setattr(device, "target", replace(device.target, cooperative=True))


def test_the_cooperative_form_is_exact_and_free_of_races(sanitized, cooperative):
    check_both("sparse", True, "reference", count=5)


def test_the_cooperative_form_seeds_more_sources_than_it_has_lanes(cooperative):
    a, b, nodes = GRAPHS["tiny"]
    labels, sources = np.arange(nodes) << 16, np.arange(1000) % nodes
    rows = Graph.from_edges(a, b, nodes, backend="reference").multi_source_bfs(labels, sources, 9)
    assert in_order(rows) == scipy_rows(matrix_of(a, b, nodes), labels, sources, 9) != []


@every_backend
@pytest.mark.parametrize("nodes", [700, pytest.param(100_000, marks=pytest.mark.gpu)])
def test_a_long_path_is_followed_to_its_end(nodes, backend):
    if nodes > 700 and not vyre.get_device(backend).target.is_gpu:
        pytest.skip("100,000 levels take long without a GPU")
    offsets, targets = np.minimum(np.arange(nodes + 1), nodes - 1), np.arange(1, nodes)
    assert bfs(offsets, targets, 0, backend=backend).tolist() == list(range(nodes))
    labels = np.r_[np.zeros(nodes - 1, int), SINK]
    rows = multi_source_bfs(offsets, targets, labels, [0], 2**32 - 1, backend=backend)
    assert rows.tolist() == [[0, nodes - 1, nodes - 1, 0]]


@every_backend
def test_a_star_of_100000_nodes_overflows_nothing(backend):
    leaves = np.arange(1, 100_000)
    graph = Graph.from_edges(0 * leaves, leaves, 100_000, True, backend)
    assert np.bincount(graph.bfs(5)).tolist() == [1, 1, 99_998]
    rows = graph.multi_source_bfs(np.full(100_000, SINK), [5, 0], 9)
    assert len(np.unique(rows[:, 1] * 2 + rows[:, 3])) == len(rows) == 2 * 99_999
    assert np.bincount(rows[:, 2]).tolist() == [0, 100_000, 99_998]


@every_backend
def test_sources_past_one_batch_and_repeated_ones_each_get_their_rows(backend):
    a, b, nodes = GRAPHS["tiny"]
    labels, sources = np.arange(nodes) << 16, np.arange(2 * multiple.MOST_SOURCES + 3) % nodes
    rows = Graph.from_edges(a, b, nodes, backend=backend).multi_source_bfs(labels, sources, 9)
    assert in_order(rows) == scipy_rows(matrix_of(a, b, nodes), labels, sources, 9) != []


@pytest.mark.parametrize(("max_depth", "sinks"), [(0, []), (1, []), (2, [1]), (2**40, [1, 2])])
def test_depths_stop_short_of_the_limit_and_a_start_is_not_its_own_sink(max_depth, sinks):
    labels = [SINK, 3 << 16 | 0xFF00FFFF, SINK]
    rows = multi_source_bfs([0, 2, 3, 4], [0, 1, 2, 0], labels, [0], max_depth, backend="reference")
    assert rows.shape == (len(sinks), 4)
    assert sorted(rows.tolist()) == [[0, sink, sink, 0] for sink in sinks]


@every_backend
def test_graphs_without_edges_or_nodes(backend):
    graph = Graph([0, 0, 0], [], symmetric=True, backend=backend)
    assert graph.bfs(1).tolist() == [UNREACHED, 0]
    assert graph.multi_source_bfs([SINK, SINK], [0], 9).shape == (0, 4)
    assert Graph.from_edges([], [], 0, backend=backend).multi_source_bfs([], [], 9).shape == (0, 4)


@every_backend
def test_device_arrays_give_device_arrays(backend):
    offsets, targets = (vyre.DeviceArray.of(np.uint32(x), backend) for x in ([0, 1, 1], [1]))
    graph = Graph(offsets, targets)
    assert graph.bfs(0).numpy().tolist() == [0, 1]
    assert graph.multi_source_bfs([0, SINK], [0], 2).numpy().tolist() == [[0, 1, 1, 0]]


@pytest.mark.gpu
def test_cupy_arrays_give_cupy_arrays_even_if_misaligned():
    cupy = pytest.importorskip("cupy")
    matrix = matrix_of(*GRAPHS["dense"])
    both = (matrix + matrix.T).tocsr()
    graph = Graph(cupy.asarray(both.indptr), cupy.asarray(np.r_[0, both.indices], "u4")[1:], True)
    labels, sources = np.arange(graph.nodes) % 9 << 16, np.arange(200)
    assert graph.bfs(0).get().tolist() == scipy_depths(both, 0).tolist()
    rows = graph.multi_source_bfs(labels, cupy.asarray(sources), 9)
    assert in_order(rows.get()) == scipy_rows(both, labels, sources, 9)


@pytest.mark.gpu
@every_backend
@pytest.mark.parametrize("symmetric", [False, True])
def test_searches_of_a_graph_that_fills_a_gpu(symmetric, backend, monkeypatch):
    if not vyre.get_device(backend).target.is_gpu:
        pytest.skip("no GPU")
    monkeypatch.setitem(GRAPHS, "large", random_edges(5, 150_000, 900_000))
    check_both("large", symmetric, backend, count=12)


@pytest.mark.parametrize("form", [scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_a_sparse_array_is_a_graph(form):
    matrix = matrix_of(*GRAPHS["tiny"])
    graph = Graph(form(matrix), backend="reference")
    assert (graph.nodes, graph.edges) == (33, matrix.nnz)
    assert graph.bfs(3).tolist() == scipy_depths(matrix, 3).tolist()


def test_a_false_claim_of_symmetry_is_noticed_and_does_no_harm():
    matrix = matrix_of(*GRAPHS["dense"])
    with pytest.warns(vyre.VyreWarning, match="W-NOT-SYMMETRIC"):
        graph = Graph(matrix, symmetric=True, backend="reference")
    assert graph.bfs(0).tolist() == scipy_depths(matrix, 0).tolist()


@pytest.mark.parametrize("is_on_device", [False, True])
@pytest.mark.parametrize(
    ("offsets", "targets", "message"),
    [
        ([0, 2, 1, 2], [0, 1], r"`offsets\[2\]` is 1, which is less than the 2"),
        ([1, 2], [0, 0], r"`offsets\[0\]` is 1"),
        ([0, 1, 3], [0, 1], r"`offsets\[2\]` is 3, and `targets` has 2"),
        ([0, 1, 2], [1, 2], r"`targets\[1\]` is 2, which is not an integer from 0 to 1"),
        ([], [], "`offsets` is empty"),
    ],
)
def test_broken_rows_are_refused_by_index(offsets, targets, message, is_on_device):
    if is_on_device:
        offsets, targets = (
            vyre.DeviceArray.of(np.uint32(x), "reference") for x in (offsets, targets)
        )
    with pytest.raises(vyre.InputError, match=message):
        Graph(offsets, targets, backend="reference")


def test_bad_arguments_are_refused_by_name():
    graph = Graph([0, 1, 1], [1])
    on_device = vyre.DeviceArray.of(np.uint32([0, 9]))
    for call, message in [
        (lambda: graph.bfs(9), "`source` is 9"),
        (lambda: graph.bfs([0, 9]), r"`source\[1\]` is 9"),
        (lambda: graph.bfs_tree(on_device), r"`source\[1\]` is 9"),
        (lambda: graph.bfs("Ada"), "`source` is 'Ada'"),
        (lambda: graph.bfs(-1), "`source` is -1"),
        (lambda: graph.multi_source_bfs([0], [0], 3), "`labels` has 1 items, and the graph has 2"),
        (lambda: graph.multi_source_bfs([0, 0], [0, 9], 3), r"`sources\[1\]` is 9"),
        (lambda: graph.multi_source_bfs([0, 0], on_device, 3), r"`sources\[1\]` is 9"),
        (lambda: graph.multi_source_bfs([0, 0], on_device, 0), r"`sources\[1\]` is 9"),
        (lambda: graph.multi_source_bfs([0, 0], [0], -1), "`max_depth` is -1"),
        (lambda: Graph.from_edges([0, 1], on_device, 2), r"`edge_b\[1\]` is 9"),
        (lambda: Graph.from_edges([0], [0, 1], 2), "`edge_a` has 1 items"),
        (lambda: Graph(scipy.sparse.csr_array((2, 3))), r"shape \(2, 3\)"),
        (lambda: Graph([0, 0]), "`targets` is missing"),
    ]:
        with pytest.raises(vyre.InputError, match=message):
            call()


def test_a_graph_too_large_for_the_device_is_refused_by_size():
    nodes = vyre.get_device("wgsl").limits.buffer_bytes // 4
    with pytest.raises(vyre.DeviceError, match=f"takes {4 * nodes + 4:,} bytes"):
        Graph.from_edges([0], [1], nodes, backend="wgsl")


def test_memory_is_bounded_by_the_graph_and_not_by_the_sources(monkeypatch):
    a, b, nodes = GRAPHS["dense"]
    graph, sizes, empty = Graph.from_edges(a, b, nodes, True, "reference"), [], Call.empty
    monkeypatch.setattr(
        Call, "empty", lambda c, n, *a, **k: sizes.append(n) or empty(c, n, *a, **k)
    )
    graph.bfs(0)
    assert 4 * sum(sizes) <= 24 * nodes + graph.edges
    graph.multi_source_bfs(np.zeros(nodes, int), np.zeros(3000, int), 2)
    assert max(sizes) == max(2 * nodes * multiple.MOST_SOURCES // 32, 4 << 16)


@pytest.mark.parametrize(("sinks", "searches"), [(1, 1), (100, 1), (200, 2)])
def test_room_for_findings_follows_the_sources_and_is_given_back(monkeypatch, sinks, searches):
    nodes, starts, start = 1 << 15, [], multiple._Batches._start
    monkeypatch.setattr(multiple, "_SPARE_ROWS", 1 << 16)
    monkeypatch.setattr(multiple._Batches, "_start", lambda *x: starts.append(x) or start(*x))
    heads, labels = np.arange(1, sinks + 1), np.zeros(nodes, np.uint32)
    labels[heads] = SINK
    graph = Graph.from_edges(0 * heads, heads, nodes, backend="reference")
    rows = graph.multi_source_bfs(vyre.DeviceArray.of(labels, "reference"), [0] * 1024, 2)
    expected = [(0, sink, 1, index) for sink in heads.tolist() for index in range(1024)]
    assert in_order(rows.numpy()) == in_order(np.array(expected))
    assert len(starts) == searches
    held = rows.memory if rows.memory.base is None else rows.memory.base
    assert held.nbytes <= rows.nbytes + 16 * multiple._SPARE_ROWS


def test_the_multi_source_search_keeps_its_op_id():
    assert '"graph.bfs"' in str(programs()["multi_source_search"])


def test_a_cpu_searches_a_deep_graph_from_each_source_apart(monkeypatch):
    monkeypatch.delattr(multiple, "findings")
    a, b, nodes = lattice(80)
    sources, labels = np.r_[nodes - 1, 0:nodes:300], np.full(nodes, SINK, np.uint32)
    rows = Graph.from_edges(a, b, nodes, False, "cpu").multi_source_bfs(labels, sources, 100)
    assert in_order(rows) == scipy_rows(matrix_of(a, b, nodes), labels, sources, 100)
