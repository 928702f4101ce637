"""The memrefs of a host function. Their bytes move between host and device only when they must.

MLIR's runner has one memory, which the host and every kernel see. Here an allocation may have a
copy on each side, and knows which are current. A launch leaves its results on the device, and the
host's next load fetches them. Nothing is allocated on a side until it is used there.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from vyre.backends.device import Device
from vyre.backends.target import MemoryKind
from vyre.common.errors import DeviceError, LaunchError
from vyre.runtime.launch.arrays import DeviceArray, allocate
from vyre.runtime.launch.layouts import rows_of, starts_on_chunk
from vyre.runtime.launch.views import View


class Allocation:
    """Bytes on the host, the device or both. They start as copies of `fill`, or uninitialised."""

    __slots__ = ("device", "fill", "host", "is_on_device", "is_on_host", "memory", "nbytes")

    def __init__(self, device: Device[Any], nbytes: int, fill: NDArray[Any] | None = None) -> None:
        self.device, self.nbytes, self.fill = device, nbytes, fill
        self.host: Any = None
        self.memory: Any = None
        self.is_on_host = self.is_on_device = False

    @classmethod
    def of_host(cls, device: Device[Any], array: NDArray[Any]) -> Allocation:
        """The memory of a flat NumPy array."""
        allocation = cls(device, array.nbytes)
        allocation.host, allocation.is_on_host = array.view(np.uint8), True
        return allocation

    @classmethod
    def of_device(cls, device: Device[Any], memory: Any, nbytes: int) -> Allocation:
        allocation = cls(device, nbytes)
        allocation.memory, allocation.is_on_device = memory, True
        return allocation

    @property
    def is_untouched(self) -> bool:
        return not (self.is_on_host or self.is_on_device)

    def to_host(self) -> NDArray[np.uint8]:
        if not self.is_on_host:
            if self.is_untouched:
                self.host = _zeros(self.nbytes)
                if self.fill is not None and self.fill.any():
                    self.host.view(self.fill.dtype)[:] = self.fill
            elif self.device.target.memory is MemoryKind.HOST:
                self.device.wait()
                self.host = self.memory[: self.nbytes]
            elif self.host is None:
                self.host = self.device.read(self.memory, 0, self.nbytes)
            else:
                self.host[:] = self.device.read(self.memory, 0, self.nbytes)
            self.is_on_host = True
        return self.host  # type: ignore[no-any-return]

    def to_device(self) -> Any:
        if not self.is_on_device:
            device, fill = self.device, self.fill
            if self.is_untouched and (fill is None or not fill.any()):
                self.memory = allocate(device, self.nbytes, "a memref", zeroed=fill is not None)
            elif device.target.memory is MemoryKind.HOST:
                self.memory = self.to_host()
            else:
                if self.memory is None:
                    self.memory = allocate(device, self.nbytes, "a memref", zeroed=False)
                device.write(self.memory, self.to_host())
            self.is_on_device = True
        return self.memory


def _zeros(nbytes: int) -> NDArray[np.uint8]:
    try:
        return np.zeros(nbytes, np.uint8)
    except MemoryError:
        cause = f"the host cannot allocate {nbytes:,} bytes"
        raise DeviceError(cause, code="E-LIMIT", fix="use smaller memrefs.") from None


class Buffer:
    """An allocation as elements of one type. Out of bounds is as it is in a kernel."""

    __slots__ = ("_array", "_elements", "allocation", "count", "dtype")

    def __init__(
        self, allocation: Allocation, dtype: np.dtype[Any], array: DeviceArray | None = None
    ) -> None:
        self.allocation, self.dtype, self._array = allocation, dtype, array
        self.count = allocation.nbytes // dtype.itemsize
        self._elements: Any = None

    def on_host(self, *, writes: bool = False) -> NDArray[Any]:
        allocation = self.allocation
        elements = allocation.to_host()[: self.count * self.dtype.itemsize].view(self.dtype)
        allocation.is_on_device &= not writes
        # Host code computes with Python's integers, and with the bits of a 16-bit float.
        is_wide_float = self.dtype.kind == "f" and self.dtype.itemsize > 2
        bits = elements.view(np.uint16) if self.dtype == np.float16 else elements
        self._elements = elements if is_wide_float else memoryview(bits)  # type: ignore[arg-type]
        return elements

    def on_device(self, writes: bool) -> DeviceArray:
        allocation = self.allocation
        if not allocation.is_on_device or self._array is None:
            self._array = DeviceArray(
                allocation.device, allocation.to_device(), self.dtype, (self.count,)
            )
        if writes:
            allocation.is_on_host = False
        return self._array

    def load(self, index: int, zero: Any) -> Any:
        if not self.allocation.is_on_host or self._elements is None:
            self.on_host()
        return self._elements[index] if index < self.count else zero

    def store(self, index: int, value: Any) -> None:
        if not self.allocation.is_on_host or self._elements is None:
            self.on_host()
        if index < self.count:
            self._elements[index], self.allocation.is_on_device = value, False


def contiguous_strides(extents: Sequence[int]) -> tuple[int, ...]:
    return tuple(prod(extents[k + 1 :]) for k in range(len(extents)))


class MemRef(NamedTuple):
    """A descriptor. As in a kernel, its numbers count elements modulo 2^32."""

    buffer: Buffer
    offset: int
    extents: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def new(
        cls, device: Device[Any], dtype: np.dtype[Any], fill: Any, extents: tuple[int, ...]
    ) -> MemRef:
        if (count := prod(extents)) >> 32 or min(extents, default=0) < 0:
            raise LaunchError(
                f"a memref of the shape {list(extents)} cannot be allocated",
                code="E-LIMIT",
                fix="keep its extents from 0, and their product below 2^32.",
            )
        buffer = Buffer(Allocation(device, count * dtype.itemsize, fill), dtype)
        return cls(buffer, 0, extents, contiguous_strides(extents))

    @property
    def steps(self) -> list[int]:
        """The strides, with their signs."""
        return [stride - (stride >> 31 << 32) for stride in self.strides]

    def rows(self) -> tuple[bool, bool]:
        """Whether its rows are aligned, and whole, as `rows_of` defines them.

        Neither holds unless the view starts its buffer, fits it, and has exactly one stride of 1.
        """
        steps, buffer = tuple(self.steps), self.buffer
        last = sum((n - 1) * step for n, step in zip(self.extents, steps, strict=True))
        if steps.count(1) != 1 or 0 in steps or not 0 == self.offset <= last < buffer.count:
            return False, False
        view = View(self.extents, steps)
        return rows_of(view, starts_on_chunk(buffer.on_device(False)), 8 * buffer.dtype.itemsize)

    def numpy(self, *, writes: bool = False) -> NDArray[Any]:
        """The elements, as a view of the host's copy."""
        elements = self.buffer.on_host(writes=writes)
        reach = [(n - 1) * step for n, step in zip(self.extents, self.steps, strict=True)]
        first, last = (self.offset + sum(choose(x, 0) for x in reach) for choose in (min, max))
        if all(self.extents) and not 0 <= first <= last < self.buffer.count:
            raise LaunchError(
                f"a view reaches from element {first:,} to {last:,} of {self.buffer.count:,}",
                code="E-BOUNDS",
                fix="keep each subview inside the memref that it is taken from.",
            )
        strides = [step * elements.itemsize for step in self.steps]
        return as_strided(elements[self.offset :], self.extents, strides)

    def overlaps(self, other: MemRef) -> bool:
        if self.buffer.allocation is not other.buffer.allocation:
            return False
        # NumPy's solver needs only addresses, so these arrays have one byte of memory.
        byte = np.zeros(1, np.uint8)
        views = []
        for each in (self, other):
            size = each.buffer.dtype.itemsize
            start = as_strided(byte, (each.offset * size + size,), (1,))[-size:]
            views.append(
                as_strided(start, (*each.extents, size), (*(x * size for x in each.steps), 1))
            )
        return bool(np.shares_memory(views[0], views[1]))
