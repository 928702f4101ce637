"""The text of a function: finding it, and making sure that it is what Python compiled."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

from vyre.common.errors import CompileError, SourceLocation
from vyre.dialects.program.limits import MAX_SOURCE_BYTES

_WITH_OPERAND = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
_OPERATORS = ("BINARY_", "UNARY_", "IS_OP", "CONTAINS_OP")
_CONTROL = ("JUMP", "POP_JUMP", "RETURN", "FOR_ITER")


class SourceText:
    """The lines of a function's file, as they are now, and the function's syntax tree."""

    def __init__(self, definition: FunctionType) -> None:
        self.code, self.name = definition.__code__, definition.__name__
        self.file = self.code.co_filename
        linecache.checkcache(self.file)
        self.lines = linecache.getlines(self.file, definition.__globals__)
        if self.file == "<string>" and sys.argv[:1] == ["-c"]:
            self.lines = _command_lines(self.code)
        self._places: dict[ast.AST, SourceLocation] = {}
        self.global_names = {name for code in _nested(self.code) for name in code.co_names}
        """The global names that the code may read, as opposed to those in its annotations."""
        scope = definition.__globals__
        self._modules = [x for x in self.global_names if isinstance(scope.get(x), ModuleType)]

    def place(self, node: ast.AST) -> SourceLocation:
        if (place := self._places.get(node)) is None:
            line, offset = getattr(node, "lineno", 0), getattr(node, "col_offset", 0)
            if not (text := self.lines[line - 1]).isascii():
                offset = len(text.encode()[:offset].decode())
            place = self._places[node] = SourceLocation(self.file, line, offset + 1)
        return place

    @property
    def last_line(self) -> int:
        """The last line that has an instruction."""
        return max((line or 0 for _, _, line in self.code.co_lines()), default=0)

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition. Only its own lines are parsed, unless they do not stand alone."""
        if self.code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            raise self._refusal("`async def` is not supported", "E-UNSUPPORTED", "use `def`.")
        find = _find_lambda if self.code.co_name == "<lambda>" else _find_def
        for text in (self._own_text, lambda: "".join(self.lines)):
            with contextlib.suppress(SyntaxError, IndexError):
                found = find(self._parse(text()), self.code)
                if found and any(_agree(code, self.code, found) for code in self._compiled(found)):
                    return found
        if self.lines:
            raise self._refusal(
                f"the source of `{self.name}` has changed since Python read it",
                "E-STALE-SOURCE",
                "reload its module with `importlib.reload`, or start Python again.",
            )
        raise self._refusal(
            f"the source of `{self.name}` cannot be found",
            "E-NO-SOURCE",
            "define it in a file or a notebook cell; to generate programs, use `ProgramBuilder`.",
        )

    @cached_property
    def outer_variables(self) -> set[str]:
        """The variables of the functions around this one, without their classes and functions."""

        def search(scope: symtable.SymbolTable) -> set[str] | None:
            if (scope.get_name(), scope.get_lineno()) == (self.code.co_name, self.tree.lineno):
                return set()
            inner = next((x for x in map(search, scope.get_children()) if x is not None), None)
            if inner is not None and isinstance(scope, symtable.Function):
                inner |= {n for n in scope.get_locals() if not scope.lookup(n).is_namespace()}
            return inner

        with contextlib.suppress(SyntaxError):
            return search(symtable.symtable("".join(self.lines), self.file, "exec")) or set()
        return set()

    def _compiled(self, definition: ast.FunctionDef) -> Iterator[CodeType]:
        """The definition's code, compiled in each way that Python may have.

        Calls on imported names compile differently, so the first way is after the imports: it
        usually gives the very same code, which is quick to see. Then alone, as in a notebook, and
        then within its file.
        """
        held = self.code

        def after(modules: list[str]) -> Any:
            imports = "".join(f"import {name}\n" for name in modules if name.isidentifier())
            tree: Any = ast.parse(f"{imports}def outer({', '.join(held.co_freevars)}): pass")
            is_nested = held.co_flags & inspect.CO_NESTED or held.co_freevars
            (tree.body[-1] if is_nested else tree).body[-1] = definition
            return tree

        flags = held.co_flags & __future__.annotations.compiler_flag
        ways = lambda: after(self._modules), lambda: after([]), lambda: "".join(self.lines)
        for source in ways:
            for code in _nested(compile(source(), self.file, "exec", flags, dont_inherit=True)):
                if (code.co_name, code.co_firstlineno) == (held.co_name, held.co_firstlineno):
                    yield code

    def _own_text(self) -> str:
        """The definition's lines, at their own line numbers and columns."""
        lines, start = self.lines, self.code.co_firstlineno - 1
        indent = len(lines[start]) - len(lines[start].lstrip())
        end = self.last_line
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
        place = SourceLocation(self.file, self.code.co_firstlineno, 1)
        return CompileError(message, code=code, fix=fix, place=place)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _agree(code: CodeType, held: CodeType, definition: ast.FunctionDef) -> bool:
    """Whether a definition's code is what a function holds."""
    if code == held:
        return True
    # A test runner rewrites `assert` statements, with variables that no program can spell.
    is_rewritten = any(name.startswith("@") for name in (*held.co_names, *held.co_varnames))
    asserts = [x for x in ast.walk(definition) if is_rewritten and isinstance(x, ast.Assert)]
    skipped = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    with_control = not asserts and held.co_name != "<lambda>"
    return set(_tokens(code, skipped, with_control)) == set(_tokens(held, skipped, with_control))


def _tokens(code: CodeType, skipped: set[int], with_control: bool) -> Iterator[object]:
    """The names, constants and operators of some code, each with the place where it ends.

    Unlike the bytecode, they hardly depend on what the code was compiled together with.
    """
    for instruction in dis.get_instructions(code):
        where, name, operand = instruction.positions, instruction.opname, instruction.argval
        if not where or not where.end_col_offset or where.lineno in skipped:
            continue
        end = where.end_lineno, where.end_col_offset
        if isinstance(operand, CodeType):
            yield from _tokens(operand, skipped, with_control)
        elif name == "KW_NAMES":
            yield code.co_consts[instruction.arg or 0]
        elif instruction.opcode in _WITH_OPERAND and operand is not None:
            shown = sorted(map(repr, operand)) if isinstance(operand, frozenset) else operand
            yield end, ascii(shown)
        elif name.startswith(_OPERATORS) or (with_control and name.startswith(_CONTROL)):
            yield end, name, instruction.argrepr if name.startswith(_OPERATORS) else ""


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


def _command_lines(code: CodeType) -> list[str]:
    """The text after `python -c`, if this code is from there and not from `exec`."""
    text = sys.orig_argv[-len(sys.argv)]
    with contextlib.suppress(SyntaxError):
        if code in _nested(compile(text, "<string>", "exec", dont_inherit=True)):
            return text.splitlines(keepends=True)
    return []
