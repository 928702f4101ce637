"""`vyre.compile`: checking its arguments, and compiling in this process or on all ranks."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, Literal, Protocol

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError
from vyre.dialects.symbols import keep_entry
from vyre.dialects.upstream import ENTRY, is_upstream_program
from vyre.dialects.verifier import verify
from vyre.passes.analysis.profile import Profile
from vyre.runtime.compile.compiler import Compiler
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
) -> Kernel | Any:
    """Validate and compile a program, which is left as it was.

    `entry` names the kernel, in a module of several. `debuginfo` puts source lines in its text.
    In upstream MLIR it names a `func.func`, which gives a function to call, or a `gpu.func`.

    A `pipeline` takes the place of `opt_level` and `fast_math`. `sanitize`, `profile` and
    `max_steps` run the program as written, on the reference: the first raises `RaceError` on a
    race, the second counts costs and branches, and the third stops an endless loop.

    With `comm`, an mpi4py communicator or a dict of them by group id, all its ranks compile and
    launch the kernel together, and its collectives run among them.
    """
    _check_option("entry", entry, str, "the name of a kernel or a function")
    _check_option("pipeline", pipeline, Pipeline, "a `vyre.Pipeline`")
    _check_option("profile", profile, Profile, "a `vyre.Profile()`")
    _check_option("max_steps", max_steps, Integral, "an integer")
    if sanitize not in (None, False, True, "strict"):
        fix = 'give `True`, `False` or `"strict"`.'
        raise InputError(f"`sanitize` is {sanitize!r}", code="E-OPTION", fix=fix)
    given = {"sanitize": sanitize or None, "profile": profile, "max_steps": max_steps}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"fast_math": fast_math, "debuginfo": debuginfo, "cache": cache}

    def compiler_for(pipeline: Pipeline | None) -> Compiler:
        return Compiler.of(backend, opt_level, pipeline, distributed=comm is not None, **options)

    def compile_here() -> tuple[ModuleOp, Kernel]:
        module = _module_of(program)
        if entry is not None:
            keep_entry(module := module.clone(), entry)
        return module, compiler_for(pipeline).compile(module)

    if isinstance(program, ModuleOp) and is_upstream_program(program):
        if comm is not None:
            fix = "leave out `comm=` or `--distributed`."
            raise InputError("upstream MLIR runs on one rank", code="E-OPTION", fix=fix)
        return _compile_upstream(program, entry, pipeline, compiler_for)
    if comm is None:
        return compile_here()[1]
    from vyre.runtime.ranks.kernel import compile_together

    return compile_together(comm, compile_here)


def _compile_upstream(
    module: ModuleOp,
    entry: str | None,
    pipeline: Pipeline | None,
    compiler_for: Callable[[Pipeline | None], Compiler],
) -> Any:
    from vyre.runtime.host.function import compile_upstream

    verify(module)
    module = module.clone()
    if pipeline is not None:
        leading, pipeline = pipeline.split_at_lowering()
        leading.apply(module)
    compiler, noted = compiler_for(pipeline), getattr(module.attributes.get(ENTRY), "data", None)
    return compile_upstream(module, entry or noted, compiler.device, compiler.compile)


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
