"""Other libraries' CUDA arrays, without a copy and in order with their streams.

A launch goes to the caller's stream: PyTorch's current one if a tensor is among the arguments,
else CuPy's. Any other stream that an array names waits for the launch, and the launch for it.
"""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from vyre.backends.device import Device

_DLPACK_CUDA_DEVICES = (2, 13)  # plain and managed memory

_in_flight: deque[tuple[Any, Any]] = deque()
"""Arrays whose owner might reuse their memory, each with the event after its last launch."""


def is_on_cuda(value: Any) -> bool:
    if hasattr(value, "__dlpack_device__"):
        return value.__dlpack_device__()[0] in _DLPACK_CUDA_DEVICES
    return hasattr(value, "__cuda_array_interface__")


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


class _StreamHandle:
    """A stream that another library owns, in the form that CuPy adopts."""

    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


def _stream(pointer: int) -> Any:
    import cupy

    null = cupy.cuda.Stream.null
    return null if pointer <= 1 else cupy.cuda.Stream.from_external(_StreamHandle(pointer))


def _order_with(other: Any, cleanup: ExitStack) -> None:
    """The current stream waits for the other now, and the other for it at the end."""
    import cupy

    current = cupy.cuda.get_current_stream()
    if other.ptr != current.ptr:
        current.wait_event(other.record())
        cleanup.callback(lambda: other.wait_event(current.record()))


def enter_callers_stream(values: Sequence[Any], device: Device[Any], cleanup: ExitStack) -> None:
    """Make PyTorch's stream the current one until `cleanup` closes, if a tensor is on the GPU."""
    if device.backend != "cuda" or not any(_is_tensor(x) and x.is_cuda for x in values):
        return
    import cupy

    own = cupy.cuda.get_current_stream()
    cleanup.enter_context(_stream(sys.modules["torch"].cuda.current_stream().cuda_stream))
    if any(not _is_tensor(value) and is_on_cuda(value) for value in values):
        _order_with(own, cleanup)


class _View:
    """An array's interface without its stream, on which CuPy would block the host."""

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {**interface, "stream": None}


def borrow(value: Any, cleanup: ExitStack) -> tuple[Any, bool]:
    """A CuPy array on the value's memory, and whether that must not be written."""
    import cupy

    if isinstance(value, cupy.ndarray):
        return value, False
    if _is_tensor(value):
        torch = sys.modules["torch"]
        value = value.detach()
        value = value.view(torch.uint16) if value.dtype is torch.bfloat16 else value
        _order_with(_stream(torch.cuda.current_stream().cuda_stream), cleanup)
    cleanup.callback(_keep_alive, value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        return cupy.from_dlpack(value), False
    if interface.get("stream") is not None:
        _order_with(_stream(interface["stream"]), cleanup)
    return cupy.asarray(_View(value, interface)), interface["data"][1]


def _keep_alive(value: Any) -> None:
    import cupy

    stream = cupy.cuda.get_current_stream()
    if stream.ptr and stream.is_capturing():
        return
    while _in_flight and _in_flight[0][0].done:
        _in_flight.popleft()
    _in_flight.append((stream.record(), value))


def overlap(a: Any, b: Any) -> bool:
    """Whether two CuPy arrays share memory."""
    import cupy

    return bool(a.size and b.size and cupy.may_share_memory(a, b)) and (
        (a.flags.forc and b.flags.forc) or bool(cupy.shares_memory(a, b))
    )
