"""Dead code: everything is dead until an effect is shown to need it.

The effects are writes, barriers and the like, acquiring loads, `return`, `trap` and unbounded
loops, which may be waiting. A live op needs its operands and the construct around it; a live loop
needs its jumps; a live result or carried value needs what is handed to it. So a counter that only
feeds itself dies, as does an `alloc` that is only stored to. An op of another dialect is an effect
unless its traits say that it at most reads.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import cast

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue
from xdsl.traits import MemoryWriteEffect
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import OPERATOR_NAMES, producer
from vyre.passes.analysis.kinds import KINDS, LOOPS, PURE, Kind, order_of
from vyre.passes.base import KernelPass, walk
from vyre.passes.edits import erase, keep_arguments, reshape

_EFFECTS = (Kind.ATOMIC, Kind.LOOP, Kind.EXIT)
_DECLARED = (Kind.MEMORY, Kind.OPAQUE)
_STRUCTURED = (Kind.IF, *LOOPS)


def _has_effect(op: Operation) -> bool:
    return op.has_trait(MemoryWriteEffect) or not would_be_trivially_dead(op)


class _Liveness:
    def __init__(self, function: kernel.FuncOp) -> None:
        self.live: set[int] = {id(function)}
        self.pending: list[Operation | SSAValue] = []
        self.jumps: dict[Operation, list[Operation]] = defaultdict(list)
        """For each branch or loop, the terminators that hand it values."""
        self.stores: dict[Operation, list[Operation]] = defaultdict(list)
        """For each alloc, the stores that matter only if it is read."""
        self._scan(function.body, function, function)
        self._mark()

    def _scan(self, block: Block, owner: Operation, loop: Operation) -> None:
        for op in ops_in(block):
            if (kind := KINDS[type(op)]) in PURE:
                continue
            if kind is Kind.YIELD or kind is Kind.JUMP:
                self.jumps[owner if kind is Kind.YIELD else loop].append(op)
            elif kind is Kind.STORE or type(op) is kernel.ClearOp:
                alloc = producer(op.operands[0])
                (self.stores[alloc] if type(alloc) is kernel.AllocOp else self.pending).append(op)
            elif (
                kind in _EFFECTS
                or (kind is Kind.LOAD and order_of(op) is Order.ACQUIRE)
                or (kind in _DECLARED and _has_effect(op))
            ):
                self.pending.append(op)
            if op.regions:
                for inner in blocks_of(op):
                    self._scan(inner, op, op if kind in LOOPS else loop)

    def _mark(self) -> None:
        live, pending = self.live, self.pending
        while pending:
            item = pending.pop()
            if type(item) is OpResult and not item.op.regions:
                item = item.op
            if id(item) in live:
                continue
            live.add(id(item))
            if type(item) is OpResult:
                self._need_result(item.op, item.index)
            elif type(item) is BlockArgument:
                self._need_argument(item)
            elif type(item) in OPERATOR_NAMES:  # its user keeps the ops around it alive
                pending += cast(Operation, item).operands
            elif type(item) is not kernel.ConstantOp:
                self._need_op(cast(Operation, item))

    def _need_op(self, op: Operation) -> None:
        if id(op.parent) not in self.live:
            self.live.add(id(op.parent))
            self.pending.append(cast(Operation, op.parent_op()))
        if (kind := KINDS[type(op)]) in LOOPS:
            self.pending += op.operands[: len(op.operands) - len(op.results)]
            self.pending += self.jumps[op]
        elif kind is not Kind.JUMP:
            self.pending += op.operands
            if type(op) is kernel.AllocOp:
                self.pending += self.stores[op]
            elif op.regions and kind is not Kind.IF:  # foreign regions are kept whole
                for inner in (inner for block in blocks_of(op) for inner in walk(block)):
                    self.pending += (inner, *inner.results)

    def _need_result(self, op: Operation, index: int) -> None:
        self.pending.append(op)
        if op.regions:
            self.pending += [jump.operands[index] for jump in self.jumps[op]]
            if KINDS[type(op)] in LOOPS:
                self.pending.append(op.operands[index - len(op.results)])

    def _need_argument(self, argument: BlockArgument) -> None:
        op = argument.block.parent_op()
        if op is not None and KINDS[type(op)] in LOOPS:
            index = argument.index - len(argument.block.args) + len(op.results)
            if index >= 0:
                self.pending.append(op.results[index])

    def sweep(self, block: Block) -> None:
        """Erase the dead ops, last first, so that none has a use left when its turn comes."""
        assert block.last_op is not None
        op = block.last_op.prev_op
        while op is not None:
            previous = op.prev_op
            if id(op) not in self.live:
                erase(op)
            elif op.regions and KINDS[type(op)] in _STRUCTURED:
                self._sweep_regions(op)
            op = previous

    def _sweep_regions(self, op: Operation) -> None:
        kept = [result.index for result in op.results if id(result) in self.live]
        shrinks = len(kept) < len(op.results)
        for jump in self.jumps[op] if shrinks else ():
            jump.operands = [jump.operands[index] for index in kept]
        for region in op.regions:
            self.sweep(region.block)
        if not shrinks:
            return
        operands = list(op.operands)
        if isinstance(op, kernel.LoopLikeOp):
            initial, carried = op.initial, op.carried
            operands[len(operands) - len(initial) :] = [initial[index] for index in kept]
            counters = op.body.args[: len(op.body.args) - len(carried)]
            keep_arguments(op.regions[0], [*counters, *(carried[index] for index in kept)])
        new = reshape(op, operands, [op.results[index].type for index in kept])
        for index, result in zip(kept, new.results, strict=True):
            op.results[index].replace_all_uses_with(result)
        erase(op)


@dataclass(frozen=True)
class DcePass(KernelPass):
    """Delete the ops, results, carried values and arrays that no effect needs."""

    name = "vyre-dce"

    def run(self, function: kernel.FuncOp) -> None:
        _Liveness(function).sweep(function.body)
