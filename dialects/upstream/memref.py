"""`memref`: the custom syntax that xDSL lacks, and a few more ops."""

from __future__ import annotations

from typing import Any, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute, Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsTerminator, NoMemoryEffect
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    extended,
    parse_typed_values,
    parse_value,
    with_attributes,
    with_format,
)

RMW_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""MLIR 22's `AtomicRMWKind`, by number."""
RMW_KINDS_21 = (
    *("addf", "addi", "assign", "maximumf", "maxs", "maxu", "minimumf", "mins", "minu"),
    *("mulf", "muli", "ori", "andi", "maxnumf", "minnumf"),
)
"""Its numbers until MLIR 21. The generic syntax has only the number."""
VERSION = "vyre.mlir_version"
"""The attribute of an op, or of one around it, that tells which of the two it goes by."""
NUMBERED_AS_22: dict[str, Attribute] = {VERSION: IntegerAttr(22, 64)}


def _parse_global(cls: type[memref.GlobalOp], parser: Parser) -> Operation:
    properties: dict[str, Attribute] = {}
    if visibility := parser.parse_optional_str_literal():
        properties["sym_visibility"] = StringAttr(visibility)
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    type = properties["type"] = parser.parse_type()
    if parser.parse_optional_punctuation("="):
        properties["initial_value"] = UnitAttr()
        if not parser.parse_optional_keyword("uninitialized") and isinstance(type, MemRefType):
            parser.parse_optional_keyword_in(("dense", "dense_resource"))
            tensor: Any = TensorType(type.element_type, type.shape)
            properties["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(tensor)
    return with_attributes(cls.create(properties=properties), parser)


def _is_partial(op: Operation) -> bool:
    return not op.properties.keys() >= {"sym_visibility", "initial_value"}


def _verify_global(op: Operation) -> None:
    type, value = op.properties.get("type"), op.properties.get("initial_value")
    if not isinstance(op.properties.get("sym_name"), StringAttr):
        raise VerifyException("it has no name")
    if not isinstance(type, MemRefType) or DYNAMIC_INDEX in type.get_shape():
        raise VerifyException("its type is a memref of a static shape")
    expected = TensorType(type.element_type, type.shape)
    if isinstance(value, DenseIntOrFPElementsAttr) and value.type != expected:
        raise VerifyException(f"its initial value is {value.type}, not {expected}")


@irdl_op_definition
class CopyOp(IRDLOperation):
    """A copy. Unlike in xDSL's, an extent may be dynamic on one side and static on the other."""

    name = "memref.copy"
    source = operand_def()
    target = operand_def()
    assembly_format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"


def _parse_atomic_rmw(cls: type[memref.AtomicRMWOp], parser: Parser) -> Operation:
    start, kind = parser.pos, parser.parse_optional_str_literal() or parser.parse_identifier()
    if kind not in RMW_KINDS:
        parser.raise_error(f"expected one of {', '.join(RMW_KINDS)}", start)
    value = parse_value(parser)
    parser.parse_punctuation(",")
    target, square = parse_value(parser), parser.Delimiter.SQUARE
    indices = parser.parse_comma_separated_list(square, lambda: parser.parse_operand(INDEX))
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return cls.create(
        operands=[value, target, *indices],
        result_types=parser.parse_function_type().outputs.data,
        properties={"kind": IntegerAttr(RMW_KINDS.index(kind), 64)},
        attributes=attributes | NUMBERED_AS_22,
    )


@irdl_op_definition
class GenericAtomicRMWOp(IRDLOperation):
    name = "memref.generic_atomic_rmw"
    memref = operand_def(MemRefType)
    indices = var_operand_def(INDEX)
    result = result_def()
    body = region_def("single_block")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        target, square = parse_value(parser), parser.Delimiter.SQUARE
        indices = parser.parse_comma_separated_list(square, lambda: parser.parse_operand(INDEX))
        parser.parse_punctuation(":")
        parser.parse_type()
        body = parser.parse_region()
        types = body.block.arg_types
        op = cls.create(operands=[target, *indices], result_types=types, regions=[body])
        return with_attributes(op, parser)


@irdl_op_definition
class AtomicYieldOp(IRDLOperation):
    name = "memref.atomic_yield"
    value = operand_def()
    traits = traits_def(IsTerminator())
    assembly_format = "$value attr-dict `:` type($value)"


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "memref.transpose"
    source = operand_def(MemRefType)
    permutation = prop_def(AffineMapAttr)
    result = result_def(MemRefType)
    traits = traits_def(NoMemoryEffect())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        source, permutation = parser.parse_unresolved_operand(), parser.parse_affine_map()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(source, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[operand],
            result_types=[parser.parse_type()],
            properties={"permutation": AffineMapAttr(permutation)},
            attributes=attributes,
        )


@irdl_op_definition
class RankOp(IRDLOperation):
    """The number of axes of a memref, which may be unranked."""

    name = "memref.rank"
    source = operand_def()
    rank = result_def(INDEX)
    traits = traits_def(NoMemoryEffect())
    assembly_format = "$source attr-dict `:` type($source)"


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    name = "memref.reshape"
    source = operand_def()
    shape = operand_def(MemRefType)
    result = result_def()
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"


@irdl_op_definition
class ReallocOp(IRDLOperation):
    name = "memref.realloc"
    source = operand_def(MemRefType)
    size = opt_operand_def(INDEX)
    result = result_def(MemRefType)
    assembly_format = "$source (`(` $size^ `)`)? attr-dict `:` type($source) `to` type($result)"


@irdl_op_definition
class DistinctObjectsOp(IRDLOperation):
    """The promise that memrefs do not overlap. A host function checks it."""

    name = "memref.distinct_objects"
    inputs = var_operand_def(MemRefType)
    outputs = var_result_def(MemRefType)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs = parse_typed_values(parser)
        return cls.create(operands=inputs, result_types=[value.type for value in inputs])


_CAST = "$source attr-dict `:` type($source) `to` type($dest)"
DIALECT = extended(
    memref.MemRef,
    [
        *(CopyOp, GenericAtomicRMWOp, AtomicYieldOp),
        *(TransposeOp, RankOp, ReshapeOp, ReallocOp, DistinctObjectsOp),
        amended(memref.GlobalOp, _parse_global, wrong_for=_is_partial, verify=_verify_global),
        amended(memref.AtomicRMWOp, _parse_atomic_rmw),
        with_format(memref.CastOp, _CAST),
        with_format(memref.MemorySpaceCastOp, _CAST),
        with_format(
            memref.ExtractAlignedPointerAsIndexOp,
            "$source `:` type($source) `->` type($aligned_pointer) attr-dict",
        ),
    ],
)
