"""Reading a program from a file: text IR, a blob, or a blob's text envelope."""

from __future__ import annotations

import linecache
import os
from codecs import BOM_UTF8
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import IO

from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError, SourceLocation
from vyre.dialects.program.limits import MAX_SOURCE_BYTES
from vyre.dialects.verifier import verify
from vyre.frontends.text import parse_text
from vyre.frontends.wire import from_envelope, from_wire
from vyre.frontends.wire.codecs import MAX_BLOB_BYTES
from vyre.frontends.wire.envelope import MAX_ENVELOPE_BYTES

_MAX_BYTES = {"mlir": MAX_SOURCE_BYTES, "vir": MAX_BLOB_BYTES, "vyre": MAX_ENVELOPE_BYTES}
_SIGNATURES = {"vir": (b"VYRE",), "vyre": (b"vyre_ir ", BOM_UTF8 + b"vyre_ir ")}
_HEAD_BYTES = 16


def load(path: str | os.PathLike[str]) -> ModuleOp:
    """The module in a `.mlir`, `.vir` or `.vyre` file. Its ops are verified, not validated."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"a path is a string or a `Path`, not {type(path).__name__}",
            code="E-FILE",
            fix="name a file, or give a blob's bytes to `vyre.from_wire`.",
        )
    name = os.fspath(path)
    return parse_file(*read_file(name), name)


def parse_file(kind: str, data: bytes, name: str) -> ModuleOp:
    """The verified module in what `read_file` gave."""
    if kind == "vir":
        return from_wire(data, name)
    if kind == "vyre":
        return from_envelope(decode(data, name), name)
    module = parse_text(decode(data, name), name)
    verify(module)
    return module


def read_file(name: str) -> tuple[str, bytes]:
    """`read_stream` of the file with this name."""
    linecache.checkcache(name)  # messages quote the file as it is now
    try:
        with Path(name).open("rb") as stream:
            return read_stream(stream, name)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read the file: {getattr(error, 'strerror', None) or error}",
            code="E-FILE",
            fix="name a .mlir, .vir or .vyre file that exists and is readable.",
            place=SourceLocation(name),
        ) from None


def read_stream(stream: IO[bytes], name: str) -> tuple[str, bytes]:
    """The format, `mlir`, `vir` or `vyre`, and the bytes.

    The first bytes tell the format. Where they do not, as in a damaged blob, the suffix does.
    """
    head, suffix = stream.read(_HEAD_BYTES), Path(name).suffix[1:].lower()
    signed = (kind for kind, starts in _SIGNATURES.items() if head.startswith(starts))
    kind = next(signed, suffix if suffix in _MAX_BYTES else "mlir")
    rest = stream.read(_MAX_BYTES[kind] + 1 - len(head))
    if len(head) + len(rest) > _MAX_BYTES[kind]:
        raise InputError(
            f"the file is larger than {_MAX_BYTES[kind] >> 20} MiB",
            code="E-LIMIT",
            fix="split the program into several kernels.",
            place=SourceLocation(name),
        )
    return kind, head + rest


def decode(data: bytes, name: str) -> str:
    """The text of a file, with its line ends as `\\n`."""
    try:
        return TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise InputError(
            "the file is not UTF-8 text",
            code="E-ENCODING",
            fix="save it as UTF-8.",
            place=SourceLocation(name, error.object.count(b"\n", 0, error.start) + 1),
        ) from None
