"""Fences, acquire and release for WGSL, whose atomics are all relaxed.

A GPU cannot start an access before it has the address, and cannot have a value before the access
that gives it is done. So in a kernel that asks for order, each access to writable memory becomes
an atomic that gives a value, a store being an exchange. Two words follow a thread through the
code: `seen`, the or of all those values, and `gate`, which is added to every index. A fence sets
the gate to `seen & zero`, so the accesses after it wait for all those before:

    data[i] = x              seen |= exchange(data[i + gate], x)
    fence              →     gate = seen & zero
    flag[0] = 1              seen |= exchange(flag[0 + gate], 1)

An acquire load is a load and then a fence, and a release store is a fence and then a store.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order, OrderAttr
from vyre.dialects.interface import Role
from vyre.dialects.scalars import U32
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import add_results, erase
from vyre.passes.shader.words import StoreWordsPass


class _Chain(NamedTuple):
    seen: SSAValue
    gate: SSAValue


def _fenced(b: kernel.Builder, chain: _Chain, zero: SSAValue) -> _Chain:
    return _Chain(chain.seen, (b[chain.seen] & b[zero]).ssa)


def _order_access(op: kernel.AccessOp, chain: _Chain, zero: SSAValue) -> _Chain:
    order, b = Order.RELAXED, kernel.Builder.before(op)
    after = kernel.Builder.after(op)
    if isinstance(op, kernel.OrderedOp):
        order, op.order = op.order.data, OrderAttr(Order.RELAXED)
    if order is Order.RELEASE:
        chain = _fenced(b, chain, zero)
    op.operands[1] = (b[op.index] + b[chain.gate]).ssa
    if isinstance(op, kernel.StoreOp):
        operands = op.buffer, op.index, op.value, op.mask
        value = b.atomic(kernel.Update.EXCHANGE, *operands, in_bounds=True).ssa
        erase(op)
    else:
        value = op.results[0]
    chain = _Chain((after[chain.seen] | after[value].to(U32)).ssa, chain.gate)
    return _fenced(after, chain, zero) if order is Order.ACQUIRE else chain


def _order_regions(op: Operation, chain: _Chain, zero: SSAValue) -> _Chain:
    """Rebuild a branch or a loop so that it carries the chain."""
    is_loop = isinstance(op, kernel.LoopLikeOp)
    for region in op.regions:
        block, inside = region.block, chain
        if is_loop:
            inside = _Chain(*(block.insert_arg(U32.type, len(block.args)) for _ in chain))
        _order_block(block, inside, zero)
    wider = add_results(op, [U32.type, U32.type], chain if is_loop else ())
    return _Chain(*wider.results[-2:])


def _order_block(block: Block, chain: _Chain, zero: SSAValue) -> None:
    for op in list(block.ops):
        if isinstance(op, kernel.AccessOp) and op.layout.space.is_communal:
            chain = _order_access(op, chain, zero)
        elif isinstance(op, kernel.FenceOp):
            chain = _fenced(kernel.Builder.before(op), chain, zero)
            erase(op)
        elif isinstance(op, kernel.JumpOp):
            op.operands = [*op.operands, *chain]
        elif op.regions:
            chain = _order_regions(op, chain, zero)


@dataclass(frozen=True)
class OrderByDependencePass(KernelPass):
    """Replace fences, acquire and release with dependences between relaxed atomics."""

    name = "vyre-order-by-dependence"

    def run(self, function: kernel.FuncOp) -> None:
        accesses = ops_of(function, kernel.OrderedOp)
        orders = {op.order.data for op in accesses if op.layout.space.is_communal}
        if orders & {Order.ACQUIRE, Order.RELEASE} or ops_of(function, kernel.FenceOp):
            StoreWordsPass(floats=True).run(function)
            zero = function.require(Role.ZERO)
            _order_block(function.body, _Chain(zero, zero), zero)
