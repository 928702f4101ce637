"""The descriptor of a memref, as in MLIR's lowering to LLVM, and the accesses through it.

A memref is a buffer of `vyre.kernel` with an offset, and an extent and a stride for each axis. All
are u32 and count elements. Those that its type states are constants, and fold away.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from operator import add
from typing import Any, NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from vyre.dialects import kernel
from vyre.dialects.kernel import Value, constant_bits, constant_value, operator_of
from vyre.dialects.kernel.arrays import OUTSIDE, Geometry
from vyre.dialects.operators import select
from vyre.dialects.scalars import I32, I64, U32, Scalar
from vyre.passes.upstream.to_kernel.base import Converter, cast_sources
from vyre.passes.upstream.to_kernel.types import element_for, from_stored, to_stored

UNINITIALIZED = "vyre.uninitialized"
"""The attribute of an allocation of which nothing is read before it is written."""
INSIDE = "vyre.inside"
"""The attribute of an access whose subscripts are known to lie within their axes."""


class StaticLayout(NamedTuple):
    """What a memref's type states. `None` is dynamic."""

    offset: int | None
    extents: Sequence[int | None]
    strides: Sequence[int | None] | None
    """Absent if the memref is contiguous, so that they follow from the extents."""

    @classmethod
    def of(cls, type: Any) -> StaticLayout:
        extents = [None if n == DYNAMIC_INDEX else n for n in type.get_shape()]
        if isinstance(type.layout, StridedLayoutAttr):
            return cls(type.layout.get_offset(), extents, type.layout.get_strides())
        return cls(0, extents, None)

    @property
    def least_count(self) -> int:
        """How many elements its buffer is sure to have."""
        extents: Any = self.extents
        return 0 if self.strides is not None or None in extents else int(prod(extents))


def has_strided_layout(type: MemRefType[Any]) -> bool:
    is_identity = getattr(type.layout, "data", None) == AffineMap.identity(type.get_num_dims())
    return is_identity or isinstance(type.layout, NoneAttr | StridedLayoutAttr)


def contiguous_strides(b: Converter, extents: Sequence[Value]) -> list[Value]:
    strides = [b.constant(1)]
    for extent in extents[:0:-1]:
        strides.insert(0, times(strides[0], extent))
    return strides[: len(extents)]


def times(x: Value, y: Value) -> Value:
    return y if constant_bits(x.ssa) == 1 else x if constant_bits(y.ssa) == 1 else x * y


class Descriptor(NamedTuple):
    buffer: SSAValue
    offset: Value
    extents: Sequence[Value]
    strides: Sequence[Value]

    @classmethod
    def contiguous(cls, b: Converter, buffer: SSAValue, extents: Sequence[Value]) -> Descriptor:
        return cls(buffer, b.constant(0), extents, contiguous_strides(b, extents))

    @classmethod
    def of(cls, b: Converter, memref: SSAValue) -> Descriptor:
        type: Any = memref.type
        rank, sources, static = type.get_num_dims(), cast_sources(memref), StaticLayout.of(type)
        if len(sources) == 1 and isinstance(sources[0].type, kernel.BufferType):
            # A kernel's own buffer, cast to a memref. A dynamic extent spans the whole buffer.
            fixed = prod(n for n in static.extents if n is not None)
            extents = [
                b.length(sources[0]) / fixed if n is None else b.constant(n) for n in static.extents
            ]
            return cls.contiguous(b, sources[0], extents)
        if len(sources) != 2 + 2 * rank:  # A host function's may be known only at run time.
            layout = kernel.Layout(element_for(type.element_type), kernel.Space.READ_WRITE)
            sources = b.cast([memref], [kernel.BufferType(layout), *[U32.type] * (1 + 2 * rank)])
        buffer, offset, *rest = sources
        return cls(buffer, b[offset], [b[x] for x in rest[:rank]], [b[x] for x in rest[rank:]])

    def pack(self, type: Attribute) -> SSAValue:
        numbers = (x.ssa for x in (self.offset, *self.extents, *self.strides))
        b: Any = self.offset.builder
        packed: SSAValue = b.cast([self.buffer, *numbers], [type])[0]
        return packed

    def flat(self, indices: Sequence[Value]) -> Value:
        """Where an element is in the buffer, modulo 2^32."""
        return self.position(indices, U32)

    def position(self, indices: Sequence[Value], scalar: Scalar) -> Value:
        """An element's position. Constants come last, so a stencil's accesses share the rest."""
        varying, fixed = [], self.offset.to(scalar)
        for index, stride in zip(indices, self.strides, strict=True):
            step = stride if scalar is U32 else stride.to(I32).to(scalar)
            rest, constant = _split_constant(index)
            varying.append(times(rest.to(scalar), step))
            fixed = fixed + step * constant if constant else fixed
        return reduce(add, [*varying, fixed])


def _split_constant(index: Value) -> tuple[Value, int]:
    """An index as the sum of a value and a constant."""
    name, operands = operator_of(index.ssa)
    if name in ("add", "sub") and isinstance(number := constant_value(operands[1]), int):
        rest, constant = _split_constant(index.builder[operands[0]])
        return rest, constant + (number if name == "add" else -number)
    return index, 0


def _word(index: Value) -> Value:
    """An index as a u32. One that does not fit is outside every axis."""
    return select((index >= 0) & (index <= OUTSIDE), index.to(U32), OUTSIDE)


class Access:
    """The element that an op loads, stores or updates.

    Out of bounds on any axis, a load gives zero and a store is dropped. A view at a constant offset
    is checked only against its whole buffer, since xDSL's stencils reach their halos through one.
    """

    def __init__(
        self, b: Converter, op: Operation, memref: SSAValue, indices: Sequence[Value]
    ) -> None:
        type: Any = memref.type
        view = Descriptor.of(b, memref)
        self.b, self.buffer, self.type = b, view.buffer, type.element_type
        self.element = kernel.layout_of(view.buffer).element
        if INSIDE in op.attributes:
            self.index = view.flat(indices)
        elif StaticLayout.of(type).offset:
            self.index = _word(view.position(indices, I64))
        else:
            extents, strides = ([x.ssa for x in part] for part in (view.extents, view.strides))
            geometry = Geometry(view.offset.ssa, extents, strides)
            self.index = b.value(kernel.LinearizeOp([_word(x).ssa for x in indices], geometry))

    def decode(self, stored: Value) -> Value:
        return from_stored(stored, self.type, self.element)

    def encode(self, x: Value) -> Value:
        return to_stored(x, self.type, self.element)

    def load(self) -> Value:
        return self.decode(self.b.load(self.buffer, self.index))

    def store(self, x: Value) -> None:
        self.b.store(self.buffer, self.index, self.encode(x))
