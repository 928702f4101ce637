"""Functions that kernels call. `vyre-inline` replaces each call by its function's body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import TextAttr
from vyre.dialects.base import CompoundOp
from vyre.dialects.kernel.cooperation import SyncOp
from vyre.dialects.kernel.function import parse_function_body, verify_body
from vyre.dialects.kernel.traits import Convergent
from vyre.dialects.kernel.types import BufferType
from vyre.dialects.symbols import Symbol
from vyre.dialects.syntax import parse_string, print_body


@irdl_op_definition
class DeviceFuncOp(CompoundOp):
    """A function for kernels to call: `vyre.kernel.device_func "f"(%x: f32) -> (f32) { … }`.

    It sees only its arguments, which may be buffers. A `return` at any depth gives its results.
    """

    name = "vyre.kernel.device_func"
    label = prop_def(TextAttr)
    returns = prop_def(ArrayAttr[Attribute])
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), Symbol())

    def __init__(self, label: str, returns: Sequence[Attribute], body: Block) -> None:
        properties = {"label": TextAttr(label), "returns": ArrayAttr(returns)}
        self._build(properties=properties, regions=[Region(body)])

    @property
    def symbol_name(self) -> str:
        return self.label.data

    def verify_(self) -> None:
        if any(isinstance(type, BufferType) for type in self.returns):
            raise VerifyException("a function cannot return a buffer")
        verify_body(self, self.returns.data)

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        label, parens, returns = parse_string(parser), parser.Delimiter.PAREN, []
        arguments = parser.parse_comma_separated_list(parens, parser.parse_argument)
        if parser.parse_optional_punctuation("->"):
            returns = parser.parse_comma_separated_list(parens, parser.parse_type)
        properties = {"label": TextAttr(label), "returns": ArrayAttr(returns)}
        return cls.create(properties=properties, regions=[parse_function_body(parser, arguments)])

    def _print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_string_literal(self.label.data)
        with printer.in_parens():
            printer.print_list(self.body.args, printer.print_block_argument)
        if self.returns:
            printer.print_string(f" -> ({', '.join(map(str, self.returns))})")
        print_body(printer, self.regions[0])


@irdl_op_definition
class CallOp(SyncOp):
    """A call of a `device_func`, or of a name that a pass of your own is to replace.

    No emitter takes it.
    """

    name = "vyre.kernel.call"
    callee = prop_def(TextAttr)
    arguments = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Convergent())
    assembly_format = (
        "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue] = (), types: Sequence[Attribute] = ()
    ) -> None:
        self._build(arguments, types, {"callee": TextAttr(callee)})
