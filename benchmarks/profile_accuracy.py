"""The profile's counts beside Nsight Compute's: `python benchmarks/profile_accuracy.py`.

Five kernels run once on the reference, after CUDA's pipeline, and once on the GPU under `ncu`. It
fails if sectors differ by more than 10%, or if the two rank the kernels differently by efficiency.
"""

from __future__ import annotations

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import vyre

Words, Floats = vyre.Buffer[vyre.u32], vyre.Buffer[vyre.f32]
SIDE, TILE = 512, 16
THREADS = SIDE * SIDE
TOLERANCE = 0.10

SECTORS = [
    f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st", "atom", "red")
]
INSTRUCTIONS, ACTIVE_THREADS = "smsp__inst_executed.sum", "smsp__thread_inst_executed.sum"
CONFLICTS = [f"l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{op}.sum" for op in ("ld", "st")]


@vyre.kernel(workgroup=(TILE, TILE))
def transpose(source: Floats, target: Floats):
    """Uniform. Its stores are strided, and its tile has bank conflicts."""
    tile = vyre.workgroup_array(vyre.f32, TILE * TILE)
    x, y = vyre.local_id(0), vyre.local_id(1)
    tile[x * TILE + y] = source[vyre.global_id(1) * SIDE + vyre.global_id(0)]
    vyre.barrier()
    target[vyre.global_id(0) * SIDE + vyre.global_id(1)] = tile[x * TILE + y]


@vyre.kernel
def mandelbrot(counts: Words):
    """Coalesced. Neighbouring threads mostly leave the loop together."""
    i = vyre.global_id()
    a, b = vyre.f32(i % SIDE) * (3.0 / SIDE) - 2.0, vyre.f32(i // SIDE) * (3.0 / SIDE) - 1.5
    x, y, count = a, b, vyre.u32(0)
    while count < 64 and x * x + y * y < 4.0:
        x, y, count = x * x - y * y + a, 2.0 * x * y + b, count + 1
    counts[i] = count


@vyre.kernel
def spmv(offsets: Words, columns: Words, values: Floats, x: Floats, y: Floats):
    """A thread for each row of 0 to 15 entries: divergent, strided and scattered."""
    row, total = vyre.global_id(), vyre.f32(0)
    for k in range(offsets[row], offsets[row + 1]):
        total += values[k] * x[columns[k]]
    y[row] = total


@vyre.kernel
def collatz(starts: Words, steps: Words):
    """Coalesced, with trip counts that vary from thread to thread."""
    n, count = starts[vyre.global_id()], vyre.u32(0)
    while n > 1:
        n, count = 3 * n + 1 if n & 1 else n >> 1, count + 1
    steps[vyre.global_id()] = count


@vyre.kernel
def find_roots(parents: Words, sizes: Words):
    """Pointer chasing with a long tail, and scattered atomics."""
    node = vyre.u32(vyre.global_id())
    while parents[node] != node:
        node = parents[node]
    vyre.atomic_add(sizes, node, 1)


def launches() -> Iterator[tuple[vyre.PythonKernel, list[np.ndarray], int | tuple[int, int]]]:
    random = np.random.default_rng(0)
    words, floats = np.zeros(THREADS, np.uint32), random.random(THREADS, np.float32)
    yield transpose, [floats, floats.copy()], (SIDE, SIDE)
    yield mandelbrot, [words.copy()], THREADS
    offsets = np.append(0, random.integers(0, 16, THREADS).cumsum()).astype(np.uint32)
    columns = random.integers(0, THREADS, offsets[-1], np.uint32)
    values = random.random(len(columns), np.float32)
    yield spmv, [offsets, columns, values, floats, floats.copy()], THREADS
    yield collatz, [random.integers(1, 1 << 10, THREADS, np.uint32), words.copy()], THREADS
    nodes = np.arange(THREADS, dtype=np.uint32)
    earlier = np.maximum(nodes - random.integers(1, 4096, THREADS), 0).astype(np.uint32)
    parents = np.where(random.random(THREADS) < 0.1, nodes, earlier)
    yield find_roots, [parents, words.copy()], THREADS


def predicted() -> dict[str, vyre.Profile]:
    pipeline, profiles = vyre.Pipeline.default("cuda"), {}
    for kernel, arrays, threads in launches():
        profile = profiles[kernel.__name__] = vyre.Profile()
        kernel.launch(*arrays, threads=threads, pipeline=pipeline, profile=profile)
    return profiles


def measured() -> list[dict[str, float]]:
    """The counters of each launch, in order."""
    metrics = ",".join([*SECTORS, INSTRUCTIONS, ACTIVE_THREADS, *CONFLICTS])
    ncu = ["ncu", "--clock-control", "none", "--csv", "--print-units", "base", "--metrics", metrics]
    command = [*ncu, "--kernel-name", "vyre_main", sys.executable, __file__, "--launch"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if output.returncode:
        sys.exit(f"ncu failed:\n{output.stdout}")
    counters = defaultdict(dict)
    for row in csv.DictReader(line for line in output.stdout.splitlines() if line.startswith('"')):
        counters[row["ID"]][row["Metric Name"]] = float(row["Metric Value"].replace(",", ""))
    return list(counters.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--launch", action="store_true", help="only launch the kernels, on CUDA")
    if parser.parse_args().launch:
        for kernel, arrays, threads in launches():
            kernel.launch(*arrays, threads=threads, backend="cuda")
        return 0
    hardware, profiles = measured(), predicted()
    print("| Kernel | Sectors | ncu | Error | Efficiency | ncu | Instructions | ncu |", end="")
    print(" Bank conflicts | ncu |\n|---" + "|--:" * 9 + "|")
    errors, efficiencies = [], {}
    for (name, profile), counters in zip(profiles.items(), hardware, strict=True):
        sectors, conflicts = (sum(map(counters.get, metrics)) for metrics in (SECTORS, CONFLICTS))
        errors.append(profile.sectors / sectors - 1)
        efficiencies[name] = counters[ACTIVE_THREADS] / (32 * counters[INSTRUCTIONS])
        print(
            f"| {name} | {profile.sectors:,} | {sectors:,.0f} | {errors[-1]:+.1%}"
            f" | {profile.efficiency:.1%} | {efficiencies[name]:.1%}"
            f" | {profile.instructions:,} | {counters[INSTRUCTIONS]:,.0f}"
            f" | {profile.bank_conflicts:,} | {conflicts:,.0f} |"
        )
    ours = sorted(profiles, key=lambda name: profiles[name].efficiency)
    theirs = sorted(efficiencies, key=efficiencies.get)
    print(f"\nBy rising efficiency: {', '.join(ours)}\nAnd by ncu's: {', '.join(theirs)}")
    return int(ours != theirs or max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
