"""What lowering must know of statements before it reaches them, and the limits on their size."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation

from vyre.dialects import program
from vyre.dialects.program.limits import MAX_NESTING
from vyre.dialects.program.statements import AsyncCopyOp
from vyre.passes.lower.error_codes import Fault, Findings

_JUMPS = (program.BreakOp, program.ContinueOp, program.LeaveOp, program.ReturnOp, program.TrapOp)
_SCOPES = (program.IfOp, program.ForOp, program.WhileOp, program.BlockOp, program.RegionOp)
_NO_STATEMENTS = (program.BufferOp, program.ParameterOp, program.ConditionOp)


@dataclass
class Survey:
    """The contents of a kernel's or a function's body, its callees left out."""

    statements: int = 0
    ops: int = 0
    leaves: bool = False
    calls: list[program.CallOp] = field(default_factory=list)
    regions: list[program.RegionOp] = field(default_factory=list)
    copied: set[str] = field(default_factory=set)
    """The buffers that async copies name."""
    summed: set[str] = field(default_factory=set)
    """The buffers whose floats are updated atomically."""
    tags: dict[str, None] = field(default_factory=dict)
    too_deep: bool = False


def survey(body: Block, findings: Findings) -> Survey:
    """Walk a body once, without recursion, and report what nests too deep."""
    found = Survey()
    blocks = [(body, 0)]
    while blocks:
        block, depth = blocks.pop()
        for op in block.ops:
            found.ops += 1
            if op.regions or not (op.results or type(op) in _NO_STATEMENTS):
                found.statements += 1
                if depth > MAX_NESTING and not found.too_deep:
                    found.too_deep = True
                    findings.add(op, Fault("V018", f"statements nest more than {MAX_NESTING} deep"))
                blocks += [(x, depth + 1) for region in op.regions[::-1] for x in region.blocks]
            _note(op, found)
    return found


def _note(op: Operation, found: Survey) -> None:
    if type(op) is program.CallOp:
        found.calls.append(op)
    elif type(op) is program.LeaveOp:
        found.leaves = True
    elif type(op) is program.RegionOp:
        found.regions.append(op)
    elif type(op) is program.AsyncLoadOp or type(op) is program.AsyncStoreOp:
        found.copied.update((op.source.data, op.destination.data))
        found.tags[op.tag.data] = None
    elif type(op) is program.AtomicOp and op.operator.data in program.FLOAT_ATOMICS:
        found.summed.add(op.buffer.data)


@dataclass
class Effects:
    """What running some statements may do to the code around them."""

    assigned: dict[Hashable, None] = field(default_factory=dict)
    """Variables by name, and `("buffer", name)` and `("tag", name)` for stores and copies."""
    leaves: bool = False
    breaks: bool = False
    completes: bool = True
    """Whether the next statement can be reached."""


def is_endless(loop: program.WhileOp) -> bool:
    """Whether the loop's condition is a literal that holds."""
    assert loop.test.last_op is not None
    condition = loop.test.last_op.operands[0].owner
    return type(condition) is program.LiteralOp and condition.bits.data != 0


class EffectsCache(dict[Operation | Block, Effects]):
    """The effects of each block and compound statement, computed once."""

    def __missing__(self, key: Operation | Block) -> Effects:
        effects = self[key] = self._of_block(key) if isinstance(key, Block) else self._of_op(key)
        return effects

    def leaves(self, op: Operation) -> bool:
        return self[op].leaves if type(op) in _SCOPES else type(op) is program.LeaveOp

    def completes(self, op: Operation) -> bool:
        return self[op].completes if type(op) in _SCOPES else type(op) not in _JUMPS

    def _of_block(self, block: Block) -> Effects:
        effects = Effects()
        for op in block.ops:
            if op.results:
                continue
            if type(op) in _SCOPES:
                _include(effects, self[op])
            elif type(op) is program.AssignOp:
                effects.assigned[op.variable.data] = None
            elif type(op) is program.StoreOp:
                effects.assigned["buffer", op.buffer.data] = None
            elif isinstance(op, AsyncCopyOp | program.AsyncWaitOp):
                effects.assigned["tag", op.tag.data] = None
            effects.leaves |= type(op) is program.LeaveOp
            effects.breaks |= type(op) is program.BreakOp
            effects.completes &= self.completes(op)
        return effects

    def _of_op(self, op: Operation) -> Effects:
        effects, parts = Effects(), [self[region.block] for region in op.regions]
        for part in parts:
            _include(effects, part)
        if type(op) is program.WhileOp or type(op) is program.ForOp:
            effects.completes = effects.breaks or not (
                type(op) is program.WhileOp and is_endless(op)
            )
            effects.breaks = False
        else:
            effects.completes = any(part.completes for part in parts)
        return effects


def _include(whole: Effects, part: Effects) -> None:
    whole.assigned.update(part.assigned)
    whole.leaves |= part.leaves
    whole.breaks |= part.breaks
