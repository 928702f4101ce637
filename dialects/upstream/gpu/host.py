"""The ops of `gpu` that a host function runs."""

from __future__ import annotations

from typing import Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import MemRefType, UnitAttr, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_result_def,
    var_operand_def,
)
from xdsl.parser import Parser

from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    named,
    parse_bindings,
    parse_counters,
    parse_parenthesized,
    parse_typed_values,
    parse_value,
    segments,
    with_attributes,
    with_format,
)
from vyre.dialects.upstream.gpu.device import parse_attributions

_TOKEN = gpu.AsyncTokenType()


def _parse_async(parser: Parser) -> tuple[list[SSAValue], list[Attribute]]:
    """`async [%a, %b]`: the tokens to wait for, and the type of the one that the op gives."""
    results: list[Attribute] = [_TOKEN] if parser.parse_optional_keyword("async") else []
    square = parser.Delimiter.SQUARE
    tokens = parser.parse_optional_comma_separated_list(square, lambda: parse_value(parser))
    return tokens or [], results


def _parse_shared_size(parser: Parser) -> SSAValue | None:
    has_size = parser.parse_optional_keyword("dynamic_shared_memory_size")
    return parser.parse_operand(i32) if has_size else None


def _parse_sizes(parser: Parser, word: str) -> list[SSAValue]:
    parser.parse_keyword(word)
    parser.parse_keyword("in")
    return parse_parenthesized(parser, lambda: parse_value(parser))


def _parse_launch(cls: type[gpu.LaunchOp], parser: Parser) -> Operation:
    (tokens, results), sizes = _parse_async(parser), list[SSAValue]()
    ids, names = list[Parser.Argument](), list[Parser.Argument]()
    for word in ("blocks", "threads"):
        parser.parse_keyword(word)
        ids += parse_counters(parser)
        parser.parse_keyword("in")
        arguments, values = parse_bindings(parser)
        names, sizes = names + arguments, sizes + values
    shared, (memory, attributes) = _parse_shared_size(parser), parse_attributions(parser)
    op = cls.build(
        operands=[tokens, *sizes, None, None, None, shared],
        result_types=[results],
        attributes=attributes,
        regions=[parser.parse_region([*ids, *names, *memory])],
    )
    return with_attributes(op, parser)


def _has_memory(op: gpu.LaunchOp) -> bool:
    """Whether the body's twelve ids and sizes are followed by workgroup or private memory."""
    return any(len(block.args) > 12 for block in op.body.blocks)


def _parse_launch_func(cls: type[gpu.LaunchFuncOp], parser: Parser) -> Operation:
    def argument() -> SSAValue:
        operand = parser.parse_unresolved_operand()
        parser.parse_punctuation(":")
        return parser.resolve_operand(operand, parser.parse_type())

    (tokens, results), kernel = _parse_async(parser), parser.parse_attribute()
    sizes = _parse_sizes(parser, "blocks") + _parse_sizes(parser, "threads")
    if parser.parse_optional_punctuation(":"):
        parser.parse_type()
    shared, has_arguments = _parse_shared_size(parser), parser.parse_optional_keyword("args")
    arguments = parse_parenthesized(parser, argument) if has_arguments else []
    op = cls.build(
        operands=[tokens, *sizes, None, None, None, shared, arguments, None],
        result_types=[results],
        properties={"kernel": kernel},
    )
    return with_attributes(op, parser)


def _parse_alloc(cls: type[gpu.AllocOp], parser: Parser) -> Operation:
    tokens, results = _parse_async(parser)
    is_shared = parser.parse_optional_keyword("host_shared")
    extents = parse_parenthesized(parser, lambda: parser.parse_operand(INDEX))
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return cls.build(
        operands=[tokens, extents, []],
        result_types=[parser.parse_type(), results],
        properties={"hostShared": UnitAttr() if is_shared else None},
        attributes=attributes,
    )


def _parse_wait(cls: type[gpu.WaitOp], parser: Parser) -> Operation:
    tokens, results = _parse_async(parser)
    return with_attributes(cls.create(operands=tokens, result_types=results), parser)


class _AsyncOp(IRDLOperation):
    """`gpu.memcpy async [%token] %to, %from : memref<…>, memref<…>`."""

    token = opt_result_def(_TOKEN)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tokens, results = _parse_async(parser)
        return cls.create(operands=tokens + parse_typed_values(parser), result_types=results)


@irdl_op_definition
class DeallocOp(_AsyncOp):
    name = "gpu.dealloc"
    dependencies = var_operand_def(_TOKEN)
    memref = operand_def()


class _TransferOp(_AsyncOp):
    dependencies = var_operand_def(_TOKEN)
    target = operand_def(MemRefType)
    source = operand_def()


_REGISTER = "$value attr-dict `:` type($value)"
OPS: tuple[type[Operation], ...] = (
    amended(gpu.LaunchOp, _parse_launch, wrong_for=_has_memory),
    amended(
        gpu.LaunchFuncOp,
        _parse_launch_func,
        wrong_for=lambda op: any(x.type != INDEX for x in segments(op)[1]),
    ),
    amended(gpu.AllocOp, _parse_alloc),
    amended(gpu.WaitOp, _parse_wait),
    DeallocOp,
    *named(_TransferOp, ["gpu.memcpy", "gpu.memset"]),
    with_format(gpu.HostRegisterOp, _REGISTER),
    with_format(gpu.HostUnregisterOp, _REGISTER),
    with_format(gpu.SetDefaultDeviceOp, "$devIndex attr-dict"),
)
