"""The device side of `gpu` to `vyre.kernel`. A subgroup is 32 threads on every device."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import Attribute, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Reduction
from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, I32, I64, SUBGROUP_SIZE, U32
from vyre.dialects.upstream.base import INDEX, element_of
from vyre.passes.upstream.combiners import named_combiner
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.to_kernel import arith
from vyre.passes.upstream.to_kernel.base import Converter, OpConversion
from vyre.passes.upstream.to_kernel.types import fit, scalar_for, signed, unsigned


def _workgroup(b: Converter) -> tuple[int, int, int]:
    function = b.function
    assert isinstance(function, kernel.FuncOp)
    return function.interface.workgroup


def _lane(b: Converter) -> Value:
    return b.id(IdKind.LINEAR) % SUBGROUP_SIZE


def _subgroups(b: Converter) -> int:
    return -(-math.prod(_workgroup(b)) // SUBGROUP_SIZE)


_IDS: dict[str, Callable[[Converter, int], Value]] = {
    "gpu.thread_id": lambda b, axis: b.id(IdKind.LOCAL, axis),
    "gpu.block_id": lambda b, axis: b.id(IdKind.WORKGROUP, axis),
    "gpu.global_id": lambda b, axis: b.id(IdKind.GLOBAL, axis),
    "gpu.grid_dim": lambda b, axis: b.id(IdKind.WORKGROUP_COUNT, axis),
    "gpu.block_dim": lambda b, axis: b.constant(_workgroup(b)[axis]),
    "gpu.lane_id": lambda b, _: _lane(b),
    "gpu.subgroup_id": lambda b, _: b.id(IdKind.LINEAR) / SUBGROUP_SIZE,
    "gpu.subgroup_size": lambda b, _: b.constant(SUBGROUP_SIZE),
    "gpu.num_subgroups": lambda b, _: b.constant(_subgroups(b)),
}


class IdConversion(OpConversion):
    OPS = tuple(_IDS)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        axis = "xyz".index(op.dimension.data) if "dimension" in op.properties else 0
        return [b.join([_IDS[op.name](b, axis).to(I64)], INDEX)]


class BarrierConversion(OpConversion):
    OPS = ("gpu.barrier",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        b.insert(kernel.BarrierOp())
        return []


def _shuffle(x: Value, lane: Value) -> Value:
    return x.builder.value(kernel.ShuffleOp(x.ssa, lane.to(U32).ssa))


class ShuffleConversion(OpConversion):
    """A thread whose source is not among the first `width` keeps its own value, as on CUDA."""

    OPS = ("gpu.shuffle",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        offset, width = b.all_parts(op.operands[1:])
        mode, lane = op.properties["mode"].data, _lane(b).to(I32)
        name = {"xor": "xor", "up": "sub", "down": "add"}.get(mode)
        source = lane.apply(name, offset) if name else offset
        is_valid = (source >= 0) & (source < width)
        parts = [select(is_valid, _shuffle(x, source), x) for x in b.parts(op.operands[0])]
        return [b.join(parts, op.results[0].type), is_valid.ssa]


def _reduce_subgroup(name: str, x: Value, type: Attribute) -> Value:
    b, kind = x.builder, next(each for each in Reduction if name.startswith(f"arith.{each}"))
    if x.scalar.is_float:
        total = b.value(kernel.ReduceOp(kind, x.ssa))
        if name.endswith("imumf"):
            total = select(b.value(kernel.BallotOp((x != x).ssa)) != 0, math.nan, total)
    else:
        read = unsigned if name.endswith("ui") else signed
        total = b.value(kernel.ReduceOp(kind, read(x, type).ssa))
    return fit(total, type)


class SubgroupReduceConversion(OpConversion):
    """Clusters combine in a butterfly of shuffles."""

    OPS = ("gpu.subgroup_reduce",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        type, parts = element_of(op.value.type), b.parts(op.value)
        name = named_combiner(op.op.data, type)
        if op.cluster_size is None:
            parts = [_reduce_subgroup(name, x, type) for x in parts]
        else:
            stride = 1 if op.cluster_stride is None else op.cluster_stride.value.data
            for level in range(op.cluster_size.value.data.bit_length() - 1):
                partner = _lane(b) ^ stride << level
                parts = [arith.combine(name, x, _shuffle(x, partner), type) for x in parts]
        return [b.join(parts, op.value.type)]


class AllReduceConversion(OpConversion):
    """Each subgroup folds its values into its first thread, and every thread then folds those.

    It needs no identity, so a region can be any associative operation.
    """

    OPS = ("gpu.all_reduce",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        (type,), x = op.result_types, b.number(op.operands[0])
        threads, thread, lane = math.prod(_workgroup(b)), b.id(IdKind.LINEAR), _lane(b)

        def combine(left: Value, right: Value) -> Value:
            if (kind := op.properties.get("op")) is None:
                return b.inline_copy(op.regions[0].block, [left, right])[0]
            return arith.combine(named_combiner(kind.data, type), left, right, type)

        for level in range((min(threads, SUBGROUP_SIZE) - 1).bit_length()):
            other = _shuffle(x, lane + (1 << level))
            x = select(thread < max(threads - (1 << level), 0), combine(x, other), x)

        scalar = x.scalar.unsigned if x.scalar is BOOL else x.scalar
        partials = kernel.AllocOp("partials", scalar, _subgroups(b), uninitialized=True)
        kernel.Builder.at_start(b.function).insert(partials).location = op.location
        b.store(partials.result, thread / SUBGROUP_SIZE, x.to(scalar), lane == 0)
        b.insert(kernel.BarrierOp())

        def partial(k: Value | int) -> Value:
            return b.load(partials.result, k).to(x.scalar)

        total = b.for_(1, _subgroups(b), lambda k, sum: [combine(sum, partial(k))], [partial(0)])
        b.insert(kernel.BarrierOp())  # before the op runs again, in a loop
        return [b.join(total, type)]


_DIRECTIVE = re.compile(r"%([-+ #0]*)(\d*)(\.\d+)?(?:hh|h|ll|l|z|j|t|L)?(.?)", re.DOTALL)


class PrintfConversion(OpConversion):
    """C's format becomes Python's. Each call prints a line, whether or not its format ends one."""

    OPS = ("gpu.printf",)

    def convert(self, op: Any, b: Converter) -> Sequence[SSAValue]:
        operands, values = iter(op.operands), list[SSAValue]()

        def translate(directive: re.Match[str]) -> str:
            flags, width, precision, kind = directive.groups("")
            if kind == "%":
                return kind
            operand = next(operands, None)
            scalar = operand and scalar_for(operand.type)
            takes = "eEfFgG" if scalar and scalar.is_float else "" if precision else "diuxXoc"
            takes = takes.replace("o", "") if "#" in flags else takes  # Python's prefix is `0o`.
            if operand is None or not scalar or not kind or kind not in takes:
                fix = "give a number for each of `%d`, `%u`, `%x`, `%c`, `%f`, `%e` and `%g`."
                raise unsupported(op, f"cannot print `{directive[0]}`", fix)
            x = b.number(operand)
            is_unsigned = kind in "uxXoc" or x.scalar is BOOL
            x = unsigned(x, operand.type) if is_unsigned else x
            values.append((x & 0xFF if kind == "c" else x).ssa)
            # C ignores a flag that does not apply, where Python would obey it or fail.
            align = "<" if "-" in flags else ">" * (kind == "c")
            sign = "" if kind in "uxXoc" else "+" if "+" in flags else " " * (" " in flags)
            options = sign + "#" * ("#" in flags and kind != "c")
            options += "0" * ("0" in flags and not align)
            return f"{{:{align}{options}{width}{precision}{'d' if kind in 'iu' else kind}}}"

        text = op.format.data.removesuffix("\n").replace("{", "{{").replace("}", "}}")
        b.insert(kernel.PrintOp(_DIRECTIVE.sub(translate, text), values))
        return []


PATTERNS = (
    *(IdConversion(), BarrierConversion(), ShuffleConversion()),
    *(SubgroupReduceConversion(), AllReduceConversion()),
)
