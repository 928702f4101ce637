# mypy: disable-error-code="valid-type, index"
"""Scan, histogram and select. The kernels are made for each type of element, when it is first seen.

A workgroup takes a *tile* of the array. Scan and select must also know the sum of all earlier
tiles. On CUDA they learn it in the same launch, by decoupled look-back (Merrill and Garland, 2016):
each tile publishes its own sum at once and its running sum when it has it, and adds up its
predecessors' own sums back to the nearest running one.

    tile           0    1    2    3    4
    published    ==5  ==9   +2   +6         tile 4 starts at 6 + 2 + 9, without waiting for 2 or 3

Other devices do not promise that a workgroup can wait for another. There, one launch sums each
tile, the sums are scanned in turn, and a last launch reads its start from them. So it is on CUDA
too for sums of 64 bits, which do not fit beside a tile's state, and for sums of floats, whose
rounding would depend on how far each tile happened to look back.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import vyre
from vyre.primitives.arguments import Array, same_length, whole_number
from vyre.primitives.calls import Call, Words
from vyre.primitives.elements import U32, Element, element_of
from vyre.primitives.workgroup import next_tile, workgroup_reduce, workgroup_scan
from vyre.runtime.launch.arrays import DeviceArray

Keep: TypeAlias = Callable[[Any], Any]
Numbers: TypeAlias = vyre.Buffer[Any]
Bytes: TypeAlias = vyre.Buffer[vyre.u8]
Chain: TypeAlias = vyre.Buffer[vyre.u64]
"""The number of tiles begun, then each tile's state in the high word and its sum in the low."""

THREADS = 256
TILE = 23 * THREADS
"""An odd number of items a thread avoids bank conflicts in workgroup memory."""
CHAINED_TILE = 47 * THREADS
"""Longer tiles look back less often, and CUDA has the workgroup memory for them."""
_WIDE_TILES = 11 * THREADS, 23 * THREADS
"""The same two for items of 64 bits, in as much memory."""
_LOCAL_BINS = 4096
_OWN_SUM, _RUNNING_SUM = 1, 2
_U8, _U64 = np.dtype(np.uint8), np.dtype(np.uint64)


def tiles_in(values: DeviceArray, size: int = TILE) -> int:
    return -(-len(values) // size)


def _tile_sizes(element: Element) -> tuple[int, int]:
    """The items in a tile that is staged in workgroup memory, and in a chained one."""
    return _WIDE_TILES if element.dtype.itemsize == 8 else (TILE, CHAINED_TILE)


def _thread() -> int:
    return vyre.u32(vyre.local_id())


def stripes(tile: int, size: int = TILE) -> list[int]:
    """The thread's indices in a tile, such that neighbouring threads touch neighbouring items."""
    first = tile * size + _thread()
    return [first + step for step in range(0, size, THREADS)]


# Histogram.


@vyre.kernel(workgroup=THREADS)
def histogram_tiles(values: Words, counts: Words, fault: Words) -> None:
    """Count the lowest bins in workgroup memory, where contention is cheap."""
    local = vyre.workgroup_array(vyre.u32, _LOCAL_BINS)
    count, bins, highest = vyre.u32(len(values)), vyre.u32(len(counts)), vyre.u32(0)
    first, step = vyre.u32(vyre.workgroup_id()), vyre.u32(vyre.workgroup_count())
    for tile in range(first, (count + TILE - 1) // TILE, step):
        for i, value in [(i, values[i]) for i in stripes(vyre.u32(tile))]:
            highest = max(highest, value)
            if value >= _LOCAL_BINS:
                vyre.atomic_add(counts, value, 1)
            elif i < count:
                vyre.atomic_add(local, value, 1)
    if highest >= bins:
        vyre.atomic_store(fault, 0, 1)
    vyre.barrier()
    for value in range(_thread(), min(bins, _LOCAL_BINS), THREADS):
        if local[value]:
            vyre.atomic_add(counts, value, local[value])


def histogram(
    values: Array, bins: int, *, backend: str = "auto", pipeline: vyre.Pipeline | None = None
) -> Array:
    """How often each of 0 to `bins` − 1 occurs. Any other value is refused."""
    call, bins = Call(backend, pipeline, values), whole_number("bins", bins)
    words, counts, fault = call.words("values", values, bins), call.zeros(bins), call.zeros(1)
    tiles = tiles_in(words)
    call.launch(histogram_tiles, words, counts, fault, grid=max(tiles // 4, min(tiles, 1024)))
    if fault.read()[0]:
        call.refuse()
    return call.result(counts)


# The sum of all earlier tiles, in one launch.


def _publish(chain: Chain, tile: int, state: int, total: int) -> None:
    if _thread() == 0:
        vyre.atomic_store(chain, 1 + tile, vyre.u64(state) << 32 | vyre.u64(total))


def _look_back(chain: Chain, tile: int, total: int) -> int:
    """The sum of all earlier tiles. The first subgroup reads 32 of them at a time."""
    mailbox = vyre.workgroup_array(vyre.u32, 1)
    lane = _thread()
    if lane < 32:
        _publish(chain, tile, _OWN_SUM, total)
        start, nearest = vyre.u32(0), tile
        while True:
            link = vyre.u64(_RUNNING_SUM << 32)
            if lane < nearest:
                link = vyre.atomic_load(chain, nearest - lane)
            running = vyre.subgroup_ballot(link >> 32 == _RUNNING_SUM)
            is_needed = lane <= vyre.ctz(running)
            if not vyre.subgroup_any(is_needed and link == 0):
                start += vyre.subgroup_sum(vyre.u32(link) if is_needed else 0)
                if running:
                    break
                nearest -= 32
        _publish(chain, tile, _RUNNING_SUM, start + total)
        if lane == 0:
            mailbox[0] = start
    vyre.barrier()
    return mailbox[0]


# Scan.


def _stage_sums(values: Numbers, tile: int, inclusive: bool, staged: Numbers) -> Any:
    """Leave the scan of one tile in `staged`, and give the tile's sum.

    The tile is loaded in stripes, all in flight at once. Each thread then takes a consecutive run.
    """
    loaded = [values[i] for i in stripes(tile, len(staged))]
    for j, value in zip(stripes(0, len(staged)), loaded, strict=True):
        staged[j] = value
    vyre.barrier()
    length = len(staged) // THREADS
    run = [_thread() * length + step for step in range(length)]
    so_far, total = workgroup_scan(sum([staged[j] for j in run]))
    for j in run:
        after = so_far + staged[j]
        staged[j] = after if inclusive else so_far
        so_far = after
    return total


def _store_sums(sums: Numbers, tile: int, start: Any, staged: Numbers) -> None:
    for i in range(_thread(), len(staged), THREADS):
        sums[tile * len(staged) + vyre.u32(i)] = start + staged[i]


class _Kernels(NamedTuple):
    """The single-pass kernel with look-back, and the two kernels that replace it elsewhere."""

    chained: vyre.PythonKernel
    totals: vyre.PythonKernel
    tiles: vyre.PythonKernel


@cache
def _scanner(element: Element) -> _Kernels:
    Values, Totals, computed = element.buffer, element.computed.buffer, element.computed.type
    size, _ = _tile_sizes(element)

    @vyre.kernel(workgroup=THREADS)
    def scan_chained(values: Values, sums: Values, inclusive: bool, chain: Chain) -> None:
        staged = vyre.workgroup_array(computed, CHAINED_TILE)
        tile = next_tile(chain)
        total = vyre.u32(_stage_sums(values, tile, inclusive, staged))
        _store_sums(sums, tile, computed(_look_back(chain, tile, total)), staged)

    @vyre.kernel(workgroup=THREADS)
    def sum_tiles(values: Values, totals: Totals) -> None:
        tile = vyre.u32(vyre.workgroup_id())
        total = workgroup_reduce(sum([values[i] for i in stripes(tile, size)]))
        if _thread() == 0:
            totals[tile] = total

    @vyre.kernel(workgroup=THREADS)
    def scan_tiles(values: Values, sums: Values, inclusive: bool, starts: Totals) -> None:
        staged = vyre.workgroup_array(computed, size)
        tile = vyre.u32(vyre.workgroup_id())
        _stage_sums(values, tile, inclusive, staged)
        vyre.barrier()
        _store_sums(sums, tile, starts[tile], staged)

    return _Kernels(scan_chained, sum_tiles, scan_tiles)


scan_chained, sum_tiles, scan_tiles = _scanner(U32)


def _may_wait(call: Call) -> bool:
    return call.target.forward_progress


def _scan(call: Call, values: DeviceArray, inclusive: bool) -> DeviceArray:
    element, sums = element_of(values.dtype), call.empty(len(values), values.dtype)
    scanner = _scanner(element)
    if element.fits_a_word and _may_wait(call):
        tiles = tiles_in(values, CHAINED_TILE)
        chain = call.zeros(1 + tiles, _U64)
        call.launch(scanner.chained, values, sums, inclusive, chain, grid=tiles)
        return sums
    tiles = tiles_in(values, _tile_sizes(element)[0])
    starts = call.empty(tiles, element.computed.dtype, zeroed=tiles == 1)
    if tiles > 1:
        call.launch(scanner.totals, values, starts, grid=tiles)
        starts = _scan(call, starts, False)
    call.launch(scanner.tiles, values, sums, inclusive, starts, grid=tiles)
    return sums


def scan(
    values: Array,
    *,
    inclusive: bool = False,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """For each position, the sum of the values before it, or up to it if `inclusive`.

    The sums have the values' type, in which integers wrap.
    """
    call = Call(backend, pipeline, values)
    return call.result(_scan(call, call.numbers("values", values), bool(inclusive)))


# Select.


def _judge(
    values: Numbers, flags: Bytes, keep: Keep | None, tile: int, staged: Numbers
) -> tuple[int, int, int]:
    """Stage a tile, of which each subgroup takes a stretch in rows of 32 values.

    Give the thread's verdicts, a bit a row, and how many the earlier subgroups and all keep.
    """
    rows = len(staged) // THREADS
    first = tile * len(staged) + _thread() // 32 * 32 * rows + vyre.u32(vyre.subgroup_lane())
    left = vyre.saturating_sub(vyre.u32(len(values)), first)
    bits = vyre.u32 if rows <= 32 else vyre.u64
    verdicts = bits(0)
    for row, value in enumerate([values[first + 32 * row] for row in range(rows)]):
        staged[row * THREADS + _thread()] = value
        is_kept = flags[first + 32 * row] != 0 if keep is None else 32 * row < left and keep(value)
        verdicts |= bits(1 << row) if is_kept else 0
    before, count = workgroup_scan(vyre.u32(vyre.popcount(verdicts)))
    return verdicts, vyre.subgroup_shuffle(before, 0), count


def _store_row(kept: Numbers, start: int, staged: Numbers, verdicts: int, row: int) -> int:
    """Store the subgroup's kept values of one row side by side, and give the next row's start."""
    value, is_kept = staged[row * THREADS + _thread()], (verdicts >> row) & 1 != 0
    votes = vyre.subgroup_ballot(is_kept)
    if is_kept:
        kept[start + vyre.popcount(votes & ((vyre.u32(1) << vyre.subgroup_lane()) - 1))] = value
    return start + vyre.popcount(votes)


@lru_cache(maxsize=64)
def _selector(element: Element, keep: Keep | None) -> _Kernels:
    """The kernels that keep values for which a function holds, or else those that are flagged."""
    Values, computed = element.buffer, element.computed.type
    size, chained_size = _tile_sizes(element)

    @vyre.kernel(workgroup=THREADS)
    def select_chained(values: Values, flags: Bytes, kept: Values, chain: Chain) -> None:
        staged = vyre.workgroup_array(computed, chained_size)
        tile = next_tile(chain)
        verdicts, before, count = _judge(values, flags, keep, tile, staged)
        start = _look_back(chain, tile, count) + before
        for row in vyre.unroll(range(chained_size // THREADS)):
            start = _store_row(kept, start, staged, verdicts, row)

    @vyre.kernel(workgroup=THREADS)
    def count_tiles(values: Values, flags: Bytes, counts: Words) -> None:
        staged = vyre.workgroup_array(computed, size)
        tile = vyre.u32(vyre.workgroup_id())
        _, _, count = _judge(values, flags, keep, tile, staged)
        if _thread() == 0:
            counts[tile] = count

    @vyre.kernel(workgroup=THREADS)
    def select_tiles(values: Values, flags: Bytes, kept: Values, starts: Words) -> None:
        staged = vyre.workgroup_array(computed, size)
        tile = vyre.u32(vyre.workgroup_id())
        verdicts, before, _ = _judge(values, flags, keep, tile, staged)
        start = starts[tile] + before
        for row in range(size // THREADS):
            start = _store_row(kept, start, staged, verdicts, vyre.u32(row))

    return _Kernels(select_chained, count_tiles, select_tiles)


select_chained, count_tiles, select_tiles = _selector(U32, None)


def select(
    values: Array,
    keep: Keep | Array,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """The values to keep, in order. `keep` is a function of a value, or an array of flags."""
    call = Call(backend, pipeline, values, keep)
    numbers = call.numbers("values", values)
    element = element_of(numbers.dtype)
    if callable(keep):
        selector, flags = _selector(element, keep), call.empty(1, _U8)
    else:
        selector, flags = _selector(element, None), call.flags("keep", keep)
        same_length(values=numbers, keep=flags)
    size, chained_size = _tile_sizes(element)
    if _may_wait(call):
        tiles = tiles_in(numbers, chained_size)
        kept, chain = call.empty(len(numbers), numbers.dtype), call.zeros(1 + tiles, _U64)
        call.launch(selector.chained, numbers, flags, kept, chain, grid=tiles)
        return call.result(call.head(kept, int(chain.read(tiles)[0]) & 0xFFFFFFFF))
    tiles = tiles_in(numbers, size)
    counts = call.zeros(tiles + 1)
    call.launch(selector.totals, numbers, flags, counts, grid=tiles)
    starts = _scan(call, counts, False)
    kept = call.empty(int(starts.read(tiles)[0]), numbers.dtype)
    call.launch(selector.tiles, numbers, flags, kept, starts, grid=tiles)
    return call.result(kept)
