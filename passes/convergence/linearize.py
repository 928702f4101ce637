"""Linearisation: make every branch uniform in a gang, so that its threads can share one core.

It is predication in which every branch and loop counts as a place where threads synchronise. A
divergent `if` becomes both arms under masks, a divergent loop runs until a vote finds it empty, and
uniform control stays as it is. Only a serial region is left for its threads to take one by one.

    for k in range(255):                running = true
        if x * x > 4: break             for k in range(255):
        x = f(x)                =>          kept = select(running & (x * x > 4), x, kept)
    out[i] = x                              running &= ~(x * x > 4)
                                            if not any(running): break
                                            x = f(x)
                                        out[i] = select(running, x, kept)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import Builder
from vyre.passes.analysis.kinds import ACCESSES, KINDS, sync_scope
from vyre.passes.analysis.lane_strides import LaneStrides
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import KernelPass, walk
from vyre.passes.convergence.predication import SHORT_ARM, Mask, Predication, both, planned
from vyre.passes.convergence.predication_analysis import Plan
from vyre.passes.edits import run_only_if, speculate
from vyre.passes.gangs import gang_width, is_serial


@dataclass(frozen=True)
class LinearizePass(KernelPass):
    """Mask all control flow that diverges within a gang, of the width that the function has."""

    name = "vyre-linearize"

    def run(self, function: kernel.FuncOp) -> None:
        if gang_width(function) > 1:
            _Linearization(function, planned(lambda: _GangPlan(function))).run()


class _GangPlan(Plan):
    """The whole gang must reach every op, and the function's end. Other gangs need not."""

    def __init__(self, function: kernel.FuncOp) -> None:
        super().__init__(function, Scope.SUBGROUP)

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self._function, predicated=True, gang=gang_width(self._function))

    def _survey(self, subgroup_scope: Scope) -> None:
        self._require_under(self._function.body)
        self._find_stops(self._function.body, Scope.SUBGROUP)

    def _require_under(self, block: Block) -> None:
        for op in ops_in(block):
            if op.regions or sync_scope(type(op)) is not None:
                self.needs[op] = Scope.SUBGROUP
                for inner in () if is_serial(op) else blocks_of(op):
                    self._require_under(inner)


class _Linearization(Predication):
    def __init__(self, function: kernel.FuncOp, plan: Plan) -> None:
        super().__init__(function, plan)
        self._strides = LaneStrides(function, gang_width(function))

    def _op(self, op: Operation, mask: Mask) -> Mask:
        if not is_serial(op):
            return super()._op(op, mask)
        op.operands[0] = both(Builder.before(op), mask, op.operands[0])
        return mask

    def _assume_uniform(self, op: Operation, mask: SSAValue) -> SSAValue:
        """What holds in a gang need not hold in its subgroup, so nothing is promised."""
        return mask

    def _mask(self, op: Operation, mask: SSAValue) -> None:
        if type(op) is kernel.BarrierOp:  # A gang with no thread here must not count as arrived.
            run_only_if(op, self._any(Builder.before(op), Scope.SUBGROUP, mask))
        elif type(op) is kernel.LoadOp and not op.is_atomic and self._is_contiguous(op):
            speculate(op)
        else:
            super()._mask(op, mask)

    def _is_contiguous(self, load: kernel.LoadOp) -> bool:
        """Whether the gang's elements are contiguous, so that a mask would only add work."""
        return self._strides[load.index] == (0 if load.layout.space is kernel.Space.PRIVATE else 1)

    def _votes_before(self, arm: Block) -> set[Scope]:
        return {Scope.SUBGROUP}

    def _is_worth_skipping(self, arm: Block) -> bool:
        ops = walk(arm)
        return len(ops) > SHORT_ARM or any(KINDS[type(op)] in ACCESSES for op in ops)

    def _keeps_counting(self, loop: kernel.LoopLikeOp) -> bool:
        bounds = loop.operands[:2] if type(loop) is kernel.ForOp else ()
        return bool(bounds) and all(self._uniformity.value(x, Scope.SUBGROUP) for x in bounds)

    def _place_of_vote(self, ops: Sequence[Operation]) -> int:
        """Just after the first jump, which is the test of a `while`."""
        return next((k + 1 for k, op in enumerate(ops) if op in self._masked_jumps), len(ops))
