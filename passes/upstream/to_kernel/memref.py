"""`memref` to `vyre.kernel`: accesses, and views, which are arithmetic on a descriptor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Operation, SSAValue

from vyre.dialects.kernel import Value, constant_value
from vyre.dialects.operators import select
from vyre.dialects.scalars import I32, I64, U32
from vyre.dialects.upstream.base import INDEX, mixed, segments
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.descriptors import (
    Access,
    Descriptor,
    StaticLayout,
    contiguous_strides,
    times,
)


def _is_ranked(op: Operation) -> bool:
    return isinstance(op.operands[0].type, MemRefType)


class LoadConversion(OpConversion):
    OPS = ("memref.load",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        memref, *indices = op.operands
        return [b.join([Access(b, op, memref, b.all_parts(indices)).load()], op.results[0].type)]


class StoreConversion(OpConversion):
    OPS = ("memref.store",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        value, memref, *indices = op.operands
        Access(b, op, memref, b.all_parts(indices)).store(b.number(value))
        return []


class DimConversion(OpConversion):
    OPS = ("memref.dim", "memref.rank")

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        if not _is_ranked(op):
            return None
        extents = Descriptor.of(b, op.operands[0]).extents
        result = b.constant(len(extents))
        if op.name == "memref.dim":
            axis, result = b.number(op.operands[1]), b.constant(0)
            for k, extent in enumerate(extents):
                if (known := constant_value(axis.ssa)) in (None, k):
                    result = select(axis == k, extent, result) if known is None else extent
        return [b.join([result.to(I64)], INDEX)]


class MetadataConversion(OpConversion):
    OPS = ("memref.extract_strided_metadata",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        buffer, offset, extents, strides = Descriptor.of(b, op.operands[0])
        numbers = offset, *extents, *(stride.to(I32) for stride in strides)
        base = Descriptor.contiguous(b, buffer, []).pack(op.results[0].type)
        return [base, *(b.join([number.to(I64)], INDEX) for number in numbers)]


def _words(b: Converter, items: Sequence[int | SSAValue]) -> list[Value]:
    return [b.constant(x) if isinstance(x, int) else b.number(x).to(U32) for x in items]


def slice_of(op: Operation) -> list[list[int | SSAValue]]:
    """The offsets, sizes and strides of an op that has all three."""
    static = (op.properties[f"static_{name}"] for name in ("offsets", "sizes", "strides"))
    return list(map(mixed, static, segments(op)[-3:]))


def kept_axes(sizes: Sequence[int | SSAValue], shape: Sequence[int]) -> list[int]:
    """The axes of a slice that its result has. A rank-reducing one drops some of size 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        is_spare = len(sizes) - axis > len(shape) - len(kept)
        if not (size == 1 and is_spare and list(shape[len(kept) : len(kept) + 1]) != [1]):
            kept.append(axis)
    return kept


def _subview(b: Converter, op: Any, source: Descriptor) -> Descriptor:
    offsets, sizes, steps = slice_of(op)
    kept = kept_axes(sizes, op.results[0].type.get_shape())
    strides = list(map(times, source.strides, _words(b, steps)))
    extents, offset = _words(b, [sizes[k] for k in kept]), source.flat(_words(b, offsets))
    return Descriptor(source.buffer, offset, extents, [strides[k] for k in kept])


def _reinterpret_cast(b: Converter, op: Operation, source: Descriptor) -> Descriptor:
    (offset,), extents, strides = (_words(b, part) for part in slice_of(op))
    return Descriptor(source.buffer, offset, extents, strides)


def _groups_of(op: Any) -> list[list[int]]:
    return [[axis.value.data for axis in group] for group in op.properties["reassociation"]]


def _collapse_shape(b: Converter, op: Operation, source: Descriptor) -> Descriptor:
    extents, strides = [], []
    for group in _groups_of(op):
        extents.append(reduce(times, (source.extents[axis] for axis in group)))
        stride = source.strides[group[-1]]
        if StaticLayout.of(op.operands[0].type).strides:  # A unit axis may have any stride.
            for outer, inner in reversed(list(pairwise(group))):
                is_single = reduce(times, source.extents[inner : group[-1] + 1]) == 1
                stride = select(is_single, source.strides[outer], stride)
        strides.append(stride)
    return source._replace(extents=extents, strides=strides)


def _expand_shape(b: Converter, op: Operation, source: Descriptor) -> Descriptor:
    extents = _words(b, mixed(op.properties["static_output_shape"], op.operands[1:]))
    strides = [
        times(stride, source.strides[k])
        for k, group in enumerate(_groups_of(op))
        for stride in contiguous_strides(b, [extents[axis] for axis in group])
    ]
    return source._replace(extents=extents, strides=strides or contiguous_strides(b, extents))


def _transpose(b: Converter, op: Any, source: Descriptor) -> Descriptor:
    order = [result.position for result in op.properties["permutation"].data.results]
    extents, strides = ([part[k] for k in order] for part in (source.extents, source.strides))
    return source._replace(extents=extents, strides=strides)


def _reshape(b: Converter, op: Any, source: Descriptor) -> Descriptor:
    extents = [
        Access(b, op, op.operands[1], [b.constant(k, I64)]).load().to(U32)
        if n == DYNAMIC_INDEX
        else b.constant(n)
        for k, n in enumerate(op.results[0].type.get_shape())
    ]
    return source._replace(extents=extents, strides=contiguous_strides(b, extents))


_VIEWS: dict[str, Callable[[Converter, Any, Descriptor], Descriptor]] = {
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.collapse_shape": _collapse_shape,
    "memref.expand_shape": _expand_shape,
    "memref.transpose": _transpose,
    "memref.reshape": _reshape,
    **dict.fromkeys(
        ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment"),
        lambda b, op, source: source,
    ),
}


class ViewConversion(OpConversion):
    """An op that gives another descriptor of the same buffer."""

    OPS = tuple(_VIEWS)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        (type,) = op.result_types
        if not _is_ranked(op) or not isinstance(type, MemRefType):
            return None
        return [_VIEWS[op.name](b, op, Descriptor.of(b, op.operands[0])).pack(type)]


class DeallocConversion(OpConversion):
    """Memory is freed when nothing refers to it."""

    OPS = ("memref.dealloc",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        return []


PATTERNS = (
    *(LoadConversion(), StoreConversion(), DimConversion(), MetadataConversion()),
    *(ViewConversion(), DeallocConversion()),
)
