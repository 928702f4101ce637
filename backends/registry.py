"""The backends, by name. The `device.py` of each has a `make_target()` and an `open_device()`."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from vyre.backends.target import Target
from vyre.common.errors import InputError


class Backend(NamedTuple):
    folder: str
    has_driver: bool = True
    """Whether its device opens a GPU's driver, which does not survive a fork."""

    def module(self) -> Any:
        return import_module(f"vyre.backends.{self.folder}.device")


BACKENDS = {
    "cuda": Backend("ptx"),
    "spirv": Backend("spirv"),
    "wgsl": Backend("wgsl"),
    "cpu": Backend("cpu", has_driver=False),
    "reference": Backend("reference", has_driver=False),
}
"""In the order that `"auto"` tries them."""


def check_backend(backend: str) -> str:
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise InputError(
            f"there is no backend {backend!r}",
            code="E-BACKEND",
            fix=f"use one of auto, {', '.join(BACKENDS)}.",
        )
    return backend


@cache
def target_of(backend: str, **options: Any) -> Target:
    """A backend's target with no device, given its conversion's options: `("cuda", sm=90)`."""
    target: Target = BACKENDS[backend].module().make_target(**options)
    return target
