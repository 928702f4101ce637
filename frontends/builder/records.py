"""Arrays of records: where the fields of a `NamedTuple` are in an element, and how to move them.

The kernel sees such an array with one more axis, of *units*. Where all fields have one type, as in
a vector, that is the unit. Otherwise it is the widest unsigned integer that no field cuts, and a
field is put together from its units' bits:

    [("mass", "f8"), ("id", "u4")]      three u32;  mass = bitcast(u[0] | u[1] << 32),  id = u[2]
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from math import gcd
from typing import Any, NamedTuple, TypeVar, get_type_hints

import numpy as np

from vyre.dialects.scalars import BOOL, U32, U64
from vyre.frontends.builder.emitter import refusal
from vyre.frontends.builder.types import DATA_TYPES, Cast, find_data_type
from vyre.frontends.builder.values import Value, apply, as_type, describe


def is_record(kind: object) -> bool:
    """Whether this is a class of named tuples."""
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def field_annotations(kind: Any) -> dict[str, Any]:
    """The annotation of each field of a record class; None where it has none."""
    try:
        hints = get_type_hints(kind, include_extras=True)
    except Exception as error:
        message = f"the annotations of `{kind.__name__}` cannot be read: {error}"
        raise refusal(message, "define it, and the types of its fields, in a module.") from None
    return {name: hints.get(name) for name in kind._fields}


class LayoutError(Exception):
    """An array's elements do not have a record's fields. Its text follows the array's name."""


class Field(NamedTuple):
    name: str
    type: Cast
    offset: int
    """In bytes, from the start of the outermost record."""

    @property
    def nbytes(self) -> int:
        return self.type.dtype.itemsize


class Record(NamedTuple):
    kind: Any
    members: tuple[Field | Record, ...]

    def fields(self) -> Iterator[Field]:
        for member in self.members:
            yield from [member] if isinstance(member, Field) else member.fields()


def _declared_dtype(kind: Any, element: np.dtype[Any] | None = None) -> np.dtype[Any]:
    """A record's fields, packed in order: each of its own type, or all of one `element`."""

    def dtype_of(name: str, annotation: Any) -> np.dtype[Any]:
        if is_record(annotation):
            return _declared_dtype(annotation, element)
        if element is not None:
            return element
        if (found := find_data_type(annotation)) is None:
            message = f"the field `{name}` of `{kind.__name__}` is {annotation!r}, not a number"
            raise refusal(message, f"write `{name}: vyre.f32`, say.")
        return found.dtype

    return np.dtype([(name, dtype_of(name, x)) for name, x in field_annotations(kind).items()])


def _field_type(name: str, annotation: Any, dtype: np.dtype[Any]) -> Cast:
    """A field's type. `int`, `float` and a type variable take the type that the array has."""
    found, declared = find_data_type(dtype), find_data_type(annotation)
    if annotation in (int, float) or isinstance(annotation, TypeVar):
        kinds = "iu" if annotation is int else "f" if annotation is float else "biuf"
        declared = found if dtype.kind in kinds else declared
    if declared is None or declared.dtype != dtype:
        raise LayoutError(f"holds {dtype} for the field `{name}`, which is {annotation!r}")
    return declared


def _record(kind: Any, dtype: np.dtype[Any], start: int) -> Record:
    if dtype.names is None:
        vector = _declared_dtype(kind, dtype.base)
        if vector.itemsize != dtype.itemsize:
            have, wanted = (x.itemsize // dtype.base.itemsize for x in (dtype, vector))
            raise LayoutError(f"has {have} numbers for a `{kind.__name__}`, which needs {wanted}")
        dtype = vector
    members: list[Field | Record] = []
    for name, annotation in field_annotations(kind).items():
        if dtype.fields is None or name not in dtype.fields:
            names = ", ".join(dtype.names or ())
            raise LayoutError(f"has the fields ({names}), and `{kind.__name__}` needs `{name}`")
        held, offset = dtype.fields[name][0], start + dtype.fields[name][1]
        if is_record(annotation):
            members.append(_record(annotation, held, offset))
        else:
            members.append(Field(name, _field_type(name, annotation, held), offset))
    return Record(kind, tuple(members))


class RecordLayout(NamedTuple):
    """A record as a row of units."""

    record: Record
    unit: Cast
    units: int

    @classmethod
    def of(cls, kind: Any, dtype: np.dtype[Any] | None = None) -> RecordLayout:
        """The layout in a structured type, or in a vector such as `(f4, 3)`; packed by default."""
        dtype = _declared_dtype(kind) if dtype is None else dtype
        fields = list((record := _record(kind, dtype, 0)).fields())
        if not fields:
            raise refusal(f"`{kind.__name__}` has no fields", "give the array's record a field.")
        nbytes = gcd(dtype.itemsize, *(n for field in fields for n in (field.offset, field.nbytes)))
        types = {field.type for field in fields}
        has_flags = dtype.names is not None and fields[0].type.scalar is BOOL  # of a byte each
        if len(types) == 1 and fields[0].nbytes == nbytes and not has_flags:
            return cls(record, types.pop(), dtype.itemsize // nbytes)
        return cls(record, DATA_TYPES[f"u{8 * nbytes}"], dtype.itemsize // nbytes)

    def _units_of(self, field: Field) -> range:
        nbytes = self.unit.dtype.itemsize
        return range(field.offset // nbytes, (field.offset + field.nbytes) // nbytes)

    def load(self, read: Callable[[int], Value]) -> Any:
        """The record, given a way to read a unit."""

        def value_of(member: Field | Record) -> Any:
            if isinstance(member, Record):
                return member.kind._make(map(value_of, member.members))
            units = [read(k) for k in self._units_of(member)]
            if member.type is self.unit:
                return units[0]
            word = U64 if member.nbytes == 8 else U32
            parts = (
                x.to(word) << k * self.unit.type.bits if k else x.to(word)
                for k, x in enumerate(units)
            )
            return _from_bits(member.type, reduce(operator.or_, parts))

        return value_of(self.record)

    def store(self, thing: Any, write: Callable[[int, Any], None]) -> None:
        """Take a record apart, given a way to write a unit. Other bytes stay as they are."""

        def put(member: Field | Record, thing: Any) -> None:
            if isinstance(member, Record):
                is_other = is_record(type(thing)) and thing._fields != member.kind._fields
                count = len(member.members)
                if is_other or not isinstance(thing, tuple | list) or len(thing) != count:
                    raise refusal(
                        f"a `{member.kind.__name__}` is needed here, not {describe(thing)}",
                        f"store one, or a tuple of {count} values.",
                    )
                for pair in zip(member.members, thing, strict=True):
                    put(*pair)
                return
            value = as_type(thing, member.type.scalar, f"the field `{member.name}`")
            word = value if member.type is self.unit else _to_bits(member.type, value)
            for k, unit in enumerate(self._units_of(member)):
                write(unit, word >> k * self.unit.type.bits if k else word)

        put(self.record, thing)


def _from_bits(type: Cast, word: Value) -> Value:
    if not type.scalar.is_float:
        return type(word)
    return apply(f"from_{type.type}" if type.is_narrow else "from_bits", word)


def _to_bits(type: Cast, value: Value) -> Value:
    if not type.scalar.is_float:
        return value.to(type.scalar.unsigned)
    return apply(f"to_{type.type}" if type.is_narrow else "bits", value)
