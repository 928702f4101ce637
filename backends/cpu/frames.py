"""The memory in which a core keeps a workgroup while it runs it, and what a gang keeps there.

A gang that stops at a barrier or yields is a coroutine: its *frame* holds its private arrays, and
the values that it needs afterwards. The stops cut the function into stretches, in the order of its
text, and a value is kept if it is used in another stretch than its own. A loop that holds a stop
begins a stretch, since its back edge comes from a later one.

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
        is_alone = function.interface.lanes <= width
        self.stops = [] if is_alone else list(filter(suspends, walk(function.body)))
        self.shared, self.frame = _Offsets(), _Offsets()
        gangs = -(-function.interface.lanes // width) if self.stops else 1
        self.shared.size = self.state_bytes = 4 * gangs * bool(self.stops)
        for op in allocs_in(function, kernel.Space.WORKGROUP):
            self.shared.add(op.result, op.layout.nbytes)
        for op in allocs_in(function, kernel.Space.PRIVATE):
            self.frame.add(op.result, op.layout.nbytes * width)
        self.kept = _Stretches(function, self.stops).kept if self.stops else {}
        for value in self.kept:
            lanes = width if strides[value] is None else 1
            self.frame.add(value, -(-Scalar.of(value).bits * lanes // 8))
        self.first_frame = self.shared.size + -self.shared.size % ALIGNMENT
        self.frame_bytes = self.frame.size + -self.frame.size % (4 * width if width > 1 else 8)
        self.nbytes = self.first_frame + gangs * self.frame_bytes


class _Stretches:
    def __init__(self, function: kernel.FuncOp, stops: list[Operation]) -> None:
        self.kept: dict[SSAValue, None] = {}
        self._holders: set[Operation] = set()
        for op in stops:
            mark_around(op, self._holders, function)
        self._homes: dict[SSAValue, int] = {}
        self._stretch = 0
        for op in ops_in(function.body):
            self._visit(op)

    def _use(self, *values: SSAValue) -> None:
        for value in values:
            if self._homes.get(value, self._stretch) != self._stretch:
                self.kept[value] = None

    def _visit(self, op: Operation) -> None:
        self._use(*op.operands)
        self._stretch += op in self._holders and type(op) is not kernel.IfOp
        for block in blocks_of(op):
            self._visit_block(block)
        if type(op) is kernel.ForOp:
            self._use(op.counter, op.upper)
        if op.operands or op.regions:  # Constants, ids and arrays are at hand everywhere.
            self._homes.update(dict.fromkeys(op.results, self._stretch))

    def _visit_block(self, block: Block) -> None:
        self._homes.update(dict.fromkeys(block.args, self._stretch))
        for op in ops_in(block):
            self._visit(op)
