"""The symbols of an upstream module: finding them, choosing the entry, and dropping the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue

from vyre.common.errors import CompileError
from vyre.dialects.base import place_of
from vyre.dialects.upstream import inherent

_TABLES = ("builtin.module", "gpu.module")
_REFERENCES = {"func.call": "callee", "gpu.launch_func": "kernel", "memref.get_global": "name"}


def name_of(op: Operation) -> str:
    name = inherent(op, "sym_name")
    return name.data if isinstance(name, StringAttr) else ""


def _member(table: Operation | None, name: str) -> Operation | None:
    ops = table.regions[0].ops if table is not None and table.name in _TABLES else ()
    return next((op for op in ops if name_of(op) == name), None)


def lookup(user: Operation, reference: Attribute) -> Operation | None:
    """The symbol that an op names, in the nearest module around it that has one."""
    assert isinstance(reference, SymbolRefAttr)
    table = user.parent_op()
    while table is not None and not _member(table, reference.root_reference.data):
        table = table.parent_op()
    for name in (reference.root_reference, *reference.nested_references):
        table = _member(table, name.data)
    return table


def target_of(op: Operation) -> Operation | None:
    """The function, the kernel or the global that an op names, if it names one."""
    key = _REFERENCES.get(op.name)
    if key and (symbol := lookup(op, op.properties[key])) is None:
        raise CompileError(
            f"`{op.name}` names {op.properties[key]}, which is not defined",
            code="E-UNDEFINED",
            fix="define it in this module.",
            place=place_of(op),
        )
    return symbol if key else None


def symbols_in(table: Operation) -> Iterator[Operation]:
    """The ops of a module, and those of the modules in it."""
    for op in table.regions[0].ops:
        yield from symbols_in(op) if op.name in _TABLES else (op,)


def fresh_name(table: Operation, name: str) -> str:
    taken = set(map(name_of, table.regions[0].ops))
    return next(
        x for k in range(len(taken) + 1) if (x := f"{name}_{k}" if k else name) not in taken
    )


def is_kernel(op: Operation) -> bool:
    is_marked = "gpu.kernel" in op.attributes or "kernel" in op.properties
    return op.name == "gpu.func" and is_marked


def is_host_function(op: Operation) -> bool:
    in_module = isinstance(op.parent_op(), ModuleOp)
    return op.name == "func.func" and in_module and bool(op.regions[0].blocks)


def kernel_names(module: ModuleOp) -> dict[Operation, str]:
    """Each kernel's own name; or `MODULE::KERNEL`, where several `gpu.module` use that."""
    names = {op: name_of(op) for op in symbols_in(module) if is_kernel(op)}
    own = list(names.values())
    return {op: qualified_name(op) if own.count(name) > 1 else name for op, name in names.items()}


def qualified_name(op: Any) -> str:
    return f"{name_of(op.parent_op())}::{name_of(op)}"


def parameter_names(parameters: Sequence[SSAValue]) -> list[str]:
    """The names that the text gives a function's parameters, or else `arg0`, `arg1`, …"""
    names = [parameter.name_hint or f"arg{k}" for k, parameter in enumerate(parameters)]
    return names if len(set(names)) == len(names) else [f"arg{k}" for k in range(len(names))]


def find_entry(module: ModuleOp, name: str | None) -> Operation:
    """The function or the kernel of this name. Without one: `main`, or else the only one."""
    functions = [op for op in symbols_in(module) if is_host_function(op)]
    kernels = kernel_names(module)
    if name is None:
        public = [op for op in functions if inherent(op, "sym_visibility") != StringAttr("private")]
        mains = [op for op in functions if name_of(op) == "main"]
        chosen = mains or public or functions or [*kernels]
    else:
        wanted = name.replace("@", "")
        chosen = (
            [op for op in functions if name_of(op) == wanted]
            or [op for op in kernels if wanted in (name_of(op), qualified_name(op))]
            or [op for op in kernels if wanted == qualified_name(op).partition("::")[0]]
        )
    if len(chosen) == 1:
        return chosen[0]
    names = ", ".join(map(repr, [*map(name_of, functions), *kernels.values()]))
    named = "" if name is None else f" named {name!r}"
    raise CompileError(
        f"the module holds {len(chosen)} functions or kernels{named}, not one",
        code="E-NO-KERNEL",
        fix=f"choose one of {names} with `--entry` or `entry=`." if names else "define a function.",
        place=place_of(chosen[1] if chosen else module),
    )


def reachable(roots: Sequence[Operation]) -> list[Operation]:
    """These symbols, and all that they name, however indirectly."""
    found = list(roots)
    for symbol in found:
        for op in symbol.walk():
            if (target := target_of(op)) is not None and target not in found:
                found.append(target)
    return found


def keep_reachable(module: ModuleOp, roots: Sequence[Operation]) -> None:
    kept = set(reachable(roots))
    for op in [op for op in symbols_in(module) if op not in kept]:
        op.detach()
    for op in [op for op in module.ops if op.name in _TABLES and not any(symbols_in(op))]:
        op.detach()
