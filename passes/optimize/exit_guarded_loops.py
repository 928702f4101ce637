"""Leaving a counted loop once the conditions that guard its body can no longer hold.

The wire format has no `break`, so its loops run to a safe bound and guard their bodies:

    for i in range(n):
        if root != parent:        # a gate
            root, parent = …

A gate is a branch with an empty arm, or a select that keeps a carried value. Suppose that an
iteration finds every gate closed. It has had no effect and has changed no carried value. If each
gate's condition depends only on carried values, invariants and read-only memory, or is `counter <
x` for such an x, then the next iteration finds every gate closed again, and so on to the end. The
loop may stop there, whatever other threads do. A loop in which threads synchronise is left alone,
since its iterations would come to differ between them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import operator_of, producer
from vyre.passes.analysis.block_summary import BlockSummary, counted_loops, trip_count
from vyre.passes.analysis.kinds import KINDS, PURE, Kind, block_of, reads_constant_memory
from vyre.passes.base import RewritePass, statements
from vyre.passes.edits import redirect

_FEWEST_ITERATIONS = 9
"""A shorter loop is better unrolled."""
_DEEPEST_CONDITION = 4


class _Gates:
    """The gates of one loop: for each condition, the value that closes it."""

    def __init__(self, loop: kernel.ForOp) -> None:
        self.loop = loop
        self.closed: dict[SSAValue, bool] = {}
        self.ops: set[Operation] = set()
        self.varying: set[SSAValue] = {loop.counter}
        self.passed: dict[SSAValue, SSAValue] = {}
        """What each result of a closed branch is."""

    def settle(self) -> bool:
        """Find the gates, and say whether closing them all stops the loop from doing anything."""
        last = kernel.terminator_of(self.loop.body)
        return (
            type(last) is kernel.ContinueOp
            and all(map(self._is_quiet, statements(self.loop.body)))
            and all(map(self._is_kept, last.operands, self.loop.carried))
            and bool(self.closed)
        )

    def _is_quiet(self, op: Operation) -> bool:
        if type(op) is kernel.IfOp:
            return self._skips(op, op.otherwise, False) or self._skips(op, op.then, True)
        if not self.varying.isdisjoint(op.operands):
            self.varying.update(op.results)
        return KINDS[type(op)] in PURE or reads_constant_memory(op)

    def _skips(self, op: kernel.IfOp, arm: Block, holds: bool) -> bool:
        if type(only := arm.first_op) is not kernel.YieldOp or not self._close(op, holds):
            return False
        for result, value in zip(op.results, only.operands, strict=True):
            self.passed[result] = self.passed.get(value, value)
            if value in self.varying:
                self.varying.add(result)
        return True

    def _is_kept(self, value: SSAValue, carried: SSAValue) -> bool:
        value = self.passed.get(value, value)
        name, operands = operator_of(value)
        if name == "select" and (op := producer(value)) is not None and op.parent is self.loop.body:
            kept = [self.passed.get(x, x) is carried for x in operands[1:]]
            return any(kept) and self._close(op, kept[0])
        return value is carried

    def _close(self, gate: Operation, holds: bool) -> bool:
        condition = gate.operands[0]
        if not self._stays(condition, holds) or self.closed.setdefault(condition, holds) != holds:
            return False
        self.ops.add(gate)
        return True

    def _stays(self, condition: SSAValue, holds: bool, depth: int = _DEEPEST_CONDITION) -> bool:
        """Whether a condition that has this value keeps it, while only the counter goes on."""
        if condition not in self.varying:
            return True
        name, operands = operator_of(condition)
        if name in ("and", "or"):
            return depth > 0 and all(self._stays(x, holds, depth - 1) for x in operands)
        if name not in ("lt", "le", "gt", "ge"):
            return False
        rising, bound = operands if (name in ("gt", "ge")) == holds else operands[::-1]
        return rising is self.loop.counter and bound not in self.varying


def _skip_if(loop: kernel.ForOp, condition: SSAValue, holds: bool) -> None:
    """Skip a loop where a condition has this value. Its results are then its initial values."""
    b, uses = kernel.Builder.after(loop), [list(result.uses) for result in loop.results]

    def run() -> Sequence[SSAValue]:
        assert loop.parent is not None
        return b.insert(loop.parent.detach_op(loop)).results

    def skip() -> Sequence[SSAValue]:
        return loop.initial

    results = b.if_(condition, skip, run) if holds else b.if_(condition, run, skip)
    for old, result in zip(uses, results, strict=True):
        redirect(old, result.ssa)


def _shorten(loop: kernel.ForOp, synchronizes: bool) -> bool:
    gates = _Gates(loop)
    if not gates.settle() or BlockSummary(loop.body).has(Kind.OPAQUE, Kind.CONVERGENT):
        return False
    (condition, closed), *others = gates.closed.items()
    if not others and block_of(condition) is not loop.body:
        _skip_if(loop, condition, closed)
        return True
    if (trip_count(loop) or _FEWEST_ITERATIONS) < _FEWEST_ITERATIONS:
        return False
    if others and synchronizes:
        return False  # one divergent gate would make the results of all look divergent
    name, operands = operator_of(condition)
    is_bound = name == ("ge" if closed else "lt") and operands[0] is loop.counter
    if is_bound and not others and block_of(operands[1]) is not loop.body:
        b = kernel.Builder.before(loop)
        loop.operands[1] = b[loop.upper].apply("min", b[operands[1]]).ssa
        return True
    b = kernel.Builder.before([op for op in loop.body.ops if op in gates.ops][-1])
    tests = [
        b[condition] if closed else ~b[condition] for condition, closed in gates.closed.items()
    ]
    b.break_if(reduce(and_, tests), *loop.carried)
    return True


@dataclass(frozen=True)
class LeaveSettledLoopsPass(RewritePass):
    """Skip, shorten or break out of a counted loop whose remaining iterations can do nothing."""

    name = "vyre-leave-settled-loops"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        if not (loops := counted_loops(function)):
            return False
        synchronizes = BlockSummary(function.body).has(Kind.OPAQUE, Kind.CONVERGENT)
        return sum(_shorten(loop, synchronizes) for loop in loops) > 0
