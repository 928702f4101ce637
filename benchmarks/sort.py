"""Sorting 2^28 random keys, with and without values, beside CUB. Needs CuPy and nvcc.

The whole public call is timed, with its allocations; CUB's buffers are made beforehand. Scratch is
the most memory that a call holds beyond its inputs and its result, in copies of the inputs.

`--tune` times one case with other values of `sorting.Tuning`. With another `--backend` the peer is
NumPy and the clock the host's, so `--backend spirv --log2 12` tries the script without a GPU.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from table import Table, import_baselines, parser_for

import vyre
from vyre.primitives import sorting
from vyre.primitives.sorting import Tuning

REPEATS = 21
CASES = {"u32": ["u4"], "f32": ["f4"], "u64": ["u8"], "u32,u32": ["u4", "u4"]}
"""The types of the keys and of any values."""

SHAPES = [
    (256, 128, 4, True),
    (256, 128, 4, False),
    (256, 128, 8, True),
    (256, 128, 1, True),
    (256, 152, 4, True),
    (256, 96, 4, True),
    (384, 80, 4, True),
    (256, 96, 8, False),
    (256, 128, 16, True),
    (256, 128, 2, True),
    (512, 60, 4, True),
    (256, 112, 8, True),
    (384, 88, 8, True),
    (256, 64, 8, True),
]
"""`Tuning`s, the most promising first, with a thread's bytes in place of its rows."""

CUB = """
#include <cub/device/device_radix_sort.cuh>
using Sort = cub::DeviceRadixSort;

template <class K> int keys(void* temp, size_t* bytes, void** a, int n) {
  return Sort::SortKeys(temp, *bytes, (const K*)a[0], (K*)a[1], n);
}

// `a` has each input and then its result. With no `temp`, this only sets `bytes`.
extern "C" int run(int which, void* temp, size_t* bytes, void** a, int n) {
  using U = unsigned;
  if (which == 0) return keys<U>(temp, bytes, a, n);
  if (which == 1) return keys<float>(temp, bytes, a, n);
  if (which == 2) return keys<unsigned long long>(temp, bytes, a, n);
  return Sort::SortPairs(temp, *bytes, (const U*)a[0], (U*)a[1], (const U*)a[2], (U*)a[3], n);
}
"""


def sort(*arrays):
    result = sorting.sort(*arrays)
    return result if len(arrays) == 2 else (result,)


def drawn(count, case):
    """Uniform bits, or normal floats."""
    random = np.random.default_rng(0)
    return [
        random.standard_normal(count, dtype=dtype)
        if dtype.kind == "f"
        else random.integers(1 << 8 * dtype.itemsize, size=count, dtype=dtype)
        for dtype in map(np.dtype, CASES[case])
    ]


class OnCuda:
    peer = "CUB"

    def __init__(self, shared):
        import cupy

        self.xp, self.time_ms = cupy, partial(import_baselines(shared)[0].time_ms, repeats=REPEATS)
        arch = f"-arch=sm_{cupy.cuda.Device().compute_capability}"
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "sort.cu").write_text(CUB)
            command = ["nvcc", "-O3", arch, "-shared", "-Xcompiler=-fPIC", "sort.cu", "-o", "so"]
            subprocess.run(command, cwd=folder, check=True)
            self.cub = ctypes.CDLL(f"{folder}/so").run
        self.cub.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int]

    def prepare(self, count, case):
        """The inputs, the peer's results, and its time."""
        arrays = [self.xp.asarray(array) for array in drawn(count, case)]
        results = [self.xp.empty_like(array) for array in arrays]
        addresses = [x.data.ptr for pair in zip(arrays, results, strict=True) for x in pair]
        size, addresses = ctypes.c_size_t(), (ctypes.c_void_p * 4)(*addresses)

        def run(scratch):
            if code := self.cub(
                [*CASES].index(case), scratch, ctypes.byref(size), addresses, count
            ):
                sys.exit(f"CUB failed with the CUDA error {code}")

        run(None)
        scratch = self.xp.empty(size.value, "u1")
        return arrays, results, self.time_ms(partial(run, scratch.data.ptr))

    def scratch(self, arrays):
        pool = self.xp.cuda.MemoryPool()
        with self.xp.cuda.using_allocator(pool.malloc):
            sort(*arrays)
        self.xp.cuda.Device().synchronize()
        return pool.total_bytes() / sum(array.nbytes for array in arrays) - 1


class Elsewhere:
    peer, xp, scratch = "NumPy", np, None

    def __init__(self, backend):
        self.device = vyre.get_device(backend)

    def time_ms(self, run):
        times = timeit.repeat(lambda: (run(), self.device.wait()), number=1, repeat=4)
        return 1000 * statistics.median(times[1:])

    def prepare(self, count, case):
        keys, *values = arrays = drawn(count, case)
        order = np.argsort(keys, kind="stable")
        theirs = self.time_ms(partial(np.argsort if values else np.sort, keys, kind="stable"))
        placed = [vyre.DeviceArray.of(array, self.device.backend) for array in arrays]
        return placed, [array[order] for array in arrays], theirs


def checked_ms(bench, arrays, expected):
    ours = bench.time_ms(partial(sort, *arrays))
    if not all(map(bench.xp.array_equal, map(bench.xp.asarray, sort(*arrays)), expected)):
        sys.exit(f"the result differs from {bench.peer}'s")
    return ours


def tune(bench, table, target, args):
    arrays, expected, theirs = bench.prepare(1 << args.log2, args.tune)
    item_bytes = sum(array.dtype.itemsize for array in arrays)
    tunings = [sorting.tuning_for(target, item_bytes)]
    for threads, thread_bytes, window, ballots in SHAPES:
        window, ballots = window * target.forward_progress, ballots and tunings[0].ballots
        tuning = Tuning(threads, thread_bytes // item_bytes, window, ballots)
        tunings.append(tuning.filling(target, item_bytes))
    times, deadline = {}, time.monotonic() + args.seconds
    for tuning in dict.fromkeys(tunings):
        with mock.patch.object(sorting, "tuning_for", return_value=tuning):
            times[tuning] = checked_ms(bench, arrays, expected)
        table.add(f"sort {args.tune}", str(tuple(tuning)), times[tuning], bench.peer, theirs)
        if time.monotonic() > deadline:
            break
    print(f"The first is the default, and the fastest is {min(times, key=times.get)}.")


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--log2", type=int, default=28, choices=range(31), metavar="N")
    about = f"one of {' '.join(CASES)}"
    parser.add_argument("--tune", nargs="?", const="u32", choices=CASES, metavar="CASE", help=about)
    parser.add_argument("--seconds", type=float, default=55, help="start no shape after this")
    args = parser.parse_args()
    device = vyre.get_device(args.backend)
    bench = OnCuda(args.shared) if device.backend == "cuda" else Elsewhere(args.backend)
    print(device.name)
    table = Table(args.json)
    if args.tune:
        tune(bench, table, device.target, args)
        return
    for case in CASES:
        arrays, expected, theirs = bench.prepare(1 << args.log2, case)
        ours = checked_ms(bench, arrays, expected)
        table.add("sort", f"2^{args.log2} {case}", ours, bench.peer, theirs)
        if bench.scratch:
            print(f"  scratch: {bench.scratch(arrays):.3f} copies")


if __name__ == "__main__":
    main()
