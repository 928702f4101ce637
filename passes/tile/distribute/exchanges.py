"""The ops through which threads hand each other elements: staging, conversion and reduction."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_

from vyre.dialects import kernel, tile
from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import F32, SUBGROUP_SIZE, U32
from vyre.dialects.tile import Point, Swizzled, hardware, tile_of
from vyre.dialects.tile.layouts import CHUNK_BYTES, along
from vyre.passes.tile.allocate import OFFSET, scratch_bytes
from vyre.passes.tile.distribute.thread import (
    Addresses,
    Registers,
    Shared,
    Thread,
    linear,
    number_of,
    runs,
)
from vyre.passes.words import from_words, to_words, word_count


def _both(first: Value | None, second: Value) -> Value:
    return second if first is None else first & second


def stage(thread: Thread, op: tile.StageOp, registers: Registers) -> Shared:
    source, shared = tile_of(op.operands[0]), thread.place_of(op)
    held, layout, major = shared.held, source.distributed, op.tile.swizzled.major
    address = thread.addresses(shared, layout.within(held.shape).threads, unit=4)
    length = min(layout.run(source.shape, major), CHUNK_BYTES // held.itemsize, held.shape[major])
    is_stored = any(type(use.operation) is tile.StoreOp for use in op.result.uses)
    is_original, cut = thread.is_original(layout), int(source.shape[0] == held.shape[0])
    thread.before_writing()
    for points in runs(list(registers), major, length):
        (row, column), mask = points[0], is_original
        if len(op.operands) > 1:
            at = (thread.coordinate(layout, cut) + points[0][cut]) ^ thread.b[op.operands[1]]
            mask = _both(mask, at < held.shape[cut])
        words = thread.pack(held, [registers[point] for point in points], any_nan=not is_stored)
        place = held.offset((row % held.shape[0], column % held.shape[1]))
        thread.write(address(place // 4), words, mask)
    if thread.options.sm == 90:
        thread.emit(hardware.ProxyFenceOp)
    return shared


def convert(thread: Thread, op: tile.ConvertOp, registers: Registers) -> Registers:
    """Through scratch memory, a word of each element and a part of the tile at a time."""
    source, target = tile_of(op.operands[0]).distributed, op.tile.distributed
    whole = tile.Tile(op.tile.shape, U32, Swizzled(source.fastest))
    size = scratch_bytes(op, thread.lanes, thread.options.has_subgroups) // 4
    start = thread.b.constant(number_of(op, OFFSET) // 4)

    def places(layout: tile.Distributed, part: int) -> list[tuple[Point, Value, Value | None]]:
        """The elements that may be in a part, each with its address and whether it is."""
        images = [whole.offset(step) // 4 for step in layout.threads]
        low, high = [x % size for x in images], [x // size for x in images]
        address, own = Addresses(start, linear(thread.id, low), low), linear(thread.id, high)
        found = []
        for point in layout.registers(whole.shape):
            its, word = divmod(whole.offset(point) // 4, size)
            if not (its ^ part) & ~reduce(or_, high, 0):
                found.append((point, address(word), own == its ^ part if any(high) else None))
        return found

    words = {point: to_words(value) for point, value in registers.items()}
    results: dict[Point, dict[int, Value]] = defaultdict(dict)
    for part in range(whole.size // size):
        for k in range(word_count(op.tile.scalar)):
            thread.before_writing()
            for point, index, holds in places(source, part):
                mask = thread.is_original(source)
                thread.write(
                    index, [words[point][k]], mask if holds is None else _both(mask, holds)
                )
            thread.before_reading()
            for point, index, holds in places(target, part):
                word, old = thread.read(index, 1)[0], results[point].get(k)
                results[point][k] = (
                    word if holds is None or old is None else select(holds, word, old)
                )
    return {point: from_words(list(x.values()), op.tile.scalar) for point, x in results.items()}


def _combine(thread: Thread, by: str, x: Value, y: Value) -> Value:
    """It commutes, so that all threads of a butterfly get the same bits."""
    if by == "add" or not x.scalar.is_float:
        return x.apply(by, y)
    if x.scalar is F32 and thread.options.sm >= 80:
        return thread.emit(hardware.ExtremumOp, x, y, gives=[F32], by=by)[0]
    return select(x.apply("is_nan") | y.apply("is_nan"), math.nan, x.apply(by, y))


def _tree(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    while half := len(values) // 2:
        values = [combine(values[k], values[k + half]) for k in range(half)]
    return values[0]


def reduce_axis(thread: Thread, op: tile.ReduceOp, registers: Registers) -> Registers:
    """First within the thread, then by shuffles within its subgroup, and last through memory."""
    axis, combine, b = op.axis.data, partial(_combine, thread, op.by.data), thread.b
    lines: dict[Point, list[Value]] = defaultdict(list)
    for point, value in registers.items():
        lines[along(axis, 0, point[1 - axis])].append(value)
    totals = {point: _tree(combine, values) for point, values in lines.items()}
    steps = tile_of(op.operands[0]).distributed.threads
    bits = [1 << k for k, step in enumerate(steps) if step[axis]]
    has_shuffles = thread.options.has_subgroups and thread.lanes >= SUBGROUP_SIZE
    while has_shuffles and bits and bits[0] < SUBGROUP_SIZE:
        partner = ((thread.id & SUBGROUP_SIZE - 1) ^ bits.pop(0)).ssa
        totals = {
            p: combine(x, b.value(kernel.ShuffleOp(x.ssa, partner))) for p, x in totals.items()
        }
    at_once = 4 if has_shuffles else 3
    for k in range(0, len(bits), at_once):
        gathered = _gather(thread, op, totals, bits[k : k + at_once])
        totals = {point: _tree(combine, values) for point, values in gathered.items()}
    return totals


def _gather(
    thread: Thread, op: tile.ReduceOp, totals: Registers, bits: Sequence[int]
) -> dict[Point, list[Value]]:
    """For each total, those of the threads whose indices differ from this one's in these bits."""
    scalar, lanes, start = op.tile.scalar, thread.lanes, number_of(op, OFFSET) // 4
    count = word_count(scalar)
    batch = scratch_bytes(op, lanes, thread.options.has_subgroups) // (4 * lanes * count)
    others = reduce(lambda known, bit: known + [x + bit for x in known], bits, [0])
    first, points, found = thread.id & ~sum(bits), list(totals), {}
    for k in range(0, len(points), batch):
        rows = {p: start + j * count * lanes for j, p in enumerate(points[k : k + batch])}
        thread.before_writing()
        for point, row in rows.items():
            for j, word in enumerate(to_words(totals[point])):
                thread.write(thread.id + (row + j * lanes), [word])
        thread.before_reading()
        for point, row in rows.items():
            places = ([first + (row + j * lanes + x) for j in range(count)] for x in others)
            found[point] = [from_words([thread.read(i, 1)[0] for i in x], scalar) for x in places]
    return found
