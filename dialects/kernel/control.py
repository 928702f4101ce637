"""Structured control flow in `vyre.kernel`. Every region is one block that ends in a terminator."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, Pure, RecursivelySpeculatable, RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import TextAttr, flag
from vyre.dialects.base import VyreOp, blocks_of, ops_in
from vyre.dialects.kernel.arithmetic import constant_bits
from vyre.dialects.kernel.traits import (
    ACTIVE_THREADS,
    HOST,
    INTERLEAVING,
    ITERATION,
    HasCanonicalizer,
    LoopEffect,
    Writes,
)
from vyre.dialects.scalars import BOOL, U32
from vyre.dialects.syntax import (
    parse_attributes,
    parse_body,
    parse_operand,
    parse_operands,
    print_body,
    print_operands,
)


class TerminatorOp(VyreOp, ABC):
    """The last op of a block. Only `yield` is pure, so no generic pass deletes an early exit."""

    traits = traits_def(IsTerminator())


class ValueTerminatorOp(TerminatorOp, ABC):
    """A terminator that hands over values: `vyre.kernel.yield %a, %b`."""

    values = var_operand_def()

    def __init__(self, *values: SSAValue) -> None:
        self._build(values)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(*parse_operands(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)


class JumpOp(ValueTerminatorOp, ABC):
    """A terminator that hands its values to the branch or loop around it."""


@irdl_op_definition
class YieldOp(JumpOp):
    """Leave an arm of an `if`, giving its results."""

    name = "vyre.kernel.yield"
    traits = traits_def(Pure())


@irdl_op_definition
class ContinueOp(JumpOp):
    """Start the next iteration of the innermost loop, giving its carried values."""

    name = "vyre.kernel.continue"
    traits = traits_def(Writes(ITERATION))


@irdl_op_definition
class BreakOp(JumpOp):
    """Leave the innermost loop, giving its results."""

    name = "vyre.kernel.break"
    traits = traits_def(Writes(ITERATION))


@irdl_op_definition
class ReturnOp(ValueTerminatorOp):
    """End this thread, from any depth. In a `device_func`, give its results to the caller."""

    name = "vyre.kernel.return"
    traits = traits_def(Writes(ACTIVE_THREADS))


@irdl_op_definition
class TrapOp(TerminatorOp):
    """End this thread and fail the launch: `vyre.kernel.trap "tag" %address`."""

    name = "vyre.kernel.trap"
    tag = prop_def(TextAttr)
    address = operand_def(U32.type)
    device_limit = opt_prop_def(UnitAttr)
    traits = traits_def(Writes(ACTIVE_THREADS), Writes(HOST))
    assembly_format = "$tag $address (`device_limit` $device_limit^)? attr-dict"

    def __init__(self, tag: str, address: SSAValue, *, device_limit: bool = False) -> None:
        self._build([address], (), {"tag": TextAttr(tag), "device_limit": flag(device_limit)})


def terminator_of(block: Block) -> TerminatorOp:
    last = block.last_op
    assert isinstance(last, TerminatorOp)
    return last


@irdl_op_definition
class IfOp(VyreOp):
    """A branch with results: `%x = vyre.kernel.if %c -> (ui32) { … } else { … }`.

    An arm that only yields nothing is left out of the text, as is a bare `yield`.
    """

    name = "vyre.kernel.if"
    condition = operand_def(BOOL.type)
    outputs = var_result_def()
    then_region = region_def("single_block")
    else_region = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect(), RecursivelySpeculatable(), HasCanonicalizer())

    def __init__(
        self, condition: SSAValue, types: Sequence[Attribute], then: Block, otherwise: Block
    ) -> None:
        self._build([condition], types, regions=[Region(then), Region(otherwise)])

    @property
    def then(self) -> Block:
        return self.regions[0].block

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition = parse_operand(parser)
        types = []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
        attributes = parse_attributes(parser)
        arms = [parse_body(parser)]
        arms.append(
            parse_body(parser) if parser.parse_optional_keyword("else") else Region(Block())
        )
        for block in (block for arm in arms for block in arm.blocks):
            if not isinstance(block.last_op, TerminatorOp):
                block.add_op(YieldOp())
        return cls.create(
            operands=[condition], result_types=types, attributes=attributes, regions=arms
        )

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        if self.results:
            printer.print_string(f" -> ({', '.join(map(str, self.result_types))})")
        printer.print_op_attributes(self.attributes, print_keyword=True)
        for keyword, arm in zip((" ", " else "), self.regions, strict=True):
            last = arm.block.last_op
            is_bare = isinstance(last, YieldOp) and not last.operands and not last.attributes
            if is_bare and arm is self.regions[1] and last is arm.block.first_op:
                break
            printer.print_string(keyword)
            printer.print_region(arm, print_block_terminators=not is_bare)


class LoopLikeOp(VyreOp, ABC):
    """A loop. Its carried values, its results and what its jumps hand over share their types."""

    outputs = var_result_def()
    region = region_def("single_block")
    traits = traits_def(LoopEffect(), HasCanonicalizer())

    @property
    def body(self) -> Block:
        return self.regions[0].block

    @property
    def initial(self) -> Sequence[SSAValue]:
        """The carried values before the first iteration."""
        return self.operands[len(self.operands) - len(self.results) :]

    @property
    def starts(self) -> Sequence[SSAValue]:
        """The body's arguments on the first iteration: a counter's lower bound, then `initial`."""
        counters = len(self.body.args) - len(self.results)
        return [*self.operands[:counters], *self.initial]

    @property
    def carried(self) -> Sequence[BlockArgument]:
        """The carried values inside the body."""
        return self.body.args[len(self.body.args) - len(self.results) :]

    def _verify_carried(self, bounds: int, counters: list[Attribute]) -> None:
        types = list(self.result_types)
        if list(self.operand_types[bounds:]) != types:
            raise VerifyException("the results must have the types of the initial values")
        if list(self.body.arg_types) != counters + types:
            raise VerifyException("the body's arguments must have the types of the initial values")

    @classmethod
    def _parse_rest(
        cls, parser: Parser, bounds: list[SSAValue], counters: list[Parser.Argument]
    ) -> Self:
        def binding() -> tuple[Parser.Argument, SSAValue]:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            initial = parse_operand(parser)
            return argument.resolve(initial.type), initial

        pairs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, binding) or []
        attributes = parse_attributes(parser)
        return cls.create(
            operands=bounds + [initial for _, initial in pairs],
            result_types=[initial.type for _, initial in pairs],
            attributes=attributes,
            regions=[parse_body(parser, counters + [argument for argument, _ in pairs])],
        )

    def _print_rest(self, printer: Printer) -> None:
        def binding(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_list(pair, printer.print_operand, " = ")

        if self.results:
            printer.print_string(" ")
            with printer.in_parens():
                printer.print_list(zip(self.carried, self.initial, strict=True), binding)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.regions[0])


@irdl_op_definition
class LoopOp(LoopLikeOp):
    """A loop that runs until it breaks: `%r = vyre.kernel.loop (%x = %start) { … }`.

    That it may never end is an effect, so no generic pass deletes one that only waits.
    """

    name = "vyre.kernel.loop"
    inputs = var_operand_def()
    traits = traits_def(Writes(INTERLEAVING))

    def __init__(self, initial: Sequence[SSAValue], body: Block) -> None:
        self._build(initial, [value.type for value in initial], regions=[Region(body)])

    def verify_(self) -> None:
        self._verify_carried(0, [])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls._parse_rest(parser, [], [])

    def print(self, printer: Printer) -> None:
        self._print_rest(printer)


@irdl_op_definition
class ForOp(LoopLikeOp):
    """A counted loop over u32, by steps of 1: `vyre.kernel.for %i = %lo to %hi (%x = %x0) { … }`.

    When the count runs out, the results are the carried values.
    """

    name = "vyre.kernel.for"
    lower = operand_def(U32.type)
    upper = operand_def(U32.type)
    inputs = var_operand_def()

    def __init__(
        self, lower: SSAValue, upper: SSAValue, initial: Sequence[SSAValue], body: Block
    ) -> None:
        types = [value.type for value in initial]
        self._build([lower, upper, *initial], types, regions=[Region(body)])

    @property
    def counter(self) -> BlockArgument:
        return self.body.args[0]

    @property
    def trip_count(self) -> int | None:
        """The number of iterations, if the bounds are constants and nothing leaves early."""
        lower, upper = constant_bits(self.lower), constant_bits(self.upper)
        return None if lower is None or upper is None else max(upper - lower, 0)

    def verify_(self) -> None:
        self._verify_carried(2, [U32.type])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        counter = parser.parse_argument(expect_type=False).resolve(U32.type)
        parser.parse_punctuation("=")
        lower = parse_operand(parser)
        parser.parse_keyword("to")
        return cls._parse_rest(parser, [lower, parse_operand(parser)], [counter])

    def print(self, printer: Printer) -> None:
        for text, value in zip((" ", " = ", " to "), (self.counter, *self.operands), strict=False):
            printer.print_string(text)
            printer.print_operand(value)
        self._print_rest(printer)


def enclosing_loop(op: Operation) -> LoopLikeOp | None:
    """The innermost loop around an op: the one that a `break` or `continue` there acts on."""
    parent = op.parent_op()
    while parent is not None and not isinstance(parent, LoopLikeOp):
        parent = parent.parent_op()
    return parent


def jumps_of(loop: LoopLikeOp) -> list[BreakOp | ContinueOp]:
    """Every `break` and `continue` that acts on this loop, in program order."""
    found: list[BreakOp | ContinueOp] = []

    def visit(op: Operation) -> None:
        for block in blocks_of(op):
            for inner in ops_in(block):
                if type(inner) is BreakOp or type(inner) is ContinueOp:
                    found.append(inner)
                elif inner.regions and not isinstance(inner, LoopLikeOp):
                    visit(inner)

    visit(loop)
    return found
