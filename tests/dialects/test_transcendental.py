"""The transcendental routines: their error, their special values, and the operators they use."""

import hashlib
import itertools
import math
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from vyre.dialects.operators import OPERATORS, ArrayTerm, numerics
from vyre.dialects.operators.transcendental import ROUTINES, single
from vyre.dialects.scalars import F32, F64, FLOATS

LN2 = math.log(2)
# Where a routine changes its method, or its result leaves the normal numbers.
SEAMS = [2.0**-126, 2.0**-25, 2.0**-13, 2.0**-6, 0.5, 0.625, math.sqrt(0.5), math.sqrt(2) - 1, 1]
SEAMS += [1.5, 2, 3, 4, 6, 10, 20, 35.04, 40, 44, 89.5, 104, 126, 128, 150, 2.0**24, 3.4028235e38]
MULTIPLES = [k * LN2 / 2 for k in range(1, 302)] + [k * math.pi / 4 for k in range(1, 65)]
# Where a result crosses a power of two, and an error counts double.
SEAMS += [math.sin(1), math.sin(0.5), math.cos(1), math.tan(1), math.asin(0.5), math.atan(2)]
# The f32 that is nearest to a multiple of π/2, and others within 2^−26 of one.
SEAMS += [16367173 * 2.0**72, 16367173 * 2.0**73, 10741887 * 2.0**11, 252.89821]
# The same for f64.
DOUBLE_SEAMS = [2.0**-1022, 2.0**-54, 26.55, 27.2, 171.6243769563027, 177.5, 190, 2.0**53, 1e308]
DOUBLE_SEAMS += [k * LN2 for k in (1022, 1024, 1025, 1074, 1075)] + [1022, 1024, 1074, 1075]
DOUBLE_SEAMS += [math.pi / 4, math.pi / 2, math.pi, 6381956970095103 * 2.0**797, 2.55998332785e305]

IN_DOUBLE = {
    **{name: getattr(np, name) for name in ROUTINES if hasattr(np, name)},
    "log_base": lambda x, base: np.log(x) / np.log(base),
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": special.gamma,
    "lgamma": lambda x: np.where(x == -np.inf, np.inf, special.gammaln(x)),
}
IN_MPMATH = {
    **{name: getattr(mp, name) for name in ROUTINES if hasattr(mp, name)},
    "exp2": lambda x: mp.power(2, x),
    "log2": lambda x: mp.log(x, 2),
    "log_base": mp.log,
    "pow": mp.power,
    "cbrt": lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    "erfc": lambda x: mp.erfc(max(x, -30)),
    "lgamma": lambda x: mp.loggamma(x).real,
}
UNARY = [name for name in ROUTINES if OPERATORS[name].arity == 1]
every_type = pytest.mark.parametrize("scalar", FLOATS, ids=str)


def evaluate(name, *operands, flush=False):
    with np.errstate(all="ignore"):
        return OPERATORS[name].evaluate(*operands, flush=flush)


def check(name, *operands):
    """Within 2 ULP, and with the right sign. An infinity or NaN must be the very one."""
    got, info = evaluate(name, *operands), np.finfo(operands[0].dtype)
    with np.errstate(all="ignore"), mp.workprec(120):
        near = IN_DOUBLE[name](*(x.astype(np.float64) for x in operands))
        distance = np.abs(got - near)
        if got.dtype == np.float64:
            # mpmath knows no −0. SciPy overflows early, and loses the sign of a vanishing gamma.
            plain = np.all([np.isfinite(x) & (x != 0) for x in operands], axis=0)
            nonzero = (near != 0) | (got != 0) | (name == "gamma")
            for k in np.flatnonzero(plain & nonzero & np.isfinite(got)):
                exact = IN_MPMATH[name](*(mp.mpf(x[k]) for x in operands))
                distance[k], near[k] = abs(exact - got[k]), exact
        rounded = near.astype(got.dtype)
    ordinary = np.isfinite(rounded) & np.isfinite(got)
    least = np.where(operands[0] < 0, 1, 0) if name == "lgamma" else 0
    size = np.maximum(np.maximum(np.abs(near), least), info.smallest_normal)
    with np.errstate(all="ignore"):
        close = np.ldexp(distance, info.nmant + 1 - np.frexp(size)[1]) < 2
    close &= np.signbit(got) == np.signbit(near)
    right = np.where(ordinary, close, numerics.bits(got) == numerics.bits(rounded))
    wrong = np.flatnonzero(~right)[:5]
    assert not [[x[k] for x in (*operands, got, near)] for k in wrong]


def both_signs(x):
    return np.concatenate([x, -x])


def sample(random, scalar, count, low=0, high=math.inf):
    ends = map(scalar.encode, (low, high))
    return random.permutation(
        both_signs(random.integers(*ends, count, scalar.unsigned.dtype).view(scalar.dtype))
    )


def around(centres, scalar, reach):
    words = np.array(centres, scalar.dtype).view(scalar.unsigned.dtype)
    steps = np.arange(2 * reach + 1, dtype=words.dtype)
    return both_signs((words[:, None] - reach + steps).ravel().view(scalar.dtype))


@every_type
@pytest.mark.parametrize("name", ROUTINES)
def test_within_two_ulp_at_every_exponent(name, scalar):
    random, count = np.random.default_rng(2), 20_000 if scalar is F32 else 100
    for ends in ((0, math.inf), (1 / 8, 128), (0, np.finfo(scalar.dtype).smallest_normal)):
        check(name, *(sample(random, scalar, count, *ends) for _ in range(OPERATORS[name].arity)))


@pytest.mark.parametrize("name", UNARY)
def test_within_two_ulp_around_seams_limits_and_multiples_of_pi(name):
    check(name, around(SEAMS + MULTIPLES, F32, 16))
    check(name, around(SEAMS + DOUBLE_SEAMS, F64, 1))


@every_type
@pytest.mark.parametrize("name", ROUTINES)
def test_zeros_infinities_and_nan(name, scalar):
    info, arity = np.finfo(scalar.dtype), OPERATORS[name].arity
    edges = [0, info.smallest_subnormal, 0.5, 1, 2, 3, 2**info.nmant + 1, info.max, np.inf, np.nan]
    signalling = scalar.array(scalar.encode(math.inf) + 1)
    edges = both_signs(np.concatenate([np.array(edges, scalar.dtype), signalling]))
    operands = np.array(list(itertools.product(edges, repeat=arity))).T
    if name == "pow":  # C's own `pow` is NaN on a signalling NaN.
        operands[np.isnan(operands)] = np.nan
    check(name, *operands)


@every_type
def test_pow_keeps_its_bound_where_the_error_of_the_logarithm_is_magnified(scalar):
    random, count = np.random.default_rng(4), 50_000 if scalar is F32 else 500
    x = np.abs(sample(random, scalar, count, 0.7, 1.42))
    reach = random.uniform(-1.05, 1, len(x)) * np.finfo(scalar.dtype).maxexp
    check("pow", x, (reach / np.log2(x)).astype(scalar.dtype))


def test_asin_keeps_its_bound_on_every_input_whose_result_is_just_below_one():
    words = np.arange(F32.encode(0.83), F32.encode(0.842), dtype=np.uint32)
    check("asin", both_signs(words.view(np.float32)))


def is_held(number, scalar):
    info = np.finfo(scalar.dtype)
    return abs(number) <= float(info.max) and number == float(scalar.dtype.type(float(number)))


@every_type
def test_pow_is_exact_where_the_type_holds_the_result(scalar):
    """(r^q)^(p/q) is r^p."""
    top, cases = np.finfo(scalar.dtype).maxexp, []
    for odd, q, p in itertools.product(
        (1, 3, 5, 7, 9, 11, 15, 25, 181, 4095), (1, 2, 4), range(34)
    ):
        for twos in {-3, 0, 1, *(n * top // (9 * max(p, q)) for n in (-9, -5, 7))}:
            root = odd * Fraction(2) ** twos
            cases += [(root**q, Fraction(n, q), root**n) for n in (p, -p)]
            cases += [(-root, p, (-root) ** p)]
    cases += [(2, n, Fraction(2) ** n) for n in range(-top - 60, top)]
    x, y, power = np.array(
        [case for case in cases if is_held(case[0], scalar) and is_held(case[2], scalar)], float
    ).T.astype(scalar.dtype)
    assert len(x) > 3000
    assert evaluate("pow", x, y).tolist() == power.tolist()


@every_type
def test_powers_of_two_are_exact(scalar):
    info = np.finfo(scalar.dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp, dtype=scalar.dtype)
    powers = np.ldexp(scalar.dtype.type(1), exponents.astype(int))
    assert evaluate("exp2", exponents).tolist() == powers.tolist()
    assert evaluate("log2", powers).tolist() == exponents.tolist()


@every_type
def test_logarithms_of_powers_roots_of_cubes_and_factorials_are_exact(scalar):
    def values(name, *columns):
        return evaluate(name, *(np.array(column, scalar.dtype) for column in columns)).tolist()

    decades = range(-37, 39) if scalar is F32 else range(-307, 309)
    assert values("log10", [float(f"1e{n}") for n in decades]) == list(decades)
    for base in range(2, 100):
        whole = [n for n in range(54) if is_held(base**n, scalar)]
        assert values("log_base", [float(base**n) for n in whole], [base]) == whole
    assert values("cbrt", [n**3 for n in range(-256, 257)]) == list(range(-256, 257))
    factorials = [math.factorial(n) for n in range(14 if scalar is F32 else 23)]
    assert values("gamma", range(1, len(factorials) + 1)) == factorials
    assert values("lgamma", [1, 2]) == [0, 0]


@every_type
@pytest.mark.parametrize(
    ("name", "x", "value"),
    [
        *[("exp", 0, 1), ("cos", 0, 1), ("cosh", 0, 1), ("tanh", 20, 1), ("acos", -1, math.pi)],
        *[("erf", 7, 1), ("erfc", -7, 2), ("erfc", 0, 1), ("acosh", 1, 0), ("expm1", -50, -1)],
    ],
)
def test_familiar_values_are_correctly_rounded(name, x, value, scalar):
    assert OPERATORS[name].fold(scalar, [scalar.encode(x)]) == scalar.encode(value)


def test_a_kernel_that_flushes_gets_the_bits_of_the_first_release():
    """The digest is that of vyre 0.1.0, on patterns that cover every exponent."""
    x, digest = np.arange(0, 2**32, 65521, dtype=np.uint32).view(np.float32), hashlib.sha256()
    for name in sorted(single.ROUTINES):
        digest.update(numerics.bits(evaluate(name, x, flush=True)).tobytes())
    assert digest.hexdigest()[:16] == "500b33611490621c"


@pytest.mark.parametrize("name", ROUTINES)
def test_flushing_changes_only_subnormal_operands_and_results(name):
    random = np.random.default_rng(5)
    operands = [sample(random, F32, 20_000, 2.0**-126) for _ in range(OPERATORS[name].arity)]
    got, kept = evaluate(name, *operands, flush=True), evaluate(name, *operands)
    np.testing.assert_array_max_ulp(np.nan_to_num(got), np.nan_to_num(numerics.flush(kept)), 1)


def steps_of(name, *operands):
    """Each operator that a routine applies, its flag, and its result."""
    steps = []

    class Recorded(ArrayTerm):
        def combine(self, operator, operands, flag):
            result = super().combine(operator, operands, flag)
            steps.append((operator.name, flag, result))
            return result

    with np.errstate(all="ignore"):
        ROUTINES[name](*map(Recorded, operands))
    return steps


@every_type
@pytest.mark.parametrize("name", ROUTINES)
def test_routine_needs_little_of_a_device(name, scalar):
    """No wider type, no `fma`, hardly a `div` or `sqrt`, and flagged steps that only move bits."""
    steps = steps_of(name, *[np.array([0.75], scalar.dtype)] * OPERATORS[name].arity)
    names = [step for step, _, _ in steps]
    assert all(result.scalar.bits <= scalar.bits for _, _, result in steps)
    assert {step for step, flag, _ in steps if flag} <= {"bits", "from_bits"}
    assert "fma" not in names
    assert names.count("div") + names.count("sqrt") <= (scalar is F32)


@pytest.mark.parametrize("name", ROUTINES)
def test_ordinary_arguments_make_no_subnormal_on_the_way(name):
    """A shader takes a slow path for those."""
    random = np.random.default_rng(6)
    operands = [sample(random, F32, 2000, 2.0**-10, 8) for _ in range(OPERATORS[name].arity)]
    in_domain = ~np.isnan(evaluate(name, *operands))
    for step, _, result in steps_of(name, *(x[in_domain] for x in operands)):
        if step in ("add", "sub", "mul") and result.scalar is F32:
            assert not np.any((result.array != 0) & (np.abs(result.array) < 2.0**-126))


@every_type
@pytest.mark.parametrize("name", ROUTINES)
def test_result_does_not_depend_on_which_nan_a_flagged_cast_gives(name, scalar):
    random = np.random.default_rng(3)

    class Device(ArrayTerm):
        def combine(self, operator, operands, flag):
            if not flag:
                return super().combine(operator, operands, flag)
            words = operands[0].array.view(scalar.unsigned.dtype)
            other_nan = random.integers(0, 2**scalar.bits, len(words), words.dtype)
            other_nan |= scalar.encode(math.nan)
            words = np.where(np.isnan(words.view(scalar.dtype)), other_nan, words)
            return Device(words.view(operator.result(operands[0].scalar).dtype))

    edges = np.repeat(np.array([0, 1, -1, np.inf, -np.inf, np.nan], scalar.dtype), 100)
    operands = [
        np.concatenate([sample(random, scalar, 3000), random.permutation(edges)])
        for _ in range(OPERATORS[name].arity)
    ]
    with np.errstate(all="ignore"):
        got = ROUTINES[name](*map(Device, operands)).array
    assert np.array_equal(numerics.bits(got), numerics.bits(evaluate(name, *operands)))
