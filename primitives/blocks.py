"""Reduce, scan, histogram and select, on arrays of u32.

A workgroup takes a *tile* of the array. Scan and select must also know the sum of all earlier
tiles. On CUDA they learn it in the same launch, by decoupled look-back (Merrill and Garland, 2016):
each tile publishes its own sum at once and its running sum when it has it, and adds up its
predecessors' own sums back to the nearest running one.

    tile           0    1    2    3    4
    published    ==5  ==9   +2   +6         tile 4 starts at 6 + 2 + 9, without waiting for 2 or 3

Other devices do not promise that a workgroup can wait for another. There, one launch sums each
tile, the sums are scanned in turn, and a last launch reads its start from them.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import vyre
from vyre.dialects.errors import InputError
from vyre.frontends.python.captures import captured_state
from vyre.primitives.calls import Array, Call, Words, same_length, whole_number
from vyre.primitives.workgroup import REDUCTIONS, combine, workgroup_reduce, workgroup_scan
from vyre.runtime.arrays import DeviceArray

Keep: TypeAlias = Callable[[int], Any]
Bytes: TypeAlias = vyre.Buffer[vyre.u8]
Chain: TypeAlias = vyre.Buffer[vyre.u64]
"""The number of tiles begun, then each tile's state in the high word and its sum in the low."""

LANES = 256
TILE = 23 * LANES
"""An odd number of items a lane spreads the lanes' runs over the banks of workgroup memory."""
CHAINED_TILE = 47 * LANES
"""Longer tiles look back less often, and CUDA has the workgroup memory for them."""
_LOCAL_BINS = 4096
_OWN_SUM, _RUNNING_SUM = 1, 2
_U64 = np.dtype(np.uint64)


def _tiles(values: DeviceArray, size: int = TILE) -> int:
    return -(-len(values) // size)


def _stripes(tile: int, size: int = TILE) -> list[int]:
    """The lane's indices in a tile, such that neighbouring lanes touch neighbouring items."""
    first = tile * size + vyre.local_id()
    return [first + step for step in range(0, size, LANES)]


# Reduce.


def _reducer(by: str) -> vyre.PythonKernel:
    identity, _, _, into_memory = REDUCTIONS[by]

    @vyre.kernel(workgroup=LANES)
    def reduce_tiles(values: Words, result: Words) -> None:
        own = [values[i] if i < len(values) else identity for i in _stripes(vyre.workgroup_id())]
        combined = workgroup_reduce(combine(own, by), by)
        if vyre.local_id() == 0:
            into_memory(result, 0, combined)

    return reduce_tiles


_REDUCERS = {by: _reducer(by) for by in REDUCTIONS}
reduce_tiles = _REDUCERS["add"]


def reduce(
    values: Array, by: str = "add", *, backend: str = "auto", pipeline: vyre.Pipeline | None = None
) -> int:
    """All values, combined by a wrapping `"add"`, `"min"`, `"max"`, `"and"`, `"or"` or `"xor"`."""
    if not isinstance(by, str) or by not in REDUCTIONS:
        fix = f"use one of {', '.join(REDUCTIONS)}."
        raise InputError(f"there is no reduction {by!r}", code="E-OPTION", fix=fix)
    call = Call(backend, pipeline, values)
    words, identity = call.words("values", values), REDUCTIONS[by].identity
    result = call.words("result", [identity]) if identity else call.zeros(1)
    call.launch(_REDUCERS[by], words, result, grid=_tiles(words))
    return int(result.read()[0])


# Histogram.


@vyre.kernel(workgroup=LANES)
def histogram_tiles(values: Words, counts: Words, fault: Words) -> None:
    """Count the lowest bins in workgroup memory, where contention is cheap."""
    local = vyre.workgroup_array(vyre.u32, _LOCAL_BINS)
    tiles = (len(values) + TILE - 1) // TILE
    highest = vyre.u32(0)
    for tile in range(vyre.workgroup_id(), tiles, vyre.workgroup_count()):
        for i, value in [(i, values[i]) for i in _stripes(tile)]:
            highest = max(highest, value)
            if value >= _LOCAL_BINS:
                vyre.atomic_add(counts, value, 1)
            elif i < len(values):
                vyre.atomic_add(local, value, 1)
    if highest >= len(counts):
        vyre.atomic_store(fault, 0, 1)
    vyre.barrier()
    for value in range(vyre.local_id(), min(len(counts), _LOCAL_BINS), LANES):
        if local[value]:
            vyre.atomic_add(counts, value, local[value])


def histogram(
    values: Array, bins: int, *, backend: str = "auto", pipeline: vyre.Pipeline | None = None
) -> Array:
    """How often each of 0 to `bins` − 1 occurs. Any other value is refused."""
    call, bins = Call(backend, pipeline, values), whole_number("bins", bins)
    words, counts, fault = call.words("values", values, bins), call.zeros(bins), call.zeros(1)
    tiles = _tiles(words)
    call.launch(histogram_tiles, words, counts, fault, grid=max(tiles // 4, min(tiles, 1024)))
    if fault.read()[0]:
        call.refuse()
    return call.result(counts)


# The sum of all earlier tiles, in one launch.


def _next_tile(chain: Chain) -> int:
    """Tiles are dealt in the order that workgroups start, so that none waits for a later one."""
    mailbox = vyre.workgroup_array(vyre.u32, 1)
    if vyre.local_id() == 0:
        mailbox[0] = vyre.u32(vyre.atomic_add(chain, 0, 1))
    vyre.barrier()
    return mailbox[0]


def _publish(chain: Chain, tile: int, state: int, total: int) -> None:
    if vyre.local_id() == 0:
        vyre.atomic_store(chain, 1 + tile, vyre.u64(state) << 32 | vyre.u64(total))


def _look_back(chain: Chain, tile: int, total: int) -> int:
    """The sum of all earlier tiles. The first subgroup reads 32 of them at a time."""
    mailbox = vyre.workgroup_array(vyre.u32, 1)
    lane = vyre.local_id()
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


def _stage_sums(values: Words, tile: int, inclusive: bool, staged: Words) -> int:
    """Leave the scan of one tile in `staged`, and give the tile's sum.

    The tile is loaded in stripes, all in flight at once. Then each lane takes one consecutive run.
    """
    loaded = [values[i] for i in _stripes(tile, len(staged))]
    for j, value in zip(_stripes(0, len(staged)), loaded, strict=True):
        staged[j] = value
    vyre.barrier()
    length = len(staged) // LANES
    run = [vyre.local_id() * length + step for step in range(length)]
    so_far, total = workgroup_scan(sum([staged[j] for j in run]))
    for j in run:
        after = so_far + staged[j]
        staged[j] = after if inclusive else so_far
        so_far = after
    return total


def _store_sums(sums: Words, tile: int, start: int, staged: Words) -> None:
    for i in range(vyre.local_id(), len(staged), LANES):
        sums[tile * len(staged) + i] = start + staged[i]


@vyre.kernel(workgroup=LANES)
def scan_chained(values: Words, sums: Words, inclusive: bool, chain: Chain) -> None:
    staged = vyre.workgroup_array(vyre.u32, CHAINED_TILE)
    tile = _next_tile(chain)
    total = _stage_sums(values, tile, inclusive, staged)
    _store_sums(sums, tile, _look_back(chain, tile, total), staged)


@vyre.kernel(workgroup=LANES)
def sum_tiles(values: Words, totals: Words) -> None:
    total = workgroup_reduce(sum([values[i] for i in _stripes(vyre.workgroup_id())]))
    if vyre.local_id() == 0:
        totals[vyre.workgroup_id()] = total


@vyre.kernel(workgroup=LANES)
def scan_tiles(values: Words, sums: Words, inclusive: bool, starts: Words) -> None:
    staged = vyre.workgroup_array(vyre.u32, TILE)
    tile = vyre.workgroup_id()
    _stage_sums(values, tile, inclusive, staged)
    vyre.barrier()
    _store_sums(sums, tile, starts[tile], staged)


def _may_wait(call: Call) -> bool:
    return call.backend == "cuda"


def _scan(call: Call, values: DeviceArray, inclusive: bool) -> DeviceArray:
    sums = call.empty(len(values))
    if _may_wait(call):
        tiles = _tiles(values, CHAINED_TILE)
        call.launch(scan_chained, values, sums, inclusive, call.zeros(1 + tiles, _U64), grid=tiles)
        return sums
    tiles = _tiles(values)
    starts = call.zeros(tiles)
    if tiles > 1:
        call.launch(sum_tiles, values, starts, grid=tiles)
        starts = _scan(call, starts, False)
    call.launch(scan_tiles, values, sums, inclusive, starts, grid=tiles)
    return sums


def scan(
    values: Array,
    *,
    inclusive: bool = False,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """For each position, the wrapping sum of the values before it, or up to it if `inclusive`."""
    call = Call(backend, pipeline, values)
    return call.result(_scan(call, call.words("values", values), bool(inclusive)))


# Select.


def _judge(
    values: Words, flags: Bytes, keep: Keep | None, tile: int, staged: Words
) -> tuple[int, int, int]:
    """Stage a tile, of which each subgroup takes a stretch in rows of 32 values.

    Give the lane's verdicts, a bit a row, and how many the earlier subgroups and all of them keep.
    """
    rows = len(staged) // LANES
    first = tile * len(staged) + vyre.local_id() // 32 * 32 * rows + vyre.subgroup_lane()
    left = vyre.saturating_sub(len(values), first)
    bits = vyre.u32 if rows <= 32 else vyre.u64
    verdicts = bits(0)
    for row, value in enumerate([values[first + 32 * row] for row in range(rows)]):
        staged[row * LANES + vyre.local_id()] = value
        is_kept = flags[first + 32 * row] != 0 if keep is None else 32 * row < left and keep(value)
        verdicts |= bits(1 << row) if is_kept else 0
    before, count = workgroup_scan(vyre.u32(vyre.popcount(verdicts)))
    return verdicts, vyre.subgroup_shuffle(before, 0), count


def _store_row(kept: Words, start: int, staged: Words, verdicts: int, row: int) -> int:
    """Store the subgroup's kept values of one row side by side, and give the next row's start."""
    value, is_kept = staged[row * LANES + vyre.local_id()], (verdicts >> row) & 1 != 0
    votes = vyre.subgroup_ballot(is_kept)
    if is_kept:
        kept[start + vyre.popcount(votes & ((1 << vyre.subgroup_lane()) - 1))] = value
    return start + vyre.popcount(votes)


class _Selector(NamedTuple):
    chained: vyre.PythonKernel
    count: vyre.PythonKernel
    tiles: vyre.PythonKernel


@lru_cache(maxsize=64)
def _selector(keep: Keep | None, captured: Hashable = None) -> _Selector:
    """The kernels that keep values for which a function holds, or else those that are flagged.

    Translation reads what the function captures, so that is part of the cache's key.
    """

    @vyre.kernel(workgroup=LANES)
    def select_chained(values: Words, flags: Bytes, kept: Words, chain: Chain) -> None:
        staged = vyre.workgroup_array(vyre.u32, CHAINED_TILE)
        tile = _next_tile(chain)
        verdicts, before, count = _judge(values, flags, keep, tile, staged)
        start = _look_back(chain, tile, count) + before
        for row in vyre.unroll(range(CHAINED_TILE // LANES)):
            start = _store_row(kept, start, staged, verdicts, row)

    @vyre.kernel(workgroup=LANES)
    def count_tiles(values: Words, flags: Bytes, counts: Words) -> None:
        staged = vyre.workgroup_array(vyre.u32, TILE)
        _, _, count = _judge(values, flags, keep, vyre.workgroup_id(), staged)
        if vyre.local_id() == 0:
            counts[vyre.workgroup_id()] = count

    @vyre.kernel(workgroup=LANES)
    def select_tiles(values: Words, flags: Bytes, kept: Words, starts: Words) -> None:
        staged = vyre.workgroup_array(vyre.u32, TILE)
        verdicts, before, _ = _judge(values, flags, keep, vyre.workgroup_id(), staged)
        start = starts[vyre.workgroup_id()] + before
        for row in range(TILE // LANES):
            start = _store_row(kept, start, staged, verdicts, row)

    return _Selector(select_chained, count_tiles, select_tiles)


select_chained, count_tiles, select_tiles = _selector(None)


def select(
    values: Array,
    keep: Keep | Array,
    *,
    backend: str = "auto",
    pipeline: vyre.Pipeline | None = None,
) -> Array:
    """The values to keep, in order. `keep` is a function of a value, or an array of flags."""
    call = Call(backend, pipeline, values, keep)
    words = call.words("values", values)
    if callable(keep):
        selector, flags = _selector(keep, captured_state(keep)), call.empty(1, np.dtype(np.uint8))
    else:
        selector, flags = _selector(None), call.flags("keep", keep)
        same_length(values=words, keep=flags)
    if _may_wait(call):
        tiles = _tiles(words, CHAINED_TILE)
        kept, chain = call.empty(len(words)), call.zeros(1 + tiles, _U64)
        call.launch(selector.chained, words, flags, kept, chain, grid=tiles)
        return call.result(call.head(kept, int(chain.read(tiles)[0]) & 0xFFFFFFFF))
    tiles = _tiles(words)
    counts = call.zeros(tiles + 1)
    call.launch(selector.count, words, flags, counts, grid=tiles)
    starts = _scan(call, counts, False)
    kept = call.empty(int(starts.read(tiles)[0]))
    call.launch(selector.tiles, words, flags, kept, starts, grid=tiles)
    return call.result(kept)
