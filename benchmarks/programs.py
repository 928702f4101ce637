"""Library programs of Rust vyre on an NVIDIA GPU, beside the times of that compiler's own PTX.

The folder holds `bench/programs/*.vir`, `bench/program_inputs.py`, a `bench/README.md` whose last
table lists times and checksums, and `conformance/catalog/*.vir`. Each time is the median of ten
launches between CUDA events, with the inputs restored and the L2 cache flushed before each.
`--compile` needs no GPU: it times the catalog from a loaded program to PTX.
"""

import argparse
import importlib
import re
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from table import figure, print_head, print_row

import vyre
from vyre.dialects.verifier import verify

ROW = re.compile(r"^\| (\w+)(?: ✓)? \| ([\d.]+|not run) \| *(\d*)", re.MULTILINE)
FLUSH_BYTES = 256 << 20


def listed_results(bench):
    """The original's milliseconds and checksum for each program, where it has them."""
    table = (bench / "README.md").read_text().rpartition("\n## ")[2]
    return {
        name: (None if ms == "not run" else float(ms), int(checksum) if checksum else None)
        for name, ms, checksum in ROW.findall(table)
    }


def measure(kernel, workgroups, inputs, repeats=10):
    """The median time in milliseconds, and the buffers that the last launch left."""
    import cupy

    starts = {
        a.name: inputs[a.name] if a.name in inputs else cupy.zeros(a.count, a.dtype)
        for a in kernel.interface.arguments
        if a.role in ("input", "inout", "output")
    }
    arrays = {name: start.copy() for name, start in starts.items()}
    flush, times = cupy.empty(FLUSH_BYTES, "u1"), []
    before, after = cupy.cuda.Event(), cupy.cuda.Event()
    for _ in range(1 + repeats):
        for name, start in starts.items():
            arrays[name][...] = start
        flush.fill(1)
        before.record()
        kernel.launch(*arrays.values(), grid=(workgroups, 1, 1))
        after.record()
        after.synchronize()
        times.append(cupy.cuda.get_elapsed_time(before, after))
    return statistics.median(times[1:]), arrays


def roots(parent):
    for _ in range(len(parent).bit_length()):
        parent = parent[parent]
    return parent


def is_right(buffers, checksum):
    """Whether a result has the listed checksum or, where none is listed, is right by NumPy."""
    result = buffers.get("output", list(buffers.values())[-1])
    if checksum is not None:
        return int(result.view("u4").sum(dtype="u4")) == checksum
    host = {name: array.get() for name, array in buffers.items()}
    if "parent" in host:
        from scipy.sparse import coo_array, csgraph

        edges, nodes = (host["edge_a"], host["edge_b"]), len(host["parent"])
        graph = coo_array((np.ones(len(edges[0])), edges), shape=(nodes, nodes))
        labels = csgraph.connected_components(graph, directed=False)[1]
        least = np.unique(labels, return_index=True)[1]
        return np.array_equal(roots(host["parent"]), least[labels])
    x = host["input"]
    if x.dtype == np.float32:
        return np.allclose(host["output"], x / (1 + np.exp(-x.astype("f8"))), rtol=1e-6, atol=0)
    return np.array_equal(host["output"], np.cumsum(x, dtype="u4"))


def time_programs(bench, names, unoptimised):
    import cupy

    sys.path.append(str(bench))
    launch = importlib.import_module("program_inputs").launch
    print(vyre.get_device("cuda").name)
    print_head(
        "Program", "Original, ms>", *["Level 0, ms>"] * unoptimised, "vyre, ms>", "Speed-up>"
    )
    gains, all_right = [], True
    for name, (original, checksum) in listed_results(bench).items():
        if names and name not in names:
            continue
        program, (workgroups, inputs) = (
            vyre.load(bench / f"programs/{name}.vir"),
            launch(name, cupy),
        )
        times = {}
        for level in (0, 2) if unoptimised else (2,):
            kernel = vyre.compile(program, backend="cuda", opt_level=level)
            repeats = 2 if level == 0 and (original or 0) > 100 else 10
            times[level], buffers = measure(kernel, workgroups, inputs, repeats)
            if not is_right(buffers, checksum):
                print(f"{name} is wrong at level {level}")
                all_right = False
        gain = original and original / times[2]
        if gain and "parent" not in inputs:
            gains.append(gain)
        print_row(
            name, *("" if x is None else figure(x) for x in (original, *times.values(), gain))
        )
    if gains:
        mean = statistics.geometric_mean(gains)
        print_row("Geometric mean, without union-find", *[""] * (2 + unoptimised), figure(mean))
    return all_right


def time_compiles(catalog):
    times = []
    for path in sorted(catalog.glob("*.vir")):
        program = vyre.load(path)
        start = time.process_time()
        verify(program)
        module = program.clone()
        vyre.Pipeline.default("cuda").apply(module)
        verify(module)
        times.append(1000 * (time.process_time() - start))
    deciles = statistics.quantiles(times, n=10)
    print_head("Programs>", "Median, ms>", "90th percentile, ms>", "Slowest, ms>")
    print_row(len(times), *map(figure, (deciles[4], deciles[8], max(times))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("../shared"))
    parser.add_argument("--only", nargs="+", default=(), metavar="PROGRAM")
    parser.add_argument("--no-O0", action="store_true", help="skip the unoptimised runs")
    parser.add_argument("--compile", action="store_true", help="time compiling instead")
    args = parser.parse_args()
    needed = args.folder / ("conformance/catalog" if args.compile else "bench/programs")
    if not needed.is_dir():
        parser.error(f"there is no folder {needed}")
    if args.compile:
        time_compiles(needed)
    elif not time_programs(needed.parent, args.only, not args.no_O0):
        sys.exit("A result is wrong.")


if __name__ == "__main__":
    main()
