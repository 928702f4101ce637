"""The atomics of `memref`: native where `vyre.kernel` has the update, and else retried."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.kernel import Update, Value
from vyre.passes.edits import retry_exchange
from vyre.passes.upstream.combiners import rmw_combiner
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.to_kernel import arith
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.descriptors import Access
from vyre.passes.upstream.to_kernel.types import width_of

_NATIVE = {
    None: Update.EXCHANGE,
    "arith.addi": Update.ADD,
    "arith.addf": Update.ADD_FLOAT,
    "arith.andi": Update.AND,
    "arith.ori": Update.OR,
    "arith.xori": Update.XOR,
}
_BY_SIGN = {
    True: {"arith.minsi": Update.MIN, "arith.maxsi": Update.MAX},
    False: {"arith.minui": Update.MIN, "arith.maxui": Update.MAX},
}
"""More native updates, by whether the buffer's integers are signed."""


@dataclass(frozen=True)
class AtomicConversion(OpConversion):
    OPS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")
    on_host: bool = False

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        (type,), operands = op.result_types, list(op.operands)
        value = None if op.regions else b.number(operands.pop(0))
        name = None if op.regions else rmw_combiner(op, op.properties["kind"].value.data, type)
        access = Access(b, op, operands[0], b.all_parts(operands[1:]))

        def update(old: Value) -> Value:
            if value is None:
                return b.inline(op.regions[0].block, [old])[0]
            return arith.combine(name, old, value, type) if name else value

        native = (_NATIVE | _BY_SIGN[access.element.is_signed]).get(name)
        if self.on_host or kernel.layout_of(access.buffer).space is kernel.Space.PRIVATE:
            access.store(update(old := access.load()))
        elif value is not None and native is not None and width_of(type) in (32, 64):
            old = access.decode(b.atomic(native, access.buffer, access.index, access.encode(value)))
        else:
            old = _retry(op, access, update)
        return [b.join([old], type)]


def _retry(op: Operation, access: Access, update: Callable[[Value], Value]) -> Value:
    if access.element.bits < 32:
        raise unsupported(op, f"of {access.type}, in a kernel", "use a type of 32 or 64 bits.")

    def updated(stored: Value) -> Value:
        return access.encode(update(access.decode(stored)))

    first = access.b.load(access.buffer, access.index, order=Order.RELAXED)
    return access.decode(
        retry_exchange(first, access.buffer, access.index, updated, in_bounds=False)
    )
