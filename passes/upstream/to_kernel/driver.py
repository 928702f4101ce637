"""Running the conversion patterns on a kernel, or on a host function."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import Any, NoReturn

from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Operation

from vyre.common.errors import CompileError
from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.passes.base import walk
from vyre.passes.edits import erase
from vyre.passes.upstream.accumulators import promote_accumulators
from vyre.passes.upstream.base import rewrite_in_order
from vyre.passes.upstream.errors import blaming, for_each, unsupported
from vyre.passes.upstream.to_kernel import (
    arith,
    gpu,
    index,
    linalg,
    math,
    memref,
    scf,
    storage,
    vector,
)
from vyre.passes.upstream.to_kernel.atomics import AtomicConversion
from vyre.passes.upstream.to_kernel.base import Conversion
from vyre.passes.upstream.to_kernel.func import Specialization, convert_signature, fold_splats

_MODULES = arith, math, index, scf, memref, vector
_ANYWHERE = (*(each for module in _MODULES for each in module.PATTERNS), gpu.PrintfConversion())
HOST_PATTERNS = (*_ANYWHERE, AtomicConversion(on_host=True))


@cache
def kernel_patterns(shared_bytes: int = 0) -> tuple[Conversion, ...]:
    own = AtomicConversion(), storage.DynamicSharedMemoryConversion(shared_bytes)
    return (*_ANYWHERE, *gpu.PATTERNS, *linalg.PATTERNS, *storage.PATTERNS, *own)


def convert_body(function: Operation, patterns: Iterable[Conversion]) -> None:
    """Convert every op under a function that has a pattern, and erase the casts between them."""
    rewrite_in_order(function, {name: pattern for pattern in patterns for name in pattern.names})
    for op in reversed(walk(function.regions[0].block)):
        if isinstance(op, UnrealizedConversionCastOp) and not any(x.first_use for x in op.results):
            erase(op)


def convert_kernel(op: Operation, name: str, specialization: Specialization) -> kernel.FuncOp:
    """Convert a copy of a `gpu.func`. The result is in no module."""
    assert op.parent is not None
    copy: Any = op.clone()
    aliases, parameters = dict(specialization.aliases), copy.body.block.args
    with blaming(op):
        promote_accumulators(copy, {x: aliases.get(k, k) for k, x in enumerate(parameters)})
        function = convert_signature(copy, name, specialization)
    op.parent.insert_op_before(function, op)  # where the globals that it names are in scope
    try:
        convert_body(function, kernel_patterns(specialization.shared_bytes))
    finally:
        op.parent.detach_op(function)
    fold_splats(function, copy.function_type.inputs.data, specialization)
    left = [inner for inner in walk(function.body) if not inner.name.startswith("vyre.")]
    # An unconverted op leaves casts behind, so a cast is reported only if there is no such op.
    others = [inner for inner in left if not isinstance(inner, UnrealizedConversionCastOp)]
    for_each(others or left[:1], _refuse)
    return function


def _refuse(op: Operation) -> NoReturn:
    if not isinstance(op, UnrealizedConversionCastOp):
        raise unsupported(op, "cannot run in a kernel", "move it to the host function.")
    raise CompileError(
        "a kernel cannot choose among memrefs, or carry one through a branch or a loop",
        code="E-UNSUPPORTED",
        fix="choose an offset into one memref instead.",
        place=place_of(op),
    )
