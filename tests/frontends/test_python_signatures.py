"""Generic kernels, constants, defaults, keywords and records as parameters."""

import pickle
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest

import vyre
from vyre import Array1D, Array2D, Buffer, Const, f32, f64

from support import BACKENDS

T = TypeVar("T")
Real = TypeVar("Real", f32, f64)
HERE = {"backend": "reference"}


@vyre.kernel
def smooth(old: Array2D[T], new: Array2D[T], radius: Const[int] = 1):
    row, column = vyre.index(2)
    if radius <= row < old.shape[0] - radius:
        new[row, column] = sum(old[row + k, column] for k in range(-radius, radius + 1))


def smoothed(a, radius):
    out = np.zeros_like(a)
    for row in range(radius, len(a) - radius):
        out[row] = a[row - radius : row + radius + 1].sum(0)
    return out


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", ["u1", "i4", "f2", "f8"])
def test_a_launch_binds_types_and_constants(backend, dtype):
    a = np.arange(42).reshape(6, 7).astype(dtype)
    for keywords in ({}, {"radius": 2}):
        b = np.zeros((14, 6), dtype)
        smooth.launch(a.T, b[::2], **keywords, shape=b[::2].shape, backend=backend)
        np.testing.assert_array_equal(b[::2], smoothed(a.T, keywords.get("radius", 1)))


def test_specialize_gives_the_plain_kernel_that_a_launch_uses():
    plain = smooth.specialize(T=f32, radius=2)
    assert plain is smooth.specialize(radius=np.int64(2), T=np.float32)
    assert [a.name for a in plain.compile("reference").interface.callers_arguments] == [
        "old",
        "new",
    ]
    a, b = np.ones((5, 1), np.float32), np.zeros((5, 1), np.float32)
    for kernel in (plain, smooth.specialize(radius=2), pickle.loads(pickle.dumps(plain))):
        b[:] = 0
        kernel.launch(a, new=b, shape=(5, 1), **HERE)
        assert b.ravel().tolist() == [0, 0, 5, 0, 0]
    assert smooth.run({"old": a, "new": 0 * a}, shape=(5, 1), **HERE)["new"].sum() == 9
    assert str(smooth.specialize(T=f32).program) == str(smooth.specialize(T=f32, radius=1).program)
    assert pickle.loads(pickle.dumps(smooth)) is smooth
    with pytest.raises(vyre.CompileError, match=r"generic in `T`(.|\n)*smooth.specialize\(T="):
        vyre.compile(smooth)


def largest(values: Buffer[T]):
    return T(2**40)


@vyre.kernel
def fill(out: Buffer[T], other: Buffer[vyre.u8], value: T = 3, *, twice: Const[bool] = False):
    scratch = vyre.local_array(T, 1)
    scratch[0] = value * (2 if twice else 1)
    out[0], out[1], out[2] = scratch[0], T(7) / 2 * 2 if out.dtype is f64 else 0, largest(other)


def test_a_type_variable_is_its_type_in_each_function():
    out, other = np.ones(3), np.zeros(1, np.uint8)
    fill.launch(out, other, threads=1, **HERE)
    assert out.tolist() == [3, 7, 0]
    fill.launch(other=other, twice=True, value=0.1, out=out, threads=1, **HERE)
    assert out[0] == 0.2


class Box(NamedTuple, Generic[T]):
    lower: T
    upper: T


class Field(NamedTuple):
    values: Array1D[Real]
    box: Box[Real]
    power: Const[int]


@vyre.kernel
def clamp(field: Field, shift: float = 0.5):
    i = vyre.global_id()
    field.values[i] = min(max(field.values[i], field.box.lower), field.box.upper) ** field.power
    field.values[i] += shift


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_record_is_passed_field_by_field(backend):
    values = np.arange(5, dtype=np.float32)
    field = Field(values[::-1], Box(1, 3), 2)
    assert clamp.run({"field": field}, backend=backend)["field.values"][0] == 9.5
    clamp.launch(field, shift=0, backend=backend)
    assert values.tolist() == [1, 1, 4, 9, 9]


def test_defaults_are_those_that_the_function_has_now():
    def put(out: Buffer[f32], value: f32 = 1, scale: Const[float] = 0.0):
        out[0] = value * scale

    kernel, out = vyre.kernel(put), np.zeros(1, np.float32)
    for defaults, expected in (((1, 0.0), "0.0"), ((1, -0.0), "-0.0"), ((3, 2), "6.0")):
        put.__defaults__ = defaults
        kernel.launch(out, threads=1, **HERE)
        assert str(out[0]) == expected


A = np.zeros((2, 2), np.float32)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: smooth.launch(A, A.astype("f8")), "`new` holds f64, and `old` has made `T` f32"),
        (lambda: smooth.launch(A.astype("c8"), A), "`old` is of complex64"),
        (lambda: smooth.launch([[1.0]], A), "`old` is a list, not an array"),
        (lambda: smooth.launch(A, A, 1.5), r"`radius` is 1.5, .* `Const\[int\]`"),
        (lambda: smooth.launch(A, A, 1, 2), "takes 3 arguments, and 4 are given"),
        (lambda: smooth.launch(A), "`new` is not given"),
        (lambda: smooth.launch(A, A, raduis=2), "no argument and no option `raduis`"),
        (lambda: smooth.launch(A, A, 1, radius=2), "two values for `radius`"),
        (lambda: smooth.specialize(U=f32), r"no constant or type variable `U`(.|\n)*T, radius"),
        (lambda: smooth.specialize(T=str), "`T` cannot be"),
        (lambda: fill.launch(A, A, twice=1), r"`twice` is 1, .* `Const\[bool\]`"),
        (lambda: clamp.launch(Box(1, 2)), r"`field` is a Box(.|\n)*\(values, box, power\)"),
        (lambda: clamp.launch((A[0], (1,), 2)), "`field.box` has 1 items"),
        (lambda: clamp.launch((np.zeros(2, "i4"), (1, 2), 2)), r"`Real` cannot be(.|\n)*f32, f64"),
    ],
)
def test_a_wrong_call_is_refused_by_name(call, words):
    with pytest.raises(vyre.LaunchError, match=words):
        call()


def test_a_keyword_cannot_be_both_an_argument_and_an_option():
    @vyre.kernel
    def ambiguous(out: Buffer[f32], threads: int = 4):
        out[0] = threads

    with pytest.raises(vyre.CompileError, match="`threads` is an option of `launch`"):
        ambiguous.launch(A, threads=1)
