"""Whether a private array is only read where it has been written, as a stack is.

Let W be the length of the array's longest prefix that the thread has written. Once W is the whole
length every load is safe, so the analysis may assume that it is less. It then keeps, for some
integers x, two bounds, `least <= x <= W + excess`:

    top = 0                  # 0 <= top <= W
    while …:                 # the same, which is the loop's invariant
        stack[top] = a       # W grows, so top <= W - 1
        top += 1             # 1 <= top <= W
        if top == 0: break   # on the other path, 1 <= top
        b = stack[top - 1]   # 0 <= top - 1 <= W - 1: safe

A bounded integer is small, so it cannot wrap, and the casts, clamps and tests for a negative index
that stand between a counter and an access leave it as it is. Paths join by taking the weaker
bounds, and a loop is swept until its carried values' bounds hold still, or are given up.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, cast

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import constant_bits, constant_value, operator_of
from vyre.dialects.operators import INTEGER_CASTS
from vyre.dialects.operators.intervals import FALSE, NEGATED, TRUE, transfer
from vyre.dialects.scalars import BOOL, I32, I64, INTEGERS, Scalar
from vyre.passes.analysis.kinds import KINDS, Kind
from vyre.passes.base import walk

_SMALL = 1 << 24
"""Far from where 32 bits wrap, and above the length of any array that is analysed."""
_INTEGER_TYPES = {scalar.type for scalar in INTEGERS}
_PLAIN_SWEEPS = 2
"""The sweeps of one loop after which a bound that still moves is given up."""
_MOST_SWEEPS = 64
"""The fuel, in sweeps of the whole function. It bounds the cost of deep nests."""


class _Bounds(NamedTuple):
    least: int
    excess: int


_Facts: TypeAlias = dict[SSAValue | None, _Bounds]
"""The bounds of the values that are no other plus a constant. `None` is the constant 0."""
_Sum: TypeAlias = tuple[SSAValue | None, int]
_NOTHING_WRITTEN: _Facts = {None: _Bounds(0, 0)}


class _UnsafeError(Exception):
    """Some load may find an element that nothing has written."""


def _join(paths: Sequence[_Facts | None]) -> _Facts | None:
    """What holds on every path. A path is `None` if it is not taken, or the array is full on it."""
    if not (taken := [facts for facts in paths if facts is not None]):
        return None
    return {
        x: _Bounds(min(f[x].least for f in taken), max(f[x].excess for f in taken))
        for x in taken[0]
        if all(x in facts for facts in taken)
    }


class _Sweep:
    def __init__(self, array: kernel.AllocOp, clears_write: bool, fuel: int) -> None:
        self._array, self._count = array.result, array.layout.count
        self._clears_write, self._fuel = clears_write, fuel
        self._sums: dict[SSAValue, _Sum] = {}
        self._jumps: list[tuple[Operation, _Facts]] = []

    def _sum(self, value: SSAValue) -> _Sum:
        number = constant_value(value)
        if type(number) is int and abs(number) < _SMALL:
            return None, number
        return self._sums.get(value, (value, 0))

    def _bounds(self, value: SSAValue, facts: _Facts) -> _Bounds | None:
        base, offset = self._sum(value)
        if (known := facts.get(base)) is None:
            return None
        bounds = _Bounds(known.least + offset, known.excess + offset)
        return bounds if max(map(abs, bounds)) < _SMALL else None

    def _interval(self, value: SSAValue, facts: _Facts) -> tuple[int, int] | None:
        """The numbers that a value may be, if it has bounds and has not wrapped below zero."""
        if type(number := constant_value(value)) is int:
            return number, number
        bounds = self._bounds(value, facts)
        if bounds is None or bounds.least < Scalar.of(value).lowest:
            return None
        return bounds.least, self._count - 1 + bounds.excess

    def _decide(self, condition: SSAValue, facts: _Facts) -> bool | None:
        name, operands = operator_of(condition)
        if name not in NEGATED:
            return None
        a, b = (self._interval(x, facts) for x in operands)
        return {TRUE: True, FALSE: False}.get(transfer(name, [a, b], BOOL)) if a and b else None

    def _operator(self, result: SSAValue, facts: _Facts) -> _Sum:
        """The result as another value plus a constant, or else as itself."""
        name, operands = operator_of(result)
        if name in ("add", "sub"):
            if (bits := constant_bits(operands[1])) is not None:
                base, offset = self._sum(operands[0])
                step = int((I64 if Scalar.of(result).bits == 64 else I32).decode(bits))
                return base, offset + (step if name == "add" else -step)
        elif name in INTEGER_CASTS and self._interval(operands[0], facts):
            return self._sum(operands[0])
        elif name in ("min", "max"):
            a, b = (self._interval(x, facts) for x in operands)
            if a and b and (a[1] <= b[0] or b[1] <= a[0]):
                return self._sum(operands[(a[1] <= b[0]) != (name == "min")])
        elif name == "select":
            if (holds := self._decide(operands[0], facts)) is not None:
                return self._sum(operands[1 if holds else 2])
            ways = [self._hand_over(operands[k : k + 1], [result], facts) for k in (1, 2)]
            facts.update(_join(ways) or {})
        return result, 0

    def _narrow(self, value: SSAValue, facts: _Facts, bounds: _Bounds) -> None:
        base, offset = self._sum(value)
        old = facts.get(base, new := _Bounds(bounds.least - offset, bounds.excess - offset))
        facts[base] = _Bounds(max(old.least, new.least), min(old.excess, new.excess))

    def _order(self, a: SSAValue, b: SSAValue, gap: int, facts: _Facts) -> None:
        """Take it that a + gap <= b."""
        lower, upper = (self._interval(x, facts) and self._bounds(x, facts) for x in (a, b))
        if lower and upper:
            self._narrow(b, facts, _Bounds(lower.least + gap, upper.excess))
        if upper and (lower or (not Scalar.of(a).is_signed and self._sum(a) == (a, 0))):
            self._narrow(a, facts, _Bounds(lower.least if lower else 0, upper.excess - gap))

    def _assume(self, condition: SSAValue, holds: bool, facts: _Facts) -> None:
        pending = [(condition, holds)]
        for condition, holds in pending:
            self._spend()
            name, operands = operator_of(condition)
            if name in ("not", "and" if holds else "or"):
                pending += [(x, holds != (name == "not")) for x in operands]
            elif name in NEGATED and operands[0].type in _INTEGER_TYPES:
                name, (a, b) = name if holds else NEGATED[name], operands
                if name == "ne" and (known := self._interval(a, facts)):
                    name = "gt" if known[0] == constant_value(b) else name
                if name in ("lt", "le", "eq"):
                    self._order(a, b, int(name == "lt"), facts)
                if name in ("gt", "ge", "eq"):
                    self._order(b, a, int(name == "gt"), facts)

    def _hand_over(
        self, given: Sequence[SSAValue], to: Sequence[SSAValue], facts: _Facts
    ) -> _Facts:
        """The facts after a jump, whose targets have the bounds of the values that it gives."""
        after: dict[SSAValue | None, _Bounds | None] = dict(facts)
        after.update((x, self._bounds(value, facts)) for value, x in zip(given, to, strict=True))
        return {x: bounds for x, bounds in after.items() if bounds is not None}

    def _spend(self) -> None:
        self._fuel -= 1
        if self._fuel < 0:
            raise _UnsafeError

    def visit(self, block: Block, start: _Facts | None) -> _Facts | None:
        """The facts at the end of a block. With `None`, only a `clear` matters."""
        facts = None if start is None else dict(start)
        for op in ops_in(block):
            self._spend()
            for result in op.results if facts else ():
                cast(_Facts, facts).pop(result, None)  # what an earlier iteration's had
            if (kind := KINDS[type(op)]) is Kind.IF:
                facts = self._if(op, facts)
            elif isinstance(op, kernel.LoopLikeOp):
                facts = self._loop(op, facts)
            elif type(op) is kernel.ClearOp and op.buffer is self._array:
                facts = None if self._clears_write else dict(_NOTHING_WRITTEN)
                self._sums.clear()  # they took it that the array was not full
            elif op.regions:
                raise _UnsafeError
            elif kind is Kind.OPERATOR and op.results[0].type in _INTEGER_TYPES:
                self._sums[op.results[0]] = self._operator(op.results[0], facts or {})
            elif facts is not None and kind is Kind.JUMP:
                self._jumps.append((op, facts))
            elif facts is not None and self._array in op.operands:
                self._access(op, facts)
            if facts is not None and -facts[None].excess >= self._count:
                facts = None
        return facts

    def _access(self, op: Operation, facts: _Facts) -> None:
        if not isinstance(op, kernel.AccessOp):
            if type(op) is not kernel.LengthOp:
                raise _UnsafeError
            return
        known = dict(facts)
        if op.mask is not None:
            self._assume(op.mask, True, known)
        bounds, width = self._bounds(op.index, known), len(op.results or op.data)
        if not op.writes:
            if bounds is None or bounds.excess > -width:
                raise _UnsafeError
        elif op.mask is None and bounds is not None and bounds.least >= 0 >= bounds.excess:
            self._narrow(op.index, facts, _Bounds(bounds.least, -width))

    def _if(self, op: Operation, facts: _Facts | None) -> _Facts | None:
        ends = []
        for arm, holds in zip(blocks_of(op), (True, False), strict=True):
            if (inside := None if facts is None else dict(facts)) is not None:
                self._assume(op.operands[0], holds, inside)
            inside, last = self.visit(arm, inside), kernel.terminator_of(arm)
            if inside is not None and type(last) is kernel.YieldOp:
                ends.append(self._hand_over(last.operands, op.results, inside))
        return _join(ends)

    def _loop(self, op: kernel.LoopLikeOp, facts: _Facts | None) -> _Facts | None:
        outer, arguments, sweeps = self._jumps, op.body.args, 0
        head = None if facts is None else self._hand_over(op.starts, arguments, facts)
        while True:
            self._jumps, sweeps = [], sweeps + 1
            if (inside := None if head is None else dict(head)) and type(op) is kernel.ForOp:
                self._order(op.counter, op.upper, 1, inside)
            self.visit(op.body, inside)
            again = [self._repeat(op, *pair) for pair in self._jumps if not _is_break(pair[0])]
            if (joined := _join([head, *again])) == head:
                break
            if head is not None and joined is not None and sweeps > _PLAIN_SWEEPS:
                joined = _NOTHING_WRITTEN | {x: b for x, b in joined.items() if b == head[x]}
            head = joined
        ends = [self._hand_over(j.operands, op.results, f) for j, f in self._jumps if _is_break(j)]
        if type(op) is kernel.ForOp and head is not None:
            self._order(op.upper, op.counter, 0, head)
            ends.append(self._hand_over(op.carried, op.results, head))
        self._jumps = outer
        return _join(ends)

    def _repeat(self, op: kernel.LoopLikeOp, jump: Operation, facts: _Facts) -> _Facts:
        """The facts at the head of a loop, for the threads that take one `continue`."""
        facts = self._hand_over(jump.operands, op.carried, facts)
        if type(op) is kernel.ForOp and (counter := facts.get(op.counter)) is not None:
            facts[op.counter] = _Bounds(counter.least + 1, counter.excess + 1)
        return facts


def _is_break(op: Operation) -> bool:
    return type(op) is kernel.BreakOp


def reads_only_written(array: kernel.AllocOp, *, clears_write: bool) -> bool:
    """Whether no load needs the zeros of the `alloc`, nor, unless `clears_write`, of a `clear`."""
    assert array.parent is not None
    sweep = _Sweep(array, clears_write, _MOST_SWEEPS * len(walk(array.parent)))
    try:
        sweep.visit(array.parent, _NOTHING_WRITTEN)
    except _UnsafeError:
        return False
    return array.layout.count < _SMALL
