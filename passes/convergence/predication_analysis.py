"""What predication needs to know of a function before it changes anything."""

from __future__ import annotations

from functools import cached_property

from xdsl.ir import Block, Operation

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, place_of
from vyre.passes.analysis.kinds import sync_scope
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import mark_around, walk


def _wider(first: Scope | None, second: Scope | None) -> Scope | None:
    return first if first is Scope.WORKGROUP or second is None else second


class Plan:
    """Where threads have to synchronise, and which returns keep them from it."""

    def __init__(self, function: kernel.FuncOp, subgroup_scope: Scope) -> None:
        self._function = function
        self.needs: dict[Operation, Scope] = {}
        """For each op that is or holds a synchronisation: the threads that must all reach it."""
        self.ahead: dict[Operation, Scope | None] = {}
        """For each op of the function's own block: the widest synchronisation in it or after it."""
        self.stops: set[Operation] = set()
        """The returns whose threads must stay, idle, and the ops around them."""
        self._survey(subgroup_scope)

    def _survey(self, subgroup_scope: Scope) -> None:
        for op in walk(self._function.body):
            if (scope := sync_scope(type(op))) is not None:
                self._require(op, subgroup_scope if scope is Scope.SUBGROUP else Scope.WORKGROUP)
        if self.needs:
            self._find_stops(self._function.body, None)

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self._function, predicated=True)

    @property
    def is_trivial(self) -> bool:
        """Whether every thread reaches every synchronisation, in the function's own block."""
        return not self.stops and not any(op.regions for op in self.needs)

    def _require(self, op: Operation | None, scope: Scope) -> None:
        while op is not None and op is not self._function:
            if self.needs.get(op) in (scope, Scope.WORKGROUP):
                return
            self.needs[op] = scope
            op = op.parent_op()

    def _find_stops(self, block: Block, later: Scope | None) -> None:
        for op in reversed(block.ops):
            own = self.needs.get(op)
            if type(op) in (kernel.ReturnOp, kernel.TrapOp):
                if later is not None and not self.uniformity.control(op, later):
                    self._stop(op)
            elif op.regions and (own or later):
                is_exclusive = own and type(op) is kernel.IfOp and self.uniformity.branch(op, own)
                for inner in blocks_of(op):
                    self._find_stops(inner, later if is_exclusive else _wider(later, own))
            later = _wider(later, own)
            if block is self._function.body:
                self.ahead[op] = later

    def _stop(self, op: Operation) -> None:
        if type(op) is kernel.TrapOp:
            raise CompileError(
                "lanes that take this trap would miss a barrier or a subgroup op",
                code="E-NOT-LOWERED",
                fix="run `vyre-lower-traps` first.",
                place=place_of(op),
            )
        mark_around(op, self.stops, self._function)
