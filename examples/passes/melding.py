"""Branch melding, as in DARM (Saumya, Sundararajah and Kulkarni, CGO 2022).

A subgroup whose threads diverge issues both arms of a branch. Where the arms do similar work, each
pair of matching ops can be issued once for all threads, with selects on the operands that differ:

    if c: y = exp(a[i] * p)        becomes        y = exp(a[select(c, i, j)] * select(c, p, q))
    else: y = exp(a[j] * q)

Try it: vyre-opt melding.mlir --load melding.py -p meld-branches. `melding_gain.py` measures it.
"""

from dataclasses import dataclass
from difflib import SequenceMatcher

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import is_side_effect_free, is_speculatable

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope

Pair = tuple[Operation, Operation]


def signature(op: Operation) -> object:
    """Two ops match if their signatures are equal: only their scalar operands may differ."""
    if not isinstance(op, kernel.ConstantOp | kernel.OperatorOp | kernel.LoadOp | kernel.StoreOp):
        return op
    buffer = op.buffer if isinstance(op, kernel.LoadOp | kernel.StoreOp) else None
    return op.name, frozenset(op.properties.items()), op.operand_types, op.result_types, buffer


def align(left: list[Operation], right: list[Operation]) -> list[Pair]:
    """The matching ops of two arms, in an order that keeps the order of each."""
    matcher = SequenceMatcher(None, [*map(signature, left)], [*map(signature, right)], False)
    runs = matcher.get_matching_blocks()
    return [(left[i + k], right[j + k]) for i, j, length in runs for k in range(length)]


def is_profitable(pairs: list[Pair]) -> bool:
    """Whether melding saves more ops than it adds selects. The last pair is the two yields."""
    same = {y: x for a, b in pairs for x, y in zip(a.results, b.results, strict=True)}
    operands = {pair for a, b in pairs for pair in zip(a.operands, b.operands, strict=True)}
    selects = sum(same.get(y, y) is not x for x, y in operands)
    return selects < sum(not isinstance(a, kernel.ConstantOp) for a, _ in pairs)


def meld(branch: kernel.IfOp) -> None:
    (*left, left_end), (*right, right_end) = (arm.block.ops for arm in branch.regions)
    if not (isinstance(left_end, kernel.YieldOp) and isinstance(right_end, kernel.YieldOp)):
        return
    pairs = [*align(left, right), (left_end, right_end)]
    unmatched = {*left, *right}.difference(*pairs)
    if not all(is_speculatable(op) and is_side_effect_free(op) for op in unmatched):
        return  # Every thread is about to run them.
    if not is_profitable(pairs):
        return

    builder, selects = kernel.Builder.before(branch), {}

    def hoist(op: Operation) -> None:
        op.detach()
        branch.parent.insert_op_before(op, branch)

    def select_between(x: SSAValue, y: SSAValue) -> SSAValue:
        if x is not y and (x, y) not in selects:
            selects[x, y] = builder[branch.condition].apply("select", builder[x], builder[y]).ssa
        return selects.get((x, y), x)

    for a, b in pairs:
        for op in (a, b):
            while (earlier := op.parent.first_op) is not op:
                hoist(earlier)
        a.operands = [*map(select_between, a.operands, b.operands)]
        if a is not left_end:
            hoist(a)
            Rewriter.replace_op(b, [], a.results)
    Rewriter.replace_op(branch, [], [*left_end.operands])


@dataclass(frozen=True)
class MeldBranches(ModulePass):
    """Melds the arms of each branch at which a subgroup may diverge, innermost first."""

    name = "meld-branches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [f for f in op.ops if isinstance(f, kernel.FuncOp)]:
            uniformity = vyre.Uniformity(function)
            branches = [x for x in function.walk(region_first=True) if isinstance(x, kernel.IfOp)]
            for branch in [x for x in branches if not uniformity.branch(x, Scope.SUBGROUP)]:
                meld(branch)
