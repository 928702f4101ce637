"""What the tile passes know of the device, and the edits that several of them make."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint

from vyre.common.errors import CompileError
from vyre.dialects import kernel, tile
from vyre.dialects.base import place_of
from vyre.dialects.kernel.storage import bytes_in
from vyre.dialects.scalars import DataType
from vyre.dialects.tile.layouts import shrunk
from vyre.dialects.tile.values import ValueOp
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase

_LEAST_KIB = {91: 99, 90: 227, 80: 99, 70: 64, -math.inf: 32}
"""Of workgroup memory, from each compute capability on."""
ARENA = "vyre.tile.bytes"
"""The attribute of a function whose tiles have been allocated: the workgroup memory they take."""


def _have_layouts(ops: Sequence[tile.TileOp]) -> bool:
    return all(tile.tile_of(x).layout for op in ops for x in op.results if tile.is_tile(x))


_HAS_RUN: dict[str, Callable[[kernel.FuncOp, Sequence[tile.TileOp]], bool]] = {
    "vyre-tile-plan": lambda function, _: function.interface.tiles,
    "vyre-tile-assign-layouts": lambda _, ops: _have_layouts(
        [op for op in ops if type(op) is not tile.StageOp]
    ),
    "vyre-tile-place": lambda _, ops: _have_layouts(ops),
    "vyre-tile-allocate": lambda function, _: ARENA in function.attributes,
}


@dataclass(frozen=True)
class TilePass(KernelPass, ABC):
    """A step of the lowering. All have the same options, which describe the device."""

    FOLLOWS: ClassVar[str] = ""
    """The pass that must have run before."""

    sm: int = 0
    """NVIDIA's compute capability: from 80 `mma.sync`, at 90 `wgmma`. With 0 the code is plain."""
    subgroups: bool = False
    """Whether the device has subgroups of 32 threads of its own, as it does with any `sm`."""
    fma: bool = False
    """Whether it has a fused multiply-add, likewise."""
    lanes: int = 1024
    """The most threads in a workgroup."""
    memory: int = 0
    """The bytes of workgroup memory. With 0, the least that such a device has."""
    stages: int = 0
    """How many tiles of each load a loop keeps in flight or in use. With 0 the pass chooses."""

    @property
    def has_subgroups(self) -> bool:
        return self.subgroups or self.sm > 0

    @property
    def has_fma(self) -> bool:
        return self.fma or self.sm > 0

    @property
    def all_memory(self) -> int:
        return self.memory or next(n for sm, n in _LEAST_KIB.items() if self.sm >= sm) << 10

    @abstractmethod
    def lower(self, function: kernel.FuncOp) -> None:
        """Rewrite a function that has tiles."""

    def run(self, function: kernel.FuncOp) -> None:
        if not (ops := ops_of(function, tile.TileOp)):
            return
        if self.FOLLOWS and not _HAS_RUN[self.FOLLOWS](function, ops):
            raise CompileError(
                f"`{self.name}` works on what `{self.FOLLOWS}` leaves",
                code="E-NOT-LOWERED",
                fix="run that pass first, or all of them as `vyre-lower-tiles`.",
                place=place_of(ops[0]),
            )
        self.lower(function)

    def room(self, function: kernel.FuncOp) -> int:
        """The workgroup memory that the kernel's own arrays leave."""
        own = bytes_in(function, kernel.Space.WORKGROUP)
        return self.all_memory - own - 16 * len(kernel.allocs_in(function, kernel.Space.WORKGROUP))


def too_large(op: Operation, held: tile.Tile, excess: float, why: str) -> CompileError:
    """The error for a tile that is `excess` times what the device can hold."""
    return CompileError(
        f"this tile of {held.shape} is too large for the device: {why}",
        code="E-LIMIT",
        fix=f"use tiles of about {shrunk(held.shape, held.size / excess)}, and loop.",
        place=place_of(op),
    )


def mapped(
    b: kernel.Builder,
    source: SSAValue,
    element: DataType,
    function: Callable[[kernel.Value], kernel.Value],
) -> SSAValue:
    """A tile of a function of each element of another."""
    held = tile.tile_of(source)
    body = Block(arg_types=[held.scalar.type])
    with b.at(InsertPoint.at_end(body)):
        b.insert(tile.YieldOp([function(b[body.args[0]]).ssa]))
    result = held._replace(element=element).typed()
    return b.insert(tile.MapOp([source], [result], [Region(body)])).result


def remade(op: Operation, operands: Sequence[SSAValue], held: tile.Tile) -> Operation:
    """A copy of an op that gives a tile, with other operands and another type."""
    return op.create(
        operands=operands,
        result_types=[held.typed()],
        properties=dict(op.properties),
        regions=[region.clone() for region in op.regions],
        location=op.location,
    )


def untransposed(value: SSAValue) -> tuple[SSAValue, bool]:
    """The tile that a value is, or is the transpose of, and whether it is the transpose."""
    is_turned = False
    while type(value.owner) is tile.TransposeOp:
        value, is_turned = value.owner.operands[0], not is_turned
    return value, is_turned


def ancestor_in(block: Block | None, op: Operation) -> Operation:
    """The op of a block that is this one, or holds it."""
    while op.parent is not block:
        parent = op.parent_op()
        assert parent is not None
        op = parent
    return op


def sums_at_once(dots: Sequence[tile.DotOp]) -> int:
    """About how many sums are alive together: those of the products in one block."""
    sizes = Counter[Block | None]()
    for dot in dots:
        is_chained = type(dot.operands[2].owner) is tile.DotOp
        sizes[dot.parent] += 0 if is_chained else dot.tile.size
    return max(sizes.values(), default=0)


def sweep(function: kernel.FuncOp) -> None:
    """Erase the tile ops that only give a result which nothing uses."""
    for op in reversed(ops_of(function, tile.TileOp)):
        if isinstance(op, ValueOp | tile.LoadOp) and op.result.first_use is None:
            erase(op)
