"""The pass that turns loops into launches, and its choice of a mapping for each."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp, UnitAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from vyre.dialects.kernel import producer
from vyre.passes.upstream.aliasing import ALLOCS, VIEWS, accesses, is_memref, may_alias, root_of
from vyre.passes.upstream.base import Rules, captured_by, is_on_device
from vyre.passes.upstream.builder import Builder, Values, memref_type
from vyre.passes.upstream.contractions import TILE_SIZES
from vyre.passes.upstream.mapping.linalg import LinalgNest
from vyre.passes.upstream.mapping.nest import Nest, Tuning
from vyre.passes.upstream.mapping.parallel import ParallelNest
from vyre.passes.upstream.mapping.reductions import map_to_teams
from vyre.passes.upstream.mapping.threads import map_to_threads
from vyre.passes.upstream.mapping.tiles import map_to_tiles
from vyre.passes.upstream.structured import (
    is_permutation,
    loop_extents,
    maps_of,
    overwrites,
    plain_dims,
    reductions_of,
    yielded,
)
from vyre.passes.upstream.to_kernel.descriptors import UNINITIALIZED
from vyre.passes.upstream.to_kernel.driver import kernel_patterns
from vyre.passes.upstream.to_kernel.types import parts_of, scalar_for

_SHORT_ROW, _SHORT_REDUCTION = 32, 1024
_ENOUGH_THREADS, _ENOUGH_FOR_A_CONTRACTION = 1 << 17, 1 << 12
_LITTLE_WORK = 1 << 16
_SMALL_TILES = 1024


def _choose_mapping(nest: Nest) -> Callable[[Nest, Tuning], None]:
    """The mapping of a nest that is not a large matrix product.

    A reduction stays in order, in one thread, if that is about as fast: its sum is then MLIR's own.
    A dynamic extent counts as large.
    """
    count, length = (
        prod(n if isinstance(n, int) else 1 << 32 for n in part)
        for part in (nest.parallel, nest.reduction)
    )
    if not nest.combiners:
        return map_to_threads
    if nest.is_contraction:
        in_order = length <= _SHORT_REDUCTION or count >= _ENOUGH_FOR_A_CONTRACTION
    elif nest.along_rows:
        is_little = nest.is_simple and length <= _SHORT_REDUCTION and count * length <= _LITTLE_WORK
        in_order = length < _SHORT_ROW or is_little
    else:
        in_order = length <= _SHORT_REDUCTION or _ENOUGH_THREADS <= count < 1 << 32
    return map_to_threads if in_order else map_to_teams


def _can_be_kernel(op: Operation) -> bool:
    """Whether a loop is on the host, and all in it can run on the device."""
    known = {name for pattern in kernel_patterns() for name in pattern.names}
    known |= {"scf.parallel", "linalg.index"}

    def suits(inner: Operation) -> bool:
        if inner.name in ALLOCS:
            return not inner.operands
        if any(map(is_memref, inner.results)):
            return inner.name in VIEWS or inner.name == "memref.get_global"
        return inner.name in known or inner.next_op is None

    is_passable = all(isinstance(x.type, MemRefType) or parts_of(x.type) for x in captured_by(op))
    has_numbers = all(map(scalar_for, op.result_types))
    return not is_on_device(op) and is_passable and has_numbers and all(map(suits, op.walk()))


def _has_large_tiles(op: Operation) -> bool:
    """Whether one iteration is too much for a thread, and has structured ops to launch instead."""
    tiles: list[Any] = [each.results[0].type for each in op.walk() if each.name in ALLOCS]
    is_large = sum(prod(tile.get_shape()) for tile in tiles) > _SMALL_TILES
    return is_large and any(isinstance(each, GenericOp) for each in op.walk())


def _require_distinct(b: Builder, op: GenericOp) -> None:
    """Check at run time that no output overlaps another operand, except element for element."""
    operands = zip(op.operands, maps_of(op), strict=True)
    for (j, (x, x_map)), (k, (y, y_map)) in combinations(enumerate(operands), 2):
        is_used = op.body.block.args[j].first_use is not None or j >= len(op.inputs)
        if k >= len(op.inputs) and is_used and is_memref(x) and may_alias(x, y):
            coincides = x_map == y_map and is_permutation(y_map)
            if not (coincides and x is y):
                b.require_distinct(x, y, may_coincide=coincides)


def _nearest_user(op: Operation, memref: SSAValue, *, later: bool) -> Operation | None:
    """The nearest op before or after this one that may use a memref's elements, or defines it."""
    other: Operation | None = op
    while other and (other := other.next_op if later else other.prev_op):
        is_opaque = any(x.name in ("func.call", "gpu.launch_func") for x in other.walk())
        is_user = any(may_alias(memref, x) for x, _ in accesses(other))
        if is_opaque or is_user or memref in other.results:
            return other
    return None


def _can_absorb_fill(op: GenericOp, output: SSAValue) -> bool:
    """Whether an op writes all of its one output, and reads it only as that operand."""
    if op.outputs != (output,):
        return False
    map = maps_of(op)[-1]
    dims = set(plain_dims(map))
    others = [x for each in op.body.ops for x, _ in accesses(each)]
    if is_permutation(map) or not _can_be_kernel(op):  # else `_require_distinct` refuses an overlap
        others += filter(is_memref, op.inputs)
    covers = len(dims) == len(map.results) and not dims & reductions_of(op)
    return covers and not any(may_alias(x, output) for x in others)


def _filled(op: GenericOp) -> SSAValue | None:
    """The number that an op fills its one output with, if that is all it does."""
    if len(op.outputs) != 1:
        return None
    (value,), block = yielded(op), op.body.block
    value = dict(zip(block.args, op.operands, strict=True)).get(value, value)  # type: ignore[call-overload]
    is_fill = len(block.ops) == 1 and not is_memref(value) and overwrites(op, len(op.inputs))
    return value if is_fill else None


def _mark_uninitialized(op: GenericOp, fills: Container[SSAValue]) -> None:
    """Mark each new allocation that an op writes in full before anything reads it."""
    roots = [root_of(x) for x, _ in accesses(op)]
    for k, output in enumerate(op.outputs, len(op.inputs)):
        is_whole = (output in fills or overwrites(op, k)) and roots.count(output) == 1
        alloc = producer(output) if is_whole else None
        if alloc and alloc.name in ALLOCS and _nearest_user(op, output, later=False) is alloc:
            alloc.attributes[UNINITIALIZED] = UnitAttr()


@dataclass(frozen=True)
class MapToGridPass(Tuning, ModulePass):
    """Turn each `linalg.generic` and `scf.parallel` of a host function into `gpu.launch`.

    One that is in a kernel already, or that needs the host, becomes a nest of `scf.for`.
    """

    name = "vyre-map-to-grid"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # A fill is dropped if the next user of its memory can start from the number instead.
        absorbed: dict[Operation, dict[SSAValue, SSAValue]] = {}

        def map_generic(b: Builder, op: GenericOp) -> Values | None:
            if TILE_SIZES in op.attributes and is_on_device(op):
                return None
            if value := _filled(op):
                user = _nearest_user(op, output := op.outputs[0], later=True)
                if isinstance(user, GenericOp) and _can_absorb_fill(user, output):
                    absorbed[user] = {output: value}
                    return []
            fills, is_kernel = absorbed.get(op, {}), _can_be_kernel(op)
            _mark_uninitialized(op, fills)
            if is_kernel:
                _require_distinct(b, op)
            extents = loop_extents(b, op)
            if not (is_kernel and map_to_tiles(b, op, extents, *fills.values())):
                self._map(LinalgNest(b, op, extents, fills), is_kernel)
            return []

        Rules({"linalg.generic": map_generic, "scf.parallel": self._map_parallel}).apply(op)

    def _map_parallel(self, b: Builder, op: Any) -> Values:
        if not _can_be_kernel(op) or _has_large_tiles(op):
            nest = ParallelNest(b, op)
            return nest.reduce([]) if op.results else self._map(nest, False)
        targets = [b.alloc(memref_type(type, []), []) for type in op.result_types]
        nest = ParallelNest(b, op, targets)
        nest.coalesce()
        self._map(nest, True)
        return [b.load(target, []) for target in targets]

    def _map(self, nest: Nest, is_kernel: bool) -> Values:
        if is_kernel:
            _choose_mapping(nest)(nest, self)
        else:
            nest.b.nest(nest.parallel, lambda point, _: nest.run(point))
        return []
