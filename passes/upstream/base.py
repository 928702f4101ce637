"""The base of the passes that rewrite upstream IR into simpler upstream IR."""

from __future__ import annotations

from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from vyre.passes.upstream.builder import Builder
from vyre.passes.upstream.errors import blaming, for_each

Rule: TypeAlias = Callable[[Builder, Any], Sequence[SSAValue] | None]
"""Builds what replaces an op, and gives its results. `None` leaves the op as it is."""


@dataclass(frozen=True)
class Rules(RewritePattern):
    """A pattern that has a rule for each of some ops, by name."""

    rules: Mapping[str, Rule]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        rule = self.rules.get(op.name)
        if rule and (results := rule(Builder.before(op), op)) is not None:
            rewriter.replace(op, [], results)

    def apply(self, module: ModuleOp) -> None:
        rewrite_in_order(module, dict.fromkeys(self.rules, self))


def rewrite_in_order(root: Operation, patterns: Mapping[str, RewritePattern]) -> None:
    """Give each op the pattern for its name, definitions before uses, until none has more to do.

    Unlike xDSL's walker, this goes on after an op that fails, so that one run reports them all.
    """
    changed = [root]

    def rewrite(op: Operation) -> None:
        if root.is_ancestor(op):
            with blaming(op):
                patterns[op.name].match_and_rewrite(op, rewriter := PatternRewriter(op))
            if rewriter.has_done_action:
                changed.append(op)

    while changed:
        changed.clear()
        for_each([op for op in root.walk() if op.name in patterns], rewrite)


@dataclass(frozen=True)
class RulePass(ModulePass, ABC):
    RULES: ClassVar[Mapping[str, Rule]]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Rules(self.RULES).apply(op)


def is_on_device(op: Operation) -> bool:
    """Whether an op stands in a kernel."""
    while (parent := op.parent_op()) is not None:
        if (op := parent).name in ("gpu.launch", "gpu.module") or op.name.startswith("vyre."):
            return True
    return False


def captured_by(op: Operation) -> list[SSAValue]:
    """The values that an op's regions use from outside."""
    inner = [each for region in op.regions for each in region.walk()]
    used = dict.fromkeys(operand for each in inner for operand in each.operands)
    return [value for value in used if not op.is_ancestor(value.owner)]
