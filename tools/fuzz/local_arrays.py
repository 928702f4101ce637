"""Statements on private arrays, at and near the limits of promotion and of eliding zero fills."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from vyre.dialects import program
from vyre.dialects.scalars import I32, U32
from vyre.tools.fuzz.idioms import Idioms
from vyre.tools.fuzz.layout import Level, Memory, Use


class LocalArrays(Idioms):
    def idioms(self, may_loop: bool) -> list[tuple[float, Callable[[], None]]]:
        arrays = [m for m in self.here.memories if m.use is Use.PRIVATE]
        if not arrays:
            return super().idioms(may_loop)
        array = self.random.choice(arrays)
        return [
            *super().idioms(may_loop),
            (4, lambda: self._put(array, self._local_index(array))),
            (4, lambda: self._get(array, self._local_index(array))),
            (1, lambda: self._clear(array)),
            (3 * may_loop, lambda: self._sweep(array)),
            (3 * may_loop, lambda: self._stack(array)),
        ]

    def _local_index(self, array: Memory) -> SSAValue:
        if self.chance(0.8):
            return self.number(self.random.randrange(min(array.length, 4)))
        return self.apply("rem", self.expression(U32, depth=0), array.length + 1)

    def _clear(self, array: Memory) -> None:
        self.emit(program.ClearOp(array.name))

    def _put(self, array: Memory, index: SSAValue) -> None:
        value = self.expression(array.scalar, depth=1)
        if array.element in ("f16", "bf16"):
            value = self.cast(value, array.element)
        self.emit(program.StoreOp(array.name, index, value))

    def _get(self, array: Memory, index: SSAValue) -> None:
        self._observe(self._bind(self.load(array, index), array.scalar))

    def _sweep(self, array: Memory) -> None:
        """A loop that fills the array from about its start, and one that reads about as far."""
        length = min(array.length, 8)
        for access in (self._put, self._get):
            name, upper = self._fresh("i"), self.number(length + self.random.choice((0, 0, -1, 1)))
            lower = self.number(self.chance(0.1))
            with self.inside(**self._counting(Level.GRID, name)) as body:
                self._statements(self.chance(0.2))
                access(array, self.read(name))
            self.emit(program.ForOp(name, lower, upper, body))

    def _stack(self, array: Memory) -> None:
        """Pushes and pops under branches. At times one is off by one, or finds the stack empty."""
        scalar, top, name = self.random.choice((U32, I32)), self._fresh("top"), self._fresh("i")

        def move(operator: str) -> None:
            step = self.number(self.choose([(20, 1), (1, 0), (1, 2)]), scalar)
            self.emit(program.AssignOp(top, self.apply(operator, self.read(top), step)))

        self.emit(program.LetOp(top, self.number(self.chance(0.1), scalar)))
        bounds = self.number(0), self.number(3 if self.here.in_loop else 9)
        with self.inside(**self._counting(Level.THREAD, name)) as body:
            for _ in range(self.random.randint(1, 2)):
                with self._when(self._condition(Level.THREAD), Level.THREAD):
                    self._put(array, self.read(top))
                    move("add")
            test = self.choose([(4, "gt"), (4, "ne"), (1, "ge")])
            with self._when(self.apply(test, self.read(top), self.number(0, scalar)), Level.THREAD):
                move("sub")
                self._get(array, self.read(top))
        self.emit(program.ForOp(name, *bounds, body))
