"""The radix sort against NumPy's stable sort, bit for bit, at sizes around its tiles."""

import numpy as np
import pytest

import vyre
from vyre.backends.registry import target_of
from vyre.primitives import sort, sorting
from vyre.primitives.arguments import LONGEST
from vyre.primitives.calls import Words
from vyre.primitives.elements import element_of
from vyre.primitives.sorting import RADIX, Tuning, look_back, publish
from vyre.runtime.compile.pipeline import code_of

from support import BACKENDS, DEVICE_BACKENDS
from support.kernels import assemble_ptx

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def bits_of(array):
    return array.view(f"u{array.itemsize}")


def drawn(count, dtype):
    """Any bits. Every third is an edge: an extreme, a zero, a subnormal, an infinity or a NaN."""
    random, dtype = np.random.default_rng(count), np.dtype(dtype)
    items = random.integers(256, size=count * dtype.itemsize, dtype="u1").view(dtype)
    sign = 1 << (8 * dtype.itemsize - 1)
    edges = [0, 1, sign - 1]
    if dtype.kind not in "iu":
        infinity = int(bits_of(np.array(np.inf, dtype)))
        edges += [infinity - 1, infinity, infinity + 1]
    edges = np.array(edges + [sign + edge for edge in edges], bits_of(items).dtype)
    bits_of(items)[::3] = random.choice(edges, len(items[::3]))
    return items


def check(keys, values=None, backend="reference"):
    given = [keys] if values is None else [keys, values]
    before = [array.copy() for array in given]
    results = sort(*given, backend=backend)
    results = [results] if values is None else results
    order = np.argsort(np.float32(keys) if keys.dtype.name == "bfloat16" else keys, kind="stable")
    for result, array, copy in zip(results, given, before, strict=True):
        assert result.dtype == array.dtype
        assert np.array_equal(bits_of(result), bits_of(copy)[order])
        assert np.array_equal(bits_of(array), bits_of(copy))


@pytest.mark.parametrize("backend", BACKENDS)
def test_words_at_sizes_around_a_tile(backend):
    tile = sorting.tuning_for(vyre.get_device(backend).target, 4).tile
    for size in (0, 1, tile, 3 * tile - 1):
        check(drawn(size, "u4"), backend=backend)
    check(np.full(tile + 1, 0xFFFFFFFF, "u4"), backend=backend)


@pytest.mark.parametrize(("key", "value"), list(zip(TYPES, reversed(TYPES), strict=True)))
def test_every_type_as_a_key_and_as_a_value(monkeypatch, key, value):
    monkeypatch.setattr(sorting, "tuning_for", lambda *_: Tuning(256, 2, 0, False))
    check(drawn(1100, key), drawn(1101, value)[1:])


def test_bfloat16_sorts_as_float32():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    check(drawn(500, bfloat16), drawn(501, bfloat16)[1:])


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
@pytest.mark.parametrize(("key", "value"), [("f8", "u1"), ("i2", "f4")])
def test_wide_and_narrow_pairs_on_devices(monkeypatch, backend, key, value):
    tuning = sorting.tuning_for(vyre.get_device(backend).target, 12)
    monkeypatch.setattr(sorting, "tuning_for", lambda *_: tuning._replace(rows=2))
    check(drawn(1500, key), drawn(1501, value)[1:], backend)


@pytest.mark.parametrize(
    "tuning", [Tuning(256, 3, 4, True), Tuning(288, 2, 1, False), Tuning(256, 2, 0, True)]
)
def test_nothing_races(sanitized, monkeypatch, tuning):
    monkeypatch.setattr(sorting, "tuning_for", lambda *_: tuning)
    count = 10 * tuning.tile + 7
    check(drawn(count, "i2"), np.arange(count, dtype="u4"))


@pytest.mark.parametrize("window", [1, 4])
def test_look_back_waits_for_late_tiles_and_counts_up_to_the_longest_array(window):
    @vyre.kernel(workgroup=RADIX)
    def chained(counts: Words, turns: Words, turn: Words, chain: Words, earlier: Words):
        tile, i = vyre.u32(vyre.workgroup_id()), vyre.global_id()
        while vyre.atomic_load(turn, vyre.local_id()) != turns[tile]:
            pass
        publish(chain, tile, counts[i])
        vyre.atomic_add(turn, vyre.local_id(), 1)
        earlier[i] = look_back(chain, tile, counts[i], window)

    tiles, random = 11, np.random.default_rng(window)
    counts = random.choice(np.uint32([0, 1, 8192, (1 << 15) - 1]), (tiles, RADIX))
    counts[0, ::2] = LONGEST - counts[1:, ::2].sum(0)  # The first stands for many tiles.
    turns, turn = np.uint32(random.permutation(tiles)), np.zeros(RADIX, "u4")
    chain, earlier = np.zeros((1 + tiles) * RADIX, "u4"), np.zeros_like(counts)
    chained.launch(counts, turns, turn, chain, earlier, grid=tiles, backend="reference")
    assert np.array_equal(earlier, counts.cumsum(0) - counts)


def test_the_shape_for_cuda_sorts_and_assembles(monkeypatch):
    tuning = sorting.tuning_for(target_of("cuda"), 8)
    assert tuning.window and tuning.ballots
    monkeypatch.setattr(sorting, "tuning_for", lambda *_: tuning)
    keys = drawn(2 * tuning.tile + 1, "i1")
    check(keys, np.arange(len(keys), dtype="u4"))
    for kernel in sorting.kernels_for(element_of(keys.dtype), element_of(np.dtype("u4")), tuning):
        module = kernel.program.clone()
        vyre.Pipeline.default("cuda").apply(module)
        assemble_ptx(code_of(module, "cuda").text.data)


@pytest.mark.parametrize("backend", BACKENDS)
def test_device_arrays_come_back_and_stay_as_they_were(backend):
    keys = vyre.DeviceArray.of(np.uint32([3, 1, 2]), backend)
    result = sort(keys)
    assert (result.device.backend, result.numpy().tolist()) == (backend, [1, 2, 3])
    assert keys.numpy().tolist() == [3, 1, 2]


def test_lists_and_views_are_taken():
    assert sort([2, 1, 0], backend="reference").tolist() == [0, 1, 2]
    assert sort(np.arange(6, dtype=">u4")[::-2], backend="reference").tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        (np.zeros(2, complex), None, "`keys` holds complex128"),
        ([1, 2], np.zeros(2, bool), "`values` holds bool"),
        (np.zeros((2, 2)), None, r"`keys` has the shape \(2, 2\)"),
        ([1, 2], np.zeros((2, 1)), r"`values` has the shape \(2, 1\)"),
        ([1, 2], [1], "`keys` has 2 items, and `values` has 1"),
        ([1, "2"], None, r"`keys\[1\]` is '2'"),
        (np.broadcast_to(np.uint8(0), 1 << 32), None, "`keys` has 4,294,967,296 items"),
    ],
)
def test_bad_input_is_refused_by_name(keys, values, message):
    with pytest.raises(vyre.InputError, match=f"(?s){message}.*Fix: "):
        sort(keys, values, backend="reference")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
@pytest.mark.parametrize("key", ["u4", "f4", "i8"])
def test_many_tiles_at_once(backend, key):
    count = 77 + (1 << 23 if vyre.get_device(backend).target.is_gpu else 1 << 16)
    check(drawn(count, key), np.arange(count, dtype="u4"), backend)


@pytest.mark.gpu
def test_one_digit_more_than_2_to_the_31_times():
    import cupy

    keys = cupy.full(LONGEST, 7, "u1")
    keys[0], keys[-1] = 9, 3
    result = sort(keys)
    assert type(result) is cupy.ndarray
    assert (int(result[0]), int(result[-1])) == (3, 9)
    assert int(result[1:-1].min()) == int(result[1:-1].max()) == 7
