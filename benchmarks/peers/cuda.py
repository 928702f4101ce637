"""Building the `.cu` files of this folder with nvcc, and measuring work on the GPU."""

import ctypes
import functools
import statistics
import subprocess
import tempfile
from pathlib import Path

import cupy as cp

_BUILD = tempfile.TemporaryDirectory()


def time_ms(run, repeats=11):
    """The median time between CUDA events around a call, after one warm-up."""
    run()
    start, stop, times = cp.cuda.Event(), cp.cuda.Event(), []
    for _ in range(repeats):
        start.record()
        run()
        stop.record()
        stop.synchronize()
        times.append(cp.cuda.get_elapsed_time(start, stop))
    return statistics.median(times)


def held_bytes(run):
    """The most device memory that a call holds, its result included."""
    pool = cp.cuda.MemoryPool()
    with cp.cuda.using_allocator(pool.malloc):
        run()
    cp.cuda.Device().synchronize()
    return pool.total_bytes()


@functools.cache
def built(source, *flags):
    """The path of what nvcc makes of a file, for this GPU."""
    path = f"{_BUILD.name}/{source}{hash(flags)}"
    arch = f"-arch=sm_{cp.cuda.Device().compute_capability}"
    command = ["nvcc", "-O3", arch, *flags, Path(__file__).with_name(source), "-o", path]
    subprocess.run(command, check=True)
    return path


@functools.cache
def kernel(source, name, *flags, cooperative=False):
    module = cp.RawModule(
        path=built(source, "-cubin", *flags), enable_cooperative_groups=cooperative
    )
    return module.get_function(name)


def cub(name, *arrays):
    """A call of one of the functions of `cub.cu`, with its scratch memory ready."""
    function = getattr(ctypes.CDLL(built("cub.cu", "-shared", "-Xcompiler=-fPIC")), name)
    size, addresses = ctypes.c_size_t(), [ctypes.c_void_p(x.data.ptr) for x in arrays]
    operands = ctypes.byref(size), *addresses, len(arrays[0])
    function(None, *operands)
    scratch = cp.empty(size.value, cp.uint8)

    def run():
        if code := function(ctypes.c_void_p(scratch.data.ptr), *operands):
            raise RuntimeError(f"CUB failed with the CUDA error {code}")

    return run
