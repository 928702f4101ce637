"""Python kernels keep f32 subnormals as NumPy does, on every backend and at every level."""

import itertools
import subprocess

import numpy as np
import pytest

import vyre
from vyre import Buffer, bf16, f16, f32, f64, u32
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.dialects.operators.numerics import bits
from vyre.passes.legalize.atomics import ExpandAtomicsPass
from vyre.passes.lower.lower import LowerPass

from support import BACKENDS, finish
from support.kernels import assemble_ptx
from support.shaders import converted

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
every_backend = pytest.mark.parametrize("backend", BACKENDS)
every_level = pytest.mark.parametrize("level", [0, 2])

SIZES = [0, 2.0**-149, 3 * 2.0**-149, 1e-40, 2.0**-126 - 2.0**-149, 2.0**-126, 1.5e-38, 2.0**-120]
SIZES += [1e-20, 0.5, 1, 3, 3e38, np.inf]
EDGES = np.float32(SIZES + [-size for size in SIZES])


def assert_same_bits(got, want):
    np.testing.assert_array_equal(bits(got), bits(np.asarray(want, got.dtype)))


@every_backend
@every_level
def test_arithmetic_comparisons_and_roundings_are_numpys(backend, level):
    @vyre.kernel
    def apply(a: Buffer[f32], b: Buffer[f32], out: Buffer[f32]):
        i, n = vyre.global_id(), len(a)
        if i < n:
            x, y = a[i], b[i]
            arithmetic = (x, -x, abs(x), x + y, x - y, x * y, x / y, x / 4.0, vyre.sqrt(x))
            others = (vyre.floor(x), vyre.ceil(x), vyre.sign(x), x < y, x == y, x > 0, x != 0)
            for k, value in enumerate((*arithmetic, *others, min(x, y) + 0.0, x * 1e-40 + 1e-42)):
                out[k * n + i] = value

    x, y = np.float32(list(itertools.product(EDGES, repeat=2))).T.copy()
    want = [x, -x, abs(x), x + y, x - y, x * y, x / y, x / 4, np.sqrt(x)]
    want += [np.floor(x), np.ceil(x), np.sign(x), x < y, x == y, x > 0, x != 0]
    want += [np.minimum(x, y) + 0, x * 1e-40 + 1e-42]
    out = np.ones(len(want) * len(x), np.float32)
    apply.launch(x, y, out, threads=len(x), backend=backend, opt_level=level)
    assert_same_bits(out, np.concatenate(want))


@every_backend
@every_level
def test_literals_parameters_and_folded_constants_keep_them(backend, level):
    @vyre.kernel(workgroup=1)
    def constants(out: Buffer[f32], given: f32):
        tiny = f32(1e-20)
        for _ in range(2):
            tiny = tiny * tiny if tiny > 1e-30 else tiny + tiny
        out[0], out[1], out[2], out[3] = 1e-40, given, tiny, f32(1e-45) * f32(2.0**100)

    out, small = np.ones(4, np.float32), np.float32(1e-20)
    constants.launch(out, -3e-42, threads=1, backend=backend, opt_level=level)
    assert_same_bits(out, [1e-40, -3e-42, small * small * 2, 2.0**-49])


@every_backend
def test_casts_round_to_them_and_from_them(backend):
    @vyre.kernel
    def cast(wide: Buffer[f64], narrow: Buffer[f32], words: Buffer[u32], halves: Buffer[f32]):
        i = vyre.global_id()
        if i < len(wide):
            x = f32(wide[i])
            narrow[i], wide[i], words[i] = x, f64(x), vyre.bitcast(x, u32)
            halves[2 * i], halves[2 * i + 1] = f32(bf16(x)), f32(f16(x))

    units = np.float64([0.25, 0.5, 0.5 + 2**-40, 1.5, 2.5, 2**16, 3 * 2**15, 2**23 - 0.5, 2**23])
    wide = np.concatenate([units, -units]) * 2.0**-149
    want = wide.astype(np.float32)
    narrow, words, halves = np.ones_like(want), np.ones(len(want), np.uint32), np.tile(want, 2)
    cast.launch(wide, narrow, words, halves, threads=len(wide), backend=backend)
    assert_same_bits(narrow, want)
    assert_same_bits(wide, want)
    assert_same_bits(words.view(np.float32), want)
    assert_same_bits(halves[::2], np.rint(want.astype(np.float64) * 2.0**133) * 2.0**-133)
    assert_same_bits(halves[1::2], want.astype(np.float16))


@every_backend
def test_subgroups_move_sum_and_print_them(backend, capsys):
    @vyre.kernel(workgroup=32)
    def combine(x: Buffer[f32], out: Buffer[f32]):
        mine = x[vyre.global_id()]
        total, most = vyre.subgroup_sum(mine), vyre.subgroup_max(mine)
        third = vyre.subgroup_shuffle(mine, 3)
        if vyre.global_id() == 0:
            out[0], out[1], out[2] = total, most, third
            print(third)

    x, out = np.arange(32, dtype=np.float32) * np.float32(1e-42), np.zeros(3, np.float32)
    combine.launch(x, out, threads=32, backend=backend)
    assert_same_bits(out, [x.sum(), x.max(), x[3]])
    assert capsys.readouterr().out == f"{x[3]!s}\n"


@vyre.kernel
def add_each(cells: Buffer[f32], values: Buffer[f32]):
    i = vyre.global_id()
    if i < len(values):
        values[i] = vyre.atomic_add(cells, i % len(cells), values[i])


def check_atomic_sums(compiled):
    before, addends = np.float32(list(itertools.product(EDGES, repeat=2))).T.copy()
    cells, seen = before.copy(), addends.copy()
    compiled.launch(cells, seen, threads=len(seen))
    assert_same_bits(cells, before + addends)
    assert_same_bits(seen, before)

    total, tiny = np.zeros(1, np.float32), np.float32(1e-42)
    compiled.launch(total, np.full(200, tiny), threads=200)
    assert_same_bits(total, [200 * tiny])


@every_backend
def test_an_atomic_sum_keeps_them(backend):
    check_atomic_sums(add_each.compile(backend))


def test_the_loop_that_stands_in_for_cudas_atomic_sum_adds_rightly():
    pipeline = vyre.Pipeline([LowerPass(), ExpandAtomicsPass(floats=True)])
    check_atomic_sums(vyre.compile(add_each.program, "reference", pipeline=pipeline))
    text = finish(add_each.program.clone(), "cuda", 2, False).text.data
    assert ".add.f32" in text and ".cas.b32" in text
    assemble_ptx(text)


@every_backend
def test_a_blob_of_the_same_kernel_flushes(backend):
    @vyre.kernel(workgroup=1)
    def double(x: Buffer[f32]):
        x[0], x[1] = x[0] + x[0], -1e-40

    x = np.float32([1e-40, 1])
    blob = vyre.compile(vyre.from_wire(vyre.to_wire(double.program)), backend)
    assert_same_bits(blob.run({"x": x}, grid=1)["x"], [0, -0.0])


@pytest.mark.parametrize("sm", [70, 86, 87, 90, 100, 101, 103, 120, 121])
def test_ptx_has_a_version_that_knows_its_target(sm):
    if f"'sm_{sm}'" not in subprocess.check_output(["ptxas", "--help"], text=True):
        pytest.skip("this ptxas lacks the architecture; the one of the `test` extra has them all")
    program = add_each.program.clone()
    vyre.Pipeline([LowerPass()]).apply(program)
    assemble_ptx(converted(program, ConvertToPtxPass(sm=sm)).text.data, sm)
