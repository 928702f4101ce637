"""What a block holds, at any depth, and estimates of what it costs to run."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, cached_property
from typing import cast

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import ConstantLike

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import OPERATOR_NAMES
from vyre.dialects.operators.transcendental import ROUTINES, single
from vyre.dialects.scalars import F32
from vyre.passes.analysis.kinds import ACCESSES, KINDS, LOOPS, Kind, block_of, footprint, is_plain
from vyre.passes.base import walk

TRIPS = "vyre.trips"
"""The attribute that a profile leaves on a loop: the mean number of its iterations."""
DIVERGENCE = "vyre.divergence"
"""The attribute that a profile leaves on a branch: how often it split a subgroup, in percent."""

_COSTS = {
    **dict.fromkeys(("div", "rem", "sqrt", "reciprocal", "inverse_sqrt"), 12),
    **dict.fromkeys(ROUTINES, 128),
}
_SHORT_ROUTINE = 32


@cache
def _is_free(cls: type[Operation]) -> bool:
    is_given = cls in (kernel.IdOp, kernel.LengthOp) or cls.get_trait(ConstantLike) is not None
    return is_given or KINDS[cls] in (Kind.YIELD, Kind.JUMP)


def cost_of(op: Operation) -> int:
    """Roughly how many instructions an op is, without its regions."""
    cls = type(op)
    name = OPERATOR_NAMES.get(cls, "")
    if name in single.ROUTINES and op.results[0].type == F32.type:
        return _SHORT_ROUTINE
    return 0 if _is_free(cls) else _COSTS.get(name, 1)


def hint(op: Operation, name: str) -> int | None:
    """The number that a profile left on a branch or a loop, as `TRIPS` or `DIVERGENCE`."""
    found = op.attributes.get(name)
    return found.value.data if isinstance(found, IntegerAttr) else None


def trip_count(loop: Operation) -> int | None:
    """The number of iterations of a counted loop whose bounds are constants, if it never breaks."""
    return loop.trip_count if type(loop) is kernel.ForOp else None


def likely_trip_count(loop: Operation, guess: int) -> int:
    """The number of iterations to plan for: what a profile saw, or the count, or else the guess."""
    return next(n for n in (hint(loop, TRIPS), trip_count(loop), guess) if n is not None)


def likely_runs(op: Operation, guess: int) -> int:
    """How often a thread is likely to come to an op, by the loops around it."""
    runs, parent = 1, op.parent_op()
    while parent is not None:
        if KINDS[type(parent)] in LOOPS:
            runs *= likely_trip_count(parent, guess)
        parent = parent.parent_op()
    return runs


def counted_loops(function: kernel.FuncOp) -> list[kernel.ForOp]:
    """The function's `for` ops, each after those inside it."""
    return [op for op in walk(function.body) if type(op) is kernel.ForOp][::-1]


def is_used(op: Operation) -> bool:
    return any(result.first_use is not None for result in op.results)


class BlockSummary:
    """The ops under a block as they are now, without its own terminator."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.ops = walk(block)[:-1]
        self.kinds = {KINDS[cls] for cls in set(map(type, self.ops))}
        declared = self.ops if Kind.MEMORY in self.kinds else ()
        self.footprints = [footprint(op) for op in declared if KINDS[type(op)] is Kind.MEMORY]
        """The effects of the ops that declare theirs, but are not accesses."""
        if any(effects.is_opaque for effects in self.footprints):
            self.kinds.add(Kind.OPAQUE)

    def has(self, *kinds: Kind) -> bool:
        return not self.kinds.isdisjoint(kinds)

    @cached_property
    def cost(self) -> int:
        return sum(map(cost_of, self.ops))

    @cached_property
    def accesses(self) -> list[kernel.AccessOp]:
        return [cast(kernel.AccessOp, op) for op in self.ops if KINDS[type(op)] in ACCESSES]

    @cached_property
    def by_buffer(self) -> dict[SSAValue, list[kernel.AccessOp]]:
        groups = defaultdict(list)
        for access in self.accesses:
            groups[access.operands[0]].append(access)
        return dict(groups)

    def may_write(self, buffer: SSAValue) -> bool:
        """Whether an access, or an op that declares its effects, may write to a buffer."""
        is_stored = any(op.writes for op in self.by_buffer.get(buffer, ()))
        return is_stored or any(effects.may_write(buffer) for effects in self.footprints)

    @cached_property
    def communicates(self) -> bool:
        """Whether a thread may synchronise with another here, or observe one's progress."""
        return self.has(Kind.OPAQUE) or any(
            is_used(op) if KINDS[type(op)] is Kind.ATOMIC else not is_plain(op)
            for op in self.accesses
        )

    @cached_property
    def _blocks(self) -> set[Block]:
        return {self.block, *(inner for op in self.ops for inner in blocks_of(op))}

    def is_outside(self, value: SSAValue) -> bool:
        return block_of(value) not in self._blocks

    @property
    def is_straight(self) -> bool:
        """Whether this is a loop's body with no `break`, early `continue` or loop inside."""
        return type(self.block.last_op) is kernel.ContinueOp and not self.has(Kind.JUMP, *LOOPS)
