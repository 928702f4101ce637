"""Two installations of vyre beside each other on an NVIDIA GPU, to find what has become slower.

Each is a folder that `pip install --target` filled, and gets a process. They take turns at each
case, so that both see the same clocks. A time is a median on the host's clock, from the calls until
the device is idle. Needs CuPy.
"""

import os
import re
import runpy
import statistics
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

from table import Table, import_baselines, parser_for

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ROUNDS, SECONDS_A_ROUND = 7, 0.02


def cases(shared):
    """For each name, a function that prepares the case and gives its backend and its call."""
    import cupy as cp
    import exactness
    import numpy as np

    import vyre
    from vyre import Buffer, f32, primitives

    _, workloads = import_baselines(shared)
    edges = cache(lambda name: workloads.GRAPHS[name](xp=cp))
    words = cache(lambda: workloads.hashes(1 << 28, 500, cp))
    floats = cache(lambda count, copy=0: cp.random.default_rng(copy).random(count, cp.float32) + 1)

    def on(backend, array):
        return array if backend == "cuda" else vyre.DeviceArray.of(array.get(), backend)

    def components(name, backend):
        graph = edges(name)
        ends = [on(backend, array) for array in (graph.src, graph.dst)]
        return backend, partial(primitives.connected_components, *ends, graph.nodes)

    def bfs(name, backend):
        csr = workloads.to_csr(edges(name), cp)
        graph = primitives.Graph(on(backend, csr.offsets), on(backend, csr.targets), symmetric=True)
        return backend, partial(graph.bfs, workloads.sources(csr, 1, cp).tolist()[0])

    def multi_source(count):
        csr = workloads.to_csr(workloads.rmat(20, xp=cp), cp)
        graph = primitives.Graph(csr.offsets, csr.targets, symmetric=True)
        labels, sources = workloads.sink_labels(csr.nodes, xp=cp), workloads.sources(csr, count, cp)
        return "cuda", partial(graph.multi_source_bfs, labels, sources, 9)

    def from_edges():
        graph = edges("rmat")
        return "cuda", partial(primitives.Graph.from_edges, graph.src, graph.dst, graph.nodes)

    def block(name, backend="cuda", mask=0xFFFFFFFF, **options):
        values = on(backend, words()[: None if backend == "cuda" else 1 << 26] & cp.uint32(mask))
        return backend, partial(getattr(primitives, name), values, **options)

    def launch(kernel, arguments, threads, backend="cuda"):
        return backend, partial(kernel.launch, *arguments, threads=threads, backend=backend)

    def example(name, threads, arguments):
        return launch(runpy.run_path(str(EXAMPLES / f"{name}.py"))[name], arguments(), threads)

    def arithmetic(function, backend):
        arrays = [on(backend, floats(1 << 24, copy)) for copy in (0, 1)]
        return launch(exactness.repeating(function, 64), [*arrays, 1.5], 1 << 24, backend)

    @vyre.kernel
    def smooth(a: Buffer[f32], out: Buffer[f32]):
        i = vyre.global_id()
        if 0 < i < len(a) - 1:
            out[i] = (a[i - 1] + a[i] + a[i + 1]) / 4

    @vyre.kernel(workgroup=(32, 8))
    def product(a: Buffer[f32], b: Buffer[f32], c: Buffer[f32], n: int):
        column, row, total = vyre.global_id(0), vyre.global_id(1), 0.0
        for k in range(n):
            total += a[row * n + k] * b[k * n + column]
        c[row * n + column] = total

    @vyre.kernel
    def search(a: Buffer[f32], keys: Buffer[f32], out: Buffer[f32]):
        key, low, high = keys[vyre.global_id()], 0, len(a)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if a[middle] < key else (low, middle)
        out[vyre.global_id()] = low

    @vyre.kernel
    def column_sums(a: Buffer[f32], out: Buffer[f32]):
        total = 0.0
        for k in range(vyre.global_id(), len(a), len(out)):
            total += a[k]
        out[vyre.global_id()] = total

    def summing(count, backend):
        arrays = [on(backend, floats(length)) for length in (count, 1 << 18)]
        return launch(column_sums, arrays, 1 << 18, backend)

    size, square = 1 << 26, 1 << 22
    examples = {
        "saxpy": (size, lambda: [2.0, floats(size), floats(size, 1)]),
        "histogram": (1 << 24, lambda: [words().view("u1"), cp.zeros(256, "u4")]),
        "reduction": (1 << 24, lambda: [words().view("i4"), cp.zeros(1, "i4")]),
    }
    functions = {"add": lambda x: x} | exactness.FUNCTIONS
    shaders = ("wgsl", "spirv")
    return {
        "warm launch": lambda: example(
            "saxpy", 1024, lambda: [2.0, *cp.ones((2, 1024), np.float32)]
        ),
        **{f"example {n}": partial(example, n, *how) for n, how in examples.items()},
        "kernel smooth": lambda: launch(smooth, [floats(size), floats(size, 1)], size),
        "kernel product": lambda: launch(
            product, [*(floats(square, k) for k in range(3)), 2048], (2048, 2048)
        ),
        "kernel search": lambda: launch(
            search, [cp.sort(floats(4096)), floats(size), floats(size, 1)], size
        ),
        **{f"components {n}": partial(components, n, "cuda") for n in workloads.GRAPHS},
        **{f"bfs {n}": partial(bfs, n, "cuda") for n in ("rmat", "uniform", "grid")},
        **{f"multi-source {count}": partial(multi_source, count) for count in (64, 1024)},
        "from_edges rmat": from_edges,
        "block reduce": partial(block, "reduce"),
        "block scan": partial(block, "scan"),
        "block histogram": partial(block, "histogram", mask=255, bins=256),
        "block select": partial(block, "select", keep=lambda value: value & 1 != 0),
        **{f"{b} components": partial(components, "rmat", b) for b in shaders},
        **{f"{b} bfs": partial(bfs, "rmat", b) for b in shaders},
        **{f"{b} {n}": partial(block, n, b) for b in shaders for n in ("reduce", "scan")},
        **{f"{b} exact sum 2^{n}": partial(summing, 1 << n, b) for b in shaders for n in (22, 26)},
        **{
            f"{b} exact {name}": partial(arithmetic, function, b)
            for b in (*shaders, "cuda")
            for name, function in functions.items()
        },
    }


def serve(shared):
    """Answers a case's name by preparing it, and an empty line with a time in ms."""
    import vyre

    known = cases(shared)
    print(*known, sep=";", flush=True)
    for line in sys.stdin:
        if name := line.strip():
            backend, call = known[name]()
            wait, calls = vyre.get_device(backend).wait, 1000 if name == "warm launch" else 1
        times, deadline = [], time.perf_counter() + SECONDS_A_ROUND
        while len(times) < 2 or time.perf_counter() < deadline:
            start = time.perf_counter()
            for _ in range(calls):
                call()
            wait()
            times.append((time.perf_counter() - start) / calls)
        print(1e3 * statistics.median(times[1:]), flush=True)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--new", type=Path, help="the installation to measure")
    parser.add_argument("--old", type=Path, help="the one to measure it against")
    parser.add_argument("--only", default="", metavar="PATTERN", help="the cases that match")
    args = parser.parse_args()
    if args.new is None or args.old is None:
        return serve(args.shared)

    def start(folder):
        path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command = [sys.executable, __file__, args.shared]
        return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, **pipes)

    def measure(worker):
        print(file=worker.stdin)
        return float(worker.stdout.readline())

    with start(args.new) as new, start(args.old) as old:
        names, _ = (worker.stdout.readline().strip().split(";") for worker in (new, old))
        table = Table(args.json)
        for name in filter(re.compile(args.only).search, names):
            for worker in (new, old):
                print(name, file=worker.stdin)
            for worker in (new, old):
                worker.stdout.readline()
            rounds = [(measure(new), measure(old)) for _ in range(ROUNDS)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            scale = 1e3 if name == "warm launch" else 1
            table.add(name, "in µs" * (scale > 1), scale * ours, args.old.name, scale * theirs)
    return None


if __name__ == "__main__":
    main()
