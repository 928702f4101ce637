"""Disjoint sets that stay on a device, and grow by batches of edges."""

from __future__ import annotations

import vyre
from vyre.primitives import forest
from vyre.primitives.arguments import Array, is_one_number, same_length, whole_number
from vyre.primitives.calls import Call, Words
from vyre.primitives.csr import count_up
from vyre.primitives.forest import THREADS
from vyre.runtime.launch.arrays import DeviceArray


@vyre.kernel(workgroup=THREADS)
def find_roots(parent: Words, nodes: Words, roots: Words) -> None:
    roots[vyre.global_id()] = forest.find(parent, nodes[vyre.global_id()])


@vyre.kernel(workgroup=THREADS)
def unite_roots(parent: Words, roots_a: Words, roots_b: Words) -> None:
    forest.link(parent, roots_a[vyre.global_id()], roots_b[vyre.global_id()])


@vyre.kernel(workgroup=THREADS)
def flatten_roots(parent: Words, roots_a: Words, roots_b: Words) -> None:
    """Only the batch's old roots have new parents, so no batch leaves a long path behind."""
    forest.jump_to_roots(parent, [roots_a[vyre.global_id()], roots_b[vyre.global_id()]])


class DisjointSet:
    """A partition of the nodes 0 to `nodes` − 1, in which each is alone at first.

    A call costs what its own arrays cost, however many nodes there are.
    """

    def __init__(
        self, nodes: int, *, backend: str = "auto", pipeline: vyre.Pipeline | None = None
    ) -> None:
        self._call, self.nodes = Call(backend, pipeline), whole_number("nodes", nodes)
        self._parent = self._call.empty(self.nodes)
        self._call.launch(count_up, self._parent, threads=self.nodes)
        self._call.device.wait()  # Another stream may be the first to use it.

    def _roots(self, call: Call, nodes: DeviceArray) -> DeviceArray:
        roots = call.empty(len(nodes))
        call.launch_with_retry(find_roots, self._parent, nodes, roots, threads=len(nodes))
        return roots

    def merge(self, edge_a: Array, edge_b: Array) -> None:
        """Unite the sets of the two ends of each edge. A refused call changes nothing."""
        call = self._call.again(edge_a, edge_b)
        a, b = call.words("edge_a", edge_a, self.nodes), call.words("edge_b", edge_b, self.nodes)
        same_length(edge_a=a, edge_b=b)
        roots = self._roots(call, a), self._roots(call, b)
        call.check()
        for kernel in (unite_roots, flatten_roots):
            call.launch_with_retry(kernel, self._parent, *roots, threads=len(a))

    def find(self, nodes: Array) -> Array:
        """The least node of the set of each of these nodes. For one node, an `int`."""
        if is_one_number(nodes):
            return int(self.find([whole_number("nodes", nodes, self.nodes)])[0])
        call = self._call.again(nodes)
        roots = self._roots(call, call.words("nodes", nodes, self.nodes))
        call.check()
        return call.result(roots)

    def __repr__(self) -> str:
        return f"<DisjointSet of {self.nodes:,} nodes on {self._call.backend}>"
