"""The kernel cache on disk, and the key of a compilation.

An entry is a file named for its key: a line each for the digest of the rest, the target and the
interface, then the text. It is published by rename, so writers may race. Whatever goes
wrong with an entry or with the folder only costs a compilation.
"""

from __future__ import annotations

import json
import os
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
from vyre.dialects import kernel
from vyre.dialects.files import replacing
from vyre.dialects.interface import Interface, from_plain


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


def key_of(modules: Iterable[Operation], *options: object) -> str:
    """A digest, the same in every process, of modules and of options that have a stable `repr`."""
    parts = [_compiler(), *options]
    for module in modules:
        _describe(module, {}, parts)
    return blake3(repr(parts).encode()).hexdigest()


def _folder() -> Path:
    if chosen := os.environ.get("VYRE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vyre")


def fetch(key: str) -> kernel.BinaryOp | None:
    """The entry for a key, if there is a sound one."""
    try:
        digest, _, entry = (_folder() / key).read_bytes().partition(b"\n")
    except (OSError, RuntimeError):
        return None
    if digest != _seal(key, entry):
        return None
    target, interface, text = entry.decode().split("\n", 2)
    return kernel.BinaryOp(target, from_plain(Interface, json.loads(interface)), text)


def publish(key: str, binary: kernel.BinaryOp) -> None:
    entry = f"{binary.target.data}\n{binary.interface.to_json()}\n{binary.text.data}".encode()
    with suppress(OSError, RuntimeError):
        _folder().mkdir(parents=True, exist_ok=True)
        with replacing(_folder() / key) as stream:
            stream.write(_seal(key, entry) + b"\n" + entry)


def _seal(key: str, entry: bytes) -> bytes:
    return blake3(key.encode() + entry).hexdigest().encode()
