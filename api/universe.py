"""The `xdsl.universe` entry point, through which any `xdsl-opt` finds our dialect and passes.

Every xDSL tool imports this module when it starts, so nothing here loads until it is asked for.
Each package of passes lists its own, as `PASSES = {name: "module:Class"}`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from xdsl.universe import Universe

_PACKAGES = (
    *("passes", "passes.lower", "passes.upstream", "passes.arrays", "passes.tile"),
    *("passes.analysis.uniformity", "passes.optimize", "passes.grid_sync", "passes.convergence"),
    *("passes.legalize", "passes.shader"),
    *("backends.ptx", "backends.wgsl", "backends.spirv", "backends.cpu"),
)
_TARGETS = "ptx", "wgsl", "spirv", "llvm", "envelope", "uniformity", "memory", "resources"


def _format(name: str) -> Callable[[], Any]:
    # xDSL tells a factory from the older kind of frontend or target by its empty signature.
    return lambda: resolve_name(f"vyre.tools.opt.formats:{name}")


UNIVERSE = Universe(
    all_dialects={"vyre": partial(resolve_name, "vyre.dialects.registry:Vyre")},
    all_passes={
        name: partial(resolve_name, f"vyre.{package}.{path}")
        for package in _PACKAGES
        for name, path in import_module(f"vyre.{package}").PASSES.items()
    },
    all_frontends={"vir": _format("BlobFrontend"), "vyre": _format("EnvelopeFrontend")},
    all_targets={f"vyre-{name}": _format(f"{name.title()}Target") for name in _TARGETS},
)
