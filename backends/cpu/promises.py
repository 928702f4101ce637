"""Dropping the flags that remove safety checks, since a false one could crash the host process.

Stored or hand-written IR may say `proven` of a division by zero, or `in_bounds` of any index.
"""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.passes.base import KernelPass, walk


@dataclass(frozen=True)
class DropPromisesPass(KernelPass):
    """Remove what would spare a check, and ask the launcher for the length of each buffer used."""

    name = "vyre-cpu-drop-promises"

    def run(self, function: kernel.FuncOp) -> None:
        for op in walk(function.body):
            if type(op) in kernel.OPERATOR_NAMES:
                for flag in ("proven", "no_wrap", "native", "no_contract"):
                    op.properties.pop(flag, None)
            else:
                op.properties.pop("in_bounds", None)
        for buffer in function.body.args:
            if type(buffer.type) is kernel.BufferType and buffer.first_use is not None:
                name, bits = function.argument_of(buffer).name, buffer.type.data.element.bits
                function.require(Role.LENGTH, of=name, bits=bits)
