"""Reduce, scan, histogram and select on 2^28 words, beside CUB. Needs CuPy and nvcc.

The whole public call is timed, with its allocations and any read of a count or a flag. CUB's
buffers are made beforehand, and its results stay on the device. Its sum wraps, and ours is exact.
"""

import ctypes
import sys
from functools import partial

import cupy as cp
from table import REPEATS, Table, import_baselines, parser_for

import vyre
from vyre.primitives import histogram, reduce, scan, select

WORDS = 1 << 28


def is_odd(value):
    return value & 1 != 0


def main():
    args = parser_for(__doc__).parse_args()
    baselines, workloads = import_baselines(args.shared)
    library = baselines._nvcc("cub_baselines.cu", "cub.so", "-shared", "-Xcompiler", "-fPIC")
    cub = ctypes.CDLL(library).run
    cub.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 5, ctypes.c_int]
    words = workloads.hashes(WORDS, 500, cp)
    out, count = cp.empty_like(words), cp.empty(1, cp.uint32)
    cases = {  # in the order of CUB's operation numbers: the input, our call, and CUB's result
        "reduce": (words, lambda values: reduce(values) % 2**32, lambda: out[0]),
        "scan": (words, scan, lambda: out),
        "histogram": (words & cp.uint32(255), partial(histogram, bins=256), lambda: out[:256]),
        "select": (words, partial(select, keep=is_odd), lambda: out[: int(count[0])]),
    }
    if reduce(words) != int(words.sum(dtype=cp.uint64)):
        sys.exit("the sum is not exact")
    print(vyre.get_device("cuda").name)
    table = Table(args.json)
    for number, (name, (values, run, result)) in enumerate(cases.items()):
        size = ctypes.c_size_t()
        operands = ctypes.addressof(size), values.data.ptr, out.data.ptr, count.data.ptr, WORDS
        cub(number, None, *operands)
        scratch = cp.empty(size.value, cp.uint8)
        theirs = baselines.time_ms(partial(cub, number, scratch.data.ptr, *operands), REPEATS)
        ours = baselines.time_ms(partial(run, values), REPEATS)
        if not cp.array_equal(cp.asarray(run(values)), result()):
            sys.exit(f"the results of {name} differ")
        table.add(name, "2^28 words", ours, "CUB", theirs)


if __name__ == "__main__":
    main()
