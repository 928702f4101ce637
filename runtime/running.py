"""Running passes, and naming the one at fault when something goes wrong."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterable

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern

from vyre.dialects.errors import CompileError, Place, VyreError
from vyre.dialects.registry import make_context
from vyre.frontends.text import verify


class PatternPass(ModulePass):
    """A rewrite pattern as a pass, named for the pattern's class."""

    pattern: RewritePattern

    def __init__(self, pattern: RewritePattern) -> None:
        vars(self).update(pattern=pattern, name=type(pattern).__name__)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(self.pattern).rewrite_module(op)


def name_of(step: ModulePass) -> str:
    return getattr(step, "name", type(step).__name__)


def is_ours(step: ModulePass) -> bool:
    """Whether a pass is the compiler's own, and so depends on nothing but its options."""
    return type(step).__module__.startswith(("vyre.passes.", "vyre.backends."))


def _failure(step: ModulePass, error: Exception) -> CompileError:
    frames = traceback.extract_tb(error.__traceback__)
    libraries = ("xdsl", "vyre", "dialects", "passes", "runtime")
    own = [f for f in frames if not any(f"/{name}/" in f.filename for name in libraries)]
    frame = (own or frames)[-1]
    return CompileError(
        f"the pass `{name_of(step)}` raised {type(error).__name__}: {error}",
        code="E-PASS",
        fix="report this with the program." if is_ours(step) else "mend the pass, or leave it out.",
        place=Place(frame.filename, frame.lineno or 0),
    )


def run_passes(
    passes: Iterable[ModulePass],
    module: ModuleOp,
    *,
    context: Context | None = None,
    verify_each: bool = False,
    after: Callable[[ModulePass, ModuleOp, float], object] | None = None,
) -> None:
    """Run passes in place, naming one that raises or that leaves invalid IR.

    The IR is verified after each pass that is not our own, or after all with `verify_each`.
    `after` is told of each pass and the seconds that it took.
    """
    context = context or make_context()
    for step in passes:
        start = time.perf_counter()
        try:
            step.apply(context, module)
        except VyreError:
            raise
        except Exception as error:
            raise _failure(step, error) from error
        seconds = time.perf_counter() - start
        if verify_each or not is_ours(step):
            try:
                verify(module)
            except VyreError as error:
                found = error.diagnostics[0]
                raise CompileError(
                    f"the pass `{name_of(step)}` left invalid IR: {found.message}",
                    code="E-PASS",
                    fix="mend the pass, or leave it out.",
                    place=found.place,
                ) from None
        if after is not None:
            after(step, module, seconds)
