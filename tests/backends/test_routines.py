"""In a Python kernel, each routine gives the table's bits on every device, for f32 and f64."""

import math

import numpy as np
import pytest

import vyre
from vyre import Buffer
from vyre.dialects.operators import OPERATORS, numerics
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.dialects.scalars import FLOATS

from support import BACKENDS, finish
from support.kernels import assemble_ptx

# A few to a kernel, since a driver's time grows faster than the code.
GROUPS = [list(ROUTINES)[k::6] for k in range(6)]
pytestmark = [
    pytest.mark.parametrize("scalar", FLOATS, ids=str),
    pytest.mark.parametrize("names", GROUPS, ids="-".join),
]


def kernel_of(names, scalar):
    calls = [(vyre.operator(name), OPERATORS[name].arity) for name in names]
    element = getattr(vyre, scalar.name)

    @vyre.kernel
    def test(x: Buffer[element], y: Buffer[element], out: Buffer[element]):
        i = vyre.u32(vyre.global_id())
        for k, value in enumerate([f(*(x[i], y[i])[:arity]) for f, arity in calls]):
            out[i * len(calls) + k] = value

    return test


def operands_of(scalar):
    """Every pair of edge values, then any patterns, moderate numbers, and those that underflow."""
    random, info = np.random.default_rng(1), np.finfo(scalar.dtype)
    sizes = [0, info.smallest_subnormal, info.smallest_normal, 0.5, 1, 2, 3, info.max, math.inf]
    edges = np.array([math.nan, *sizes, *(-float(size) for size in sizes)], scalar.dtype)
    vanishing = np.linspace(info.minexp - info.nmant - 2, info.minexp + 1, 100)
    for paired in (np.repeat(edges, len(edges)), np.tile(edges, len(edges))):
        words = random.integers(0, 2**scalar.bits, 1000, scalar.unsigned.dtype)
        moderate = random.normal(size=2000) * 2.0 ** random.integers(-8, 8, 2000)
        others = np.concatenate([moderate, vanishing, vanishing * math.log(2)]).astype(scalar.dtype)
        yield np.concatenate([paired, words.view(scalar.dtype), others])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_same_bits_everywhere(names, scalar, backend):
    x, y = operands_of(scalar)
    out = np.zeros(len(x) * len(names), scalar.dtype)
    kernel_of(names, scalar).launch(x, y, out, threads=len(x), backend=backend)
    for name, got in zip(names, out.reshape(-1, len(names)).T, strict=True):
        with np.errstate(all="ignore"):
            expected = OPERATORS[name].evaluate(*(x, y)[: OPERATORS[name].arity])
        wrong = numerics.bits(got.copy()) != numerics.bits(expected)
        assert not np.transpose([x, y, got, expected])[wrong][:3].tolist(), name


def test_the_ptx_assembles(names, scalar):
    assemble_ptx(finish(kernel_of(names, scalar).program.clone(), "cuda", 2, False).text.data)
