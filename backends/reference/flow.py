"""Structured control flow, laid out as a list of straight-line segments.

    %r = for %i = %a to %b (%x = %x0) {      0:        branch %a < %b to 1(%a, %x0) or 4(%x0)
      if %c { continue %x }                  1(%i, %x): branch %c to 3(%x) or 2
      continue %y                            2:        jump 3(%y)
    }                                        3(%z):    branch %i + 1 < %b to 1(%i + 1, %z) or 4(%z)
                                             4(%r):    …

Segments are numbered so that every edge but a loop's back edge goes forward, and so that a join
follows all that leads to it. A scheduler that always runs the lowest segment at which threads wait
therefore reconverges threads wherever the structure says that they may.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, Operation

from vyre.dialects import kernel, tile
from vyre.dialects.scalars import Array

_ONE = np.ones(1, np.uint32)
_BARRIERS = (kernel.BarrierOp, kernel.GridSyncOp, kernel.UniformLoadOp)
_READS = (kernel.LoadOp, kernel.AtomicOp, kernel.CompareExchangeOp)


class Instruction(NamedTuple):
    """An op, or a function of arrays that a loop's counting needs."""

    action: Operation | Callable[..., Array]
    operands: Sequence[Hashable]
    results: Sequence[Hashable]


class Edge(NamedTuple):
    target: Segment
    values: Sequence[Hashable] = ()


@dataclass(eq=False)
class Segment:
    """Ops that the same threads run from first to last. With no edge, the threads end here."""

    parameters: Sequence[Hashable] = ()
    number: int = -1
    instructions: list[Instruction] = field(default_factory=list)
    edges: tuple[Edge, ...] = ()
    condition: Hashable = None
    """With two edges, the value that is true in the threads that take the first."""
    branch: kernel.IfOp | None = None
    loop: Loop | None = None
    """The innermost loop around the segment."""
    begins: Loop | None = None
    """The loop whose iterations begin here."""
    follows: Loop | None = None
    barrier: Operation | None = None
    """The barrier that is the first op."""
    gathers_from: int | None = None
    """Threads here wait for those of their subgroup that are held from this segment on."""


@dataclass(eq=False)
class Loop:
    op: kernel.LoopLikeOp
    outer: Loop | None
    head: Segment
    latch: Segment
    exit: Segment
    is_counted: bool
    last: int = -1
    """The number of its last segment."""
    has_continue: bool = False
    holds_unbounded_loop: bool = False
    polls: bool = False
    """Whether it reads atomically, and so may be waiting for another thread."""


def lay_out(function: kernel.FuncOp) -> list[Segment]:
    """The function's segments, in order."""
    layout = _Layout()
    layout.begin(Segment())
    layout.block(function.body, None)
    return layout.segments


class _Layout:
    def __init__(self) -> None:
        self.segments: list[Segment] = []
        self.loop: Loop | None = None

    def begin(self, segment: Segment) -> Segment:
        segment.number, segment.loop = len(self.segments), self.loop
        self.segments.append(segment)
        return segment

    def fall_into(self, segment: Segment, values: Sequence[Hashable] = ()) -> None:
        self.segments[-1].edges = (Edge(segment, values),)
        self.begin(segment)

    def block(self, block: Block, join: Segment | None) -> None:
        for op in block.ops:
            if type(op) is kernel.IfOp:
                self.branch(op)
            elif type(op) is kernel.ForOp or type(op) is kernel.LoopOp:
                self.repeat(op)
            elif op.next_op is None and (edge := self.edge(op, join)) is not None:
                self.segments[-1].edges = (edge,)
            elif type(op) is not kernel.ReturnOp:
                self.add(op)

    def add(self, op: Operation) -> None:
        kind = type(op)
        if kind in _BARRIERS or isinstance(op, tile.TileOp):
            self.fall_into(Segment(barrier=op))
        elif isinstance(op, kernel.SubgroupOp):
            self.fall_into(Segment(gathers_from=0))
        elif self.loop is not None and kind in _READS:
            assert isinstance(op, kernel.AccessOp)
            self.loop.polls |= op.is_atomic and op.results[0].first_use is not None
        self.segments[-1].instructions.append(Instruction(op, tuple(op.operands), op.results))

    def edge(self, op: Operation | None, join: Segment | None) -> Edge | None:
        """Where an op leads, if it is a jump."""
        if op is None or type(op) not in (kernel.YieldOp, kernel.BreakOp, kernel.ContinueOp):
            return None
        if type(op) is kernel.YieldOp:
            assert join is not None
            return Edge(join, tuple(op.operands))
        assert self.loop is not None
        if type(op) is kernel.BreakOp:
            return Edge(self.loop.exit, tuple(op.operands))
        self.loop.has_continue |= op.parent is not self.loop.op.body
        return Edge(self.loop.latch, tuple(op.operands))

    def branch(self, op: kernel.IfOp) -> None:
        fork, join = self.segments[-1], Segment(op.results)
        fork.condition, fork.branch = op.operands[0], op
        for arm in (op.then, op.otherwise):
            edge = self.edge(arm.first_op, join)
            fork.edges += (edge or Edge(self.begin(Segment())),)
            if edge is None:
                self.block(arm, join)
        self.begin(join)

    def repeat(self, op: kernel.LoopLikeOp) -> None:
        head, latch = Segment(op.body.args), Segment([object() for _ in op.results])
        is_counted = type(op) is kernel.ForOp
        loop = Loop(op, self.loop, head, latch, Segment(op.results), is_counted)
        head.begins = loop.exit.follows = loop
        self.enter(loop, op.operands[0] if is_counted else None, tuple(op.initial))
        self.loop = loop
        self.begin(head)
        self.block(op.body, None)
        self.close(loop)
        self.loop = outer = loop.outer
        if outer is not None:
            outer.holds_unbounded_loop |= loop.holds_unbounded_loop or not is_counted
            outer.polls |= loop.polls
        self.begin(loop.exit)

    def close(self, loop: Loop) -> None:
        """Add the back edge. The latch has its own segment only if threads reconverge there."""
        edges = self.segments[-1].edges
        is_alone = not (loop.has_continue or loop.holds_unbounded_loop)
        if is_alone and edges and edges[0].target is loop.latch:
            carried = edges[0].values
        else:
            loop.latch.gathers_from = loop.head.number
            carried = self.begin(loop.latch).parameters
        counter = self.compute(_successor, loop.op.body.args[0]) if loop.is_counted else None
        self.enter(loop, counter, carried)
        loop.last = len(self.segments) - 1

    def enter(self, loop: Loop, counter: Hashable, carried: Sequence[Hashable]) -> None:
        segment = self.segments[-1]
        if loop.is_counted:
            segment.condition = self.compute(np.less, counter, loop.op.operands[1])
            segment.edges = (Edge(loop.head, (counter, *carried)), Edge(loop.exit, carried))
        else:
            segment.edges = (Edge(loop.head, carried),)

    def compute(self, function: Callable[..., Array], *operands: Hashable) -> Hashable:
        result = object()
        self.segments[-1].instructions.append(Instruction(function, operands, (result,)))
        return result


def _successor(counter: Array) -> Array:
    return counter + _ONE
