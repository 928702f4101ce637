"""Reading and building `linalg.generic`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

from xdsl.dialects.builtin import AffineMapAttr, ShapedType, TensorType
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.dialects.linalg.ops import GenericOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from vyre.dialects.upstream.linalg.named import rank_of
from vyre.passes.upstream.builder import Builder, Index, Values


def element_type(value: SSAValue) -> Attribute:
    type: Any = value.type
    element: Attribute = type.element_type if isinstance(type, ShapedType) else type  # type: ignore[attr-defined]
    return element


def maps_of(op: GenericOp) -> list[AffineMap]:
    return [each.data for each in op.indexing_maps]


def reductions_of(op: GenericOp) -> set[int]:
    return {k for k, kind in enumerate(op.iterator_types) if kind.data != IteratorType.PARALLEL}


def yielded(op: Operation) -> Values:
    end = op.regions[0].block.last_op
    assert end is not None
    return end.operands


def plain_dims(map: AffineMap) -> list[int]:
    """The loops that are a whole subscript."""
    return [result.position for result in map.results if isinstance(result, AffineDimExpr)]


def is_permutation(map: AffineMap) -> bool:
    return len(map.results) == map.num_dims == len(set(plain_dims(map)))


def overwrites(op: GenericOp, operand: int) -> bool:
    """Whether an op writes every element of an output, and reads none."""
    return op.body.block.args[operand].first_use is None and is_permutation(maps_of(op)[operand])


def loop_extents(b: Builder, op: GenericOp) -> list[Index]:
    """The extent of each loop. A check at run time asserts that the operands agree on it."""
    found: dict[int, list[Index]] = {k: [] for k in range(len(op.iterator_types))}
    for operand, map in zip(op.operands, maps_of(op), strict=True):
        shape = b.shape(operand) if map.results else ()
        for extent, result in zip(shape, map.results, strict=True):
            if isinstance(result, AffineDimExpr):
                found[result.position].append(extent)
    extents = [min(given, key=lambda n: not isinstance(n, int)) for given in found.values()]
    for extent, given in zip(extents, found.values(), strict=True):
        for other in (n for n in given if n != extent):
            message = "the operands of a structured op differ in an extent"
            b.require(b.compare("eq", extent, other), message)
    return extents


def generic(
    b: Builder,
    inputs: Values,
    outputs: Values,
    body: Block | Callable[..., Values],
    maps: Sequence[AffineMap] = (),
    reductions: Collection[int] = (),
) -> GenericOp:
    """A `linalg.generic`. By default it is elementwise, and a number or rank 0 is broadcast."""
    operands, rank = [*inputs, *outputs], rank_of(outputs[0])
    maps = maps or [AffineMap.minor_identity(rank, rank_of(operand)) for operand in operands]
    if callable(body):
        with b.inside(block := Block(arg_types=map(element_type, operands))):
            b.insert(YieldOp(*body(*block.args)))
        body = block
    kinds = [IteratorType.PARALLEL, IteratorType.REDUCTION]
    iterators = [IteratorTypeAttr(kinds[k in reductions]) for k in range(maps[0].num_dims)]
    results = [output.type for output in outputs if isinstance(output.type, TensorType)]
    attributes = [AffineMapAttr(each) for each in maps]
    return b.insert(GenericOp(inputs, outputs, Region(body), attributes, iterators, results))


def copy(b: Builder, source: SSAValue, target: SSAValue) -> GenericOp:
    """Copy a memref to another, or fill it with a number."""
    return generic(b, [source], [target], lambda x, _: [x])


def inline_body(
    b: Builder,
    op: GenericOp,
    arguments: Values,
    loops: Callable[[], Sequence[Index]],
    without: Collection[Operation] = (),
) -> dict[SSAValue, SSAValue]:
    """Copy the body here, for these elements and this point. Gives each value's copy."""
    *ops, _ = op.body.block.ops
    copies: dict[SSAValue, SSAValue] = dict(zip(op.body.block.args, arguments, strict=False))
    for each in ops:
        if each.name == "linalg.index":
            dim: Any = each.properties["dim"]
            copies[each.results[0]] = b.value(loops()[dim.value.data])
        elif each not in without:
            b.copy([each], copies)
    return copies
