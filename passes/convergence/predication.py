"""Predication: bring every thread to every barrier and subgroup op, masked off if need be.

The walk carries a mask of the threads that really are at each point. Under it, pure ops run in all
threads, accesses and subgroup ops take the mask, and a branch or loop in which threads do not
synchronise stays whole, inside `if mask`. One in which they do synchronise is rewritten, unless the
threads that synchronise agree on where to go:

    if i >= n: return                   live = i < n
    while x > 0:                        loop (running = live, x):
        x -= subgroup_min(x)                running &= x > 0
    out[i] = x                  =>          if not any(running): break
                                            x -= subgroup_min(x) if running
                                        if not live: return
                                        out[i] = x

A return only clears the mask; an `if` becomes both of its arms, one after the other; a loop runs
until a vote finds no thread left in it. Idle threads return once no synchronisation lies ahead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from operator import or_
from typing import TypeAlias

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, place_of
from vyre.dialects.kernel import Builder, Update
from vyre.dialects.scalars import BOOL
from vyre.passes.analysis.kinds import is_speculatable
from vyre.passes.base import KernelPass, mark_around, statements, walk
from vyre.passes.convergence.predication_analysis import Plan
from vyre.passes.convergence.structure import assume_uniform, for_to_loop, hoist_returns
from vyre.passes.convergence.workgroup_vote import workgroup_vote
from vyre.passes.edits import (
    add_results,
    allocate,
    carry_more,
    choose,
    erase,
    move_before,
    redirect,
    replace,
    run_only_if,
    speculate,
    zeros,
)

Mask: TypeAlias = SSAValue | None
"""The threads that are really at some point; `None` for all that get there."""

_ArmEnd: TypeAlias = tuple[SSAValue, Sequence[SSAValue] | None]
"""The threads that get to the end of an arm, and what it yields, if it does."""

_SHORT_LOOP = 256
"""Idle threads may run a loop of this many iterations alone, to spare a vote before it."""

SHORT_ARM = 24
"""An arm of this many ops is not worth a branch to skip."""


@dataclass(frozen=True)
class PredicatePass(KernelPass):
    """Make control uniform around barriers, and around subgroup ops, which get a mask.

    With `subgroups=false`, subgroup ops are converged across the whole workgroup.
    """

    name = "vyre-predicate"
    subgroups: bool = True

    def run(self, function: kernel.FuncOp) -> None:
        scope = Scope.SUBGROUP if self.subgroups else Scope.WORKGROUP
        if not (plan := planned(lambda: Plan(function, scope))).is_trivial:
            Predication(function, plan).run()


def planned(make: Callable[[], Plan]) -> Plan:
    """Make a function's plan, after hoisting out of loops the returns that it would predicate."""
    plan = make()
    while loops := [op for op in plan.stops if isinstance(op, kernel.LoopLikeOp)]:
        for loop in [loop for loop in loops if kernel.enclosing_loop(loop) is None]:
            hoist_returns(loop)
        plan = make()
    return plan


@dataclass
class _Iteration:
    """One iteration of a loop whose jumps are predicated: what they have handed over so far."""

    following: Sequence[SSAValue] | None = None
    running: Mask = None
    """The threads that have not left; `None` if they all leave together, by a real `break`."""
    results: Sequence[SSAValue] = field(default_factory=list)


def both(b: Builder, mask: Mask, condition: SSAValue) -> SSAValue:
    return condition if mask is None else (b[mask] & b[condition]).ssa


def _choose(
    b: Builder, mask: Mask, chosen: Sequence[SSAValue], others: Sequence[SSAValue] | None
) -> list[SSAValue]:
    if mask is None or others is None:
        return list(chosen)
    pairs = zip(chosen, others, strict=True)
    return [x if x is y else choose(b, mask, x, y) for x, y in pairs]


def _is_short(loop: Operation) -> bool:
    upper = kernel.constant_bits(loop.upper) if isinstance(loop, kernel.ForOp) else None
    return upper is not None and upper <= _SHORT_LOOP


class Predication:
    """The rewrite of one function. Its last methods are the choices that suit a GPU."""

    def __init__(self, function: kernel.FuncOp, plan: Plan) -> None:
        self._function, self._plan, self._uniformity = function, plan, plan.uniformity
        self._kept_jumps: set[Operation] = set()  # of loops that stay, with the ops around them
        self._masked_jumps: set[Operation] = set()  # that become masks, with the ops around them
        self._occupied: set[tuple[SSAValue, Scope]] = set()  # masks that a vote found not empty
        self._iterations: list[_Iteration] = []

    def run(self) -> None:
        mask: Mask = None
        for op in statements(self._function.body):
            ahead = self._plan.ahead[op]
            if mask is not None and (ahead is None or self._uniformity.control(op, ahead)):
                b = Builder.before(op)
                b.exit_if(~b[self._assume_uniform(op, mask)], kernel.ReturnOp())
                mask = None
            if ahead is not None:
                mask = self._op(op, mask)
        last = kernel.terminator_of(self._function.body)
        if mask is not None and type(last) is kernel.TrapOp:
            b = Builder.before(last)
            b.exit_if(~b[mask], kernel.ReturnOp())

    def _ops(self, ops: Sequence[Operation], mask: Mask) -> Mask:
        for op in ops:
            mask = self._op(op, mask)
        return mask

    def _block(self, block: Block, mask: Mask) -> Mask:
        """Rewrite all but the terminator."""
        return self._ops(statements(block), mask)

    def _op(self, op: Operation, mask: Mask) -> Mask:
        """Rewrite an op that the threads of `mask` reach, and give the threads that get past it."""
        scope = self._plan.needs.get(op)
        if not op.regions:
            if mask is not None:
                self._mask(op, mask)
            return mask
        if isinstance(op, kernel.IfOp):
            if op in self._masked_jumps or (scope is None and op in self._plan.stops):
                return self._flatten(op, mask)
            if op in self._kept_jumps:
                return self._keep(op, mask)
        elif not isinstance(op, kernel.LoopLikeOp):
            self._check_is_whole(op, mask)
        if scope is None:
            if mask is not None:
                run_only_if(op, self._assume_uniform(op, mask))
            return mask
        if mask is not None and self._uniformity.control(op, scope):
            return self._enter(op, mask)
        if isinstance(op, kernel.IfOp):
            is_uniform = self._uniformity.branch(op, scope)
            return self._keep(op, mask) if is_uniform else self._flatten(op, mask)
        if isinstance(op, kernel.LoopLikeOp):
            self._loop(op, scope, mask)
        return mask

    def _check_is_whole(self, op: Operation, mask: Mask) -> None:
        """The regions of another dialect's op can only be kept as they are."""
        is_left = op in self._masked_jumps or op in self._plan.stops
        if is_left or (mask is not None and op in self._plan.needs):
            raise CompileError(
                f"the threads that enter or leave this `{op.name}` cannot be predicated",
                code="E-NOT-LOWERED",
                fix="lower it to the branches and loops of `vyre.kernel` first.",
                place=place_of(op),
            )

    def _assume_uniform(self, op: Operation, mask: SSAValue) -> SSAValue:
        return assume_uniform(Builder.before(op), mask, partial(self._uniformity.control, op))

    def _mask(self, op: Operation, mask: SSAValue) -> None:
        b = Builder.before(op)
        if isinstance(op, kernel.BallotOp | kernel.ShuffleOp | kernel.ReduceOp):
            if op.all_threads is None and not self._uniformity.control(op, Scope.SUBGROUP):
                _add_mask(b, op, op.mask, mask)
        elif isinstance(op, kernel.AccessOp):
            if not op.writes and self._uniformity.value(op.results[0], Scope.SUBGROUP):
                speculate(op)  # idle threads load it too, so that it stays uniform
            elif isinstance(op, kernel.VectorOp):
                run_only_if(op, mask)
            else:
                _add_mask(b, op, op.mask, mask)
        elif isinstance(op, kernel.OperatorOp):
            if op.operator.name in ("div", "rem") and op.scalar.is_integer:
                op.proven = op.native = None  # an idle thread's divisor can be anything
        elif isinstance(op, kernel.AssumeUniformOp):
            if not self._uniformity.control(op, op.scope.data):
                replace(op, op.value)  # the promise does not cover idle threads
        elif isinstance(op, kernel.StorageOp | kernel.FenceOp):
            return  # no thread can tell that an idle one ran it
        elif op not in self._plan.needs and not is_speculatable(op):
            run_only_if(op, mask)

    def _enter(self, op: Operation, mask: SSAValue) -> Mask:
        """Branch on a mask that holds for all the threads that an op synchronises, or none."""
        b = Builder.before(op)
        nobody = b.ssa(False, BOOL)
        wrapper = run_only_if(op, self._assume_uniform(op, mask))
        after = self._op(op, None)
        return mask if after is None else _rejoin(wrapper, [after, nobody])

    def _keep(self, op: kernel.IfOp, mask: Mask) -> Mask:
        """Leave a branch that idle threads can take along with the others."""
        ends = []
        for arm in (op.then, op.otherwise):
            end, last = self._block(arm, mask), kernel.terminator_of(arm)
            b = Builder.before(last)
            if type(last) is kernel.TrapOp and end is not None:
                b.exit_if(~b[end], kernel.ReturnOp())
            elif last in self._plan.stops:
                end = b.ssa(False, BOOL)
                b.insert(kernel.YieldOp(*zeros(b, op.results)))
                erase(last)
            ends.append(end if type(arm.last_op) is kernel.YieldOp else mask)
        return mask if all(end is mask for end in ends) else _rejoin(op, ends)

    def _flatten(self, op: kernel.IfOp, mask: Mask) -> Mask:
        """Replace a branch by both of its arms."""
        b, condition = Builder.before(op), op.condition
        arms = [(op.then, condition), (op.otherwise, (~b[condition]).ssa)]
        if type(op.otherwise.last_op) is kernel.ReturnOp:
            arms.reverse()  # what threads do before they return is seen at the other arm's barriers
        results, ends, unchanged = None, [], 0
        for arm, taken in arms:
            entry = both(b, mask, taken)
            end, given = self._skippable(op, arm, entry) or self._inline(op, arm, entry)
            if given is not None:
                results = _choose(b, taken, given, results)
                ends.append(b[end])
                unchanged += end is entry
        if unchanged < len(arms):
            mask = b.ssa(reduce(or_, ends) if ends else False, BOOL)
        replace(op, *(zeros(b, op.results) if results is None else results))
        return mask

    def _inline(self, op: kernel.IfOp, arm: Block, mask: SSAValue) -> _ArmEnd:
        """Put an arm's ops before their branch."""
        *ops, last = arm.ops
        move_before(arm.ops, op)
        end = self._ops(ops, mask)
        assert end is not None
        if type(last) is not kernel.YieldOp:
            self._leave(last, end)
            return end, None
        given = list(last.operands)
        erase(last)
        return end, given

    def _skippable(self, op: kernel.IfOp, arm: Block, mask: SSAValue) -> _ArmEnd | None:
        """Keep a long arm behind its own branch, if no thread leaves it and a test is cheap."""
        scopes = self._votes_before(arm)
        if (
            Scope.WORKGROUP in scopes
            or type(arm.last_op) is not kernel.YieldOp
            or any(inner in self._masked_jumps or inner in self._plan.stops for inner in arm.ops)
            or not self._is_worth_skipping(arm)
        ):
            return None
        b = Builder.before(op)
        test = self._any(b, Scope.SUBGROUP, mask) if scopes else mask
        assert arm.parent is not None
        branch = b.insert(kernel.IfOp(test, op.result_types, arm.parent.detach_block(0), Block()))
        with b.at(InsertPoint.at_end(branch.otherwise)):
            b.insert(kernel.YieldOp(*zeros(b, op.results)))
        if scopes:
            self._occupy(arm, Scope.SUBGROUP, mask)
        return mask, branch.results

    def _occupy(self, block: Block, scope: Scope, mask: SSAValue) -> None:
        """Rewrite a block that runs only if a vote found threads in the mask."""
        self._occupied.add((mask, scope))
        self._block(block, mask)
        self._occupied.discard((mask, scope))

    def _leave(self, op: Operation, mask: Mask) -> None:
        """Remove a jump or a return that the threads of `mask` take."""
        b = Builder.before(op)
        if type(op) is kernel.ContinueOp:
            state = self._iterations[-1]
            state.following = _choose(b, mask, op.operands, state.following)
        elif type(op) is kernel.BreakOp and (state := self._iterations[-1]).running is not None:
            assert mask is not None
            state.results = _choose(b, mask, op.operands, state.results)
            state.running = (b[state.running] & ~b[mask]).ssa
        elif op not in self._plan.stops:
            copy = op.clone()
            assert isinstance(copy, kernel.TerminatorOp)
            taken = b.ssa(True, BOOL) if mask is None else mask
            b.exit_if(self._assume_uniform(op, taken), copy)
        erase(op)

    def _loop(self, loop: kernel.LoopLikeOp, scope: Scope, mask: Mask) -> None:
        around = _around_jumps(loop)
        branches = (op for op in around if op.regions)
        is_even = self._uniformity.branch(loop, scope)
        if is_even and all(self._uniformity.branch(op, scope) for op in branches):
            self._kept_jumps |= around
            self._keep_loop(loop, scope, mask)
        elif is_even and mask is None:
            self._masked_jumps |= around
            self._merge_continues(loop)
        else:
            self._vote_loop(loop if self._keeps_counting(loop) else for_to_loop(loop), scope, mask)

    def _keep_loop(self, loop: kernel.LoopLikeOp, scope: Scope, mask: Mask) -> None:
        """Leave a loop that idle threads can follow. Alone, they might never finish it."""
        if mask is None or _is_short(loop) or (mask, scope) in self._occupied:
            self._block(loop.body, mask)
            return
        run_only_if(loop, self._any(Builder.before(loop), scope, mask))
        self._occupy(loop.body, scope, mask)

    def _merge_continues(self, loop: kernel.LoopLikeOp) -> None:
        """Give one back edge to a loop that all threads leave together."""
        self._iterations.append(state := _Iteration())
        self._leave(kernel.terminator_of(loop.body), self._block(loop.body, None))
        self._iterations.pop()
        loop.body.add_op(kernel.ContinueOp(*(state.following or loop.carried)).at(loop.location))

    def _vote_loop(self, loop: kernel.LoopLikeOp, scope: Scope, mask: Mask) -> None:
        """Run a loop until no thread is left in it. Results wait in loop-carried values."""
        self._masked_jumps |= _around_jumps(loop)
        b, count = Builder.before(loop), len(loop.results)
        entering = b.ssa(True, BOOL) if mask is None else mask
        loop = carry_more(loop, [*loop.initial, entering])
        after, ran_out = Builder.after(loop), loop.results[-1]
        for result, kept in zip(loop.results[:count], loop.results[count:], strict=False):
            uses = list(result.uses)
            is_counted = type(loop) is kernel.ForOp
            redirect(uses, choose(after, ran_out, result, kept) if is_counted else kept)
        carried, (*results, running) = loop.carried[:count], loop.carried[count:]
        running.name_hint = "running"
        self._iterations.append(state := _Iteration(None, running, results))

        *ops, last = loop.body.ops
        first = self._place_of_vote(ops)
        mask = self._rewrite_part(ops[:first], running)
        b = Builder.before([*ops, last][first])
        assert state.running is not None
        b.break_if(~b[self._any(b, scope, state.running)], *carried, *state.results, state.running)
        self._leave(last, self._rewrite_part(ops[first:], mask))

        self._iterations.pop()
        following = [*(state.following or carried), *state.results, state.running]
        loop.body.add_op(kernel.ContinueOp(*following).at(loop.location))

    def _rewrite_part(self, ops: Sequence[Operation], mask: Mask) -> Mask:
        """Rewrite part of a loop's body. Until a thread continues, all that run are in the mask."""
        mask, state = self._ops(ops, mask), self._iterations[-1]
        if state.following is None:
            state.running = mask
        return mask

    def _any(self, b: Builder, scope: Scope, mask: SSAValue) -> SSAValue:
        if scope is Scope.SUBGROUP:
            return (b.value(kernel.BallotOp(mask)) != 0).ssa
        votes = workgroup_vote(self._votes, b.constant(0), Update.ADD, b.constant(1), b[mask])
        return b.insert(kernel.AssumeUniformOp(scope, (votes != 0).ssa)).result

    @cached_property
    def _votes(self) -> SSAValue:
        return allocate(self._function, "votes", 1)

    def _votes_before(self, arm: Block) -> set[Scope]:
        """The scopes that must agree to skip an arm. With none, each thread decides for itself."""
        return {scope for op in arm.ops if (scope := self._plan.needs.get(op)) is not None}

    def _is_worth_skipping(self, arm: Block) -> bool:
        return len(walk(arm)) > SHORT_ARM

    def _keeps_counting(self, loop: kernel.LoopLikeOp) -> bool:
        """Whether a loop that gets a vote stays a `for`, which needs uniform bounds."""
        return False

    def _place_of_vote(self, ops: Sequence[Operation]) -> int:
        """How many ops of a loop's body come before its vote: all that need none."""
        return next(index for index, op in enumerate(ops) if op in self._plan.needs)


def _add_mask(b: Builder, op: Operation, own: Mask, mask: SSAValue) -> None:
    operands = op.operands if own is None else op.operands[:-1]
    op.operands = [*operands, both(b, own, mask)]


def _around_jumps(loop: kernel.LoopLikeOp) -> set[Operation]:
    around: set[Operation] = set()
    for jump in kernel.jumps_of(loop):
        mark_around(jump, around, loop)
    return around


def _rejoin(op: kernel.IfOp, ends: Sequence[Mask]) -> SSAValue:
    """Give a branch one more result: the mask with which each arm ends."""
    for arm, end in zip(blocks_of(op), ends, strict=True):
        if type(last := kernel.terminator_of(arm)) is kernel.YieldOp:
            mask = Builder.before(last).ssa(True, BOOL) if end is None else end
            last.operands = [*last.operands, mask]
    return add_results(op, [BOOL.type]).results[-1]
