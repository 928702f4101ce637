"""A function's source, and the values that its free names had when it was decorated."""

from __future__ import annotations

import ast
import builtins
import contextlib
import dis
import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FrameType, FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from vyre.dialects.errors import CompileError, Place
from vyre.dialects.program.limits import MAX_SOURCE_BYTES, MAX_STATEMENTS
from vyre.frontends.python.liveness import Liveness

F = TypeVar("F", bound=Callable[..., Any])

_DECORATED = "__vyre_source__"


def is_language(thing: object) -> bool:
    """Whether a callable is one of ours, which emits ops when it is called."""
    return (getattr(thing, "__module__", None) or "").startswith("vyre.frontends.builder.")


def function(definition: F) -> F:
    """Mark a helper of kernels. Its free names are read now; it stays callable from Python."""
    setattr(definition, _DECORATED, Source(definition))
    return definition


class Source:
    """A kernel or a helper as it stood at one moment, with the plain helpers that it names."""

    def __init__(self, definition: Any, seen: dict[FunctionType, Source] | None = None) -> None:
        if not isinstance(definition, FunctionType):
            raise CompileError(
                f"a kernel or a helper is a function, not a `{type(definition).__name__}`",
                code="E-TYPE",
                fix="decorate a `def`; give options by name, as in `workgroup=256`.",
            )
        self.function, self.name = definition, definition.__name__
        self.code = definition.__code__
        self.file = self.code.co_filename
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, definition.__globals__)
        if self.file == "<string>" and sys.argv[:1] == ["-c"]:
            self.lines = _command_lines(self.code)
        self._seen = {} if seen is None else seen
        self._seen[definition] = self
        self._names = dict(self._free_names())
        for name, thing in self._names.items():
            self._names[name] = self._captured(thing)

    def _free_names(self) -> Iterator[tuple[str, Any]]:
        module = self.function.__globals__
        texts = [text for text in self.function.__annotations__.values() if isinstance(text, str)]
        annotated = re.findall(r"\w+", " ".join(texts))
        for name in (*global_names(self.code), *annotated):
            if name in module:
                yield name, module[name]
        # A name that only a postponed annotation uses is in no closure.
        if annotated and (frame := _defining_frame(self.code)) is not None:
            local = frame.f_locals
            yield from ((name, local[name]) for name in annotated if name in local)
        yield from filled_cells(self.function)

    def _captured(self, thing: Any) -> Any:
        if type(thing) in (list, tuple):
            return tuple(map(self._captured, thing))
        if isinstance(thing, FunctionType) and not is_language(thing):
            self.helper(thing)
        is_table = type(thing) is np.ndarray and thing.size <= MAX_STATEMENTS
        return thing.copy() if is_table or type(thing) is dict else thing

    def helper(self, definition: FunctionType) -> Source:
        """The source of a function that this one calls."""
        decorated: Source | None = getattr(definition, _DECORATED, None)
        return decorated or self._seen.get(definition) or Source(definition, self._seen)

    def lookup(self, name: str) -> Any:
        """A free name's value. One that did not exist at decoration is read now."""
        if name in self._names:
            return self._names[name]
        for scope in (dict(filled_cells(self.function)), self.function.__globals__, vars(builtins)):
            if name in scope:
                return self._names.setdefault(name, self._captured(scope[name]))
        raise KeyError(name)

    def annotation(self, name: str) -> Any:
        """The value of a parameter's annotation, or of `"return"`. It raises what `eval` does."""
        annotation = self.function.__annotations__.get(name)
        while isinstance(annotation, str):
            annotation = eval(annotation, self.function.__globals__, self._names)
        return annotation

    def place(self, node: ast.AST) -> Place:
        line, offset = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
        if not (text := self.lines[line - 1]).isascii():
            offset = len(text.encode()[:offset].decode())
        return Place(self.file, line, offset + 1)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.tree)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition. Only its own lines are parsed, unless they do not stand alone."""
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise self._refusal("`async def` is not supported", "E-UNSUPPORTED", "use `def`.")
        find = _find_lambda if self.code.co_name == "<lambda>" else _find_def
        for text in (self._own_text, lambda: "".join(self.lines)):
            with contextlib.suppress(SyntaxError, IndexError):
                if found := find(self._parse(text()), self.code):
                    return found
        raise self._refusal(
            f"the source of `{self.name}` cannot be found",
            "E-NO-SOURCE",
            "define it in a file or a notebook cell; to generate programs, use `ProgramBuilder`.",
        )

    def _own_text(self) -> str:
        """The definition's lines, at their own line numbers and columns."""
        lines, start = self.lines, self.code.co_firstlineno - 1
        indent = len(lines[start]) - len(lines[start].lstrip())
        end = max((line or 0 for _, _, line in self.code.co_lines()), default=0)
        while end < len(lines):
            text = lines[end].lstrip()
            if text and text[0] not in "#)]}" and len(lines[end]) - len(text) <= indent:
                break
            end += 1
        padding = "if 1:" + "\n" * start if indent else "\n" * start
        return padding + "".join(lines[start:end])

    def _parse(self, text: str) -> ast.Module:
        if len(text) > MAX_SOURCE_BYTES:
            raise self._refusal("the source is longer than 64 MiB", "E-LIMIT", "split the kernel.")
        return ast.parse(text)

    def _refusal(self, message: str, code: str, fix: str) -> CompileError:
        place = Place(self.file, self.code.co_firstlineno, 1)
        return CompileError(message, code=code, fix=fix, place=place)


def _find_def(module: ast.Module, code: CodeType) -> ast.FunctionDef | None:
    for node in ast.walk(module):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = min([node.lineno, *(d.lineno for d in node.decorator_list)])
            if first == code.co_firstlineno:
                return node
    return None


def _find_lambda(module: ast.Module, code: CodeType) -> ast.FunctionDef | None:
    """The innermost `lambda` whose body holds all of the code's instructions, as a `def`."""
    instructions = (i for i in dis.get_instructions(code) if i.opname != "RETURN_VALUE")
    spans = [_span(i.positions) for i in instructions if i.positions and i.positions.end_col_offset]
    lambdas = (node for node in ast.walk(module) if isinstance(node, ast.Lambda))
    on_line = [node for node in lambdas if node.lineno == code.co_firstlineno]
    for node in reversed(on_line if spans or len(on_line) == 1 else []):
        start, end = _span(node.body)
        if all(start <= first and last <= end for first, last in spans):
            definition: Any = ast.parse("def f(): pass").body[0]
            definition.name, definition.args = code.co_name, node.args
            definition.body = [ast.copy_location(ast.Return(node.body), node.body)]
            return cast("ast.FunctionDef", ast.copy_location(definition, node))
    return None


def _span(where: Any) -> tuple[tuple[int, int], tuple[int, int]]:
    return (where.lineno, where.col_offset), (where.end_lineno, where.end_col_offset)


def filled_cells(definition: FunctionType) -> Iterator[tuple[str, Any]]:
    """The names that a function shares with those around it, if they have values yet."""
    for name, cell in zip(
        definition.__code__.co_freevars, definition.__closure__ or (), strict=True
    ):
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents


def _command_lines(code: CodeType) -> list[str]:
    """The text after `python -c`, if this code is from there and not from `exec`."""
    text = sys.orig_argv[-len(sys.argv)]
    pending = []
    with contextlib.suppress(SyntaxError):
        pending.append(compile(text, "<string>", "exec", dont_inherit=True))
    while pending:
        if (found := pending.pop()) == code:
            return text.splitlines(keepends=True)
        pending += [inner for inner in found.co_consts if isinstance(inner, CodeType)]
    return []


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def _defining_frame(code: CodeType) -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not any(constant is code for constant in frame.f_code.co_consts):
        frame = frame.f_back
    return frame
