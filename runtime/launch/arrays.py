"""Arrays that stay on a device between launches."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from threading import get_ident
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from vyre.backends.device import Device, Location
from vyre.common.errors import DeviceError, InputError
from vyre.runtime.devices import get_device
from vyre.runtime.launch import foreign


def allocate(device: Device[Any], nbytes: int, what: str, *, zeroed: bool = True) -> Any:
    """Memory on a device, or an error that names the limit."""
    if nbytes > device.limits.buffer_bytes:
        raise DeviceError(
            f"{what} takes {nbytes:,} bytes, and a buffer on {device.name} holds at most"
            f" {device.limits.buffer_bytes:,}",
            code="E-LIMIT",
            fix="split the data, or use a backend with larger buffers.",
        )
    return device.allocate(nbytes, zeroed=zeroed)


def upload(device: Device[Any], array: NDArray[Any], what: str) -> Any:
    """A copy of a host array's elements, in C order, on a device."""
    memory = allocate(device, array.nbytes, what, zeroed=False)
    device.write(memory, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
    return memory


def _check(shape: tuple[Any, ...], dtype: np.dtype[Any]) -> None:
    if dtype.kind in "OSU" or not all(isinstance(n, int) and n >= 0 for n in shape):
        raise InputError(
            f"there is no device array of {dtype} with the shape {shape}",
            code="E-ARGUMENT",
            fix="give a type of number, and extents that are integers from 0.",
        )


def _refusal(cause: str, fix: str) -> InputError:
    return InputError(f"the array {cause}", code="E-ARGUMENT", fix=fix)


@dataclass(frozen=True, init=False, eq=False, repr=False)
class DeviceArray:
    """A contiguous array on one device, which kernels on that device use without a copy."""

    device: Device[Any]
    memory: Any
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int = field(init=False)
    location: Location = field(init=False)

    def __init__(
        self, device: Device[Any], memory: Any, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> None:
        # Every launch asks for the last two. The dict is quicker than a frozen class's setters.
        own, nbytes = self.__dict__, prod(shape) * dtype.itemsize
        own["device"], own["memory"], own["dtype"], own["shape"] = device, memory, dtype, shape
        own["nbytes"], own["location"] = nbytes, (*device.locate(memory), dtype, nbytes)

    @classmethod
    def of(cls, array: ArrayLike, backend: str = "auto") -> DeviceArray:
        """A copy of an array, which is made through the host."""
        device, host = get_device(backend), foreign.take(array, _refusal)
        _check(host.shape, host.dtype)
        return cls(device, upload(device, host, "the array"), host.dtype, host.shape)

    @classmethod
    def zeros(
        cls, shape: int | tuple[int, ...], dtype: DTypeLike, backend: str = "auto"
    ) -> DeviceArray:
        """A new array of zeros."""
        return cls._new(shape, dtype, backend, zeroed=True)

    @classmethod
    def empty(
        cls, shape: int | tuple[int, ...], dtype: DTypeLike, backend: str = "auto"
    ) -> DeviceArray:
        """A new array that is not initialised."""
        return cls._new(shape, dtype, backend, zeroed=False)

    @classmethod
    def _new(
        cls, shape: int | tuple[int, ...], dtype: DTypeLike, backend: str, *, zeroed: bool
    ) -> DeviceArray:
        device, item = get_device(backend), np.dtype(dtype)
        extents = tuple(np.ravel(shape).tolist())
        _check(extents, item)
        memory = allocate(device, prod(extents) * item.itemsize, "the array", zeroed=zeroed)
        return cls(device, memory, item, extents)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def clear(self) -> None:
        """Fill with zeros, without waiting."""
        self.device.clear(self.memory)

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Wait for the device, and copy a slice of the flattened array to the host."""
        span, item = range(self.size)[start:stop], self.dtype.itemsize
        return self.device.read(self.memory, span.start * item, len(span) * item).view(self.dtype)

    def numpy(self) -> NDArray[Any]:
        """Wait for the device, and copy the array to the host."""
        return self.read().reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a device array reaches the host only as a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        own = self.memory.__cuda_array_interface__
        return {**own, "shape": self.shape, "typestr": self.dtype.str, "descr": self.dtype.descr}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or a pickle, has the same items in new memory on the same backend."""
        return DeviceArray.of, (self.numpy(), self.device.backend)

    def __repr__(self) -> str:
        return f"<DeviceArray {self.dtype}{list(self.shape)} on {self.device.backend}>"


def reusable(device: Device[Any], purpose: str, count: int, dtype: np.dtype[Any]) -> DeviceArray:
    """A few items, which the thread's next work for that purpose in this stream gets again.

    That spares a short call an allocation. The purpose `"mailbox"` gives a `Device.mailbox`.
    """
    stream = device.stream()
    make = _kept.__wrapped__ if stream is None else _kept
    return make(device, purpose, count, dtype, get_ident(), stream)


@lru_cache(maxsize=256)
def _kept(
    device: Device[Any], purpose: str, count: int, dtype: np.dtype[Any], *owner: object
) -> DeviceArray:
    nbytes, is_mailbox = count * dtype.itemsize, purpose == "mailbox"
    memory = device.mailbox(nbytes) if is_mailbox else device.allocate(nbytes, zeroed=False)
    return DeviceArray(device, memory, dtype, (count,))
