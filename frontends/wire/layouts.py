"""How each statement and expression is laid out: its tag, its op, and its fields in order.

The reader looks a layout up by its tag. The writer takes the first layout of an op's class whose
`implied` properties the op has; an op with none is a construct that no blob holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from xdsl.ir import Attribute, Operation

from vyre.dialects import program
from vyre.dialects.attributes import (
    PLAIN,
    RANK_REDUCTIONS,
    Collective,
    CollectiveAttr,
    IdKind,
    IdKindAttr,
    NaturalAttr,
    Reduction,
    ReductionAttr,
    TextAttr,
)
from vyre.dialects.program.expressions import OperatorAttr, PayloadAttr
from vyre.dialects.program.types import DataTypeAttr, Ordering, OrderingAttr, WireType
from vyre.dialects.scalars import F32
from vyre.frontends.wire.codecs import (
    FLAG,
    MAX_ARGUMENTS,
    MAX_PAYLOAD_BYTES,
    MAX_STATEMENTS,
    STR,
    U8,
    U32,
    U64,
    Codec,
    Cursor,
    at_most,
    extension_id,
    one_of,
    optional,
    raw,
)
from vyre.frontends.wire.forms import DATA_TYPE


class Child(Enum):
    """A field that is an operand or a region."""

    EXPRESSION = auto()
    OPTIONAL_EXPRESSION = auto()
    EXPRESSIONS = auto()
    STATEMENTS = auto()


class Property(NamedTuple):
    """A field that is a property: the codec gives the `data` of its attribute."""

    name: str
    attribute: Callable[[Any], Attribute]
    codec: Codec[Any]


@dataclass(frozen=True)
class Layout:
    """One tag of a statement or an expression."""

    tag: int
    op: type[Operation]
    fields: tuple[Child | Property, ...] = ()
    implied: Mapping[str, Attribute] = field(default_factory=dict)
    record: str = ""
    arity: int | None = None

    def record_name(self, op: Operation) -> str:
        """What a statement of this layout is called at the top level."""
        return op.kind.data if isinstance(op, program.OpaqueStatementOp) else self.record


OPAQUE_TAG = 0x80
STATEMENT_COUNT = at_most(U32, MAX_STATEMENTS, "statements")
ARGUMENT_COUNT = at_most(U32, MAX_ARGUMENTS, "arguments")
OPAQUE_PAYLOAD = raw(at_most(U32, MAX_PAYLOAD_BYTES, "bytes in an opaque payload"))

_BINARY = (
    "add sub mul div rem and or xor shl shr eq ne lt gt le ge logical_and logical_or abs_diff min"
    " max saturating_add saturating_sub saturating_mul shuffle ballot wave_reduce wave_broadcast"
    " rotate_left rotate_right wrapping_add wrapping_sub mul_high"
)
_UNARY = (
    "neg not logical_not popcount clz ctz reverse_bits cos sin abs sqrt floor ceil round trunc"
    " sign is_nan is_inf is_finite exp log log2 exp2 tan acos asin atan tanh sinh cosh"
    " inverse_sqrt unpack4_low unpack4_high unpack8_low unpack8_high reciprocal"
)
_EXTENSION = extension_id(U32)


def _operator(what: str, names: list[str]) -> Property:
    named = one_of(what, names, first=1)

    def read(cursor: Cursor) -> str | int:
        if U8.read(cursor) == OPAQUE_TAG:
            return _EXTENSION.read(cursor)
        cursor.position -= 1
        return named.read(cursor)

    def write(operator: str | int) -> bytes:
        if isinstance(operator, int):
            return U8.write(OPAQUE_TAG) + _EXTENSION.write(operator)
        return named.write(operator)

    return Property("operator", OperatorAttr, Codec(read, write))


def _text(name: str) -> Property:
    return Property(name, TextAttr, STR)


def _number(name: str, codec: Codec[int] = U32) -> Property:
    return Property(name, NaturalAttr, codec)


def _reduction(members: Iterable[Reduction]) -> Property:
    return Property("reduction", ReductionAttr, one_of("reduction", members, first=1))


_EXPR, _BODY = Child.EXPRESSION, Child.STATEMENTS
_BUFFER, _VARIABLE, _TAG = map(_text, ("buffer", "variable", "tag"))
_SOURCE, _DESTINATION, _GROUP = _text("source"), _text("destination"), _number("group")
_ORDERING = Property("ordering", OrderingAttr, one_of("ordering", Ordering))
_COMBINING = _reduction(RANK_REDUCTIONS)
_BINARY_OPERATOR = _operator("binary operator", _BINARY.split())
_UNARY_OPERATOR = _operator("unary operator", _UNARY.split())
_ATOMIC_OPERATOR = _operator("atomic", [kind.value for kind in program.AtomicKind])
_COPY = (_SOURCE, _DESTINATION, _EXPR, _EXPR, _TAG)
_OPAQUE = (_text("kind"), Property("payload", PayloadAttr, OPAQUE_PAYLOAD))
_UNORDERED = {"order": PLAIN}


def _statement(
    tag: int, name: str, op: type[Operation], *fields: Child | Property, **implied: Attribute
) -> Layout:
    return Layout(tag, op, fields, implied, record=f"vyre.node.{name}")


def _collective(tag: int, kind: Collective, *fields: Property) -> Layout:
    return _statement(tag, kind, program.CollectiveOp, *fields, _GROUP, kind=CollectiveAttr(kind))


def _literal(tag: int, name: str, bits: Codec[int]) -> Layout:
    implied = {"data_type": DataTypeAttr(WireType(name))}
    return Layout(tag, program.LiteralOp, (_number("bits", bits),), implied)


def _id(tag: int, kind: IdKind) -> Layout:
    return Layout(tag, program.IdOp, (_number("axis", U8),), {"kind": IdKindAttr(kind)})


def _ternary(tag: int, name: str) -> Layout:
    return Layout(tag, program.ApplyOp, (_EXPR, _EXPR, _EXPR), {"operator": OperatorAttr(name)})


# fmt: off
STATEMENTS = (
    _statement(0, "let", program.LetOp, _VARIABLE, _EXPR),
    _statement(1, "assign", program.AssignOp, _VARIABLE, _EXPR),
    _statement(2, "store", program.StoreOp, _BUFFER, _EXPR, _EXPR, **_UNORDERED),
    _statement(3, "if", program.IfOp, _EXPR, _BODY, _BODY),
    _statement(4, "loop", program.ForOp, _VARIABLE, _EXPR, _EXPR, _BODY),
    _statement(5, "return", program.ReturnOp),
    _statement(6, "block", program.BlockOp, _BODY),
    _statement(7, "barrier", program.BarrierOp, _ORDERING),
    _statement(8, "indirect_dispatch", program.IndirectDispatchOp, _BUFFER, _number("offset", U64)),
    _statement(9, "async_load", program.AsyncLoadOp, *_COPY),
    _statement(10, "async_wait", program.AsyncWaitOp, _TAG),
    _statement(11, "region", program.RegionOp,
               _text("generator"), Property("source", TextAttr, optional(STR)), _BODY),
    _statement(12, "async_store", program.AsyncStoreOp, *_COPY),
    _statement(13, "trap", program.TrapOp, _EXPR, _TAG),
    _statement(14, "resume", program.ResumeOp, _TAG),
    _collective(15, Collective.ALL_REDUCE, _SOURCE, _COMBINING),
    _collective(16, Collective.ALL_GATHER, _SOURCE, _DESTINATION),
    _collective(17, Collective.REDUCE_SCATTER, _SOURCE, _DESTINATION, _COMBINING),
    _collective(18, Collective.BROADCAST, _SOURCE, _number("root")),
    Layout(OPAQUE_TAG, program.OpaqueStatementOp, _OPAQUE),
)

EXPRESSIONS = (
    _literal(0, "u32", U32),
    _literal(1, "i32", U32),
    _literal(2, "bool", FLAG.converted(int, bool)),
    Layout(3, program.VarOp, (_VARIABLE,)),
    Layout(4, program.LoadOp, (_BUFFER, _EXPR), _UNORDERED),
    Layout(5, program.LengthOp, (_BUFFER,)),
    _id(6, IdKind.GLOBAL),
    _id(7, IdKind.WORKGROUP),
    _id(8, IdKind.LOCAL),
    Layout(9, program.ApplyOp, (_BINARY_OPERATOR, _EXPR, _EXPR), arity=2),
    Layout(10, program.ApplyOp, (_UNARY_OPERATOR, _EXPR), arity=1),
    Layout(11, program.CallOp, (_text("callee"), Child.EXPRESSIONS)),
    _ternary(12, "select"),
    Layout(13, program.CastOp, (Property("target", DataTypeAttr, DATA_TYPE), _EXPR)),
    Layout(14, program.AtomicOp,
           (_ATOMIC_OPERATOR, _ORDERING, _BUFFER, _EXPR, Child.OPTIONAL_EXPRESSION, _EXPR)),
    _literal(15, "f32", U32.converted(int, lambda bits: F32.canonical(bits, flush=True))),
    _ternary(16, "fma"),
    Layout(17, program.ReduceOp, (_reduction(Reduction), _EXPR)),
    Layout(18, program.ShuffleOp, (_EXPR, _EXPR)),
    Layout(19, program.BallotOp, (_EXPR,)),
    Layout(20, program.SubgroupIdOp),
    Layout(21, program.SubgroupSizeOp),
    Layout(22, program.BufferRefOp, (_BUFFER,)),
    Layout(OPAQUE_TAG, program.OpaqueExpressionOp, _OPAQUE),
)
# fmt: on

SUBGROUP_ADD = Layout(17, program.ReduceOp, (_EXPR,), {"reduction": ReductionAttr(Reduction.ADD)})
"""What tag 17 means in Rust vyre 0.6.1, which also calls its format version 4."""
