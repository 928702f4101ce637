"""Five public graphs in their publishers' formats, through the reader and the command."""

import json

import numpy as np
import pytest
from scipy.io import mmread
from scipy.sparse import coo_array, csgraph, csr_array

from vyre.primitives import DisjointSet, Graph
from vyre.primitives.files import read_graph
from vyre.tools.graph import main

from support import SHARED
from support.graphs import check_paths, least_parents, matrix_of, scipy_components, scipy_depths

BACKENDS = ["reference", "cpu", "wgsl", "spirv", pytest.param("cuda", marks=pytest.mark.gpu)]
GRAPHS = {
    "ca-GrQc.txt": {"nodes": 5242, "edges": 28980, "components": 355, "largest": 4158},
    "wiki-Vote.txt.gz": {"nodes": 7115, "edges": 103689, "components": 24, "largest": 7066},
    "netscience.mtx": {"nodes": 1589, "edges": 2742, "components": 396, "largest": 379},
    "rome99.gr": {"nodes": 3353, "edges": 8870, "components": 1, "largest": 3353},
    "ENGB_edges.csv": {"nodes": 7126, "edges": 35324, "components": 1, "largest": 7126},
}


def figures(capsys, command, name, backend, *flags):
    args = [command, str(SHARED / "graphs" / name), "--backend", backend, "--json", *flags]
    assert main(args) == 0
    out, err = capsys.readouterr()
    assert "W-GRAPH" not in err
    return json.loads(out)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", GRAPHS)
def test_components_give_the_published_figures(capsys, name, backend):
    expected = GRAPHS[name] | {"backend": backend}
    assert expected.items() <= figures(capsys, "components", name, backend).items()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", GRAPHS)
def test_depths_equal_scipys(capsys, tmp_path, name, backend):
    graph = read_graph(SHARED / "graphs" / name)
    assert graph.symmetric == (name == "netscience.mtx")
    ids = graph.ids.ids_of(np.arange(graph.nodes)).to_pylist()
    source = int(np.bincount(graph.edge_a).argmax())
    edges = np.ones(len(graph.edge_a)), (graph.edge_a, graph.edge_b)
    matrix = coo_array(edges, shape=(graph.nodes,) * 2).tocsr()
    depths = csgraph.dijkstra(matrix, not graph.symmetric, source, unweighted=True)
    output = tmp_path / "depths.npy"
    figures(capsys, "bfs", name, backend, "--source", str(ids[source]), "--output", str(output))
    expected = {ids[node]: depths[node] for node in np.flatnonzero(np.isfinite(depths))}
    assert dict(np.load(output).tolist()) == expected


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", GRAPHS)
def test_findings_equal_scipys(name, backend):
    file = read_graph(SHARED / "graphs" / name)
    sources, sinks = np.arange(0, file.nodes, 47), np.arange(0, file.nodes, 5)
    labels = np.isin(np.arange(file.nodes), sinks) * (2 << 16)
    graph = Graph.from_edges(file.edge_a, file.edge_b, file.nodes, file.symmetric, backend)
    edges = np.ones(len(file.edge_a)), (file.edge_a, file.edge_b)
    matrix = coo_array(edges, shape=(file.nodes,) * 2).tocsr()
    depths = csgraph.dijkstra(matrix, not file.symmetric, sources, unweighted=True)[:, sinks]
    index, sink = np.nonzero((depths > 0) & (depths < 20))
    expected = np.stack([sources[index], sinks[sink], depths[index, sink], index], 1)
    found = graph.multi_source_bfs(labels, sources, 20)
    assert sorted(found.tolist()) == sorted(expected.tolist())
    some = found[found[:, 3] < 8]
    check_paths(matrix + matrix.T if file.symmetric else matrix, some, *graph.paths(some))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", GRAPHS)
def test_trees_components_and_sets_equal_scipys(name, backend):
    file = read_graph(SHARED / "graphs" / name)
    graph, matrix = Graph(file, backend=backend), matrix_of(file.edge_a, file.edge_b, file.nodes)
    matrix, sources = matrix + matrix.T if file.symmetric else matrix, file.edge_a[::4000]
    depths, parents = graph.bfs_tree(sources)
    assert depths.tolist() == scipy_depths(matrix, sources, nearest=True).tolist()
    assert parents.tolist() == least_parents(matrix, depths).tolist()
    sets, least = DisjointSet(file.nodes, backend=backend), scipy_components(matrix).tolist()
    for k in range(3):
        sets.merge(file.edge_a[k::3], file.edge_b[k::3])
    both_ways = Graph.from_edges(file.edge_a, file.edge_b, file.nodes, True, backend)
    assert sets.find(range(file.nodes)).tolist() == least
    assert graph.components().tolist() == both_ways.components().tolist() == least


def test_weights_equal_scipys():
    graph = Graph(read_graph(path := SHARED / "graphs" / "netscience.mtx"), backend="cpu")
    ours = csr_array((graph.weights.numpy(), graph.targets.numpy(), graph.offsets.numpy()))
    assert (ours != csr_array(mmread(path))).nnz == 0
    arcs = (line.split() for line in (SHARED / "graphs" / "rome99.gr").read_text().splitlines())
    lengths = [int(cells[3]) for cells in arcs if cells[:1] == ["a"]]
    assert read_graph(SHARED / "graphs" / "rome99.gr").weights.tolist() == lengths
