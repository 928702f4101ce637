"""`scf`: `forall`, the syntax of `parallel`, and the forms of the others that xDSL refuses."""

from __future__ import annotations

from typing import Any, Self

from xdsl.dialects import scf
from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i1, i64
from xdsl.ir import Block, Operation, Region
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.traits import IsTerminator, NoTerminator

from vyre.dialects.upstream.base import (
    INDEX,
    amended,
    extended,
    parse_bindings,
    parse_body,
    parse_counters,
    parse_indices,
    parse_parenthesized,
    parse_results,
    parse_value,
    split,
    with_attributes,
)


def _parse_for(cls: type[scf.ForOp], parser: Parser) -> Operation:
    is_unsigned = parser.parse_optional_keyword("unsigned")
    counter, bounds = parser.parse_argument(expect_type=False), []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        bounds.append(parse_value(parser))
    parser.parse_optional_keyword("iter_args")
    carried, initial = parse_bindings(parser)
    results = parse_results(parser)
    type = parser.parse_type() if parser.parse_optional_punctuation(":") else INDEX
    op = cls.create(
        operands=[*bounds, *initial],
        result_types=results,
        attributes={"unsignedCmp": UnitAttr()} if is_unsigned else {},
        regions=[parse_body(parser, scf.YieldOp, [counter.resolve(type), *carried])],
    )
    return with_attributes(op, parser)


def _parse_if(cls: type[scf.IfOp], parser: Parser) -> Operation:
    condition, results = parser.parse_operand(i1), parse_results(parser)
    then = parse_body(parser, scf.YieldOp)
    has_else = parser.parse_optional_keyword("else")
    otherwise = parse_body(parser, scf.YieldOp) if has_else else Region()
    return with_attributes(cls(condition, results, then, otherwise), parser)


def _parse_while(cls: type[scf.WhileOp], parser: Parser) -> Operation:
    carried, initial = parse_bindings(parser)
    parser.parse_punctuation(":")
    results, before = parser.parse_function_type().outputs.data, parser.parse_region(carried)
    parser.parse_keyword("do")
    op = cls(initial, results, before, parser.parse_region())
    if attributes := parser.parse_optional_attr_dict_with_keyword():
        op.attributes.update(attributes.data)
    return op


def _parse_index_switch(cls: type[scf.IndexSwitchOp], parser: Parser) -> Operation:
    value, attributes = parser.parse_operand(INDEX), parser.parse_optional_attr_dict()
    results, cases, arms = parse_results(parser), [], []
    while parser.parse_optional_keyword("case"):
        cases.append(parser.parse_integer())
        arms.append(parse_body(parser, scf.YieldOp))
    parser.parse_keyword("default")
    return cls.create(
        operands=[value],
        result_types=results,
        properties={"cases": DenseArrayBase.from_list(i64, cases)},
        attributes=attributes,
        regions=[parse_body(parser, scf.YieldOp), *arms],
    )


def _parse_execute_region(cls: type[scf.ExecuteRegionOp], parser: Parser) -> Operation:
    results = parse_results(parser)
    parser.parse_optional_keyword("no_inline")
    op = cls.create(result_types=results, regions=[parse_body(parser, scf.YieldOp)])
    return with_attributes(op, parser)


def _parse_parallel(cls: type[scf.ParallelOp], parser: Parser) -> Operation:
    counters, operands = parse_counters(parser), []
    for word in ("=", "to", "step"):
        parser.parse_characters(word)
        operands.append(parse_parenthesized(parser, lambda: parser.parse_operand(INDEX)))
    has_initial = parser.parse_optional_keyword("init")
    initial = parse_parenthesized(parser, lambda: parse_value(parser)) if has_initial else []
    op = cls.build(
        operands=[*operands, initial],
        result_types=[parse_results(parser)],
        regions=[parse_body(parser, scf.ReduceOp, counters)],
    )
    return with_attributes(op, parser)


@irdl_op_definition
class InParallelOp(IRDLOperation):
    name = "scf.forall.in_parallel"
    region = region_def()
    traits = traits_def(IsTerminator(), NoTerminator())
    assembly_format = "$region attr-dict"


@irdl_op_definition
class ForallOp(IRDLOperation):
    name = "scf.forall"
    lower = var_operand_def(INDEX)
    upper = var_operand_def(INDEX)
    steps = var_operand_def(INDEX)
    outputs = var_operand_def()
    staticLowerBound = prop_def(DenseArrayBase)
    staticUpperBound = prop_def(DenseArrayBase)
    staticStep = prop_def(DenseArrayBase)
    mapping = opt_prop_def()
    res = var_result_def()
    body = region_def("single_block")
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counters, bounds = parse_counters(parser), list[Any]()
        if parser.parse_optional_keyword("in"):
            bounds = [[0] * len(counters), parse_indices(parser), [1] * len(counters)]
        for word in () if bounds else ("=", "to", "step"):
            parser.parse_characters(word)
            bounds.append(parse_indices(parser))
        static, dynamic = zip(*map(split, bounds), strict=True)
        parser.parse_optional_keyword("shared_outs")
        shared, outputs = parse_bindings(parser)
        names = "staticLowerBound", "staticUpperBound", "staticStep"
        op = cls.build(
            operands=[*dynamic, outputs],
            result_types=[parse_results(parser)],
            properties=dict(zip(names, static, strict=True)),
            regions=[parse_body(parser, _in_parallel, [*counters, *shared])],
        )
        return with_attributes(op, parser)


def _in_parallel() -> InParallelOp:
    return InParallelOp.create(regions=[Region(Block())])


DIALECT = extended(
    scf.Scf,
    [
        amended(scf.ForOp, _parse_for),
        amended(scf.IfOp, _parse_if),
        amended(scf.WhileOp, _parse_while),
        amended(scf.IndexSwitchOp, _parse_index_switch),
        amended(scf.ExecuteRegionOp, _parse_execute_region),
        amended(scf.ParallelOp, _parse_parallel),
        ForallOp,
        InParallelOp,
    ],
)
