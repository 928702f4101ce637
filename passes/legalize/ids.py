"""Ids and lengths, in terms of what every target has: local ids, workgroup ids and arguments.

A device may take a large grid in several dispatches, each of which counts its workgroups from 0.
The launcher passes the missing offset, and the size of the whole grid.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from xdsl.ir import BlockArgument

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.interface import Role
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import replace


@dataclass(frozen=True)
class LowerIdsPass(KernelPass):
    """Compute ids and lengths from local ids, workgroup ids and arguments that the launcher adds.

    `whole_x` says that one dispatch holds any grid's x axis.
    """

    name = "vyre-lower-ids"
    whole_x: bool = False

    def run(self, function: kernel.FuncOp) -> None:
        for op in ops_of(function, kernel.IdOp):
            if not self._is_lowered(function, op):
                b = kernel.Builder.before(op)
                replace(op, self._id(b, function, op.kind.data, op.axis.data))
        require = cache(function.require)
        for length in ops_of(function, kernel.LengthOp):
            element, _, count = kernel.layout_of(buffer := length.buffer)
            if not isinstance(buffer, BlockArgument):
                replace(length, kernel.Builder.before(length).constant(count))
            else:
                name = function.argument_of(buffer).name
                replace(length, require(Role.LENGTH, of=name, bits=element.bits))

    def _is_lowered(self, function: kernel.FuncOp, op: kernel.IdOp) -> bool:
        """Whether this is the hardware's workgroup id, to which an earlier run added the base."""
        user = op.result.first_use.operation if op.result.first_use else op
        return op.kind.data is IdKind.WORKGROUP and any(
            isinstance(x, BlockArgument)
            and x.block is function.body
            and function.argument_of(x).role is Role.BASE
            for x in user.operands
        )

    def _id(
        self, b: kernel.Builder, function: kernel.FuncOp, kind: IdKind, axis: int
    ) -> kernel.Value:
        size = function.interface.workgroup
        match kind:
            case IdKind.LOCAL:
                return b.id(kind, axis) if size[axis] > 1 else b.constant(0)
            case IdKind.WORKGROUP if self.whole_x and axis == 0:
                return b.id(kind, axis)
            case IdKind.WORKGROUP:
                return b.id(kind, axis) + b[function.require(Role.BASE, axis=axis)]
            case IdKind.WORKGROUP_COUNT:
                return b[function.require(Role.GRID, axis=axis)]
            case IdKind.GLOBAL:
                workgroup = self._id(b, function, IdKind.WORKGROUP, axis)
                local = self._id(b, function, IdKind.LOCAL, axis)
                return workgroup * size[axis] + local if size[axis] > 1 else workgroup
            case IdKind.LINEAR:
                linear = self._id(b, function, IdKind.LOCAL, 0)
                for outer, stride in ((1, size[0]), (2, size[0] * size[1])):
                    if size[outer] > 1:
                        linear += b.id(IdKind.LOCAL, outer) * stride
                return linear
