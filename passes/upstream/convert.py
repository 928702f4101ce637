"""The two steps of the default pipeline that upstream MLIR enters by.

Every program passes through them, so they import the rest only when they find work.
"""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from vyre.dialects import kernel
from vyre.dialects.upstream import is_upstream, is_upstream_program
from vyre.passes.base import walk


@dataclass(frozen=True)
class ExtractKernelsPass(ModulePass):
    """Replace a module of `func.func` and `gpu.module` by its kernels, in `vyre.kernel`.

    It runs the other passes of this folder first. The host code is dropped.
    """

    name = "vyre-extract-kernels"
    workgroup: tuple[int, ...] = ()
    """The block size, for a `gpu.func` that does not give one."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_upstream_program(op):
            from vyre.passes.upstream.program import extract_kernels

            extract_kernels(ctx, op, self.workgroup)


@dataclass(frozen=True)
class ConvertUpstreamPass(ModulePass):
    """Convert the ops of MLIR's own dialects that stand in a `vyre.kernel.func`."""

    name = "vyre-convert-upstream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(is_upstream(x) for each in kernel.functions_of(op) for x in walk(each.body)):
            from vyre.passes.upstream.program import convert_inside_kernels

            convert_inside_kernels(ctx, op)
