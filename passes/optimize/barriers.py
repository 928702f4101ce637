"""Barriers that order nothing new, and workgroup memory that needs no zeros."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.interface import Interface
from vyre.dialects.kernel import constant_bits, producer
from vyre.passes.analysis.affine import Linear, linear
from vyre.passes.analysis.block_summary import trip_count
from vyre.passes.analysis.kinds import KINDS, Kind, is_pure, reads_constant_memory
from vyre.passes.base import KernelPass
from vyre.passes.edits import erase

_BARRIERS = (kernel.BarrierOp, kernel.GridSyncOp)


def _merge(block: Block) -> None:
    last: Operation | None = None
    for op in ops_in(block):
        if type(op) is kernel.BarrierOp and last is not None:
            if type(last) is kernel.BarrierOp and op.workgroup_only is None:
                last.workgroup_only = None
            erase(op)
        elif type(op) in _BARRIERS:
            if type(last) is kernel.BarrierOp:
                erase(last)
            last = op
        elif not is_pure(op) and not reads_constant_memory(op):
            last = None
            for inner in blocks_of(op):
                _merge(inner)


@dataclass(frozen=True)
class MergeBarriersPass(KernelPass):
    """Drop a barrier that only arithmetic separates from another barrier or a grid sync."""

    name = "vyre-merge-barriers"

    def run(self, function: kernel.FuncOp) -> None:
        _merge(function.body)


def _offset_from_thread(index: Linear, interface: Interface) -> int | None:
    """The k of an index that is the thread's linear index plus k."""
    terms, offset = index
    ids = {}
    for value, factor in terms:
        if type(op := producer(value)) is not kernel.IdOp:
            return None
        ids[op.kind.data, op.axis.data] = factor
    x, y, _ = size = interface.workgroup
    by_axis = {(IdKind.LOCAL, a): n for a, n in enumerate((1, x, x * y)) if size[a] > 1}
    is_linear_id = len(ids) == len(terms) and ids in (by_axis, {(IdKind.LINEAR, 0): 1})
    return offset if is_linear_id else None


def _is_unmasked_in_workgroup(op: kernel.StoreOp) -> bool:
    return op.mask is None and op.layout.space is kernel.Space.WORKGROUP


class _Initialisation:
    """Follows the code that every thread runs, up to where some thread may leave it.

    An alloc needs no zeros if the threads between them store to all of it, and synchronise at a
    barrier, before any of them reads it.
    """

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.offsets: dict[SSAValue, set[int]] = defaultdict(set)
        self.read: set[SSAValue] = set()
        self.stopped = False

    def visit(self, block: Block, by_all: bool) -> None:
        for op in block.ops:
            kind = KINDS[type(op)]
            self.stopped |= kind is Kind.EXIT or (kind is Kind.JUMP and not by_all)
            if self.stopped:
                return
            if type(op) in _BARRIERS and by_all:
                self._settle()
            elif kind is Kind.STORE:
                if by_all and type(op) is kernel.StoreOp and _is_unmasked_in_workgroup(op):
                    offset = _offset_from_thread(linear(op.index), self.interface)
                    self.offsets[op.buffer].update(() if offset is None else [offset])
            elif kind is not Kind.OPERATOR and type(op) is not kernel.LengthOp:
                self.read.update(op.operands)
                for inner in blocks_of(op):
                    self.visit(inner, by_all and bool(trip_count(op)))
                if by_all and type(op) is kernel.ForOp and not self.stopped:
                    self._note_stripes(op)

    def _note_stripes(self, loop: kernel.ForOp) -> None:
        """After a loop from 0 whose iteration k stores at the thread's index plus k workgroups."""
        if constant_bits(loop.lower) != 0 or type(loop.body.last_op) is not kernel.ContinueOp:
            return
        threads = self.interface.lanes
        for op in loop.body.ops:
            if type(op) is kernel.StoreOp and _is_unmasked_in_workgroup(op):
                terms, offset = linear(op.index)
                rest = terms - {(loop.counter, threads)}
                if rest != terms and _offset_from_thread(Linear(rest, offset), self.interface) == 0:
                    end = min((trip_count(loop) or 0) * threads, op.layout.count)
                    self.offsets[op.buffer].update(range(0, end, threads))

    def _settle(self) -> None:
        for buffer, offsets in self.offsets.items():
            needed = range(0, kernel.layout_of(buffer).count, self.interface.lanes)
            if buffer not in self.read and offsets.issuperset(needed):
                cast(kernel.AllocOp, producer(buffer)).uninitialized = UnitAttr()
        self.offsets.clear()


@dataclass(frozen=True)
class SkipZeroingPass(KernelPass):
    """Mark workgroup memory `uninitialized` if all of it is written before any is read."""

    name = "vyre-skip-zeroing"

    def run(self, function: kernel.FuncOp) -> None:
        if kernel.allocs_in(function, kernel.Space.WORKGROUP):
            _Initialisation(function.interface).visit(function.body, by_all=True)
