"""Random numbers, float atomics, NumPy's functions on numbers, `:=` and `lambda`."""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats

import vyre
from vyre import Array2D, Buffer, f32, i32, u32, u64
from vyre.frontends.builder.random import philox

from support import BACKENDS

every_backend = pytest.mark.parametrize("backend", BACKENDS)

# The known answers that Salmon, Moraes, Dror and Shaw publish with Random123: counter, key, result.
KNOWN = [
    [0, 0, 0, 0, 0, 0, 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
    [*[0xFFFFFFFF] * 6, 0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
    [
        *(0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xA4093822, 0x299F31D0),
        *(0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ],
]


@vyre.kernel
def blocks(rows: Array2D[u32]):
    row = rows[vyre.global_id()]
    for k, word in enumerate(philox([row[k] for k in range(4)], [row[4], row[5]])):
        row[6 + k] = word


def philox_of(rows, backend="reference"):
    padded = np.pad(np.array(rows, np.uint32), [(0, 0), (0, 4)])
    return blocks.run({"rows": padded}, backend=backend)["rows"][:, 6:]


@every_backend
def test_philox_gives_the_published_answers(backend):
    assert philox_of([row[:6] for row in KNOWN], backend).tolist() == [row[6:] for row in KNOWN]


@vyre.kernel
def draw(seed: u64, first: u64, bits: Buffer[u32], floats: Array2D[f32]):
    i = vyre.global_id()
    bits[i] = vyre.random_bits(seed, first + i)
    floats[i, 0] = vyre.random_uniform(seed, first + i)
    floats[i, 1] = vyre.random_normal(seed, first + i)


def drawn(seed, first, count, backend):
    arrays = {"bits": np.zeros(count, np.uint32), "floats": np.zeros((count, 2), np.float32)}
    return draw.run({"seed": seed, "first": first, **arrays}, backend=backend).values()


@every_backend
def test_random_numbers_use_all_of_the_seed_and_the_counter(backend):
    bits, floats = drawn(7 << 32 | 5, (1 << 32) - 1, 2, backend)
    assert (
        bits.tolist() == philox_of([[2**32 - 1, 0, 0, 0, 5, 7], [0, 1, 0, 0, 5, 7]])[:, 0].tolist()
    )
    assert floats[:, 0].tolist() == ((bits >> 8) / 2**24).tolist()
    ours, references = (list(drawn(1, 0, 500, name))[1] for name in (backend, "reference"))
    assert ours.tobytes() == references.tobytes()
    assert ours[9].tolist() == [vyre.random_uniform(1, 9), vyre.random_normal(1, 9)]


def test_random_numbers_have_their_distributions():
    _, floats = drawn(2024, 0, 100_000, "reference")
    assert stats.kstest(floats[:, 0], "uniform").pvalue > 0.01
    assert stats.kstest(floats[:, 1], "norm").pvalue > 0.01
    assert abs(np.corrcoef(floats[1:, 1], floats[:-1, 1])[0, 1]) < 0.01


@every_backend
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_minimum_and_maximum(backend, dtype):
    @vyre.kernel
    def extremes(values: Buffer[dtype], out: Array2D[dtype]):
        i = vyre.global_id()
        vyre.atomic_min(out, (0, i % 3), values[i])
        vyre.atomic_max(out, (1, i % 3), values[i])
        vyre.atomic_max(out, (2, 0), values[i])

    values = np.random.default_rng(0).normal(size=(200, 3)).astype(dtype)
    values[:, 1], values[:, 2] = -abs(values[:, 1]), abs(values[:, 2]) * dtype(1e-40)
    values[::7] = np.nan
    out = np.array([[np.inf] * 3, [-np.inf, np.nan, -np.inf]], dtype)
    extremes.launch(values, out, threads=values.size, backend=backend)
    np.testing.assert_array_equal(out, [np.nanmin(values, 0), np.nanmax(values, 0)])


NUMPY = [
    lambda x: np.clip(x, -1, 2),
    lambda x: np.where(x > 0, x, 7),
    lambda x: np.where(x, 1, np.where(1 > 2, 3, 4)),
    np.sign,
    np.round,
    lambda x: np.round(x, 2),
    lambda x: np.round(x * 1.0, decimals=-1),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_numpy_functions_on_numbers(dtype):
    @vyre.kernel
    def apply(values: Buffer[dtype], out: Array2D[vyre.f64]):
        for k, function in enumerate(NUMPY):
            out[vyre.global_id(), k] = function(values[vyre.global_id()])

    values = np.array([0, 0.5, 1.5, -2.5, 2.675, -0.001, 25, 35.125]).astype(dtype)
    out = np.zeros((len(values), len(NUMPY)))
    apply.launch(values, out, backend="reference")
    np.testing.assert_array_equal(out.T, [function(values) for function in NUMPY])


def collatz(n):
    steps = 0
    while (n := n // 2 if n % 2 == 0 else 3 * n + 1) != 1:
        if n == 5:
            continue
        steps += 1
    return steps + n


def short_circuits(n):
    kept = -1
    if n > 3 and (kept := n * n) > 30 and (half := kept // 2) % 2:
        return half
    return kept + (1 < (n := n + 1) < (kept := 4)) + 100 * kept + n


def in_comprehensions(n):
    return sum(y for k in range(n) if (y := k * k) % 3) + sum([(z := n + k) * z for k in (1, 2)])


def fold(function, count, start):
    for k in range(count):
        start = function(start, k)
    return start


def adder(amount):
    return lambda x, times=2: x + times * amount


def closures(n):
    scale = 1
    scaled = lambda x: x * scale  # noqa: E731
    if n % 2:
        scale = n
    total = fold(lambda total, k: total + scaled(k), n, 0)
    for _ in range(n):
        total += scaled(1)
        scale += 1
    return total + adder(n)(1) + adder(scale)(0, times=n)


def late_binding(n):
    late, early = [lambda: k * n for k in range(3)], [lambda k=k: k * n for k in range(3)]  # noqa: B023
    return 100 * late[0]() + early[1]() + (lambda *items: len(items))(n, n)


class Line(NamedTuple):
    slope: int

    def step(self, total, k):
        return total + self.slope * k


def bound_methods(n):
    step = Line(n).step if n % 2 else Line(-3 * n).step
    return fold(step, n, 0)


def keys(n):
    nearest = min([3, 8, n, -n], key=lambda x: abs(x - 5))
    return nearest + max(((k, n % k) for k in (2, 3, 4)), key=lambda pair: pair[1])[0]


@pytest.mark.parametrize(
    "function",
    [collatz, short_circuits, in_comprehensions, closures, late_binding, bound_methods, keys],
)
def test_it_gives_what_python_gives(function):
    @vyre.kernel
    def table(out: Buffer[i32]):
        out[vyre.global_id()] = function(vyre.global_id() + 1)

    out = np.zeros(12, np.int32)
    table.launch(out, backend="reference")
    assert out.tolist() == [function(n) for n in range(1, 13)]
