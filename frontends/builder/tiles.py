"""The functions of `vyre.tile` that make tiles, and move them to and from arrays."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from vyre.dialects import kernel, tile
from vyre.dialects.program import Access
from vyre.dialects.scalars import BOOL, I32, U32
from vyre.dialects.tile.layouts import power_above
from vyre.frontends.builder.arithmetic import keeping_nan, table_operator
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.emitter import current, emit, refusal, unsupported
from vyre.frontends.builder.foreign_ops import typed_buffer
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.tile_values import (
    Tile,
    as_tile,
    element_for,
    emit_tile,
    filled,
    tile_type,
)
from vyre.frontends.builder.types import DATA_TYPES, Cast, data_type_of
from vyre.frontends.builder.values import (
    Value,
    as_integer,
    describe,
    lifted,
    literal,
    static,
)


def _each(thing: Any) -> Sequence[Any]:
    return thing if isinstance(thing, tuple | list) else (thing,)


def _shape(shape: Any) -> tuple[int, ...]:
    extents = tuple(map(static, _each(shape)))
    if not 1 <= len(extents) <= 2:
        message = f"a tile has one or two axes, not {len(extents)}"
        raise refusal(message, "fix the array's other axes first, as in `a[batch]`.", "E-SHAPE")
    if not all(isinstance(n, int) for n in extents):
        fix = "give powers of two, such as 64; a parameter can be a `vyre.Const[int]`."
        raise refusal("the shape of a tile is not constant integers", fix, "E-NOT-CONSTANT")
    if not all(n > 0 and n.bit_count() == 1 for n in extents):
        rounded = tuple(map(power_above, extents))
        fix = f"use {rounded}; what lies outside an array is filled or dropped."
        raise refusal(f"an extent of the tile {extents} is not a power of two", fix, "E-SHAPE")
    return extents


def _coordinate(thing: Any) -> Value:
    """An origin on one axis. Its type is unsigned if it cannot be negative."""
    value = as_integer(thing, "the origin of a tile")
    return value.to(value.scalar.unsigned) if value.low >= 0 else value


def _box(array: Any, origin: Any, ndim: int) -> tuple[Buffer[Any], tile.Box]:
    if not isinstance(array, Array | Buffer):
        raise refusal(f"an array is needed here, not {describe(array)}", "pass the array itself.")
    buffer, starts = array.buffer if isinstance(array, Array) else array, _each(origin)
    if buffer.access is Access.PRIVATE or getattr(array, "record", None):
        fix = "use an argument, a table or a workgroup array of numbers."
        raise unsupported("a tile of a local array, or of records,", fix)
    if not array.ndim == len(starts) == ndim:
        raise refusal(
            f"`{buffer.name}` has {array.ndim} axes here, the origin {len(starts)} and the tile"
            f" {ndim}",
            "give all three as many; `a[i]` fixes an axis of an array.",
            "E-SHAPE",
        )
    places = [_coordinate(start).typed() for start in starts]
    if isinstance(array, Buffer):
        zero, one = (literal(n, U32).typed() for n in (0, 1))
        geometry = kernel.Geometry(zero, [buffer.length().typed()], [one])
        return buffer, tile.Box(typed_buffer(buffer), places, geometry, "c")
    moving = dict(zip(array.axes, zip("rc"[-ndim:], places, strict=True), strict=True))
    axes = [moving[k] if x is None else ("-", x.typed()) for k, x in enumerate(array.fixed)]
    letters = "".join(letter for letter, _ in axes)
    return buffer, tile.Box(typed_buffer(buffer), [x for _, x in axes], array.geometry(), letters)


def _stored_as(buffer: Buffer[Any]) -> Cast:
    return DATA_TYPES[U32.name] if buffer.element.scalar is BOOL else buffer.element


def load(array: Any, origin: Any, shape: Any, fill: float = 0) -> Tile:
    """The box of an array that starts at `origin`. Outside the array, it holds `fill`."""
    extents = _shape(shape)
    buffer, box = _box(array, origin, len(extents))
    buffer.note_read()
    outside = element_for(fill, buffer.element)
    operands = [*box.operands, (outside.to(U32) if outside.scalar is BOOL else outside).typed()]
    op = tile.LoadOp(operands, [tile_type(extents, _stored_as(buffer).type)], axes=box.axes)
    return emit_tile(op, len(extents)).astype(buffer.element)


def store(array: Any, origin: Any, value: Tile) -> None:
    """Write a tile, cast to the array's type, at `origin`. Outside the array, it is dropped."""
    value = as_tile(value, "what is stored")
    buffer, box = _box(array, origin, value.ndim)
    buffer.note_write()
    converted = value.astype(buffer.element).astype(_stored_as(buffer))
    current().uses_workgroup = True
    emit(tile.StoreOp([*box.operands, converted.typed()], axes=box.axes))


def full(shape: Any, value: float, type: Any) -> Tile:
    """A tile of one number."""
    return filled(_shape(shape), value, data_type_of(type))


def zeros(shape: Any, type: Any) -> Tile:
    """A tile of zeros."""
    return full(shape, 0, type)


def arange(n: int) -> Tile:
    """The i32 from 0 to `n - 1`."""
    return emit_tile(tile.ArangeOp([], [tile_type(_shape((n,)), I32)]), 1)


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """For each element, one of two. Any of the three may be a number."""
    return table_operator("select", condition, if_true, if_false)


def maximum(a: Any, b: Any) -> Any:
    """The greater of each pair. A NaN spreads."""
    return lifted(partial(keeping_nan, "max"), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The lesser of each pair. A NaN spreads."""
    return lifted(partial(keeping_nan, "min"), a, b)
