"""Sorting 2^28 random keys, with and without values, beside CUB. Needs CuPy and nvcc.

The whole public call is timed, with its allocations; CUB's buffers are made beforehand. Scratch is
the most memory that a call holds beyond its inputs and its result, in copies of the inputs.

`--tune` times one case with other values of `sorting.Tuning`.
"""

from functools import partial
from itertools import product
from unittest import mock

import cupy as cp
from peers import workloads
from peers.cuda import cub, held_bytes, time_ms
from table import Table, parser_for, require_equal

import vyre
from vyre.primitives import sorting
from vyre.primitives.sorting import Tuning

REPEATS = 21
CASES = {"u32": ["u4"], "f32": ["f4"], "u64": ["u8"], "u32,u32": ["u4", "u4"]}
"""The types of the keys and of any values."""

SHAPES = product((256, 384), (96, 128, 152), (2, 4, 8), (True,))
"""`Tuning`s, with a thread's bytes in place of its rows."""


def sort(*arrays):
    result = sorting.sort(*arrays)
    return result if len(arrays) == 2 else (result,)


def drawn(count, case):
    """Uniform bits, or normal floats."""
    random = cp.random.default_rng(0)
    return [
        random.standard_normal(count, dtype=dtype)
        if dtype.kind == "f"
        else workloads.hashes(count * dtype.itemsize // 4, 600 + k, cp).view(dtype)
        for k, dtype in enumerate(map(cp.dtype, CASES[case]))
    ]


def prepared(count, case):
    """The inputs, CUB's results, and its time."""
    pairs = [(array, cp.empty_like(array)) for array in drawn(count, case)]
    run = cub(f"sort_{case.replace(',', '_')}", *(x for pair in pairs for x in pair))
    return *zip(*pairs, strict=True), time_ms(run, REPEATS)


def scratch(arrays):
    return held_bytes(partial(sort, *arrays)) / sum(array.nbytes for array in arrays) - 1


def checked_ms(arrays, expected):
    require_equal(all(map(cp.array_equal, sort(*arrays), expected)), "the sort")
    return time_ms(partial(sort, *arrays), REPEATS)


def tune(table, count, case):
    (arrays, expected, theirs), target = prepared(count, case), vyre.get_device("cuda").target
    item_bytes = sum(array.dtype.itemsize for array in arrays)
    for threads, thread_bytes, window, ballots in SHAPES:
        tuning = Tuning(threads, thread_bytes // item_bytes, window, ballots)
        tuning = tuning.filling(target, item_bytes)
        with mock.patch.object(sorting, "tuning_for", return_value=tuning):
            table.add(f"sort {case}", tuple(tuning), checked_ms(arrays, expected), "CUB", theirs)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--log2", type=int, default=28, choices=range(31), metavar="N")
    parser.add_argument("--tune", nargs="?", const="u32", choices=CASES)
    args, table = parser.parse_args(), Table()
    if args.tune:
        tune(table, 1 << args.log2, args.tune)
        return
    for case in CASES:
        arrays, expected, theirs = prepared(1 << args.log2, case)
        table.add("sort", f"2^{args.log2} {case}", checked_ms(arrays, expected), "CUB", theirs)
        print(f"Scratch: {scratch(arrays):.3f} copies")


if __name__ == "__main__":
    main()
