"""Choosing a device. A backend that is asked for by name never falls back to another.

A process has one device of each backend. No GPU driver survives a fork, so a child of a process
that has opened one is left with the CPU and the reference.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from vyre.backends.device import Device, forked
from vyre.backends.interrupts import uninterrupted
from vyre.backends.registry import BACKENDS, check_backend
from vyre.common.errors import DeviceError


class _Devices:
    """The devices of this process, each opened by the first thread to ask for it."""

    def __init__(self) -> None:
        self.opened: dict[str, Device[Any]] = {}
        self.inherited: list[Device[Any]] = []
        self._lock = threading.RLock()
        self._may_open_drivers = True
        self._is_opening_driver = False

    def open(self, backend: str) -> Device[Any]:
        if backend not in self.opened:
            with self._lock:
                if backend not in self.opened:
                    self._open(backend)
        return self.opened[backend]

    @uninterrupted
    def _open(self, backend: str) -> None:
        self._is_opening_driver = BACKENDS[backend].has_driver
        try:
            if self._is_opening_driver and not self._may_open_drivers:
                raise forked(backend)
            self.opened[backend] = BACKENDS[backend].module().open_device()
        finally:
            self._is_opening_driver = False

    def after_fork(self) -> None:
        """In the child, where the thread that held the lock may not exist."""
        self._lock = threading.RLock()
        for backend in [name for name in self.opened if BACKENDS[name].has_driver]:
            self.inherited.append(self.opened.pop(backend))
            self.inherited[-1].disown()
        if self.inherited or self._is_opening_driver:
            self._may_open_drivers = False
            _best.cache_clear()


_devices = _Devices()
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_devices.after_fork)


def _available() -> Iterator[Device[Any]]:
    for backend in BACKENDS:
        try:
            yield _devices.open(backend)
        except DeviceError:
            continue


@cache
def _best() -> Device[Any]:
    for device in _devices.inherited:
        if device.is_automatic:  # the CPU would take its place in silence
            raise forked(device.backend)
    return next(device for device in _available() if device.is_automatic)


def get_device(backend: str = "auto", *, comm: Any = None) -> Device[Any]:
    """The device of a backend. `"auto"` is CUDA, else a hardware GPU, else the CPU.

    All ranks of `comm` make the call, and each opens the GPU numbered by its rank on its machine.
    """
    if comm is not None:
        from vyre.runtime.team import Team

        with Team.of(comm).together("opening a device"):
            return get_device(backend)
    return _best() if backend == "auto" else _devices.open(check_backend(backend))


def list_devices() -> list[Device[Any]]:
    """The device of each backend that has one here."""
    return list(_available())
