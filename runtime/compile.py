"""From a program to a kernel that is loaded on a device."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from vyre.backends.device import Device
from vyre.dialects import kernel
from vyre.dialects.errors import InputError
from vyre.frontends.text import verify
from vyre.passes.converge.grid_sync import ResolveGridSyncPass
from vyre.passes.legalize.vectors import SplitVectorsPass
from vyre.passes.lower.calls import registered_functions
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.optimize.profile import Profile
from vyre.runtime import cache as disk
from vyre.runtime.devices import get_device
from vyre.runtime.kernel import Kernel, Obstacle
from vyre.runtime.pipeline import Pipeline, code_of
from vyre.runtime.running import is_ours, run_passes

_MOST_KERNELS_KEPT = 256
_kernels: OrderedDict[str, Kernel] = OrderedDict()


def compile(
    program: ModuleOp,
    backend: str = "auto",
    opt_level: int = 2,
    *,
    pipeline: Pipeline | None = None,
    fast_math: bool = False,
    sanitize: bool | Literal["strict"] = False,
    profile: Profile | None = None,
    max_steps: int | None = None,
    cache: bool = True,
) -> Kernel:
    """Validate and compile a program, which is left as it was.

    A `pipeline` takes the place of `opt_level` and `fast_math`. `sanitize`, `profile` and
    `max_steps` watch the program as written, on the reference: the first raises `RaceError` on a
    race, the second records how branches behave, and the third stops an endless loop.
    """
    module = getattr(program, "program", program)
    if not isinstance(module, ModuleOp):
        raise InputError(
            f"a {type(program).__name__} is not a program",
            code="E-ARGUMENT",
            fix="give what `vyre.load` or `vyre.from_wire` returns, or a kernel's `.program`.",
        )
    watches = {"sanitize": sanitize, "profile": profile, "max_steps": max_steps}
    watches = {key: value for key, value in watches.items() if value not in (None, False)}
    if watches and backend not in ("auto", "reference"):
        raise InputError(
            f"`{next(iter(watches))}` works on the reference, not on {backend}",
            code="E-OPTION",
            fix='use the backend "reference".',
        )
    device = get_device("reference" if watches else backend)
    if pipeline is None:
        level = 0 if sanitize or profile is not None else opt_level
        pipeline = Pipeline.default(device.backend, level, fast_math=fast_math)
    return _compile(module, device, pipeline.for_device(device), watches, cache)


def _compile(
    module: ModuleOp, device: Device[Any], pipeline: Pipeline, watches: dict[str, Any], cached: bool
) -> Kernel:
    # A user's pass may depend on anything, and so may one that reads a file.
    cached &= not watches and all(is_ours(p) and "profile" not in p.name for p in pipeline)
    key = disk.key_of([module, *registered_functions(module)], pipeline) if cached else ""
    if (known := _kernels.get(key)) is not None:
        return known
    code = disk.fetch(key) if cached and device.conversion is not None else None
    compiled: kernel.BinaryOp | kernel.FuncOp | None = code
    if compiled is None:
        compiled, is_quiet = _run(module, device, pipeline)
        cached &= is_quiet  # a warning is to be given again next time
        if cached and isinstance(compiled, kernel.BinaryOp):
            disk.publish(key, compiled)
    variant = _variants(
        module, compiled, partial(_compile, device=device, watches=watches, cached=cached), pipeline
    )
    made = Kernel(device, compiled, variant, watches)
    if cached:
        _kernels[key] = made
        if len(_kernels) > _MOST_KERNELS_KEPT:
            _kernels.popitem(last=False)
    return made


def _run(
    module: ModuleOp, device: Device[Any], pipeline: Pipeline
) -> tuple[kernel.BinaryOp | kernel.FuncOp, bool]:
    """The compiled kernel, and whether it came without warnings."""
    verify(module)
    module = module.clone()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_passes(pipeline, module)
    for warning in caught:
        warnings.warn(warning.message, stacklevel=4)
    verify(module)
    return code_of(module, device.backend), not caught


def _variants(
    module: ModuleOp,
    compiled: kernel.BinaryOp | kernel.FuncOp,
    recompile: Callable[..., Kernel],
    pipeline: Pipeline,
) -> Callable[[Obstacle], Kernel] | None:
    """How to get the kernel in a form that does without something which a launch may lack."""
    interface = compiled.interface
    aligned = any(argument.alignment for argument in interface.arguments)
    is_source = not any(isinstance(op, kernel.BinaryOp) for op in module.ops)
    if not is_source or not (interface.cooperative or aligned):
        return None
    source = module.clone()

    @cache
    def variant(obstacle: Obstacle) -> Kernel:
        return recompile(source, pipeline=_AVOIDING[obstacle](pipeline))

    return variant


def _without_vectors(pipeline: Pipeline) -> Pipeline:
    scalar = pipeline.configured(OptimizePass, vectors=False)
    if ResolveGridSyncPass.name not in pipeline.names:
        return Pipeline([*scalar, SplitVectorsPass()])
    return scalar.insert_before(ResolveGridSyncPass.name, SplitVectorsPass())


_AVOIDING: dict[Obstacle, Callable[[Pipeline], Pipeline]] = {
    Obstacle.LARGE_GRID: lambda p: p.configured(ResolveGridSyncPass, cooperative=False),
    Obstacle.MISALIGNED: _without_vectors,
}
