"""Asynchronous copies between arrays and workgroup memory.

On sm_80 every thread copies chunks of 16 bytes, and waits for its own; a barrier then shows it the
others'. On sm_90 one thread asks the copy engine for whole panels, which it swizzles and fills with
zeros past the array's edge. It counts their bytes at the slot's `mbarrier`, where all threads wait.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

from xdsl.ir import SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import I32, I64
from vyre.dialects.tile import Distributed, hardware
from vyre.dialects.tile.layouts import CHUNK_BYTES, along
from vyre.passes.tile.allocate import BARRIER_BYTES, BARRIERS, OFFSET
from vyre.passes.tile.boxes import has_whole_rows, tensor_axes, tensor_map
from vyre.passes.tile.distribute.accesses import Elements
from vyre.passes.tile.distribute.thread import Shared, Thread, number_of, runs

_FAR = 1 << 30
"""A coordinate that is outside every array with a tensor map, and far from wrapping."""


def _slot(ring: tile.AllocOp, slot: Value) -> Shared:
    return Shared(ring.tile, slot * ring.tile.nbytes + number_of(ring, OFFSET))


def _mbarrier(
    thread: Thread, ring: tile.AllocOp, slot: Value, do: str, number: Value | int
) -> Value:
    at = slot * BARRIER_BYTES + number_of(ring, BARRIERS)
    thread.emit(hardware.MbarrierOp, thread.memory, at, number, do=do)
    return at


def _on_each_slot(thread: Thread, ring: tile.AllocOp, do: str) -> None:
    slots = range(ring.slots.data)
    thread.first_only(lambda: [_mbarrier(thread, ring, thread.b.constant(k), do, 1) for k in slots])


def open_ring(thread: Thread, ring: tile.AllocOp) -> None:
    if ring.by.data == "tensor":
        _on_each_slot(thread, ring, "init")
        thread.emit(hardware.ProxyFenceOp)
        thread.is_unpublished = True


def close_ring(thread: Thread, ring: tile.AllocOp) -> None:
    """Barriers must be ended before they are made again, which only a loop does."""
    if ring.by.data == "tensor" and kernel.enclosing_loop(ring) is not None:
        thread.barrier()
        _on_each_slot(thread, ring, "inval")


def _panels(thread: Thread, op: tile.BoxOp, shared: Shared) -> Iterator[list[Value | SSAValue]]:
    """The operands of a tensor copy for each panel of a tile."""
    b, (buffer, origin, geometry, axes), held = thread.b, op.box, shared.held
    described, order = tensor_map(thread.function, op), tensor_axes(op)
    assert described is not None
    name = thread.function.argument_of(buffer).name
    descriptor = thread.function.require(Role.TENSOR_MAP, of=name, tensor=described)
    near = [b[x].apply("min", _FAR) for x in origin]
    near = [(x.apply("max", -_FAR) if x.scalar.is_signed else x).to(I32) for x in near]
    inner, outer, *fixed = (near[k] for k in order)
    for k in sorted(set(range(len(axes))) - set(order)):
        is_inside = (near[k] >= 0) & (near[k].to(I64) < b[geometry.extents[k]].to(I64))
        outer = select(is_inside, outer, _FAR)
    major = held.swizzled.major
    starts = (
        range(0, held.shape[k], n) for k, n in zip((major, 1 - major), described.box, strict=False)
    )
    for x, y in product(*starts):
        at = shared.start + held.offset(along(major, x, y))
        yield [thread.memory, at, descriptor, buffer, inner + x, outer + y, *fixed]


def _copy_by_tensor(thread: Thread, op: tile.CopyOp, slot: Value) -> None:
    barrier = _mbarrier(thread, op.ring, slot, "expect", op.moved.nbytes)
    for operands in _panels(thread, op, _slot(op.ring, slot)):
        thread.emit(hardware.TensorLoadOp, *operands, barrier)


def _copy_by_threads(thread: Thread, op: tile.CopyOp, slot: Value) -> None:
    held, major = op.moved, op.moved.swizzled.major
    length = CHUNK_BYTES // held.itemsize
    layout = Distributed.blocked(held.shape, thread.lanes, major, length)
    elements = Elements(thread, op, layout)
    address = thread.addresses(_slot(op.ring, slot), layout.threads)

    def chunks() -> None:
        for first, *_ in runs(layout.registers(held.shape), major, length):
            count = thread.b.constant(CHUNK_BYTES)
            if not has_whole_rows(op):
                count = elements.remaining(first).apply("min", length) * held.itemsize
            source = op.operands[0], elements.index(first), select(elements.inside(first), count, 0)
            thread.emit(hardware.CpAsyncOp, thread.memory, address(held.offset(first)), *source)

    condition, is_original = thread.b[op.operands[-1]], thread.is_original(layout)
    thread.b.if_(condition if is_original is None else condition & is_original, chunks)
    thread.emit(hardware.CommitOp, queue="cp_async")


def start(thread: Thread, op: tile.CopyOp) -> None:
    slot, condition = (thread.b[x] for x in op.operands[-2:])
    if thread.may_be_read or thread.is_unpublished:
        thread.barrier()
    if op.ring.by.data == "tensor":
        thread.first_only(partial(_copy_by_tensor, thread, op, slot), condition)
    else:
        _copy_by_threads(thread, op, slot)


def wait(thread: Thread, op: tile.AwaitOp) -> Shared:
    ring, (slot, lap) = op.ring, (thread.b[x] for x in op.operands[1:])
    if ring.by.data == "tensor":
        _mbarrier(thread, ring, slot, "wait", lap)
        thread.may_be_read = True
    else:
        thread.emit(hardware.WaitOp, queue="cp_async", later=op.later.data)
        thread.is_unpublished = True
    return _slot(ring, slot)


def _wait_for_stores(thread: Thread, op: tile.TileOp) -> None:
    """In a loop a later store may overlap these, and so they must have been written."""
    thread.emit(hardware.WaitOp, queue="bulk", later=0, read=kernel.enclosing_loop(op) is None)


def store_by_tensor(thread: Thread, op: tile.StoreOp, shared: Shared) -> None:
    def copies() -> None:
        for operands in _panels(thread, op, shared):
            thread.emit(hardware.TensorStoreOp, *operands)
        thread.emit(hardware.CommitOp, queue="bulk")
        if not op.in_flight:
            _wait_for_stores(thread, op)

    thread.before_reading()
    thread.first_only(copies)


def await_stores(thread: Thread, op: tile.AwaitStoresOp) -> None:
    thread.first_only(partial(_wait_for_stores, thread, op))
    thread.may_be_read = True
