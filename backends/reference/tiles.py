"""Tile ops, straight in NumPy.

A value has an item for each running thread, and that of a tile is the workgroup's whole matrix. An
op stacks the matrices of the running workgroups, and computes on all of them at once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue

from vyre.backends.reference import memory
from vyre.backends.reference.buffers import Access, Buffer
from vyre.backends.reference.state import State
from vyre.backends.reference.threads import pick, run_starts
from vyre.dialects import kernel, tile
from vyre.dialects.operators import OPERATORS, numerics
from vyre.dialects.scalars import Array, Element, Scalar


class _Groups:
    """The workgroups among the running threads."""

    def __init__(self, state: State) -> None:
        is_first = run_starts(state.threads.ids // state.batch.width)
        self.firsts, self._of_thread = is_first.nonzero()[0], is_first.cumsum() - 1

    def stacked(self, value: Array) -> Array:
        """A tile or a number, with an axis of workgroups before its own two."""
        each = pick(value, self.firsts)
        return np.stack(list(each)) if each.dtype == object else each[:, None, None]

    def scattered(self, stack: Array, shape: tile.Point) -> Array:
        matrices = np.empty(len(stack), object)
        for k, matrix in enumerate(np.broadcast_to(stack, (len(stack), *shape))):
            matrices[k] = matrix
        return pick(matrices, self._of_thread)

    def shared(self, numbers: Array) -> Array:
        return pick(numbers, self._of_thread)


def _computing(function: Callable[..., Array]) -> Callable[..., list[Array]]:
    def meaning(op: tile.TileOp, state: State, *operands: Array) -> list[Array]:
        groups = _Groups(state)
        stack = function(op, *map(groups.stacked, operands))
        stack = numerics.flush(stack) if kernel.flushes(op) else stack
        return [groups.scattered(stack, op.tile.shape)]

    return meaning


class _Elementwise:
    """Runs the body of a `map` on flat arrays. A mask says for which elements an op counts."""

    def __init__(self, values: dict[SSAValue, Array], flush: bool) -> None:
        self.values, self.flush = values, flush

    def assign(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue], mask: Array) -> None:
        for target, new in zip(targets, [self.values[x] for x in sources], strict=True):
            self.values[target] = np.where(mask, new, self.values.get(target, new))

    def run(self, block: Block, mask: Array, again: list[Array]) -> Array:
        """Gives the elements that reach a `yield`, and notes in `again` those that `continue`."""
        values = self.values
        for op in block.ops:
            if isinstance(op, kernel.OperatorOp):
                operands = (values[x] for x in op.operands)
                values[op.result] = op.operator.evaluate(*operands, flush=self.flush)
            elif type(op) is kernel.ConstantOp:
                values[op.result] = Scalar.of(op.result).array(op.bits.data)
            elif type(op) is kernel.IfOp:
                holds = values[op.condition]
                after_then = self.run(op.then, mask & holds, again)
                mask = after_then | self.run(op.otherwise, mask & ~holds, again)
            elif isinstance(op, kernel.LoopLikeOp):
                self.loop(op, mask)
            elif isinstance(op, kernel.JumpOp):
                is_yield = type(op) is kernel.YieldOp
                target = block.parent_op() if is_yield else kernel.enclosing_loop(op)
                assert target is not None
                self.assign(target.results, op.operands, mask)
                again += [mask] * (type(op) is kernel.ContinueOp)
                return mask & is_yield
        return mask

    def loop(self, op: kernel.LoopLikeOp, mask: Array) -> None:
        """The results hold the carried values between iterations."""
        self.assign(op.results, op.initial, mask)
        counter = self.values[op.lower] if type(op) is kernel.ForOp else None
        while True:
            if counter is not None:
                self.values[op.body.args[0]] = counter
                mask, counter = mask & (counter < self.values[op.operands[1]]), counter + 1
            if not mask.any():
                return
            self.assign(op.carried, op.results, mask)
            self.run(op.body, mask, again := [np.zeros(1, np.bool_)])
            mask = reduce(np.logical_or, again)


def _map(op: tile.MapOp, *operands: Array) -> Array:
    shape = max(map(len, operands), default=1), *op.tile.shape
    flat = [x.ravel() if x.size == 1 else np.broadcast_to(x, shape).ravel() for x in operands]
    body = _Elementwise(dict(zip(op.body.args, flat, strict=True)), kernel.flushes(op))
    body.run(op.body, np.ones(1, np.bool_), [])
    assert op.body.last_op is not None
    result = body.values[op.body.last_op.operands[0]]
    return result.reshape(shape if len(result) > 1 else (1, 1, 1))


def _reduce(op: tile.ReduceOp, stack: Array) -> Array:
    """Reduce pairwise, which is as accurate as a device's tree."""
    combine: Any = OPERATORS[op.by.data].compute
    axis = 1 + op.axis.data
    has_nan = np.isnan(stack).any(axis, keepdims=True)
    while stack.shape[axis] > 1:
        first, second = np.split(stack, 2, axis)
        stack = combine(first.ravel(), second.ravel()).reshape(first.shape)
    return np.where(has_nan, np.nan, stack) if stack.dtype.kind == "f" else stack


def _dot(op: tile.DotOp, a: Array, b: Array, total: Array) -> Array:
    if not isinstance(element := tile.tile_of(op.operands[0]).element, Element):
        widen = OPERATORS[f"from_{element}"].evaluate
        a, b = (widen(x.ravel()).reshape(x.shape) for x in (a, b))
    # In f64 a product of integers is exact, and one of floats hardly depends on the host's BLAS.
    exact = total.astype(np.float64) + a.astype(np.float64) @ b.astype(np.float64)
    sums: Array = exact if total.dtype.kind == "f" else exact.astype(np.int64)
    return sums.astype(total.dtype)


def _item(op: tile.ItemOp, state: State, value: Array) -> list[Array]:
    groups = _Groups(state)
    return [groups.shared(groups.stacked(value).ravel())]


def _locate(
    op: tile.BoxOp, state: State, groups: _Groups, buffer: Buffer, numbers: Sequence[Array]
) -> tuple[Access, Array]:
    """The elements that are inside the array, as if the workgroup's first thread reached them."""
    shape, rank = (len(groups.firsts), *op.moved.shape), len(op.axes.data)
    far = 1 << 40  # An origin beyond this is outside, and need not be exact.
    near = (
        np.clip(x, -far * (x.dtype.kind == "i"), far) if x.itemsize == 8 else x for x in numbers
    )
    offset, *rest = (groups.stacked(x).astype(np.int64) for x in near)
    moves: dict[str, Any] = {"r": np.arange(shape[1])[:, None], "c": np.arange(shape[2]), "-": 0}
    index, inside = offset, np.ones(shape, np.bool_)
    for k, letter in enumerate(op.axes.data):
        origin, extent, stride = rest[k::rank]
        at = origin + moves[letter]
        index, inside = index + at * stride, inside & (at >= 0) & (at < extent)
    index = np.broadcast_to(index & 0xFFFFFFFF, shape)
    inside &= index < buffer.length
    positions = groups.firsts.repeat(inside.sum((1, 2)))
    cells = index[inside]
    if buffer.is_workgroup:
        cells += state.threads.ids.take(positions) // state.batch.width * buffer.length
    return Access(op, buffer, positions, len(cells), cells), inside


def _load(op: tile.LoadOp, state: State, buffer: Buffer, *operands: Array) -> list[Array]:
    groups = _Groups(state)
    access, inside = _locate(op, state, groups, buffer, operands[:-1])
    stack = np.broadcast_to(groups.stacked(operands[-1]), inside.shape).copy()
    memory.synchronize(op, state)
    stack[inside] = memory.read_cells(state, access)
    memory.synchronize(op, state)
    return [groups.scattered(numerics.flush(stack) if kernel.flushes(op) else stack, op.tile.shape)]


def _store(op: tile.StoreOp, state: State, buffer: Buffer, *operands: Array) -> None:
    groups = _Groups(state)
    access, inside = _locate(op, state, groups, buffer, operands[:-1])
    values = np.broadcast_to(groups.stacked(operands[-1]), inside.shape)[inside]
    memory.synchronize(op, state)
    if access.count:
        memory.write_cells(state, access, values)
    memory.synchronize(op, state)


def is_placeholder(op: Operation) -> bool:
    """Whether an op is the value of a tile variable that has not been assigned."""
    is_cast = type(op) is UnrealizedConversionCastOp and not op.operands
    return is_cast and len(op.results) == 1 and tile.is_tile(op.results[0])


def placeholder(op: Operation, state: State) -> list[Array]:
    held = tile.tile_of(op.results[0])
    return [_Groups(state).scattered(np.zeros((1, 1, 1), held.scalar.dtype), held.shape)]


MEANINGS: dict[type, Callable[..., list[Array] | None]] = {
    tile.FullOp: _computing(lambda op, value: value),
    tile.ArangeOp: _computing(lambda op: np.arange(op.tile.shape[1], dtype=np.int32)[None, None]),
    tile.MapOp: _computing(_map),
    tile.TransposeOp: _computing(lambda op, stack: stack.transpose(0, 2, 1)),
    tile.ReduceOp: _computing(_reduce),
    tile.DotOp: _computing(_dot),
    tile.ConvertOp: _computing(lambda op, stack: stack),
    tile.ItemOp: _item,
    tile.LoadOp: _load,
    tile.StoreOp: _store,
}
