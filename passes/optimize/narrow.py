"""Integer narrowing: 64-bit arithmetic in 32 bits, wherever ranges or uses allow.

The low word of a sum, a product or a bit operation depends only on its operands' low words. That of
a quotient, like the result of a comparison, does so too if the operands are known to be small. So a
value keeps its high word only if some use *demands* it and its range does not tell it.

    j = i64(i) - 1                      j = i - 1
    if j >= 0:                  →       if j + 1 >= 1:          # both lie in −1 … 2^32 − 2
        out[u32(j)] = f32(j * j)            out[j] = f32(i64(j) * i64(j))

Demand starts at the ops that have no 32-bit form, and spreads backwards, through branches and round
loops, until it meets a value that fits in 32 bits. Everything that it does not reach is narrowed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from vyre.dialects import kernel
from vyre.dialects.attributes import Reduction
from vyre.dialects.interface import Interface
from vyre.dialects.kernel import OPERATOR_NAMES, Value, producer
from vyre.dialects.operators import INTEGER_CASTS, select
from vyre.dialects.operators.intervals import EXACT, Interval, fits, hull, is_shift_count
from vyre.dialects.scalars import I32, U32, Scalar
from vyre.passes.analysis.ranges import RangeAnalysis, is_wide
from vyre.passes.base import RewritePass, walk
from vyre.passes.edits import erase, replace

_Form: TypeAlias = Callable[..., Value]
"""An op's result, or else its low word, from its operands with each wide one cut to a u32."""

_MODULAR = {"add", "sub", "mul", "neg", "and", "or", "xor", "not", "select"}
_COMPARISONS = {"lt", "le", "gt", "ge"}
_ORDERINGS = {*_COMPARISONS, "min", "max"}
_OF_SMALL_VALUES = {*_ORDERINGS, "div", "rem", "abs", "shr", "to_f32", "to_f64", "to_bool"}
_SMALL_BIAS = 1 << 16


def _small_type(interval: Interval) -> Scalar | None:
    return next((scalar for scalar in (U32, I32) if fits(interval, scalar)), None)


def _form_of(name: str, operands: Sequence[Interval]) -> _Form | None:
    """The 32-bit form of an operator whose integer operands lie in these intervals."""
    if name in _MODULAR:
        return lambda x, *rest: x.apply(name, *rest)
    if name in INTEGER_CASTS:
        return lambda x: x
    if name == "shl":
        if is_shift_count(operands[1], U32):
            return lambda x, count: x << count
        return lambda x, count: select(count & 32 == 0, x << count, 0)
    if name in ("eq", "ne"):
        low, high = EXACT["sub"](*operands)
        return (lambda x, y: x.apply(name, y)) if max(-low, high) <= U32.highest else None
    if name not in _OF_SMALL_VALUES or (name == "shr" and not is_shift_count(operands[1], U32)):
        return None
    low, high = hull(*operands)
    # A bias keeps a test such as `i - 1 < n` in the unsigned terms that other passes reason in.
    prefers_bias = name in _COMPARISONS and -_SMALL_BIAS <= low < 0
    if not prefers_bias and (small := _small_type((low, high))) is not None:
        return lambda x, *rest: x.to(small).apply(name, *(y.to(small) for y in rest))
    if name not in _ORDERINGS or high - low > U32.highest:
        return None

    def biased(x: Value, y: Value) -> Value:
        result = (x - low).apply(name, y - low)
        return result + low if name in ("min", "max") else result

    return biased


def _passes_low_word(op: Operation) -> bool:
    """Whether a subgroup op gives the low word of its result, given that of its value."""
    if type(op) is kernel.ReduceOp:
        return op.reduction.data not in (Reduction.MIN, Reduction.MAX)
    return type(op) in (kernel.ShuffleOp, kernel.AssumeUniformOp)


def _receivers(op: Operation) -> list[SSAValue | None]:
    """For each operand, the value that takes it over as it is, if there is one.

    A loop's result has the type of its carried value, and stands for both.
    """
    taker: Operation | None = None
    if type(op) is kernel.YieldOp:
        taker = op.parent_op()
    elif type(op) in (kernel.BreakOp, kernel.ContinueOp):
        taker = kernel.enclosing_loop(op)
    elif type(op) in (kernel.ForOp, kernel.LoopOp):
        taker = op
    elif _passes_low_word(op):
        return [op.results[0], *[None] * (len(op.operands) - 1)]
    results = () if taker is None else taker.results
    return [*[None] * (len(op.operands) - len(results)), *results]


class Narrowing(RangeAnalysis):
    """Which 64-bit values of a function can be held in 32 bits, and how each is then computed."""

    def __init__(self, function: kernel.FuncOp, interface: Interface | None = None) -> None:
        super().__init__(function, interface)
        self.forms: dict[Operation, _Form] = {}
        self.sources: dict[SSAValue, list[SSAValue]] = {}
        """The values that can be narrowed, each with those that are demanded if it is not."""
        self._demanded: list[SSAValue] = []
        self._twins: dict[SSAValue, SSAValue] = {}
        """For each wide carried value, the result of its loop."""
        self._ops: list[Operation] = []
        self.run()
        while self._demanded:
            value = self._demanded.pop()
            value = self._twins.get(value, value)
            if value in self.sources and self._extension_of(value) is None:
                self._demanded += self.sources.pop(value)
                self.forms.pop(producer(value), None)  # type: ignore[arg-type]

    def before(self, op: Operation) -> None:
        wide, results = list(filter(is_wide, op.operands)), list(filter(is_wide, op.results))
        if not wide and not results:
            return
        self._ops.append(op)
        if name := OPERATOR_NAMES.get(type(op)):
            intervals = [self.known[x] for x in op.operands if x in self.known]
            if intervals and (form := _form_of(name, intervals)):
                self.forms[op] = form
                self.sources.update(dict.fromkeys(results, wide))
            else:
                self._demanded += wide
            return
        if op.regions or _passes_low_word(op):
            if isinstance(op, kernel.LoopLikeOp):
                pairs = zip(op.carried, op.results, strict=True)
                self._twins.update(pair for pair in pairs if is_wide(pair[0]))
            if isinstance(op, kernel.LoopLikeOp | kernel.IfOp) or not op.regions:
                self.sources.update({result: [] for result in results})
        for operand, receiver in zip(op.operands, _receivers(op), strict=True):
            if is_wide(operand):
                self.sources.get(receiver, self._demanded).append(operand)  # type: ignore[arg-type]

    def _extension_of(self, value: SSAValue) -> Scalar | None:
        """The 32-bit type from which a value can be extended, if it fits in one."""
        interval = self.known[value]
        if isinstance(loop := producer(value), kernel.LoopLikeOp):
            interval = hull(interval, self.known[loop.carried[loop.results.index(value)]])
        return _small_type(interval)

    @property
    def cost(self) -> int:
        """How many operators would still compute in 64 bits."""
        names = (OPERATOR_NAMES.get(type(op)) for op in self._ops if op not in self.forms)
        return sum(name is not None and name not in INTEGER_CASTS for name in names)

    def apply(self) -> None:
        """Rewrite the function. The analysis is then spent."""
        narrowed = {x: (Scalar.of(x), self._extension_of(x)) for x in self.sources}
        narrowed |= {x: narrowed[twin] for x, twin in self._twins.items() if twin in narrowed}
        keeps_low = {op: [x in narrowed for x in _receivers(op)] for op in self._ops}
        words: dict[SSAValue, SSAValue] = {}
        for value in [x for x in narrowed if type(x.owner) not in OPERATOR_NAMES]:
            word = Rewriter.replace_value_with_new_type(value, U32.type)
            words[word], narrowed[word] = word, narrowed.pop(value)

        def low_word(b: kernel.Builder, value: SSAValue) -> Value:
            value = words.get(value, value)
            return b[value].to(U32) if is_wide(value) else b[value]

        for op in self._ops:
            b = kernel.Builder.before(op)
            if form := self.forms.get(op):
                result, new = op.results[0], form(*(low_word(b, x) for x in op.operands))
                if result in narrowed:
                    words[result] = new.to(U32).ssa
                    words[result].name_hint = words[result].name_hint or result.name_hint
                else:
                    replace(op, new.to(Scalar.of(result)))
                continue
            for k, (operand, is_low) in enumerate(zip(op.operands, keeps_low[op], strict=True)):
                if is_low:
                    op.operands[k] = low_word(b, operand).ssa
                elif operand in narrowed:
                    scalar, small = narrowed[operand]
                    assert small is not None
                    op.operands[k] = low_word(b, operand).to(small).to(scalar).ssa
        for op in reversed(self._ops):
            if op in self.forms and op.parent is not None:
                erase(op)


def has_wide_integers(function: kernel.FuncOp) -> bool:
    return any(is_wide(result) for op in walk(function.body) for result in op.results)


@dataclass(frozen=True)
class NarrowIntegersPass(RewritePass):
    """Compute in 32 bits each 64-bit integer that fits in them, or whose high word is not used."""

    name = "vyre-narrow-integers"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        if not has_wide_integers(function):
            return False
        Narrowing(function).apply()
        return True
