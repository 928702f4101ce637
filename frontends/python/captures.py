"""What translating a function would read from outside it, as a key for a cache."""

from __future__ import annotations

from collections.abc import Hashable
from inspect import getattr_static
from types import FunctionType
from typing import Any

import numpy as np

from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.frontends.python.source import filled_cells, global_names, is_language


def captured_state(definition: object) -> Hashable:
    """Changes with a free name of the function or its helpers, or an item or attribute of one."""
    seen: dict[tuple[int, frozenset[str]], Any] = {}

    def state(thing: Any, names: frozenset[str]) -> Hashable:
        """`names` are those that the code spells, and so the only attributes that it can reach."""
        if isinstance(thing, int | float | str | np.generic | None) or is_language(thing):
            return repr(thing)
        if isinstance(thing, np.ndarray):
            return thing.dtype, thing.shape, thing.flat[:MAX_STATEMENTS].tobytes()
        if (id(thing), names) in seen:
            return None
        seen[id(thing), names] = thing
        if isinstance(thing, FunctionType):
            own = list(global_names(thing.__code__))
            cells = [value for _, value in filled_cells(thing)]
            free = [thing.__defaults__, *cells, *map(thing.__globals__.get, own)]
            return thing.__code__, state(free, names.union(own))
        if isinstance(thing, dict | list | tuple | set | frozenset):
            items = thing.items() if isinstance(thing, dict) else thing
            return tuple([state(item, names) for item in items])
        attributes = [getattr_static(thing, name, None) for name in sorted(names)]
        return repr(thing), state(attributes, names)

    return state(definition, frozenset())
