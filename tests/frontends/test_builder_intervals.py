"""Random integer formulas over all types: each step is exact, wrapped, and within its interval."""

import operator
import os
import random
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import vyre
from vyre.frontends.builder.arithmetic import extremum
from vyre.frontends.builder.values import Value, select

LANES, STEPS = 64, 120
CONSTANTS = (0, 1, 2, 3, 7, 31, 32, 40, 255, -1, -2, -9, 2**31 - 1, 2**31, -(2**31), 2**32, 2**40)
NAMES = ("add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor", "lt", "ge", "eq")
# Each is what the kernel does, and what Python does.
FUNCTIONS = [
    *((getattr(operator, name),) * 2 for name in NAMES),
    (operator.lshift, lambda x, y: x << min(y, 200)),
    (operator.rshift, operator.rshift),
    (partial(extremum, "min"), min),
    (partial(extremum, "max"), max),
    (lambda x, _: -x, lambda x, _: -x),
    (lambda x, _: ~x, lambda x, _: ~x),
    (lambda x, _: abs(x), lambda x, _: abs(x)),
    (lambda x, y: select(x > 2, x, y), lambda x, y: x if x > 2 else y),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("VYRE_PYTHON_SEEDS", "4"))))
def test_each_step_is_the_exact_result_wrapped_and_lies_in_its_interval(seed):
    choose = random.Random(seed).choice
    with vyre.ProgramBuilder("steps", LANES) as b:
        data, out, i = b.buffer("data", vyre.u64), b.buffer("out", vyre.u64), vyre.global_id()
        types = (vyre.u32, vyre.i32, vyre.i64, vyre.u8, vyre.i8, vyre.u32, vyre.u64)
        steps = [(to(data[(i + k) % LANES]), None, ()) for k, to in enumerate(types)]
        steps += [(select(data[i] >> k & 1 == 1, -k, k + 30), None, ()) for k in range(4)]
        while len(steps) < STEPS:
            emit, compute = choose(FUNCTIONS)
            operands = [choose(steps)[0], choose([choose(steps)[0], choose(CONSTANTS)])]
            operands = operands[:: choose([1, 1, -1])]
            with suppress(vyre.CompileError, AttributeError):
                if isinstance(value := emit(*operands), Value):
                    steps.append((b.let(value), compute, operands))
        for k, (value, _, _) in enumerate(steps):
            out[k * LANES + i] = value

    generator = np.random.default_rng(seed)
    words = generator.integers(-(2**63), 2**63, LANES) >> generator.integers(0, 64, LANES)
    words[:4] = [0, -1, -(2**31), -(2**63)]
    inputs = {"data": words.view(np.uint64), "out": np.zeros((STEPS, LANES), np.uint64)}
    rows = vyre.compile(b.program, "reference", 0).run(inputs, grid=1)["out"]
    numbers = {}
    for (value, compute, operands), row in zip(steps, rows, strict=True):
        found = numbers[id(value)] = row.view("i8" if value.scalar.is_signed else "u8").tolist()
        assert value.low <= min(found) <= max(found) <= value.high
        columns = [numbers.get(id(x), [x] * LANES) for x in operands]
        for result, *pair in zip(found, *columns, strict=True) if compute else ():
            with suppress(ZeroDivisionError, ValueError):
                assert (result - compute(*pair)) % 2**value.scalar.bits == 0, (operands, pair)
