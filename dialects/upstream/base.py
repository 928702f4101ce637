"""Extending xDSL's dialects, and the pieces of syntax that several of them share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import islice
from typing import Any, ClassVar, TypeVar

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    TensorType,
    VectorType,
    i64,
)
from xdsl.ir import (
    Attribute,
    Block,
    Data,
    Dialect,
    Operation,
    Region,
    SpacedOpaqueSyntaxAttribute,
    SSAValue,
)
from xdsl.irdl import IRDLOperation, irdl_attr_definition, irdl_op_definition, traits_def
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from vyre.dialects.upstream import inherent

T = TypeVar("T")
OpT = TypeVar("OpT", bound=Operation)
INDEX = IndexType()


def extended(
    dialect: Dialect, ops: Iterable[type[Operation]], attributes: Iterable[type[Attribute]] = ()
) -> Dialect:
    """One of xDSL's dialects, with these definitions added, or in place of those of their names."""
    return Dialect(
        dialect.name,
        list({op.name: op for op in (*dialect.operations, *ops)}.values()),
        list({each.name: each for each in (*dialect.attributes, *attributes)}.values()),
        dialect._interfaces,
    )


def amended(
    base: type[IRDLOperation],
    parse: Callable[[Any, Parser], Operation] | None = None,
    *,
    wrong_for: Callable[[Any], object] = lambda op: False,
    verify: Callable[[Any], None] = lambda op: None,
) -> type[Operation]:
    """A stand-in for one of xDSL's op classes, which reads the op with `parse`.

    The ops that it makes are still of xDSL's class, so xDSL's passes know them. An op for which
    `wrong_for` holds gets a class of its own instead, with `verify` and only the generic syntax.
    """
    members = {"name": base.name, "traits": traits_def(), "verify_": verify}
    corrected = type(base.__name__, (Operation,), members)

    def checked(op: Operation) -> Operation:
        if wrong_for(op):
            op.__class__ = corrected
        return op

    read = parse or (lambda cls, parser: cls.parse(parser))
    reader = {
        "name": base.name,
        "get_irdl_definition": base.get_irdl_definition,
        "create": staticmethod(lambda **parts: checked(base.create(**parts))),
        "parse": staticmethod(lambda parser: checked(read(base, parser))),
    }
    return type(base.__name__, (IRDLOperation,), reader)


def with_format(base: type[IRDLOperation], assembly_format: str) -> type[Operation]:
    """One of xDSL's ops, read with the custom syntax that it lacks."""
    program = cache(lambda: FormatProgram.from_str(assembly_format, base.get_irdl_definition()))
    return amended(base, lambda cls, parser: program().parse(parser, cls))


def named(base: type[IRDLOperation], names: Iterable[str]) -> list[type[Operation]]:
    """Ops that differ from each other only in their names."""

    def define(name: str) -> type[Operation]:
        title = name.partition(".")[2].title().replace("_", "").replace(".", "")
        return irdl_op_definition(type(f"{title}Op", (base,), {"name": name}))

    return [define(name) for name in names]


class _KeywordAttr(Data[str]):
    KEYWORDS: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        is_opaque = issubclass(cls, SpacedOpaqueSyntaxAttribute)
        with nullcontext() if is_opaque else parser.in_angle_brackets():
            expected = f"expected one of {', '.join(cls.KEYWORDS)}"
            return parser.expect(lambda: parser.parse_optional_keyword_in(cls.KEYWORDS), expected)

    def print_parameter(self, printer: Printer) -> None:
        is_opaque = isinstance(self, SpacedOpaqueSyntaxAttribute)
        printer.print_string(self.data if is_opaque else f"<{self.data}>")


def enumeration(name: str, keywords: Iterable[str], *, opaque: bool = False) -> type[Data[str]]:
    """An attribute that is one of some words: `#gpu.address_space<private>`, or `#gpu<dim x>`."""
    bases = (_KeywordAttr, SpacedOpaqueSyntaxAttribute) if opaque else (_KeywordAttr,)
    return irdl_attr_definition(type(name, bases, {"name": name, "KEYWORDS": tuple(keywords)}))


def element_of(type: Attribute) -> Attribute:
    """The element of a vector or a tensor, or else the type itself."""
    return type.element_type if isinstance(type, VectorType | TensorType) else type


def with_element(type: Attribute, element: Attribute) -> Attribute:
    """The type of this shape, with other elements."""
    if isinstance(type, VectorType):
        return VectorType(element, type.shape, type.scalable_dims)
    return TensorType(element, type.shape) if isinstance(type, TensorType) else element


def mixed(static: Attribute | None, dynamic: Iterable[T]) -> list[int | T]:
    """A list that MLIR holds in two parts: an array of numbers, and values for its gaps."""
    assert isinstance(static, DenseArrayBase)
    values = iter(dynamic)
    return [next(values) if n == DYNAMIC_INDEX else int(n) for n in static.get_values()]


def segments(op: Operation) -> list[Sequence[SSAValue]]:
    """An op's operands, in the groups that its `operandSegmentSizes` gives."""
    sizes: Any = inherent(op, "operandSegmentSizes")
    operands = iter(op.operands)
    return [list(islice(operands, size)) for size in sizes.get_values()]


def split(items: Sequence[int | SSAValue]) -> tuple[DenseArrayBase[Any], list[SSAValue]]:
    """The inverse of `mixed`: the static array, and the dynamic values."""
    static = [item if isinstance(item, int) else DYNAMIC_INDEX for item in items]
    return DenseArrayBase.from_list(i64, static), [x for x in items if not isinstance(x, int)]


# Syntax.


def parse_value(parser: Parser) -> SSAValue:
    """An operand whose type is not written, and which is therefore defined already."""
    return parser.expect(parser._parse_optional_operand_without_type, "expected an operand")


def parse_parenthesized(parser: Parser, item: Callable[[], T]) -> list[T]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, item)


def parse_indices(parser: Parser) -> list[int | SSAValue]:
    """`(4, %n)`."""

    def item() -> int | SSAValue:
        number = parser.parse_optional_integer()
        return parser.parse_operand(INDEX) if number is None else number

    return parse_parenthesized(parser, item)


def parse_typed_values(parser: Parser) -> list[SSAValue]:
    """`%a, %b : f32, i32`."""
    start, none = parser.pos, parser.Delimiter.NONE
    operands = parser.parse_comma_separated_list(none, parser.parse_unresolved_operand)
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(none, parser.parse_type)
    return list(parser.resolve_operands(operands, types, start))


def parse_results(parser: Parser) -> list[Attribute]:
    """`-> f32`, `-> (f32, i32)`, or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return []
    types = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    if types is None:
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return [*types]


def parse_counters(parser: Parser) -> list[Parser.Argument]:
    """`(%i, %j)`."""
    return parse_parenthesized(
        parser, lambda: parser.parse_argument(expect_type=False).resolve(INDEX)
    )


def parse_bindings(parser: Parser) -> tuple[list[Parser.Argument], list[SSAValue]]:
    """`(%x = %a, %y = %b)`: a region's arguments, and their first values."""

    def binding() -> tuple[Parser.Argument, SSAValue]:
        argument = parser.parse_argument(expect_type=False)
        parser.parse_punctuation("=")
        value = parse_value(parser)
        return argument.resolve(value.type), value

    pairs = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, binding) or []
    return [argument for argument, _ in pairs], [value for _, value in pairs]


def parse_body(
    parser: Parser,
    terminator: Callable[[], Operation],
    arguments: Sequence[Parser.Argument] | None = None,
) -> Region:
    """A region whose terminator may be left out."""
    region, end = parser.parse_region(arguments), terminator()
    if not region.blocks:
        region.add_block(Block())
    last = region.blocks[-1].last_op
    if len(region.blocks) == 1 and (last is None or last.name != end.name):
        region.block.add_op(end)
    return region


def with_attributes(op: OpT, parser: Parser) -> OpT:
    """The op, with the attribute dictionary that follows, if one does."""
    op.attributes.update(parser.parse_optional_attr_dict())
    return op
