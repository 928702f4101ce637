"""Edits of structured IR that several passes make."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Attribute, Operation, SSAValue


def erase(op: Operation) -> None:
    """Remove an op whose results have no use left."""
    op.detach()
    op.drop_all_references()


def forward(op: Operation, values: Sequence[SSAValue]) -> None:
    """Remove an op, and give its users these values instead."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    erase(op)


def reshape(op: Operation, operands: Sequence[SSAValue], types: Sequence[Attribute]) -> Operation:
    """Insert before a branch or loop its like with other operands and results, and its regions."""
    regions = [op.detach_region(0) for _ in op.regions]
    new = op.create(
        operands=operands,
        result_types=types,
        attributes=op.attributes,
        location=op.location,
        regions=regions,
    )
    assert op.parent is not None
    op.parent.insert_op_before(new, op)
    return new
