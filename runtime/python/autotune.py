"""`@vyre.autotune`: choosing a kernel's constants by timing them, once for each kind of call."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from copy import copy
from functools import partial, update_wrapper
from itertools import product
from typing import Any

import numpy as np

from vyre.backends.ptx import interop
from vyre.backends.target import MemoryKind
from vyre.common import disk_cache
from vyre.common.errors import InputError, LaunchError, VyreError
from vyre.dialects.interface import Role
from vyre.passes.analysis.profile import Profile
from vyre.runtime.compile.cache import key_of
from vyre.runtime.devices import get_device
from vyre.runtime.launch import foreign
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.kernel import Kernel
from vyre.runtime.python.convention import refuse
from vyre.runtime.python.decorator import PythonKernel

_EXTENTS = "grid", "threads", "shape"
_MOST_CHOICES, _MOST_KEPT = 1024, 1024
_TRIALS = 3


class Choice(dict[str, Any]):
    """A value for each tuned constant: `choice["M"]`, or `choice.M`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def _extent(given: Any, choice: Choice) -> Any:
    """A launch's extent. A function gets the constants that it names, or else the whole choice."""
    if not callable(given):
        return given
    parameters = inspect.signature(given).parameters
    if any(x.kind is x.VAR_KEYWORD for x in parameters.values()):
        return given(**choice)
    named = {name: choice[name] for name in parameters if name in choice}
    return given(**named) if named else given(choice)


def _kind_of(value: Any) -> Hashable:
    """What the best choice may depend on: an array's layout and backend, or a number's size."""
    if isinstance(value, DeviceArray):
        return str(value.dtype), value.shape, value.device.backend
    if (shape := getattr(value, "shape", None)) is not None and shape != ():
        strides = value.stride() if interop.is_tensor(value) else getattr(value, "strides", ())
        return str(value.dtype), tuple(shape), strides
    if isinstance(value, tuple):
        return tuple(map(_kind_of, value))
    if isinstance(value, str | bool):
        return repr(value)
    return int(value).bit_length() if isinstance(value, int | np.integer) else type(value).__name__


def _scratch(name: str, array: Any, kernel: Kernel, cleanup: ExitStack) -> Any:
    """A copy of an array, for a trial to write to."""
    if interop.is_tensor(array):
        return array.detach().clone()
    if isinstance(array, DeviceArray):
        return copy(array)
    return foreign.take(array, partial(refuse, name), kernel.device, cleanup).copy(order="K")


class TunedKernel:
    """A Python kernel whose `launch` picks some of its constants."""

    def __init__(self, kernel: PythonKernel, options: Mapping[str, Sequence[Any]]) -> None:
        if not isinstance(kernel, PythonKernel):
            fix = "write `@vyre.autotune(…)` above `@vyre.kernel`."
            raise InputError(f"{kernel!r} is not a kernel", code="E-ARGUMENT", fix=fix)
        update_wrapper(self, kernel, updated=())
        self.kernel = kernel
        self.choices = [Choice(zip(options, x, strict=True)) for x in product(*options.values())]
        self.best: Choice | None = None
        """What the latest launch chose."""
        self._chosen: dict[Hashable, tuple[Choice, PythonKernel]] = {}
        for name, values in options.items():
            for value in values:
                kernel.specialize(**{name: value})

    def specialize(self, /, **choices: Any) -> PythonKernel:
        """The kernel for these values, which is not tuned."""
        return self.kernel.specialize(**choices)

    def launch(self, /, *arguments: Any, **keywords: Any) -> None:
        """As `PythonKernel.launch`. `grid`, `threads` and `shape` may be functions of the choice.

        A tuned constant that is given by name is not tuned.
        """
        extents = {name: keywords.pop(name) for name in _EXTENTS if name in keywords}
        fixed = {name: keywords.pop(name) for name in self.choices[0] if name in keywords}
        key = _kind_of((*arguments, *keywords.items())), repr(fixed)
        if (found := self._chosen.get(key)) is None:
            choice = self._choose(repr(key), fixed, arguments, keywords, extents)
            if len(self._chosen) >= _MOST_KEPT:
                self._chosen.clear()
            found = self._chosen[key] = choice, self.kernel.specialize(**choice)
        self.best, kernel = found
        sizes = {name: _extent(given, found[0]) for name, given in extents.items()}
        kernel.launch(*arguments, **keywords, **sizes)

    def _prepared(
        self, choice: Choice, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[PythonKernel, Sequence[Any], dict[str, Any]]:
        """The specialisation that a call would run, its flat arguments, and its options."""
        options = dict(keywords)
        how = {name: options.pop(name) for name in ("backend", "opt_level") if name in options}
        kernel, flat = self.kernel.specialize(**choice).resolved(arguments, options)
        if isinstance(options.get("profile"), Profile):
            options["profile"] = Profile()  # The caller's counts only the launch itself.
        own = next((x.device.backend for x in flat if isinstance(x, DeviceArray)), "auto")
        backend = own if how.get("backend", "auto") == "auto" else how["backend"]
        return kernel, flat, options | how | {"backend": backend}

    def _choose(
        self,
        call: str,
        fixed: Mapping[str, Any],
        arguments: Sequence[Any],
        keywords: Mapping[str, Any],
        extents: Mapping[str, Any],
    ) -> Choice:
        """The fastest choice that fits the device, from the disk if an earlier process timed it."""
        merged = (Choice(choice | dict(fixed)) for choice in self.choices)
        choices = list({repr(choice): choice for choice in merged}.values())
        if len(choices) > 1 and keywords.get("comm") is not None:
            raise LaunchError(
                "`autotune` does not work with `comm`, since ranks could choose differently",
                code="E-OPTION",
                fix="give each tuned constant by name.",
            )
        times, refusals, key = dict[int, float](), list[VyreError](), ""
        for k, choice in enumerate(choices if len(choices) > 1 else ()):
            try:
                kernel, flat, options = self._prepared(choice, arguments, keywords)
                if not key and options.get("cache", True):
                    device = get_device(options["backend"])
                    key = key_of([kernel.program], "autotune", device.name, call, choices, options)
                    if (entry := disk_cache.fetch(key)) is not None:
                        return Choice(json.loads(entry))
                sizes = {name: _extent(given, choice) for name, given in extents.items()}
                times[k] = _seconds(kernel.compile(**options), flat, sizes)
            except VyreError as error:
                if error.code != "E-LIMIT":
                    raise
                refusals.append(error)
        if refusals and not times:
            raise refusals[0]
        best = choices[min(times, key=times.__getitem__, default=0)]
        if key:
            disk_cache.publish(key, json.dumps(best, default=lambda x: x.item()).encode())
        return best

    def __call__(self, *arguments: Any, **keywords: Any) -> None:
        self.kernel(*arguments, **keywords)

    def __reduce__(self) -> str:
        return str(getattr(self, "__qualname__", ""))


def _seconds(kernel: Kernel, arguments: Sequence[Any], extents: Mapping[str, Any]) -> float:
    """The time of one launch, on fresh copies of the arrays that it writes.

    Each timed launch follows another, so that a GPU is still busy while the host prepares it.
    """
    device, pairs = kernel.device, list(zip(kernel.parameters, arguments, strict=True))
    best = math.inf
    with ExitStack() as cleanup:
        if device.target.memory is MemoryKind.CUDA:
            interop.enter_callers_stream(arguments, device, cleanup)

        def fresh() -> list[Any]:
            kept = Role.INPUT, Role.SCALAR
            return [x if a.role in kept else _scratch(a.name, x, kernel, cleanup) for a, x in pairs]

        for _ in range(_TRIALS):
            first, second = fresh(), fresh()
            kernel.launch(*first, **extents)
            best = min(best, device.seconds(partial(kernel.launch, *second, **extents)))
    return best


def autotune(**options: Sequence[Any]) -> Callable[[PythonKernel], TunedKernel]:
    """Time a kernel with each combination of these values of its `Const` parameters.

    That is done once for each device and each shape of the arguments, and remembered on disk.
    Trials write only to copies of the arrays.
    """
    is_listed = all(isinstance(x, list | tuple | range) and len(x) for x in options.values())
    if not options or not is_listed or math.prod(map(len, options.values())) > _MOST_CHOICES:
        raise LaunchError(
            f"`autotune` needs lists of values, with 1 to {_MOST_CHOICES:,} combinations",
            code="E-ARGUMENT",
            fix="write `@vyre.autotune(M=[64, 128], N=[64, 128])`.",
        )
    return partial(TunedKernel, options=options)
