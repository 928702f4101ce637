"""A layer of the LLVM emitter: subgroup ops, and votes, among the lanes of a gang."""

from __future__ import annotations

import numpy as np
from xdsl.ir import SSAValue

from vyre.backends.cpu.records import RecordEmitter
from vyre.backends.cpu.spellings import element_type, shaped
from vyre.backends.cpu.values import vector_constant
from vyre.dialects import kernel
from vyre.dialects.kernel import operator_of
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, U32, Array, Scalar


class SubgroupEmitter(RecordEmitter):
    def emit_subgroup_barrier(self, op: kernel.SubgroupBarrierOp) -> None:
        """A gang is in lockstep."""

    def emit_subgroup_ballot(self, op: kernel.BallotOp) -> None:
        condition = self.shape(op.condition, self.lanes)
        self.define(op.result, self.widened(self.lane_bits(condition), self.lanes))

    def emit_subgroup_reduce(self, op: kernel.ReduceOp) -> None:
        values = self.shape(op.value, self.lanes)
        self.define(op.result, self.reduce(op.reduction.data, Scalar.of(op.value), values))

    def emit_subgroup_shuffle(self, op: kernel.ShuffleOp) -> None:
        scalar, lanes, shape = Scalar.of(op.value), self.lanes, self.lanes_of(op.result)
        type, value = shaped(element_type(scalar), lanes), self.shape(op.value, lanes)
        last = self.number(lanes - 1, shape)
        source = self.apply("and", U32, shape, self.shape(op.lane, shape), last)
        if shape == 1:
            moved = self.let(f"extractelement {type} {value}, i32 {source}") if lanes > 1 else value
        elif (pattern := self.pattern_of(op.lane)) is not None:
            order = f"{shaped('i32', lanes)} {vector_constant(np.resize(pattern % lanes, lanes))}"
            moved = self.let(f"shufflevector {type} {value}, {type} poison, {order}")
        else:
            self.line(f"store {type} {value}, ptr {(array := self.slot(type, 0))}")
            moved = self.gather(scalar, array, source, self.number(1, lanes, BOOL))
        self.define(op.result, moved)

    def pattern_of(self, value: SSAValue, depth: int = 8) -> Array | None:
        """A value in each lane, if it is the same in every gang: `(lane - 4) & 31`."""
        name, operands = operator_of(value)
        if (bits := kernel.constant_bits(value)) is not None:
            return Scalar.of(value).array(bits)
        is_low_bits = name == "and" and kernel.constant_bits(operands[1]) == self.lanes - 1
        if is_low_bits and self.strides.is_aligned(operands[0]):
            return np.arange(self.lanes, dtype=Scalar.of(value).dtype)
        if not name or not depth or not Scalar.of(operands[-1]).is_integer:
            return None
        patterns = (self.pattern_of(operand, depth - 1) for operand in operands)
        known = [pattern for pattern in patterns if pattern is not None]
        with np.errstate(all="ignore"):
            return OPERATORS[name].evaluate(*known) if len(known) == len(operands) else None
