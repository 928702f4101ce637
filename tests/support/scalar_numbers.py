"""The operators on plain Python numbers, written from their definitions and without NumPy.

A value is a pair of its type's name and a number. This shares no code with the compiler.
"""

import math
import operator
import struct
from contextlib import contextmanager
from fractions import Fraction

INTEGERS = {f"{sign}{bits}": (sign == "i", bits) for sign in "ui" for bits in (8, 16, 32, 64)}
FLOATS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
_flushing = [False]


@contextmanager
def flushing(flush=True):
    """Within this, an f32 subnormal becomes a zero."""
    _flushing.append(flush)
    try:
        yield
    finally:
        _flushing.pop()


def width(kind):
    return INTEGERS[kind][1] if kind in INTEGERS else 1 + sum(FLOATS.get(kind, (31,)))


def wrap(kind, number):
    signed, bits = INTEGERS[kind]
    number %= 1 << bits
    return number - (1 << bits) if signed and number >> bits - 1 else number


def clamp(kind, number):
    signed, bits = INTEGERS[kind]
    return max(-(signed << bits - 1), min(number, (1 << bits - signed) - 1))


def nearest(kind, exact):
    """Round to the nearest float of the type, ties to even."""
    if isinstance(exact, float) and (exact == 0 or not math.isfinite(exact)):
        return exact
    exponent_bits, fraction_bits = FLOATS[kind]
    magnitude, top = abs(Fraction(exact)), 1 << exponent_bits - 1
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    exponent -= magnitude < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, 2 - top) - fraction_bits)
    rounded = round(magnitude / step) * step
    result = math.inf if rounded >= 2**top else float(rounded)
    result = 0.0 if _flushing[-1] and kind == "f32" and result < 2.0**-126 else result
    return -result if exact < 0 else result


def from_bits(kind, bits):
    if kind == "bool":
        return bits != 0
    if kind in INTEGERS:
        return wrap(kind, bits)
    code, size = {"f16": ("e", 2), "f64": ("d", 8)}.get(kind, ("f", 4))
    data = (bits << 16 * (kind == "bf16")).to_bytes(size, "little")
    return nearest(kind, struct.unpack("<" + code, data)[0])


def to_bits(kind, number):
    if kind not in FLOATS:
        return int(number) % (1 << width(kind))
    code = {"f16": "e", "f64": "d"}.get(kind, "f")
    data = struct.pack("<" + code, math.nan if number != number else number)
    return int.from_bytes(data, "little") >> 16 * (kind == "bf16")


def widen(kind, number):
    """A sub-word integer computes as a word."""
    return (kind[0] + "32" if kind in INTEGERS and width(kind) < 32 else kind), number


def cast(value, target):
    source, number = value
    if source in ("f16", "bf16"):
        number = nearest("f32", number)
    if target == "bool":
        return target, number != 0
    if target in FLOATS:
        return target, nearest(target, nearest("f32", number) if width(target) < 32 else number)
    if source not in FLOATS:
        return widen(target, wrap(target, int(number)))
    whole = 0 if number != number else int(max(-1e30, min(number, 1e30)))
    return widen(target, clamp(target, whole))


def _quotient(a, b):
    return -1 if b == 0 else int(Fraction(a, b))


def _rotate(a, count, bits):
    a, count = a % (1 << bits), count % bits
    return a << count | a >> bits - count


def _digits(a, bits):
    return format(a % (1 << bits), f"0{bits}b")


_INTEGER = {
    "div": lambda n, a, b: _quotient(a, b),
    "rem": lambda n, a, b: a - b * _quotient(a, b) if b else 0,
    "min": lambda n, a, b: min(a, b),
    "max": lambda n, a, b: max(a, b),
    "mul_high": lambda n, a, b: a * b >> n,
    "not": lambda n, a: ~a,
    "shl": lambda n, a, b: a << b % n,
    "shr": lambda n, a, b: a >> b % n,
    "rotate_left": lambda n, a, b: _rotate(a, b, n),
    "rotate_right": lambda n, a, b: _rotate(a, -b, n),
    "popcount": lambda n, a: _digits(a, n).count("1"),
    "clz": lambda n, a: n - len(_digits(a, n).lstrip("0")),
    "ctz": lambda n, a: n - len(_digits(a, n).rstrip("0")),
    "reverse_bits": lambda n, a: int(_digits(a, n)[::-1], 2),
}
_FIELDS = {"4_low": (0, 15), "4_high": (4, 15), "8_low": (0, 255), "8_high": (24, 255)}


def _divide(a, b):
    if b == 0:
        return math.nan if a == 0 or a != a else math.copysign(math.inf, a) * math.copysign(1, b)
    return a / b


def _root(a):
    return math.sqrt(a) if a >= 0 else math.nan


def _whole(rounding):
    return lambda a: math.copysign(rounding(Fraction(a)), a) if math.isfinite(a) else a


def _extreme(choose):
    def pick(*both):
        numbers = [x for x in both if x == x] or both
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)))

    return pick


def _fma(a, b, c):
    finite = all(map(math.isfinite, (a, b, c)))
    return (finite and Fraction(a) * Fraction(b) + Fraction(c)) or a * b + c


# A double holds enough bits that rounding these to f32 afterwards is the same as rounding once.
_FLOAT = {
    "div": _divide,
    "min": _extreme(min),
    "max": _extreme(max),
    "fma": _fma,
    "sqrt": _root,
    "reciprocal": lambda a: _divide(1.0, a),
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "round": _whole(lambda a: math.floor(abs(a) + Fraction(1, 2))),
    "sign": lambda a: a if a != a else float((a > 0) - (a < 0)),
}
_TESTS = {
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "is_nan": math.isnan,
    "is_inf": math.isinf,
    "is_finite": math.isfinite,
    "logical_and": lambda a, b: bool(a and b),
    "logical_or": lambda a, b: bool(a or b),
    "logical_not": operator.not_,
}


def _python(name):
    return getattr(operator, f"__{name}__")


def _reinterpret(name, kind, a):
    """The operators that go between floats and their bits."""
    if name == "bits":
        return f"u{width(kind)}", to_bits(kind, a)
    if name == "from_bits":
        return f"f{width(kind)}", from_bits(f"f{width(kind)}", a)
    direction, half = name.split("_")
    if direction == "to":
        return "u32", to_bits(half, nearest(half, a))
    return cast((half, from_bits(half, a & 0xFFFF)), "f32")


def apply(name, *values):
    kind, numbers = values[0][0], [number for _, number in values]
    if name == "select":
        return values[1] if numbers[0] else values[2]
    if name in _TESTS:
        return "bool", _TESTS[name](*numbers)
    if name in ("bits", "from_bits") or name.endswith("f16"):
        return _reinterpret(name, kind, *numbers)
    if name.startswith("to_"):
        return cast(values[0], name[3:])
    if name == "inverse_sqrt":
        return apply("reciprocal", apply("sqrt", *values))
    if kind == "bool":
        return kind, not numbers[0] if name == "not" else _python(name)(*numbers)
    if kind in FLOATS:
        return kind, nearest(kind, (_FLOAT.get(name) or _python(name))(*numbers))
    if name == "abs_diff":
        return f"u{width(kind)}", abs(numbers[0] - numbers[1])
    if name.startswith("unpack"):
        offset, mask = _FIELDS[name.removeprefix("unpack")]
        return "u32", numbers[0] >> offset & mask
    if name.startswith("saturating_"):
        return kind, clamp(kind, _python(name.removeprefix("saturating_"))(*numbers))
    exact = _INTEGER[name](width(kind), *numbers) if name in _INTEGER else _python(name)(*numbers)
    return kind, wrap(kind, exact)
