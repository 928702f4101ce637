"""What the three emitters share: the walk, the name of each value, and the choice of a spelling.

An emitter prints `vyre.kernel.NAME` with its method `emit_NAME`, and every operator with
`emit_operator`. An op that it has no method for is an error.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import ClassVar

from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.operators import Signature


@cache
def _method_for(op_name: str) -> str:
    name = op_name.removeprefix("vyre.kernel.")
    return "emit_operator" if name in kernel.OPERATOR_OPS else f"emit_{name}"


class Emitter:
    """The state of printing one legal function. `self[value]` is the text that names a value."""

    LANGUAGE: ClassVar[str]
    SPELLINGS: ClassVar[Mapping[Signature, str]]
    RAW_SPELLINGS: ClassVar[Mapping[Signature, str]]
    """The target's shortcuts, which only an op with a flag may take."""

    def __init__(self, function: kernel.FuncOp) -> None:
        self.function = function
        self.names: dict[SSAValue, str] = {}
        self.lines: list[str] = []

    def __getitem__(self, value: SSAValue) -> str:
        return self.names[value]

    def block(self, block: Block) -> None:
        for op in block.ops:
            if (method := getattr(self, _method_for(op.name), None)) is None:
                raise self.unprintable(op)
            method(op)

    def spelling(self, op: kernel.OperatorOp) -> str:
        signature = op.signature
        if op.flags and signature in self.RAW_SPELLINGS:
            return self.RAW_SPELLINGS[signature]
        if signature not in self.SPELLINGS:
            raise self.unprintable(op)
        return self.SPELLINGS[signature]

    def emit_assume_uniform(self, op: kernel.AssumeUniformOp) -> None:
        self.names[op.result] = self[op.value]

    def unprintable(self, op: Operation) -> CompileError:
        """The error for an op that legalisation should not have left."""
        on = f" on {op.scalar}" if isinstance(op, kernel.OperatorOp) else ""
        return CompileError(
            f"there is no {self.LANGUAGE} for `{op.name}`{on}",
            code="E-NO-SPELLING",
            fix="rewrite the op into ops of `vyre.kernel` that the target spells.",
            place=place_of(op),
        )
