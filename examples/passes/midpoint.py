"""A new rewrite: `(a + b) / 2` becomes a midpoint that cannot overflow.

This changes what the program computes where the sum wraps, which is why it is no part of the
optimiser. Try it: vyre-opt midpoint.mlir --load midpoint.py -p SafeMidpoint
"""

from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from vyre.dialects import kernel


class SafeMidpoint(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: kernel.OperatorOp, rewriter: PatternRewriter) -> None:
        if op.operator.name != "div" or op.scalar.dtype.kind != "u":
            return
        total, divisor = op.operands
        if (
            isinstance(total.owner, kernel.OPERATOR_OPS["add"])
            and kernel.constant_value(divisor) == 2
        ):
            builder = kernel.Builder.before(op, rewriter)
            a, b = (builder[operand] for operand in total.owner.operands)
            rewriter.replace(op, [], [((a & b) + ((a ^ b) >> 1)).ssa])
