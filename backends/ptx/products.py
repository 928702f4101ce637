"""Both halves of a product from one instruction, as hashes and random generators want them."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import UnitAttr

from vyre.dialects import kernel
from vyre.dialects.scalars import U32
from vyre.passes.base import KernelPass, ops_of


@dataclass(frozen=True)
class WidenProductsPass(KernelPass):
    """Flag a `mul` and a `mul_high` of the same two u32, which then take halves of one product."""

    name = "vyre-ptx-widen-products"

    def run(self, function: kernel.FuncOp) -> None:
        for high in ops_of(function, kernel.OPERATOR_OPS["mul_high"]):
            factors = set(high.operands)
            for low in (use.operation for use in high.operands[0].uses if high.scalar is U32):
                if isinstance(low, kernel.OPERATOR_OPS["mul"]) and set(low.operands) == factors:
                    low.native = high.native = UnitAttr()
