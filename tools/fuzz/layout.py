"""The features, shape and buffers of a random program, drawn before any of its code.

Each program turns only some features on. That keeps it small, and gives the passes that apply
only to plain kernels their share of programs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from random import Random

from vyre.dialects.program import Access
from vyre.dialects.scalars import BOOL, F32, F64, I32, I64, NARROW_TYPES, U32, U64, Scalar
from vyre.dialects.syntax import Size
from vyre.tools.fuzz.values import scalar_of


class Level(IntEnum):
    """The threads that are sure to agree on a value, or to reach a statement together."""

    GRID = auto()
    WORKGROUP = auto()
    THREAD = auto()


class Use(Enum):
    """The discipline that keeps a buffer free of races."""

    INPUT = auto()
    """Never written."""
    OWNED = auto()
    """Each thread has `slots` elements of its own."""
    PRIVATE = auto()
    """Each thread has all of it to itself."""
    TOTAL = auto()
    """Changed only by one commutative atomic, `update`."""


@dataclass(frozen=True)
class Memory:
    name: str
    element: str
    length: int
    use: Use
    access: Access
    slots: int = 1
    is_strided: bool = False
    """Whether a thread's slots are a whole grid or workgroup apart, and not side by side."""
    update: str = ""
    is_tallied: bool = False
    """Whether the old value of every update is used."""

    @property
    def scalar(self) -> Scalar:
        """The type that its elements compute in."""
        return scalar_of(self.element)

    @property
    def is_atomic(self) -> bool:
        """Whether its elements can be accessed atomically."""
        return self.element in ("u32", "i32", "u64", "i64")

    @property
    def level(self) -> Level:
        """The widest set of threads that shares it."""
        return Level.WORKGROUP if self.access is Access.WORKGROUP else Level.GRID


_FEATURES = {
    "floats": 0.45,
    "transcendentals": 0.1,
    "wide": 0.2,
    "doubles": 0.12,
    "narrow": 0.25,
    "branches": 0.8,
    "loops": 0.6,
    "returns": 0.3,
    "calls": 0.2,
    "barriers": 0.3,
    "grid_syncs": 0.12,
    "atomics": 0.35,
    "subgroups": 0.25,
    "orders": 0.12,
    "copies": 0.12,
    "traps": 0.1,
    "prints": 0.04,
    "axes": 0.2,
    "locals": 0.3,
    "tables": 0.2,
}
_LINES = [(n, 1, 1) for n in (1, 4, 12, 32, 32, 33, 64, 64, 96, 128)]
_BOXES = [(4, 4, 1), (8, 8, 1), (3, 5, 3), (1, 40, 1), (16, 2, 2)]
_COMMUTATIVE = ("add", "add", "add", "or", "and", "xor", "min", "max")


class Layout:
    def __init__(self, random: Random) -> None:
        self.features = {name for name, chance in _FEATURES.items() if random.random() < chance}
        self.scalars: list[Scalar] = [U32, U32, I32, BOOL]
        for feature, scalars in (("floats", [F32, F32]), ("wide", [U64, I64]), ("doubles", [F64])):
            self.scalars += scalars * self.has(feature)
        self.workgroup: Size = random.choice(_BOXES if self.has("axes") else _LINES)
        self.grid: Size = (random.choice((1, 2, 3, 5, 9)), 1, 1)
        if self.has("axes"):
            self.grid = (random.randint(1, 3), random.randint(1, 2), random.randint(1, 2))
        self.width = math.prod(self.workgroup)
        self.threads = self.width * math.prod(self.grid)
        self.parameter = random.choice(self.scalars)
        self.memories = self._draw_memories(random)

    def has(self, feature: str) -> bool:
        assert feature in _FEATURES
        return feature in self.features

    def _draw_memories(self, random: Random) -> list[Memory]:
        elements = [scalar.name for scalar in self.scalars]
        if self.has("narrow"):
            elements += [name for name, scalar in NARROW_TYPES.items() if scalar in self.scalars]
        integers = [scalar.name for scalar in self.scalars if scalar.is_integer]
        shared, plain = Access.WORKGROUP, Access.READ_WRITE

        def given(name: str, element: str) -> Memory:
            n = self.threads
            sizes = 0, 1, 7, 64, n - 1, n, n + 3, 4 * n
            length = random.choices(sizes, (1, 2, 6, 6, 6, 12, 6, 12))[0]
            return Memory(name, element, length, Use.INPUT, Access.READ_ONLY)

        def owned(name: str, element: str, access: Access) -> Memory:
            slots = random.choice((1, 1, 2, 4))
            length = slots * (self.width if access is shared else self.threads)
            length = max(length - random.choice((0, 0, 0, 1, 5)), 1)
            return Memory(name, element, length, Use.OWNED, access, slots, random.random() < 0.3)

        def total(name: str, access: Access) -> Memory:
            length, update = random.choice((1, 4, 16)), random.choice(_COMMUTATIVE)
            memory = Memory(name, random.choice(integers), length, Use.TOTAL, access, update=update)
            return replace(memory, is_tallied=random.random() < 0.4)

        memories = [
            given("in0", "u32"),
            given("in1", random.choice(elements)),
            owned("own", random.choice(elements), plain),
            Memory("out", "u32", self.threads, Use.OWNED, Access.WRITE_ONLY),
        ]
        if self.has("barriers") or random.random() < 0.1:
            memories.append(owned("tile", random.choice(elements), shared))
        if self.has("atomics"):
            memories.append(total("total", plain))
            memories.append(Memory("tally", "u32", 2, Use.TOTAL, plain, update="add"))
            memories += [total("local_total", shared)] * self.has("barriers")
        for name in ("local0", "local1")[: self.has("locals") and random.randint(1, 2)]:
            element, length = random.choice(elements), random.choice((1, 3, 4, 4, 8, 37, 300))
            memories.append(Memory(name, element, length, Use.PRIVATE, Access.PRIVATE))
        for name in ("table0", "table1")[: self.has("tables") and random.randint(1, 2)]:
            element, length = random.choice(elements), random.choice((1, 5, 8, 9, 70, 5000))
            memories.append(Memory(name, element, length, Use.INPUT, Access.CONSTANT))
        return memories
