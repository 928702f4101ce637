"""The uniformity report: for each branch and loop, whether threads agree on it, and why not."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from vyre.common.errors import Note, SourceLocation
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.base import blocks_of, place_of
from vyre.passes.analysis.uniformity.analysis import Uniformity, Verdict
from vyre.passes.analysis.uniformity.graph import tested_by
from vyre.passes.analysis.uniformity.subject import functions_to_report, located
from vyre.passes.base import walk
from vyre.passes.thread_guard import guard_lifted, is_guard

_ADVICE = {
    Verdict.UNIFORM: (
        "I-BRANCH-UNIFORM",
        "UniformControlFlow",
        "all lanes take one path, so the target's uniform-branch annotation applies.",
    ),
    Verdict.DIVERGENT: (
        "W-BRANCH-DIVERGENT",
        "DivergentControlFlow",
        "lanes may part here; assume nothing uniform, and consider predication or flattening.",
    ),
    Verdict.UNKNOWN: (
        "N-BRANCH-UNKNOWN",
        "NeedsProfile",
        "emit an ordinary branch, and feed back runtime profile data from the reference.",
    ),
}


@dataclass(frozen=True)
class Branch:
    """An `if`, a `for` or a `loop`. Ops and values are numbered in pre-order, arguments first."""

    op_index: int
    kind: str
    cond_operand_id: int | None
    """The number of the condition, or of a `for`'s upper bound. A `loop` has none."""
    uniformity: Verdict
    """Whether the threads of a workgroup agree."""
    scope: Scope | None
    """The widest scope at which they do."""
    place: SourceLocation | None
    causes: tuple[Note, ...]

    @property
    def line(self) -> int | None:
        return self.place.line or None if self.place is not None else None


@dataclass(frozen=True)
class Hint:
    """What to do about a site."""

    code: str
    site: Branch
    hint: str
    message: str


@dataclass(frozen=True)
class UniformityReport:
    """The sites of a kernel, in pre-order."""

    kernel_id: str
    branches: tuple[Branch, ...]
    _analyses: Sequence[Uniformity] = field(default=(), repr=False, compare=False)

    def of(self, value: SSAValue, scope: Scope | str = Scope.WORKGROUP) -> Verdict:
        """Whether the threads of a scope that compute a value together agree on it."""
        verdicts = {analysis.value(value, Scope(scope)).verdict for analysis in self._analyses}
        return next(iter(verdicts - {Verdict.UNKNOWN}), Verdict.UNKNOWN)

    def _count(self, verdict: Verdict) -> int:
        return sum(site.uniformity is verdict for site in self.branches)

    def uniform_count(self) -> int:
        return self._count(Verdict.UNIFORM)

    def divergent_count(self) -> int:
        return self._count(Verdict.DIVERGENT)

    def unknown_count(self) -> int:
        return self._count(Verdict.UNKNOWN)

    def hints(self) -> list[Hint]:
        """One hint for each site, in order."""
        return [_hint(site) for site in self.branches]

    def __str__(self) -> str:
        lines = [
            f"kernel {self.kernel_id!r}: {self.uniform_count()} uniform,"
            f" {self.divergent_count()} divergent, {self.unknown_count()} unknown"
        ]
        for hint in self.hints():
            site = hint.site
            where = f"; lanes agree in the {site.scope}" if site.scope else ""
            lines.append(located(site.place, f"{hint.code}: `{site.kind}`{where}"))
            lines += ("  " + located(x.place, f"note: {x.message}") for x in site.causes)
            lines.append(f"  {hint.message}")
        return "\n".join(lines)

    def to_json(self) -> str:
        """The counts, and each site with its line and its hint."""
        branches = [
            asdict(x.site)
            | {"line": x.site.line, "code": x.code, "hint": x.hint, "message": x.message}
            for x in self.hints()
        ]
        counts = {f"{verdict.lower()}_count": self._count(verdict) for verdict in Verdict}
        return json.dumps({"kernel_id": self.kernel_id, **counts, "branches": branches}, indent=2)


def analyze_uniformity(module: ModuleOp) -> UniformityReport:
    """The report on a module. A program is lowered first, in a copy."""
    analyses = {}
    for function in functions_to_report(module):
        with guard_lifted(function):
            analyses[function] = Uniformity(function)
    name = ", ".join(function.interface.name for function in analyses)
    return UniformityReport(name, tuple(_sites(analyses)), tuple(analyses.values()))


def _sites(analyses: dict[kernel.FuncOp, Uniformity]) -> Iterator[Branch]:
    numbers: dict[SSAValue, int] = {}

    def number(values: Sequence[SSAValue]) -> None:
        for value in values:
            numbers[value] = len(numbers)

    def ops() -> Iterator[tuple[Operation, Uniformity]]:
        for function, uniformity in analyses.items():
            number(function.body.args)
            yield from ((op, uniformity) for op in walk(function.body))

    for index, (op, uniformity) in enumerate(ops()):
        number(op.results)
        if op.regions and not is_guard(op):
            number([argument for block in blocks_of(op) for argument in block.args])
            finding, tested = uniformity.branch(op), tested_by(op)
            yield Branch(
                index,
                op.name.rpartition(".")[2],
                numbers[tested[-1]] if tested else None,
                finding.verdict,
                next((x for x in reversed(Scope) if uniformity.branch(op, x)), None),
                place_of(op),
                finding.causes,
            )


def _hint(site: Branch) -> Hint:
    code, hint, advice = _ADVICE[site.uniformity]
    test = "" if site.cond_operand_id is None else f", condition {site.cond_operand_id}"
    return Hint(code, site, hint, f"Fix: op {site.op_index}{test}: {advice}")
