"""Hardened floats keep subnormals on a device that flushes them, which the reference here plays."""

import itertools
from dataclasses import dataclass, replace
from functools import reduce
from operator import xor

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.operators import OPERATORS, Flag, select
from vyre.dialects.operators.fields import SIGN
from vyre.dialects.scalars import F32, F64
from vyre.passes.analysis.uniformity.analysis import Uniformity
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import redirect, run_only_if
from vyre.passes.legalize.operators import ExpandOperatorsPass, GuardOperatorsPass
from vyre.passes.shader.floats import HardenFloatsPass
from vyre.passes.words import to_words

from support.kernels import buffer, build
from support.shaders import SHADERS

LEAST = 2.0**-126
THREADS = 4096
MOVES = ("bits", "from_bits", "select")


@dataclass(frozen=True)
class Flush(KernelPass):
    """Makes each native operator flush its f32 operands, and its result before that is rounded.

    Flipping the sign bit of a float's pattern counts as one, as it does on NVIDIA's driver.
    """

    name = "flush"

    def run(self, function):
        for op in ops_of(function, kernel.OperatorOp):
            name = op.operator.name
            if name == "xor" and kernel.constant_bits(op.operands[1]) == SIGN:
                source, operands = kernel.operator_of(op.operands[0])
                if source == "bits":
                    x = kernel.Builder.before(op)[operands[0]]
                    op.operands[0] = zero_if_tiny(x, x).apply("bits").ssa
            if name in MOVES or not op.scalar.is_float:
                continue
            assert op.flags, name
            b, uses = kernel.Builder.before(op), list(op.result.uses)
            if op.scalar is F32:
                op.operands = [zero_if_tiny(b[x], b[x]).ssa for x in op.operands]
            if op.result.type == F32.type:
                b = kernel.Builder.after(op)
                first, *rest = (b[operand].to(F64) for operand in op.operands)
                if name == "fma":
                    exact = first * rest[0] + rest[1]
                else:
                    exact = first if name == "to_f32" else first.apply(name, *rest)
                redirect(uses, zero_if_tiny(b[op.result], exact).ssa)


def zero_if_tiny(x, exact):
    return select(abs(exact) < LEAST, x * 0.0, x)


def floats(random, count=THREADS):
    """Zeros, and numbers around each exponent that decides something, many of them nearly equal."""
    exponents = random.choice(
        [-149, -140, -126, -102, -78, -63, -40, -24, 0, 24, 63, 126], count
    ) + random.integers(-2, 2, count)
    sparse = 1 + random.integers(-2, 3, count) * 2.0 ** -random.choice([1, 12, 23], count)
    digits = np.where(random.random(count) < 0.6, sparse, random.uniform(1, 2, count))
    with np.errstate(over="ignore"):
        return (random.choice([-1, 1], count) * np.ldexp(digits, exponents)).astype(np.float32)


def module_of(formula, scalar=F32):
    """A kernel that stores each value of `formula(a, b, c)` in a row of `out`, as one word."""

    def body(b, given, out):
        at = b.id(IdKind.GLOBAL)
        values = formula(*(b.load(given, at + k * THREADS) for k in range(3)))
        for k, value in enumerate(values):
            b.store(out, at + k * THREADS, reduce(xor, to_words(value)))

    return build(body, subnormals=True, given=buffer(scalar.name, "read"), out=buffer("u32"))


def run(module, given, rows, *passes, backend="reference"):
    compiled = vyre.compile(module.clone(), backend, pipeline=vyre.Pipeline(passes))
    inputs = {"given": given, "out": np.zeros(rows * THREADS, np.uint32)}
    return compiled.run(inputs, threads=THREADS)["out"].reshape(rows, -1)


def check(module, given, rows, **device):
    harden = [ExpandOperatorsPass(), GuardOperatorsPass(), HardenFloatsPass(**device)]
    got = run(module, given, rows, *harden, *([] if device.get("subnormals") else [Flush()]))
    row, thread = np.nonzero(got != run(module, given, rows))
    assert not len(row), (row[0], [float(x).hex() for x in given[thread[0] :: THREADS]])


@pytest.mark.parametrize(
    ("name", "device"),
    [
        *((name, {}) for name, row in OPERATORS.items() if F32 in row.types and row.compute),
        *((name, {}) for name in ("round", "sign", "to_bf16", "exp", "log", "sin")),
        *((name, {"subnormals": True}) for name in ("fma", "div", "sqrt")),
        ("fma", {"fused_fma": True}),
    ],
    ids=str,
)
def test_each_operator_alone(name, device):
    def formula(a, b, c):
        if name == "select":
            return [select(a < b, b, c)]
        return [a.apply(name, *(b, c)[: OPERATORS[name].arity - 1])]

    sizes = [0, 2.0**-149, LEAST - 2.0**-149, LEAST, 1 - 2**-24, 3e38, np.inf, np.nan]
    edges = np.float32(list(itertools.product(sizes + [-size for size in sizes], repeat=3)))
    given = floats(np.random.default_rng(0), 3 * THREADS).reshape(3, -1)
    given[:, :1024] = edges[np.random.default_rng(1).permutation(len(edges))[:1024]].T
    check(module_of(formula), given.ravel(), 1, **device)


def test_an_f64_rounds_to_a_subnormal():
    random = np.random.default_rng(2)
    units = random.integers(0, 2 ** random.integers(1, 27, THREADS)) / 2
    given = (units + random.integers(-1, 2, THREADS) * 2.0**-27) * 2.0**-149
    given *= random.choice([-1, 1], THREADS)
    check(module_of(lambda a, b, c: [a.to(F32)], F64), np.tile(given, 3), 1)


def random_formula(random):
    names = ["add", "sub", "mul"] * 4 + ["fma", "fma", "div", "sqrt", "neg", "min", "floor"]

    def formula(*values):
        values = list(values)
        for _ in range(8):
            name = random.choice(names)
            operands = [random.choice(values[-4:] + values[:1]) for _ in range(3)]
            if OPERATORS[name].arity > 1 and random.random() < 0.35:
                operands[random.integers(2)] = values[0].constant(float(floats(random, 1)[0]))
            values.append(operands[0].apply(name, *operands[1 : OPERATORS[name].arity]))
        return values[-2:]

    return formula


@pytest.mark.parametrize("seed", range(24))
def test_the_floors_of_a_random_formula_hold(seed):
    random = np.random.default_rng(seed)
    given = floats(random, 3 * THREADS)
    given[random.random(len(given)) < 0.1] = 0
    check(module_of(random_formula(random)), given, 2, fused_fma=seed % 2 == 0)


CANCELLING = {
    "difference": lambda a, b, c: a - b,
    "product": lambda a, b, c: a * b,
    "residual": lambda a, b, c: a.apply("fma", b, c),
    "sum of a product": lambda a, b, c: a * b + c,
    "square of a difference": lambda a, b, c: (a - b) * (a - b),
    "scaled": lambda a, b, c: (a - b) * 2.0**-70,
    "quotient": lambda a, b, c: a / (1 / b),
    **{f"plus 2^{e}": lambda a, b, c, e=e: a * b + 2.0**e for e in (-103, -102, -100)},
}


@pytest.mark.parametrize("name", CANCELLING)
def test_terms_that_nearly_cancel_at_every_exponent(name):
    random = np.random.default_rng(5)
    a = np.ldexp(random.uniform(1, 2, THREADS), np.arange(THREADS) % 150 - 149).astype(np.float32)
    b = np.nextafter(a, np.float32(1)) * random.choice(np.float32([1, -1]), THREADS)
    module = module_of(lambda *operands: [CANCELLING[name](*operands)])
    check(module, np.concatenate([a, b, -(a * b)]), 1, fused_fma=True)


LOOPS = {
    "sum": lambda total, term, c: total + term,
    "steps": lambda total, term, c: total - c,
    "dot": lambda total, term, c: total + term * c,
    "decay": lambda total, term, c: total * 2.0**-20,
    "fused": lambda total, term, c: term.apply("fma", c, total),
    "root": lambda total, term, c: (c / total).apply("sqrt") + term,
    "largest": lambda total, term, c: total.apply("max", term - c),
}


def looping(step, kind="for"):
    """A kernel that folds three terms, the first of which is also the start."""

    def body(b, given, out):
        at = b.id(IdKind.GLOBAL)
        start, c = b.load(given, at), b.load(given, at + 2 * THREADS)

        def counted(k, total):
            return [step(total, -b.load(given, at + k * THREADS), c)]

        def until(k, total):
            (total,) = counted(k, total)
            b.break_if(k == 2, k, total)
            return [k + 1, total]

        *_, total = b.for_(0, 3, counted, [start]) if kind == "for" else b.loop(until, [0, start])
        b.store(out, at, total.apply("bits"))

    return build(body, subnormals=True, given=buffer("f32", "read"), out=buffer("u32"))


@pytest.mark.parametrize("kind", ["for", "loop"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_short_loop_has_no_branch_and_runs_again_if_it_must(name, kind):
    module = looping(LOOPS[name], kind)
    check(module, floats(np.random.default_rng(6), 3 * THREADS), 1, fused_fma=True)
    fast, again = ops_of(hardened(module), kernel.LoopLikeOp)
    assert sum(bool(op.regions) for op in fast.body.ops) == (kind == "loop")
    assert isinstance(again.parent_op(), kernel.IfOp)


def test_a_loop_whose_end_may_be_wrong_runs_once():
    def body(b, data):
        def step(total):
            b.break_if(total > 1, total)
            return [total + total]

        b.store(data, 0, *b.loop(step, [b.load(data, 0)]))

    function = hardened(build(body, subnormals=True, data=buffer("f32")))
    assert len(ops_of(function, kernel.LoopOp)) == 1


def test_a_loop_with_an_effect_runs_once():
    def body(b, data):
        def step(k, total):
            b.store(data, k, 1.0)
            return [total + b.load(data, k + 1)]

        b.store(data, 0, *b.for_(0, 3, step, [b.load(data, 0)]))

    function = hardened(build(body, subnormals=True, data=buffer("f32")))
    assert len(ops_of(function, kernel.ForOp)) == 1


@pytest.mark.parametrize("backend", SHADERS)
@pytest.mark.parametrize("name", ["sum", "steps", "root"])
def test_a_loop_runs_again_on_a_real_driver(backend, name):
    module, given = looping(LOOPS[name], "loop"), floats(np.random.default_rng(7), 3 * THREADS)
    conversion = replace(vyre.get_device(backend).conversion, subnormals=False, loop_budget=0)
    got = run(module, given, 1, conversion, backend=backend)
    np.testing.assert_array_equal(got, run(module, given, 1))


def test_the_device_that_these_tests_play_does_flush():
    module = module_of(lambda a, b, c: [a.apply("add", b, flag=Flag.FAST)])
    given = np.repeat(np.float32([2.0**-120, 2.0**-130, 0]), THREADS)
    assert run(module, given, 1, Flush())[0, 0] == F32.encode(2.0**-120)
    assert run(module, given, 1)[0, 0] == F32.encode(2.0**-120 + 2.0**-130)


def hardened(module):
    function = module.ops.first
    HardenFloatsPass(fused_fma=True).run(function)
    return function


def test_zeros_and_ordinary_numbers_never_take_the_slow_path():
    module = module_of(lambda a, b, c: [((a * b + c) * 0.25 + 3).apply("fma", a, b) / (c + 7)])
    (branch,) = ops_of(hardened(module), kernel.IfOp)
    b = kernel.Builder.before(branch.then.first_op)
    b.store(module.ops.first.body.args[1], b.id(IdKind.GLOBAL) + THREADS, 1)
    given = np.random.default_rng(3).normal(size=3 * THREADS).astype(np.float32)
    given[::5], given[7] = 0, 1e-40
    assert np.flatnonzero(run(module, given, 2)[1]).tolist() == [7]


def test_a_uniform_condition_stays_uniform_beside_divergent_arithmetic():
    def body(b, data, scale):
        mine, square = b.load(data, b.id(IdKind.LOCAL)), b[scale] * b[scale]
        product, is_large = mine * square, square > 1
        run_only_if(b.insert(kernel.BarrierOp()), is_large.ssa)
        b.store(data, b.id(IdKind.LOCAL), product)

    function = hardened(build(body, subnormals=True, data=buffer("f32"), scale=F32.type))
    (barrier,) = ops_of(function, kernel.BarrierOp)
    assert Uniformity(function).control(barrier)


@pytest.mark.parametrize("backend", SHADERS)
def test_the_slow_path_compiles_and_runs_on_a_real_driver(backend):
    def formula(a, b, c):
        return [a * b - c, a.apply("fma", b, c), (a / b).apply("sqrt"), a.apply("floor"), a <= b]

    module, given = module_of(formula), floats(np.random.default_rng(4), 3 * THREADS)
    conversion = replace(vyre.get_device(backend).conversion, subnormals=False)
    got = run(module, given, 5, conversion, backend=backend)
    np.testing.assert_array_equal(got, run(module, given, 5))
