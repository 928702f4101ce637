"""The ops of `vyre.tile` that move tiles: to and from arrays, and through workgroup memory.

Programs use only `load` and `store`. The lowering adds the others. A tile's accesses to an array
come in program order with all the other accesses of its workgroup.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence, Set
from typing import ClassVar, NamedTuple, cast

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import EffectInstance, MemoryEffect, MemoryWriteEffect

from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr, TextAttr
from vyre.dialects.kernel.traits import READ, WRITE
from vyre.dialects.scalars import U32
from vyre.dialects.syntax import parse_operand, parse_operands
from vyre.dialects.tile.layouts import Swizzled
from vyre.dialects.tile.types import Tile, tile_of
from vyre.dialects.tile.values import SCALAR, TileOp, ValueOp

_BOX = r"buffer u32( [ui]\d\d)+( u32)+"


class Box(NamedTuple):
    """A place in an array. `axes` has a letter for each of the array's axes.

    The tile's rows run along `r` and its columns along `c`. On a `-` it stays at its origin.
    """

    buffer: SSAValue
    origin: Sequence[SSAValue]
    geometry: kernel.Geometry
    axes: str

    @property
    def operands(self) -> list[SSAValue]:
        offset, extents, strides = self.geometry
        return [self.buffer, offset, *self.origin, *extents, *strides]

    def array_axis(self, axis: int) -> int | None:
        """The array's axis that one of the tile's runs along."""
        return self.axes.index("rc"[axis]) if "rc"[axis] in self.axes else None


class _BoxEffect(MemoryEffect):
    @classmethod
    def get_effects(cls, op: Operation) -> Set[EffectInstance]:
        return {EffectInstance(WRITE if type(op) is StoreOp else READ, op.operands[0])}


class BoxOp(TileOp, ABC):
    """An access to a box of an array: `%a[%i, %j] in [%n, %m] by [%s, %t] from %offset, …`.

    The origin is exact, and may be negative. `in_bounds` promises that the array is in its buffer.
    """

    OTHERS: ClassVar[int] = 1
    """How many operands follow the box."""
    axes = prop_def(TextAttr)
    in_bounds = opt_prop_def(UnitAttr)
    traits = traits_def(_BoxEffect())

    @property
    def box(self) -> Box:
        buffer, offset, *rest = self.operands[: -self.OTHERS]
        origin, extents, strides = (rest[k * len(rest) // 3 :][: len(rest) // 3] for k in range(3))
        return Box(buffer, origin, kernel.Geometry(offset, extents, strides), self.axes.data)

    @property
    def moved(self) -> Tile:
        """The tile that is loaded or stored."""
        return self.tile if self.results else tile_of(self.operands[-self.OTHERS])

    def check(self) -> None:
        axes, (shape, element, _) = self.axes.data, self.moved
        self.require(len(self.operands) == 2 + 3 * len(axes) + self.OTHERS, "`axes` names each")
        self.require(axes.replace("-", "") in ("c", "rc", "cr"), "`axes` has one c, and any r")
        self.require("r" in axes or shape[0] == 1, "a tile of several rows needs an axis `r`")
        _, extents, strides = self.box.geometry
        is_u32 = all(x.type == U32.type for x in (*extents, *strides))
        self.require(is_u32, "extents and strides are ui32")
        held, space, _ = kernel.layout_of(self.operands[0])
        self.require(held is element.unit and element.bits > 1, f"the buffer holds {held}")
        self.require(space is not kernel.Space.PRIVATE, "a thread's own memory holds no tile")

    @classmethod
    def parse_inputs(cls, parser: Parser) -> list[SSAValue]:
        start, buffer, lists = parser.pos, parse_operand(parser), []
        for keyword in ("in", "by", "from"):
            with parser.in_square_brackets():
                lists.append(parse_operands(parser))
            parser.parse_keyword(keyword)
        origin, extents, strides = lists
        if not len(origin) == len(extents) == len(strides):
            parser.raise_error("expected an origin, an extent and a stride for each axis", start)
        offset, *others = parse_operands(parser) or [parse_operand(parser)]
        return [buffer, offset, *origin, *extents, *strides, *others]

    def print_inputs(self, printer: Printer) -> None:
        buffer, origin, (offset, extents, strides), _ = self.box
        printer.print_operand(buffer)
        for values, keyword in ((origin, " in "), (extents, " by "), (strides, " from ")):
            with printer.in_square_brackets():
                printer.print_list(values, printer.print_operand)
            printer.print_string(keyword)
        printer.print_list([offset, *self.operands[-self.OTHERS :]], printer.print_operand)


@irdl_op_definition
class LoadOp(BoxOp):
    """A box of an array. What lies outside the array is the last operand.

    `vyre.tile.load(%a[%i, %j] in [%n, %m] by [%s, %t] from %o, %fill) axes = "rc" : …`
    """

    name = "vyre.tile.load"
    SIGNATURE: ClassVar[str] = f"{_BOX} {SCALAR} -> tile"

    def check(self) -> None:
        super().check()
        scalar = self.tile.scalar
        self.require(self.operands[-1].type == scalar.type, f"the fill is {scalar.type}")


@irdl_op_definition
class StoreOp(BoxOp):
    """Write a tile to a box of an array, and drop what lies outside it.

    `vyre.tile.store(%a[%i, %j] in [%n, %m] by [%s, %t] from %o, %tile) axes = "rc"`

    With `in_flight` it only starts to write a staged tile, and `vyre.tile.await_stores` waits.
    """

    name = "vyre.tile.store"
    SIGNATURE: ClassVar[str] = f"{_BOX} tile ->"
    in_flight = opt_prop_def(UnitAttr)

    def check(self) -> None:
        super().check()
        is_staged = type(self.operands[-1].owner) is StageOp
        self.require(is_staged or not self.in_flight, "only a staged tile can be in flight")
        is_writable = kernel.layout_of(self.operands[0]).space is not kernel.Space.READ
        self.require(is_writable, "the buffer is read-only")


@irdl_op_definition
class ConvertOp(ValueOp):
    """The same tile in another layout of registers: `vyre.tile.convert(%t) : …`."""

    name = "vyre.tile.convert"
    SIGNATURE: ClassVar[str] = "tile -> tile"

    def check(self) -> None:
        self.require(self.tile[:2] == tile_of(self.operands[0])[:2], "only the layout changes")


@irdl_op_definition
class StageOp(ValueOp):
    """Write a tile from registers to workgroup memory: `vyre.tile.stage(%t) : …`.

    If the result is shorter on an axis, it is the part that starts at the second operand.
    """

    name = "vyre.tile.stage"
    SIGNATURE: ClassVar[str] = "tile( u32)? -> tile"

    def check(self) -> None:
        whole = tile_of(self.operands[0])
        cuts = [n - k for n, k in zip(whole.shape, self.tile.shape, strict=True) if n != k]
        is_part = len(cuts) == len(self.operands) - 1 and min(cuts, default=0) >= 0
        self.require(is_part and whole.element is self.tile.element, "it gives the tile, or a part")


class RingOp(TileOp, ABC):
    """A step of the protocol of asynchronous copies, which no other op may cross."""

    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class AllocOp(RingOp):
    """A ring of tiles in workgroup memory: `vyre.tile.alloc() slots = 4 by = "tensor" : …`.

    `by` says how they are filled: by `tensor` copies, or by each `thread`'s asynchronous ones.
    """

    name = "vyre.tile.alloc"
    SIGNATURE: ClassVar[str] = "-> tile"
    slots = prop_def(NaturalAttr)
    by = prop_def(TextAttr)

    def check(self) -> None:
        self.require(self.by.data in ("tensor", "thread"), "it is filled by tensor or by thread")
        self.require(isinstance(self.tile.layout, Swizzled), "its tiles are swizzled")
        self.require(self.slots.data, "it has at least one slot")


@irdl_op_definition
class CopyOp(BoxOp):
    """If a condition holds, start to load a box into a slot of a ring, with zeros outside.

    `vyre.tile.copy(%a[%i, %j] in [%n, %m] by [%s, %t] from %o, %ring, %slot, %if) axes = "rc"`
    """

    name = "vyre.tile.copy"
    SIGNATURE: ClassVar[str] = f"{_BOX} tile u32 bool ->"
    OTHERS: ClassVar[int] = 3
    traits = traits_def(MemoryWriteEffect())

    @property
    def ring(self) -> AllocOp:
        return cast(AllocOp, self.operands[-3].owner)

    def check(self) -> None:
        super().check()
        self.require(type(self.operands[-3].owner) is AllocOp, "it fills a `vyre.tile.alloc`")


@irdl_op_definition
class AwaitOp(RingOp):
    """The tile in a slot, once it has arrived: `vyre.tile.await(%ring, %slot, %lap) later = 2 : …`.

    `%lap` is the parity of the number of times that the slot was filled before. `later` copies
    have been started since this one, and need not have arrived.
    """

    name = "vyre.tile.await"
    SIGNATURE: ClassVar[str] = "tile u32 u32 -> tile"
    later = prop_def(NaturalAttr)

    @property
    def ring(self) -> AllocOp:
        return cast(AllocOp, self.operands[0].owner)

    def check(self) -> None:
        ring = self.operands[0]
        is_ring = type(ring.owner) is AllocOp and ring.type == self.result.type
        self.require(is_ring, "it gives a tile of a `vyre.tile.alloc`")


@irdl_op_definition
class AwaitStoresOp(RingOp):
    """Wait for the stores in flight: `vyre.tile.await_stores()`."""

    name = "vyre.tile.await_stores"
    SIGNATURE: ClassVar[str] = "->"


@irdl_op_definition
class FreeOp(RingOp):
    """The end of a ring: `vyre.tile.free(%ring)`."""

    name = "vyre.tile.free"
    SIGNATURE: ClassVar[str] = "tile ->"

    @property
    def ring(self) -> AllocOp:
        return cast(AllocOp, self.operands[0].owner)

    def check(self) -> None:
        self.require(type(self.operands[0].owner) is AllocOp, "it ends a `vyre.tile.alloc`")


@irdl_op_definition
class DrainOp(RingOp):
    """Wait for all but the `later` newest products in flight, and give the total of one.

    `vyre.tile.drain(%total) later = 0 : …`, or with no total `vyre.tile.drain() later = 1`
    """

    name = "vyre.tile.drain"
    SIGNATURE: ClassVar[str] = "->|tile -> tile"
    later = prop_def(NaturalAttr)

    def check(self) -> None:
        self.require(self.operand_types == self.result_types, "it gives what it takes")
