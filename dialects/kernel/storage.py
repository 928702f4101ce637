"""The buffers that a kernel declares for itself: workgroup arrays, private arrays and tables.

    %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<f32, workgroup, 256>
    %stack = vyre.kernel.alloc "stack" : !vyre.kernel.buffer<ui32, private, 64>
    %steps = vyre.kernel.table "steps" "0x0100FFFF" : !vyre.kernel.buffer<si16, read, 2>

Each stands directly in the body of a function, and has exactly the count of its type.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Set

import numpy as np
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, result_def, traits_def
from xdsl.traits import EffectInstance, MemoryEffect, MemoryEffectKind
from xdsl.utils.exceptions import VerifyException

from vyre.common.errors import CompileError
from vyre.dialects.attributes import ContentsAttr, TextAttr, flag
from vyre.dialects.base import VyreOp, place_of
from vyre.dialects.kernel.memory import WholeBufferOp
from vyre.dialects.kernel.traits import WRITE
from vyre.dialects.kernel.types import BufferType, Layout, Space, layout_of
from vyre.dialects.scalars import Array, Element

MOST_PRIVATE_BYTES = 511 << 10
"""The most private memory that any target gives a thread: CUDA's 512 KiB, less room for spills."""


class AllocEffect(MemoryEffect):
    """An op that allocates its result, and so is dead if nothing uses that."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(MemoryEffectKind.ALLOC, op.results[0])}


class OverwriteEffect(MemoryEffect):
    """An op that writes to the buffer that is its first operand."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(WRITE, op.operands[0])}


class StorageOp(VyreOp, ABC):
    """An op that declares a buffer."""

    label = prop_def(TextAttr)
    result = result_def(BufferType)
    traits = traits_def(AllocEffect())

    @property
    def layout(self) -> Layout:
        return layout_of(self.result)


@irdl_op_definition
class AllocOp(StorageOp):
    """Memory of each workgroup, or private to each thread, which starts as zeros.

    `uninitialized` says that no zeros are needed: nothing is read before it is written. Private
    memory may be declared in a `device_func` too, and is then new in each call.
    """

    name = "vyre.kernel.alloc"
    uninitialized = opt_prop_def(UnitAttr)
    assembly_format = "$label (`uninitialized` $uninitialized^)? attr-dict `:` type($result)"

    def __init__(
        self,
        label: str,
        element: Element,
        count: int,
        space: Space = Space.WORKGROUP,
        *,
        uninitialized: bool = False,
    ) -> None:
        properties = {"label": TextAttr(label), "uninitialized": flag(uninitialized)}
        self._build((), [BufferType(Layout(element, space, count))], properties)

    def verify_(self) -> None:
        if self.layout.space.is_global or not self.layout.count:
            raise VerifyException("it makes workgroup or private memory of at least one element")


@irdl_op_definition
class TableOp(StorageOp):
    """A read-only buffer of constants, given as their little-endian bytes."""

    name = "vyre.kernel.table"
    contents = prop_def(ContentsAttr)
    assembly_format = "$label $contents attr-dict `:` type($result)"

    def __init__(self, label: str, element: Element, contents: bytes) -> None:
        layout = Layout(element, Space.READ, 8 * len(contents) // element.bits)
        properties = {"label": TextAttr(label), "contents": ContentsAttr(contents)}
        self._build((), [BufferType(layout)], properties)

    @property
    def elements(self) -> Array:
        return np.frombuffer(self.contents.data, self.layout.element.dtype)

    def bits_at(self, index: int) -> int:
        """The pattern of the value that a load gives."""
        scalar = self.layout.element.scalar
        return scalar.bits_of(self.elements[index : index + 1].astype(scalar.dtype))

    def verify_(self) -> None:
        if self.layout.space is not Space.READ or not self.layout.count:
            raise VerifyException("it makes a `read` buffer of at least one element")
        if (given := len(self.contents.data)) != self.layout.nbytes:
            raise VerifyException(f"its type takes {self.layout.nbytes} bytes, not {given}")


@irdl_op_definition
class ClearOp(WholeBufferOp):
    """Set every element of a private array to zero: `vyre.kernel.clear %a`."""

    name = "vyre.kernel.clear"
    traits = traits_def(OverwriteEffect())

    def verify_(self) -> None:
        if layout_of(self.buffer).space is not Space.PRIVATE:
            raise VerifyException("only private memory can be cleared")


def allocs_in(function: Operation, space: Space) -> list[AllocOp]:
    """A function's arrays in workgroup memory, or in private memory."""
    ops = function.regions[0].block.ops
    return [op for op in ops if type(op) is AllocOp and op.layout.space is space]


def bytes_in(function: Operation, space: Space) -> int:
    """The memory that a function takes for each workgroup, or for each thread."""
    return sum(op.layout.nbytes for op in allocs_in(function, space))


def check_private_bytes(function: Operation, limit: int, target: str) -> None:
    """Refuse a function whose private arrays pass a limit, at the place of the largest."""
    if (needed := bytes_in(function, Space.PRIVATE)) > limit:
        largest = max(allocs_in(function, Space.PRIVATE), key=lambda op: op.layout.nbytes)
        raise CompileError(
            f"with {largest.label.data!r}, a thread's local arrays take {needed:,} bytes, and the "
            f"limit of private memory on {target} is {limit:,}",
            code="E-LIMIT",
            fix="make the arrays smaller, or give each thread a part of a buffer.",
            place=place_of(largest),
        )
