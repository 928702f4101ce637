"""Recognising a `linalg.generic` that is a matrix product, or a batch of them."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import SSAValue

from vyre.dialects.kernel import producer
from vyre.dialects.scalars import TYPES, DataType
from vyre.dialects.tile.values import SUMS
from vyre.passes.upstream.structured import (
    element_type,
    maps_of,
    plain_dims,
    reductions_of,
    yielded,
)

TILE_SIZES = "vyre.tile_sizes"
"""The attribute of a contraction in a kernel, of which each workgroup computes one tile."""


class Contraction(NamedTuple):
    """`c[…, m, n] += a[…, m, k] * b[…, k, n]`, with the axes in any order, by loop number."""

    m: int
    n: int
    k: int
    batch: list[int]
    element: DataType
    """The element type of both inputs."""


def _operands_if(value: SSAValue, *names: str) -> set[SSAValue]:
    return set(op.operands) if (op := producer(value)) and op.name in names else set()


def _multiplies_and_adds(op: GenericOp) -> bool:
    left, right, *_, total = op.body.block.args
    terms = _operands_if(yielded(op)[0], "arith.addf", "arith.addi")
    if len(terms) != 2 or total not in terms:
        return False
    factors = _operands_if((terms - {total}).pop(), "arith.mulf", "arith.muli")
    sources = [_operands_if(x, "arith.extf", "arith.extsi") or {x} for x in factors]
    needed = 3 + len(factors.difference(op.body.block.args))
    return set().union(*sources) == {left, right} and len(op.body.block.ops) == needed


def contraction_of(op: GenericOp) -> Contraction | None:
    """The matrix product of an op's first two inputs, if `vyre.tile.dot` can compute it."""
    if len(op.inputs) < 2 or len(op.outputs) != 1 or not _multiplies_and_adds(op):
        return None
    first, second, summed = (TYPES.get(str(element_type(op.operands[k]))) for k in (0, 1, -1))
    if first is not second or first not in SUMS or SUMS[first] is not summed:
        return None
    maps = [maps_of(op)[k] for k in (0, 1, -1)]
    if any(len(set(plain_dims(map))) != len(map.results) for map in maps):
        return None
    left, right, out = map(plain_dims, maps)
    rows = [loop for loop in out if loop in left and loop not in right]
    columns = [loop for loop in out if loop in right and loop not in left]
    inner = set(range(len(op.iterator_types))) - set(out)
    is_product = inner == reductions_of(op) and len(inner) == 1 and inner <= {*left} & {*right}
    if not (is_product and rows and columns):
        return None
    m, n = rows[-1], columns[-1]
    return Contraction(m, n, inner.pop(), [loop for loop in out if loop not in (m, n)], first)
