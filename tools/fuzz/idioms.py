"""The shapes that the optimiser looks for, which statements drawn one by one would seldom form."""

from __future__ import annotations

from collections.abc import Callable

from xdsl.ir import SSAValue

from vyre.dialects import program
from vyre.dialects.scalars import BOOL, U32
from vyre.tools.fuzz.layout import Level, Memory, Use
from vyre.tools.fuzz.statements import INDIVISIBLE, Statements


class Idioms(Statements):
    def idioms(self, may_loop: bool) -> list[tuple[float, Callable[[], None]]]:
        writes, own = self.here.reading is None, self._owned()[0]
        updates = may_loop and writes and self.layout.has("atomics")
        return [
            (1.5 * writes, self._revisit),
            (0.5, self._consecutive),
            (0.4 * may_loop, self._settling_loop),
            (0.8 * may_loop, self._summing_loop),
            (1.5 * (updates and own.is_atomic), lambda: self._retry_loop(own)),
            (1.5 * updates, self._histogram_loop),
        ]

    def _revisit(self) -> None:
        """Two accesses to one element, with something between them that may change it."""
        memory = self.random.choice(self._owned())
        slot = self.random.randrange(memory.slots)

        def load() -> None:
            self._bind(self.load(memory, self.own_index(memory, slot)), memory.scalar)

        def store() -> None:
            self._store(memory, slot)

        def anywhere() -> None:
            self._store(memory)

        def sometimes() -> None:
            with self._when(self._condition(Level.THREAD), Level.THREAD):
                self.random.choice((store, load))()

        def repeatedly() -> None:
            with self.inside(**self._looping(Level.THREAD)) as body:
                load()
                self._observe(self.here.variables[-1])
                store()
            iterations = self.apply("and", self.expression(U32, depth=0), 3)
            self.emit(program.ForOp(self._fresh("i"), self.number(0), iterations, body))

        def atomically() -> None:
            self._update_own(memory)

        between = anywhere, sometimes, repeatedly, self._statement, atomically
        for choices in ((load, store), between, (load, load, store)):
            self.random.choice(choices)()

    def _consecutive(self) -> None:
        """Accesses that could be one vector's."""
        if self.here.reading is None and self.chance(0.4):
            memory = self.random.choice(self._owned())
            for slot in range(memory.slots):
                self._store(memory, slot)
            return
        memory = self.random.choice([m for m in self.here.memories if m.use is Use.INPUT])
        width, start = self.random.choice((2, 4)), self.random.choice((0, 0, 0, 1))
        for offset in range(start, start + width):
            index = self.apply("add", self.apply("mul", self.read("me"), width), offset)
            self._bind(self.load(memory, index), memory.scalar)

    def _settling_loop(self) -> None:
        """A long counted loop whose later iterations may, or may not, have nothing left to do."""
        state, name = self._bind(self.expression(U32, depth=1), U32), self._fresh("i")
        bounds = self.number(0), self.number(12 if self.here.in_loop else 40)
        with self.inside(**self._counting(Level.THREAD, name)) as body:
            limit = self.read(name) if self.chance(0.3) else self.random.randint(0, 3)
            is_busy = self.apply(self.random.choice(("gt", "ne")), self.read(state.name), limit)
            with self._when(is_busy, Level.THREAD):
                self.emit(program.AssignOp(state.name, self.apply("shr", self.read(state.name), 2)))
        self.emit(program.ForOp(name, *bounds, body))

    def _summing_loop(self) -> None:
        """A loop over a stretch of an input, which may run past its end."""
        memory = self.random.choice([m for m in self.here.memories if m.use is Use.INPUT])
        scalar, name = memory.scalar, self._fresh("i")
        total = self._bind(self.expression(scalar, depth=0), scalar)
        lower = self.apply("and", self.expression(U32, self._level(), 0), 3)
        upper = self.apply("and", self.expression(U32, self._level(), 1), 31)
        stride = self.random.choice((1, 1, 2, self.layout.width, 1 << 30))
        with self.inside(**self._looping(Level.THREAD)) as body:
            index = self.apply("mul", self.read(name), stride)
            index = self.apply("add", index, self.read("me")) if self.chance(0.5) else index
            operands = self.read(total.name), self.load(memory, index)
            mixer = "xor" if scalar is BOOL else self.random.choice(("add", "sub", "max"))
            self.emit(program.AssignOp(total.name, self.apply(mixer, *operands)))
            self._statements(self.chance(0.3))
        self.emit(program.ForOp(name, lower, upper, body))

    def _retry_loop(self, memory: Memory) -> None:
        """A loop that reads a word atomically and halves it, until there is nothing left to do."""
        scalar, slot = memory.scalar, self.random.randrange(memory.slots)
        floor = self._bind(self.expression(scalar, depth=0), scalar)

        def atomic(kind: str, value: SSAValue, expected: SSAValue | None = None) -> SSAValue:
            index = self.own_index(memory, slot)
            return self.value(program.AtomicOp(kind, memory.name, index, value, expected))

        with self.inside() as region:
            bounds = self.number(0), self.number(self.random.choice((5, 40)))
            with self.inside() as body:
                seen = self._bind(atomic("or", self.number(0, scalar)), scalar).name
                is_busy = self.apply("gt", self.read(seen), self.read(floor.name))
                with self.inside() as step:
                    half = self.apply("shr", self.read(seen), 1)
                    expected = self.read(seen) if self.chance(0.5) else None
                    atomic("min" if expected is None else "compare_exchange", half, expected)
                self.emit(program.IfOp(is_busy, step))
            self.emit(program.ForOp(self._fresh("i"), *bounds, body))
        self.emit(program.RegionOp(INDIVISIBLE, region))

    def _histogram_loop(self) -> None:
        """Atomics on every iteration, which could be gathered before they reach memory."""
        name = self._fresh("i")
        upper = self.apply("and", self.expression(U32, self._level(), 1), 7)
        with self.inside(**self._counting(Level.THREAD, name)) as body:
            self._accumulate()
        self.emit(program.ForOp(name, self.number(0), upper, body))
