"""Print each inexact f32 operator's worst error, in ULP, against f64 arithmetic.

Half of the inputs are drawn evenly from all bit patterns. The others lie between 1/8 and 128 in
magnitude, where polynomials meet and the errors are greatest. A correctly rounded operator
scores 0.5.
"""

import argparse

import numpy as np

from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.numerics import from_bits
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.dialects.scalars import F32

EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "fma": lambda a, b, c: a * b + c,
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "inverse_sqrt": lambda x: 1 / np.sqrt(x),
    **{name: getattr(np, name) for name in ROUTINES},
}
BATCH = 1 << 15


def sample(random, count):
    anywhere = random.integers(0, 1 << 32, count, np.uint32)
    moderate = random.integers(F32.encode(1 / 8), F32.encode(128), count, np.uint32)
    return from_bits(np.where(random.random(count) < 0.5, anywhere, moderate | anywhere << 31))


def errors(name, *operands):
    """Each result's distance from the exact one, in units of the exact one's last place.

    Where the exact result rounds to a zero, a subnormal, an infinity or NaN, only the same zero,
    infinity or NaN will do, and anything else is infinitely wrong.
    """
    with np.errstate(all="ignore"):
        result = OPERATORS[name].evaluate(*operands)
        exact = EXACT[name](*(operand.astype(np.float64) for operand in operands))
        rounded = from_bits(exact.astype(np.float32).view(np.uint32))
        distance = np.ldexp(np.abs(result - exact), 24 - np.frexp(exact)[1])
    same = (result.view(np.uint32) == rounded.view(np.uint32)) | np.isnan(result) & np.isnan(exact)
    ordinary = np.isfinite(rounded) & (rounded != 0) & np.isfinite(result)
    return np.where(ordinary, distance, np.where(same, 0, np.inf))


def worst(name, samples, seed):
    """The greatest error in the sample, and the operands that give it."""
    random = np.random.default_rng(seed)
    found = []
    for start in range(0, samples, BATCH):
        count = min(BATCH, samples - start)
        operands = [sample(random, count) for _ in range(OPERATORS[name].arity)]
        error = errors(name, *operands)
        found.append((error.max(), [operand[error.argmax()] for operand in operands]))
    return max(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1 << 22, help="inputs for each operator")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if arguments.samples < 1 or arguments.seed < 0:
        parser.error("--samples must be positive, and --seed must not be negative")
    print("| Operator | Worst error (ULP) | At |\n|---|---|---|")
    for name in EXACT:
        error, operands = worst(name, arguments.samples, arguments.seed)
        print(f"| `{name}` | {error:.3f} | {', '.join(map(str, operands))} |", flush=True)


if __name__ == "__main__":
    main()
