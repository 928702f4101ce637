"""A function as closures over numbered slots, made once and run for every batch.

While a segment runs, each value sits in a slot, as an array over the running threads. A value that
a later segment needs is then saved in a register, with the threads that it is for; the later
segment gathers the part that its own threads need. Slots and registers are reused as soon as their
values are dead, so memory follows what is live and not the size of the program.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from xdsl.ir import Attribute, SSAValue

from vyre.backends.reference.buffers import Buffer
from vyre.backends.reference.flow import Instruction, Segment, lay_out
from vyre.backends.reference.state import Step
from vyre.backends.reference.steps import make_step
from vyre.dialects import kernel
from vyre.dialects.operators.numerics import flush
from vyre.dialects.scalars import Array, Scalar


class Move(NamedTuple):
    slot: int
    register: int


@dataclass(frozen=True, slots=True)
class Routine:
    """A segment, ready to run. Each edge is its target's number and the slots that it hands on."""

    segment: Segment
    parameters: Sequence[int]
    restores: Sequence[Move]
    steps: Sequence[Step]
    saves: Sequence[Move]
    condition: int
    edges: Sequence[tuple[int, Sequence[int]]]
    may_hold: bool
    """Whether it begins with a loop's head or a barrier, where threads may be held."""


class Code:
    """The routines of a function. The first slots hold its arguments, constants and `alloc`s.

    `probe(op, slots of its operands)` gives a step to run just before each access.
    """

    def __init__(
        self,
        function: kernel.FuncOp,
        probe: Callable[[kernel.AccessOp, Sequence[int]], Step] | None = None,
    ) -> None:
        self._flushes, self._probe = kernel.flushes(function), probe
        self.slots: list[Any] = [None] * len(function.body.args)
        self.allocs: dict[int, kernel.AllocOp] = {}
        self._pinned: dict[Hashable, int] = {v: n for n, v in enumerate(function.body.args)}
        segments = lay_out(function)
        for segment in segments:
            segment.instructions = [i for i in segment.instructions if not self._pin(i)]
        self._first_free = len(self.slots)
        self._registers = self._assign_registers(segments)
        self.register_count = max(self._registers.values(), default=-1) + 1
        self.routines = [self._translate(segment) for segment in segments]

    def scalar(self, scalar: Scalar, bits: int) -> Array:
        """What the slot of a constant or a parameter holds."""
        return flush(scalar.array(bits)) if self._flushes else scalar.array(bits)

    def _pin(self, instruction: Instruction) -> bool:
        """Give a constant, an `alloc` or a table a permanent slot. Gives whether it was one."""
        op, slot = instruction.action, len(self.slots)
        if type(op) is kernel.ConstantOp:
            self.slots.append(self.scalar(Scalar.of(op.result), op.bits.data))
        elif type(op) is kernel.AllocOp:
            self.slots.append(None)
            self.allocs[slot] = op
        elif type(op) is kernel.TableOp:
            self.slots.append(Buffer(op.label.data, op.elements, op.layout.count))
        else:
            return False
        self._pinned[op.result] = slot
        return True

    def _assign_registers(self, segments: Sequence[Segment]) -> dict[Hashable, int]:
        """A linear scan. A value lives to its last use, or to the end of a loop that reuses it."""
        born: dict[Hashable, int] = {}
        dies: dict[Hashable, int] = {}
        for segment in segments:
            born.update((value, segment.number) for value in _definitions(segment))
            for _, value in _uses(segment):
                birth, end, loop = born.get(value, segment.number), segment.number, segment.loop
                if birth < end:
                    while loop is not None and loop.head.number > birth:
                        end, loop = loop.last, loop.outer
                    dies[value] = max(end, dies.get(value, 0))
        registers: dict[Hashable, int] = {}
        free: dict[Attribute, list[int]] = defaultdict(list)
        expiring: dict[int, list[SSAValue]] = defaultdict(list)
        fresh = count()
        for segment in segments:
            for value in filter(dies.__contains__, _definitions(segment)):
                assert isinstance(value, SSAValue)
                spare = free[value.type]
                registers[value] = spare.pop() if spare else next(fresh)
                expiring[dies[value]].append(value)
            for value in expiring.pop(segment.number, ()):
                free[value.type].append(registers[value])
        return registers

    def _translate(self, segment: Segment) -> Routine:
        own = dict.fromkeys(_definitions(segment))
        last_use = {value: at for at, value in _uses(segment) if value not in self._pinned}
        live_in = [value for value in last_use if value not in own]
        saved = [value for value in own if value in self._registers]
        last_use.update(dict.fromkeys(saved, len(segment.instructions)))
        slots: dict[Hashable, int] = {}
        free: list[int] = []
        fresh = count(self._first_free)

        def define(values: Sequence[Hashable]) -> list[int]:
            slots.update((value, free.pop() if free else next(fresh)) for value in values)
            return find(values)

        def find(values: Sequence[Hashable]) -> list[int]:
            return [slots[value] if value in slots else self._pinned[value] for value in values]

        def moves(values: Sequence[Hashable]) -> list[Move]:
            return [Move(slots[value], self._registers[value]) for value in values]

        parameters, steps = define(segment.parameters), []
        define(live_in)
        for at, (action, operands, results) in enumerate(segment.instructions):
            if self._probe is not None and isinstance(action, kernel.AccessOp):
                steps.append(self._probe(action, find(operands)))
            steps.append(make_step(action, find(operands), define(results), flush=self._flushes))
            dead = [v for v in dict.fromkeys(operands) if last_use.get(v) == at]
            free += find(dead + [value for value in results if value not in last_use])
        self.slots += [None] * (next(fresh) - len(self.slots))
        return Routine(
            segment,
            parameters,
            moves(live_in),
            steps,
            moves(saved),
            find([segment.condition])[0] if segment.condition is not None else -1,
            [(edge.target.number, find(edge.values)) for edge in segment.edges],
            segment.begins is not None or segment.barrier is not None,
        )


def _definitions(segment: Segment) -> Iterator[Hashable]:
    yield from segment.parameters
    for instruction in segment.instructions:
        yield from instruction.results


def _uses(segment: Segment) -> Iterator[tuple[int, Hashable]]:
    """Each use of a value, with the position of the instruction. The edges come after the last."""
    for at, instruction in enumerate(segment.instructions):
        for value in instruction.operands:
            yield at, value
    end = len(segment.instructions)
    if segment.condition is not None:
        yield end, segment.condition
    for edge in segment.edges:
        for value in edge.values:
            yield end, value
