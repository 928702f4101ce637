"""The rule that all threads of a workgroup run each tile op, and on the same operands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from vyre.common.errors import CompileError, Diagnostic, warn
from vyre.dialects import kernel, tile
from vyre.dialects.attributes import Threads
from vyre.dialects.base import place_of
from vyre.passes.analysis.uniformity.analysis import Finding, Uniformity, Verdict
from vyre.passes.base import ops_of
from vyre.passes.tile.base import TilePass

_CONTROL = (
    "this tile op is under control flow that {} among the lanes of a workgroup",
    "move it out of the branch or loop, or make the condition the same in all lanes.",
)
_ORIGIN = (
    "the origin of this tile {} among the lanes of a workgroup",
    "compute it from `vyre.workgroup_id`, not from a lane's own id.",
)
_OPERAND = (
    "an operand of this tile op {} among the lanes of a workgroup",
    "use a number that all lanes share; `tile.arange` gives each element its position.",
)


def _findings(op: tile.TileOp, uniformity: Uniformity) -> Iterator[tuple[Finding, str, str]]:
    yield uniformity.control(op), *_CONTROL
    origin = op.box.origin if isinstance(op, tile.BoxOp) else ()
    for operand in op.operands:
        yield uniformity.value(operand), *(_ORIGIN if operand in origin else _OPERAND)


@dataclass(frozen=True)
class CheckTilesPass(TilePass):
    """Refuse a tile op whose control flow or operands are divergent, and warn if they may be."""

    name = "vyre-tile-check"

    def lower(self, function: kernel.FuncOp) -> None:
        uniformity, has_warned = Uniformity(function), False
        for op in ops_of(function, tile.TileOp):
            for finding, message, fix in _findings(op, uniformity):
                if finding.verdict is Verdict.DIVERGENT:
                    text, place = message.format("differs"), place_of(op)
                    raise CompileError.of(
                        [Diagnostic("E-DIVERGENT", text, fix, place, finding.causes)]
                    )
                if not finding and not has_warned:
                    has_warned = True
                    warn(
                        message.format("may differ"),
                        code="W-TILE-UNKNOWN",
                        fix="if all lanes do agree, pass the value through `assume_uniform`.",
                        place=place_of(op),
                        notes=finding.causes,
                    )
        if function.interface.threads is Threads.EXACT:
            function.update(threads=Threads.ROUNDED)
