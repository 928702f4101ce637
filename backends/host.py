"""A device whose memory is the host's."""

from __future__ import annotations

from abc import ABC
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.backends.device import Device
from vyre.common.errors import DeviceError


def _bytes(memory: NDArray[Any]) -> NDArray[np.uint8]:
    return memory.reshape(-1).view(np.uint8)


class HostDevice(Device[NDArray[Any]], ABC):
    """Its memory is a contiguous NumPy array, and its work is done when a call returns."""

    def allocate(self, nbytes: int, *, zeroed: bool = True) -> NDArray[np.uint8]:
        try:
            return np.zeros(nbytes, np.uint8)
        except MemoryError:
            raise DeviceError(
                f"the host cannot allocate {nbytes:,} bytes",
                code="E-LIMIT",
                fix="use smaller buffers.",
            ) from None

    def clear(self, memory: NDArray[Any]) -> None:
        _bytes(memory).fill(0)

    def write(self, memory: NDArray[Any], data: NDArray[np.uint8]) -> None:
        _bytes(memory)[: len(data)] = data

    def read(self, memory: NDArray[Any], start: int, nbytes: int) -> NDArray[np.uint8]:
        return _bytes(memory)[start : start + nbytes].copy()

    def wait(self) -> None:
        """There is never earlier work."""
