"""Running a loop's scalar code ahead, to learn the origins of later iterations' tiles.

The code that gives those origins and ends the loop is a *backward slice* of its body. A clone of
the slice has a state of its own, so it may be any number of iterations ahead, and the trip count
need not be known.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import Builder
from vyre.passes.analysis.kinds import KINDS, Kind, is_speculatable, reads_constant_memory
from vyre.passes.base import walk
from vyre.passes.cloning import Copies, copy


def exit_test(loop: kernel.LoopLikeOp) -> kernel.IfOp | None:
    """The `if … break` that opens a `loop`."""
    first = next(op for op in loop.body.ops if not is_speculatable(op))
    if type(loop) is kernel.LoopOp and type(first) is kernel.IfOp and not first.results:
        ends = type(first.then.first_op), type(first.otherwise.first_op)
        return first if ends == (kernel.BreakOp, kernel.YieldOp) else None
    return None


def _is_regular(loop: kernel.LoopLikeOp) -> bool:
    """Whether only its count or its opening test ends a loop, or cuts an iteration short."""
    test = exit_test(loop)
    expected = [test.then.first_op] if test else []
    is_ended = test is not None or type(loop) is kernel.ForOp
    leaves = any(
        KINDS[type(op)] is Kind.EXIT or type(op) is kernel.GridSyncOp for op in walk(loop.body)
    )
    is_plain = kernel.jumps_of(loop) == [*expected, loop.body.last_op]
    return is_ended and is_plain and type(loop.body.last_op) is kernel.ContinueOp and not leaves


def _may_run_early(op: Operation) -> bool:
    """An unmasked load's promise to be in bounds does not hold past the loop's end."""
    if isinstance(op, kernel.AccessOp) and reads_constant_memory(op):
        return op.in_bounds is None or op.mask is not None
    return is_speculatable(op)


def _backward_slice(loop: kernel.LoopLikeOp, roots: Sequence[SSAValue]) -> set[SSAValue] | None:
    """The values of a loop's body from which these follow, if all can be computed early."""
    found, pending = set[SSAValue](), list(roots)
    following = kernel.terminator_of(loop.body).operands
    while pending:
        if (value := pending.pop()) in found:
            continue
        if value.owner is loop.body:
            pending += [following[k] for k, x in enumerate(loop.carried) if x is value]
        elif not isinstance(op := value.owner, Operation) or op.parent is not loop.body:
            continue
        elif _may_run_early(op):
            pending += op.operands
        else:
            return None
        found.add(value)
    return found


class State(NamedTuple):
    """The arguments of an iteration, and whether the loop has got as far as the one before."""

    values: Sequence[SSAValue]
    is_alive: SSAValue


class Lookahead:
    """The slice of one loop."""

    def __init__(
        self, loop: kernel.LoopLikeOp, roots: Sequence[SSAValue], values: set[SSAValue]
    ) -> None:
        self.test = exit_test(loop)
        self._bound = self.test.condition if self.test else loop.operands[1]
        self._ops = [op for op in loop.body.ops if not values.isdisjoint(op.results)]
        self.arguments = [x for x in loop.body.args if x in values]
        self.starts = [loop.starts[x.index] for x in self.arguments]
        following = kernel.terminator_of(loop.body).operands
        self._following = [following[k] for k, x in enumerate(loop.carried) if x in values]
        used = (x for op in self._ops for x in op.operands)
        self.inputs = [*roots, self._bound, *self.starts, *self._following, *used]
        """Every value that it reads, among which are those from outside the loop."""

    @classmethod
    def of(cls, loop: kernel.LoopLikeOp, roots: Sequence[SSAValue]) -> Lookahead | None:
        """The slice that gives these values, if the loop has one."""
        if not _is_regular(loop):
            return None
        ending = test.condition if (test := exit_test(loop)) else loop.body.args[0]
        values = _backward_slice(loop, [*roots, ending])
        return None if values is None else cls(loop, roots, values)

    def results_of(self, *operators: str) -> list[SSAValue]:
        values = (x for op in self._ops for x in op.results)
        return [x for x in values if kernel.operator_of(x)[0] in operators]

    def step(self, b: Builder, state: State, outside: Copies | None = None) -> tuple[Copies, State]:
        """Insert one iteration, and give its values and the next state.

        `outside` replaces values from outside the loop.
        """
        known = (outside or {}) | dict(zip(self.arguments, state.values, strict=True))
        copy(b, self._ops, known)
        bound = b[known.get(self._bound, self._bound)]
        if self.test is not None:
            goes_on, counter = ~bound, []
        else:
            goes_on, counter = b[state.values[0]] < bound, [(b[state.values[0]] + 1).ssa]
        values = [*counter, *(known.get(x, x) for x in self._following)]
        return known, State(values, (b[state.is_alive] & goes_on).ssa)
