"""The scratch memory in which a split kernel keeps its state between launches."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import BlockArgument, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Builder, Value
from vyre.dialects.scalars import Scalar
from vyre.passes.grid_sync.cooperative import workgroup_index
from vyre.passes.words import from_words, to_words, word_count


class Frame:
    """A workgroup's share of one scratch buffer. Neighbouring threads use neighbouring words."""

    def __init__(self, function: kernel.FuncOp) -> None:
        self._function, self._threads = function, function.interface.lanes
        self._offsets: dict[object, int] = {}
        self._size = 0
        self._scratch: BlockArgument | None = None
        self._base: SSAValue | None = None

    def store(self, key: object, value: Value) -> None:
        """Keep a value of this thread under a key."""
        b = value.builder
        self._write(key, self._threads, b.id(IdKind.LINEAR), value)

    def load(self, b: Builder, key: object, scalar: Scalar) -> Value:
        """What this thread last kept under a key; zero at first."""
        return self._read(key, self._threads, b.id(IdKind.LINEAR), scalar)

    def copy(self, buffer: SSAValue, rank: Value, team: Value, *, restore: bool) -> None:
        """Save a buffer of workgroup memory, or restore it, with threads ranked 0 to `team` - 1."""
        b, (element, _, count) = rank.builder, kernel.layout_of(buffer)

        def move(index: Value) -> list[Value]:
            b.break_if(index >= count, index)
            if restore:
                value = self._read(buffer, count, index, element.scalar)
                b.store(buffer, index, value, in_bounds=True)
            else:
                self._write(buffer, count, index, b.load(buffer, index, in_bounds=True))
            return [index + team]

        b.loop(move, [rank])

    def copy_private(self, b: Builder, buffer: SSAValue, *, restore: bool) -> None:
        """Save this thread's private array, or restore it."""
        element, _, count = kernel.layout_of(buffer)

        def move(index: Value) -> None:
            place = buffer, count * self._threads, index * self._threads + b.id(IdKind.LINEAR)
            if restore:
                b.store(buffer, index, self._read(*place, element.scalar), in_bounds=True)
            else:
                self._write(*place, b.load(buffer, index, in_bounds=True))

        b.for_(0, count, move)

    def finish(self) -> None:
        """Fix the size, once nothing more is to be kept."""
        if self._scratch is not None and self._base is not None:
            self._function.describe(self._scratch, per_workgroup=self._size)
            b = Builder.at_start(self._function)
            base = workgroup_index(b) * self._size
            base.ssa.name_hint = "frame"
            self._base.replace_all_uses_with(base.ssa)

    def _write(self, key: object, count: int, index: Value, value: Value) -> None:
        scratch, places = self._places(key, count, index, value.scalar)
        for place, word in zip(places, to_words(value), strict=True):
            index.builder.store(scratch, place, word, in_bounds=True)

    def _read(self, key: object, count: int, index: Value, scalar: Scalar) -> Value:
        scratch, places = self._places(key, count, index, scalar)
        return from_words([index.builder.load(scratch, x, in_bounds=True) for x in places], scalar)

    def _places(
        self, key: object, count: int, index: Value, scalar: Scalar
    ) -> tuple[SSAValue, Sequence[Value]]:
        if self._scratch is None or self._base is None:
            self._scratch = self._function.require(Role.SCRATCH)
            self._base = kernel.IdOp(IdKind.WORKGROUP).result  # stands in until the size is known
        if key not in self._offsets:
            self._offsets[key] = self._size
            self._size += count * word_count(scalar)
        first = index.builder[self._base] + index
        offsets = (self._offsets[key] + count * word for word in range(word_count(scalar)))
        return self._scratch, [first + offset if offset else first for offset in offsets]
