"""The ops of `tensor` and `bufferization` that overwrite nothing, as ops on memrefs.

Their tensors have the types of memrefs already.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.ir import Attribute, Operation, SSAValue

from vyre.dialects.upstream.base import mixed, split
from vyre.dialects.upstream.linalg.named import rank_of
from vyre.dialects.upstream.linalg.ops import IndexOp
from vyre.dialects.upstream.memref import RankOp, ReshapeOp
from vyre.passes.upstream.base import Rule
from vyre.passes.upstream.builder import Builder, Index, Values
from vyre.passes.upstream.structured import copy, generic
from vyre.passes.upstream.to_kernel.memref import kept_axes, slice_of


def _subview(
    b: Builder, source: SSAValue, parts: Sequence[Sequence[int | SSAValue]], shape: Any
) -> SSAValue:
    """A slice, given by its offsets, sizes and steps, as a memref of a static shape."""
    type: Any = source.type
    outer = type.get_strides()
    is_static = None not in outer and all(isinstance(x, int) for x in (*parts[0], *parts[2]))
    offset = sum(x * y for x, y in zip(parts[0], outer, strict=True)) if is_static else None
    steps = [x * y if is_static else None for x, y in zip(parts[2], outer, strict=True)]
    kept = kept_axes(parts[1], shape)
    layout = StridedLayoutAttr([steps[k] for k in kept], offset)
    types = [MemRefType(type.element_type, shape, layout)]
    static, dynamic = zip(*map(split, parts), strict=True)
    properties = dict(
        zip(("static_offsets", "static_sizes", "static_strides"), static, strict=True)
    )
    op = memref.SubviewOp.build(
        operands=[source, *dynamic], result_types=types, properties=properties
    )
    return b.result(op)


def _place(b: Builder, source: Any, target: SSAValue, offsets: Sequence[Index]) -> None:
    """Copy a memref into a larger one."""
    parts = offsets, b.shape(source), [1] * len(offsets)
    plain = [[x if isinstance(x, int) else x.value for x in part] for part in parts]
    copy(b, source, _subview(b, target, plain, source.type.get_shape()))


def insert_slice(b: Builder, op: Any, target: SSAValue) -> None:
    copy(b, op.source, _subview(b, target, slice_of(op), op.source.type.get_shape()))


def clone(b: Builder, source: SSAValue, type: Attribute) -> SSAValue:
    copy(b, source, target := b.alloc(type, b.shape(source)))
    return target


def _alloc_result(b: Builder, op: Any, sizes: Values) -> SSAValue:
    """New memory for an op's result, given its dynamic extents."""
    type, rest = op.results[0].type, iter(b.indices(sizes))
    return b.alloc(type, [next(rest) if n == DYNAMIC_INDEX else n for n in type.get_shape()])


def _generate_into(b: Builder, op: Operation, target: SSAValue) -> None:
    def element(_: SSAValue) -> Values:
        loops = [b.result(IndexOp.of(k)) for k in range(rank_of(target))]
        return b.inline(op.regions[0].block, loops)

    generic(b, [], [target], element)


def _empty(b: Builder, op: Any) -> Values:
    if getattr(op, "copy", None) is not None:
        return [clone(b, op.copy, op.results[0].type)]
    return [_alloc_result(b, op, op.operands)]


def _splat(b: Builder, op: Any) -> Values:
    copy(b, op.operands[0], target := _alloc_result(b, op, op.operands[1:]))
    return [target]


def _generate(b: Builder, op: Any) -> Values:
    _generate_into(b, op, target := _alloc_result(b, op, op.operands))
    return [target]


def _from_elements(b: Builder, op: Any) -> Values:
    target: Any = _alloc_result(b, op, [])
    for value, at in zip(op.operands, np.ndindex(target.type.get_shape()), strict=True):
        b.store(value, target, at)
    return [target]


def _extract_slice(b: Builder, op: Any) -> Values:
    (type,) = op.result_types
    return [clone(b, _subview(b, op.operands[0], slice_of(op), type.get_shape()), type)]


def _pad(b: Builder, op: Any) -> Values:
    low, high = b.indices(mixed(op.static_low, op.low)), b.indices(mixed(op.static_high, op.high))
    shape = [sum(parts) for parts in zip(low, b.shape(op.source), high, strict=True)]
    _generate_into(b, op, target := b.alloc(op.results[0].type, shape))
    _place(b, op.source, target, low)
    return [target]


def _concat(b: Builder, op: Any) -> Values:
    axis, shapes = op.dim.value.data, [b.shape(operand) for operand in op.operands]
    starts = list(accumulate((shape[axis] for shape in shapes), initial=0))
    target = b.alloc(op.results[0].type, [*shapes[0][:axis], starts[-1], *shapes[0][axis + 1 :]])
    for operand, start in zip(op.operands, starts, strict=False):
        _place(b, operand, target, [start if k == axis else 0 for k in range(len(shapes[0]))])
    return [target]


def _renamed(kind: type[Operation]) -> Rule:
    def rename(b: Builder, op: Operation) -> Values:
        parts = {"operands": op.operands, "result_types": op.result_types}
        return b.insert(kind.create(properties=op.properties, **parts)).results  # type: ignore[arg-type]

    return rename


def _copy_across(b: Builder, op: Any) -> Values:
    """Convert between a tensor and a memref by copying, as the memref may be written later."""
    (source,), (type,) = op.operands, op.result_types
    target = clone(b, source, MemRefType(type.element_type, type.shape))
    return [target if target.type == type else b.result(memref.CastOp.get(target, type))]


def _materialize(b: Builder, op: Any) -> Values:
    source, target = op.operands
    if op.results:
        return [clone(b, source, target.type)]
    copy(b, source, target)
    return []


VIEW_RULES: dict[str, Rule] = {
    "tensor.cast": _renamed(memref.CastOp),
    "tensor.collapse_shape": _renamed(memref.CollapseShapeOp),
    "tensor.expand_shape": _renamed(memref.ExpandShapeOp),
    "tensor.reshape": _renamed(ReshapeOp),
}
RULES: dict[str, Rule] = {
    "tensor.dim": _renamed(memref.DimOp),
    "tensor.extract": _renamed(memref.LoadOp),
    **dict.fromkeys(("tensor.empty", "bufferization.alloc_tensor"), _empty),
    "bufferization.materialize_in_destination": _materialize,
    "tensor.splat": _splat,
    "tensor.generate": _generate,
    "tensor.from_elements": _from_elements,
    "tensor.extract_slice": _extract_slice,
    "tensor.pad": _pad,
    "tensor.concat": _concat,
    **{f"bufferization.{name}": _copy_across for name in ("to_tensor", "to_buffer", "clone")},
    "tensor.rank": _renamed(RankOp),
    "bufferization.dealloc_tensor": lambda b, op: [],
}
