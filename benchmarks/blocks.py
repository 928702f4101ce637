"""Reduce, scan, histogram and select on 2^28 words, beside CUB. Needs CuPy and nvcc.

The whole public call is timed, with its allocations and any read of a count or a flag. CUB's
buffers are made beforehand, and its results stay on the device. Its sum wraps, and ours is exact.
"""

from functools import partial

import cupy as cp
from peers import workloads
from peers.cuda import cub, time_ms
from table import REPEATS, Table, parser_for, require_equal

from vyre.primitives import histogram, reduce, scan, select


def is_odd(value):
    return value & 1 != 0


def main():
    parser_for(__doc__).parse_args()
    words = workloads.hashes(1 << 28, 500, cp)
    small, out, count = words & cp.uint32(255), cp.empty_like(words), cp.empty(1, cp.uint32)
    cases = {  # our call, CUB's, and its result
        "reduce": (partial(reduce, words), cub("reduce", words, out), lambda: out[0]),
        "scan": (partial(scan, words), cub("scan", words, out), lambda: out),
        "histogram": (
            partial(histogram, small, 256),
            cub("histogram", small, out),
            lambda: out[:256],
        ),
        "select": (
            partial(select, words, is_odd),
            cub("select_odd", words, out, count),
            lambda: out[: int(count[0])],
        ),
    }
    require_equal(reduce(words) == int(words.sum(dtype=cp.uint64)), "the exact sum")
    table = Table()
    for name, (run, peer, result) in cases.items():
        ours, theirs = time_ms(run, REPEATS), time_ms(peer, REPEATS)
        require_equal(cp.array_equal(cp.asarray(run()).astype(cp.uint32), result()), name)
        table.add(name, "2^28 words", ours, "CUB", theirs)


if __name__ == "__main__":
    main()
