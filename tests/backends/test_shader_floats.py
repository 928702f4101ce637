"""Floats are the reference's, bit for bit, whatever the driver would like to do."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.operators import OPERATORS, ArrayTerm, select
from vyre.dialects.operators.numerics import bits, flush
from vyre.dialects.scalars import F32, F64, U32
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.shader import doubles
from vyre.passes.shader.floats import HardenFloatsPass

from support.shaders import SHADERS, compiled, module

LEAST = 2.0**-126


def edges(scalar):
    info = np.finfo(scalar.dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 2.5, 3e9, 1e20]
    sizes += [LEAST * (1 - 2**-24), LEAST * (1 - 2**-23), info.max, np.inf, np.nan]
    return np.array(sizes + [-size for size in sizes], scalar.dtype)


def random_floats(scalar, count, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * scalar.bits // 8), scalar.dtype)


def applying(names, scalar):
    """A kernel that stores each operator's result on a[i], b[i] and c[i] in its own buffer."""
    arguments = [f"%{name}: !k.buffer<{scalar.type}, read>" for name in "abc"]
    lines = [f"%x{name} = k.load %{name}[%i] : {scalar.type}" for name in "abc"]
    for name in names:
        operator, result = OPERATORS[name], OPERATORS[name].result(scalar)
        operands = ", ".join(["%xa", "%xb", "%xc"][: operator.arity])
        lines.append(f"%r{name} = k.{name} {operands} : {scalar.type}")
        value = f"%r{name}"
        if result.bits == 1:
            lines.append(f"%w{name} = k.to_u32 {value} : i1")
            value, result = f"%w{name}", U32
        arguments.append(f"%{name}: !k.buffer<{result.type}, read_write>")
        lines.append(f"k.store %{name}[%i], {value} : {result.type}")
    return module("\n".join(lines), ", ".join(arguments), "64")


def check(names, scalar, operands, **options):
    inputs = dict(zip("abc", operands, strict=True))
    with np.errstate(all="ignore"):
        clean = [flush(operand) for operand in operands]
        expected = {
            n: OPERATORS[n].evaluate(*clean[: OPERATORS[n].arity], flush=True) for n in names
        }
    expected = {n: x.astype(np.uint32) if x.dtype == bool else x for n, x in expected.items()}
    outputs = {name: np.zeros_like(result) for name, result in expected.items()}
    got = vyre.compile(applying(names, scalar), opt_level=0, **options).run(inputs | outputs)
    for name, result in expected.items():
        wanted = bits(result) if result.dtype.kind == "f" else result
        wrong = np.flatnonzero(got[name].view(wanted.dtype) != wanted)[:3]
        assert not len(wrong), (name, [x[wrong] for x in operands], got[name][wrong])


@pytest.mark.parametrize("scalar", [F32, F64], ids=str)
@pytest.mark.parametrize("backend", SHADERS)
def test_nan_zeros_subnormals_and_casts_out_of_range_are_exact(backend, scalar):
    names = [name for name, row in OPERATORS.items() if row.compute and scalar in row.types]
    names.remove("select")
    pairs = np.array(list(itertools.product(edges(scalar), repeat=2)), scalar.dtype)
    a, b = (np.concatenate([pairs[:, k], random_floats(scalar, 5000, k)]) for k in range(2))
    check(names, scalar, [a, b, a[::-1].copy()], backend=backend)


@pytest.mark.parametrize("loaded", [True, False], ids=["loaded", "literal"])
@pytest.mark.parametrize("backend", SHADERS)
def test_the_driver_does_no_algebra_and_contracts_nothing(backend, loaded):
    values = {"one": 1, "big": 1e8, "inf": np.inf, "zero": 0, "minus": -0.0, "huge": 3e38}
    values |= {"a": 1 + 2**-12, "c": -1 - 2**-11}
    lines = [
        f"%{name} = k.load %in[%c{index}] : f32"
        if loaded
        else f"%{name} = k.constant 0x{F32.encode(value):08X} : f32"
        for index, (name, value) in enumerate(values.items())
    ]
    lines += ["%nought = k.constant 0.0 : f32", "%sum = k.add %one, %big : f32"]
    lines += ["%square = k.mul %a, %a : f32", "%negated = k.neg %inf : f32"]
    cases = {
        "sub %sum, %big": 0.0,
        "mul %inf, %nought": np.nan,
        "sub %inf, %inf": np.nan,
        "add %inf, %negated": np.nan,
        "add %minus, %nought": 0.0,
        "add %square, %c": 0.0,
        "fma %a, %a, %c": 2.0**-24,
        "mul %huge, %big": np.inf,
    }
    for index, case in enumerate(cases):
        lines += [f"%r{index} = k.{case} : f32", f"k.store %out[%c{index}], %r{index} : f32"]
    arguments = "%in: !k.buffer<f32, read>, %out: !k.buffer<f32, read_write>"
    inputs = {"in": np.float32(list(values.values())), "out": np.ones(len(cases), np.float32)}
    got = compiled(backend, "\n".join(lines), arguments).run(inputs, grid=1)["out"]
    assert got.tobytes() == np.float32(list(cases.values())).tobytes()


@pytest.mark.parametrize("backend", SHADERS)
def test_constants_keep_their_bits(backend):
    patterns = [0x80000000, 0x7F800000, 0xFF800000, 0x00800000, 0x7F7FFFFF, 0xBDCCCCCD, 0x7FC00000]
    body = "\n".join(f"%k{n} = k.constant 0x{p:08X} : f32" for n, p in enumerate(patterns))
    body += '\n%tile = k.alloc "tile" : !k.buffer<f32, workgroup, 8>'
    body += "".join(f"\nk.store %tile[%c{n}], %k{n} : f32" for n in range(len(patterns)))
    body += "\n%x = k.load %tile[%i] : f32\nk.store %out[%i], %x : f32"
    run = compiled(backend, body, "%out: !k.buffer<f32, read_write>").run
    assert run({"out": np.zeros(7, np.float32)})["out"].view(np.uint32).tolist() == patterns


@dataclass(frozen=True)
class FlushBeforeRounding(KernelPass):
    """Makes the reference's native operators behave as hardware that flushes."""

    name = "flush-before-rounding"

    def run(self, function):
        for op in ops_of(function, kernel.OperatorOp):
            name = op.operator.name
            if not op.flags or name not in ("mul", "fma", "to_f32") or not op.scalar.is_float:
                continue
            b, uses = kernel.Builder.before(op.next_op), list(op.result.uses)
            exact, *rest = (b[operand].to(F64) for operand in op.operands)
            exact = exact * rest[0] if rest else exact
            exact = exact + rest[1] if name == "fma" else exact
            flushed = select(abs(exact) < LEAST, b[op.result] * 0.0, b[op.result])
            for use in uses:
                use.operation.operands[use.index] = flushed.ssa


@pytest.mark.parametrize("fused", [False, True])
def test_a_result_that_rounds_up_to_the_least_normal_survives_hardware_that_flushes(fused):
    rng = np.random.default_rng(0)
    a = (rng.uniform(1, 2, 4000) * 2.0 ** rng.integers(-120, -2, 4000)).astype(np.float32)
    near = (LEAST / a.astype(np.float64)).astype(np.float32).view(np.int32)
    b = (near + rng.integers(-2, 3, 4000, np.int32)).view(np.float32)
    a[:2], b[:2] = (0, 1 - 2**-24), (1, LEAST)
    a[::3] *= -1
    exact = np.abs(a.astype(np.float64) * b)
    assert np.count_nonzero((exact < LEAST) & (np.abs(a * b) == LEAST)) > 100
    pipeline = vyre.Pipeline([HardenFloatsPass(fused_fma=fused), FlushBeforeRounding()])
    check(["mul", "fma"], F32, [a, b, 0 * a], backend="reference", pipeline=pipeline)
    wide = a.astype(np.float64) * b
    check(["to_f32"], F64, [wide] * 3, backend="reference", pipeline=pipeline)


def test_f64_division_and_square_root_are_correctly_rounded():
    a, b = random_floats(F64, 60000, 1).copy(), random_floats(F64, 60000, 2).copy()
    rng = np.random.default_rng(3)
    a[:10000] = rng.integers(1, 1 << 52, 10000).view(np.float64)
    b[:10000] = rng.integers(1, 64, 10000)
    roots = rng.uniform(1, 2, 10000)
    a[10000:20000] = roots * np.nextafter(roots, 3)
    a[20000:30000] = rng.integers(1, 1 << 26, 10000) ** 2
    x, y = ArrayTerm(a.view(np.uint64)), ArrayTerm(b.view(np.uint64))
    with np.errstate(all="ignore"):
        assert np.array_equal(doubles.div_bits(x, y).array, bits(a / b))
        assert np.array_equal(doubles.sqrt_bits(x).array, bits(np.sqrt(a)))


@pytest.mark.parametrize("backend", SHADERS)
def test_fast_math_uses_the_built_in_functions(backend):
    program, x = applying(["exp"], F32), np.linspace(-3, 3, 64, dtype=np.float32)
    fast, exact = (vyre.compile(program, backend=backend, fast_math=f) for f in (True, False))
    assert len(fast.text) < len(exact.text) / 2
    got = fast.run({"a": x, "b": x, "c": x, "exp": x})["exp"]
    np.testing.assert_allclose(got, np.exp(x), rtol=1e-5)


@pytest.mark.parametrize("backend", SHADERS)
def test_a_float_that_is_only_moved_is_still_flushed(backend):
    body = """
        %x = k.load %data[%i] : f32
        %y = k.subgroup_shuffle %x from %i : f32
        k.store %data[%i], %y : f32"""
    data = np.uint32([1, 0x80000001, 0xFF800001, 0x3F800000]).view(np.float32)
    got = compiled(backend, body, "%data: !k.buffer<f32, read_write>", "4").run({"data": data})
    assert got["data"].view(np.uint32).tolist() == [0, 0x80000000, 0x7FC00000, 0x3F800000]


@pytest.mark.parametrize("base", ["%c0", "%i"])
@pytest.mark.parametrize("loads_first", [False, True])
@pytest.mark.parametrize("backend", SHADERS)
def test_a_lane_reads_back_a_run_of_stores_that_it_then_overwrites(backend, loads_first, base):
    lines = [f"%base = k.mul {base}, %c8 : ui32"]
    lines += [f"%at{n} = k.add %base, %c{n} : ui32" for n in range(8)]
    order = [0, 1, 4, 5, 2, 3, 6, 7]
    loads = [f"%x{n} = k.load in_bounds %in[%c{source}] : f32" for n, source in enumerate(order)]
    stores = [f"k.store in_bounds %out[%at{n}], %x{n} : f32" for n in range(8)]
    lines += loads + stores if loads_first else itertools.chain(*zip(loads, stores, strict=True))
    x = np.arange(1, 9, dtype=np.float32)
    expected = x[order]
    for step, (low, high) in enumerate([(0, 2), (4, 6), (0, 4), (2, 6)]):
        places = [low, low + 1, high, high + 1]
        lines += [f"%y{step}{n} = k.load in_bounds %out[%at{n}] : f32" for n in places]
        for n, name in zip(places, ["add", "add", "sub", "sub"], strict=True):
            lines.append(
                f"%z{step}{n} = k.{name} %y{step}{low + n % 2}, %y{step}{high + n % 2} : f32"
            )
            lines.append(f"k.store in_bounds %out[%at{n}], %z{step}{n} : f32")
        u, v = expected[places].reshape(2, 2)
        expected[places] = [*(u + v), *(u - v)]
    buffers = "%in: !k.buffer<f32, read>, %out: !k.buffer<f32, read_write>"
    got = compiled(backend, "\n".join(lines), buffers).run({"in": x, "out": 0 * x}, grid=1)
    assert got["out"].tolist() == expected.tolist()
