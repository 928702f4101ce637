"""Progress for a thread that waits for another of its workgroup, although they share one core.

A loop *waits* if a branch may depend on what it reads atomically. Before each further iteration
it yields, and the workgroup's other gangs take their turns. Such a kernel gets gangs of one thread,
so any thread can wait for any other.

Subgroup ops, though, need their 32 threads in lockstep, and a thread that has left a loop stays
idle until the others do. There a waiting loop counts the iterations in which only a part of the
subgroup ran and nothing that it read changed, and at a limit fails the launch.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order, Scope
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Builder
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, SUBGROUP_SIZE, U32
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.edits import carry_more
from vyre.passes.gangs import YIELD

_STALL_LIMIT = 1 << 27
"""In iterations of one thread, which comes to some seconds."""
_STALLED = "a thread waits for another of its subgroup, in a kernel with subgroup operations"


def _receivers(op: Operation, index: int) -> list[SSAValue]:
    """The values that an op's operand flows into."""
    if isinstance(op, kernel.JumpOp):
        target = op.parent_op() if type(op) is kernel.YieldOp else kernel.enclosing_loop(op)
        assert target is not None
        is_repeat = type(op) is kernel.ContinueOp and isinstance(target, kernel.LoopLikeOp)
        carried = target.regions[0].block.args[index - len(op.operands) :][:1] if is_repeat else ()
        return [target.results[index], *carried]
    return [*op.results, *(op.body.args if isinstance(op, kernel.LoopLikeOp) else ())]


def _affects_branch(value: SSAValue) -> bool:
    """Whether a branch may depend on a value. Once it is stored, any may."""
    reached = [value]
    seen = {value}
    for source in reached:
        for use in source.uses:
            user = type(use.operation)
            if user in (kernel.IfOp, kernel.ForOp) or (user is kernel.StoreOp and use.index == 2):
                return True
            reached += (new := [x for x in _receivers(use.operation, use.index) if x not in seen])
            seen.update(new)
    return False


def _polls(op: Operation) -> bool:
    is_read = isinstance(op, kernel.AccessOp) and op.is_atomic and bool(op.results)
    return is_read and _affects_branch(op.results[0])


def _continues(loop: kernel.LoopLikeOp) -> list[Operation]:
    return [jump for jump in kernel.jumps_of(loop) if type(jump) is kernel.ContinueOp]


def _limit_stalls(loop: kernel.LoopLikeOp, polls: set[Operation]) -> None:
    zero = Builder.before(loop).ssa(0)
    loop = carry_more(loop, [zero, zero])
    *_, stalls, digest = loop.carried
    for jump in kernel.jumps_of(loop):
        b, outermost = Builder.before(jump), loop.body.find_ancestor_op_in_block(jump)
        if type(jump) is kernel.BreakOp:
            jump.operands = [*jump.operands, zero, zero]
            continue
        read, op = b[zero], outermost
        while op is not None and (op := op.prev_op) is not None:
            read = read + b[op.results[0]].to(U32) if op in polls else read
        here = b.value(kernel.BallotOp(b.ssa(True, BOOL)))
        threads = here.apply("popcount")
        is_stalled = (read == b[digest]) & (threads < SUBGROUP_SIZE)
        count = select(is_stalled, b[stalls] + threads, 0)
        b.exit_if(count >= _STALL_LIMIT, kernel.TrapOp(_STALLED, zero, device_limit=True))
        jump.operands = [*jump.operands, count.ssa, read.ssa]


@dataclass(frozen=True)
class YieldPass(KernelPass):
    """Make each loop that may wait for another thread yield, and give up once a thread traps."""

    name = "vyre-cpu-yield"

    def run(self, function: kernel.FuncOp) -> None:
        ops = walk(function.body)
        if any(YIELD in op.attributes for op in ops):
            return
        loops = [op for op in ops if type(op) is kernel.LoopOp]
        polls = set(filter(_polls, ops)) if loops else set()
        waiting = [loop for loop in loops if not polls.isdisjoint(walk(loop.body))]
        is_lockstep = function.interface.lanes > 1 and bool(ops_of(function, kernel.SubgroupOp))
        may_trap = is_lockstep or any(type(op) is kernel.TrapOp for op in ops)
        for loop in waiting:
            for jump in _continues(loop):
                b = Builder.before(jump)
                if may_trap:
                    status = b.load(function.require(Role.STATUS), 0, order=Order.RELAXED)
                    b.exit_if(status != 0, kernel.ReturnOp())
                if function.interface.lanes > 1:
                    b.insert(kernel.FenceOp(Scope.SUBGROUP)).attributes[YIELD] = UnitAttr()
            if is_lockstep:
                _limit_stalls(loop, polls)
