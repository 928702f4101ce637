"""Data types, buffer elements and shape predicates: a tag, and then the form's parameters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vyre.dialects.program.types import WireType
from vyre.dialects.scalars import TYPES
from vyre.frontends.wire.codecs import (
    LEB,
    LEB32,
    MAX_NESTING,
    MAX_RANK,
    U8,
    U32,
    Codec,
    Cursor,
    UnfitError,
    at_most,
    extension_id,
    one_of,
    repeated,
    sequence,
)

Parameters = Codec[tuple[Any, ...]]

_MAX_PREDICATE_NESTING = 32
_NONE = sequence()

_TYPE_NAMES = (
    "u32 i32 u64 vec2u32 vec4u32 bool bytes array f16 bf16 f32 f64 tensor u8 u16 i8 i16 i64 handle"
    " vec tensor_shaped sparse_csr sparse_coo sparse_bsr f8e4m3 f8e5m2 i4 fp4 nf4 device_mesh"
    " quantized"
)
_TYPE_BY_TAG = {**dict(enumerate(_TYPE_NAMES.split(), 1)), 0x80: "opaque"}
_TAG_BY_TYPE = {name: tag for tag, name in _TYPE_BY_TAG.items()}
_QUANTIZED_STORAGE = ("i4", "i8", "i16", "u8", "u16", "f8e4m3", "f8e5m2", "fp4", "nf4")
_ELEMENT_BYTES = {"handle": 4} | {name: -(-x.stored_bits // 8) for name, x in TYPES.items()}


def height(form: WireType) -> int:
    """The levels of nesting that a form takes."""
    return 1 + max((height(p) for p in form.parameters if isinstance(p, WireType)), default=0)


def element_bytes(element: WireType) -> int | None:
    """The size by which a byte range is checked, if the element has one."""
    if element.name not in ("array", "quantized"):
        return _ELEMENT_BYTES.get(element.name)
    first = element.parameters[0]
    return element_bytes(first) if isinstance(first, WireType) else first


def _form(
    name: Codec[str], parameters: Callable[[str], Parameters], nesting: int
) -> Codec[WireType]:
    def read(cursor: Cursor) -> WireType:
        cursor.descend(nesting)
        found = name.read(cursor)
        form = WireType(found, parameters(found).read(cursor))
        cursor.depth -= 1
        return form

    def write(form: WireType) -> bytes:
        if height(form) > nesting:
            raise UnfitError(f"`{form.name}` nests deeper than {nesting} levels")
        return name.write(form.name) + parameters(form.name).write(form.parameters)

    return Codec(read, write)


def _type_tag(number: Codec[int]) -> Codec[str]:
    known = number.checked(lambda n: None if n in _TYPE_BY_TAG else f"{n} is the tag of no type")
    return known.converted(_TYPE_BY_TAG.__getitem__, _TAG_BY_TYPE.__getitem__)


def _objection_to_quantization(parameters: Sequence[Any]) -> str | None:
    storage, scale, scale_parameter, zero, zero_parameter = parameters
    if storage.name not in _QUANTIZED_STORAGE:
        return f"quantized storage is one of {', '.join(_QUANTIZED_STORAGE)}, not {storage.name}"
    for what, tag, parameter, per_channel in (
        ("scale", scale, scale_parameter, 1),
        ("zero point", zero, zero_parameter, 2),
    ):
        # The tags below `per_channel` take no parameter, and the one above takes a group size.
        if tag != per_channel and not (tag == per_channel + 1 if parameter else tag < per_channel):
            return f"no quantization {what} has the tag {tag} with the parameter {parameter}"
    return None


def _quantization(storage: Codec[WireType], tag: Codec[int], parameter: Codec[int]) -> Parameters:
    return sequence(storage, tag, parameter, tag, parameter).checked(_objection_to_quantization)


_TYPE_TAG = _type_tag(U8)
DATA_TYPE = _form(_TYPE_TAG, lambda name: _TYPE_PARAMETERS.get(name, _NONE), MAX_NESTING)

_EXTENTS = repeated(at_most(U32, MAX_RANK, "extents"), U32)
_TYPE_PARAMETERS: Mapping[str, Parameters] = {
    "array": sequence(U32),
    "handle": sequence(U32),
    "opaque": sequence(extension_id(U32)),
    "vec": sequence(DATA_TYPE, U8),
    "tensor_shaped": sequence(DATA_TYPE, _EXTENTS).converted(
        lambda pair: (pair[0], *pair[1]), lambda flat: (flat[0], flat[1:])
    ),
    "sparse_csr": sequence(DATA_TYPE),
    "sparse_coo": sequence(DATA_TYPE),
    "sparse_bsr": sequence(DATA_TYPE, U32, U32),
    "device_mesh": _EXTENTS.converted(tuple, list),
    "quantized": _quantization(DATA_TYPE, U8, U32),
}

_ELEMENT_EXTRAS: Mapping[str, Parameters] = {
    "array": sequence(LEB),
    "handle": sequence(LEB32),
    "opaque": sequence(extension_id(LEB32)),
    "quantized": _quantization(_type_tag(LEB).converted(WireType, lambda f: f.name), LEB32, LEB32),
}
_NO_ELEMENTS = _TYPE_PARAMETERS.keys() - _ELEMENT_EXTRAS.keys()
ELEMENT_TAG = _TYPE_TAG.checked(
    lambda name: f"a buffer's element cannot be `{name}`" if name in _NO_ELEMENTS else None
)


def element_extras(name: str) -> Parameters:
    """The codec of an element's parameters in a buffer's shape, which differs from a type's."""
    return _ELEMENT_EXTRAS.get(name, _NONE)


def _signed_to_bits(number: int) -> int:
    if not -(1 << 63) <= number < 1 << 63:
        raise UnfitError(f"{number} is not a signed number of 64 bits")
    return number % (1 << 64)


_I64 = LEB.converted(lambda bits: bits - (bits >> 63 << 64), _signed_to_bits)
_PREDICATE: Codec[WireType] = _form(
    Codec(lambda cursor: _PREDICATE_TAG.read(cursor), lambda name: _PREDICATE_TAG.write(name)),
    lambda name: _PREDICATE_PARAMETERS[name],
    _MAX_PREDICATE_NESTING,
)
_PREDICATE_PARAMETERS: Mapping[str, Parameters] = {
    **dict.fromkeys(("at_least", "at_most", "exactly", "multiple_of"), sequence(U32)),
    "mod_equals": sequence(U32, U32),
    "affine_range": sequence(_I64, _I64, _I64, _I64),
    **dict.fromkeys(("and", "or"), sequence(_PREDICATE, _PREDICATE)),
    "not": sequence(_PREDICATE),
}
_PREDICATE_TAG: Codec[str] = one_of("shape predicate", _PREDICATE_PARAMETERS, first=1)


def _read_optional_predicate(cursor: Cursor) -> WireType | None:
    if U8.read(cursor) == 0:
        return None
    cursor.position -= 1
    return _PREDICATE.read(cursor)


OPTIONAL_PREDICATE = Codec(
    _read_optional_predicate, lambda form: b"\0" if form is None else _PREDICATE.write(form)
)
