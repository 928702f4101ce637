"""Local simplification in one sweep: folding, algebra, value numbering, and decided control flow.

Each op is visited after its operands are final. What replaces it is visited next, so one sweep
reaches what a pattern walker reaches by iterating.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import constant_bits, producer
from vyre.dialects.kernel.arithmetic import fold_at
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.block_summary import trip_count
from vyre.passes.analysis.kinds import ACCESSES, KINDS, LOOPS, PURE, Kind
from vyre.passes.base import KernelPass
from vyre.passes.edits import erase, move_before, replace, set_mask, zeros
from vyre.passes.optimize.cse import key_of
from vyre.passes.optimize.rules import rewritten


def _repeats_mask(op: kernel.OperatorOp) -> bool:
    """Whether a select takes a load exactly where its mask does. Elsewhere a load gives zero."""
    load = producer(op.operands[1]) if op.operator.name == "select" else None
    return type(load) is kernel.LoadOp and load.mask is op.operands[0]


def _simplify_operator(op: kernel.OperatorOp) -> bool:
    patterns = [constant_bits(operand) for operand in op.operands]
    if None not in patterns:
        if (bits := fold_at(op, op.operator, op.scalar, cast(list[int], patterns))) is None:
            return False
        replace(op, kernel.Builder.before(op).value(kernel.ConstantOp(bits, Scalar.of(op.result))))
        return True
    if patterns[0] is not None and op.operator.commutative:
        op.operands = op.operands[::-1]
    if patterns[-1] == 0 and _repeats_mask(op):
        replace(op, op.operands[1])
        return True
    previous = op.prev_op
    if (better := rewritten(op)) is None:
        return False
    if op.fast is not None:
        new = producer(better)
        if new is op.prev_op and new is not previous and isinstance(new, kernel.OperatorOp):
            new.fast = op.fast  # fast math holds for an op that the rule has just made
    replace(op, better)
    return True


def _drop_constant_mask(op: kernel.AccessOp) -> bool:
    if (mask := op.mask) is None or (holds := constant_bits(mask)) is None:
        return False
    if holds:
        set_mask(op, None)
    else:
        replace(op, *zeros(kernel.Builder.before(op), op.results))
    return True


def _take_arm(op: kernel.IfOp, arm: Block) -> None:
    """Put an arm in place of its branch. If the arm jumps away, the rest of the block goes."""
    block, last = op.parent, kernel.terminator_of(arm)
    assert block is not None
    move_before(arm.ops, op)
    if type(last) is kernel.YieldOp:
        replace(op, *last.operands)
        erase(last)
    else:
        while (unreachable := cast(Operation, block.last_op)) is not last:
            erase(unreachable)


def _forward_common_results(op: kernel.IfOp) -> None:
    then, otherwise = (kernel.terminator_of(arm.block) for arm in op.regions)
    if type(then) is type(otherwise) is kernel.YieldOp:
        for result, a, b in zip(op.results, then.operands, otherwise.operands, strict=True):
            if a is b:
                result.replace_all_uses_with(a)


def _forward_unchanged_carried(loop: kernel.LoopLikeOp) -> None:
    jumps = kernel.jumps_of(loop)
    for k, (initial, carried) in enumerate(zip(loop.initial, loop.carried, strict=True)):
        if all(jump.operands[k] is carried or jump.operands[k] is initial for jump in jumps):
            carried.replace_all_uses_with(initial)
            loop.results[k].replace_all_uses_with(initial)


def _replaces(op: Operation, kind: Kind) -> bool:
    """Rewrite an op if anything applies to it as it stands."""
    if kind is Kind.OPERATOR:
        return _simplify_operator(cast(kernel.OperatorOp, op))
    if kind in ACCESSES:
        return _drop_constant_mask(cast(kernel.AccessOp, op))
    if type(op) is kernel.IfOp and (holds := constant_bits(op.operands[0])) is not None:
        _take_arm(op, op.then if holds else op.otherwise)
        return True
    if type(op) is kernel.ForOp and (trip_count(op) == 0 or op.operands[0] is op.operands[1]):
        replace(op, *op.initial)
        return True
    return False


def simplify(block: Block, known: dict[Hashable, SSAValue]) -> None:
    """Simplify a block, given the pure values that are in scope."""
    outer, op = len(known), block.first_op
    while op is not None:
        kind, previous, following = KINDS[type(op)], op.prev_op, op.next_op
        if kind in PURE and (first := known.get(key := key_of(op))) is not None:
            replace(op, first)
        elif _replaces(op, kind):
            following = block.first_op if previous is None else previous.next_op
        elif kind in PURE:
            known[key] = op.results[0]
        elif op.regions:
            for region in op.regions:
                simplify(region.block, known)
            if kind is Kind.IF:
                _forward_common_results(cast(kernel.IfOp, op))
            elif kind in LOOPS and op.results:
                _forward_unchanged_carried(cast(kernel.LoopLikeOp, op))
        op = following
    while len(known) > outer:
        known.popitem()


@dataclass(frozen=True)
class SimplifyPass(KernelPass):
    """Fold constants and decided branches, apply identities, and share equal values."""

    name = "vyre-simplify"

    def run(self, function: kernel.FuncOp) -> None:
        simplify(function.body, {})
