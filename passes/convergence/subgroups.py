"""Subgroup ops, once every thread reaches them, as the target's instructions or through memory.

A thread that takes no part offers a neutral value: false, zero, or the reduction's identity.
What the target has no instruction for is a butterfly of exchanges. In a short last subgroup the
absent threads cannot pass on partial results, so only thread 0 ends with the whole, and shares it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Reduction, Scope
from vyre.dialects.kernel import Builder, Update, Value, operator_of
from vyre.dialects.operators import select
from vyre.dialects.operators.intervals import FULL, Interval, transfer
from vyre.dialects.scalars import BOOL, I32, SUBGROUP_SIZE, U32
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.convergence.workgroup_vote import workgroup_vote
from vyre.passes.edits import allocate, replace
from vyre.passes.words import from_words, to_words

_LAST_LANE = SUBGROUP_SIZE - 1


@dataclass(frozen=True)
class LowerSubgroupsPass(KernelPass):
    """Lower converged subgroup ops to the target's or, with `subgroups=false`, to barriers.

    `reductions=false` is for a target that has shuffles and ballots, but no reductions.
    """

    name = "vyre-lower-subgroups"
    subgroups: bool = True
    reductions: bool = True

    def run(self, function: kernel.FuncOp) -> None:
        lowering = _Native(function, self.reductions) if self.subgroups else _Emulated(function)
        for op in ops_of(function, kernel.SubgroupOp):
            is_native = self.subgroups and (self.reductions or not isinstance(op, kernel.ReduceOp))
            if op.all_threads is None or not is_native:
                replace(op, *lowering.lower(op))


def _interval(value: SSAValue, depth: int = 4) -> Interval:
    """The bounds of a u32, from the few operators that compute it."""
    if (bits := kernel.constant_bits(value)) is not None:
        return bits, bits
    name, operands = operator_of(value)
    if depth and name in ("and", "min", "rem", "or", "xor"):
        return transfer(name, [_interval(operand, depth - 1) for operand in operands], U32)
    return FULL[U32]


def _offered(value: Value, mask: SSAValue | None, neutral: int) -> Value:
    if mask is None:
        return value
    if value.scalar is BOOL and not neutral:
        return value & value.builder[mask]
    return select(value.builder[mask], value, value.from_pattern(neutral, value.scalar))


class _Lowering(ABC):
    ROUNDS: ClassVar[Sequence[Sequence[int]]]
    """The butterfly's strides, grouped by the exchange that serves them."""

    def __init__(self, function: kernel.FuncOp) -> None:
        self._function = function
        self._threads = function.interface.lanes
        self._is_ragged = self._threads % SUBGROUP_SIZE != 0

    @abstractmethod
    def barrier(self) -> Operation: ...

    @abstractmethod
    def ballot(self, condition: Value) -> Value: ...

    @abstractmethod
    def exchange_word(self, word: Value, lanes: Sequence[Value]) -> list[Value]:
        """The word of each of these threads; anything, for one that is absent."""

    def lower(self, op: kernel.SubgroupOp) -> list[Value]:
        b = Builder.before(op)
        if isinstance(op, kernel.BallotOp):
            return [self.ballot(_offered(b[op.condition], op.mask, 0))]
        if isinstance(op, kernel.ShuffleOp):
            return self._fetch(_offered(b[op.value], op.mask, 0), [b[op.lane]], 0)
        if isinstance(op, kernel.ReduceOp):
            reduction, value = op.reduction.data, b[op.value]
            return [
                self.reduce(reduction, _offered(value, op.mask, reduction.identity(value.scalar)))
            ]
        b.insert(self.barrier())
        return []

    def exchange(self, value: Value, lanes: Sequence[Value]) -> list[Value]:
        fetched = [self.exchange_word(word, lanes) for word in to_words(value)]
        return [from_words(words, value.scalar) for words in zip(*fetched, strict=True)]

    def reduce(self, reduction: Reduction, value: Value) -> Value:
        b = value.builder
        if value.scalar is BOOL:
            votes = self.ballot(~value if reduction is Reduction.AND else value)
            if reduction is Reduction.XOR:
                return votes.apply("popcount") & 1 != 0
            return votes == 0 if reduction is Reduction.AND else votes != 0
        lane = b.id(IdKind.LINEAR) & _LAST_LANE
        for strides in self.ROUNDS:
            offsets = [0]
            for stride in reversed(strides):
                offsets += [offset | stride for offset in offsets]
            partners = [lane ^ offset for offset in offsets[1:]]
            values = [value, *self._fetch(value, partners, reduction.identity(value.scalar))]
            while half := len(values) // 2:
                values = [values[i].apply(reduction, values[i + half]) for i in range(half)]
            (value,) = values
        return self.exchange(value, [b.constant(0)])[0] if self._is_ragged else value

    def _fetch(self, value: Value, lanes: Sequence[Value], absent: int) -> list[Value]:
        """The value of each of these threads, or the pattern `absent`."""
        b, fewest = value.builder, self._threads % SUBGROUP_SIZE or SUBGROUP_SIZE
        fetched = self.exchange(value, lanes)
        if all(_interval(lane.ssa)[1] < fewest for lane in lanes):
            return fetched
        present = b.constant(min(self._threads, SUBGROUP_SIZE))
        if self._is_ragged and self._threads > SUBGROUP_SIZE:
            present = select(b.id(IdKind.LINEAR) < self._threads - fewest, present, fewest)
        pairs = zip(fetched, lanes, strict=True)
        return [_offered(x, (lane < present).ssa, absent) for x, lane in pairs]


class _Native(_Lowering):
    ROUNDS = ((16,), (8,), (4,), (2,), (1,))

    def __init__(self, function: kernel.FuncOp, reductions: bool) -> None:
        super().__init__(function)
        self._reducible = (U32, I32) if reductions else ()

    def barrier(self) -> Operation:
        return kernel.SubgroupBarrierOp(all_threads=True)

    def ballot(self, condition: Value) -> Value:
        return condition.builder.value(kernel.BallotOp(condition.ssa, all_threads=True))

    def exchange_word(self, word: Value, lanes: Sequence[Value]) -> list[Value]:
        return [
            word.builder.value(kernel.ShuffleOp(word.ssa, x.ssa, all_threads=True)) for x in lanes
        ]

    def exchange(self, value: Value, lanes: Sequence[Value]) -> list[Value]:
        is_word = value.scalar.bits == 32
        return self.exchange_word(value, lanes) if is_word else super().exchange(value, lanes)

    def reduce(self, reduction: Reduction, value: Value) -> Value:
        if value.scalar in self._reducible and reduction is not Reduction.MUL:
            return value.builder.value(kernel.ReduceOp(reduction, value.ssa, all_threads=True))
        total = super().reduce(reduction, value)
        return total.builder.value(kernel.AssumeUniformOp(Scope.SUBGROUP, total.ssa))


class _Emulated(_Lowering):
    """Subgroup ops through workgroup memory: a word for each thread and for each subgroup."""

    ROUNDS = ((16, 8), (4, 2, 1))

    @cached_property
    def _ballots(self) -> SSAValue:
        return allocate(self._function, "ballots", -(-self._threads // SUBGROUP_SIZE))

    @cached_property
    def _offers(self) -> SSAValue:
        count = self._threads + -self._threads % SUBGROUP_SIZE
        return allocate(self._function, "offers", count, zeroed=self._is_ragged)

    def barrier(self) -> Operation:
        return kernel.BarrierOp()

    def ballot(self, condition: Value) -> Value:
        linear = condition.builder.id(IdKind.LINEAR)
        bit = 1 << (linear & _LAST_LANE)
        return workgroup_vote(
            self._ballots, linear >> _LAST_LANE.bit_length(), Update.XOR, bit, condition
        )

    def exchange_word(self, word: Value, lanes: Sequence[Value]) -> list[Value]:
        b = word.builder
        linear = b.id(IdKind.LINEAR)
        b.store(self._offers, linear, word, in_bounds=True)
        b.insert(kernel.BarrierOp(workgroup_only=True))
        first = linear & ~_LAST_LANE
        fetched = [b.load(self._offers, first | x & _LAST_LANE, in_bounds=True) for x in lanes]
        b.insert(kernel.BarrierOp(workgroup_only=True))
        return fetched
