"""Integer range analysis.

One sweep gives each integer an interval, from constants, ids, declared counts, loop bounds and the
operators. A condition narrows its operands, and what was computed from them, for as long as it is
known to hold: inside an arm, under a mask, or after the other arm has jumped away. It also records
differences such as `a + 2 <= b`, which is how an index and its neighbours are known to be below a
length that is not known itself.

    i = global_id()            # 0 … 2^32 − 1
    row = i >> 10              # 0 … 2^22 − 1
    if i >= 4096: return       # from here on i is 0 … 4095, and row 0 … 3
    x = table[row]             # in bounds, if `table` declares 4 elements

A loop-carried value of 32 bits may be anything. One of 64 bits is worth a fixed point, found by
repeating the sweep with widening (Cousot and Cousot, 1977), since it may turn out to fit in 32.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import count, islice
from typing import TypeAlias, cast

import numpy as np
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.interface import Interface
from vyre.dialects.kernel import OPERATOR_NAMES, operator_of, producer
from vyre.dialects.operators.intervals import (
    FALSE,
    FULL,
    NEGATED,
    TRUE,
    Interval,
    fits,
    hull,
    transfer,
)
from vyre.dialects.scalars import I32, I64, INTEGERS, U32, U64, Scalar
from vyre.passes.analysis.kinds import ACCESSES, KINDS, LOOPS, Kind
from vyre.passes.base import walk

_FUEL = 24
"""How many values one condition may revisit, which keeps the sweep linear."""
_NO_MORE_THAN_OPERANDS = (kernel.OPERATOR_OPS["min"], kernel.LengthOp)
_CASTS = {f"to_{scalar.name}": 0 for scalar in INTEGERS}
_MOST_SUMS, _NO_GAP = 5, -1 << 65
_Pair: TypeAlias = tuple[SSAValue, SSAValue]
_LOWS = (0, -1, I32.lowest, -1 << 40)
_HIGHS = (I32.highest, U32.highest, 1 << 40)
"""The thresholds to which a carried value's interval is widened."""
_PLAIN_SWEEPS, _MOST_SWEEPS = 1, 10


def is_wide(value: SSAValue) -> bool:
    """Whether a value is a 64-bit integer."""
    held = value.type
    return type(held) is IntegerType and held.width.data == 64 and held in (I64.type, U64.type)


class RangeAnalysis:
    """The intervals of a function's integers. A subclass looks at each op as the sweep passes it.

    `interface` stands in for the function's own, to see what other bounds on a launch would give.
    """

    def __init__(self, function: kernel.FuncOp, interface: Interface | None = None) -> None:
        self.function, self.interface = function, interface or function.interface
        self.known: dict[SSAValue, Interval] = {}
        """At the current op, or after the sweep at each definition. For a buffer, its length."""
        self._trail: list[tuple[SSAValue, Interval]] = []
        self._gaps: dict[_Pair, int] = {}
        """For `(a, b)`, a number that `b - a` is at least. A buffer stands for its length."""
        self._gap_trail: list[tuple[_Pair, int]] = []
        self._invariants: dict[SSAValue, Interval] = {}
        self._arrivals: dict[SSAValue, Interval] = {}
        """What has been handed to each wide carried value and loop result, in this sweep."""

    def before(self, op: Operation) -> None:
        """Called when the intervals of an op's operands are known."""

    def after_operator(self, op: kernel.OperatorOp) -> None:
        """Called when the interval of an operator's integer result is known."""

    def run(self) -> None:
        loops = (op for op in walk(self.function.body) if KINDS[type(op)] in LOOPS)
        if carried := [x for loop in loops for x in loop.regions[0].block.args if is_wide(x)]:
            self._invariants = RangeAnalysis(self.function, self.interface)._solve(carried)
        self._sweep()

    def _solve(self, carried: Sequence[SSAValue]) -> dict[SSAValue, Interval]:
        """Intervals that hold on every iteration. The first sweep assumes the initial values."""
        for sweep in count():
            self._sweep()
            grown = [x for x in carried if hull(self.known[x], self._arrivals[x]) != self.known[x]]
            if not grown:
                break
            if sweep == _MOST_SWEEPS:
                return {x: FULL[Scalar.of(x)] for x in carried}
            self._invariants.update({x: self.known[x] for x in carried})
            for x in grown:
                wider = hull(self.known[x], self._arrivals[x])
                self._invariants[x] = wider if sweep < _PLAIN_SWEEPS else self._widened(x, wider)
        return {x: self._arrivals[x] for x in carried}

    def _widened(self, value: SSAValue, wider: Interval) -> Interval:
        (low, high), full = self.known[value], FULL[Scalar.of(value)]
        if wider[0] < low:
            low = next((limit for limit in _LOWS if full[0] <= limit <= wider[0]), full[0])
        if wider[1] > high:
            high = next((limit for limit in _HIGHS if limit >= wider[1]), full[1])
        return low, high

    # Facts, and their scopes.

    def mark(self) -> tuple[int, int]:
        return len(self._trail), len(self._gap_trail)

    def undo(self, mark: tuple[int, int]) -> None:
        while len(self._trail) > mark[0]:
            value, interval = self._trail.pop()
            self.known[value] = interval
        while len(self._gap_trail) > mark[1]:
            pair, gap = self._gap_trail.pop()
            self._gaps[pair] = gap

    def _narrow(self, value: SSAValue, interval: Interval) -> None:
        pending = [(value, interval)]
        for value, (low, high) in pending:
            old = self.known[value]
            new = max(old[0], low), min(old[1], high)
            if new == old or new[0] > new[1]:
                continue
            self._trail.append((value, old))
            self.known[value] = new
            pending += self._implied(value, new)
            for use in islice(value.uses, max(_FUEL - len(pending), 0)):
                user = use.operation
                if type(user) in OPERATOR_NAMES:
                    (result,) = user.results
                    if result in self.known:
                        pending.append((result, self._of_operator(user, Scalar.of(result))))

    def _implied(self, value: SSAValue, interval: Interval) -> list[tuple[SSAValue, Interval]]:
        """What a value's interval says of the buffer or the operand that it comes from."""
        if type(source := producer(value)) is kernel.LengthOp:
            return [(source.operands[0], interval)]
        name, operands = operator_of(value) if is_wide(value) else ("", ())
        if name not in ("to_i64", "to_u64", "add"):
            return []
        offset = 0 if name != "add" else kernel.constant_value(operands[1])
        if not isinstance(offset, int) or (before := self.known.get(operands[0])) is None:
            return []
        if not fits((before[0] + offset, before[1] + offset), Scalar.of(value)):
            return []
        return [(operands[0], (interval[0] - offset, interval[1] - offset))]

    def order(self, a: SSAValue, b: SSAValue, gap: int) -> None:
        """Take it that a + gap <= b."""
        self._narrow(a, (self.known[a][0], self.known[b][1] - gap))
        self._narrow(b, (self.known[a][0] + gap, self.known[b][1]))
        lows, bounds = self._as_sums(a), [(b, gap)]
        for bound, margin in islice(bounds, _FUEL):
            for high, above in self._as_sums(bound):
                for low, below in lows:
                    known = self._gaps.get((low, high), _NO_GAP)
                    if margin + below - above > known:
                        self._gap_trail.append(((low, high), known))
                        self._gaps[low, high] = margin + below - above
                if type(source := producer(high)) in _NO_MORE_THAN_OPERANDS and source:
                    bounds += [(operand, margin - above) for operand in source.operands]

    def _as_sums(self, value: SSAValue) -> list[tuple[SSAValue, int]]:
        """The value as itself, and as each earlier one plus a constant, with no wrapping."""
        sums, offset = [(value, 0)], 0
        while len(sums) < _MOST_SUMS:
            name, operands = operator_of(value)
            step = kernel.constant_bits(operands[1]) if name == "add" else _CASTS.get(name)
            if step is None or (before := self.known.get(operands[0])) is None:
                break
            scalar = Scalar.of(value)
            step -= step >> scalar.bits - 1 << scalar.bits  # as a signed number
            if not fits((before[0] + step, before[1] + step), scalar):
                break
            value, offset = operands[0], offset + step
            sums.append((value, offset))
        return sums

    def is_below(self, a: SSAValue, b: SSAValue) -> bool:
        """Whether the recorded differences show that a < b."""
        gaps, highs = self._gaps, self._as_sums(b)
        return any(
            gaps.get((low, high), _NO_GAP) > below - above
            for low, below in self._as_sums(a)
            for high, above in highs
        )

    def assume(self, condition: SSAValue, holds: bool) -> None:
        pending = [(condition, holds)]
        for condition, holds in islice(pending, _FUEL):
            self._narrow(condition, TRUE if holds else FALSE)
            name, operands = operator_of(condition)
            if name == "not":
                pending.append((operands[0], not holds))
            elif name == ("and" if holds else "or"):
                pending += [(operand, holds) for operand in operands]
            elif name in NEGATED and operands[0] in self.known:
                self._compare(name if holds else NEGATED[name], *operands)

    def _compare(self, name: str, a: SSAValue, b: SSAValue) -> None:
        if name in ("lt", "le", "eq"):
            self.order(a, b, gap=int(name == "lt"))
        if name in ("gt", "ge", "eq"):
            self.order(b, a, gap=int(name == "gt"))
        if name == "ne" and (other := self.known[b])[0] == other[1]:
            low, high = self.known[a]
            self._narrow(a, (low + (low == other[0]), high - (high == other[0])))

    # The interval of each new value.

    def _define(self, value: SSAValue) -> None:
        held = value.type
        if type(held) is kernel.BufferType:
            least, is_argument = held.data.count, isinstance(value.owner, Block)
            self.known[value] = least, U32.highest if is_argument else least
        else:
            with suppress(KeyError):  # a float, or a foreign type
                self.known[value] = FULL[Scalar.of(value)]

    def _of_operator(self, op: Operation, result: Scalar) -> Interval:
        name, operands = OPERATOR_NAMES[type(op)], [*op.operands]
        intervals = list(map(self.known.get, operands))
        if None in intervals:
            return FULL[result]
        if self._gap_trail and name in NEGATED:
            if self.is_below(operands[0], operands[1]):
                return TRUE if name in ("lt", "le", "ne") else FALSE
            if self.is_below(operands[1], operands[0]):
                return TRUE if name in ("gt", "ge", "ne") else FALSE
        return transfer(name, cast(list[Interval], intervals), result)

    def _of_id(self, op: kernel.IdOp) -> Interval:
        interface, axis = self.interface, op.axis.data
        size, counts = interface.workgroup[axis], FULL[U32]
        launched = U32.highest // size + 1
        if interface.most_workgroups is not None:
            counts = 1, interface.most_workgroups[axis]
            launched = min(launched, -(-counts[1] // (1 if axis else interface.coarsening)))
        return {
            IdKind.GLOBAL: (0, min(launched * size - 1, U32.highest)),
            IdKind.LOCAL: (0, size - 1),
            IdKind.LINEAR: (0, interface.lanes - 1),
            IdKind.WORKGROUP: (0, launched - 1),
            IdKind.WORKGROUP_COUNT: counts,
        }[op.kind.data]

    # The sweep.

    def _sweep(self) -> None:
        self.known.clear()
        self._arrivals.clear()
        for value, argument in zip(self.function.body.args, self.interface.arguments, strict=True):
            self._define(value)
            if (bounds := argument.bounds) is not None and value in self.known:
                least = max(bounds[0], self.known[value][0])  # A declared count may pass both.
                self.known[value] = least, max(least, bounds[1])
        start = self.mark()
        self._visit(self.function.body)
        self.undo(start)

    def _visit(self, block: Block) -> None:
        for op in ops_in(block):
            if type(op) is kernel.ConstantOp:
                (result,) = op.results
                if (scalar := Scalar.of(result)) in FULL:
                    number = int(scalar.decode(op.bits.data))
                    self.known[result] = number, number
                continue
            self.before(op)
            kind = KINDS[type(op)]
            if kind is Kind.OPERATOR:
                (result,) = op.results
                if (scalar := Scalar.of(result)) in FULL:
                    self.known[result] = self._of_operator(op, scalar)
                    self.after_operator(cast(kernel.OperatorOp, op))
            elif type(op) is kernel.IdOp:
                self.known[op.result] = self._of_id(op)
            elif type(op) is kernel.LengthOp:
                self.known[op.result] = self.known[op.buffer]
            elif kind is Kind.JUMP:
                loop = cast(kernel.LoopLikeOp, kernel.enclosing_loop(op))
                self._hand_over(
                    op.operands, loop.results if type(op) is kernel.BreakOp else loop.carried
                )
            else:
                for result in op.results:
                    self._define(result)
                if kind in ACCESSES:
                    self._visit_access(cast(kernel.AccessOp, op))
                elif kind is Kind.IF:
                    self._visit_if(op)
                elif kind in LOOPS:
                    self._visit_loop(cast(kernel.LoopLikeOp, op))
                else:
                    for inner in blocks_of(op):
                        self._visit_region(inner)

    def _visit_access(self, op: kernel.AccessOp) -> None:
        element = op.layout.element
        if op.results and element.bits < 32:
            limits = np.iinfo(element.dtype)
            self.known[op.results[0]] = int(limits.min), int(limits.max)

    def _visit_if(self, op: Operation) -> None:
        condition, joined = op.operands[0], {}
        for region, holds in zip(op.regions, (True, False), strict=True):
            arm, start = region.block, self.mark()
            last = kernel.terminator_of(arm)
            if arm.first_op is not last or last.operands:
                self.assume(condition, holds)
                self._visit(arm)
            if type(last) is kernel.YieldOp:
                joined[holds] = [self.known.get(value) for value in last.operands]
            self.undo(start)
        for result, *intervals in zip(op.results, *joined.values(), strict=True):
            if intervals and result in self.known:
                self.known[result] = hull(intervals[0], intervals[-1])
        if len(joined) == 1:
            self.assume(condition, *joined)

    def _visit_region(self, block: Block) -> None:
        start = self.mark()
        for argument in block.args:
            self._define(argument)
        self._visit(block)
        self.undo(start)

    def _visit_loop(self, op: kernel.LoopLikeOp) -> None:
        start = self.mark()
        self._hand_over(op.initial, op.carried)
        for argument in op.body.args:
            self._define(argument)
            if (initial := self._arrivals.get(argument)) is not None:
                self.known[argument] = hull(self._invariants.get(argument, initial), initial)
        if type(op) is kernel.ForOp:
            self.order(op.lower, op.counter, gap=0)
            self.order(op.counter, op.upper, gap=1)
        self._visit(op.body)
        self.undo(start)
        if type(op) is kernel.ForOp:
            self._hand_over(op.carried, op.results)
        self.known.update({x: self._arrivals[x] for x in op.results if x in self._arrivals})

    def _hand_over(self, values: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        for value, target in zip(values, targets, strict=True):
            if is_wide(value):
                interval = self.known[value]
                self._arrivals[target] = hull(self._arrivals.get(target, interval), interval)
