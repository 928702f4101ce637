"""Random statements that keep a program free of races and independent of order."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import Any

from xdsl.ir import Block, SSAValue

from vyre.dialects import program
from vyre.dialects.attributes import Order, Scope
from vyre.dialects.program import AtomicKind, Ordering
from vyre.dialects.scalars import BOOL, U32, Scalar
from vyre.tools.fuzz import values
from vyre.tools.fuzz.expressions import Expressions, Variable
from vyre.tools.fuzz.layout import Level, Memory, Use

INDIVISIBLE = "indivisible"
"""The name of a region that is independent of order only as a whole."""
_DEEPEST = 4
_LEVELS = {
    Scope.GRID: Level.GRID,
    Scope.WORKGROUP: Level.WORKGROUP,
    Scope.SUBGROUP: Level.WORKGROUP,
}


class Statements(Expressions, ABC):
    """Emits statements at the end of the current block."""

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self._names = count()
        self._functions: list[tuple[program.FunctionOp, list[Scalar], Scalar]] = []
        self._budget = 0

    def _fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self._names)}"

    def _bind(self, value: SSAValue, scalar: Scalar, level: Level = Level.THREAD) -> Variable:
        variable = Variable(self._fresh("v"), scalar, level)
        self.emit(program.LetOp(variable.name, value))
        self.here.variables.append(variable)
        return variable

    def _level(self, least: Level = Level.GRID) -> Level:
        """A level at random; a program with barriers needs more uniform ones."""
        waits = self.layout.has("barriers") or self.layout.has("grid_syncs")
        weights = zip((2, 2, 3) if waits else (1, 1, 5), Level, strict=True)
        return max(self.choose(list(weights)), least)

    def _statements(self, most: int) -> None:
        first = len(self.here.variables)
        for _ in range(most):
            self._budget -= 1
            self._statement()
            if self._budget <= 0:
                break
        for variable in self.here.variables[first:]:
            if self.here.result is None and self.chance(0.85):
                self._observe(variable)

    def _observe(self, variable: Variable) -> None:
        """Fold every bit of a variable into the checksum."""
        name, scalar = variable.name, variable.scalar

        def bits() -> SSAValue:
            return self.apply("bits", self.read(name)) if scalar.is_float else self.read(name)

        word = self.convert(bits(), scalar.unsigned if scalar.is_float else scalar, U32)
        if scalar.bits == 64:
            word = self.apply("add", word, self.cast(self.apply("shr", bits(), 32), "u32"))
        mixed = self.apply("add", self.apply("mul", self.read("sum"), 31), word)
        self.emit(program.AssignOp("sum", mixed))

    def _block(self, **changes: Any) -> Block:
        with self.inside(**changes) as block:
            self._statements(self.random.randint(1, 3))
        return block

    def _statement(self) -> None:
        here, has = self.here, self.layout.has
        nests, in_kernel = here.depth < _DEEPEST and self._budget > 0, here.result is None
        writes = in_kernel and here.reading is None
        scopes = [
            scope
            for scope, is_on in (
                (Scope.GRID, has("grid_syncs")),
                (Scope.WORKGROUP, has("barriers")),
                (Scope.SUBGROUP, has("barriers") and has("subgroups") and not has("returns")),
            )
            if is_on and here.control <= _LEVELS[scope] and writes
        ]
        make: Callable[[], object] = self.choose(
            [
                (4, self._let),
                (3, self._assign),
                (3 * writes, self._store),
                (3 * (nests and has("branches")), self._branch),
                (2 * (nests and has("loops")), self._for),
                (1 * (nests and has("loops")), self._while),
                (2.5 * (here.loop is not None and here.control <= here.loop), self._jump),
                (1.5 * (has("returns") and in_kernel), self._return),
                (2 * (not in_kernel), self._leave),
                (2 * bool(self._functions), self._call),
                (4 * bool(scopes), lambda: self._exchange(self.random.choice(scopes))),
                (1 * bool(scopes), lambda: self._barrier(self.random.choice(scopes))),
                (4 * (writes and has("atomics")), self._accumulate),
                (1.5 * (writes and has("atomics")), self._update_own),
                (1 * has("orders"), self._fence),
                *(self.idioms(nests and has("loops")) if in_kernel else ()),
                (2 * (writes and has("copies")), self._copy),
                (1.5 * has("traps"), self._trap),
                (2 * (has("prints") and in_kernel and not here.in_loop), self._print),
            ]
        )
        make()

    @abstractmethod
    def idioms(self, may_loop: bool) -> list[tuple[float, Callable[[], None]]]:
        """More kinds of statement for the kernel's own body, each with its weight."""

    def _let(self) -> None:
        scalar, level = self.any_scalar(), self._level(self.here.control)
        self._bind(self.expression(scalar, level, self.random.randint(1, 3)), scalar, level)

    def _assign(self) -> None:
        targets = [v for v in self.here.variables if v.is_mutable and v.level >= self.here.control]
        if not targets:
            self._let()
            return
        name, scalar, level, _ = self.random.choice(targets)
        value = self.expression(scalar, level, self.random.randint(0, 2))
        if self.chance(0.5):
            names = ("and", "or", "xor") if scalar is BOOL else ("add", "add", "mul", "min", "max")
            value = self.apply(self.random.choice(names), self.read(name), value)
        self.emit(program.AssignOp(name, value))

    def _owned(self) -> list[Memory]:
        return [m for m in self.here.memories if m.use is Use.OWNED and m.name != "out"]

    def _store(self, memory: Memory | None = None, slot: int | None = None) -> None:
        memory = memory or self.random.choice(self._owned())
        index = self.own_index(memory, slot)
        value = self.expression(memory.scalar, depth=2 if slot is None else 1)
        if memory.element in ("f16", "bf16"):
            value = self.cast(value, memory.element)
        self.emit(program.StoreOp(memory.name, index, value, self.order(memory, Order.RELEASE)))

    def _store_sum(self) -> None:
        self.emit(program.StoreOp("out", self.read("me"), self.read("sum")))

    def _condition(self, level: Level) -> SSAValue:
        if level is Level.THREAD and self.here.result is None and self.chance(0.2):
            limit = self.value(program.LengthOp(self.random.choice(self.here.memories).name))
            return self.apply(self.random.choice(("lt", "lt", "le", "ge")), self.read("me"), limit)
        return self.expression(BOOL, level, self.random.randint(1, 2))

    def _branch(self) -> None:
        level = self._level()
        condition, control = self._condition(level), max(level, self.here.control)
        then = self._block(control=control)
        otherwise = self._block(control=control) if self.chance(0.4) else None
        self.emit(program.IfOp(condition, then, otherwise))

    @contextmanager
    def _when(self, condition: SSAValue, level: Level) -> Iterator[None]:
        """Emit the caller's code in one arm of a branch, at times after another statement."""
        with self.inside(control=max(level, self.here.control)) as block:
            self._statements(self.chance(0.3))
            yield
        arms = (block, None) if self.chance(0.8) else (Block(), block)
        self.emit(program.IfOp(condition, *arms))

    def _looping(self, level: Level) -> dict[str, Any]:
        return {"control": max(level, self.here.control), "loop": level, "in_loop": True}

    def _counting(self, level: Level, name: str) -> dict[str, Any]:
        """As `_looping`, for a body that may read its counter."""
        counter = Variable(name, U32, max(level, self.here.control), is_mutable=False)
        return self._looping(level) | {"variables": [*self.here.variables, counter]}

    def _for(self) -> None:
        level, name = self._level(), self._fresh("i")
        start = self.choose([(8, 0), (3, self.random.randint(1, 3)), (0.5, 0xFFFFFFF8)])
        lower = self.number(start)
        if self.chance(0.5):
            upper = self.number(start + self.random.choice((0, 1, 2, 3, 4, 4, 7)))
        else:
            upper = self.apply("and", self.expression(U32, level, 1), self.random.choice((3, 7)))
            upper = self.apply("add", upper, start) if start > 3 else upper
        self.emit(program.ForOp(name, lower, upper, self._block(**self._counting(level, name))))

    def _while(self) -> None:
        level, name = self._level(), self._fresh("w")
        self.emit(program.LetOp(name, self.number(0)))
        looping = self._looping(level)
        self.here.variables.append(Variable(name, U32, looping["control"], is_mutable=False))
        with self.inside(**looping) as test:
            limit = self.apply("and", self.expression(U32, level, 1), 7)
            self.emit(program.ConditionOp(self.apply("lt", self.read(name), limit)))
        with self.inside(**looping) as body:
            self.emit(program.AssignOp(name, self.apply("add", self.read(name), 1)))
            self._statements(self.random.randint(1, 3))
        self.emit(program.WhileOp(test, body))

    def _jump(self) -> None:
        assert self.here.loop is not None
        level = min(self._level(), self.here.loop)
        with self._when(self._condition(level), level):
            self.emit(self.random.choice((program.BreakOp, program.ContinueOp))())

    def _return(self) -> None:
        with self._when(self._condition(level := self._level()), level):
            self._store_sum()
            self.emit(program.ReturnOp())

    def _leave(self) -> None:
        assert self.here.result is not None
        with self._when(self._condition(Level.THREAD), Level.THREAD):
            self.emit(program.LeaveOp(self.expression(self.here.result, depth=1)))

    def _call(self) -> None:
        function, scalars, result = self.random.choice(self._functions)
        source = self.value(program.BufferRefOp(self.layout.memories[0].name))
        arguments = [source, *(self.expression(scalar, depth=1) for scalar in scalars)]
        self._bind(self.value(program.CallOp(function.label.data, arguments)), result)

    def _barrier(self, scope: Scope) -> None:
        if scope is Scope.SUBGROUP:
            self.emit(program.SubgroupBarrierOp())
        else:
            ordering = Ordering.GRID_SYNC if scope is Scope.GRID else Ordering.SEQ_CST
            self.emit(program.BarrierOp(ordering))

    def _exchange(self, scope: Scope) -> None:
        """Write, synchronise, read what others wrote, and synchronise again; at times twice."""
        memory, recipe = self.random.choice(self._owned()), self.random.getrandbits(32)
        for _ in range(self.random.choice((1, 1, 2))):
            self._store(memory)
            self._barrier(scope)
            with self.inside(reading=scope, loop=None) as block:
                with self.following(recipe):
                    loaded = self.load(memory, self.read_index(memory, Level.THREAD, 1))
                self._observe(self._bind(loaded, memory.scalar))
                self._statements(self.random.choice((0, 0, 1, 2)))
            self.emit(program.BlockOp(block))
            self._barrier(scope)

    def _accumulate(self) -> None:
        totals = [m for m in self.here.memories if m.update and m.name != "tally"]
        memory = self.random.choice(totals)
        scalar, index = memory.scalar, self.any_index(memory, self._level(), 1)
        value = self.expression(scalar, self._level(), 1)
        if not memory.is_tallied:
            self.emit(program.AtomicOp(memory.update, memory.name, index, value))
            return
        cell, amount = self._bind(self.cast(index, "u32"), U32), self._bind(value, scalar)
        with self.inside() as block:
            operands = self.read(cell.name), self.read(amount.name)
            found = self.value(program.AtomicOp(memory.update, memory.name, *operands))
            old = self._bind(found, scalar)
            after = self.apply(memory.update, self.read(old.name), self.read(amount.name))
            squares = [
                self.cast(self.apply("mul", self.read(v.name), self.read(v.name)), "u32")
                for v in (old, self._bind(after, scalar))
            ]
            self.emit(program.AtomicOp("add", "tally", self.number(0), self.apply("sub", *squares)))
        self.emit(program.RegionOp(INDIVISIBLE, block))

    def _update_own(self, memory: Memory | None = None) -> None:
        """Any atomic at all, on an element that no other thread touches."""
        memory = memory or self.random.choice(self._owned())
        kind = self.random.choice(list(AtomicKind))
        if not (self.layout.has("atomics") and memory.is_atomic):
            return
        scalar = memory.scalar
        operand = self._bind(self.expression(scalar, depth=1), scalar)
        slot = self.random.randrange(memory.slots)
        with self.inside() as block:
            index, expected = self.own_index(memory, slot), None
            if kind.startswith("compare"):
                current = self.load(memory, self.own_index(memory, slot))
                parity = self.cast(self.apply("and", self.read("me"), 1), scalar.name)
                expected = self.apply("add", current, parity)
            atomic = program.AtomicOp(
                kind.value, memory.name, index, self.read(operand.name), expected
            )
            self.emit(program.AssignOp(operand.name, self.value(atomic)))
        self.emit(program.RegionOp(INDIVISIBLE, block))

    def _fence(self) -> None:
        self.emit(program.FenceOp(self.random.choice(list(Scope))))

    def _copy(self) -> None:
        memory = self._owned()[0]
        room = memory.slots * values.size_of(memory.element)
        # A 64-bit buffer that is copied is held as words, and so cannot be accessed atomically.
        is_atomic = self.layout.has("atomics") or self.layout.has("orders")
        if memory.is_strided or (is_atomic and memory.scalar.bits == 64):
            return
        skip, tag = self.random.randrange(room), self._fresh("t")
        offset = self.apply("add", self.apply("mul", self.read("me"), room), skip)
        size = self.apply("min", self.expression(U32, depth=0), room - skip)
        self.emit(program.AsyncStoreOp("in0", memory.name, offset, size, tag))
        self.emit(program.AsyncWaitOp(tag))

    def _trap(self) -> None:
        is_rare = self.apply("eq", self.apply("and", self.expression(U32), 0xFF), 9)
        with self.inside() as block:
            self.emit(program.TrapOp("fuzz", self.number(self.layout.threads)))
        self.emit(program.IfOp(is_rare, block))

    def _print(self) -> None:
        shown = [self.read("me"), self.expression(self.any_scalar(), depth=1)]
        self.emit(program.PrintOp("{}: {}", shown))
