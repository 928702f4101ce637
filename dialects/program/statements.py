"""The statements of `vyre.program`. A block is a list of them, and needs no terminator."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Self

from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from vyre.dialects.attributes import (
    PLAIN,
    RANK_REDUCTIONS,
    Collective,
    CollectiveAttr,
    NaturalAttr,
    Order,
    OrderAttr,
    Reduction,
    ReductionAttr,
    Scope,
    ScopeAttr,
    TextAttr,
    interned,
)
from vyre.dialects.base import CompoundOp, VyreOp
from vyre.dialects.kernel.cooperation import verify_template
from vyre.dialects.program.base import ProgramOp
from vyre.dialects.program.expressions import OpaqueOp
from vyre.dialects.program.types import EXPR, Ordering, OrderingAttr
from vyre.dialects.syntax import parse_body, parse_operand, parse_string, print_body, print_operands


class StatementOp(ProgramOp, ABC):
    """An op without a value."""


class BindingOp(StatementOp, ABC):
    """A statement that gives a variable a value."""

    variable = prop_def(TextAttr)
    value = operand_def(EXPR)
    assembly_format = "$variable `=` $value attr-dict"

    def __init__(self, variable: str, value: SSAValue) -> None:
        self._build([value], (), {"variable": interned(TextAttr, variable)})


@irdl_op_definition
class LetOp(BindingOp):
    """A new variable, until the end of the block: `vyre.program.let "x" = %0`."""

    name = "vyre.program.let"


@irdl_op_definition
class AssignOp(BindingOp):
    """A new value for a variable."""

    name = "vyre.program.assign"


@irdl_op_definition
class StoreOp(StatementOp):
    """Write an element: `vyre.program.store "a"[%0], %1`, or `… %1 order release`."""

    name = "vyre.program.store"
    buffer = prop_def(TextAttr)
    index = operand_def(EXPR)
    value = operand_def(EXPR)
    order = prop_def(OrderAttr, default_value=PLAIN)
    assembly_format = "$buffer `` `[` $index `]` `,` $value (`order` $order^)? attr-dict"

    def __init__(
        self, buffer: str, index: SSAValue, value: SSAValue, order: Order = Order.PLAIN
    ) -> None:
        self._build(
            [index, value],
            (),
            {"buffer": interned(TextAttr, buffer), "order": interned(OrderAttr, order)},
        )


@irdl_op_definition
class ClearOp(StatementOp):
    """Set every element of a private buffer to zero: `vyre.program.clear "a"`."""

    name = "vyre.program.clear"
    buffer = prop_def(TextAttr)
    assembly_format = "$buffer attr-dict"

    def __init__(self, buffer: str) -> None:
        self._build(properties={"buffer": interned(TextAttr, buffer)})


class ScopeOp(StatementOp, CompoundOp, ABC):
    """A statement whose blocks are scopes."""

    traits = traits_def(NoTerminator())

    def verify_(self) -> None:
        if any(region.block.args for region in self.regions):
            raise VerifyException("its blocks take no arguments")


@irdl_op_definition
class IfOp(ScopeOp):
    """`vyre.program.if %0 { … } else { … }`. The condition is a bool or a u32."""

    name = "vyre.program.if"
    condition = operand_def(EXPR)
    then_region = region_def("single_block")
    else_region = region_def("single_block")

    def __init__(self, condition: SSAValue, then: Block, otherwise: Block | None = None) -> None:
        self._build([condition], regions=[Region(then), Region(otherwise or Block())])

    @property
    def then(self) -> Block:
        return self.regions[0].block

    @property
    def otherwise(self) -> Block:
        return self.regions[1].block

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        condition, then = parse_operand(parser), parse_body(parser)
        otherwise = parse_body(parser) if parser.parse_optional_keyword("else") else Region(Block())
        return cls.create(operands=[condition], regions=[then, otherwise])

    def _print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        print_body(printer, self.regions[0])
        if not self.otherwise.is_empty:
            printer.print_string(" else")
            print_body(printer, self.regions[1])


@irdl_op_definition
class ForOp(ScopeOp):
    """`vyre.program.for "i" = %0 to %1 { … }`: u32 or u64 bounds, read once, and steps of 1."""

    name = "vyre.program.for"
    variable = prop_def(TextAttr)
    lower = operand_def(EXPR)
    upper = operand_def(EXPR)
    region = region_def("single_block")

    def __init__(self, variable: str, lower: SSAValue, upper: SSAValue, body: Block) -> None:
        self._build([lower, upper], (), {"variable": interned(TextAttr, variable)}, [Region(body)])

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        properties = {"variable": TextAttr(parse_string(parser))}
        parser.parse_punctuation("=")
        lower = parse_operand(parser)
        parser.parse_keyword("to")
        operands = [lower, parse_operand(parser)]
        return cls.create(operands=operands, properties=properties, regions=[parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.variable.print_parameter(printer)
        printer.print_string(" = ")
        printer.print_list(self.operands, printer.print_operand, " to ")
        print_body(printer, self.regions[0])


@irdl_op_definition
class CheckIndexOp(StatementOp):
    """An index into a list that lives in registers: `vyre.program.check_index "xs"[%0] of 4`.

    It does nothing, except that the sanitizer reports an index that is out of bounds.
    """

    name = "vyre.program.check_index"
    label = prop_def(TextAttr)
    index = operand_def(EXPR)
    count = prop_def(NaturalAttr)
    assembly_format = "$label `` `[` $index `]` `of` $count attr-dict"

    def __init__(self, label: str, index: SSAValue, count: int) -> None:
        self._build([index], (), {"label": TextAttr(label), "count": NaturalAttr(count)})


@irdl_op_definition
class ConditionOp(StatementOp):
    """The end of a `while`'s test: the loop goes on if the value holds."""

    name = "vyre.program.condition"
    value = operand_def(EXPR)
    assembly_format = "$value attr-dict"

    def __init__(self, value: SSAValue) -> None:
        self._build([value])

    def verify_(self) -> None:
        loop = self.parent_op()
        if not isinstance(loop, WhileOp) or loop.test.last_op is not self:
            raise VerifyException("it must end the test of a `while`")

    def verify(self, verify_nested_ops: bool = True) -> None:
        """Its place matters, so each one is verified."""
        VyreOp.verify(self, verify_nested_ops)


@irdl_op_definition
class WhileOp(ScopeOp):
    """`vyre.program.while { … vyre.program.condition %0 } do { … }`."""

    name = "vyre.program.while"
    test_region = region_def("single_block")
    body_region = region_def("single_block")

    def __init__(self, test: Block, body: Block) -> None:
        self._build(regions=[Region(test), Region(body)])

    @property
    def test(self) -> Block:
        return self.regions[0].block

    def verify_(self) -> None:
        super().verify_()
        if not isinstance(self.test.last_op, ConditionOp):
            raise VerifyException("its test must end in `vyre.program.condition`")

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        test = parse_body(parser)
        parser.parse_keyword("do")
        return cls.create(regions=[test, parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        print_body(printer, self.regions[0])
        printer.print_string(" do")
        print_body(printer, self.regions[1])


@irdl_op_definition
class BlockOp(ScopeOp):
    """A scope."""

    name = "vyre.program.block"
    region = region_def("single_block")

    def __init__(self, body: Block) -> None:
        self._build(regions=[Region(body)])

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        print_body(printer, self.regions[0])


@irdl_op_definition
class RegionOp(ScopeOp):
    """A scope that records what made it: `vyre.program.region "generator" from "source" { … }`."""

    name = "vyre.program.region"
    generator = prop_def(TextAttr)
    source = opt_prop_def(TextAttr)
    region = region_def("single_block")

    def __init__(self, generator: str, body: Block, source: str | None = None) -> None:
        origin = None if source is None else TextAttr(source)
        self._build((), (), {"generator": TextAttr(generator), "source": origin}, [Region(body)])

    @classmethod
    def _parse(cls, parser: Parser) -> Self:
        properties = {"generator": TextAttr(parse_string(parser))}
        if parser.parse_optional_keyword("from"):
            properties["source"] = TextAttr(parse_string(parser))
        return cls.create(properties=properties, regions=[parse_body(parser)])

    def _print(self, printer: Printer) -> None:
        printer.print_string(" ")
        names = [name for name in (self.generator, self.source) if name is not None]
        printer.print_list(names, lambda name: name.print_parameter(printer), " from ")
        print_body(printer, self.regions[0])


class BareOp(StatementOp, ABC):
    """A statement that is only its name."""

    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self._build()


@irdl_op_definition
class BreakOp(BareOp):
    """Leave the innermost loop."""

    name = "vyre.program.break"


@irdl_op_definition
class ContinueOp(BareOp):
    """Start the next iteration of the innermost loop."""

    name = "vyre.program.continue"


@irdl_op_definition
class ReturnOp(BareOp):
    """End this thread, from any depth and from any function."""

    name = "vyre.program.return"


@irdl_op_definition
class SubgroupBarrierOp(BareOp):
    """The subgroup's active threads see each other's earlier writes."""

    name = "vyre.program.subgroup_barrier"


@irdl_op_definition
class LeaveOp(StatementOp):
    """Go back to the caller of this function: `vyre.program.leave (%0, %1)`."""

    name = "vyre.program.leave"
    values = var_operand_def(EXPR)
    assembly_format = "(` ` `(` $values^ `)`)? attr-dict"

    def __init__(self, *values: SSAValue) -> None:
        self._build(values)


@irdl_op_definition
class BarrierOp(StatementOp):
    """The workgroup's threads synchronise; with the ordering `grid_sync`, the whole grid's."""

    name = "vyre.program.barrier"
    ordering = prop_def(OrderingAttr)
    assembly_format = "$ordering attr-dict"

    def __init__(self, ordering: Ordering = Ordering.SEQ_CST) -> None:
        self._build(properties={"ordering": interned(OrderingAttr, ordering)})


@irdl_op_definition
class FenceOp(StatementOp):
    """No access of this thread moves across the fence, as the threads of the scope see it."""

    name = "vyre.program.fence"
    scope = prop_def(ScopeAttr)
    assembly_format = "$scope attr-dict"

    def __init__(self, scope: Scope = Scope.GRID) -> None:
        self._build(properties={"scope": ScopeAttr(scope)})


@irdl_op_definition
class IndirectDispatchOp(StatementOp):
    """The grid is the three u32 at a byte offset of a buffer."""

    name = "vyre.program.indirect_dispatch"
    buffer = prop_def(TextAttr)
    offset = prop_def(NaturalAttr)
    assembly_format = "$buffer `at` $offset attr-dict"

    def __init__(self, buffer: str, offset: int) -> None:
        self._build(
            properties={"buffer": interned(TextAttr, buffer), "offset": NaturalAttr(offset)}
        )


class AsyncCopyOp(StatementOp, ABC):
    """A copy of bytes that reads now, and lands at the wait with the same tag."""

    source = prop_def(TextAttr)
    destination = prop_def(TextAttr)
    offset = operand_def(EXPR)
    size = operand_def(EXPR)
    tag = prop_def(TextAttr)
    assembly_format = "$source `to` $destination `at` $offset `size` $size `tag` $tag attr-dict"

    def __init__(
        self, source: str, destination: str, offset: SSAValue, size: SSAValue, tag: str
    ) -> None:
        names = {"source": source, "destination": destination, "tag": tag}
        self._build([offset, size], (), {key: TextAttr(name) for key, name in names.items()})


@irdl_op_definition
class AsyncLoadOp(AsyncCopyOp):
    """Copy from an offset in the source to the start of the destination."""

    name = "vyre.program.async_load"


@irdl_op_definition
class AsyncStoreOp(AsyncCopyOp):
    """Copy from the start of the source to an offset in the destination."""

    name = "vyre.program.async_store"


class TaggedOp(StatementOp, ABC):
    """A statement that is only a tag."""

    tag = prop_def(TextAttr)
    assembly_format = "$tag attr-dict"

    def __init__(self, tag: str) -> None:
        self._build(properties={"tag": TextAttr(tag)})


@irdl_op_definition
class AsyncWaitOp(TaggedOp):
    """Land the copy with this tag."""

    name = "vyre.program.async_wait"


@irdl_op_definition
class ResumeOp(TaggedOp):
    """A mark for a replaying host. It decodes, prints and encodes, but does not run."""

    name = "vyre.program.resume"


@irdl_op_definition
class TrapOp(StatementOp):
    """Fail the launch with a tag and an address."""

    name = "vyre.program.trap"
    tag = prop_def(TextAttr)
    address = operand_def(EXPR)
    assembly_format = "$tag $address attr-dict"

    def __init__(self, tag: str, address: SSAValue) -> None:
        self._build([address], (), {"tag": TextAttr(tag)})


@irdl_op_definition
class PrintOp(StatementOp):
    """Print a line on the host. The template is `str.format`'s, with `{}` for each value."""

    name = "vyre.program.print"
    template = prop_def(TextAttr)
    values = var_operand_def(EXPR)
    assembly_format = "$template (`(` $values^ `)`)? attr-dict"

    def __init__(self, template: str, values: Sequence[SSAValue] = ()) -> None:
        self._build(values, (), {"template": TextAttr(template)})

    def verify_(self) -> None:
        verify_template(self.template.data, len(self.operands))


@irdl_op_definition
class CollectiveOp(StatementOp):
    """An exchange among ranks: `vyre.program.collective reduce_scatter "a" to "b" by max`.

    `all_reduce` and `broadcast` work in place, and name no destination. Group 0 is the world.
    """

    name = "vyre.program.collective"
    kind = prop_def(CollectiveAttr)
    source = prop_def(TextAttr)
    destination = opt_prop_def(TextAttr)
    reduction = prop_def(ReductionAttr, default_value=ReductionAttr(Reduction.ADD))
    root = prop_def(NaturalAttr, default_value=NaturalAttr(0))
    group = prop_def(NaturalAttr, default_value=NaturalAttr(0))
    assembly_format = (
        "$kind $source (`to` $destination^)? (`by` $reduction^)? (`root` $root^)?"
        " (`group` $group^)? attr-dict"
    )

    def __init__(
        self,
        kind: Collective,
        source: str,
        destination: str | None = None,
        reduction: Reduction = Reduction.ADD,
        root: int = 0,
        group: int = 0,
    ) -> None:
        properties = {
            "kind": CollectiveAttr(kind),
            "source": TextAttr(source),
            "destination": None if destination is None else TextAttr(destination),
            "reduction": ReductionAttr(reduction),
            "root": NaturalAttr(root),
            "group": NaturalAttr(group),
        }
        self._build(properties=properties)

    def verify_(self) -> None:
        in_place = self.kind.data in (Collective.ALL_REDUCE, Collective.BROADCAST)
        if in_place != (self.destination is None):
            raise VerifyException(f"`{self.kind.data}` takes {'no' if in_place else 'a'} `to`")
        if self.reduction.data not in RANK_REDUCTIONS:
            raise VerifyException("ranks combine by add, min, max, and, or, or xor")


@irdl_op_definition
class OpaqueStatementOp(OpaqueOp, StatementOp):
    """A statement of an extension."""

    name = "vyre.program.opaque_statement"
