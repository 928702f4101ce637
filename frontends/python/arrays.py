"""Workgroup memory for the arrays that a kernel and its helpers declare.

A helper is translated once for many calls, and takes its arrays as parameters, so each call chooses
their memory. It gets its own if it could tell: if the helper returns the array, or counts on its
zeros, or the caller is using it. Other calls share, so a reduction that is called ten times does
not take ten times the memory.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from vyre.dialects.attributes import TextAttr
from vyre.frontends.builder import memory
from vyre.frontends.builder.emitter import current
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.python.bindings import signature

_Array = Buffer[Any]


class WorkgroupArrays:
    """The arrays of one translation."""

    def __init__(self) -> None:
        self._by_declaration: dict[Hashable, list[_Array]] = {}
        self._given: set[_Array] = set()
        """Those that some call has been given."""

    def declare(
        self, node: ast.AST, name: str, element: object, count: object, alive: Sequence[_Array]
    ) -> _Array:
        """The array of a declaration, which is none of those that are alive."""
        known = self._by_declaration.setdefault((node, signature([element, count])), [])
        if (array := next((x for x in known if x not in alive), None)) is None:
            known.append(array := memory.declare_workgroup_array(name, element, count))
        return array

    def for_call(
        self, arrays: Sequence[_Array], returned: Sequence[_Array], alive: Sequence[_Array]
    ) -> dict[_Array, _Array]:
        """The memory that one call uses for each of a helper's arrays."""
        chosen = {}
        for array in arrays:
            is_private = array.reads_zeros or array in returned
            is_taken = array in alive or (is_private and array in self._given)
            chosen[array] = _another(array) if is_taken else array
        self._given.update(arrays)
        return chosen

    def drop_unused(self) -> None:
        """Forget the arrays that only a loop's abandoned attempts, or no call, used."""
        if not self._given:
            return
        emitter = current()
        used = {op.properties.get("buffer") for op in emitter.block.walk()}
        emitter.uses_workgroup = True
        emitter.declarations = [
            x
            for x in emitter.declarations
            if not (isinstance(x, Buffer) and x.is_workgroup) or TextAttr(x.name) in used
        ]


def _another(array: _Array) -> _Array:
    emitter = current()
    emitter.declarations.append(copy := replace(array, name=emitter.fresh(array.name)))
    return copy
