"""What exact floats cost on a GPU: a kernel's time, divided by its time under `fast_math`.

The kernel repeats `x = f(x) + c` on each element of an array. With one iteration memory can
hide the arithmetic, and with many the arithmetic is all that shows.
"""

import argparse
import statistics

import numpy as np
from table import print_head, print_row

import vyre

MANY = 64


def mul(x):
    return x * 0.3


def fma(x):
    return vyre.fma(x, 0.3, 0.7)


def div(x):
    return 0.3 / x


def exp(x):
    return vyre.exp(-x)


FUNCTIONS = {f.__name__: f for f in (mul, fma, div, exp)} | {
    name: getattr(vyre, name) for name in ("sqrt", "log", "sin", "tanh")
}


def repeating(f, count):
    @vyre.kernel(workgroup=256)
    def repeat(given: vyre.Buffer[vyre.f32], out: vyre.Buffer[vyre.f32], c: vyre.f32):
        i = vyre.global_id()
        if i < len(out):
            x = given[i]
            for _ in range(count):
                x = f(x) + c
            out[i] = x

    return repeat


def measure(kernel, given, out):
    """The median device time of a launch, and the end of its result."""

    def launches():
        for _ in range(4):
            kernel.launch(given, out, 1.5, threads=len(out))

    launches()
    return statistics.median(kernel.device.seconds(launches) for _ in range(5)), out.read(-1024)


def cost(source, backend, given, out):
    (exact, result), (fast, approximation) = (
        measure(source.compile(backend, fast_math=is_fast), given, out) for is_fast in (False, True)
    )
    np.testing.assert_allclose(approximation, result, rtol=1e-3)
    return exact / fast


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", default=["cuda", "wgsl", "spirv"])
    parser.add_argument("--elements", type=int, default=1 << 26)
    args = parser.parse_args()
    host = np.resize(1 + np.random.default_rng(0).random(1 << 20, np.float32), args.elements)
    print_head("Backend", "Times applied>", *(f"`{name}`>" for name in FUNCTIONS))
    for backend in args.backends:
        given, out = (vyre.DeviceArray.of(host, backend) for _ in range(2))
        for count in (1, MANY):
            costs = (cost(repeating(f, count), backend, given, out) for f in FUNCTIONS.values())
            print_row(backend, count, *(f"{c:.1f}" for c in costs))


if __name__ == "__main__":
    main()
