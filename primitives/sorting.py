# mypy: disable-error-code="valid-type, index"
"""A stable radix sort, least significant byte first: Onesweep (Adinets and Merrill, 2022).

Each pass moves every key once. A workgroup takes a *tile* of keys, and each of its subgroups a
stretch of the tile, in rows of 32. The workgroup then

1. counts each subgroup's keys by digit, and scans the counts, by digit first;
2. ranks the keys a row at a time, which sorts the tile by digit into workgroup memory;
3. learns where each digit's run of keys starts in the result, and stores the runs, coalesced.

    digits of a row     7  2  7  7  2       lanes with one digit are *peers*
    counter             40 9  40 40 9       where the subgroup's next key with that digit goes
    position            40 9  41 42 10      the counter, plus the peers in lower lanes

A run starts after all keys with a lower digit, and those with the same digit in earlier tiles.
Where a workgroup may wait for another, one histogram ahead of all passes gives the former, and
decoupled look-back the latter. Elsewhere each pass first counts every tile, and scans the counts.

Keys and values move as unsigned integers, so every bit is kept.
"""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np

import vyre
from vyre.backends.target import Target
from vyre.primitives.arguments import Array, same_length
from vyre.primitives.blocks import scan, tiles_in
from vyre.primitives.calls import Call, Words
from vyre.primitives.elements import U32, Element, element_of
from vyre.primitives.workgroup import next_tile, workgroup_scan
from vyre.runtime.launch.arrays import DeviceArray

RADIX = 256
_RUNNING = 1 << 15
"""Marks a running sum in the chain. It is more than any tile's keys."""
_MOST_BYTES = 48 << 10
"""Of workgroup memory, so that several workgroups share a multiprocessor and hide their waits."""
_SPARE_WORDS = 64
"""For `next_tile` and `workgroup_scan`."""


class Tuning(NamedTuple):
    """The shape of a pass. It changes the speed, and never the result."""

    threads: int
    """A multiple of 32, and at least one for each digit."""
    rows: int
    """The keys of a thread."""
    window: int
    """How many earlier tiles a step of the look-back reads at once; 0 for no look-back."""
    ballots: bool
    """Whether peers are found by ballots, or else through workgroup memory."""

    @property
    def tile(self) -> int:
        return self.threads * self.rows

    def filling(self, target: Target, item_bytes: int) -> Tuning:
        """The same, with no more rows than fit. `item_bytes` holds a key and its value."""
        counters = self.threads // 32 * RADIX
        # Without ballots there are marks too, and a word a thread if subgroups are emulated.
        words = RADIX + counters + (0 if self.ballots else counters + self.threads) + _SPARE_WORDS
        rows = (min(target.limits.workgroup_bytes, _MOST_BYTES) - 4 * words) // (
            self.threads * item_bytes
        )
        return self._replace(rows=max(1, min(self.rows, rows)))


def tuning_for(target: Target, item_bytes: int) -> Tuning:
    """The shape for a device. Off GPUs long tiles gain little, and are slow to compile."""
    wanted = Tuning(
        threads=256,
        rows=38 if target.is_gpu else 8,
        window=4 if target.forward_progress else 0,
        ballots=target.subgroup_width == 32,
    )
    return wanted.filling(target, item_bytes)


# Digits.


class _Order(NamedTuple):
    """How the bits of a key compare."""

    sign: int
    """The sign bit, or 0."""
    infinity: int
    """The bits of +inf, or 0 for integers."""
    last: int
    """The bits of a key whose digits are all 255."""

    def ordinal(self, key: Any) -> Any:
        """An unsigned integer that sorts as the key does. All NaNs get one, as do both zeros."""
        if not self.infinity:
            return key ^ self.sign
        magnitude = key & self.last
        number = self.sign - magnitude if key & self.sign else self.sign + magnitude
        return self.sign | self.last if magnitude > self.infinity else number

    def digit(self, key: Any, place: int) -> int:
        return vyre.u32(self.ordinal(key) >> 8 * place) & (RADIX - 1)


def _order_of(key: Element) -> _Order:
    bits = 8 * key.dtype.itemsize
    sign = 0 if key.dtype.kind == "u" else 1 << (bits - 1)
    infinity = np.array(np.inf, key.dtype).view(key.unsigned.dtype).item() if key.is_float else 0
    return _Order(sign, infinity, (1 << bits) - 1 - sign)


def _thread() -> int:
    return vyre.u32(vyre.local_id())


def _indices(tile: int, tuning: Tuning) -> list[int]:
    """The thread's index in each row of its subgroup's stretch."""
    first = tile * tuning.tile + _thread() // 32 * (32 * tuning.rows) + _thread() % 32
    return [first + 32 * row for row in range(tuning.rows)]


def _load_keys(keys: Any, tile: int, order: _Order, tuning: Tuning) -> list[Any]:
    """The last tile is padded with keys that sort last, so their stores fall out of bounds."""
    indices, count = _indices(tile, tuning), vyre.u32(len(keys))
    own = [keys[i] for i in indices]
    if count - tile * tuning.tile < tuning.tile:
        left = vyre.saturating_sub(count, indices[0])
        own = [key if 32 * row < left else order.last for row, key in enumerate(own)]
    return own


def _put(staged: Any, indices: list[int], items: list[Any]) -> None:
    for i, item in zip(indices, items, strict=True):
        staged[i] = item


# Decoupled look-back, with a thread for each digit.
#
# The chain has a row for `next_tile`, and then a row of links for each tile. A link is 0 at first,
# then 1 + the tile's own count, and at last 1 + _RUNNING + the count up to and with the tile. Two
# flag bits would leave 30 for the count; this way the 2^16 that `LONGEST` spares are enough.


def _link(tile: int) -> int:
    return (tile + 1) * RADIX + _thread()


def publish(chain: Words, tile: int, count: int) -> None:
    vyre.atomic_store(chain, _link(tile), count + (1 if tile else 1 + _RUNNING))


def look_back(chain: Words, tile: int, count: int, window: int) -> int:
    """How many keys with the thread's digit the earlier tiles have."""
    earlier, nearest = vyre.u32(0), _link(tile) - RADIX
    if tile:
        link = vyre.u32(0)
        while link <= _RUNNING:
            is_needed = True
            for seen in [vyre.atomic_load(chain, nearest - k * RADIX) for k in range(window)]:
                if is_needed and seen:
                    link, earlier, nearest = seen, earlier + seen - 1, nearest - RADIX
                is_needed = is_needed and seen - 1 < _RUNNING
        vyre.atomic_store(chain, _link(tile), earlier + count + 1)
        earlier -= _RUNNING
    return earlier


# Ranking.


def _peers_by_ballots(digit: int) -> int:
    peers = vyre.u32(0xFFFFFFFF)
    for bit in vyre.unroll(range(8)):
        is_set = digit & (1 << bit) != 0
        votes = vyre.subgroup_ballot(is_set)
        peers &= votes if is_set else ~votes
    return peers


def _rank(digit: int, counters: Words, marks: Words, ballots: bool) -> int:
    """A key's position in the sorted tile. The last of its peers advances their counter."""
    slot, lane_bit = _thread() // 32 * RADIX + digit, vyre.u32(1) << _thread() % 32
    if ballots:
        peers = _peers_by_ballots(digit)
    else:
        vyre.atomic_or(marks, slot, lane_bit)
        vyre.subgroup_barrier()
        peers = marks[slot]
    position = counters[slot] + vyre.popcount(peers & (lane_bit - 1))
    vyre.subgroup_barrier()
    if peers & (0 - lane_bit << 1) == 0:
        counters[slot] = position + 1
        if not ballots:
            marks[slot] = 0
    vyre.subgroup_barrier()
    return position


def _column(counters: Words) -> list[int]:
    """Where each subgroup counts the thread's digit."""
    return [first + _thread() for first in range(0, len(counters), RADIX)]


# Kernels.


class Kernels(NamedTuple):
    count: vyre.PythonKernel
    """Gives the counts whose scan is the pass's `starts`."""
    scatter: vyre.PythonKernel


@cache
def kernels_for(key: Element, value: Element | None, tuning: Tuning) -> Kernels:
    Keys, Values = key.unsigned.buffer, (value or U32).buffer
    key_type, value_type = key.unsigned.computed.type, (value or U32).computed.type
    order, places, has_values = _order_of(key), key.dtype.itemsize, value is not None
    threads, rows, window, ballots = tuning

    @vyre.kernel(workgroup=threads)
    def count_all_digits(keys: Keys, counts: Words) -> None:
        """A histogram of each place."""
        local = vyre.workgroup_array(vyre.u32, places * RADIX)
        tiles = (vyre.u32(len(keys)) + tuning.tile - 1) // tuning.tile
        for tile in range(vyre.u32(vyre.workgroup_id()), tiles, vyre.u32(vyre.workgroup_count())):
            for own in _load_keys(keys, vyre.u32(tile), order, tuning):
                for place in vyre.unroll(range(places)):
                    vyre.atomic_add(local, place * RADIX + order.digit(own, place), 1)
        vyre.barrier()
        for i in range(_thread(), len(local), threads):
            vyre.atomic_add(counts, i, local[i])

    @vyre.kernel(workgroup=threads)
    def count_tile_digits(keys: Keys, counts: Words, place: vyre.u32) -> None:
        """A histogram of each tile, stored by digit first."""
        local = vyre.workgroup_array(vyre.u32, RADIX)
        tile, tiles = vyre.u32(vyre.workgroup_id()), vyre.u32(vyre.workgroup_count())
        for own in _load_keys(keys, tile, order, tuning):
            vyre.atomic_add(local, order.digit(own, place % places), 1)
        vyre.barrier()
        if _thread() < RADIX:
            counts[_thread() * tiles + tile] = local[_thread()]

    @vyre.kernel(workgroup=threads)
    def scatter_by_digit(
        keys: Keys,
        keys_out: Keys,
        values: Values,
        values_out: Values,
        starts: Words,
        chain: Words,
        place: vyre.u32,
    ) -> None:
        staged_keys = vyre.workgroup_array(key_type, tuning.tile)
        staged_values = vyre.workgroup_array(value_type, tuning.tile if has_values else 1)
        counters = vyre.workgroup_array(vyre.u32, threads // 32 * RADIX)
        marks = vyre.workgroup_array(vyre.u32, 1 if ballots else len(counters))
        offsets = vyre.workgroup_array(vyre.u32, RADIX)
        tile = next_tile(chain) if window else vyre.u32(vyre.workgroup_id())
        thread, place = _thread(), place % places
        stripes = [thread + row * threads for row in range(rows)]

        # The tile waits in workgroup memory while it is counted. So that memory needs no zeros,
        # and the digits are computed again for ranking, instead of taking two registers a key.
        loaded = _load_keys(keys, tile, order, tuning)
        if has_values:
            _put(staged_values, stripes, [values[i] for i in _indices(tile, tuning)])
        _put(staged_keys, stripes, loaded)
        for key in loaded:
            vyre.atomic_add(counters, thread // 32 * RADIX + order.digit(key, place), 1)
        vyre.barrier()
        counts = [counters[slot] if thread < RADIX else 0 for slot in _column(counters)]
        count = sum(counts)
        if window and thread < RADIX:
            publish(chain, tile, count)
        first, _ = workgroup_scan(count)
        if thread < RADIX:
            position = first
            for slot, amount in zip(_column(counters), counts, strict=True):
                counters[slot] = position
                position += amount
        own = [(staged_keys[j], staged_values[j] if has_values else 0) for j in stripes]
        vyre.barrier()

        for key, carried in own:
            position = _rank(order.digit(key, place), counters, marks, ballots)
            staged_keys[position] = key
            if has_values:
                staged_values[position] = carried

        if thread < RADIX:
            if window:
                lower = starts[place * RADIX + thread] - starts[place * RADIX]
                start = lower + look_back(chain, tile, count, window)
            else:
                start = starts[thread * vyre.u32(vyre.workgroup_count()) + tile]
            offsets[thread] = start - first
        vyre.barrier()
        for position in stripes:
            key = staged_keys[position]
            destination = offsets[order.digit(key, place)] + position
            keys_out[destination] = key
            if has_values:
                values_out[destination] = staged_values[position]

    return Kernels(count_all_digits if window else count_tile_digits, scatter_by_digit)


count_all_digits, scatter_by_digit = kernels_for(U32, None, Tuning(RADIX, 8, 4, True))


def sort_arrays(call: Call, arrays: list[DeviceArray], places: int = 0) -> list[DeviceArray]:
    """The keys, and the values if there are any. With `places`, only so many low bytes are set.

    The list is emptied, so that arrays which nothing else holds are freed after the first pass.
    """
    key, *others = elements = [element_of(array.dtype) for array in arrays]
    tuning = tuning_for(call.target, sum(each.computed.dtype.itemsize for each in elements))
    kernels = kernels_for(key, others[0].unsigned if others else None, tuning)
    places, tiles = places or key.dtype.itemsize, tiles_in(arrays[0], tuning.tile)
    source = [call.view(array, element_of(array.dtype).unsigned.dtype) for array in arrays]
    arrays.clear()
    unused = call.empty(1)
    if tuning.window:
        counts, chain = call.zeros(key.dtype.itemsize * RADIX), call.empty((1 + tiles) * RADIX)
        call.launch(kernels.count, source[0], counts, grid=max(tiles // 8, min(tiles, 1024)))
        starts = scan(counts, pipeline=call.pipeline)
    else:
        counts, chain = call.empty(tiles * RADIX), unused
    for place in range(places):
        if tuning.window:
            chain.clear()
        else:
            call.launch(kernels.count, source[0], counts, place, grid=tiles)
            starts = scan(counts, pipeline=call.pipeline)
        moved = [call.empty(len(array), array.dtype) for array in source]
        values = (source[1], moved[1]) if others else (unused, unused)
        call.launch(kernels.scatter, source[0], moved[0], *values, starts, chain, place, grid=tiles)
        source, values = moved, (unused, unused)
    return [call.view(bits, each.dtype) for bits, each in zip(source, elements, strict=True)]


def sort(
    keys: Array,
    values: Array | None = None,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """The keys in NumPy's order, or the pair of those and their values. The sort is stable."""
    call = Call(backend, pipeline, keys, values)
    arrays = [call.numbers("keys", keys)]
    if values is None:
        return call.result(sort_arrays(call, arrays)[0])
    arrays.append(call.numbers("values", values))
    same_length(keys=arrays[0], values=arrays[1])
    return tuple(map(call.result, sort_arrays(call, arrays)))
