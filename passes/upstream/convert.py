"""The step of the default pipeline that upstream MLIR enters by. It imports the rest on demand."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre.dialects import kernel
from vyre.dialects.upstream import is_upstream, is_upstream_program
from vyre.passes.base import walk


@dataclass(frozen=True)
class ConvertUpstreamPass(ModulePass):
    """Convert MLIR's own dialects to `vyre.kernel`.

    A module of `func.func` and `gpu.module` is replaced by its kernels, without its host code. In a
    kernel of vyre's, single ops are converted where they stand.
    """

    name = "vyre-convert-upstream"
    workgroup: tuple[int, ...] = ()
    """The block size, for a `gpu.func` that does not give one."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_upstream_program(op):
            from vyre.passes.upstream.program import extract_kernels

            extract_kernels(ctx, op, self.workgroup)
        elif any(is_upstream(x) for each in kernel.functions_of(op) for x in walk(each.body)):
            from vyre.passes.upstream.program import convert_inside_kernels

            convert_inside_kernels(ctx, op)
