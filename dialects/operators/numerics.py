"""What the basic operators mean, on NumPy arrays of any length.

Floats are IEEE 754's, subnormals included. Which NaN a value holds cannot be observed: `bits` and
stores give the canonical one. Callers silence NumPy's floating-point warnings.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vyre.dialects.scalars import Array, Scalar

CANONICAL_NAN = {32: 0x7FC00000, 64: 0x7FF8000000000000}
# NumPy takes arrays without dimensions faster than it takes scalars.
SMALLEST_NORMAL = np.array(2.0**-126, np.float32)
_FRACTION = np.array(0x007FFFFF, np.uint32)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.itemsize}")


def flush(x: Array) -> Array:
    """f32 subnormals become zeros of the same sign. The result may be `x` itself."""
    if x.dtype != np.float32:
        return x
    small = np.abs(x) < SMALLEST_NORMAL
    if not np.count_nonzero(small):
        return x
    flushed: Array = (x.view(np.uint32) & ~(small * _FRACTION)).view(np.float32)
    return flushed


def bits(x: Array) -> Array:
    """The pattern that a float has in memory."""
    pattern = _unsigned(x)
    return np.where(x != x, pattern.dtype.type(CANONICAL_NAN[8 * x.itemsize]), pattern)


def from_bits(x: Array) -> Array:
    return x.view(f"f{x.itemsize}")


def canonical(x: Array) -> Array:
    return bits(x).view(x.dtype)


def rem(a: Array, b: Array) -> Array:
    zero: Array = np.zeros(1, a.dtype)
    return np.where((b == 0) | (b == ~zero) & (a.dtype.kind == "i"), zero, np.fmod(a, b))


def div(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        ratio: Array = a / b
        return ratio
    quotient = a // b if a.dtype.kind == "u" else (a - rem(a, b)) // b
    return np.where(b == 0, ~np.zeros(1, a.dtype), quotient)


def shl(a: Array, count: Array) -> Array:
    shifted: Array = a << (count & 8 * a.itemsize - 1)
    return shifted


def shr(a: Array, count: Array) -> Array:
    shifted: Array = a >> (count & 8 * a.itemsize - 1)
    return shifted


def minimum(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        least: Array = np.minimum(a, b)
        return least
    return np.where((a < b) | (b != b) | (a == b) & np.signbit(a), a, b)


def maximum(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f":
        greatest: Array = np.maximum(a, b)
        return greatest
    return np.where((a > b) | (b != b) | (a == b) & np.signbit(b), a, b)


def popcount(x: Array) -> Array:
    count: Array = np.bitwise_count(_unsigned(x)).astype(x.dtype)
    return count


def clz(x: Array) -> Array:
    smeared = _unsigned(x)
    for step in (1, 2, 4, 8, 16, 32):
        smeared = smeared | smeared >> step
    return popcount(~smeared).view(x.dtype)


def fma(a: Array, b: Array, c: Array) -> Array:
    """The f64 product is exact. Rounding the f64 sum to odd makes the second rounding harmless."""
    product, addend = a.astype(np.float64) * b, c.astype(np.float64)
    total = product + addend
    virtual = total - product
    error = (product - (total - virtual)) + (addend - virtual)
    move = (error != 0) & np.isfinite(total) & (_unsigned(total) & 1 == 0)
    odd = np.where(move, np.nextafter(total, np.copysign(np.inf, error)), total)
    return odd.astype(np.float32)


def cast(target: Scalar) -> Callable[[Array], Array]:
    """Integers wrap; floats round to nearest, and go to integers toward zero, saturating."""

    def convert(x: Array) -> Array:
        if x.dtype.kind != "f" or not target.is_integer:
            return x.astype(target.dtype)
        low, high = x <= float(target.lowest), x >= float(target.highest + 1)
        inside = np.where(low | high | (x != x), 0, x).astype(target.dtype)
        limits = np.array([target.lowest, target.highest], target.dtype)
        return np.where(low, limits[0], np.where(high, limits[1], inside))

    return convert
