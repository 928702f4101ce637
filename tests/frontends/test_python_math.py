"""`math` and NumPy's functions on a thread's numbers, against the functions themselves."""

import itertools
import math
from fractions import Fraction
from math import isclose, prod

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, f64, i32, i64, u32, u64
from vyre.dialects.operators import numerics
from vyre.frontends.python.functions import FUNCTIONS

from support import BACKENDS

TYPES = {np.dtype(t): v for t, v in zip("fdiIqQ", (f32, f64, i32, u32, i64, u64), strict=True)}
every_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def apply(function, *columns, result=None, backend="reference"):
    """The function of each row, in a kernel. The first column may have a type of its own."""
    arity, count = len(columns), len(columns[0])
    first, others = TYPES[columns[0].dtype], TYPES[columns[-1].dtype]
    out = np.zeros(count, result or columns[0].dtype)
    given = TYPES[out.dtype]

    @vyre.kernel
    def test(a: Buffer[first], rest: Buffer[others], out: Buffer[given]):
        i = vyre.global_id()
        out[i] = function(a[i], *[rest[k * count + i] for k in range(arity - 1)])

    test.launch(
        columns[0], np.concatenate(columns[1:] or columns), out, threads=count, backend=backend
    )
    return out


def edges(dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, 5 * info.smallest_subnormal, info.smallest_normal, 0.1]
    sizes += [0.5, 1, 1.5, 2, 2.5, 3, 7, 1e10, info.max, math.inf, math.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def rows(values, arity):
    return [
        np.array(column, values.dtype)
        for column in zip(*itertools.product(values, repeat=arity), strict=True)
    ]


def assert_same_bits(got, expected):
    assert numerics.bits(got).tolist() == numerics.bits(np.array(expected, got.dtype)).tolist()


def python(function, *columns, error=math.nan):
    def one(*row):
        try:
            return function(*row)
        except (ValueError, OverflowError):
            return error

    return [one(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def test_every_function_of_math_is_there():
    names = {name for name in dir(math) if getattr(math, name) in list(FUNCTIONS)}
    later = {"sumprod", "fma"}  # than Python 3.11
    assert {n for n in dir(math) if n[0] != "_" and callable(getattr(math, n))} - later == names


UNARY = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
UNARY += " asinh atanh erf erfc gamma lgamma radians degrees fabs"


@every_float
def test_each_name_leads_to_its_own_function(dtype):
    functions = [getattr(math, name) for name in UNARY.split()]
    functions += [getattr(np, name) for name in UNARY.split() if hasattr(np, name)]
    functions += [np.arcsin, np.deg2rad, np.rad2deg, np.square]
    pairs = [math.atan2, math.pow, math.log, math.hypot, np.arctan2, np.power, np.float_power]
    element = TYPES[np.dtype(dtype)]

    @vyre.kernel
    def test(x: Buffer[element], out: Buffer[element]):
        values = [f(x[0]) for f in functions] + [f(x[0], x[1]) for f in pairs]
        for k, value in enumerate([*values, math.acosh(x[1]), np.arccosh(x[1])]):
            out[k] = value

    expected = (
        [f(0.375) for f in functions] + [f(0.375, 2.5) for f in pairs] + [math.acosh(2.5)] * 2
    )
    out = np.zeros(len(expected), dtype)
    test.launch(np.array([0.375, 2.5], dtype), out, threads=1, backend="reference", opt_level=0)
    np.testing.assert_array_max_ulp(out, np.array(expected, dtype), 4)


@every_float
@pytest.mark.parametrize(
    "function",
    [np.nextafter, np.copysign, np.fmod, np.remainder, np.sign, np.rint, np.floor, np.signbit],
    ids=lambda function: function.__name__,
)
def test_exact_functions_give_numpys_bits(function, dtype):
    columns = rows(edges(dtype), function.nin)
    if function is np.copysign:  # A NaN has no sign in a kernel.
        columns[1][np.isnan(columns[1])] = math.nan
    if function is np.signbit:
        columns[0][np.isnan(columns[0])] = math.nan
    with np.errstate(all="ignore"):
        assert_same_bits(apply(function, *columns), function(*columns))


@pytest.mark.parametrize("backend", BACKENDS)
@every_float
def test_extremes_treat_nan_as_numpy_does(dtype, backend):
    def extremes(a, b, c):
        return (
            *(np.maximum(a, b), np.minimum(a, b), np.fmax(a, b), np.fmin(a, b), np.clip(a, b, c)),
            *(np.maximum(0.0, a), np.max((a, b, c)), np.min([a, b, c]), np.nanmax((a, b, 1))),
        )

    element = TYPES[np.dtype(dtype)]

    @vyre.kernel
    def test(a: Buffer[element], b: Buffer[element], c: Buffer[element], out: Buffer[element]):
        i = vyre.global_id()
        for k, value in enumerate(extremes(a[i], b[i], c[i])):
            out[9 * i + k] = value

    columns = rows(np.array([-1, 0, 2, math.inf, math.nan], dtype), 3)
    out = np.zeros(9 * 125, dtype)
    test.launch(*columns, out, threads=125, backend=backend)
    np.testing.assert_array_equal(
        out, np.ravel([extremes(*row) for row in zip(*columns, strict=True)])
    )


def test_numpy_keeps_integers_exact():
    a, b = rows(np.array([-(2**31) + 1, -7, -1, 3, 2**24 + 1, 2**31 - 1], np.int32), 2)
    for function in (np.maximum, np.minimum, np.fmax, np.fmin, np.fmod, np.remainder, np.gcd):
        assert apply(function, a, b).tolist() == function(a, b).tolist()
    for function in (np.sign, np.floor, np.abs):
        assert apply(function, a).tolist() == function(a).tolist()


def test_numpy_on_constants_gives_its_answer_and_declares_no_type():
    @vyre.kernel
    def test(x: Buffer[f32], out: Buffer[f32]):
        out[0], out[1] = np.maximum(0.0, math.nan), np.fmax(math.nan, 1.0)
        out[2], out[3] = x[0] * np.sqrt(2), np.power(2, 70)
        for k in vyre.unroll(range(np.minimum(2, 5))):
            out[4 + k] = np.frexp(12.0)[k]

    out = np.zeros(6, np.float32)
    test.launch(np.float32([3]), out, threads=1, backend="reference")
    assert_same_bits(out, [math.nan, 1, np.float32(3) * np.sqrt(2, dtype="f"), 2.0**70, 0.75, 4])
    assert "f64" not in str(test.program)


@every_float
def test_taking_a_float_apart(dtype):
    x = edges(dtype)
    for function, k in itertools.product((math.frexp, math.modf), (0, 1)):

        def part(x):
            return function(x)[k]  # noqa: B023

        assert_same_bits(apply(part, x), python(part, x))
    with np.errstate(all="ignore"):
        units = np.spacing(np.minimum(abs(x), np.nextafter(np.finfo(dtype).max, 0)))
    assert_same_bits(apply(math.ulp, x), np.where(np.isinf(x), math.inf, units))
    assert_same_bits(apply(math.remainder, *rows(x, 2)), python(math.remainder, *rows(x, 2)))


@every_float
@pytest.mark.parametrize("integer", [np.int32, np.uint32, np.int64, np.uint64])
def test_ldexp_rounds_once(dtype, integer):
    info, limits = np.finfo(dtype), np.iinfo(integer)
    counts = [limits.min, limits.max, *range(-4, 4), 2 * info.maxexp + 20, -2 * info.maxexp - 21]
    counts += [*range(info.minexp - info.nmant - 3, info.minexp), info.maxexp - 1, info.maxexp]
    counts = np.array([n for n in counts if n >= limits.min], integer)
    x, n = np.repeat(edges(dtype), len(counts)), np.tile(counts, len(edges(dtype)))
    with np.errstate(all="ignore"):
        expected = np.ldexp(x, np.clip(n.astype(float), -9999, 9999).astype(np.int32))
    assert_same_bits(apply(math.ldexp, x, n), expected)


@every_float
@pytest.mark.parametrize("arity", [1, 2, 3, 12])
def test_hypot_is_within_two_ulp_at_every_scale(dtype, arity):
    random, info = np.random.default_rng(1), np.finfo(dtype)
    scales = random.integers(info.minexp - info.nmant, info.maxexp - 4, 2000)
    columns = np.ldexp(random.normal(size=(arity, 2000)), scales).astype(dtype)
    expected = np.array(python(math.hypot, *columns), dtype)
    np.testing.assert_array_max_ulp(apply(math.hypot, *columns), expected, 1)


@every_float
def test_hypot_and_dist_on_exact_and_special_cases(dtype):
    x = np.array([3, 5, math.inf, math.nan, math.nan, 0], dtype)
    y = np.array([4, -12, math.nan, -math.inf, 1, -0.0], dtype)
    assert_same_bits(apply(math.hypot, x, y), [5, 13, math.inf, math.inf, math.nan, 0])

    def distance(a, b):
        return math.dist((a, 0), (b, 4))

    near = np.uint32([2**31, 2**31 + 3])
    assert apply(distance, near, near[::-1].copy(), result=dtype).tolist() == [5, 5]
    assert apply(distance, np.array([1], dtype), np.array([-2], dtype)).tolist() == [5]


def fsum(*terms):
    return math.fsum(terms)


def nearest(number, dtype):
    """A fraction rounded once, to even."""
    guess = dtype(float(number))
    around = [np.nextafter(guess, dtype(-math.inf)), guess, np.nextafter(guess, dtype(math.inf))]
    return min(around, key=lambda x: (abs(Fraction(float(x)) - number), numerics.bits(x) & 1))


@every_float
@pytest.mark.parametrize("arity", [1, 2, 3, 7])
def test_fsum_rounds_once(dtype, arity):
    random, digits = np.random.default_rng(2), np.finfo(dtype).nmant + 1
    scales = random.integers(-2, 2, (arity, 600)) * digits + random.integers(-1, 2, (arity, 600))
    columns = np.ldexp(random.integers(-3, 4, (arity, 600)).astype(dtype), scales)
    exact = [sum(map(Fraction, row)) for row in columns.T.tolist()]
    assert_same_bits(apply(fsum, *columns), [nearest(total, dtype) for total in exact])


def test_fsum_ends_on_infinities_and_nan():
    columns = rows(np.float32([1, math.inf, -math.inf, math.nan]), 3)
    assert_same_bits(apply(fsum, *columns), python(fsum, *columns))


def test_prod_and_isclose():
    def product(a, b):
        return prod((a, b, 3), start=2)

    def loosely(a, b):
        return isclose(a, b, rel_tol=0.25, abs_tol=0.1)

    def numpys(a, b):
        return np.isclose(a, b, 0.25, 0, True)

    assert apply(product, np.int32([5]), np.int32([-7])).tolist() == [-210]
    a, b = rows(np.array([*edges(np.float64), 1 + 1e-10, 1 + 1e-8]), 2)
    for function in (math.isclose, np.isclose, loosely, numpys):
        with np.errstate(all="ignore"):
            assert apply(function, a, b, result=np.int32).tolist() == python(function, a, b)


@pytest.mark.parametrize("base", [2, 10, 3, 0.5, math.e, 1.0001, 1e-60])
def test_log_to_a_constant_base(base):
    def logarithm(x):
        return math.log(x, base)

    x = np.float32([*np.random.default_rng(3).lognormal(0, 9, 2000), 1, math.inf])
    np.testing.assert_array_max_ulp(apply(logarithm, x), np.float32(python(logarithm, x)), 2)


@pytest.mark.parametrize("integer", [np.int32, np.uint32, np.int64, np.uint64])
def test_functions_of_integers_are_exact_to_64_bits(integer):
    limits = np.iinfo(integer)
    small = [n for n in (-6, -1, 0, 1, 2, 3, 12, 13, 20, 21, 33, 66, 67, 200) if n >= limits.min]
    square = math.isqrt(limits.max) ** 2
    small, large = (
        np.array(small, integer),
        np.array([limits.min, limits.max, square, square - 1], integer),
    )
    both = np.concatenate([small, large])
    tall = np.repeat(both, 4), np.tile(np.arange(4, dtype=integer), len(both))
    for function, columns in (
        *[(math.isqrt, [both]), (math.factorial, [small]), (math.perm, [small])],
        *[(math.gcd, [both]), (math.gcd, rows(both, 3)), (math.lcm, rows(both, 2))],
        *itertools.product((math.comb, math.perm), (rows(small, 2), tall)),
    ):
        expected = [n % 2**64 for n in python(function, *columns, error=0)]
        assert apply(function, *columns, result=np.uint64).tolist() == expected, function


def test_an_integer_result_goes_below_zero():
    def less(n):
        return (math.isqrt(n) - 5 < 0) & (math.gcd(n, 6) - 7 < 0)

    assert apply(less, np.uint32([16])).tolist() == [1]


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_functions_with_loops_run_on_devices(backend):
    def mixed(x, n):
        whole = math.comb(n, 3) + math.isqrt(n) + math.lcm(n, 6) + math.factorial(n % 9)
        parts = whole, math.remainder(x, 0.3), math.ldexp(math.ulp(x), n), -whole
        return math.fsum(parts) + math.hypot(*math.frexp(x), math.nextafter(x, 0))

    x, n = np.linspace(-9, 9, 64, dtype=np.float32), np.arange(64, dtype=np.int32)
    assert_same_bits(apply(mixed, x, n, backend=backend), apply(mixed, x, n))


def refusal_of(function):
    with pytest.raises(vyre.CompileError) as caught:
        apply(function, np.float32([1]))
    return str(caught.value)


def test_misuse_is_refused():
    assert "must be an integer" in refusal_of(math.factorial)
    assert "np.maximum" in refusal_of(np.maximum)
    assert "same number of dimensions" in refusal_of(lambda x: math.dist((x,), (x, x)))
    assert "non-negative" in refusal_of(lambda x: isclose(x, 1, rel_tol=-1))
    assert "domain error" in refusal_of(lambda x: math.log(x, -2))
    assert "must be an integer" in refusal_of(lambda x: math.ldexp(x, x))


def test_a_function_of_a_captured_table_follows_the_table():
    table = np.array([1.0, 2.0])

    @vyre.kernel
    def test(out: Buffer[f32]):
        out[0] = math.fsum(table) + np.max(table)

    out = np.zeros(1, np.float32)
    for last, expected in ((2, 5), (4, 9)):
        table[1] = last
        test.launch(out, threads=1, backend="reference")
        assert out[0] == expected


def test_an_untyped_float_stays_untyped_through_a_function():
    @vyre.kernel
    def test(x: Buffer[f32], out: Buffer[f64]):
        i = vyre.global_id()
        out[0], out[1] = math.hypot(i + 1, 1), math.erf(i + 0.5) * x[0]

    out = np.zeros(2)
    test.launch(np.float32([1]), out, threads=1, backend="reference")
    assert out.tolist() == [math.sqrt(2), np.float32(math.erf(0.5))]
