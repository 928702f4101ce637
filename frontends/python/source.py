"""A kernel or a helper: its text, its free names and its annotations."""

from __future__ import annotations

import builtins
import contextlib
import re
import sys
import weakref
from collections.abc import Callable
from functools import cached_property, lru_cache
from operator import call
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar

from vyre.common.errors import CompileError
from vyre.frontends.builder.emitter import refusal
from vyre.frontends.python.captures import Captures, is_library
from vyre.frontends.python.liveness import Liveness
from vyre.frontends.python.text import SourceText

F = TypeVar("F", bound=Callable[..., Any])

_ABSENT = object()
_FIRST_NAMES = re.compile(r"(?<![\w.])[^\W\d]\w*")
_SOURCES: weakref.WeakKeyDictionary[FunctionType, Source] = weakref.WeakKeyDictionary()


def is_language(thing: object) -> bool:
    """Whether a callable is one of ours, which emits ops when it is called."""
    return (getattr(thing, "__module__", None) or "").startswith("vyre.frontends.builder.")


def function(definition: F) -> F:
    """Mark a helper of kernels. Its text and annotations are read now; Python can still call it."""
    source_of(definition)
    return definition


def source_of(definition: Any) -> Source:
    """The source of a function. It is read at first sight, with those of the functions it names.

    So a file can be edited while a program runs, once its kernels have been decorated.
    """
    if not isinstance(definition, FunctionType):
        raise CompileError(
            f"a kernel or a helper is a function, not a `{type(definition).__name__}`",
            code="E-TYPE",
            fix="decorate a `def`; give options by name, as in `workgroup=256`.",
        )
    pending = [definition]
    for named in pending:
        if (known := _SOURCES.get(named)) is None or known.code is not named.__code__:
            source = _SOURCES[named] = Source(named)
            free = [*map(named.__globals__.get, source.global_names)]
            free += _filled_cells(named).values()
            pending += [x for x in free if isinstance(x, FunctionType) and not is_language(x)]
    return _SOURCES[definition]


class Source(SourceText):
    """A function's text and scope, as they were when first seen. It holds the function weakly."""

    def __init__(self, definition: FunctionType) -> None:
        super().__init__(definition)
        self._function = weakref.ref(definition)
        depth = self.code.co_qualname.count("<locals>")
        frame = _defining_frame(definition) if depth else None
        self._sees_all_scopes = depth == 0 or (depth == 1 and frame is not None)
        texts = [text for text in definition.__annotations__.values() if isinstance(text, str)]
        words = set(re.findall(r"\w+", " ".join(texts)))
        self._globals = {
            name: definition.__globals__[name] for name in words & definition.__globals__.keys()
        }
        if frame is not None:
            body = "".join(self.lines[self.code.co_firstlineno : self.last_line])
            words.update(re.findall(r"\w:\s*(\w+)", body))
        local = {**(frame.f_locals if frame else {}), **_filled_cells(definition)}
        self._annotating = {
            name: local[name] for name in words & local.keys() if local[name] is not definition
        }
        """The outer variables that postponed annotations may use, which no closure need hold."""

    @property
    def function(self) -> Any:
        return self._function()

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.tree)

    def watch(self, captures: Captures) -> None:
        """Note that a translation depends on the function's code and its default arguments."""
        for name in (
            () if is_library(self.function) else ("__code__", "__defaults__", "__kwdefaults__")
        ):
            if getattr(self.function, name) is not None:
                captures.read(getattr, self.function, name)

    def lookup(self, name: str, captures: Captures) -> Any:
        """A free name's value now. Raises `KeyError` if it has none."""
        code, definition = self.code, self.function
        if name in code.co_freevars:
            cell = (definition.__closure__ or ())[code.co_freevars.index(name)]
            with contextlib.suppress(ValueError):
                return captures.read(getattr, cell, "cell_contents")
            raise KeyError(name)
        if name not in self.global_names and name in self._annotating:
            return self._annotating[name]
        if name not in self.global_names:
            self._refuse_lost_variables([name])
        read = call if is_library(definition) else captures.read
        found = read(dict.get, definition.__globals__, name, _ABSENT)
        return vars(builtins)[name] if found is _ABSENT else found

    def annotation(self, name: str) -> Any:
        """The value of a parameter's annotation, or of `"return"`. It raises what `eval` does."""
        annotation = self.function.__annotations__.get(name)
        while isinstance(annotation, str):
            code = _compiled(annotation)
            self._refuse_lost_variables(_FIRST_NAMES.findall(annotation))
            generic = {x.__name__: x for x in getattr(self.function, "__type_params__", ())}
            names = self._globals | self._annotating | generic
            annotation = eval(code, self.function.__globals__, names)
        return annotation

    def _refuse_lost_variables(self, names: list[str]) -> None:
        """Refuse a variable of an outer function that has returned; a global might be read."""
        for name in () if self._sees_all_scopes else names:
            if name not in self._annotating and name in self.outer_variables:
                raise refusal(
                    f"an annotation of `{self.name}` names `{name}`, which Python did not keep",
                    f"put `@vyre.function` on `{self.name}` in the function that sets `{name}`, or"
                    " remove `from __future__ import annotations`.",
                    "E-UNSET",
                )


@lru_cache
def _compiled(annotation: str) -> CodeType:
    return compile(annotation.strip(), "<string>", "eval")


def _filled_cells(definition: FunctionType) -> dict[str, Any]:
    """The names that a function shares with those around it, if they have values yet."""
    filled = {}
    for name, cell in zip(
        definition.__code__.co_freevars, definition.__closure__ or (), strict=True
    ):
        with contextlib.suppress(ValueError):
            filled[name] = cell.cell_contents
    return filled


def _defining_frame(definition: FunctionType) -> FrameType | None:
    """The call that made a function, if it is still running."""
    code, frame = definition.__code__, sys._getframe().f_back
    while frame is not None and not any(constant is code for constant in frame.f_code.co_consts):
        frame = frame.f_back
    if frame is None:
        return None
    # Another call of the same function may be the one that is running.
    is_decorating = code.co_firstlineno <= frame.f_lineno <= _first_statement(code)
    return frame if is_decorating or any(x is definition for x in frame.f_locals.values()) else None


def _first_statement(code: CodeType) -> int:
    lines = (line for _, _, line in code.co_lines() if line and line > code.co_firstlineno)
    return min(lines, default=code.co_firstlineno)
