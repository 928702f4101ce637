"""The base class of conversion passes: legalise, print, and leave a `vyre.kernel.binary`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.kernel.storage import bytes_in
from vyre.passes.arrays.lower import LowerArraysPass
from vyre.passes.base import KernelPass, walk
from vyre.passes.legalize.threads import GuardThreadsPass

_UNRESOLVED: dict[type[Operation], tuple[str, str, str]] = {
    kernel.CallOp: (
        "E-CALL",
        "a call that was not inlined",
        "define a `device_func` of that name and run `vyre-inline`, or replace the call in a pass.",
    ),
    kernel.GridSyncOp: (
        "E-GRID-SYNC",
        "a grid sync, and will not weaken it to a workgroup barrier",
        "run `vyre-resolve-grid-sync` first, as the default pipeline does.",
    ),
    kernel.CollectiveOp: (
        "E-COLLECTIVE",
        "a collective",
        "run `vyre-resolve-grid-sync` first, as the default pipeline does.",
    ),
}


@dataclass(frozen=True)
class ConversionPass(KernelPass, ABC):
    """Converts each function to one target. With `emit=false` it stops after legalising.

    With `debuginfo`, the text says which source line each instruction comes from.
    """

    TARGET: ClassVar[str]
    emit: bool = True
    debuginfo: bool = field(default=False, kw_only=True)

    @abstractmethod
    def legalizations(self) -> Sequence[KernelPass]:
        """The passes that leave only what the emitter prints. Running one twice does no harm."""

    @abstractmethod
    def print(self, function: kernel.FuncOp) -> str:
        """The target text of a legal function."""

    def features(self, function: kernel.FuncOp) -> Sequence[str]:
        """What a legal function needs of a device."""
        return ()

    def run(self, function: kernel.FuncOp) -> None:
        self._refuse_unresolved(function)
        for legalization in (LowerArraysPass(), GuardThreadsPass(), *self.legalizations()):
            legalization.run(function)
        if not self.emit:
            return
        self._refuse_foreign(function)
        function.update(
            workgroup_bytes=bytes_in(function, kernel.Space.WORKGROUP),
            features=tuple(self.features(function)),
        )
        binary = kernel.ObjectOp(self.TARGET, function.interface, self.print(function))
        Rewriter.replace_op(function, binary.at(function.location))

    def _refuse_foreign(self, function: kernel.FuncOp) -> None:
        """Refuse ops of other dialects. It follows the legalisations, which may lower some."""
        if left := [op for op in walk(function.body) if not op.name.startswith("vyre.")]:
            op = min(left, key=lambda op: op.dialect_name() == "builtin")  # casts come last
            raise CompileError(
                f"`{self.name}` cannot emit `{op.name}`, an op of another dialect",
                code="E-NO-SPELLING",
                fix="lower it to ops of `vyre.kernel` in a pass before the conversion.",
                place=place_of(op),
            )

    def _refuse_unresolved(self, function: kernel.FuncOp) -> None:
        for op in walk(function.body):
            if (found := _UNRESOLVED.get(type(op))) is not None:
                code, what, fix = found
                named = f": {op.callee.data!r}" if isinstance(op, kernel.CallOp) else ""
                message = f"`{self.name}` cannot emit {what}{named}"
                raise CompileError(message, code=code, fix=fix, place=place_of(op))
