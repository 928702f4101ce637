"""The conversion to SPIR-V."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.backends.shader.conversion import ShaderConversionPass, scalars_in
from vyre.backends.spirv.emitter import SpirvEmitter
from vyre.dialects import kernel
from vyre.dialects.scalars import F64, I64, U64
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.shader.dependence import OrderByDependencePass


@dataclass(frozen=True)
class ConvertToSpirvPass(ShaderConversionPass):
    """Legalise each function and print it as SPIR-V assembly."""

    name = "vyre-convert-to-spirv"
    TARGET = "spirv"
    EMITTER = SpirvEmitter

    def memory_quirks(self) -> Sequence[KernelPass]:
        # llvmpipe takes a memory barrier for a control barrier, and loses lanes if it diverges.
        return [OrderByDependencePass()] if self.loop_budget else []

    def features(self, function: kernel.FuncOp) -> Sequence[str]:
        """The capabilities beyond `Shader`."""
        scalars, accesses = scalars_in(function), ops_of(function, kernel.AccessOp)
        subgroup_ops = {type(op) for op in ops_of(function, kernel.SubgroupOp)}
        needed = {
            "Int64": scalars & {U64, I64},
            "Float64": F64 in scalars,
            "Int64Atomics": any(op.is_atomic and op.layout.element.bits == 64 for op in accesses),
            "GroupNonUniform": subgroup_ops,
            "GroupNonUniformArithmetic": kernel.ReduceOp in subgroup_ops,
            "GroupNonUniformBallot": kernel.BallotOp in subgroup_ops,
            "GroupNonUniformShuffle": kernel.ShuffleOp in subgroup_ops,
        }
        return [name for name, is_needed in needed.items() if is_needed]

    def print(self, function: kernel.FuncOp) -> str:
        return SpirvEmitter(function).text(self.features(function))
