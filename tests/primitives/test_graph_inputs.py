"""Graphs from users' own data: weights, columns of ids, SciPy, NetworkX and files."""

import datetime
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

import vyre
from vyre.primitives import Graph
from vyre.primitives.files import read_graph

from support import BACKENDS
from support.graphs import random_edges


def edges_of(graph):
    """Each edge in its ids, with its weight if it has one."""
    tails = np.repeat(np.arange(graph.nodes), np.diff(graph.offsets.numpy()))
    ends = (x if graph.ids is None else graph.ids[x] for x in (tails, graph.targets.numpy()))
    weights = [] if graph.weights is None else [graph.weights.numpy()]
    return list(zip(*(x.tolist() for x in (*ends, *weights)), strict=True))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("dtype", "symmetric"), [("f4", False), ("i1", True), ("f8", True)])
def test_lists_keep_the_order_and_the_weights_of_their_edges(dtype, symmetric, backend):
    a, b, nodes = random_edges(0, 70_000, 5000)
    weights = (np.arange(5000) % 100 - 7).astype(dtype)
    wanted = list(zip(a, b, weights, strict=True))
    wanted += [(head, tail, weight) for tail, head, weight in wanted] * symmetric
    wanted.sort(key=lambda edge: edge[0])
    graph = Graph.from_edges(a, b, nodes, symmetric, backend, weights=weights)
    assert graph.weights.dtype == dtype and edges_of(graph) == wanted
    assert edges_of(Graph.from_edges(a, b, nodes, symmetric, backend)) == [x[:2] for x in wanted]


def test_cores_share_the_sorting():
    a, b, nodes = random_edges(1, 5000, 300_000)
    graph = Graph.from_edges(a, b, nodes, backend="cpu")
    assert graph.targets.numpy().tolist() == b[np.argsort(a, kind="stable")].tolist()


def test_weights_of_the_wrong_length_are_refused_by_position():
    with pytest.raises(vyre.InputError, match=r"`edge_a\[1\]` has no partner"):
        Graph.from_edges([0, 1], [1, 0], 2, weights=[0.5])
    with pytest.raises(vyre.InputError, match=r"`weights\[1\]` has no partner"):
        Graph([0, 1, 1], [1], weights=[0.5, 2])


def test_a_sparse_arrays_real_entries_are_its_weights():
    matrix = scipy.sparse.coo_array(np.array([[0, 2.5], [-1, 0]], np.float32))
    assert edges_of(Graph(matrix)) == [(0, 1, 2.5), (1, 0, -1)]
    assert Graph(matrix.astype(bool)).weights is Graph(matrix.astype(complex)).weights is None


DAYS = [datetime.date(2020, 1, day) for day in (9, 2, 5)]
IDS = [["b", "é", "a"], [70, -3, 10**12], [2**64 - 1, 5, 2**63], [0.5, 2.0, -1.0], DAYS]


@pytest.mark.parametrize("ids", IDS, ids=str)
@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        lambda x: pd.Series(x, dtype="category", index=[7, 8, 9]),
        lambda x: pa.chunked_array([(whole := pa.array(pd.Series(x)))[:1], whole[1:]]),
        lambda x: pd.Series(x).to_numpy(),
    ],
)
def test_columns_of_any_ids_are_numbered_in_order_and_mapped_back(form, ids):
    heads = ids[1:] + ids[:1]
    graph = Graph.from_edges(form(ids), form(heads), weights=[1, 2, 3], backend="cpu")
    assert edges_of(graph) == sorted(zip(ids, heads, [1, 2, 3], strict=True))
    assert list(graph.ids) == sorted(ids) and graph.ids[2] == max(ids) and len(graph.ids) == 3
    assert graph.ids.find([max(ids), 12345]).tolist() == [2, -1]
    assert edges_of(pickle.loads(pickle.dumps(graph))) == edges_of(graph)


def test_columns_of_two_types_share_their_ids():
    graph = Graph.from_edges(np.int8([1, -2]), np.array([-2.0, 1.0]))
    assert edges_of(graph) == [(-2, 1), (1, -2)]
    assert edges_of(Graph.from_edges(np.uint64([2**63]), [-1])) == [(2**63, -1)]
    assert edges_of(Graph.from_edges([(0, 1), "x"], ["x", 3])) == [((0, 1), "x"), ("x", 3)]
    assert Graph.from_edges([], []).nodes == 0
    with pytest.raises(IndexError, match="no node 4294967295"):
        graph.ids[graph.bfs_tree(0)[1]]


@pytest.mark.parametrize(
    "column",
    [
        ["a", None],
        ["a", ""],
        [1, float("nan")],
        [(1,), [2]],
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None]),
        pd.Series(["a", None], dtype="category"),
        pd.to_datetime(["2020-01-01", None]),
        pa.array([1, None]),
        np.ma.array([1, 2], mask=[0, 1]),
    ],
    ids=lambda column: type(column).__name__,
)
def test_a_missing_id_is_refused_by_position(column):
    with pytest.raises(vyre.InputError, match=r"`edge_b\[1\]` is .*, which is no id"):
        Graph.from_edges([0, 1], column)


@pytest.mark.parametrize("column", [pd.Series([1, None], dtype="Int64"), pa.array([1, None])])
def test_a_missing_node_number_is_refused_by_position(column):
    with pytest.raises(vyre.InputError, match="the first at position 1"):
        Graph.from_edges([0, 1], column, 2)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("names", ["zyxw", [3, 2, 1, 0], [(0, 1), "b", 2, frozenset()]], ids=str)
def test_a_networkx_graph_keeps_its_nodes_and_its_matrix(kind, names):
    (network := kind()).add_nodes_from(names)
    network.add_weighted_edges_from([(*names[:2], 2.5), (*names[:2], 4), (names[2], names[2], 7)])
    network.add_edge(*names[1:3])
    graph = Graph(network, backend="cpu")
    arrays = graph.weights.numpy(), graph.targets.numpy(), graph.offsets.numpy()
    ours = scipy.sparse.csr_array(arrays, shape=(4, 4)).toarray()
    assert ours.tolist() == nx.to_numpy_array(network, list(graph.ids)).tolist()
    assert Graph(nx.path_graph(3)).weights is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Weight,source,target\n2.5,1,2\n-1e1,2,3\n"),
        ("a.csv", "\ufeffsource;target;weight\r\n1;2;2,5\r\n\r\n2;3; -10\r\n"),
        ("a.txt", "1 2 2.5\n2\t3 -10 # a remark\n"),
        ("a.mtx", "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 2.5\n2 3 -10\n"),
        ("a.gr", "p sp 3 2\na 1 2 2.5\nc a comment\na 2 3 -10\n"),
        ("a.graph", "3 2 1\n2 2.5\n1 2.5 3 -10\n2 -10\n"),
    ],
)
def test_a_file_gives_its_weights(name, text, tmp_path):
    (path := tmp_path / name).write_text(text, "utf-8", newline="")
    wanted = [(1, 2, 2.5), (2, 3, -10)]
    wanted += [(b, a, weight) for a, b, weight in wanted] * name.endswith("graph")
    assert sorted(edges_of(Graph(read_graph(path)))) == sorted(wanted)
    assert read_graph(path, weights=False).weights is None


def test_the_column_of_weights_can_be_named_and_undirected_rows_repeat_theirs(tmp_path):
    (path := tmp_path / "a.csv").write_text("source,target,km,type\na,b,3,Undirected\nb,c,4,x\n")
    assert read_graph(path).weights is None
    assert edges_of(Graph(read_graph(path, weights="km"))) == [
        ("a", "b", 3),
        ("b", "c", 4),
        ("b", "a", 3),
    ]
    with pytest.raises(vyre.InputError, match="no single column is named"):
        read_graph(path, weights="miles")


@pytest.mark.parametrize("cell", ["", "NA", "nan", "1,500", "3 km"])
def test_a_bad_weight_is_refused_at_its_line_when_weights_are_used(cell, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"source;target;weight\n1;2;3\n\n2;3;{cell}\n")
    file = read_graph(path)
    assert file.edges == 2
    with pytest.raises(vyre.InputError, match=r"a.csv:4: .*the weight"):
        Graph(file)
