"""`affine`: semi-affine expressions, more ops, and the syntax of `if` and `parallel`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
    i32,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AffineParser, Parser
from xdsl.traits import Pure
from xdsl.utils.mlir_lexer import MLIRToken

from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    extended,
    parse_body,
    parse_counters,
    parse_indices,
    parse_parenthesized,
    parse_results,
    split,
    with_attributes,
)
from vyre.dialects.upstream.memref import NUMBERED_AS_22, RMW_KINDS

_KINDS = {kind.get_token(): kind for kind in AffineBinaryOpKind}


class SemiAffineParser(AffineParser):
    """An affine parser that also takes products and quotients of symbols, and SSA values."""

    def __init__(self, parser: Parser) -> None:
        super().__init__(parser._parser_state)
        self.parser, self.operands = parser, list[SSAValue]()

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        try:
            return super()._create_binop_expr(lhs, rhs, binop)
        except NotImplementedError:
            return AffineBinaryOpExpr(_KINDS[binop.text], lhs, rhs)

    def _value(self) -> AffineExpr | None:
        if self.parser.parse_optional_keyword("symbol"):
            with self.parser.in_parens():
                return self._value()
        if (value := self.parser.parse_optional_operand(INDEX)) is None:
            return None
        if value not in self.operands:
            self.operands.append(value)
        return AffineExpr.dimension(self.operands.index(value))

    def expression(self) -> AffineExpr:
        """`%i + symbol(%n)`. Each value becomes a dimension, and joins `operands`."""
        return self._parse_affine_expr(self._value)

    def map_of(self, expressions: Sequence[AffineExpr]) -> AffineMap:
        return AffineMap(len(self.operands), 0, tuple(expressions))


def _parse_dims_and_symbols(parser: Parser) -> list[SSAValue]:
    operands: list[SSAValue] = []
    for delimiter in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE):
        operand = lambda: parser.parse_operand(INDEX)  # noqa: E731
        operands += parser.parse_optional_comma_separated_list(delimiter, operand) or ()
    return operands


@irdl_op_definition
class MaxOp(IRDLOperation):
    name = "affine.max"
    arguments = var_operand_def(INDEX)
    map = prop_def(AffineMapAttr)
    result = result_def(INDEX)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties, operands = {"map": parser.parse_attribute()}, _parse_dims_and_symbols(parser)
        op = cls.create(operands=operands, result_types=[INDEX], properties=properties)
        return with_attributes(op, parser)


def _parse_if(cls: type[affine.IfOp], parser: Parser) -> Operation:
    condition, operands = parser.parse_attribute(), _parse_dims_and_symbols(parser)
    results, then = parse_results(parser), parse_body(parser, affine.YieldOp.get)
    has_else = parser.parse_optional_keyword("else")
    op = cls.create(
        operands=operands,
        result_types=results,
        properties={"condition": condition},
        regions=[then, parse_body(parser, affine.YieldOp.get) if has_else else Region()],
    )
    return with_attributes(op, parser)


def _parse_bounds(parser: Parser, side: str, word: str) -> tuple[dict[str, Any], list[SSAValue]]:
    """`(0, max(0, %n))`."""
    inner = SemiAffineParser(parser)

    def group() -> list[AffineExpr]:
        if parser.parse_optional_keyword(word):
            return parse_parenthesized(parser, inner.expression)
        return [inner.expression()]

    groups = parse_parenthesized(parser, group)
    sizes = DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(groups)]), [*map(len, groups)])
    bounds = AffineMapAttr(inner.map_of([bound for each in groups for bound in each]))
    return {f"{side}BoundsMap": bounds, f"{side}BoundsGroups": sizes}, inner.operands


def _parse_parallel(cls: type[affine.ParallelOp], parser: Parser) -> Operation:
    counters = parse_counters(parser)
    parser.parse_punctuation("=")
    lower, lower_operands = _parse_bounds(parser, "lower", "max")
    parser.parse_keyword("to")
    upper, upper_operands = _parse_bounds(parser, "upper", "min")
    steps, kinds = [1] * len(counters), []
    if parser.parse_optional_keyword("step"):
        steps = parse_parenthesized(parser, parser.parse_integer)
    if parser.parse_optional_keyword("reduce"):
        kinds = parse_parenthesized(parser, lambda: RMW_KINDS.index(parser.parse_str_literal()))
    op = cls.create(
        operands=[*lower_operands, *upper_operands],
        result_types=parse_results(parser),
        properties={**lower, **upper, "steps": _integers(steps), "reductions": _integers(kinds)},
        attributes=NUMBERED_AS_22 if kinds else {},
        regions=[parse_body(parser, affine.YieldOp.get, counters)],
    )
    return with_attributes(op, parser)


def _integers(numbers: Sequence[int]) -> Attribute:
    return ArrayAttr([IntegerAttr(number, 64) for number in numbers])


@irdl_op_definition
class DelinearizeIndexOp(IRDLOperation):
    name = "affine.delinearize_index"
    linear = operand_def(INDEX)
    basis = var_operand_def(INDEX)
    static_basis = prop_def(DenseArrayBase)
    indices = var_result_def(INDEX)
    traits = traits_def(Pure())

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        linear = parser.parse_operand(INDEX)
        parser.parse_keyword("into")
        static, basis = split(parse_indices(parser))
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        properties = {"static_basis": static}
        return cls.create(operands=[linear, *basis], result_types=types, properties=properties)


@irdl_op_definition
class LinearizeIndexOp(IRDLOperation):
    name = "affine.linearize_index"
    indices = var_operand_def(INDEX)
    basis = var_operand_def(INDEX)
    static_basis = prop_def(DenseArrayBase)
    disjoint = opt_prop_def()
    linear = result_def(INDEX)
    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_optional_keyword("disjoint")
        indices = _parse_dims_and_symbols(parser)
        parser.parse_keyword("by")
        static, basis = split(parse_indices(parser))
        parser.parse_punctuation(":")
        types, properties = [parser.parse_type()], {"static_basis": static}
        return cls.build(operands=[indices, basis], result_types=types, properties=properties)


DIALECT = extended(
    affine.Affine,
    [
        MaxOp,
        amended(affine.IfOp, _parse_if),
        amended(affine.ParallelOp, _parse_parallel, wrong_for=lambda op: op.results),
        DelinearizeIndexOp,
        LinearizeIndexOp,
    ],
)
