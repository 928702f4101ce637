"""A `lambda` that is written inside a kernel or a helper.

As in Python, it reads the variables around it when it is called. So a name holds it open, and it is
closed over their values only where it is called, passed to a helper or returned.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from vyre.frontends.python.bindings import Unset, map_children, with_lists_as
from vyre.frontends.python.source import Source

_DEEPEST = 8
_RECURSIVE = Unset("lambdas call each other too deeply", "write a helper with `def`.")


class Lambda(NamedTuple):
    """A named tuple, so that the values in it are passed and joined as any others are."""

    node: ast.Lambda
    source: Source
    defaults: tuple[Any, ...]
    """Those of its positional parameters, and then one for each keyword-only parameter."""
    scope: Mapping[str, Any] | None
    """The variables around it, while it is open."""
    captured: tuple[tuple[str, Any], ...] = ()

    def names(self, arguments: list[Any], keywords: dict[str, Any]) -> dict[str, Any]:
        """What its body sees in a call. Raises `TypeError` as Python would."""
        declared, kind = self.node.args, inspect.Parameter
        groups = (
            (declared.posonlyargs, kind.POSITIONAL_ONLY),
            (declared.args, kind.POSITIONAL_OR_KEYWORD),
            ([declared.vararg] if declared.vararg else [], kind.VAR_POSITIONAL),
            (declared.kwonlyargs, kind.KEYWORD_ONLY),
        )
        names = [node.arg for node in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs)]
        defaults = dict(zip(names[::-1], self.defaults[::-1], strict=False))
        parameters = [
            kind(node.arg, how, default=defaults.get(node.arg, kind.empty))
            for nodes, how in groups
            for node in nodes
        ]
        bound = inspect.Signature(parameters).bind(*arguments, **keywords)
        bound.apply_defaults()
        return {**dict(self.captured), **bound.arguments}


def closed(tree: Any, depth: int = 0) -> Any:
    """A binding with each `lambda` in it closed over what its variables hold now."""
    if not isinstance(tree, Lambda):
        return map_children(lambda x: closed(x, depth), tree)
    if tree.scope is None:
        return tree
    scope, reads = tree.scope, sorted(tree.source.liveness.free_in(tree.node))
    captured = tuple(
        (name, _RECURSIVE if depth > _DEEPEST else closed(scope[name], depth + 1))
        for name in reads
        if name in scope
    )
    return tree._replace(scope=None, captured=with_lists_as(tuple, captured))
