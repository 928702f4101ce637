"""A layer of the LLVM emitter: branches, loops, and the points at which a gang suspends.

All control flow is uniform in the gang, but for serial regions. Every loop spends *fuel*, and when
that runs out the core reports to its launcher, which may end the launch.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from vyre.backends.cpu.subgroups import SubgroupEmitter
from vyre.backends.cpu.values import LIKELY, Join
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.scalars import I32, U32, Scalar
from vyre.passes.base import walk
from vyre.passes.gangs import YIELD, is_serial

AT_BARRIER, _YIELDED, FINISHED = 0, 1, -1
"""The low two bits of a gang's state. The others number its suspend point, from 1."""
_LONGEST_UNMETERED = 256


def _is_metered(op: Operation) -> bool:
    """Whether an op spends fuel itself. A short innermost loop is paid for in advance."""
    if type(op) is not kernel.ForOp:
        return type(op) is kernel.LoopOp
    is_short = op.trip_count is not None and op.trip_count <= _LONGEST_UNMETERED
    return not is_short or any(isinstance(inner, kernel.LoopLikeOp) for inner in walk(op.body))


def _fuel_for(block: Block) -> int:
    total = 0
    for op in ops_in(block):
        times = op.trip_count or 0 if type(op) is kernel.ForOp else 1
        total += 1 if _is_metered(op) else 1 + times * sum(map(_fuel_for, blocks_of(op)))
    return total


class ControlEmitter(SubgroupEmitter):
    def __init__(self, function: kernel.FuncOp, debuginfo: bool) -> None:
        super().__init__(function, debuginfo)
        self.resumptions = {op: self.fresh("resume") for op in self.memory.suspend_points}
        self.state = ""
        """The address of the gang's state."""

    def spend(self, block: Block, more: int = 0) -> None:
        """Take fuel for one run of a block. At zero, call the `poll` of `%Core` (launcher.ll)."""
        cost = _fuel_for(block) * (1 + self.lanes // 8) + more
        left = self.let(f"sub i64 {self.let('load i64, ptr %fuel')}, {cost}")

        def poll() -> str:
            function = self.let(f"load ptr, ptr {self.let('getelementptr i64, ptr %core, i64 1')}")
            granted = self.let(f"call i64 {function}(ptr %core) cold")
            self.go_on_if(self.let(f"icmp ne i64 {granted}, 0"), "exit")
            return granted

        fuel = self.choose(self.let(f"icmp sgt i64 {left}, 0"), lambda: left, poll, "i64", LIKELY)
        self.line(f"store i64 {fuel}, ptr %fuel")

    # Suspend points.

    def state_at(self, op: Operation) -> int:
        kind = _YIELDED if YIELD in op.attributes else AT_BARRIER
        return 4 * (1 + self.memory.suspend_points.index(op)) + kind

    def emit_barrier(self, op: Operation) -> None:
        if op not in self.resumptions:  # The gang is the whole workgroup.
            return
        state, pending = self.state_at(op), self.let("load i32, ptr %pending")
        self.line(f"store i32 {state}, ptr {self.state}")
        self.line(f"store i32 {self.apply('max', I32, 1, pending, str(state % 4))}, ptr %pending")
        self.jump(self.exits[kernel.ReturnOp])
        self.label(self.resumptions[op])

    def emit_fence(self, op: kernel.FenceOp) -> None:
        if YIELD in op.attributes:
            self.emit_barrier(op)
        elif op.scope.data is Scope.GRID:
            self.line("fence seq_cst")

    # Branches and loops.

    def join_for(self, prefix: str, values: Sequence[SSAValue]) -> tuple[Join, Sequence[SSAValue]]:
        return self.join(prefix, *map(self.type_of, values)), values

    def land_at(self, join: Join, values: Sequence[SSAValue]) -> None:
        for value, name in zip(values, self.land(join), strict=True):
            self.define(value, name)

    def emit_yield(self, op: kernel.JumpOp) -> None:
        join, targets = self.exits[type(op)]
        self.jump(join, *self.like(targets, op.operands))

    emit_break = emit_continue = emit_yield

    def emit_return(self, op: kernel.ReturnOp) -> None:
        if self.state:
            self.line(f"store i32 {FINISHED}, ptr {self.state}")
        self.jump(self.exits[kernel.ReturnOp])

    def emit_if(self, op: kernel.IfOp) -> None:
        if is_serial(op) and self.lanes > 1:
            self.serial_region(op)
            return
        end, otherwise = self.join_for("end", op.results), self.fresh("b")
        self.go_on_if(self.shape(op.condition, 1), otherwise)
        self.region(op.then, {kernel.YieldOp: end})
        self.label(otherwise)
        self.region(op.otherwise, {kernel.YieldOp: end})
        self.land_at(*end)

    def serial_region(self, op: kernel.IfOp) -> None:
        used = (value for inner in walk(op.then) for value in inner.operands)
        inputs = dict.fromkeys(value for value in used if value in self.names)
        with self.each_lane(op.condition, inputs, list(map(Scalar.of, op.results))) as results:
            end = self.join_for("end", op.results)
            self.region(op.then, {kernel.YieldOp: end})
            results += self.land(end[0])
        for value, name in zip(op.results, results, strict=True):
            self.define(value, name)

    def emit_loop(self, op: kernel.LoopOp) -> None:
        head, end = self.join_for("loop", op.carried), self.join_for("end", op.results)
        self.jump(head[0], *self.like(op.carried, op.initial))
        self.land_at(*head)
        self.spend(op.body)
        self.region(op.body, {kernel.ContinueOp: head, kernel.BreakOp: end})
        self.land_at(*end)

    def emit_for(self, op: kernel.ForOp) -> None:
        """Its bounds are uniform, so the counter is a scalar even where no analysis can tell."""
        head = self.join("for", "i32", *map(self.type_of, op.carried))
        latch, end = self.join_for("latch", op.carried), self.join_for("end", op.results)
        self.jump(head, self.shape(op.lower, 1), *self.like(op.carried, op.initial))
        counter, *carried = self.land(head)
        counter = counter if self.lanes_of(op.counter) == 1 else self.splat(counter, "i32")
        for value, name in zip(op.body.args, [counter, *carried], strict=True):
            self.define(value, name)
        more = self.apply("lt", U32, 1, self.shape(op.counter, 1), self.shape(op.upper, 1))
        self.go_on_if(more, self.arrive(end[0], *self.like(op.results, op.carried)))
        if _is_metered(op):
            self.spend(op.body)
        self.region(op.body, {kernel.ContinueOp: latch, kernel.BreakOp: end})
        following = self.land(latch[0])
        self.jump(head, self.apply("add", U32, 1, self.shape(op.counter, 1), "1"), *following)
        self.land_at(*end)
