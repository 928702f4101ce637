"""Software prefetching of indirect accesses, after Ainsworth and Jones (CGO 2017).

A core hides a cache miss by running ahead, unless a branch that it mispredicts or a locked
instruction lies between. So in scalar code that has those, the address of `b[a[i]]` is also
computed for a later i, and loaded. That load has no users, so the emitter prints it as a prefetch.

    for i in range(n):                  for i in range(n):
        for j in range(a[i], a[i + 1]):     b[a[i + 16]]
            … b[j] …            =>          for j in range(a[i], a[i + 1]): …

An inner loop counts as its first iteration. If its start is loaded, it is taken to be too short to
look ahead in. The threads of a workgroup count as a loop too, as they run one after another. Every
load is total, so running ahead needs no clamp.

Vector code gets one prefetch for each buffer that it streams through, which the processor's own
would start too late for short rows. It goes before the access that leads, as the next plane does in
a stencil.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.kernel import Builder, producer
from vyre.dialects.operators import INTEGER_CASTS
from vyre.dialects.scalars import INTEGERS
from vyre.passes.analysis.affine import Linear, linear
from vyre.passes.analysis.kinds import KINDS, LOOPS, PURE, Kind
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.cloning import Copies, copy
from vyre.passes.gangs import gang_width

_DISTANCE, _STREAM_BYTES = 16, 1024
_MOST_PREFETCHES, _MOST_OPS = 4, 48
_TYPICAL, _INDEX_OPERATORS = 1000, {"add", "sub", "mul", "shl", *INTEGER_CASTS}
_INTEGER_TYPES = {scalar.type for scalar in INTEGERS}


def _accesses_argument(op: Operation) -> bool:
    """Whether an op is an access to an argument, and no prefetch."""
    if not isinstance(op, kernel.AccessOp) or producer(op.buffer) is not None:
        return False
    return op.writes or op.results[0].first_use is not None


class _Lookahead:
    """The values in a loop's body that can be computed for a later iteration."""

    def __init__(self, body: Block, counter: SSAValue) -> None:
        self._counter, self._ops = counter, walk(body)
        self._sources: dict[SSAValue, list[SSAValue]] = {}
        carried = () if isinstance(body.parent_op(), kernel.FuncOp) else body.args
        self._unknown: set[SSAValue] = {value for value in carried if value is not counter}
        self.loads = {counter: 0}
        """For each value that follows from the counter, how many loads lie between."""
        for op in self._ops:
            is_load = type(op) is kernel.LoadOp and _accesses_argument(op) and not op.is_atomic
            if isinstance(op, kernel.LoopLikeOp):
                for argument, start in zip(op.body.args, op.starts, strict=True):
                    self._note(argument, [start], 0)
            if not is_load and (KINDS[type(op)] not in PURE or len(op.results) > 1):
                self._unknown.update(op.results)
            elif len(op.results) == 1 and op.results[0] is not counter:
                self._note(op.results[0], [*op.operands], is_load)

    def _note(self, value: SSAValue, sources: list[SSAValue], loads: int) -> None:
        if not self._unknown.isdisjoint(sources):
            self._unknown.add(value)
            return
        self._sources[value] = sources
        if depths := [self.loads[x] for x in sources if x in self.loads]:
            self.loads[value] = max(depths) + loads

    def _slice_of(self, value: SSAValue) -> set[SSAValue]:
        needed, pending = set[SSAValue](), [value]
        for value in pending:
            if value in self._sources and value not in needed:
                needed.add(value)
                pending += self._sources[value]
        return needed

    def prefetch(self, b: Builder) -> None:
        if not any(KINDS[type(op)] in (*LOOPS, Kind.ATOMIC) for op in self._ops):
            return
        wanted: dict[object, Operation] = {}
        for op in filter(_accesses_argument, self._ops):
            buffer, index = op.operands[:2]
            is_indirect = self.loads.get(index) == 1 and len(wanted) < _MOST_PREFETCHES
            if is_indirect and len(self._slice_of(index)) <= _MOST_OPS:
                wanted.setdefault((buffer, linear(index).terms), op)  # Neighbours need only one.
        if not wanted:
            return
        needed = set().union(*(self._slice_of(op.operands[1]) for op in wanted.values()))
        copies: Copies = {self._counter: (b[self._counter] + _DISTANCE).ssa}
        for value in filter(needed.__contains__, self._sources):
            if (source := producer(value)) is not None:
                copy(b, [source], copies)
            else:
                (start,) = self._sources[value]
                copies[value] = copies.get(start, start)
        for op in wanted.values():
            b.load(op.operands[0], copies[op.operands[1]])


def _counter_of(loop: kernel.LoopLikeOp) -> SSAValue | None:
    """The counter, or else a carried integer that each iteration adds 1 to."""
    if isinstance(loop, kernel.ForOp):
        return loop.counter
    for value, following in zip(
        loop.carried, kernel.terminator_of(loop.body).operands, strict=False
    ):
        if value.type in _INTEGER_TYPES and linear(following) == Linear(frozenset({(value, 1)}), 1):
            return value
    return None


def _typical_values(function: kernel.FuncOp) -> Mapping[SSAValue, int]:
    """An estimate of each integer, to order indices by: every input counts as `_TYPICAL`."""
    values = defaultdict[SSAValue, int](lambda: _TYPICAL)
    for op in walk(function.body):
        if type(op) is kernel.ConstantOp:
            values[op.result] = op.bits.data
        elif isinstance(op, kernel.OperatorOp) and op.scalar.is_integer:
            operator, operands = op.OPERATOR, [values[x] for x in op.operands]
            if operator.name in _INDEX_OPERATORS:
                values[op.result] = operator.fold(op.scalar, operands)
    return values


def _prefetch_streams(function: kernel.FuncOp) -> None:
    """Prefetch past each buffer's highest consecutive access. Only those are `in_bounds`."""
    streams = (op for op in ops_of(function, kernel.OrderedOp) if op.in_bounds)
    typical = _typical_values(function)
    for op in {op.buffer: op for op in sorted(streams, key=lambda op: typical[op.index])}.values():
        b = Builder.before(op)
        b.load(op.buffer, b[op.index] + 8 * _STREAM_BYTES // op.layout.element.bits)


@dataclass(frozen=True)
class PrefetchPass(KernelPass):
    """Load ahead what later iterations and threads will access: indirectly, or as a stream."""

    name = "vyre-cpu-prefetch"

    def run(self, function: kernel.FuncOp) -> None:
        if gang_width(function) > 1:
            _prefetch_streams(function)
            return
        loaded: set[SSAValue] = set()

        def look_ahead(b: Builder, body: Block, counter: SSAValue) -> None:
            ahead = _Lookahead(body, counter)
            ahead.prefetch(b)
            loaded.update(value for value, loads in ahead.loads.items() if loads)

        for op in list(function.body.ops):
            if type(op) is kernel.IdOp and (op.kind.data, op.axis.data) == (IdKind.LOCAL, 0):
                look_ahead(Builder.after(op), function.body, op.result)
        for loop in ops_of(function, kernel.LoopLikeOp):
            if (counter := _counter_of(loop)) is not None and counter not in loaded:
                look_ahead(Builder.at_start(loop), loop.body, counter)
