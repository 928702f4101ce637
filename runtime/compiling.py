"""`vyre.compile`: checking its arguments, and compiling in this process or on all ranks."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Literal, Protocol

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError
from vyre.dialects.symbols import keep_entry
from vyre.dialects.upstream import ENTRY, is_upstream_program
from vyre.dialects.verifier import verify
from vyre.passes.analysis.profile import Profile
from vyre.runtime.compile.compiler import compile_locally
from vyre.runtime.compile.pipeline import Pipeline
from vyre.runtime.devices import get_device
from vyre.runtime.launch.kernel import Kernel


class HasProgram(Protocol):
    """A `@vyre.kernel`."""

    @property
    def program(self) -> ModuleOp: ...


def compile(
    program: ModuleOp | HasProgram,
    backend: str = "auto",
    opt_level: int = 2,
    *,
    entry: str | None = None,
    pipeline: Pipeline | None = None,
    fast_math: bool = False,
    debuginfo: bool = False,
    sanitize: bool | Literal["strict"] = False,
    profile: Profile | None = None,
    max_steps: int | None = None,
    cache: bool = True,
    comm: Any = None,
) -> Kernel | Any:
    """Validate and compile a program, which is left as it was.

    `entry` names the kernel, in a module of several. `debuginfo` puts source lines in its text.
    In upstream MLIR it names a `func.func`, which gives a function to call, or a `gpu.func`.

    A `pipeline` takes the place of `opt_level` and `fast_math`. `sanitize`, `profile` and
    `max_steps` watch the program as written, on the reference: the first raises `RaceError` on a
    race, the second counts costs and branches, and the third stops an endless loop.

    With `comm`, an mpi4py communicator or a dict of them by group id, all its ranks compile and
    launch the kernel together, and its collectives run among them.
    """
    _check_option("pipeline", pipeline, Pipeline, "a `vyre.Pipeline`")
    _check_option("profile", profile, Profile, "a `vyre.Profile()`")
    _check_option("max_steps", max_steps, Integral, "an integer")
    watches = {"sanitize": sanitize or None, "profile": profile, "max_steps": max_steps}
    watches = {name: value for name, value in watches.items() if value is not None}

    def compile_here() -> tuple[ModuleOp, Kernel]:
        module = _module_of(program)
        if entry is not None:
            keep_entry(module := module.clone(), entry)
        options = opt_level, pipeline, fast_math, watches, cache, debuginfo
        return module, compile_locally(module, backend, *options, distributed=comm is not None)

    if isinstance(program, ModuleOp) and is_upstream_program(program):
        return _compile_upstream(
            program, entry, backend, comm, opt_level, pipeline, fast_math, watches, cache, debuginfo
        )
    if comm is None:
        return compile_here()[1]
    from vyre.runtime.ranks.kernel import compile_together

    return compile_together(comm, compile_here)


def _compile_upstream(
    module: ModuleOp,
    entry: str | None,
    backend: str,
    comm: Any,
    opt_level: int,
    pipeline: Pipeline | None,
    fast_math: bool,
    watches: dict[str, Any],
    *options: bool,
) -> Any:
    from vyre.runtime.host.function import compile_upstream

    if comm is not None:
        fix = "leave out `comm=` or `--distributed`."
        raise InputError("upstream MLIR runs on one rank", code="E-OPTION", fix=fix)
    verify(module)
    module, device = module.clone(), get_device("reference" if watches else backend)
    if pipeline is not None:
        leading, pipeline = pipeline.split_at_lowering()
        leading.apply(module)

    def compile_kernel(kernel: ModuleOp) -> Kernel:
        return compile_locally(kernel, backend, opt_level, pipeline, fast_math, watches, *options)

    noted = getattr(module.attributes.get(ENTRY), "data", None)
    return compile_upstream(module, entry or noted, device, compile_kernel)


def _module_of(program: Any) -> ModuleOp:
    module = program.program if hasattr(type(program), "program") else program
    if not isinstance(module, ModuleOp):
        raise InputError(
            f"a {type(program).__name__} is not a program",
            code="E-ARGUMENT",
            fix="give what `vyre.load` or `vyre.from_wire` returns, or a kernel's `.program`.",
        )
    return module


def _check_option(name: str, value: object, kind: type, wanted: str) -> None:
    if value is not None and not isinstance(value, kind):
        raise InputError(f"`{name}` is {value!r}", code="E-OPTION", fix=f"give {wanted}.")
