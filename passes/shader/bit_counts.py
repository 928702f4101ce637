"""Counting the bits of a 64-bit integer by halves: shaders count only in 32 bits."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.operators import Term, select
from vyre.dialects.scalars import I64, U32, U64
from vyre.passes.base import KernelPass
from vyre.passes.legalize.operators import rewrite_operators


def _halves(x: Term) -> tuple[Term, Term]:
    return (x >> 32).to(U32), x.to(U32)


def _popcount(x: Term) -> Term:
    high, low = _halves(x)
    return (high.apply("popcount") + low.apply("popcount")).to(x.scalar)


def _clz(x: Term) -> Term:
    high, low = _halves(x)
    return select(high == 0, low.apply("clz") + 32, high.apply("clz")).to(x.scalar)


NARROWED = {
    (name, scalar): rule
    for name, rule in (("popcount", _popcount), ("clz", _clz))
    for scalar in (U64, I64)
}


@dataclass(frozen=True)
class NarrowBitCountsPass(KernelPass):
    """Rewrites 64-bit `popcount` and `clz` in terms of the 32-bit ones."""

    name = "vyre-narrow-bit-counts"

    def run(self, function: kernel.FuncOp) -> None:
        rewrite_operators(function, lambda op: NARROWED.get((op.operator.name, op.scalar)))
