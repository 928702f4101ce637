"""A second version of a kernel for the gangs in the interior of the grid, which need no masks.

Most tests on the global id only tell the edges from the interior: guards, bounds checks, clamps,
the wrap of a negative index. The pass guesses how each comes out there. A tested value is
`base + stride * x`, so each guess holds for an interval of x, and the gangs that lie in all the
intervals run a copy of the kernel with the answers filled in. This is index-set splitting.

    if x < n:                           low, high = 1, min(n, len(b), len(a) + 1) - 1
        b[x] = a[max(x - 1, 0)]   =>    if low <= x & ~15 and x | 15 <= high:
                                            b[x] = a[x - 1]         # both `in_bounds`
                                        elif x < n:
                                            b[x] = a[max(x - 1, 0)]

The intervals are the same for a whole row of the grid. A wrong guess only costs speed. A kernel
with a loop is left alone, as its time goes elsewhere.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import and_

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.kernel import OPERATOR_NAMES, Builder, Value
from vyre.dialects.operators import INTEGER_CASTS, OPERATORS, select
from vyre.dialects.operators.intervals import NEGATED
from vyre.dialects.scalars import BOOL, U32, Scalar
from vyre.passes.analysis.kinds import is_speculatable, sync_scope
from vyre.passes.analysis.lane_strides import combined_stride
from vyre.passes.base import KernelPass, statements, walk
from vyre.passes.cloning import Copies, copy, copy_block
from vyre.passes.edits import replace, set_mask
from vyre.passes.gangs import gang_width, varies_along_x
from vyre.passes.optimize.dce import DcePass
from vyre.passes.optimize.simplify import SimplifyPass

_MARK = "vyre.interior"
_MOST_OPS, _OPS_PER_GUESS = 1000, 24
"""A kernel that is longer, in all or for each guess, would not repay being compiled twice."""
_NEAR_EDGE = 64
"""A constant up to this is taken for a lower bound, and anything else for an upper one."""
_LONGEST_STRIDE = 1 << 16
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def _demands(ops: list[Operation]) -> dict[SSAValue, bool | None]:
    """The values that decide a branch or an access; for a guard, the outcome that passes it."""
    demands: dict[SSAValue, bool | None] = {}
    for op in reversed(ops):
        if isinstance(op, kernel.IfOp):
            is_exit = type(op.then.first_op) is kernel.ReturnOp
            is_guard = op.otherwise.first_op is op.otherwise.last_op
            demands[op.condition] = False if is_exit else True if is_guard else None
        elif isinstance(op, kernel.AccessOp):
            demands |= {op.index: None} | ({op.mask: True} if op.mask else {})
        elif (name := OPERATOR_NAMES.get(type(op))) and op.results[0] in demands:
            wanted = demands[op.results[0]]
            is_passed = wanted is not None and name in ("not", "and" if wanted else "or")
            for operand in op.operands:
                if demands.get(operand) is None:
                    demands[operand] = wanted != (name == "not") if is_passed else None
    return demands


class _Guesses:
    """Builds the interval of x in which all guesses hold, and notes what follows from them."""

    def __init__(self, function: kernel.FuncOp, b: Builder) -> None:
        self._b = b
        self._bases: Copies = {}
        """What each value would be at x = 0, if the guesses held there."""
        self.strides: dict[SSAValue, int] = dict.fromkeys(function.body.args, 0)
        self.lows, self.highs, self.conditions = list[Value](), list[Value](), list[Value]()
        self.truths: dict[SSAValue, bool] = {}
        self.winners: dict[SSAValue, int] = {}
        """Which operand each `min` or `max` gives."""
        self.widenings: list[SSAValue] = []
        self.inside: dict[Operation, bool] = {}
        """The accesses that are in bounds, and whether their masks hold too."""

    def base(self, value: SSAValue) -> Value:
        return self._b[self._bases.get(value, value)]

    def _define(self, value: SSAValue, base: Value, stride: int) -> None:
        self._bases[value], self.strides[value] = base.ssa, stride

    def visit(self, op: Operation, wanted: bool | None) -> None:
        (*operands,), (result,), name = op.operands, op.results, OPERATOR_NAMES.get(type(op), "")
        if name == "select" and (truth := self.truths.get(operands[0])) is not None:
            if (chosen := operands[1 if truth else 2]) in self.strides:
                self._define(result, self.base(chosen), self.strides[chosen])
        elif type(op) is kernel.IdOp and op.axis.data == 0 and op.kind.data is IdKind.GLOBAL:
            self._define(result, self._b.constant(0), 1)
        elif type(op) is kernel.LengthOp or all(x in self.strides for x in operands):
            if any(self.strides.get(x) for x in operands):
                self._visit_varying(name, op, wanted)
            elif not varies_along_x(op):
                copy(self._b, [op], self._bases)
                self.strides[result] = 0
                if name in ("and", "or", "not") and all(x in self.truths for x in operands):
                    patterns = [self.truths[x] for x in operands]
                    self.truths[result] = bool(OPERATORS[name].fold(BOOL, patterns))

    def _visit_varying(self, name: str, op: Operation, wanted: bool | None) -> None:
        (*operands,), (result,) = op.operands, op.results
        scalar, strides = Scalar.of(result), [self.strides[x] for x in operands]
        moving, bound = operands[0 if strides[0] else -1], operands[-1 if strides[0] else 0]
        if name in _MIRRORED and not all(strides):
            self._guess(result, name if strides[0] else _MIRRORED[name], moving, bound, wanted)
        elif name in ("min", "max") and not all(strides):
            self._require(moving, "le" if name == "min" else "ge", self.base(bound))
            self.winners[result] = operands.index(moving)
            self._define(result, self.base(moving), self.strides[moving])
        elif name in INTEGER_CASTS and scalar.bits > Scalar.of(moving).bits:
            # The base is extended from where the value has not wrapped, which may not be at 0.
            base, stride = self.base(moving), strides[0]
            low = self._require(moving, "le", base.constant(base.scalar.highest))
            start = (base + low.to(base.scalar) * stride).to(scalar)
            self.widenings.append(result)
            self._define(result, start - low.to(scalar) * stride, stride)
        elif scalar.is_integer:
            combined = combined_stride(name, operands, strides, scalar)
            if combined is not None and abs(combined) <= _LONGEST_STRIDE:
                copy(self._b, [op], self._bases)
                self.strides[result] = combined

    def bound(self, access: kernel.AccessOp) -> None:
        """Guess that an access to a run of elements is in bounds, and that its mask holds."""
        if self.strides.get(access.index) == 1 and access.layout.space.is_global:
            self._require(access.index, "lt", self._b.length(access.buffer))
            mask = access.mask
            self.inside[access] = mask in self.strides
            if mask is not None and mask in self.strides:
                self.conditions.append(self.base(mask))

    def _guess(
        self, result: SSAValue, name: str, moving: SSAValue, bound: SSAValue, wanted: bool | None
    ) -> None:
        known = kernel.constant_value(bound)
        is_above = known is not None and known <= _NEAR_EDGE
        if name in ("eq", "ne"):
            truth, relation = name == "ne", "gt" if is_above else "lt"
        else:
            truth = is_above == (name in ("gt", "ge")) if is_above or wanted is None else wanted
            relation = name if truth else NEGATED[name]
        self._require(moving, relation, self.base(bound))
        self.truths[result] = truth
        self._define(result, self._b.constant(truth, BOOL), 0)

    def _require(self, value: SSAValue, relation: str, bound: Value) -> Value:
        """Add the first interval of x in which a relation holds, and give its start."""
        scalar, stride, is_below = bound.scalar, self.strides[value], relation in ("lt", "le")
        far_end = bound.constant(scalar.lowest if is_below else scalar.highest)
        if relation in ("lt", "gt"):
            self.conditions.append(bound != far_end)
            bound = bound - 1 if is_below else bound + 1
        least, most = (far_end, bound) if is_below else (bound, far_end)
        # With wrapping, the value is in range while it is 0 to `size` past the end it enters by.
        progress = self.base(value) - least if stride > 0 else most - self.base(value)
        progress, size = progress.to(scalar.unsigned), (most - least).to(scalar.unsigned)
        low = select(progress <= size, 0, ~progress / abs(stride) + 1)
        self.lows.append(low.apply("min", U32.highest).to(U32))
        self.highs.append(((size - progress) / abs(stride)).apply("min", U32.highest).to(U32))
        return self.lows[-1]

    def hold_from(self, first: Value, last: Value) -> Value:
        """Whether the guesses hold for each x between these."""
        low = reduce(lambda a, b: a.apply("max", b), self.lows)
        high = reduce(lambda a, b: a.apply("min", b), self.highs)
        if self.conditions:
            high = select(reduce(and_, self.conditions), high, 0)
        return (low <= first) & (last <= high)


def _specialized(block: Block, guesses: _Guesses) -> Block:
    copies: Copies = {}
    interior = copy_block(block, copies)
    for op, clone in zip(walk(block), walk(interior), strict=True):
        b, value = Builder.before(clone), next(iter(op.results), None)
        if op in guesses.inside and isinstance(clone, kernel.AccessOp):
            clone.in_bounds = UnitAttr()
            set_mask(clone, None if guesses.inside[op] else clone.mask)
        elif value in guesses.winners:
            replace(clone, clone.operands[guesses.winners[value]])
        elif value in guesses.truths:
            replace(clone, b.constant(guesses.truths[value], BOOL))
        elif value is not None and value in guesses.widenings:
            x = b.id(IdKind.GLOBAL).to(Scalar.of(value))
            replace(clone, x * guesses.strides[value] + guesses.base(value))
    return interior


@dataclass(frozen=True)
class SpecializeInteriorPass(KernelPass):
    """Give a kernel without loops a version for the gangs whose threads pass every edge test."""

    name = "vyre-cpu-specialize-interior"

    def run(self, function: kernel.FuncOp) -> None:
        width, ops = gang_width(function), walk(function.body)
        if width == 1 or function.interface.workgroup[0] % width or len(ops) > _MOST_OPS:
            return
        for op in ops:
            if isinstance(op, kernel.LoopLikeOp) or sync_scope(type(op)) or _MARK in op.attributes:
                return
        body = [op for op in statements(function.body) if not isinstance(op, kernel.StorageOp)]
        b, demands = Builder.before(kernel.terminator_of(function.body)), _demands(ops)
        guesses = _Guesses(function, b)
        for op in ops:
            if isinstance(op, kernel.AccessOp):
                guesses.bound(op)
            elif len(op.results) == 1 and op.results[0] in demands and is_speculatable(op):
                guesses.visit(op, demands[op.results[0]])
        if len(guesses.lows) * _OPS_PER_GUESS >= len(ops):
            general = Block([*map(function.body.detach_op, body), kernel.YieldOp()])
            first = b.id(IdKind.GLOBAL) & -width
            is_interior = guesses.hold_from(first, first + (width - 1))
            versions = kernel.IfOp(is_interior.ssa, [], _specialized(general, guesses), general)
            b.insert(versions).attributes[_MARK] = UnitAttr()
            SimplifyPass().run(function)
        DcePass().run(function)
