"""Fusing an elementwise `linalg.generic` into the next one that uses its output.

The consumer computes each element where it would have loaded it:

    t[i, j] = a[i, j] * b[j]        →       s[i] += exp(a[i, j] * b[j])
    s[i] += exp(t[i, j])

If `t` is a temporary that nothing else uses, it is gone. Otherwise the fused op writes it too,
which needs an elementwise consumer. No work is repeated: only a copy or a fill is fused into a
consumer that reads an element several times.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.passes import ModulePass

from vyre.dialects.kernel import producer
from vyre.dialects.upstream.linalg.ops import IndexOp
from vyre.passes.edits import erase
from vyre.passes.upstream.aliasing import (
    ALLOCS,
    SHAPE_USERS,
    accesses,
    is_memref,
    may_alias,
    root_of,
)
from vyre.passes.upstream.base import is_on_device
from vyre.passes.upstream.builder import Builder, Index, Values
from vyre.passes.upstream.structured import (
    generic,
    inline_body,
    is_permutation,
    maps_of,
    plain_dims,
    reductions_of,
    yielded,
)

_MOST_BUFFERS = 7
"""WebGPU promises a kernel eight, of which the launcher may need one."""
_MOST_OPS = 256
_FARTHEST = 64
"""How many ops ahead a consumer is looked for."""


class _Operand(NamedTuple):
    """An operand, with the element that an iteration of the consumer takes."""

    value: SSAValue
    map: AffineMap


def _operands(op: GenericOp, loops: AffineMap | None = None) -> list[_Operand]:
    maps = [map if loops is None else map.compose(loops) for map in maps_of(op)]
    return list(map(_Operand, op.operands, maps))


def _is_elementwise(op: GenericOp) -> bool:
    return not reductions_of(op) and all(map(is_permutation, maps_of(op)[len(op.inputs) :]))


def _has_effects(op: Operation) -> bool:
    """Whether an op or its regions may do what the memrefs among its operands do not show."""
    return any(inner.name in ("func.call", "gpu.launch_func", "gpu.barrier") for inner in op.walk())


def _depends(first: Operation, second: Operation) -> bool:
    """Whether two ops must keep their order."""
    if _has_effects(second):
        return True
    later = list(accesses(second))
    return any((x or y) and may_alias(a, b) for a, x in accesses(first) for b, y in later)


def _consumer_of(op: GenericOp) -> GenericOp | None:
    """The first op that depends on this one, if it is generic."""
    other: Operation | None = op
    for _ in range(_FARTHEST):
        if other is None or (other := other.next_op) is None:
            break
        if _depends(op, other):
            return other if isinstance(other, GenericOp) else None
    return None


def _is_temporary(memref: SSAValue, *users: Operation) -> bool:
    """Whether a memref is allocated in the block of these ops, and only they access it."""
    alloc = producer(memref)
    is_local = alloc is not None and alloc.name in ALLOCS and alloc.parent is users[0].parent
    return is_local and all(
        x.operation in users or x.operation.name in SHAPE_USERS for x in memref.uses
    )


def _is_safe(
    first: GenericOp, second: GenericOp, of_first: list[_Operand], of_second: list[_Operand]
) -> bool:
    """Whether every dependence between the two ops lies within one iteration.

    Two parameters may be the same memory too. That is left to the check before the launch.
    """
    written = {*first.outputs, *second.outputs}
    for a, b in product(of_first, of_second):
        if a != b and written & {a.value, b.value} and is_memref(a.value) and is_memref(b.value):
            are_parameters = not any(producer(root_of(x.value)) for x in (a, b))
            is_same = root_of(a.value) is root_of(b.value)
            if is_same or (may_alias(a.value, b.value) and not are_parameters):
                return False
    inner = [x for op in (first, second) for each in op.body.ops for x in accesses(each)]
    return not any(is_store or may_alias(x, y) for x, is_store in inner for y in written)


def _fuse(first: GenericOp, second: GenericOp) -> GenericOp | None:
    """Replace a producer and its consumer by one op, if that is safe and repeats no work."""
    of_second, count = _operands(second), len(first.inputs)
    links = [(x, y) for x in _operands(first)[count:] for y in of_second if x.value is y.value]
    if not links or (inverse := links[0][0].map.inverse_permutation()) is None:
        return None
    loops = inverse.compose(links[0][1].map)
    of_first, second_outputs = _operands(first, loops), of_second[len(second.inputs) :]
    kept = [
        x
        for x in of_first[count:]
        if x not in second_outputs and not _is_temporary(x.value, first, second)
    ]
    is_in_place = any(x.value in second.outputs for x in of_first)
    is_once = is_permutation(loops)
    size = len(first.body.ops) - 1
    if (kept or is_in_place) and not (is_once and _is_elementwise(second)):
        return None
    if (size and not is_once) or size + len(second.body.ops) > _MOST_OPS:
        return None
    if not _is_safe(first, second, of_first, of_second):
        return None

    outputs = second_outputs + kept
    used = [
        x for x, argument in zip(of_first, first.body.block.args, strict=True) if argument.first_use
    ]
    read = used + [x for x in of_second if x not in of_first[count:]]
    # An input that is not read may still be all that gives a loop its extent.
    inputs = [x for x in dict.fromkeys(read + of_first[:count]) if x not in outputs]
    operands = inputs + outputs
    bounded = {k for operand in operands for k in plain_dims(operand.map)}
    buffers = {operand.value for operand in operands if is_memref(operand.value)}
    if len(bounded) < loops.num_dims or len(buffers) > _MOST_BUFFERS:
        return None

    b = Builder.before(second)
    # The fused op reads before it writes, so no other operand of the consumer may alias an output
    # of the producer.
    for written, other in product(first.outputs, dict.fromkeys(second.operands)):
        if written is not other and is_memref(other) and may_alias(written, other):
            b.require_distinct(written, other)

    def point() -> list[Index]:
        return b.indices([b.result(IndexOp.of(k)) for k in range(loops.num_dims)])

    def body(*arguments: SSAValue) -> Values:
        elements = dict(zip(operands, arguments, strict=True))
        for op, own, at in (
            (first, of_first, lambda: b.evaluate(loops, point())),
            (second, of_second, point),
        ):
            copies = inline_body(b, op, [elements.get(x, x.value) for x in own], at)
            results = (copies.get(value, value) for value in yielded(op))
            elements.update(zip(own[len(op.inputs) :], results, strict=True))
        return [elements[output] for output in outputs]

    values, maps = [x.value for x in operands], [x.map for x in operands]
    fused = generic(
        b, values[: len(inputs)], values[len(inputs) :], body, maps, reductions_of(second)
    )
    erase(first)
    erase(second)
    return fused


@dataclass(frozen=True)
class FuseElementwisePass(ModulePass):
    """Fuse each elementwise `linalg.generic` on memrefs into the next op that uses its output."""

    name = "vyre-fuse-elementwise"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        pending = [each for each in op.walk() if isinstance(each, GenericOp) and not each.results]
        while pending:  # from the last, so that the users of a shared value have become one
            first = pending.pop()
            is_producer = first.parent and _is_elementwise(first) and not _has_effects(first)
            second = _consumer_of(first) if is_producer and not is_on_device(first) else None
            if second and not _has_effects(second) and (fused := _fuse(first, second)):
                pending.append(fused)
