"""What `ShaderDevice` needs of wgpu and of Vulkan: buffers, pipelines, and one queue."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.backends.target import Limits
from vyre.common.errors import DeviceError
from vyre.dialects.syntax import Size

BATCH_PARAMETER_BYTES = 1 << 16
PARAMETER_ALIGNMENT = 256
STAGING_BYTES = 16 << 20
MOST_BIND_GROUPS = 1024
NVIDIA = 0x10DE
_SPIN_SECONDS = 0.003


class Layout(NamedTuple):
    """The shape of a bind group: the size of binding 0, and which buffers are writable."""

    parameter_bytes: int
    writable: tuple[bool, ...]


class Driver(ABC):
    """A thin layer over one API. Commands are recorded into a batch, and run in order.

    Every offset and size is a multiple of 4, and a transfer is at most `STAGING_BYTES`.
    """

    errors: ClassVar[tuple[type[Exception], ...]]
    """What the API raises."""
    name: str
    limits: Limits
    is_hardware: bool
    features: frozenset[str]
    """What the device offers, named as the conversion's `features` names it."""
    fixed_subgroups: bool
    """Whether a pipeline that uses subgroups gets ones of 32, with all the operations."""
    has_clock: bool

    @abstractmethod
    def create_buffer(self, size: int) -> Any: ...

    @abstractmethod
    def destroy_buffer(self, buffer: Any) -> None:
        """Free a buffer that no command and no bind group uses."""

    @abstractmethod
    def create_pipeline(self, text: str, layout: Layout, workgroup: Size) -> Any: ...

    @abstractmethod
    def destroy_pipeline(self, pipeline: Any) -> None:
        """Free a pipeline that no command uses."""

    @abstractmethod
    def create_bind_group(self, layout: Layout, buffers: Sequence[Any]) -> Any:
        """Bind buffers for dispatches. At most `MOST_BIND_GROUPS` exist at once."""

    @abstractmethod
    def destroy_bind_groups(self) -> None:
        """Free them all, when no command uses any."""

    @abstractmethod
    def dispatch(self, pipeline: Any, bind_group: Any, offset: int, workgroups: Size) -> None:
        """Record a dispatch whose parameters are at this offset in the batch's."""

    @abstractmethod
    def clear(self, buffer: Any, size: int) -> None:
        """Record filling the start of a buffer with zeros."""

    @abstractmethod
    def stamp(self, index: int) -> None:
        """Record a timestamp, as the start (0) or the end (1) of an interval."""

    @abstractmethod
    def interval(self) -> float:
        """The seconds between the two stamps, when all work is done."""

    @abstractmethod
    def set_parameters(self, parameters: bytearray) -> None:
        """Give the batch its parameters, just before it is submitted."""

    @abstractmethod
    def submit(self) -> None:
        """Start the batch, if there is one. This waits only if too many are running."""

    @abstractmethod
    def wait(self) -> None:
        """Wait for every batch that was submitted."""

    @abstractmethod
    def upload(self, buffer: Any, offset: int, data: NDArray[np.uint8]) -> None:
        """Copy to the device after the batch, which this may submit."""

    @abstractmethod
    def download(self, buffer: Any, offset: int, out: NDArray[np.uint8]) -> None:
        """Submit the batch, wait, and copy from the device."""

    def spin(self, is_done: Callable[[], object]) -> None:
        """Busy-wait on a GPU for a short while, since a thread that sleeps is woken late."""
        deadline = time.perf_counter() + _SPIN_SECONDS
        while self.is_hardware and not is_done() and time.perf_counter() < deadline:
            pass


def no_device(backend: str, cause: object) -> DeviceError:
    return DeviceError(
        f"there is no device for the `{backend}` backend: {cause}",
        code="E-NO-DEVICE",
        fix="install a Vulkan driver. Without a GPU, Debian's `mesa-vulkan-drivers` and "
        "`libvulkan1` will do.",
    )


@contextmanager
def without_display() -> Iterator[None]:
    """Turn off Mesa's layer that orders devices by display, and complains if there is none."""
    was_set = "NODEVICE_SELECT" in os.environ
    os.environ.setdefault("NODEVICE_SELECT", "1")
    try:
        yield
    finally:
        if not was_set:
            del os.environ["NODEVICE_SELECT"]
