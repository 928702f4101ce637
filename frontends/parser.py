"""xDSL's parser, with a location for each op, with limits, and in linear time."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any, Self

from xdsl.context import Context
from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    IntegerType,
    LocationAttr,
    ModuleOp,
    NameLoc,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute, AttributeInvT, Operation, Region, SSAValue, TypeAttribute
from xdsl.parser import AttrParser, Parser, ParserState, UnresolvedOperand
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from vyre.dialects.base import locations_in, suggest_name
from vyre.dialects.program.limits import MAX_SOURCE_BYTES

MAX_REGION_NESTING = 80
"""Room for a program's 64 levels, which the validator checks, and for what passes add to them."""

_WIDEST_INTEGER = 4096
_DEEPEST_LOCATION = 64
_STARTS_AN_OP = (MLIRTokenKind.PERCENT_IDENT, MLIRTokenKind.BARE_IDENT, MLIRTokenKind.STRING_LIT)
_STARTS_AN_ALIAS = (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT)
# A comment, a string, or the start of a location's alias, with its name as a group.
_LOCATION_ALIAS = re.compile(r'//.*|"(?:[^"\\\n]|\\.)*+"?|(#[\w$.-]++)\s*+=\s*+(?=loc\b)')


class _Lexer(MLIRLexer):
    # xDSL's patterns backtrack, and take exponential time on a string that is never closed.
    # It has no public way to change them.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')
    _whitespace_regex = re.compile(r"(?://[^\n]*+|\s++)*+", re.ASCII)

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        """MLIR prints what is beyond ASCII as escapes, which xDSL would take for bytes."""
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT:
            with suppress(UnicodeDecodeError):
                StringLiteral.from_span(token.span).bytes_contents.decode()
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token


class _Scopes(dict[str, Any]):
    """The values in scope. xDSL copies the table at each region; we undo the additions instead."""

    def copy(self) -> Self:
        return self


class _Aliases(dict[str, Attribute]):
    """The attribute aliases, and how long the text would be with each use written out."""

    def __init__(self) -> None:
        self.lengths: dict[str, int] = {}
        self.expansion = 0

    def __getitem__(self, name: str) -> Attribute:
        self.expand(self.lengths[name])
        return super().__getitem__(name)

    def expand(self, length: int) -> None:
        self.expansion += length
        if self.expansion > MAX_SOURCE_BYTES:
            raise OverflowError("written out in full, the text is larger than 64 MiB")


class TextParser(Parser):
    """The parser of text IR. The limits on aliases and splats override private methods of xDSL."""

    def __init__(self, context: Context, text: str, name: str, first_line: int) -> None:
        super().__init__(context, "", name)
        self._state = ParserState(_Lexer(Input(text, name)))
        AttrParser.__init__(self, self._state, context)
        self.ssa_values = _Scopes()
        self.attribute_aliases = self._aliases = _Aliases()
        self._file = StringAttr(name)
        self.first_line, self._line = first_line, (0, first_line, 0)
        self._first_uses: dict[str, Span] = {}
        self._nesting = 0
        self._read_ahead: dict[str, tuple[LocationAttr, int] | None] = {}
        self._location_depths: dict[int, int] = {}

    def parse_whole(self, implicit_module: bool) -> ModuleOp:
        self._parse_alias_defs()
        if self._is_at_end():
            self.raise_error("there is no op in this text")
        try:
            module = self.parse_module(implicit_module)
        except ParseError:
            if self._is_at_end() and not self._nesting:
                for name in self.forward_ssa_references:
                    self.raise_error(f"%{name} is not defined here", self._first_uses[name])
            raise
        self._parse_alias_defs()
        if not self._is_at_end():
            self.raise_error("expected the end of the text")
        self._close_scope(0)
        return module

    def remedy(self) -> str | None:
        """The fix to suggest for a syntax error at the current position; None for the default."""
        return None

    def _parse_alias_defs(self) -> None:
        while self._state.current_token.kind in _STARTS_AN_ALIAS:
            self._parse_alias_def()

    def _seek(self, position: int) -> None:
        self.lexer.pos = position
        self._state.current_token = self.lexer.lex()

    def _is_at_end(self) -> bool:
        return self._state.current_token.kind is MLIRTokenKind.EOF

    def _location(self, position: int) -> FileLineColLoc:
        """The line and column of a position. Positions ascend, so each line is counted once."""
        counted, line, line_start = self._line
        text = self.lexer.input.content
        if ends := text.count("\n", counted, position):
            line, line_start = line + ends, text.rindex("\n", counted, position) + 1
        self._line = position, line, line_start
        return FileLineColLoc(self._file, IntAttr(line), IntAttr(position - line_start + 1))

    def parse_optional_operation(self) -> Operation | None:
        if self._state.current_token.kind not in _STARTS_AN_OP:
            return None
        location = self._location(self.pos)
        op = self.parse_operation()
        if type(op.location) is UnknownLoc:
            op.location = location
        return op

    def parse_optional_region(
        self, arguments: Sequence[Parser.Argument] | None = None
    ) -> Region | None:
        self._nesting += 1
        if self._nesting > MAX_REGION_NESTING:
            raise RecursionError
        visible = len(self.ssa_values)
        region = super().parse_optional_region(arguments)
        self._close_scope(visible)
        self._nesting -= 1
        return region

    def _close_scope(self, visible: int) -> None:
        while len(self.ssa_values) > visible:
            name, values = self.ssa_values.popitem()
            for value in values if "_" in name else ():
                suggest_name(value, name)

    def resolve_operand(
        self, operand: UnresolvedOperand, type: AttributeInvT
    ) -> SSAValue[AttributeInvT]:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._first_uses[name] = operand.span
        return super().resolve_operand(operand, type)

    # MLIR prints locations that xDSL does not read: aliases that are defined after their use,
    # fused locations with metadata, and ranges.

    def parse_optional_location(self) -> LocationAttr | None:
        if not self.parse_optional_keyword("loc"):
            return None
        with self.in_parens():
            return self._location_body()

    def _location_body(self) -> LocationAttr:
        start, token = self.pos, self._state.current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self._aliases:
            return self._parse_later_alias()
        location: Attribute
        if token.kind is MLIRTokenKind.HASH_IDENT:
            location = self.parse_attribute()
        elif token.kind is MLIRTokenKind.STRING_LIT:
            location = self._parse_file_or_name()
        elif self.parse_optional_keyword("fused"):
            location = self._parse_fused()
        elif self.parse_optional_keyword("callsite"):
            with self.in_parens():
                callee = self._location_body()
                self.parse_keyword("at")
                location = CallSiteLoc(callee, self._location_body())
        elif self.parse_optional_keyword("unknown"):
            location = UnknownLoc()
        elif self.parse_optional_identifier():
            self.raise_error("Unsupported location type.")
        else:
            self.raise_error("Unexpected location syntax.")
        if not isinstance(location, LocationAttr):
            self.raise_error("Expected location alias.")
        depths = (self._location_depths.get(id(inner), 0) for inner in locations_in(location))
        self._location_depths[id(location)] = depth = 1 + max(depths, default=0)
        if depth > _DEEPEST_LOCATION:
            self.raise_error(f"a location has at most {_DEEPEST_LOCATION} levels", start)
        return location

    def _parse_fused(self) -> FusedLoc:
        metadata: Attribute = NoneAttr()
        if self.parse_optional_punctuation("<"):
            metadata = self.parse_attribute()
            self.parse_punctuation(">")
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._location_body)
        return FusedLoc(ArrayAttr(parts), metadata)

    def _parse_file_or_name(self) -> LocationAttr:
        """Of a range, `"file":1:2 to 3:4`, only the start is kept."""
        text = StringAttr(self.parse_str_literal())
        if self.parse_optional_punctuation(":"):
            line = self.parse_integer(False, False)
            column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
            if self.parse_optional_keyword("to"):
                self.parse_optional_integer(False, False)
                self.parse_punctuation(":")
                self.parse_integer(False, False)
            return FileLineColLoc(text, IntAttr(line), IntAttr(column))
        if self._state.current_token.kind is not MLIRTokenKind.L_PAREN:
            return NameLoc(text, NoneAttr())
        with self.in_parens():
            return NameLoc(text, self._location_body())

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        """Where in the text each alias of a location has its value."""
        matches = _LOCATION_ALIAS.finditer(self.lexer.input.content)
        return {match[1]: match.end() for match in matches if match[1]}

    def _parse_later_alias(self) -> LocationAttr:
        token = self._state.current_token
        name = token.text
        if name not in self._location_aliases:
            self.raise_error(f"the location {name} is not defined", token.span)
        if name not in self._read_ahead:
            self._read_ahead[name] = None
            self._seek(self._location_aliases[name])
            before = self.pos + self._aliases.expansion
            location = self.expect(self.parse_optional_location, "expected a location")
            self._read_ahead[name] = location, self.pos + self._aliases.expansion - before
        self._seek(token.span.end)
        if (known := self._read_ahead[name]) is None:
            self.raise_error(f"the location {name} contains itself", token.span)
        location, length = known
        self._aliases.expand(length)
        return location

    # A few bytes of an alias, a splat or an integer type can stand for gigabytes.

    def _parse_alias_def(self) -> None:
        name, before = self._state.current_token.text, self.pos + self._aliases.expansion
        super()._parse_alias_def()  # type: ignore[no-untyped-call]
        self._aliases.lengths[name] = self.pos + self._aliases.expansion - before

    def _parse_dense_literal_type(self) -> Any:
        shaped = super()._parse_dense_literal_type()
        self._aliases.expand(8 * prod(shaped.get_shape()))
        return shaped

    def parse_optional_type(self) -> TypeAttribute | None:
        start, found = self.pos, super().parse_optional_type()
        if isinstance(found, IntegerType) and found.bitwidth > _WIDEST_INTEGER:
            self.raise_error(f"an integer type has at most {_WIDEST_INTEGER:,} bits", start)
        return found
