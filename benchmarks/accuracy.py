"""Print each inexact operator's worst error, in ULP, against wider arithmetic.

A third of the inputs are drawn evenly from all bit patterns. A third lie between 2^−14 and 1024 in
magnitude, and a third between ¼ and 4, where polynomials meet and the errors are greatest. A
correctly rounded operator scores 0.5. f32 is compared with f64, and f64 with NumPy's `longdouble`,
or with mpmath on fewer inputs where NumPy lacks the function.
"""

import argparse

import mpmath as mp
import numpy as np
from scipy import special
from table import print_head, print_row

from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.dialects.scalars import F32, F64

FORMULAS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: a * b + c,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "inverse_sqrt": lambda x: 1 / np.sqrt(x),
    "log_base": lambda x, base: np.log(x) / np.log(base),
    **{name: getattr(np, name) for name in ROUTINES if hasattr(np, name)},
}
# SciPy's function, which has only double precision, and mpmath's.
SPECIAL = {
    "erf": (special.erf, mp.erf),
    "erfc": (special.erfc, lambda x: mp.erfc(max(min(x, 30), -30))),
    "gamma": (special.gamma, mp.gamma),
    "lgamma": (special.gammaln, lambda x: mp.log(abs(mp.gamma(x))) if x < 0 else mp.loggamma(x)),
}
BATCH = 1 << 14
# mpmath takes this many times as long.
SLOWNESS = 256


def sample(random, scalar, count):
    word = scalar.unsigned.dtype
    ranges = [(0, scalar.encode(np.inf))]
    ranges += [map(scalar.encode, ends) for ends in ((2.0**-14, 1024), (1 / 4, 4))]
    choices = [random.integers(low, high, count, word) for low, high in ranges]
    sizes = np.choose(random.integers(0, 3, count), choices).view(scalar.dtype)
    return np.where(random.random(count) < 0.5, sizes, -sizes)


def operands_of(name, random, scalar, count):
    operands = [sample(random, scalar, count) for _ in range(OPERATORS[name].arity)]
    if name == "pow":
        # Every other exponent puts the result anywhere in the type's range.
        reach = random.uniform(-1.2, 1.01, count) * np.finfo(scalar.dtype).maxexp
        operands[1][::2] = (reach / np.log2(np.abs(operands[0])))[::2]
    return operands


def exactly(name, scalar, operands):
    """The results in a wider type."""
    if name not in SPECIAL:
        return FORMULAS[name](
            *(x.astype(float if scalar is F32 else np.longdouble) for x in operands)
        )
    (quick, slow), x = SPECIAL[name], operands[0].astype(float)
    if scalar is F32:
        return quick(x)
    exact = quick(x).astype(np.longdouble)
    has_value = (x > 0) | (x != np.floor(x)) if "gamma" in name else np.isfinite(x)
    with mp.workprec(96):
        for k in np.flatnonzero(has_value & ((abs(x) < 200) | (name != "gamma"))):
            exact[k] = np.longdouble(mp.nstr(slow(mp.mpf(x[k])), 24))
    return exact


def errors(name, scalar, operands):
    """Each result's distance from the exact one, in units of the exact one's last place.

    Where the exact result rounds to an infinity or is NaN, only the same will do. The last place
    of `lgamma` of a negative number counts as no finer than that of 1.
    """
    info = np.finfo(scalar.dtype)
    result, exact = OPERATORS[name].evaluate(*operands), exactly(name, scalar, operands)
    floor = np.where(operands[0] < 0, 1, 0) if name == "lgamma" else 0
    size = np.maximum(np.maximum(np.abs(exact), floor), info.smallest_normal)
    distance = np.ldexp(np.abs(result - exact), info.nmant + 1 - np.frexp(size)[1])
    rounded = exact.astype(scalar.dtype)
    same = (result == rounded) | np.isnan(result) & np.isnan(exact)
    return np.where(np.isfinite(rounded) & np.isfinite(result), distance, np.where(same, 0, np.inf))


def worst(name, scalar, samples, seed):
    """The greatest error in the sample, and the operands that give it."""
    random = np.random.default_rng(seed)
    if name in SPECIAL and scalar is F64:
        samples = -(-samples // SLOWNESS)
    found = []
    for start in range(0, samples, BATCH):
        with np.errstate(all="ignore"):
            operands = operands_of(name, random, scalar, min(BATCH, samples - start))
            error = errors(name, scalar, operands)
        found.append((error.max(), [operand[error.argmax()] for operand in operands]))
    return max(found)


def main():
    names = [name for name in OPERATORS if name in FORMULAS or name in SPECIAL]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1 << 22, help="inputs for each operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="OPERATOR")
    arguments = parser.parse_args()
    if arguments.samples < 1 or arguments.seed < 0:
        parser.error("--samples must be positive, and --seed must not be negative")
    if np.finfo(np.longdouble).nmant < 63:
        parser.error("this platform's `longdouble` is too narrow to judge f64")
    rows = []
    for name in arguments.only:
        rows.append(cells := [f"`{name}`"])
        for scalar in (F32, F64):
            if scalar not in OPERATORS[name].types:
                cells.append("")
                continue
            error, operands = worst(name, scalar, arguments.samples, arguments.seed)
            cells.append(f"{error:.3f}")
            print(f"{name} of {scalar}: {error:.3f} at {', '.join(map(str, operands))}", flush=True)
    print_head(*["Operator", "f32>", "f64>"] * 3)
    height = -(-len(rows) // 3)
    for k in range(height):
        print_row(*(cell for cells in rows[k::height] for cell in cells))


if __name__ == "__main__":
    main()
