"""Every operator, on every type, gives the table's bits on every device.

`VYRE_OPERATOR_SAMPLES=1000000` runs the same comparison on more random inputs.
"""

import itertools
import math
import os
import re
from operator import add, mul, sub

import numpy as np
import pytest

import vyre
from vyre.dialects.attributes import IdKind
from vyre.dialects.operators import OPERATORS, numerics, select, transcendental
from vyre.dialects.scalars import BOOL, F32, F64, I64, INTEGERS, SCALARS, U32

from support import BACKENDS, finish
from support.kernels import assemble_ptx, buffer, build

SAMPLES = int(os.environ.get("VYRE_OPERATOR_SAMPLES", 2000))

GROUPS = {
    **{
        scalar.name: (
            scalar,
            [
                row
                for row in OPERATORS.values()
                if scalar in row.types and row.name not in transcendental.ROUTINES
            ],
        )
        for scalar in SCALARS
    },
    **{
        f"transcendental{k}": (F32, [OPERATORS[name] for name in [*transcendental.ROUTINES][k::6]])
        for k in range(6)
    },
}


def stored_as(scalar):
    return U32 if scalar is BOOL else scalar


def edge_patterns(scalar):
    if scalar is BOOL:
        return [0, 1]
    if scalar.is_integer:
        numbers = [0, 1, 2, 7, 31, 32, 33, 63, 64, 65, -1, -2, -7, 0x7C00, 0x3FF, 0xFFFF]
        numbers += [2**24 + 1, 2**31 - 1, 2**31, 2**32 - 1, 2**53 + 1, 2**62 + 2**38 + 1]
        return [scalar.encode(n) for n in (*numbers, scalar.lowest, scalar.highest)]
    info = np.finfo(scalar.dtype)
    numbers = [0, 0.5, 1, 1.5, 2.5, 1 - info.epsneg, 1 + 2.0**-12, 1e8, 65520, 2**31, 2**32, 2**63]
    numbers += [2**64, 2.0**-126, 2.0**-126 * (1 - 2.0**-25), 1e-40, info.max, math.inf, math.nan]
    numbers += [2.0**-149, 3 * 2.0**-150, 2.0**-126 - 2.0**-149, 2.0**-120, 1e-20]
    patterns = [scalar.encode(sign * float(n)) for n in numbers for sign in (1, -1)]
    return [*patterns, scalar.encode(math.inf) + 1]


def operands_of(scalar, samples):
    """Three columns: every pair of edge values, then random patterns and moderate numbers."""
    random, word = np.random.default_rng(7), np.dtype(f"u{stored_as(scalar).dtype.itemsize}")
    edges = np.array(edge_patterns(scalar), word)
    columns = []
    for paired in (np.repeat(edges, len(edges)), np.tile(edges, len(edges)), None):
        first = random.choice(edges, len(edges) ** 2) if paired is None else paired
        patterns = random.integers(0, 1 << scalar.bits, samples // 2, word, endpoint=False)
        moderate = random.normal(size=samples // 2) * 2.0 ** random.integers(-6, 9, samples // 2)
        moderate = moderate.astype(scalar.dtype if scalar.is_float else np.int64)
        moderate = moderate.astype(scalar.dtype).astype(stored_as(scalar).dtype).view(word)
        columns.append(np.concatenate([first, patterns, moderate]).view(stored_as(scalar).dtype))
    return columns


def arguments_of(row, condition, a, b, c):
    return (condition, a, b) if row.name == "select" else (a, b, c)[: row.arity]


def expected(row, scalar, columns, flush):
    with np.errstate(all="ignore"):
        operands = [column.astype(scalar.dtype) for column in columns]
        condition = np.arange(len(columns[0])) % 3 == 0
        result = row.evaluate(*arguments_of(row, condition, *operands), flush=flush)
        result = numerics.canonical(result) if result.dtype.kind == "f" else result
    return result.astype(stored_as(row.result(scalar)).dtype)


def results_of(scalar, rows):
    return {f"out_{stored_as(row.result(scalar))}": stored_as(row.result(scalar)) for row in rows}


def kernel_of(scalar, rows, literals=(), flush=False):
    """Row k's result for lane i goes to element k × n + i of the output of its type."""
    outputs = results_of(scalar, rows)

    def body(b, a, bb, c, *buffers):
        lane, count = b.id(IdKind.GLOBAL), b.length(a)
        operands = [b.load(source, lane).to(scalar) for source in (a, bb, c)]
        for position, bits in literals:
            operands[position] = lane.from_pattern(bits, scalar)
        for k, row in enumerate(rows):
            first, *rest = arguments_of(row, lane % 3 == 0, *operands)
            result = first.apply(row.name, *rest)
            target = buffers[list(outputs.values()).index(stored_as(result.scalar))]
            b.store(target, count * k + lane, result.to(stored_as(result.scalar)), lane < count)

    source = buffer(stored_as(scalar).name, "read")
    sinks = {name: buffer(held.name) for name, held in outputs.items()}
    return build(body, subnormals=not flush, a=source, b=source, c=source, **sinks)


def differences(compiled, scalar, rows, columns, flush):
    count = len(columns[0])
    zeros = {n: np.zeros(len(rows) * count, s.dtype) for n, s in results_of(scalar, rows).items()}
    outputs = compiled.run(dict(zip("abc", columns, strict=True)) | zeros, threads=count)
    for k, row in enumerate(rows):
        want = expected(row, scalar, columns, flush)
        got = outputs[f"out_{stored_as(row.result(scalar))}"][k * count : (k + 1) * count]
        wrong = got.view(f"u{got.itemsize}") != want.view(f"u{got.itemsize}")
        if wrong.any():
            i = wrong.argmax()
            shown = ", ".join(f"{column[i]!r}" for column in columns[: row.arity])
            yield f"{row.name}({shown}) is {got[i]!r}, not {want[i]!r}; {wrong.sum()} differ"


def in_both_modes(groups):
    """Each group with subnormals, and flushing too if it can meet one."""
    cases = [pytest.param(group, False, id=group) for group in groups]
    flushing = [group for group in groups if GROUPS[group][0] in (U32, F32, F64)]
    cases += [pytest.param(group, True, id=f"{group}-flushed") for group in flushing]
    return pytest.mark.parametrize(("group", "flush"), cases)


@pytest.mark.parametrize("backend", BACKENDS)
@in_both_modes(GROUPS)
def test_loaded_operands_give_the_same_bits_everywhere(group, flush, backend):
    scalar, rows = GROUPS[group]
    compiled = vyre.compile(kernel_of(scalar, rows, flush=flush), backend, opt_level=0)
    columns = operands_of(scalar, SAMPLES)
    step = 1 << 17  # keeps each output within any device's largest buffer
    for start in range(0, len(columns[0]), step):
        part = [column[start : start + step] for column in columns]
        assert list(differences(compiled, scalar, rows, part, flush)) == []


LITERALS = {
    "u32": [(7, 0), (0xFFFFFFFF, 33), (None, 0), (None, 32), (0, None)],
    "i32": [(-(2**31), -1), (None, -1), (-(2**31), None)],
    "f32": [
        (3e38, 10),
        (None, 0.0),
        (None, -0.0),
        (None, 1),
        (math.inf, None),
        (math.nan, None),
        (None, 1e-40),
    ],
}


@pytest.mark.parametrize("backend", BACKENDS[1:])
@in_both_modes(LITERALS)
def test_literal_operands_are_no_constant_errors_and_invite_no_algebra(group, flush, backend):
    scalar, rows = GROUPS[group]
    rows = [row for row in rows if row.arity == 2]
    for pair, level in zip(LITERALS[group], itertools.cycle((0, 0, 2)), strict=False):
        literals = [(k, scalar.encode(n)) for k, n in enumerate(pair) if n is not None]
        columns = operands_of(scalar, 0)
        for position, bits in literals:
            columns[position] = np.resize(scalar.array(bits), len(columns[0]))
        compiled = vyre.compile(kernel_of(scalar, rows, literals, flush), backend, opt_level=level)
        assert list(differences(compiled, scalar, rows, columns, flush)) == []


@pytest.mark.parametrize("fast_math", [False, True])
@in_both_modes(GROUPS)
def test_every_operator_has_ptx_that_assembles(group, flush, fast_math):
    text = finish(kernel_of(*GROUPS[group], flush=flush), "cuda", 0, fast_math).text.data
    assert flush or fast_math or ".ftz" not in text
    assemble_ptx(text)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("scalar", [F32, F64])
def test_a_product_is_not_fused_and_a_sum_is_not_cancelled(scalar, backend):
    def body(b, x, out):
        a, c, one, large, inf = (b.load(x, k) for k in range(5))
        for k, value in enumerate([a * a + c, (one + large) - large, inf - inf, inf * 0.0]):
            b.store(out, k, value)

    half = 2.0 ** -((np.finfo(scalar.dtype).nmant + 3) // 2)
    x = np.array([1 + half, -(1 + 2 * half), 1, 1e20, math.inf], scalar.dtype)
    module = build(body, 1, x=buffer(scalar.name, "read"), out=buffer(scalar.name))
    out = vyre.compile(module, backend).run({"x": x, "out": np.ones(4, x.dtype)}, grid=1)["out"]
    assert out.tobytes() == np.array([0, 0, math.nan, math.nan], x.dtype).tobytes()


@pytest.mark.parametrize("backend", BACKENDS)
def test_fast_math_stays_close(backend):
    rows = [row for row in OPERATORS.values() if F32 in row.types and row.result(F32) is F32]
    columns = list(np.random.default_rng(3).uniform(0.1, 0.9, (3, 256)).astype(np.float32))
    compiled = vyre.compile(kernel_of(F32, rows), backend, fast_math=True)
    inputs = dict(zip("abc", columns, strict=True), out_f32=np.zeros(256 * len(rows), np.float32))
    got = compiled.run(inputs, threads=256)["out_f32"]
    want = np.concatenate([expected(row, F32, columns, flush=False) for row in rows])
    np.testing.assert_allclose(got, want, rtol=2e-3, atol=1e-3)


def after_a_cast(source, target):
    """A kernel of each operator on a cast value and a constant, its inputs, and its right output.

    Each result has a load and a cast of its own, so that a driver is free to fuse them.
    """
    rows = [row for row in GROUPS[target.name][1] if row.arity == 2]
    uses = list(itertools.product(rows, (1, 4, 7, 32)))
    x = np.array(edge_patterns(source), f"u{source.dtype.itemsize}").view(source.dtype)

    def body(b, values, out):
        for k, (row, constant) in enumerate(uses):
            at = b.id(IdKind.GLOBAL) + k * len(x)
            b.store(out, at, b.load(values, at).to(target).apply(row.name, constant).to(target))

    module = build(body, len(x), x=buffer(source.name, "read"), out=buffer(target.name))
    cast = x.astype(target.dtype)
    with np.errstate(all="ignore"):
        want = [row.evaluate(cast, np.full_like(cast, n)).astype(cast.dtype) for row, n in uses]
    inputs = {"x": np.tile(x, len(uses)), "out": np.zeros(len(x) * len(uses), cast.dtype)}
    return module, inputs, np.concatenate(want)


every_integer_cast = pytest.mark.parametrize(
    ("source", "target"), list(itertools.permutations(INTEGERS, 2)), ids=str
)


@pytest.mark.parametrize("backend", BACKENDS[1:])
@every_integer_cast
def test_a_cast_keeps_its_meaning_under_the_next_operator(source, target, backend):
    module, inputs, want = after_a_cast(source, target)
    got = vyre.compile(module, backend, 0).run(inputs, grid=1)["out"]
    np.testing.assert_array_equal(got, want)


@every_integer_cast
def test_ptx_never_converts_between_signed_and_unsigned(source, target):
    text = finish(after_a_cast(source, target)[0], "cuda", 0, False).text.data
    assert not re.search(r"cvt\.(s\d+\.u|u\d+\.s)", text)
    assemble_ptx(text)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_extended_integer_compares_rightly_with_a_constant(backend):
    def body(b, x, out):
        lane = b.id(IdKind.GLOBAL)
        wide = b.load(x, lane).to(I64)
        b.store(out, lane, (wide <= 33).to(U32) + 2 * (wide > -5).to(U32))

    x = np.array([-1, 33, 34, -5, -(2**31)], np.int32)
    compiled = vyre.compile(build(body, x=buffer("i32", "read"), out=buffer("u32")), backend, 0)
    assert compiled.run({"x": x, "out": np.zeros(5, np.uint32)})["out"].tolist() == [3, 3, 2, 1, 1]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("scalar", [F32, F64], ids=str)
def test_a_zero_that_only_the_driver_can_foresee_invites_no_algebra(scalar, backend):
    def body(b, x, out):
        y, none = b.load(x, b.id(IdKind.GLOBAL)), b.constant(0)
        zeros = [none.to(scalar), -none.to(scalar), select(none == 0, y.constant(0.0), y)]
        zeros.append(b.if_(none == 0, lambda: [none.to(scalar)], lambda: [y])[0])
        for k, value in enumerate([f(zero, y) for zero in zeros for f in (mul, add, sub)]):
            b.store(out, 4 * k + b.id(IdKind.GLOBAL), value)

    x = np.array([-2, -0.0, 0, math.inf], scalar.dtype)
    with np.errstate(invalid="ignore"):
        want = np.concatenate(
            [f(zero, x) for zero in (0.0, -0.0, 0.0, 0.0) for f in (mul, add, sub)]
        )
    module = build(body, 4, x=buffer(scalar.name, "read"), out=buffer(scalar.name))
    got = vyre.compile(module, backend, 0).run({"x": x, "out": np.ones_like(want)}, grid=1)["out"]
    assert got.tobytes() == numerics.canonical(want).tobytes()
