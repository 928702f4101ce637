"""Running one case along several routes, and naming the step at which a route goes wrong.

The right answer is the reference's, on the program as lowered. A route is a list of passes and a
backend. Only when its answer differs are its passes, legalisations too, run one at a time with the
reference after each; if they all keep the answer, the fault is in the emitter or the driver.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

import vyre
from vyre.backends.conversion import ConversionPass
from vyre.backends.cpu.convert import ConvertToLlvmPass
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.common.errors import TrapError, VyreError
from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.scalars import BY_DTYPE
from vyre.passes.lower.lower import LowerPass
from vyre.runtime.compile.pass_manager import run_passes
from vyre.runtime.compile.pipeline import Pipeline, code_of
from vyre.runtime.launch.kernel import Kernel
from vyre.tools.fuzz.case import Case

_MAX_STEPS = 200_000


class Route(NamedTuple):
    name: str
    backend: str
    passes: tuple[ModulePass, ...]
    """They start from the lowered program, unless some come before `vyre-lower`."""
    edits: str = ""
    """The options that put the user's passes where they are."""

    @property
    def is_sanitized(self) -> bool:
        """Threads in lockstep need no barrier, so only a race shows that one was lost."""
        return self.backend == "reference"


@dataclass(frozen=True)
class Outcome:
    """All that a run shows: its buffers and the set of lines that it prints, or else its error."""

    buffers: dict[str, Any]
    lines: Sequence[str] = ()
    code: str = ""
    error: str = ""

    def difference(self, expected: Outcome) -> str:
        """How this differs from the right outcome; empty if it does not."""
        if self.code or expected.code:
            if (self.code, self.error) == (expected.code, expected.error):
                return ""
            return f"{self.error or 'no trap'}; expected {expected.error or 'no error'}"
        for name, want in expected.buffers.items():
            got = self.buffers.get(name, want[:0])
            if got.nbytes != want.nbytes:
                return f"`{name}` has {got.nbytes} bytes; expected {want.nbytes}"
            ours, theirs = (a.view(f"u{want.itemsize}") for a in (got, want))
            if len(wrong := np.flatnonzero(ours != theirs)):
                at = wrong[0]
                return (
                    f"{name}[{at}] is {got[at]} ({ours[at]:#x}); expected {want[at]} "
                    f"({theirs[at]:#x}); {len(wrong)} of {len(want)} differ"
                )
        return "" if self.lines == expected.lines else "other lines are printed"


def _failed(error: Exception) -> Outcome:
    if isinstance(error, TrapError):
        return Outcome({}, (), error.code, f"the trap {error.tag!r} at {error.address}")
    if isinstance(error, VyreError):
        return Outcome({}, (), error.code, f"{error.code}: {error.diagnostics[0].message}")
    return Outcome({}, (), type(error).__name__, f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Failure:
    route: Route
    code: str
    """The code of the error that the route gave; empty for a wrong result."""
    culprit: str
    detail: str

    def __str__(self) -> str:
        edits = f"\n  with {self.route.edits}" if self.route.edits else ""
        return f"{self.route.name}: {self.culprit}: {self.detail}{edits}"


def routes_of(backends: Sequence[str], levels: Sequence[int] = (0, 2)) -> list[Route]:
    """Each backend at each level. The reference also runs the IR that CUDA would be given."""
    routes = []
    for backend in backends:
        # Level 0 on the reference is the right answer itself, so level 1 takes its place.
        for level in sorted({max(n, 1) if backend == "reference" else n for n in levels}):
            pipeline = Pipeline.default(backend, level).for_device(vyre.get_device(backend))
            routes.append(Route(f"{backend} at level {level}", backend, pipeline.passes))
        if backend == "cpu":  # Left to itself, it would run most such programs as scalar code.
            pipeline = pipeline.configured(ConvertToLlvmPass, width=8)
            routes.append(Route("cpu in gangs of 8", backend, pipeline.passes))
        if backend == "reference" and "cuda" not in backends:
            pipeline = Pipeline.default("cuda", max(levels))
            pipeline = pipeline.configured(ConvertToPtxPass, emit=False)
            routes.append(Route("CUDA's passes on the reference", backend, pipeline.passes))
    return routes


def _with_legalizations(passes: Sequence[ModulePass]) -> Iterator[ModulePass]:
    for step in passes:
        yield from step.legalizations() if isinstance(step, ConversionPass) else [step]


class Comparison:
    """A case and its right answer. Raises `VyreError` if the program does not lower."""

    def __init__(self, case: Case) -> None:
        self._case, self._lowered = case, case.program.clone()
        run_passes([LowerPass()], self._lowered)
        self.expected = self._run(self._lowered, "reference", sanitize=True)
        self.declined: list[Route] = []
        """The routes whose device lacks a feature that the program needs."""

    @property
    def is_valid(self) -> bool:
        """Whether the program has an answer: it runs to its end or to a trap, with no race."""
        return self.expected.code in ("", "E-TRAP")

    def check(self, route: Route, *, each_pass: bool = False, blame: bool = True) -> Failure | None:
        """What goes wrong on a route. Without `blame`, the culprit is not looked for."""
        outcome = self._run(self._start(route), route.backend, route.is_sanitized, route.passes)
        if outcome.code == "E-FEATURE":
            self.declined.append(route)
            return None
        detail = outcome.difference(self.expected)
        failure = Failure(route, outcome.code, "the emitter or the driver", detail)
        if (each_pass or (detail and blame)) and (found := self._first_wrong_step(route)):
            return replace(failure, culprit=f"after `{found[0]}`", detail=found[1])
        return failure if detail else None

    def _start(self, route: Route) -> ModuleOp:
        lowers_later = any(isinstance(step, LowerPass) for step in route.passes[1:])
        return (self._case.program if lowers_later else self._lowered).clone()

    def _first_wrong_step(self, route: Route) -> tuple[str, str] | None:
        module, wrong = self._start(route), list[tuple[str, str]]()

        def compare(step: ModulePass, module: ModuleOp, seconds: float) -> None:
            if not wrong and kernel.functions_of(module):
                outcome = self._run(module, "reference", route.is_sanitized, verifies=True)
                if detail := outcome.difference(self.expected):
                    wrong.append((step.name, detail))

        for step in _with_legalizations(route.passes):
            try:
                with warnings.catch_warnings(action="ignore"):
                    run_passes([step], module, after=compare)
            except VyreError as error:
                wrong.append((step.name, _failed(error).difference(self.expected)))
            if wrong:
                return wrong[0]
        return None

    def _run(
        self,
        module: ModuleOp,
        backend: str,
        sanitize: bool,
        passes: Sequence[ModulePass] = (),
        verifies: bool = False,
    ) -> Outcome:
        """Run the passes on the module, in place, and then the result."""
        device, printed = vyre.get_device(backend), io.StringIO()
        options = {"sanitize": sanitize, "max_steps": _MAX_STEPS} if backend == "reference" else {}
        try:
            with warnings.catch_warnings(action="ignore"):
                run_passes(passes, module)
                code = code_of(module, backend)
                if isinstance(code, kernel.FuncOp) and (passes or verifies):
                    module.verify()
                with redirect_stdout(printed):
                    buffers = self._launch(Kernel(device, code, load_options=options))
        except Exception as error:
            return _failed(error)
        return Outcome(buffers, sorted(printed.getvalue().splitlines()))

    def _launch(self, compiled: Kernel) -> dict[str, Any]:
        case, inputs = self._case, dict[str, Any]()
        for argument in compiled.interface.arguments:
            if argument.role is Role.SCALAR and argument.name in case.parameters:
                scalar = BY_DTYPE[np.dtype(argument.dtype)]
                inputs[argument.name] = scalar.array(case.parameters[argument.name])[0]
            elif argument.name in case.inputs:
                inputs[argument.name] = case.inputs[argument.name]
        return compiled.run(inputs, grid=case.grid)
