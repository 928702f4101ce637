"""Value ranges, and the checks that they make needless.

One sweep gives each integer an interval, from constants, ids, declared counts, loop bounds and the
operators. A condition narrows its operands, and what was computed from them, for as long as it is
known to hold: inside an arm, under a mask, or after the other arm has jumped away. It also records
`a < b`, which is how an index is known to be below a length that is not known itself.

    i = global_id()            # 0 … 2^32 − 1
    row = i >> 10              # 0 … 2^22 − 1
    if i >= 4096: return       # from here on i is 0 … 4095, and row 0 … 3
    x = table[row]             # in bounds, if `table` declares 4 elements

Carried values are not narrowed round their loop, so no fixed point is needed.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import cast

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.kernel import OPERATOR_NAMES, constant_bits, operator_of, producer
from vyre.dialects.scalars import BY_TYPE, U32, Scalar
from vyre.passes.base import RewritePass
from vyre.passes.edits import replace
from vyre.passes.optimize.intervals import (
    FALSE,
    FULL,
    TRUE,
    Interval,
    hull,
    is_shift_count,
    transfer,
)
from vyre.passes.optimize.kinds import ACCESSES, KINDS, Kind
from vyre.passes.optimize.rules import NEGATED

_FUEL = 24
"""How many values one condition may revisit, which keeps the sweep linear."""
_MAXIMUM = U32.highest
_NO_MORE_THAN_OPERANDS = (kernel.OPERATOR_OPS["min"], kernel.LengthOp)


class _Ranges:
    def __init__(self, function: kernel.FuncOp) -> None:
        self.interface = function.interface
        self.changed = False
        self.known: dict[SSAValue, Interval] = {}
        """A buffer's interval is that of its length. Floats have none."""
        self.trail: list[tuple[SSAValue, Interval]] = []
        self.below: dict[tuple[SSAValue, SSAValue], None] = {}
        """Pairs known to be in strict order, as an ordered set. A buffer stands for its length."""

    # Facts, and their scopes.

    def _mark(self) -> tuple[int, int]:
        return len(self.trail), len(self.below)

    def _undo(self, mark: tuple[int, int]) -> None:
        while len(self.trail) > mark[0]:
            value, interval = self.trail.pop()
            self.known[value] = interval
        while len(self.below) > mark[1]:
            self.below.popitem()

    def _narrow(self, value: SSAValue, interval: Interval) -> None:
        pending = [(value, interval)]
        for value, (low, high) in pending:
            old = self.known[value]
            new = max(old[0], low), min(old[1], high)
            if new == old or new[0] > new[1]:
                continue
            self.trail.append((value, old))
            self.known[value] = new
            if type(source := producer(value)) is kernel.LengthOp:
                pending.append((source.operands[0], new))
            for use in islice(value.uses, max(_FUEL - len(pending), 0)):
                user = use.operation
                if type(user) in OPERATOR_NAMES and (result := user.results[0]) in self.known:
                    pending.append((result, self._of_operator(user)))

    def _order(self, a: SSAValue, b: SSAValue, gap: int) -> None:
        """Take it that a + gap <= b."""
        self._narrow(a, (self.known[a][0], self.known[b][1] - gap))
        self._narrow(b, (self.known[a][0] + gap, self.known[b][1]))
        bounds = [b] if gap else []
        for bound in islice(bounds, _FUEL):
            self.below[a, bound] = None
            if (source := producer(bound)) is not None and type(source) in _NO_MORE_THAN_OPERANDS:
                bounds += source.operands

    def _assume(self, condition: SSAValue, holds: bool) -> None:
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
            self._order(a, b, gap=int(name == "lt"))
        if name in ("gt", "ge", "eq"):
            self._order(b, a, gap=int(name == "gt"))
        if name == "ne" and (other := self.known[b])[0] == other[1]:
            low, high = self.known[a]
            self._narrow(a, (low + (low == other[0]), high - (high == other[0])))

    # The interval of each new value.

    def _define(self, value: SSAValue) -> None:
        if type(value.type) is kernel.BufferType:
            _, space, count = value.type.data
            self.known[value] = count, count if space is kernel.Space.WORKGROUP else _MAXIMUM
        elif value.type in BY_TYPE and (full := FULL.get(Scalar.of(value))):
            self.known[value] = full

    def _of_operator(self, op: Operation) -> Interval:
        name, result, operands = OPERATOR_NAMES[type(op)], Scalar.of(op.results[0]), op.operands[:]
        intervals = [self.known.get(operand) for operand in operands]
        if None in intervals:
            return FULL[result]
        if name in NEGATED:
            if (operands[0], operands[1]) in self.below:
                return TRUE if name in ("lt", "le", "ne") else FALSE
            if (operands[1], operands[0]) in self.below:
                return TRUE if name in ("gt", "ge", "ne") else FALSE
        return transfer(name, cast(list[Interval], intervals), result)

    def _of_query(self, op: Operation) -> Interval:
        if type(op) is not kernel.IdOp:
            return self.known[op.operands[0]]
        size = self.interface.workgroup[op.axis.data]
        return {
            IdKind.LOCAL: (0, size - 1),
            IdKind.LINEAR: (0, self.interface.lanes - 1),
            IdKind.WORKGROUP: (0, _MAXIMUM // size),
        }.get(op.kind.data, FULL[U32])

    # The sweep.

    def visit(self, block: Block) -> None:
        for op in block.ops:
            kind = KINDS[type(op)]
            if kind is Kind.CONSTANT:
                if (scalar := Scalar.of(op.results[0])) in FULL:
                    number = int(scalar.decode(cast(kernel.ConstantOp, op).bits.data))
                    self.known[op.results[0]] = number, number
                continue
            self._use_constants(op)
            if kind is Kind.OPERATOR:
                self._visit_operator(cast(kernel.OperatorOp, op))
            elif kind is Kind.QUERY:
                self.known[op.results[0]] = self._of_query(op)
            else:
                for result in op.results:
                    self._define(result)
                if kind in ACCESSES:
                    self._visit_access(cast(kernel.AccessOp, op))
                elif kind is Kind.IF:
                    self._visit_if(op)
                else:
                    for region in op.regions:
                        self.visit_body(op, region.block)

    def _use_constants(self, op: Operation) -> None:
        for k, operand in enumerate(op.operands):
            low, high = self.known.get(operand, (0, 1))
            if low == high and constant_bits(operand) is None and operand.type in BY_TYPE:
                op.operands[k] = kernel.Builder.before(op).constant(low, Scalar.of(operand)).ssa
                self.known[op.operands[k]] = low, high
                self.changed = True

    def _visit_operator(self, op: kernel.OperatorOp) -> None:
        result, name = op.results[0], op.operator.name
        if Scalar.of(result) not in FULL:
            return
        self.known[result] = self._of_operator(op)
        if name not in ("add", "and", "rem", "div", "shl", "shr", "min", "max"):
            return
        x, y = op.operands
        a, b = self.known[x], self.known[y]
        if name == "add":
            if b[0] == b[1] and a[1] + b[1] <= _MAXIMUM and _is_storage_index(result):
                op.raw = UnitAttr()
        elif _gives_first(name, a, b) or (name == "rem" and a[0] >= 0 and (x, y) in self.below):
            replace(op, x)
            self.changed = True
        elif name in ("min", "max", "and") and _gives_first(name, b, a):
            replace(op, y)
            self.changed = True
        elif name in ("div", "rem") and a[0] >= 0 and b[0] > 0:
            op.raw = UnitAttr()
            if name == "rem":
                self._order(result, y, gap=1)
        elif name in ("shl", "shr") and is_shift_count(b, op.scalar):
            op.raw = UnitAttr()

    def _visit_access(self, op: kernel.AccessOp) -> None:
        element = op.layout.element
        if op.results and element.bits < 32:
            limits = np.iinfo(element.dtype)
            self.known[op.results[0]] = int(limits.min), int(limits.max)
        if op.in_bounds is not None:
            return
        buffer, index, mark = *op.operands[:2], self._mark()
        if op.mask is not None:
            self._assume(op.mask, True)
        width = op.width if isinstance(op, kernel.VectorOp) else 1
        is_below = width == 1 and (index, buffer) in self.below
        if is_below or self.known[index][1] + width <= self.known[buffer][0]:
            op.in_bounds = UnitAttr()
        self._undo(mark)

    def _visit_if(self, op: Operation) -> None:
        condition, joined = op.operands[0], {}
        for region, holds in zip(op.regions, (True, False), strict=True):
            mark = self._mark()
            self._assume(condition, holds)
            self.visit(region.block)
            if type(last := region.block.last_op) is kernel.YieldOp:
                joined[holds] = [self.known.get(value) for value in last.operands]
            self._undo(mark)
        for result, *intervals in zip(op.results, *joined.values(), strict=True):
            if intervals and result in self.known:
                self.known[result] = hull(intervals[0], intervals[-1])
        if len(joined) == 1:
            self._assume(condition, *joined)

    def visit_body(self, op: Operation, body: Block) -> None:
        mark = self._mark()
        for argument in body.args:
            self._define(argument)
        if type(op) is kernel.ForOp:
            self._order(op.lower, op.counter, gap=0)
            self._order(op.counter, op.upper, gap=1)
        self.visit(body)
        self._undo(mark)


def _is_storage_index(value: SSAValue) -> bool:
    return any(
        use.index == 1
        and KINDS[type(use.operation)] in ACCESSES
        and producer(use.operation.operands[0]) is None
        for use in value.uses
    )


def _gives_first(name: str, a: Interval, b: Interval) -> bool:
    """Whether the operator gives its first operand, whenever the two are in these intervals."""
    if name == "and":
        is_low_ones = b[0] == b[1] and b[0] & (b[0] + 1) == 0
        return is_low_ones and a[0] >= 0 and a[1] <= b[0]
    if name == "rem":
        return a[0] >= 0 and a[1] < b[0]
    return (name == "min" and a[1] <= b[0]) or (name == "max" and a[0] >= b[1])


@dataclass(frozen=True)
class UseRangesPass(RewritePass):
    """Mark accesses `in_bounds` and divisions and shifts `raw`, and find decided values.

    An index `x + constant` that cannot wrap is `raw` too, so the constant may join the address.
    The pass reports a change only if it replaced a value, which `vyre-simplify` can build on.
    """

    name = "vyre-use-ranges"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        ranges = _Ranges(function)
        ranges.visit_body(function, function.body)
        return ranges.changed
