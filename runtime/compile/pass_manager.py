"""Running passes, and naming the one at fault when something goes wrong."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern
from xdsl.utils.exceptions import DiagnosticException

from vyre.common.errors import CompileError, Note, SourceLocation, VyreError
from vyre.dialects.base import place_of
from vyre.dialects.kernel import functions_of
from vyre.dialects.registry import make_context
from vyre.dialects.verifier import verify
from vyre.passes.base import KernelPass
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.optimize.schedule import Functions, name_of, run_step
from vyre.runtime.compile.cache import fingerprint
from vyre.runtime.compile.garbage import collecting_rarely

T = TypeVar("T")
Observer: TypeAlias = Callable[[ModulePass, ModuleOp, float], object]

_FIX = "mend the pass, or leave it out."


class PatternPass(ModulePass):
    """A rewrite pattern as a pass, named for the pattern's class."""

    pattern: RewritePattern

    def __init__(self, pattern: RewritePattern) -> None:
        vars(self).update(pattern=pattern, name=type(pattern).__name__)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(self.pattern).rewrite_module(op)


def is_built_in(kind: type) -> bool:
    """Whether a class of passes is the compiler's own, and so depends only on its options."""
    return kind.__module__.startswith(("vyre.passes.", "vyre.backends."))


def with_inserted(passes: Iterable[ModulePass]) -> Iterator[ModulePass]:
    """Each pass, and each that an edit has put among its steps."""
    for step in passes:
        yield step
        for edit in step.edits if isinstance(step, OptimizePass) else ():
            yield from with_inserted(edit.passes)


class _Origin(NamedTuple):
    """Where an exception came from, as its traceback tells."""

    culprit: str
    """The pass and the pattern, in words."""
    line: SourceLocation
    """The innermost line in the package that defines the pass or the pattern."""
    op: Operation | None
    """The op that the pattern was applied to, or that the pass objects to."""


def _package_of(module: str) -> str:
    return module.partition(".")[0]


def _origin(step: ModulePass, error: Exception) -> _Origin:
    frames = list(traceback.walk_tb(error.__traceback__))
    owners = [(frame.f_code.co_name, frame.f_locals.get("self")) for frame, _ in frames]
    ops = [owner for name, owner in owners if name == "emit_error" and isinstance(owner, Operation)]
    patterns = [type(owner) for _, owner in owners if isinstance(owner, RewritePattern)]
    patterns = [kind for kind in patterns if _package_of(kind.__module__) != "xdsl"]
    authors = {_package_of(kind.__module__) for kind in (type(step), *patterns)} - {"vyre"}
    own = [(f, n) for f, n in frames if _package_of(f.f_globals.get("__name__", "")) in authors]
    frame, line = (own or frames)[-1]
    culprit = f"the pass `{name_of(step)}`"
    if patterns and (pattern := patterns[-1].__name__) != name_of(step):
        culprit = f"the pattern `{pattern}` of {culprit}"
    return _Origin(culprit, SourceLocation(frame.f_code.co_filename, line), ops[0] if ops else None)


def _add_origin(step: ModulePass, error: VyreError) -> None:
    """Name a user's pass in a note of the diagnostic that it raised."""
    culprit, line, _ = _origin(step, error)
    first, *rest = error.diagnostics
    notes = (*first.notes, Note(f"raised in {culprit}", line))
    error.diagnostics = (replace(first, notes=notes), *rest)


def _failure(step: ModulePass, error: Exception) -> CompileError:
    """The diagnostic for any other exception of a pass."""
    culprit, line, op = _origin(step, error)
    place = place_of(op)
    notes = () if op is None else (Note(f"while it worked on this `{op.name}`", place),)
    if isinstance(error, DiagnosticException) and place is not None:  # xDSL's way to refuse an op
        line, notes = place, (Note("raised here", line),)
    message = f"{culprit} raised {type(error).__name__}: {error}"
    fix = "report this with the program." if is_built_in(type(step)) else _FIX
    return CompileError(message, code="E-PASS", fix=fix, place=line, notes=notes)


@dataclass
class _PassManager:
    module: ModuleOp
    context: Context
    after: Observer | None
    seconds: float = 0.0
    """The time spent in passes, without verifying and observing."""

    def run(self, step: ModulePass, *, verifies: bool, compares: bool = False) -> bool:
        """Run a pass on the module. If it `compares`, say whether the pass changed the IR."""
        before = fingerprint(self.module) if compares else None
        start = self.seconds
        if type(step) is OptimizePass and functions_of(self.module):
            inserted = partial(self.run, verifies=True, compares=True)
            step.schedule().run(partial(functions_of, self.module), self._run_step, inserted)
        else:
            self._call(step, partial(step.apply, self.context, self.module))
        if verifies:
            self._verify(step)
        self._report(step, start)
        return compares and before != fingerprint(self.module)

    def _run_step(self, step: KernelPass, functions: Functions) -> Functions:
        start = self.seconds
        changed = self._call(step, partial(run_step, step, functions))
        self._report(step, start)
        return changed

    def _call(self, step: ModulePass, action: Callable[[], T]) -> T:
        start = time.perf_counter()
        try:
            return action()
        except VyreError as error:
            if not is_built_in(type(step)):
                _add_origin(step, error)
            raise
        except Exception as error:
            raise _failure(step, error) from error
        finally:
            self.seconds += time.perf_counter() - start

    def _verify(self, step: ModulePass) -> None:
        try:
            verify(self.module)
        except VyreError as error:
            found = error.diagnostics[0]
            message = f"the pass `{name_of(step)}` left invalid IR: {found.message}"
            raise CompileError(message, code="E-PASS", fix=_FIX, place=found.place) from None

    def _report(self, step: ModulePass, start: float) -> None:
        if self.after is not None:
            self.after(step, self.module, self.seconds - start)


@collecting_rarely()
def run_passes(
    passes: Iterable[ModulePass],
    module: ModuleOp,
    *,
    context: Context | None = None,
    verify_each: bool = False,
    after: Observer | None = None,
) -> None:
    """Run passes in place, naming one that raises or that leaves invalid IR.

    The IR is verified after each pass that is not our own or that an edit put among the steps of
    `vyre-optimize`, and with `verify_each` after each of `passes`. `after` is told of each pass
    and the seconds that it took: of each step of `vyre-optimize` that runs, and then of the whole.
    """
    manager = _PassManager(module, context or make_context(), after)
    for step in passes:
        manager.run(step, verifies=verify_each or not is_built_in(type(step)))
