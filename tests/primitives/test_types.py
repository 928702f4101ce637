"""The blocks and the workgroup's helpers keep the type of their input."""

import math

import numpy as np
import pytest

import vyre
from vyre.primitives import (
    blocks,
    histogram,
    reduce,
    reduction,
    scan,
    select,
    subgroup_scan,
    workgroup_reduce,
    workgroup_scan,
)
from vyre.primitives.elements import element_of
from vyre.runtime.compile.pipeline import code_of

from support import BACKENDS, CUDA
from support.kernels import assemble_ptx

INTEGERS = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]
FLOATS = ["f2", "f4", "f8"]
COUNT = 2 * blocks.TILE + 77
# Every type where kernels are quick to make, and one of each kind on each shader target.
CASES = [
    *(("reference", dtype) for dtype in INTEGERS + FLOATS),
    *(pytest.param("cuda", dtype, marks=CUDA.marks) for dtype in INTEGERS + FLOATS),
    *[("wgsl", "i1"), ("wgsl", "f4"), ("wgsl", "u8"), ("spirv", "i4"), ("spirv", "f8")],
]


def numbers(dtype, count=COUNT):
    """Integers from the whole of their range, or floats whose sums are exact in any order."""
    random = np.random.default_rng(count)
    if np.dtype(dtype).kind == "f":
        return (random.integers(-8, 9, count) / 4).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, count, dtype, endpoint=True)


def same(found, wanted):
    return found.dtype == wanted.dtype and np.array_equal(found, wanted, equal_nan=True)


def is_small(value):
    return value < 1


@pytest.mark.parametrize(("backend", "dtype"), CASES)
def test_reduce(backend, dtype):
    values = numbers(dtype)
    total = reduce(values, backend=backend)
    assert type(total) is type(values.item(0))
    assert total == (values.sum().item() if values.itemsize == 8 else sum(values.tolist()))
    # Past the end a load gives 0, which must not become the greatest or the least.
    by, some = ("min", values[values > 0]) if dtype[0] == "u" else ("max", values[values < 0])
    assert reduce(some, by, backend=backend) == getattr(some, by)()


@pytest.mark.parametrize(("backend", "dtype"), CASES)
def test_scan_and_select(backend, dtype):
    values = numbers(dtype)
    sums = values.cumsum(dtype="f8" if dtype in FLOATS else dtype).astype(dtype)
    assert same(scan(values, inclusive=True, backend=backend), sums)
    assert same(scan(values, backend=backend), np.insert(sums[:-1], 0, 0))
    assert same(select(values, is_small, backend=backend), values[values < 1])


@pytest.mark.parametrize("dtype", ["i1", "i4", "i8", "f2", "f8"])
def test_the_single_launches_of_cuda(monkeypatch, dtype):
    monkeypatch.setattr(blocks, "_may_wait", lambda _: True)
    values = numbers(dtype, blocks.CHAINED_TILE + 9)
    sums = values.cumsum(dtype="f8" if dtype in FLOATS else dtype).astype(dtype)
    assert same(scan(values, inclusive=True, backend="reference"), sums)
    assert same(select(values, values > 0, backend="reference"), values[values > 0])


@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_kernels_of_other_types_assemble_and_fit_in_a_workgroup(dtype):
    element = element_of(np.dtype(dtype))
    scanner = blocks._scanner(element)
    for kernel in (
        blocks._selector(element, None).chained,
        scanner.chained if element.fits_a_word else scanner.tiles,
        reduction._summer(element) if element.fits_a_word else reduction._reducer(element, "min"),
    ):
        module = kernel.program.clone()
        vyre.Pipeline.default("cuda").apply(module)
        assemble_ptx(code_of(module, "cuda").text.data)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("value", [np.uint32(2**32 - 1), np.int32(-(2**31)), np.int32(2**31 - 1)])
def test_the_sum_of_32_bit_integers_is_exact(backend, value):
    assert reduce(np.full(COUNT, value), backend=backend) == COUNT * int(value)


@pytest.mark.gpu
def test_the_sum_of_the_most_values_of_the_greatest_size_is_exact():
    import cupy

    count = 2**32 - 2**16
    assert reduce(cupy.full(count, 2**32 - 1, "u4")) == count * (2**32 - 1)


def test_the_exact_sum_needs_no_64_bit_type():
    module = reduction.reduce_tiles.program
    text = vyre.compile(module, "reference").text
    assert "ui32" in text
    assert "i64" not in text


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([], "u4"),
        (range(3), "u4"),
        ((1, 2**32 - 1), "u4"),
        ([1, 2**32], "i8"),
        ([-1, 5], "i8"),
        ([2**63, 1], "u8"),
        ([1, 0.1], "f8"),
        (np.array([1, -2], object), "i8"),
        (np.array([1, -2], ">i2"), "i2"),
    ],
)
def test_a_list_is_u32_where_it_fits_and_nothing_is_lost(values, dtype):
    kept = select(values, [True] * len(values), backend="reference")
    assert (kept.dtype, kept.tolist()) == (dtype, list(values))


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0, 2**64], r"`values\[1\]` is 18446744073709551616, and no integer type"),
        ([-1, 2**63], r"`values\[1\]` is 9223372036854775808, and no integer type"),
        ([0.5, 10**400], r"`values\[1\]` is 1000"),
        ([1, None], r"`values\[1\]` is None"),
        ([1.5, "2"], r"`values\[1\]` is '2'"),
        (np.ones(2, complex), "holds complex128"),
        (np.ones(2, bool), "holds bool"),
        (np.ones(2, "m8[s]"), "holds timedelta64"),
    ],
)
def test_what_is_no_number_of_a_kernel_is_refused(values, words):
    with pytest.raises(vyre.InputError, match=f"(?s){words}.*Fix: "):
        reduce(values, backend="reference")


def test_floats_have_no_bitwise_reduction():
    with pytest.raises(vyre.InputError, match='"xor" combines the bits of integers'):
        reduce([0.5], "xor", backend="reference")


@pytest.mark.parametrize(
    ("dtype", "by", "identity"),
    [("u1", "min", 255), ("i2", "max", -32768), ("i8", "and", -1), ("f4", "min", math.inf)],
)
def test_no_values_give_the_identity_of_their_type(dtype, by, identity):
    assert reduce(np.zeros(0, dtype), by, backend="reference") == identity


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_nan_anywhere_is_the_least_value_as_in_numpy(backend):
    for position in (0, 300, COUNT - 1):
        values = numbers("f4")
        values[position] = np.nan
        assert math.isnan(reduce(values, "min", backend=backend))


@pytest.mark.parametrize("backend", BACKENDS)
def test_sums_of_floats_have_the_same_bits_everywhere_and_look_only_back(backend):
    values = np.random.default_rng(0).random(COUNT, np.float32)
    values[[5000, 7000]] = 1e30, np.inf
    sums = scan(values, backend=backend)
    assert np.allclose(sums[1:], values.cumsum(dtype="f8")[:-1], rtol=1e-5)
    assert same(sums, scan(values, backend="reference"))
    assert reduce(values[:5000], backend=backend) == reduce(values[:5000], backend="reference")


def test_a_histogram_counts_in_32_bits_whatever_its_values_are():
    counts = histogram(np.ones(300, np.uint8), 2, backend="reference")
    assert same(counts, np.uint32([0, 300]))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["i4", "u8", "i8", "f4", "f8"])
def test_the_helpers_keep_their_values_type(backend, dtype):
    Numbers = element_of(np.dtype(dtype)).buffer

    @vyre.kernel(workgroup=70)
    def summarize(values: Numbers, out: Numbers):
        i = vyre.local_id()
        out[4 * i], out[4 * i + 1] = workgroup_scan(values[i])
        out[4 * i + 2], out[4 * i + 3] = (
            workgroup_reduce(values[i], "min"),
            subgroup_scan(values[i]),
        )

    values, out = numbers(dtype, 70), np.zeros((70, 4), dtype)
    summarize.launch(values, out, grid=1, backend=backend)
    before = values.cumsum(dtype=dtype) - values
    assert same(out[:, 0], before)
    assert (out[:, 1:3] == np.array([values.sum(dtype=dtype), values.min()])).all()
    assert same(out[:, 3], before - before[np.arange(70) // 32 * 32])


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_helpers_are_exact_on_numbers_with_no_declared_type(backend):
    @vyre.kernel(workgroup=64)
    def count(values: vyre.Buffer[vyre.u32], out: vyre.Buffer[vyre.i64]):
        is_odd = values[vyre.local_id()] % 2 == 1
        results = (
            workgroup_reduce(is_odd) - 40,
            workgroup_reduce(2**31 if is_odd else 0),
            workgroup_scan(-3 if is_odd else 1)[1],
            workgroup_reduce(-3 if is_odd else -2, "xor"),
            workgroup_reduce(4 if is_odd else 3, "or"),
            int(workgroup_reduce(0.25)),
        )
        if vyre.local_id() == 0:
            for k, result in enumerate(results):
                out[k] = result

    values, out = np.uint32([1] * 33 + [0] * 31), np.zeros(6, np.int64)
    count.launch(values, out, grid=1, backend=backend)
    assert out.tolist() == [-7, 33 * 2**31, -68, 3, 7, 16]
