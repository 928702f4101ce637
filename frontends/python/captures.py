"""What a translation reads from outside its functions, and whether all of that still holds.

Each read is recorded as a call with its result: a global's lookup, `getattr(config, "size")`, a
helper's code. A launch makes the calls again, and translates anew if a result differs, as the
guards of TorchDynamo do. Lists, dicts and arrays are copied as they are read, and compared by
content.
"""

from __future__ import annotations

from array import ArrayType
from collections import deque
from collections.abc import Callable, Hashable
from copy import copy
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

import numpy as np

from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.frontends.builder.foreign_values import RuntimeValue
from vyre.frontends.builder.records import is_record
from vyre.frontends.builder.values import Value
from vyre.frontends.python.bindings import leaves

_NUMBERS = (int, float, np.generic)
_SEQUENCES = (list, deque, bytearray, ArrayType)
_STABLE = (*_NUMBERS, str, bytes, range, slice, tuple, list, dict, frozenset, np.dtype, type(None))
"""The types that cannot change once a translation holds them: immutable, or copied."""
_LIBRARIES = ("vyre", "math", "numpy")


def _is_table(thing: object) -> bool:
    return isinstance(thing, np.ndarray) and thing.size <= MAX_STATEMENTS


def _snapshot(thing: Any) -> Any:
    """A copy that later changes do not reach, or the thing itself if it has no content."""
    if type(thing) in _SEQUENCES:
        return tuple(map(_snapshot, thing))
    if type(thing) is tuple or is_record(type(thing)):
        items = list(map(_snapshot, thing))
        if all(a is b for a, b in zip(items, thing, strict=True)):
            return thing
        return getattr(thing, "_make", tuple)(items)
    if isinstance(thing, dict):
        (copied := copy(thing)).update({key: _snapshot(item) for key, item in thing.items()})
        return copied
    if isinstance(thing, set):
        return frozenset(thing)
    return thing.copy() if _is_table(thing) else thing


def _translate_alike(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, (*_NUMBERS, Value)):
        return repr(a) == repr(b)  # -0.0 is not 0.0, and NaN is itself
    if isinstance(a, dict):
        return _translate_alike(tuple(a.items()), tuple(b.items()))
    if isinstance(a, tuple):
        return len(a) == len(b) and all(map(_translate_alike, a, b))
    if _is_table(a):
        return bool(a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes())
    is_comparable = isinstance(a, (*_STABLE, MethodType, BuiltinMethodType))
    return is_comparable and bool(a == b)


def is_library(thing: object) -> bool:
    """Whether a module, class or function belongs to vyre, `math` or NumPy, which stay fixed."""
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", "")
    return isinstance(name, str) and name.partition(".")[0] in _LIBRARIES


def _may_change(thing: object) -> bool:
    if type(thing) is Value:
        return False
    if isinstance(thing, np.ndarray):
        return not _is_table(thing)
    return not (isinstance(thing, _STABLE) or is_library(thing))


class Captures:
    """The reads of one translation."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._reads: list[tuple[Callable[..., Any], tuple[Any, ...], Any]] = []
        """Each call's function, arguments and result."""

    def read(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A snapshot of what a call gives, which is made again at each check."""
        key = function, *(x if isinstance(x, str) else id(x) for x in arguments)
        if key not in self._results:
            self._results[key] = _snapshot(function(*arguments))
            self._reads.append((function, arguments, self._results[key]))
        return self._results[key]

    def observe(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call a function, and record the call if an argument is a mutable object of the host."""
        may_change = any(map(_may_change, arguments))
        if may_change and not any(isinstance(x, RuntimeValue) for x in leaves(arguments)):
            return self.read(function, *arguments)
        return function(*arguments)

    def hold(self) -> bool:
        """Whether translating again would give the same program."""
        try:
            for function, arguments, then in self._reads:
                now = function(*arguments)
                if now is not then and not _translate_alike(then, _snapshot(now)):
                    return False
        except Exception:  # The new translation reports it, with its place.
            return False
        return True
