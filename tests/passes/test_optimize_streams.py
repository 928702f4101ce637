"""Random kernels of the kind that the GPU's passes reshape: guards, strides, loops and atomics.

No two lanes write one element, so every pipeline must give the same bytes.
"""

import random
import runpy

import numpy as np
import pytest

import vyre
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize import coarsen
from vyre.passes.optimize.optimize import OptimizePass

HEADER = """import vyre
from vyre import Buffer as B, u32
@vyre.kernel(workgroup={workgroup})
def stream(a: B[u32], b: B[u32], out: B[u32], wide: B[u32], bins: B[u32], n: u32, m: u32):
    i = vyre.global_id()
    t, s = a[i], u32(0)
"""


def indented(lines):
    return ["    " + line for line in lines]


class Writer:
    """`names` are the global id and the counters of the loops around."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.has_loops = seed % 2

    def pick(self, *options):
        return self.random.choice(options)

    def constant(self):
        return f"u32({self.pick(0, 1, 2, 3, 4, 8, 31, 32, 100, 2**31, 2**32 - 4, 2**32 - 1)})"

    def index(self, names):
        x, c = self.pick(*names), self.constant()
        affine = f"{x} + {c}", f"{x} * {c} + i", f"{x} * n + {c}", f"n - {x}", f"4 * {x} + 1"
        return self.pick(x, x, x, *affine, f"({x} << m)", f"{x} % len(a)", "t & 63")

    def value(self, names, depth=2):
        match self.random.randrange(7 if depth else 3):
            case 0:
                return self.pick(*names, "t", "s", "vyre.local_id()", "vyre.workgroup_id()")
            case 1 | 2:
                return f"{self.pick('a', 'b')}[{self.index(names)}]"
            case 3:
                return f"({self.value(names, depth - 1)} if {self.condition(names)} else t)"
            case 4:
                return f"min({self.value(names, depth - 1)}, {self.constant()})"
        return f"({self.value(names, depth - 1)} {self.pick(*'+-*&|^')} {self.pick(*names, 't')})"

    def condition(self, names):
        if self.random.random() < 0.2:
            return f"({self.condition(names)} {self.pick('and', 'or')} {self.condition(names)})"
        left = self.pick(names[-1], names[-1], f"({self.index(names)})", "m", "s")
        right = self.pick("n", "n", "len(a)", "len(out)", self.constant(), "t")
        compared = f"{left} {self.pick('<', '<', '<=', '>', '>=', '!=', '==')} {right}"
        return self.pick(compared, compared, "t & 1 == 0", "s == 0")

    def block(self, names, depth):
        count = self.random.randint(1, 2)
        return [line for _ in range(count) for line in self.statement(names, depth)]

    def statement(self, names, depth):
        match self.random.randrange(6 if not depth else 11 if self.has_loops else 8):
            case 0 | 1:
                return [f"{self.pick('t =', 't +=', 's =')} {self.value(names)}"]
            case 2:
                return [f"out[i] {self.pick('=', '+=')} {self.value(names)}"]
            case 3:
                sources = "t", "a[4 * i + {}]", "wide[4 * i + 3 - {}] + 1"
                order = self.random.sample(range(4), self.pick(1, 4))
                return [f"wide[4 * i + {k}] = {self.pick(*sources).format(k)}" for k in order]
            case 4:
                index = self.pick("0", "m", self.index(names))
                return [f"vyre.atomic_add(bins, {index}, {self.value(names, 1)})"]
            case 5:
                exits = ("return", "break", "continue") if len(names) > 1 else ("return",)
                return [f"if {self.condition(names)}:", *indented([self.pick(*exits)])]
            case 6 | 7:
                then, otherwise = (indented(self.block(names, depth - 1)) for _ in range(2))
                return [
                    f"if {self.condition(names)}:",
                    *then,
                    *self.pick([], ["else:", *otherwise]),
                ]
        names = [*names, f"k{depth}"]
        start, stop = self.pick("u32(0)", "m", "i & 3"), self.pick("u32(3)", "u32(40)", "n & 31")
        body = self.block(names, depth - 1)
        body = self.pick(body, [f"if {self.condition(names)}:", *indented(body)])
        return [f"for {names[-1]} in range({start}, {stop}):", *indented(body)]

    def source(self):
        body = [*self.block(["i"], 2), "out[i] ^= t + s"]
        body = self.pick(body, [f"if i < {self.pick('n', 'len(out)')}:", *indented(body)])
        return HEADER.format(workgroup=self.pick(1, 3, 16, 64)) + "\n".join(indented(body))

    def inputs(self, rng):
        arrays = {
            name: rng.integers(self.pick(4, 70, 2**32), size=self.pick(0, 5, 700, 3000), dtype="u4")
            for name in ("a", "b", "out", "wide", "bins")
        }
        return arrays | {"n": self.pick(0, 7, 290, 699, 2**32 - 1), "m": self.pick(0, 1, 4, 33)}


@pytest.mark.parametrize("seed", range(40))
def test_the_gpu_pipeline_changes_no_byte(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(coarsen, "_THREADS", 16)  # so that small grids have whole chunks
    writer, rng, path = Writer(seed), np.random.default_rng(seed), tmp_path / "stream.py"
    path.write_text(writer.source())
    program = runpy.run_path(str(path))["stream"].program
    plain, optimized = (
        vyre.compile(program, "reference", pipeline=vyre.Pipeline([LowerPass(), step]), cache=False)
        for step in (OptimizePass(level=0), OptimizePass(gpu=True, subgroups=True, vectors=True))
    )
    for threads in (64, 333, 700):
        inputs = writer.inputs(rng)
        expected = plain.run(inputs, threads=threads)
        for name, found in optimized.run(inputs, threads=threads).items():
            assert np.array_equal(found, expected[name]), f"{name} differs:\n{path.read_text()}"
