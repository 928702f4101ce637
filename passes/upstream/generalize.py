"""Named structured ops, and other ops on whole memrefs, as `linalg.generic`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

from xdsl.dialects import gpu, math, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap

from vyre.dialects.upstream.linalg.named import indexing_maps, output_count
from vyre.dialects.upstream.linalg.ops import NAMED
from vyre.passes.upstream.base import RulePass, is_on_device
from vyre.passes.upstream.builder import Builder, Values, memref_type
from vyre.passes.upstream.combiners import identity_of
from vyre.passes.upstream.structured import copy, element_type, generic
from vyre.passes.upstream.to_kernel.descriptors import StaticLayout


def _named(b: Builder, op: Operation) -> Values:
    maps, body, first = indexing_maps(op), op.regions[0].detach_block(0), -output_count(op)
    if len(body.args) < len(op.operands):  # until MLIR 22, `linalg.map` had none for its output
        body.insert_arg(element_type(op.operands[-1]), len(body.args))
    reductions = set(range(maps[-1].num_dims)) - maps[-1].used_dims()
    return generic(b, op.operands[:first], op.operands[first:], body, maps, reductions).results


def _copy(b: Builder, op: Operation) -> Values | None:
    source, target = op.operands if op.name == "memref.copy" else op.operands[:-3:-1]
    if not isinstance(target.type, MemRefType):
        return None
    copy(b, source, target)
    return [b.result(gpu.WaitOp()) for _ in op.results]


def _distinct(b: Builder, op: Operation) -> Values | None:
    """Forward the operands to the results' users. On the host, the op stays as a check."""
    if is_on_device(op):
        return op.operands
    for result, operand in zip(op.results, op.operands, strict=True):
        result.replace_all_uses_with(operand)
    return None


def _strided_alloc(b: Builder, op: Any) -> Values | None:
    """An allocation with a static layout, as xDSL's stencils make, is a view of a flat one."""
    type = op.results[0].type
    offset, extents, strides = cast("Any", StaticLayout.of(type))
    if strides is None or None in (offset, *extents, *strides):
        return None
    spans = (max((n - 1) * step, 0) for n, step in zip(extents, strides, strict=True))
    count = offset + 1 + sum(spans)
    flat = b.alloc(memref_type(type.element_type, [count], type.memory_space), [count])
    return [b.result(memref.ReinterpretCastOp.from_dynamic(flat, [offset], extents, strides, type))]


def expand_softmax(b: Builder, source: SSAValue, target: SSAValue, axis: int) -> None:
    """`exp(x - max x) / sum exp(x - max x)`, on memrefs."""
    element, shape = element_type(source), b.shape(source)
    whole = AffineMap.identity(len(shape))
    outer = whole.drop_results([k == axis for k in range(len(shape))])
    del shape[axis]

    def reduced(name: str, operand: SSAValue) -> SSAValue:
        result = b.alloc(memref_type(element, shape), shape)
        copy(b, b.constant(identity_of(name, element)), result)
        generic(b, [operand], [result], lambda *xs: [b.arith(name, xs)], [whole, outer], [axis])
        return result

    def exponential(x: SSAValue, greatest: SSAValue, _: SSAValue) -> Values:
        return [b.result(math.ExpOp(b.arith("arith.subf", [x, greatest])))]

    def share(total: SSAValue, x: SSAValue) -> Values:
        return [b.arith("arith.divf", [x, total])]

    maxima = reduced("arith.maxnumf", source)
    generic(b, [source, maxima], [target], exponential, [whole, outer, whole])
    generic(b, [reduced("arith.addf", target)], [target], share, [outer, whole])


def _softmax(b: Builder, op: Any) -> Values | None:
    if op.results:
        return None
    expand_softmax(b, op.operands[0], op.operands[1], op.dimension.value.data)
    return []


@dataclass(frozen=True)
class GeneralizePass(RulePass):
    """Turn the named ops of `linalg`, and copies and fills of memrefs, into `linalg.generic`."""

    name = "vyre-generalize"
    RULES = {
        **{f"linalg.{name}": _named for name in NAMED},
        "linalg.softmax": _softmax,
        **dict.fromkeys(("memref.alloc", "memref.alloca"), _strided_alloc),
        "memref.distinct_objects": _distinct,
        **dict.fromkeys(("memref.copy", "gpu.memcpy", "gpu.memset"), _copy),
    }
