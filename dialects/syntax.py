"""Pieces of custom syntax that several ops share: text, constants, sizes and operand lists."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from typing import TypeAlias

from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from vyre.dialects.scalars import BOOL, BY_TYPE, Scalar

Size: TypeAlias = tuple[int, int, int]
"""An extent on the x, y and z axes."""


def size_of(extents: Sequence[int]) -> Size:
    """One to three extents, with 1 on the axes that are left out."""
    x, y, z = [*extents, 1, 1][:3]
    return x, y, z


def parse_optional_string(parser: AttrParser) -> str | None:
    """A string literal. xDSL's lexer takes one with escapes beyond ASCII for bytes."""
    start = parser.pos
    if (text := parser.parse_optional_str_literal()) is not None:
        return text
    data = parser.parse_optional_bytes_literal()
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        parser.raise_error("this string is not UTF-8", start)


def parse_string(parser: AttrParser) -> str:
    return parser.expect(lambda: parse_optional_string(parser), "expected a quoted string")


def parse_scalar(parser: AttrParser) -> Scalar:
    start = parser.pos
    if (scalar := BY_TYPE.get(parser.parse_type())) is None:
        parser.raise_error(f"expected one of {', '.join(map(str, BY_TYPE))}", start)
    return scalar


def parse_constant(
    parser: Parser, parse_type: Callable[[Parser], Scalar] = parse_scalar
) -> tuple[int, Scalar]:
    """`true`, `-7 : si32`, `1.5 : f32`, or a bit pattern, `0x7F800000 : f32`."""
    if (truth := parser.parse_optional_boolean()) is not None:
        return int(truth), BOOL
    start = parser.pos
    number = parser.parse_number()
    is_pattern = parser.lexer.input.content[start : start + 2].lower() == "0x"
    parser.parse_punctuation(":")
    scalar = parse_type(parser)
    if scalar.is_float and not is_pattern and abs(number) <= sys.float_info.max:
        return scalar.encode(number), scalar
    highest = (1 << scalar.bits) - 1 if is_pattern else scalar.highest
    if isinstance(number, float) or not scalar.lowest <= number <= highest:
        parser.raise_error(f"this is not a value of {scalar.name}", start)
    return number & (1 << scalar.bits) - 1, scalar


def format_constant(bits: int, scalar: Scalar, type_name: str) -> str:
    """The text that `parse_constant` reads back as the same bits."""
    number = scalar.decode(bits)
    if scalar is BOOL:
        return "true" if number else "false"
    if not scalar.is_float:
        return f"{number} : {type_name}"
    if not math.isfinite(number):
        return f"0x{bits:X} : {type_name}"
    digits, e, exponent = str(scalar.array(bits)[0]).partition("e")
    return f"{digits if '.' in digits else digits + '.0'}{e}{exponent} : {type_name}"


def parse_size(parser: AttrParser) -> Size:
    """`(8, 8, 1)`, in which the trailing ones may be left out."""
    start = parser.pos
    extents = parser.parse_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parser.parse_integer(False, False)
    )
    if not 1 <= len(extents) <= 3 or max(extents) >> 32:
        parser.raise_error("expected one to three extents, each below 2^32", start)
    return size_of(extents)


def _parse_optional_operand(parser: Parser) -> SSAValue | None:
    if (operand := parser.parse_optional_unresolved_operand()) is None:
        return None
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error("this value is not defined before it is used, in scope", operand.span)
    return values[operand.index]


def parse_operand(parser: Parser) -> SSAValue:
    """`%a`, which is already defined and so needs no type."""
    return parser.expect(lambda: _parse_optional_operand(parser), "expected a value")


def parse_operands(parser: Parser) -> list[SSAValue]:
    """`%a, %b`, or nothing."""
    operands = parser.parse_optional_undelimited_comma_separated_list(
        lambda: _parse_optional_operand(parser), lambda: parse_operand(parser)
    )
    return operands or []


def print_operands(printer: Printer, operands: Sequence[SSAValue]) -> None:
    """` %a, %b`, or nothing."""
    if operands:
        printer.print_string(" ")
        printer.print_list(operands, printer.print_operand)


def parse_attributes(parser: Parser) -> dict[str, Attribute]:
    """`attributes {…}`, or nothing."""
    found = parser.parse_optional_attr_dict_with_keyword()
    return {} if found is None else dict(found.data)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] | None = None) -> Region:
    """A region of one block, also where the braces are empty."""
    region = parser.parse_region(arguments)
    if not region.blocks:
        region.add_block(Block())
    return region


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)
