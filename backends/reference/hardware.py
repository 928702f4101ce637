"""The ops of `vyre.ptx`, as the PTX manual defines the instructions.

Nothing here shares code with the lowering: fragments, descriptors and swizzles are spelled out from
the manual's formulas, so that each checks the other. `engines.py` has the rules of ordering. The
sums of a `wgmma` are NaNs that carry a ticket, until a `wait` has seen their group complete.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference.buffers import Buffer
from vyre.backends.reference.engines import IN_FLIGHT, NEVER, SEVERAL, Mbarrier, Workgroup, fault
from vyre.backends.reference.state import State
from vyre.backends.reference.threads import spread
from vyre.dialects import kernel
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import Array
from vyre.dialects.tile import hardware

_BASE = 1024
"""The address of the array. CUDA keeps the first KiB for itself."""
_TICKET, _TICKETS = 0xFFE00000, 1 << 14
_GROUP, _MEMBER = np.arange(32) >> 2, np.arange(32) % 4
"""The manual's `groupID` and `threadID_in_group`."""


def _groups(state: State, *operands: Array) -> Iterator[tuple[Any, ...]]:
    """For each running workgroup: its state, its threads' indices, and their operands."""
    if state.engines is None:  # No op of the kernel starts asynchronous work.
        return
    values = [spread(x, state.threads.count) for x in operands]
    for group, part, own in state.engines.each(state.threads):
        yield group, own, *(x[part] for x in values)


def _require_whole(op: Operation, state: State, size: int) -> None:
    own = state.threads.ids % state.batch.width
    if len(own) % size or (own % size != np.arange(len(own)) % size).any():
        fault(op, f"needs all {size} lanes that make it together")


def _require_aligned(op: Operation, addresses: Array, size: int) -> None:
    if (addresses % size).any():
        fault(op, f"needs an address that is a multiple of {size}")


def _numbers(words: Array, element: str) -> Array:
    """The elements that some words hold, along a new last axis."""
    parts = np.ascontiguousarray(words)[..., None].view("i1" if element == "i8" else "u2")
    if element == "bf16":
        return (parts.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    return (parts.view(np.float16) if element == "f16" else parts).astype(np.float64)


def _stack(state: State, values: tuple[Array, ...]) -> Array:
    return np.stack([spread(x, state.threads.count) for x in values], -1)


# Registers and arrays.


def _pack(op: hardware.PackOp, state: State, low: Array, high: Array) -> list[Array]:
    narrow = OPERATORS[f"to_{op.element.data}"].evaluate
    return [narrow(low) | narrow(high) << 16]


def _extremum(op: hardware.ExtremumOp, state: State, x: Array, y: Array) -> list[Array]:
    return [np.where(np.isnan(x) | np.isnan(y), np.nan, OPERATORS[op.by.data].evaluate(x, y))]


def _bytes_of(op: Operation, buffer: Buffer, index: Array, count: Array, size: int) -> Array:
    """Where each thread's `size` bytes of an array are. The first `count` must be inside it."""
    start = index.astype(np.int64) * buffer.data.itemsize
    _require_aligned(op, start[count > 0], size)
    if (start + count > buffer.data.nbytes)[count > 0].any():
        fault(op, f"reaches outside `{buffer.name}`")
    return start[:, None] + np.arange(size)


def _fetch(op: Operation, buffer: Buffer, index: Array, count: Array, size: int) -> Array:
    places, is_read = _bytes_of(op, buffer, index, count, size), np.arange(size) < count[:, None]
    data = np.zeros(places.shape, np.uint8)
    data[is_read] = buffer.data.view(np.uint8)[places[is_read]]
    return data.view(np.uint32)


def _load_words(
    op: Operation, state: State, buffer: Buffer, index: Array, mask: Array
) -> list[Array]:
    size, (index, mask) = 4 * len(op.results), np.broadcast_arrays(index, mask)
    return list(_fetch(op, buffer, index, mask * size, size).T.copy())


def _store_words(
    op: Operation, state: State, buffer: Buffer, index: Array, mask: Array, *words: Array
) -> None:
    index, mask, size = *(spread(x, state.threads.count) for x in (index, mask)), 4 * len(words)
    places = _bytes_of(op, buffer, index, mask * size, size)
    buffer.data.view(np.uint8)[places[mask]] = _stack(state, words).view(np.uint8)[mask]
    state.changes += 1


# sm_80.


def _cp_async(
    op: Operation,
    state: State,
    _: Buffer,
    offset: Array,
    buffer: Buffer,
    index: Array,
    count: Array,
) -> None:
    for group, own, at, first, size in _groups(state, offset, index, count):
        _require_aligned(op, at, 16)
        if (size > 16).any():
            fault(op, "copies more than 16 bytes")
        cells = at[:, None].astype(int) // 4 + np.arange(4)
        group.write(op, cells, own[:, None])
        group.words[cells] = _fetch(op, buffer, first, size, 16)
        group.set_written(cells, IN_FLIGHT)
        group.queues["cp_async"].open.append(cells)


def _commit(op: hardware.CommitOp, state: State) -> None:
    for group, _ in _groups(state):
        queue = group.queues[op.queue.data]
        queue.groups.append(queue.open)
        queue.open, group.is_fenced = [], group.is_fenced and op.queue.data != "wgmma"


def _wait(op: hardware.WaitOp, state: State, *sums: Array) -> list[Array]:
    parts = []
    for group, _, *own in _groups(state, *sums):
        groups = group.queues[op.queue.data].groups
        while len(groups) > op.later.data:
            for work in groups.pop(0):
                if op.queue.data == "cp_async":
                    group.set_written(work, group.epoch)
                else:
                    group.release(work[0])
                    group.landed.update(work[1:])
        parts.append([_redeemed(op, group, x, must_have_landed=True) for x in own])
    return [np.concatenate(column) for column in zip(*parts, strict=True)] or list(sums)


def _ldmatrix(op: hardware.LdmatrixOp, state: State, _: Buffer, offset: Array) -> list[Array]:
    """Lanes 8j to 8j + 7 point to the rows of matrix j, and lane t gets pair t % 4 of row t / 4."""
    _require_whole(op, state, 32)
    found = []
    for group, _, at in _groups(state, offset):
        _require_aligned(op, at, 16)
        cells = at[:, None].astype(int) // 4 + np.arange(4)
        group.read(op, cells, SEVERAL)
        matrices = group.words[cells].view(np.uint16).reshape(-1, 4, 8, 8)
        matrices = matrices.swapaxes(2, 3) if op.trans else matrices
        words = np.ascontiguousarray(matrices).view(np.uint32).reshape(-1, 4, 32)
        found.append(words.swapaxes(0, 1).reshape(4, -1))
    return list(np.concatenate(found, 1))


def _left_matrix(words: Array, element: str) -> Array:
    """Blocks of 16 rows of A, from the four words of each lane."""
    numbers = _numbers(words.reshape(-1, 32, 4), element)
    each = numbers.shape[-1]
    matrix = np.zeros((len(numbers), 16, 8 * each))
    for word, k in np.ndindex(4, each):
        column = _MEMBER * each + k + word // 2 * 4 * each
        matrix[:, _GROUP + word % 2 * 8, column] = numbers[:, :, word, k]
    return matrix


def _fragments(matrix: Array) -> Array:
    """Each lane's sums, from blocks of 16 rows."""
    k = np.arange(matrix.shape[2] // 2)
    rows, columns = _GROUP[:, None] + k // 2 % 2 * 8, 2 * _MEMBER[:, None] + k % 2 + k // 4 * 8
    return matrix[:, rows, columns].reshape(-1, len(k))


def _mma(op: hardware.MmaOp, state: State, *operands: Array) -> list[Array]:
    _require_whole(op, state, 32)
    element, sums = op.element.data, _stack(state, operands[6:])
    numbers = _numbers(_stack(state, operands[4:6]).reshape(-1, 32, 2), element)
    each = numbers.shape[-1]
    b = np.zeros((len(numbers), 8 * each, 8))
    for word, k in np.ndindex(2, each):
        b[:, _MEMBER * each + k + word * 4 * each, _GROUP] = numbers[:, :, word, k]
    total = sums + _fragments(_left_matrix(_stack(state, operands[:4]), element) @ b)
    return list((total.astype(np.int64) if element == "i8" else total).astype(sums.dtype).T.copy())


# sm_90.


def _elect(op: Operation, state: State) -> list[Array]:
    _require_whole(op, state, 32)
    return [state.threads.ids % 32 == 0]


def _proxy_fence(op: Operation, state: State) -> None:
    for group, own in _groups(state):
        group.proxy_fence(own)


def _swizzled(addresses: Array, width: int) -> Array:
    """Xor the index of each 16-byte chunk in a row of `width` bytes with bits 7 and up."""
    swizzled: Array = addresses ^ (addresses >> 7 & width // 16 - 1) << 4
    return swizzled


def _settle(barrier: Mbarrier) -> None:
    if not barrier.pending and not barrier.nbytes:
        barrier.phase, barrier.pending = barrier.phase + 1, barrier.arrivals


def _barrier_at(op: Operation, group: Workgroup, offset: Any) -> Mbarrier:
    if (barrier := group.mbarriers.get(int(offset))) is None or barrier.made == group.epoch:
        fault(op, "uses an mbarrier with no `init` and barrier before")
    return barrier


def _mbarrier(op: hardware.MbarrierOp, state: State, _: Buffer, offset: Array, n: Array) -> None:
    for group, own, at, number in _groups(state, offset, n):
        _require_aligned(op, at, 8)
        if len(set(at)) > 1 or len(set(number)) > 1 or (op.do.data != "wait" and len(own) > 1):
            fault(op, "is modelled for one lane, or for a wait of lanes that agree")
        place, count = int(at[0]), int(number[0])
        if op.do.data == "init":
            if place in group.mbarriers:
                fault(op, "makes an mbarrier over one that is still valid")
            group.write(op, np.arange(2) + place // 4, own[0])
            group.mbarriers[place] = Mbarrier(count, group.epoch, count)
            continue
        barrier = _barrier_at(op, group, place)
        if op.do.data == "wait":
            if barrier.phase % 2 == count:
                fault(op, f"waits for ever, with {barrier.nbytes} bytes of its phase outstanding")
            for cells in barrier.words.pop(barrier.phase - 1, ()):
                group.set_written(cells, NEVER)
            barrier.waited = group.epoch
        elif barrier.waited == group.epoch:
            fault(op, "changes an mbarrier at which other lanes may still be waiting")
        elif op.do.data == "inval":
            del group.mbarriers[place]
        else:
            barrier.nbytes, barrier.pending = barrier.nbytes + count, barrier.pending - 1
            _settle(barrier)


def _box(
    op: Operation, state: State, buffer: Buffer, offset: Any, corner: list[Array]
) -> tuple[Array, Array, Array]:
    """For each element of a box: its item of workgroup memory, its index, and whether it exists."""
    function = op.operands[2].owner.parent_op()
    assert isinstance(function, kernel.FuncOp) and state.engines is not None
    tensor, size = function.argument_of(op.operands[2]).tensor, buffer.data.itemsize
    known = state.engines.arguments
    assert tensor is not None
    extents, strides = (
        [int(known[x][0] if x in known else x) for x in names]
        for names in (tensor.extents, tensor.strides)
    )
    is_valid = all(0 < n <= 256 for n in tensor.box) and tensor.box[0] * size == tensor.swizzle
    if not is_valid or not all(extents) or any(not step or step * size % 16 for step in strides):
        fault(op, "has a tensor map that the driver refuses")
    _require_aligned(op, np.array([offset + _BASE]), max(128, 8 * tensor.swizzle))
    _require_aligned(op, corner[0].astype(np.int64) * size, 16)
    grid = np.indices(tensor.box[::-1]).reshape(len(corner), -1)[::-1] + np.array(corner, np.int64)
    inside = np.logical_and.reduce((grid >= 0) & (grid < np.array(extents)[:, None]))
    addresses = _swizzled(_BASE + int(offset) + size * np.arange(grid.shape[1]), tensor.swizzle)
    return (addresses - _BASE) // size, np.array([1, *strides]) @ grid, inside


def _tensor_load(
    op: Operation, state: State, _: Buffer, offset: Array, __: Buffer, buffer: Buffer, *rest: Array
) -> None:
    for group, own, at, *corner, place in _groups(state, offset, *rest):
        if len(own) > 1:
            fault(op, "is modelled for one lane")
        items, index, inside = _box(op, state, buffer, at[0], corner)
        cells = np.unique(items * buffer.data.itemsize // 4)
        barrier = _barrier_at(op, group, place[0])
        group.write(op, cells, SEVERAL, by_engine=True)
        values = np.zeros(len(items), buffer.data.dtype)
        values[inside] = buffer.data[index[inside]]
        group.words.view(values.dtype)[items] = values
        group.set_written(cells, IN_FLIGHT)
        barrier.words[barrier.phase].append(cells)
        barrier.nbytes -= values.nbytes
        _settle(barrier)


def _tensor_store(
    op: Operation,
    state: State,
    _: Buffer,
    offset: Array,
    __: Buffer,
    buffer: Buffer,
    *corner: Array,
) -> None:
    for group, own, at, *start in _groups(state, offset, *corner):
        if len(own) > 1 or min(x[0] for x in start) < 0:
            fault(op, "needs one lane, and no coordinate below zero")
        items, index, inside = _box(op, state, buffer, at[0], start)
        cells = np.unique(items * buffer.data.itemsize // 4)
        group.read(op, cells, SEVERAL, is_async=True)
        buffer.data[index[inside]] = group.words.view(buffer.data.dtype)[items[inside]]
        group.queues["bulk"].open.append([cells])
    state.changes += 1


def _redeemed(op: Operation, group: Workgroup, sums: Array, *, must_have_landed: bool) -> Array:
    """One register of a workgroup's sums, in place of its ticket."""
    ticket, register = divmod(int(sums[:1].view(np.uint32)[0]) - _TICKET, 128)
    if (known := group.sums.get(ticket)) is None:
        return sums
    if must_have_landed and ticket not in group.landed:
        fault(op, "gives sums whose group it does not wait for")
    return known[:, register]


def _wgmma_fence(op: Operation, state: State, *sums: Array) -> list[Array]:
    _require_whole(op, state, hardware.WARPGROUP_SIZE)
    for group, _ in _groups(state):
        group.is_fenced = True
    return list(sums)


def _described(
    op: hardware.WgmmaOp, group: Workgroup, descriptors: Array, extent: int, is_transposed: bool
) -> tuple[Array, Array]:
    """For each warpgroup, the `extent` x 16 matrix that its descriptor gives; and their words."""
    by_warpgroup = descriptors.reshape(-1, hardware.WARPGROUP_SIZE)
    if (by_warpgroup != by_warpgroup[:, :1]).any():
        fault(op, "needs one descriptor in all lanes of a warpgroup")
    (line, k), halves = np.indices((extent, 16)), []
    for bits in map(int, by_warpgroup[:, 0]):
        start, leading, stride = ((bits >> at & 0x3FFF) << 4 for at in (0, 16, 32))
        if not bits >> 62 or bits & ~(0x3FFF_3FFF_3FFF | 3 << 62):
            fault(op, "is modelled for swizzled operands with no base offset")
        width = 256 >> (bits >> 62)
        if start % (8 * width) + (0 if is_transposed else 32) > width * (not is_transposed):
            fault(op, "needs an operand that starts in the first line of its swizzle's pattern")
        if is_transposed:
            place = 2 * line % width + 2 * line // width * leading + k % 8 * width + k // 8 * stride
        else:
            place = line % 8 * width + line // 8 * stride + 2 * k
        halves.append((_swizzled(start + place, width) - _BASE) // 2)
    group.read(op, cells := np.unique(np.array(halves) // 2), SEVERAL, is_async=True)
    return _numbers(group.words.view(np.uint16)[np.array(halves)], op.element.data)[..., 0], cells


def _wgmma(op: hardware.WgmmaOp, state: State, _: Buffer, *operands: Array) -> list[Array]:
    _require_whole(op, state, hardware.WARPGROUP_SIZE)
    count, tickets = len(op.results), []
    for group, own, b, *rest in _groups(state, *operands):
        if not group.is_fenced:
            fault(op, "has no `wgmma_fence` before it")
        a, sums, queue = rest[: op.first_sum - 2], rest[op.first_sum - 2 :], group.queues["wgmma"]
        if len(a) == 1:
            left, cells = _described(op, group, a[0], 64, op.trans_a is not None)
            queue.open.append([cells])
        else:
            left = _left_matrix(np.stack(a, -1), op.element.data).reshape(-1, 64, 16)
        right, cells = _described(op, group, b, 2 * count, op.trans_b is not None)
        total = _fragments((left @ right.swapaxes(1, 2)).reshape(-1, 16, 2 * count))
        if sums:
            total += np.stack([_redeemed(op, group, x, must_have_landed=False) for x in sums], -1)
        ticket = (next(reversed(group.sums), -1) + 1) % _TICKETS
        group.sums.pop((ticket - 1024) % _TICKETS, None)
        group.sums[ticket] = total.astype(np.float32)
        group.landed.discard(ticket)
        queue.open.append([cells, ticket])
        tickets.append(np.full(len(own), _TICKET + 128 * ticket, np.uint32))
    first = np.concatenate(tickets)
    return [(first + np.uint32(k)).view(np.float32) for k in range(count)]


MEANINGS: dict[type, Callable[..., list[Array] | None]] = {
    hardware.PackOp: _pack,
    hardware.ExtremumOp: _extremum,
    hardware.LoadWordsOp: _load_words,
    hardware.StoreWordsOp: _store_words,
    hardware.CpAsyncOp: _cp_async,
    hardware.CommitOp: _commit,
    hardware.WaitOp: _wait,
    hardware.LdmatrixOp: _ldmatrix,
    hardware.MmaOp: _mma,
    hardware.AddressOp: lambda op, state, buffer: [np.array([_BASE], np.uint32)],
    hardware.ElectOp: _elect,
    hardware.ProxyFenceOp: _proxy_fence,
    hardware.MbarrierOp: _mbarrier,
    hardware.TensorLoadOp: _tensor_load,
    hardware.TensorStoreOp: _tensor_store,
    hardware.WgmmaFenceOp: _wgmma_fence,
    hardware.WgmmaOp: _wgmma,
}
