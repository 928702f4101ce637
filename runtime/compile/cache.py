"""The kernel cache's keys and entries. An entry holds a binary's target, interface and text."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import xdsl
from blake3 import blake3
from xdsl.ir import Block, Operation, SSAValue

import vyre.backends
import vyre.dialects
import vyre.passes
from vyre.common import disk_cache
from vyre.dialects import kernel
from vyre.dialects.interface import Interface, from_plain
from vyre.dialects.operators import OPERATORS


@cache
def _compiler() -> str:
    """A digest of the compiler's source, so that an edited checkout gets entries of its own."""
    folders = (package.__path__[0] for package in (vyre.dialects, vyre.passes, vyre.backends))
    sources = sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
    digest = blake3(f"{xdsl.__version__} {np.__version__}".encode())
    for path in sources:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _describe(op: Operation, numbers: dict[SSAValue | Block, int], parts: list[object]) -> None:
    """Append all of an op to `parts`, with its location, which a trap reports.

    Values and blocks are numbered where they first appear. Printing the IR takes twice as long.
    """
    mentioned = *op.operands, *op.successors, *op.results
    references = [numbers.setdefault(x, len(numbers)) for x in mentioned]
    parts.append((op.name, op.properties, op.attributes, op.location, references, len(op.results)))
    for region in op.regions:
        for block in region.blocks:
            defined = [numbers.setdefault(x, len(numbers)) for x in (block, *block.args)]
            parts += defined, block.arg_types
            for child in block.ops:
                _describe(child, numbers, parts)
        parts.append(None)
    for result in op.results:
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


def fetch(key: str) -> kernel.ObjectOp | None:
    if (entry := disk_cache.fetch(key)) is None:
        return None
    target, interface, text = entry.decode().split("\n", 2)
    return kernel.ObjectOp(target, from_plain(Interface, json.loads(interface)), text)


def publish(key: str, binary: kernel.ObjectOp) -> None:
    entry = f"{binary.target.data}\n{binary.interface.to_json()}\n{binary.text.data}"
    disk_cache.publish(key, entry.encode())
