"""The conversion to WGSL."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from vyre.backends.shader.conversion import ShaderConversionPass, scalars_in
from vyre.backends.wgsl.emitter import WgslEmitter, atomic_buffers
from vyre.dialects import kernel
from vyre.dialects.scalars import F64, I64, U64
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.shader.barriers import NarrowBarriersPass
from vyre.passes.shader.fence_emulation import OrderByDependencePass
from vyre.passes.shader.wgsl_uniformity import ProveUniformPass

FEATURES = (
    "shader-int64",
    "shader-f64",
    "shader-int64-atomic-all-ops",
    "subgroup",
    "subgroup-barrier",
)
"""All that the text may need, by wgpu's names."""


@dataclass(frozen=True)
class ConvertToWgslPass(ShaderConversionPass):
    """Legalise each function and print it as WGSL."""

    name = "vyre-convert-to-wgsl"
    TARGET = "wgsl"
    EMITTER = WgslEmitter
    ZEROES_VARIABLES = True

    def memory_quirks(self) -> Sequence[KernelPass]:
        return [OrderByDependencePass()]

    def control_quirks(self) -> Sequence[KernelPass]:
        return [ProveUniformPass(), NarrowBarriersPass()]

    def features(self, function: kernel.FuncOp) -> Sequence[str]:
        scalars, atomic = scalars_in(function), atomic_buffers(function)
        needed = (
            # An f64 constant may be spelled as its pattern.
            scalars & {U64, I64, F64},
            F64 in scalars,
            any(kernel.layout_of(buffer).element.bits == 64 for buffer in atomic),
            ops_of(function, kernel.SubgroupOp),
            ops_of(function, kernel.SubgroupBarrierOp),
        )
        return [name for name, is_needed in zip(FEATURES, needed, strict=True) if is_needed]

    def print(self, function: kernel.FuncOp) -> str:
        return WgslEmitter(function, self.debuginfo).text()
