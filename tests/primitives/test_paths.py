"""The paths of findings."""

from dataclasses import replace

import numpy as np
import pytest

import vyre
from vyre.primitives import Graph
from vyre.primitives.search import paths

from support import BACKENDS
from support.graphs import GRAPHS, check_paths, matrix_of


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "symmetric"), [("sparse", False), ("hub", True)])
def test_each_finding_gets_the_shortest_path_of_least_parents(name, symmetric, backend):
    a, b, nodes = GRAPHS[name]
    graph, matrix = Graph.from_edges(a, b, nodes, symmetric, backend), matrix_of(a, b, nodes)
    rows = graph.multi_source_bfs(np.arange(nodes) % 9 == 0, [a[0], a[1], a[0], b[5]], 99)
    rows = np.random.default_rng(0).permutation(rows)
    offsets, found = graph.paths(rows)
    assert len(rows) > 50
    check_paths(matrix + matrix.T if symmetric else matrix, rows, offsets, found)
    _, parents = graph.bfs_tree(a[0])
    for path in (p for p in np.split(found, offsets[1:-1]) if p[0] == a[0]):
        assert parents[path[1:]].tolist() == path[:-1].tolist()


def test_a_long_walk_takes_several_launches():
    count = 2 * paths._STEPS + 5
    graph = Graph.from_edges(range(count - 1), range(1, count), count, backend="cpu")
    offsets, nodes = graph.paths([[0, count - 1, count - 1, 0], [0, 2, 2, 0]])
    assert offsets.tolist() == [0, count, count + 3] and nodes.tolist() == [*range(count), 0, 1, 2]


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_findings_and_findings_on_the_device(backend):
    graph = Graph.from_edges([0, 1], [1, 2], 3, backend=backend)
    assert [x.tolist() for x in graph.paths([])] == [[0], []]
    _, nodes = graph.paths(vyre.DeviceArray.of(np.uint32([[0, 2, 2, 0]]), backend))
    assert nodes.numpy().tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ([4, 1, 1, 0], "its start is no node"),
        ([0, -1, 1, 0], "its sink is no node"),
        ([0, 0, 0, 0], "no sink has such a depth"),
        ([0, 3, 2**31, 0], "no sink has such a depth"),
        ([0, 2, 2, 0], "no shortest path"),
        ([0, 3, 1, 0], "no shortest path"),
        ([3, 0, 1, 0], "no shortest path"),
    ],
)
def test_a_row_that_is_no_finding_is_refused_by_position(row, why):
    graph = Graph.from_edges([0, 1, 2, 0], [1, 2, 3, 2], 4, backend="reference")
    with pytest.raises(vyre.InputError, match=rf"`findings\[1\]` is \[{row[0]}, .*: {why}"):
        graph.paths([[0, 3, 2, 0], row, row])


@pytest.mark.parametrize("findings", [[0, 1, 1, 0], [[0, 1, 1]], [[0.0, 1, 1, 0]], None])
def test_other_tables_are_refused(findings):
    with pytest.raises(vyre.InputError, match="`findings` holds"):
        Graph([0, 1, 1], [1], backend="reference").paths(findings)


def test_paths_too_long_for_memory_are_refused_before_any_search(monkeypatch):
    graph = Graph.from_edges(range(999), range(1, 1000), 1000, backend="reference")
    target = vyre.get_device("reference").target
    small = replace(target, limits=replace(target.limits, buffer_bytes=1 << 20))
    monkeypatch.setattr(graph._call, "target", small)
    monkeypatch.setattr(graph._call.device, "target", small)
    monkeypatch.setattr(paths.single, "search", None)
    with pytest.raises(vyre.InputError, match="the paths have 300,000 nodes in all"):
        graph.paths([[0, 999, 999, 0]] * 300)
