"""Loads, stores and atomics. Where threads store to one element at once, the last thread wins."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference import atomics
from vyre.backends.reference.buffers import Access, Buffer
from vyre.backends.reference.state import Slots, State, Step
from vyre.backends.reference.threads import pick, spread
from vyre.dialects import kernel
from vyre.dialects.operators.numerics import canonical
from vyre.dialects.scalars import Array

_FIRST = np.zeros(1, np.uint32)
_ORDERED_CONTESTS = 8


def _locate(
    op: Operation, state: State, buffer: Buffer, index: Array, mask: Array | None
) -> Access:
    threads, positions = state.threads, None
    active = index < buffer.length
    if np.count_nonzero(active) < len(active):
        _report_out_of_bounds(op, state, buffer, index, ~active if mask is None else ~active & mask)
    if mask is not None:
        active = active & mask
    if np.count_nonzero(active) < len(active):
        positions = active.nonzero()[0]
        index = pick(index, positions) if len(positions) else index[:0]
    cells = index.astype(np.intp)
    if buffer.is_workgroup and state.batch.groups > 1 and len(cells):
        cells = cells + pick(threads.narrow(state.batch.group), positions) * buffer.length
    elif buffer.is_private and len(cells):
        cells = cells + pick(threads.ids, positions).astype(np.intp) * buffer.length
    count = threads.count if positions is None else len(positions)
    return Access(op, buffer, positions, count, cells)


def _report_out_of_bounds(
    op: Operation, state: State, buffer: Buffer, index: Array, outside: Array
) -> None:
    is_promised = "in_bounds" in op.properties
    if (is_promised or state.sanitizer is not None) and outside.any():
        at = int(outside.argmax())
        element = f"{buffer.name}[{index[at % len(index)]}]"
        what = f"{element} is out of bounds: the buffer holds {buffer.length} elements"
        if state.sanitizer is None or is_promised:
            fix = "mark an access `in_bounds` only where its index is known to be in range."
            raise state.broken_promise(op, at, what, fix)
        thread = int(state.threads.ids[at])
        if (named := state.sanitizer.indices.element(op, thread)) is not None:
            what = (
                f"{buffer.name}{list(named.indices)} is out of bounds: the shape is {named.shape}"
            )
        state.sanitizer.out_of_bounds(op, thread, what)


def _read(op: Operation, state: State, buffer: Buffer, index: Array, mask: Array | None) -> Array:
    access = _locate(op, state, buffer, index, mask)
    return access.widen(read_cells(state, access), state.threads)


def read_cells(state: State, access: Access) -> Array:
    if state.engines is not None and access.count:
        state.engines.access(access, state.threads, writes=False)
    if state.sanitizer is not None and access.count:
        state.sanitizer.load(access, state.threads)
    return access.buffer.data.take(access.cells)


def _write(
    op: Operation, state: State, buffer: Buffer, index: Array, value: Array, mask: Array | None
) -> None:
    access = _locate(op, state, buffer, index, mask)
    if access.count:
        write_cells(state, access, pick(value, access.positions))


def write_cells(state: State, access: Access, value: Array) -> None:
    if state.engines is not None:
        state.engines.access(access, state.threads, writes=True)
    cells, data = access.cells, access.buffer.data
    if value.dtype.kind == "f":
        data, value = data.view(f"u{data.itemsize}"), canonical(value).view(f"u{data.itemsize}")
    value = value.astype(data.dtype, copy=False)
    before = data.take(cells) if state.watching or state.sanitizer is not None else None
    data[cells] = value if len(cells) > 1 else value[-1:]
    _count_change(state, before, data, cells)
    if state.sanitizer is not None and before is not None:
        state.sanitizer.store(access, state.threads, value == before, value == data.take(cells))


def _count_change(state: State, before: Array | None, data: Array, cells: Array) -> None:
    if before is None or not state.watching or (before != data.take(cells)).any():
        state.changes += 1


def load(op: kernel.LoadOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    (buffer, index, *mask), (result,) = operands, results

    def general(slots: Slots, state: State) -> None:
        active = slots[mask[0]] if mask else None
        slots[result] = _read(op, state, slots[buffer], slots[index], active)

    def direct(slots: Slots, state: State) -> None:
        if state.sanitizer is None:
            try:
                slots[result] = slots[buffer].data.take(slots[index])
                return
            except IndexError:
                pass
        general(slots, state)

    element, space, _ = op.layout
    if element.bits < 32:
        return _extending(general, result, element)
    return general if mask or not space.is_global else direct


def _extending(step: Step, result: int, element: kernel.Element) -> Step:
    def extended(slots: Slots, state: State) -> None:
        step(slots, state)
        slots[result] = slots[result].astype(element.scalar.dtype)

    return extended


def store(op: kernel.StoreOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    buffer, index, value, *mask = operands

    def step(slots: Slots, state: State) -> None:
        active = slots[mask[0]] if mask else None
        _write(op, state, slots[buffer], slots[index], slots[value], active)

    return step


def clear(op: kernel.ClearOp, state: State, buffer: Buffer) -> None:
    rows = buffer.data.view(np.uint8).reshape(state.batch.size, -1)
    if not state.watching or rows[state.threads.ids].any():
        state.changes += 1
    rows[state.threads.ids] = 0


def _vector_indices(op: kernel.VectorOp, state: State, index: Array) -> list[Array]:
    if (misaligned := index & op.width - 1).any():
        at = int(misaligned.argmax())
        what = f"a vector of {op.width} elements starts at index {index[at]}"
        raise state.broken_promise(op, at, what, "start it at a multiple of its width.")
    return [index + offset for offset in range(op.width)]


def load_vector(op: kernel.LoadVectorOp, state: State, buffer: Buffer, start: Array) -> list[Array]:
    return [_read(op, state, buffer, index, None) for index in _vector_indices(op, state, start)]


def store_vector(
    op: kernel.StoreVectorOp, state: State, buffer: Buffer, start: Array, *values: Array
) -> None:
    for index, value in zip(_vector_indices(op, state, start), values, strict=True):
        _write(op, state, buffer, index, value, None)


def synchronize(op: Operation, state: State) -> None:
    """Tell the race checkers of a barrier or a fence. The scheduler does the waiting."""
    if state.sanitizer is not None:
        state.sanitizer.synchronize(op, state.threads)
    if state.engines is not None and type(op) is kernel.BarrierOp:
        state.engines.barrier(state.threads)


def uniform_load(op: kernel.UniformLoadOp, state: State, buffer: Buffer) -> list[Array]:
    synchronize(op, state)
    value = _read(op, state, buffer, _FIRST, None)
    synchronize(op, state)
    return [value]


def atomic(op: kernel.AccessOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    """The step of an `atomic` or a `compare_exchange`."""
    kind = op.update.data if isinstance(op, kernel.AtomicOp) else None
    buffer, index, *inputs = operands
    mask = inputs.pop() if op.mask is not None else None
    is_read = op.results[0].first_use is not None

    def step(slots: Slots, state: State) -> None:
        active = slots[mask] if mask is not None else None
        access = _locate(op, state, slots[buffer], slots[index], active)
        data, found = access.buffer.data, access.buffer.data[:0]
        if access.count:
            cells = spread(access.cells, access.count)
            values = [spread(pick(slots[n], access.positions), access.count) for n in inputs]
            before = data.take(cells) if state.watching or state.sanitizer is not None else None
            if kind is None:
                rank = partial(_rank, state)
                found = atomics.compare_exchange(data, cells, values[0], values[1], rank)
            elif is_read:
                found = atomics.update(kind, data, cells, values[0])
            else:
                atomics.update_without_results(kind, data, cells, values[0])
            _count_change(state, before, data, cells)
            if state.sanitizer is not None and before is not None:
                state.sanitizer.update(access, state.threads, values[0], before, found)
        if is_read:
            slots[results[0]] = access.widen(found, state.threads)

    return step


def _rank(state: State, rivals: int) -> Array:
    """The first thread wins a compare-exchange; when threads keep on losing, a seeded draw decides.

    Any fixed order makes some retry loop quadratic, as union-find's is on a star of falling ids.
    """
    state.contests += 1
    is_in_order = state.contests <= _ORDERED_CONTESTS
    return np.arange(rivals) if is_in_order else state.random.permutation(rivals)
