"""Choosing how many threads share a core's vector registers, and which loops they run in turn.

Vectors pay for arithmetic and for consecutive accesses. They do not for a walk through memory:
a gather costs a load for each lane, and a gang stays in a loop until its last thread leaves. So
each op gets a cost both ways, in rough instructions for a whole gang, and a loop counts for several
iterations. A divergent loop that is cheaper as scalar code becomes a serial region. If the whole
kernel is, or if its threads wait for each other, a gang is one thread.

A kernel with subgroup ops has no choice of width: its gang is the subgroup.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import gcd
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation

from vyre.backends.cpu.memory import is_combined
from vyre.common.errors import InputError
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import Builder
from vyre.dialects.scalars import BOOL, BY_TYPE, F64, SUBGROUP_SIZE
from vyre.passes.analysis.kinds import sync_scope
from vyre.passes.analysis.lane_strides import LaneStrides
from vyre.passes.base import KernelPass, ops_of, walk
from vyre.passes.convergence.structure import hoist_returns
from vyre.passes.edits import run_only_if
from vyre.passes.gangs import SERIAL, WIDTH, WIDTHS, YIELD, set_gang_width, suspends

_REGISTERS = 2
"""A float takes two registers, so that two chains of dependent ops hide their latency."""
_NARROWEST = 4
_ITERATIONS, _MOST_ITERATIONS = 8, 64
_OCCUPANCY = 0.6
"""The share of a gang that is still at work in a divergent loop, on average."""
_ACCESS, _GATHERED_LANE, _SERIAL_LANE, _MISPREDICTION, _SUSPEND = 2, 2.5, 4, 3, 12
"""The costs of an access with its bounds check, one lane of a gather, one lane's run of an op or a
serial region, a divergent branch in scalar code, and suspending a gang."""


class _Cost(NamedTuple):
    vector: float
    scalar: float


def _total(costs: Iterable[_Cost]) -> _Cost:
    return _Cost(*map(sum, zip(_Cost(0, 0), *costs, strict=True)))


class _CostModel:
    """The cost of a function for gangs of one width, with the loops that are better serial."""

    def __init__(self, function: kernel.FuncOp, width: int, vector_bits: int) -> None:
        self._width, self._vector_bits = width, vector_bits
        self._strides = LaneStrides(function, width)
        self.serial: list[kernel.LoopLikeOp] = []
        self.total = self._of_block(function.body)

    def _of_block(self, block: Block) -> _Cost:
        return _total(map(self._of_op, ops_in(block)))

    def _of_op(self, op: Operation) -> _Cost:
        if isinstance(op, kernel.LoopLikeOp):
            return self._of_loop(op)
        if op.regions:
            return self._of_branch(op)
        if isinstance(op, kernel.AccessOp):
            return _Cost(self._of_access(op), _ACCESS * self._width)
        if suspends(op):
            return _Cost(_SUSPEND, _SUSPEND * self._width)
        if not op.results or not op.operands:
            return _Cost(0, 0)
        is_scalar = self._strides[op.results[0]] is not None
        return _Cost(1 if is_scalar else self._registers(op), self._width)

    def _registers(self, op: Operation) -> float:
        scalars = [BY_TYPE.get(x.type, BOOL) for x in (*op.operands, *op.results)]
        return max(1, self._width * max(x.bits for x in scalars) / self._vector_bits)

    def _of_access(self, op: kernel.AccessOp) -> float:
        if isinstance(op, kernel.AtomicOp) and is_combined(op, self._strides):
            return _SERIAL_LANE * _ACCESS + self._registers(op)
        is_private = op.layout.space is kernel.Space.PRIVATE
        is_consecutive = self._strides.is_likely_consecutive(op.index) and not is_private
        is_ordered = isinstance(op, kernel.OrderedOp)
        if (is_ordered and self._strides[op.index] == 0) or (is_consecutive and not op.is_atomic):
            return _ACCESS + self._registers(op)
        return self._width * (_SERIAL_LANE if op.writes or op.is_atomic else _GATHERED_LANE)

    def _is_divergent(self, op: Operation) -> bool:
        return not self._strides.uniformity.branch(op, Scope.SUBGROUP)

    def _of_branch(self, op: Operation) -> _Cost:
        vector, scalar = _total(map(self._of_block, blocks_of(op)))
        if not self._is_divergent(op):
            return _Cost(1 + vector * _OCCUPANCY, self._width + scalar * _OCCUPANCY)
        masks = (2 + len(op.results)) * _REGISTERS
        return _Cost(masks + vector, _MISPREDICTION * self._width + scalar * _OCCUPANCY)

    def _of_loop(self, loop: kernel.LoopLikeOp) -> _Cost:
        inner, (vector, scalar) = len(self.serial), self._of_block(loop.body)
        count = loop.trip_count if isinstance(loop, kernel.ForOp) else None
        count = _ITERATIONS if count is None else min(count, _MOST_ITERATIONS)
        vector, scalar = count * (vector + 1), count * (scalar + self._width)
        if not self._is_divergent(loop):
            return _Cost(vector, scalar)
        vector, serial = vector / _OCCUPANCY, scalar + _SERIAL_LANE * self._width
        if serial < vector and not any(map(_needs_gang, walk(loop.body))):
            self.serial[inner:] = [loop]
            return _Cost(serial, scalar)
        return _Cost(vector, scalar)


def _needs_gang(op: Operation) -> bool:
    return sync_scope(type(op)) is not None or suspends(op)


def _serialize(loop: kernel.LoopLikeOp) -> None:
    body = loop.body
    hoist_returns(loop)  # which moves the body to a new loop
    op = body.parent_op()
    assert op is not None
    run_only_if(op, Builder.before(op).ssa(True, BOOL)).attributes[SERIAL] = UnitAttr()


@dataclass(frozen=True)
class FormGangsPass(KernelPass):
    """Choose the width of a gang, and mark the loops that its threads had better run in turn.

    `vector_bits` is the size of a register. `width` overrules the choice, where there is one, and
    leaves no loop serial.
    """

    name = "vyre-cpu-form-gangs"
    vector_bits: int = 256
    width: int = 0

    def run(self, function: kernel.FuncOp) -> None:
        if self.vector_bits < 32 or self.width not in (0, *WIDTHS):
            fix = f"give `vector_bits` from 32, and a `width` among {WIDTHS}."
            raise InputError("there are no such gangs", code="E-OPTION", fix=fix)
        if WIDTH in function.attributes:
            return
        lanes = function.interface.lanes
        is_subgroup = bool(ops_of(function, kernel.SubgroupOp))
        widest = SUBGROUP_SIZE if is_subgroup else self.width or self._preferred(function)
        width = min(widest, 1 << (lanes - 1).bit_length())
        if not is_subgroup and any(YIELD in op.attributes for op in walk(function.body)):
            width = 1
        if width > 1 and not self.width:
            model = _CostModel(function, width, self.vector_bits)
            if not is_subgroup and model.total.vector >= model.total.scalar:
                width = 1
            for loop in model.serial if width > 1 else ():
                _serialize(loop)
        set_gang_width(function, width)
        if lanes % width:
            b = Builder.at_start(function)
            b.exit_if(b.id(IdKind.LINEAR) >= lanes, kernel.ReturnOp())

    def _preferred(self, function: kernel.FuncOp) -> int:
        """The width that fills the registers, or less, so that a gang stays within one row."""
        has_doubles = any(x.type == F64.type for op in walk(function.body) for x in op.results)
        bits = 64 if has_doubles else 32
        width = max(n for n in WIDTHS if bits * n <= _REGISTERS * self.vector_bits)
        x, y, z = function.interface.workgroup
        return gcd(x, width) if y * z > 1 and gcd(x, width) >= _NARROWEST else width
