"""`@vyre.kernel`: a Python function that is translated, compiled and launched on demand.

Each entry point drops the traceback of an error in the kernel before raising it again, so that
the user sees their own call and the diagnostic, and none of the translator's frames.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, update_wrapper, wraps
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeVar, cast, overload

from numpy.typing import NDArray
from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import CompileError, LaunchError
from vyre.dialects.syntax import Size
from vyre.frontends.builder.memory import workgroup_size_of
from vyre.frontends.python.captures import Captures
from vyre.frontends.python.kernel import translate
from vyre.frontends.python.signature import LAUNCH_OPTIONS, Bindings, Signature
from vyre.frontends.python.source import source_of
from vyre.runtime.compile.pickling import from_text, to_text
from vyre.runtime.compile.translation import translating
from vyre.runtime.compiling import compile
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.grids import Extent
from vyre.runtime.launch.kernel import Kernel
from vyre.runtime.python.convention import Convention
from vyre.runtime.python.generics import Generics, as_records, key_of

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = list(compile.__kwdefaults__ or ())
_MOST_SPECIALIZATIONS = 256


def _without_frames(method: Callable[P, R]) -> Callable[P, R]:
    @wraps(method)
    def entry_point(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return method(*arguments, **keywords)
        except CompileError as error:
            error.__traceback__ = None
            raise

    return entry_point


class _Translated(NamedTuple):
    program: ModuleOp
    captures: Captures
    kernels: dict[tuple[Any, ...], Kernel]
    """What has been compiled from the program, by the options."""


class _CallInfo(NamedTuple):
    """What is cached for the calls of a kernel. It is valid while its `captures` hold."""

    convention: Convention
    captures: Captures
    generics: Generics
    specializations: dict[Hashable, PythonKernel]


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
        self._definition, self._op_id = definition, op_id
        self._bindings: Bindings = {}
        self._calls: _CallInfo | None = None
        self._current: _Translated | None = None
        self._direct_count = -1
        """The number of positional arguments that go to the compiled kernel unchanged, or -1."""
        update_wrapper(self, definition)

    # Specialisation.

    def _signature(self) -> Signature:
        return Signature(source_of(self._definition))

    def _call_info(self) -> _CallInfo:
        if (calls := self._calls) is not None and calls.captures.hold():
            return calls
        signature, captures = self._signature(), Captures()
        signature.source.watch(captures)
        parameters, convention = Convention.of(signature, self._bindings)
        generics = Generics([x for p in parameters for x in p.leaves()], self._bindings)
        is_direct = not (generics.open or convention.has_records)
        self._direct_count = len(parameters) if is_direct and convention.is_positional else -1
        self._calls = _CallInfo(convention, captures, generics, {})
        return self._calls

    def _with(self, more: Bindings, key: Hashable = None) -> PythonKernel:
        """The kernel with more bindings, made once. It is kept under `key` too."""
        known, bindings = self._call_info().specializations, {**self._bindings, **more}
        if (found := known.get(key_of(bindings))) is None:
            found = PythonKernel(self._definition, self.workgroup, self.fast_math, self._op_id)
            found._bindings = bindings
        if len(known) >= _MOST_SPECIALIZATIONS:
            known.clear()
        known[key] = known[key_of(bindings)] = found
        return found

    def specialize(self, /, **choices: Any) -> PythonKernel:
        """The kernel for these values of its constants and type variables.

        It no longer takes the constants as arguments.
        """
        return self._with(self._call_info().generics.chosen(self._name, choices))

    def resolved(
        self, arguments: Sequence[Any], keywords: dict[str, Any], backend: str = "auto"
    ) -> tuple[PythonKernel, Sequence[Any]]:
        """The specialisation that a call runs, and its arguments. Options stay in `keywords`."""
        convention, _, generics, known = self._call_info()
        try:
            flat = convention.flat(arguments, keywords)
        except LaunchError as error:
            flat, fault = None, error
        if flat is None:
            if not generics.open:
                self.compile(backend)  # A fault of the kernel is reported before one of the call.
            raise fault
        if not generics.open:
            return self, flat
        if keywords:
            self._check_options(keywords)
        key = generics.key_of(flat)
        kernel = known.get(key) or self._with(generics.bindings_of(flat), key)
        return kernel, generics.arguments_for(kernel._bindings, flat)

    # Translation and compilation.

    def _translated(self) -> _Translated:
        """The translation of the function as it is now, with the values that it now captures."""
        if (current := self._current) is not None and current.captures.hold():
            return current
        with translating():
            if (current := self._current) is None or not current.captures.hold():
                self._call_info()
                signature = self._signature()
                bindings = signature.completed(self._bindings)
                made = translate(signature, bindings, self.workgroup, self._op_id)
                current = self._current = _Translated(*made, {})
            return current

    @property
    @_without_frames
    def program(self) -> ModuleOp:
        """The `vyre.program` module. A later change to a captured value gives another."""
        return self._translated().program

    @_without_frames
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
        self._check_options(options)
        compiled = compile(self, backend, opt_level, **{"fast_math": self.fast_math, **options})
        if can_be_kept:
            self._translated().kernels[key] = compiled
        return compiled

    def _check_options(self, options: Mapping[str, Any]) -> None:
        if unknown := sorted(options.keys() - _OPTIONS):
            names = self._call_info().convention.parameters
            problem = "two values for" if unknown[0] in names else "no argument and no option"
            raise LaunchError(
                f"the kernel `{self._name}` has {problem} `{unknown[0]}`",
                code="E-OPTION",
                fix=f"give each of ({', '.join(names)}) once, and any of the options"
                f" {', '.join([*LAUNCH_OPTIONS, *_OPTIONS])}.",
            )

    # Running.

    def launch(
        self,
        /,
        *arguments: Any,
        threads: Extent | None = None,
        grid: Extent | None = None,
        shape: Extent | None = None,
        backend: str = "auto",
        opt_level: int = 2,
        **keywords: Any,
    ) -> None:
        """Run in place, as `Kernel.launch` does. A `DeviceArray` decides the backend `"auto"`.

        Keywords are the kernel's arguments, or else options of `compile`.
        """
        kernel, given, current = self, cast("Sequence[Any]", arguments), self._current
        try:
            if not (len(given) == self._direct_count and current and current.captures.hold()):
                kernel, given = self.resolved(given, keywords, backend)
                current = kernel._translated()
            if backend == "auto":
                for argument in given:
                    if type(argument) is DeviceArray:
                        backend = argument.device.backend
                        break
            compiled = None if keywords else current.kernels.get((backend, opt_level))
            if compiled is None:
                compiled = kernel.compile(backend, opt_level, **keywords)
            elif compiled.launch_fast(given, grid, threads, shape):
                return
        except CompileError as error:
            error.__traceback__ = None
            raise
        compiled.launch(*given, grid=grid, threads=threads, shape=shape)

    @_without_frames
    def run(
        self,
        inputs: Mapping[str, Any] = {},
        grid: Extent | None = None,
        threads: Extent | None = None,
        *,
        shape: Extent | None = None,
        **options: Any,
    ) -> dict[str, NDArray[Any]]:
        """Run on copies, as `Kernel.run` does. The options are those of `compile`."""
        convention, _, generics, _ = self._call_info()
        if not isinstance(inputs, Mapping) or not generics.open:
            named = convention.by_name(inputs) if isinstance(inputs, Mapping) else inputs
            return self.compile(**options).run(named, grid, threads, shape=shape)
        kernel, flat = self.resolved((), others := dict(inputs))
        given = others | {name: x for (_, name), x in zip(generics.passed, flat, strict=True)}
        outputs = kernel.compile(**options).run(given, grid, threads, shape=shape)
        originals, records = convention.by_name(inputs), generics.records & outputs.keys()
        return outputs | {name: as_records(outputs[name], originals[name]) for name in records}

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
        calls = self._call_info()
        is_named = getattr(sys.modules.get(module), name, None) is self
        if is_named and (module != "__main__" or calls.generics.open):
            return name
        if calls.generics.open:
            raise LaunchError(
                f"`{self._name}` is generic, and no module has it under that name",
                code="E-ARGUMENT",
                fix="define it at the top of a module, or pickle what `specialize` gives.",
            )
        return _restore, (to_text(self.program), calls.convention, self.workgroup, self.fast_math)

    def __repr__(self) -> str:
        return f"<kernel {self._name}, workgroup {self.workgroup}>"


def _restore(text: str, convention: Convention, workgroup: Size, fast_math: bool) -> PythonKernel:
    restored = PythonKernel.__new__(PythonKernel)
    restored._name, restored.workgroup, restored.fast_math = convention.kernel, workgroup, fast_math
    restored._bindings, restored._direct_count = {}, -1
    restored._calls = _CallInfo(convention, Captures(), Generics((), {}), {})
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
