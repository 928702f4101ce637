"""The integer operators that shaders lack, or that their drivers get wrong."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.operators import Flag, Term, select
from vyre.dialects.scalars import I32, I64, U32, U64, Scalar
from vyre.passes.base import KernelPass
from vyre.passes.legalize.operators import Rule, rewrite_operators


def _halves(x: Term) -> tuple[Term, Term]:
    return (x >> 32).to(U32), x.to(U32)


def _popcount(x: Term) -> Term:
    high, low = _halves(x)
    return (high.apply("popcount") + low.apply("popcount")).to(x.scalar)


def _clz(x: Term) -> Term:
    high, low = _halves(x)
    return select(high == 0, low.apply("clz") + 32, high.apply("clz")).to(x.scalar)


def _signed_remainder(a: Term, b: Term) -> Term:
    """Vulkan leaves its own undefined for a negative operand, and naga passes that on."""
    return a - a.apply("div", b, flag=Flag.PROVEN) * b


_REWRITTEN: dict[tuple[str, Scalar], Rule] = {
    **{("popcount", scalar): _popcount for scalar in (U64, I64)},
    **{("clz", scalar): _clz for scalar in (U64, I64)},
    **{("rem", scalar): _signed_remainder for scalar in (I32, I64)},
}
"""The operators that no emitter spells. A remainder's divisor must have been guarded."""


@dataclass(frozen=True)
class HardenIntegersPass(KernelPass):
    """Count 64 bits by halves, compute signed remainders, and disguise what drivers get wrong.

    NVIDIA's compiler recognises the ways to write a saturating sum or difference, and computes
    those of 64 bits in 32. An xor with zero, on the way in and on the way out, hides them all.
    Sign extensions are hidden too, since Mesa narrows them wrongly when they are compared with a
    constant.
    """

    name = "vyre-harden-integers"

    def run(self, function: kernel.FuncOp) -> None:
        argument = cache(partial(function.require, Role.ZERO))

        def disguised(name: str, a: kernel.Value, b: kernel.Value) -> Term:
            zero = a.builder[argument()].to(a.scalar)
            return a.apply(name, b ^ zero, flag=Flag.NATIVE) ^ zero

        def extended(name: str, x: kernel.Value) -> Term:
            wide = x.apply(name, flag=Flag.NATIVE)
            return wide ^ x.builder[argument()].to(wide.scalar)

        def rule_for(op: kernel.OperatorOp) -> Rule | None:
            name, scalar = op.operator.name, op.scalar
            if name in ("add", "sub") and scalar in (U64, I64) and op.native is None:
                return partial(disguised, name)
            if name in ("to_i64", "to_u64") and scalar is I32 and op.native is None:
                return partial(extended, name)
            return _REWRITTEN.get((name, scalar))

        rewrite_operators(function, rule_for)
