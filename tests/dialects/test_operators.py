"""Every row of the operator table, against Python's integers and fractions."""

import itertools
import math
import operator
import struct
from fractions import Fraction

import numpy as np
import pytest

from vyre.dialects.operators import OPERATORS, ArrayTerm, numerics
from vyre.dialects.operators.terms import FlushedTerm
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.dialects.scalars import BOOL, F32, F64, I32, I64, SCALARS, U32, U64

from support import scalar_numbers

# The significant bits, the least normal exponent and the greatest.
FORMATS = {
    F64: (53, -1022, 1023),
    F32: (24, -126, 127),
    "f16": (11, -14, 15),
    "bf16": (8, -126, 127),
}
PACKING = {F32: ("f", "I", 0x7FC00000), F64: ("d", "Q", 0x7FF8 << 48)}


def nearest(exact, format):
    """IEEE's rounding of a number, which keeps subnormals."""
    if exact == 0 or (isinstance(exact, float) and not math.isfinite(exact)):
        return float(exact)
    digits, least, greatest = FORMATS[format]
    size = abs(Fraction(exact))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, least) - digits + 1)
    size = round(size / unit) * unit
    return (math.inf if size >= 2 ** (greatest + 1) else float(size)) * (-1 if exact < 0 else 1)


def stored(number, scalar, flush=False):
    """The pattern that memory holds for an exact result."""
    if not scalar.is_float:
        return int(number) % 2**scalar.bits
    real, whole, nan = PACKING[scalar]
    number = nearest(number, scalar)
    if flush and scalar is F32 and abs(number) < 2.0**-126:
        number = math.copysign(0, number)
    return nan if math.isnan(number) else struct.unpack(whole, struct.pack(real, number))[0]


def loaded(pattern, scalar):
    if not scalar.is_float:
        return pattern - (pattern >> scalar.bits - 1 << scalar.bits) * scalar.is_signed
    real, whole, _ = PACKING[scalar]
    return struct.unpack(real, struct.pack(whole, pattern))[0]


def edges(scalar):
    """Sorted patterns: limits, ties of every rounding, and both sides of each."""
    if scalar is BOOL:
        return [0, 1]
    if scalar.is_float:
        digits, least, greatest = FORMATS[scalar]
        ulp = Fraction(2) ** (1 - digits)
        sizes = [
            *(
                0.0,
                0.1,
                0.5 - ulp / 4,
                0.5,
                1 - ulp / 2,
                1,
                1 + ulp,
                1 + 2**-12,
                1 + 2**-11,
                2.5,
                3,
            ),
            *(ulp / 2, 1 / ulp - Fraction(1, 2), 1 / ulp + 1, 2**31, 2**32, 2**63, 2**64),
            *(2.0**least, 2.0**least * 1.5, 2.0**-126 - 2.0**-150, 2.0**-130, 2**128 - 2**103),
            *(2.0**-149, 2.0**-149 * 3, 2.0**-150, 2.0**-150 * 3, 2.0**-126 - 2.0**-149, 2.0**-70),
            *((2 - ulp) * 2**greatest, math.inf, math.nan),
        ]
    else:
        sizes = [0, 1, 2, 7, 31, 32, 33, 63, 64, 0xFFFF, 2**24 + 1, 2**24 + 3, 0x9E3779B97F4A7C15]
        sizes += [2**31 - 1, 2**31, 2**32, 2**53 + 1, 2**63 - 1, 2**63]
        # Just past a tie of f32, by less than f64 can hold.
        sizes += [2**62 + 2**38 + 1, 2**63 + 2**39 + 1]
    return sorted({stored(sign * size, scalar) for size in sizes for sign in (1, -1)})


def clamp(x, scalar):
    return max(scalar.lowest, min(x, scalar.highest))


def on_integers(name):
    """The scalar evaluator's definition, so that an integer operator has one in the tests."""
    return lambda scalar, *numbers: scalar_numbers.apply(
        name, *((scalar.name, x) for x in numbers)
    )[1]


def exactly(function):
    """In fractions. Python's floats supply infinities, NaN and the sign of a zero."""

    def meaning(_, *operands):
        exact = all(map(math.isfinite, operands)) and function(*map(Fraction, operands))
        return exact or function(*operands)

    return meaning


def fma(scalar, a, b, c):
    if math.isinf(c) and math.isfinite(a) and math.isfinite(b):
        return c
    return exactly(lambda a, b, c: a * b + c)(scalar, a, b, c)


def divide(scalar, a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return exactly(operator.truediv)(scalar, a, b)


def root(scalar, x):
    """A root is never near enough to a tie of f32 for the first rounding to matter."""
    return math.nan if x < 0 else nearest(math.sqrt(x), scalar)


def extreme(choose):
    def meaning(_, *operands):
        numbers = [x for x in operands if not math.isnan(x)]
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)), default=math.nan)

    return meaning


def whole(function):
    return lambda _, x: math.copysign(function(x), x) if math.isfinite(x) else x


def cast(target):
    def meaning(scalar, x):
        if target is BOOL:
            return x != 0
        if scalar.is_float and target.is_integer:
            return 0 if math.isnan(x) else clamp(x, target)
        return x

    return meaning


def plain(function):
    return lambda _, *operands: function(*operands)


def to_f16(x):
    if math.isnan(x):
        return 0x7E00
    return struct.unpack("H", struct.pack("e", nearest(x, "f16")))[0]


MEANINGS = {
    **{name: exactly(getattr(operator, name)) for name in ("add", "sub", "mul")},
    **{
        name: plain(getattr(operator, name))
        for name in ("neg", "abs", "eq", "ne", "lt", "le", "gt", "ge")
    },
    **{f"to_{target.name}": cast(target) for target in SCALARS},
    "div": lambda s, a, b: (divide if s.is_float else on_integers("div"))(s, a, b),
    "min": extreme(min),
    "max": extreme(max),
    "select": plain(lambda condition, a, b: a if condition else b),
    "fma": fma,
    "sqrt": root,
    "reciprocal": lambda s, x: divide(s, 1.0, x),
    "inverse_sqrt": lambda s, x: divide(s, 1.0, root(s, x)),
    "floor": whole(math.floor),
    "ceil": whole(math.ceil),
    "trunc": whole(math.trunc),
    "round": whole(lambda x: int(abs(Fraction(x)) + Fraction(1, 2))),
    "sign": plain(lambda x: x if math.isnan(x) else (x > 0) - (x < 0)),
    "is_nan": plain(math.isnan),
    "is_inf": plain(math.isinf),
    "is_finite": plain(math.isfinite),
    "bits": lambda s, x: stored(x, s),
    "from_bits": lambda s, x: loaded(x, F32 if s is U32 else F64),
    "from_f16": plain(lambda x: struct.unpack("e", struct.pack("H", x % 2**16))[0]),
    "to_f16": plain(to_f16),
    "from_bf16": plain(lambda x: loaded(x % 2**16 << 16, F32)),
    "to_bf16": plain(lambda x: stored(nearest(x, "bf16"), F32) >> 16),
}
EDGES = {scalar: edges(scalar) for scalar in SCALARS}


def array(patterns, scalar):
    return np.array(patterns, f"u{scalar.dtype.itemsize}").view(scalar.dtype)


def in_memory(result):
    """A result's patterns. Only its NaNs may need mending."""
    words = numerics.bits(result) if result.dtype.kind == "f" else result
    return words.view(f"u{result.itemsize}").tolist()


def check(name, scalar, rows, flush=False):
    row = OPERATORS[name]
    types, result = row.operand_types(scalar), row.result(scalar)
    meaning = MEANINGS.get(name) or on_integers(name)
    seen = [[t.canonical(x, flush=flush) for t, x in zip(types, r, strict=True)] for r in rows]
    expected = [stored(meaning(scalar, *map(loaded, r, types)), result, flush) for r in seen]
    term = FlushedTerm if flush else ArrayTerm
    operands = list(map(array, zip(*rows, strict=True), types))
    for operand in operands:
        operand.flags.writeable = False
    with np.errstate(all="ignore"):
        outcomes = [row.evaluate(*operands, flush=flush)]
        if row.compute and row.expand:
            outcomes.append(row.expand(*map(term, operands)).array)
        if row.commutative:
            outcomes.append(row.evaluate(*reversed(operands), flush=flush))
    for outcome in outcomes:
        assert outcome.dtype == result.dtype
        triples = zip(rows, in_memory(outcome), expected, strict=True)
        assert not [[*map(hex, (*r, got, want))] for r, got, want in triples if got != want][:5]
    step = len(rows) // 8 + 1
    assert [row.fold(scalar, r, flush=flush) for r in rows[::step]] == expected[::step]


ROWS = [
    pytest.param(name, scalar, flush, id=f"{name}-{scalar}{'-flushed' * flush}")
    for name, row in OPERATORS.items()
    for scalar in row.types
    for flush in (False, True)
    if name not in ROUTINES and (not flush or F32 in (scalar, row.result(scalar)))
]


@pytest.mark.parametrize(("name", "scalar", "flush"), ROWS)
def test_operator_has_its_exact_meaning_on_edge_values(name, scalar, flush):
    types = OPERATORS[name].operand_types(scalar)
    rows = list(itertools.product(*(EDGES[type] for type in types)))
    check(name, scalar, rows[::23] if len(types) == 3 and len(rows) > 100 else rows, flush)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operand_of_length_one_broadcasts(name):
    row = OPERATORS[name]
    for scalar, short in itertools.product(row.types, range(row.arity)):
        operands = [array((EDGES[type] * 4)[:7], type) for type in row.operand_types(scalar)]
        operands[short] = operands[short][-1:]
        with np.errstate(all="ignore"):
            spread = row.evaluate(*np.broadcast_arrays(*operands))
            assert in_memory(row.evaluate(*operands)) == in_memory(spread)


@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_halves_convert_at_every_exponent_and_round_ties_to_even(half):
    fraction_bits = FORMATS[half][0] - 1
    fractions = (0, 1, 2, 2**fraction_bits - 1)
    halves = [top + f for top in range(0, 2**16, 2**fraction_bits) for f in fractions]
    check(f"from_{half}", U32, [(0xABCD0000 | pattern,) for pattern in halves])
    ties = [odd << bit for bit in range(12, 23) for odd in (1, 3, 2047)]
    exponents = (1, *range(100, 115), 127, 142, 143, 254)
    words = itertools.product(exponents, ties, (-1, 0, 1))
    check(f"to_{half}", F32, [((e << 23) + (tie + d) % 2**23,) for e, tie, d in words])


def fold(name, scalar, *numbers, **mode):
    return OPERATORS[name].fold(scalar, [scalar.encode(number) for number in numbers], **mode)


def test_fma_rounds_once_and_a_product_and_sum_twice():
    a, c = 1 + 2**-12, -(1 + 2**-11)
    assert fold("fma", F32, a, a, c) == F32.encode(2**-24)
    assert fold("add", F32, F32.decode(fold("mul", F32, a, a)), c) == 0
    # The product is a tie of f32, and the addend too small for f64 to keep.
    assert fold("fma", F32, a, a, 2**-100) == F32.encode(1 + 2**-11 + 2**-23)


def test_nan_is_unequal_and_ignored_by_min_and_negative_zero_is_least():
    assert fold("ne", F32, math.nan, math.nan) == 1
    assert fold("min", F32, math.nan, 1) == fold("min", F32, 1, math.nan) == F32.encode(1)
    assert fold("min", F32, 0.0, -0.0) == fold("min", F32, -0.0, 0.0) == 0x80000000


def test_a_float_out_of_range_saturates_to_an_integer():
    assert fold("to_i32", F32, 3e9) == 0x7FFFFFFF
    assert fold("to_u32", F32, 1e20) == 0xFFFFFFFF
    assert fold("to_i32", F32, math.nan) == 0


def test_folding_flushes_subnormals_only_if_asked_and_gives_one_nan():
    assert fold("mul", F32, -(2.0**-140), 2.0**100) == F32.encode(-(2.0**-40))
    assert fold("mul", F32, -(2.0**-140), 2.0**100, flush=True) == 0x80000000
    assert fold("mul", F32, math.inf, 0) == OPERATORS["neg"].fold(F32, [0x7F800001]) == 0x7FC00000


@pytest.mark.parametrize("scalar", [U64, I64])
def test_a_wide_integer_rounds_once_to_f32(scalar):
    assert fold("to_f32", scalar, 2**62 + 2**38 + 1) == F32.encode(2**62 + 2**39)


@pytest.mark.parametrize(
    ("name", "operands"),
    [("add", [U32, I32]), ("add", [U32]), ("add", []), ("rem", [F32, F32]), ("select", [U32] * 3)],
)
def test_wrong_operands_are_refused_by_name(name, operands):
    with pytest.raises(TypeError, match=f"`{name}` takes"):
        OPERATORS[name].result_of(operands)


def test_a_term_has_no_truth_value():
    with pytest.raises(TypeError, match="no truth value"):
        bool(ArrayTerm(U32.array(1)) == 1)
