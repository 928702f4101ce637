"""The conversion to SPIR-V."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.backends.shader.conversion import ShaderConversionPass, scalars_in
from vyre.backends.spirv.emitter import SpirvEmitter
from vyre.dialects import kernel
from vyre.dialects.scalars import F64, I64, U64
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.shader.fence_emulation import OrderByDependencePass


@dataclass(frozen=True)
class ConvertToSpirvPass(ShaderConversionPass):
    """Legalise each function and print it as SPIR-V assembly.

    Vulkan leaves rounding, subnormals, signed zeros and reconvergence to the device, unless a
    module asks with an execution mode. The options say which modes the device has.
    """

    name = "vyre-convert-to-spirv"
    TARGET = "spirv"
    EMITTER = SpirvEmitter

    rounding_mode_rte: tuple[int, ...] = ()
    """The widths of float that can be made to round to nearest, with ties to even."""
    denorm_preserve: tuple[int, ...] = ()
    """Those that can be made to keep subnormals. Code that flushes does so by itself."""
    signed_zero_inf_nan_preserve: tuple[int, ...] = ()
    """Those that can be made to keep the sign of zero, infinities and NaN."""
    maximal_reconvergence: bool = False
    """The threads of a subgroup can be made to run together again where their branches join."""

    def memory_quirks(self) -> Sequence[KernelPass]:
        # llvmpipe takes a memory barrier for a control barrier, and drops divergent threads.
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
        floats = self._float_modes(function)
        capabilities = [*self.features(function), *dict.fromkeys(mode for mode, _ in floats)]
        extensions, modes = [], [f"{mode} {width}" for mode, width in floats]
        if self.maximal_reconvergence and ops_of(function, kernel.SubgroupOp):
            extensions.append("SPV_KHR_maximal_reconvergence")
            modes.append("MaximallyReconvergesKHR")
        return SpirvEmitter(function, self.debuginfo).text(capabilities, extensions, modes)

    def _float_modes(self, function: kernel.FuncOp) -> list[tuple[str, int]]:
        """Each mode that the device has, at each width of float that the function uses."""
        used = {scalar.bits for scalar in scalars_in(function) if scalar.is_float}
        offered = {
            "RoundingModeRTE": self.rounding_mode_rte,
            "DenormPreserve": self.denorm_preserve,
            "SignedZeroInfNanPreserve": self.signed_zero_inf_nan_preserve,
        }
        return [(mode, n) for mode, widths in offered.items() for n in sorted(used & {*widths})]
