"""Our xDSL frontends and targets. Any `xdsl-opt` has those that write text, as `vyre-NAME`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import IO, ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.frontend import Frontend
from xdsl.utils.target import Target

import vyre
from vyre.common.errors import warn
from vyre.dialects.kernel import ObjectOp
from vyre.frontends.load import decode
from vyre.tools.opt.resources import resources_of


@dataclass(frozen=True)
class BlobFrontend(Frontend):
    name = "vir"

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        return self.read(input.read(), input_name)

    def read(self, data: bytes, name: str) -> ModuleOp:
        return vyre.from_wire(data, name)


@dataclass(frozen=True)
class EnvelopeFrontend(BlobFrontend):
    name = "vyre"

    def read(self, data: bytes, name: str) -> ModuleOp:
        return vyre.from_envelope(decode(data, name), name)


@dataclass(frozen=True)
class VyreTarget(Target, ABC):
    """A target that first runs the passes that it needs."""

    def passes(self, done: Sequence[ModulePass] = ()) -> Sequence[ModulePass]:
        """The passes that it needs after those that have run."""
        return ()

    @abstractmethod
    def render(self, module: ModuleOp) -> str | bytes:
        """The output, once the passes have run."""

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        for step in self.passes():
            step.apply(ctx, module)
        text = self.render(module)
        assert isinstance(text, str), "xDSL's targets write text"
        output.write(text)


@dataclass(frozen=True)
class CodeTarget(VyreTarget, ABC):
    """Target text, after all that is still needed of the default pipeline."""

    BACKEND: ClassVar[str]
    opt_level: int | None = None
    """By default 2, but 0 if the optimiser has run."""
    fast_math: bool = False

    def conversion_options(self) -> dict[str, int]:
        return {}

    def passes(self, done: Sequence[ModulePass] = ()) -> Sequence[ModulePass]:
        from vyre.backends.conversion import ConversionPass
        from vyre.backends.registry import target_of
        from vyre.passes.optimize.optimize import OptimizePass

        level = self.opt_level
        is_converted = any(isinstance(step, ConversionPass) and step.emit for step in done)
        if is_converted and (level or self.fast_math):
            flag = "--fast-math" if self.fast_math else "-O"
            warn(
                f"{flag} has no effect, as -p converts the kernel",
                code="W-OPTION",
                fix="put `vyre-fast-math` or `vyre-optimize` before the conversion instead.",
            )
        if level is None:
            level = 0 if any(isinstance(step, OptimizePass) for step in done) else 2
        options = self.conversion_options()
        if is_converted and options:
            warn(
                f"`{min(options)}` has no effect, as -p converts the kernel",
                code="W-OPTION",
                fix="give the option to the conversion instead.",
            )
        target = target_of(self.BACKEND, **options)
        return vyre.Pipeline.default(target, level, fast_math=self.fast_math).passes

    def binary(self, module: ModuleOp) -> ObjectOp:
        from vyre.runtime.compile.pipeline import code_of

        code = code_of(module, self.BACKEND)
        assert isinstance(code, ObjectOp)
        return code

    def render(self, module: ModuleOp) -> str | bytes:
        return self.binary(module).text.data


@dataclass(frozen=True)
class PtxTarget(CodeTarget):
    name = "vyre-ptx"
    BACKEND = "cuda"
    sm: int | None = None
    """The oldest compute capability that is to run it."""

    def conversion_options(self) -> dict[str, int]:
        return {} if self.sm is None else {"sm": self.sm}


@dataclass(frozen=True)
class ResourcesTarget(PtxTarget):
    """The registers, shared memory and spills of the PTX, as `ptxas` reports them."""

    name = "vyre-resources"
    json: bool = False

    def render(self, module: ModuleOp) -> str:
        resources = resources_of(self.binary(module))
        return f"{resources.to_json() if self.json else resources}\n"


@dataclass(frozen=True)
class WgslTarget(CodeTarget):
    name = "vyre-wgsl"
    BACKEND = "wgsl"


@dataclass(frozen=True)
class LlvmTarget(CodeTarget):
    name = "vyre-llvm"
    BACKEND = "cpu"


@dataclass(frozen=True)
class SpirvTarget(CodeTarget):
    name = "vyre-spirv"
    BACKEND = "spirv"


@dataclass(frozen=True)
class SpirvBinaryTarget(SpirvTarget):
    name = "vyre-spv"

    def render(self, module: ModuleOp) -> bytes:
        from vyre.backends.spirv.assembler import assemble

        return assemble(self.binary(module).text.data)


@dataclass(frozen=True)
class BlobTarget(VyreTarget):
    name = "vyre-vir"
    version: int | None = None

    def render(self, module: ModuleOp) -> str | bytes:
        return vyre.to_wire(module, self.version)


@dataclass(frozen=True)
class EnvelopeTarget(BlobTarget):
    name = "vyre-envelope"

    def render(self, module: ModuleOp) -> str:
        return vyre.to_envelope(module, self.version)


@dataclass(frozen=True)
class ReportTarget(VyreTarget, ABC):
    """The report of an analysis on the lowered program, neither optimised nor legalised."""

    ANALYSIS: ClassVar[str]
    json: bool = False

    def passes(self, done: Sequence[ModulePass] = ()) -> Sequence[ModulePass]:
        from vyre.passes.lowering import lowering

        return lowering()

    def render(self, module: ModuleOp) -> str:
        report = resolve_name(self.ANALYSIS)(module)
        text = report.to_json() if self.json else str(report)
        return text.removesuffix("\n") + "\n"


@dataclass(frozen=True)
class UniformityTarget(ReportTarget):
    name = "vyre-uniformity"
    ANALYSIS = "vyre.passes.analysis.uniformity.report:analyze_uniformity"


@dataclass(frozen=True)
class MemoryTarget(ReportTarget):
    name = "vyre-memory"
    ANALYSIS = "vyre.passes.analysis.memory_report:analyze_memory"


TARGETS: dict[str, type[VyreTarget]] = {
    "ptx": PtxTarget,
    "wgsl": WgslTarget,
    "spirv": SpirvTarget,
    "spv": SpirvBinaryTarget,
    "llvm": LlvmTarget,
    "vir": BlobTarget,
    "vyre": EnvelopeTarget,
    "uniformity": UniformityTarget,
    "memory": MemoryTarget,
    "resources": ResourcesTarget,
}
"""The targets by the short names that `vyre-opt` gives them."""
