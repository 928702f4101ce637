"""Loop-invariant code motion, in one sweep.

A value's depth is the number of loops around it, and an op moves out to the depth of its deepest
operand. Pure ops move even from under a branch, if they are cheap and may be speculated. Loads
move only if the buffer is read-only, so that a loop which waits for another thread still sees it.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.passes.analysis.block_summary import cost_of
from vyre.passes.analysis.kinds import KINDS, LOOPS, Kind, is_speculatable, reads_constant_memory
from vyre.passes.base import RewritePass
from vyre.passes.edits import move_before, speculate


def _hoist(block: Block, loops: list[Operation], floor: int, depths: dict[SSAValue, int]) -> bool:
    """`floor` is the least depth that can be reached without leaving a branch."""
    changed = False
    for op in ops_in(block):
        if not loops and not op.regions:
            continue
        depth = len(loops)
        if loops and ((is_load := reads_constant_memory(op)) or is_speculatable(op)):
            least = floor if is_load or cost_of(op) > 1 else 0
            depth = max([least, *(depths.get(operand, 0) for operand in op.operands)])
            if depth < len(loops):
                move_before([op], loops[depth])
                if isinstance(op, kernel.AccessOp):
                    speculate(op)
                changed = True
        if depth:
            depths.update(dict.fromkeys(op.results, depth))
        for inner in blocks_of(op) if op.regions else ():
            if (kind := KINDS[type(op)]) in LOOPS:
                depths.update(dict.fromkeys(inner.args, depth + 1))
                changed |= _hoist(inner, [*loops, op], floor, depths)
            elif kind is Kind.IF:
                changed |= _hoist(inner, loops, depth, depths)
            else:  # nothing leaves a foreign region
                changed |= _hoist(inner, [], 0, {})
    return changed


@dataclass(frozen=True)
class LicmPass(RewritePass):
    """Hoist loop-invariant arithmetic, and loads of read-only buffers."""

    name = "vyre-licm"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        return _hoist(function.body, [], 0, {})
