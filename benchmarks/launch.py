"""What a kernel costs from Python on an NVIDIA GPU, beside Triton and a CuPy `RawKernel`.

Measures a warm launch with CuPy's arrays and PyTorch's, the time from source to first launch,
saxpy's share of copy bandwidth on each backend, and growth of memory over 100,000 launches.
"""

import argparse
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from table import figure, print_head, print_row

SOURCES = {
    "vyre": """
import vyre
@vyre.kernel(workgroup=256)
def add(a: vyre.Buffer[vyre.i32], b: vyre.Buffer[vyre.i32], c: vyre.Buffer[vyre.i32]):
    i = vyre.global_id()
    if i < len(c):
        c[i] = a[i] * {n} + b[i]
def launch(a, b, c):
    add.launch(a, b, c, threads=1024)
""",
    "vyre, 2-D": """
import vyre
Matrix = vyre.Array2D[vyre.i32]
@vyre.kernel(workgroup=256)
def add(a: Matrix, b: Matrix, c: Matrix):
    at = vyre.index(2)
    c[at] = a[at] * {n} + b[at]
def launch(a, b, c):
    add.launch(a, b, c, shape=c.shape)
""",
    "RawKernel": """
import cupy
add = cupy.RawKernel('''extern "C" __global__ void add(unsigned* a, unsigned* b, unsigned* c) {{
  unsigned i = blockIdx.x * 256 + threadIdx.x;
  if (i < 1024) c[i] = a[i] * {n} + b[i];
}}''', "add")
def launch(a, b, c):
    add((4,), (256,), (a, b, c))
""",
    "Triton": """
import triton, triton.language as tl
@triton.jit
def add(a, b, c):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(c + i, tl.load(a + i, i < 1024) * {n} + tl.load(b + i, i < 1024), i < 1024)
def launch(a, b, c):
    add[(4,)](a, b, c)
""",
}
CASES = {  # the source, the library of its arrays, and their shape
    "vyre": ("vyre", "cupy", (1024,)),
    "vyre, tensors": ("vyre", "torch", (1024,)),
    "vyre, 2-D tensors": ("vyre, 2-D", "torch", (4, 256)),
    "RawKernel": ("RawKernel", "cupy", (1024,)),
    "Triton": ("Triton", "torch", (1024,)),
}


def arrays_for(peer):
    _, name, shape = CASES[peer]
    library, where = import_module(name), {"device": "cuda"} if name == "torch" else {}
    return [library.ones(shape, dtype=library.int32, **where) for _ in range(3)]


def first_launches(peer, folder):
    """Prints the median ms from source to a finished launch, leaving out the first kernel."""
    import cupy

    arrays, times = arrays_for(peer), []
    for n in range(3, 11):
        path = Path(folder, f"kernel_{n}.py")
        path.write_text(SOURCES[CASES[peer][0]].format(n=n))
        start = time.perf_counter()
        launch = runpy.run_path(str(path))["launch"]
        launch(*arrays)
        cupy.cuda.Device().synchronize()
        times.append(time.perf_counter() - start)
        assert int(arrays[2].min()) == n + 1
    rounds = []
    for _ in range(9):
        start = time.perf_counter()
        for _ in range(2000):
            launch(*arrays)
        rounds.append((time.perf_counter() - start) / 2000)
        cupy.cuda.Device().synchronize()
    print(1e3 * statistics.median(times[1:]), 1e6 * statistics.median(rounds))


def overheads():
    print_head("", "Warm launch, µs>", "Source to first launch, ms>", "From the disk cache, ms>")
    for peer in CASES:
        with tempfile.TemporaryDirectory() as folder:
            caches = ("VYRE_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
            environment = os.environ | {name: f"{folder}/{name}" for name in caches}
            command = [sys.executable, __file__, "--child", peer, folder]
            (cold, launch), (cached, _) = (
                map(float, subprocess.check_output(command, env=environment).split())
                for _ in range(2)
            )
        print_row(peer, *map(figure, (launch, cold, cached)))


def bandwidth_and_growth():
    import cupy
    import numpy as np

    import vyre

    @vyre.kernel(workgroup=256)
    def saxpy(a: vyre.f32, x: vyre.Buffer[vyre.f32], y: vyre.Buffer[vyre.f32]):
        i = vyre.global_id()
        if i < len(y):
            y[i] = a * x[i] + y[i]

    def median_seconds(device, work):
        return statistics.median([device.seconds(work) for _ in range(12)][1:])

    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    host = np.resize(np.random.default_rng(0).random(1 << 22, np.float32), 1 << 28)
    source, target = cupy.asarray(host), cupy.empty(len(host), "f4")
    seconds = median_seconds(
        vyre.get_device("cuda"),
        lambda: target.data.copy_from_device_async(source.data, host.nbytes),
    )
    copy = 2 * host.nbytes / seconds
    print_head("Backend", "saxpy, GB/s>", "Of a copy's>", "Host's growth, KiB>", "GPU's, KiB>")
    for backend in ("cuda", "wgsl", "spirv"):
        kernel = saxpy.compile(backend)
        x, y = (vyre.DeviceArray.of(host, backend) for _ in range(2))
        kernel.launch(2.0, x, y, threads=len(host))
        assert np.array_equal(y.read(-4096), (2 * host[-4096:] + host[-4096:]))

        def four_launches(kernel=kernel, x=x, y=y):
            for _ in range(4):
                kernel.launch(2.0, x, y, threads=len(host))

        rate = 12 * host.nbytes / median_seconds(kernel.device, four_launches)
        used = []
        for launches in (10_000, 100_000):
            for _ in range(launches):
                kernel.launch(2.0, x, y, threads=256)
            kernel.device.wait()
            used.append((resident_bytes(), -cupy.cuda.runtime.memGetInfo()[0]))
        grown_host, grown_device = ((b - a) / 1024 for a, b in zip(*used, strict=True))
        growth = f"{grown_host:.0f}", f"{grown_device:.0f}"
        print_row(backend, figure(rate / 1e9), f"{rate / copy:.0%}", *growth)


def import_time():
    script = "import time; t = time.perf_counter(); import vyre; print(time.perf_counter() - t)"
    runs = (float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    print(f"import vyre: {1e3 * statistics.median(runs):.0f} ms")


PARTS = {"overheads": overheads, "bandwidth": bandwidth_and_growth, "import": import_time}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        first_launches(*options.child)
    else:
        for part in options.parts or PARTS:
            PARTS[part]()
