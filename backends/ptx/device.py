"""Loading and launching PTX through CuPy. Memory is a contiguous CuPy array of any type."""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from vyre.backends.device import Device, Executable, Limits, Seat
from vyre.backends.ptx.convert import OLDEST_SM, ConvertToPtxPass
from vyre.backends.ptx.emitter import ENTRY
from vyre.dialects import kernel
from vyre.dialects.errors import DeviceError, LaunchError
from vyre.dialects.interface import BUFFERS, Argument
from vyre.dialects.syntax import Size

_NEWEST_SM = 90
_MOST_PARAMETER_BYTES = 4096
_BYTE = np.dtype(np.uint8)
_FORMATS = {"bool": "I", "uint32": "I", "int32": "i", "uint64": "Q", "int64": "q"} | {
    "float32": "f",
    "float64": "d",
}


def _format(argument: Argument) -> str:
    return "Q" if argument.role in BUFFERS else _FORMATS[argument.dtype]


class _Parameters(threading.local):
    """The block that the driver copies arguments from, and its table of pointers into it."""

    def __init__(self, layout: str, device: CudaDevice) -> None:
        device.cupy.cuda.runtime.setDevice(device.ordinal)  # gives a new thread its context
        self.block = ctypes.create_string_buffer(struct.calcsize(f"={layout}") + 1)
        sizes = (struct.calcsize(f"={code}") for code in layout)
        addresses = accumulate(sizes, initial=ctypes.addressof(self.block))
        self.table = (ctypes.c_void_p * (len(layout) + 1))(*addresses)
        self.both = self.block, ctypes.addressof(self.table)


class CudaExecutable(Executable):
    """A loaded module. `start(words, x, y, z)` launches it on addresses and numbers."""

    start: Callable[[Sequence[Any], int, int, int], None]

    def __init__(self, device: CudaDevice, binary: kernel.BinaryOp) -> None:
        cuda, interface = device.cupy.cuda, binary.interface
        with device.failures("load the kernel"):
            self._module = cuda.function.Module()
            self._module.load(binary.text.data.encode())
            function = self._module.get_function(ENTRY).ptr
            if interface.cooperative:
                occupancy = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
                self.resident = occupancy(function, interface.lanes, 0) * device.multiprocessors
        self._is_buffer = [argument.role in BUFFERS for argument in interface.arguments]
        layout = "".join(map(_format, interface.arguments))
        pack, parameters = struct.Struct(f"={layout}").pack_into, _Parameters(layout, device)
        lanes_x, lanes_y, lanes_z = interface.workgroup
        current_stream, failure = cuda.get_current_stream, cuda.driver.CUDADriverError
        launch = cuda.driver.launchKernel
        if interface.cooperative:
            launch = lambda *given: cuda.driver.launchCooperativeKernel(*given[:-1])  # noqa: E731

        def start(words: Sequence[Any], x: int, y: int, z: int) -> None:
            block, table = parameters.both
            pack(block, 0, *words)
            stream = current_stream().ptr
            try:
                launch(function, x, y, z, lanes_x, lanes_y, lanes_z, 0, stream, table, 0)
            except failure as error:
                raise device.failure("launch the kernel", error) from None

        self.start = start

    def dispatch(self, arguments: Sequence[Any], workgroups: Size) -> None:
        pairs = zip(arguments, self._is_buffer, strict=True)
        self.start([x.data.ptr if is_buffer else x for x, is_buffer in pairs], *workgroups)


class CudaDevice(Device[Any]):
    """The GPU that is CuPy's current one when it is first asked for. Work goes to its stream."""

    backend = "cuda"
    is_hardware = True
    has_subgroups = True

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.ordinal: int = cupy.cuda.runtime.getDevice()
        facts = cupy.cuda.runtime.getDeviceProperties(self.ordinal)
        self.name = facts["name"].decode()
        self.multiprocessors = facts["multiProcessorCount"]
        self.limits = Limits(
            workgroup=facts["maxThreadsDim"],
            lanes=facts["maxThreadsPerBlock"],
            workgroup_bytes=facts["sharedMemPerBlock"],
            workgroups=facts["maxGridSize"],
            buffer_bytes=facts["totalGlobalMem"],
            buffers=_MOST_PARAMETER_BYTES // 16,
        )
        sm = 10 * facts["major"] + facts["minor"]
        if sm < OLDEST_SM:
            raise _missing(f"{self.name} is sm_{sm}", f"use a GPU of sm_{OLDEST_SM} or later")
        self.conversion = ConvertToPtxPass(sm=min(sm, _NEWEST_SM))
        self._captured: list[Any] = []
        cuda = cupy.cuda
        self._mailboxes = cuda.PinnedMemoryPool()
        self._errors = MemoryError, cuda.driver.CUDADriverError, cuda.runtime.CUDARuntimeError

    def failure(self, doing: str, error: Exception) -> DeviceError:
        return DeviceError(
            f"{self.name} could not {doing}: {error}",
            code="E-DEVICE",
            fix="free device memory, use smaller arrays, or check the driver with `nvidia-smi`.",
        )

    @contextmanager
    def failures(self, doing: str) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise self.failure(doing, error) from None

    def _is_capturing(self) -> bool:
        stream = self.cupy.cuda.get_current_stream()
        return bool(stream.ptr and stream.is_capturing())

    def allocate(self, nbytes: int, *, zeroed: bool = True) -> Any:
        try:
            memory = self.cupy.ndarray((nbytes,), _BYTE)
        except self._errors as error:
            raise self.failure(f"allocate {nbytes:,} bytes", error) from None
        if self._is_capturing():
            self._captured.append(memory)  # the graph will use it whenever it is launched
        if zeroed and nbytes:
            memory.data.memset_async(0, nbytes)
        return memory

    def address(self, memory: Any) -> int:
        return int(memory.data.ptr)

    def clear(self, memory: Any) -> None:
        if memory.nbytes:
            memory.data.memset_async(0, memory.nbytes)

    def _refuse_capture(self) -> None:
        if self._is_capturing():
            raise LaunchError(
                "this launch involves the host, and a CUDA graph is being captured",
                code="E-CAPTURE",
                fix="capture kernels that neither trap nor print, on device arrays.",
            )

    def write(self, memory: Any, data: NDArray[np.uint8]) -> None:
        self._refuse_capture()
        if data.nbytes:
            with self.failures("copy to the device"):
                memory.data.copy_from_host_async(data.ctypes.data, data.nbytes)
                self.cupy.cuda.get_current_stream().synchronize()

    def read(self, memory: Any, start: int, nbytes: int) -> NDArray[np.uint8]:
        self._refuse_capture()
        data = np.empty(nbytes, np.uint8)
        with self.failures("finish its work"):
            if nbytes:
                (memory.data + start).copy_to_host_async(data.ctypes.data, nbytes)
            self.cupy.cuda.get_current_stream().synchronize()
        return data

    def mailbox(self, nbytes: int) -> Any:
        """Pinned memory of the host, which has the same address on both sides and needs no copy."""
        self._refuse_capture()
        cuda = self.cupy.cuda
        try:
            pinned = self._mailboxes.malloc(nbytes)
        except self._errors as error:
            raise self.failure("map the host's memory", error) from None
        mapped = cuda.UnownedMemory(pinned.ptr, nbytes, pinned, self.ordinal)
        return self.cupy.ndarray((nbytes,), _BYTE, cuda.MemoryPointer(mapped, 0))

    def read_later(self, mailbox: Any, nbytes: int) -> Callable[[], NDArray[np.uint8]]:
        written = self.cupy.cuda.get_current_stream().record()

        def read() -> NDArray[np.uint8]:
            try:
                written.synchronize()
            except self._errors as error:
                raise self.failure("finish its work", error) from None
            return np.frombuffer(ctypes.string_at(mailbox.data.ptr, nbytes), _BYTE)

        return read

    def load(self, code: Operation) -> Executable:
        assert isinstance(code, kernel.BinaryOp)
        return CudaExecutable(self, code)

    def wait(self) -> None:
        with self.failures("finish its work"):
            self.cupy.cuda.get_current_stream().synchronize()

    def seconds(self, work: Callable[[], object]) -> float:
        start, stop = self.cupy.cuda.Event(), self.cupy.cuda.Event()
        start.record()
        work()
        stop.record()
        self.wait()
        return float(self.cupy.cuda.get_elapsed_time(start, stop)) / 1000


def _missing(cause: str, fix: str) -> DeviceError:
    return DeviceError(
        f"the backend cuda has no device: {cause}",
        code="E-NO-DEVICE",
        fix=f"{fix}, or choose another backend.",
    )


def open_device() -> CudaDevice:
    try:
        import cupy
    except ImportError:
        raise _missing("CuPy is not installed", "install the extra `cuda12` or `cuda13`") from None
    try:
        runtime = cupy.cuda.runtime
        # A process that has chosen a GPU, or has arrays on the first, stays there.
        is_settled = runtime.getDevice() or cupy.get_default_memory_pool().used_bytes()
        if Seat.local_rank and not is_settled:
            runtime.setDevice(Seat.local_rank % runtime.getDeviceCount())
        return CudaDevice(cupy)
    except RuntimeError as error:
        raise _missing(str(error), "check the GPU and its driver with `nvidia-smi`") from None
