"""Pipelines: the passes between a program and a target, as a value that users can edit."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriteWalker, RewritePattern

from vyre.backends.conversion import ConversionPass
from vyre.backends.device import Device
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.errors import CompileError, InputError, Place, VyreError
from vyre.dialects.registry import make_context
from vyre.frontends.text import verify
from vyre.passes.converge.grid_sync import ResolveGridSyncPass
from vyre.passes.legalize.fast_math import FastMathPass
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.uniformity.barriers import CheckBarriersPass
from vyre.runtime.devices import check_backend, get_device

Step: TypeAlias = ModulePass | RewritePattern

_CONVERSIONS = {
    "cuda": "vyre.backends.ptx.convert:ConvertToPtxPass",
    "wgsl": "vyre.backends.wgsl.convert:ConvertToWgslPass",
    "spirv": "vyre.backends.spirv.convert:ConvertToSpirvPass",
}


class PatternPass(ModulePass):
    """A rewrite pattern as a pass, named for the pattern's class."""

    pattern: RewritePattern

    def __init__(self, pattern: RewritePattern) -> None:
        vars(self).update(pattern=pattern, name=type(pattern).__name__)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        PatternRewriteWalker(self.pattern).rewrite_module(op)


def _as_pass(step: Step) -> ModulePass:
    if isinstance(step, ModulePass):
        return step
    if isinstance(step, RewritePattern):
        return PatternPass(step)
    raise InputError(
        f"a pipeline holds passes and rewrite patterns, not {step!r}",
        code="E-PIPELINE",
        fix="give an instance of an xDSL `ModulePass` or `RewritePattern`, such as `MyPass()`.",
    )


def _name_of(step: ModulePass) -> str:
    return getattr(step, "name", type(step).__name__)


@dataclass(frozen=True, init=False)
class Pipeline:
    """A sequence of xDSL passes. Each edit gives a new pipeline.

    Compiling fits a pipeline to its device, and adds lowering and conversion if it lacks them.
    """

    passes: tuple[ModulePass, ...]
    backend: str | None
    """The backend that a default pipeline was made for. Its passes follow the device."""

    def __init__(self, passes: Iterable[Step] = (), backend: str | None = None) -> None:
        vars(self).update(passes=tuple(map(_as_pass, passes)), backend=backend)

    @staticmethod
    def default(backend: str = "auto", opt_level: int = 2, *, fast_math: bool = False) -> Pipeline:
        """What `vyre.compile` runs. It needs no device, unless the backend is `"auto"`."""
        backend = get_device().backend if backend == "auto" else check_backend(backend)
        if opt_level not in (0, 1, 2):
            raise InputError(
                f"there is no optimisation level {opt_level!r}",
                code="E-OPTION",
                fix="use 0, 1 or 2.",
            )
        passes: list[ModulePass] = [LowerPass(), CheckBarriersPass()]
        if fast_math:
            passes.append(FastMathPass())
        if opt_level:
            cuda = backend == "cuda"
            passes.append(OptimizePass(level=opt_level, gpu=cuda, subgroups=cuda, vectors=cuda))
        if backend in _CONVERSIONS:
            passes.append(ResolveGridSyncPass(cooperative=backend == "cuda"))
            passes.append(resolve_name(_CONVERSIONS[backend])())
        return Pipeline(passes, backend)

    def __iter__(self) -> Iterator[ModulePass]:
        return iter(self.passes)

    @property
    def names(self) -> list[str]:
        """The name of each pass, in order."""
        return [_name_of(step) for step in self.passes]

    def _splice(self, name: str, start: int, stop: int, steps: Iterable[Step]) -> Pipeline:
        if name not in self.names:
            raise InputError(
                f"the pipeline has no pass named {name!r}",
                code="E-PIPELINE",
                fix=f"name one of {', '.join(self.names)}.",
            )
        at = self.names.index(name)
        return Pipeline(
            [*self.passes[: at + start], *steps, *self.passes[at + stop :]], self.backend
        )

    def insert_before(self, name: str, *steps: Step) -> Pipeline:
        """With these passes or patterns just before the named pass."""
        return self._splice(name, 0, 0, steps)

    def insert_after(self, name: str, *steps: Step) -> Pipeline:
        """With these passes or patterns just after the named pass."""
        return self._splice(name, 1, 1, steps)

    def replace(self, name: str, *steps: Step) -> Pipeline:
        """With these in place of the named pass; given none, without it."""
        return self._splice(name, 0, 1, steps)

    def configured(self, kind: type[ModulePass], **options: Any) -> Pipeline:
        """With these options set on each pass of one class."""
        passes = (replace(p, **options) if isinstance(p, kind) else p for p in self.passes)
        return Pipeline(passes, self.backend)

    def for_device(self, device: Device[Any]) -> Pipeline:
        """This pipeline, ending in what the device loads."""
        cuda, fitted = device.backend == "cuda", self
        if self.backend is not None:
            fitted = self.configured(
                OptimizePass, gpu=device.is_hardware, subgroups=device.has_subgroups, vectors=cuda
            )
        if not cuda and self.backend == "cuda":
            fitted = fitted.configured(ResolveGridSyncPass, cooperative=False)
        needed: list[ModulePass] = [LowerPass()]
        if device.conversion is not None:
            needed.append(ResolveGridSyncPass(cooperative=cuda))
        converts = [isinstance(step, ConversionPass) and step.emit for step in fitted]
        at = converts.index(True) if any(converts) else len(converts)
        before, after = list(fitted.passes[:at]), fitted.passes[at + 1 :]
        before += [step for step in needed if step.name not in fitted.names]
        conversion = [] if device.conversion is None else [device.conversion]
        return Pipeline([*before, *conversion, *after], self.backend and device.backend)

    def apply(self, module: ModuleOp) -> None:
        """Run the passes on a module, in place."""
        run_passes(self.passes, module)


def is_ours(step: ModulePass) -> bool:
    """Whether a pass is the compiler's own, and so depends on nothing but its options."""
    return type(step).__module__.startswith(("vyre.passes.", "vyre.backends."))


def _failure(step: ModulePass, error: Exception) -> CompileError:
    frames = traceback.extract_tb(error.__traceback__)
    libraries = ("xdsl", "vyre", "dialects", "passes", "runtime")
    own = [f for f in frames if not any(f"/{name}/" in f.filename for name in libraries)]
    frame = (own or frames)[-1]
    return CompileError(
        f"the pass `{_name_of(step)}` raised {type(error).__name__}: {error}",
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
                    f"the pass `{_name_of(step)}` left invalid IR: {found.message}",
                    code="E-PASS",
                    fix="mend the pass, or leave it out.",
                    place=found.place,
                ) from None
        if after is not None:
            after(step, module, seconds)


def code_of(module: ModuleOp, backend: str) -> kernel.BinaryOp | kernel.FuncOp:
    """The one kernel that a finished module holds, if it is one that the backend runs."""
    found = [op for op in module.ops if isinstance(op, kernel.BinaryOp | kernel.FuncOp)]
    if len(found) != 1:
        raise CompileError(
            f"the module holds {len(found)} kernels, not one",
            code="E-NO-KERNEL",
            fix="give a module with one `vyre.program.kernel` or `vyre.kernel.func`.",
            place=place_of(found[1] if found else module),
        )
    target = found[0].target.data if isinstance(found[0], kernel.BinaryOp) else "reference"
    if target != {"cuda": "ptx"}.get(backend, backend):
        raise CompileError(
            f"the kernel is already converted to {target}, which {backend} does not run",
            code="E-TARGET",
            fix="start from the program, or use the backend that it was converted for.",
            place=place_of(found[0]),
        )
    return found[0]


def finish(
    module: ModuleOp, backend: str, opt_level: int = 2, fast_math: bool = False
) -> kernel.BinaryOp:
    """Run what is still needed to get target text, in place and without a device."""
    Pipeline.default(backend, opt_level, fast_math=fast_math).apply(module)
    code = code_of(module, backend)
    assert isinstance(code, kernel.BinaryOp)
    return code
