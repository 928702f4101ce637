"""Value numbering: a pure op that repeats one in scope is replaced by it.

Loads are not pure (`vyre-forward-memory` merges those), nor are subgroup ops, whose hidden operand
is the set of threads. No algebra is done here, so the pass is safe on legalised IR.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from xdsl.ir import Block, Operation
from xdsl.traits import Commutative, IsolatedFromAbove

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.kinds import KINDS, Kind, is_pure
from vyre.passes.base import KernelPass
from vyre.passes.edits import replace

Known: TypeAlias = dict[Hashable, Operation]
"""The pure ops in scope, by their keys."""


@cache
def _commutes(cls: type[Operation]) -> bool:
    return cls.has_trait(Commutative)


def key_of(op: Operation) -> Hashable:
    """What two pure ops share exactly if they compute the same values in the same way."""
    if type(op) is kernel.ConstantOp:
        (result,) = op.results
        return op.bits.data, Scalar.of(result), *op.attributes.items()
    cls = type(op)
    operands = sorted(map(id, op.operands)) if _commutes(cls) else map(id, op.operands)
    types = () if cls in kernel.OPERATOR_NAMES else op.result_types
    return cls, *operands, *types, *op.properties.items(), *op.attributes.items()


def scopes_in(op: Operation, known: Known) -> list[tuple[Block, Known]]:
    """Each block of an op, with what is in scope there."""
    is_isolated = KINDS[type(op)] is Kind.OPAQUE and op.has_trait(IsolatedFromAbove)
    return [(block, {} if is_isolated else known) for block in blocks_of(op)]


def _number(block: Block, known: Known) -> None:
    outer = len(known)
    for op in ops_in(block):
        if op.regions:
            for inner, visible in scopes_in(op, known):
                _number(inner, visible)
        elif is_pure(op) and (first := known.setdefault(key_of(op), op)) is not op:
            replace(op, *first.results)
    while len(known) > outer:
        known.popitem()


@dataclass(frozen=True)
class CsePass(KernelPass):
    """Replace a pure op that repeats an earlier one in scope."""

    name = "vyre-cse"

    def run(self, function: kernel.FuncOp) -> None:
        _number(function.body, {})
