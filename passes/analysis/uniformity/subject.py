"""What the reports share: the functions that they are about, and the form of a line."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from vyre.common.errors import InputError, SourceLocation
from vyre.dialects import kernel, program
from vyre.dialects.upstream import is_upstream
from vyre.passes.lowering import lowering

_NOT_READY = program.KernelOp | kernel.DeviceFuncOp


def _needs_lowering(module: ModuleOp) -> bool:
    is_ours = any(isinstance(op, _NOT_READY) for op in module.ops)
    return is_ours or any(map(is_upstream, module.walk()))


def functions_to_report(subject: object) -> Sequence[kernel.FuncOp]:
    """The functions of a module or a Python kernel. A program is lowered and inlined in a copy."""
    module = getattr(subject, "program", subject)
    if isinstance(module, ModuleOp) and _needs_lowering(module):
        module = module.clone()
        for step in lowering():
            step.apply(Context(), module)
    functions = kernel.functions_of(module) if isinstance(module, ModuleOp | kernel.FuncOp) else ()
    if not functions:
        raise InputError(
            f"there is no kernel to report on in this {type(subject).__name__}",
            code="E-NO-KERNEL",
            fix="give a program, or its lowered IR before conversion.",
        )
    return functions


def located(place: SourceLocation | None, text: str) -> str:
    return text if place is None else f"{place}: {text}"
