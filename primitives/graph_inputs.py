"""Other libraries' graphs and columns, as the arrays that a `Graph` is built from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vyre.backends.ptx.interop import is_on_cuda, is_tensor
from vyre.common.errors import InputError
from vyre.primitives.arguments import Array, on_host
from vyre.primitives.elements import is_element
from vyre.runtime.launch.arrays import DeviceArray

if TYPE_CHECKING:
    from vyre.primitives.files import IdTable


class Edges(NamedTuple):
    edge_a: Array
    edge_b: Array
    nodes: int
    adds_reverses: bool
    weights: Array | None = None
    ids: IdTable | None = None
    has_reverses: bool = False


def of_columns(edge_a: Array, edge_b: Array, adds_reverses: bool, weights: Array | None) -> Edges:
    """Edges between any ids, which are numbered as those of a file are."""
    from vyre.primitives.files.ids import number_columns

    columns = {
        name: on_host(name, x) if isinstance(x, DeviceArray) or is_on_cuda(x) or is_tensor(x) else x
        for name, x in (("edge_a", edge_a), ("edge_b", edge_b))
    }
    ids, (a, b) = number_columns(**columns)
    return Edges(a, b, ids.nodes, adds_reverses, weights, ids)


def edges_of(graph: Any, symmetric: bool, weights: Array | None) -> Edges | None:
    """The edges of a graph file, or of a NetworkX graph. Given weights replace their own."""
    if hasattr(graph, "edge_a") and hasattr(graph, "ids"):
        weights = graph.weights if weights is None else weights
        ends = graph.edge_a, graph.edge_b, graph.nodes
        return Edges(*ends, graph.symmetric, weights, graph.ids, symmetric)
    if hasattr(graph, "is_directed") and hasattr(graph, "adjacency"):
        return _of_networkx(graph, symmetric, weights)
    return None


def _of_networkx(graph: Any, symmetric: bool, weights: Array | None) -> Edges:
    """As in NetworkX, an edge with no weight has weight 1, and a self-loop is in its list once."""
    from vyre.primitives.files.ids import number_columns

    if weights is not None:
        cause, fix = "a NetworkX graph has its own weights", "set its edges' attribute `weight`."
        raise InputError(cause, code="E-ARGUMENT", fix=fix)
    ids, (numbers,) = number_columns(nodes=np.fromiter(graph, object, len(graph)))
    number, listed = dict(zip(graph, numbers.tolist(), strict=True)), [*graph.edges(data="weight")]
    if not graph.is_directed():
        listed += [(head, tail, weight) for tail, head, weight in listed if head != tail]
    a, b = (np.array([number[edge[end]] for edge in listed], np.uint32) for end in (0, 1))
    if any(weight is not None for _, _, weight in listed):
        weights = [1 if weight is None else weight for _, _, weight in listed]
    return Edges(a, b, len(graph), False, weights, ids, symmetric or not graph.is_directed())


def rows_of(matrix: Array) -> tuple[Array, Array, Array | None]:
    """The offsets and targets of a sparse array, and its entries if they are real numbers."""
    if not hasattr(matrix, "tocsr"):
        cause = f"`targets` is missing, and a {type(matrix).__name__} is not a graph"
        fix = "pass offsets and targets, a SciPy sparse array, a NetworkX graph or a graph file."
        raise InputError(cause, code="E-ARGUMENT", fix=fix)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        cause = f"the sparse array has the shape {matrix.shape}"
        raise InputError(cause, code="E-ARGUMENT", fix="pass a square one, with a row a node.")
    rows = matrix.tocsr()
    entries = rows.data[: rows.nnz] if is_element(rows.dtype) else None
    return rows.indptr, rows.indices[: rows.nnz], entries
