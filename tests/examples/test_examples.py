"""Each example agrees with NumPy on every backend, and runs as a script."""

import runpy
import sys
from functools import cache

import networkx as nx
import numpy as np
import pytest

import vyre
from vyre.primitives import Graph

from support import BACKENDS, ROOT

on_every_backend = pytest.mark.parametrize("backend", BACKENDS)


@cache
def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@on_every_backend
def test_pagerank_and_shortest_paths_equal_networkxs(backend):
    network = nx.gnp_random_graph(150, 0.02, seed=1, directed=True)
    network.add_edges_from((7, node) for node in range(0, 150, 2))
    for a, b, facts in network.edges(data=True):
        facts["weight"] = (7 * a + b) % 23
    graph = Graph(network, backend=backend)
    ranks = nx.pagerank(network, weight=None, tol=1e-9, max_iter=500)
    np.testing.assert_allclose(example("pagerank")["pagerank"](graph), [*ranks.values()], 2e-3)
    far = nx.single_source_dijkstra_path_length(network, 7)
    wanted = [far.get(node, np.inf) for node in network]
    assert example("shortest_paths")["distances_from"](graph, 7).tolist() == wanted


@on_every_backend
def test_taint_analysis(backend):
    assert example("taint")["findings"](backend) == [
        "argv -> config = options -> tool -> shell",
        "request -> fields = form -> name -> query -> run_sql",
    ]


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
    block = floats(7, 13, 41).astype(np.float64)
    around = sum(np.roll(block, step, axis) for axis in range(3) for step in (1, -1))
    expected, inner = block.copy(), (slice(1, -1),) * 3
    expected[inner] = (block + (around - 6 * block) / 8)[inner]
    np.testing.assert_allclose(example("stencil")["diffuse"](block, backend), expected, atol=1e-14)


@on_every_backend
def test_nbody(backend):
    bodies = abs(floats(300, 4))
    apart = bodies[None, :, :3] - bodies[:, None, :3].astype(np.float64)
    pull = bodies[:, 3] * ((apart**2).sum(2) + 0.01) ** -1.5
    expected = (apart * pull[..., None]).sum(1)
    np.testing.assert_allclose(example("nbody")["gravity"](bodies, backend), expected, atol=2e-3)


@vyre.kernel
def normals(out: vyre.Array2D[vyre.f32]):
    path, step = vyre.index(2)
    out[path, step] = vyre.random_normal(0, path * 2**32 + step)


@on_every_backend
def test_monte_carlo(backend):
    draws = np.empty((1000, 12), np.float32)
    normals.launch(draws, shape=draws.shape, backend="reference")
    prices = 100 * np.exp(np.cumsum((0.05 - 0.02) / 12 + 0.2 / 12**0.5 * draws, axis=1))
    expected = np.exp(-0.05) * np.maximum(prices.mean(1) - 95, 0).mean()
    option = example("monte_carlo")["Option"](100, 95, 0.05, 0.2, 1)
    price = example("monte_carlo")["price_of"](option, 1000, backend, steps=12)
    assert price == pytest.approx(expected, rel=1e-5)


@on_every_backend
def test_tree(backend):
    points, queries = floats(700, 2), floats(150, 2)
    expected = (((points - queries[:, None]) ** 2).sum(2) <= np.float32(0.4) ** 2).sum(1)
    counts = example("tree")["count_near"](points, queries, 0.4, backend)
    np.testing.assert_array_equal(counts, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_torch_operator_under_autograd_and_compile(device):
    torch, swiglu = pytest.importorskip("torch"), example("torch_operator")["swiglu"]
    both = torch.randn(50, 200, device=device, dtype=torch.float64, requires_grad=True)
    torch.library.opcheck(swiglu, both.chunk(2, dim=1))

    def results(function):
        loss = function(*both.chunk(2, dim=1)).sum()
        return loss, *torch.autograd.grad(loss, both)

    expected = results(lambda gate, x: torch.nn.functional.silu(gate) * x)
    for function in (swiglu, swiglu, torch.compile(swiglu, fullgraph=True)):
        torch.testing.assert_close(results(function), expected)


@pytest.mark.gpu
def test_the_torch_operator_in_a_cuda_graph():
    torch, swiglu = pytest.importorskip("torch"), example("torch_operator")["swiglu"]
    gate, x = torch.randn(2, 64, 128, device="cuda", dtype=torch.bfloat16)
    swiglu(gate, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = swiglu(gate, x)
    gate.normal_()
    graph.replay()
    torch.testing.assert_close(out, torch.nn.functional.silu(gate) * x)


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
        ("tour", "[0 1 2 3 4 5 5 5]"),
        ("saxpy", "[1. 3. 5. 7. 9.]"),
        ("histogram", "{'a': 5, 'b': 2, 'c': 1, 'd': 1, 'r': 2}"),
        ("matmul", "[14. 50.]"),
        ("reduction", "50005000"),
        ("stencil", "[0. 1. 2. 1. 0.]"),
        ("nbody", "[-1.  0.  0.]"),
        ("monte_carlo", "5.8"),
        ("tree", "[4 6 6 6 4]"),
        ("mandelbrot", "wrote mandelbrot.pgm"),
    ],
)
def test_an_example_runs_as_a_script(name, shown, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, "reference"])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert shown in capsys.readouterr().out
