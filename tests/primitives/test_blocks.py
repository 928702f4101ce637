"""Reduce, scan, histogram and select against NumPy, at sizes around their tiles."""

import numpy as np
import pytest

import vyre
from vyre import primitives
from vyre.primitives import blocks, histogram, reduce, scan, select
from vyre.runtime.compile.pipeline import code_of

from support import BACKENDS
from support.kernels import assemble_ptx

every_backend = pytest.mark.parametrize("backend", BACKENDS)
SIZES = [0, 1, 257, blocks.TILE, blocks.TILE + 1, blocks.CHAINED_TILE, 3 * blocks.CHAINED_TILE - 1]
UFUNCS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def words(count):
    return np.random.default_rng(count).integers(1 << 32, size=count, dtype=np.uint32)


def is_even(value):
    return value % 2 == 0


def check_scan(values, backend):
    sums = values.cumsum(dtype=np.uint32)
    assert np.array_equal(scan(values, backend=backend), sums - values)
    assert np.array_equal(scan(values, inclusive=True, backend=backend), sums)


def check_select(values, backend):
    assert np.array_equal(select(values, is_even, backend=backend), values[values % 2 == 0])
    for flags in (values < 1 << 27, values & 256, values != values, values == values):
        assert np.array_equal(select(values, flags, backend=backend), values[flags != 0])


@every_backend
@pytest.mark.parametrize("by", UFUNCS)
def test_reduce_equals_numpys(backend, by):
    for size in SIZES[1:]:
        values = words(size) & 0x7FFF0FFF | 0x100010
        assert reduce(values, by, backend=backend) == UFUNCS[by].reduce(values, dtype=np.uint64)
    assert reduce([], by, backend=backend) == (0xFFFFFFFF if by in ("min", "and") else 0)


def test_an_unknown_reduction_is_refused():
    with pytest.raises(vyre.InputError, match="no reduction 'mean'"):
        reduce([1], "mean")


@every_backend
def test_scan_equals_numpys(backend):
    for size in SIZES:
        check_scan(words(size), backend)


@every_backend
def test_select_keeps_order_and_none_of_the_padding(backend):
    for size in SIZES:
        check_select(words(size), backend)


@every_backend
@pytest.mark.parametrize("bins", [1, 256, 4097, 100_000])
def test_histogram_equals_numpys(backend, bins):
    for size in SIZES:
        values = words(size) % bins
        counts = histogram(values, bins, backend=backend)
        assert np.array_equal(counts, np.bincount(values, minlength=bins))


@every_backend
@pytest.mark.parametrize("value", [10, 5000, 0xFFFFFFFF])
def test_a_value_without_a_bin_is_refused(backend, value):
    values = vyre.DeviceArray.of(np.uint32([3, 9, value]), backend)
    with pytest.raises(vyre.InputError, match=rf"`values\[2\]` is {value},"):
        histogram(values, 10)


def test_select_tells_lambdas_on_one_line_apart():
    above = lambda least: lambda x: x > least  # noqa: E731
    tests = [lambda x: x < 2, lambda x: x == 2 or not x, above(2), lambda x: x, lambda x: (
        x % 2
    )]  # fmt: skip
    for keep in tests:
        assert select(range(5), keep, backend="reference").tolist() == [*filter(keep, range(5))]


def test_select_names_a_free_name_that_has_no_value_yet():
    with pytest.raises(vyre.CompileError, match="`limit`"):
        select(range(5), lambda x: x < limit, backend="reference")
    limit = 1


def test_select_sees_a_free_name_change():
    def is_small(value):
        return value < limit

    for limit in (1, 3):
        assert select(range(5), is_small, backend="reference").tolist() == list(range(limit))


def test_select_sees_a_change_behind_a_helper_an_attribute_or_a_table():
    class Settings:
        least = 1

    settings, banned = Settings(), np.zeros(4, np.uint32)

    def is_small(value):
        return value < limit

    def is_wanted(value):
        return is_small(value) and value >= settings.least and value != banned[2]

    def kept():
        return select(range(9), is_wanted, backend="reference").tolist()

    limit = 4
    assert kept() == [1, 2, 3]
    limit = 6
    assert kept() == [1, 2, 3, 4, 5]
    settings.least = 3
    assert kept() == [3, 4, 5]
    banned[2] = 4
    assert kept() == [3, 5]


@pytest.mark.parametrize("kernel", [blocks.scan_chained, blocks.select_chained])
def test_the_kernels_that_only_cuda_runs_assemble(kernel):
    module = kernel.program.clone()
    vyre.Pipeline.default("cuda").apply(module)
    assemble_ptx(code_of(module, "cuda").text.data)


def test_flags_of_another_length_are_refused():
    with pytest.raises(vyre.InputError, match="`values` has 2 items, and `keep` has 1"):
        select([1, 2], [True], backend="reference")


def test_look_back_passes_more_than_a_subgroup_of_unfinished_tiles(monkeypatch):
    monkeypatch.setattr(blocks, "_may_wait", lambda _: True)
    values = words(70 * blocks.CHAINED_TILE + 5)
    assert np.array_equal(scan(values, backend="reference"), values.cumsum(dtype="u4") - values)
    assert np.array_equal(select(values, values & 1, backend="reference"), values[values & 1 == 1])


@pytest.mark.parametrize("may_wait", [False, True])
def test_nothing_races(sanitized, monkeypatch, may_wait):
    monkeypatch.setattr(blocks, "_may_wait", lambda _: may_wait)
    values = words(2 * blocks.CHAINED_TILE + 9)
    check_scan(values, "reference")
    assert np.array_equal(select(values, is_even, backend="reference"), values[values % 2 == 0])
    assert reduce(values, backend="reference") == values.sum(dtype=np.uint64)
    assert histogram(values % 5000, 5000, backend="reference").sum() == len(values)


@every_backend
@pytest.mark.parametrize("workgroup", [(32, 1), (48, 2), (1024, 1), (5, 1), (35, 2)])
def test_a_users_kernel_scans_and_reduces_its_workgroup_twice(backend, workgroup):
    lanes = workgroup[0] * workgroup[1]

    @vyre.kernel(workgroup=workgroup)
    def summarize(values: vyre.Buffer[vyre.u32], out: vyre.Buffer[vyre.u32]):
        for row in range(2):
            i = row * lanes + vyre.local_index()
            out[3 * i], out[3 * i + 1] = primitives.workgroup_scan(values[i])
            out[3 * i + 2] = primitives.workgroup_reduce(values[i], "min")

    values, out = words(2 * lanes).reshape(2, lanes), np.zeros((2, lanes, 3), np.uint32)
    summarize.launch(values, out, grid=1, backend=backend)
    sums = values.cumsum(1, dtype=np.uint32)
    assert np.array_equal(out[..., 0], sums - values)
    assert (out[..., 1] == sums[:, -1:]).all()
    assert (out[..., 2] == values.min(1, keepdims=True)).all()


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cuda", "spirv"])
def test_more_tiles_than_a_tile_has_items(backend):
    values = words(blocks.TILE**2 + 77 if vyre.get_device(backend).target.is_gpu else 1 << 20)
    check_scan(values, backend)
    check_select(values, backend)
