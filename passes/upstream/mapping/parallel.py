"""An `scf.parallel` as a nest of loops."""

from __future__ import annotations

from collections import Counter
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from vyre.dialects.kernel import producer
from vyre.passes.upstream.builder import Builder, Index, Values, ceil_div, maximum
from vyre.passes.upstream.mapping.nest import Combiner, Nest, Point


def _inner_loop(op: Any, outermost: Any) -> scf.ParallelOp | None:
    """The parallel loop that is all of this one's body, if its bounds do not vary."""
    constants = list(op.body.ops)[:-2]
    inner = op.body.block.last_op.prev_op
    if not isinstance(inner, scf.ParallelOp) or op.results or inner.results:
        return None
    if any(each.name != "arith.constant" for each in constants):
        return None
    for constant in constants:
        Builder.before(outermost).insert(op.body.block.detach_op(constant), constant.location)
    return None if any(outermost.is_ancestor(x.owner) for x in inner.operands) else inner


def _counters_in(value: SSAValue, counters: Values, depth: int = 8) -> set[SSAValue]:
    if value in counters:
        return {value}
    op = producer(value)
    operands = op.operands if op and depth and op.name.startswith(("arith.", "index.")) else ()
    return {found for x in operands for found in _counters_in(x, counters, depth - 1)}


class ParallelNest(Nest):
    """Perfectly nested loops count as one. If it has results, all its loops are reductions."""

    def __init__(self, b: Builder, op: scf.ParallelOp, targets: Values = ()) -> None:
        """`targets` are memrefs of rank 0 for its results."""
        loops = [op]
        while inner := _inner_loop(loops[-1], op):
            loops.append(inner)
        self.b, self.op, self.targets, self.starts = b, loops[-1], targets, op.initVals
        self.bounds = {
            counter: b.indices(bounds)
            for x in loops
            for counter, *bounds in zip(
                x.body.block.args, x.lowerBound, x.upperBound, x.step, strict=True
            )
        }
        self.counters = list(self.bounds)
        end: Any = self.op.regions[0].block.last_op
        self.combiners = [
            Combiner(list(block.ops)[:-1], block.args[0], block.args[1], block.last_op.operands[0])
            for block in (region.block for region in end.regions)
        ]
        self._set_extents()

    def coalesce(self) -> None:
        """Make innermost the loop that most accesses have in their last subscript."""
        accesses = [op for op in self.op.walk() if op.name in ("memref.load", "memref.store")]
        votes = Counter(x for op in accesses for x in _counters_in(op.operands[-1], self.counters))
        best = max(reversed(self.counters), key=votes.__getitem__, default=None)
        self.counters.sort(key=lambda counter: counter is best)
        self._set_extents()

    def _set_extents(self) -> None:
        bounds = (self.bounds[counter] for counter in self.counters)
        extents = [ceil_div(maximum(upper - lower, 0), step) for lower, upper, step in bounds]
        self.parallel, self.reduction = ([], extents) if self.combiners else (extents, [])

    def elements(self, point: Point, inner: Point) -> Values:
        *ops, end = self.op.regions[0].ops
        copies: dict[SSAValue, SSAValue] = {
            counter: self.b.value(self.bounds[counter][0] + k * self.bounds[counter][2])
            for counter, k in zip(self.counters, [*point, *inner], strict=True)
        }
        self.b.copy(ops, copies)
        return [copies.get(value, value) for value in end.operands]

    def initial(self, point: Point) -> Values:
        return self.starts

    def store(self, point: Point, results: Values) -> None:
        for value, target in zip(results, self.targets, strict=True):
            self.b.store(value, target, [])

    def reduce(self, point: Point) -> Values:
        """The results, computed in order."""

        def iterate(inner: list[Index], totals: Values) -> Values:
            parts = zip(self.combiners, totals, self.elements(point, inner), strict=True)
            return [combiner.apply(self.b, x, y) for combiner, x, y in parts]

        return self.b.nest(self.reduction, iterate, self.starts)

    def run(self, point: Point) -> None:
        self.store(point, self.reduce(point))
