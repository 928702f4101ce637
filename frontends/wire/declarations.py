"""The parts of a blob around its statements: the header, the metadata and the buffers.

A buffer is described twice, in the metadata record and in the region section. Each part is a
table from the arguments of `BufferOp` to their codecs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from vyre.dialects.program import Access, BufferOp, Linearity, Locality, MemoryKind, WireType
from vyre.frontends.wire.codecs import (
    FLAG,
    LEB,
    LEB32,
    MAX_BUFFERS,
    MAX_PAYLOAD_BYTES,
    MAX_STATEMENTS,
    STR,
    STRICT_FLAG,
    U8,
    U32,
    Codec,
    Cursor,
    at_most,
    exactly,
    one_of,
    optional,
    sequence,
    sized,
)
from vyre.frontends.wire.forms import ELEMENT_TAG, OPTIONAL_PREDICATE, element_bytes, element_extras

Fields: TypeAlias = dict[str, Any]
"""Arguments of `BufferOp` or `KernelOp`, by name."""

MAGIC = b"VYRE"
FLAGS = 0x0004
HEADER_BYTES = 40
METADATA_NAME = "vyre.program.metadata"
METADATA_MARKER = b"VYRE-META"
ROOT_REGION = "vyre.program.root"

RECORD_COUNT = at_most(LEB, MAX_STATEMENTS, "records")
RECORD_LENGTH = at_most(LEB, MAX_PAYLOAD_BYTES, "bytes in a top-level statement or the metadata")
BUFFER_COUNT = at_most(LEB, MAX_BUFFERS, "buffers")
NO_OPERANDS = exactly(LEB, 0, "a record's operand count")


def _fields(codecs: Mapping[str, Codec[Any]]) -> Codec[Fields]:
    return sequence(*codecs.values()).converted(
        lambda values: dict(zip(codecs, values, strict=True)),
        lambda fields: tuple(fields[name] for name in codecs),
    )


_EXTENT = U32.checked(lambda extent: None if extent else "a workgroup dimension is 0")
KERNEL = _fields(
    {
        "op_id": optional(STR),
        "workgroup": sequence(_EXTENT, _EXTENT, _EXTENT),
        "non_composable": STRICT_FLAG,
    }
)

_HINTS: Mapping[str, Codec[Any]] = {
    "coalesce_axis": optional(U8),
    "alignment": U32,
    "locality": one_of("locality", Locality),
}
_BYTE_RANGE = sequence(LEB, LEB).checked(
    lambda span: "a byte range ends before it starts" if span[0] > span[1] else None
)
_SINCE_VERSION_6: Mapping[str, Codec[Any]] = {
    "linearity": one_of("linear type", Linearity),
    "bytes_extraction": STRICT_FLAG,
    "predicate": OPTIONAL_PREDICATE,
}


def _objection_to_metadata(buffer: Fields) -> str | None:
    if buffer["count"] == 0 and (buffer["is_output"] or buffer["live_out"]):
        return f"the output {buffer['label']!r:.80} has a count of 0"
    return None


def buffer_metadata(version: int) -> Codec[Fields]:
    """A buffer's entry in the metadata record."""
    codecs: Mapping[str, Codec[Any]] = {
        "label": STR,
        "binding": U32,
        "count": U32,
        "is_output": FLAG,
        "live_out": FLAG,
        "byte_range": optional(_BYTE_RANGE),
        **_HINTS,
        **(_SINCE_VERSION_6 if version >= 6 else {}),
    }
    return _fields(codecs).checked(_objection_to_metadata)


def _objection_to_region(buffer: Fields) -> str | None:
    name, size = f"{buffer['label']!r:.80}", element_bytes(buffer["element"])
    if buffer["access"] is Access.WORKGROUP and buffer["count"] == 0:
        return f"the workgroup buffer {name} has a count of 0"
    if buffer["byte_range"] is None:
        return None
    if size is None:
        return f"{name} has a byte range, and its element has no fixed size"
    if (end := buffer["byte_range"][1]) > (total := buffer["count"] * size):
        return f"the byte range of {name} ends at {end}, past its {total} bytes"
    return None


_SHORT = at_most(LEB, 64, "bytes in a shape or in hints")
_ACCESSES = [access for access in Access if access not in (Access.PRIVATE, Access.CONSTANT)]
_PLACEMENT = _fields(
    {"kind": one_of("memory kind", MemoryKind), "access": one_of("access", _ACCESSES)}
)
_DENSE = exactly(U8, 0, "the shape tag")
_REGION_HINTS = sized(_SHORT, "the hints", _fields(_HINTS))


def buffer_region(position: int, metadata: Fields) -> Codec[Fields]:
    """A buffer's entry in the region section. Reading it completes the buffer's `metadata`."""
    identity = exactly(LEB32, position, "a region's id")
    count = exactly(LEB32, metadata["count"], "a region's element count")

    def shape(element: str) -> Codec[tuple[Any, ...]]:
        return sequence(_DENSE, sized(_SHORT, "a shape", sequence(count, element_extras(element))))

    def read(cursor: Cursor) -> Fields:
        identity.read(cursor)
        placement, name = _PLACEMENT.read(cursor), ELEMENT_TAG.read(cursor)
        _, (_, extras) = shape(name).read(cursor)
        return (
            metadata | placement | {"element": WireType(name, extras)} | _REGION_HINTS.read(cursor)
        )

    def write(buffer: Fields) -> bytes:
        name, extras = buffer["element"]
        entry = sequence(identity, _PLACEMENT, ELEMENT_TAG, shape(name), _REGION_HINTS)
        return entry.write((position, buffer, name, (0, (buffer["count"], extras)), buffer))

    return Codec(read, write).checked(_objection_to_region)


def output_set(buffers: Iterable[BufferOp]) -> list[int]:
    """The numbers that end a blob: how many buffers are writable, and the position of each."""
    writable = (Access.READ_WRITE, Access.WRITE_ONLY)
    positions = [i for i, buffer in enumerate(buffers) if buffer.access.data in writable]
    return [len(positions), *positions]


def fields_of(buffer: BufferOp) -> Fields:
    """The arguments that would make this op."""
    flags = ("is_output", "live_out", "bytes_extraction")
    fields: Fields = dict.fromkeys(("byte_range", "coalesce_axis", "predicate"))
    fields |= {name: getattr(value, "data", None) for name, value in buffer.properties.items()}
    return fields | {name: name in buffer.properties for name in flags} | {"kind": buffer.kind}


def needs_version_6(buffer: Fields) -> bool:
    """Whether version 4 would lose something of the buffer."""
    is_restricted = buffer["linearity"] is not Linearity.UNRESTRICTED
    return is_restricted or buffer["bytes_extraction"] or buffer["predicate"] is not None
