"""Loops that only count, as `for` ops.

    loop (i = start, x = …):                    for i in range(start, stop) (x = …):
        if i >= stop: break i, x        →           …
        …                                           continue x'
        continue i + 1, x'

Only a `for` can be unrolled and batched.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.kernel import constant_bits, operator_of
from vyre.dialects.scalars import U32
from vyre.passes.analysis.kinds import KINDS, PURE, block_of
from vyre.passes.base import RewritePass, ops_of
from vyre.passes.edits import erase, keep_arguments


def _to_for(loop: kernel.LoopOp) -> bool:
    test = next(op for op in loop.body.ops if KINDS[type(op)] not in PURE)
    if type(test) is not kernel.IfOp or test.results:
        return False
    name, operands = operator_of(test.condition)
    leave, carried = test.then.first_op, list(loop.carried)
    if name != "ge" or operands[0] not in carried or type(leave) is not kernel.BreakOp:
        return False
    (counter, stop), k = operands, carried.index(operands[0])  # type: ignore[arg-type]
    jumps = kernel.jumps_of(loop)
    steps = [operator_of(jump.operands[k]) for jump in jumps if type(jump) is kernel.ContinueOp]
    if not (
        counter.type == U32.type
        and block_of(stop) is not loop.body
        and loop.results[k].first_use is None
        and list(leave.operands) == carried
        and type(test.otherwise.first_op) is kernel.YieldOp
        and all(how == "add" and x[0] is counter and constant_bits(x[1]) == 1 for how, x in steps)
    ):
        return False

    others = [j for j in range(len(carried)) if j != k]
    for jump in jumps:
        jump.operands = [jump.operands[j] for j in others]
    erase(test)
    start, *initial = (loop.initial[j] for j in (k, *others))
    keep_arguments(loop.region, [carried[j] for j in (k, *others)])
    body = loop.region.detach_block(0)
    counted = kernel.Builder.before(loop).insert(kernel.ForOp(start, stop, initial, body))
    counted.attributes.update(loop.attributes)
    for j, result in zip(others, counted.results, strict=True):
        loop.results[j].replace_all_uses_with(result)
    erase(loop)
    return True


@dataclass(frozen=True)
class LoopsToForPass(RewritePass):
    """Turn a `loop` whose u32 counter rises by one to a fixed bound into a `for`."""

    name = "vyre-loops-to-for"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        return sum(map(_to_for, ops_of(function, kernel.LoopOp))) > 0
