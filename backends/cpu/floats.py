"""Exact floats on a CPU, whose instructions are IEEE 754's and keep subnormals.

What is left to spell out is the one NaN that memory receives, the order of zeros and NaNs in `min`
and `max`, and flushing. A processor's own flush mode would not do: it flushes f64 too, and rounds
otherwise at the least normal number. So each f32 that may be subnormal is flushed where it is made,
and the function then says that it keeps subnormals.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Builder, Value
from vyre.dialects.operators import Term, select
from vyre.dialects.operators.fields import INFINITY, SIGN, pattern
from vyre.dialects.operators.intervals import NEGATED
from vyre.dialects.operators.numerics import CANONICAL_NAN
from vyre.dialects.scalars import F32
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.edits import redirect, replace
from vyre.passes.legalize.operators import Rule, rewrite_operators

_MAY_UNDERFLOW = {"add", "sub", "mul", "div", "fma", "from_bits"}


def _canonical_bits(function: kernel.FuncOp, x: Value) -> Term:
    """The bits of `x`, with the canonical NaN. A run-time zero stops LLVM folding that away."""
    zero = x.builder[function.require(Role.ZERO)].to(x.scalar.unsigned)
    return select(x != x, zero | CANONICAL_NAN[x.scalar.bits], pattern(x))


def _is_winning_zero(name: str, value: SSAValue) -> bool:
    """Whether a value is the constant zero that `min` or `max` gives of two zeros."""
    return str(kernel.constant_value(value)) == {"min": "-0.0", "max": "0.0"}[name]


def _shows_sign_of_zero(value: SSAValue, depth: int = 6) -> bool:
    """Whether any user may tell −0 from +0. A comparison cannot, as in a ray-box test."""

    def tells(user: Operation) -> bool:
        if (name := kernel.OPERATOR_NAMES.get(type(user))) not in ("min", "max"):
            return name not in NEGATED
        is_hidden = _is_winning_zero(name, user.operands[1])
        return not is_hidden and (not depth or _shows_sign_of_zero(user.results[0], depth - 1))

    return any(tells(use.operation) for use in value.uses)


def _extremum(op: kernel.OperatorOp, a: Value, b: Value) -> Term:
    """A comparison picks by position between two zeros, so both picks' sign bits are combined."""
    name = op.OPERATOR.name
    beats, signs = ("lt", "or") if name == "min" else ("gt", "and")

    def pick(a: Term, b: Term) -> Term:
        return select(a.apply(beats, b), a, b)

    if abs(kernel.constant_value(b.ssa) or 0) > 0 or _is_winning_zero(name, b.ssa):
        return pick(a, b)
    if not _shows_sign_of_zero(op.result):
        return pick(a, select(b != b, a, b))
    a = select(a != a, b, a)
    b = select(b != b, a, b)
    return pattern(pick(a, b)).apply(signs, pattern(pick(b, a))).apply("from_bits")


def _rule_for(function: kernel.FuncOp, op: kernel.OperatorOp) -> Rule | None:
    name = op.OPERATOR.name
    if name == "bits" and not op.flags:
        return partial(_canonical_bits, function)
    return partial(_extremum, op) if name in ("min", "max") and op.scalar.is_float else None


def _flush(b: Builder, value: SSAValue) -> None:
    if uses := list(value.uses):
        bits = pattern(b[value])
        flushed = select(bits & INFINITY == 0, bits & SIGN, bits).apply("from_bits")
        assert isinstance(flushed, Value)
        redirect(uses, flushed.ssa)


def _may_be_subnormal(op: Operation) -> bool:
    if isinstance(op, kernel.OperatorOp):
        name = op.OPERATOR.name
        narrows = name == "to_f32" and op.scalar.is_float
        return name in _MAY_UNDERFLOW or narrows or not op.OPERATOR.is_built_in
    return type(op) is kernel.LoadOp


def _flush_subnormals(function: kernel.FuncOp) -> None:
    function.subnormals = UnitAttr()
    for op in walk(function.body):
        if len(op.results) != 1 or op.results[0].type != F32.type:
            continue
        if type(op) is kernel.ConstantOp:
            if (flushed := F32.canonical(op.bits.data, flush=True)) != op.bits.data:
                replace(op, Builder.before(op).value(kernel.ConstantOp(flushed, F32)))
        elif _may_be_subnormal(op):
            _flush(Builder.after(op), op.results[0])
    for argument in function.body.args:
        if argument.type == F32.type:
            _flush(Builder.at_start(function), argument)


@dataclass(frozen=True)
class ExactFloatsPass(KernelPass):
    """Spell out flushing, `min`, `max` and the canonical NaN. Operators must be expanded."""

    name = "vyre-cpu-exact-floats"

    def run(self, function: kernel.FuncOp) -> None:
        is_fast = any(op.fast for op in ops_of(function, kernel.OperatorOp))
        if kernel.flushes(function) and not is_fast:  # Fast math may flush, and need not.
            _flush_subnormals(function)
        for store in ops_of(function, kernel.StoreOp):
            if store.layout.element.is_float and store.layout.space.is_global:
                value = Builder.before(store)[store.value]
                store.operands[2] = value.apply("bits").apply("from_bits").ssa
        rewrite_operators(function, partial(_rule_for, function))
