"""Generated kernels agree with the same text run by Python, on wrapping or on plain integers."""

import operator
import os
import random
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import vyre
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.optimize.specialize import size_class

from support import BACKENDS
from support.sources import run_cell

LANES = 8
VARIABLES = "abcd"
SEEDS = int(os.environ.get("VYRE_PYTHON_SEEDS", "8"))


def wrapping(dtype):
    """A subclass of `int` whose operators wrap."""
    limits = np.iinfo(dtype)

    class Wrapping(int):
        def __new__(cls, number):
            return super().__new__(cls, (int(number) - limits.min) % 2**limits.bits + limits.min)

    def define(name, function):
        setattr(Wrapping, f"__{name}__", lambda *xs: Wrapping(function(*map(int, xs))))
        setattr(Wrapping, f"__r{name}__", lambda x, y: Wrapping(function(int(y), int(x))))

    for name in "add sub mul floordiv mod and or xor lshift rshift neg invert abs".split():  # noqa: SIM905
        define(name, getattr(operator, f"__{name}__"))
    return Wrapping


class Writer:
    """Writes a kernel whose values all have the type `T`, and whose loops all end."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.loops = 0
        self.in_helper = True

    def value(self, depth=2):
        if depth == 0:
            return self.pick([*VARIABLES, "data[a & 7]", "data[-2]", "pair[0]", "pair[c & 1]"])
        x, y, z = (self.value(self.random.randrange(depth)) for _ in range(3))
        forms = [
            f"({x} {self.pick('+-*&|^')} {self.pick([y, y, 3, 1000003])})",
            f"({x} {self.pick(['//', '%'])} {self.pick([f'({y} | 1)', 7, 8])})",
            f"({x} {self.pick(['<<', '>>'])} {self.pick([f'({y} & 63)', 3])})",
            f"({x} {self.pick(['and', 'or'])} {y})",
            f"({x} if {self.condition(depth - 1)} else {y})",
            f"{self.pick(['min', 'max'])}({x}, {y}, {z})",
            f"{self.pick(['-', '~', 'abs'])}({x})",
        ]
        return self.pick(
            forms + [f"helper(data, {x}, {y})[1]"] * (not self.in_helper and depth > 1)
        )

    def condition(self, depth=1):
        x, y, z = (self.value(0) for _ in range(3))
        forms = [
            f"{x} & {self.pick([1, 2, 6])}",
            f"{x} < {y}",
            f"{x} <= {y} != {z}",
            f"{x} % 3 == 1",
        ]
        if depth:
            first, second = self.condition(depth - 1), self.condition(depth - 1)
            forms += [f"({first} and {second})", f"({first} or {second})", f"(not {first})"]
        return self.pick(forms)

    def block(self, depth, in_loop=False):
        count = self.random.randint(1, 2) + (depth == 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        kinds = ["assign", "jump" if in_loop else "assign"] + ["branch", "loop"] * depth
        return getattr(self, self.pick(kinds))(depth, in_loop)

    def assign(self, depth, in_loop):
        x, y = self.random.sample([*VARIABLES, "pair[d & 1]", "pair[1]"], 2)
        forms = [
            f"{x} = {self.value()}",
            f"{x} {self.pick('+-*^')}= {self.value()}",
            f"{x}, {y} = {y}, {x} + {self.value(1)}",
        ]
        return [self.pick(forms + [f"out[i * 8 + 7] += {self.value(1)}"] * (not self.in_helper))]

    def jump(self, depth, in_loop):
        leave = "return b, c" if self.in_helper else "return"
        jump = self.pick(["break", "continue"] * 3 + [leave])
        return [f"if {self.condition()}:", f"    {self.assign(0, False)[0]}", f"    {jump}"]

    def branch(self, depth, in_loop):
        lines = [f"if {self.condition()}:", *self.block(depth - 1, in_loop)]
        for head in (f"elif {self.condition()}:", "else:"):
            if self.random.random() < 0.35:
                lines += [head, *self.block(depth - 1, in_loop)]
        return lines

    def loop(self, depth, in_loop):
        self.loops += 1
        k, x, y = f"k{self.loops}", self.value(0), self.value(0)
        numbers = self.pick(
            [
                "range(3)",
                "range(9, 2, -3)",
                f"range({x} & 3)",
                f"reversed(range({x} & 1, {y} & 3))",
                f"range({x} & 3, 9, ({y} & 3) + 2)",
                f"range({x} & 7, -1, -2)",
                "vyre.unroll(range(2))",
                None,
            ]
        )
        if numbers is None:
            head = [f"{k} = 0", f"while {k} < 3 and {self.condition()}:", f"    {k} += 1"]
        else:
            head = [f"for {k} in {numbers}:"]
        body = [f"    {self.pick(VARIABLES)} += {self.counter(k)}", *self.block(depth - 1, True)]
        if self.random.random() < 0.3:
            body += ["else:", *self.block(depth - 1, in_loop)]
        return [f"{k} = 5", *head, *body, f"{self.pick(VARIABLES)} ^= {self.counter(k)}"]

    def counter(self, name):
        return f"T({name})"

    def source(self):
        helper = self.block(1)
        self.in_helper = False
        return "\n".join(
            [
                "def helper(data, a, b):",
                "    c, d, pair = a + 1, b * 3, [b, a]",
                *helper,
                "    return a ^ c, b + d + pair[0]",
                "@vyre.kernel(workgroup=8)",
                "def generated(data: Buffer[T], out: Buffer[T]):",
                "    i = vyre.global_id()",
                "    a, b, c, d = [data[(i + k) % 8] for k in range(4)]",
                "    pair = [a + b, T(9)]",
                *self.block(3),
                "    for k, value in enumerate((a, b, c, d, *pair)):",
                "        out[i * 8 + k] = value",
            ]
        )


class ExactWriter(Writer):
    """Writes a kernel of untyped integers. Each assignment keeps them below 2^41 in magnitude."""

    def value(self, depth=2):
        if depth == 0:
            return self.pick([*VARIABLES, *VARIABLES, "pair[c & 1]", "len(data)", "i", "(i - 3)"])
        x, y = (self.value(self.random.randrange(depth)) for _ in range(2))
        forms = [
            f"({x} {self.pick('+-&|^')} {self.pick([y, y, 3, -1000003, 2**32, 2**31])})",
            f"({x} * {self.pick([-3, 77, f'({y} % 100)', f'({y} & 63)'])})",
            f"({x} {self.pick(['//', '%'])} {self.pick([f'({y} | 1)', 7, 8, -5, 2**32])})",
            f"({x} {self.pick(['<<', '>>'])} {self.pick([f'({y} & 7)', 3])})",
            f"({x} >> {self.pick([f'({y} & 63)', 33])})",
            f"({x} if {self.condition(depth - 1)} else {y})",
            f"{self.pick(['min', 'max'])}({x}, {y})",
            f"{self.pick(['-', '~', 'abs'])}({x})",
            f"int(data[{x} % 16 - 8])",
        ]
        return self.pick(forms)

    def counter(self, name):
        return name

    def assign(self, depth, in_loop):
        x = self.pick([*VARIABLES, "pair[d & 1]"])
        fold = self.pick(
            [f"% {2**40} - {2**39}", f"& {2**32 - 1}", "% 1000 - 500", f"% {-(2**31)}"]
        )
        return [self.pick([f"{x} = {self.value()} {fold}"] * 3 + [f"{x} -= 1", f"{x} += i"])]

    def source(self):
        self.in_helper = False
        return "\n".join(
            [
                "@vyre.kernel(workgroup=8)",
                "def generated(data: Buffer[i32], n: int, out: Buffer[T]):",
                "    i = vyre.global_id()",
                "    a, b, c, d, pair = i - 4, n * i, i << 31, 0, [len(data) - 9, 2]",
                *self.block(3),
                "    for k, value in enumerate((a, b, c, d, *pair)):",
                "        out[i * 8 + k] = value",
            ]
        )


def in_python(source, number, *arguments):
    host = SimpleNamespace(kernel=lambda workgroup: lambda function: function, unroll=tuple)
    on_host = run_cell(source, vyre=host, T=number)["generated"]
    for lane in range(LANES):
        host.global_id = lane.__index__
        on_host(*arguments)


@cache
def case(seed):
    """A kernel, its input, and what Python makes of them."""
    dtype = (np.int32, np.uint32)[seed % 2]
    source, number = Writer(seed).source(), wrapping(dtype)
    random = np.random.default_rng(seed)
    data = (random.integers(-(2**31), 2**31, LANES) >> random.integers(0, 30, LANES)).astype(dtype)
    out = [number(0)] * (8 * LANES)
    in_python(source, number, [number(x) for x in data], out)
    return run_cell(source, T=dtype)["generated"], source, data, out


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_generated_kernel_computes_what_python_does(seed, backend):
    kernel, source, data, expected = case(seed)
    for level in (0, 2):
        out = np.zeros(8 * LANES, data.dtype)
        kernel.launch(data, out, threads=LANES, backend=backend, opt_level=level)
        assert out.tolist() == expected, f"at level {level}:\n{source}"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(SEEDS))
def test_untyped_integers_compute_what_unbounded_ones_do(seed, backend):
    """Results of 32 bits let the optimiser narrow by use, and shaders use pairs of words."""
    source, dtype = ExactWriter(seed).source(), (np.int64, np.int32)[seed % 2]
    data = np.random.default_rng(seed).integers(-(2**31), 2**31, LANES, np.int32)
    n, expected = (5, -70_000, 2**31 - 1)[seed % 3], [0] * (8 * LANES)
    in_python(source, int, data.tolist(), n, expected)
    kernel = run_cell(source, T=dtype)["generated"]
    sizes = tuple(map(size_class, (LANES, 1, 1, LANES, n, 8 * LANES)))
    general = vyre.Pipeline.default(backend)
    specialized = general.configured(OptimizePass, sizes=sizes)
    for pipeline in (vyre.Pipeline.default(backend, 0), general, specialized):
        out = np.zeros(8 * LANES, dtype)
        kernel.launch(data, n, out, threads=LANES, backend=backend, pipeline=pipeline)
        assert out.tolist() == np.array(expected).astype(dtype).tolist(), source
