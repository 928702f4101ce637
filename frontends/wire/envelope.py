"""The `.vyre` text envelope: two lines of heading, and then a blob in hexadecimal."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NoReturn

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError, SourceLocation
from vyre.frontends.wire.codecs import MAX_BLOB_BYTES
from vyre.frontends.wire.reader import from_wire
from vyre.frontends.wire.writer import to_wire

HEADER = "vyre_ir v0.1"
MAX_ENVELOPE_BYTES = 4 * MAX_BLOB_BYTES + 64
"""Room for the largest blob at one byte to a line, with CRLF."""

_FIRST_LINE = re.compile(rf"\ufeff?{re.escape(HEADER)}\r?(\n|\Z)")
_LENGTH_LINE = re.compile(r"wire_bytes \+?([0-9]++)\r?(\n|\Z)")
_BODY = re.compile(r"(?:[0-9a-fA-F]{2}|\r?\n)*+")
_LAST_DIGIT = re.compile(r"[0-9a-fA-F]\r?(\n|\Z)")


def to_envelope(program: ModuleOp, version: int | None = None) -> str:
    """The text of a `.vyre` file: `to_wire`'s blob, at 32 bytes to a line."""
    blob = to_wire(program, version)
    lines = blob.hex("\n", -32)
    return f"{HEADER}\nwire_bytes {len(blob)}\n{lines}\n"


def from_envelope(text: str, name: str = "<envelope>") -> ModuleOp:
    """The program in the text of a `.vyre` file. Byte offsets in messages are the blob's."""
    if not isinstance(text, str):
        raise InputError(
            f"an envelope is a string, not {type(text).__name__}",
            code="E-ENVELOPE",
            fix="pass the file's text, or give its path to `vyre.load`.",
        )

    def fail(label: str, cause: str, position: int) -> NoReturn:
        raise InputError(
            f"{label}: {cause}",
            code="E-ENVELOPE",
            fix="write the file again with `vyre-opt -t vyre`; to edit one, go through text IR.",
            place=SourceLocation.in_text(name, text, position),
        )

    if (first := _FIRST_LINE.match(text)) is None:
        fail("MissingHeader", f"the first line is not `{HEADER}`", 0)
    if (second := _LENGTH_LINE.match(text, first.end())) is None:
        fail("MissingWireBytesLine", "expected `wire_bytes` and a length", first.end())
    declared = int(second[1].lstrip("0")[:20] or 0)
    if declared > MAX_BLOB_BYTES:
        fail("WireBytesTooLarge", "the blob is larger than 64 MiB", second.start(1))
    body = _BODY.match(text, second.end())
    assert body is not None
    if (stop := body.end()) < len(text):
        if _LAST_DIGIT.match(text, stop):
            fail("OddHexLineLength", "the line has an odd number of digits", stop)
        stop += text[stop] in "0123456789abcdefABCDEF"
        fail("InvalidHexCharacter", f"{text[stop]!r} is no hexadecimal digit", stop)
    blob = bytes.fromhex(body[0])
    if len(blob) != declared:
        cause = f"{declared} bytes are declared, and {len(blob)} follow"
        fail("DeclaredLengthMismatch", cause, second.start(1))
    try:
        return from_wire(blob, name)
    except InputError as error:
        found = error.diagnostics[0]
        raise InputError.of(
            [replace(found, message=f"WireDecodeFailed: {found.message}")]
        ) from None
