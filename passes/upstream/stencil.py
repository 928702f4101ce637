"""xDSL's `stencil` dialect, through xDSL's own passes."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.passes import ModulePass

from vyre.passes.upstream.errors import blaming


@dataclass(frozen=True)
class LowerStencilPass(ModulePass):
    """Infer the shapes of `stencil` ops, and lower them to `scf.parallel` on memrefs."""

    name = "vyre-lower-stencil"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        stencils = [each for each in op.walk() if each.name.startswith("stencil.")]
        if not stencils:
            return
        from xdsl.transforms.experimental.convert_stencil_to_ll_mlir import (
            ConvertStencilToLLMLIRPass,
        )
        from xdsl.transforms.experimental.stencil_storage_materialization import (
            StencilStorageMaterializationPass,
        )
        from xdsl.transforms.shape_inference import ShapeInferencePass

        steps = [ShapeInferencePass(), StencilStorageMaterializationPass()]
        is_bufferized = all(
            x.name != "stencil.temp" for each in stencils for x in each.result_types
        )
        for step in (*(() if is_bufferized else steps), ConvertStencilToLLMLIRPass()):
            with blaming(stencils[0]):
                step.apply(ctx, op)
        # xDSL's new ops have no locations. Each takes that of the next op which has one.
        location = stencils[-1].location
        for each in reversed(list(op.body.walk())):
            if isinstance(each.location, UnknownLoc):
                each.location = location
            location = each.location
