"""Checking, building and transposing compressed sparse rows, on the device.

Both constructions are a counting sort. The running sums of the degrees are the ends of the lists,
and each edge takes its place by moving its list's end down, which leaves the starts.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre.common.errors import InputError
from vyre.primitives.blocks import scan
from vyre.primitives.calls import LONGEST, Array, Call, Words, same_length
from vyre.primitives.workgroup import workgroup_reduce
from vyre.runtime.launch.arrays import DeviceArray


class Csr(NamedTuple):
    """The edges of node v lead to `targets[offsets[v] : offsets[v + 1]]`."""

    offsets: DeviceArray
    targets: DeviceArray

    @property
    def nodes(self) -> int:
        return len(self.offsets) - 1

    @property
    def edges(self) -> int:
        return len(self.targets)


def _tail(offsets: Words, edge: int) -> int:
    """The node whose list holds an edge."""
    low, high = vyre.u32(0), vyre.u32(len(offsets)) - 1
    while high - low > 1:
        middle = low + (high - low) // 2
        low, high = (middle, high) if offsets[middle] <= edge else (low, middle)
    return low


def _place(offsets: Words, targets: Words, tail: int, head: int) -> None:
    targets[vyre.atomic_sub(offsets, tail, 1) - 1] = head


def _hash(tail: int, head: int) -> int:
    for word in (head, 0, 0):
        tail = (tail ^ tail >> 15) * 0x85EBCA6B + word
    return tail


@vyre.kernel(workgroup=256)
def check_offsets(offsets: Words, edges: vyre.u32, fault: Words) -> None:
    node = vyre.global_id()
    if node < len(offsets):
        is_last = node == len(offsets) - 1
        is_wrong = offsets[node] != edges if is_last else offsets[node] > offsets[node + 1]
        if is_wrong or offsets[0] != 0:
            vyre.atomic_store(fault, 0, 1)


@vyre.kernel(workgroup=256)
def count_degrees(tails: Words, degrees: Words) -> None:
    if vyre.global_id() < len(tails):
        vyre.atomic_add(degrees, tails[vyre.global_id()], 1)


@vyre.kernel(workgroup=256)
def place_edges(tails: Words, heads: Words, offsets: Words, targets: Words) -> None:
    edge = vyre.global_id()
    if edge < len(tails):
        _place(offsets, targets, tails[edge], heads[edge])


@vyre.kernel(workgroup=256)
def place_reversed(old_offsets: Words, old_targets: Words, offsets: Words, targets: Words) -> None:
    edge = vyre.global_id()
    if edge < len(targets):
        _place(offsets, targets, old_targets[edge], _tail(old_offsets, edge))


@vyre.kernel(workgroup=256)
def weigh_directions(offsets: Words, targets: Words, balance: Words) -> None:
    """Add up a hash of each edge, less that of its reverse."""
    edge, excess = vyre.global_id(), vyre.u32(0)
    if edge < len(targets):
        tail, head = _tail(offsets, edge), targets[edge]
        excess = _hash(tail, head) - _hash(head, tail)
    excess = workgroup_reduce(excess)
    if vyre.local_id() == 0:
        vyre.atomic_add(balance, 0, excess)


def _check_offsets(offsets: NDArray[Any], edges: int) -> None:
    last = len(offsets) - 1
    if offsets[0] != 0:
        cause = f"`offsets[0]` is {offsets[0]}, and not 0"
    elif len(falls := np.flatnonzero(offsets[1:] < offsets[:-1])):
        at = falls[0] + 1
        cause = (
            f"`offsets[{at}]` is {offsets[at]}, which is less than the {offsets[at - 1]} before it"
        )
    elif offsets[last] != edges:
        cause = f"`offsets[{last}]` is {offsets[last]}, and `targets` has {edges:,} items"
    else:
        return
    fix = "pass offsets that start at 0, never decrease, and end at the number of targets."
    raise InputError(cause, code="E-OFFSETS", fix=fix)


def checked(call: Call, offsets: Array, targets: Array) -> Csr:
    starts = call.words("offsets", offsets)
    if not len(starts):
        fix = "pass one more offset than there are nodes; a graph with none has the offsets [0]."
        raise InputError("`offsets` is empty", code="E-OFFSETS", fix=fix)
    csr = Csr(starts, call.words("targets", targets, len(starts) - 1))
    if isinstance(offsets, np.ndarray | list | tuple):
        _check_offsets(np.asarray(offsets), csr.edges)
    else:
        fault = call.zeros(1)
        call.launch(check_offsets, starts, csr.edges, fault, threads=len(starts))
        if fault.read()[0]:
            _check_offsets(starts.numpy(), csr.edges)
    call.check()
    return csr


def _unfilled(call: Call, nodes: int, tails: list[DeviceArray]) -> Csr:
    """Lists whose offsets are still their ends."""
    edges = sum(map(len, tails))
    if edges > LONGEST:
        cause = f"the graph has {edges:,} edges, and at most {LONGEST:,} are allowed"
        raise InputError(cause, code="E-LIMIT", fix="use a part of it.")
    degrees = call.zeros(nodes + 1)
    for some in tails:
        call.launch(count_degrees, some, degrees, threads=len(some))
    return Csr(scan(degrees, inclusive=True, pipeline=call.pipeline), call.empty(edges))


def of_edges(call: Call, edge_a: Array, edge_b: Array, nodes: int, both_ways: bool) -> Csr:
    a, b = call.words("edge_a", edge_a, nodes), call.words("edge_b", edge_b, nodes)
    same_length(edge_a=a, edge_b=b)
    call.check()
    ways = [(a, b), (b, a)] if both_ways else [(a, b)]
    csr = _unfilled(call, nodes, [tails for tails, _ in ways])
    for tails, heads in ways:
        call.launch(place_edges, tails, heads, *csr, threads=len(tails))
    return csr


def transposed(call: Call, csr: Csr) -> Csr:
    reverse = _unfilled(call, csr.nodes, [csr.targets])
    call.launch(place_reversed, *csr, *reverse, threads=csr.edges)
    return reverse


def looks_symmetric(call: Call, csr: Csr) -> bool:
    """True if each edge has a reverse of its own; otherwise false, but for one graph in 2^32."""
    balance = call.zeros(1)
    call.launch(weigh_directions, *csr, balance, threads=csr.edges)
    return not balance.read()[0]
