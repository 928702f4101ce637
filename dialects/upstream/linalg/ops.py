"""The structured ops, which all have one syntax: options, `ins`, `outs`, options, and a body."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import linalg
from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    ShapedType,
    StringAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops
from xdsl.dialects.linalg.attrs import IteratorType, IteratorTypeAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    enumeration,
    extended,
    named,
    parse_parenthesized,
    parse_results,
    parse_typed_values,
)
from vyre.dialects.upstream.linalg.named import (
    CONTRACTIONS,
    ELEMENTWISE,
    FUNCTIONS,
    WINDOWED,
    body_of,
    einsum,
    indexing_maps,
    rank_of,
)

_DESTINATION_STYLE = ("map", "reduce", "transpose", "broadcast")
"""These write no result types, and have no `operandSegmentSizes`."""
NAMED = (*ELEMENTWISE, *CONTRACTIONS, "contract", *WINDOWED, *_DESTINATION_STYLE)


def _element(value: SSAValue) -> Attribute:
    return value.type.element_type if isinstance(value.type, ShapedType) else value.type  # type: ignore[attr-defined]


def _parse_options(parser: Parser) -> dict[str, Any]:
    """`kind=…`, `permutation = [1, 0]`, `dimension(1)` and the like."""
    options: dict[str, Any] = {}
    words = "kind", "indexing_maps", "permutation", "dimensions", "dimension", "attrs"
    while word := parser.parse_optional_keyword_in(words):
        if word == "dimension":
            with parser.in_parens():
                options[word] = IntegerAttr(parser.parse_integer(), i64)
            continue
        parser.parse_punctuation("=")
        if word == "attrs":
            options |= parser.parse_optional_attr_dict()
        elif word in ("permutation", "dimensions"):
            axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            options[word] = DenseArrayBase.from_list(i64, axes)
        else:
            options[word] = parser.parse_attribute()
    return options


def _parse_operands(parser: Parser, word: str) -> list[SSAValue]:
    if not parser.parse_optional_keyword(word):
        return []
    parser.parse_punctuation("(")
    if parser.parse_optional_punctuation(")"):
        return []
    values = parse_typed_values(parser)
    parser.parse_punctuation(")")
    return values


def _parse_payload(parser: Parser) -> tuple[type[Operation], dict[str, Attribute]] | None:
    """`{ arith.addf }`: a body of one op."""
    if not parser.parse_optional_punctuation("{"):
        return None
    kind = parser._get_op_by_name(parser.parse_identifier())
    properties = parser.parse_optional_attr_dict()
    parser.parse_punctuation("}")
    return kind, properties


def _payload_body(name: str, payload: Any, types: Sequence[Attribute]) -> Block:
    block, (kind, properties) = Block(arg_types=types), payload
    operands = block.args[::-1] if name == "reduce" else block.args[:-1]
    op = kind.create(operands=operands, result_types=types[-1:], properties=properties)
    block.add_ops([op, ops.YieldOp(op)])
    return block


def _parse(cls: type[IRDLOperation], parser: Parser) -> Operation:
    name = cls.name.removeprefix("linalg.")
    payload = _parse_payload(parser) if name in ("map", "reduce") else None
    options: dict[str, Any] = parser.parse_optional_attr_dict() | _parse_options(parser)
    options |= parser.parse_optional_attr_dict()
    inputs, outputs = _parse_operands(parser, "ins"), _parse_operands(parser, "outs")
    options |= _parse_options(parser)
    if name != "generic":
        options |= parser.parse_optional_attr_dict()
    if not outputs:
        parser.raise_error("expected `outs`")
    types = [_element(operand) for operand in (*inputs, *outputs)]
    if name == "generic":
        regions = [parser.parse_region()]
        options["iterator_types"] = ArrayAttr(
            IteratorTypeAttr(IteratorType(x.data)) if isinstance(x, StringAttr) else x
            for x in options.get("iterator_types", ())
        )
    elif payload is not None:
        regions = [Region(_payload_body(name, payload, types))]
    elif name in ("map", "reduce"):
        regions = [parser.parse_region(parse_parenthesized(parser, parser.parse_argument))]
    else:
        regions = [] if name == "softmax" else [Region(body_of(name, types, options))]
    if name in _DESTINATION_STYLE:
        results: list[Attribute] = [
            output.type for output in outputs if isinstance(output.type, TensorType)
        ]
    else:
        results = parse_results(parser)
        if name != "softmax":
            sizes = [len(inputs), len(outputs)]
            options["operandSegmentSizes"] = DenseArrayBase.from_list(i32, sizes)
    known = cls.get_irdl_definition().properties
    return cls.create(
        operands=[*inputs, *outputs],
        result_types=results,
        properties={key: value for key, value in options.items() if key in known},
        attributes={key: value for key, value in options.items() if key not in known},
        regions=regions,
    )


class _NamedOp(IRDLOperation):
    """A structured op whose maps follow from its name. It takes its inputs, then its outputs."""

    arguments = var_operand_def()
    res = var_result_def(TensorType)
    body = var_region_def("single_block")
    operandSegmentSizes = opt_prop_def(DenseArrayBase)
    dimension = opt_prop_def(IntegerAttr)
    dimensions = opt_prop_def(DenseArrayBase)
    strides = opt_prop_def()
    dilations = opt_prop_def()
    indexing_maps = opt_prop_def(ArrayAttr)
    kind = opt_prop_def()
    fun = opt_prop_def()
    parse = classmethod(_parse)  # type: ignore[assignment]

    def verify_(self) -> None:
        if self.name == "linalg.softmax":
            return
        ranks = [len(each.results) for each in indexing_maps(self)]
        if ranks != [rank_of(operand) for operand in self.operands] or len(self.regions) != 1:
            raise VerifyException(f"it takes operands of the ranks {ranks}, and has a body")


@irdl_op_definition
class IndexOp(IRDLOperation):
    """A loop's index. Unlike xDSL's, it may stand in a `linalg.map` too."""

    name = "linalg.index"
    dim = prop_def(IntegerAttr[I64])
    result = result_def(INDEX)
    assembly_format = "$dim attr-dict `:` type($result)"

    @classmethod
    def of(cls, loop: int) -> IndexOp:
        return cls.create(result_types=[INDEX], properties={"dim": IntegerAttr(loop, i64)})


def _is_transposed(op: ops.MatmulOp) -> bool:
    return indexing_maps(op) != einsum(op, CONTRACTIONS["matmul"])


_RIGHT_IN_XDSL = (
    *(ops.GenericOp, ops.AddOp, ops.SubOp, ops.MulOp, ops.MaxOp, ops.MinOp, ops.SelectOp),
    *(ops.ExpOp, ops.LogOp, ops.SqrtOp, ops.FillOp, ops.CopyOp, ops.TransposeOp, ops.BroadcastOp),
)
_REUSED = [
    *(amended(op, _parse) for op in _RIGHT_IN_XDSL),
    # xDSL's printer leaves out its maps.
    amended(ops.MatmulOp, _parse, wrong_for=_is_transposed),
]
_NEW = {f"linalg.{name}" for name in (*NAMED, "softmax")} - {op.name for op in _REUSED}
DIALECT = extended(
    linalg.Linalg,
    [*_REUSED, *named(_NamedOp, sorted(_NEW)), IndexOp],
    [
        enumeration("linalg.type_fn", ("cast_signed", "cast_unsigned")),
        *(
            enumeration(f"linalg.{x}", FUNCTIONS)
            for x in ("elementwise_kind", "unary_fn", "binary_fn")
        ),
    ],
)
