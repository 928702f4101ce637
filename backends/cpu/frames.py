"""The layout of the memory in which a core runs a workgroup, with a coroutine frame for each gang.

A gang is a coroutine that suspends at each barrier and yield. Its *frame* holds its private arrays,
and the values that are live across a suspend point, which are *kept*. The suspend points cut the
function's text into sections, and a value is kept if it is used outside the one that defines it. A
loop around a suspend point also begins a section, since its back edge comes from a later one.

    | each gang's state | workgroup array | workgroup array | frame | frame | …
"""

from __future__ import annotations

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel.storage import allocs_in
from vyre.dialects.scalars import Scalar
from vyre.passes.analysis.lane_strides import LaneStrides
from vyre.passes.base import mark_around, walk
from vyre.passes.gangs import suspends

ALIGNMENT = 64


class _Offsets(dict[SSAValue, int]):
    size = 0

    def add(self, value: SSAValue, nbytes: int) -> None:
        alignment = min(1 << (nbytes - 1).bit_length(), ALIGNMENT)
        self[value] = self.size + -self.size % alignment
        self.size = self[value] + nbytes


class MemoryLayout:
    """The offset of each workgroup array in the memory, and of each kept value in a frame."""

    def __init__(self, function: kernel.FuncOp, width: int, strides: LaneStrides) -> None:
        is_one_gang = function.interface.lanes <= width
        self.suspend_points = [] if is_one_gang else list(filter(suspends, walk(function.body)))
        self.shared, self.frame = _Offsets(), _Offsets()
        gangs = -(-function.interface.lanes // width) if self.suspend_points else 1
        self.shared.size = self.state_bytes = 4 * gangs * bool(self.suspend_points)
        for op in allocs_in(function, kernel.Space.WORKGROUP):
            self.shared.add(op.result, op.layout.nbytes)
        for op in allocs_in(function, kernel.Space.PRIVATE):
            self.frame.add(op.result, op.layout.nbytes * width)
        self.kept = _Liveness(function, self.suspend_points).kept if self.suspend_points else {}
        for value in self.kept:
            lanes = width if strides[value] is None else 1
            self.frame.add(value, -(-Scalar.of(value).bits * lanes // 8))
        self.first_frame = self.shared.size + -self.shared.size % ALIGNMENT
        self.frame_bytes = self.frame.size + -self.frame.size % (4 * width if width > 1 else 8)
        self.nbytes = self.first_frame + gangs * self.frame_bytes


class _Liveness:
    def __init__(self, function: kernel.FuncOp, suspend_points: list[Operation]) -> None:
        self.kept: dict[SSAValue, None] = {}
        self._suspending: set[Operation] = set()
        for op in suspend_points:
            mark_around(op, self._suspending, function)
        self._defined_in: dict[SSAValue, int] = {}
        self._section = 0
        for op in ops_in(function.body):
            self._visit(op)

    def _use(self, *values: SSAValue) -> None:
        for value in values:
            if self._defined_in.get(value, self._section) != self._section:
                self.kept[value] = None

    def _visit(self, op: Operation) -> None:
        self._use(*op.operands)
        self._section += op in self._suspending and type(op) is not kernel.IfOp
        for block in blocks_of(op):
            self._visit_block(block)
        if type(op) is kernel.ForOp:
            self._use(op.counter, op.upper)
        if op.operands or op.regions:  # Constants, ids and arrays need no keeping.
            self._defined_in.update(dict.fromkeys(op.results, self._section))

    def _visit_block(self, block: Block) -> None:
        self._defined_in.update(dict.fromkeys(block.args, self._section))
        for op in ops_in(block):
            self._visit(op)
