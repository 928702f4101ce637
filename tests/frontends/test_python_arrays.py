"""Strided arrays, local arrays, tables and arrays of records, against NumPy."""

from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import vyre
from vyre import Array1D, Array2D, Array3D, Array4D, Buffer, f32, f64, i32, u32

from support import BACKENDS

T = TypeVar("T")
every_backend = pytest.mark.parametrize("backend", BACKENDS)


def on_device(backend, array):
    """Where views of it reach the kernel with their own strides, if the backend has such arrays."""
    return pytest.importorskip("cupy").asarray(array) if backend == "cuda" else array.copy()


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def random_view(rng, shape):
    """The shape of an allocation, and a function that takes a view of the given shape from it."""
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, 1, -1, 2, -3], len(shape))
    starts, spare = rng.integers(0, 2, (2, len(shape))) * rng.integers(0, 4)
    lengths = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    inner = tuple(slice(start, start + n) for start, n in zip(starts, lengths, strict=True))
    stepped = tuple(slice(None, None, int(step)) for step in steps)
    back = np.argsort(order).tolist()
    return tuple(starts + lengths + spare), lambda base: base[inner][stepped].transpose(back)


def combining(array):
    @vyre.kernel
    def combine(a: array[i32], b: array[i32], out: array[i32]):
        at = vyre.index(a.ndim)
        before = at - 1 if a.ndim == 1 else (*at[:-1], at[-1] - 1)
        out[at] += 3 * a[at] - b[before] + a.size

    return combine


COMBINE = [combining(array) for array in (Array1D, Array2D, Array3D, Array4D)]


@every_backend
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_random_views(backend, rank):
    rng = np.random.default_rng(rank)
    for trial in range(12):
        most = 6000 if trial % 6 == 0 else 12  # A large launch gets a variant for its layout.
        shape = tuple(rng.integers(trial != 1, 2 + int(most ** (1 / rank) * 1.5), rank).tolist())
        sizes, views = zip(*(random_view(rng, shape) for _ in range(3)), strict=True)
        hosts = [rng.integers(-99, 99, size).astype(np.int32) for size in sizes]
        bases = [on_device(backend, host) for host in hosts]
        arguments = [view(base) for view, base in zip(views, bases, strict=True)]
        COMBINE[rank - 1].launch(*arguments, shape=shape, backend=backend)
        a, b, out = (view(host) for view, host in zip(views, hosts, strict=True))
        out += 3 * a - np.roll(b, 1, -1) + a.size
        for base, host in zip(bases, hosts, strict=True):
            np.testing.assert_array_equal(on_host(base), host)


@vyre.kernel
def add(a: Array2D[T], b: Array2D[T], out: Array2D[T]):
    i, j = vyre.index(2)
    if i < out.shape[0] and j < out.shape[1]:
        out[i, j] = a[i, j] + b[i, j]


@every_backend
@pytest.mark.parametrize("shape", [(70, 100), (3000, 3), (2, 3000), (1, 1), (0, 5)])
def test_every_layout_of_an_elementwise_kernel(backend, shape):
    host = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    a, row = on_device(backend, host), on_device(backend, np.ones(shape[1], np.float32))
    library = np if backend != "cuda" else pytest.importorskip("cupy")
    for b, expected in ((a, 2 * host), (library.broadcast_to(row, shape), host + 1)):
        for _ in range(2):  # The second launch repeats the first.
            out = library.zeros_like(a)
            add.launch(a, b, out, shape=shape, backend=backend)
            np.testing.assert_array_equal(on_host(out), expected)


@every_backend
def test_a_launch_may_be_larger_or_smaller_than_its_arrays(backend):
    a = np.ones((70, 100), np.float32)
    for shape in ((100, 70), (80, 120)):
        out = np.zeros_like(a)
        add.launch(a, a, out, shape=shape, backend=backend)
        assert out.sum() == 2 * a[: shape[0], : shape[1]].sum() == out[: shape[0], : shape[1]].sum()


@every_backend
def test_interleaved_views_of_one_allocation(backend):
    host = np.arange(24, dtype=np.float32).reshape(4, 6)
    data = on_device(backend, host)
    add.launch(data[:, 0::3], data[:, 1::3], data[:, 2::3], shape=(4, 2), backend=backend)
    host[:, 2::3] = host[:, 0::3] + host[:, 1::3]
    np.testing.assert_array_equal(on_host(data), host)


@vyre.kernel
def probe(a: Array2D[i32], at: Array2D[i32], out: Buffer[i32]):
    k = vyre.global_id()
    out[k] = a[at[k, 0], at[k][1]]
    a[at[k, 0]][at[k, 1]] = -1


@every_backend
def test_each_axis_has_its_own_bounds(backend):
    at = np.array([[0, 3], [2, 0], [-1, -1], [0, -4], [-3, 1], [0, 1]], np.int32)
    a, out = np.arange(1, 7, dtype=np.int32).reshape(2, 3), np.zeros(6, np.int32)
    probe.launch(a, at, out, backend=backend)
    assert out.tolist() == [0, 0, 6, 0, 0, 2]
    assert a.tolist() == [[1, -1, 3], [4, 5, -1]]


def norm(row):
    return sum(x * x for x in row)


@vyre.kernel
def rows(a: Array2D[f32], out: Array2D[f32]):
    i = vyre.index(1)
    longest = a[0]
    for row in a:
        if norm(row) > norm(longest):
            longest = row
    out[i, 0], out[i, 1], out[i, 2] = norm(a[i]), longest[i], norm(a[:, i]) + a.T[i, 0]
    vyre.atomic_add(out, (0, 3), len(a[i]))


@every_backend
def test_views_of_rows_and_columns_are_values(backend):
    a = np.array([[1, 2, 3], [9, 8, 7], [4, 5, 6]], np.float32)
    out = np.zeros((3, 4), np.float32)
    rows.launch(a, out, shape=3, backend=backend)
    expected = [(a * a).sum(1), a[1], (a * a).sum(0) + a[0], [9, 0, 0]]
    np.testing.assert_array_equal(out.T, expected)


@vyre.kernel(workgroup=(8, 8))
def transpose(a: Array2D[f32], out: Array2D[f32]):
    tile = vyre.workgroup_array(f32, (8, 9))
    y, x = vyre.local_id(1), vyre.local_id(0)
    tile[y, x] = a[vyre.index(2)]
    vyre.barrier()
    out[vyre.workgroup_id(0) * 8 + y, vyre.workgroup_id(1) * 8 + x] = tile[x, y]


@every_backend
def test_a_workgroup_array_with_a_shape(backend):
    a, out = np.arange(130, dtype=np.float32).reshape(10, 13), np.zeros((13, 10), np.float32)
    transpose.launch(a, out, shape=a.shape, backend=backend)
    np.testing.assert_array_equal(out, a.T)


def insert(ordered, count, value):
    while count > 0 and ordered[count - 1] > value:
        ordered[count] = ordered[count - 1]
        count -= 1
    ordered[count] = value


def digit_counts(number):
    counts = vyre.local_array(u32, (2, 5))
    while number:
        counts[number % 2, number % 10 // 2] += 1
        number //= 10
    return counts


@vyre.kernel(workgroup=32)
def sort_rows(a: Array2D[u32], evens: Array2D[u32]):
    i = vyre.global_id()
    ordered = vyre.local_array(u32, 300)
    for count, value in enumerate(a[i]):
        insert(ordered, count, value)
        mine, other = digit_counts(value), digit_counts(2222)
        evens[i, count] = sum(mine[0]) + other[0, 1]
    for k in range(a.shape[1]):
        a[i, k] = ordered[k]


@every_backend
def test_local_arrays_start_as_zeros_and_helpers_change_them(backend):
    a = np.random.default_rng(0).integers(1, 10**6, (40, 20)).astype(np.uint32)
    got = sort_rows.run({"a": a, "evens": np.zeros_like(a)}, backend=backend)
    np.testing.assert_array_equal(got["a"], np.sort(a))
    evens = [[4 + sum(digit in "02468" for digit in str(n)) for n in row] for row in a]
    assert got["evens"].tolist() == evens


SQUARES = np.arange(200_000, dtype=np.int64) ** 2
GRID = np.arange(600, dtype=np.float16).reshape(20, 30)
PAIRS = [(k - 5, k / 4) for k in range(300)]
PRIMES = np.array([k in (2, 3, 5, 7) for k in range(400)])


def square(k):
    return SQUARES[k]


@vyre.kernel
def look_up(at: Buffer[i32], out: Array2D[f64]):
    i = vyre.global_id()
    k = at[i]
    whole, fraction = PAIRS[k]
    found = square(k), GRID[k, k], GRID[1][k] if k < 0 else GRID[k][1], whole - 1, fraction
    for column, value in enumerate((*found, PRIMES[k], len(SQUARES))):
        out[i, column] = value


@every_backend
def test_captured_tables_of_any_size(backend):
    at, out = np.array([3, -1, 199_999, 200_000], np.int32), np.zeros((4, 7))
    look_up.launch(at, out, backend=backend)
    assert out[:, :6].tolist() == [
        [9, 93, 91, -3, 0.75, 1],
        [199_999**2, 599, 59, 293, 74.75, 0],
        [199_999**2, 0, 0, -1, 0, 0],
        [0, 0, 0, -1, 0, 0],
    ]
    assert set(out[:, 6]) == {200_000}


def test_a_changed_table_is_seen():
    table, out = np.zeros(200_000, np.int32), np.zeros(1, np.int32)

    @vyre.kernel
    def last(out: Buffer[i32]):
        out[0] = table[vyre.global_id() - 1]

    for value in (1, 2):
        table[-1] = value
        last.launch(out, threads=1, backend="reference")
        assert out[0] == value


class Vector(NamedTuple):
    x: f32
    y: f32

    def scaled(self, by):
        return Vector(self.x * by, self.y * by)


class Particle(NamedTuple):
    at: Vector
    mass: float
    charge: vyre.i8
    alive: bool
    spin: vyre.f16


@vyre.kernel
def step(particles: Buffer[Particle], moved: Array1D[Vector]):
    i = vyre.global_id()
    old, kept = particles[i], vyre.local_array(Vector, 2)
    kept[i % 2] = old.at.scaled(2)
    moved[i] = kept[i % 2]
    particles[i] = Particle(old.at, -old.mass, old.charge - 1, not old.alive, old.spin + 1)


@every_backend
@pytest.mark.parametrize("align", [False, True])
def test_arrays_of_records(backend, align):
    fields = [("alive", "?"), ("mass", "f8"), ("at", "f4", 2), ("other", "u2"), ("charge", "i1")]
    particles = np.zeros(6, np.dtype([*fields, ("spin", "f2")], align=align))
    particles["at"], particles["mass"], particles["other"] = [1, 2], np.arange(6) + 0.1, 77
    particles["charge"], particles["alive"][:3] = -3, True
    expected, moved = particles.copy(), np.zeros((2, 3), np.float32).T
    step.launch(particles[::2], moved, backend=backend)
    changed = expected[::2]
    changed["mass"], changed["alive"] = -changed["mass"], ~changed["alive"]
    changed["charge"], changed["spin"] = -4, 1
    assert (particles == expected).all()
    assert moved.tolist() == [[2, 4]] * 3


def test_run_gives_records_back():
    @vyre.kernel
    def swap(points: Array2D[Vector]):
        x, y = points[vyre.index(2)]
        points[vyre.index(2)] = y, x

    points = np.array([[(1, 2), (3, 4)]], [("y", "f4"), ("x", "f4")])
    swapped = swap.run({"points": points}, shape=(1, 2), backend="reference")["points"]
    assert swapped.dtype == points.dtype
    assert swapped.tolist() == [[(2, 1), (4, 3)]]
    resident = vyre.DeviceArray.of(points, "wgsl")
    swap.launch(resident, shape=(1, 2))
    assert resident.numpy().tolist() == swapped.tolist()


@vyre.kernel
def summarise(points: Array2D[f32], out: Array2D[f32]):
    x, y = row = points[i := vyre.index(1)]
    for k, value in enumerate((x - y, sum(row, 10), min(row), max(row), any(row), all(row))):
        out[i, k] = value


def test_rows_unpack_and_reduce():
    points, out = np.array([[0, 3], [5, -1]], np.float32), np.zeros((2, 6), np.float32)
    summarise.launch(points, out, backend="reference")
    assert out.tolist() == [[-3, 13, 0, 3, 1, 0], [6, 14, -1, 5, 1, 1]]


def test_a_small_table_goes_into_a_blob():
    squares, steps = np.arange(100, dtype=np.uint32) ** 2, tuple(range(50))

    @vyre.kernel
    def look_up(a: Buffer[u32]):
        a[vyre.global_id()] = squares[a[vyre.global_id()]] + steps[vyre.global_id()]

    kernel = vyre.compile(vyre.from_wire(vyre.to_wire(look_up.program)), "reference")
    assert kernel.run({"a": np.array([3, 99, 100], np.uint32)})["a"].tolist() == [9, 9802, 2]


FLOATS = np.zeros((2, 2), np.float32)
SLIDING = np.lib.stride_tricks.as_strided(np.zeros(3, np.float32), (2, 2), (4, 4))
POINTS = np.zeros((3, 2), np.float32)


@pytest.mark.parametrize(
    ("kernel", "arguments", "options", "words"),
    [
        (add, (FLOATS, FLOATS[0], FLOATS.copy()), {}, r"`b` has 1 axis, \(2\), .* declares 2"),
        (add, (FLOATS, FLOATS, SLIDING), {}, r"`out` is written, and its strides \(4, 4\)"),
        (add, (FLOATS, FLOATS, FLOATS.T), {}, "`a` and `out` overlap"),
        (add, (FLOATS, FLOATS, FLOATS.copy()), {"shape": 4}, r"`shape` is 4, .* `vyre.index\(2\)`"),
        (add, (FLOATS, FLOATS, FLOATS.copy()), {"shape": None}, "shape=a.shape"),
        (add, (FLOATS, FLOATS, FLOATS.copy()), {"threads": 4}, "both `threads` and `shape`"),
        (summarise, (POINTS.T, FLOATS), {}, r"shape \(2, 3\), and the kernel declares \(any, 2\)"),
        (probe, (FLOATS.view("i4"), POINTS.view("i4"), np.zeros(1, "i4")), {}, "ids on one axis"),
        (step, (np.zeros(3, [("mass", "f4")]), POINTS), {}, r"fields \(mass\), .* needs `at`"),
        (step, (np.zeros((3, 6)), POINTS), {}, "`particles` holds float64 for the field `x`"),
        (step, (np.zeros((3, 5), "f4"), POINTS), {}, "has 5 numbers for a `Particle`.* needs 6"),
        (step, (np.zeros(3, "f4"), POINTS), {}, r"`particles` has the shape \(3,\)"),
    ],
)
def test_a_wrong_array_is_refused_by_name(kernel, arguments, options, words):
    with pytest.raises(vyre.LaunchError, match=words):
        kernel.launch(*arguments, **{"shape": (2, 2), "backend": "reference", **options})


def test_the_sanitizer_names_the_index_by_axis():
    @vyre.kernel
    def stray(a: Array2D[f32]):
        i, j = vyre.index(2)
        a[i, j + 1] = a[i - 9, j]

    @vyre.kernel
    def clash(a: Array3D[f32]):
        a[1, 2, 0] = vyre.global_id()

    with pytest.warns(vyre.VyreWarning) as caught:
        stray.launch(np.zeros((2, 3), np.float32), shape=(2, 3), sanitize=True)
    assert "a[-9, 0] is out of bounds: the shape is (2, 3)" in str(caught[0].message)
    assert "a[0, 3] is out of bounds" in str(caught[1].message)
    with pytest.raises(vyre.RaceError, match=r"a race on a\[1, 2, 0\]") as race:
        clash.launch(np.zeros((3, 3, 3), np.float32)[::-1].T, threads=2, sanitize=True)
    assert race.value.index == (1, 2, 0)
