"""`vyre.compile`: checking its arguments, and compiling in this process or on all ranks."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Literal, Protocol

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError
from vyre.dialects.symbols import keep_entry
from vyre.passes.analysis.profile import Profile
from vyre.runtime.compile.compiler import compile_locally
from vyre.runtime.compile.pipeline import Pipeline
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
) -> Kernel:
    """Validate and compile a program, which is left as it was.

    `entry` names the kernel, in a module of several. `debuginfo` puts source lines in its text.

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

    if comm is None:
        return compile_here()[1]
    from vyre.runtime.ranks.kernel import compile_together

    return compile_together(comm, compile_here)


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
