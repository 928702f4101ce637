"""Lowering strided arrays to flat accesses, whose masks keep each index within its axis.

    %k = linearize [%i, %j] in [%n, %m] by [%s, %t] from %o
    %x = load %a[%k]        →       %x = load in_bounds %a[%o + %i * %s + %j * %t]
                                             if %i < %n and %j < %m

Offsets, extents and strides become arguments. The pass's options state what one launch has shown
of them, and the launcher picks a variant that was compiled for its arrays.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import BlockArgument, SSAValue

from vyre.common.errors import CompileError, InputError
from vyre.dialects import kernel, tile
from vyre.dialects.attributes import IdKind, Threads
from vyre.dialects.base import InvalidIRError, place_of
from vyre.dialects.interface import (
    CALLER_BUFFERS,
    DYNAMIC,
    Argument,
    Role,
    geometry_name,
    shape_text,
)
from vyre.dialects.kernel.arrays import OUTSIDE
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, U32
from vyre.dialects.syntax import size_of
from vyre.passes import edits
from vyre.passes.arrays.elementwise import collapse, elementwise_uses
from vyre.passes.base import KernelPass, walk

VECTOR_WIDTH = 4


def _argument(function: kernel.FuncOp, role: Role, of: str = "", axis: int = 0) -> BlockArgument:
    """The argument for an offset, extent or stride. A new one follows the given arguments."""
    interface, name = function.interface, geometry_name(role, of, axis)
    names = [argument.name for argument in interface.arguments]
    if name in names:
        return function.body.args[names.index(name)]
    arguments, at = list(interface.arguments), len(interface.given_arguments)
    arguments.insert(at, Argument(name, role, of=of, axis=axis))
    function.update(arguments=tuple(arguments))
    value = function.body.insert_arg(U32.type, at)
    value.name_hint = role
    return value


def _declare(function: kernel.FuncOp, op: kernel.StridedMetadataOp) -> None:
    buffer = op.buffer
    if buffer.owner is not function.body or function.argument_of(buffer).role not in CALLER_BUFFERS:
        raise InvalidIRError(op, "its operand is a buffer that the caller passes")
    argument = function.argument_of(buffer)
    known = op.shape if argument.shape is None else argument.shape
    shape = tuple(map(max, known, op.shape))  # A static extent prevails over `DYNAMIC`.
    pairs = zip((*known, *op.shape), shape * 2, strict=False)
    if len(known) != len(op.shape) or any(extent not in (DYNAMIC, n) for extent, n in pairs):
        raise CompileError(
            f"`{argument.name}` has the shape {shape_text(op.shape)} here, and"
            f" {shape_text(known)} elsewhere",
            code="E-TYPE",
            fix="give it one shape.",
            place=place_of(op),
        )
    function.describe(cast(BlockArgument, buffer), shape=shape)


def _lower_index(function: kernel.FuncOp, op: kernel.IndexOp) -> None:
    b, rank = kernel.Builder.before(op), len(op.results)
    ids = [b.id(IdKind.GLOBAL, axis) for axis in reversed(range(min(rank, 3)))]
    if rank > len(ids):
        second = b[_argument(function, Role.SHAPE, axis=1)]
        ids[:1] = ids[0] / second, ids[0].apply("rem", second)
    edits.replace(op, *ids)


def _parsed(fact: str) -> tuple[str, int]:
    name, _, number = fact.rpartition("=")
    if not number.isdecimal():
        fix = 'write it as `"a:stride1=1"`.'
        raise InputError(f"`{fact}` gives no number to an argument", code="E-OPTION", fix=fix)
    return name, int(number)


def _lies_in(op: kernel.LinearizeOp, buffer: SSAValue) -> bool:
    """Whether every element of the array is known to be one of the buffer's."""
    if (source := op.metadata) is not None:
        return source.buffer is buffer
    offset, extents, strides = op.geometry
    numbers = [kernel.constant_bits(x) for x in (offset, *extents, *strides)]
    if None in numbers:
        return False
    first, *rest = cast("list[int]", numbers)
    last = first + sum((n - 1) * step for n, step in zip(rest, rest[len(extents) :], strict=False))
    return last < kernel.layout_of(buffer).count


@dataclass(frozen=True)
class LowerArraysPass(KernelPass):
    """Turn the indices of arrays into flat ones, and their geometry into arguments."""

    name = "vyre-lower-arrays"
    known: tuple[str, ...] = ()
    """The offsets and strides that are constants, as in `"a:stride1=1"`."""
    aligned: tuple[str, ...] = ()
    """The strides that are multiples of 4, so that every row is aligned for vector accesses."""
    alike: tuple[str, ...] = ()
    """The arrays that have the geometry of another, as in `"new=old"`."""
    aligned_rows: tuple[str, ...] = ()
    whole_rows: tuple[str, ...] = ()
    """The arrays of which these fields of `Argument` hold, so that tiles can be copied quickly."""
    collapse: bool = False
    """Whether an elementwise kernel's arrays are contiguous, and have the launch's shape."""
    workgroup: tuple[int, ...] = ()
    """A workgroup that fits the launch's shape, for a kernel that uses only global ids."""
    keep_axes: bool = False
    """Leave each `linearize`, from which the sanitizer learns an access's index on each axis."""

    def run(self, function: kernel.FuncOp) -> None:
        kinds = kernel.StridedMetadataOp, kernel.LinearizeOp, kernel.IndexOp
        if not (ops := [op for op in walk(function.body) if type(op) in kinds]):
            return
        described = [op for op in ops if type(op) is kernel.StridedMetadataOp]
        for op in described:
            _declare(function, op)
            for use in op.results[0].uses:
                box = use.operation.box if isinstance(use.operation, tile.BoxOp) else None
                if box and box.buffer is op.buffer and box.geometry == op.geometry:
                    use.operation.properties["in_bounds"] = UnitAttr()
        self._shape_grid(function, [op for op in ops if type(op) is kernel.IndexOp])
        for each in ops:
            if type(each) is kernel.LinearizeOp and each.parent and not self.keep_axes:
                _lower_linearize(each)
        for op in described:
            self._lower_metadata(function, op)

    def _shape_grid(self, function: kernel.FuncOp, indices: list[kernel.IndexOp]) -> None:
        for op in indices:
            if function.interface.index_rank not in (0, len(op.results)):
                raise InvalidIRError(op, "the kernel has an index of another number of axes too")
            function.update(index_rank=len(op.results))
        if function.interface.index_rank > 1:
            uses = elementwise_uses(function)
            for array in uses.values():
                function.describe(cast(BlockArgument, array), is_elementwise=True)
            if uses and self.collapse:
                collapse(function, uses)
                return
            ids = (op.kind.data for op in walk(function.body) if type(op) is kernel.IdOp)
            is_free = function.interface.threads is Threads.EXACT and set(ids) <= {IdKind.GLOBAL}
            if self.workgroup and is_free:
                function.update(workgroup=size_of(self.workgroup))
        for op in indices:
            _lower_index(function, op)

    def _lower_metadata(self, function: kernel.FuncOp, op: kernel.StridedMetadataOp) -> None:
        b, own = kernel.Builder.before(op), function.argument_of(op.buffer).name
        constants = dict(map(_parsed, self.known))
        shape = function.argument_of(op.buffer).shape or ()
        for field in ("aligned_rows", "whole_rows"):
            if own in getattr(self, field):
                function.describe(cast(BlockArgument, op.buffer), **{field: True})
        array = dict(fact.partition("=")[::2] for fact in self.alike).get(own, own)

        def number(role: Role, axis: int = 0, declared: int = DYNAMIC) -> SSAValue:
            value, name = _argument(function, role, array, axis), geometry_name(role, array, axis)
            if name in self.aligned:
                function.describe(value, multiple_of=VECTOR_WIDTH)
            known = constants.get(name, declared)
            return value if known == DYNAMIC else b.ssa(known)

        offset = number(Role.OFFSET)
        extents = [number(Role.EXTENT, axis, extent) for axis, extent in enumerate(shape)]
        edits.replace(op, offset, *extents, *(number(Role.STRIDE, k) for k in range(len(extents))))


def _lower_linearize(op: kernel.LinearizeOp) -> None:
    b, (offset, extents, strides) = kernel.Builder.before(op), op.geometry
    accesses = [use.operation for use in op.result.uses if use.index == 1]
    accesses = [
        x for x in accesses if isinstance(x, kernel.AccessOp) and not isinstance(x, kernel.VectorOp)
    ]
    flat = b[offset]
    for index, stride in zip(op.indices, strides, strict=True):
        flat += b[index] * b[stride]
    tests = [b[index] < b[extent] for index, extent in zip(op.indices, extents, strict=True)]
    inside = reduce(and_, tests) if tests else b.constant(True, BOOL)
    for access in cast("list[kernel.AccessOp]", accesses):
        if _lies_in(op, access.buffer):
            access.in_bounds = UnitAttr()
        access.operands[1] = flat.ssa
        mask = edits.masked(access, kernel.Builder.before(access)[inside.ssa])
        edits.set_mask(access, mask.ssa)
    if op.result.first_use is None:
        edits.erase(op)
    else:
        edits.replace(op, select(inside, flat, OUTSIDE))
