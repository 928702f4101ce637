"""Showing a WGSL compiler that barriers stand in uniform control flow.

WGSL runs its own analysis, and refuses a barrier unless every condition that decides who reaches
it is uniform by that analysis's rules. Those know less than ours: whatever is read from writable
memory, or comes from a local id or a subgroup op, may differ. `workgroupUniformLoad` is the way to
vouch for a value, so such a condition is written to workgroup memory by one thread and read back.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import Builder
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL
from vyre.passes.analysis.kinds import barrier_scope, sync_scope
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.analysis.uniformity.graph import tested_by
from vyre.passes.base import KernelPass, mark_around, walk
from vyre.passes.edits import allocate


@dataclass(frozen=True)
class ProveUniformPass(KernelPass):
    """Route through `uniform_load` each condition of a barrier that WGSL would not accept.

    Conditions of subgroup ops are routed too, if the whole workgroup agrees on all of them. A
    value that is not proven uniform is never routed. Run it after `vyre-converge`.
    """

    name = "vyre-prove-uniform"

    def run(self, function: kernel.FuncOp) -> None:
        ops = list(walk(function.body))
        barriers = [op for op in ops if barrier_scope(type(op))]
        sync_ops = barriers + [op for op in ops if sync_scope(type(op)) is Scope.SUBGROUP]
        deciding = _deciding_ops(function, sync_ops)
        if not (nonuniform := _nonuniform_tests(function, deciding)):
            return
        uniformity = Uniformity(function)

        def is_proven(op: Operation) -> bool:
            return all(map(uniformity.value, tested_by(op))) and bool(uniformity.control(op))

        if not all(map(is_proven, deciding)):
            nonuniform = _nonuniform_tests(function, _deciding_ops(function, barriers))
        if routed := [(op, index) for op, index in nonuniform if is_proven(op)]:
            word = allocate(function, "agreed", 1, zeroed=False)
            for op, index in routed:
                op.operands[index] = _route(Builder.before(op), word, op.operands[index], function)


def _deciding_ops(function: kernel.FuncOp, sync_ops: Sequence[Operation]) -> set[Operation]:
    """The branches and loops that, by WGSL's rules, decide which threads reach these ops."""
    holders: set[Operation] = set()
    for op in sync_ops:
        mark_around(op, holders, function)
    deciding = set(holders)

    def mark_returns(block: Block, is_sync_ahead: bool) -> None:
        for op in reversed(block.ops):
            if is_sync_ahead and type(op) is kernel.ReturnOp:
                mark_around(op, deciding, function)
            repeats = op in holders and type(op) is not kernel.IfOp
            for inner in blocks_of(op):
                mark_returns(inner, is_sync_ahead or repeats)
            is_sync_ahead |= op in holders

    if sync_ops:
        mark_returns(function.body, False)
    for loop in [op for op in deciding if isinstance(op, kernel.LoopLikeOp)]:
        for jump in kernel.jumps_of(loop):
            mark_around(jump, deciding, function)
    return {op for op in deciding if op.regions}


def _nonuniform_tests(
    function: kernel.FuncOp, deciding: Collection[Operation]
) -> list[tuple[Operation, int]]:
    """The operands of deciding ops that WGSL finds non-uniform, even if it trusts the others."""
    if not deciding:
        return []
    users: dict[object, list[object]] = defaultdict(list)
    queue: list[object] = []
    for op in walk(function.body):
        if op.regions:
            _connect_region(op, op in deciding, users)
        elif _may_differ(op):
            queue += op.results
        elif type(op) is not kernel.UniformLoadOp:
            for operand in op.operands:
                users[operand] += op.results
    nonuniform = set(queue)
    for node in queue:
        queue += (fresh := [user for user in dict.fromkeys(users[node]) if user not in nonuniform])
        nonuniform.update(fresh)
    tests = (
        (op, x) for op in walk(function.body) if op in deciding for x in enumerate(tested_by(op))
    )
    return [(op, index) for op, (index, value) in tests if value in nonuniform]


def _may_differ(op: Operation) -> bool:
    if isinstance(op, kernel.IdOp):
        return op.kind.data not in (IdKind.WORKGROUP, IdKind.WORKGROUP_COUNT)
    if isinstance(op, kernel.AccessOp):
        return op.layout.space is not kernel.Space.READ
    return sync_scope(type(op)) is Scope.SUBGROUP


def _connect_region(op: Operation, is_trusted: bool, users: dict[object, list[object]]) -> None:
    """Add the edges of a branch or a loop. A non-uniform test taints all assigned under it."""
    given: list[Sequence[SSAValue]]
    if isinstance(op, kernel.LoopLikeOp):
        given = [op.initial, *(jump.operands for jump in kernel.jumps_of(op))]
        for result, carried in zip(op.results, op.carried, strict=True):
            users[result].append(carried)
    else:
        lasts = map(kernel.terminator_of, blocks_of(op))
        given = [last.operands for last in lasts if type(last) is kernel.YieldOp]
    for values in given:
        for value, result in zip(values, op.results, strict=True):
            users[value].append(result)
    if not is_trusted:
        for value in tested_by(op):
            users[value].append(op)
        users[op] += op.results
        for block in blocks_of(op):
            for inner in block.ops:
                if inner.regions:
                    users[inner].append(op)


def _route(b: Builder, word: SSAValue, value: SSAValue, function: kernel.FuncOp) -> SSAValue:
    is_bool = value.type == BOOL.type
    offered = select(b[value], b.constant(1), 0) if is_bool else b[value]
    axes = [axis for axis, size in enumerate(function.interface.workgroup) if size > 1] or [0]
    is_first = reduce(or_, (b.id(IdKind.LOCAL, axis) for axis in axes)) == 0
    b.if_(is_first, lambda: b.store(word, 0, offered, in_bounds=True))
    agreed = b.value(kernel.UniformLoadOp(word))
    return (agreed != 0 if is_bool else agreed).ssa
