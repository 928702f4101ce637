"""Value numbering: a pure op that repeats one in scope is replaced by it.

Loads are not pure (`vyre-forward-memory` merges those), nor are subgroup ops, whose hidden operand
is the set of lanes. No algebra is done here, so the pass is safe on legalised IR.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.kinds import KINDS, PURE, Kind
from vyre.passes.base import KernelPass
from vyre.passes.edits import replace

_COMMUTATIVE = {op for op in kernel.OPERATOR_OPS.values() if op.OPERATOR.commutative}


def key_of(op: Operation) -> Hashable:
    """What two pure ops share exactly if they compute the same value in the same way."""
    cls, operands = type(op), [id(operand) for operand in op.operands]
    if KINDS[cls] is Kind.OPERATOR:
        if cls in _COMMUTATIVE:
            operands.sort()
        return cls, *operands, *op.properties, *op.attributes.items()
    if type(op) is kernel.ConstantOp:
        return op.bits.data, Scalar.of(op.result), *op.attributes.items()
    return cls, *operands, *op.properties.items(), *op.attributes.items()


def _number(block: Block, known: dict[Hashable, SSAValue]) -> None:
    outer = len(known)
    for op in block.ops:
        if KINDS[type(op)] in PURE:
            result = op.results[0]
            if (first := known.setdefault(key_of(op), result)) is not result:
                replace(op, first)
        for region in op.regions:
            _number(region.block, known)
    while len(known) > outer:
        known.popitem()


@dataclass(frozen=True)
class CsePass(KernelPass):
    """Replace a pure op that repeats an earlier one in scope."""

    name = "vyre-cse"

    def run(self, function: kernel.FuncOp) -> None:
        _number(function.body, {})
