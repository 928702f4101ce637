"""Reductions in parallel, with the same result in every run.

A workgroup computes a few results, with a team of threads for each:

1. Each thread of a team combines every n-th element. Along rows the team's threads are neighbours,
   and take four elements at a time; along columns neighbouring threads have neighbouring results.
   Either way, accesses are coalesced.
2. The team combines its threads' values through workgroup memory, sixteen at a time.
3. If that makes too few workgroups to fill a GPU, several share each result. They store partial
   results, which a second launch of the same kind combines. No atomic is used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import cast

from xdsl.dialects import arith, gpu, ub
from xdsl.dialects.builtin import BoolAttr, UnitAttr, i1
from xdsl.ir import Attribute, Operation

from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.upstream.gpu.device import AddressSpaceAttr
from vyre.passes.upstream.builder import (
    Builder,
    Index,
    Values,
    ceil_div,
    delinearize,
    maximum,
    memref_type,
    minimum,
)
from vyre.passes.upstream.mapping.nest import Combiner, Nest, Tuning
from vyre.passes.upstream.mapping.threads import below, for_kernel, gpu_id, launch
from vyre.passes.upstream.to_kernel.descriptors import UNINITIALIZED

_VECTOR, _RADIX = 4, 16
_FEWEST_ITERATIONS, _SMALLEST_TEAM = 8, 8


def _floor_power(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def _scratch(
    b: Builder, like: Sequence[Attribute], shape: Sequence[Index], *space: Attribute
) -> Values:
    """For each type, memory that is written before it is read."""
    arrays = [b.alloc(memref_type(type, shape, *space), shape) for type in like]
    for array in arrays:
        cast("Operation", array.owner).attributes[UNINITIALIZED] = UnitAttr()
    return arrays


class _Monoid:
    """The combiners together. If one has no known identity, a flag says that a value is absent."""

    def __init__(self, b: Builder, combiners: Sequence[Combiner]) -> None:
        self.b, self.combiners = b, combiners
        self.is_flagged = any(combiner.identity is None for combiner in combiners)
        self.types = [combiner.result.type for combiner in combiners] + [i1] * self.is_flagged

    def identity(self) -> Values:
        if not self.is_flagged:
            return [self.b.constant(combiner.identity) for combiner in self.combiners]
        blanks = [self.b.result(ub.PoisonOp(type)) for type in self.types[:-1]]
        return [*blanks, self.b.constant(BoolAttr.from_bool(False))]

    def present(self, values: Values) -> Values:
        return [*values, self.b.constant(BoolAttr.from_bool(True))] if self.is_flagged else values

    def combine(self, xs: Values, ys: Values) -> Values:
        b = self.b
        both = [c.apply(b, x, y) for c, x, y in zip(self.combiners, xs, ys, strict=False)]
        if not self.is_flagged:
            return both
        chosen = [
            b.result(arith.SelectOp(xs[-1], b.result(arith.SelectOp(ys[-1], z, x)), y))
            for x, y, z in zip(xs, ys, both, strict=False)
        ]
        return [*chosen, b.arith("arith.ori", [xs[-1], ys[-1]])]


@dataclass(frozen=True)
class _Stage:
    """One launch: `count` results of `length` elements each."""

    b: Builder
    monoid: _Monoid
    count: Index
    length: Index
    element: Callable[[Index, Index], Values]
    along_rows: bool
    tuning: Tuning
    vector: int = 1

    @property
    def team(self) -> int:
        """How many of a workgroup's threads share a result."""
        threads = self.tuning.threads
        if not self.along_rows:
            most = _floor_power(2 * self.count - 1) if isinstance(self.count, int) else threads
            return threads // min(self.tuning.columns, most, threads)
        if not isinstance(self.length, int):
            return threads if self.count == 1 else SUBGROUP_SIZE
        wanted = _floor_power(self.length // self.vector // _FEWEST_ITERATIONS)
        return min(max(wanted, _SMALLEST_TEAM), threads)

    @property
    def workgroups(self) -> Index:
        return ceil_div(self.count, self.tuning.threads // self.team)

    def splits(self) -> Index:
        """How many workgroups should share a result."""
        wanted = self.tuning.workgroups // maximum(self.workgroups, 1)
        most = self.length // (self.vector * self.team * _FEWEST_ITERATIONS)
        splits = maximum(minimum(wanted, most), 1)
        return _floor_power(splits) if isinstance(splits, int) else splits

    def launch(self, splits: Index, finish: Callable[[Index, Index, Values], None]) -> None:
        """`finish` gets a result's number, which of its splits this is, and that split's sum."""
        b, team, results = self.b, self.team, self.tuning.threads // self.team
        sizes = [b.narrow(size) for size in (self.count, self.length, splits)]

        def body() -> None:
            thread = gpu_id(b, gpu.ThreadIdOp, 0)
            count, length, split_count = (size() for size in sizes)
            if self.along_rows:
                own, member = delinearize(thread, [results, team])
            else:
                member, own = delinearize(thread, [team, results])
            result = gpu_id(b, gpu.BlockIdOp, 0) * results + own
            split = 0 if split_count == 1 else gpu_id(b, gpu.BlockIdOp, 1)
            exists = below(b, result, count, results)
            total = b.only_if(
                exists,
                lambda: self._gather(result, split * team + member, split_count * team, length),
                self.monoid.identity(),
            )
            total = self._combine_team(total, thread, member, 1 if self.along_rows else results)
            b.only_if([*exists, b.compare("eq", member, 0)], lambda: finish(result, split, total))

        launch(b, [self.workgroups, splits], [self.tuning.threads], body)

    def _gather(self, result: Index, first: Index, step: Index, length: Index) -> Values:
        """One thread's share of a result's elements."""
        b, groups = self.b, length // self.vector
        is_even = isinstance(groups, int) and isinstance(step, int) and groups % step == 0
        trip_count = groups // step if is_even else b.narrow(ceil_div(groups - first, step))()

        def add(iteration: Index, total: Values) -> Values:
            start = (first + iteration * step) * self.vector
            for element in [self.element(result, start + k) for k in range(self.vector)]:
                total = self.monoid.combine(total, element)
            return total

        return b.for_([0, trip_count, 1], add, self.monoid.identity())

    def _combine_team(self, total: Values, thread: Index, member: Index, stride: int) -> Values:
        """The sum over each team, in its first thread. Its threads lie `stride` apart."""
        b, size = self.b, self.team
        while size > 1:
            space = AddressSpaceAttr("workgroup")
            shared = _scratch(b, self.monoid.types, [self.tuning.threads], space)
            for value, array in zip(total, shared, strict=True):
                b.store(value, array, [thread])
            b.insert(gpu.BarrierOp())
            radix = min(size, _RADIX)
            size //= radix

            def add(
                k: Index, total: Values, step: int = size * stride, shared: Values = shared
            ) -> Values:
                return self.monoid.combine(total, [b.load(x, [thread + k * step]) for x in shared])

            is_active = b.compare("ult", member, size)
            total = b.if_(is_active, partial(b.for_, [1, radix, 1], add, total), total)
        return total


def map_to_teams(nest: Nest, tuning: Tuning) -> None:
    b, monoid = nest.b, _Monoid(nest.b, nest.combiners)
    parallel, reduction = for_kernel(b, nest.parallel), for_kernel(b, nest.reduction)
    count, length = prod(nest.parallel), prod(nest.reduction)

    def point(result: Index) -> list[Index]:
        return delinearize(result, parallel()[: len(nest.parallel)])

    def element(result: Index, k: Index) -> Values:
        return monoid.present(nest.elements(point(result), delinearize(k, reduction())))

    def finish(result: Index, _: Index, total: Values) -> None:
        at = point(result)
        total = monoid.combine(monoid.present(nest.initial(at)), total)
        nest.store(at, total[: len(nest.combiners)])

    is_aligned = nest.along_rows and isinstance(length, int) and length % _VECTOR == 0
    vector = _VECTOR if is_aligned and nest.is_simple else 1
    stage = _Stage(b, monoid, count, length, element, nest.along_rows, tuning, vector)
    if (splits := stage.splits()) == 1:
        stage.launch(1, finish)
        return
    partials = _scratch(b, monoid.types, [splits, count])

    def store(result: Index, split: Index, total: Values) -> None:
        for value, array in zip(total, partials, strict=True):
            b.store(value, array, [split, result])

    def load(result: Index, split: Index) -> Values:
        return [b.load(array, [split, result]) for array in partials]

    stage.launch(splits, store)
    replace(stage, length=splits, element=load, along_rows=False, vector=1).launch(1, finish)
