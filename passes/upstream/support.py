"""The ops and types that can be converted, and a check that reports all others in one run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from xdsl.dialects.builtin import (
    MemRefType,
    NoneAttr,
    TensorType,
    UnrankedMemRefType,
    UnrankedTensorType,
)
from xdsl.ir import Attribute, Operation

from vyre.common.errors import CompileError, Diagnostic
from vyre.dialects.base import InvalidIRError, place_of
from vyre.dialects.kernel import producer
from vyre.dialects.upstream import bufferize_first, inherent
from vyre.passes.upstream import bufferize, tensors
from vyre.passes.upstream.affine import LowerAffinePass
from vyre.passes.upstream.base import is_on_device
from vyre.passes.upstream.cfg import BRANCHES
from vyre.passes.upstream.errors import for_each
from vyre.passes.upstream.generalize import GeneralizePass
from vyre.passes.upstream.to_kernel.descriptors import has_strided_layout
from vyre.passes.upstream.to_kernel.driver import kernel_patterns
from vyre.passes.upstream.to_kernel.types import parts_of, scalar_for

HOST_OPS = (
    *("func.call", "func.return", "vector.print", "printf.print_format"),
    *(f"memref.{name}" for name in ("alloc", "alloca", "get_global", "view", "realloc")),
    *(f"memref.{name}" for name in ("cast", "dim", "rank", "distinct_objects")),
    "memref.extract_aligned_pointer_as_index",
    *(f"gpu.{name}" for name in ("launch_func", "alloc", "dealloc", "wait")),
    *(f"gpu.{name}" for name in ("host_register", "host_unregister", "set_default_device")),
)
"""The ops that may be left in a converted host function, for the runtime to carry out."""
_STRUCTURE = (
    *("func.func", "gpu.func", "gpu.module", "gpu.launch", "memref.global", "linalg.index"),
    *("scf.parallel", "scf.reduce", "scf.reduce.return", "scf.forall.in_parallel", "scf.condition"),
    *("gpu.return", "gpu.terminator", "memref.atomic_yield", "memref.alloca_scope.return"),
    *(f"{dialect}.yield" for dialect in ("scf", "affine", "linalg", "gpu", "tensor")),
)


@cache
def supported_ops() -> frozenset[str]:
    rules = (
        LowerAffinePass.RULES,
        GeneralizePass.RULES,
        tensors.RULES,
        tensors.VIEW_RULES,
        bufferize.WITH_DESTINATION,
    )
    converted = (pattern.names for pattern in kernel_patterns())
    return frozenset().union(*rules, *converted, HOST_OPS, _STRUCTURE, BRANCHES)


def _is_supported(type: Attribute) -> bool:
    if isinstance(type, MemRefType) and not has_strided_layout(type):
        return False
    if isinstance(type, TensorType) and not isinstance(type.encoding, NoneAttr):
        return False
    if isinstance(type, MemRefType | TensorType | UnrankedMemRefType | UnrankedTensorType):
        return scalar_for(type.element_type) is not None
    return bool(parts_of(type)) or type.name == "gpu.async.token"


def _faults(op: Any, seen: set[Attribute]) -> Iterator[tuple[str, str]]:
    """Why an op is refused. A type is reported where it first appears."""
    name = op.op_name.data if op.name == "builtin.unregistered" else op.name
    has_tensors = any(map(bufferize.is_tensor, (*op.operand_types, *op.result_types)))
    if has_tensors and name not in supported_ops():
        file = getattr(place_of(op), "file", "FILE")
        yield f"`{name}` on tensors is not supported", bufferize_first(file)
    elif name not in supported_ops():
        yield f"`{name}` is not supported", "lower it to the ops that the manual's MLIR page lists."
    elif name == "scf.forall" and inherent(op, "mapping") and is_on_device(op):
        yield (
            f"`{name}` with a mapping is not supported in a kernel",
            "map it to the ids first, with `transform.gpu.map_nested_forall_to_threads`.",
        )
    arguments = (x.type for region in op.regions for block in region.blocks for x in block.args)
    for type in (*op.result_types, *arguments):
        if type not in seen and not _is_supported(type):
            fix = "use integers of up to 64 bits, f16, bf16, f32 or f64, and strided layouts."
            yield f"the type `{type}` of `{name}` is not supported", fix
        seen.add(type)


def _check_dominance(symbol: Operation) -> None:
    """Refuse a use before its definition, which xDSL allows. Uses across blocks go unchecked."""
    defined: set[Operation] = set()
    for op in symbol.walk(region_first=True):
        for source in filter(None, map(producer, op.operands)):
            is_trusted = len(source.parent_region().blocks) > 1 and source.parent is not op.parent  # type: ignore[union-attr]
            if source not in defined and not is_trusted:
                raise InvalidIRError(op, "it uses a value that is not defined before it, in scope")
        defined.add(op)


def check_support(symbols: Sequence[Operation]) -> None:
    """Refuse every op and every type under these symbols that cannot be converted."""
    seen: set[Attribute] = set()
    found = [
        Diagnostic("E-UNSUPPORTED", cause, fix, place_of(op))
        for symbol in symbols
        for op in symbol.walk()
        for cause, fix in _faults(op, seen)
    ]
    if found:
        raise CompileError.of(found)
    for_each(symbols, _check_dominance)
