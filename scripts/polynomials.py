"""Fit the polynomials of the transcendental routines, and print `transcendental/coefficients.py`.

Each fit is by weighted least squares on Chebyshev nodes, which is close to minimax. Coefficients
are rounded one at a time, lowest first, and the rest are fitted again. The degree is the least
that meets the tolerance.
"""

import argparse
import itertools
import textwrap
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp
import numpy as np

mp.mp.dps = 100
NODES = 96
PRECISION = {"F32": 24, "F64": 53}
BOTH = tuple(PRECISION)


class Fit(NamedTuple):
    """A polynomial p, such that |p − function| · weight ≤ 2^−(precision + guard) in the interval.

    The first `wide` coefficients are double words. `high` may differ from type to type.
    """

    name: str
    comment: str
    function: Callable
    low: float
    high: float | dict
    weight: Callable
    guard: float | dict
    wide: int = 0
    types: tuple = BOTH


def odd(function):
    """(f(r) − r) / r³, as a function of r²."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(u):
    x = 1 / (mp.mpf(3) / 16 - u) - 3
    return (x + 3) * mp.exp(x * x) * mp.erfc(x)


def stirling_remainder(u):
    z = 1 / (u + 0.3125) - 0.5
    return mp.loggamma(z) - (z - 0.5) * mp.log(z) + z


# fmt: off
FITS = (
    Fit("EXP", "(e^r − 1 − r) / r², for |r| ≤ ½ ln 2.",
        lambda r: (mp.expm1(r) - r) / r**2, -0.347, 0.347, abs, 2.5),
    Fit("ATANH", "(atanh s − s) / s³ in s², for |s| ≤ 3 − √8.",
        odd(mp.atanh), 0, 0.02944, lambda z: z, 4),
    Fit("WIDE_ATANH", "The same, for a logarithm that a large factor will multiply.",
        odd(mp.atanh), 0, 0.02944, lambda z: z, {"F32": 10, "F64": 12}, wide=1),
    Fit("INVERSE_CBRT", "m^−⅓ for 1 ≤ m ≤ 8, to 8 bits.",
        lambda m: 1 / mp.cbrt(m), 1, 8, mp.cbrt, {"F32": -16, "F64": -45}),
    Fit("SIN", "(sin r − r) / r³ in r², for |r| ≤ π/4.",
        odd(mp.sin), 0, 0.617, lambda z: z, 3, types=("F64",)),
    Fit("COS", "(cos r − 1 + r²/2) / r⁴ in r², for |r| ≤ π/4.",
        lambda z: (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2, 0, 0.617, lambda z: z * z, 3,
        types=("F64",)),
    Fit("ASIN", "(asin r − r) / r³ in r², for |r| ≤ ½.",
        odd(mp.asin), 0, 0.25, lambda z: z, 2.5, types=("F64",)),
    Fit("ATAN", "(atan r − r) / r³ in r², for |r| ≤ tan π/8.",
        odd(mp.atan), 0, 0.1716, lambda z: z, 2),
    Fit("ERF", "erf x / x − 1 in x², for |x| ≤ 1.",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, lambda z: 1, 2),
    Fit("LOG_ERFC", "ln erfc(1 + w), from 0 to where erf rounds to 1.",
        lambda w: mp.log(mp.erfc(1 + w)), 0, {"F32": 3, "F64": 5},
        lambda w: mp.erfc(1 + w) + 1e-13, 2),
    Fit("SCALED_ERFC", "(x + 3) e^x² erfc x in 3/16 − 1 / (x + 3), from ½ to where erfc is 0.",
        scaled_erfc, -0.0983, {"F32": 0.112, "F64": 0.155},
        lambda u: 1 / scaled_erfc(u), 2, wide=3),
    Fit("STIRLING", "ln Γ(z) − (z − ½) ln z + z in 1 / (z + ½) − 5/16, for z ≥ 1.",
        stirling_remainder, -0.3125, 0.3542, lambda u: 1, 4, wide=2),
    Fit("SINC", "sin πr / πr in r², for |r| ≤ ½.",
        lambda z: mp.sincpi(mp.sqrt(z)), 0, 0.25, lambda z: 1, 4, wide=2),
    Fit("LGAMMA", "ln Γ(2 + w) / w, for −½ ≤ w ≤ 1.",
        lambda w: mp.loggamma(2 + w) / w, -0.5, 1, lambda w: 2, 2, wide=2),
)
# fmt: on


def rounded(number, precision):
    with mp.workprec(precision):
        return +number


def fit_degree(row, precision, nodes, values, weights, count):
    """The coefficients, each as the floats that it is the sum of, and the greatest error."""
    columns = [[w * x**k for x, w in zip(nodes, weights, strict=True)] for k in range(count)]
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    rest, found = [v * w for v, w in zip(values, weights, strict=True)], []
    for k in range(count):
        best = mp.lu_solve(gram[k:, k:], [mp.fdot(column, rest) for column in columns[k:]])[0]
        head = rounded(best, precision)
        found.append((head, rounded(best - head, precision)) if k < row.wide else (head,))
        rest = [r - sum(found[-1]) * c for r, c in zip(rest, columns[k], strict=True)]
    return found, max(map(abs, rest))


def fit(row, kind):
    high, guard = (v[kind] if isinstance(v, dict) else v for v in (row.high, row.guard))
    turns = ((k + mp.mpf(0.5)) / NODES for k in range(NODES))
    nodes = [row.low + (high - row.low) * (1 + mp.cospi(turn)) / 2 for turn in turns]
    samples = [*map(row.function, nodes)], [*map(row.weight, nodes)]
    for count in range(row.wide + 1, NODES // 2):
        found, error = fit_degree(row, PRECISION[kind], nodes, *samples, count)
        if error < 2 ** -(PRECISION[kind] + guard):
            return found
    raise ValueError(f"no polynomial meets the tolerance of {row.name} in {kind}")


def spelled(parts, kind):
    words = [str(np.float32(part)) if kind == "F32" else repr(float(part)) for part in parts]
    return words[0] if len(words) == 1 else f"({',~'.join(words)})"


def table(row):
    yield f"# {row.comment}"
    yield f"{row.name}: Polynomials = {{"
    for kind in row.types:
        text = f"{kind}: ({', '.join(spelled(parts, kind) for parts in fit(row, kind))}),"
        for line in textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 10):
            yield line.replace("~", " ")
    yield "}"


def constants():
    for name, value in (("PI", mp.pi), ("LN2", mp.ln2), ("LN10", mp.ln10)):
        yield f'{name} = Fraction("{mp.nstr(+value, 40)}")'
    with mp.workprec(1300):
        digits = f"{int(mp.ldexp(2 / mp.pi, 1216)):X}"
    yield "# The first 1216 bits of 2/π."
    yield "TWO_OVER_PI = int("
    yield "\n".join(f'    "{line}"' for line in textwrap.wrap(digits, 76)) + ", 16)"


HEADER = '''\
"""Constants and polynomials, as `scripts/polynomials.py` prints them."""

from fractions import Fraction

from vyre.dialects.operators.transcendental.polynomials import Polynomials
from vyre.dialects.scalars import F32, F64

# fmt: off'''


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    for line in itertools.chain([HEADER], constants(), *map(table, FITS), ["# fmt: on"]):
        print(line, flush=True)


if __name__ == "__main__":
    main()
