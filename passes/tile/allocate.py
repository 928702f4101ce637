"""Allocating workgroup memory: all tiles share one array, and those not alive together overlap.

A tile lives from its op to its last use, or to the end of a loop that uses it from outside. One
that a store leaves in flight lives throughout its loop. A reduction or a conversion needs scratch
memory only while it runs. Each gets the first offset that fits, the largest first, and its op keeps
that as an attribute. A ring that tensor copies fill also gets an `mbarrier` for each slot, in
memory that nothing else ever uses.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, cast

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel, tile
from vyre.dialects.attributes import NaturalAttr
from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.tile import tile_of
from vyre.passes.base import ops_of, walk
from vyre.passes.tile.base import ARENA, TilePass, ancestor_in, sums_at_once, too_large

OFFSET, BARRIERS = "offset", "barriers"
"""The attributes: where an op's memory starts, and where its barriers do."""
ALIGNMENT = 1024
"""The widest swizzle repeats after so many bytes, and counts them from address 0."""
BARRIER_BYTES = 8
SLACK = 512
"""Room for the barriers."""
RESIDENT = "vyre.resident"
"""The attribute of a function: how many of its workgroups should fit on a multiprocessor."""
_REGISTER_FILE, _OTHER_REGISTERS = 1 << 16, 56
"""Of a multiprocessor, and what a thread needs beside its sums."""
_MOST_SCRATCH = 16 << 10


def scratch_bytes(op: Operation, lanes: int, subgroups: bool) -> int:
    """The memory through which the threads of a reduction or a conversion exchange words."""
    if type(op) is tile.ConvertOp:
        return min(4 * op.tile.size, _MOST_SCRATCH)
    if type(op) is not tile.ReduceOp:
        return 0
    held = tile_of(op.operands[0])
    near = SUBGROUP_SIZE.bit_length() - 1 if subgroups and lanes >= SUBGROUP_SIZE else 0
    if not any(x[op.axis.data] for x in held.distributed.threads[near:]):
        return 0
    words = len(op.tile.distributed.registers(op.tile.shape)) * max(held.itemsize // 4, 1)
    return min(4 * lanes * words, _MOST_SCRATCH)


class Span(NamedTuple):
    """Some bytes that an op needs, between two positions in the function."""

    op: tile.TileOp
    nbytes: int
    first: int
    last: int


class Lifetimes:
    """The memory that a function's ops need, and when."""

    def __init__(self, function: kernel.FuncOp, subgroups: bool = True) -> None:
        ops, self.spans = walk(function.body), list[Span]()
        self._at = {op: k for k, op in enumerate(ops)}
        for k, op in enumerate(ops):
            if type(op) is tile.StageOp or type(op) is tile.AllocOp:
                slots = op.slots.data if type(op) is tile.AllocOp else 1
                self.spans.append(Span(op, slots * op.tile.nbytes, *self._extent(op)))
            elif nbytes := scratch_bytes(op, function.interface.lanes, subgroups):
                self.spans.append(Span(cast(tile.TileOp, op), nbytes, k, k))

    def _extent(self, op: tile.TileOp) -> tuple[int, int]:
        users = (use.operation for use in op.result.uses)
        if any(type(x) is tile.StoreOp and x.in_flight for x in users):
            loop = kernel.enclosing_loop(op) or op
            return self._at[loop], self.last_in(loop)
        return self._at[op], self._end(op, op.result)

    def _end(self, origin: Operation, value: SSAValue) -> int:
        ends = [self._at[origin]]
        for use in value.uses:
            ends.append(self.last_in(ancestor_in(origin.parent, user := use.operation)))
            if type(user) in (tile.AwaitOp, tile.TransposeOp):
                ends.append(self._end(origin, user.results[0]))
        return max(ends)

    def last_in(self, op: Operation) -> int:
        return self._at[op.next_op] - 1 if op.next_op else self._at[op]

    def peak(self, within: Operation | None = None) -> int:
        """The most bytes in use at once, in the whole function or while one op runs."""
        first, last = (self._at[within], self.last_in(within)) if within else (0, len(self._at))
        times = {first, *(x.first for x in self.spans if first <= x.first <= last)}
        return max(sum(x.nbytes for x in self.spans if x.first <= t <= x.last) for t in times)


@dataclass(frozen=True)
class AllocateTilesPass(TilePass):
    """Give each tile in workgroup memory its offset, or refuse those that do not fit."""

    name = "vyre-tile-allocate"
    FOLLOWS = "vyre-tile-place"

    def lower(self, function: kernel.FuncOp) -> None:
        spans = sorted(Lifetimes(function, self.has_subgroups).spans, key=lambda x: -x.nbytes)
        placed: list[tuple[int, Span]] = []
        for span in spans:
            is_tile = type(span.op) in (tile.StageOp, tile.AllocOp)
            alignment, offset = max(min(span.op.tile.nbytes, ALIGNMENT) if is_tile else 0, 16), 0
            for start, other in sorted(placed, key=lambda pair: pair[0]):
                is_alive = other.first <= span.last and span.first <= other.last
                if is_alive and start < offset + span.nbytes:
                    offset = max(offset, -(-(start + other.nbytes) // alignment) * alignment)
            placed.append((offset, span))
            span.op.attributes[OFFSET] = NaturalAttr(offset)
        end = max((offset + span.nbytes for offset, span in placed), default=0)
        for op in (span.op for span in spans):
            if type(op) is tile.AllocOp and op.by.data == "tensor":
                op.attributes[BARRIERS] = NaturalAttr(end)
                end += BARRIER_BYTES * op.slots.data
        if end > (room := max(self.room(function), 1)):
            why = f"tiles need {end:,} bytes of workgroup memory, and {room:,} are free"
            raise too_large(spans[0].op, spans[0].op.tile, end / room, why)
        function.attributes[ARENA] = NaturalAttr(end)
        if self.sm >= 80 and (sums := sums_at_once(ops_of(function, tile.DotOp))):
            # Left alone, `ptxas` may take a few registers too many for a second workgroup.
            registers = sums + _OTHER_REGISTERS * function.interface.lanes
            fitting = min(_REGISTER_FILE // registers, self.all_memory // (end + SLACK), 2)
            if fitting > 1 and function.interface.lanes >= 256:
                function.attributes[RESIDENT] = NaturalAttr(fitting)
