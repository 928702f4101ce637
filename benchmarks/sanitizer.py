"""What the sanitizer costs beside the plain reference: `python benchmarks/sanitizer.py`.

Each kernel stresses another part of it. Times are CPU seconds, the least of three runs.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np
from table import figure, print_head, print_row

import vyre

Words = vyre.Buffer[vyre.u32]
LANES = 256


@vyre.kernel(workgroup=LANES)
def elementwise(data: Words, out: Words):
    """Elementwise."""
    i = vyre.global_id()
    if i < len(data):
        out[i] += 3 * data[i]


@vyre.kernel(workgroup=LANES)
def histogram(data: Words, out: Words):
    """A histogram."""
    vyre.atomic_add(out, data[vyre.global_id()] & 255, 1)


@vyre.kernel(workgroup=LANES)
def tree_sum(data: Words, out: Words):
    """A sum by a tree in workgroup memory."""
    tile, lane = vyre.workgroup_array(vyre.u32, LANES), vyre.local_id()
    tile[lane] = data[vyre.global_id()]
    for level in range(8):
        vyre.barrier()
        half = vyre.u32(LANES // 2) >> level
        if lane < half:
            tile[lane] += tile[lane + half]
    if lane == 0:
        out[vyre.workgroup_id()] = tile[0]


@vyre.kernel(workgroup=LANES)
def shared_reads(data: Words, out: Words):
    """Many threads read each element of a tile, as in a matrix product."""
    tile, lane = vyre.workgroup_array(vyre.u32, LANES), vyre.local_id()
    tile[lane] = data[vyre.global_id()]
    vyre.barrier()
    total = vyre.u32(0)
    for k in range(16):
        total += tile[(lane & 0xF0) + vyre.u32(k)] * tile[vyre.u32(k) * 16 + (lane & 15)]
    out[vyre.global_id()] = total


@vyre.kernel(workgroup=LANES)
def grid_gather(data: Words, out: Words):
    """A gather between grid syncs."""
    i = vyre.global_id()
    out[i] = i
    vyre.grid_sync()
    other = out[data[i]]
    vyre.grid_sync()
    out[i] = other


@vyre.kernel(workgroup=LANES)
def look_back(data: Words, out: Words):
    """Each workgroup releases a flag, and reads what the one before it wrote."""
    i, group = vyre.global_id(), vyre.workgroup_id()
    out[i] = i
    vyre.barrier()
    if vyre.local_id() == 0:
        vyre.atomic_store(data, group, len(data), "release")
        while group > 0 and vyre.atomic_load(data, group - 1, "acquire") != len(data):
            pass
    vyre.barrier()
    if group > 0:
        vyre.atomic_max(data, len(data) - 1, out[i - LANES])


@vyre.kernel(workgroup=LANES)
def messages(data: Words, out: Words):
    """The worst case: every thread releases and acquires, and does little else."""
    i = vyre.global_id()
    out[i] = i
    vyre.atomic_store(data, i, len(data), "release")
    while vyre.atomic_load(data, i ^ 1, "acquire") != len(data):
        pass
    out[i ^ 1] += 1


KERNELS = (elementwise, histogram, tree_sum, shared_reads, grid_gather, look_back, messages)


def seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workgroups", type=int, default=4096)
    size = parser.parse_args().workgroups * LANES
    data = np.random.default_rng(0).integers(0, size, size, np.uint32)
    inputs = {"data": data, "out": np.zeros(size, np.uint32)}
    print_head("Kernel", "Plain, s>", "Sanitized, s>", "Ratio>")
    for kernel in KERNELS:
        compiled = (kernel.compile("reference", sanitize=watch) for watch in (False, True))
        plain, watched = (seconds(lambda k=k: k.run(inputs, threads=size)) for k in compiled)
        print_row(kernel.__doc__.rstrip("."), *map(figure, (plain, watched, watched / plain)))


if __name__ == "__main__":
    main()
