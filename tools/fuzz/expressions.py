"""Random expressions of a given type, on which a given set of threads is sure to agree."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import program
from vyre.dialects.attributes import IdKind, Order, Reduction, Scope
from vyre.dialects.operators import OPERATORS, Operator, transcendental
from vyre.dialects.program import Access, WireType
from vyre.dialects.program.expressions import is_literal_zero
from vyre.dialects.scalars import BOOL, I32, NARROW_TYPES, SCALARS, U32, Scalar
from vyre.tools.fuzz import values
from vyre.tools.fuzz.layout import Layout, Level, Memory, Use

T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)

# The operators that optimisers have the most rules for come up most often.
_COMMON = {"add", "sub", "mul", "div", "rem", "and", "or", "shl", "shr", "min"}
_COMMON |= {"lt", "eq", "select"}
_ID_LEVELS = {IdKind.WORKGROUP_COUNT: Level.GRID, IdKind.WORKGROUP: Level.WORKGROUP}


class Variable(NamedTuple):
    name: str
    scalar: Scalar
    level: Level
    is_mutable: bool = True


class _Recipe(NamedTuple):
    """All that is needed to make an expression again."""

    seed: int
    scalar: Scalar
    level: Level
    depth: int


@dataclass(frozen=True)
class Context:
    """Where code is being generated, and so what it may do."""

    block: Block
    variables: list[Variable]
    memories: Sequence[Memory]
    control: Level = Level.GRID
    depth: int = 0
    loop: Level | None = None
    """The threads that leave the innermost loop together, if jumps are allowed here."""
    in_loop: bool = False
    reading: Scope | None = None
    """Between two barriers of this scope, threads read each other's elements and write none."""
    result: Scalar | None = None
    """In a function, the type that it gives."""


@cache
def _operators(
    result: Scalar, scalars: tuple[Scalar, ...], slow: bool
) -> list[tuple[Operator, Scalar]]:
    return [
        (operator, scalar)
        for operator in OPERATORS.values()
        if slow or operator.name not in transcendental.ROUTINES
        for scalar in scalars
        if scalar in operator.types and operator.result(scalar) is result
        for _ in range(4 if operator.name in _COMMON else 1)
    ]


class Expressions:
    """Emits the ops of expressions at the end of the current block."""

    def __init__(self, random: Random) -> None:
        self.random, self.layout = random, Layout(random)
        self.here = Context(Block(), [], self.layout.memories)
        self._recipes: list[_Recipe] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choose(self, options: Sequence[tuple[float, T]]) -> T:
        """One option, by weight. A weight of 0 rules it out."""
        return self.random.choices([o for _, o in options], [w for w, _ in options])[0]

    def any_scalar(self) -> Scalar:
        return self.random.choice(self.layout.scalars)

    @contextmanager
    def inside(self, **changes: Any) -> Iterator[Block]:
        """Generate into a new block, which is a scope."""
        outer = self.here
        inner = replace(outer, block=Block(), variables=[*outer.variables], depth=outer.depth + 1)
        self.here = replace(inner, **changes)
        yield self.here.block
        self.here = outer

    def emit(self, op: OpT) -> OpT:
        self.here.block.add_op(op)
        return op

    def value(self, op: Operation) -> SSAValue:
        return self.emit(op).results[0]

    def number(self, number: int, scalar: Scalar = U32) -> SSAValue:
        return self.value(program.LiteralOp(scalar.encode(number), scalar))

    def read(self, name: str) -> SSAValue:
        return self.value(program.VarOp(name))

    def apply(self, name: str, *operands: SSAValue | int) -> SSAValue:
        """An operator. A Python integer stands for a u32."""
        arguments = [self.number(x) if isinstance(x, int) else x for x in operands]
        return self.value(program.ApplyOp(name, *arguments))

    def cast(self, value: SSAValue, target: str) -> SSAValue:
        return self.value(program.CastOp(value, WireType(target)))

    def convert(self, value: SSAValue, source: Scalar, target: Scalar) -> SSAValue:
        return value if source is target else self.cast(value, target.name)

    def expression(self, scalar: Scalar, level: Level = Level.THREAD, depth: int = 2) -> SSAValue:
        """Now and then an earlier recipe is followed again, which gives common subexpressions."""
        known = [r for r in self._recipes[-12:] if r.scalar is scalar and r.level <= level]
        if known and depth and self.chance(0.2):
            recipe = self.random.choice(known)
        else:
            recipe = _Recipe(self.random.getrandbits(32), scalar, level, depth)
            self._recipes.append(recipe)
        with self.following(recipe.seed):
            return self._expression(recipe.scalar, recipe.level, recipe.depth)

    @contextmanager
    def following(self, seed: int) -> Iterator[None]:
        """Draw from a seed of its own, so that the same code can be made again."""
        outer, self.random = self.random, Random(seed)
        yield
        self.random = outer

    def _expression(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        here, has, deep = self.here, self.layout.has, depth > 0
        variables = [v for v in here.variables if v.scalar is scalar and v.level <= level]
        leaf = 1 if not deep else 0.25 if scalar is not BOOL else 0.05
        make: Callable[[Scalar, Level, int], SSAValue] = self.choose(
            [
                (leaf * 2, self._literal),
                (leaf * 6 * bool(variables), lambda *_: self.read(self._recent(variables).name)),
                (leaf * 1.5 * (scalar in (U32, I32)), self._position),
                (leaf * 3 * (depth >= 0), self._load),
                (deep * 5, self._operator),
                (deep * 1.5 * (scalar.is_integer or scalar is BOOL), self._ranged),
                (deep * 0.5, self._conversion),
                (deep * 0.5 * (scalar is BOOL), self._logic),
                (deep * 1.5 * (has("subgroups") and level is Level.THREAD), self._subgroup),
                (deep * 0.1 * (level is not Level.THREAD), self._assumption),
            ]
        )
        return make(scalar, level, depth - 1)

    def _recent(self, variables: Sequence[Variable]) -> Variable:
        return self.random.choice(variables[-3:] if self.chance(0.5) else variables)

    def _literal(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        return self.value(program.LiteralOp(values.pattern(self.random, scalar), scalar))

    def _position(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        kinds = [kind for kind in IdKind if _ID_LEVELS.get(kind, Level.THREAD) <= level]
        axis = self.random.randrange(3) if self.layout.has("axes") or self.chance(0.1) else 0
        make: Callable[[], Operation] = self.choose(
            [
                (6, lambda: program.IdOp(self.random.choice(kinds), axis)),
                (2, lambda: program.LengthOp(self.random.choice(self.here.memories).name)),
                (level is Level.THREAD, program.SubgroupIdOp),
                (0.2, program.SubgroupSizeOp),
            ]
        )
        return self.convert(self.value(make()), U32, scalar)

    def _operator(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        scalars = tuple(s for s in SCALARS if s in self.layout.scalars)
        choices = _operators(scalar, scalars, self.layout.has("transcendentals"))
        operator, on = self.random.choice(choices)
        first, *rest = operator.operand_types(on)
        start = self.random.getstate() if rest and self.chance(0.08) else None
        operands = [self._expression(first, level, depth)]
        for kind in rest:
            if start is not None:
                self.random.setstate(start)
            is_literal = start is None and kind is not BOOL and self.chance(0.35)
            operands.append((self._literal if is_literal else self._expression)(kind, level, depth))
        if operator.name in ("div", "rem") and is_literal_zero(operands[1]):
            operands[1] = self.apply("neg", operands[1])  # the validator refuses a bare zero
        return self.apply(operator.name, *operands)

    def _ranged(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        """Arithmetic or a comparison near the limits of a range that an analysis can know."""
        on = self.random.choice((U32, U32, I32)) if scalar is BOOL else scalar
        bound = self.random.choice((1, 3, 4, 7, 8, 31, 32, self.layout.width, 255))
        limiter = self.random.choice(("and", "rem", "min", "shr"))
        limited = self.apply(limiter, self._expression(on, level, depth), self.number(bound, on))
        names = ("lt", "le", "gt", "ge", "eq", "ne") if scalar is BOOL else ("add", "sub", "mul")
        near = self.number(self.random.choice((0, 1, bound - 1, bound, bound + 1)), on)
        return self.apply(self.random.choice(names), limited, near)

    def _conversion(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        source = self.any_scalar()
        value = self._expression(source, level, depth)
        if source.bits == scalar.bits > 1 and self.chance(0.4):
            return self.value(program.BitcastOp(value, WireType(scalar.name)))
        if self.layout.has("narrow") and self.chance(0.5):
            narrow = [name for name, wide in NARROW_TYPES.items() if wide in self.layout.scalars]
            value = self.cast(value, self.random.choice(narrow))
        return self.cast(value, scalar.name)

    def _logic(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        name = self.random.choice(("logical_and", "logical_or", "logical_not"))
        kinds = self.random.choices((BOOL, BOOL, U32), k=1 if name == "logical_not" else 2)
        return self.apply(name, *(self._expression(kind, level, depth + 1) for kind in kinds))

    def _subgroup(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        if scalar is U32 and self.chance(0.3):
            return self.value(program.BallotOp(self._expression(BOOL, level, 1)))
        value = self._expression(scalar, level, depth)
        if self.chance(0.5):
            reductions = [r for r in Reduction if scalar in OPERATORS[r].types]
            return self.value(program.ReduceOp(self.random.choice(reductions), value))
        mixer = self.random.choice(("xor", "add", "sub", "and"))
        source = self.apply(
            mixer, self.value(program.SubgroupIdOp()), self._expression(U32, level, -1)
        )
        return self.value(program.ShuffleOp(value, source))

    def _assumption(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        scope = Scope.GRID if level is Level.GRID else Scope.WORKGROUP
        return self.value(program.AssumeUniformOp(scope, self._expression(scalar, level, depth)))

    def _load(self, scalar: Scalar, level: Level, depth: int) -> SSAValue:
        readable = [m for m in self.here.memories if self._may_read(m, level)]
        fitting = [m for m in readable if m.scalar is scalar]
        memory = self.random.choice(fitting if fitting and self.chance(0.7) else readable)
        loaded = self.load(memory, self.read_index(memory, level, depth))
        return self.convert(loaded, memory.scalar, scalar)

    def _may_read(self, memory: Memory, level: Level) -> bool:
        if memory.use is Use.INPUT:
            return True
        if memory.use is Use.PRIVATE:
            return False  # a stray load would spoil the shapes that `local_arrays.py` forms
        if level is not Level.THREAD or memory.access is Access.WRITE_ONLY:
            return False
        return memory.use is Use.OWNED or self._is_settled(memory)

    def _is_settled(self, memory: Memory) -> bool:
        """Whether no thread at all can be writing to the buffer."""
        reading = self.here.reading
        return reading is Scope.GRID or (
            reading is Scope.WORKGROUP and memory.level is not Level.GRID
        )

    def load(self, memory: Memory, index: SSAValue) -> SSAValue:
        loaded = self.value(program.LoadOp(memory.name, index, self.order(memory, Order.ACQUIRE)))
        return self.cast(loaded, "f32") if memory.element in ("f16", "bf16") else loaded

    def order(self, memory: Memory, strongest: Order) -> Order:
        if memory.use is Use.INPUT or not self.layout.has("orders"):
            return Order.PLAIN
        orders = [Order.PLAIN, Order.STALE_OK] + [Order.RELAXED, strongest] * memory.is_atomic
        return self.random.choice(orders)

    def read_index(self, memory: Memory, level: Level, depth: int) -> SSAValue:
        if memory.use is Use.INPUT or self._is_settled(memory):
            return self.any_index(memory, level, depth)
        if (reading := self.here.reading) is None:
            return self.own_index(memory)
        # Flipping low bits stays within the scope wherever they divide the workgroup's size.
        span = math.gcd(self.layout.width, 32 if reading is Scope.SUBGROUP else 1024)
        return self.own_index(memory, neighbour=self.random.randrange(span))

    def any_index(self, memory: Memory, level: Level, depth: int) -> SSAValue:
        """An index that is mostly in bounds, and often one past them."""
        size = max(memory.length + self.random.choice((0, 0, 1)), 1)
        per_thread = level is Level.THREAD and self.here.result is None

        def some(scalar: Scalar = U32) -> SSAValue:
            return self._expression(scalar, level, min(depth, 0))

        def me() -> SSAValue:
            return self.read("me" if memory.level is Level.GRID else "lane")

        make: Callable[[], SSAValue] = self.choose(
            [
                (5 * per_thread, me),
                (3 * per_thread, lambda: self.apply("add", me(), self.random.choice((1, 2, -1)))),
                (2 * per_thread, lambda: self.apply("add", me(), some())),
                (2, lambda: self.number(self.random.choice((0, 0, 1, size - 1, size)))),
                (3, lambda: self.apply(self.random.choice(("rem", "min")), some(), size)),
                (1, lambda: self.apply("and", some(), (1 << (size - 1).bit_length()) - 1)),
                (1, lambda: some(self.random.choice((U32, I32)))),
            ]
        )
        return make()

    def own_index(self, memory: Memory, slot: int | None = None, neighbour: int = 0) -> SSAValue:
        """The index of one of the thread's own elements, or those of thread `own ^ neighbour`."""
        is_global = memory.level is Level.GRID
        owner = self.read("me" if is_global else "lane")
        owner = self.apply("xor", owner, neighbour) if neighbour else owner
        if memory.slots == 1:
            return owner
        if slot is None and self.chance(0.3):
            offset = self.apply("and", self._expression(U32, Level.THREAD, -1), memory.slots - 1)
        else:
            offset = self.number(self.random.randrange(memory.slots) if slot is None else slot)
        if memory.is_strided:
            owners = self.layout.threads if is_global else self.layout.width
            return self.apply("add", self.apply("mul", offset, owners), owner)
        return self.apply("add", self.apply("mul", owner, memory.slots), offset)
