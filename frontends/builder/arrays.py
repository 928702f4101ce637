"""Arrays with axes: arguments, workgroup and local arrays, tables, and views of any of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, ClassVar, Generic, NoReturn, TypeVar

import numpy as np
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel, program
from vyre.dialects.interface import DYNAMIC
from vyre.dialects.kernel.arrays import MOST_INDEX_AXES
from vyre.dialects.program import Access
from vyre.dialects.scalars import U32
from vyre.frontends.builder.emitter import current, emit, emit_once, refusal, unsupported
from vyre.frontends.builder.foreign_ops import typed_buffer
from vyre.frontends.builder.memory import Buffer, declare_buffer, not_a_sequence, position_in
from vyre.frontends.builder.records import RecordLayout, is_record
from vyre.frontends.builder.types import Cast, data_type_of
from vyre.frontends.builder.values import (
    Composite,
    Typing,
    Value,
    constant_integer,
    describe,
    literal,
    static,
)

E = TypeVar("E")

MOST_AXES = 4


def _untyped(value: SSAValue) -> Value:
    return Value(emit_once(program.UntypedOp, value), U32, Typing.UNTYPED, nominal=U32)


def _producer(make: Callable[..., Operation], *arguments: Any, key: object = ()) -> Any:
    return emit_once(make, *arguments, key=key).owner


@dataclass(frozen=True, eq=False, repr=False)
class Array(Composite, Generic[E]):
    """A strided array, or a view of one. An index that is outside its axis is out of bounds."""

    PARTS = ("buffer", "fixed")
    buffer: Buffer[Any]
    extents: tuple[int, ...]
    """The whole array's extents, `DYNAMIC` for an argument, and then a record's number of units."""
    record: RecordLayout | None
    axes: tuple[int, ...]
    """Which of those axes this view has, in its order."""
    fixed: tuple[Value | None, ...]
    """Its position on each of the others."""

    @classmethod
    def whole(
        cls, buffer: Buffer[Any], shape: Sequence[int], record: RecordLayout | None
    ) -> Array[Any]:
        extents = tuple(shape) if record is None else (*shape, record.units)
        return Array(buffer, extents, record, tuple(range(len(shape))), (None,) * len(shape))

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(static(self._extent(axis)) for axis in self.axes)

    @property
    def size(self) -> int:
        first, *others = self.shape
        return prod(others, start=first)

    @property
    def dtype(self) -> Any:
        """The type of the elements: a cast, or a record's class."""
        return self.buffer.element if self.record is None else self.record.record.kind

    @property
    def T(self) -> Array[E]:
        return replace(self, axes=self.axes[::-1])

    def __repr__(self) -> str:
        return f"<array {self.buffer.name} of {self.ndim} axes>"

    def __getitem__(self, index: Any) -> Any:
        return self.select(index).read()

    def __setitem__(self, index: Any, value: Any) -> None:
        self.select(index).write(value)

    def __len__(self) -> int:
        raise refusal("Python's `len` cannot give a thread's value", "use `array.shape[0]`.")

    def __iter__(self) -> Iterator[Any]:
        if (length := self.extents[self.axes[0]]) == DYNAMIC:
            raise not_a_sequence()
        return (self[k] for k in range(length))

    def unpacked(self, count: int) -> tuple[Any, ...]:
        """The items, for `count` targets. For an argument, the launch checks that extent."""
        if self.extents[axis := self.axes[0]] != DYNAMIC:
            return tuple(self)
        shape = (*self.extents[:axis], count, *self.extents[axis + 1 :])
        _producer(kernel.StridedMetadataOp, typed_buffer(self.buffer), shape)
        return tuple(self[k] for k in range(count))

    def _refuse(self, *_: object) -> NoReturn:
        raise unsupported("testing or comparing a whole array", "index it, or loop over it.")

    __bool__ = __eq__ = __ne__ = _refuse

    def length(self) -> Value:
        return self._extent(self.axes[0])

    def geometry(self) -> kernel.Geometry:
        if self.buffer.is_argument:
            described = _producer(kernel.StridedMetadataOp, typed_buffer(self.buffer), self.extents)
            geometry: kernel.Geometry = described.geometry
            return geometry
        strides = [prod(self.extents[axis + 1 :]) for axis in range(len(self.extents))]
        extents, steps = ([literal(n, U32).typed() for n in ns] for ns in (self.extents, strides))
        return kernel.Geometry(literal(0, U32).typed(), extents, steps)

    def _extent(self, axis: int) -> Value:
        if (extent := self.extents[axis]) != DYNAMIC:
            return Value(extent, U32, Typing.LITERAL)
        return _untyped(self.geometry().extents[axis])

    def select(self, index: Any) -> Array[E]:
        """The view that an index names. One of no axes stands for an element."""
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) > self.ndim:
            raise refusal(
                f"`{self.buffer.name}` is indexed on {len(indices)} axes, and has {self.ndim} here",
                "give at most one index for each axis.",
            )
        fixed = list(self.fixed)
        for axis, part in zip(self.axes, indices, strict=False):
            if not isinstance(part, slice):
                fixed[axis] = position_in(partial(self._extent, axis), part)
            elif not part.start is part.stop is part.step is None:
                fix = "add the start to the index, or pass a sliced view to the launch."
                raise unsupported("a slice with bounds or a step", fix)
        axes = tuple(axis for axis in self.axes if fixed[axis] is None)
        return replace(self, axes=axes, fixed=tuple(fixed))

    def _position(self, unit: int | None = None) -> Value:
        indices = [index for index in self.fixed if index is not None]
        indices += [] if unit is None else [literal(unit, U32)]
        op = emit(kernel.LinearizeOp([index.typed() for index in indices], self.geometry()))
        return Value(emit(program.UntypedOp(op.result)).result, U32)

    def read(self) -> Any:
        if self.axes:
            return self
        if self.record is None:
            return self.buffer.load(self._position())
        return self.record.load(lambda unit: self.buffer.load(self._position(unit)))

    def write(self, value: Any) -> None:
        self._require_element("assigning to")
        if self.record is None:
            self.buffer.store(self._position(), value)
        else:
            self.record.store(value, lambda unit, x: self.buffer.store(self._position(unit), x))

    def position(self, index: Any) -> Value:
        """Where in the buffer a number is, for an atomic or an ordered access."""
        (element := self.select(index))._require_element("an atomic or ordered access to")
        if self.record is not None:
            fix = "pass the field as an array of its own."
            raise unsupported("an atomic or ordered access to a record", fix)
        return element._position()

    def _require_element(self, doing: str) -> None:
        if self.axes:
            what = f"{doing} a whole row of `{self.buffer.name}`"
            raise unsupported(what, "give an index on each axis, in a loop.")


class Array1D(Array[E]):
    """A strided array of one axis: `vyre.Array1D[vyre.f32]` annotates a kernel's argument."""

    RANK: ClassVar[int] = 1


class Array2D(Array[E]):
    """A strided array of two axes."""

    RANK: ClassVar[int] = 2


class Array3D(Array[E]):
    """A strided array of three axes."""

    RANK: ClassVar[int] = 3


class Array4D(Array[E]):
    """A strided array of four axes."""

    RANK: ClassVar[int] = 4


def element_of(memory: object, index: Any) -> tuple[Buffer[Any], Value]:
    """The buffer and the position of a number in a buffer or an array."""
    if not isinstance(memory, Array | Buffer):
        raise refusal(
            f"a buffer or an array is needed here, not {describe(memory)}",
            "pass the array itself, and an index as an argument of its own.",
        )
    return memory.buffer if isinstance(memory, Array) else memory, memory.position(index)


def declare_argument(name: str, element: object, rank: int) -> Array[Any]:
    """Declare an array argument. `element` is a data type or a `RecordLayout`."""
    record = element if isinstance(element, RecordLayout) else None
    buffer = declare_buffer(name, element if record is None else record.unit)
    array = Array.whole(buffer, [DYNAMIC] * rank, record)
    array.geometry()  # The op marks the buffer as strided, even if nothing indexes it.
    return array


def allocate(
    declare: Callable[[Cast, int], Buffer[Any]], access: Access, element: object, shape: Any
) -> Any:
    """A workgroup or a local array: flat, if its shape is a number and its elements are numbers."""
    what = f"a {'workgroup' if access is Access.WORKGROUP else 'local'} array"
    is_flat = not isinstance(shape, tuple | list)
    role = f"{'the length' if is_flat else 'an extent'} of {what}"
    extents = [
        constant_integer(n, role, range(1, 1 << 32)) for n in ([shape] if is_flat else shape)
    ]
    record = RecordLayout.of(element) if is_record(element) else None
    count = prod(extents) * (1 if record is None else record.units)
    if not 1 <= len(extents) <= MOST_AXES or count >> 32:
        message = f"{what} has the shape {tuple(extents)}"
        fix = f"give it one to {MOST_AXES} axes, and fewer than 2^32 elements."
        raise refusal(message, fix, "E-LIMIT")
    buffer = declare(data_type_of(element) if record is None else record.unit, count)
    if access is Access.PRIVATE:
        emit(program.ClearOp(buffer.name))
    return buffer if is_flat and record is None else Array.whole(buffer, extents, record)


def table(name: str, dtype: np.dtype[Any], shape: tuple[int, ...], contents: bytes) -> Any:
    """Read-only data, declared once however often it is used. On one axis it is flat."""
    emitter, element = current(), data_type_of(dtype)
    if (buffer := emitter.tables.get((dtype, contents))) is None:
        stored = np.frombuffer(contents, dtype).astype(element.type.stored_dtype)
        options = {"count": len(stored), "contents": stored.tobytes()}
        buffer = declare_buffer(name, element, Access.CONSTANT, **options)
        emitter.tables[dtype, contents] = buffer
    return Array.whole(buffer, shape, None) if len(shape) > 1 else buffer


class _OnlyIndex(Value):
    """The index in a launch of one axis: a number, which also unpacks as a tuple of one."""

    def __iter__(self) -> Iterator[Value]:
        yield self.untyped()


def index(axes: int = 1) -> Any:
    """The thread's index in the launch's `shape=`, in NumPy's order. The last axis is coalesced."""
    emitter = current()
    rank = constant_integer(axes, "the number of axes", range(1, MOST_INDEX_AXES + 1))
    if emitter.index_rank not in (0, rank):
        message = f"the kernel uses both `index({emitter.index_rank})` and `index({rank})`"
        raise refusal(message, "use one number of axes, that of the launch's shape.")
    emitter.index_rank = rank
    values = tuple(map(_untyped, _producer(kernel.IndexOp, rank, key=emitter.place()).results))
    return values if rank > 1 else _OnlyIndex(values[0].source, U32, Typing.UNTYPED, nominal=U32)
