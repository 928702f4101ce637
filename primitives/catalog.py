"""Every kernel of the primitives, for trying a pass or an analysis on real programs."""

from __future__ import annotations

from importlib import import_module

from xdsl.dialects.builtin import ModuleOp

import vyre
from vyre.passes.cloning import copy_module
from vyre.runtime.compile.garbage import collecting_rarely

_MODULES = (
    "calls",
    "blocks",
    "reduction",
    "sorting",
    "forest",
    "components",
    "csr",
    "csr_components",
    "disjoint_set",
    "graph",
    "search.single",
    "search.multiple",
    "search.paths",
    "distributed.components",
    "distributed.search",
)


@collecting_rarely()
def programs() -> dict[str, ModuleOp]:
    """A copy of each kernel's `vyre.program` module, by the kernel's name."""
    return {
        name: copy_module(thing.program)
        for module in _MODULES
        for name, thing in vars(import_module(f"{__package__}.{module}")).items()
        if isinstance(thing, vyre.PythonKernel)
    }
