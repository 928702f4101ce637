"""The transcendental routines: their error, their special values, and the operators they use."""

import math

import numpy as np
import pytest

from vyre.dialects.operators import OPERATORS, ArrayTerm, numerics
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.dialects.scalars import F32

LN2 = math.log(2)
# Where a routine changes its method, or its result leaves the normal numbers.
SEAMS = [2.0**-126, 0.5, 0.625, math.sqrt(0.5), 1, 10, 89.5, 126, 128, 3.4028235e38]
SEAMS += [k * LN2 / 2 for k in range(1, 259)] + [k * math.pi / 4 for k in range(1, 65)]
# Where a result crosses a power of two, and an error counts double.
SEAMS += [math.sin(1), math.sin(0.5), math.cos(1), math.tan(1), math.asin(0.5), math.atan(2)]
# The f32 that is nearest to a multiple of π/2, and others within 2^−26 of one.
NEAR_RIGHT_ANGLES = [16367173 * 2.0**72, 16367173 * 2.0**73, 10741887 * 2.0**11, 252.89821]


def check(name, patterns):
    """Within 2 ULP; a zero, an infinity or NaN must be the very one."""
    x = numerics.flush(numerics.from_bits(np.concatenate([patterns, patterns ^ 0x80000000])))
    with np.errstate(all="ignore"):
        got = OPERATORS[name].evaluate(x, flush=True)
        exact = getattr(np, name)(x.astype(np.float64))
        rounded = numerics.flush(exact.astype(np.float32))
        close = np.ldexp(np.abs(got - exact), 24 - np.frexp(exact)[1]) < 2
    special = ~np.isfinite(rounded) | (rounded == 0)
    right = np.where(special, numerics.bits(got) == numerics.bits(rounded), close)
    assert not x[~right][:5].tolist()


@pytest.mark.parametrize("name", ROUTINES)
def test_within_two_ulp_at_every_exponent(name):
    random = np.random.default_rng(2)
    check(name, random.integers(0, 2**31, 30_000, np.uint32))
    check(name, random.integers(F32.encode(1 / 8), F32.encode(128), 30_000, np.uint32))


@pytest.mark.parametrize("name", ROUTINES)
def test_within_two_ulp_around_seams_limits_and_multiples_of_pi(name):
    centres = np.array(SEAMS + NEAR_RIGHT_ANGLES, np.float32).view(np.uint32)
    check(name, (centres[:, None] - 16 + np.arange(33, dtype=np.uint32)).ravel())


@pytest.mark.parametrize("name", ROUTINES)
def test_zeros_infinities_and_nan(name):
    check(name, np.array([0, 0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF], np.uint32))


def test_asin_keeps_its_bound_on_every_input_whose_result_is_just_below_one():
    check("asin", np.arange(F32.encode(0.83), F32.encode(0.842), dtype=np.uint32))


def test_powers_of_two_are_exact():
    exponents = np.arange(-126, 128, dtype=np.float32)
    powers = np.ldexp(np.float32(1), exponents.astype(int))
    assert OPERATORS["exp2"].evaluate(exponents).tolist() == powers.tolist()
    assert OPERATORS["log2"].evaluate(powers).tolist() == exponents.tolist()


@pytest.mark.parametrize(
    ("name", "x", "value"),
    [("exp", 0, 1), ("cos", 0, 1), ("cosh", 0, 1), ("tanh", 20, 1), ("acos", -1, math.pi)],
)
def test_familiar_values_are_correctly_rounded(name, x, value):
    assert OPERATORS[name].fold(F32, [F32.encode(x)]) == F32.encode(value)


@pytest.mark.parametrize("name", ROUTINES)
def test_routine_needs_little_of_a_device(name):
    """32-bit operators, no `fma`, one `div` or `sqrt`, and raw steps that only move bits."""
    steps = []

    class Recorded(ArrayTerm):
        def combine(self, operator, operands, raw):
            result = super().combine(operator, operands, raw)
            assert result.scalar.bits <= 32
            assert not raw or operator.name in ("bits", "from_bits")
            steps.append(operator.name)
            return result

    ROUTINES[name](Recorded(np.array([0.75], np.float32)))
    assert not {"fma", *ROUTINES} & set(steps)
    assert steps.count("div") + steps.count("sqrt") <= 1


@pytest.mark.parametrize("name", ROUTINES)
def test_result_does_not_depend_on_what_raw_casts_do_to_nan_and_subnormals(name):
    random = np.random.default_rng(3)

    class Device(ArrayTerm):
        def combine(self, operator, operands, raw):
            if not raw:
                return super().combine(operator, operands, raw)
            words = operands[0].array.view(np.uint32)
            other_nan = random.integers(0, 2**32, len(words), np.uint32) | 0x7FC00000
            words = np.where(np.isnan(words.view(np.float32)), other_nan, words)
            return Device(words.view(operator.result(operands[0].scalar).dtype))

    x = numerics.from_bits(random.integers(0, 2**32, 20_000, np.uint32))
    with np.errstate(all="ignore"):
        got, expected = ROUTINES[name](Device(x)).array, OPERATORS[name].evaluate(x)
    assert np.array_equal(numerics.bits(got), numerics.bits(expected))
