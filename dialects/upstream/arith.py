"""`arith`: two more ops, newer flags, and casts and comparisons of vectors and tensors."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerAttr, IntegerType, UnitAttr, i1, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.upstream.base import amended, element_of, extended, parse_value, with_element

ROUNDING_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
_UNITS = {"exact": "isExact", "nneg": "nonNeg"}


@irdl_op_definition
class RemFOp(arith.FloatingPointLikeBinaryOperation):
    name = "arith.remf"
    traits = traits_def(Pure())


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    name = "arith.index_castui"
    input = operand_def()
    result = result_def()
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($input) `to` type($result)"


def _parse_flags(parser: Parser) -> dict[str, Attribute]:
    """All between the operands and the type."""
    flags: dict[str, Attribute] = {}
    if word := parser.parse_optional_keyword_in(_UNITS):
        flags[_UNITS[word]] = UnitAttr()
    if mode := parser.parse_optional_keyword_in(ROUNDING_MODES):
        flags["roundingmode"] = IntegerAttr(ROUNDING_MODES.index(mode), i32)
    if parser.parse_optional_keyword("overflow"):
        overflow = arith.IntegerOverflowAttr
        flags["overflowFlags"] = overflow(overflow.parse_parameter(parser))
    if parser.parse_optional_keyword("fastmath"):
        fastmath = arith.FastMathFlagsAttr
        flags["fastmath"] = fastmath(fastmath.parse_parameter(parser))
    flags |= parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    return flags


def _parse_operands(parser: Parser) -> list[Any]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_unresolved_operand)


def _is_shaped(op: Operation) -> bool:
    return any(type != element_of(type) for type in op.operand_types)


def _cast(base: type[IRDLOperation], source: Any, target: Any) -> type[Operation]:
    def parse(cls: type[Operation], parser: Parser) -> Operation:
        operand, flags = parser.parse_unresolved_operand(), _parse_flags(parser)
        value = parser.resolve_operand(operand, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(operands=[value], result_types=[parser.parse_type()], attributes=flags)

    def verify(op: Operation) -> None:
        (given,), (result,) = op.operand_types, op.result_types
        fits = isinstance(element_of(given), source) and isinstance(element_of(result), target)
        if not fits or with_element(given, element_of(result)) != result:
            raise VerifyException(f"it cannot cast {given} to {result}")

    return amended(base, parse, wrong_for=_is_shaped, verify=verify)


def _comparison(base: type[IRDLOperation], predicates: Any, element: Any) -> type[Operation]:
    def parse(cls: type[Operation], parser: Parser) -> Operation:
        start, name = parser.pos, parser.parse_optional_str_literal() or parser.parse_identifier()
        if name not in predicates:
            parser.raise_error(f"expected one of {', '.join(predicates)}", start)
        parser.parse_punctuation(",")
        operands, flags, type = _parse_operands(parser), _parse_flags(parser), parser.parse_type()
        properties = {"fastmath": flags.pop("fastmath")} if "fastmath" in flags else {}
        return cls.create(
            operands=parser.resolve_operands(operands, [type, type], start),
            result_types=[with_element(type, i1)],
            properties={"predicate": IntegerAttr(predicates.index(name), 64), **properties},
            attributes=flags,
        )

    def verify(op: Any) -> None:
        (left, right), (result,) = op.operand_types, op.result_types
        if left != right or not isinstance(element_of(left), element):
            raise VerifyException(f"it cannot compare {left} with {right}")
        if result != with_element(left, i1):
            raise VerifyException(f"it gives {with_element(left, i1)}")

    return amended(base, parse, wrong_for=_is_shaped, verify=verify)


def _parse_exact(cls: type[Operation], parser: Parser) -> Operation:
    start, operands = parser.pos, _parse_operands(parser)
    flags, type = _parse_flags(parser), parser.parse_type()
    values = parser.resolve_operands(operands, [type, type], start)
    return cls.create(operands=values, result_types=[type], attributes=flags)


def _parse_select(cls: type[arith.SelectOp], parser: Parser) -> Operation:
    operands: list[SSAValue] = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, lambda: parse_value(parser)
    )
    flags = _parse_flags(parser)
    *_, type = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return cls.create(operands=operands, result_types=[type], attributes=flags)


def _verify_select(op: Operation) -> None:
    (condition, left, right), (result,) = op.operand_types, op.result_types
    if condition not in (i1, with_element(result, i1)) or not left == right == result:
        raise VerifyException(f"it cannot select {left} or {right} by {condition}")


_INTEGER = IntegerType | IndexType
DIALECT = extended(
    arith.Arith,
    [
        RemFOp,
        amended(
            arith.SelectOp,
            _parse_select,
            wrong_for=lambda op: op.operand_types[:1] != (i1,),
            verify=_verify_select,
        ),
        *(_cast(op, _INTEGER, _INTEGER) for op in (arith.IndexCastOp, IndexCastUIOp)),
        *(_cast(op, IntegerType, IntegerType) for op in (arith.ExtSIOp, arith.ExtUIOp)),
        _cast(arith.TruncIOp, IntegerType, IntegerType),
        *(_cast(op, IntegerType, AnyFloat) for op in (arith.SIToFPOp, arith.UIToFPOp)),
        *(_cast(op, AnyFloat, IntegerType) for op in (arith.FPToSIOp, arith.FPToUIOp)),
        *(_cast(op, AnyFloat, AnyFloat) for op in (arith.ExtFOp, arith.TruncFOp)),
        _comparison(arith.CmpiOp, arith.CMPI_COMPARISON_OPERATIONS, _INTEGER),
        _comparison(arith.CmpfOp, arith.CMPF_COMPARISON_OPERATIONS, AnyFloat),
        *(
            amended(op, _parse_exact)
            for op in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp)
        ),
    ],
)
