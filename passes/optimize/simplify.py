"""Canonicalization and value numbering in one sweep.

The rewrites are each op's own: its folder and its canonicalization patterns, whatever its dialect.
An op is visited after its operands are final, and what replaces it is visited next, so one sweep
reaches what xDSL's pattern walker reaches by iterating.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from xdsl.dialect_interfaces.constant_materialization import ConstantMaterializationInterface
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.traits import ConstantLike, HasCanonicalizationPatternsTrait, HasFolder

from vyre.dialects import kernel
from vyre.dialects.base import VyreOp
from vyre.dialects.registry import Vyre, make_context
from vyre.passes.analysis.kinds import is_pure
from vyre.passes.base import KernelPass
from vyre.passes.edits import replace
from vyre.passes.optimize.cse import Known, key_of, scopes_in


class Fold(RewritePattern):
    """Apply an op's folder. Its dialect makes the constants, or else `vyre.kernel` does."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (folder := op.get_trait(HasFolder)) is None or not (folded := folder.fold(op)):
            return
        values, constants = [], []
        for value, result in zip(folded, op.results, strict=True):
            if not isinstance(value, SSAValue):
                if (constant := _materialize(op, value, result.type)) is None:
                    return
                constants.append(constant)
                value = constant.results[0]
            values.append(value)
        if values != list(op.results):
            rewriter.replace(op, constants, values)


def _materialize(op: Operation, value: Attribute, type: Attribute) -> Operation | None:
    for dialect in filter(None, (make_context().get_optional_dialect(op.dialect_name()), Vyre)):
        maker = dialect.get_interface(ConstantMaterializationInterface)  # type: ignore[type-abstract]
        if maker is not None and (constant := maker.materialize_constant(value, type)):
            constant.location = op.location
            return constant
    return None


@cache
def _patterns_of(cls: type[Operation]) -> Sequence[RewritePattern]:
    traits = [t for t in cls.traits if isinstance(t, HasCanonicalizationPatternsTrait)]
    patterns = [pattern for trait in traits for pattern in trait.get_patterns(cls)]
    # An operator's pattern folds it, and a constant folds to itself.
    is_settled = issubclass(cls, kernel.OperatorOp) or cls.get_trait(ConstantLike)
    return patterns if is_settled or not cls.get_trait(HasFolder) else [Fold(), *patterns]


def _rewrites(op: Operation, patterns: Sequence[RewritePattern], ours: PatternRewriter) -> bool:
    """Apply the first pattern that matches. Ours need no rewriter that stands at the op."""
    rewriter = ours if VyreOp in type(op).__mro__ else PatternRewriter(op)
    rewriter.has_done_action = False
    for pattern in patterns:
        pattern.match_and_rewrite(op, rewriter)
        if rewriter.has_done_action:
            return True
    return False


def simplify(block: Block, known: Known, rewriter: PatternRewriter | None = None) -> None:
    """Simplify a block, given the pure ops that are in scope."""
    rewriter = rewriter or PatternRewriter(InsertPoint.at_start(block))
    outer, op = len(known), block.first_op
    done: list[Operation] = []
    while op is not None:
        key, patterns = key_of(op) if is_pure(op) else None, _patterns_of(type(op))
        if (first := known.get(key)) is not None and first is not op and first.parent:
            replace(op, *first.results)
        elif not (patterns and _rewrites(op, patterns, rewriter)):
            done.append(op)
            if key is not None:
                known[key] = op
            elif op.regions:
                for inner, visible in scopes_in(op, known):
                    simplify(inner, visible, rewriter)
                if op.results:
                    _rewrites(op, patterns, rewriter)
        while done and done[-1].parent is not block:  # a pattern may erase earlier ops too
            done.pop()
        op = done[-1].next_op if done else block.first_op
    while len(known) > outer:
        known.popitem()


@dataclass(frozen=True)
class SimplifyPass(KernelPass):
    """Fold constants and decided branches, apply identities, and share equal values."""

    name = "vyre-simplify"

    def run(self, function: kernel.FuncOp) -> None:
        simplify(function.body, {})
