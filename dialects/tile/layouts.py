"""Layouts: which thread holds each element of a tile, or where it lies in workgroup memory.

Extents are powers of two, so a layout is a linear map between vectors of bits, with exclusive or
for addition: Triton's *linear layout* (Zhou et al., arXiv 2505.23819). A `Distributed` layout says
how far each bit of a thread's index moves in the tile. The bits of a row or a column that no thread
bit covers number that thread's registers. This is the accumulator of one `mma.sync`, on 16 x 8:

    threads<c2, c4, r1, r2, r4>       thread 13 = 0b01101 is at column 2 and row 1 + 2,
                                      and c1 and r8 give it (3, 2), (3, 3), (11, 2) and (11, 3)

A thread bit that moves nowhere, written `0`, makes copies: that is all there is to broadcasting.
Transposing swaps `r` and `c`, and costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

Point: TypeAlias = tuple[int, int]
"""A row and a column, or a shape."""
ORIGIN = (0, 0)
CHUNK_BYTES = 16
"""What a vector access moves, and a swizzle keeps together."""
LINE_BYTES = 128
"""The 32 banks of workgroup memory, side by side."""


def along(axis: int, step: int, across: int = 0) -> Point:
    """The point that is at `step` on one axis, and at `across` on the other."""
    return (across, step) if axis else (step, across)


def steps(axis: int, start: int, stop: int) -> list[Point]:
    """The bits of one axis, from the power of two `start` to below `stop`."""
    return [along(axis, 1 << k) for k in range(start.bit_length() - 1, stop.bit_length() - 1)]


def power_above(n: int) -> int:
    """The least power of two that is at least `n`."""
    return 1 << (max(n, 1) - 1).bit_length()


def shrunk(shape: Point, most: float) -> Point:
    """A shape of at most so many elements, by halving the longer axis."""
    extents = list(shape)
    while extents[0] * extents[1] > max(most, 1):
        extents[extents[1] >= extents[0]] //= 2
    return extents[0], extents[1]


@dataclass(frozen=True)
class Distributed:
    """A tile in registers. `threads[k]` is the step that bit k of the thread's index makes."""

    threads: tuple[Point, ...]

    @classmethod
    def of(cls, bits: Iterable[Point], threads: int) -> Distributed:
        """A layout that gives each bit of a thread's index the next step, or 0 if none is left."""
        count = threads.bit_length() - 1
        return cls((*bits, *[ORIGIN] * count)[:count])

    @classmethod
    def blocked(cls, shape: Point, threads: int, axis: int, run: int) -> Distributed:
        """A blocked layout: consecutive threads hold consecutive runs of elements on an axis."""
        bits = *steps(axis, run, shape[axis]), *steps(1 - axis, 1, shape[1 - axis])
        return cls.of(bits, threads)

    def __str__(self) -> str:
        words = (f"r{r}" if r else f"c{c}" if c else "0" for r, c in self.threads)
        return f"threads<{', '.join(words)}>"

    @property
    def T(self) -> Distributed:
        return Distributed(tuple((c, r) for r, c in self.threads))

    def within(self, shape: Point) -> Distributed:
        """The layout of a smaller tile that broadcasts to this one, or is reduced from it."""
        return Distributed(tuple((r % shape[0], c % shape[1]) for r, c in self.threads))

    def covered(self, axis: int) -> int:
        """The bits of a coordinate that come from the thread's index."""
        return sum(step[axis] for step in self.threads)

    def positions(self, shape: Point, axis: int) -> list[int]:
        """A thread's coordinates on an axis, less its first."""
        covered = self.covered(axis)
        return [k for k in range(shape[axis]) if not k & covered]

    def registers(self, shape: Point) -> list[Point]:
        """A thread's elements, as offsets from its first."""
        return list(product(self.positions(shape, 0), self.positions(shape, 1)))

    def run(self, shape: Point, axis: int) -> int:
        """How many consecutive elements on an axis each thread holds."""
        covered = self.covered(axis) | shape[axis]
        return covered & -covered

    @property
    def fastest(self) -> int:
        """The axis along which consecutive threads advance."""
        return next((int(c > 0) for r, c in self.threads if r or c), 1)


@dataclass(frozen=True)
class Swizzled:
    """A tile in workgroup memory, whose elements are contiguous on the axis `major`.

    That axis is cut into *panels* of at most 128 bytes, which lie one after another. Within a
    panel, the number of each 128-byte line is xored into that of its 16-byte chunks. So eight
    rows at one column meet eight different banks. These are the swizzles of 128, 64 and 32 bytes
    that `wgmma` and tensor copies know.
    """

    major: int

    def __str__(self) -> str:
        return f"swizzled<{'rc'[self.major]}>"

    @property
    def T(self) -> Swizzled:
        return Swizzled(1 - self.major)

    def width(self, shape: Point, itemsize: int) -> int:
        """The bytes in a row of a panel."""
        return min(shape[self.major] * itemsize, LINE_BYTES)

    def offset(self, point: Point, shape: Point, itemsize: int) -> int:
        """The byte at which an element lies. It is linear in the point."""
        width, other = self.width(shape, itemsize), 1 - self.major
        panel, within = divmod(point[self.major] * itemsize, width)
        plain = (panel * shape[other] + point[other]) * width + within
        return plain ^ plain // LINE_BYTES * CHUNK_BYTES % width


Layout: TypeAlias = Distributed | Swizzled
