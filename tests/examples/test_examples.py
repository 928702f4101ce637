"""Each example agrees with NumPy on every backend, and runs as a script."""

import runpy
import sys
from functools import cache

import numpy as np
import pytest

from support import BACKENDS, ROOT

on_every_backend = pytest.mark.parametrize("backend", BACKENDS)


@cache
def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@on_every_backend
def test_saxpy(backend):
    x, y = floats(1001), floats(1001)[::-1].copy()
    expected = np.float32(0.3) * x + y
    example("saxpy")["scale_and_add"](0.3, x, y, backend)
    np.testing.assert_array_equal(y, expected)


@on_every_backend
def test_histogram(backend):
    data = np.random.default_rng(1).integers(0, 256, 20_003, np.uint8)
    bins = example("histogram")["count_bytes"](data, backend)
    np.testing.assert_array_equal(bins, np.bincount(data, minlength=256))


@on_every_backend
def test_matrix_product_of_sizes_that_are_not_whole_tiles(backend):
    a, b = floats(19, 37), floats(37, 23)
    np.testing.assert_allclose(example("matmul")["multiply"](a, b, backend), a @ b, atol=1e-4)


@on_every_backend
def test_reduction(backend):
    data = np.random.default_rng(2).integers(-1000, 1000, 10_007, np.int32)
    assert example("reduction")["sum_of"](data, backend) == data.sum()


@on_every_backend
def test_stencil(backend):
    plate = floats(13, 41)
    edged = np.pad(plate, 1, mode="edge")
    around = edged[1:-1, :-2] + edged[1:-1, 2:] + edged[:-2, 1:-1] + edged[2:, 1:-1]
    after = example("stencil")["diffuse"](plate, backend)
    np.testing.assert_array_equal(after, 0.5 * plate + 0.125 * around)


@on_every_backend
def test_mandelbrot(backend):
    row, column = np.mgrid[:22, :35].astype(np.float32)
    real, imaginary = 3 * column / 35 - 2.25, 2 * row / 22 - 1
    x, y, steps = np.zeros_like(real), np.zeros_like(real), np.zeros(real.shape, int)
    for _ in range(255):
        inside = x * x + y * y <= 4
        steps += inside
        x, y = np.where(inside, (x * x - y * y + real, 2 * x * y + imaginary), (x, y))
    np.testing.assert_array_equal(example("mandelbrot")["draw"](35, 22, backend), 255 - steps)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("saxpy", "[1. 3. 5. 7. 9.]"),
        ("histogram", "{'a': 5, 'b': 2, 'c': 1, 'd': 1, 'r': 2}"),
        ("matmul", "[14. 50.]"),
        ("reduction", "50005000"),
        ("stencil", "[1. 4. 1.]"),
        ("mandelbrot", "wrote mandelbrot.pgm"),
    ],
)
def test_an_example_runs_as_a_script(name, shown, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, "reference"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert shown in capsys.readouterr().out
