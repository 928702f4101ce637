"""From a call of a Python kernel, with its keywords, defaults and records, to flat arguments."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

from vyre.common.errors import LaunchError
from vyre.frontends.python.signature import Bindings, Kind, Parameter, Signature

_Fields: TypeAlias = "Mapping[str, _Fields] | None"
"""The fields of a record, each with its own; None for anything else."""


def refuse(name: str, cause: str, fix: str) -> LaunchError:
    return LaunchError(f"the argument `{name}` {cause}", code="E-ARGUMENT", fix=fix)


def _fields_of(parameter: Parameter) -> _Fields:
    if parameter.kind is not Kind.RECORD:
        return None
    return dict(zip(parameter.type._fields, map(_fields_of, parameter.fields), strict=True))


class Convention(NamedTuple):
    """How a kernel is called. It is plain data, which pickles with a kernel's program."""

    kernel: str
    parameters: Mapping[str, _Fields]
    positional: int
    defaults: Mapping[str, Any]
    has_records: bool

    @classmethod
    def of(cls, signature: Signature, bound: Bindings) -> tuple[list[Parameter], Convention]:
        """The parameters that are left once some constants are bound, and their convention."""
        is_left = [p.kind is not Kind.CONSTANT or p.name not in bound for p in signature.parameters]
        parameters = list(compress(signature.parameters, is_left))
        return parameters, cls(
            signature.source.name,
            {parameter.name: _fields_of(parameter) for parameter in parameters},
            sum(is_left[: signature.positional]),
            {name: x for name, x in signature.defaults().items() if name not in bound},
            any(parameter.kind is Kind.RECORD for parameter in parameters),
        )

    @property
    def is_positional(self) -> bool:
        return self.positional == len(self.parameters)

    def flat(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        """A value for each parameter and each field of a record. It pops the keywords it uses."""
        parameters = self.parameters
        if len(arguments) > self.positional:
            raise self._miscounted(
                f"takes {self.positional} arguments, and {len(arguments)} are given"
            )
        if len(arguments) < len(parameters):
            arguments = list(arguments)
            for name in list(parameters)[len(arguments) :]:
                if name not in keywords and name not in self.defaults:
                    cause = f"takes {len(parameters)} arguments, and `{name}` is not given"
                    raise self._miscounted(cause)
                arguments.append(keywords.pop(name) if name in keywords else self.defaults[name])
        if not self.has_records:
            return arguments
        named = zip(parameters, parameters.values(), arguments, strict=True)
        return [value for each in named for _, value in _flattened(*each)]

    def by_name(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Inputs with the defaults added, and each record as its fields."""
        given = {**self.defaults, **inputs}.items()
        return dict(
            pair for name, x in given for pair in _flattened(name, self.parameters.get(name), x)
        )

    def _miscounted(self, cause: str) -> LaunchError:
        fix = f"pass ({', '.join(self.parameters)}), then `threads=`, `shape=` or `grid=` by name."
        return LaunchError(f"`{self.kernel}` {cause}", code="E-ARGUMENT", fix=fix)


def _flattened(name: str, fields: _Fields, value: Any) -> Iterator[tuple[str, Any]]:
    if fields is None:
        yield name, value
        return
    names = tuple(fields)
    if not isinstance(value, tuple) or getattr(value, "_fields", names) != names:
        cause = f"is a {type(value).__name__}, and the kernel declares a record"
        raise refuse(name, cause, f"pass a named tuple of ({', '.join(names)}).")
    if len(value) != len(names):
        cause = f"has {len(value)} items, and its record has {len(names)} fields"
        raise refuse(name, cause, f"pass ({', '.join(names)}).")
    for (field, inner), item in zip(fields.items(), value, strict=True):
        yield from _flattened(f"{name}.{field}", inner, item)
