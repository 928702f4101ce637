"""Arrays and numbers are honoured, or refused by name."""

import array
import functools

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import BY_NAME, U32

from support import BACKENDS
from support.kernels import buffer, build


@functools.cache
def adder(backend):
    def body(b, source, target, amount):
        i = b.id(IdKind.GLOBAL)
        b.store(target, i, b.load(source, i) + b[amount])

    module = build(body, 256, source=buffer("u32", "read"), target=buffer("u32"), amount=U32.type)
    return vyre.compile(module, backend)


def numbers(count):
    return np.arange(count, dtype=np.uint32)


def refusal(call, *arguments, **options):
    with pytest.raises(vyre.LaunchError) as caught:
        call(*arguments, **options)
    assert "\nFix: " in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("count", [0, 1, 257])
def test_empty_and_ragged_sizes_show_no_padding(count, backend):
    inputs = {"source": numbers(count), "target": numbers(count), "amount": 5}
    assert adder(backend).run(inputs)["target"].tolist() == list(range(5, count + 5))
    assert inputs["target"].tolist() == list(range(count))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_partial_last_element_is_out_of_bounds_and_comes_back_whole(backend):
    outputs = adder(backend).run({"source": b"\1\0\0\0abc", "target": b"1234xyz", "amount": 1})
    assert outputs["target"].tobytes() == b"\2\0\0\0xyz"


VIEWS = {
    "stepped": lambda a: a[::2],
    "reversed": lambda a: a[::-1],
    "offset": lambda a: a[3:],
    "transposed": lambda a: a.reshape(4, 6).T,
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_strided_arrays_are_read_and_written_in_their_own_order(view, backend):
    source, whole, want = view(numbers(24) * 7), np.zeros(24, np.uint32), np.zeros(24, np.uint32)
    adder(backend).launch(source, view(whole), 1, threads=source.size)
    view(want)[...] = source + 1
    assert whole.tolist() == want.tolist()


@pytest.mark.parametrize("backend", BACKENDS)
def test_device_arrays_keep_their_data_between_launches(backend):
    a, b = vyre.DeviceArray.of(numbers(300), backend), vyre.DeviceArray.zeros(300, "u4", backend)
    for _ in range(3):
        adder(backend).launch(a, b, 1, threads=300)
        a, b = b, a
    assert np.asarray(a).tolist() == list(range(3, 303))
    assert a.read(298).tolist() == [301, 302]
    assert "overlap" in refusal(adder(backend).launch, a, a, 1)


def test_a_device_array_stays_on_its_backend():
    elsewhere = vyre.DeviceArray.of(numbers(4), "wgsl")
    assert "`source` is on wgsl" in refusal(adder("reference").launch, elsewhere, numbers(4), 0)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros(4), "holds float64"),
        (np.zeros(4, np.int64), "holds int64"),
        (np.zeros(4, np.int32), "holds int32"),
        (np.zeros(4, np.uint8), "holds uint8"),
        (np.zeros(4, ">u4"), "holds >u4"),
        ([1, 2], "is a list"),
        (None, "is a NoneType"),
    ],
)
def test_an_array_of_another_type_is_never_reinterpreted(source, cause):
    assert f"`source` {cause}" in refusal(adder("reference").launch, source, numbers(4), 0)


@pytest.mark.parametrize("amount", [5.0, -1, 2**32, "1", None, np.float32(1), numbers(2)])
def test_a_number_that_the_type_cannot_hold_is_refused(amount):
    assert "`amount`" in refusal(adder("reference").launch, numbers(4), numbers(4), amount)


@pytest.mark.parametrize("backend", BACKENDS)
def test_numbers_of_every_type_arrive(backend):
    values = {"bool": True, "u32": 2**32 - 1, "i32": -7, "u64": 2**63 + 2**40, "i64": -(2**40)}
    values |= {"f32": 0.25, "f64": 0.1}

    def body(b, out, *given):
        for k, value in enumerate(given):
            b.store(out, k, b[value].to(BY_NAME["f64"]))

    module = build(body, 1, out=buffer("f64"), **{name: BY_NAME[name].type for name in values})
    out = vyre.compile(module, backend).run({"out": np.zeros(7), **values}, grid=1)["out"]
    assert out.tolist() == list(map(float, values.values()))


def test_a_read_only_array_is_read_but_never_written():
    frozen = numbers(4)
    frozen.flags.writeable = False
    adder("reference").launch(frozen, numbers(4), 0)
    assert "`target` is read-only" in refusal(adder("reference").launch, numbers(4), frozen, 0)


def test_overlap_with_a_written_array_is_refused_and_interleaving_is_not():
    a = numbers(8)
    assert "`source` and `target` overlap" in refusal(adder("reference").launch, a[:5], a[4:], 0)
    adder("reference").launch(a[::2], a[1::2], 0)
    assert a.tolist() == [0, 0, 2, 2, 4, 4, 6, 6]


def test_names_and_counts_of_arguments_are_checked():
    run, good = adder("reference").run, {"source": numbers(1), "target": numbers(1), "amount": 0}
    assert "no input `sorce`" in refusal(run, good | {"sorce": numbers(1)})
    assert "`amount` is missing" in refusal(run, {"source": numbers(1), "target": numbers(1)})
    assert "takes 3 arguments" in refusal(adder("reference").launch, numbers(1))
    short = vyre.compile(build(lambda b, a: None, a=buffer("u32", count=4)), "reference")
    assert "has 3 elements, and the kernel declares 4" in refusal(short.launch, numbers(3))


@pytest.mark.parametrize(
    "size",
    [
        {"grid": -1},
        {"grid": 1.5},
        {"grid": (1,) * 4},
        {"threads": 2**33},
        {"grid": 1, "threads": 1},
    ],
)
def test_a_grid_that_is_no_grid_is_refused(size):
    assert "E-GRID" in refusal(adder("reference").launch, numbers(1), numbers(1), 0, **size)


@vyre.kernel(workgroup=4)
def _copy(a: vyre.Buffer[vyre.u32], out: vyre.Buffer[vyre.u32]):
    out[vyre.global_id()] = a[vyre.global_id()]


def test_a_typed_memoryview_keeps_its_type_and_its_strides():
    out = array.array("I", [0, 0])
    _copy.launch(memoryview(np.uint32([1, 2, 3, 4]))[::2], out, backend="reference")
    assert out.tolist() == [1, 3]
    with pytest.raises(vyre.LaunchError, match="`a` holds float32"):
        _copy.launch(memoryview(np.ones(2, np.float32)), out, backend="reference")


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda: _copy.launch(b"", bytearray(), block=64), "no option `block`"),
        (lambda: _copy[1, 64], "launched, not called"),
        (lambda: _copy.compile(pipeline=[]), "`pipeline` is"),
        (lambda: _copy.compile(profile=True), "`profile` is"),
        (lambda: _copy.compile(max_steps="many"), "`max_steps` is"),
        (lambda: _copy.compile(sanitize="stric"), "`sanitize` is"),
        (lambda: _copy.compile(entry=0), "`entry` is"),
        (lambda: vyre.DeviceArray.zeros(-1, np.uint32, "reference"), "shape"),
        (lambda: vyre.DeviceArray.of([None], "reference"), "of object"),
        (lambda: ConvertToPtxPass(sm=35).legalizations(), "sm_35"),
    ],
)
def test_a_misused_call_is_explained(misuse, words):
    with pytest.raises(vyre.VyreError, match=words):
        misuse()
