"""The rule that threads which wait for each other must all arrive."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation

from vyre.common.errors import CompileError, Diagnostic, warn
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.passes.analysis.kinds import sync_scope
from vyre.passes.analysis.uniformity.analysis import Finding, Uniformity, Verdict
from vyre.passes.base import KernelPass, walk


@dataclass(frozen=True)
class CheckBarriersPass(KernelPass):
    """Refuse a barrier under divergent control, and a grid sync under any that is not uniform.

    Threads that have returned do not count. A barrier under Unknown control gets a warning.
    """

    name = "vyre-check-barriers"

    def run(self, function: kernel.FuncOp) -> None:
        scopes = Scope.WORKGROUP, Scope.GRID
        barriers = [op for op in walk(function.body) if sync_scope(type(op)) in scopes]
        if nested := [op for op in barriers if op.parent is not function.body]:
            check_barriers(nested, Uniformity(function))


def check_barriers(barriers: list[Operation], uniformity: Uniformity) -> None:
    """Raise one error for all the barriers, grid syncs and collectives that break the rule."""
    errors = []
    for op in barriers:
        scope = sync_scope(type(op)) or Scope.WORKGROUP
        finding = uniformity.control(op, scope, count_returned=False)
        if finding:
            continue
        if scope is Scope.GRID:
            errors.append(_uneven_grid_sync(op, finding))
        elif finding.verdict is Verdict.DIVERGENT:
            errors.append(_divergent_barrier(op, finding))
        else:
            warn(
                "this barrier is under a condition that the workgroup's lanes may not agree on",
                code="W-BARRIER-UNKNOWN",
                fix="put a barrier between the writes and the load that the condition reads, or,"
                " if all lanes do agree, pass the value through `assume_uniform`.",
                place=place_of(op),
                notes=finding.causes,
            )
    if errors:
        raise CompileError.of(errors)


def _divergent_barrier(op: Operation, finding: Finding) -> Diagnostic:
    return Diagnostic(
        "V010",
        "this barrier is under divergent control flow: only some lanes of a workgroup reach it",
        "move the barrier out of the branch or loop, or make the condition the same in all lanes.",
        place_of(op),
        finding.causes,
    )


def _uneven_grid_sync(op: Operation, finding: Finding) -> Diagnostic:
    what = "collective" if isinstance(op, kernel.CollectiveOp) else "grid sync"
    how = "is divergent" if finding.verdict is Verdict.DIVERGENT else "may not be uniform"
    return Diagnostic(
        "V010",
        f"this {what} is under control flow that {how} across the grid",
        f"move the {what} out of the branch or loop, or, if all lanes of the grid do agree on the"
        " condition, pass it through `assume_uniform` at grid scope.",
        place_of(op),
        finding.causes,
    )
