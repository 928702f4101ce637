"""Choosing a device. A backend that is asked for by name never falls back to another."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from vyre.backends.device import Device
from vyre.dialects.errors import DeviceError, InputError

_FOLDERS = {"cuda": "ptx", "spirv": "spirv", "wgsl": "wgsl", "reference": "reference"}
BACKENDS = tuple(_FOLDERS)


def check_backend(backend: str) -> str:
    if backend not in BACKENDS:
        raise InputError(
            f"there is no backend {backend!r}",
            code="E-BACKEND",
            fix=f"use one of auto, {', '.join(BACKENDS)}.",
        )
    return backend


@cache
def _open(backend: str) -> Device[Any]:
    device: Device[Any] = import_module(f"vyre.backends.{_FOLDERS[backend]}.device").open_device()
    return device


def _available() -> Iterator[Device[Any]]:
    for backend in BACKENDS:
        try:
            yield _open(backend)
        except DeviceError:
            continue


@cache
def _best() -> Device[Any]:
    return next(d for d in _available() if d.is_hardware or d.backend == "reference")


def get_device(backend: str = "auto", *, comm: Any = None) -> Device[Any]:
    """The device of a backend. `"auto"` is CUDA, else a hardware GPU, else the reference.

    All ranks of `comm` make the call, and each opens the GPU of its place on its machine.
    """
    if comm is not None:
        from vyre.runtime.ranks.team import Team

        with Team.of(comm).together("opening a device"):
            return get_device(backend)
    return _best() if backend == "auto" else _open(check_backend(backend))


def list_devices() -> list[Device[Any]]:
    """The device of each backend that has one here."""
    return list(_available())
