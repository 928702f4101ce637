"""Layout assignment: which thread holds each element of each tile.

1. Forward, each tile gets a *preference*. A product must have its instruction's layout, and a load
   prefers one that coalesces. A `map` or a loop-carried tile takes the strongest among its inputs.
2. Backward, each use *demands* a layout. A tile with no firm preference passes the demand on to its
   operands, so that a mask, a bias or a constant is made again in each layout that needs it.
3. Forward, the ops are built in the layouts demanded. What cannot be is given by a `convert`.

In attention the scores, their row maxima and the next product's operand thus all stay in the
registers in which the first product left them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from vyre.common.errors import CompileError
from vyre.dialects import kernel, tile
from vyre.dialects.base import place_of
from vyre.dialects.tile import Distributed, is_tile, tile_of
from vyre.dialects.tile.layouts import CHUNK_BYTES, ORIGIN, steps
from vyre.passes.base import walk
from vyre.passes.edits import erase
from vyre.passes.tile.base import TilePass, remade
from vyre.passes.tile.boxes import unit_axis


def sums_layout(dot: tile.DotOp, lanes: int, *, by_rows: bool) -> Distributed:
    """The layout of a product. With `by_rows`, subgroups keep whole rows if they can."""
    m, n = dot.tile.shape
    if dot.instruction == "fma":  # Eight threads read a line of B, and the next eight share it.
        rows, columns = steps(0, 1, m), steps(1, min(n, 4), n)
        first = [*columns[:3], *rows[:2], *columns[3:4], *rows[2:4]]
        return Distributed.of([*first, *columns[4:], *rows[4:], *steps(1, 1, min(n, 4))], lanes)
    bits = [(0, 2), (0, 4), (1, 0), (2, 0), (4, 0)]
    least = (64, 64) if dot.instruction == "wgmma" else (16, 16)
    if dot.instruction == "wgmma":
        bits += [(16, 0), (32, 0)]
    while len(bits) < lanes.bit_length() - 1:
        prefers_rows = by_rows or dot.instruction == "wgmma" or m >= n or n <= least[1]
        if m > least[0] and prefers_rows:
            bits.append((m := m // 2, 0))
        else:
            bits.append((0, n := n // 2) if n > least[1] else ORIGIN)
    return Distributed(tuple(bits))


def left_layout(sums: Distributed, itemsize: int) -> Distributed:
    """The layout in which tensor cores take A from registers. A word holds neighbours in a row."""
    word = 4 // itemsize
    return Distributed(((0, word), (0, 2 * word), *((r, 0) for r, _ in sums.threads[2:])))


class _Strength(IntEnum):
    COALESCES = 1
    REDUCED = 2
    PRODUCT = 3


class _Preference(NamedTuple):
    strength: _Strength
    layout: Distributed


def _slots(op: Operation) -> Iterator[tuple[Sequence[SSAValue], Sequence[tuple[Operation, int]]]]:
    """For each tile that a branch or a loop gives: its names, and the operands that become it."""
    for k, result in enumerate(op.results):
        if not is_tile(result):
            continue
        if isinstance(op, kernel.LoopLikeOp):
            jumps = [(jump, k) for jump in kernel.jumps_of(op)]
            yield (result, op.carried[k]), [*jumps, (op, len(op.operands) - len(op.results) + k)]
        else:
            ends = (region.block.last_op for region in op.regions)
            yield (result,), [(end, k) for end in ends if type(end) is kernel.YieldOp]


class _Assignment:
    def __init__(self, function: kernel.FuncOp, vectors: bool) -> None:
        self.lanes, self.vectors = function.interface.lanes, vectors
        self.ops = [
            op for op in walk(function.body) if any(map(is_tile, (*op.operands, *op.results)))
        ]
        dots = [op for op in self.ops if type(op) is tile.DotOp]
        self.by_rows = any(type(dot.operands[0].owner) is not tile.StageOp for dot in dots)
        self.preferred: dict[SSAValue, _Preference] = {}
        self.demands: dict[SSAValue, dict[Distributed, None]] = defaultdict(dict)
        self.handed: dict[tuple[Operation, int], Distributed] = {}
        """The layout of each operand of a jump or a loop."""
        self.made: dict[tuple[SSAValue, Distributed | None], SSAValue] = {}

    def blocked(self, held: tile.Tile, axis: int = 1) -> Distributed:
        most = max((CHUNK_BYTES if self.vectors else 4) // held.itemsize, 1)
        least = min(max(4 // held.itemsize, 1), held.shape[axis])
        run = max(min(most, held.shape[axis], held.size // self.lanes), least)
        return Distributed.blocked(held.shape, self.lanes, axis, run)

    def own(self, value: SSAValue) -> Distributed:
        """The layout that a tile has unless another is demanded."""
        if type(op := value.owner) is tile.ReduceOp:  # Its operand's may have changed since.
            return self.own(op.operands[0]).within(op.tile.shape)
        found = self.preferred.get(value)
        return found.layout if found else self.blocked(tile_of(value))

    # Preferences.

    def prefer(self, value: SSAValue, *options: _Preference | None) -> bool:
        best = max(filter(None, options), key=lambda x: x.strength, default=None)
        known = self.preferred.get(value)
        if best is None or (known is not None and known.strength >= best.strength):
            return False
        self.preferred[value] = best
        return True

    def preference(self, op: Operation) -> list[_Preference | None]:
        held, found = tile_of(op.results[0]), [self.preferred.get(x) for x in op.operands]
        if type(op) is tile.DotOp:
            return [
                _Preference(_Strength.PRODUCT, sums_layout(op, self.lanes, by_rows=self.by_rows))
            ]
        if type(op) is tile.LoadOp:
            return [_Preference(_Strength.COALESCES, self.blocked(held, unit_axis(op)))]
        if type(op) is tile.ReduceOp:
            strength = max(found[0].strength if found[0] else _Strength.REDUCED, _Strength.REDUCED)
            return [_Preference(strength, self.own(op.result))]
        if type(op) is tile.TransposeOp:
            return [found[0] and found[0]._replace(layout=found[0].layout.T)]
        pairs = zip(op.operands, found, strict=True) if type(op) is tile.MapOp else ()
        return [each for x, each in pairs if is_tile(x) and tile_of(x).shape == held.shape]

    def propagate(self) -> None:
        """Strengths only rise, so this ends."""
        has_changed = True
        while has_changed:
            has_changed = False
            for op in self.ops:
                if isinstance(op, kernel.IfOp | kernel.LoopLikeOp):
                    for names, sources in _slots(op):
                        options = [self.preferred.get(user.operands[k]) for user, k in sources]
                        for name in names:
                            has_changed |= self.prefer(name, *options)
                elif op.results and is_tile(op.results[0]):
                    has_changed |= self.prefer(op.results[0], *self.preference(op))

    # Demands.

    def is_flexible(self, op: Operation, layout: Distributed) -> bool:
        """Whether to build an op in a layout, which is cheaper than a conversion."""
        held = tile_of(op.results[0])
        if type(op) is tile.LoadOp:
            return layout.fastest == unit_axis(op) or 1 in held.shape
        found = self.preferred.get(op.results[0])
        if type(op) is tile.MapOp:
            return found is None or found.strength is _Strength.COALESCES
        return type(op) in (tile.FullOp, tile.ArangeOp, tile.TransposeOp)

    def needs(self, op: Operation, layout: Distributed | None) -> list[Distributed | None]:
        """The layout of each operand of an op that gives this one. Only tiles in registers have."""
        tiles = [x for x in op.operands if is_tile(x)]
        wanted: list[Distributed | None]
        if type(op) is tile.MapOp and layout:
            wanted = [layout.within(tile_of(x).shape) for x in tiles]
        elif type(op) is tile.TransposeOp and layout:
            wanted = [layout.T]
        elif type(op) is tile.DotOp and layout:
            is_staged = type(tiles[0].owner) is tile.StageOp
            wanted = [None if is_staged else left_layout(layout, tile_of(tiles[0]).itemsize)]
            wanted += [None, layout]
        elif type(op) is tile.StageOp:
            wanted = [self.for_staging(op)]
        elif type(op) is tile.StoreOp:
            wanted = [self.for_storing(op)]
        elif isinstance(op, tile.TileOp):
            wanted = list(map(self.own, tiles))
        else:
            return [self.handed.get((op, k)) for k in range(len(op.operands))]
        return [wanted.pop(0) if is_tile(x) else None for x in op.operands]

    def for_staging(self, op: tile.StageOp) -> Distributed:
        """Threads write whole words. `ldmatrix` cannot transpose bytes, so those run along k."""
        held, layout = tile_of(op.operands[0]), self.own(op.operands[0])
        axis = 1 - next(iter(op.result.uses)).index if held.itemsize == 1 else layout.fastest
        suits = layout.fastest == axis and layout.run(held.shape, axis) * held.itemsize >= 4
        return layout if suits else self.blocked(held, axis)

    def for_storing(self, op: tile.StoreOp) -> Distributed:
        value, axis = op.operands[-1], unit_axis(op)
        found = self.preferred.get(value)
        is_kept = found is not None and (found.layout.fastest == axis or 1 in op.moved.shape)
        return self.own(value) if is_kept else self.blocked(op.moved, axis)

    def built_in(self, op: Operation) -> list[Distributed | None]:
        """The layouts in which an op is built."""
        if not isinstance(op, tile.TileOp) or not op.results or not is_tile(op.result):
            return [None]
        if type(op) is tile.StageOp:
            return [None]
        own = self.own(op.result)
        demanded = self.demands[op.result]
        return list(dict.fromkeys(x if self.is_flexible(op, x) else own for x in demanded))

    def demand(self) -> None:
        for op in self.ops:
            if isinstance(op, kernel.IfOp | kernel.LoopLikeOp):
                for names, sources in _slots(op):
                    self.handed |= dict.fromkeys(sources, self.own(names[0]))
            elif not isinstance(op, tile.TileOp | kernel.JumpOp):
                raise CompileError(
                    f"`{op.name}` takes or gives a tile, and has no lowering",
                    code="E-NO-SPELLING",
                    fix="rewrite it into ops of `vyre.tile`, in a pass before `vyre-lower-tiles`.",
                    place=place_of(op),
                )
        for op in reversed(self.ops):
            for layout in self.built_in(op):
                for operand, wanted in zip(op.operands, self.needs(op, layout), strict=True):
                    if wanted is not None:
                        self.demands[operand][wanted] = None

    # Rewriting.

    def get(self, b: kernel.Builder, value: SSAValue, layout: Distributed | None) -> SSAValue:
        if layout is None or (value, layout) in self.made:
            return self.made.get((value, layout), value)
        source = self.made[value, self.own(value)]
        return b.insert(tile.ConvertOp([source], [tile_of(value).typed(layout)])).result

    def rebuild(self) -> None:
        """New ops stand beside the old, whose types and uses say what they said until the end."""
        old, retyped, operands_of = [], [], {}
        for op in self.ops:
            b, layouts = kernel.Builder.before(op), self.built_in(op)
            for names, _ in _slots(op) if op.regions and type(op) is not tile.MapOp else ():
                self.made |= {(name, self.own(name)): name for name in names}
                retyped += [(name, self.own(name)) for name in names]
            for layout in layouts:
                pairs = zip(op.operands, self.needs(op, layout), strict=True)
                operands = [self.get(b, operand, wanted) for operand, wanted in pairs]
                if layout is None:
                    operands_of[op] = operands
                else:
                    new = remade(op, operands, tile_of(op.results[0])._replace(layout=layout))
                    self.made[op.results[0], layout] = b.insert(new).results[0]
                    new.results[0].name_hint = op.results[0].name_hint
            old += [op] * (None not in layouts)
        for op, operands in operands_of.items():
            op.operands = operands
        for op in reversed(old):
            erase(op)
        for name, layout in retyped:
            Rewriter.replace_value_with_new_type(name, tile_of(name).typed(layout))


@dataclass(frozen=True)
class AssignLayoutsPass(TilePass):
    """Give each tile in registers a layout, with few conversions between them."""

    name = "vyre-tile-assign-layouts"
    FOLLOWS = "vyre-tile-plan"

    def lower(self, function: kernel.FuncOp) -> None:
        assignment = _Assignment(function, vectors=self.sm > 0)
        assignment.propagate()
        assignment.demand()
        assignment.rebuild()
