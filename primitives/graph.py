"""A graph that stays on a device, and the searches of it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

import vyre
from vyre.backends.ptx.interop import is_on_cuda
from vyre.common.errors import InputError, warn
from vyre.primitives import csr
from vyre.primitives.calls import Array, Call, Words, whole_number
from vyre.primitives.distributed import search as shared
from vyre.primitives.reduction import reduce
from vyre.primitives.search import apart, multiple, single
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.team import Communicator, together

_SINK_LABEL = 2 << 16


@vyre.kernel
def label_sinks(is_sink: vyre.Buffer[vyre.u8], labels: Words) -> None:
    node = vyre.u32(vyre.global_id())
    labels[node] = _SINK_LABEL if is_sink[node] else 0


class Graph:
    """A directed graph in compressed sparse rows, which is checked and uploaded once.

    `offsets` may instead be a square SciPy sparse array, whose stored entries are the edges.
    `symmetric` says that each edge has its reverse, which saves building the transpose.
    Arrays that are on the device already are shared, and must not change afterwards.
    With `comm`, each rank gives a share of the edges, and all ranks make each search together.
    """

    def __init__(
        self,
        offsets: Array,
        targets: Array | None = None,
        symmetric: bool = False,
        backend: str = "auto",
        *,
        pipeline: vyre.Pipeline | None = None,
        comm: Communicator = None,
    ) -> None:
        with together(comm, "making a graph"):
            if targets is None:
                offsets, targets = _rows_of(offsets)
            self._call = Call(backend, pipeline, offsets, targets)
            self._csr = csr.checked(self._call, offsets, targets)
        self._comm, symmetric = comm, symmetric and comm is None  # A share need not be.
        self._is_symmetric = bool(symmetric) and csr.looks_symmetric(self._call, self._csr)
        if symmetric and not self._is_symmetric:
            warn(
                "the graph is said to be symmetric, and some edge has no reverse of its own;"
                " searches follow the edges as they are written",
                code="W-NOT-SYMMETRIC",
                fix="leave `symmetric` out, or add reverses with `Graph.from_edges`.",
            )

    @classmethod
    def from_edges(
        cls,
        edge_a: Array,
        edge_b: Array,
        nodes: int,
        symmetric: bool = False,
        backend: str = "auto",
        *,
        pipeline: vyre.Pipeline | None = None,
        comm: Communicator = None,
    ) -> Graph:
        """The graph of the edges from `edge_a` to `edge_b`, and if `symmetric` their reverses."""
        with together(comm, "making a graph"):
            graph, nodes = cls.__new__(cls), whole_number("nodes", nodes)
            graph._call = Call(backend, pipeline, edge_a, edge_b)
            graph._comm, graph._is_symmetric = comm, bool(symmetric)
            graph._csr = csr.of_edges(graph._call, edge_a, edge_b, nodes, graph._is_symmetric)
            graph._call.device.wait()  # Another stream may be the first to search it.
            return graph

    @property
    def nodes(self) -> int:
        return self._csr.nodes

    @property
    def edges(self) -> int:
        return self._csr.edges

    @cached_property
    def _parents(self) -> csr.Csr | None:
        """The transpose, where pulling can repay it: a short list has little to skip."""
        if self._is_symmetric:
            return self._csr
        if self.edges < 2 * self.nodes:
            return None
        parents = csr.transposed(self._call, self._csr)
        self._call.device.wait()  # A search on another stream may be the next to read it.
        return parents

    @cached_property
    def _parents_in_pieces(self) -> multiple.Parents | None:
        return self._parents and multiple.Parents.cut(self._call, *self._parents)

    def bfs(self, source: int) -> Array:
        """The depth of each node from the source, or `UNREACHED`."""
        with together(self._comm, "a search"):
            call, source = self._call, whole_number("source", source, self.nodes)
            if self._comm is not None:
                return call.result(shared.depths_from(self._comm, call, self._csr, source))
            return call.result(single.depths_from(call, self._csr, self._parents, source))

    def multi_source_bfs(self, labels: Array, sources: Array, max_depth: int) -> Array:
        """Rows of (start, sink, depth, source index), in any order, at depths 1 to `max_depth` − 1.

        `labels` is a mask of bools that is true at the sinks, or integers, of which a sink's has
        2 or 3 in bits 16 to 23. The depth is that of a shortest path.
        """
        with together(self._comm, "a search for sinks"):
            call, nodes = self._call.again(labels, sources), self.nodes
            deepest = min(whole_number("max_depth", max_depth, 1 << 64) - 1, nodes)
            words, starts = _as_labels(call, labels), call.words("sources", sources, nodes)
            if len(words) != nodes:
                cause = f"`labels` has {len(words):,} items, and the graph has {nodes:,} nodes"
                raise InputError(cause, code="E-LENGTH", fix="pass one label for each node.")
            if self._comm is not None:
                table = shared.findings(self._comm, call, self._csr, words, starts, deepest)
            elif deepest < 1 or not len(starts) or not self.edges:
                call.check()
                table = call.empty(0)
            else:
                table = self._findings(call, words, starts, deepest)
            # Such labels mark no sink, so a search that found one is spared the test.
            if not len(table) and reduce(words, "max", pipeline=call.pipeline) == 1:
                raise _mask_of_integers(labels)
            return call.result(table, (len(table) // 4, 4))

    def _findings(
        self, call: Call, labels: DeviceArray, sources: DeviceArray, deepest: int
    ) -> DeviceArray:
        search = labels, sources, deepest
        if (table := apart.findings(call, self._csr, self._parents, *search)) is not None:
            return table
        return multiple.findings(call, self._csr, self._parents_in_pieces, *search)

    def __repr__(self) -> str:
        return f"<Graph of {self.nodes:,} nodes and {self.edges:,} edges on {self._call.backend}>"


def _as_labels(call: Call, labels: Array) -> DeviceArray:
    """A label for each node, from labels or from a mask of the sinks."""
    if not isinstance(getattr(labels, "dtype", None), np.dtype):
        labels = call.flat("labels", labels)
    if labels.dtype != np.bool_:
        return call.words("labels", labels)
    is_sink = call.flags("labels", labels)
    words = call.empty(len(is_sink))
    call.launch(label_sinks, is_sink, words, threads=len(words))
    return words


def _mask_of_integers(labels: Array) -> InputError:
    is_cuda_array = is_on_cuda(labels) and not isinstance(labels, DeviceArray)
    mask = f"{'cupy' if is_cuda_array else 'np'}.asarray(labels) == 1"
    return InputError(
        "`labels` holds only 0 and 1, and an integer label marks a sink by 2 or 3 in bits 16 to 23",
        code="E-ARGUMENT",
        fix=f"if the ones are the sinks, pass a mask of bools: `{mask}`.",
    )


def _rows_of(matrix: Array) -> tuple[Array, Array]:
    if not hasattr(matrix, "tocsr"):
        cause = f"`targets` is missing, and a {type(matrix).__name__} is not a sparse array"
        fix = "pass offsets and targets, or one SciPy sparse array."
        raise InputError(cause, code="E-ARGUMENT", fix=fix)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        cause = f"the sparse array has the shape {matrix.shape}"
        raise InputError(cause, code="E-ARGUMENT", fix="pass a square one, with a row a node.")
    rows = matrix.tocsr()
    return rows.indptr, rows.indices[: rows.nnz]


def bfs(
    offsets: Array,
    targets: Array,
    source: int,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
    comm: Communicator = None,
) -> Array:
    """As `Graph.bfs`. One search would not repay a transpose, so it only follows edges forward."""
    with together(comm, "a search"):
        call = Call(backend, pipeline, offsets, targets)
        graph = csr.checked(call, offsets, targets)
        source = whole_number("source", source, graph.nodes)
        if comm is not None:
            return call.result(shared.depths_from(comm, call, graph, source))
        return call.result(single.depths_from(call, graph, None, source))


def multi_source_bfs(
    offsets: Array,
    targets: Array,
    labels: Array,
    sources: Array,
    max_depth: int,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
    comm: Communicator = None,
) -> Array:
    """As `Graph.multi_source_bfs`."""
    with together(comm, "a search for sinks"):
        backend = Call(backend, pipeline, offsets, targets, labels, sources).backend
        graph = Graph(offsets, targets, backend=backend, pipeline=pipeline, comm=comm)
        return graph.multi_source_bfs(labels, sources, max_depth)
