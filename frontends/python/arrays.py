"""The memory of the workgroup arrays and local arrays that a kernel and its helpers declare.

A helper is translated once for many calls, and takes its arrays as parameters, so each call chooses
their memory. A call gets new memory if sharing would be visible: if the helper returns the array,
or relies on workgroup memory being zero, or the caller is using it. Other calls share, so a
reduction that is called ten times does not take ten times the memory.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from xdsl.ir import Block

from vyre.dialects.attributes import TextAttr
from vyre.dialects.program import Access
from vyre.frontends.builder.emitter import current
from vyre.frontends.builder.memory import Buffer, declare_buffer
from vyre.frontends.builder.types import Cast
from vyre.frontends.python.bindings import leaves

_Array: TypeAlias = Buffer[Any]
_Site: TypeAlias = tuple[ast.AST, Access, Cast, int]
"""A declaration in the source, with the type and the length that it has there."""


class DeclaredArrays:
    """The arrays of one translation."""

    def __init__(self) -> None:
        self._by_site: dict[_Site, list[_Array]] = {}
        self._given: set[_Array] = set()
        """Those that some call has been given."""

    def declare(self, site: _Site, name: str, alive: Sequence[_Array]) -> _Array:
        """The array of a declaration, which is none of those that are alive."""
        known, (_, access, element, count) = self._by_site.setdefault(site, []), site
        if (array := next((x for x in known if x not in alive), None)) is None:
            known.append(array := declare_buffer(name, element, access, count=count))
        return array

    def for_call(
        self, arrays: Sequence[_Array], returned: Sequence[_Array], alive: Sequence[_Array]
    ) -> dict[_Array, _Array]:
        """The memory that one call uses for each of a helper's arrays."""
        chosen = {}
        for array in arrays:
            is_unshared = (array.is_workgroup and array.reads_zeros) or array in returned
            is_taken = array in alive or (is_unshared and array in self._given)
            is_table = array.access is Access.CONSTANT
            chosen[array] = _another(array) if is_taken and not is_table else array
        self._given.update(arrays)
        return chosen

    def drop_unused(self) -> None:
        """Forget the arrays that only a loop's abandoned attempts, or no call, used."""
        emitter = current()
        if all(x.is_argument for x in emitter.declarations if isinstance(x, Buffer)):
            return
        emitter.uses_workgroup |= any(access is Access.WORKGROUP for _, access, *_ in self._by_site)
        used = _buffers_named_in(emitter.block)
        emitter.declarations = [
            x
            for x in emitter.declarations
            if not isinstance(x, Buffer) or x.is_argument or TextAttr(x.name) in used
        ]


def _buffers_named_in(block: Block) -> set[Any]:
    return {op.properties.get("buffer") for op in block.walk()}


def tables_in(body: Block, results: Any) -> list[_Array]:
    """The tables that a helper uses or returns, which its callers pass to it."""
    if not (tables := current().tables.values()):
        return []
    used = _buffers_named_in(body) | {
        TextAttr(x.name) for x in leaves(results) if isinstance(x, Buffer)
    }
    return [table for table in tables if TextAttr(table.name) in used]


def _another(array: _Array) -> _Array:
    emitter = current()
    emitter.declarations.append(copy := replace(array, name=emitter.fresh(array.name)))
    return copy
