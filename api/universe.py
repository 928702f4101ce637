"""The `xdsl.universe` entry point, through which any `xdsl-opt` finds our dialect and passes.

Every xDSL tool imports this module when it starts, so nothing here loads until it is asked for.
Each package of passes lists its own, as `PASSES = {name: "module:Class"}`.
"""

from __future__ import annotations

from functools import partial
from importlib import import_module
from pkgutil import resolve_name

from xdsl.universe import Universe

_PACKAGES = (
    *(f"passes.{name}" for name in ("lower", "uniformity", "optimize", "converge")),
    *(f"passes.{name}" for name in ("legalize", "shader")),
    *(f"backends.{name}" for name in ("ptx", "wgsl", "spirv")),
)

UNIVERSE = Universe(
    all_dialects={"vyre": partial(resolve_name, "vyre.dialects.registry:Vyre")},
    all_passes={
        name: partial(resolve_name, f"vyre.{package}.{path}")
        for package in _PACKAGES
        for name, path in import_module(f"vyre.{package}").PASSES.items()
    },
)
