"""A product, by each of the three instructions. `layouts.sums_layout` gives their layouts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product

from vyre.dialects import kernel, tile
from vyre.dialects.kernel import Value
from vyre.dialects.scalars import F32, SUBGROUP_SIZE, U32, U64
from vyre.dialects.tile import Point, hardware, tile_of
from vyre.dialects.tile.hardware import WARPGROUP_SIZE
from vyre.dialects.tile.layouts import CHUNK_BYTES, along, steps
from vyre.passes.tile.distribute.thread import Addresses, Registers, Shared, Thread, linear, runs

_STEP_BYTES = 32
"""Tensor cores go along the common axis by so many bytes."""
_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}


def _depth(op: tile.DotOp) -> int:
    return tile_of(op.operands[0]).shape[1]


def _steps_on(op: tile.DotOp, axis: int) -> list[Point]:
    """How the bits of a thread's index move it among the rows of A, or the columns of B."""
    return [along(axis, step[axis]) for step in op.tile.distributed.threads]


def by_fma(thread: Thread, op: tile.DotOp, a: Shared, b: Shared, sums: Registers) -> Registers:
    """A loop along the common axis. Each thread adds the outer product of its rows and columns."""
    layout, shape, is_gpu = op.tile.distributed, op.tile.shape, thread.options.has_subgroups
    unrolled = min(_depth(op), 4 if is_gpu else 1)  # so that an operand's loads are vectors

    def operand(shared: Shared, axis: int, counter: Value) -> Registers:
        held, major = shared.held, shared.held.swizzled.major
        own = [held.offset(step) // 4 for step in _steps_on(op, axis)]
        moved = [held.offset(step) // 4 for step in steps(1 - axis, unrolled, _depth(op))]
        moving = linear(thread.id, own) ^ linear(counter, moved)
        address = Addresses(shared.start / 4, moving, [*own, *moved])
        points = [along(axis, x, k) for k in range(unrolled) for x in layout.positions(shape, axis)]
        length = min(layout.run(shape, axis), 4) if major == axis else unrolled
        found: Registers = {}
        for run in runs(points, major, length):
            words = thread.read(address(held.offset(run[0]) // 4), length)
            found.update(zip(run, thread.unpack(held, words), strict=True))
        return found

    def body(counter: Value, *carried: Value) -> list[Value]:
        x, y = operand(a, 0, counter), operand(b, 1, counter)
        totals = dict(zip(sums, carried, strict=True))
        for k, (row, column) in product(range(unrolled), sums):
            left, right, total = x[row, k], y[k, column], totals[row, column]
            is_fused = thread.options.has_fma and total.scalar is F32
            totals[row, column] = (
                left.apply("fma", right, total) if is_fused else left * right + total
            )
        return list(totals.values())

    totals = thread.b.for_(0, _depth(op) // unrolled, body, list(sums.values()))
    return dict(zip(sums, totals, strict=True))


def _quad(row: int, column: int) -> list[Point]:
    """A thread's four sums in a block of 16 x 8, in the order of the instructions."""
    return [(row, column), (row, column + 1), (row + 8, column), (row + 8, column + 1)]


def _left_words(thread: Thread, op: tile.DotOp, a: Registers, row: int, k: int) -> list[Value]:
    """A thread's four words of a block of A that is in registers."""
    held = tile_of(op.operands[0])
    word = 4 // held.itemsize
    corners = (row, k), (row + 8, k), (row, k + 4 * word), (row + 8, k + 4 * word)
    return thread.pack(held, [a[r, c + j] for r, c in corners for j in range(word)])


def _matrices(
    thread: Thread, op: tile.DotOp, shared: Shared, axis: int
) -> Callable[[Point], list[Value]]:
    """What loads 16 rows of A, or 16 columns of B, by 32 bytes. Each thread points to a line."""
    held, major = shared.held, shared.held.swizzled.major
    half, across = along(1 - axis, CHUNK_BYTES // held.itemsize), along(axis, 8)
    lanes = [*steps(1 - major, 1, 8), *((half, across) if axis else (across, half))]
    address = thread.addresses(shared, [*lanes, *_steps_on(op, axis)[5:]])

    def load(corner: Point) -> list[Value]:
        at = thread.memory, address(held.offset(corner))
        return thread.emit(hardware.LdmatrixOp, *at, gives=[U32] * 4, trans=major == axis)

    return load


def by_mma(
    thread: Thread, op: tile.DotOp, a: Shared | Registers, b: Shared, sums: Registers
) -> Registers:
    layout, sums, element = op.tile.distributed, dict(sums), b.held.element.name
    rows, columns = ([x for x in layout.positions(op.tile.shape, k) if not x % 16] for k in (0, 1))
    load_a = (
        _matrices(thread, op, a, 0)
        if isinstance(a, Shared)
        else lambda at: _left_words(thread, op, a, *at)
    )
    load_b = _matrices(thread, op, b, 1)
    for k in range(0, _depth(op), _STEP_BYTES // b.held.itemsize):
        x, y = {r: load_a((r, k)) for r in rows}, {c: load_b((k, c)) for c in columns}
        for row, column, half in product(rows, columns, (0, 1)):
            quad = _quad(row, column + 8 * half)
            operands = *x[row], *y[column][2 * half :][:2], *(sums[point] for point in quad)
            added = thread.emit(
                hardware.MmaOp, *operands, gives=[op.tile.scalar] * 4, element=element
            )
            sums.update(zip(quad, added, strict=True))
    return sums


def _descriptors(
    thread: Thread, op: tile.DotOp, shared: Shared, axis: int
) -> Callable[[Point], Value]:
    """What gives the matrix descriptor of the warpgroup's block of an operand, from a corner.

    Its fields count 16 bytes: the start, the step between panels at bit 16, the step between groups
    of eight lines at bit 32. Bit 62 has the swizzle.
    """
    held, major, skipped = shared.held, shared.held.swizzled.major, SUBGROUP_SIZE.bit_length() - 1
    width = held.swizzled.width(held.shape, held.itemsize)
    leading = held.shape[1 - major] * width if major == axis else CHUNK_BYTES
    start = thread.emit(hardware.AddressOp, thread.memory, gives=[U32])[0] + shared.start
    moves = _steps_on(op, axis)[skipped + 2 :]  # The four subgroups of a warpgroup share it.
    start += linear(thread.subgroup, [0, 0, *map(held.offset, moves)])
    low = (start & 0x3FFFF) >> 4 | leading >> 4 << 16
    high = 8 * width >> 4 << 32 | _SWIZZLE_MODES[width] << 62
    return lambda corner: (low + (held.offset(corner) >> 4)).to(U64) | high


def _sums_of(op: tile.DotOp, lanes: int) -> dict[Point, list[Point]]:
    """For the corner of each instruction's block, the thread's sums in it."""
    layout, (rows, columns) = op.tile.distributed, op.tile.shape
    widest = 256 if lanes <= 2 * WARPGROUP_SIZE else 128  # The sums must leave some registers.
    width = min([columns, widest, *(c for _, c in layout.threads[5:] if c)])
    corners = product(range(0, rows, 64), range(0, columns, width))
    return {
        (r, c): [point for k in range(0, width, 8) for point in _quad(r, c + k)]
        for r, c in corners
        if not r & layout.covered(0) and not c & layout.covered(1)
    }


def drain(thread: Thread, sums: Registers, later: int) -> Registers:
    values: Sequence[Value] = list(sums.values())
    values = thread.emit(
        hardware.WaitOp, *values, gives=[F32] * len(values), queue="wgmma", later=later
    )
    thread.may_be_read = True
    return dict(zip(sums, values, strict=True))


def by_wgmma(
    thread: Thread, op: tile.DotOp, a: Shared | Registers, b: Shared, sums: Registers
) -> Registers:
    blocks, depths = _sums_of(op, thread.lanes), range(0, _depth(op), 16)
    corners, settings = list(product({r for r, _ in blocks}, depths)), {}
    if isinstance(a, Shared):
        describe_a = _descriptors(thread, op, a, 0)
        left, settings["trans_a"] = (
            {at: [describe_a(at)] for at in corners},
            a.held.swizzled.major == 0,
        )
    else:
        left = {at: _left_words(thread, op, a, *at) for at in corners}
    describe_b, settings["trans_b"] = _descriptors(thread, op, b, 1), b.held.swizzled.major == 1
    is_zero = all(kernel.constant_bits(x.ssa) == 0 for x in sums.values())
    given = [] if is_zero else list(sums.values())
    fenced = thread.emit(hardware.WgmmaFenceOp, *given, gives=[F32] * len(given))
    totals = dict(zip(sums, fenced, strict=False))
    for k, ((row, column), points) in product(depths, blocks.items()):
        known = [totals[point] for point in points if point in totals]
        operands = [describe_b((k, column)), *left[row, k], *known]
        element, gives = b.held.element.name, [F32] * len(points)
        added = thread.emit(
            hardware.WgmmaOp, thread.memory, *operands, gives=gives, element=element, **settings
        )
        totals.update(zip(points, added, strict=True))
    thread.emit(hardware.CommitOp, queue="wgmma")
    return totals if op.in_flight else drain(thread, totals, 0)
