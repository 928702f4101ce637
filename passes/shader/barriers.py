"""Barriers that need not order storage.

WGSL orders storage with a barrier of its own, which naga makes a fence for the whole device. A
kernel that reads its inputs, works in workgroup memory and then writes its results needs none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of
from vyre.passes.base import KernelPass, mark_around, ops_of, walk


def _ordered_groups(block: Block) -> Iterator[list[Operation]]:
    """The ops, in groups that run in order. A whole loop is one group."""
    for op in block.ops:
        if isinstance(op, kernel.LoopLikeOp):
            yield list(walk(op.body))
            continue
        yield [op]
        for arm in blocks_of(op):
            yield from _ordered_groups(arm)


def _outside(function: kernel.FuncOp, touching: set[Operation]) -> Iterator[Operation]:
    """The ops that come before all accesses, or after all."""
    groups = list(_ordered_groups(function.body))
    for ordered in (groups, reversed(groups)):
        for ops in ordered:
            if any(op in touching and not op.regions for op in ops):
                break
            yield from ops


def _redundant(block: Block, touching: set[Operation]) -> Iterator[Operation]:
    """The barriers that follow a full one in their block, with no access between."""
    is_ordered = False
    for op in block.ops:
        if type(op) is kernel.BarrierOp:
            if is_ordered:
                yield op
            is_ordered |= op.workgroup_only is None
        is_ordered &= op not in touching
        for inner in blocks_of(op):
            yield from _redundant(inner, touching)


@dataclass(frozen=True)
class NarrowBarriersPass(KernelPass):
    """Mark a barrier `workgroup_only` where no accesses to writable storage rely on it."""

    name = "vyre-narrow-barriers"

    def run(self, function: kernel.FuncOp) -> None:
        touching: set[Operation] = set()
        for access in ops_of(function, kernel.AccessOp):
            if access.layout.space is kernel.Space.READ_WRITE:
                mark_around(access, touching, function)
        for op in [*_outside(function, touching), *_redundant(function.body, touching)]:
            if type(op) is kernel.BarrierOp:
                op.workgroup_only = UnitAttr()
