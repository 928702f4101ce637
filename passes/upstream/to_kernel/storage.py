"""The memory that a kernel declares: `memref.alloca`, workgroup memory, and constant globals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr
from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import Space, constant_value
from vyre.dialects.scalars import ELEMENTS, U32, Element
from vyre.dialects.upstream.builtin import patterns_of
from vyre.passes.upstream.aliasing import ATOMICS, views_of
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.symbols import lookup, name_of
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.descriptors import UNINITIALIZED, Descriptor, StaticLayout
from vyre.passes.upstream.to_kernel.types import element_for

_NVVM_SHARED = 3


def is_in_workgroup(type: Any) -> bool:
    space = type.memory_space
    if isinstance(space, IntegerAttr):
        return bool(space.value.data == _NVVM_SHARED)
    return "workgroup" in str(space).lower()


def element_to_hold(roots: Iterable[SSAValue]) -> Element:
    """The element of the buffer behind some memrefs: plain bits, if they mix types.

    Atomics take only integers, so the floats that they update are held as their bits too.
    """
    views: list[Any] = [view for root in roots for view in views_of(root)]
    users = {use.operation.name for view in views for use in view.uses}
    accessed: list[Any] = [
        view for view in views if any(use.operation.name != "memref.view" for use in view.uses)
    ]
    first, *others = {element_for(view.type.element_type) for view in accessed or views}
    if any(other.bits != first.bits for other in others):
        op = next(x.operation for v in views for x in v.uses if x.operation.name == "memref.view")
        cause = "gives one buffer elements of several sizes"
        raise unsupported(op, cause, "use a buffer for each.")
    return ELEMENTS[f"u{first.bits}"] if others or (first.is_float and users & ATOMICS) else first


def declare(b: Converter, memref: SSAValue, shape: Sequence[int], space: Space) -> SSAValue:
    """New memory in place of a memref. Private memory is cleared each time that it is declared."""
    type: Any = memref.type
    element = element_to_hold([memref])
    count = -(-prod(shape) * element_for(type.element_type).bits // element.bits)
    alloc = kernel.AllocOp(
        memref.name_hint or space.value,
        element,
        max(count, 1),
        space,
        uninitialized=UNINITIALIZED in getattr(memref.owner, "attributes", ()),
    )
    kernel.Builder.at_start(b.function).insert(alloc).location = b.location
    if space is Space.PRIVATE and b.point.block is not alloc.parent:
        b.insert(kernel.ClearOp(alloc.result))
    return Descriptor.contiguous(b, alloc.result, [b.constant(n) for n in shape]).pack(type)


class AllocConversion(OpConversion):
    OPS = ("memref.alloca", "memref.alloc")

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        (memref,), sizes = op.results, (constant_value(b.number(x).ssa) for x in op.operands)
        type: Any = memref.type
        shape: list[Any] = [next(sizes) if n == DYNAMIC_INDEX else n for n in type.get_shape()]
        if None in shape or StaticLayout.of(type).strides is not None:
            fix = "give it a static shape and no layout, or allocate on the host."
            raise unsupported(op, "in a kernel needs a constant size", fix)
        space = Space.WORKGROUP if is_in_workgroup(type) else Space.PRIVATE
        return [declare(b, memref, shape, space)]


@dataclass(frozen=True)
class DynamicSharedMemoryConversion(OpConversion):
    """A kernel is compiled for the size that its launch gives."""

    OPS = ("gpu.dynamic_shared_memory",)
    nbytes: int = 0

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        return [declare(b, op.results[0], [self.nbytes], Space.WORKGROUP)]


class ByteViewConversion(OpConversion):
    """`memref.view` of memory that `declare` has given the view's element."""

    OPS = ("memref.view",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        source, type = Descriptor.of(b, op.operands[0]), op.results[0].type
        size = element_for(type.element_type).bits // 8
        if kernel.layout_of(source.buffer).element.bits != 8 * size:
            raise unsupported(op, "of a kernel's argument", "take the view on the host.")
        shift, *sizes = (b.number(x).to(U32) for x in op.operands[1:])
        rest = iter(sizes)
        extents = [next(rest) if n == DYNAMIC_INDEX else b.constant(n) for n in type.get_shape()]
        view = Descriptor.contiguous(b, source.buffer, extents)
        return [view._replace(offset=(source.offset + shift) / size).pack(type)]


class GlobalConversion(OpConversion):
    """A constant becomes a table. A workgroup global has one `get_global`, after outlining."""

    OPS = ("memref.get_global",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        (memref,), symbol = op.results, lookup(op, op.properties["name"])
        shape = memref.type.get_shape()
        if is_in_workgroup(memref.type):
            return [declare(b, memref, shape, Space.WORKGROUP)]
        if symbol is None or "constant" not in symbol.properties:
            raise unsupported(op, "of a variable, in a kernel of vyre's", "pass it as an argument.")
        contents = np.resize(patterns_of(symbol.properties["initial_value"]), prod(shape) or 1)
        element = element_for(memref.type.element_type)
        table = kernel.TableOp(name_of(symbol), element, contents.tobytes())
        kernel.Builder.at_start(b.function).insert(table).location = op.location
        return [Descriptor.contiguous(b, table.result, [*map(b.constant, shape)]).pack(memref.type)]


PATTERNS = AllocConversion(), ByteViewConversion(), GlobalConversion()
