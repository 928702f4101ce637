"""A kernel with grid syncs as one function that is launched once for each phase.

The function is cut into pieces, and a dispatcher runs the piece that `PHASE` names:

    x = f(i)                    if phase == 0:
    grid_sync()         =>          frame.x = f(i); return
    out[i] = x                  if phase == 1:
                                    out[i] = frame.x; return

A value that another piece needs is computed there again if that is cheap, and otherwise goes
through the frame. If a sync stands under a branch or a loop, the threads themselves name the next
phase in the `RESUME` word. Workgroup and private arrays are saved at each sync, and restored at the
start.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import product

from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Scope
from vyre.dialects.base import place_of
from vyre.dialects.interface import Exchange, Role
from vyre.dialects.kernel import Builder, Value
from vyre.dialects.scalars import BOOL, BY_TYPE, U32, Scalar
from vyre.passes.analysis.kinds import is_pure
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import mark_around, ops_of, walk
from vyre.passes.convergence.structure import assume_uniform, for_to_loop
from vyre.passes.edits import allocate, erase
from vyre.passes.grid_sync.cooperative import early_exits
from vyre.passes.grid_sync.phase_regions import Cutter, Piece
from vyre.passes.grid_sync.spill_frame import Frame

_CHEAP = 12
"""The most ops that are run again to spare a store and a load."""

_WAITING = "waiting"
"""The frame's key for whether a thread ended the last launch at a sync."""


def split(function: kernel.FuncOp, syncs: Sequence[Operation], uniformity: Uniformity) -> None:
    """Make each grid sync and collective the end of a launch."""
    _Splitter(function, syncs, uniformity).run()


def _holders(function: kernel.FuncOp, syncs: Sequence[Operation]) -> set[Operation]:
    holders: set[Operation] = set()
    for op in syncs:
        mark_around(op, holders, function)
    return holders


class _Splitter:
    def __init__(
        self, function: kernel.FuncOp, syncs: Sequence[Operation], uniformity: Uniformity
    ) -> None:
        self._function, self._syncs, self._uniformity = function, syncs, uniformity
        exits = early_exits(function, syncs[-1])
        # The host must not run a collective that the whole grid has turned away from.
        may_cancel = any(type(op) is kernel.CollectiveOp for op in syncs) and any(
            type(op) is kernel.ReturnOp and uniformity.control(op, Scope.GRID) for op in exits
        )
        self._is_static = not may_cancel and all(op.parent is function.body for op in syncs)
        self._has_early_exits = bool(exits)
        self._phase = function.require(Role.PHASE)
        self._frame = Frame(function)
        self._homes: dict[SSAValue, Piece] = {}
        self._costs: dict[SSAValue, int] = {}
        self._recipes: dict[SSAValue, tuple[SSAValue, ...]] = {}
        self._variables: set[SSAValue] = set()
        self._kept: set[SSAValue] = set()
        self._suspensions: list[Operation] = []

    def run(self) -> None:
        function = self._function
        for op in _holders(function, self._syncs):
            if isinstance(op, kernel.ForOp):
                for_to_loop(op)
        if not self._is_static:
            self._uniformity = Uniformity(function)
        allocs = ops_of(function, kernel.StorageOp)
        for alloc in allocs:
            function.body.detach_op(alloc)
        cutter = Cutter(_holders(function, self._syncs), self._assign, self._suspend)
        cutter.cut(function.body)
        emptied = list(function.body.ops)
        self._variables = {x for holder in emptied for op in holder.walk() for x in _defined_by(op)}
        users = self._localize(cutter.pieces)
        for holder in reversed(emptied):
            erase(holder)
        function.body.add_ops(allocs)
        least = 2 if self._is_static else 1
        lasting = [op.result for op in allocs if len(users.get(op.result, ())) >= least]
        shared, private = (
            [x for x in lasting if kernel.layout_of(x).space is space]
            for space in (kernel.Space.WORKGROUP, kernel.Space.PRIVATE)
        )
        self._dispatch(cutter, shared, private)
        for end, buffer in product(self._suspensions, private):
            self._frame.copy_private(Builder.before(end), buffer, restore=False)
        if shared:
            self._save(shared)
        self._frame.finish()
        if self._is_static:
            function.update(phases=len(cutter.pieces))

    def _assign(self, b: Builder, variable: SSAValue, value: SSAValue) -> None:
        _check_can_keep(value)
        self._frame.store(variable, b[value])

    def _suspend(self, b: Builder, op: Operation, phase: int) -> None:
        function = self._function
        if self._has_early_exits:
            self._frame.store(_WAITING, b.constant(True, BOOL))
        if not self._is_static:
            speaks = None if self._has_early_exits else b.id(IdKind.LINEAR) == 0
            resume = function.require(Role.RESUME)
            b.store(resume, 0, phase, speaks, order=Order.RELAXED, in_bounds=True)
        if isinstance(op, kernel.CollectiveOp):
            source, destination = (function.argument_of(x).name for x in op.operands)
            how = op.reduction.data, op.root.data, op.group.data
            stored = "" if op.stored is None else op.stored.data
            keeps = not kernel.flushes(function)
            exchange = Exchange(phase, op.kind.data, source, destination, *how, stored, keeps)
            function.update(exchanges=(*function.interface.exchanges, exchange))
        self._suspensions.append(b.insert(kernel.ReturnOp()))

    def _localize(self, pieces: Sequence[Piece]) -> dict[SSAValue, set[Piece]]:
        """Give each piece its own copy of what it uses, and tell which pieces use each buffer."""
        users: dict[SSAValue, set[Piece]] = {}
        contents = [(piece, walk(piece.block)) for piece in pieces]
        for piece in pieces:
            for op in piece.block.ops:
                self._homes.update(dict.fromkeys(op.results, piece))
                if is_pure(op) and len(op.results) == 1:
                    costs = (self._cost(x) for x in op.operands)
                    self._costs[op.results[0]] = min(1 + sum(costs), _CHEAP + 1)
                    self._recipes[op.results[0]] = tuple(op.operands)
        for piece, ops in contents:
            b = Builder.before(ops[0])
            copies: dict[SSAValue, SSAValue] = {}
            for op in ops:
                for index, value in enumerate(op.operands):
                    if value in self._variables or self._homes.get(value, piece) is not piece:
                        op.operands[index] = self._copy(b, value, copies)
                    elif type(value.type) is kernel.BufferType:
                        users.setdefault(value, set()).add(piece)
        return users

    def _is_local(self, value: SSAValue) -> bool:
        return value in self._homes or value in self._variables

    def _cost(self, value: SSAValue) -> int:
        return self._costs.get(value, _CHEAP + 1 if self._is_local(value) else 0)

    def _is_recomputed(self, value: SSAValue) -> bool:
        """A value of a foreign type cannot be kept in the frame, so no cost is too high for it."""
        return value in self._recipes and (self._cost(value) <= _CHEAP or value.type not in BY_TYPE)

    def _copy(self, b: Builder, value: SSAValue, copies: dict[SSAValue, SSAValue]) -> SSAValue:
        if value not in copies:
            if isinstance(value, OpResult) and self._is_recomputed(value):
                sources = self._recipes[value]
                operands = [self._copy(b, x, copies) if self._is_local(x) else x for x in sources]
                clone = value.op.clone()
                clone.operands = operands
                copies[value] = b.value(clone).ssa
            else:
                copies[value] = self._reload(b, value)
            copies[value].name_hint = value.name_hint
        return copies[value]

    def _reload(self, b: Builder, value: SSAValue) -> SSAValue:
        if isinstance(value, OpResult) and value in self._homes and value not in self._kept:
            self._kept.add(value)
            self._assign(Builder.after(value.op), value, value)
        _check_can_keep(value)
        loaded = self._frame.load(b, value, Scalar.of(value)).ssa
        return assume_uniform(b, loaded, partial(self._uniformity.value, value))

    def _dispatch(
        self, cutter: Cutter, shared: Sequence[SSAValue], private: Sequence[SSAValue]
    ) -> None:
        b = Builder(InsertPoint.at_end(self._function.body), self._function.location)
        phase = b[self._phase]

        def restore() -> None:
            for buffer in private:
                self._frame.copy_private(b, buffer, restore=True)
            for buffer in shared:
                everyone = b.constant(self._function.interface.lanes)
                self._frame.copy(buffer, b.id(IdKind.LINEAR), everyone, restore=True)
            if shared:
                b.insert(kernel.BarrierOp())

        def dispatch(current: Value) -> None:
            if cutter.has_loops:
                current = b.value(kernel.AssumeUniformOp(Scope.GRID, current.ssa))
            for piece in cutter.pieces:
                current = _run_piece(current, piece)
            b.insert(kernel.ReturnOp())

        if shared or private:
            b.if_(phase != 0, restore)
        if self._has_early_exits:
            is_waiting = self._frame.load(b, _WAITING, BOOL)
            b.exit_if((phase != 0) & ~is_waiting, kernel.ReturnOp())
            self._frame.store(_WAITING, b.constant(False, BOOL))
        if cutter.has_loops:
            b.loop(dispatch, [phase])
            b.insert(kernel.ReturnOp())
        else:
            dispatch(phase)

    def _save(self, lasting: Sequence[SSAValue]) -> None:
        """Have the threads that end a launch at a sync share the saving of workgroup memory."""
        present = allocate(self._function, "present", 1) if self._has_early_exits else None
        for end in self._suspensions:
            b = Builder.before(end)
            if present is None:
                rank, team = b.id(IdKind.LINEAR), b.constant(self._function.interface.lanes)
                b.insert(kernel.BarrierOp())
            else:
                rank = b.atomic(kernel.Update.ADD, present, 0, 1, in_bounds=True)
                b.insert(kernel.BarrierOp())
                team = b.load(present, 0, in_bounds=True)
            for buffer in lasting:
                self._frame.copy(buffer, rank, team, restore=False)


def _check_can_keep(value: SSAValue) -> None:
    if value.type not in BY_TYPE:
        source = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
        assert source is not None
        raise CompileError(
            f"the {value.type} from this `{source.name}` cannot be kept across a grid sync",
            code="E-GRID-SYNC",
            fix="lower its type to those of `vyre.kernel` before `vyre-resolve-grid-sync`.",
            place=place_of(source),
        )


def _defined_by(op: Operation) -> list[SSAValue]:
    return [*op.results, *(op.carried if isinstance(op, kernel.LoopLikeOp) else ())]


def _run_piece(current: Value, piece: Piece) -> Value:
    """Run a piece if it is the current one, and give the number of the one that then is."""
    b = current.builder
    passed = [current.ssa] if type(piece.block.last_op) is kernel.YieldOp else []
    skip = Block([kernel.YieldOp(*passed)])
    condition = (current == piece.number).ssa
    op = b.insert(kernel.IfOp(condition, [U32.type] * len(passed), piece.block, skip))
    return b[op.results[0]] if passed else current
