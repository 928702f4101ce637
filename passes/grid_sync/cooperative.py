"""A grid barrier in memory, for workgroups that are all resident.

One thread of each workgroup adds to a word, and waits until the word's top bit flips. The amounts
sum to 2^31, so the last arrival flips the bit and leaves the rest ready for the next round.

If threads can return early, the amounts are not known beforehand. The word then counts the
workgroups that have arrived and those that have gone for good, and whoever makes the two add up
to the grid ends the round. A workgroup is gone when its last thread returns.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Scope
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Builder, Update, Value
from vyre.dialects.operators import select
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import walk
from vyre.passes.edits import allocate, erase

_ROUND = 1 << 31
_COUNT_BITS = 15  # no device holds 2^15 workgroups at once
_ARRIVED, _GONE = 1, 1 << _COUNT_BITS


def workgroup_index(b: Builder) -> Value:
    """This workgroup's position in the grid, with x fastest."""
    x, y, z = (b.id(IdKind.WORKGROUP, axis) for axis in range(3))
    return x + b.id(IdKind.WORKGROUP_COUNT, 0) * (y + b.id(IdKind.WORKGROUP_COUNT, 1) * z)


def early_exits(function: kernel.FuncOp, last_sync: Operation) -> list[Operation]:
    """The returns and traps that a thread may take while a grid sync still lies ahead."""
    last = function.body.find_ancestor_op_in_block(last_sync)
    assert last is not None
    exits = []
    for op in walk(function.body):
        if op is last.next_op:
            break
        if type(op) in (kernel.ReturnOp, kernel.TrapOp):
            exits.append(op)
    return exits


def cooperate(function: kernel.FuncOp, syncs: Sequence[Operation], uniformity: Uniformity) -> None:
    """Replace each grid sync by the barrier."""
    exits = [
        op for op in early_exits(function, syncs[-1]) if not uniformity.control(op, Scope.GRID)
    ]
    barrier = _ShrinkingBarrier(function, exits) if exits else _Barrier(function)
    for op in syncs:
        barrier.wait(Builder.before(op))
        erase(op)
    function.update(cooperative=True)


def _workgroups(b: Builder) -> Value:
    x, y, z = (b.id(IdKind.WORKGROUP_COUNT, axis) for axis in range(3))
    return x * y * z


class _Barrier:
    def __init__(self, function: kernel.FuncOp) -> None:
        self._state = function.require(Role.SCRATCH, count=1)

    def wait(self, b: Builder) -> None:
        def lead() -> None:
            b.insert(kernel.FenceOp(Scope.GRID))
            before = self._arrive(b)

            def spin() -> None:
                now = b.load(self._state, 0, order=Order.RELAXED, in_bounds=True)
                b.break_if(now ^ before >= _ROUND)

            b.loop(spin)
            b.insert(kernel.FenceOp(Scope.GRID))

        b.if_(b.id(IdKind.LINEAR) == self._gather(b), lead)
        b.insert(kernel.BarrierOp())

    def _gather(self, b: Builder) -> Value:
        """Bring the workgroup together, and give the id of the thread that arrives for it."""
        b.insert(kernel.BarrierOp())
        return b.constant(0)

    def _arrive(self, b: Builder) -> Value:
        """Count this workgroup in, and give the word as it was."""
        return self._add(select(workgroup_index(b) == 0, _ROUND + 1 - _workgroups(b), 1))

    def _add(self, amount: Value) -> Value:
        return amount.builder.atomic(Update.ADD, self._state, 0, amount, in_bounds=True)


class _ShrinkingBarrier(_Barrier):
    """The barrier of a kernel whose threads may end early, at `exits`."""

    def __init__(self, function: kernel.FuncOp, exits: Sequence[Operation]) -> None:
        super().__init__(function)
        self._threads = function.interface.lanes
        self._leader = allocate(function, "leader", 1, zeroed=False)
        self._returned = allocate(function, "returned", 1)
        for op in exits:
            self._leave(Builder.before(op))

    def _leave(self, b: Builder) -> None:
        def last() -> None:
            b.insert(kernel.FenceOp(Scope.GRID))
            self._count(b, _GONE)

        b.insert(kernel.FenceOp(Scope.WORKGROUP))
        b.if_(b.atomic(Update.ADD, self._returned, 0, 1, in_bounds=True) == self._threads - 1, last)

    def _gather(self, b: Builder) -> Value:
        b.store(self._leader, 0, b.id(IdKind.LINEAR), order=Order.RELAXED, in_bounds=True)
        b.insert(kernel.BarrierOp())
        return b.load(self._leader, 0, in_bounds=True)

    def _arrive(self, b: Builder) -> Value:
        return self._count(b, _ARRIVED)

    def _count(self, b: Builder, unit: int) -> Value:
        before = self._add(b.constant(unit))
        now = before + unit
        arrived, gone = now & _GONE - 1, now >> _COUNT_BITS & _GONE - 1

        def release() -> None:
            self._add(_ROUND - arrived)

        b.if_(arrived + gone == _workgroups(b), release)
        return before
