"""From an upstream module to host functions that launch kernels, and on to `vyre.kernel`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects import gpu
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from vyre.common.errors import CompileError, warn
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.syntax import Size, size_of
from vyre.dialects.upstream import ENTRY, inherent
from vyre.dialects.upstream.base import segments
from vyre.passes.upstream import symbols
from vyre.passes.upstream.affine import LowerAffinePass
from vyre.passes.upstream.bufferize import BufferizePass
from vyre.passes.upstream.builder import Builder
from vyre.passes.upstream.calls import InlineDeviceCallsPass
from vyre.passes.upstream.cfg import StructurizePass
from vyre.passes.upstream.errors import blaming, for_each
from vyre.passes.upstream.fuse import FuseElementwisePass
from vyre.passes.upstream.generalize import GeneralizePass
from vyre.passes.upstream.mapping.map import MapToGridPass
from vyre.passes.upstream.outline import ARGUMENTS, OutlineKernelsPass
from vyre.passes.upstream.stencil import LowerStencilPass
from vyre.passes.upstream.support import check_support
from vyre.passes.upstream.to_kernel.driver import convert_body, convert_kernel, kernel_patterns
from vyre.passes.upstream.to_kernel.func import Specialization

_GUESSES = (64, 1, 1), (8, 8, 1), (4, 4, 4)
"""A workgroup for a kernel that does not give one, by the last axis that it asks about."""


def preparation() -> list[ModulePass]:
    """The passes that leave only `gpu.func` and host functions, of ops that have patterns."""
    return [
        *(StructurizePass(), GeneralizePass(), BufferizePass(), LowerAffinePass()),
        *(InlineDeviceCallsPass(), FuseElementwisePass(), MapToGridPass(), OutlineKernelsPass()),
    ]


def prepare(ctx: Context, module: ModuleOp, roots: Sequence[Operation]) -> None:
    """Keep what these symbols need, refuse what is not supported in that, and prepare the rest."""
    symbols.keep_reachable(module, roots)
    check_support(list(symbols.symbols_in(module)))
    for step in preparation():
        with blaming([*roots, module][0]):
            step.apply(ctx, module)
    symbols.keep_reachable(module, roots)


def stated_workgroup(op: Operation) -> Size | None:
    """The block size that a `gpu.func` states."""
    for name in ("known_block_size", "gpu.known_block_size"):
        if isinstance(known := inherent(op, name), DenseArrayBase):
            return size_of([int(n) for n in known.get_values()])
    abi = re.search(r"workgroup_size = \[([\d, ]+)\]", str(inherent(op, "spirv.entry_point_abi")))
    return size_of([int(n) for n in abi[1].split(",")]) if abi else None


def static_specialization(launch: Operation) -> Specialization | None:
    """What a `gpu.launch_func` runs if no memrefs alias, where its sizes are constants."""
    groups = segments(launch)
    operands = [x for group in (*groups[4:7], groups[ARGUMENTS - 1]) for x in group]
    sizes: list[Any] = Builder.before(launch).indices(operands)
    is_static = all(isinstance(n, int) for n in sizes)
    return Specialization(size_of(sizes[:3]), *sizes[3:]) if is_static else None


def launched_as(module: ModuleOp) -> dict[Operation | None, Specialization | None]:
    """For each kernel, the one specialisation that all its launches run, if they do."""
    found: dict[Operation | None, Specialization | None] = {}
    for launch in (op for op in module.walk() if op.name == "gpu.launch_func"):
        own, target = static_specialization(launch), symbols.target_of(launch)
        found[target] = own if found.get(target, own) == own else None
    return found


def _guess_workgroup(op: Operation) -> Size:
    ids = (each for each in op.walk() if isinstance(each, gpu.ThreadIdOp | gpu.GlobalIdOp))
    workgroup = _GUESSES[max(("xyz".index(each.dimension.data) for each in ids), default=0)]
    warn(
        f"@{symbols.name_of(op)} has no constant block size, and is compiled for {workgroup}",
        code="W-WORKGROUP",
        fix="give it `known_block_size`, or pass `-p 'vyre-convert-upstream{workgroup=X,Y,Z}'`.",
        place=place_of(op),
    )
    return workgroup


def _roots(module: ModuleOp, name: str | None) -> tuple[list[Operation], bool]:
    """The symbols to keep, and whether the name is of a kernel that outlining is still to make."""
    every = list(symbols.symbols_in(module))
    if name is None:
        return [op for op in every if symbols.is_host_function(op) or symbols.is_kernel(op)], False
    try:
        return [symbols.find_entry(module, name)], False
    except CompileError:
        stem = re.sub(r"_\d+$", "", name)
        functions = filter(symbols.is_host_function, every)
        if owners := [op for op in functions if symbols.name_of(op) == stem]:
            return owners, True
        raise


def extract_kernels(ctx: Context, module: ModuleOp, workgroup: Sequence[int]) -> None:
    """Replace an upstream program by the kernels of its entry, or by all its kernels."""
    LowerStencilPass().apply(ctx, module)
    entry = module.attributes.pop(ENTRY, None)
    name = entry.data if isinstance(entry, StringAttr) else None
    (roots, is_outlined), launched = _roots(module, name), launched_as(module)
    prepare(ctx, module, roots)
    launched, kernels = launched_as(module) | launched, symbols.kernel_names(module)
    if is_outlined:
        kernels = {(op := symbols.find_entry(module, name)): kernels[op]}
    if not kernels:
        raise CompileError(
            "the program launches no kernel: it has only host code",
            code="E-NO-KERNEL",
            fix="write its loops with `linalg`, `scf.parallel` or `gpu.launch`, or use `vyre-run`.",
            place=place_of(roots[0] if roots else module),
        )
    converted = []

    def convert(op: Operation) -> None:
        known = Specialization(size_of(workgroup)) if workgroup else launched.get(op)
        known = known or Specialization(stated_workgroup(op) or _guess_workgroup(op))
        converted.append(convert_kernel(op, kernels[op], known))

    for_each(kernels, convert)
    for op in list(module.ops):
        op.detach()
    module.body.block.add_ops(converted)
    module.attributes.clear()


def convert_inside_kernels(ctx: Context, module: ModuleOp) -> None:
    """Convert the upstream ops in vyre's own kernels. Those without a pattern are left alone."""
    steps = StructurizePass(), GeneralizePass(), LowerAffinePass(), InlineDeviceCallsPass()
    for step in (*steps, MapToGridPass()):
        step.apply(ctx, module)
    for function in kernel.functions_of(module):
        convert_body(function, kernel_patterns())
    for op in [op for op in module.ops if op.name in ("func.func", "memref.global")]:
        op.detach()
