"""Each op as a step: a closure that reads its operands' slots and fills its results'."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference import memory, subgroups
from vyre.backends.reference.lanes import run_starts, spread
from vyre.backends.reference.state import Slots, State, Step
from vyre.common.errors import CompileError, DeviceError, TrapError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.kernel.cooperation import printed_line
from vyre.dialects.operators import numerics
from vyre.dialects.scalars import F32, Array

_FIXES: dict[type, str] = {
    kernel.CallOp: "define a `device_func` of that name and run `vyre-inline`.",
    kernel.CollectiveOp: "run `vyre-resolve-grid-sync` first, which leaves it to the launcher.",
}


def make_step(action: Any, operands: Sequence[int], results: Sequence[int], *, flush: bool) -> Step:
    """The step for an op, or for a function of arrays. With `flush`, it gives no subnormal f32."""
    kind = type(action)
    if not isinstance(action, Operation):
        return _apply(action, operands, results[0])
    if isinstance(action, kernel.OperatorOp):
        row = action.OPERATOR
        step = _apply(row.compute or partial(row.evaluate, flush=flush), operands, results[0])
        return _flushing(step, action, results) if flush else step
    if kind in _MAKERS:
        step = _MAKERS[kind](action, operands, results)
        return _flushing(step, action, results) if flush else step
    raise CompileError(
        f"the reference cannot run `{action.name}`",
        code="E-UNSUPPORTED",
        fix=_FIXES.get(kind, "rewrite it into ops of `vyre.kernel` first."),
        place=place_of(action),
    )


def _flushing(step: Step, op: Operation, results: Sequence[int]) -> Step:
    def flushed(slots: Slots, state: State) -> None:
        step(slots, state)
        for result in results:
            slots[result] = numerics.flush(slots[result])

    return flushed if F32.type in op.result_types else step


def _apply(function: Callable[..., Array], operands: Sequence[int], result: int) -> Step:
    a, b, c = [*operands, 0, 0][:3]

    def unary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a])

    def binary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a], slots[b])

    def ternary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a], slots[b], slots[c])

    return (unary, binary, ternary)[len(operands) - 1]


def _id(op: kernel.IdOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    kind, axis = op.kind.data, op.axis.data

    def step(slots: Slots, state: State) -> None:
        slots[results[0]] = state.lanes.narrow(state.batch.id(kind, axis))

    return step


def _length(op: kernel.LengthOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    return _apply(lambda buffer: np.array([buffer.length], np.uint32), operands, results[0])


def _trap(op: kernel.TrapOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    def step(slots: Slots, state: State) -> None:
        if op.device_limit is None:
            raise TrapError(op.tag.data, int(slots[operands[0]][0]), place_of(op))
        raise DeviceError(
            f"the kernel met a limit of the device: {op.tag.data}",
            code="E-LIMIT",
            fix="do less in one launch, or compile the kernel for this backend.",
            place=place_of(op),
        )

    return step


def _print(op: kernel.PrintOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    def step(slots: Slots, state: State) -> None:
        columns = [spread(slots[slot], state.lanes.count) for slot in operands]
        for lane in range(state.lanes.count):
            print(printed_line(op.template.data, (column[lane] for column in columns)))

    return step


def _assume(op: kernel.AssumeUniformOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    scope = op.scope.data

    def step(slots: Slots, state: State) -> None:
        value = slots[results[0]] = slots[operands[0]]
        if len(value) == 1:
            return
        differs = run_starts(numerics.bits(value) if value.dtype.kind == "f" else value)
        is_first = run_starts(state.batch.scope_keys(state.lanes.ids, scope))
        broken = np.flatnonzero(differs & ~is_first)
        if len(broken):
            at = int(broken[0])
            what = f"a value assumed uniform in the {scope} is {value[at]}, and {value[at - 1]}"
            fix = "remove the assumption, or narrow its scope."
            raise state.broken_promise(op, at, f"{what} in the lane before", fix)

    return step


def _synchronize(op: kernel.SyncOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    """Memory is always coherent here, and the scheduler does the waiting. Only races remain."""

    def step(slots: Slots, state: State) -> None:
        if state.sanitizer is not None:
            state.sanitizer.synchronize(op, state.lanes)

    return step


_MAKERS: dict[type, Callable[[Any, Sequence[int], Sequence[int]], Step]] = {
    kernel.IdOp: _id,
    kernel.LengthOp: _length,
    kernel.TrapOp: _trap,
    kernel.PrintOp: _print,
    kernel.AssumeUniformOp: _assume,
    kernel.BarrierOp: _synchronize,
    kernel.GridSyncOp: _synchronize,
    kernel.FenceOp: _synchronize,
    kernel.SubgroupBarrierOp: _synchronize,
    kernel.BallotOp: subgroups.ballot,
    kernel.ShuffleOp: subgroups.shuffle,
    kernel.ReduceOp: subgroups.reduce,
    kernel.LoadOp: memory.load,
    kernel.StoreOp: memory.store,
    kernel.LoadVectorOp: memory.load_vector,
    kernel.StoreVectorOp: memory.store_vector,
    kernel.AtomicOp: memory.atomic,
    kernel.CompareExchangeOp: memory.atomic,
    kernel.UniformLoadOp: memory.uniform_load,
}
