"""The backend `cpu` beside numba and SciPy, in one run, with every result checked.

Both sides take turns, and the least time of each counts. numba gets as many threads as vyre.
SciPy has one, so its rows are even only with `--threads 1`. Nothing comes from a cache on disk.
"""

import os
import statistics
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from peers import workloads
from scipy.sparse import csgraph, csr_array
from table import Table, parser_for, require_equal

import vyre
from vyre.primitives import UNREACHED, Graph, connected_components

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
random, f32 = np.random.default_rng(0), np.float32


class Contest:
    def __init__(self, table, clock, only):
        self.table, self.clock, self.only = table, clock, only

    def milliseconds(self, *calls, repeats=15):
        def once(call):
            time.sleep(0.02)  # OpenMP's workers spin for a while, on the cores of the next turn.
            start = self.clock()
            call()
            return 1e3 * (self.clock() - start)

        return map(min, zip(*([once(call) for call in calls] for _ in range(repeats)), strict=True))

    def add(self, work, case, ours, peer, theirs, repeats=15):
        ours, theirs = self.milliseconds(ours, theirs, repeats=repeats)
        self.table.add(work, case, ours, peer, theirs)
        return ours / theirs


def example(name):
    return partial(getattr(import_module(name), name).launch, backend="cpu")


# Each workload gives its size, and for each side a function of the array that it writes.


def saxpy(peers, count=1 << 25):
    x, ours = random.random(count, f32), example("saxpy")
    return (
        f"{count:,}",
        x,
        lambda y: ours(2.0, x, y, threads=count),
        partial(peers.saxpy, f32(2), x),
    )


def mandelbrot(peers):
    blank = np.zeros((1536, 2048), np.uint8)
    return "2048 x 1536", blank, partial(example("mandelbrot"), shape=blank.shape), peers.mandelbrot


def nbody(peers, count=8192):
    bodies, blank = random.random((count, 4), f32), np.zeros((count, 3), f32)
    ours = partial(example("nbody"), bodies, threads=count)
    return f"{count:,} bodies", blank, ours, partial(peers.nbody, bodies)


def stencil(peers, depth=256):
    old = random.random((depth, 256, 256))
    ours = partial(example("stencil"), old, shape=old.shape)
    return f"{depth} x 256 x 256, f64", old, ours, lambda new: peers.stencil(old, new, 0.125)


def monte_carlo(peers, paths=1 << 17, steps=64):
    option, ours = (
        import_module("monte_carlo").Option(100, 100, 0.05, 0.2, 1),
        example("monte_carlo"),
    )
    return (
        f"{paths:,} x {steps} steps",
        np.zeros(paths, f32),
        lambda payoffs: ours(payoffs, option, steps),
        lambda payoffs: peers.monte_carlo(payoffs, *map(f32, option), steps),
    )


def tree(peers, count=1 << 17, radius=0.005):
    boxes = import_module("tree").boxes_of(random.random((1 << 18, 2), f32))
    queries, ours = random.random((count, 2), f32), example("tree")
    return (
        f"{count:,} queries",
        np.zeros(count, np.uint32),
        lambda counts: ours(boxes, queries, counts, radius),
        lambda counts: peers.tree(boxes, queries, counts, f32(radius)),
    )


def kernels(contest, peers):
    ratios = []
    for workload in (saxpy, mandelbrot, nbody, stencil, monte_carlo, tree):
        if contest.only and not {"kernels", workload.__name__} & contest.only:
            continue
        case, start, ours, theirs = workload(peers)
        mine, other, name = start.copy(), start.copy(), workload.__name__
        ours(mine), theirs(other)
        # Only the Monte Carlo may differ at all, by the last bits of its logarithms and cosines.
        require_equal(np.allclose(mine, other, 0, 1e-3 * (workload is monte_carlo)), name)
        # Both are timed on one array, since its place in the caches' sets matters.
        ratios.append(contest.add(name, case, partial(ours, mine), "numba", partial(theirs, mine)))
    if ratios:
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")


def scaling(contest, peers):
    for workload, size in ((saxpy, 1 << 24), (stencil, 80)):
        runs, peaks = [], []
        for times in (10, 1):
            _, start, ours, _ = workload(peers, times * size)
            runs.append(run := partial(ours, start.copy()))
            run()
            tracemalloc.start()
            run()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        contest.add(workload.__name__, "ten times the data", runs[0], "itself", runs[1])
        print(
            f"  Python and NumPy allocate at most {peaks[0]:,} and {peaks[1]:,} bytes in a launch"
        )


def compiling(contest, peers):
    """Each turn has a new constant, so that it is a new kernel."""
    x, y, constants = np.ones(1000, f32), np.ones(1000, f32), iter(range(2, 1000))

    def ours():
        constant = next(constants)

        @vyre.kernel
        def scale(x: vyre.Buffer[vyre.f32], y: vyre.Buffer[vyre.f32]):
            i = vyre.global_id()
            if i < len(y):
                y[i] = constant * x[i] + 1

        scale.launch(x, y, threads=len(y), backend="cpu")
        require_equal(y[-1] == constant + 1, "a new kernel")
        return scale

    def theirs(**options):
        constant = next(constants)

        @peers.njit(**options)
        def scale(x, y):
            for i in peers.prange(len(y)):
                y[i] = constant * x[i] + 1

        scale(x, y)
        require_equal(y[-1] == constant + 1, "a new kernel")

    contest.add("a new kernel", "source to result", ours, "numba", partial(theirs, parallel=True))
    contest.add("a new kernel", "source to result", ours, "numba, serial", theirs)
    launch, calls = partial(example("saxpy"), 2.0, x, y, threads=len(y)), range(1000)
    launch(), peers.saxpy(f32(2), x, y)
    theirs = partial(peers.saxpy, f32(2), x, y)
    repeated = [lambda call=call: [call() for _ in calls] for call in (launch, theirs)]
    contest.add("1,000 warm launches", "saxpy of 1,000", repeated[0], "numba", repeated[1])


def matrix_of(csr):
    """In the types that SciPy works on, so that it converts nothing."""
    indices = csr.targets.astype(np.int32), csr.offsets.astype(np.int32)
    return csr_array((np.ones(len(csr.targets)), *indices), (csr.nodes, csr.nodes))


def components(contest, workloads, count=10_000_000):
    for name, (nodes, a, b) in {
        "rmat": workloads.rmat(20, 10),
        "uniform": workloads.uniform(22, 3),
        "grid": workloads.grid(23),
    }.items():
        a, b = a[:count], b[:count]
        matrix = csr_array((np.ones(count), (a.view(np.int32), b.view(np.int32))), (nodes, nodes))
        ours = partial(connected_components, a, b, nodes, backend="cpu")
        theirs = partial(csgraph.connected_components, matrix, directed=False)
        labels = theirs()[1]
        require_equal(np.array_equal(ours(), np.unique(labels, return_index=True)[1][labels]), name)
        contest.add("components", f"{name}, 10M edges", ours, "SciPy", theirs, repeats=2)


def depths_of(matrix, source):
    """From SciPy's tree, by pointer doubling."""
    order, parents = csgraph.breadth_first_order(matrix, source)
    depths = (parents >= 0).astype(np.uint32)
    above = np.where(parents >= 0, parents, source)
    while (above != source).any():
        depths, above = depths + depths[above], above[above]
    return np.where(np.isin(np.arange(len(depths)), order), depths, UNREACHED)


def searches(contest, workloads):
    for name, edges in {"rmat 2^18": workloads.rmat(18), "grid 2^20": workloads.grid(20)}.items():
        csr = workloads.to_csr(edges)
        graph, matrix = Graph(csr.offsets, csr.targets, True, "cpu"), matrix_of(csr)
        sources, labels = workloads.sources(csr, 64), workloads.sink_labels(csr.nodes)
        depths = depths_of(matrix, source := int(sources[0]))
        require_equal(np.array_equal(graph.bfs(source), depths), name)
        search = partial(csgraph.breadth_first_order, matrix, return_predecessors=False)
        case = f"{name}, depth {depths[depths != UNREACHED].max()}"
        contest.add("bfs", case, partial(graph.bfs, source), "SciPy", partial(search, source))
        ours = partial(graph.multi_source_bfs, labels, sources, csr.nodes)
        rows = ours()
        for k in range(0, len(sources), 21):
            depths, found = depths_of(matrix, int(sources[k])), rows[rows[:, 3] == k]
            sinks = np.flatnonzero((labels > 0) & (depths > 0) & (depths != UNREACHED))
            require_equal(np.array_equal(np.sort(found[:, 1]), sinks), name)
            require_equal(np.array_equal(found[:, 2], depths[found[:, 1]]), name)
        theirs = partial(lambda search, sources: [search(s) for s in sources], search, sources)
        contest.add("bfs from 64 sources", name, ours, "SciPy", theirs, repeats=2)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, one thread")
    parser.add_argument("--only", nargs="+", default=(), help="some sections or kernels, by name")
    args = parser.parse_args()
    os.environ["VYRE_NUM_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(args.threads)
    peers = import_module("peers.numba_kernels")  # numba reads its threads as it is imported
    print(f"{vyre.get_device('cpu').name}, {args.threads} threads")
    clock = time.process_time if args.cpu_time else time.perf_counter
    contest = Contest(Table(), clock, set(args.only))
    with tempfile.TemporaryDirectory() as os.environ["VYRE_CACHE_DIR"]:
        kernels(contest, peers)
        for section, helpers in (
            (compiling, peers),
            (scaling, peers),
            (components, workloads),
            (searches, workloads),
        ):
            if not args.only or section.__name__ in args.only:
                section(contest, helpers)


if __name__ == "__main__":
    main()
