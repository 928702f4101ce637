"""Adding loop-carried values to a loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.passes.analysis.kinds import KINDS, LOOPS, Kind
from vyre.passes.base import mark_around
from vyre.passes.edits import add_results

State: TypeAlias = list[SSAValue]


class CarriedState:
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
        self.ancestors: set[Operation] = {loop}
        """The sites, and the branches and loops around them."""
        for site in self.sites:
            mark_around(site, self.ancestors, loop)

    def through_loop(self, loop: Operation, state: State) -> tuple[Operation, State]:
        """Make the state loop-carried. Gives the new loop, and the state after it."""
        body = loop.regions[0].block
        inside = [body.insert_arg(value.type, len(body.args)) for value in state]
        self.through_block(body, list(inside), _hand_over)
        return _extend(loop, state, state)

    def through_block(
        self, block: Block, state: State, at_jump: Callable[[Operation, State], None]
    ) -> None:
        """Carry the state to each `break` and `continue` of the loop that the block is in."""
        is_ancestor = block.parent_op() in self.ancestors
        for op in list(block.ops):
            kind = KINDS[type(op)]
            if op in self.sites:
                state = self.step(op, state)
            elif kind is Kind.IF:
                for arm in op.regions:
                    self.through_block(arm.block, state, at_jump)
                if op in self.ancestors:
                    _, state = _extend(op, state, [])
            elif kind in LOOPS and op in self.ancestors:
                _, state = self.through_loop(op, state)
            elif kind is Kind.YIELD and is_ancestor:
                _hand_over(op, state)
            elif kind is Kind.JUMP:
                at_jump(op, state)


def _hand_over(jump: Operation, state: State) -> None:
    jump.operands = [*jump.operands, *state]


def _extend(op: Operation, state: State, initial: State) -> tuple[Operation, State]:
    new = add_results(op, [value.type for value in state], initial)
    return new, list(new.results[len(op.results) :])
