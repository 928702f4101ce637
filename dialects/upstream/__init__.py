"""MLIR's own dialects, where xDSL lacks an op or its syntax, or has drifted from MLIR 21 and 22.

Each module here has a `DIALECT` that takes the place of xDSL's, and keeps every definition of
xDSL's that is right. None is imported until a program names its dialect.
"""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation

EXTENDED = (
    *("affine", "arith", "bufferization", "gpu", "index", "linalg"),
    *("math", "memref", "scf", "tensor", "vector"),
)
DIALECTS = frozenset({*EXTENDED, "cf", "func", "printf", "stencil", "ub"})
"""The dialects that vyre converts, as a whole or in part."""

ENTRY = "vyre.entry"
"""The attribute of a module that names the function or the kernel to compile."""


def bufferize_first(file: str) -> str:
    """The fix for an op on tensors that is not supported."""
    return (
        "bufferize it: `mlir-opt --convert-elementwise-to-linalg --convert-tensor-to-linalg"
        " --empty-tensor-to-alloc-tensor --one-shot-bufferize='bufferize-function-boundaries"
        f" function-boundary-type-conversion=identity-layout-map' --mlir-print-op-generic {file}`."
    )


def is_upstream(op: Operation) -> bool:
    return op.name.partition(".")[0] in DIALECTS


def is_upstream_program(module: ModuleOp) -> bool:
    """Whether a module is made of `func.func` and `gpu.module`, and has no kernel of vyre's."""
    names = {op.name for op in module.ops}
    if any(name.startswith("vyre.") for name in names):
        return False
    inner = (op for op in module.ops if isinstance(op, ModuleOp))
    return bool(names & {"func.func", "gpu.module"}) or any(map(is_upstream_program, inner))


def inherent(op: Operation, name: str) -> Attribute | None:
    """A property, which a definition that does not know it keeps among the attributes."""
    return op.properties.get(name, op.attributes.get(name))
