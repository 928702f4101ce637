"""The kernel cache on disk, and the key of a compilation.

An entry is a file named for its key: a line each for the digest of the rest, the target and the
interface, then the text. It is published by rename, so writers may race. Whatever goes
wrong with an entry or with the folder only costs a compilation.

The least recently used entries are evicted; an entry's modification time is its last use. Listing
the folder is slow, and processes share no count, so only some writers sweep it. They are drawn by
the digests of their entries, with a chance in proportion to the room that an entry takes.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import xdsl
from blake3 import blake3
from xdsl.ir import Block, Operation, SSAValue

import vyre.backends
import vyre.dialects
import vyre.passes
from vyre.common.files import replacing
from vyre.dialects import kernel
from vyre.dialects.interface import Interface, from_plain
from vyre.dialects.operators import OPERATORS

MOST_BYTES = 256 << 20
MOST_ENTRIES = 1024
_SWEEPS = 32
"""How many sweeps there are, on average, while a whole cache's worth is written."""
_KEPT = 0.75
"""The share that a sweep leaves. The rest fills before the next sweep once in e^8 times."""
_OURS = re.compile(r"[0-9a-f]{64}|\.vyre-[0-9a-f]{16}\.part")
"""Entries, and drafts that a killed process left. The folder may hold a user's files too."""


@cache
def _compiler() -> str:
    """What tells this compiler from any other, an edited checkout included."""
    folders = (package.__path__[0] for package in (vyre.dialects, vyre.passes, vyre.backends))
    sources = sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    digest = blake3(f"{xdsl.__version__} {np.__version__}".encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _describe(op: Operation, numbers: dict[SSAValue | Block, int], parts: list[object]) -> None:
    """All of an op, its location too, since a trap reports that. Printing takes twice as long."""
    operands = [numbers.get(operand) for operand in op.operands]
    parts.append((op.name, op.properties, op.attributes, op.location, operands, len(op.results)))
    for region in op.regions:
        for block in region.blocks:
            parts.append(block.arg_types)
            numbers.update({argument: len(numbers) + argument.index for argument in block.args})
            for child in block.ops:
                _describe(child, numbers, parts)
        parts.append(None)
    for result in op.results:
        numbers[result] = len(numbers)
        parts.append(result.type.name if op.name.startswith("vyre.program") else str(result.type))


def fingerprint(module: Operation) -> str:
    """A digest of the IR, the same in every process unless it names a user's operator."""
    parts: list[object] = []
    _describe(module, {}, parts)
    text, defined = repr(parts), [row for row in OPERATORS.values() if not row.is_built_in]
    if any(row.name in text for row in defined):
        # A definition may depend on anything, other definitions included.
        text += "".join(row.revision for row in defined)
    return blake3(text.encode()).hexdigest()


def key_of(modules: Iterable[Operation], *options: object) -> str:
    """A digest of the compiler, of modules, and of options that have a stable `repr`."""
    return blake3(repr([_compiler(), *options, *map(fingerprint, modules)]).encode()).hexdigest()


def _folder() -> Path:
    if chosen := os.environ.get("VYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vyre")


def fetch(key: str) -> kernel.ObjectOp | None:
    """The entry for a key, if there is a sound one."""
    try:
        digest, _, entry = (_folder() / key).read_bytes().partition(b"\n")
    except (OSError, RuntimeError):
        return None
    if digest != _seal(key, entry):
        return None
    with suppress(OSError):
        os.utime(_folder() / key)
    target, interface, text = entry.decode().split("\n", 2)
    return kernel.ObjectOp(target, from_plain(Interface, json.loads(interface)), text)


def publish(key: str, binary: kernel.ObjectOp) -> None:
    entry = f"{binary.target.data}\n{binary.interface.to_json()}\n{binary.text.data}".encode()
    seal = _seal(key, entry)
    with suppress(OSError, RuntimeError):
        _folder().mkdir(parents=True, exist_ok=True)
        with replacing(_folder() / key) as stream:
            stream.write(seal + b"\n" + entry)
        if int(seal[:8], 16) / 2**32 < _SWEEPS * _share(len(entry)):
            _sweep()


def _share(nbytes: int) -> float:
    """How much of the cache an entry takes."""
    return max(nbytes / MOST_BYTES, 1 / MOST_ENTRIES)


def _sweep() -> None:
    entries = []
    for path in _folder().iterdir():
        with suppress(OSError):  # another process may be sweeping too
            if _OURS.fullmatch(path.name):
                status = path.stat()
                entries.append((status.st_mtime_ns, _share(status.st_size), path))
    taken = 0.0
    for _, share, path in sorted(entries, reverse=True):
        if (taken := taken + share) > _KEPT:
            with suppress(OSError):
                path.unlink()


def _seal(key: str, entry: bytes) -> bytes:
    return blake3(key.encode() + entry).hexdigest().encode()
