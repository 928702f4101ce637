"""`@vyre.kernel`: a Python function that is translated, compiled and launched on demand.

Each entry point drops the traceback of an error in the kernel before raising it again, so that
the user sees their own call and the diagnostic, and none of the translator's frames.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, update_wrapper
from typing import Any, NamedTuple, NoReturn, overload

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import CompileError, LaunchError
from vyre.dialects.syntax import Size
from vyre.frontends.builder.memory import workgroup_size_of
from vyre.frontends.python.captures import Captures
from vyre.frontends.python.kernel import translate
from vyre.frontends.python.source import source_of
from vyre.runtime.compile.pickling import from_text, to_text
from vyre.runtime.compile.translation import translating
from vyre.runtime.compiling import compile
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.grids import Extent
from vyre.runtime.launch.kernel import Kernel

_OPTIONS = list(compile.__kwdefaults__ or ())


class _Translated(NamedTuple):
    program: ModuleOp
    captures: Captures
    kernels: dict[tuple[Any, ...], Kernel]
    """What has been compiled from the program, by the options."""


class PythonKernel:
    """A kernel that is written in Python."""

    def __init__(
        self,
        definition: Callable[..., None],
        workgroup: int | Sequence[int],
        fast_math: bool,
        op_id: str | None,
    ) -> None:
        self._name = source_of(definition).name
        self.workgroup, self.fast_math = workgroup_size_of(workgroup), fast_math
        self._translate = partial(translate, definition, self.workgroup, op_id)
        self._current: _Translated | None = None
        update_wrapper(self, definition)

    def _translated(self) -> _Translated:
        """The translation of the function as it is now, with the values that it now captures."""
        if (current := self._current) is not None and current.captures.hold():
            return current
        with translating():
            if (current := self._current) is None or not current.captures.hold():
                try:
                    current = self._current = _Translated(*self._translate(), {})
                except CompileError as error:
                    error.__traceback__ = None
                    raise
            return current

    @property
    def program(self) -> ModuleOp:
        """The `vyre.program` module. A later change to a captured value gives another."""
        return self._translated().program

    def compile(self, backend: str = "auto", opt_level: int = 2, **options: Any) -> Kernel:
        """The kernel for a backend, made once. The options are those of `vyre.compile`."""
        key = (backend, opt_level, *options.items())
        if (comm := options.get("comm")) is not None:
            from vyre.runtime.ranks.kernel import identity_of

            key = (backend, opt_level, *{**options, "comm": identity_of(comm)}.items())
        current = self._current
        try:
            return (current.kernels if current and current.captures.hold() else {})[key]
        except (KeyError, TypeError) as missing:
            can_be_kept = isinstance(missing, KeyError)  # A user's pass need not be hashable.
        if unknown := sorted(options.keys() - _OPTIONS):
            known = ", ".join(["threads", "grid", "backend", "opt_level", *_OPTIONS])
            raise LaunchError(
                f"a kernel takes no option `{unknown[0]}`",
                code="E-OPTION",
                fix=f"give its arguments in order, and by name only {known}.",
            )
        try:
            options = {"fast_math": self.fast_math, **options}
            compiled = compile(self, backend, opt_level, **options)
        except CompileError as error:
            error.__traceback__ = None
            raise
        if can_be_kept:
            self._translated().kernels[key] = compiled
        return compiled

    def launch(
        self,
        *arguments: Any,
        threads: Extent | None = None,
        grid: Extent | None = None,
        backend: str = "auto",
        opt_level: int = 2,
        **options: Any,
    ) -> None:
        """Run in place, as `Kernel.launch` does. A `DeviceArray` decides the backend `"auto"`."""
        if backend == "auto":
            for argument in arguments:
                if type(argument) is DeviceArray:
                    backend = argument.device.backend
                    break
        current = self._current
        compiled = current and not options and current.kernels.get((backend, opt_level))
        if compiled and current and current.captures.hold():
            if compiled.variants.launch_fast(arguments, grid, threads):
                return
        else:
            try:
                compiled = self.compile(backend, opt_level, **options)
            except CompileError as error:
                error.__traceback__ = None
                raise
        compiled.launch(*arguments, grid=grid, threads=threads)

    def run(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        **options: Any,
    ) -> dict[str, NDArray[Any]]:
        """Run on copies, as `Kernel.run` does. The options are those of `compile`."""
        try:
            compiled = self.compile(**options)
        except CompileError as error:
            error.__traceback__ = None
            raise
        return compiled.run(inputs, grid=grid, threads=threads)

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise LaunchError(
            f"the kernel `{self._name}` is launched, not called",
            code="E-ARGUMENT",
            fix=f"write `{self._name}.launch(..., threads=n)`.",
        )

    __getitem__ = __call__  # `kernel[blocks, threads](...)` is how other libraries launch.

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if another process can import it, and else as the program that it is now."""
        module, name = getattr(self, "__module__", "__main__"), getattr(self, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name
        return _restore, (to_text(self.program), self._name, self.workgroup, self.fast_math)

    def __repr__(self) -> str:
        return f"<kernel {self._name}, workgroup {self.workgroup}>"


def _restore(text: str, name: str, workgroup: Size, fast_math: bool) -> PythonKernel:
    restored = PythonKernel.__new__(PythonKernel)
    restored._name, restored.workgroup, restored.fast_math = name, workgroup, fast_math
    restored._current = _Translated(from_text(text), Captures(), {})
    return restored


@overload
def kernel(
    definition: Callable[..., None],
    /,
    *,
    workgroup: int | Sequence[int] = 256,
    fast_math: bool = False,
    op_id: str | None = None,
) -> PythonKernel: ...


@overload
def kernel(
    *, workgroup: int | Sequence[int] = 256, fast_math: bool = False, op_id: str | None = None
) -> Callable[[Callable[..., None]], PythonKernel]: ...


def kernel(
    definition: Callable[..., None] | None = None,
    /,
    *,
    workgroup: int | Sequence[int] = 256,
    fast_math: bool = False,
    op_id: str | None = None,
) -> PythonKernel | Callable[[Callable[..., None]], PythonKernel]:
    """Make a function a kernel, which every thread runs."""
    make = partial(PythonKernel, workgroup=workgroup, fast_math=fast_math, op_id=op_id)
    return make if definition is None else make(definition)
