"""The expressions of `vyre.program`.

Each is evaluated once, where it stands, so the order of the ops is the order of evaluation.
Buffers and variables are named, not resolved: that is the validator's work.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from enum import auto
from typing import Self

from xdsl.ir import Attribute, Data, Operation, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.traits import DefaultResource, MemoryEffectKind, get_effects
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.attributes import (
    PLAIN,
    IdKind,
    IdKindAttr,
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
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program.base import ProgramOp
from vyre.dialects.program.types import (
    EXPR,
    SEQ_CST,
    DataTypeAttr,
    Ordering,
    OrderingAttr,
    WireType,
)
from vyre.dialects.scalars import BY_NAME, Scalar
from vyre.dialects.syntax import format_constant, parse_constant, parse_operand

LOGICAL_OPERATORS = {"logical_and": "and", "logical_or": "or", "logical_not": "not"}
"""The operators on truth values, each with the row of the operator table that computes it."""
ON_BOOLS = {row: name for name, row in LOGICAL_OPERATORS.items()}
"""The inverse of that."""
WRAPPING_OPERATORS = {"wrapping_add": "add", "wrapping_sub": "sub"}
"""Second names for two rows of the table, which take only integers."""
WIRE_OPERATORS = {
    **{
        name: OPERATORS[row].arity for name, row in (LOGICAL_OPERATORS | WRAPPING_OPERATORS).items()
    },
    **dict.fromkeys(("shuffle", "ballot", "wave_reduce", "wave_broadcast"), 2),
}
"""The arity of each operator that a blob can hold and the operator table lacks."""


class ExpressionOp(ProgramOp, ABC):
    """An op with one value."""

    result = result_def(EXPR)


@irdl_op_definition
class LiteralOp(ExpressionOp):
    """A number, held as its bit pattern: `%0 = vyre.program.literal 7 : u32`."""

    name = "vyre.program.literal"
    bits = prop_def(NaturalAttr)
    data_type = prop_def(DataTypeAttr)

    def __init__(self, bits: int, scalar: Scalar) -> None:
        properties = {
            "bits": interned(NaturalAttr, bits),
            "data_type": interned(DataTypeAttr, WireType(scalar.name)),
        }
        self._build((), [EXPR], properties)

    @property
    def scalar(self) -> Scalar:
        return BY_NAME[self.data_type.data.name]

    def verify_(self) -> None:
        if self.data_type.data.name not in BY_NAME or self.bits.data >> self.scalar.bits:
            raise VerifyException(f"{self.bits.data} is no literal of {self.data_type.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(*parse_constant(parser, lambda p: BY_NAME[p.parse_keyword_in(BY_NAME)]))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" " + format_constant(self.bits.data, self.scalar, self.scalar.name))
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class VarOp(ExpressionOp):
    """The value that a variable or a scalar parameter has now."""

    name = "vyre.program.var"
    variable = prop_def(TextAttr)
    assembly_format = "$variable attr-dict"

    def __init__(self, variable: str) -> None:
        self._build((), [EXPR], {"variable": interned(TextAttr, variable)})


@irdl_op_definition
class LoadOp(ExpressionOp):
    """An element of a buffer: `%1 = vyre.program.load "a"[%0]`, or `… "a"[%0] order acquire`."""

    name = "vyre.program.load"
    buffer = prop_def(TextAttr)
    index = operand_def(EXPR)
    order = prop_def(OrderAttr, default_value=PLAIN)
    assembly_format = "$buffer `` `[` $index `]` (`order` $order^)? attr-dict"

    def __init__(self, buffer: str, index: SSAValue, order: Order = Order.PLAIN) -> None:
        self._build(
            [index],
            [EXPR],
            {"buffer": interned(TextAttr, buffer), "order": interned(OrderAttr, order)},
        )


class BufferExpressionOp(ExpressionOp, ABC):
    """An expression that only names a buffer."""

    buffer = prop_def(TextAttr)
    assembly_format = "$buffer attr-dict"

    def __init__(self, buffer: str) -> None:
        self._build((), [EXPR], {"buffer": interned(TextAttr, buffer)})


@irdl_op_definition
class LengthOp(BufferExpressionOp):
    """The number of whole elements in a buffer."""

    name = "vyre.program.length"


@irdl_op_definition
class BufferRefOp(BufferExpressionOp):
    """A whole buffer, as an argument of a call."""

    name = "vyre.program.buffer_ref"


@irdl_op_definition
class IdOp(ExpressionOp):
    """The thread's position on an axis: `%0 = vyre.program.id global 0`."""

    name = "vyre.program.id"
    kind = prop_def(IdKindAttr)
    axis = prop_def(NaturalAttr)
    assembly_format = "$kind $axis attr-dict"

    def __init__(self, kind: IdKind, axis: int = 0) -> None:
        self._build(
            (), [EXPR], {"kind": interned(IdKindAttr, kind), "axis": interned(NaturalAttr, axis)}
        )


@irdl_op_definition
class LastIdOp(ExpressionOp):
    """The greatest global id on an axis, one less than the number of threads, as a u32."""

    name = "vyre.program.last_id"
    axis = prop_def(NaturalAttr)
    assembly_format = "$axis attr-dict"

    def __init__(self, axis: int = 0) -> None:
        self._build((), [EXPR], {"axis": interned(NaturalAttr, axis)})


@irdl_op_definition
class SubgroupIdOp(ExpressionOp):
    """The thread's linear index modulo 32."""

    name = "vyre.program.subgroup_local_id"
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self._build((), [EXPR])


@irdl_op_definition
class SubgroupSizeOp(ExpressionOp):
    """The number of threads in a subgroup: 32, on every device."""

    name = "vyre.program.subgroup_size"
    assembly_format = "attr-dict"

    def __init__(self) -> None:
        self._build((), [EXPR])


@irdl_attr_definition
class OperatorAttr(Data[str | int], SpacedOpaqueSyntaxAttribute):
    """An operator's name, or the id of an extension."""

    name = "vyre.program.operator"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str | int:
        return parser.parse_optional_identifier() or parser.parse_integer(False, False)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data if isinstance(self.data, str) else f"0x{self.data:X}")


@irdl_op_definition
class ApplyOp(ExpressionOp):
    """An operator of the table or of the wire format: `%2 = vyre.program.apply add(%0, %1)`.

    All operands are evaluated, those of `select`, `logical_and` and `logical_or` too.
    """

    name = "vyre.program.apply"
    operator = prop_def(OperatorAttr)
    arguments = var_operand_def(EXPR)
    assembly_format = "$operator `` `(` $arguments `)` attr-dict"

    def __init__(self, operator: str | int, *arguments: SSAValue) -> None:
        self._build(arguments, [EXPR], {"operator": interned(OperatorAttr, operator)})

    def verify_(self) -> None:
        name, count = self.operator.data, len(self.operands)
        if isinstance(name, int):
            arity = 1 if count == 1 else 2
        elif name in OPERATORS or name in WIRE_OPERATORS:
            arity = WIRE_OPERATORS.get(name) or OPERATORS[name].arity
        else:
            raise VerifyException(f"there is no operator `{name}`")
        if count != arity:
            raise VerifyException(f"`{name}` takes {arity} operands, not {count}")


class ConversionOp(ExpressionOp, ABC):
    """An expression that gives a value another type."""

    value = operand_def(EXPR)
    target = prop_def(DataTypeAttr)
    assembly_format = "$value `to` $target attr-dict"

    def __init__(self, value: SSAValue, target: WireType) -> None:
        self._build([value], [EXPR], {"target": interned(DataTypeAttr, target)})


@irdl_op_definition
class CastOp(ConversionOp):
    """The same number in another type: `%1 = vyre.program.cast %0 to f32`."""

    name = "vyre.program.cast"


@irdl_op_definition
class BitcastOp(ConversionOp):
    """The same bits in another type of the same width."""

    name = "vyre.program.bitcast"


def is_literal_zero(value: SSAValue) -> bool:
    """Whether a value is the literal 0, or a cast of it. The validator refuses it as a divisor."""
    op = value.owner
    while type(op) is CastOp:
        op = op.value.owner
    return type(op) is LiteralOp and op.scalar.decode(op.bits.data) == 0


@irdl_op_definition
class TypedOp(ProgramOp):
    """An expression as an operand for another dialect: `%1 = vyre.program.typed %0 : f32`.

    It converts nothing: lowering checks that the value has this type. Of a `buffer_ref` it checks
    the element, and the rest of the buffer's type follows the declaration.
    """

    name = "vyre.program.typed"
    value = operand_def(EXPR)
    result = result_def()
    assembly_format = "$value attr-dict `:` type($result)"

    def __init__(self, value: SSAValue, type: Attribute) -> None:
        self._build([value], [type])


@irdl_op_definition
class UntypedOp(ExpressionOp):
    """A value of another dialect as an expression: `%1 = vyre.program.untyped %0 : f32`.

    One of the seven scalar types computes. Any other type can be held in a variable, selected,
    passed to a function and returned.
    """

    name = "vyre.program.untyped"
    value = operand_def()
    assembly_format = "$value attr-dict `:` type($value)"

    def __init__(self, value: SSAValue) -> None:
        self._build([value], [EXPR])


def may_write(op: Operation, buffer: SSAValue) -> bool:
    """Whether a foreign op's traits leave open that it writes to an operand."""
    effects = get_effects(op)
    return effects is None or any(
        effect.kind is MemoryEffectKind.WRITE
        and effect.value in (buffer, None)
        and isinstance(effect.resource, DefaultResource)
        for effect in effects
    )


class AtomicKind(StrEnum):
    """The atomic operators, in the order of their wire tags."""

    ADD = auto()
    OR = auto()
    AND = auto()
    XOR = auto()
    MIN = auto()
    MAX = auto()
    EXCHANGE = auto()
    COMPARE_EXCHANGE = auto()
    COMPARE_EXCHANGE_WEAK = auto()
    NAND = auto()
    LRU_UPDATE = auto()


ADD_FLOAT = "add_float"
FLOAT_ATOMICS = (ADD_FLOAT, "min_float", "max_float")
"""The atomic operators for f32 and f64, which no blob can hold."""


@irdl_op_definition
class AtomicOp(ExpressionOp):
    """An atomic update that gives the old value: `%2 = vyre.program.atomic add "a"[%0], %1`.

    The ordering is kept for the wire format; every atomic runs relaxed.
    """

    name = "vyre.program.atomic"
    operator = prop_def(OperatorAttr)
    buffer = prop_def(TextAttr)
    ordering = prop_def(OrderingAttr, default_value=SEQ_CST)
    index = operand_def(EXPR)
    expected = opt_operand_def(EXPR)
    value = operand_def(EXPR)
    assembly_format = (
        "$operator $buffer `` `[` $index `]` (`expecting` $expected^)? `,` $value"
        " (`ordering` $ordering^)? attr-dict"
    )

    def __init__(
        self,
        operator: str | int,
        buffer: str,
        index: SSAValue,
        value: SSAValue,
        expected: SSAValue | None = None,
        ordering: Ordering = Ordering.SEQ_CST,
    ) -> None:
        properties = {
            "operator": interned(OperatorAttr, operator),
            "buffer": interned(TextAttr, buffer),
            "ordering": interned(OrderingAttr, ordering),
        }
        self._build([index, expected, value], [EXPR], properties)

    def verify_(self) -> None:
        known = [*AtomicKind, *FLOAT_ATOMICS]
        if isinstance(name := self.operator.data, str) and name not in known:
            raise VerifyException(f"`{name}` is none of {', '.join(known)}")


@irdl_op_definition
class BallotOp(ExpressionOp):
    """A bit for each active thread of the subgroup whose condition holds."""

    name = "vyre.program.subgroup_ballot"
    condition = operand_def(EXPR)
    assembly_format = "$condition attr-dict"

    def __init__(self, condition: SSAValue) -> None:
        self._build([condition], [EXPR])


@irdl_op_definition
class ShuffleOp(ExpressionOp):
    """The value that another thread of the subgroup holds; zero if it is inactive or absent."""

    name = "vyre.program.subgroup_shuffle"
    value = operand_def(EXPR)
    lane = operand_def(EXPR)
    assembly_format = "$value `from` $lane attr-dict"

    def __init__(self, value: SSAValue, lane: SSAValue) -> None:
        self._build([value, lane], [EXPR])


@irdl_op_definition
class ReduceOp(ExpressionOp):
    """The values of the subgroup's active threads, combined."""

    name = "vyre.program.subgroup_reduce"
    reduction = prop_def(ReductionAttr)
    value = operand_def(EXPR)
    assembly_format = "$reduction $value attr-dict"

    def __init__(self, reduction: Reduction, value: SSAValue) -> None:
        self._build([value], [EXPR], {"reduction": ReductionAttr(reduction)})


@irdl_op_definition
class AssumeUniformOp(ExpressionOp):
    """The value itself, with the author's promise that all threads of the scope agree on it."""

    name = "vyre.program.assume_uniform"
    scope = prop_def(ScopeAttr)
    value = operand_def(EXPR)
    assembly_format = "$scope $value attr-dict"

    def __init__(self, scope: Scope, value: SSAValue) -> None:
        self._build([value], [EXPR], {"scope": ScopeAttr(scope)})


@irdl_op_definition
class CallOp(ProgramOp):
    """A call of a function of this module or of the registry. A blob's calls have one result."""

    name = "vyre.program.call"
    callee = prop_def(TextAttr)
    arguments = var_operand_def(EXPR)
    outputs = var_result_def(EXPR)

    def __init__(self, callee: str, arguments: Sequence[SSAValue], results: int = 1) -> None:
        self._build(arguments, [EXPR] * results, {"callee": interned(TextAttr, callee)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = TextAttr.parse_parameter(parser)
        arguments = parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parse_operand(parser)
        )
        start = parser.pos
        count = parser.parse_integer(False, False) if parser.parse_optional_punctuation("->") else 1
        if count > 4096:
            parser.raise_error("a call has at most 4,096 results", start)
        op = cls(callee, arguments, count)
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        self.callee.print_parameter(printer)
        printer.print_operands(self.operands)
        if len(self.results) != 1:
            printer.print_string(f" -> {len(self.results)}")
        printer.print_op_attributes(self.attributes)


@irdl_attr_definition
class PayloadAttr(Data[bytes], SpacedOpaqueSyntaxAttribute):
    """The bytes of an extension, in hexadecimal."""

    name = "vyre.program.payload"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        start = parser.pos
        try:
            return bytes.fromhex(parser.parse_str_literal())
        except ValueError:
            parser.raise_error("expected pairs of hexadecimal digits", start)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f'"{self.data.hex()}"')


class OpaqueOp(ProgramOp, ABC):
    """An extension, which decodes, prints and encodes, but does not run."""

    kind = prop_def(TextAttr)
    payload = prop_def(PayloadAttr)
    assembly_format = "$kind $payload attr-dict"

    def __init__(self, kind: str, payload: bytes) -> None:
        results = [EXPR] if isinstance(self, ExpressionOp) else []
        self._build(
            (), results, {"kind": interned(TextAttr, kind), "payload": PayloadAttr(payload)}
        )


@irdl_op_definition
class OpaqueExpressionOp(OpaqueOp, ExpressionOp):
    """An expression of an extension."""

    name = "vyre.program.opaque_expression"
