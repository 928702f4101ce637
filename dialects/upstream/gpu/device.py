"""The ops of `gpu` that make up a kernel."""

from __future__ import annotations

import re
from typing import ClassVar, Self

from xdsl.dialects import gpu
from xdsl.dialects.builtin import (
    DenseArrayBase,
    FunctionType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    UnitAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    attr_def,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface

from vyre.dialects.syntax import parse_string
from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    enumeration,
    named,
    parse_parenthesized,
    parse_results,
    parse_typed_values,
    parse_value,
)

REDUCTIONS = (
    *("add", "mul", "minui", "minsi", "minnumf", "maxui", "maxsi", "maxnumf"),
    *("and", "or", "xor", "minimumf", "maximumf", "min", "max"),
)
AddressSpaceAttr = enumeration("gpu.address_space", ("global", "workgroup", "private", "constant"))
ReductionAttr = enumeration("gpu.all_reduce_op", REDUCTIONS, opaque=True)
ShuffleModeAttr = enumeration("gpu.shuffle_mode", ("xor", "up", "down", "idx"), opaque=True)


def _parse_module(cls: type[gpu.ModuleOp], parser: Parser) -> Operation:
    name = parser.parse_symbol_name()
    for delimiter in (parser.Delimiter.ANGLE, parser.Delimiter.SQUARE):  # handler, targets
        parser.parse_optional_comma_separated_list(delimiter, parser.parse_attribute)
    attributes, body = parser.parse_optional_attr_dict_with_keyword(), parser.parse_region()
    return cls.create(
        properties={"sym_name": name},
        attributes=attributes.data if attributes else {},
        regions=[body if body.blocks else Region(Block())],
    )


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    parser.parse_optional_attr_dict()
    parser.parse_optional_location()
    return argument


def parse_attributions(parser: Parser) -> tuple[list[Parser.Argument], dict[str, Attribute]]:
    """`workgroup(%a : memref<…>) private(%b : memref<…>)`, and the attribute that divides them."""
    workgroup, private = (
        parse_parenthesized(parser, lambda: _parse_argument(parser))
        if parser.parse_optional_keyword(word)
        else []
        for word in ("workgroup", "private")
    )
    return workgroup + private, {"workgroup_attributions": IntegerAttr(len(workgroup), 64)}


@irdl_op_definition
class FuncOp(IRDLOperation):
    """A device function. Its block takes the parameters, then workgroup and private memory."""

    name = "gpu.func"
    sym_name = attr_def(StringAttr)
    function_type = prop_def(FunctionType)
    kernel = opt_prop_def(UnitAttr)
    known_block_size = opt_prop_def(DenseArrayBase)
    known_grid_size = opt_prop_def(DenseArrayBase)
    body = region_def()
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name = parser.parse_symbol_name()
        parameters = parse_parenthesized(parser, lambda: _parse_argument(parser))
        type = FunctionType.from_lists([x.type for x in parameters], parse_results(parser))
        memory, attributes = parse_attributions(parser)
        if parser.parse_optional_keyword("kernel"):
            attributes["gpu.kernel"] = UnitAttr()
        if given := parser.parse_optional_attr_dict_with_keyword():
            attributes |= given.data
        return cls.create(
            properties={"function_type": type},
            attributes={"sym_name": name, **attributes},
            regions=[parser.parse_region(parameters + memory)],
        )


class _ExitOp(IRDLOperation):
    values = var_operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($values^ `:` type($values))?"


ReturnOp, YieldOp, TerminatorOp = named(_ExitOp, ["gpu.return", "gpu.yield", "gpu.terminator"])


def _id(base: type[IRDLOperation], *, has_type: bool = False) -> type[Operation]:
    def parse(cls: type[IRDLOperation], parser: Parser) -> IRDLOperation:
        properties = {}
        if "dimension" in cls.get_irdl_definition().properties:
            properties["dimension"] = gpu.DimensionAttr(parser.parse_str_enum(gpu.DimensionEnum))
        if parser.parse_optional_keyword("upper_bound"):
            parser.parse_integer()
        attributes = parser.parse_optional_attr_dict()
        if has_type:
            parser.parse_punctuation(":")
            parser.parse_type()
        return cls.create(result_types=[INDEX], properties=properties, attributes=attributes)

    return amended(base, parse)


def _parse_barrier(cls: type[gpu.BarrierOp], parser: Parser) -> Operation:
    if parser.parse_optional_keyword("memfence"):
        parser.parse_attribute()
    return cls.create(attributes=parser.parse_optional_attr_dict())


@irdl_op_definition
class AllReduceOp(IRDLOperation):
    name = "gpu.all_reduce"
    value = operand_def()
    op = opt_prop_def(ReductionAttr)
    uniform = opt_prop_def(UnitAttr)
    result = result_def()
    body = region_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        kind, value = parser.parse_optional_keyword_in(REDUCTIONS), parse_value(parser)
        properties: dict[str, Attribute] = {"op": ReductionAttr(kind)} if kind else {}
        if parser.parse_optional_keyword("uniform"):
            properties["uniform"] = UnitAttr()
        body, attributes = parser.parse_region(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            operands=[value],
            result_types=parser.parse_function_type().outputs.data,
            properties=properties,
            attributes=attributes,
            regions=[body],
        )


@irdl_op_definition
class SubgroupReduceOp(IRDLOperation):
    name = "gpu.subgroup_reduce"
    value = operand_def()
    op = prop_def(ReductionAttr)
    uniform = opt_prop_def(UnitAttr)
    cluster_size = opt_prop_def(IntegerAttr)
    cluster_stride = opt_prop_def(IntegerAttr)
    result = result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def cluster() -> None:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            properties[f"cluster_{name}"] = IntegerAttr(parser.parse_integer(), i32)

        kind = ReductionAttr(ReductionAttr.parse_parameter(parser))
        properties: dict[str, Attribute] = {"op": kind}
        value = parse_value(parser)
        if parser.parse_optional_keyword("uniform"):
            properties["uniform"] = UnitAttr()
        if parser.parse_optional_keyword("cluster"):
            parse_parenthesized(parser, cluster)
        parser.parse_punctuation(":")
        types = parser.parse_function_type().outputs.data
        return cls.create(operands=[value], result_types=types, properties=properties)


@irdl_op_definition
class ShuffleOp(IRDLOperation):
    name = "gpu.shuffle"
    T: ClassVar = VarConstraint("T", AnyAttr())
    value = operand_def(T)
    offset = operand_def(i32)
    width = operand_def(i32)
    mode = prop_def(ShuffleModeAttr)
    result = result_def(T)
    valid = result_def(i1)
    assembly_format = "$mode $value `,` $offset `,` $width attr-dict `:` type($value)"


@irdl_op_definition
class PrintfOp(IRDLOperation):
    name = "gpu.printf"
    format = prop_def(StringAttr)
    values = var_operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = {"format": StringAttr(parse_string(parser))}
        # Until MLIR 20 no comma came before the values, so only their types tell them apart.
        has_values = parser.parse_optional_punctuation(",") or _OLD_VALUES.match(
            parser.lexer.input.content, parser.pos
        )
        values = parse_typed_values(parser) if has_values else []
        return cls.create(operands=values, properties=properties)


_OLD_VALUES = re.compile(r"(?:%[\w$.#-]++\s*+,?\s*+)++:\s*[a-z]")


@irdl_op_definition
class DynamicSharedMemoryOp(IRDLOperation):
    name = "gpu.dynamic_shared_memory"
    result = result_def(MemRefType)
    assembly_format = "attr-dict `:` type($result)"


ATTRIBUTES = AddressSpaceAttr, ReductionAttr, ShuffleModeAttr
OPS: tuple[type[Operation], ...] = (
    amended(gpu.ModuleOp, _parse_module),
    amended(gpu.BarrierOp, _parse_barrier),
    *(FuncOp, AllReduceOp, SubgroupReduceOp, ShuffleOp, PrintfOp, DynamicSharedMemoryOp),
    *(ReturnOp, YieldOp, TerminatorOp),
    *map(_id, (gpu.ThreadIdOp, gpu.BlockIdOp, gpu.BlockDimOp, gpu.GridDimOp, gpu.GlobalIdOp)),
    _id(gpu.LaneIdOp),
    *(_id(op, has_type=True) for op in (gpu.SubgroupIdOp, gpu.SubgroupSizeOp, gpu.NumSubgroupsOp)),
)
