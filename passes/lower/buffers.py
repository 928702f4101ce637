"""Buffers: the rules for their declarations, their launch interface, and their elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from vyre.dialects.attributes import Order
from vyre.dialects.interface import Argument, Role
from vyre.dialects.kernel import Builder, LoadOp, StoreOp, Value
from vyre.dialects.kernel.types import Layout, Space
from vyre.dialects.program import Access, BufferOp, Linearity, WireType
from vyre.dialects.scalars import BOOL, ELEMENTS, U8, U32, DataType, Element
from vyre.passes.lower.casts import apply
from vyre.passes.lower.error_codes import UNSUPPORTED, Fault
from vyre.passes.lower.types import Typed, data_type
from vyre.passes.words import bits_of, from_bits

_SPACES = {
    Access.READ_ONLY: Space.READ,
    Access.UNIFORM: Space.READ,
    Access.WORKGROUP: Space.WORKGROUP,
    Access.PRIVATE: Space.PRIVATE,
    Access.CONSTANT: Space.READ,
}
_NEVER_SUMMED = (Access.PRIVATE, Access.CONSTANT)
_PREDICATES: dict[str, Callable[..., bool]] = {
    "at_least": lambda count, least: count >= least,
    "at_most": lambda count, most: count <= most,
    "exactly": lambda count, wanted: count == wanted,
    "multiple_of": lambda count, factor: factor != 0 and count % factor == 0,
    "mod_equals": lambda count, modulus, rest: modulus != 0 and count % modulus == rest,
    "affine_range": lambda count, scale, offset, low, high: low <= count * scale + offset <= high,
    "and": lambda count, left, right: _holds(left, count) and _holds(right, count),
    "or": lambda count, left, right: _holds(left, count) or _holds(right, count),
    "not": lambda count, inner: not _holds(inner, count),
}
_USES: dict[Linearity, tuple[str, Callable[[int], bool]]] = {
    Linearity.LINEAR: ("exactly once", lambda uses: uses == 1),
    Linearity.AFFINE: ("at most once", lambda uses: uses <= 1),
    Linearity.RELEVANT: ("at least once", lambda uses: uses >= 1),
}


def _holds(predicate: WireType, count: int) -> bool:
    return _PREDICATES[predicate.name](count, *predicate.parameters)


def role_of(op: BufferOp) -> Role:
    """Whether the caller fills a storage buffer, and whether it comes back."""
    access = op.access.data
    live_out = access is Access.READ_WRITE and op.live_out is not None
    if op.is_output is not None or access is Access.WRITE_ONLY or live_out:
        return Role.OUTPUT
    return Role.INOUT if access is Access.READ_WRITE else Role.INPUT


@dataclass(eq=False)
class Buffer:
    """A declared buffer, and the buffer of the kernel that holds it.

    An element takes `units` of the kernel's elements. A buffer that async copies touch is held as
    bytes or as 32-bit integers, so that any of its bytes can be moved alone and unchanged. Floats
    that are summed atomically are held as their bits.
    """

    op: BufferOp
    name: str
    type: DataType
    unit: Element
    space: Space
    ssa: SSAValue = field(init=False)
    uses: int = 0
    is_written: bool = False

    @classmethod
    def declared(cls, op: BufferOp, *, copied: bool, summed: bool) -> Buffer:
        element = data_type(op.element.data)
        unit = element.unit
        if copied and (unit.bits in (16, 64) or unit.scalar.is_float):
            unit = U8 if unit.bits == 16 else U32
        elif summed and unit.scalar.is_float and op.access.data not in _NEVER_SUMMED:
            unit = ELEMENTS[f"u{unit.bits}"]
        space = _SPACES.get(op.access.data, Space.READ_WRITE)
        return cls(op, op.label.data, element, unit, space)

    @property
    def units(self) -> int:
        return max(self.type.stored_bits // self.unit.bits, 1)

    @property
    def layout(self) -> Layout:
        count = -(-self.op.count.data * (self.type.stored_bits or 8) // self.unit.bits)
        return Layout(self.unit, self.space, count)

    def argument(self, *, sizes_grid: bool) -> Argument:
        op = self.op
        byte_range = None if op.byte_range is None else op.byte_range.data
        dtype, bits = self.type.stored_dtype.name, self.type.stored_bits or 8
        fields = dtype, bits, op.count.data, byte_range, sizes_grid
        return Argument(self.name, role_of(op), *fields, is_bool=self.type.scalar is BOOL)

    def faults(self) -> Iterator[Fault]:
        """What is wrong with the declaration, once every use has been counted."""
        op, name, count = self.op, repr(self.name), self.op.count.data
        if not op.access.data.is_argument and not count:
            yield Fault("E-BUFFER", f"the {op.access.data} buffer {name} has no count")
        if op.contents is not None and (given := len(op.contents.data)) != self.layout.nbytes:
            message = f"{name} takes {self.layout.nbytes} bytes, and its contents are {given}"
            yield Fault("E-BUFFER", message, "give `count` elements, as little-endian bytes.")
        if self.layout.count >> 32:
            yield Fault("E-BUFFER", f"{name} takes 2^32 or more of {self.unit}")
        if op.is_output is not None and op.element.data.name in ("array", "tensor"):
            message = f"the output {name} cannot hold {self.type}"
            yield Fault("E-BUFFER", message, "give it an element of fixed size, such as u32.")
        if op.predicate is not None and not _holds(op.predicate.data, count):
            yield Fault("E-BUFFER", f"the count of {name}, {count}, is not {op.predicate.data}")
        if (rule := _USES.get(op.linearity.data)) and not rule[1](self.uses):
            message = f"{name} is to be used {rule[0]}, and is used {self.uses} times"
            yield Fault("E-LINEARITY", message)

    def length(self, b: Builder) -> Value:
        """The number of whole elements."""
        if not self.type.stored_bits:
            raise Fault(UNSUPPORTED, f"{self.name!r} holds {self.type}, which has no size")
        length = b.length(self.ssa)
        if self.type.stored_bits < 8:
            return length.apply("saturating_add", length)
        return length / self.units if self.units > 1 else length

    def load(self, b: Builder, index: SSAValue, order: Order = Order.PLAIN) -> Typed:
        natural, order = self.type.unit, self._needed(order)
        loads = [b.insert(LoadOp(self.ssa, *at, order=order)) for at in self._at(b, index)]
        words: list[SSAValue] = [load.result for load in loads]
        if self.unit is not natural:
            pieces = [b[word].to(natural.scalar.unsigned) for word in words]
            if natural.bits > self.unit.bits:
                pairs = zip(pieces[::2], pieces[1::2], strict=True)
                pieces = [low | high << self.unit.bits for low, high in pairs]
            words = [natural.narrow(from_bits(x, natural.scalar), apply).ssa for x in pieces]
        if self.type.scalar is BOOL:
            words = [b[words[0]].to(BOOL).ssa]
        return Typed(self.type, tuple(words))

    def store(
        self, b: Builder, index: SSAValue, words: Sequence[SSAValue], order: Order = Order.PLAIN
    ) -> None:
        order = self._needed(order)
        if self.unit is not self.type.unit:
            pieces = [bits_of(b[word]) for word in words]
            if self.type.unit.bits > self.unit.bits:
                pieces = [half for x in pieces for half in (x, x >> self.unit.bits)]
            words = [piece.to(self.unit.scalar).ssa for piece in pieces]
        for word, (position, mask) in zip(words, self._at(b, index), strict=True):
            b.insert(StoreOp(self.ssa, position, word, mask, order=order))

    def _needed(self, order: Order) -> Order:
        """No other thread sees private memory, so there every order is as good as plain."""
        return Order.PLAIN if self.space is Space.PRIVATE else order

    def _at(self, b: Builder, index: SSAValue) -> list[tuple[SSAValue, SSAValue | None]]:
        """The position and the mask of each unit of an element: all are in bounds, or none."""
        if (units := self.units) == 1:
            return [(index, None)]
        inside, first = b[index] < self.length(b), b[index] * units
        return [((first + k if k else first).ssa, inside.ssa) for k in range(units)]

    def word(self, b: Builder, index: Value) -> Value:
        """The four bytes from `4 * index` on, with zeros past the end."""
        if self.unit.bits == 32:
            return b.load(self.ssa, index).to(U32)
        return self.bytes_from(b, index.apply("saturating_mul", 4))

    def bytes_from(self, b: Builder, start: Value) -> Value:
        """Four bytes of a buffer of bytes, as a word, with zeros past the end."""
        indices = [start, *(start.apply("saturating_add", k) for k in (1, 2, 3))]
        parts = [b.load(self.ssa, index).to(U32) & 0xFF for index in indices]
        return parts[0] | parts[1] << 8 | parts[2] << 16 | parts[3] << 24
