"""Five public graphs in their publishers' formats, through the reader and the command."""

import json

import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

from vyre.primitives import Graph
from vyre.primitives.files import read_graph
from vyre.tools.graph import main

from support import SHARED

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
