"""The syntax and the checking of types that tile ops and hardware ops share."""

from __future__ import annotations

import re
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import NaturalAttr, TextAttr, flag
from vyre.dialects.base import VyreOp
from vyre.dialects.kernel.types import BufferType
from vyre.dialects.scalars import BY_TYPE
from vyre.dialects.syntax import parse_operands, parse_optional_string
from vyre.dialects.tile.types import TileType

Setting = bool | int | str


def _word(type: Attribute) -> str:
    if isinstance(type, TileType | BufferType):
        return "tile" if isinstance(type, TileType) else "buffer"
    return str(BY_TYPE.get(type, "other"))


def _attribute(setting: Setting) -> Attribute | None:
    if isinstance(setting, bool):
        return flag(setting)
    return NaturalAttr(setting) if isinstance(setting, int) else TextAttr(setting)


class CallLikeOp(VyreOp, ABC):
    """An op that is written `name(%a, %b) key = 1 flag : type`, or `: 4 of type`."""

    SIGNATURE: ClassVar[str]
    """A regular expression for its types, such as `buffer u32 ->( u32){4}`."""

    inputs = var_operand_def()
    outputs = var_result_def()

    def __init__(
        self,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        **settings: Setting,
    ) -> None:
        self._build(operands, types, {k: _attribute(x) for k, x in settings.items()}, regions)

    @property
    def result(self) -> SSAValue:
        return self.results[0]

    def verify_(self) -> None:
        found = " ".join([*map(_word, self.operand_types), "->", *map(_word, self.result_types)])
        if not re.fullmatch(self.SIGNATURE, found):
            raise VerifyException(f"its types are `{found}`, and must match `{self.SIGNATURE}`")
        self.check()

    def check(self) -> None:
        """Verify what the signature cannot say."""

    def require(self, condition: object, rule: str) -> None:
        if not condition:
            raise VerifyException(rule)

    @classmethod
    def parse_inputs(cls, parser: Parser) -> list[SSAValue]:
        return parse_operands(parser)

    def print_inputs(self, printer: Printer) -> None:
        printer.print_list(self.operands, printer.print_operand)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        definition, settings, types = cls.get_irdl_definition(), dict[str, Setting](), []
        with parser.in_parens():
            operands = cls.parse_inputs(parser)
        while key := parser.parse_optional_keyword_in(list(definition.properties)):
            settings[key] = True
            if parser.parse_optional_punctuation("="):
                text = parse_optional_string(parser)
                settings[key] = parser.parse_integer(False, False) if text is None else text
        attributes = parser.parse_optional_attr_dict()
        if parser.parse_optional_punctuation(":"):
            if count := parser.parse_optional_integer(False, False):
                parser.parse_keyword("of")
            types = [parser.parse_type()] * min(count or 1, 1024)
        op = cls(operands, types, [parser.parse_region() for _ in definition.regions], **settings)
        op.attributes = attributes
        return op

    def print(self, printer: Printer) -> None:
        with printer.in_parens():
            self.print_inputs(printer)
        for key, setting in self.properties.items():
            printer.print_string(f" {key}")
            if isinstance(setting, NaturalAttr | TextAttr):
                printer.print_string(" = ")
                setting.print_parameter(printer)
            else:
                assert isinstance(setting, UnitAttr)
        printer.print_op_attributes(self.attributes)
        if count := len(self.results):
            printer.print_string(f" : {f'{count} of ' * (count > 1)}{self.result.type}")
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)
