"""What the runtime needs of a backend: memory, loading, and dispatching.

Everything that is the same on every backend, such as checking arguments, inferring grids, driving
phases and reporting traps, is the runtime's work and not a device's.
"""

from __future__ import annotations

import ctypes
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from vyre.backends.target import Limits, Target
from vyre.common.errors import DeviceError
from vyre.dialects.syntax import Size

T = TypeVar("T")
MemoryT = TypeVar("MemoryT")
Location: TypeAlias = tuple[Any, int, np.dtype[Any], int]
"""An array as a launch needs it: the handle and address of its memory, its type, and its bytes."""


class DeviceSelector:
    """Which of a machine's equally good GPUs this process takes, when it opens a device."""

    local_rank: int | None = None

    @classmethod
    def choose(cls, candidates: Sequence[T], key: Callable[[T], int]) -> T:
        """One of the candidates with the least key. Ranks take them in turn."""
        least = min(map(key, candidates))
        best = [candidate for candidate in candidates if key(candidate) == least]
        return best[(cls.local_rank or 0) % len(best)]


class Executable(ABC):
    """A kernel that is loaded on a device."""

    resident: int = 0
    """For a cooperative kernel, the most workgroups that the device holds at once."""

    @abstractmethod
    def dispatch(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size | None = None
    ) -> None:
        """Start one dispatch, after all earlier work, without waiting for it.

        `arguments` follow the interface: for a buffer the handle that `Device.locate` gives, and
        else a number that is in range. No extent is 0 or past the device's limit. `grid` is the
        caller's whole grid, for an interpreter whose IR still asks for it.
        """


class Device(ABC, Generic[MemoryT]):
    """One device of one backend. Its memory is freed when the last reference to it goes."""

    is_automatic = True
    """Whether the backend `"auto"` may choose it."""
    caches_objects = False
    """Whether `load` compiles a binary further, and takes `cache=True` to keep that on disk."""

    def __init__(self, name: str, target: Target) -> None:
        self.name, self.target, self.backend = name, target, target.backend
        self.locators: dict[type, Callable[[Any], Location | None]] = {}
        """For other libraries' types of array, the location of one that is usable as it is."""

    @property
    def limits(self) -> Limits:
        return self.target.limits

    @property
    def conversion(self) -> ModulePass | None:
        return self.target.conversion

    @abstractmethod
    def allocate(self, nbytes: int, *, zeroed: bool = True) -> MemoryT:
        """New memory. Any size will do, 0 too; the device pads it as its code needs."""

    def locate(self, memory: MemoryT) -> tuple[Any, int]:
        """The handle that a dispatch takes, and an address that shows alignment and overlap.

        By default memories are aligned and disjoint, so each gets an address range of its own.
        """
        return memory, id(memory) << 40

    def selected(self) -> AbstractContextManager[Any]:
        """A context in which other libraries compute and allocate on this device."""
        return nullcontext()

    @abstractmethod
    def clear(self, memory: MemoryT) -> None:
        """Fill with zeros, after all earlier work."""

    @abstractmethod
    def write(self, memory: MemoryT, data: NDArray[np.uint8]) -> None:
        """Copy bytes to the start of the memory, after all earlier work."""

    @abstractmethod
    def read(self, memory: MemoryT, start: int, nbytes: int) -> NDArray[np.uint8]:
        """Wait for all earlier work, and give a new array with a copy of these bytes."""

    def stream(self) -> int | None:
        """A number for the caller's stream, whose work runs in order; None while it is captured."""
        return 0

    def flush(self) -> None:
        """Let the device start on the work so far, if it would otherwise wait for more."""

    def mailbox(self, nbytes: int) -> MemoryT:
        """New memory for a few words that kernels write, and the host takes with `read_later`."""
        return self.allocate(nbytes, zeroed=False)

    def read_later(self, mailbox: MemoryT, nbytes: int) -> Callable[[], NDArray[np.uint8]]:
        """A `read` to be made later, of a mailbox that work started from now on does not change.

        Where the device can, the read does not wait for that work.
        """
        self.flush()
        return lambda: self.read(mailbox, 0, nbytes)

    @abstractmethod
    def load(self, code: Operation) -> Executable:
        """Load a `vyre.kernel.binary`, or a `vyre.kernel.func` where there is no conversion."""

    @abstractmethod
    def wait(self) -> None:
        """Wait for all earlier work."""

    def seconds(self, work: Callable[[], object]) -> float:
        """How long the work takes. A device with a clock of its own uses that."""
        self.wait()
        start = time.perf_counter()
        work()
        self.wait()
        return time.perf_counter() - start

    def disown(self) -> None:
        """In a forked child, refuse every use from now on, by the parent's kernels and arrays too.

        The driver's threads did not come along, so even freeing its objects could wait for ever.
        """
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))
        self.__class__ = type(type(self).__name__, (type(self),), {"__getattribute__": _refuse})

    def __repr__(self) -> str:
        return f"<{self.backend} device {self.name!r}>"


def _refuse(device: Device[Any], name: str) -> Any:
    """The attributes of a disowned device. It changes class, so that no other pays for a test."""
    if name.startswith("__") or name in ("backend", "name", "is_automatic"):
        return object.__getattribute__(device, name)
    raise forked(device.backend)


def forked(backend: str) -> DeviceError:
    return DeviceError(
        f"the backend {backend} cannot run in a process that was forked after a GPU's driver "
        "was opened",
        code="E-FORK",
        fix='start workers with `multiprocessing.get_context("spawn")`, or fork before the first '
        "use of a device.",
    )
