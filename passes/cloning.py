"""Copying code, as unrolling and coarsening do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue

from vyre.dialects import kernel
from vyre.passes.base import statements

Copies: TypeAlias = dict[SSAValue, SSAValue]
"""For each value of some code, the value that stands for it in a copy of that code."""


def _duplicate(op: Operation, copies: Copies) -> Operation:
    """Like `Operation.clone`, in half the time: in our ops, definitions precede their uses."""
    if not op.name.startswith("vyre."):
        return op.clone(copies)
    regions = [Region([copy_block(x, copies) for x in region.blocks]) for region in op.regions]
    new = op.create(
        operands=[copies.get(operand, operand) for operand in op.operands],
        result_types=[result.type for result in op.results],
        properties=op.properties,
        attributes=op.attributes,
        location=op.location,
        regions=regions,
    )
    copies.update(zip(op.results, new.results, strict=True))
    return new


def copy_block(block: Block, copies: Copies) -> Block:
    new = Block(arg_types=block.arg_types)
    copies.update(zip(block.args, new.args, strict=True))
    for op in block.ops:
        new.add_op(_duplicate(op, copies))
    return new


def copy_module(module: ModuleOp) -> ModuleOp:
    """A copy of a verified module, with its values' names."""
    copies: Copies = {}
    new = module.clone_without_regions()
    new.body.add_block(copy_block(module.body.block, copies))
    for value, twin in copies.items():
        if value.name_hint is not None:
            twin.name_hint = value.name_hint
    return new


def copy(b: kernel.Builder, ops: Iterable[Operation], copies: Copies) -> None:
    """Insert copies of ops, which keep their source positions, and note their results."""
    for op in ops:
        b.insert(_duplicate(op, copies)).location = op.location


def copy_iteration(
    b: kernel.Builder, loop: kernel.LoopLikeOp, arguments: Sequence[SSAValue]
) -> list[SSAValue]:
    """Insert a loop's body, run on these arguments, and give what its terminator hands over."""
    copies: Copies = dict(zip(loop.body.args, arguments, strict=True))
    copy(b, statements(loop.body), copies)
    return [copies.get(value, value) for value in kernel.terminator_of(loop.body).operands]
