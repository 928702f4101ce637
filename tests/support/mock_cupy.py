"""CuPy on a machine with two GPUs, as far as vyre uses it. Kernels are recorded, and do not run.

It keeps the rules that matter with several GPUs. Each thread has a current GPU, which starts as 0,
and no context until it uses the runtime. Modules and memory belong to the GPU that was current when
they were made. `asarray` copies an array that is on another GPU.
"""

import ctypes
import threading
from types import ModuleType, SimpleNamespace

import numpy as np


class CudaError(RuntimeError):
    pass


def two_gpus():
    """A new module to stand for `cupy`. Its `launches` are pairs of a GPU and a first argument."""

    class Thread(threading.local):
        gpu, has_context = 0, False

    thread, allocations = Thread(), []

    def set_device(gpu):
        thread.gpu, thread.has_context = gpu, True

    def require_current(gpu, what):
        if gpu != thread.gpu:
            raise CudaError(f"{what} is on GPU {gpu}, and GPU {thread.gpu} is current")

    def pointer_attributes(address):
        [gpu] = [g for g, block in allocations if 0 <= address - block.ctypes.data < len(block)]
        return SimpleNamespace(device=gpu)

    class Device:
        def __init__(self, gpu):
            self.id = gpu

        def __enter__(self):
            self.previous = thread.gpu
            set_device(self.id)

        def __exit__(self, *_):
            set_device(self.previous)

    class Pointer:
        def __init__(self, ptr, device_id):
            self.ptr, self.device_id = ptr, device_id

        def __add__(self, offset):
            return Pointer(self.ptr + offset, self.device_id)

        def memset_async(self, value, nbytes):
            require_current(self.device_id, "the memory")
            ctypes.memset(self.ptr, value, nbytes)

        def copy_from_host_async(self, source, nbytes):
            require_current(self.device_id, "the memory")
            ctypes.memmove(self.ptr, source, nbytes)

        def copy_to_host_async(self, target, nbytes):
            require_current(self.device_id, "the memory")
            ctypes.memmove(target, self.ptr, nbytes)

    class ndarray:
        __module__ = "cupy"

        def __init__(self, shape, dtype, memptr=None, is_contiguous=True):
            self.shape, self.dtype, self.size = shape, np.dtype(dtype), int(np.prod(shape))
            self.nbytes, self._c_contiguous = self.size * self.dtype.itemsize, is_contiguous
            self.flags = SimpleNamespace(c_contiguous=is_contiguous)
            self.strides = np.empty(shape, dtype).strides
            if memptr is None:
                allocations.append((thread.gpu, block := np.zeros(self.nbytes + 1, np.uint8)))
                memptr = Pointer(block.ctypes.data, thread.gpu)
            self.data = memptr

        def __len__(self):
            return self.shape[0]

        def __dlpack_device__(self):
            return 2, self.data.device_id

        @property
        def __cuda_array_interface__(self):
            return {"shape": self.shape, "typestr": self.dtype.str, "data": (self.data.ptr, False)}

        def get(self):
            return np.frombuffer(ctypes.string_at(self.data.ptr, self.nbytes), self.dtype)

        def copy(self):
            return asarray(self.get())

        def astype(self, dtype, **_):
            return asarray(self.get().astype(dtype))

    def asarray(value):
        if isinstance(value, np.ndarray):
            array = ndarray(value.shape, value.dtype)
            array.data.copy_from_host_async(value.ctypes.data, value.nbytes)
            return array
        array = from_dlpack(value)
        return array if array.data.device_id == thread.gpu else array.copy()

    def from_dlpack(value):
        interface = value.__cuda_array_interface__
        address = interface["data"][0]
        pointer = Pointer(address, pointer_attributes(address).device)
        return ndarray(interface["shape"], interface["typestr"], pointer)

    class Module:
        def load(self, text):
            self.gpu, self.most_shared = thread.gpu, 48 << 10

        def get_function(self, name):
            return SimpleNamespace(ptr=self)

    def launch(function, x, y, z, lanes_x, lanes_y, lanes_z, shared, stream, table, extra):
        if not thread.has_context:
            raise CudaError("the thread has no context")
        require_current(function.gpu, "the module")
        first = ctypes.c_uint64.from_address(ctypes.c_uint64.from_address(table).value).value
        require_current(pointer_attributes(first).device, "the first argument")
        if shared > function.most_shared:
            raise CudaError("the function was not allowed so much dynamic shared memory")
        cupy.launches.append((function.gpu, first))
        cupy.dynamic_shared.append(shared)

    def set_attribute(function, attribute, value):
        if attribute != 8 or value > facts["sharedMemPerBlockOptin"]:
            raise CudaError("invalid value")
        function.most_shared = value

    def occupancy(function, lanes, shared):
        return min(2048 // lanes, (228 << 10) // (shared + 1024))

    class PinnedMemoryPool:
        def malloc(self, nbytes):
            return SimpleNamespace(ptr=ndarray((nbytes,), np.uint8).data.ptr, pool=self)

    def unowned(ptr, nbytes, owner, gpu):
        pointer = Pointer(ptr, gpu)
        pointer.owner = owner
        return pointer

    event = SimpleNamespace(done=True, synchronize=lambda: None)
    stream = SimpleNamespace(ptr=0, synchronize=lambda: None, record=lambda: event)
    stream.is_capturing = lambda: False
    facts = {
        "name": b"mock",
        "multiProcessorCount": 4,
        "maxThreadsDim": (1024, 1024, 64),
        "maxThreadsPerBlock": 1024,
        "sharedMemPerBlock": 48 << 10,
        "sharedMemPerBlockOptin": 227 << 10,
        "maxGridSize": (2**31 - 1, 65535, 65535),
        "totalGlobalMem": 1 << 30,
        "major": 9,
        "minor": 0,
    }

    class NullStream(SimpleNamespace):
        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

    cupy = ModuleType("cupy")
    vars(cupy).update(ndarray=ndarray, asarray=asarray, from_dlpack=from_dlpack, launches=[])
    cupy.dynamic_shared = []
    cupy.cuda = SimpleNamespace(
        Device=Device,
        PinnedMemoryPool=PinnedMemoryPool,
        UnownedMemory=unowned,
        MemoryPointer=lambda memory, offset: memory,
        Stream=SimpleNamespace(null=NullStream(**vars(stream))),
        get_current_stream=lambda gpu=-1: stream,
        function=SimpleNamespace(Module=Module),
        driver=SimpleNamespace(
            CUDADriverError=CudaError,
            launchKernel=launch,
            launchCooperativeKernel=lambda *given: launch(*given, 0),
            funcSetAttribute=set_attribute,
            occupancyMaxActiveBlocksPerMultiprocessor=occupancy,
        ),
        runtime=SimpleNamespace(
            CUDARuntimeError=CudaError,
            getDevice=lambda: thread.gpu,
            setDevice=set_device,
            getDeviceProperties=lambda gpu: facts,
            pointerGetAttributes=pointer_attributes,
        ),
    )
    return cupy
