"""The ops of `vyre.tile` that compute. Every thread of a workgroup runs each, on equal operands.

A tile always has two axes here; one of a single axis is a row.
"""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, region_def, traits_def
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoMemoryEffect, Pure

from vyre.dialects import kernel
from vyre.dialects.attributes import NaturalAttr, Scope, TextAttr
from vyre.dialects.scalars import F32, I32, NUMBERS, TYPES
from vyre.dialects.tile.base import CallLikeOp
from vyre.dialects.tile.layouts import along
from vyre.dialects.tile.types import Tile, is_tile, tile_of

SCALAR = r"(bool|[uif]\d\d)"
SUMS = {TYPES["f16"]: F32, TYPES["bf16"]: F32, TYPES["f32"]: F32, TYPES["i8"]: I32}
"""The types that `dot` multiplies, and what it sums each in."""


class TileOp(CallLikeOp, ABC):
    """An op that a workgroup runs together."""

    traits = traits_def(kernel.Convergent(), kernel.Uniform(Scope.WORKGROUP))

    @property
    def tile(self) -> Tile:
        """What the type of its result says."""
        return tile_of(self.result)


class ValueOp(TileOp, ABC):
    """A tile op that only gives a result."""

    traits = traits_def(NoMemoryEffect())


@irdl_op_definition
class FullOp(ValueOp):
    """A tile of one number: `vyre.tile.full(%x) : !vyre.tile.tile<8 x 8 x f32>`."""

    name = "vyre.tile.full"
    SIGNATURE: ClassVar[str] = f"{SCALAR} -> tile"

    def check(self) -> None:
        scalar = self.tile.scalar
        self.require(self.operands[0].type == scalar.type, f"an element is {scalar.type}")


@irdl_op_definition
class ArangeOp(ValueOp):
    """Each element's column: `vyre.tile.arange() : !vyre.tile.tile<1 x 64 x i32>`."""

    name = "vyre.tile.arange"
    SIGNATURE: ClassVar[str] = "-> tile"

    def check(self) -> None:
        self.require(self.tile.element is I32, "it gives i32")


@irdl_op_definition
class YieldOp(CallLikeOp):
    """The element that a `map` gives: `vyre.tile.yield(%x)`."""

    name = "vyre.tile.yield"
    SIGNATURE: ClassVar[str] = f"{SCALAR} ->"
    traits = traits_def(IsTerminator(), Pure())


_IN_A_MAP = (kernel.OperatorOp, kernel.ConstantOp, kernel.IfOp, kernel.LoopLikeOp, kernel.JumpOp)


@irdl_op_definition
class MapOp(ValueOp):
    """Scalar code, run on each element. Tiles of one row or column, and numbers, are broadcast.

    `vyre.tile.map(%t, %n) : !vyre.tile.tile<8 x 8 x f32> { ^bb0(%x: f32, %y: f32): … }`
    """

    name = "vyre.tile.map"
    SIGNATURE: ClassVar[str] = f"((tile|{SCALAR}) )*-> tile"
    region = region_def("single_block")
    traits = traits_def(IsolatedFromAbove())

    @property
    def body(self) -> Block:
        return self.regions[0].block

    def check(self) -> None:
        types = [tile_of(x).scalar.type if is_tile(x) else x.type for x in self.operands]
        self.require(list(self.body.arg_types) == types, "its body takes an element of each")
        for shape in (tile_of(x).shape for x in self.operands if is_tile(x)):
            fits = all(n in (1, whole) for n, whole in zip(shape, self.tile.shape, strict=True))
            self.require(fits, f"{shape} does not broadcast to {self.tile.shape}")
        end, scalar = self.body.last_op, self.tile.scalar
        is_closed = type(end) is YieldOp and end.operand_types == (scalar.type,)
        self.require(is_closed, f"its body ends in a `vyre.tile.yield` of {scalar.type}")
        for op in self.body.walk():
            is_plain = isinstance(op, _IN_A_MAP) or not op.name.startswith("vyre.kernel.")
            self.require(is_plain, f"its body only computes, and cannot hold `{op.name}`")


@irdl_op_definition
class TransposeOp(ValueOp):
    """Swap rows and columns: `vyre.tile.transpose(%t) : !vyre.tile.tile<8 x 4 x f32>`."""

    name = "vyre.tile.transpose"
    SIGNATURE: ClassVar[str] = "tile -> tile"

    def check(self) -> None:
        turned = tile_of(self.operands[0]).T
        self.require(self.tile == turned, f"it gives {turned.typed()}")


@irdl_op_definition
class ReduceOp(ValueOp):
    """One axis combined by `add`, `min` or `max`, in any order. A NaN spreads, as in NumPy.

    `vyre.tile.reduce(%t) by = "add" axis = 1 : !vyre.tile.tile<8 x 1 x f32>`
    """

    name = "vyre.tile.reduce"
    SIGNATURE: ClassVar[str] = "tile -> tile"
    by = prop_def(TextAttr)
    axis = prop_def(NaturalAttr)

    def check(self) -> None:
        (shape, element, _), axis = tile_of(self.operands[0]), self.axis.data
        self.require(self.by.data in ("add", "min", "max"), "it reduces by add, min or max")
        self.require(axis < 2 and element in NUMBERS, "it reduces numbers, on axis 0 or 1")
        reduced = along(axis, 1, shape[1 - axis])
        self.require(self.tile[:2] == (reduced, element), f"it gives {reduced} of {element}")


@irdl_op_definition
class ItemOp(ValueOp):
    """The one element of a tile, in every thread: `vyre.tile.item(%t) : f32`."""

    name = "vyre.tile.item"
    SIGNATURE: ClassVar[str] = f"tile -> {SCALAR}"

    def check(self) -> None:
        tile = tile_of(self.operands[0])
        self.require(tile.size == 1, "it takes a tile of one element")
        self.require(self.result.type == tile.scalar.type, f"it gives {tile.scalar.type}")


@irdl_op_definition
class DotOp(ValueOp):
    """`total + a @ b`, summed in any order: `vyre.tile.dot(%a, %b, %total) : …`.

    `by` is the instruction that a pass has chosen: `fma`, `mma` or `wgmma`. With `in_flight` the
    product runs on, and only another such `dot`, or a `drain`, may take its result.
    """

    name = "vyre.tile.dot"
    SIGNATURE: ClassVar[str] = "tile tile tile -> tile"
    by = opt_prop_def(TextAttr)
    in_flight = opt_prop_def(UnitAttr)

    @property
    def instruction(self) -> str:
        return self.by.data if self.by else "fma"

    def check(self) -> None:
        a, b, total = map(tile_of, self.operands)
        self.require(self.tile == total, "its result has the type of its total")
        self.require(self.instruction in ("fma", "mma", "wgmma"), "it is by fma, mma or wgmma")
        is_product = a.shape[1] == b.shape[0] and total.shape == (a.shape[0], b.shape[1])
        self.require(is_product, f"{a.shape} by {b.shape} is not {total.shape}")
        is_typed = a.element is b.element and SUMS.get(a.element) is total.element
        self.require(is_typed, "it sums f16, bf16 or f32 in f32, and i8 in i32")
