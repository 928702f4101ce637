"""Loads and stores between arrays and registers: masked at the edges, and vectors if aligned."""

from __future__ import annotations

from functools import cache, reduce
from operator import and_
from typing import NamedTuple

from vyre.dialects import kernel, tile
from vyre.dialects.kernel import Value
from vyre.dialects.operators import Flag, select
from vyre.dialects.scalars import I64, U32
from vyre.dialects.tile import Distributed, Point, hardware
from vyre.passes.tile.boxes import aligned_run, has_whole_rows, unit_axis
from vyre.passes.tile.distribute.thread import Registers, Thread, runs


class Window(NamedTuple):
    """One axis of a box: its origin modulo 2^32, and the part `[low, high)` that is inside."""

    start: Value
    low: Value | None
    high: Value


def window(origin: Value, extent: Value, length: int) -> Window:
    if not origin.scalar.is_signed:
        start = origin if origin.scalar is U32 else origin.apply("min", U32.highest).to(U32)
        return Window(start, None, extent.apply("max", start) - start)
    near = origin.to(I64).apply("max", -length).apply("min", 1 << 32)
    high = (extent.to(I64) - near).apply("max", 0).apply("min", length)
    return Window(near.to(U32), (-near).apply("max", 0).to(U32), high.to(U32))


class Elements:
    """The index of each of a thread's elements of a box, and whether it is inside the array."""

    def __init__(
        self, thread: Thread, op: tile.BoxOp, layout: Distributed, only: Value | None = None
    ) -> None:
        b, (_, origin, (offset, extents, strides), axes) = thread.b, op.box
        self._first, tests = b[offset], [] if only is None else [only]
        self._windows: dict[int, tuple[Value, Window, Value]] = {}
        for letter, start, extent, stride in zip(axes, origin, extents, strides, strict=True):
            axis = "rc".find(letter)
            part = window(b[start], b[extent], 1 if axis < 0 else op.moved.shape[axis])
            if axis < 0:
                tests += [part.high > 0, *([] if part.low is None else [part.low == 0])]
                self._first += part.start * b[stride]
            else:
                own = thread.coordinate(layout, axis)
                self._windows[axis] = own, part, b[stride]
                self._first += (part.start + own) * b[stride]
        if tests:
            own, part, step = self._windows[1]
            part = part._replace(high=select(reduce(and_, tests), part.high, 0))
            self._windows[1] = own, part, step
        self.inner = unit_axis(op)
        self._inside, self._line = cache(self._is_inside), cache(self._line_start)

    def _is_inside(self, axis: int, k: int) -> Value:
        own, (_, low, high), _ = self._windows[axis]
        at = own + k if k else own
        return at < high if low is None else (at < high) & (at >= low)

    def _line_start(self, k: int) -> Value:
        return self._first + self._windows[1 - self.inner][2] * k if k else self._first

    def inside(self, point: Point) -> Value:
        return reduce(and_, (self._inside(axis, point[axis]) for axis in self._windows))

    def remaining(self, point: Point) -> Value:
        """How many elements from one that is inside to the end of the array's row."""
        own, part, _ = self._windows[self.inner]
        return part.high - own - point[self.inner]

    def index(self, point: Point) -> Value:
        line, (_, part, stride) = self._line(point[1 - self.inner]), self._windows[self.inner]
        if not (k := point[self.inner]):
            return line
        # If an element is inside and the origin is not negative, the thread's first is inside too.
        is_forward = part.low is None and kernel.constant_bits(stride.ssa) == 1
        return line.apply("add", stride * k, flag=Flag.NO_WRAP if is_forward else None)


def _vector_length(thread: Thread, op: tile.BoxOp) -> int:
    held = op.moved
    if not (thread.options.sm and held.itemsize <= 4 and has_whole_rows(op)):
        return 1
    length = min(aligned_run(op), held.distributed.run(held.shape, unit_axis(op)))
    return length if length * held.itemsize >= 4 else 1


def load(thread: Thread, op: tile.LoadOp) -> Registers:
    held, b, buffer, fill = op.tile, thread.b, op.operands[0], op.operands[-1]
    elements, length = Elements(thread, op, held.distributed), _vector_length(thread, op)
    found: Registers = {}
    for points in runs(held.distributed.registers(held.shape), elements.inner, length):
        index, inside = elements.index(points[0]), elements.inside(points[0])
        if length == 1:
            values = [b.load(buffer, index, inside, in_bounds=op.in_bounds is not None)]
        else:
            words = [U32] * (length * held.itemsize // 4)
            loaded = thread.emit(hardware.LoadWordsOp, buffer, index, inside, gives=words)
            values = thread.unpack(held, loaded)
        if kernel.constant_bits(fill) != 0:
            values = [select(inside, value, b[fill]) for value in values]
        found.update(zip(points, values, strict=True))
    return found


def store(thread: Thread, op: tile.StoreOp, registers: Registers) -> None:
    held, buffer, length = op.moved, op.operands[0], _vector_length(thread, op)
    elements = Elements(thread, op, held.distributed, thread.is_original(held.distributed))
    for points in runs(list(registers), elements.inner, length):
        index, inside = elements.index(points[0]), elements.inside(points[0])
        values = [registers[point] for point in points]
        if length == 1:
            thread.b.store(buffer, index, values[0], inside, in_bounds=op.in_bounds is not None)
        else:
            words = thread.pack(held, values, any_nan=False)
            thread.emit(hardware.StoreWordsOp, buffer, index, inside, *words)
