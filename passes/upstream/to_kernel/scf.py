"""`scf` to the branches and loops of `vyre.kernel`.

Each pattern moves the op's blocks into new ones, where their ops are converted later. The parallel
loops are gone by then: `vyre-map-to-grid` has made each a kernel, or a nest of `scf.for`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.ir import Operation, Region, SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import Value, constant_value, operator_of
from vyre.dialects.operators import select
from vyre.dialects.scalars import U32
from vyre.dialects.upstream import inherent
from vyre.passes.edits import zeros
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.types import fit, parts_of, signed, unsigned


def _arm(b: Converter, region: Region) -> list[Value]:
    return b.inline(region.block) if region.blocks else []


class IfConversion(OpConversion):
    OPS = ("scf.if",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        then, otherwise = op.regions
        results = b.if_(op.operands[0], lambda: _arm(b, then), lambda: _arm(b, otherwise))
        return b.join_all(results, op.result_types)


class SwitchConversion(OpConversion):
    """A balanced tree of branches finds the case, so that no depth grows with their number."""

    OPS = ("scf.index_switch",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        value, number = b.number(op.arg), b.constant(0)
        for position, case in enumerate(op.cases.get_values(), 1):
            number = select(value == case, position, number)

        def search(low: int, high: int) -> list[Value]:
            if (middle := (low + high) // 2) == low:
                return _arm(b, op.regions[low])
            return b.if_(number < middle, lambda: search(low, middle), lambda: search(middle, high))

        return b.join_all(search(0, len(op.regions)), op.result_types)


def _as_u32(x: Value) -> Value | None:
    """An integer as a u32, if it is extended from one or is a constant that fits."""
    name, operands = operator_of(x.ssa)
    if name == "to_i64" and operands[0].type == U32.type:
        return x.builder[operands[0]]
    number = constant_value(x.ssa)
    return x.to(U32) if number is not None and 0 <= number <= U32.highest else None


class ForConversion(OpConversion):
    """A counted `for`, which the optimiser knows best, if the trip count surely fits a u32."""

    OPS = ("scf.for",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        body, type = op.regions[0].block, op.operands[0].type
        read = signed if inherent(op, "unsignedCmp") is None else unsigned
        lower, upper, step = (read(b.number(bound), type) for bound in op.operands[:3])
        initial, first, last = b.all_parts(op.operands[3:]), _as_u32(lower), _as_u32(upper)

        def run(counter: Value, *carried: Value) -> list[Value]:
            return b.inline(body, [fit(counter, type), *carried])

        def test_and_run(counter: Value, *carried: Value) -> list[Value]:
            b.break_if(counter >= upper, counter, *carried)
            return [counter + step, *run(counter, *carried)]

        def run_iteration(k: Value, *carried: Value) -> list[Value]:
            return run(lower + k.to(lower.scalar) * step, *carried)

        has_u32_bounds = first is not None and last is not None
        if first is not None and last is not None and constant_value(step.ssa) == 1:
            results = b.for_(first, last, run, initial)
        elif lower.scalar.bits == 32 or (has_u32_bounds and _as_u32(step) is not None):
            count = select(lower < upper, ((upper - lower).to(U32) - 1) / step.to(U32) + 1, 0)
            results = b.for_(0, count, run_iteration, initial)
        else:
            results = b.loop(test_and_run, [lower, *initial])[1:]
        return b.join_all(results, op.result_types)


class WhileConversion(OpConversion):
    """A `loop`'s results are its loop-carried values, so results of other types are added."""

    OPS = ("scf.while",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        before, after = (region.block for region in op.regions)
        initial, blanks = b.all_parts(op.operands), list[SSAValue]()
        if op.operand_types != op.result_types:
            for result in op.results:
                blanks += [b.ssa(0, x) for x in parts_of(result.type)] or zeros(b, [result])

        def iterate(*carried: Value) -> list[Value]:
            state, rest = carried[: len(initial)], carried[len(initial) :]
            condition, *passed = b.inline(before, state)
            b.break_if(~condition, *(state if blanks or not passed else ()), *passed)
            return [*b.inline(after, passed), *rest]

        results = b.loop(iterate, [*initial, *blanks])
        return b.join_all(results[len(initial) if blanks else 0 :], op.result_types)


class RegionConversion(OpConversion):
    """An op that only runs its region, once."""

    OPS = ("scf.execute_region", "memref.alloca_scope")

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        return b.join_all(_arm(b, op.regions[0]), op.result_types)


class AssertConversion(OpConversion):
    OPS = ("cf.assert",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        b.exit_if(~b[op.arg], kernel.TrapOp(op.msg.data, b.ssa(0)))
        return []


PATTERNS = (
    *(IfConversion(), SwitchConversion(), ForConversion(), WhileConversion()),
    *(RegionConversion(), AssertConversion()),
)
