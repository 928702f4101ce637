"""Tensors to memrefs, for what front ends print.

Every tensor becomes a contiguous memref that nothing writes to once it is complete. An op with a
destination therefore writes to a copy of it, unless the destination is new memory that no other op
uses, or its elements are all overwritten anyway:

    %e = tensor.empty()                         %e = memref.alloc()
    %z = linalg.fill ins(%c) outs(%e)     →     linalg.fill ins(%c) outs(%e)
    %r = linalg.matmul ins(…) outs(%z)          linalg.matmul ins(…) outs(%e)

Slices are copies too. That is simple, and `vyre-fuse-elementwise` removes most of the cost.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FunctionType,
    MemRefType,
    ModuleOp,
    StridedLayoutAttr,
    StringAttr,
    SymbolRefAttr,
    TensorType,
    UnitAttr,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from vyre.dialects.kernel import producer
from vyre.dialects.upstream.base import mixed, split
from vyre.dialects.upstream.linalg.named import rank_of
from vyre.dialects.upstream.linalg.ops import IndexOp
from vyre.dialects.upstream.memref import ReshapeOp
from vyre.passes.upstream.base import Rule, Rules
from vyre.passes.upstream.builder import Builder, Index, Values
from vyre.passes.upstream.generalize import expand_softmax
from vyre.passes.upstream.structured import (
    copy,
    element_type,
    generic,
    maps_of,
    overwrites,
    reductions_of,
)
from vyre.passes.upstream.symbols import fresh_name
from vyre.passes.upstream.to_kernel.memref import kept_axes, slice_of

_SHAPE_USERS = ("tensor.dim", "memref.dim")


def is_tensor(type: Attribute) -> bool:
    return isinstance(type, TensorType | UnrankedTensorType)


def _as_memref(type: Attribute) -> Attribute:
    if isinstance(type, UnrankedTensorType):
        return UnrankedMemRefType.from_type(type.element_type)
    return MemRefType(type.element_type, type.shape) if isinstance(type, TensorType) else type


def _retype(module: ModuleOp) -> tuple[set[Operation], set[SSAValue]]:
    """Give every tensor a memref's type. Gives the ops that made one, and the unshared tensors."""
    makers, unshared = set[Operation](), set[SSAValue]()
    for op in list(module.walk()):
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        for value in (*op.results, *arguments):
            if is_tensor(value.type):
                users = [x.operation for x in value.uses if x.operation.name not in _SHAPE_USERS]
                value = Rewriter.replace_value_with_new_type(value, _as_memref(value.type))
                if value.owner is op:
                    makers.add(op)
                    if len(users) == 1 and users[0].parent is op.parent:
                        unshared.add(value)
        if isinstance(type := op.properties.get("function_type"), FunctionType):
            sides = ([_as_memref(x) for x in side] for side in (type.inputs, type.outputs))
            op.properties["function_type"] = FunctionType.from_lists(*sides)
    return makers, unshared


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
    result = MemRefType(
        type.element_type, shape, StridedLayoutAttr([steps[k] for k in kept], offset)
    )
    static, dynamic = zip(*map(split, parts), strict=True)
    properties = dict(
        zip(("static_offsets", "static_sizes", "static_strides"), static, strict=True)
    )
    return b.result(
        memref.SubviewOp.build(
            operands=[source, *dynamic], result_types=[result], properties=properties
        )
    )


def _place(b: Builder, source: Any, target: SSAValue, offsets: Sequence[Index]) -> None:
    """Copy a memref into a larger one."""
    parts = offsets, b.shape(source), [1] * len(offsets)
    plain = [[x if isinstance(x, int) else x.value for x in part] for part in parts]
    copy(b, source, _subview(b, target, plain, source.type.get_shape()))


def _clone(b: Builder, source: SSAValue, type: Attribute) -> SSAValue:
    copy(b, source, target := b.alloc(type, b.shape(source)))
    return target


def _sized(b: Builder, op: Any, sizes: Values) -> SSAValue:
    """New memory for the result, whose dynamic extents these are."""
    type, rest = op.results[0].type, iter(b.indices(sizes))
    return b.alloc(type, [next(rest) if n == DYNAMIC_INDEX else n for n in type.get_shape()])


def _generate_into(b: Builder, op: Operation, target: SSAValue) -> None:
    def element(_: SSAValue) -> Values:
        loops = [b.result(IndexOp.of(k)) for k in range(rank_of(target))]
        return b.inline(op.regions[0].block, loops)

    generic(b, [], [target], element)


class _Bufferizer:
    """The rules. Each op's tensors have the types of memrefs already."""

    def __init__(self, module: ModuleOp) -> None:
        self.makers, self.unshared = _retype(module)
        self.own: set[SSAValue] = set()
        """The memory that the one op which is still to use it may write to."""

    def rule(self, rule: Rule) -> Rule:
        def apply(b: Builder, op: Operation) -> Values | None:
            results = rule(b, op)
            for old, new in zip(op.results, results or (), strict=False):
                is_new = (source := producer(new)) is not None and source.name == "memref.alloc"
                self.own.discard(new)
                if is_new and old in self.unshared and op.name not in _VIEWS:
                    self.own.add(new)
            return results

        return apply

    def writable(self, b: Builder, tensor: SSAValue, *, is_read: bool = True) -> SSAValue:
        if tensor in self.own:
            return tensor
        if is_read:
            return _clone(b, tensor, tensor.type)
        return b.alloc(tensor.type, b.shape(tensor))

    def generic(self, b: Builder, op: Any) -> Values | None:
        if not op.results:
            return None
        first = len(op.inputs)
        outputs = [
            self.writable(b, x, is_read=not overwrites(op, k))
            for k, x in enumerate(op.outputs, first)
        ]
        generic(b, op.inputs, outputs, op.body.detach_block(0), maps_of(op), reductions_of(op))
        return outputs

    def softmax(self, b: Builder, op: Any) -> Values:
        target = self.writable(b, op.operands[1], is_read=False)
        expand_softmax(b, op.operands[0], target, op.dimension.value.data)
        return [target] * len(op.results)

    def insert(self, b: Builder, op: Any) -> Values:
        value, tensor, *indices = op.operands
        b.store(value, target := self.writable(b, tensor), b.indices(indices))
        return [target]

    def insert_slice(self, b: Builder, op: Any) -> Values:
        source, target = op.operands[0], self.writable(b, op.operands[1])
        copy(b, source, _subview(b, target, slice_of(op), source.type.get_shape()))
        return [target]

    def transfer_write(self, b: Builder, op: Any) -> Values | None:
        if not op.results:
            return None
        operands = [op.operands[0], target := self.writable(b, op.operands[1]), *op.operands[2:]]
        b.insert(op.create(operands=operands, properties=op.properties))
        return [target]

    def elementwise(self, b: Builder, op: Any) -> Values | None:
        """An op of `arith` or `math` on tensors."""
        if op not in self.makers or (op.name == "arith.select" and not rank_of(op.operands[0])):
            return None
        outputs = [b.alloc(type, b.shape(op.operands[-1])) for type in op.result_types]

        def body(*elements: SSAValue) -> Values:
            operands, types = elements[: len(op.operands)], [*map(element_type, outputs)]
            scalar = op.create(
                operands=operands,
                result_types=types,
                properties=op.properties,
                attributes=op.attributes,
            )
            return b.insert(scalar).results  # type: ignore[no-any-return]

        generic(b, op.operands, outputs, body)
        return outputs

    def constant(self, b: Builder, op: Any) -> Values | None:
        if op not in self.makers:
            return None
        module: Any = op.get_toplevel_object()
        (type,), name = op.result_types, StringAttr(fresh_name(module, "constant"))
        Builder(InsertPoint.at_start(module.body.block), op.location).insert(
            memref.GlobalOp.get(name, type, op.value, constant=UnitAttr())
        )
        return [b.result(memref.GetGlobalOp(SymbolRefAttr(name), type))]


def _empty(b: Builder, op: Any) -> Values:
    if getattr(op, "copy", None) is not None:
        return [_clone(b, op.copy, op.results[0].type)]
    return [_sized(b, op, op.operands)]


def _splat(b: Builder, op: Any) -> Values:
    copy(b, op.operands[0], target := _sized(b, op, op.operands[1:]))
    return [target]


def _generate(b: Builder, op: Any) -> Values:
    _generate_into(b, op, target := _sized(b, op, op.operands))
    return [target]


def _from_elements(b: Builder, op: Any) -> Values:
    target: Any = _sized(b, op, [])
    for value, at in zip(op.operands, np.ndindex(target.type.get_shape()), strict=True):
        b.store(value, target, at)
    return [target]


def _extract_slice(b: Builder, op: Any) -> Values:
    (type,) = op.result_types
    return [_clone(b, _subview(b, op.operands[0], slice_of(op), type.get_shape()), type)]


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


def _across(b: Builder, op: Any) -> Values:
    """Between a tensor and a memref, which may be written later: a copy."""
    (source,), (type,) = op.operands, op.result_types
    target = _clone(b, source, MemRefType(type.element_type, type.shape))
    return [target if target.type == type else b.result(memref.CastOp.get(target, type))]


def _materialize(b: Builder, op: Any) -> Values:
    if not op.results:
        copy(b, *op.operands)
    return op.operands[: len(op.results)]  # type: ignore[no-any-return]


_VIEWS: dict[str, Rule] = {
    "tensor.cast": _renamed(memref.CastOp),
    "tensor.collapse_shape": _renamed(memref.CollapseShapeOp),
    "tensor.expand_shape": _renamed(memref.ExpandShapeOp),
    "tensor.reshape": _renamed(ReshapeOp),
    "bufferization.materialize_in_destination": _materialize,
}
RULES: dict[str, Rule] = {
    **_VIEWS,
    "tensor.dim": _renamed(memref.DimOp),
    "tensor.extract": _renamed(memref.LoadOp),
    **dict.fromkeys(("tensor.empty", "bufferization.alloc_tensor"), _empty),
    "tensor.splat": _splat,
    "tensor.generate": _generate,
    "tensor.from_elements": _from_elements,
    "tensor.extract_slice": _extract_slice,
    "tensor.pad": _pad,
    "tensor.concat": _concat,
    **{f"bufferization.{name}": _across for name in ("to_tensor", "to_buffer", "clone")},
}
WITH_DESTINATION = {
    "linalg.generic": _Bufferizer.generic,
    "linalg.softmax": _Bufferizer.softmax,
    "tensor.insert": _Bufferizer.insert,
    "tensor.insert_slice": _Bufferizer.insert_slice,
    "vector.transfer_write": _Bufferizer.transfer_write,
}


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Turn tensors into memrefs. Named ops of `linalg` have to be generalised first."""

    name = "vyre-bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        state = _Bufferizer(op)
        scalar = {each.name for each in state.makers if each.name.startswith(("arith.", "math."))}
        rules: dict[str, Rule] = {
            **dict.fromkeys(scalar, state.elementwise),
            "arith.constant": state.constant,
            **{name: partial(rule, state) for name, rule in WITH_DESTINATION.items()},
        }
        Rules({name: state.rule(rule) for name, rule in (rules | RULES).items()}).apply(op)
