"""Random programs that have one right answer: none races, and none depends on the order of atomics.

That holds by construction:

- A thread writes only elements that it owns. It reads those of others only between two barriers,
  where nobody writes.
- Shared elements change by one commutative atomic. Where the old value is used, the thread adds
  `old² − new²` to a tally, and that sum telescopes to the same total in any order.
- Every variable and every point of control has a level, the threads that are sure to agree on it.
  Barriers stand only where the level allows.
- All traps of a program have the same tag and address, and every loop is bounded.

Each variable is folded into a checksum as its scope ends, so that little of a program is dead.
"""

from __future__ import annotations

from random import Random

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from vyre.dialects import program
from vyre.dialects.attributes import IdKind
from vyre.dialects.program import Access, WireType
from vyre.dialects.scalars import U32
from vyre.tools.fuzz import values
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.expressions import Variable
from vyre.tools.fuzz.layout import Level, Memory
from vyre.tools.fuzz.local_arrays import LocalArrays

OWNERS = ("me", "lane")
"""The variables that say which elements a thread owns, in storage and in workgroup memory."""


def generate(seed: int, size: int = 10) -> Case:
    """The program of a seed, with about `size` statements, and its inputs.

    The programs of odd seeds keep f32 subnormals, and the others flush them.
    """
    return _Generator(Random(seed)).case(size, subnormals=seed % 2 == 1)


class _Generator(LocalArrays):
    def case(self, size: int, *, subnormals: bool) -> Case:
        layout, random = self.layout, self.random
        for _ in range(random.randint(1, 2) * layout.has("calls")):
            self._define_function()
        for binding, memory in enumerate(layout.memories):
            self._declare(binding, memory)
        self.emit(program.ParameterOp("n", WireType(layout.parameter.name)))
        self.here.variables.append(Variable("n", layout.parameter, Level.GRID, is_mutable=False))
        self._name_owners()
        self.emit(program.LetOp("sum", self.number(0)))
        self._budget = random.randint(size // 2, size + size // 2)
        self._statements(self._budget)
        self._store_sum()
        kernel = program.KernelOp(layout.workgroup, self.here.block, subnormals=subnormals)
        given = (m for m in layout.memories if m.access in (Access.READ_ONLY, Access.READ_WRITE))
        return Case(
            ModuleOp([*(function for function, _, _ in self._functions), kernel]),
            layout.grid,
            {m.name: values.contents(random, m.element, m.length) for m in given},
            {"n": values.pattern(random, layout.parameter)},
        )

    def _declare(self, binding: int, memory: Memory) -> None:
        access, contents = memory.access, None
        is_fixed = not access.is_argument or access is Access.WRITE_ONLY or self.chance(0.4)
        least = memory.length if is_fixed else self.random.choice((0, 0, memory.length // 2))
        if access is Access.CONSTANT:
            contents = values.contents(self.random, memory.element, least)
        declared = memory.name, access, WireType(memory.element)
        self.emit(program.BufferOp(*declared, binding=binding, count=least, contents=contents))

    def _name_owners(self) -> None:
        layout = self.layout

        def position(kind: IdKind, axis: int = 0) -> SSAValue:
            return self.value(program.IdOp(kind, axis))

        if layout.has("axes"):
            me, stride = position(IdKind.LINEAR), layout.width
            for axis, extent in enumerate(layout.grid):
                if extent > 1:
                    offset = self.apply("mul", position(IdKind.WORKGROUP, axis), stride)
                    me = self.apply("add", me, offset)
                stride *= extent
        else:
            me = position(IdKind.GLOBAL)
        self.emit(program.LetOp("me", me))
        self.here.variables.append(Variable("me", U32, Level.THREAD, is_mutable=False))
        if any(memory.access is Access.WORKGROUP for memory in layout.memories):
            self.emit(program.LetOp("lane", position(IdKind.LINEAR)))

    def _define_function(self) -> None:
        scalars, result = [self.any_scalar(), self.any_scalar()], self.any_scalar()
        variables = [Variable(name, s, Level.THREAD) for name, s in zip("xy", scalars, strict=True)]
        source = self.layout.memories[0]
        self._budget = 3
        with self.inside(
            variables=variables, memories=[source], control=Level.THREAD, result=result, depth=1
        ) as body:
            self._statements(3)
            self.emit(program.LeaveOp(self.expression(result)))
        function = program.FunctionOp(self._fresh("f"), [source.name, "x", "y"], body)
        self._functions.append((function, scalars, result))
