"""One thread's view of tiles: its registers, its addresses in memory, and its barriers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_, xor
from typing import NamedTuple, TypeAlias, cast

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.attributes import IdKind, NaturalAttr
from vyre.dialects.kernel import Builder, Value, operator_of
from vyre.dialects.operators import Flag
from vyre.dialects.scalars import BOOL, F32, SUBGROUP_SIZE, U32, Element
from vyre.dialects.tile import Distributed, Point, hardware
from vyre.dialects.tile.layouts import CHUNK_BYTES, along
from vyre.passes.tile.allocate import ALIGNMENT, OFFSET
from vyre.passes.tile.base import ARENA, TilePass

Registers: TypeAlias = dict[Point, Value]
"""A thread's elements of a tile, by their offsets from its first."""


class Shared(NamedTuple):
    """A tile in workgroup memory, and the byte at which it starts."""

    held: tile.Tile
    start: Value


def linear(value: Value, images: Sequence[int]) -> Value:
    """The exclusive or of `images[k]` over the set bits k of a value."""
    masks: dict[int, int] = defaultdict(int)
    for k, image in enumerate(images):
        for j in range(image.bit_length()):
            if image >> j & 1:
                masks[j - k] |= 1 << k
    terms = [
        (value & mask) << shift
        if shift > 0
        else (value & mask) >> -shift
        if shift
        else value & mask
        for shift, mask in masks.items()
    ]
    return reduce(xor, terms) if terms else value.constant(0)


class Addresses:
    """`start + (moving ^ constant)`, for many constants.

    Only the bits that `moving` can have need the exclusive or. The others are added, which costs
    nothing, since instructions take a constant offset.
    """

    def __init__(self, start: Value, moving: Value, images: Sequence[int]) -> None:
        self._start, self._moving, self._mask = start, moving, reduce(or_, images, 0)
        self._known: dict[int, Value] = {}

    def __call__(self, constant: int) -> Value:
        if (low := constant & self._mask) not in self._known:
            self._known[low] = self._start + (self._moving ^ low if low else self._moving)
        rest = constant - low
        return self._known[low].apply("add", rest, flag=Flag.NO_WRAP) if rest else self._known[low]


def number_of(op: Operation, name: str) -> int:
    """An attribute that `vyre-tile-allocate` has left."""
    return cast(NaturalAttr, op.attributes[name]).data


class Thread:
    """The state of the rewrite. `b` stands before the op that is being replaced."""

    def __init__(self, function: kernel.FuncOp, options: TilePass) -> None:
        self.function, self.options, self.lanes = function, options, function.interface.lanes
        self.b = Builder.at_start(function)
        self.id = self.b.id(IdKind.LINEAR)
        words = -(-number_of(function, ARENA) // CHUNK_BYTES) * 4
        self.memory = self.id.ssa
        """The array that holds all tiles, if any is in workgroup memory."""
        if words:
            alloc = self.b.insert(kernel.AllocOp("tiles", U32, words, uninitialized=True))
            self.memory, alloc.result.name_hint = alloc.result, "tiles"
            if options.sm == 90:
                alloc.attributes["alignment"] = NaturalAttr(ALIGNMENT)
        self.subgroup = self.id / SUBGROUP_SIZE
        """A shuffle tells `ptxas` that its threads agree on this, as sm_90's instructions need."""
        if options.sm == 90 and self.lanes > SUBGROUP_SIZE:
            first = kernel.ShuffleOp(self.subgroup.ssa, self.b.ssa(0), all_threads=True)
            self.subgroup = self.b.value(first)
        self.may_be_read, self.is_unpublished = False, False
        """Whether, since the last barrier, threads may have read that array, or written to it."""
        self._unpacked: dict[tuple[SSAValue, int], tuple[Value, int]] = {}
        """For an element of so many bytes: the word that it came from, and its position there."""

    def emit(
        self,
        kind: type[hardware.HardwareOp],
        *operands: Value | SSAValue | int,
        gives: Sequence[Element] = (),
        **settings: bool | int | str,
    ) -> list[Value]:
        """Insert a hardware op."""
        op = kind(list(map(self.b.ssa, operands)), [x.type for x in gives], (), **settings)
        return [self.b[result] for result in self.b.insert(op).results]

    def first_only(self, body: Callable[[], object], condition: Value | None = None) -> None:
        """Have one thread act for the workgroup."""

        def alone() -> None:
            body()

        def elect() -> None:
            self.b.if_(self.emit(hardware.ElectOp, gives=[BOOL])[0], alone)

        is_first = self.subgroup == 0
        self.b.if_(is_first if condition is None else is_first & condition, elect)

    def coordinate(self, layout: Distributed, axis: int) -> Value:
        """Of the thread's first element."""
        return linear(self.id, [step[axis] for step in layout.threads])

    def is_original(self, layout: Distributed) -> Value | None:
        """Whether the thread is the first of those with the same elements, if there are others."""
        copies = sum(1 << k for k, step in enumerate(layout.threads) if not any(step))
        return self.id & copies == 0 if copies else None

    # Barriers. Any two uses of the array may overlap, so each write waits for all earlier reads.

    def barrier(self, *, workgroup_only: bool = True) -> None:
        self.b.insert(kernel.BarrierOp(workgroup_only=workgroup_only))
        self.may_be_read = self.is_unpublished = False

    def publish(self) -> None:
        if self.is_unpublished:
            self.barrier()

    def before_reading(self) -> None:
        self.publish()
        self.may_be_read = True

    def before_writing(self) -> None:
        if self.may_be_read:
            self.barrier()
        self.is_unpublished = True

    # Workgroup memory.

    def place_of(self, op: tile.TileOp) -> Shared:
        return Shared(op.tile, self.b.constant(number_of(op, OFFSET)))

    def addresses(self, shared: Shared, steps: Sequence[Point], unit: int = 1) -> Addresses:
        """In units of so many bytes, where each bit of the thread's index makes a step."""
        images = [shared.held.offset(step) // unit for step in steps]
        return Addresses(shared.start / unit, linear(self.id, images), images)

    def read(self, index: Value, count: int) -> list[Value]:
        if count == 1:
            return [self.b.load(self.memory, index, in_bounds=True)]
        op = self.b.insert(kernel.LoadVectorOp(self.memory, index.ssa, count, in_bounds=True))
        return [self.b[word] for word in op.results]

    def write(self, index: Value, words: Sequence[Value], mask: Value | None = None) -> None:
        if mask is None and len(words) > 1:
            values = [word.ssa for word in words]
            self.b.insert(kernel.StoreVectorOp(self.memory, index.ssa, values, in_bounds=True))
            return
        for k, word in enumerate(words):
            self.b.store(self.memory, index + k if k else index, word, mask, in_bounds=True)

    # Words.

    def pack(
        self, held: tile.Tile, values: Sequence[Value], *, any_nan: bool = True
    ) -> list[Value]:
        """Neighbouring elements of up to 32 bits, as the words that they fill."""
        count = 4 // held.itemsize
        return [
            self._word(held, values[k : k + count], any_nan) for k in range(0, len(values), count)
        ]

    def _word(self, held: tile.Tile, parts: Sequence[Value], any_nan: bool) -> Value:
        if held.element is F32:
            return parts[0].apply("bits", flag=Flag.ANY_NAN if any_nan else None)
        sources = [self._unpacked.get((part.ssa, held.itemsize), (part, -1)) for part in parts]
        if all(x.ssa is sources[0][0].ssa and at == k for k, (x, at) in enumerate(sources)):
            return sources[0][0]
        names, operands = zip(*(operator_of(part.ssa) for part in parts), strict=True)
        if (
            self.options.sm >= 80
            and held.scalar is U32
            and set(names) == {f"to_{held.element}"}
            and len(parts) == 2
        ):
            floats, element = [x[0] for x in operands], held.element.name
            return self.emit(
                hardware.PackOp, *floats, gives=[U32], element=element, any_nan=any_nan
            )[0]
        bits = 8 * held.itemsize
        fields = [x.to(U32) & (1 << bits) - 1 if bits < 32 else x.to(U32) for x in parts]
        return reduce(or_, (x << bits * k if k else x for k, x in enumerate(fields)))

    def unpack(self, held: tile.Tile, words: Sequence[Value]) -> list[Value]:
        """The inverse of `pack`."""
        if held.itemsize == 4:
            return [
                x.apply("from_bits") if held.element is F32 else x.to(held.scalar) for x in words
            ]
        values, unit = [], held.element.unit
        for word in words:
            for k in range(4 // held.itemsize):
                field = (word >> unit.bits * k if k else word).to(held.scalar)
                values.append(unit.narrow(field, lambda name, x, n: x.apply(name, n)))
                self._unpacked[values[-1].ssa, held.itemsize] = word, k
        return values


def runs(points: Sequence[Point], axis: int, length: int) -> list[list[Point]]:
    """A thread's elements in groups of neighbours on an axis."""
    firsts = [point for point in points if not point[axis] % length]
    return [[along(axis, p[axis] + k, p[1 - axis]) for k in range(length)] for p in firsts]
