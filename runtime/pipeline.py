"""Pipelines: the passes between a program and a target, as a value that users can edit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from vyre.backends.conversion import ConversionPass
from vyre.backends.device import Device
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.errors import CompileError, InputError
from vyre.passes.converge.grid_sync import ResolveGridSyncPass
from vyre.passes.legalize.fast_math import FastMathPass
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.uniformity.barriers import CheckBarriersPass
from vyre.runtime.devices import check_backend, get_device
from vyre.runtime.running import PatternPass, name_of, run_passes

Step: TypeAlias = ModulePass | RewritePattern

_CONVERSIONS = {
    "cuda": "vyre.backends.ptx.convert:ConvertToPtxPass",
    "wgsl": "vyre.backends.wgsl.convert:ConvertToWgslPass",
    "spirv": "vyre.backends.spirv.convert:ConvertToSpirvPass",
}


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
        return [name_of(step) for step in self.passes]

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

    def for_device(self, device: Device[Any], *, distributed: bool = False) -> Pipeline:
        """This pipeline, ending in what the device loads. If `distributed`, collectives stay."""
        cuda, fitted = device.backend == "cuda", self
        if self.backend is not None:
            fitted = self.configured(
                OptimizePass, gpu=device.is_hardware, subgroups=device.has_subgroups, vectors=cuda
            )
        if not cuda and self.backend == "cuda":
            fitted = fitted.configured(ResolveGridSyncPass, cooperative=False)
        needed: list[ModulePass] = [LowerPass()]
        if device.conversion is not None or distributed:
            needed.append(ResolveGridSyncPass(cooperative=cuda))
        converts = [isinstance(step, ConversionPass) and step.emit for step in fitted]
        at = converts.index(True) if any(converts) else len(converts)
        before, after = list(fitted.passes[:at]), fitted.passes[at + 1 :]
        before += [step for step in needed if step.name not in fitted.names]
        conversion = [] if device.conversion is None else [device.conversion]
        fitted = Pipeline([*before, *conversion, *after], self.backend and device.backend)
        return fitted.configured(LowerPass, distributed=True) if distributed else fitted

    def apply(self, module: ModuleOp) -> None:
        """Run the passes on a module, in place."""
        run_passes(self.passes, module)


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
