"""A `linalg.generic` on memrefs as a nest of loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any

from xdsl.dialects import memref, ub
from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, IntegerAttr, NoneAttr, UnitAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap

from vyre.dialects.kernel import producer
from vyre.passes.upstream.aliasing import is_memref
from vyre.passes.upstream.builder import Builder, Index, Values, memref_type
from vyre.passes.upstream.combiners import COMBINERS
from vyre.passes.upstream.mapping.nest import Combiner, Nest, Point
from vyre.passes.upstream.structured import (
    element_type,
    inline_body,
    maps_of,
    plain_dims,
    reductions_of,
    yielded,
)
from vyre.passes.upstream.to_kernel.descriptors import INSIDE

_ORDERINGS = {"arith.cmpi": range(2, 10), "arith.cmpf": (2, 3, 4, 5, 9, 10, 11, 12)}
"""The predicates that test an order, and not equality."""


def _combiner(op: GenericOp, operand: int) -> Combiner | None:
    """How an output accumulates, if that is by a known op, or by a minimum written as a select."""
    total, result = op.body.block.args[operand], yielded(op)[operand - len(op.inputs)]
    if (last := producer(result)) is None or not result.has_one_use():
        return None
    ops, pair = [last], set(last.operands[-2:])
    test: Any = producer(last.operands[0]) if last.name == "arith.select" else None
    if test and test.name in _ORDERINGS and set(test.operands) == pair:
        ops.insert(0, test)
        is_ordering = test.properties["predicate"].value.data in _ORDERINGS[test.name]
        if not is_ordering or not test.results[0].has_one_use():
            return None
    elif last.name not in COMBINERS:
        return None
    if len(pair) != 2 or total not in pair or any(x.operation not in ops for x in total.uses):
        return None
    return Combiner(ops, total, (pair - {total}).pop(), result)


def _injective_loops(subscript: AffineExpr, extents: Sequence[Index]) -> set[int]:
    """The loops of a subscript, if no two of their points give it the same value."""
    kinds = {each.kind for each in subscript.dfs() if isinstance(each, AffineBinaryOpExpr)}
    if kinds - {AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul}:
        return set()
    loops = subscript.used_dims()
    at = [subscript.eval([int(k == j) for j in range(len(extents))], []) for k in (-1, *loops)]
    steps = sorted((abs(value - at[0]), k) for value, k in zip(at[1:], loops, strict=True))
    for (step, k), (larger, _) in pairwise(steps):
        if not isinstance(extent := extents[k], int) or step * extent > larger:
            return set()
    return loops if not steps or steps[0][0] else set()


class LinalgNest(Nest):
    op: GenericOp

    def __init__(
        self, b: Builder, op: GenericOp, extents: list[Index], fills: Mapping[SSAValue, SSAValue]
    ) -> None:
        """`fills` gives the outputs that are known to be filled with one number."""
        self.b, self.op, self.first = b, op, len(op.inputs)
        self.operands, self.maps = list(op.operands), maps_of(op)
        self.fills = [fills.get(output) for output in op.operands]
        self.extents = extents
        serial = set(range(len(self.extents))) - self._independent_loops()
        serial = self._collapse(serial)
        order = [k for result in self.maps[self.first].results for k in sorted(result.used_dims())]
        self.outer = [k for k in dict.fromkeys(order) if k not in serial]
        self.inner = sorted(serial)
        self.parallel = [self.extents[k] for k in self.outer]
        self.reduction = [self.extents[k] for k in self.inner]
        outputs = range(self.first, len(self.operands))
        self.carried = [k for k in outputs if not self.maps[k].used_dims() & serial]
        combiners = [each for k in self.carried if (each := _combiner(op, k))]
        if serial and len(combiners) == len(outputs):
            self.combiners = combiners
        self._classify_reads()

    def _independent_loops(self) -> set[int]:
        """The loops that are declared parallel, and whose iterations write different elements."""
        loops = set(range(len(self.extents))) - reductions_of(self.op)
        for map in self.maps[self.first :]:
            loops &= {k for result in map.results for k in _injective_loops(result, self.extents)}
        return loops

    def _collapse(self, serial: set[int]) -> set[int]:
        """Merge adjacent loops that are contiguous in every operand. Gives the serial loops."""
        count = len(self.extents)
        merged = {
            k for k in range(1, count) if (k in serial) == (k - 1 in serial) and self._follows(k)
        }
        if not merged or any(op.name == "linalg.index" for op in self.op.body.ops):
            return serial
        firsts = [k for k in range(count) if k not in merged]
        dims = [AffineExpr.dimension(sum(first <= k for first in firsts) - 1) for k in range(count)]
        self.extents = [prod(self.extents[j:k]) for j, k in pairwise([*firsts, count])]
        for number, map in enumerate(self.maps):
            starts = [k for k, x in enumerate(map.results) if not x.used_dims() & merged]
            results = tuple(map.results[k].replace_dims_and_symbols(dims, []) for k in starts)
            self.maps[number] = AffineMap(len(firsts), 0, results)
            if len(starts) < len(map.results):
                self.operands[number] = self._collapsed(self.operands[number], starts)
        return {k for k, first in enumerate(firsts) if first in serial}

    def _follows(self, loop: int) -> bool:
        """Whether a loop is, in every operand, the axis after the previous loop's."""
        pair = AffineExpr.dimension(loop - 1), AffineExpr.dimension(loop)
        for operand, map in zip(self.operands, self.maps, strict=True):
            using = [k for k, x in enumerate(map.results) if x.used_dims() & {loop - 1, loop}]
            type: Any = operand.type
            if using and not (
                len(using) == 2
                and map.results[using[0] : using[0] + 2] == pair
                and isinstance(type.layout, NoneAttr)
            ):
                return False
        return True

    def _collapsed(self, operand: Any, starts: Sequence[int]) -> SSAValue:
        shape = operand.type.get_shape()
        groups = [range(j, k) for j, k in pairwise([*starts, len(shape)])]
        parts = [[shape[k] for k in group] for group in groups]
        extents = [DYNAMIC_INDEX if DYNAMIC_INDEX in part else prod(part) for part in parts]
        type = memref_type(element_type(operand), extents, operand.type.memory_space)
        axes = ArrayAttr(ArrayAttr(IntegerAttr(k, 64) for k in group) for group in groups)
        return self.b.result(
            memref.CollapseShapeOp.create(
                operands=[operand], result_types=[type], properties={"reassociation": axes}
            )
        )

    def _classify_reads(self) -> None:
        long = {k for k, extent in enumerate(self.extents) if extent != 1}
        streamed = [map for map in self.maps[: self.first] if long <= set(plain_dims(map))]
        self.is_contraction = not streamed and self.first > 1
        if streamed:
            axes = [k for k in plain_dims(streamed[0]) if k in long]
            self.along_rows = not axes or axes[-1] in self.inner

    def _loops(self, point: Point, inner: Point = ()) -> list[Index]:
        known = dict(zip([*self.outer, *self.inner], [*point, *inner], strict=False))
        return [known.get(k, 0) for k in range(len(self.extents))]

    def _mark_inside(self, access: Operation, operand: int) -> None:
        """Mark an access as in bounds if each of its subscripts is just a loop's counter."""
        if len(plain_dims(self.maps[operand])) == len(self.maps[operand].results):
            access.attributes[INSIDE] = UnitAttr()

    def _load(self, k: int, loops: Point) -> SSAValue:
        operand = self.operands[k]
        if not is_memref(operand):
            return operand
        if self.op.body.block.args[k].first_use is None:
            return self.b.result(ub.PoisonOp(element_type(operand)))
        return self._element(k, loops)

    def _element(self, k: int, loops: Point) -> SSAValue:
        if (known := self.fills[k]) is not None:
            return known
        value = self.b.load(self.operands[k], self.b.evaluate(self.maps[k], loops))
        self._mark_inside(value.owner, k)  # type: ignore[arg-type]
        return value

    def _store(self, k: int, loops: Point, value: SSAValue) -> None:
        store = self.b.store(value, self.operands[k], self.b.evaluate(self.maps[k], loops))
        self._mark_inside(store, k)

    def run(self, point: Point) -> None:
        def iterate(inner: Point, carried: Values) -> Values:
            loops, known = self._loops(point, inner), dict(zip(self.carried, carried, strict=True))
            arguments = [known.get(k) or self._load(k, loops) for k in range(len(self.operands))]
            copies = inline_body(self.b, self.op, arguments, lambda: loops)
            results = {k: copies.get(x, x) for k, x in enumerate(yielded(self.op), self.first)}
            for k in results.keys() - known.keys():
                self._store(k, loops, results[k])
            return [results[k] for k in self.carried]

        self.store(point, self.b.nest(self.reduction, iterate, self.initial(point)))

    def elements(self, point: Point, inner: Point) -> Values:
        loops, skipped = self._loops(point, inner), [op for x in self.combiners for op in x.ops]
        arguments = [self._load(k, loops) for k in range(self.first)]
        copies = inline_body(self.b, self.op, arguments, lambda: loops, skipped)
        return [copies.get(combiner.right, combiner.right) for combiner in self.combiners]

    def initial(self, point: Point) -> Values:
        # A loop that may be empty leaves the output as it was, even if the body never reads it.
        read = self._element if self.reduction else self._load
        return [read(k, self._loops(point)) for k in self.carried]

    def store(self, point: Point, results: Values) -> None:
        for k, value in zip(self.carried, results, strict=True):
            self._store(k, self._loops(point), value)
