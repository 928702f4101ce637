"""Other libraries' CUDA arrays, without a copy and in order with their streams.

A launch goes to the caller's stream: PyTorch's current one if a tensor is among the arguments,
else CuPy's. Any other stream that an array names waits for the launch, and the launch for it.
An array on another GPU than the device's is refused: CuPy would work on a copy of it.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from vyre.backends.device import Device

_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13

_in_flight: deque[tuple[Any, Any]] = deque()
"""Arrays whose owner might reuse their memory, each with the event after its last launch."""
_in_flight_lock = threading.Lock()


def dlpack_device(value: Any) -> tuple[int, int] | None:
    """The type and the number of an array's device. They are 0 where DLPack has none for it."""
    if not hasattr(value, "__dlpack_device__"):
        return None
    try:
        kind, number = value.__dlpack_device__()
    except (BufferError, RuntimeError, TypeError, ValueError):
        return 0, 0
    return int(kind), int(number)


def is_on_cuda(value: Any) -> bool:
    if is_tensor(value):  # whose answer by DLPack takes microseconds
        return bool(value.is_cuda) and not sys.modules["torch"].version.hip
    if (place := dlpack_device(value)) is not None:
        return place[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)
    return hasattr(value, "__cuda_array_interface__")


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def gpu_of(value: Any) -> int:
    """The ordinal of the GPU that holds a CUDA array. One without memory is on the current GPU."""
    import cupy

    if isinstance(value, cupy.ndarray):
        return int(value.data.device_id)
    if is_tensor(value):
        return int(value.get_device())
    place = dlpack_device(value)
    if place is not None and place[0] == _DLPACK_CUDA:
        return place[1]
    interface, runtime = getattr(value, "__cuda_array_interface__", None), cupy.cuda.runtime
    if interface is None or not (pointer := interface["data"][0]):
        return int(runtime.getDevice())
    runtime.setDevice(runtime.getDevice())  # gives a new thread its context
    return int(runtime.pointerGetAttributes(pointer).device)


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


def enter_callers_stream(values: Sequence[Any], device: Device[Any], cleanup: ExitStack) -> bool:
    """Until `cleanup` closes, make the device's GPU current, and PyTorch's stream for a tensor.

    Says whether the stream is PyTorch's.
    """
    import cupy

    cleanup.enter_context(device.selected())
    if not any(is_tensor(x) and x.is_cuda for x in values):
        return False
    own = cupy.cuda.get_current_stream()
    cleanup.enter_context(_torch_stream())
    if any(not is_tensor(value) and is_on_cuda(value) for value in values):
        _order_with(own, cleanup)
    return True


def _torch_stream() -> Any:
    """PyTorch's current stream on the current GPU."""
    import cupy

    gpu = cupy.cuda.runtime.getDevice()
    return _stream(sys.modules["torch"].cuda.current_stream(gpu).cuda_stream)


class _View:
    """An array's interface without its stream, on which CuPy would block the host."""

    def __init__(self, owner: Any, interface: dict[str, Any]) -> None:
        self.owner = owner
        self.__cuda_array_interface__ = {**interface, "stream": None}


def borrow(value: Any, cleanup: ExitStack) -> Any:
    """A CuPy array on the memory of an array on the current GPU, for work in the current stream.

    When `cleanup` closes, the array's own stream and its memory wait for that work.
    """
    import cupy

    if isinstance(value, cupy.ndarray):
        return value
    if is_tensor(value):
        _order_with(_torch_stream(), cleanup)
    cleanup.callback(_keep_alive, value)
    if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
        return cupy.from_dlpack(value)
    if interface.get("stream") is not None:
        _order_with(_stream(interface["stream"]), cleanup)
    return cupy.asarray(_View(value, interface))


def is_read_only(value: Any) -> bool:
    """Whether a CUDA array says that it must not be written, as JAX's do."""
    if is_tensor(value) or type(value).__module__ == "cupy":
        return False
    return bool(getattr(value, "__cuda_array_interface__", {"data": (0, False)})["data"][1])


def _keep_alive(value: Any) -> None:
    import cupy

    stream = cupy.cuda.get_current_stream()
    if stream.ptr and stream.is_capturing():
        return
    finished = []  # They are freed outside the lock, since that runs their owners' code.
    _in_flight.append((stream.record(), value))
    with _in_flight_lock:
        while _in_flight and _in_flight[0][0].done:
            finished.append(_in_flight.popleft())
