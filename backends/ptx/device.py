"""Loading and launching PTX through CuPy. Memory is a contiguous CuPy array of any type.

CUDA has a current GPU for each thread, which the caller may have changed. Every operation here
makes the device's own GPU the current one if it is not, and then puts the caller's back.
"""

from __future__ import annotations

import ctypes
import re
import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache, partial, wraps
from itertools import accumulate
from typing import Any, TypeVar, cast
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from vyre.backends.device import Device, DeviceSelector, Executable, Location
from vyre.backends.ptx.convert import OLDEST_SM, ConvertToPtxPass
from vyre.backends.ptx.emitter import ENTRY
from vyre.backends.ptx.memory import MOST_STATIC_SHARED_BYTES
from vyre.backends.ptx.tensor_maps import TENSOR_MAP_BYTES, TensorMaps
from vyre.backends.target import Limits, MemoryKind, Target
from vyre.common.errors import DeviceError, LaunchError
from vyre.dialects import kernel
from vyre.dialects.interface import BUFFERS, Argument, Role
from vyre.dialects.scalars import SUBGROUP_SIZE
from vyre.dialects.syntax import Size

F = TypeVar("F", bound=Callable[..., Any])

_PER_THREAD_STREAM = 2
_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
"""Of `CUfunction_attribute`."""
_NEWEST_SM = 90
_MOST_PARAMETER_BYTES = 4096
_SMALL_READ = 512
_SMALL_BYTES = ctypes.c_char * _SMALL_READ
_BYTE = np.dtype(np.uint8)
_FORMATS = {"bool": "I", "uint32": "I", "int32": "i", "uint64": "Q", "int64": "q"} | {
    "float32": "f",
    "float64": "d",
}


def _format(argument: Argument) -> str:
    if argument.role is Role.TENSOR_MAP:
        return f"{TENSOR_MAP_BYTES}s"
    return "Q" if argument.role in BUFFERS else _FORMATS[argument.dtype]


class _Parameters(threading.local):
    """The block that the driver copies arguments from, and its table of pointers into it.

    Each thread makes its own at its first launch, while the device's GPU is the current one.
    """

    def __init__(self, layout: Sequence[str], device: CudaDevice) -> None:
        device.cupy.cuda.runtime.setDevice(device.ordinal)  # gives a new thread its context
        self.block = ctypes.create_string_buffer(struct.calcsize("=" + "".join(layout)) + 1)
        sizes = (struct.calcsize(f"={code}") for code in layout)
        addresses = accumulate(sizes, initial=ctypes.addressof(self.block))
        self.table = (ctypes.c_void_p * (len(layout) + 1))(*addresses)
        self.both = self.block, ctypes.addressof(self.table)


class CudaExecutable(Executable):
    """A loaded module. A buffer's handle is its address."""

    def __init__(self, device: CudaDevice, binary: kernel.ObjectOp) -> None:
        cuda, interface = device.cupy.cuda, binary.interface
        layout = list(map(_format, interface.arguments))
        self._pack: Callable[..., None] = struct.Struct("=" + "".join(layout)).pack_into
        if any(argument.tensor for argument in interface.arguments):
            self._pack = TensorMaps(interface, self._pack).pack_into
        self._parameters = _Parameters(layout, device)
        self._module = cuda.function.Module()
        # The first line may hold a table, and a comment costs NVIDIA's lexer quadratic time.
        self._module.load(re.sub("^//.*", "", binary.text.data).encode())
        self._function = self._module.get_function(ENTRY).ptr
        self._device, self._ordinal = device, device.ordinal
        self._current_gpu, self._current_stream = cuda.runtime.getDevice, cuda.get_current_stream
        self._launch = cuda.driver.launchKernel
        is_dynamic = interface.workgroup_bytes > MOST_STATIC_SHARED_BYTES
        shared = interface.workgroup_bytes if is_dynamic else 0
        self._shape = *interface.workgroup, shared
        if shared:
            cuda.driver.funcSetAttribute(self._function, _MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
        if interface.cooperative:
            occupancy = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
            each = occupancy(self._function, interface.lanes, shared)
            self.resident = each * device.target.multiprocessors
            self._launch = lambda *given: cuda.driver.launchCooperativeKernel(*given[:-1])

    def dispatch(
        self, arguments: Sequence[Any], workgroups: Size, grid: Size | None = None
    ) -> None:
        # CPython specialises the load of an attribute, but not a call of one as a method.
        current_gpu, current_stream = self._current_gpu, self._current_stream
        pack, launch, ordinal = self._pack, self._launch, self._ordinal
        try:
            if current_gpu() != ordinal:
                with self._device.selected():
                    return self.dispatch(arguments, workgroups)
            x, y, z = workgroups
            width, height, depth, shared = self._shape
            block, table = self._parameters.both
            pack(block, 0, *arguments)
            stream = current_stream(ordinal).ptr
            launch(self._function, x, y, z, width, height, depth, shared, stream, table, 0)
        except self._device.errors as error:
            raise self._device.failure("launch the kernel", error) from None
        return None


def _operation(doing: str) -> Callable[[F], F]:
    """Run a method with the device's GPU as the current one, and explain CUDA's errors."""

    def decorate(method: F) -> F:
        @wraps(method)
        def on_own_gpu(self: CudaDevice, *arguments: Any) -> Any:
            try:
                if self._current_gpu() == self.ordinal:
                    return method(self, *arguments)
                with self.selected():
                    return method(self, *arguments)
            except self.errors as error:
                raise self.failure(doing, error) from None

        return cast(F, on_own_gpu)

    return decorate


class CudaDevice(Device[Any]):
    """The GPU that is CuPy's current one when it is first asked for. Work goes to its stream."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy
        self.ordinal: int = cupy.cuda.runtime.getDevice()
        facts = cupy.cuda.runtime.getDeviceProperties(self.ordinal)
        name, sm = facts["name"].decode(), 10 * facts["major"] + facts["minor"]
        if sm < OLDEST_SM:
            raise _missing(f"{name} is sm_{sm}", f"use a GPU of sm_{OLDEST_SM} or later")
        limits = Limits(
            workgroup=facts["maxThreadsDim"],
            lanes=facts["maxThreadsPerBlock"],
            workgroup_bytes=facts["sharedMemPerBlockOptin"],
            workgroups=facts["maxGridSize"],
            buffer_bytes=facts["totalGlobalMem"],
            buffers=_MOST_PARAMETER_BYTES // 16,
        )
        target, count = make_target(sm=min(sm, _NEWEST_SM)), facts["multiProcessorCount"]
        target = target if sm == _NEWEST_SM else replace(target, features=frozenset())
        super().__init__(name, replace(target, limits=limits, multiprocessors=count))
        self.locators[cupy.ndarray] = self._locate_array
        self._captured: list[Any] = []
        self._loaded: WeakSet[CudaExecutable] = WeakSet()
        cuda = cupy.cuda
        self._current_gpu, self._current_stream = cuda.runtime.getDevice, cuda.get_current_stream
        self._pinned_pools: defaultdict[Any, Any] = defaultdict(cuda.PinnedMemoryPool)
        self._staging = lru_cache(maxsize=64)(partial(self._pinned, _SMALL_READ))
        self.errors = MemoryError, cuda.driver.CUDADriverError, cuda.runtime.CUDARuntimeError

    def failure(self, doing: str, error: Exception) -> DeviceError:
        return DeviceError(
            f"{self.name} could not {doing}: {error}",
            code="E-DEVICE",
            fix="free device memory, use smaller arrays, or check the driver with `nvidia-smi`.",
        )

    def disown(self) -> None:
        self._captured += self._loaded  # CuPy would unload their modules
        super().disown()

    def selected(self) -> AbstractContextManager[Any]:
        is_current = self._current_gpu() == self.ordinal
        return nullcontext() if is_current else self.cupy.cuda.Device(self.ordinal)

    def allocate(self, nbytes: int, *, zeroed: bool = True) -> Any:
        if self._current_gpu() != self.ordinal:  # A short call allocates too often for a wrapper.
            with self.selected():
                return self.allocate(nbytes, zeroed=zeroed)
        try:
            memory = self.cupy.ndarray((nbytes,), _BYTE)
        except self.errors as error:
            raise self.failure(f"allocate {nbytes:,} bytes", error) from None
        if self.stream() is None:
            self._captured.append(memory)  # the graph will use it whenever it is launched
        if zeroed and nbytes:
            memory.data.memset_async(0, nbytes)
        return memory

    def adopt(self, address: int, nbytes: int, owner: object) -> Any:
        """Memory that belongs to another object, which it keeps alive."""
        cuda = self.cupy.cuda
        memory = cuda.UnownedMemory(address, nbytes, owner, self.ordinal)
        return self.cupy.ndarray((nbytes,), _BYTE, cuda.MemoryPointer(memory, 0))

    def locate(self, memory: Any) -> tuple[Any, int]:
        return (address := memory.data.ptr), address

    def _locate_array(self, array: Any) -> Location | None:
        data = array.data
        # The public `flags.c_contiguous` builds an object at each use.
        if data.device_id != self.ordinal or not array._c_contiguous:
            return None
        return (address := data.ptr), address, array.dtype, array.nbytes

    @_operation("clear its memory")
    def clear(self, memory: Any) -> None:
        if memory.nbytes:
            memory.data.memset_async(0, memory.nbytes)

    def _uncaptured_stream(self) -> Any:
        """The current stream, for work that involves the host."""
        if (stream := self._current_stream(self.ordinal)).ptr and stream.is_capturing():
            raise LaunchError(
                "this launch involves the host, and a CUDA graph is being captured",
                code="E-CAPTURE",
                fix="capture kernels that neither trap nor print, on device arrays.",
            )
        return stream

    def _pinned(self, nbytes: int, stream: int, thread: int) -> Any:
        """An interrupted call frees memory that is still written to, so a stream has its own."""
        key = stream, thread if stream == _PER_THREAD_STREAM else None
        return self._pinned_pools[key].malloc(nbytes)

    @_operation("copy to the device")
    def write(self, memory: Any, data: NDArray[np.uint8]) -> None:
        stream = self._uncaptured_stream()
        if data.nbytes:
            memory.data.copy_from_host_async(data.ctypes.data, data.nbytes)
            stream.synchronize()

    @_operation("finish its work")
    def read(self, memory: Any, start: int, nbytes: int) -> NDArray[np.uint8]:
        stream = self._uncaptured_stream()
        if 0 < nbytes <= _SMALL_READ:  # The driver would stage it, which takes as long again.
            pinned = self._staging(stream.ptr, threading.get_ident())
            (memory.data + start).copy_to_host_async(pinned.ptr, nbytes)
            stream.synchronize()
            return np.frombuffer(bytearray(_SMALL_BYTES.from_address(pinned.ptr)), _BYTE, nbytes)
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            (memory.data + start).copy_to_host_async(data.ctypes.data, nbytes)
        stream.synchronize()
        return data

    def stream(self) -> int | None:
        stream = self._current_stream(self.ordinal)
        return None if stream.ptr and stream.is_capturing() else stream.ptr

    @_operation("map the host's memory")
    def mailbox(self, nbytes: int) -> Any:
        """Pinned memory of the host, which has the same address on both sides and needs no copy."""
        pinned = self._pinned(nbytes, self._uncaptured_stream().ptr, threading.get_ident())
        return self.adopt(pinned.ptr, nbytes, pinned)

    @_operation("finish its work")
    def read_later(self, mailbox: Any, nbytes: int) -> Callable[[], NDArray[np.uint8]]:
        written = self._current_stream(self.ordinal).record()

        def read() -> NDArray[np.uint8]:
            try:
                written.synchronize()
            except self.errors as error:
                raise self.failure("finish its work", error) from None
            return np.frombuffer(ctypes.string_at(mailbox.data.ptr, nbytes), _BYTE)

        return read

    @_operation("load the kernel")
    def load(self, code: Operation) -> Executable:
        assert isinstance(code, kernel.ObjectOp)
        self._loaded.add(executable := CudaExecutable(self, code))
        return executable

    @_operation("finish its work")
    def wait(self) -> None:
        self._current_stream(self.ordinal).synchronize()

    def seconds(self, work: Callable[[], object]) -> float:
        with self.selected():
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


def import_cupy() -> Any:
    try:
        import cupy
    except ImportError:
        raise _missing("CuPy is not installed", "install the extra `cuda12` or `cuda13`") from None
    return cupy


def make_target(**options: Any) -> Target:
    return Target(
        "cuda",
        ConvertToPtxPass(**options),
        features=frozenset({"sm_90a"}),
        memory=MemoryKind.CUDA,
        is_gpu=True,
        subgroup_width=SUBGROUP_SIZE,
        vectors=True,
        cooperative=True,
        forward_progress=True,
        fused_fma=True,
        subnormals=True,
    )


def open_device() -> CudaDevice:
    cupy = import_cupy()
    try:
        runtime = cupy.cuda.runtime
        # A process that has chosen a GPU, or has arrays on the first, stays there.
        is_settled = runtime.getDevice() or cupy.get_default_memory_pool().used_bytes()
        if DeviceSelector.local_rank and not is_settled:
            runtime.setDevice(DeviceSelector.local_rank % runtime.getDeviceCount())
        return CudaDevice(cupy)
    except RuntimeError as error:
        raise _missing(str(error), "check the GPU and its driver with `nvidia-smi`") from None
