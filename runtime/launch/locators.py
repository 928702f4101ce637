"""For each type of array, how a fast launch finds its memory. None is copied or converted."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from vyre.backends.device import Device, Location
from vyre.backends.ptx.device import CudaDevice
from vyre.backends.target import MemoryKind
from vyre.runtime.launch import tensors
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.tensors import ViewLocation

T = TypeVar("T")


class _ByType(dict[type, T]):
    """Filled as types turn up, since a library may be imported after a kernel is compiled."""

    def __init__(self, make: Callable[[type], T]) -> None:
        self._make = make

    def __missing__(self, kind: type) -> T:
        return self.setdefault(kind, self._make(kind))


def _nowhere(array: object) -> None:
    return None


@cache
def locators(device: Device[Any], writes: bool) -> dict[type, Callable[[Any], Location | None]]:
    """The locators of contiguous arrays, for an argument that the kernel reads or also writes."""

    def make(kind: type) -> Callable[[Any], Location | None]:
        if kind is DeviceArray:
            return lambda array: array.location if array.device is device else None
        if tensors.is_plain_tensor(kind):
            return tensors.tensor_locator(device, writes=writes)
        return device.locators.get(kind, _nowhere)

    return _ByType(make)


@cache
def view_locators(
    device: Device[Any], writes: bool
) -> dict[type, Callable[[Any], ViewLocation | None]]:
    """The locators of strided arrays. Only those of CuPy and PyTorch on CUDA take any strides."""

    def make(kind: type) -> Callable[[Any], ViewLocation | None]:
        cuda, locate = cast(CudaDevice, device), locators(device, writes)[kind]

        def of_cupy(array: Any) -> ViewLocation | None:
            if (data := array.data).device_id != cuda.ordinal:
                return None
            return (address := data.ptr), address, (array.dtype, array.shape, array.strides)

        def of_contiguous(array: Any) -> ViewLocation | None:
            location = locate(array)
            return location and (location[0], location[1], (location[2], array.shape))

        if device.target.memory is not MemoryKind.CUDA:
            return of_contiguous
        if tensors.is_plain_tensor(kind):
            return tensors.tensor_view_locator(device, writes=writes)
        return of_cupy if kind is cuda.cupy.ndarray else of_contiguous

    return _ByType(make)
