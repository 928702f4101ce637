"""A `gpu.func` to a `vyre.kernel.func`: its signature.

A number is one argument. A memref is its buffer, followed by each of its offset, extents and
strides that its type leaves dynamic:

    gpu.func @f(%a: memref<?x4xf32>)   →   func "f"(%a: buffer<f32, read>, %a_extent0: ui32)

The buffers of `vyre.kernel` never overlap, and its workgroup has a constant size. So a launch that
passes two views of one allocation, or computes its block size, runs a specialisation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from xdsl.dialects.builtin import IntAttr, MemRefType, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.attributes import Threads
from vyre.dialects.base import suggest_name
from vyre.dialects.interface import Interface
from vyre.dialects.kernel import Space, Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import U32
from vyre.dialects.syntax import Size, size_of
from vyre.dialects.upstream import inherent
from vyre.passes import edits
from vyre.passes.upstream.aliasing import is_written
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.symbols import parameter_names
from vyre.passes.upstream.to_kernel.base import Converter
from vyre.passes.upstream.to_kernel.descriptors import Descriptor, StaticLayout, contiguous_strides
from vyre.passes.upstream.to_kernel.storage import declare, element_to_hold
from vyre.passes.upstream.to_kernel.types import dtype_for, parts_of


class Specialization(NamedTuple):
    """What a launch knows of a kernel, beyond its types. Parameters go by their positions."""

    workgroup: Size
    shared_bytes: int = 0
    aliases: tuple[tuple[int, int], ...] = ()
    """Each memref that lies in the buffer of an earlier one, with that one."""
    shifted: tuple[int, ...] = ()
    """The memrefs whose offsets are not those of their types, as after a `memref.view`."""
    splats: tuple[tuple[int, int, int], ...] = ()
    """Each memref whose buffer is one number many times, with those bits and that count."""
    aligned_rows: tuple[int, ...] = ()
    whole_rows: tuple[int, ...] = ()
    """The memrefs with `Argument.aligned_rows`, and `whole_rows`, whose tiles load faster."""


class Slot(NamedTuple):
    """An argument of the converted kernel, as a part of one of the `gpu.func`."""

    parameter: int
    part: str
    """`value` or `element`; or of a memref, `buffer`, `offset`, `extent` or `stride`."""
    axis: int | None = None


def slots_of(types: Sequence[Attribute], specialization: Specialization) -> list[Slot]:
    slots, aliases = list[Slot](), dict(specialization.aliases)
    for k, type in enumerate(types):
        if not isinstance(type, MemRefType):
            elements = [Slot(k, "element", n) for n in range(len(parts_of(type)))]
            slots += elements if isinstance(type, VectorType) else [Slot(k, "value")]
            continue
        offset, extents, strides = StaticLayout.of(type)
        slots += [Slot(k, "buffer")] * (k not in aliases)
        slots += [Slot(k, "offset")] * (offset is None or k in specialization.shifted)
        for part, numbers in (("extent", extents), ("stride", strides or ())):
            slots += [Slot(k, part, axis) for axis, n in enumerate(numbers) if n is None]
    return slots


def _buffer_type(memrefs: Sequence[SSAValue], *, is_stored: bool) -> kernel.BufferType:
    space = Space.READ_WRITE if any(map(is_written, memrefs)) else Space.READ
    count = max(StaticLayout.of(memref.type).least_count for memref in memrefs) * is_stored
    return kernel.BufferType(kernel.Layout(element_to_hold(memrefs), space, count))


def _memref(
    b: Converter, type: Attribute, k: int, buffer: SSAValue, given: dict[Slot, SSAValue]
) -> SSAValue:
    def number(static: int | None, part: str, axis: int | None = None) -> Value:
        value = given.get(Slot(k, part, axis))
        return b.constant(static or 0) if value is None else b[value]

    static = StaticLayout.of(type)
    extents = [number(n, "extent", axis) for axis, n in enumerate(static.extents)]
    strides = [number(n, "stride", axis) for axis, n in enumerate(static.strides or ())]
    offset = number(static.offset, "offset")
    return Descriptor(buffer, offset, extents, strides or contiguous_strides(b, extents)).pack(type)


def convert_signature(op: Any, name: str, specialization: Specialization) -> kernel.FuncOp:
    """A kernel that has taken over the body of a `gpu.func`, with its ops not yet converted."""
    old, aliases = op.body.block, dict(specialization.aliases)
    parameters = old.args[: len(op.function_type.inputs)]
    for parameter in parameters:
        if not (isinstance(parameter.type, MemRefType) or parts_of(parameter.type)):
            raise unsupported(op, f"takes a {parameter.type}", "pass numbers and ranked memrefs.")

    body, names, records, given = Block(), parameter_names(parameters), [], dict[Slot, SSAValue]()
    for slot in slots_of([x.type for x in parameters], specialization):
        k, part, axis = slot
        label, type = names[k], parameters[k].type
        if part == "buffer":
            group = {j for j in range(len(parameters)) if aliases.get(j, j) == k}
            held: Attribute = _buffer_type(
                [parameters[j] for j in sorted(group)],
                is_stored=all(k != splat[0] for splat in specialization.splats),
            )
            records.append(
                replace(
                    kernel.default_argument(label, held),
                    dtype=dtype_for(type.element_type).name,
                    aligned_rows=group.issubset(specialization.aligned_rows),
                    whole_rows=group.issubset(specialization.whole_rows),
                )
            )
        else:
            held = (parts_of(type) or [U32])[0].type
            label += "" if part == "value" else f".{part}{'' if axis is None else axis}"
            records.append(kernel.default_argument(label, held))
        given[slot] = body.insert_arg(held, len(body.args))
        suggest_name(given[slot], label)

    interface = Interface(
        name,
        specialization.workgroup,
        tuple(records),
        threads=Threads.ROUNDED,
        infers_grid=False,
        most_workgroups=_known_grid(op),
    )
    function = kernel.FuncOp(interface, body, subnormals=True).at(op.location)
    b = Converter(InsertPoint.at_end(body), op.location)
    in_workgroup = getattr(inherent(op, "workgroup_attributions"), "value", IntAttr(0)).data
    for k, argument in enumerate(old.args):
        if k >= len(parameters):
            space = Space.WORKGROUP if k < len(parameters) + in_workgroup else Space.PRIVATE
            value = declare(b, argument, argument.type.get_shape(), space)
        elif isinstance(argument.type, MemRefType):
            value = _memref(b, argument.type, k, given[Slot(aliases.get(k, k), "buffer")], given)
        else:
            parts = [b[x] for slot, x in given.items() if slot.parameter == k]
            value = b.join(parts, argument.type)
        argument.replace_all_uses_with(value)
    body.add_ops([old.detach_op(inner) for inner in list(old.ops)[:-1]])
    b.insert(kernel.ReturnOp())
    return function


def fold_splats(
    function: kernel.FuncOp, types: Sequence[Attribute], specialization: Specialization
) -> None:
    """Replace each load from a buffer that is one number by that number."""
    arguments = dict(zip(slots_of(types, specialization), function.body.args, strict=True))
    for k, bits, count in specialization.splats:
        for use in list(arguments[Slot(k, "buffer")].uses):
            load = cast("kernel.LoadOp", use.operation)
            b, element = kernel.Builder.before(load), load.layout.element
            number = np.array(bits, f"u{element.bits // 8}").view(element.dtype).item()
            is_inside = b[load.index] < count
            edits.replace(load, select(is_inside, b.constant(number, element.scalar), 0))


def _known_grid(op: Operation) -> Size | None:
    known: Any = inherent(op, "known_grid_size")
    return size_of([max(n, 1) for n in known.get_values()]) if known else None
