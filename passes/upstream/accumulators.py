"""Scalar promotion of accumulators, which MLIR's lowering of a reduction leaves in memory.

    for k:                                      s = c[i, j]
        c[i, j] += a[i, k] * b[k, j]      →     for k: s += a[i, k] * b[k, j]
                                                c[i, j] = s

It needs to know which parameters alias, so it runs on each specialisation of a kernel.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue

from vyre.passes.edits import erase, move_before, replace
from vyre.passes.upstream.aliasing import accesses, root_of
from vyre.passes.upstream.builder import Builder


def _accumulator(loop: Any, buffers: Mapping[SSAValue, int]) -> tuple[Operation, Operation] | None:
    """A load and then a store of one element, which are all that the loop does with a buffer."""
    used = [buffers.get(root_of(memref)) for memref, _ in accesses(loop)]
    for store in (op for op in loop.body.ops if op.name == "memref.store"):
        address = store.operands[1:]
        is_fixed = not any(loop.is_ancestor(value.owner) for value in address)
        if is_fixed and (buffer := buffers.get(address[0])) is not None and used.count(buffer) == 2:
            for load in (op for op in loop.body.ops if op.name == "memref.load"):
                if tuple(load.operands) == tuple(address) and load.is_before_in_block(store):
                    return load, store
    return None


def _carry(loop: Any, load: Operation, store: Operation) -> Operation:
    body, (loaded,), (stored, *address) = loop.body.block, load.results, store.operands
    body.last_op.operands = [*body.last_op.operands, stored]
    loaded.replace_all_uses_with(body.insert_arg(loaded.type, len(body.args)))
    move_before([load], loop)
    b, initial = Builder.before(loop), [*loop.iter_args, loaded]
    new = b.insert(scf.ForOp(loop.lb, loop.ub, loop.step, initial, loop.detach_region(0)))
    b.insert(store.create(operands=[new.results[-1], *address]), store.location)
    erase(store)
    replace(loop, *new.results[:-1])
    return new


def promote_accumulators(kernel: Operation, buffers: Mapping[SSAValue, int]) -> None:
    """`buffers` numbers the memref parameters, with one number for those that alias."""
    for loop in [op for op in kernel.walk(region_first=True) if op.name == "scf.for"]:
        lower, upper = Builder.before(loop).indices(loop.operands[:2])
        runs = isinstance(lower, int) and isinstance(upper, int) and 0 <= lower < upper
        if runs and not any(op.name.startswith(("gpu.", "cf.")) for op in loop.walk()):
            while pair := _accumulator(loop, buffers):
                loop = _carry(loop, *pair)
