"""Affine analysis of indices, modulo 2^32.

`linear` gives a value's linear form: `(row * 1024 + (k << 2)) + 3` is `1024·row + 4·k + 3`. Two
indices with the same terms are a known distance apart, and an index whose coefficients and offset
are multiples of 4 is one too.

`Strides` finds the values that are affine in one variable, such as a loop's counter or the global
id. A stride need not be a constant; where it is, it is the variable's coefficient in that form.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import OPERATOR_NAMES, FuncOp, constant_bits, operator_of, producer
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.kinds import is_speculatable
from vyre.passes.base import walk

WORD = 1 << 32
_MOST_STEPS = 24

Terms: TypeAlias = frozenset[tuple[SSAValue, int]]


class Linear(NamedTuple):
    terms: Terms
    """Values that are not looked into, with their coefficients."""
    offset: int

    def is_multiple_of(self, power: int) -> bool:
        """Whether the index is always a multiple of this power of two."""
        return self.offset % power == 0 and all(
            coefficient * _factor_of(value) % power == 0 for value, coefficient in self.terms
        )


def _factor_of(value: SSAValue) -> int:
    name, operands = operator_of(value)
    if name == "mul":
        return max(map(_promised_factor, operands))
    mask = constant_bits(operands[1]) if name == "and" else None
    return mask & -mask if mask else _promised_factor(value)


def _promised_factor(value: SSAValue) -> int:
    function = value.block.parent_op() if type(value) is BlockArgument else None
    return function.argument_of(value).multiple_of if type(function) is FuncOp else 1


def _parts_of(value: SSAValue) -> list[tuple[SSAValue, int]]:
    name, operands = operator_of(value)
    if name in ("add", "sub"):
        return [(operands[0], 1), (operands[1], 1 if name == "add" else -1)]
    if name == "mul" and (by := constant_bits(operands[0])) is not None:
        return [(operands[1], by)]
    if name in ("mul", "shl") and (by := constant_bits(operands[1])) is not None:
        return [(operands[0], by if name == "mul" else 1 << by % Scalar.of(value).bits)]
    return []


def linear(index: SSAValue) -> Linear:
    """The linear form of an integer's low word. The search is bounded: a long sum stays a term."""
    terms: dict[SSAValue, int] = {}
    offset, pending = 0, [(index, 1)]
    for value, coefficient in pending:
        if (bits := constant_bits(value)) is not None:
            offset += coefficient * bits
        elif len(pending) < _MOST_STEPS and (parts := _parts_of(value)):
            pending += [(part, coefficient * factor) for part, factor in parts]
        else:
            terms[value] = (terms.get(value, 0) + coefficient) % WORD
    return Linear(frozenset(term for term in terms.items() if term[1]), offset % WORD)


class Strides:
    """Sorts the values under a block by how they depend on the variable."""

    def __init__(self, block: Block, variable: SSAValue) -> None:
        self.block, self.variable = block, variable
        self.varying: set[SSAValue] = set(block.args)
        """What cannot be computed once, before the block."""
        self.affine = {variable}
        """What is `base + stride * variable` modulo 2^32, for a fixed base and stride."""
        for op in walk(block):
            moving = [x for x in op.operands if x in self.varying]
            if moving or not is_speculatable(op):
                self.varying.update(op.results, *(inner.args for inner in blocks_of(op)))
            name = OPERATOR_NAMES.get(type(op))
            is_scaling = name == "mul" or (name == "shl" and op.operands[1] not in self.varying)
            is_linear = name in ("add", "sub") or (is_scaling and len(moving) == 1)
            if is_linear and moving and self.affine.issuperset(moving):
                self.affine.add(op.results[0])

    def stride(self, value: SSAValue) -> int | None:
        """The stride of an affine value, if it is a constant."""
        if value not in self.affine:
            return None
        moving = {term: factor for term, factor in linear(value).terms if term in self.varying}
        return moving.get(self.variable) if len(moving) == 1 else None


def slice_of(block: Block, roots: Iterable[Operation]) -> list[Operation]:
    """These ops, and the ops under the block that they need, in program order."""
    needed, found = set(roots), []
    for op in reversed(walk(block)):
        if op in needed:
            found.append(op)
            needed.update(source for x in op.operands if (source := producer(x)) is not None)
    return found[::-1]
