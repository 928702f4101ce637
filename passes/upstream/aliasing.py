"""Which memrefs may share memory, and which ops write to them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import MemRefType, UnrankedMemRefType
from xdsl.ir import Operation, SSAValue, Use

from vyre.dialects.kernel import producer
from vyre.dialects.upstream.linalg.named import output_count
from vyre.passes.upstream.symbols import name_of, target_of

ALLOCS = frozenset({"memref.alloc", "memref.alloca", "gpu.alloc"})
ATOMICS = frozenset({"memref.atomic_rmw", "memref.generic_atomic_rmw"})
VIEWS = frozenset(
    f"memref.{name}"
    for name in (
        *("subview", "cast", "reinterpret_cast", "collapse_shape", "expand_shape", "transpose"),
        *("reshape", "view", "memory_space_cast", "assume_alignment", "extract_strided_metadata"),
    )
)
SHAPE_USERS = frozenset({"memref.dim", "memref.rank", "memref.dealloc", "memref.distinct_objects"})
"""The ops that take a memref and leave its elements alone."""
_READERS = {"memref.load", "affine.load", "vector.load", "vector.transfer_read"}


def is_memref(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType | UnrankedMemRefType)


def root_of(memref: SSAValue) -> SSAValue:
    """The memref that this one is a view of, through any number of views."""
    while (op := producer(memref)) is not None and op.name in VIEWS:
        memref = op.operands[0]
    return memref


def views_of(memref: SSAValue) -> Iterator[SSAValue]:
    """A memref, and every view of it."""
    yield memref
    for use in memref.uses:
        if use.operation.name in VIEWS and use.index == 0:
            yield from views_of(use.operation.results[0])


def may_alias(a: SSAValue, b: SSAValue) -> bool:
    """False only for two different globals, or an allocation and another distinct object."""
    roots = root_of(a), root_of(b)
    if roots[0] is roots[1]:
        return True
    sources = [producer(root) for root in roots]
    if all(op and op.name == "memref.get_global" for op in sources):
        return len({op.properties["name"] for op in sources if op}) == 1
    has_alloc = any(op and op.name in ALLOCS for op in sources)
    return not (has_alloc and all(map(_is_distinct_object, roots)))


def _is_distinct_object(root: SSAValue) -> bool:
    """Whether a memref is an allocation, a global or a parameter, as a `select` is not."""
    if (op := producer(root)) is not None:
        return op.name in ALLOCS or op.name == "memref.get_global"
    owner = root.owner.parent_op()
    return owner is not None and owner.name.endswith(".func")


def writes(use: Use) -> bool:
    """Whether this use of a memref may change its elements."""
    op = use.operation
    if op.name == "linalg.generic":
        return use.index >= len(op.operands) - output_count(op)
    return not (op.name in _READERS or op.name in VIEWS or op.name in SHAPE_USERS)


def is_written(memref: SSAValue) -> bool:
    return any(writes(use) for view in views_of(memref) for use in view.uses)


def may_be_written(memref: SSAValue, seen: set[SSAValue] | None = None) -> bool:
    """Like `is_written`, but it looks into the functions and the kernels that get the memref."""
    seen = set() if seen is None else seen
    seen.add(memref)
    for use in (use for view in views_of(memref) for use in view.uses if writes(use)):
        op = use.operation
        if op.name == "gpu.host_register" or (op.name == "func.return" and len(seen) == 1):
            continue
        if (callee := target_of(op)) is None:
            return True
        if not callee.regions[0].blocks:
            if name_of(callee).startswith("print"):
                continue
            return True
        type: Any = callee.properties["function_type"]
        position = use.index - len(op.operands) + len(type.inputs)
        parameter = callee.regions[0].blocks[0].args[position]
        if parameter not in seen and may_be_written(parameter, seen):
            return True
    return False


def accesses(op: Operation) -> Iterator[tuple[SSAValue, bool]]:
    """Each memref whose elements an op or its regions use, and whether it may be written."""
    for inner in op.walk():
        if inner.name not in VIEWS and inner.name not in SHAPE_USERS:
            for k, operand in enumerate(inner.operands):
                if is_memref(operand):
                    yield operand, writes(Use(inner, k))
