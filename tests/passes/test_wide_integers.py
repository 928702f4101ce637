"""Pairs of words give the bits that 64-bit integers give, and need no 64-bit feature."""

import numpy as np
import pytest

import vyre
from vyre.backends.shader.conversion import scalars_in
from vyre.backends.spirv.convert import ConvertToSpirvPass
from vyre.backends.wgsl.convert import ConvertToWgslPass
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Order, Reduction, Scope
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, F32, F64, I32, I64, U32, U64
from vyre.passes.base import ops_of
from vyre.passes.shader.wide_integers import EmulateWideIntegersPass
from vyre.passes.words import from_words, to_words

from support.kernels import buffer, build
from support.shaders import converted

CONVERSIONS = {"wgsl": ConvertToWgslPass, "spirv": ConvertToSpirvPass}
every_target = pytest.mark.parametrize("target", ["reference", *CONVERSIONS])
both_signs = pytest.mark.parametrize("scalar", [U64, I64], ids=str)
SLOTS = 64
"""The results that a thread has room for."""


def kernel_of(results, scalar):
    """`results(b, x, y)` gives values of any type. All buffers hold words."""

    def body(b, operands, out):
        i = b.id(IdKind.GLOBAL)
        words = [b.load(operands, 4 * i + k) for k in range(4)]
        x, y = from_words(words[:2], scalar), from_words(words[2:], scalar)
        for slot, value in enumerate(results(b, x, y)):
            for half, word in enumerate(to_words(value)):
                b.store(out, 2 * (SLOTS * i + slot) + half, word)

    return build(body, operands=buffer("u32", "read"), out=buffer("u32"))


def edge_pairs():
    """Every pair of edge values, then random numbers of every length and either sign."""
    edges = [0, 1, 2, 3, 7, 31, 32, 33, 63, 64, 2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**32]
    edges += [2**32 + 1, 2**40 + 2**16, 2**40 + 3 * 2**16, 2**62 + 2**38 + 1, 2**63 - 1, 2**63]
    edges = np.array([sign * n % 2**64 for n in edges for sign in (1, -1)], np.uint64)
    random = np.random.default_rng(5)
    lengths = random.integers(0, 64, (2332, 2))
    mixed = (random.integers(-(2**63), 2**63, lengths.shape) >> lengths).view(np.uint64)
    return np.concatenate([np.stack(np.meshgrid(edges, edges), -1).reshape(-1, 2), mixed])


def outputs(module, target, passes, pairs):
    compiled = vyre.compile(module, target, pipeline=vyre.Pipeline(passes))
    out = np.zeros(2 * SLOTS * len(pairs), np.uint32)
    arrays = {"operands": pairs.view(np.uint32).ravel(), "out": out}
    return compiled.run(arrays, grid=len(pairs) // 64)["out"].view(np.uint64).reshape(-1, SLOTS)


def check(results, scalar, target, pairs=None):
    pairs = edge_pairs() if pairs is None else pairs
    module = kernel_of(results, scalar)
    want = outputs(module.clone(), "reference", [], pairs)
    if target == "reference":
        vyre.Pipeline([ConvertToSpirvPass(emit=False, subgroups=True)]).apply(module)
        module.verify()
        assert scalars_in(module.ops.first).isdisjoint((U64, I64))
        passes = []
    else:
        passes = [CONVERSIONS[target]()]
        assert converted(module.clone(), *passes).interface.features == ()
    assert want.any()
    np.testing.assert_array_equal(outputs(module, target, passes, pairs), want)


@every_target
@both_signs
def test_every_operator(scalar, target):
    rows = [row for row in OPERATORS.values() if scalar in row.types]

    def results(b, x, y):
        for row in (row for row in rows if row.result(scalar) is not F64):
            first, *rest = (x.to(U32) & 1 == 0, x, y) if row.arity == 3 else (x, y)[: row.arity]
            yield first.apply(row.name, *rest)

    check(results, scalar, target)


@every_target
@both_signs
def test_constant_operands(scalar, target):
    def results(b, x, y):
        for name in ("div", "rem", "shl", "shr", "mul"):
            yield from (x.apply(name, n) for n in (0, 1, -1, 10, 32, 45, -(2**33), 2**63))
        yield from (x.constant(n) / y for n in (0, -7, 2**40 + 1))

    check(results, scalar, target)


@every_target
@both_signs
def test_casts_from_narrow_types(scalar, target):
    floats = [0, 1e-40, 0.99, 1, 1.5, 2**23 + 1, 2**31, 2**32, 2**63 - 2**39, 2**63, 2**64 - 2**40]
    floats += [2**64, 3e38, np.inf, np.nan]
    pairs = edge_pairs()
    patterns = np.array([sign * float(x) for x in floats for sign in (1, -1)], np.float32)
    pairs[: len(patterns), 1] = patterns.view(np.uint32)

    def results(b, x, y):
        narrow = [x.to(source) for source in (BOOL, U32, I32, F32)]
        return [value.to(scalar) for value in (*narrow, y.to(U32).apply("from_bits"))]

    check(results, scalar, target, pairs)


@every_target
@both_signs
def test_branches_and_loops_carry_both_words(scalar, target):
    def results(b, x, y):
        def step(k, first, count, second):
            b.break_if(first & 7 == 0, second, count, first)
            b.exit_if(first < second, kernel.ContinueOp(second.ssa, count.ssa, first.ssa))
            return [first * 3 - k.to(scalar), count + 1, second + first]

        def halve(rest, total):
            b.break_if(rest.to(U64) < 2**20, rest, total)
            return [(rest.to(U64) >> 9).to(scalar), total + rest]

        yield from b.if_(x < y, lambda: [x / y, x.to(U32), y], lambda: [x % y, y.to(U32), x])
        yield from b.for_(0, 5, step, [x, 0, y])
        yield from b.loop(halve, [x, y])
        yield x / y

    check(results, scalar, target)


@every_target
@both_signs
def test_threads_exchange_both_words(scalar, target):
    def results(b, x, y):
        own = b.id(IdKind.LINEAR)
        tile = b.insert(kernel.AllocOp("tile", kernel.ELEMENTS[scalar.name], 60)).result
        b.store(tile, own, x, own % 5 != 0)
        b.insert(kernel.BarrierOp())
        yield b.load(tile, own ^ 37)
        yield b.value(kernel.AssumeUniformOp(Scope.WORKGROUP, b.load(tile, 1).ssa))
        mask = (own % 3 != 0).ssa
        yield b.value(kernel.ShuffleOp(y.ssa, (own ^ 5).ssa, mask))
        yield from (b.value(kernel.ReduceOp(reduction, y.ssa, mask)) for reduction in Reduction)

    check(results, scalar, target, edge_pairs()[-256:])


@pytest.mark.parametrize("target", CONVERSIONS)
def test_a_print_shows_all_64_bits(target, capsys):
    def body(b, out):
        wide = (b.load(out, 0).to(I64) << 33) - 1
        b.insert(kernel.PrintOp("{} {}", [(-wide).ssa, wide.to(U64).ssa]))

    module, conversion = build(body, 1, out=buffer("u32")), CONVERSIONS[target]()
    assert converted(module.clone(), conversion).interface.features == ()
    compiled = vyre.compile(module, target, pipeline=vyre.Pipeline([conversion]))
    compiled.run({"out": np.array([3], np.uint32)}, grid=1)
    assert capsys.readouterr().out == f"{1 - 3 * 2**33} {3 * 2**33 - 1}\n"


@both_signs
def test_a_quotient_and_its_remainder_share_one_loop_and_a_power_of_two_needs_none(scalar):
    module = kernel_of(lambda b, x, y: [x / y, x % y, x / 8, x % 2**40], scalar)
    EmulateWideIntegersPass().run(module.ops.first)
    assert len(ops_of(module.ops.first, kernel.ForOp)) == 1


def _shared_concurrently(b, x, y):
    tile = b.insert(kernel.AllocOp("tile", kernel.ELEMENTS["u64"], 1)).result
    b.store(tile, 0, x, order=Order.STALE_OK)
    return [b.load(tile, 0, order=Order.STALE_OK)]


@pytest.mark.parametrize(
    "module",
    [
        lambda: kernel_of(lambda b, x, y: [x.to(F64).to(F32)], U64),
        lambda: kernel_of(_shared_concurrently, U64),
        lambda: build(
            lambda b, n, out: b.store(out, 0, b[n].to(U32)), n=I64.type, out=buffer("u32")
        ),
        lambda: build(lambda b, out: b.store(out, 0, b.load(out, 1) + 1), out=buffer("i64")),
    ],
)
def test_a_kernel_that_needs_64_bits_anyway_is_left_alone(module):
    emulated = module()
    EmulateWideIntegersPass().run(emulated.ops.first)
    assert str(emulated) == str(module())


@pytest.mark.parametrize(("target", "feature"), [("wgsl", "shader-int64"), ("spirv", "Int64")])
def test_a_device_with_64_bit_integers_uses_them(target, feature):
    module = kernel_of(lambda b, x, y: [x * y], I64)
    assert converted(module, CONVERSIONS[target](int64=True)).interface.features == (feature,)
