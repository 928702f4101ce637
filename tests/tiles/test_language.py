"""What tiles mean in a Python kernel, and what is refused."""

import math
import re

import numpy as np
import pytest

import vyre
from vyre import Array1D, Array2D, Buffer, f16, f32, i32, tile
from vyre.passes.tile.lower import LowerTilesPass
from vyre.tools.fuzz import tiles as fuzzer
from vyre.tools.fuzz.command import main as fuzz

from support import CUDA
from support.sources import run_cell
from support.tiles import integers, options_for

WAYS = ["reference", "cpu", "sm90", CUDA]


def scaled(t, by):
    return t * by, t.max()


@vyre.kernel
def library(a: Array2D[f32], out: Array2D[f32], counts: Array1D[i32], flags: Array2D[bool]):
    t = tile.load(a, (0, 0), (4, 8))
    doubled, greatest = scaled(t, 2)
    mixed = math.floor(t) % 3 + abs(t) % 0.75 + np.clip(doubled, -1, 1) + max(t, 0) ** 2
    tile.store(out, (0, 0), mixed + greatest + vyre.f16(t / 3))
    tile.store(counts, 0, (t > 0).sum(axis=-1) + vyre.popcount(tile.arange(4)) // 2)
    tile.store(flags, (0, 0), ~tile.load(flags, (0, 0), (4, 8)) & (t < 0).max(0))


@pytest.mark.parametrize("way", WAYS)
def test_scalar_functions_and_helpers_apply_to_each_element(way):
    a = integers(4, 8, dtype=np.float32) * np.float32(0.625)
    out, counts, flags = np.zeros_like(a), np.zeros(4, np.int32), a > 1
    library.launch(a, out, counts, flags, grid=1, **options_for(way))
    mixed = np.floor(a) % 3 + abs(a) % 0.75 + np.clip(2 * a, -1, 1) + np.maximum(a, 0) ** 2
    np.testing.assert_array_equal(out, mixed + a.max() + (a / 3).astype(np.float16))
    np.testing.assert_array_equal(counts, (a > 0).sum(1) + np.array([0, 0, 0, 1]))
    np.testing.assert_array_equal(flags, (a <= 1) & (a < 0).any(0))


@vyre.kernel
def extremes(a: Array2D[f32], out: Array2D[f32]):
    t = tile.load(a, (0, 0), (2, 64))
    tile.store(out[0], 0, t.max(1))
    tile.store(out[1], 0, tile.minimum(t, 5).min(1))


@pytest.mark.parametrize("way", WAYS)
def test_a_nan_spreads_as_in_numpy(way):
    a, out = integers(2, 64, dtype=np.float32), np.zeros((2, 2), np.float32)
    a[0, 37] = np.nan
    extremes.launch(a, out, grid=1, **options_for(way))
    np.testing.assert_array_equal(out, [a.max(1), a.min(1)])


@vyre.kernel
def shifted(a: Buffer[f16], out: Buffer[f16], by: vyre.i64):
    tile.store(out, 0, tile.load(a, by, 8, fill=9))


@pytest.mark.parametrize("way", WAYS)
def test_an_origin_is_exact(way):
    a, out = np.arange(5, dtype=np.float16), np.zeros(8, np.float16)
    for by in (-3, 2, 2**32, -(2**32) + 1, 2**63 - 1, -(2**63)):
        shifted.launch(a, out, by, grid=1, **options_for(way))
        assert out.tolist() == [k if 0 <= k < 5 else 9 for k in range(by, by + 8)]


@vyre.kernel(workgroup=64)
def among_scalars(a: Array2D[f32], out: Array2D[f32]):
    shared, lane = vyre.workgroup_array(f32, (8, 8)), vyre.local_id()
    shared[lane // 8, lane % 8] = lane
    tile.store(a, (0, 0), tile.load(a, (0, 0), (8, 8)).T + tile.load(shared, (0, 0), (8, 8)))
    out[lane // 8, lane % 8] = a[7 - lane // 8, lane % 8]


@pytest.mark.parametrize("is_lowered", [False, True])
def test_tile_accesses_are_in_order_with_the_workgroups_others(is_lowered):
    a, out = integers(8, 8, dtype=np.float32), np.zeros((8, 8), np.float32)
    expected = (a.T + np.arange(64).reshape(8, 8))[::-1]
    pipeline = vyre.Pipeline.default("reference", 0).configured(LowerTilesPass, keep=not is_lowered)
    among_scalars.launch(a, out, grid=1, backend="reference", pipeline=pipeline, sanitize="strict")
    np.testing.assert_array_equal(out, expected)


@vyre.kernel
def overlapping(out: Array1D[i32]):
    tile.store(out, 4 * vyre.workgroup_id(), tile.arange(8))


def test_the_sanitizer_sees_tiles_that_overlap():
    with pytest.raises(vyre.RaceError, match=r"out\[4\].*workgroup"):
        overlapping.launch(np.zeros(12, np.int32), grid=2, sanitize=True)


def test_no_grid_is_inferred_for_tiles():
    with pytest.raises(vyre.LaunchError, match="for tiles, `grid=`"):
        overlapping.launch(np.zeros(12, np.int32))


T = "tile.load(a, (0, 0), (16, 16))"


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("tile.zeros((48, 64), f32)", "E-SHAPE", r"not a power of two(?s:.*)use \(64, 64\)"),
        ("tile.load(a, (0, 0), (a.shape[0], 8))", "E-NOT-CONSTANT", "Const"),
        ("tile.zeros((2, 2, 2), f32)", "E-SHAPE", "one or two axes"),
        ("tile.load(a, 0, (8, 8))", "E-SHAPE", "the origin 1"),
        ("tile.zeros((1024, 1024), f32)", "E-LIMIT", r"such as \(512, 256\)"),
        (f"{T} + tile.arange(8)", "E-SHAPE", r"\(16, 16\) and \(8,\) do not broadcast"),
        (f"{T} @ tile.zeros((8, 16), f32)", "E-SHAPE", "have no product"),
        (f"{T} @ {T}.astype(vyre.f16)", "E-TYPE", "f32 and f16"),
        (f"tile.dot({T}, {T}, tile.zeros((8, 8), f32))", "E-SHAPE", r"tile.zeros\(\(16, 16\)"),
        (f"{T}[0]", "E-UNSUPPORTED", "load the part"),
        (f"{T}.mean()", "E-UNSUPPORTED", "astype, sum"),
        (f"{T}.sum(2)", "E-NOT-CONSTANT", "from -2 to 1"),
        (f"if {T} > 0: pass", "E-TYPE", "a tile"),
        (f"{T} + a", "E-TYPE", "tile.load"),
        (f"vyre.subgroup_sum({T})", "E-UNSUPPORTED", "elementwise"),
        (f"if vyre.local_id() < 3: {T}", "E-DIVERGENT", "control flow(?s:.*)own local id"),
        ("tile.load(a, (vyre.global_id(), 0), (8, 8))", "E-DIVERGENT", "origin"),
        (f"{T} * vyre.local_id()", "E-DIVERGENT", "operand"),
    ],
)
def test_a_refusal_is_at_the_users_line(line, code, said):
    source = f"@vyre.kernel\ndef k(a: vyre.Array2D[f32]):\n    {line}\n"
    kernel = run_cell(source, tile=tile)["k"]
    with pytest.raises(vyre.CompileError) as caught:
        kernel.compile("reference")
    assert caught.value.code == code
    assert re.search(said, str(caught.value))
    assert line in str(caught.value)


@vyre.kernel(workgroup=32)
def too_large(a: Array2D[f32]):
    tile.store(a, (0, 0), tile.zeros((128, 256), f32))


def test_a_tile_that_the_device_cannot_hold_is_refused_with_a_size_that_fits():
    with pytest.raises(vyre.CompileError, match=r"(?s)tile.zeros.*about \(128, 64\)"):
        too_large.compile("cpu")


@pytest.mark.parametrize("seed", range(6))
def test_fuzzed_programs(seed):
    backends = ["reference", ("sm90", "sm80", "cpu")[seed % 3]]
    assert fuzzer.examine(fuzzer.generate(seed), backends) == ("", 0)


def test_the_fuzzer_saves_a_program_that_differs(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(fuzzer.NUMPY, "load", lambda array, origin, shape, fill: np.ones(shape))
    assert fuzz(["--tiles", "--count", "1", "--backend", "reference", "-o", str(tmp_path)]) == 1
    assert "differ from NumPy's" in capsys.readouterr().out
    assert (tmp_path / "seed-0.py").read_text() == fuzzer.generate(0).source


@vyre.kernel
def centred(a: Array2D[vyre.i64], b: Array2D[f32], out: Array2D[f32], count: int):
    total = tile.zeros((32, 64), f32)
    for _ in range(count):
        total += tile.load(a, (0, 0), (32, 64)).astype(f32)
    product = tile.load(b, (0, 0), (32, 32)) @ tile.load(b, (0, 0), (32, 64))
    tile.store(out, (0, 0), product + (total - total.sum(1)[:, None]))


@pytest.mark.parametrize("way", WAYS)
def test_a_reduction_follows_the_layout_that_a_loop_gives_its_operand(way):
    a, b, out = integers(32, 64, dtype="i8"), integers(32, 64, dtype="f4"), np.zeros((32, 64), "f4")
    centred.launch(a, b, out, 2, grid=1, **options_for(way))
    np.testing.assert_array_equal(out, b[:, :32] @ b + 2 * (a - a.sum(1)[:, None]))
