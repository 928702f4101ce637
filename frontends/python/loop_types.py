"""The types of loop-carried values, found as a fixed point over a whole nest of loops.

At a loop's head, a live name that the loop assigns gets a slot of the type it has on entry. If an
iteration brings back something that the slot cannot hold, the slot widens and the nest is
translated again. In `total = 0; for …: total += a[i]`, the second attempt has `a`'s type, while
`count += 1` meets no type and becomes an untyped integer. The number of attempts does not grow with
the depth of the nest, since each carries what it has learnt both inwards and outwards.
"""

from __future__ import annotations

import ast
from collections import Counter
from typing import Any, TypeAlias

from vyre.dialects.scalars import BOOL, U32
from vyre.frontends.builder.emitter import refusal
from vyre.frontends.builder.values import Typing, Value
from vyre.frontends.python.bindings import (
    MismatchError,
    Unset,
    carried,
    leaves,
    map_leaves,
    signature,
)

_Key: TypeAlias = tuple[ast.AST, int, str]
"""A loop, which of its unrolled copies, and a name."""


def _typings(tree: Any) -> list[Typing]:
    return [leaf.typing for leaf in leaves(tree) if isinstance(leaf, Value)]


class LoopNest:
    """The types of each loop-carried name in an outermost loop, and in the loops inside it."""

    def __init__(self) -> None:
        self._types: dict[_Key, Any] = {}
        self._entries: dict[_Key, Any] = {}
        self._copies: Counter[ast.AST] = Counter()
        self._has_widened = self._has_retyped = False

    def enter(self, loop: ast.AST, entry: dict[str, Any]) -> dict[_Key, Any]:
        """The types to try for a loop, given what its names hold before it."""
        self._copies[loop] += 1
        types = {}
        for name, tree in entry.items():
            key = loop, self._copies[loop], name
            known = [self._types[key]] if key in self._types else []
            self._entries[key] = tree
            types[key] = self._types[key] = _joined(name, [tree, *known])
        return types

    def widen(self, key: _Key, brought: list[Any]) -> Any:
        """The types that also hold what the iterations brought back."""
        tried = self._types[key]
        wider = self._types[key] = _joined(key[2], [self._entries[key], tried, *brought])
        self._has_widened |= signature(wider) != signature(tried)
        self._has_retyped |= _typings(wider) != _typings(tried)
        return wider

    def settle(self) -> bool:
        """End an attempt, and say whether its types were right."""
        literals = (Typing.LITERAL in _typings(tried) for tried in self._types.values())
        if has_counters := not self._has_retyped and any(literals):
            for key, tried in self._types.items():
                self._types[key] = map_leaves(_with_counters, tried)
        is_right = not (self._has_widened or has_counters)
        self._has_widened = self._has_retyped = False
        self._copies.clear()
        return is_right


def _with_counters(slot: Any) -> Any:
    """A slot for the attempt in which accumulators that met no type become untyped counters.

    A typed integer starts again as a literal, since its type may have come from taking such a
    counter for one, as in `total += a[i] - count`.
    """
    if not isinstance(slot, Value) or slot.scalar is BOOL:
        return slot
    if not slot.is_typed:
        return slot.untyped()
    return slot if slot.scalar.is_float else Value("", U32, Typing.LITERAL)


def _joined(name: str, trees: list[Any]) -> Any:
    try:
        if unset := [tree for tree in trees if isinstance(tree, Unset)]:
            raise MismatchError(unset[0].reason)
        return carried(trees)
    except MismatchError as error:
        raise refusal(
            f"`{name}` cannot be carried round this loop: {error}",
            "keep its shape, or repeat the body at translation with `vyre.unroll`.",
        ) from None
