"""Many atomics at once, with the results that some order of one after another would give.

Threads that update the same element are sorted together, and a scan over each run gives what each
of them saw. With `data = [10]`, adding `[1, 2, 3]` to it gives `[10, 11, 13]` and leaves 16.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from vyre.backends.reference.threads import pick, run_starts, spread
from vyre.dialects.kernel import Update
from vyre.dialects.scalars import Array

_ASSOCIATIVE: dict[Update, np.ufunc] = {
    Update.ADD: np.add,
    Update.AND: np.bitwise_and,
    Update.OR: np.bitwise_or,
    Update.XOR: np.bitwise_xor,
    Update.MIN: np.minimum,
    Update.MAX: np.maximum,
}


def update_without_results(kind: Update, data: Array, cells: Array, values: Array) -> None:
    """Apply updates whose results nobody reads."""
    if kind in _ASSOCIATIVE:
        _ASSOCIATIVE[kind].at(data, cells, values)
    else:
        update(kind, data, cells, values)


def update(kind: Update, data: Array, cells: Array, values: Array) -> Array:
    """Apply updates in the order of the threads, and give the value that each thread found."""
    found = data.take(cells)
    contended = _contended(data, cells)
    data[cells] = _apply(kind, found, values)
    if len(contended):
        order = contended.take(stable_order(cells.take(contended)))
        cells, first = cells.take(order), found.take(order)
        starts = run_starts(cells)
        after = _scan(kind, first, values.take(order), starts)
        data[cells] = after
        found[order] = np.where(starts, first, np.roll(after, 1))
    return found


def compare_exchange(
    data: Array, cells: Array, expected: Array, values: Array, rank: Callable[[int], Array]
) -> Array:
    """Apply compare-exchanges, and give the value that each thread found.

    Threads that would change nothing go first. Of the others, one wins each element and the rest
    see its value. `rank(n)` orders n rivals, the strongest first.
    """
    found = data.take(cells)
    able = ((found == expected) & (values != expected)).nonzero()[0]
    targets = cells.take(able)
    contended = _contended(data, targets)
    data[targets] = pick(values, able)
    if len(contended):
        rivals = able.take(contended.take(rank(len(contended))[::-1]))
        targets, tickets = cells.take(rivals), np.arange(len(rivals), dtype=data.dtype)
        data[targets] = tickets
        lost = data.take(targets) != tickets
        data[targets] = spread(pick(values, rivals), len(rivals))
        found[rivals[lost]] = data.take(targets[lost])
    return found


def stable_order(cells: Array) -> Array:
    """A stable `argsort`. Sorting each key with its position beside it is several times faster."""
    keys: Array = cells.astype(np.uint64) << np.uint64(32) | np.arange(len(cells), dtype=np.uint64)
    keys.sort()
    order: Array = keys.astype(np.uint32).astype(np.intp)
    return order


def _contended(data: Array, cells: Array) -> Array:
    """The positions whose cell is named more than once. The cells' contents are destroyed."""
    if len(cells) < 2:
        return cells[:0]
    tickets = np.arange(1, len(cells) + 1, dtype=data.dtype)
    data[cells] = tickets
    lost: Array = (data.take(cells) != tickets).nonzero()[0]
    if not len(lost):
        return lost
    data[cells.take(lost)] = 0
    positions: Array = (data.take(cells) == 0).nonzero()[0]
    return positions


def _apply(kind: Update, old: Array, values: Array) -> Array:
    if kind is Update.EXCHANGE:
        return values
    if kind is Update.ADD_FLOAT:
        total: Array = _running_sums(np.stack([old, values]))[1]
        return total
    new: Array = ~(old & values) if kind is Update.NAND else _ASSOCIATIVE[kind](old, values)
    return new


def _scan(kind: Update, first: Array, values: Array, starts: Array) -> Array:
    """What each update leaves, where `first` is what its run began with."""
    if kind is Update.EXCHANGE:
        return values
    if kind is Update.ADD_FLOAT:  # Each sum is rounded, so they cannot be regrouped.
        heads = starts.nonzero()[0]
        values[heads] = _apply(kind, first[heads], values[heads])
        return np.concatenate([_running_sums(run) for run in np.split(values, heads[1:])])
    positions = np.arange(len(values))
    start = np.maximum.accumulate(positions * starts)
    if kind is Update.ADD:
        sums = values.cumsum(dtype=values.dtype)
        after: Array = first + sums - (sums - values).take(start)
        return after
    if kind is not Update.NAND:
        for stride, inside in _doublings(positions - start):
            combined = _ASSOCIATIVE[kind](values[:-stride], values[stride:])
            values[stride:] = np.where(inside, combined, values[stride:])
        return _apply(kind, first, values)
    # A nand is `x & keep ^ flip`, and so is any sequence of them.
    keep, flip = values, ~np.zeros_like(values)
    for stride, inside in _doublings(positions - start):
        flip[stride:] ^= np.where(inside, flip[:-stride] & keep[stride:], 0)
        keep[stride:] = np.where(inside, keep[:-stride] & keep[stride:], keep[stride:])
    nanded: Array = first & keep ^ flip
    return nanded


def _running_sums(patterns: Array) -> Array:
    """Of floats along the first axis, from and to their bits."""
    sums: Array = np.add.accumulate(patterns.view(f"f{patterns.itemsize}"))
    return sums.view(patterns.dtype)


def _doublings(depths: Array) -> Iterator[tuple[int, Array]]:
    """Each stride of a scan, and for each position from there on whether its run reaches back."""
    for level in range(int(depths.max()).bit_length()):
        yield 1 << level, depths[1 << level :] >= 1 << level
