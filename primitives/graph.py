"""A graph that stays on a device, and the searches of it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

import vyre
from vyre.backends.ptx.interop import is_on_cuda
from vyre.common.errors import InputError, warn
from vyre.primitives import csr, csr_components, graph_inputs
from vyre.primitives.arguments import Array, is_one_number, same_length, whole_number
from vyre.primitives.calls import Call, Words
from vyre.primitives.distributed import search as shared
from vyre.primitives.distributed.components import merge_labels
from vyre.primitives.graph_inputs import Edges
from vyre.primitives.reduction import reduce
from vyre.primitives.search import multiple, per_source, single
from vyre.primitives.search.paths import paths
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.team import Communicator, together

if TYPE_CHECKING:
    from vyre.primitives.files import IdTable

_SINK_LABEL = 2 << 16


@vyre.kernel
def label_sinks(is_sink: vyre.Buffer[vyre.u8], labels: Words) -> None:
    node = vyre.u32(vyre.global_id())
    labels[node] = _SINK_LABEL if is_sink[node] else 0


class Graph:
    """A directed graph in compressed sparse rows, which is checked and uploaded once.

    `offsets` may instead be a whole graph: a square SciPy sparse array, a NetworkX graph, or what
    `read_graph` gives. `symmetric` says that each edge has its reverse, which saves a transpose.
    Arrays that are on the device already are shared, and must not change afterwards.
    With `comm`, each rank gives a share of the edges, and all ranks make each call together.
    """

    weights: DeviceArray | None = None
    """The weight of each of `targets`, in the type that it was given in."""
    ids: IdTable | None = None
    """The id of each node, unless the graph was given by node numbers."""

    def __init__(
        self,
        offsets: Array,
        targets: Array | None = None,
        symmetric: bool = False,
        backend: str = "auto",
        *,
        weights: Array | None = None,
        pipeline: vyre.Pipeline | None = None,
        comm: Communicator = None,
    ) -> None:
        with together(comm, "making a graph"):
            if targets is None and (edges := graph_inputs.edges_of(offsets, symmetric, weights)):
                if not hasattr(offsets, "edge_a"):
                    _refuse_ranks(comm, "a `Graph` of a NetworkX graph")
                self._build(Call(backend, pipeline), edges, comm)
                return
            if targets is None:
                offsets, targets, entries = graph_inputs.rows_of(offsets)
                weights = entries if weights is None else weights
            self._call, self._comm = Call(backend, pipeline, offsets, targets), comm
            self._csr = csr.checked(self._call, offsets, targets)
            if weights is not None:
                self.weights = self._call.numbers("weights", weights)
                same_length(targets=self.targets, weights=self.weights)
        self._is_symmetric = self._confirmed(symmetric)

    @classmethod
    def from_edges(
        cls,
        edge_a: Array,
        edge_b: Array,
        nodes: int | None = None,
        symmetric: bool = False,
        backend: str = "auto",
        *,
        weights: Array | None = None,
        pipeline: vyre.Pipeline | None = None,
        comm: Communicator = None,
    ) -> Graph:
        """The graph of the edges from `edge_a` to `edge_b`, and if `symmetric` their reverses.

        Without `nodes`, the ends are ids of any kind, which `ids` maps to node numbers and back.
        """
        with together(comm, "making a graph"):
            graph, call = cls.__new__(cls), Call(backend, pipeline, edge_a, edge_b)
            if nodes is None:
                _refuse_ranks(comm, "`Graph.from_edges` without `nodes`")
                edges = graph_inputs.of_columns(edge_a, edge_b, bool(symmetric), weights)
            else:
                edges = Edges(
                    edge_a, edge_b, whole_number("nodes", nodes), bool(symmetric), weights
                )
            graph._build(call, edges, comm)
            return graph

    def _build(self, call: Call, edges: Edges, comm: Communicator) -> None:
        self._call, self._comm, self.ids = call, comm, edges.ids
        self._csr, self.weights = csr.of_edges(
            call, *edges[:3], edges.weights, adds_reverses=edges.adds_reverses
        )
        self._is_symmetric = edges.adds_reverses or self._confirmed(edges.has_reverses)
        call.device.wait()  # Another stream may be the first to search it.

    def _confirmed(self, is_said_to_be_symmetric: bool) -> bool:
        if not is_said_to_be_symmetric or self._comm is not None:  # A share need not be.
            return False
        if not (is_symmetric := csr.looks_symmetric(self._call, self._csr)):
            warn(
                "the graph is said to be symmetric, and some edge has no reverse of its own;"
                " searches follow the edges as they are written",
                code="W-NOT-SYMMETRIC",
                fix="leave `symmetric` out, or add reverses with `Graph.from_edges`.",
            )
        return is_symmetric

    @property
    def offsets(self) -> DeviceArray:
        """The edges of node v are `offsets[v]` to `offsets[v + 1]` − 1. Only read them."""
        return self._csr.offsets

    @property
    def targets(self) -> DeviceArray:
        """The node that each edge leads to. Only read them."""
        return self._csr.targets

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
        return self._transposed() if self.edges >= 2 * self.nodes else None

    @cached_property
    def _ascending_parents(self) -> csr.Csr | None:
        if self._parents is self._csr and not csr.is_ascending(self._call, self._csr):
            return self._transposed()
        return self._parents

    def _transposed(self) -> csr.Csr:
        parents = csr.transposed(self._call, self._csr)
        self._call.device.wait()  # A search on another stream may be the next to read it.
        return parents

    @cached_property
    def _parents_in_pieces(self) -> multiple.Parents | None:
        return self._parents and multiple.Parents.cut(self._call, *self._parents)

    def components(self) -> Array:
        """For each node, the least node of its component. Edges have no direction."""
        with together(self._comm, "components"):
            labels = csr_components.labels(self._call, self._csr, self._is_symmetric)
            if self._comm is not None:
                merge_labels(self._comm, self._call, labels)
            return self._call.result(labels)

    def bfs(self, source: int | Array) -> Array:
        """The depth of each node from a source, or from the nearest of several; or `UNREACHED`."""
        with together(self._comm, "a search"):
            call, start = _with_source(self._call, source, self.nodes)
            if self._comm is not None:
                return call.result(shared.depths_from(self._comm, call, self._csr, start))
            return call.result(single.search(call, self._csr, self._parents, start)[0])

    def bfs_tree(self, source: int | Array) -> tuple[Array, Array]:
        """The depths, and each node's least parent on a shortest path; or `UNREACHED` for none."""
        _refuse_ranks(self._comm, "`bfs_tree`")
        call, start = _with_source(self._call, source, self.nodes)
        depths, tree = single.search(call, self._csr, self._ascending_parents, start, has_tree=True)
        return call.result(depths), call.result(tree)

    def paths(self, findings: Array) -> tuple[Array, Array]:
        """Offsets and nodes: `nodes[offsets[r] : offsets[r + 1]]` is the path of `findings[r]`.

        It leads from the row's start to its sink, along the parents that `bfs_tree` gives.
        """
        _refuse_ranks(self._comm, "`paths`")
        call = self._call.again(findings)
        offsets, nodes = paths(call, self._csr, self._ascending_parents, findings)
        return call.result(offsets), call.result(nodes)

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
        if (table := per_source.findings(call, self._csr, self._parents, *search)) is not None:
            return table
        return multiple.findings(call, self._csr, self._parents_in_pieces, *search)

    def __repr__(self) -> str:
        return f"<Graph of {self.nodes:,} nodes and {self.edges:,} edges on {self._call.backend}>"


def _refuse_ranks(comm: Communicator, what: str) -> None:
    if comm is not None:
        fix = "leave `comm` out, and give one rank all the edges."
        raise InputError(f"{what} does not work with `comm`", code="E-OPTION", fix=fix)


def _with_source(call: Call, source: int | Array, nodes: int) -> tuple[Call, int | DeviceArray]:
    if is_one_number(source):
        return call, whole_number("source", source, nodes)
    call = call.again(source)
    sources = call.words("source", source, nodes)
    call.check()
    return call, sources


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


def bfs(
    offsets: Array,
    targets: Array,
    source: int | Array,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
    comm: Communicator = None,
) -> Array:
    """As `Graph.bfs`. One search would not repay a transpose, so it only follows edges forward."""
    with together(comm, "a search"):
        call = Call(backend, pipeline, offsets, targets)
        graph = csr.checked(call, offsets, targets)
        call, start = _with_source(call, source, graph.nodes)
        if comm is not None:
            return call.result(shared.depths_from(comm, call, graph, start))
        return call.result(single.search(call, graph, None, start)[0])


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
