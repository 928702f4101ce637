"""`index` to `vyre.kernel`. An index has 64 bits, and its ops are those of `arith` by other names.

`vyre-narrow-integers` later computes it in 32 bits wherever its range or its uses allow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.ir import Operation, SSAValue

from vyre.dialects.kernel import Value
from vyre.dialects.scalars import I64
from vyre.dialects.upstream.base import INDEX
from vyre.passes.upstream.to_kernel import arith
from vyre.passes.upstream.to_kernel.base import Converter, Elementwise, OpConversion, typed

_IN_ARITH = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "shl", "and", "or", "xor")},
    **{
        f"{name}{sign}": f"{name}{sign}i"
        for name in ("div", "ceildiv", "rem", "min", "max", "shr")
        for sign in "su"
    },
    "floordivs": "floordivsi",
    "casts": "index_cast",
    "castu": "index_castui",
}


def _like(name: str, other: str) -> Elementwise:
    table = arith.table_of(other)
    return replace(table, formulas={name: table.formulas[other]})


@typed
def _compare(op: Any, x: Value, y: Value) -> Value:
    return arith.compare_integers(op.pred.data, x, y, INDEX)


class ConstantConversion(arith.ConstantConversion):
    OPS = ("index.constant", "index.bool.constant")  # type: ignore[assignment]


class SizeOfConversion(OpConversion):
    OPS = ("index.sizeof",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        return [b.join([b.constant(I64.bits, I64)], INDEX)]


PATTERNS = (
    *(_like(f"index.{name}", f"arith.{other}") for name, other in _IN_ARITH.items()),
    Elementwise({"index.cmp": _compare}),
    ConstantConversion(),
    SizeOfConversion(),
)
