"""The ops of `vyre.kernel` that touch buffers.

Out of bounds, a load gives zero, a store is dropped, and an atomic gives zero and writes nothing.
A false mask does the same. `in_bounds` promises that the index is in range whenever the mask
holds, so that no check is emitted. Any NaN is stored as the canonical one, and an f32 is flushed
as it is loaded, unless its function keeps subnormals.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence, Set
from enum import auto
from typing import TYPE_CHECKING, Any, Self, TypeVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Attribute, Operation, SpacedOpaqueSyntaxAttribute, SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.str_enum import StrEnum

from vyre.dialects.attributes import PLAIN, Order, OrderAttr, flag
from vyre.dialects.base import VyreOp
from vyre.dialects.kernel.traits import (
    ALL_MEMORY,
    INTERLEAVING,
    READ,
    WRITE,
    Divergent,
    HasCanonicalizer,
    write_to,
)
from vyre.dialects.kernel.types import BufferType, Layout, Space, layout_of
from vyre.dialects.operators import Term
from vyre.dialects.scalars import BOOL, U32
from vyre.dialects.syntax import parse_operand, parse_operands, parse_scalar, print_operands


class AccessEffect(MemoryEffect):
    """The effects of an access: on its buffer, and those that its order adds."""

    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        assert isinstance(op, AccessOp)
        kinds = [READ] * bool(op.results) + [WRITE] * op.writes
        effects = {EffectInstance(kind, op.buffer) for kind in kinds}
        order = op.order.data if isinstance(op, OrderedOp) else Order.RELAXED
        if order is not Order.PLAIN:
            effects.add(write_to(INTERLEAVING))
        if order in (Order.ACQUIRE, Order.RELEASE):
            effects |= ALL_MEMORY
        return effects


class WholeBufferOp(VyreOp, ABC):
    """An op whose one operand is a buffer."""

    buffer = operand_def(BufferType)

    def __init__(self, buffer: SSAValue) -> None:
        self._build([buffer])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = cls(parse_operand(parser))
        op.attributes = parser.parse_optional_attr_dict()
        return op

    def print(self, printer: Printer) -> None:
        print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)


@irdl_op_definition
class LengthOp(WholeBufferOp):
    """The number of whole elements in a buffer: `%n = vyre.kernel.length %a`."""

    name = "vyre.kernel.length"
    result = result_def(U32.type)
    traits = traits_def(Pure())

    def __init__(self, buffer: SSAValue) -> None:
        self._build([buffer], [U32.type])


class AccessOp(VyreOp, ABC):
    """An access to `buffer[index]`. Its syntax is `keywords %b[%i], values if %mask : type`."""

    if TYPE_CHECKING:  # IRDL puts a base class's operands last, so each op declares these itself
        buffer: SSAValue
        index: SSAValue

        @property
        def mask(self) -> SSAValue | None: ...

    in_bounds = opt_prop_def(UnitAttr)
    traits = traits_def(AccessEffect(), HasCanonicalizer())

    @property
    def layout(self) -> Layout:
        buffer, *_ = self.operands
        return layout_of(buffer)

    @property
    def writes(self) -> bool:
        return True

    @property
    def is_atomic(self) -> bool:
        return True

    @property
    def data(self) -> Sequence[SSAValue]:
        """The operands after the index, without the mask."""
        operands = [*self.operands]
        return operands[2:] if self.mask is None else operands[2:-1]

    def verify_(self) -> None:
        element, space, _ = self.layout
        if self.writes and space is Space.READ:
            raise VerifyException("the buffer is read-only")
        if self.is_atomic and space is Space.PRIVATE:
            raise VerifyException("no other thread sees private memory, so it has no atomics")
        if self.is_atomic and not (element.scalar.is_integer and element.bits >= 32):
            raise VerifyException(f"atomics need 32-bit or 64-bit integers, not {element.type}")
        for value in (*self.data, *self.results):
            if value.type != element.scalar.type:
                raise VerifyException(f"the buffer needs {element.scalar.type}, not {value.type}")

    @classmethod
    def _parse_keywords(cls, parser: Parser) -> dict[str, Attribute]:
        return {}

    def _keywords(self) -> list[str]:
        return []

    @classmethod
    def _result_count(cls, parser: Parser) -> int:
        return len(cls.get_irdl_definition().results)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = cls._parse_keywords(parser)
        if parser.parse_optional_keyword("in_bounds"):
            properties["in_bounds"] = UnitAttr()
        operands = [parse_operand(parser)]
        with parser.in_square_brackets():
            operands.append(parse_operand(parser))
        if parser.parse_optional_punctuation(","):
            operands += parse_operands(parser)
        if parser.parse_optional_keyword("if"):
            operands.append(parser.parse_operand(BOOL.type))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        count = cls._result_count(parser)
        start, scalar = parser.pos, parse_scalar(parser)
        if isinstance(type := operands[0].type, BufferType) and type.data.element.scalar != scalar:
            parser.raise_error(f"the buffer needs {type.data.element.scalar.type}", start)
        return cls.create(
            operands=operands,
            result_types=[scalar.type] * count,
            properties=properties,
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        keywords = self._keywords() + ["in_bounds"] * (self.in_bounds is not None)
        printer.print_string("".join(f" {keyword}" for keyword in keywords))
        print_operands(printer, [self.buffer])
        with printer.in_square_brackets():
            printer.print_operand(self.index)
        if data := self.data:
            printer.print_string(",")
            print_operands(printer, data)
        if (mask := self.mask) is not None:
            printer.print_string(" if")
            print_operands(printer, [mask])
        printer.print_op_attributes(self.attributes)
        width = f"{len(self.results)} x " if len(self.results) > 1 else ""
        printer.print_string(f" : {width}{self.layout.element.scalar.type}")


class OrderedOp(AccessOp, ABC):
    """A load or a store, which is plain unless it names another order."""

    order = prop_def(OrderAttr, default_value=PLAIN)

    def _build_access(
        self, operands: Sequence[Any], results: int, order: Order, in_bounds: bool
    ) -> None:
        types = [layout_of(operands[0]).element.scalar.type] * results
        self._build(operands, types, {"order": OrderAttr(order), "in_bounds": flag(in_bounds)})

    @property
    def writes(self) -> bool:
        return not self.results

    @property
    def is_atomic(self) -> bool:
        return self.order.data not in (Order.PLAIN, Order.STALE_OK)

    def verify_(self) -> None:
        super().verify_()
        if self.order.data is (Order.ACQUIRE if self.writes else Order.RELEASE):
            raise VerifyException("only a load acquires, and only a store releases")
        if self.order.data is not Order.PLAIN and self.layout.space is Space.PRIVATE:
            raise VerifyException("an access to private memory is plain")

    @classmethod
    def _parse_keywords(cls, parser: Parser) -> dict[str, Attribute]:
        return {"order": OrderAttr(Order(parser.parse_optional_keyword_in(list(Order)) or "plain"))}

    def _keywords(self) -> list[str]:
        return [] if self.order.data is Order.PLAIN else [self.order.data]


@irdl_op_definition
class LoadOp(OrderedOp):
    """Read an element: `%x = vyre.kernel.load %a[%i] : ui32`."""

    name = "vyre.kernel.load"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    mask = opt_operand_def(BOOL.type)
    result = result_def()

    def __init__(
        self,
        buffer: SSAValue,
        index: SSAValue,
        mask: SSAValue | None = None,
        *,
        order: Order = Order.PLAIN,
        in_bounds: bool = False,
    ) -> None:
        self._build_access([buffer, index, mask], 1, order, in_bounds)


@irdl_op_definition
class StoreOp(OrderedOp):
    """Write an element: `vyre.kernel.store %a[%i], %x if %mask : ui32`."""

    name = "vyre.kernel.store"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    value = operand_def()
    mask = opt_operand_def(BOOL.type)

    def __init__(
        self,
        buffer: SSAValue,
        index: SSAValue,
        value: SSAValue,
        mask: SSAValue | None = None,
        *,
        order: Order = Order.PLAIN,
        in_bounds: bool = False,
    ) -> None:
        self._build_access([buffer, index, value, mask], 0, order, in_bounds)


class VectorOp(OrderedOp, ABC):
    """Two or four accesses to consecutive elements, from an index that is a multiple of that."""

    @property
    def mask(self) -> None:
        return None

    @property
    def width(self) -> int:
        return len(self.results) or len(self.operands) - 2

    def verify_(self) -> None:
        super().verify_()
        bits = self.layout.element.bits
        if self.width not in (2, 4) or not 32 <= bits <= 128 // self.width:
            raise VerifyException("a vector is two or four 32-bit elements, or two of 64 bits")
        if self.is_atomic or self.operands[-1].type == BOOL.type:
            raise VerifyException("a vector access is neither atomic nor masked")


@irdl_op_definition
class LoadVectorOp(VectorOp):
    """Read consecutive elements: `%x, %y = vyre.kernel.load_vector %a[%i] : 2 x ui32`."""

    name = "vyre.kernel.load_vector"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    values = var_result_def()

    def __init__(
        self,
        buffer: SSAValue,
        index: SSAValue,
        width: int,
        *,
        order: Order = Order.PLAIN,
        in_bounds: bool = False,
    ) -> None:
        self._build_access([buffer, index], width, order, in_bounds)

    @classmethod
    def _result_count(cls, parser: Parser) -> int:
        start, width = parser.pos, parser.parse_integer(False, False)
        if width not in (2, 4):
            parser.raise_error("a vector has two or four elements", start)
        parser.parse_keyword("x")
        return width


@irdl_op_definition
class StoreVectorOp(VectorOp):
    """Write consecutive elements: `vyre.kernel.store_vector %a[%i], %x, %y : ui32`."""

    name = "vyre.kernel.store_vector"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    values = var_operand_def()

    def __init__(
        self,
        buffer: SSAValue,
        index: SSAValue,
        values: Sequence[SSAValue],
        *,
        order: Order = Order.PLAIN,
        in_bounds: bool = False,
    ) -> None:
        self._build_access([buffer, index, *values], 0, order, in_bounds)


TermT = TypeVar("TermT", bound=Term)
_OWN_OLD_VALUE = Divergent("each lane gets its own old value")


class Update(StrEnum):
    """What an atomic does to the old value."""

    ADD = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    MIN = auto()
    MAX = auto()
    NAND = auto()
    EXCHANGE = auto()
    ADD_FLOAT = auto()
    """Adds the floats of which the integers are the bits."""

    def applied(self, old: TermT, value: TermT) -> TermT:
        """The element after this update."""
        if self is Update.NAND:
            return ~(old & value)
        if self is Update.ADD_FLOAT:
            return (old.apply("from_bits") + value.apply("from_bits")).apply("bits")
        return value if self is Update.EXCHANGE else old.apply(self, value)


@irdl_attr_definition
class UpdateAttr(EnumAttribute[Update], SpacedOpaqueSyntaxAttribute):
    name = "vyre.kernel.update"


@irdl_op_definition
class AtomicOp(AccessOp):
    """A relaxed update: `%old = vyre.kernel.atomic add %a[%i], %x : ui32`."""

    name = "vyre.kernel.atomic"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    update = prop_def(UpdateAttr)
    value = operand_def()
    mask = opt_operand_def(BOOL.type)
    result = result_def()
    traits = traits_def(_OWN_OLD_VALUE)

    def __init__(
        self,
        update: Update,
        buffer: SSAValue,
        index: SSAValue,
        value: SSAValue,
        mask: SSAValue | None = None,
        *,
        in_bounds: bool = False,
    ) -> None:
        properties = {"update": UpdateAttr(update), "in_bounds": flag(in_bounds)}
        self._build([buffer, index, value, mask], [value.type], properties)

    @classmethod
    def _parse_keywords(cls, parser: Parser) -> dict[str, Attribute]:
        return {"update": UpdateAttr(parser.parse_str_enum(Update))}

    def _keywords(self) -> list[str]:
        return [self.update.data]

    def verify_(self) -> None:
        super().verify_()
        if self.update.data is Update.ADD_FLOAT and self.layout.element.scalar.is_signed:
            raise VerifyException("the bits of a float are an unsigned integer")


@irdl_op_definition
class CompareExchangeOp(AccessOp):
    """Store `value` if the element is `expected`, and give the old value. Relaxed and strong."""

    name = "vyre.kernel.compare_exchange"
    buffer = operand_def(BufferType)
    index = operand_def(U32.type)
    expected = operand_def()
    value = operand_def()
    mask = opt_operand_def(BOOL.type)
    result = result_def()
    traits = traits_def(_OWN_OLD_VALUE)

    def __init__(
        self,
        buffer: SSAValue,
        index: SSAValue,
        expected: SSAValue,
        value: SSAValue,
        mask: SSAValue | None = None,
        *,
        in_bounds: bool = False,
    ) -> None:
        operands = [buffer, index, expected, value, mask]
        self._build(operands, [value.type], {"in_bounds": flag(in_bounds)})
