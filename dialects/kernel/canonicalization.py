"""The canonicalization patterns of `vyre.kernel`, for `vyre-simplify` and xDSL's `canonicalize`.

Each is exact, and leaves the code smaller or cheaper.
"""

from __future__ import annotations

from typing import cast

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from vyre.dialects.kernel.arithmetic import (
    ConstantOp,
    OperatorOp,
    constant_bits,
    fold_at,
    producer,
)
from vyre.dialects.kernel.builder import Builder
from vyre.dialects.kernel.control import (
    ForOp,
    IfOp,
    JumpOp,
    LoopLikeOp,
    YieldOp,
    jumps_of,
    terminator_of,
)
from vyre.dialects.kernel.memory import AccessOp, LoadOp
from vyre.dialects.kernel.rules import rewritten, shape_of
from vyre.dialects.kernel.storage import TableOp
from vyre.dialects.kernel.traits import canonicalizes
from vyre.dialects.operators import select
from vyre.dialects.scalars import Scalar


@canonicalizes(OperatorOp)
class SimplifyOperator(RewritePattern):
    """Fold constants, move a constant operand to the right, or apply a row of the rule table."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: OperatorOp, rewriter: PatternRewriter) -> None:
        operands = [*op.operands]
        shapes = list(map(shape_of, operands))
        if type(shapes[0]) is int and all(type(shape) is int for shape in shapes):
            if (bits := fold_at(op, op.OPERATOR, op.scalar, cast(list[int], shapes))) is not None:
                rewriter.replace(op, ConstantOp(bits, Scalar.of(op.result)).at(op.location))
        elif type(shapes[0]) is int and type(shapes[-1]) is not int and op.OPERATOR.commutative:
            op.operands = operands[::-1]
            rewriter.notify_op_modified(op)
        elif shapes[-1] == 0 and _repeats_mask(op):
            rewriter.replace(op, [], [operands[1]])
        elif (better := rewritten(op, operands, shapes, rewriter)) is not None:
            rewriter.replace(op, [], [better])


def _repeats_mask(op: OperatorOp) -> bool:
    """Whether a select takes a load exactly where its mask does. Elsewhere a load gives zero."""
    load = producer(op.operands[1]) if op.OPERATOR.name == "select" else None
    return type(load) is LoadOp and load.mask is op.operands[0]


@canonicalizes(AccessOp)
class DropConstantMask(RewritePattern):
    """An access whose mask always holds needs none, and one whose mask never does is dead."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AccessOp, rewriter: PatternRewriter) -> None:
        *others, last = op.operands
        if (holds := constant_bits(last)) is None or op.mask is None:
            return
        if holds:
            op.operands = others
            rewriter.notify_op_modified(op)
        else:
            b = Builder.before(op, rewriter)
            rewriter.replace(op, [], [b.ssa(0, Scalar.of(result)) for result in op.results])


@canonicalizes(LoadOp)
class FoldTableLoad(RewritePattern):
    """A table's element at a constant index is a constant."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LoadOp, rewriter: PatternRewriter) -> None:
        buffer, index, *mask = op.operands
        if type(table := producer(buffer)) is not TableOp or (at := constant_bits(index)) is None:
            return
        b, bits = Builder.before(op, rewriter), table.bits_at(at) if at < table.layout.count else 0
        value = b.value(ConstantOp(bits, Scalar.of(op.result)))
        rewriter.replace(op, [], [(select(b[mask[0]], value, 0) if mask else value).ssa])


@canonicalizes(IfOp)
class InlineTakenArm(RewritePattern):
    """Put the arm that a constant selects in place of its branch."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IfOp, rewriter: PatternRewriter) -> None:
        if (holds := constant_bits(*op.operands)) is None:
            return
        block, arm = op.parent, op.then if holds else op.otherwise
        assert block is not None
        last = terminator_of(arm)
        rewriter.inline_block(arm, InsertPoint.before(op))
        if type(last) is YieldOp:
            rewriter.replace(op, [], last.operands)
            rewriter.erase(last)
        else:
            while (unreachable := cast(Operation, block.last_op)) is not last:
                rewriter.erase(unreachable)


@canonicalizes(IfOp)
class ForwardCommonResults(RewritePattern):
    """A result for which both arms yield the same value is that value."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: IfOp, rewriter: PatternRewriter) -> None:
        if not op.results:
            return
        then, otherwise = op.then.last_op, op.otherwise.last_op
        if type(then) is YieldOp and type(otherwise) is YieldOp:
            for result, a, b in zip(op.results, then.operands, otherwise.operands, strict=True):
                if a is b:
                    rewriter.replace_all_uses_with(result, a)


@canonicalizes(ForOp)
class EraseEmptyRange(RewritePattern):
    """A counted loop that has no iterations gives its initial values."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ForOp, rewriter: PatternRewriter) -> None:
        lower, upper, *initial = op.operands
        if lower is upper or op.trip_count == 0:
            rewriter.replace(op, [], initial)


@canonicalizes(LoopLikeOp)
class ForwardUnchangedCarried(RewritePattern):
    """A loop-carried value that no jump changes is its initial value."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LoopLikeOp, rewriter: PatternRewriter) -> None:
        def keeps(jump: Operation, k: int) -> bool:
            return (given := jump.operands[k]) is carried[k] or given is initial[k]

        initial, carried, last = op.initial, op.carried, terminator_of(op.body)
        # The last jump rules out most values, and spares the search for the others.
        is_jump = isinstance(last, JumpOp)
        unchanged = [k for k in range(len(carried)) if not is_jump or keeps(last, k)]
        jumps = jumps_of(op) if unchanged else ()
        for k in unchanged:
            if all(keeps(jump, k) for jump in jumps):
                rewriter.replace_all_uses_with(carried[k], initial[k])
                rewriter.replace_all_uses_with(op.results[k], initial[k])
