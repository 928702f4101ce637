"""Edits of structured IR that several passes make."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from vyre.dialects import kernel
from vyre.passes.base import KernelPass
from vyre.passes.optimize.kinds import KINDS, LOOPS, Kind

Copies: TypeAlias = dict[SSAValue, SSAValue]
"""For each value of some code, the value that stands for it in a copy of that code."""
State: TypeAlias = list[SSAValue]


@dataclass(frozen=True)
class RewritePass(KernelPass, ABC):
    """A pass that says whether it changed anything, so that needless clean-up can be skipped."""

    @abstractmethod
    def rewrite(self, function: kernel.FuncOp) -> bool: ...

    def run(self, function: kernel.FuncOp) -> None:
        self.rewrite(function)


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


def move_before(ops: Iterable[Operation], anchor: Operation) -> None:
    assert anchor.parent is not None
    for op in list(ops):
        op.detach()
        anchor.parent.insert_op_before(op, anchor)


def statements(block: Block) -> list[Operation]:
    """A block's ops, without its terminator."""
    return list(block.ops)[:-1]


def set_mask(access: kernel.AccessOp, mask: SSAValue | None) -> None:
    access.operands = [*access.operands[:2], *access.data, *([] if mask is None else [mask])]


def masked(access: kernel.AccessOp, condition: kernel.Value) -> kernel.Value:
    """Whether the condition and the access's own mask both hold."""
    return condition if access.mask is None else condition & condition.builder[access.mask]


def _duplicate(op: Operation, copies: Copies) -> Operation:
    """Like `Operation.clone`, in half the time: it relies on definitions preceding their uses."""
    regions = [Region(copy_block(region.block, copies)) for region in op.regions]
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


def copy(b: kernel.Builder, ops: Iterable[Operation], copies: Copies) -> None:
    """Insert copies of ops, which keep their source positions, and note their results."""
    for op in ops:
        b.insert(_duplicate(op, copies)).location = op.location


class Carrier:
    """Carries variables through a loop, at any depth, as more results and carried values.

    At each site, `step(site, state)` inserts what it likes and gives the new state.
    """

    def __init__(
        self,
        loop: kernel.LoopLikeOp,
        sites: Iterable[Operation],
        step: Callable[[Operation, State], State],
    ) -> None:
        self.sites, self.step = set(sites), step
        self.holders: set[Operation] = {loop}
        for site in self.sites:
            while (parent := site.parent_op()) is not None and parent not in self.holders:
                self.holders.add(site := parent)

    def through_loop(self, loop: Operation, state: State) -> tuple[Operation, State]:
        """Carry the state from trip to trip. Gives the new loop, and the state after it."""
        body = loop.regions[0].block
        inside = [body.insert_arg(value.type, len(body.args)) for value in state]
        self.through_block(body, list(inside), _hand_over)
        return _extend(loop, state, state)

    def through_block(
        self, block: Block, state: State, at_jump: Callable[[Operation, State], None]
    ) -> None:
        """Carry the state to each `break` and `continue` of the loop that the block is in."""
        is_held = block.parent_op() in self.holders
        for op in list(block.ops):
            kind = KINDS[type(op)]
            if op in self.sites:
                state = self.step(op, state)
            elif kind is Kind.IF:
                for arm in op.regions:
                    self.through_block(arm.block, state, at_jump)
                if op in self.holders:
                    _, state = _extend(op, (), state)
            elif kind in LOOPS and op in self.holders:
                _, state = self.through_loop(op, state)
            elif kind is Kind.YIELD and is_held:
                _hand_over(op, state)
            elif kind is Kind.JUMP:
                at_jump(op, state)


def _hand_over(jump: Operation, state: State) -> None:
    jump.operands = [*jump.operands, *state]


def _extend(op: Operation, operands: Sequence[SSAValue], like: State) -> tuple[Operation, State]:
    count = len(op.results)
    new = reshape(op, [*op.operands, *operands], [x.type for x in (*op.results, *like)])
    forward(op, new.results[:count])
    return new, list(new.results[count:])
