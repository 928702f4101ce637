"""Random kernels on arrays give the same bytes in every variant that a GPU would run.

The reference runs the variants' IR, and raises an error for any broken `in_bounds` or alignment.
"""

import random

import numpy as np
import pytest

import vyre
from vyre.passes.optimize import coarsen
from vyre.runtime.launch import variants

from support.sources import run_cell


def source(rng):
    def index(name):
        return rng.choice([name] * 4 + [f"{name} + 1", f"{name} - 1", f"{name} + 4", "0", "-1"])

    def test(name, axis):
        extent, gap = f"{rng.choice('ab')}.shape[{axis}]", rng.randrange(3)
        forms = f"{name} < {extent} - {gap}", f"{name} + {gap} <= {extent}", f"{name} >= {gap}"
        return rng.choice(forms)

    is_elementwise = rng.random() < 0.25
    loads = [f"{x}[{index('i')}, {index('j')}]" for x in "aab"] + ["b[0, j]", "a[i, 2 * j]"]
    terms = ["a[i, j]", "b[i, j]"] if is_elementwise else rng.sample(loads, rng.randint(1, 3))
    tests = [test(*rng.choice([("i", 0), ("j", 1)])) for _ in range(rng.randrange(4))]
    return f"""
        @vyre.kernel(workgroup=16)
        def kernel(a: vyre.Array2D[u32], b: vyre.Array2D[u32], out: vyre.Array2D[u32]):
            i, j = vyre.index(2)
            if {" and ".join(tests) or True}:
                out[i, j] = {" + ".join(terms)}
    """


def view(rng, shape):
    rows, columns = rng.choice([shape] * 3 + [(shape[0] - 1, shape[1] + 4), (shape[0], 7)])
    start, spare = rng.choice([(0, 0)] * 3 + [(4, 0), (1, 3), (0, 1)])
    base = np.arange(rows * (start + columns + spare), dtype=np.uint32) * 7919
    return base.reshape(rows, -1)[:, start : start + columns]


@pytest.mark.parametrize("seed", range(24))
def test_the_gpu_pipeline_changes_no_byte(seed, monkeypatch):
    monkeypatch.setattr(coarsen, "_THREADS", 16)  # so that small grids have whole chunks
    monkeypatch.setattr(coarsen, "_FEWEST_CHUNKS", 2)
    monkeypatch.setattr(variants, "_FEWEST_THREADS", 1)
    rng = random.Random(seed)
    program = run_cell(text := source(rng))["kernel"].program
    plain = vyre.compile(program, "reference", 0)
    optimized = vyre.compile(
        program, "reference", pipeline=vyre.Pipeline.default("cuda"), cache=False
    )
    for shape in ((3, 192), (40, 3)):
        a, b, out = (view(rng, shape) for _ in range(3))
        expected = plain.run({"a": a, "b": b, "out": out}, shape=shape)["out"]
        optimized.launch(a, b, out, shape=shape)
        assert np.array_equal(out, expected), text
