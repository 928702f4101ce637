"""If-conversion: short branches as selects and masked accesses.

Where a subgroup's threads disagree, it runs both arms anyway, and the branch only keeps the
scheduler from overlapping loads. Pure ops of both arms run unconditionally; an access keeps its
condition as a mask, so no thread has an effect that it would not have had.

A branch stays if it contains a `break`, a trap, a loop or a barrier, or if all threads are known or
seen to agree on it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import cast

from xdsl.ir import Operation

from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.operators import select
from vyre.dialects.scalars import BY_TYPE
from vyre.passes.analysis.block_summary import DIVERGENCE, cost_of, hint
from vyre.passes.analysis.kinds import is_speculatable
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import RewritePass, statements, walk
from vyre.passes.edits import masked, move_before, replace, set_mask
from vyre.passes.thread_guard import is_guard

_MASKABLE = (kernel.LoadOp, kernel.StoreOp, kernel.AtomicOp)
_TRIVIAL, _SHORT, _SEEN_TO_DIVERGE = 3, 14, 32
"""The greatest costs of the two arms together."""
_ACCESS_COST = 4
_RARELY = 10
"""A branch that diverged in less than this percentage of its visits counts as uniform."""


def _cost_of_arms(op: kernel.IfOp) -> int | None:
    """What it costs to run both arms, if that is possible."""
    if any(result.type not in BY_TYPE for result in op.results):
        return None
    total = len(op.results[1:])
    for arm in (op.then, op.otherwise):
        if type(arm.last_op) is not kernel.YieldOp:
            return None
        for inner in statements(arm):
            if type(inner) not in _MASKABLE and not is_speculatable(inner):
                return None
            total += _ACCESS_COST if type(inner) in _MASKABLE else cost_of(inner)
    return total


def _is_twin(a: Operation | None, b: Operation | None) -> bool:
    """Whether two ops are unmasked stores that differ only in their values."""
    return (
        type(a) is kernel.StoreOp
        and type(b) is kernel.StoreOp
        and a.operands[:2] == b.operands[:2]
        and a.properties == b.properties
        and a.mask is b.mask is None
    )


def _flatten(op: kernel.IfOp) -> None:
    b = kernel.Builder.before(op)
    condition = b[op.condition]
    lasts = [kernel.terminator_of(arm.block).prev_op for arm in op.regions]
    twins = cast(list[kernel.StoreOp], lasts if _is_twin(*lasts) else [])
    for store, region in zip(twins, op.regions, strict=False):
        region.block.detach_op(store)
    for arm in (op.then, op.otherwise):
        for inner in statements(arm):
            if type(inner) in _MASKABLE:
                access = cast(kernel.AccessOp, inner)
                set_mask(access, masked(access, condition if arm is op.then else ~condition).ssa)
            move_before([inner], op)
    if twins:
        kept, other = twins
        kept.operands[2] = select(condition, b[kept.value], b[other.value]).ssa
        b.insert(kept)
        other.drop_all_references()
    pairs = zip(*(kernel.terminator_of(arm.block).operands for arm in op.regions), strict=True)
    replace(op, *(select(condition, b[x], b[y]) for x, y in pairs))


def _is_last(op: Operation) -> bool:
    """Whether nothing follows a branch that its arms could overlap with."""
    if type(op.next_op) is kernel.YieldOp and (outer := op.parent_op()) and is_guard(outer):
        return _is_last(outer)
    return type(op.next_op) is kernel.ReturnOp


def _holds_back_loads(op: kernel.IfOp) -> bool:
    """Whether a branch keeps the loads of a `for`'s iterations from being issued together."""
    inner = (x for arm in op.regions for x in arm.ops)
    return type(op.parent_op()) is kernel.ForOp and kernel.LoadOp in map(type, inner)


@dataclass(frozen=True)
class BranchesToSelectsPass(RewritePass):
    """Turn short divergent branches into selects and masked accesses."""

    name = "vyre-branches-to-selects"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        uniformity = cache(lambda: Uniformity(function))

        def pays(op: kernel.IfOp, cost: int) -> bool:
            if (seen := hint(op, DIVERGENCE)) is not None:
                return cost <= (_SEEN_TO_DIVERGE if seen >= _RARELY else _TRIVIAL)
            if cost <= _TRIVIAL:
                return True
            return cost <= _SHORT and (
                _holds_back_loads(op) or not uniformity().branch(op, Scope.SUBGROUP)
            )

        changed = False
        for op in reversed([op for op in walk(function.body) if type(op) is kernel.IfOp]):
            if not _is_last(op) and (cost := _cost_of_arms(op)) is not None and pays(op, cost):
                _flatten(op)
                changed = True
        return changed
