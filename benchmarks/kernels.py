"""The examples beside the same algorithms in CUDA C, and a 2-D kernel beside a flat one.

Exact floats stand against nvcc's defaults, which fuse multiplies and adds; `fast_math` against
`--use_fast_math`. Each time is the device's, a median over alternating runs. Needs CuPy.
"""

import runpy
import statistics
import sys
from functools import partial
from pathlib import Path

import cupy as cp
import numpy as np
from peers.cuda import kernel
from table import Table, parser_for

import vyre
from vyre import Array2D, Buffer, f32

HERE = Path(__file__).resolve().parent
ROUNDS, CALLS = 15, 3


def example(name):
    return runpy.run_path(str(HERE.parent / "examples" / f"{name}.py"))


def random(*shape, dtype="f4"):
    return cp.asarray(np.random.default_rng(0).random(shape, dtype))


# Each gives our launch, the peer's grid, workgroup and arguments, and the array that both fill.


def nbody(count=1 << 17):
    bodies, out = random(count, 4), cp.empty((count, 3), "f4")
    ours = partial(example("nbody")["nbody"].launch, bodies, out, threads=count)
    return ours, ((count // 256,), (256,), (bodies, out, np.int32(count))), out


def monte_carlo(paths=1 << 22, steps=64):
    out, option = cp.empty(paths, "f4"), (100, 100, 0.05, 0.2, 1)
    launch = example("monte_carlo")["monte_carlo"].launch
    numbers = np.int32(paths), *np.float32(option), np.int32(steps), np.uint64(7)
    ours = partial(launch, out, option, steps, 7, threads=paths)
    return ours, ((paths // 256,), (256,), (out, *numbers)), out


def stencil(side=512):
    old = random(side, side, side, dtype="f8")
    new, numbers = cp.zeros_like(old), (*np.int32(old.shape), np.float64(0.125))
    ours = partial(example("stencil")["stencil"].launch, old, new, shape=old.shape)
    return ours, ((side // 256, side, side), (256,), (old, new, *numbers)), new


def tree(count=1 << 20, radius=0.003):
    module, queries, out = example("tree"), random(count, 2)[::-1].copy(), cp.empty(count, "u4")
    boxes = cp.asarray(module["boxes_of"](queries.get()))
    theirs = boxes, np.uint32(len(boxes)), queries, out, np.int32(count), np.float32(radius)
    ours = partial(module["tree"].launch, boxes, queries, out, radius, threads=count)
    return ours, ((count // 128,), (128,), theirs), out


@vyre.kernel
def add_flat(a: Buffer[f32], b: Buffer[f32], out: Buffer[f32]):
    out[vyre.global_id()] = a[vyre.global_id()] + b[vyre.global_id()]


@vyre.kernel
def add(a: Array2D[f32], b: Array2D[f32], out: Array2D[f32]):
    i, j = vyre.index(2)
    out[i, j] = a[i, j] + b[i, j]


def milliseconds(*calls):
    """The time of each. The calls are queued behind another, so that Python's share is hidden."""

    def once(call):
        call()
        return vyre.get_device("cuda").seconds(lambda: [call() for _ in range(CALLS)]) / CALLS

    rounds = [[once(call) for call in calls] for _ in range(ROUNDS)]
    return [1e3 * statistics.median(times) for times in zip(*rounds, strict=True)]


def main():
    parser_for(__doc__).parse_args()
    table = Table()
    for case in (nbody, monte_carlo, stencil, tree):
        launch, arguments, out = case()
        for fast in (False, True):
            peer = kernel("examples.cu", case.__name__, *("--use_fast_math", "-DFAST") * fast)
            calls = (partial(launch, fast_math=fast), partial(peer, *arguments))
            results = []
            for call in calls:
                out.fill(0)
                call()
                results.append(out.astype("f8"))
            if cp.linalg.norm(results[0] - results[1]) > 1e-3 * cp.linalg.norm(results[1]):
                sys.exit(f"the results of {case.__name__} differ")
            ours, theirs = milliseconds(*calls)
            table.add(case.__name__, "fast_math" if fast else "exact", ours, "CUDA C", theirs)
    for shape in ((8192, 8192), (10_000, 3001), (1 << 24, 3)):
        a, b, out = random(*shape), random(*shape), cp.empty(shape, "f4")
        ours, flat = milliseconds(
            partial(add.launch, a, b, out, shape=shape),
            partial(add_flat.launch, a, b, out, threads=out.size),
        )
        table.add("2-D elementwise", "{} × {}".format(*shape), ours, "the flat kernel", flat)


if __name__ == "__main__":
    main()
