# mypy: disable-error-code="valid-type, index"
"""Checking, building and transposing compressed sparse rows, on the device.

Both constructions sort the edges by their tails. The sort is stable, so each list keeps the order
in which its edges were given, and the lists of a transpose ascend. It is a radix sort, except on a
CPU: there each core owns a range of nodes, and picks their edges out for a counting sort.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre.common.errors import InputError
from vyre.primitives.arguments import LONGEST, Array, same_length
from vyre.primitives.blocks import scan
from vyre.primitives.calls import Call, Words
from vyre.primitives.elements import U32, Element, element_of
from vyre.primitives.load_balance import tail_of
from vyre.primitives.sorting import sort_arrays
from vyre.primitives.workgroup import stretch, workgroup_reduce
from vyre.runtime.launch.arrays import DeviceArray

_EDGES_A_CORE = 1 << 16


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
def check_ascending(offsets: Words, targets: Words, fault: Words) -> None:
    edge = vyre.u32(vyre.global_id())
    if edge and targets[edge] < targets[edge - 1] and offsets[tail_of(offsets, edge)] != edge:
        vyre.atomic_store(fault, 0, 1)


@vyre.kernel(workgroup=256)
def both_ways(edge_a: Words, edge_b: Words, tails: Words, heads: Words) -> None:
    edge = vyre.global_id()
    tails[edge] = heads[len(edge_a) + edge] = edge_a[edge]
    heads[edge] = tails[len(edge_a) + edge] = edge_b[edge]


@vyre.kernel(workgroup=256)
def list_tails(offsets: Words, tails: Words) -> None:
    tails[vyre.global_id()] = tail_of(offsets, vyre.u32(vyre.global_id()))


@vyre.kernel(workgroup=256)
def count_up(numbers: Words) -> None:
    numbers[vyre.global_id()] = vyre.global_id()


@cache
def _gatherer(element: Element) -> vyre.PythonKernel:
    Items = element.buffer

    @vyre.kernel(workgroup=256)
    def gather(items: Items, order: Words, gathered: Items) -> None:
        """A reversed edge, which is numbered after all the others, has its original's item."""
        gathered[vyre.global_id()] = items[order[vyre.global_id()] % vyre.u32(len(items))]

    return gather


@vyre.kernel(workgroup=256)
def measure_runs(tails: Words, degrees: Words) -> None:
    """The length of each run of sorted tails is its end less its start."""
    edge = vyre.u32(vyre.global_id())
    following = tails[edge + 1] if edge + 1 < len(tails) else len(degrees) - 1
    if following != tails[edge]:
        vyre.atomic_add(degrees, tails[edge], edge + 1)
        vyre.atomic_sub(degrees, following, edge + 1)


@vyre.kernel(workgroup=1)
def count_own_degrees(tails: Words, degrees: Words) -> None:
    first, last, _ = stretch(vyre.global_id(), len(degrees), vyre.workgroup_count())
    for edge in range(len(tails)):
        if first <= (tail := tails[edge]) < last:
            degrees[tail] += 1


@vyre.kernel(workgroup=1)
def place_own_edges(tails: Words, items: Words, offsets: Words, placed: Words) -> None:
    """The offsets start as the ends of the lists, and move down to their starts."""
    first, last, _ = stretch(vyre.global_id(), len(offsets), vyre.workgroup_count())
    for edge in range(len(tails) - 1, -1, -1):
        if first <= (tail := tails[edge]) < last:
            offsets[tail] = place = offsets[tail] - 1
            placed[place] = items[edge]


@vyre.kernel(workgroup=256)
def weigh_directions(offsets: Words, targets: Words, balance: Words) -> None:
    """Add up a hash of each edge, less that of its reverse."""
    edge, excess = vyre.global_id(), vyre.u32(0)
    if edge < len(targets):
        tail, head = tail_of(offsets, edge), targets[edge]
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


def _grouped(call: Call, nodes: int, pair: list[DeviceArray]) -> Csr:
    """The lists of a pair of tails and items, which is taken from its list."""
    degrees, edges = call.zeros(nodes + 1), len(pair[0])
    if call.target.is_cpu:
        cores = min(call.target.multiprocessors, edges // _EDGES_A_CORE + 1)
        call.launch(count_own_degrees, pair[0], degrees, grid=cores)
        csr = Csr(scan(degrees, inclusive=True, pipeline=call.pipeline), call.empty(edges))
        call.launch(place_own_edges, *pair, *csr, grid=cores)
        return csr
    tails, items = sort_arrays(call, pair, places=max(1, ((nodes - 1).bit_length() + 7) // 8))
    call.launch(measure_runs, tails, degrees, threads=edges)
    return Csr(scan(degrees, pipeline=call.pipeline), items)


def _made_by(
    call: Call,
    kernel: vyre.PythonKernel,
    count: int,
    *inputs: DeviceArray,
    dtype: np.dtype[Any] = U32.dtype,
) -> DeviceArray:
    """A new array, of which each thread of the kernel writes one item."""
    made = call.empty(count, dtype)
    call.launch(kernel, *inputs, made, threads=count)
    return made


def _gathered(call: Call, items: DeviceArray, order: DeviceArray) -> DeviceArray:
    bits = element_of(items.dtype).unsigned
    source = call.view(items, bits.dtype)
    moved = _made_by(call, _gatherer(bits), len(order), source, order, dtype=bits.dtype)
    return call.view(moved, items.dtype)


def of_edges(
    call: Call,
    edge_a: Array,
    edge_b: Array,
    nodes: int,
    weights: Array | None,
    *,
    adds_reverses: bool,
) -> tuple[Csr, DeviceArray | None]:
    """The lists, and the weights in their order. A list has its reversed edges last."""
    pair = [call.words("edge_a", edge_a, nodes), call.words("edge_b", edge_b, nodes)]
    same_length(edge_a=pair[0], edge_b=pair[1])
    if weights is not None:
        same_length(edge_a=pair[0], weights=(weights := call.numbers("weights", weights)))
    if (edges := len(pair[0]) << adds_reverses) > LONGEST:
        cause = f"the graph has {edges:,} edges, and at most {LONGEST:,} are allowed"
        raise InputError(cause, code="E-LIMIT", fix="use a part of it.")
    call.check()
    if adds_reverses:
        pair += call.empty(edges), call.empty(edges)
        call.launch(both_ways, *pair, threads=edges // 2)
        del pair[:2]
    if weights is None:
        return _grouped(call, nodes, pair), None
    heads, pair[1] = pair[1], _made_by(call, count_up, edges)
    offsets, order = _grouped(call, nodes, pair)
    return Csr(offsets, _gathered(call, heads, order)), _gathered(call, weights, order)


def transposed(call: Call, csr: Csr) -> Csr:
    return _grouped(
        call, csr.nodes, [csr.targets, _made_by(call, list_tails, csr.edges, csr.offsets)]
    )


def is_ascending(call: Call, csr: Csr) -> bool:
    """Whether each list is sorted."""
    fault = call.zeros(1)
    call.launch(check_ascending, *csr, fault, threads=csr.edges)
    return not fault.read()[0]


def looks_symmetric(call: Call, csr: Csr) -> bool:
    """True if each edge has a reverse of its own; otherwise false, but for one graph in 2^32."""
    balance = call.zeros(1)
    call.launch(weigh_directions, *csr, balance, threads=csr.edges)
    return not balance.read()[0]
