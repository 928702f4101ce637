"""The examples against NumPy at ragged sizes. On a GPU, each test adds one thing."""

import pickle
import runpy
import sys

import numpy as np
import pytest

import vyre
from vyre import Array2D, Const, f16, f32, tile

from support import CUDA, DEVICE_BACKENDS, ROOT
from support.tiles import ON_A_GPU, SIMULATED, example, integers, options_for

NVIDIA = [*SIMULATED, *ON_A_GPU[::-1]]
EVERYWHERE = ["reference", *(x for x in DEVICE_BACKENDS if isinstance(x, str)), *NVIDIA]


@vyre.kernel
def doubled(a: Array2D[f16], b: Array2D[f16]):
    tile.store(b, (0, 0), 2 * tile.load(a, (0, 0), (32, 64)))


@vyre.kernel
def product(
    a: Array2D[f16], b: Array2D[f16], c: Array2D[f32], K: Const[int], in_registers: Const[bool]
):
    left = tile.load(a, (0, 0), (64, K))
    left = (left + 0).astype(f16) if in_registers else left
    tile.store(c, (0, 0), left @ tile.load(b, (0, 0), (K, 2 * K)))


@pytest.mark.parametrize("way", NVIDIA)
def test_vector_accesses_and_packed_conversions(way):
    a, b = integers(30, 56), np.zeros((30, 56), np.float16)
    a[0, :2] = np.nan, 6e-8
    doubled.launch(a, b, grid=1, **options_for(way))
    assert b.tobytes() == (2 * a).tobytes()


def misaligned(array):
    room = np.zeros((len(array), array.shape[1] + 1), array.dtype)[:, 1:]
    room[:] = array
    return room


@pytest.mark.parametrize("way", NVIDIA)
@pytest.mark.parametrize(
    ("adds", "k", "left", "right", "out", "in_registers"),
    [
        ("the instruction", 64, misaligned, misaligned, misaligned, False),
        ("asynchronous copies", 64, np.array, np.array, misaligned, False),
        ("tensor stores", 64, np.array, np.array, np.array, False),
        ("transposed operands", 64, np.asfortranarray, np.asfortranarray, np.array, False),
        ("an operand in registers", 64, np.array, np.array, np.array, True),
        ("swizzles of 32 and 64 bytes", 16, np.array, np.array, np.array, False),
        ("those, transposed", 32, np.asfortranarray, np.asfortranarray, np.array, False),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_one_product(way, adds, k, left, right, out, in_registers):
    a, b, c = integers(64, k), integers(k, 2 * k), out(np.zeros((64, 2 * k), np.float32))
    product.launch(left(a), right(b), c, k, in_registers, grid=1, **options_for(way))
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.parametrize("way", EVERYWHERE)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_matrix_product(way, dtype):
    a, b = integers(150, 200, dtype=dtype), integers(200, 72, dtype=dtype)
    sizes = (128, 64, 32) if way in (*SIMULATED, "cuda", "cuda80") else (16, 32, 16)
    c = example("tile_matmul")["multiply"](
        a, b, np.empty((150, 72), dtype), *sizes, **options_for(way)
    )
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.parametrize("way", ["spirv", "sm90", *ON_A_GPU])
def test_tiles_that_are_larger_than_a_small_devices_memory(way):
    a, b = integers(140, 328), integers(328, 264)
    c = example("tile_matmul")["multiply"](a, b, np.empty((140, 264), "f2"), **options_for(way))
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@pytest.mark.parametrize("way", ["reference", "cpu", *NVIDIA])
def test_a_persistent_product(way):
    """Workgroups take several tiles, one or none. A tile ends in the middle of the rings."""
    a, b, matmul = integers(150, 200), integers(200, 136), example("persistent_matmul")["matmul"]
    for grid in (2, 11):
        matmul.launch(
            a, b, c := np.zeros((150, 136), "f2"), 64, 64, 32, grid=grid, **options_for(way)
        )
        np.testing.assert_array_equal(c, a.astype(np.float32) @ b)


@vyre.kernel
def two_products(a: Array2D[f16], b: Array2D[f16], c: Array2D[f16], steps: vyre.Buffer[vyre.u32]):
    for t in range(vyre.u32(len(steps))):
        total = tile.zeros((64, 64), f32)
        for k in range(steps[t]):
            left = tile.load(a, (t // 2 * 64, 32 * k), (64, 32))
            total = tile.dot(left, tile.load(b, (32 * k, 0), (32, 64)), total)
        for k in range(t % 3):
            left = tile.load(a, (0, 16 * k), (64, 16))
            total = tile.dot(left, tile.load(b, (16 * k, 0), (16, 64)), total)
        tile.store(c, (vyre.u32(t) // 2 * 64, vyre.u32(0)), total)


@pytest.mark.parametrize("way", ["sm90", CUDA])
@pytest.mark.parametrize("steps", [[], [3, 0, 1, 5, 0, 2]])
def test_inner_loops_of_any_length_and_stores_that_overlap(way, steps):
    a, b, steps = integers(192, 160), integers(160, 64), np.array(steps, np.uint32)
    found, expected = np.zeros((2, 192, 64), np.float16)
    two_products.launch(a, b, found, steps, grid=1, **options_for(way))
    for t, n in enumerate(steps):
        rows, k = slice(t // 2 * 64, t // 2 * 64 + 64), 16 * (t % 3)
        expected[rows] = a[rows, : 32 * n] @ b[: 32 * n] + a[:64, :k] @ b[:k]
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("way", EVERYWHERE)
def test_softmax_and_layer_norm(way):
    x = np.random.default_rng(0).standard_normal((3, 100), np.float32)
    found = example("softmax")["by_rows"](x, np.empty_like(x), **options_for(way))
    np.testing.assert_allclose(found, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    found = example("layer_norm")["by_rows"](x, np.empty_like(x), **options_for(way))
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("way", EVERYWHERE)
def test_causal_attention(way):
    is_nvidia = way in (*SIMULATED, "cuda", "cuda80")
    length, depth, sizes = (200, 56, (128, 64)) if is_nvidia else (37, 7, (16, 8))
    q, k, v = np.random.default_rng(1).standard_normal((3, 2, 2, length, depth)).astype(np.float16)
    scores = np.exp(q.astype(np.float32) @ k.swapaxes(2, 3) / depth**0.5) * np.tri(length)
    found = example("attention")["attend"](
        q, k, v, np.empty_like(q), *sizes, **options_for(way, True)
    )
    np.testing.assert_allclose(found, scores / scores.sum(3, keepdims=True) @ v, atol=3e-3)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("tile_matmul", "[14. 50.]"),
        ("persistent_matmul", "[14. 50.]"),
        ("softmax", "[[0.25 0.25 0.5 ]]"),
        ("layer_norm", "[[-1.  1.]]"),
        ("attention", "[2. 3. 5.]"),
    ],
)
def test_an_example_runs_as_a_script(name, shown, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, "reference"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert shown in capsys.readouterr().out


@vyre.kernel
def tripled(a: Array2D[f32], b: Array2D[f32]):
    origin = 8 * vyre.workgroup_id(), 0
    tile.store(b, origin, 3 * tile.load(a, origin, (8, 8)))


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_the_general_code_is_compiled_only_when_it_is_used(backend, monkeypatch):
    device, loaded = vyre.get_device(backend), []
    load = device.load
    monkeypatch.setattr(device, "load", lambda code, **k: loaded.append(code) or load(code, **k))
    compiled, a = vyre.compile(tripled, backend), integers(2048, 8, dtype="f4")
    compiled.layouts.fewest_threads = 4096
    for given, loads in ((a, 1), (a, 1), (a[:8, :7].copy(), 2)):
        compiled.launch(given, b := np.zeros_like(given), grid=len(given) // 8)
        assert len(loaded) == loads and (b == 3 * given).all()
    assert (compiled.text, compiled.interface) == (loaded[1].text.data, loaded[1].interface)
    again = pickle.loads(pickle.dumps(compiled))
    assert (again.run({"a": a, "b": 0 * a}, grid=256)["b"] == 3 * a).all()
