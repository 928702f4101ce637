"""Kernels and functions as symbols of their module, and the choice of one kernel as its entry."""

from __future__ import annotations

from operator import attrgetter

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolOpInterface

from vyre.common.errors import CompileError
from vyre.dialects.base import place_of
from vyre.dialects.upstream import ENTRY, is_upstream_program


class Symbol(SymbolOpInterface):
    """A symbol that keeps its name in its `symbol_name`. `SymbolTable.lookup_symbol` finds it."""

    def get_sym_attr_name(self, op: Operation) -> StringAttr:
        return StringAttr(name_of(op))

    def verify(self, op: Operation) -> None:
        """Any text is a name."""


class EntryPoint(Symbol):
    """A symbol that can be launched: a kernel, at any stage of its compilation."""


name_of: attrgetter[str] = attrgetter("symbol_name")


def kernels_of(module: ModuleOp) -> list[Operation]:
    """The kernels of a module: programs, lowered functions and binaries."""
    return [op for op in module.ops if op.has_trait(EntryPoint, value_if_unregistered=False)]


def entry_of(module: ModuleOp, entry: str | None = None) -> Operation:
    """The kernel of this name, or the only one."""
    kernels = kernels_of(module)
    chosen = [op for op in kernels if entry in (None, name_of(op))]
    if len(chosen) == 1:
        return chosen[0]
    names = dict.fromkeys(repr(name_of(op)) for op in kernels)
    if not kernels:
        fix = "give a module with a `vyre.program.kernel` or a `vyre.kernel.func`."
    elif len({*map(name_of, chosen)}) == 1:
        fix = "give each kernel a name of its own."
    else:
        fix = f"choose one of {', '.join(names)} with `--entry` or `entry=`."
    named = "" if entry is None else f" named {entry!r}"
    raise CompileError(
        f"the module holds {len(chosen)} kernels{named}, not one",
        code="E-NO-KERNEL",
        fix=fix,
        place=place_of(chosen[1] if chosen else module),
    )


def keep_entry(module: ModuleOp, entry: str | None) -> None:
    """Erase every kernel but the entry. Functions stay.

    An upstream program has no kernels yet, so it only notes the choice.
    """
    if entry is not None and is_upstream_program(module):
        module.attributes[ENTRY] = StringAttr(entry)
        return
    kept = entry_of(module, entry)
    for op in kernels_of(module):
        if op is not kept:
            module.body.block.erase_op(op)
