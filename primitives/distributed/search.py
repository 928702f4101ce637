"""Breadth-first search over edges that are shared among ranks, a level at a time.

Every rank holds the same frontier and the same bitmap `seen`, and follows only its own edges:

1. `follow_share` takes an edge a thread, and sets the bits of unseen targets in the bitmap `fresh`.
2. The ranks merge those: a few words as pairs (index, word), and many in an all-reduce by `or`.
3. `settle_level` moves the fresh bits to `seen`, and makes the next frontier of them.

A search from one source has a bit for each node. One from many has `width` words for each node,
with a bit for each source, and takes its sources `32 * width` at a time.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre.primitives.arguments import LONGEST
from vyre.primitives.blocks import scan
from vyre.primitives.calls import UNREACHED, Call, Words
from vyre.primitives.csr import Csr
from vyre.primitives.distributed.link import Link
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.team import Communicator, fingerprint

_ONE_BIT = 0
"""The `width` of a search from one source."""
_TOUCHED, _FRONTIER = range(2)
"""The words of `counts`."""
_BATCH_WORDS = 1 << 22
"""A small graph takes more sources at a time, up to a bitmap of this size."""
_SMALLEST_CHUNK = 1 << 16
"""A larger frontier is followed in up to 16 chunks, so that its degrees take little memory."""


def _post(fresh: Words, touched: Words, counts: Words, word: int, bits: int) -> None:
    """Set bits in `fresh`. The first thread to set a bit of a word lists it in `touched`."""
    if bits & ~vyre.atomic_load(fresh, word) and vyre.atomic_or(fresh, word, bits) == 0:
        touched[vyre.atomic_add(counts, _TOUCHED, 1)] = word


def _node_of(slot: int, width: int) -> int:
    return slot // max(width, 1)


@vyre.kernel
def list_degrees(
    offsets: Words, slots: Words, first: vyre.u32, width: vyre.u32, degrees: Words
) -> None:
    node = _node_of(slots[first + vyre.global_id()], width)
    degrees[vyre.global_id()] = offsets[node + 1] - offsets[node]


@vyre.kernel
def follow_share(
    offsets: Words,
    targets: Words,
    slots: Words,
    masks: Words,
    first: vyre.u32,
    ends: Words,
    width: vyre.u32,
    seen: Words,
    fresh: Words,
    touched: Words,
    counts: Words,
) -> None:
    """A thread finds its edge in `ends`, the running sum of degrees from the slot `first` on."""
    i, low, high = vyre.u32(vyre.global_id()), vyre.u32(0), vyre.u32(len(ends)) - 1
    if i < ends[high]:
        while low < high:
            middle = low + (high - low) // 2
            low, high = (low, middle) if i < ends[middle] else (middle + 1, high)
        slot = slots[first + low]
        target = targets[offsets[_node_of(slot, width) + 1] - (ends[low] - i)]
        word, bits = target // 32, vyre.u32(1) << target % 32
        if width != _ONE_BIT:
            word, bits = target * width + slot % width, masks[first + low]
        _post(fresh, touched, counts, word, bits & ~seen[word])


@vyre.kernel
def pair_news(fresh: Words, touched: Words, pairs: Words) -> None:
    i = vyre.global_id()
    if i < len(pairs) // 2:
        pairs[2 * i], pairs[2 * i + 1] = touched[i], fresh[touched[i]]


@vyre.kernel
def post_news(news: Words, are_pairs: bool, fresh: Words, touched: Words, counts: Words) -> None:
    i = vyre.u32(vyre.global_id())
    if i < (len(news) // 2 if are_pairs else len(news)):
        word, bits = (news[2 * i], news[2 * i + 1]) if are_pairs else (i, news[i])
        _post(fresh, touched, counts, word, bits)


@vyre.kernel
def settle_level(
    width: vyre.u32,
    seen: Words,
    fresh: Words,
    touched: Words,
    counts: Words,
    slots: Words,
    masks: Words,
) -> None:
    """A slot of the frontier is a node, or with many sources a word, whose bits are its mask."""
    if vyre.global_id() < vyre.atomic_load(counts, _TOUCHED):
        word = touched[vyre.global_id()]
        bits, fresh[word] = fresh[word], 0
        seen[word] |= bits
        at = vyre.atomic_add(counts, _FRONTIER, vyre.popcount(bits) if width == _ONE_BIT else 1)
        if width == _ONE_BIT:
            while bits:
                slots[at] = 32 * word + vyre.ctz(bits)
                at, bits = at + 1, bits & (bits - 1)
        else:
            slots[at], masks[at] = word, bits


@vyre.kernel
def record_depths(slots: Words, depth: vyre.u32, depths: Words) -> None:
    if vyre.global_id() < len(slots):
        depths[slots[vyre.global_id()]] = depth


@vyre.kernel
def record_sinks(
    slots: Words,
    masks: Words,
    width: vyre.u32,
    labels: Words,
    sources: Words,
    first: vyre.u32,
    depth: vyre.u32,
    rows: Words,
    count: Words,
) -> None:
    """Count the frontier's findings, and write as many as there is room for."""
    i = vyre.global_id()
    node, part = divmod(slots[i], width)
    if i < len(slots) and (labels[node] >> 16) & 0xFF in (2, 3):
        bits = masks[i]
        at = vyre.atomic_add(count, 0, vyre.popcount(bits))
        while bits and at < len(rows) // 4:
            index = first + 32 * part + vyre.ctz(bits)
            for column, value in enumerate((sources[index], node, depth, index)):
                rows[4 * at + column] = value
            at, bits = at + 1, bits & (bits - 1)


class _Search:
    """The working arrays of searches of one width."""

    def __init__(self, link: Link, share: Csr, width: int) -> None:
        self.link, (self.offsets, self.targets), self.width = link, share, width
        call, nodes = link.call, share.nodes
        words, slots = nodes * width or -(-nodes // 32), nodes * max(width, 1)
        self.seen, self.fresh = call.zeros(words), call.zeros(words)
        self.touched, self.counts = call.empty(words), call.zeros(2)
        self.slots, self.masks = call.empty(slots), call.empty(nodes * width)

    def levels(self, words: NDArray[Any], bits: NDArray[Any]) -> Iterator[DeviceArray]:
        """The slots of each frontier, from the one that has these bits set in these words."""
        call = self.link.call
        self.seen.clear()
        self.counts.clear()
        self._post(call.words("sources", np.column_stack([words, bits]).ravel()), are_pairs=True)
        most = len(words)
        while most:
            call.launch(
                settle_level, self.width, *self._state, self.slots, self.masks, threads=most
            )
            size = int(self.counts.read()[_FRONTIER])
            self.counts.clear()
            yield call.head(self.slots, size)
            chunk = max(len(self.slots) // 16, _SMALLEST_CHUNK)
            for first in range(0, size, chunk):
                self._follow(first, min(chunk, size - first))
            most = self._merge_fresh()

    @property
    def _state(self) -> tuple[DeviceArray, ...]:
        return self.seen, self.fresh, self.touched, self.counts

    def _follow(self, first: int, count: int) -> None:
        call = self.link.call
        degrees = call.empty(count)
        call.launch(
            list_degrees, self.offsets, self.slots, first, self.width, degrees, threads=count
        )
        ends = scan(degrees, inclusive=True, pipeline=call.pipeline)
        followed = self.offsets, self.targets, self.slots, self.masks, first, ends, self.width
        call.launch(follow_share, *followed, *self._state, threads=int(ends.read(count - 1)[0]))

    def _merge_fresh(self) -> int:
        """Set what any rank has set in `fresh`, and give a bound on the words that are touched."""
        link, own = self.link, int(self.counts.read()[_TOUCHED])
        lengths = link.lengths(2 * own)
        if sum(lengths) >= 2 * len(self.fresh):  # An all-reduce moves the bitmap twice.
            self._post(link.bitwise_or(self.fresh), are_pairs=False)
        elif any(lengths):
            pairs = link.call.empty(2 * own)
            link.call.launch(pair_news, self.fresh, self.touched, pairs, threads=own)
            self._post(link.from_others(pairs, lengths), are_pairs=True)
        return min(sum(lengths) // 2, len(self.fresh))

    def _post(self, news: DeviceArray, *, are_pairs: bool) -> None:
        state, threads = (self.fresh, self.touched, self.counts), len(news) >> are_pairs
        self.link.call.launch(post_news, news, are_pairs, *state, threads=threads)


def depths_from(
    comm: Communicator, call: Call, share: Csr, source: int | DeviceArray
) -> DeviceArray:
    """Each node's distance from the nearest source."""
    starts = np.array([source], np.uint32) if isinstance(source, int) else source.numpy()
    shown = source if isinstance(source, int) else f"of checksum {fingerprint(starts.tobytes())}"
    facts = {"the number of nodes": share.nodes, "the source": shown}
    search = _Search(Link(comm, call, "a search", facts), share, _ONE_BIT)
    depths = call.words("depths", np.full(share.nodes, UNREACHED, np.uint32))
    for depth, slots in enumerate(search.levels(starts // 32, 1 << starts % 32)):
        call.launch(record_depths, slots, depth, depths, threads=len(slots))
    return depths


def findings(
    comm: Communicator,
    call: Call,
    share: Csr,
    labels: DeviceArray,
    sources: DeviceArray,
    deepest: int,
) -> DeviceArray:
    """The rows (start, sink, depth, source index) at depths from 1 to `deepest`, end to end."""
    call.check()
    starts, found = sources.numpy(), [np.empty(0, np.uint32)]
    facts = {
        "the number of nodes": share.nodes,
        "the greatest depth": deepest,
        "the checksum of `labels`": fingerprint(labels.numpy().view(np.uint8).data),
        "the checksum of `sources`": fingerprint(starts.tobytes()),
    }
    link = Link(comm, call, "a search for sinks", facts)
    if deepest < 1 or not len(starts):
        return call.empty(0)
    most_edges = max(*link.lengths(share.edges), 1)  # A frontier's degrees are summed in 32 bits.
    width = max(min(-(-len(starts) // 32), _BATCH_WORDS // share.nodes, LONGEST // most_edges), 1)
    search = _Search(link, share, width)

    def record(slots: DeviceArray, first: int, depth: int, room: int) -> tuple[DeviceArray, int]:
        rows, count = call.empty(4 * room), call.zeros(1)
        frontier, level = (slots, search.masks, width), (labels, sources, first, depth)
        call.launch(record_sinks, *frontier, *level, rows, count, threads=len(slots))
        return rows, int(count.read()[0])

    for first in range(0, len(starts), 32 * width):
        batch = starts[first : first + 32 * width]
        part, bit = np.divmod(np.arange(len(batch)), 32)
        for depth, slots in enumerate(search.levels(batch * width + part, 1 << bit)):
            if depth and (room := record(slots, first, depth, 0)[1]):
                found.append(record(slots, first, depth, room)[0].numpy())
            if depth == deepest:
                break
    return call.words("findings", np.concatenate(found))
