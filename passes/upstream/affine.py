"""`affine` to `arith`, `memref` and `scf`, and `scf.forall` to `scf.parallel`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any

from xdsl.dialects import scf, vector
from xdsl.dialects.builtin import BoolAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind, AffineMap

from vyre.dialects.upstream.base import mixed, segments
from vyre.passes.upstream.base import RulePass
from vyre.passes.upstream.builder import Builder, Index, Values, maximum, minimum
from vyre.passes.upstream.combiners import identity_of, rmw_combiner


def _results(b: Builder, map: Any, operands: Values) -> list[Index]:
    return b.evaluate(map.data, b.indices(operands))


def _apply(b: Builder, op: Any) -> Values:
    """`affine.min`, `affine.max`, and `affine.apply` as the minimum of its one result."""
    choose = maximum if op.name == "affine.max" else minimum
    return [b.value(reduce(choose, _results(b, op.map, op.operands)))]


def _load(b: Builder, op: Any) -> Values:
    subscripts = _results(b, op.map, op.indices)
    if op.name == "affine.load":
        return [b.load(op.memref, subscripts)]
    return [b.result(vector.LoadOp(op.memref, b.values(subscripts), op.result.type))]


def _store(b: Builder, op: Any) -> Values:
    subscripts = _results(b, op.map, op.indices)
    if op.name == "affine.store":
        b.store(op.value, op.memref, subscripts)
    else:
        operands = [op.value, op.memref, *b.values(subscripts)]
        b.insert(vector.StoreOp.create(operands=operands))
    return []


def _move_region(region: Region) -> Region:
    """Move a region's blocks to a new region, and end each with `scf.yield`."""
    moved = Region([region.detach_block(block) for block in list(region.blocks)])
    for block in moved.blocks:
        *_, end = block.ops
        Builder.before(end).insert(scf.YieldOp(*end.operands))
        block.erase_op(end)
    return moved


def _for(b: Builder, op: Any) -> Values:
    lower = reduce(maximum, _results(b, op.lowerBoundMap, op.lowerBoundOperands))
    upper = reduce(minimum, _results(b, op.upperBoundMap, op.upperBoundOperands))
    start, stop, step = b.values([lower, upper, op.step.value.data])
    return b.insert(scf.ForOp(start, stop, step, op.inits, _move_region(op.body))).results


def _if(b: Builder, op: Any) -> Values:
    given, tests = op.condition.data, [b.constant(BoolAttr.from_bool(True))]
    for constraint in given.constraints:
        sides = AffineMap(given.num_dims, given.num_symbols, (constraint.lhs, constraint.rhs))
        predicate = {">=": "sge", "<=": "sle", "==": "eq"}[constraint.kind.value]
        tests.append(b.compare(predicate, *b.evaluate(sides, b.indices(op.operands))))
    condition, (then, otherwise) = b.all_of(tests[1:] or tests), map(_move_region, op.regions)
    return b.insert(scf.IfOp(condition, op.result_types, then, otherwise)).results


def _parallel_loop(
    b: Builder, op: Any, bounds: Sequence[Sequence[Index]], combiners: Sequence[str] = ()
) -> Values:
    """An `scf.parallel` with the op's body, which reduces what that yields."""
    types, body = op.result_types, op.regions[0].detach_block(0)
    regions = []
    for name, type in zip(combiners, types, strict=True):
        with b.inside(block := Block(arg_types=[type, type])):
            b.insert(scf.ReduceReturnOp(b.arith(name, block.args)))
        regions.append(Region(block))
    Builder.before(end := body.last_op).insert(scf.ReduceOp(end.operands, regions))
    body.erase_op(end)
    initial = [b.constant(identity_of(*pair)) for pair in zip(combiners, types, strict=True)]
    operands = [*map(b.values, bounds), initial]
    loop = scf.ParallelOp.build(operands=operands, result_types=[types], regions=[Region(body)])
    return b.insert(loop).results


def _parallel(b: Builder, op: Any) -> Values:
    operands, bounds = iter(op.operands), []
    for side, choose in (("lower", maximum), ("upper", minimum)):
        map, groups = op.properties[f"{side}BoundsMap"], op.properties[f"{side}BoundsGroups"]
        own = list(islice(operands, map.data.num_dims + map.data.num_symbols))
        results = iter(_results(b, map, own))
        bounds.append([reduce(choose, islice(results, size)) for size in groups.get_values()])
    steps = [step.value.data for step in op.properties["steps"]]
    kinds = zip(op.properties["reductions"], op.result_types, strict=True)
    combiners = [rmw_combiner(op, kind.value.data, type) or "" for kind, type in kinds]
    return _parallel_loop(b, op, [*bounds, steps], combiners)


def _forall(b: Builder, op: Any) -> Values:
    static = op.staticLowerBound, op.staticUpperBound, op.staticStep
    bounds = [b.indices(mixed(*pair)) for pair in zip(static, segments(op), strict=False)]
    return _parallel_loop(b, op, bounds)


def _basis(b: Builder, op: Any, count: int) -> list[Index]:
    """The extents of all axes but the first, which may be left out."""
    basis = b.indices(mixed(op.static_basis, op.basis))
    return basis[len(basis) - count + 1 :]


def _delinearize(b: Builder, op: Any) -> Values:
    rest, indices = b.index(op.linear), list[Index]()
    for extent in reversed(_basis(b, op, len(op.results))):
        indices.insert(0, b.divide(AffineBinaryOpKind.Mod, rest, extent))
        rest = b.divide(AffineBinaryOpKind.FloorDiv, rest, extent)
    return b.values([rest, *indices])


def _linearize(b: Builder, op: Any) -> list[SSAValue]:
    flat, *indices = b.indices(op.indices)
    for index, extent in zip(indices, _basis(b, op, len(op.indices)), strict=True):
        flat = flat * extent + index
    return [b.value(flat)]


@dataclass(frozen=True)
class LowerAffinePass(RulePass):
    """Turn `affine` into `arith`, `memref` and `scf`, and `scf.forall` into `scf.parallel`."""

    name = "vyre-lower-affine"
    RULES = {
        **dict.fromkeys(("affine.apply", "affine.min", "affine.max"), _apply),
        **dict.fromkeys(("affine.load", "affine.vector_load"), _load),
        **dict.fromkeys(("affine.store", "affine.vector_store"), _store),
        "affine.for": _for,
        "affine.if": _if,
        "affine.parallel": _parallel,
        "affine.delinearize_index": _delinearize,
        "affine.linearize_index": _linearize,
        "scf.forall": _forall,
    }
