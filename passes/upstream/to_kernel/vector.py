"""The plain ops of `vector`, unrolled: a vector is one value for each of its elements.

`vyre-vectorize` joins neighbouring accesses again, on targets that have vector loads and stores.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import and_
from typing import Any, ClassVar

import numpy as np
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, I64
from vyre.dialects.upstream.base import mixed, segments
from vyre.passes.upstream.combiners import named_combiner
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.to_kernel import arith, floats
from vyre.passes.upstream.to_kernel.base import Converter, Elementwise, OpConversion
from vyre.passes.upstream.to_kernel.descriptors import Access, Descriptor, StaticLayout


def _numbering(value: SSAValue) -> np.ndarray[Any, Any]:
    """The position of each element among a value's parts, in the value's shape."""
    shape = value.type.get_shape() if isinstance(value.type, VectorType) else ()
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def _broadcast(op: Any, source: Any) -> Any:
    return np.broadcast_to(source, _numbering(op.results[0]).shape)


def _shuffle(op: Any, *halves: Any) -> Any:
    return np.concatenate([np.atleast_1d(half) for half in halves])[[*op.mask.get_values()]]


class RearrangeConversion(OpConversion):
    """An op whose results are some of its operands' elements. NumPy rearranges their numbers."""

    RULES: ClassVar[dict[str, Any]] = {
        "vector.broadcast": _broadcast,
        "vector.splat": _broadcast,
        "vector.shuffle": _shuffle,
        "vector.shape_cast": lambda op, x: x,
        "vector.from_elements": lambda op, *xs: xs,
        "vector.transpose": lambda op, x: x.transpose(op.permutation.get_values()),
        "vector.interleave": lambda op, x, y: np.stack([x, y], -1),
        "vector.deinterleave": lambda op, x: [x[..., ::2], x[..., 1::2]],
    }
    OPS = tuple(RULES)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        parts, numberings = list[Value](), []
        for operand in op.operands:
            numberings.append(_numbering(operand) + len(parts))
            parts += b.parts(operand)
        orders = np.reshape(self.RULES[op.name](op, *numberings), (len(op.results), -1))
        return [
            b.join([parts[k] for k in order], type)
            for order, type in zip(orders, op.result_types, strict=True)
        ]


class PositionConversion(OpConversion):
    """`extract` and `insert`. A position that is not constant selects among all that it can be."""

    OPS = ("vector.extract", "vector.insert")

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        inserts = op.name == "vector.insert"
        whole = op.operands[inserts]
        position = mixed(op.static_position, b.all_parts(op.dynamic_position))
        parts, numbering = b.parts(whole), _numbering(whole)
        piece = b.parts(op.operands[0]) if inserts else []
        for at in np.ndindex(numbering.shape[: len(position)]):
            tests = [given == k for given, k in zip(position, at, strict=True)]
            if any(test is False for test in tests):
                continue
            dynamic: list[Any] = [test for test in tests if test is not True]
            is_here: Any = reduce(and_, dynamic) if dynamic else None
            for k, number in enumerate(np.ravel(numbering[at])):
                if inserts:
                    parts[number] = (
                        piece[k] if is_here is None else select(is_here, piece[k], parts[number])
                    )
                elif k == len(piece):
                    piece.append(parts[number])
                else:
                    piece[k] = select(is_here, parts[number], piece[k])
        return [b.join(parts if inserts else piece, op.results[0].type)]


class ReductionConversion(OpConversion):
    OPS = ("vector.reduction",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        (type,), parts = op.result_types, b.all_parts(op.operands[::-1])
        name = named_combiner(op.kind.data, type)
        return [b.join([reduce(lambda x, y: arith.combine(name, x, y, type), parts)], type)]


def _elements(
    b: Converter, op: Operation, vector: SSAValue, memref: SSAValue, indices: Sequence[SSAValue]
) -> Iterator[tuple[Access, list[Value]]]:
    """The access of each element of a vector, and its subscripts."""
    shape, start = _numbering(vector).shape, b.all_parts(indices)
    given: Any = op.properties.get("permutation_map")
    axes = (given.data if given else AffineMap.minor_identity(len(start), len(shape))).results
    for at in np.ndindex(shape):
        steps = {
            x.position: k for x, k in zip(axes, at, strict=True) if isinstance(x, AffineDimExpr)
        }
        subscripts = [x + steps[axis] if steps.get(axis) else x for axis, x in enumerate(start)]
        yield Access(b, op, memref, subscripts), subscripts


def _operands(op: Operation) -> tuple[Sequence[SSAValue], SSAValue | None]:
    """The operands without the padding, and the padding if the op is a `transfer_read`."""
    if "transfer" in op.name and segments(op)[-1]:
        raise unsupported(op, "with a mask", "lower it with `mlir-opt --convert-vector-to-scf`.")
    *others, last = op.operands
    return (others, last) if op.name == "vector.transfer_read" else (op.operands, None)


def _is_inside(b: Converter, subscripts: Sequence[Value], extents: Sequence[Value]) -> Value:
    tests = (x < n.to(I64) for x, n in zip(subscripts, extents, strict=True))
    return reduce(and_, tests, b.constant(True, BOOL))


class LoadConversion(OpConversion):
    OPS = ("vector.load", "vector.transfer_read")

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        ((memref, *indices), padding), parts = _operands(op), []
        extents = Descriptor.of(b, memref).extents
        for access, subscripts in _elements(b, op, op.results[0], memref, indices):
            parts.append(access.load())
            if padding is not None:
                parts[-1] = select(_is_inside(b, subscripts, extents), parts[-1], b.number(padding))
        return [b.join(parts, op.results[0].type)]


class StoreConversion(OpConversion):
    OPS = ("vector.store", "vector.transfer_write")

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        (vector, memref, *indices), _ = _operands(op)
        # A transfer stops at the end of its view, which `Access` ignores at a constant offset.
        needs_test = op.name == "vector.transfer_write" and StaticLayout.of(memref.type).offset
        extents = Descriptor.of(b, memref).extents if needs_test else None
        elements = _elements(b, op, vector, memref, indices)
        for x, (access, subscripts) in zip(b.parts(vector), elements, strict=True):
            if extents:
                b.if_(_is_inside(b, subscripts, extents), partial(access.store, x))
            else:
                access.store(x)
        return []


PATTERNS = (
    *(RearrangeConversion(), PositionConversion(), ReductionConversion()),
    *(LoadConversion(), StoreConversion(), Elementwise({"vector.fma": floats.fma})),
)
