"""Uniformity: whether the threads of a subgroup, a workgroup or the grid agree.

A value is uniform at a scope if the threads of that scope which compute it together all get the
same result. Everything starts uniform, and disagreement spreads from its sources (thread ids,
atomics, loads that a write can overlap) along four kinds of edge, as in LLVM's uniformity analysis:

- from an operand to a result;
- from a condition to the results of its `if`, where threads that took different arms meet;
- round a loop, from what `continue` hands over to the carried values;
- from a loop's exits to its results, which threads take away from different iterations.

    x = 0
    if thread < 2:    # divergent, from the thread id
        x = 1
    if x == 1:        # divergent, through the join, though both values are constants
        barrier()

The fixed point is reachability in that graph. One breadth-first search finds it for a scope, and
the search tree is the shortest chain of causes. The result describes the function as it was
analysed: a value or an op made later is Unknown.
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.utils.str_enum import StrEnum

from vyre.common.errors import Note
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.passes.analysis.uniformity.graph import WIDTH, Graph, Node

_LONGEST_CHAIN = 12


class Verdict(StrEnum):
    """What is known of some threads' agreement. Only `UNIFORM` is a guarantee."""

    UNIFORM = "Uniform"
    UNKNOWN = "Unknown"
    DIVERGENT = "Divergent"


class _Chain(NamedTuple):
    """A node that has a reason, the chain before it, and the source that it starts from."""

    node: Node
    previous: _Chain | None
    source: Node


class Finding:
    """A verdict, and why. It is true when threads are proven to agree."""

    __slots__ = ("_chain", "verdict")

    def __init__(self, verdict: Verdict, chain: _Chain | None = None) -> None:
        self.verdict, self._chain = verdict, chain

    def __bool__(self) -> bool:
        return self.verdict is Verdict.UNIFORM

    @property
    def causes(self) -> tuple[Note, ...]:
        """The chain from the source of disagreement. A long one keeps its source and its end."""
        nodes: list[Node] = []
        chain = self._chain
        while chain is not None:
            is_cut = len(nodes) == _LONGEST_CHAIN
            nodes.append(chain.source if is_cut else chain.node)
            chain = None if is_cut else chain.previous
        return tuple(Note(node.reason, place_of(node.op)) for node in reversed(nodes))


_UNIFORM, _UNSEEN = Finding(Verdict.UNIFORM), Finding(Verdict.UNKNOWN)


class Uniformity:
    """The uniformity of a function's values, branches and control, in linear time.

    `predicated` asks what still holds if threads run on, idle, through code they would have
    skipped. With `gang`, a subgroup is that many threads, which make each load together.
    """

    def __init__(self, function: kernel.FuncOp, *, predicated: bool = False, gang: int = 0) -> None:
        self._graph = Graph(function, predicated, gang)
        self._has_one_thread = function.interface.lanes == 1
        self._searches: dict[Scope, dict[Verdict, dict[Node, _Chain]]] = {}

    def value(self, value: SSAValue, scope: Scope = Scope.WORKGROUP) -> Finding:
        """Whether the threads that compute a value together agree on it."""
        values = self._graph.values
        return self._find(scope, values[value]) if value in values else _UNSEEN

    def branch(self, op: Operation, scope: Scope = Scope.WORKGROUP) -> Finding:
        """Whether the threads that enter an `if` take one arm, or leave a loop on one iteration."""
        branches = self._graph.branches
        return self._find(scope, branches[op]) if op in branches else _UNSEEN

    def control(
        self, op: Operation, scope: Scope = Scope.WORKGROUP, *, count_returned: bool = True
    ) -> Finding:
        """Whether all threads reach an op together or none does; optionally, all that still run."""
        if (control := self._graph.controls.get(op)) is None:
            return _UNSEEN
        return self._find(scope, *(x.everyone if count_returned else x.living for x in control))

    def _find(self, scope: Scope, *nodes: Node | None) -> Finding:
        if not any(nodes) or (self._has_one_thread and scope is not Scope.GRID):
            return _UNIFORM
        if scope not in self._searches:
            self._searches[scope] = {
                Verdict.DIVERGENT: _spread(self._graph.divergent, WIDTH[scope]),
                Verdict.UNKNOWN: _spread(self._graph.unknown, WIDTH[scope]),
            }
        for verdict, reached in self._searches[scope].items():
            for node in nodes:
                if node in reached:
                    return Finding(verdict, reached[node])
        return _UNIFORM


def _spread(sources: list[Node], width: int) -> dict[Node, _Chain]:
    queue = [node for node in sources if node.floor <= width]
    reached = {node: _Chain(node, None, node) for node in queue}
    for node in queue:
        chain = reached[node]
        for user in node.users:
            if user not in reached and user.floor <= width:
                reached[user] = _Chain(user, chain, chain.source) if user.reason else chain
                queue.append(user)
    return reached
