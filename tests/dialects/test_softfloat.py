"""The integer formulas give the table's bits, however wrong the device's estimates may be."""

import itertools

import numpy as np
import pytest

from vyre.dialects.operators import OPERATORS, ArrayTerm, gradual, numerics
from vyre.dialects.operators.softfloat import div_bits, fma_bits, sqrt_bits
from vyre.dialects.operators.terms import FlushedTerm

COUNT = 50_000
FORMULAS = {"fma": fma_bits, "div": div_bits, "sqrt": sqrt_bits}
EDGES = [
    sign | size
    for sign in (0, 0x80000000)
    for size in (
        *(0, 0x00800000, 0x00800001, 0x00FFFFFF, 0x01000000, 0x1FFFFFFF, 0x20000000, 0x33800000),
        *(0x3F000000, 0x3F7FFFFF, 0x3F800000, 0x3F800001, 0x3F800800, 0x3F801000, 0x3FFFFFFF),
        *(0x40000000, 0x40400000, 0x407FFFFF, 0x5F800000, 0x73000000, 0x7F000000, 0x7F7FFFFF),
        *(0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF),
    )
]


def device(random):
    """Terms whose native `inverse_sqrt` is off by up to 8 ULP, most often by all 8."""

    class Inexact(ArrayTerm):
        def combine(self, operator, operands, flag):
            exactly = [ArrayTerm(term.array) for term in operands]
            result = Inexact(exactly[0].combine(operator, exactly, flag).array)
            assert result.scalar.bits <= 32
            if any(term.scalar.is_float for term in (result, *operands)):
                assert flag
            if operator.name != "inverse_sqrt":
                return result
            error = random.integers(-16, 17, len(result.array), np.int32).clip(-8, 8)
            return Inexact((result.array.view(np.int32) + error).view(np.float32))

    return Inexact


def exact(name, *words):
    with np.errstate(all="ignore"):
        return numerics.bits(OPERATORS[name].evaluate(*map(numerics.from_bits, words), flush=True))


def check(name, random, *words):
    words = [numerics.flush(numerics.from_bits(word)).view(np.uint32) for word in words]
    with np.errstate(all="ignore"):
        got = FORMULAS[name](*map(device(random), words)).array
    wrong = np.flatnonzero(numerics.bits(got.view(np.float32)) != exact(name, *words))
    assert not [[hex(word[i]) for word in words] for i in wrong[:5]]


def patterns(random, exponents=(0, 256)):
    """Floats of either sign; in half, the fraction is mostly zeros or ones, which makes ties."""

    def draw(low, high):
        return random.integers(low, high, COUNT, np.uint32)

    sparse = (draw(0, 8) << draw(0, 24) | draw(0, 2) << draw(0, 24)) ^ -draw(0, 2)
    fraction = np.where(draw(0, 2), sparse, draw(0, 1 << 23)) & 0x7FFFFF
    return draw(0, 2) << 31 | draw(*exponents) << 23 | fraction


def nudged(random, words):
    return words + random.integers(-2, 3, COUNT).astype(np.uint32)


@pytest.fixture
def random():
    return np.random.default_rng(1)


@pytest.mark.parametrize("name", FORMULAS)
def test_every_combination_of_edge_values(name, random):
    rows = itertools.product(EDGES, repeat=OPERATORS[name].arity)
    check(name, random, *np.array(list(rows), np.uint32).T)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("exponents", [(0, 256), (110, 145)])
def test_random_operands(name, exponents, random):
    check(name, random, *(patterns(random, exponents) for _ in range(OPERATORS[name].arity)))


@pytest.mark.parametrize("exponents", [(1, 255), (60, 80), (185, 195)])
def test_fma_where_the_addend_cancels_the_product(exponents, random):
    a, b = patterns(random, exponents), patterns(random, exponents)
    check("fma", random, a, b, nudged(random, exact("mul", a, b) ^ 0x80000000))


@pytest.mark.parametrize("limit", [0x00800000, 0x7F7FFFFF])
def test_results_at_the_ends_of_the_normal_range(limit, random):
    limits, b = np.full(COUNT, limit, np.uint32), patterns(random, (100, 155))
    check("div", random, nudged(random, exact("mul", limits, b)), b)
    a = nudged(random, exact("div", limits, b))
    check("fma", random, a, b, patterns(random, (0, 1)))
    check("fma", random, a, b, patterns(random, (0, 255)))
    half_ulp = 52 if limit == 0x00800000 else 178
    a, b = (patterns(random, (half_ulp - 2, half_ulp + 3)) for _ in range(2))
    check("fma", random, a, b, nudged(random, limits))


def test_quotients_and_roots_that_are_nearly_whole(random):
    a, b = patterns(random, (70, 185)), patterns(random, (70, 185))
    check("div", random, nudged(random, exact("mul", a, b)), b)
    check("sqrt", random, nudged(random, exact("mul", a, a)))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "div", "sqrt", "fma"])
@pytest.mark.parametrize("exponents", [(0, 256), (0, 3), (40, 70), (100, 155)])
def test_gradual_underflow_is_ieees(name, exponents, random):
    words = [patterns(random, exponents) for _ in range(OPERATORS[name].arity)]
    words[0][::3] = patterns(random, (0, 1))[::3] >> random.integers(0, 23, COUNT, np.uint32)[::3]
    if name == "fma":
        words[2][::2] = patterns(random, (0, 2))[::2]
    edges = np.array(list(itertools.product([*EDGES[::2], 1, 0x807FFFFF], repeat=len(words)))).T
    words = [np.concatenate(pair).astype(np.uint32) for pair in zip(words, edges, strict=True)]
    with np.errstate(all="ignore"):
        got = getattr(gradual, f"{name}_bits")(*map(FlushedTerm, words)).array
        want = numerics.bits(OPERATORS[name].evaluate(*map(numerics.from_bits, words)))
    wrong = np.flatnonzero(numerics.bits(got.view(np.float32)) != want)
    assert not [[hex(word[i]) for word in words] for i in wrong[:5]]
