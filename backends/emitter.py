"""What all emitters share: the walk, the name of each value, and the choice of a spelling.

An emitter prints `vyre.kernel.NAME` with its method `emit_NAME`, and every operator with
`emit_operator`. An op that it has no method for is an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import permutations
from typing import Any, ClassVar, TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError, SourceLocation
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.operators import Flag, Signature
from vyre.dialects.scalars import SCALARS, Scalar

Row: TypeAlias = tuple[str, Iterable[Scalar], str]
"""An operator's name, some types of operand, and its spelling for them."""
_LONGEST_FILE_NAME = 4096


def spelling_table(rows: list[Row], cast: Callable[[Scalar, Scalar], str]) -> dict[Signature, str]:
    """The spellings of the rows, and of the cast from each type to every other."""
    table = {(name, scalar): text for name, scalars, text in rows for scalar in scalars}
    return table | {(f"to_{b}", a): cast(a, b) for a, b in permutations(SCALARS, 2)}


@cache
def _method_for(op: type[Operation]) -> str:
    name = "operator" if op in kernel.OPERATOR_NAMES else op.name.removeprefix("vyre.kernel.")
    return f"emit_{name.removeprefix('vyre.').replace('.', '_')}"


class Emitter:
    """The state of printing one legal function. `self[value]` is the text that names a value."""

    TARGET: ClassVar[str]
    LANGUAGE: ClassVar[str]
    SPELLINGS: ClassVar[Mapping[Signature, str]]
    FLAGGED_SPELLINGS: ClassVar[Mapping[Signature, str]]
    """The target's shortcuts, which only an op with a flag may take."""
    LINE_MARKER: ClassVar[str]
    """Says where the next instructions come from, given `{file}`, `{line}` and `{column}`."""

    def __init__(self, function: kernel.FuncOp, debuginfo: bool, architecture: int = 0) -> None:
        self.function, self.debuginfo, self.architecture = function, debuginfo, architecture
        self.names: dict[SSAValue, str] = {}
        self.lines: list[str] = []
        self.indent = "  "
        self.exits: dict[type[Operation], Any] = {}
        """Where each kind of jump leads from the current block."""
        self.files: dict[str, int] = {}
        """The number of each source file that a marker names."""
        self.origin: SourceLocation | None = None
        self.marked: SourceLocation | None = None
        """With `debuginfo`: the current op's location, and that of the last marker printed."""

    def __getitem__(self, value: SSAValue) -> str:
        return self.names[value]

    def block(self, block: Block) -> None:
        outer, op = self.origin, block.first_op
        while op is not None:
            if (method := getattr(self, _method_for(type(op)), None)) is None:
                raise self.unprintable(op)
            if self.debuginfo:
                self.origin = place_of(op)
            method(op)
            op = op.next_op
        self.origin = outer

    def region(self, block: Block, exits: dict[type[Operation], Any]) -> None:
        outer, self.exits = self.exits, self.exits | exits
        self.block(block)
        self.exits = outer

    def line(self, text: str) -> None:
        if (place := self.origin) is not None and place.line and place != self.marked:
            name = "".join(c if c.isprintable() else "?" for c in place.file[:_LONGEST_FILE_NAME])
            number, self.marked = self.files.setdefault(name, len(self.files) + 1), place
            line, column = (min(n, 2**31 - 1) for n in (place.line, place.column))
            marker = self.LINE_MARKER.format(file=number, line=line, column=column)
            self.lines.append(self.indent + marker)
        self.lines.append(self.indent + text)

    @classmethod
    def find_spelling(cls, op: kernel.OperatorOp, architecture: int = 0) -> str | None:
        """The template for an operator, if the target has one on this architecture."""
        if (own := op.OPERATOR.spellings) is not None:
            found = own.get(cls.TARGET)
            return found.text if found and found.architecture <= architecture else None
        signature = op.signature
        if signature in cls.FLAGGED_SPELLINGS and set(op.flags) - {Flag.NO_WRAP}:
            return cls.FLAGGED_SPELLINGS[signature]
        return cls.SPELLINGS.get(signature)

    def spelling(self, op: kernel.OperatorOp) -> str:
        if (text := self.find_spelling(op, self.architecture)) is None:
            raise self.unprintable(op)
        return text

    def emit_assume_uniform(self, op: kernel.AssumeUniformOp) -> None:
        self.names[op.result] = self[op.value]

    def unprintable(self, op: Operation) -> CompileError:
        """The error for an op that legalisation should not have left."""
        on, fix = "", "rewrite the op into ops of `vyre.kernel` that the target spells."
        if isinstance(op, kernel.OperatorOp):
            on = f" on {op.scalar}"
            if (own := op.operator.spellings) is not None:
                fix = f"give `define_operator` a `formula`, or a spelling as `{self.TARGET}`."
                if self.TARGET in own:
                    on = f" before sm_{own[self.TARGET].architecture}"
                    fix = "give `define_operator` a `formula`, or compile for a later `sm`."
        return CompileError(
            f"there is no {self.LANGUAGE} for `{op.name}`{on}",
            code="E-NO-SPELLING",
            fix=fix,
            place=place_of(op),
        )
