"""How each value varies across the lanes of a gang: not at all, by a constant stride, or freely.

A value with a stride is `first + stride * lane`, wrapping as its type does, so a scalar holds it.
A uniform value has stride 0, and an access whose index has stride 1 is a vector load or store.

    row = global_id(1)                  stride 0, from the uniformity analysis
    i = row * width + global_id(0)      stride 1
    j = 2 * i - 1                       stride 2
    k = min(i + 1, last)                no stride, but *likely* consecutive

Likely indices are consecutive except at some edge, which is worth a test at run time. A carried
value is taken to keep the stride that it starts with, and the sweep is repeated if it does not.
"""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Block, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Scope
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import OPERATOR_NAMES, constant_bits
from vyre.dialects.operators import INTEGER_CASTS
from vyre.dialects.scalars import BY_TYPE, Scalar
from vyre.passes.analysis.affine import linear
from vyre.passes.analysis.uniformity.analysis import Uniformity

_KEEPS_RUNS = {"add", "sub", "min", "max", "select", "rem", *INTEGER_CASTS}
"""The operators that leave most runs of consecutive numbers so, if the other operand is uniform."""


class LaneStrides:
    """The strides of a function's values, in gangs of `width` threads."""

    def __init__(self, function: kernel.FuncOp, width: int) -> None:
        self.uniformity, self._width = Uniformity(function, gang=width), width
        self._workgroup = function.interface.workgroup
        self._strides: dict[SSAValue, int | None] = {}
        self._aligned: set[SSAValue] = set()
        self._likely: set[SSAValue] = set()
        self._broken: set[SSAValue] = set()  # carried values that do not keep their stride
        self._scattered: set[SSAValue] = set()  # and those that do not stay likely consecutive
        broken = -1
        while width > 1 and broken < len(self._broken) + len(self._scattered):
            broken = len(self._broken) + len(self._scattered)
            self._aligned.clear()
            self._likely.clear()
            self._visit(function.body)

    def __getitem__(self, value: SSAValue) -> int | None:
        return self._strides.get(value, 0)

    def is_likely_consecutive(self, value: SSAValue) -> bool:
        return self[value] == 1 or value in self._likely

    def is_aligned(self, value: SSAValue) -> bool:
        """Whether it has stride 1 from a multiple of the width: its low bits are the lane."""
        return value in self._aligned

    def _is_uniform(self, value: SSAValue) -> bool:
        return bool(self.uniformity.value(value, Scope.SUBGROUP))

    def _visit(self, block: Block) -> None:
        for op in ops_in(block):
            if isinstance(op, kernel.LoopLikeOp):
                self._visit_loop(op)
            else:
                for inner in blocks_of(op):
                    self._visit(inner)
            for result in op.results:
                if self._is_uniform(result):
                    continue
                if type(op) is kernel.IdOp:
                    self._strides[result] = self._of_id(op)
                elif result.type in BY_TYPE and (name := OPERATOR_NAMES.get(type(op))):
                    self._strides[result] = self._of_operator(name, op.operands, result)
                else:
                    self._strides[result] = None
                    if type(op) is kernel.IfOp:
                        ends = map(kernel.terminator_of, blocks_of(op))
                        given = [
                            x.operands[result.index] for x in ends if type(x) is kernel.YieldOp
                        ]
                        self._inherit_likelihood(result, given)

    def _visit_loop(self, loop: kernel.LoopLikeOp) -> None:
        repeats = [jump for jump in kernel.jumps_of(loop) if type(jump) is kernel.ContinueOp]
        for value, start in zip(loop.body.args, loop.starts, strict=True):
            if not self._is_uniform(value):
                is_kept = value not in self._broken and (
                    len(repeats) == 1 or value not in loop.carried
                )
                self._strides[value] = (self[start] or None) if is_kept else None
                self._inherit_likelihood(value, [] if value in self._scattered else [start])
        self._visit(loop.body)
        for jump in repeats:
            for value, following in zip(loop.carried, jump.operands, strict=True):
                if self[value] and self[following] != self[value]:
                    self._broken.add(value)
                if value in self._likely and not self.is_likely_consecutive(following):
                    self._scattered.add(value)

    def _inherit_likelihood(self, value: SSAValue, sources: Sequence[SSAValue]) -> None:
        if any(map(self.is_likely_consecutive, sources)):
            self._likely.add(value)

    def _of_id(self, op: kernel.IdOp) -> int | None:
        x, y, z = self._workgroup
        is_row = op.axis.data == 0 and (x % self._width == 0 or y == z == 1)
        if not is_row and op.kind.data is not IdKind.LINEAR:
            return None
        if op.kind.data is not IdKind.GLOBAL or x % self._width == 0:
            self._aligned.add(op.result)
        return 1

    def _of_operator(self, name: str, operands: Sequence[SSAValue], result: SSAValue) -> int | None:
        scalar, strides = Scalar.of(result), [self[x] for x in operands]
        if all(stride == 0 for stride in strides):
            return 0
        if not scalar.is_integer or Scalar.of(operands[-1]).is_float:
            return None
        if name in _KEEPS_RUNS:
            data = operands[name == "select" :][: 1 if name in ("sub", "rem") else None]
            if name == "select" or sum(stride != 0 for stride in strides) == 1:
                self._inherit_likelihood(result, data)
        known = [stride for stride in strides if stride is not None]
        if len(known) < len(strides):
            return None
        if self._stays_aligned(name, operands):
            self._aligned.add(result)
            return 1
        stride = combined_stride(name, operands, known, scalar)
        return None if stride is None else stride % (1 << scalar.bits)

    def _stays_aligned(self, name: str, operands: Sequence[SSAValue]) -> bool:
        value, other = operands[0], operands[-1]
        if name == "add" and other in self._aligned:
            value, other = other, value
        if value not in self._aligned:
            return False
        if name == "add":
            return self[other] == 0 and linear(other).is_multiple_of(self._width)
        bits, low = constant_bits(other), self._width - 1
        if name == "and" and bits is not None:
            return bits & low == low
        if name == "rem" and bits:
            return bits & low == 0 and not Scalar.of(value).is_signed
        return name in INTEGER_CASTS


def combined_stride(
    name: str, operands: Sequence[SSAValue], strides: Sequence[int], result: Scalar
) -> int | None:
    """The stride of an operator's result, by the ring laws alone."""
    a, b, by = strides[0], strides[-1], kernel.constant_value(operands[-1])
    if name in ("add", "sub"):
        return a + b if name == "add" else a - b
    if name in ("mul", "shl") and isinstance(by, int):
        return a * by if name == "mul" else a << by % result.bits
    if name in INTEGER_CASTS:
        return a if result.bits <= Scalar.of(operands[0]).bits else None
    return b if name == "select" and a == 0 and strides[1] == b else None
