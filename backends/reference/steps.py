"""Each op as a step: a closure that reads its operands' slots and fills its results'."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference import axes, hardware, memory, subgroups, tiles
from vyre.backends.reference.state import Slots, State, Step
from vyre.backends.reference.threads import run_starts, spread
from vyre.common.errors import CompileError, DeviceError, TrapError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.kernel.cooperation import printed_line
from vyre.dialects.operators import numerics
from vyre.dialects.scalars import F32, Array

_FIXES: dict[type, str] = {
    kernel.CallOp: "define a `device_func` of that name and run `vyre-inline`.",
    **dict.fromkeys((kernel.IndexOp, kernel.StridedMetadataOp), "run `vyre-lower-arrays` first."),
    kernel.CollectiveOp: "run `vyre-resolve-grid-sync` first, which leaves it to the launcher.",
}


def make_step(action: Any, operands: Sequence[int], results: Sequence[int], *, flush: bool) -> Step:
    """The step for an op, or for a function of arrays. With `flush`, it gives no subnormal f32."""
    if not isinstance(action, Operation):
        return _apply(action, operands, results[0])
    if isinstance(action, kernel.OperatorOp):
        row = action.OPERATOR
        step = _apply(row.compute or partial(row.evaluate, flush=flush), operands, results[0])
    elif type(action) in _MAKERS:
        step = _MAKERS[type(action)](action, operands, results)
    elif type(action) in _MEANINGS or tiles.is_placeholder(action):
        step = _interpret(action, operands, results)
    else:
        raise CompileError(
            f"the reference cannot run `{action.name}`",
            code="E-UNSUPPORTED",
            fix=_FIXES.get(type(action), "rewrite it into ops of `vyre.kernel` first."),
            place=place_of(action),
        )
    return _flushing(step, results) if flush and F32.type in action.result_types else step


def _flushing(step: Step, results: Sequence[int]) -> Step:
    def flushed(slots: Slots, state: State) -> None:
        step(slots, state)
        for result in results:
            slots[result] = numerics.flush(slots[result])

    return flushed


def _apply(function: Callable[..., Array], operands: Sequence[int], result: int) -> Step:
    a, b, c = [*operands, 0, 0][:3]

    def unary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a])

    def binary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a], slots[b])

    def ternary(slots: Slots, state: State) -> None:
        slots[result] = function(slots[a], slots[b], slots[c])

    def general(slots: Slots, state: State) -> None:
        slots[result] = function(*[slots[n] for n in operands])

    return {1: unary, 2: binary, 3: ternary}.get(len(operands), general)


def _interpret(op: Operation, operands: Sequence[int], results: Sequence[int]) -> Step:
    meaning = _MEANINGS.get(type(op), tiles.placeholder)

    def step(slots: Slots, state: State) -> None:
        for position, value in enumerate(meaning(op, state, *[slots[n] for n in operands]) or ()):
            slots[results[position]] = value

    return step


def _id(op: kernel.IdOp, state: State) -> list[Array]:
    return [state.threads.narrow(state.batch.id(op.kind.data, op.axis.data))]


def _linearize(op: kernel.LinearizeOp, state: State, *operands: Array) -> list[Array]:
    if state.sanitizer is not None:
        state.sanitizer.indices.note(op, state.threads.ids, operands)
    return [axes.linearize(operands)]


def _trap(op: kernel.TrapOp, state: State, address: Array) -> None:
    if op.device_limit is None:
        raise TrapError(op.tag.data, int(address[0]), place_of(op))
    raise DeviceError(
        f"the kernel met a limit of the device: {op.tag.data}",
        code="E-LIMIT",
        fix="do less in one launch, or compile the kernel for this backend.",
        place=place_of(op),
    )


def _print(op: kernel.PrintOp, state: State, *values: Array) -> None:
    columns = [spread(value, state.threads.count) for value in values]
    for thread in range(state.threads.count):
        print(printed_line(op.template.data, (column[thread] for column in columns)))


def _assume_uniform(op: kernel.AssumeUniformOp, state: State, value: Array) -> list[Array]:
    if len(value) > 1:
        scope = op.scope.data
        differs = run_starts(numerics.bits(value) if value.dtype.kind == "f" else value)
        is_first = run_starts(state.batch.scope_keys(state.threads.ids, scope))
        if len(broken := np.flatnonzero(differs & ~is_first)):
            at = int(broken[0])
            what = f"a value assumed uniform in the {scope} is {value[at]}, and {value[at - 1]}"
            fix = "remove the assumption, or narrow its scope."
            raise state.broken_promise(op, at, f"{what} in the lane before", fix)
    return [value]


def _synchronize(op: kernel.SyncOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    return lambda slots, state: memory.synchronize(op, state)


_MEANINGS: dict[type, Callable[..., list[Array] | None]] = {
    kernel.IdOp: _id,
    kernel.LengthOp: lambda op, state, buffer: [np.array([buffer.length], np.uint32)],
    kernel.LinearizeOp: _linearize,
    kernel.TrapOp: _trap,
    kernel.PrintOp: _print,
    kernel.AssumeUniformOp: _assume_uniform,
    kernel.BallotOp: subgroups.ballot,
    kernel.ShuffleOp: subgroups.shuffle,
    kernel.ClearOp: memory.clear,
    kernel.LoadVectorOp: memory.load_vector,
    kernel.StoreVectorOp: memory.store_vector,
    kernel.UniformLoadOp: memory.uniform_load,
    **tiles.MEANINGS,
    **hardware.MEANINGS,
}
"""What an op does, as a function from the op, the state and its operands to its results."""

_MAKERS: dict[type, Callable[[Any, Sequence[int], Sequence[int]], Step]] = {
    kernel.BarrierOp: _synchronize,
    kernel.GridSyncOp: _synchronize,
    kernel.FenceOp: _synchronize,
    kernel.SubgroupBarrierOp: _synchronize,
    kernel.ReduceOp: subgroups.reduce,
    kernel.LoadOp: memory.load,
    kernel.StoreOp: memory.store,
    kernel.AtomicOp: memory.atomic,
    kernel.CompareExchangeOp: memory.atomic,
}
"""For speed, these ops make specialised steps of their own."""
