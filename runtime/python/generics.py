"""The arguments that decide which specialisation of a Python kernel runs.

They are its constants, the arrays that bind a type variable, and its arrays of records, whose type
says where their fields are.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from vyre.common.errors import LaunchError
from vyre.frontends.builder.records import LayoutError, RecordLayout, is_record
from vyre.frontends.builder.types import DATA_TYPES, Cast, find_data_type
from vyre.frontends.python.signature import Bindings, Kind, Parameter
from vyre.runtime.launch import foreign
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.python.convention import refuse

_CONSTANTS: dict[type, tuple[type, ...]] = {
    int: (Integral,),
    float: (Real,),
    bool: (bool, np.bool_),
    str: (str,),
}


class Generics:
    """A kernel's flat parameters, of which some have variables that are not bound yet."""

    def __init__(self, leaves: Sequence[Parameter], bound: Bindings) -> None:
        self.open = [(k, p) for k, p in enumerate(leaves) if p.variable and p.variable not in bound]
        """The parameters whose variable is not bound, by position."""
        self.passed = [(k, p.name) for k, p in enumerate(leaves) if p.kind is not Kind.CONSTANT]
        """The arguments that a specialisation takes, by position."""
        self.records = {p.name for p in leaves if is_record(p.type)}
        self._constants = [k for k, p in self.open if p.kind is Kind.CONSTANT]
        self._typed = [k for k, p in self.open if p.kind is Kind.ARRAY]
        self._others = [(k, p) for k, p in self.open if p.kind is Kind.NUMBER or is_record(p.type)]

    def key_of(self, flat: Sequence[Any]) -> Hashable:
        """A key that determines `bindings_of(flat)`, and is much quicker to compute."""
        try:
            key = [flat[k].dtype for k in self._typed]
        except AttributeError:
            key = [_dtype_of(p, flat[k]) for k, p in self.open if k in self._typed]
        for k in self._constants:
            key.append(repr(flat[k]))
        for k, parameter in self._others:  # Numbers, and vectors that are records.
            shape = getattr(flat[k], "shape", ())
            key += type(flat[k]), getattr(flat[k], "dtype", None), tuple(shape[parameter.rank :])
        return tuple(key)

    def bindings_of(self, flat: Sequence[Any]) -> Bindings:
        """What the arguments bind. A number binds a type variable only if no array does."""
        bindings: dict[str, Any] = {}
        binders: dict[str, str] = {}
        for k, parameter in sorted(self.open, key=lambda pair: pair[1].kind is Kind.NUMBER):
            name, variable, value = parameter.name, parameter.variable or "", flat[k]
            if parameter.kind is Kind.CONSTANT:
                bindings[name] = _checked(parameter, value)
            elif name in self.records:
                bindings[name] = _layout_of(parameter, value)
            elif variable not in bindings:
                bindings[variable] = _checked(parameter, _type_of(parameter, value))
                binders[variable] = name
            elif parameter.kind is Kind.ARRAY:
                held, bound = _type_of(parameter, value).type, bindings[variable].type
                if held is not bound:
                    cause = f"holds {held}, and `{binders[variable]}` has made `{variable}` {bound}"
                    raise refuse(name, cause, "give both one type.")
        return bindings

    def chosen(self, kernel: str, choices: Mapping[str, Any]) -> Bindings:
        """The bindings that `specialize` is given, checked."""
        choosable = {p.variable: p for _, p in self.open if p.name not in self.records}
        if unknown := sorted(choices.keys() - choosable.keys()):
            raise LaunchError(
                f"`{kernel}` has no constant or type variable `{unknown[0]}`",
                code="E-ARGUMENT",
                fix=f"choose among: {', '.join(map(str, choosable)) or 'nothing'}.",
            )
        return {name: _checked(choosable[name], value) for name, value in choices.items()}

    def arguments_for(self, bindings: Bindings, flat: Sequence[Any]) -> list[Any]:
        """What the specialisation with these bindings takes."""
        if not (records := self.records):
            return [flat[k] for k, _ in self.passed]
        return [
            _as_units(flat[k], bindings[n]) if n in records else flat[k] for k, n in self.passed
        ]


def key_of(bindings: Bindings) -> Hashable:
    """Bindings as a key. Floats go by their `repr`, since 0.0 equals -0.0."""
    return frozenset((name, repr(x) if type(x) is float else x) for name, x in bindings.items())


def _checked(parameter: Parameter, value: Any) -> Any:
    """The value of a constant, or the data type of a type variable."""
    declared, name = parameter.type, parameter.name
    if parameter.kind is Kind.CONSTANT:
        if not isinstance(value, _CONSTANTS[declared]):
            shown = repr(value) if np.isscalar(value) else f"a {type(value).__name__}"
            cause = f"is {shown}, and the kernel declares a `Const[{declared.__name__}]`"
            raise refuse(name, cause, f"pass a Python {declared.__name__}.")
        return declared(value)
    allowed = [*filter(None, map(find_data_type, declared.__constraints__))] or DATA_TYPES.values()
    if (found := find_data_type(value)) is None or found not in allowed:
        cause = f"is of {value!r}, which `{declared.__name__}` cannot be"
        raise refuse(name, cause, f"use one of {', '.join(str(x.type) for x in allowed)}.")
    return found


def _dtype_of(parameter: Parameter, value: Any) -> Any:
    if hasattr(value, "dtype"):
        return value.dtype
    if (interface := getattr(value, "__cuda_array_interface__", None)) is not None:
        return np.dtype(interface["typestr"])
    if isinstance(value, list | tuple | int | float | str | None):
        raise refuse(parameter.name, f"is a {type(value).__name__}, not an array", "pass an array.")
    return foreign.take(value, partial(refuse, parameter.name)).dtype


def _type_of(parameter: Parameter, value: Any) -> Cast:
    is_python = parameter.kind is Kind.NUMBER and not hasattr(value, "dtype")
    dtype = type(value) if is_python else _dtype_of(parameter, value)
    name = dtype if is_python else str(dtype).removeprefix("torch.")
    if name == "bfloat16":
        return DATA_TYPES["bf16"]
    found = find_data_type(np.dtype(name) if name in np.sctypeDict else name)
    if found is None:
        cause = f"is of {getattr(dtype, '__name__', dtype)}, which is not a data type of kernels"
        raise refuse(parameter.name, cause, "convert it to integers, floats or bools.")
    return found


def _layout_of(parameter: Parameter, value: Any) -> RecordLayout:
    """Where a record's fields lie: in a structured dtype, or along an extra last axis."""
    dtype, name = _dtype_of(parameter, value), parameter.name
    shape = tuple(getattr(value, "shape", ()))
    is_structured = getattr(dtype, "names", None) is not None
    if len(shape) != (rank := parameter.rank + (not is_structured)):
        what = "records" if is_structured else f"numbers that make a `{parameter.type.__name__}`"
        cause = f"has the shape {shape}, and as {what} it needs {rank} axes"
        raise refuse(name, cause, "reshape it, or change the declaration.")
    try:
        vector = (
            dtype if is_structured else np.dtype((_type_of(parameter, value).dtype, shape[-1:]))
        )
        return RecordLayout.of(parameter.type, vector)
    except LayoutError as error:
        raise refuse(name, str(error), "convert it, or change the declaration.") from None


def _as_units(array: Any, layout: RecordLayout) -> Any:
    """An array of records as the kernel takes it: the same memory, with an axis of units."""
    dtype, unit = array.dtype, layout.unit.dtype
    if getattr(dtype, "names", None) is None:
        return array
    if isinstance(array, DeviceArray):
        return DeviceArray(array.device, array.memory, unit, (*array.shape, layout.units))
    return array[..., None].view(unit)


def as_records(units: Any, like: Any) -> Any:
    """The inverse of `_as_units`, for what `run` returns."""
    if getattr(like.dtype, "names", None) is None:
        return units
    return units.view(like.dtype)[..., 0]
