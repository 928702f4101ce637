"""What the mappings need to know of a nest of loops, whichever op it came from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from vyre.dialects.kernel import producer
from vyre.passes.upstream.builder import Builder, Index, Values
from vyre.passes.upstream.combiners import COMBINERS, identity_of

Point = Sequence[Index]
_MOST_SIMPLE_OPS = 96


@dataclass(frozen=True)
class Tuning:
    """The sizes that the mappings aim for."""

    threads: int = 256
    """The threads of a workgroup; a power of two."""
    row_threads: int = 128
    """The most threads of a workgroup that lie along the innermost of several parallel loops."""
    unroll: int = 4
    """The most iterations of the outermost of several parallel loops that a thread runs."""
    columns: int = 64
    """How many neighbouring results a workgroup computes, in a reduction along columns."""
    workgroups: int = 1024
    """The workgroups that share a long reduction: about as many as a large GPU holds at once."""


class Combiner(NamedTuple):
    """The ops that combine two values of a reduction."""

    ops: Sequence[Operation]
    left: SSAValue
    right: SSAValue
    result: SSAValue

    def apply(self, b: Builder, x: SSAValue, y: SSAValue) -> SSAValue:
        copies = {self.left: x, self.right: y}
        b.copy(self.ops, copies)
        return copies.get(self.result, self.result)

    @property
    def identity(self) -> Attribute | None:
        """The identity element, if the combiner is one known op."""
        if (op := producer(self.result)) is None or op.name not in COMBINERS:
            return None
        is_plain = set(op.operands) == {self.left, self.right}
        return identity_of(op.name, self.result.type) if is_plain else None


class Nest(ABC):
    """Parallel loops around reduction loops. A point is an index for each loop of one kind."""

    b: Builder
    op: Operation
    parallel: list[Index]
    """The extents, in the order of memory: neighbours in the last loop write neighbours."""
    reduction: list[Index]
    combiners: Sequence[Combiner] = ()
    """One for each result, if the reduction may run in any order."""
    along_rows: bool = True
    """Whether neighbours in the last reduction loop read neighbours in memory."""
    is_contraction: bool = False
    """Whether every input is read several times, as in a matrix product or a convolution."""

    @property
    def is_simple(self) -> bool:
        """Whether an iteration is a little straight-line code."""
        ops = self.op.regions[0].ops
        return len(ops) <= _MOST_SIMPLE_OPS and not any(op.regions for op in list(ops)[:-1])

    @abstractmethod
    def run(self, point: Point) -> None:
        """Build all the work of one point of the parallel loops, in order."""

    @abstractmethod
    def elements(self, point: Point, inner: Point) -> Values:
        """Build one iteration, and give what it adds to each result."""

    @abstractmethod
    def initial(self, point: Point) -> Values:
        """What the results of one point start from."""

    @abstractmethod
    def store(self, point: Point, results: Values) -> None: ...
