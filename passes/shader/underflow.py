"""Gradual underflow on shaders, by speculation: fast arithmetic first, and a branch that redoes it.

A device may flush subnormal operands and results, and the formulas that do not are long. But an
operator whose operands are zero or not too small meets no subnormal: if x and y are at least
2^−63, x × y is at least 2^−126. So each stretch of arithmetic runs as it stands, its operands are
tested in integers, and one rarely taken branch at its end computes all of it again:

    p = x * y;  s = p + z
    s = if small(x, 2^−63) | small(y, 2^−63) | small(z, 2^−102) { add_bits(mul_bits(x, y), z) }
        else { s }

Zero is not small, so sparse data stay on the fast path. Testing operands, and not results, also
finds a subnormal that the device took for zero. Few tests are needed, because each value has a
*floor*: an exponent e such that the value is zero, a NaN, or at least 2^e in magnitude. Floors
follow from constants, from the tests made so far and from the operators. In a polynomial, the sum
with each coefficient has a floor whatever is added, and only the variable is tested.

In a short loop even that branch costs too much. If the loop has no effects, it carries the outcome
of its tests instead, and one branch after it runs a copy of the loop. A running sum is normal by
induction, so only its start and its terms are tested.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import mul, or_
from typing import NamedTuple, TypeAlias, cast

from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import is_side_effect_free

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import Builder, OperatorOp, Value
from vyre.dialects.operators import Term, gradual, select, softfloat
from vyre.dialects.operators.fields import BIAS, HIDDEN_BIT, INFINITY, number, pattern
from vyre.dialects.scalars import BOOL, F32
from vyre.passes.analysis.kinds import is_plain, sync_scope
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import ops_of, statements, walk
from vyre.passes.cloning import Copies, copy
from vyre.passes.edits import add_results, redirect, replace

Floors: TypeAlias = Callable[[SSAValue], int]
Need: TypeAlias = tuple[SSAValue, int]
"""An operand, and the floor that it must have."""

_ANY, _NORMAL, _FACTOR = -149, -126, -63
_ADDEND = -102
"""A sum with such a term and a normal one is zero or normal."""
_ABSORBING = 2.0**-100
"""Adding a subnormal leaves a constant of this size as it is."""
_MOST_TESTS = 32
"""The tests that end a stretch, since its operands all stay in registers until then."""
_SHORT_LOOP = 12
"""The most exact operators in a loop that is run again as a whole."""

_EXACT: Mapping[str, Callable[..., Term]] = {
    "add": gradual.add_bits,
    "sub": gradual.sub_bits,
    "mul": gradual.mul_bits,
    "fma": gradual.fma_bits,
    "div": gradual.div_bits,
    "sqrt": gradual.sqrt_bits,
}


def _exact_name(op: Operation) -> str:
    """The name of an f32 operator with no flag; else the empty string."""
    is_exact = isinstance(op, OperatorOp) and not op.flags and op.scalar is F32
    return kernel.OPERATOR_NAMES[type(op)] if is_exact else ""


# Floors.


def _absorbs(value: SSAValue) -> bool:
    return abs(kernel.constant_value(value) or 0) >= _ABSORBING


def _is_absorbed(op: OperatorOp) -> bool:
    """Whether this is a product that is only added to constants, in which it is lost if tiny."""
    users = [use.operation for use in op.result.uses]
    return op.operator.name == "mul" and all(
        _exact_name(user) in ("add", "sub") and any(map(_absorbs, user.operands)) for user in users
    )


def _constant_floor(value: float) -> int:
    return math.frexp(value)[1] - 1 if value and math.isfinite(value) else BIAS


def _floor_of(op: OperatorOp, floor: Floors) -> int:
    """The floor of an f32 result. Terms that cancel leave a multiple of their last place."""
    if not op.scalar.is_float:
        return 0 if op.operator.name == "to_f32" else _ANY
    floors = [floor(x) for x in op.operands if x.type == F32.type]
    match _exact_name(op):
        case "add" | "sub" if any(map(_absorbs, op.operands)):
            return max(floor(x) for x in op.operands if _absorbs(x)) - 24
        case "add" | "sub":
            return min(*floors, max(floors) - 24)
        case "mul":
            return min(sum(floors), BIAS)
        case "fma":
            return min(floors[0] + floors[1], floors[2] - 48)
        case "sqrt":
            return floors[0] // 2
        case "floor" | "ceil" | "trunc":
            return 0
        case "neg" | "abs" | "min" | "max" | "select":
            return min(floors)
    return _ANY


def _factor_needs(factors: Sequence[SSAValue], floor: Floors) -> Iterator[Need]:
    """The floors that a product needs. A normal constant is not tested; the other factor is."""
    low, high = sorted(factors, key=lambda x: (kernel.constant_bits(x) is not None, floor(x)))
    if min(floor(low), floor(high), floor(low) + floor(high)) < _NORMAL:
        known = _FACTOR if kernel.constant_bits(high) is None else _NORMAL
        yield high, known
        yield low, max(_FACTOR, _NORMAL - max(floor(high), known))


def _needs(op: OperatorOp, floor: Floors) -> list[Need]:
    """The floors that are still missing, for the device's own operator to meet no subnormal."""
    needs: list[Need] = []
    match _exact_name(op):
        case "add" | "sub" if not any(map(_absorbs, op.operands)):
            low, high = sorted(op.operands, key=floor)
            if floor(low) < _NORMAL <= floor(high) < _ADDEND:
                needs = [(low, _ADDEND)]
            else:
                needs = [(high, _ADDEND), (low, _NORMAL)]
        case "mul" if _is_absorbed(op):
            needs = [(factor, _NORMAL) for factor in op.operands]
        case "mul":
            needs = [*_factor_needs(op.operands, floor)]
        case "fma":
            needs = [*_factor_needs(op.operands[:2], floor), (op.operands[2], _NORMAL + 48)]
    return [(value, least) for value, least in needs if floor(value) < least]


def _doubled(exponent: int) -> int:
    """The pattern of a power of two, shifted left as by dropping its sign."""
    return exponent + BIAS << 24


def _is_small(x: Value, least: int) -> Value:
    return (pattern(x) << 1) - 1 < _doubled(least) - 1


# Division and square root, which are formulas on every device.


def _is_out_of_range(word: Term) -> Term:
    return (word << 1) - _doubled(_FACTOR) >= _doubled(-_FACTOR) - _doubled(_FACTOR)


def _fast_div(a: Term, b: Term) -> tuple[Term, Term]:
    return softfloat.moderate_div_bits(a, b), _is_out_of_range(a) & (
        a << 1 != 0
    ) | _is_out_of_range(b)


def _fast_sqrt(a: Term) -> tuple[Term, Term]:
    is_normal = a - HIDDEN_BIT < INFINITY - HIDDEN_BIT
    return select(a == 0, 0, softfloat.normal_sqrt_bits(a)), ~is_normal & (a != 0)


class _Formula(NamedTuple):
    compute: Callable[..., tuple[Term, Term]]
    """From the operands' patterns: the result's, and whether they are beyond this formula."""
    floor: int


_FAST = {"div": _Formula(_fast_div, _NORMAL), "sqrt": _Formula(_fast_sqrt, _FACTOR)}


class _Stretch:
    """Operators of one block that may be wrong, those that depend on them, and their tests."""

    def __init__(self, known: Floors, flushing: Container[str]) -> None:
        self.known, self.flushing = known, flushing
        self.ops: dict[SSAValue, OperatorOp] = {}
        self.floors: dict[SSAValue, int] = {}
        self.tested: dict[SSAValue, Operation] = {}
        """Each value whose floor is tested, and the first op to need that."""
        self.formulas: dict[OperatorOp, Value] = {}

    def floor(self, value: SSAValue) -> int:
        """The floor of a value, if no test has failed."""
        return max(self.floors.get(value, _ANY), self.known(value))

    def may_be_wrong(self, op: OperatorOp) -> bool:
        name = _exact_name(op)
        return name in _FAST or (name in self.flushing and bool(_needs(op, self.known)))

    def add(self, op: OperatorOp) -> None:
        name, least = _exact_name(op), _ANY
        self.ops[op.result] = op
        if name in _FAST:
            least = _FAST[name].floor
        elif name in self.flushing:
            least = _NORMAL
            for value, floor in _needs(op, self.floor):
                self.tested.setdefault(value, op)
                self.floors[value] = max(floor, self.floor(value))
        self.floors[op.result] = max(_floor_of(op, self.floor), least)

    def tests(self) -> Iterator[Value]:
        """Insert the tests, and the formulas that bring their own, where the operators stand."""
        for value, op in self.tested.items():
            yield _is_small(Builder.before(op)[value], self.floors[value])
        for op in self.ops.values():
            if (formula := _FAST.get(_exact_name(op))) is not None:
                b = Builder.before(op)
                word, is_beyond = formula.compute(*(pattern(b[x]) for x in op.operands))
                self.formulas[op] = cast(Value, number(word))
                yield cast(Value, is_beyond)

    def use_formulas(self) -> None:
        for op, value in self.formulas.items():
            replace(op, value)

    def _exactly(self, op: OperatorOp, operands: Sequence[Value]) -> Term:
        if not _is_absorbed(op):
            return number(_EXACT[op.operator.name](*map(pattern, operands)))
        factors: list[Term] = list(operands)
        for k, original in enumerate(op.operands):
            if self.known(original) < _NORMAL:
                factors[k], scale = gradual.normalized(pattern(factors[k]))
                factors.append(scale)
        return reduce(mul, factors)

    def _redo(self, b: Builder, results: Iterable[SSAValue]) -> list[SSAValue]:
        copies: Copies = {}
        for result, op in self.ops.items():
            if self.may_be_wrong(op):
                exact = self._exactly(op, [b[copies.get(x, x)] for x in op.operands])
                copies[result] = cast(Value, exact).ssa
            else:
                copy(b, [op], copies)
        return [copies[result] for result in results]

    def end(self, anchor: Operation) -> dict[SSAValue, SSAValue]:
        """Put the branch before an op. Gives the new value of each result that is used later."""
        b, own = Builder.before(anchor), set(self.ops.values())
        later = {
            result: uses
            for result in self.ops
            if (uses := [use for use in result.uses if use.operation not in own])
        }
        is_suspect = reduce(or_, [b[test.ssa] for test in self.tests()])
        right = b.if_(is_suspect, lambda: self._redo(b, later), lambda: list(later))
        for uses, value in zip(later.values(), right, strict=True):
            redirect(uses, value.ssa)
        self.use_formulas()
        return {old: new.ssa for old, new in zip(later, right, strict=True)}


def _is_repeatable(op: Operation) -> bool:
    """Whether an op of a loop's body only computes, loads, or tests for the loop's end."""
    if isinstance(op, kernel.IfOp):
        arms = (op.then.first_op, op.otherwise.first_op)
        return all(isinstance(first, kernel.BreakOp | kernel.YieldOp) for first in arms)
    return not op.regions and (
        is_side_effect_free(op) or (type(op) is kernel.LoadOp and is_plain(op))
    )


def _reach_only_arithmetic(values: list[SSAValue], loop: kernel.LoopLikeOp) -> bool:
    """Whether these values of a loop reach only arithmetic, and the results of the loop."""
    seen = set(values)
    while values:
        for use in values.pop().uses:
            if isinstance(op := use.operation, OperatorOp | kernel.ContinueOp):
                value = op.result if isinstance(op, OperatorOp) else loop.carried[use.index]
                values += [value] * (value not in seen)
                seen.add(value)
            elif not isinstance(op, kernel.BreakOp):
                return False
    return True


class _Speculator:
    """Cuts each block into stretches."""

    def __init__(self, flushing: Container[str], uniform: Container[SSAValue], loops: bool) -> None:
        self.flushing, self.uniform, self.loops = flushing, uniform, loops
        self.floors: dict[SSAValue, int] = {}

    def floor(self, value: SSAValue) -> int:
        """The floor of a value, whatever the tests find."""
        if (constant := kernel.constant_value(value)) is not None:
            return _constant_floor(constant)
        return self.floors.get(value, _ANY)

    def is_short(self, loop: kernel.LoopLikeOp) -> bool:
        """Whether a loop may run twice, and would otherwise branch after only a few operators."""
        exact = [cast(OperatorOp, op) for op in loop.body.ops if _exact_name(op)]
        return (
            len(exact) <= _SHORT_LOOP
            and any(map(_Stretch(self.floor, self.flushing).may_be_wrong, exact))
            and isinstance(loop.body.last_op, kernel.ContinueOp)
            and all(map(_is_repeatable, statements(loop.body)))
            and _reach_only_arithmetic([op.result for op in exact], loop)
            and not any(result in self.uniform for result in loop.results)
        )

    def speculate_on_loop(self, loop: kernel.LoopLikeOp) -> None:
        """Carry the tests round a loop. If one fails, run a copy with a branch in its body."""
        again, before = loop.clone(), Builder.before(loop)
        stretch, is_suspect = _Stretch(self.floor, self.flushing), before.constant(False, BOOL)
        following = kernel.terminator_of(loop.body).operands
        for start, carried, value in zip(loop.initial, loop.carried, following, strict=True):
            if (source := kernel.producer(value)) and _exact_name(source) in self.flushing:
                stretch.floors[carried] = _NORMAL
                is_suspect |= _is_small(before[start], _NORMAL)
        for op in loop.body.ops:
            if isinstance(op, OperatorOp):
                stretch.add(op)
        stretch.tested |= {x: loop for x in stretch.tested if not loop.is_ancestor(x.owner)}
        tests = {test.ssa.owner: test for test in stretch.tests()}
        stretch.use_formulas()
        is_suspect = reduce(
            or_, [test for op, test in tests.items() if not loop.is_ancestor(op)], is_suspect
        )
        so_far: SSAValue = loop.body.insert_arg(BOOL.type, len(loop.body.args))
        for op in list(walk(loop.body)):
            if op in tests:
                so_far = (Builder.after(op)[so_far] | tests[op]).ssa
            elif isinstance(op, kernel.BreakOp | kernel.ContinueOp):
                op.operands = [*op.operands, so_far]
        loop = add_results(loop, [BOOL.type], [is_suspect.ssa])
        b, (*results, failed) = Builder.after(loop), loop.results
        uses = [list(result.uses) for result in results]
        right = b.if_(failed, lambda: b.insert(again).results, lambda: results)
        for later, result in zip(uses, right, strict=True):
            redirect(later, result.ssa)
        self.visit(again.body)

    def visit(self, block: Block) -> None:
        # Uniform values get a stretch of their own, or they would no longer be seen to be uniform.
        stretches = {uniform: _Stretch(self.floor, self.flushing) for uniform in (False, True)}
        for op in list(block.ops):
            is_operator = isinstance(op, OperatorOp)
            kind = op.results[0] in self.uniform if is_operator else None
            for uniform, stretch in stretches.items():
                is_needed = uniform != kind and any(x in stretch.ops for x in op.operands)
                is_over = op.regions or op is block.last_op or len(stretch.tested) >= _MOST_TESTS
                if stretch.ops and (is_needed or is_over):
                    self.floors |= {new: self.floor(old) for old, new in stretch.end(op).items()}
                    stretches[uniform] = _Stretch(self.floor, self.flushing)
            if isinstance(op, OperatorOp):
                stretch = stretches[bool(kind)]
                self.floors[op.result] = max(_floor_of(op, self.floor), _ANY)
                if stretch.may_be_wrong(op) or any(x in stretch.ops for x in op.operands):
                    stretch.add(op)
            elif self.loops and isinstance(op, kernel.LoopLikeOp) and self.is_short(op):
                self.speculate_on_loop(op)
            else:
                for inner in blocks_of(op):
                    self.visit(inner)


def speculate_on_underflow(function: kernel.FuncOp, flushing: Container[str], loops: bool) -> None:
    """Make f32 arithmetic keep subnormals, where the device's `flushing` operators do not.

    Afterwards no such operator meets a subnormal that matters, and `div` and `sqrt` are gone.
    `loops` allows a short loop to run a second time.
    """
    operators = ops_of(function, OperatorOp)
    if not any(_exact_name(op) in _FAST or _exact_name(op) in flushing for op in operators):
        return
    uniform: set[SSAValue] = set()
    if any(sync_scope(type(op)) for op in walk(function.body)):
        uniformity = Uniformity(function)
        uniform = {x for op in walk(function.body) for x in op.results if uniformity.value(x)}
    _Speculator(flushing, uniform, loops).visit(function.body)
