"""Operators, in terms of instructions that a target has and only where it defines them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.operators import Flag, Signature, Term, select
from vyre.dialects.scalars import FLOATS, INTEGERS, Scalar
from vyre.passes.base import KernelPass, OpT, ops_of
from vyre.passes.edits import replace

Rule: TypeAlias = Callable[..., Term]


class _Expander(kernel.Builder):
    """A builder before an op, which keeps a list of the operator ops that it makes."""

    def __init__(self, op: kernel.OperatorOp) -> None:
        super().__init__(InsertPoint.before(op), op.location)
        self.made: list[kernel.OperatorOp] = []

    def insert(self, op: OpT) -> OpT:
        if type(op) in kernel.OPERATOR_NAMES:
            self.made.append(cast(kernel.OperatorOp, op))
        return super().insert(op)


def rewrite_operators(
    function: kernel.FuncOp, rule_for: Callable[[kernel.OperatorOp], Rule | None]
) -> None:
    """Replace each operator op that has a rule with the rule's formula, and so on in that."""
    pending = ops_of(function, kernel.OperatorOp)[::-1]
    while pending:
        op = pending.pop()
        if (rule := rule_for(op)) is not None:
            b = _Expander(op)
            result = rule(*(b[operand] for operand in op.operands))
            assert isinstance(result, kernel.Value)
            replace(op, result)
            pending += reversed(b.made)


def rewrite_unless_flagged(function: kernel.FuncOp, rules: Mapping[Signature, Rule]) -> None:
    """Apply a table of rules to the ops without flags. The ops that a rule flags are final."""
    names = {name for name, _ in rules}
    rewrite_operators(
        function,
        lambda op: rules.get(op.signature) if op.OPERATOR.name in names and not op.flags else None,
    )


@dataclass(frozen=True)
class ExpandOperatorsPass(KernelPass):
    """Replace operators with their expansions: those that a target lacks or, run alone, all."""

    name = "vyre-expand-operators"

    def keeps(self, op: kernel.OperatorOp) -> bool:
        return False

    def run(self, function: kernel.FuncOp) -> None:
        rewrite_operators(function, lambda op: None if self.keeps(op) else op.operator.expand)


def expand_unless(is_kept: Callable[[kernel.OperatorOp], object]) -> ExpandOperatorsPass:
    """The pass for a target that keeps some operators."""

    class ExpandForTarget(ExpandOperatorsPass):
        def keeps(self, op: kernel.OperatorOp) -> bool:
            return op.OPERATOR.expand is None or bool(is_kept(op))

    return ExpandForTarget()


def _known(x: Term) -> int | float | None:
    assert isinstance(x, kernel.Value)
    return kernel.constant_value(x.ssa)


def _division(name: str) -> Rule:
    """A guard for a division by 0, or of the least integer by −1, which may fault."""

    def rule(a: Term, b: Term) -> Term:
        if _known(b) not in (None, 0, -1):
            return a.apply(name, b, flag=Flag.PROVEN)
        special = (b == 0) | (b == -1) if a.scalar.is_signed else b == 0
        result = a.apply(name, select(special, 1, b), flag=Flag.PROVEN)
        if name == "rem":
            return result
        return select(b == 0, -1, select(special, 0 - a, result) if a.scalar.is_signed else result)

    return rule


def _shift(name: str) -> Rule:
    """A mask for a shift's count: PTX clamps a large one, and SPIR-V leaves it undefined."""
    return lambda x, count: x.apply(name, count & x.scalar.bits - 1, flag=Flag.PROVEN)


def _truncation(target: Scalar) -> Rule:
    """A saturating float-to-integer cast. Out of range or on a NaN, targets' own casts differ."""

    def rule(x: Term) -> Term:
        limit = float(target.highest + 1)
        inside = (x > float(target.lowest)) & (x < limit)
        result = select(inside, x, 0).apply(f"to_{target.name}", flag=Flag.PROVEN)
        if target.is_signed:
            result = select(x <= float(target.lowest), target.lowest, result)
        return select(x >= limit, target.highest, result)

    return rule


_GUARDS: Mapping[Signature, Rule] = {
    **{(name, scalar): _division(name) for name in ("div", "rem") for scalar in INTEGERS},
    **{(name, scalar): _shift(name) for name in ("shl", "shr") for scalar in INTEGERS},
}
_TRUNCATIONS: Mapping[Signature, Rule] = {
    (f"to_{target.name}", scalar): _truncation(target) for target in INTEGERS for scalar in FLOATS
}


@dataclass(frozen=True)
class GuardOperatorsPass(KernelPass):
    """Guard division, shifts and float-to-integer casts where a target leaves them undefined.

    `casts=false` is for a target whose own casts saturate.
    """

    name = "vyre-guard-operators"
    casts: bool = True

    def run(self, function: kernel.FuncOp) -> None:
        rewrite_unless_flagged(function, {**_GUARDS, **_TRUNCATIONS} if self.casts else _GUARDS)
