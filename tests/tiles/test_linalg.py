"""Large contractions of `linalg` run as tiles."""

# ruff: noqa: E501  # MLIR's lines are long.

import numpy as np
import pytest

from support import CUDA
from support.mlir import compiled
from support.tiles import ON_A_GPU, SIMULATED, integers, options_for

_TYPES = {"float16": "f16", "float32": "f32", "int8": "i8", "int32": "i32"}


def memref(array, dynamic=False):
    extents = "".join(f"{'?' if dynamic else n}x" for n in array.shape)
    return f"memref<{extents}{_TYPES[array.dtype.name]}>"


def function(op, a, b, c, dynamic=False, before="", body=""):
    left, right, out = (memref(x, dynamic) for x in (a, b, c))
    return f"""func.func @f(%a: {left}, %b: {right}, %c: {out}) {{
      {before}
      {op} ins(%a, %b : {left}, {right}) outs(%c : {out}) {body}
      return }}"""


def has_tiles(kernels):
    return [kernel.interface.tiles for kernel in kernels]


@pytest.mark.parametrize("way", ["reference", "cpu", "wgsl", "spirv", *SIMULATED, *ON_A_GPU])
def test_a_product_adds_to_its_output_whatever_the_dynamic_extents(way):
    f = None
    for m, k, n in (70, 40, 24), (3, 0, 5), (9, 67, 1):
        a, b, c = integers(m, k), integers(k, n), integers(m, n, dtype=np.float32)
        f = f or compiled(function("linalg.matmul", a, b, c, dynamic=True), **options_for(way))
        expected = c + a.astype(np.float32) @ b
        f(a, b, c)
        np.testing.assert_array_equal(c, expected)
    assert way == "reference" or all(has_tiles(f.kernels))


@pytest.mark.parametrize("way", ["cpu", "sm90", *ON_A_GPU])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_a_batch_of_products_starts_from_its_fill(way, dtype):
    a, b = integers(2, 136, 80, dtype=dtype), integers(2, 80, 112, dtype=dtype)
    c = np.full((2, 136, 112), 99, np.int32 if dtype is np.int8 else np.float32)
    type, seven = ("i32", "7") if dtype is np.int8 else ("f32", "7.0")
    fill = (
        f"%z = arith.constant {seven} : {type}\nlinalg.fill ins(%z : {type}) outs(%c : {memref(c)})"
    )
    (f := compiled(function("linalg.batch_matmul", a, b, c, before=fill), **options_for(way)))(
        a, b, c
    )
    np.testing.assert_array_equal(c, 7 + a.astype(c.dtype) @ b)
    assert has_tiles(f.kernels) == [True]


def generic(*subscripts):
    maps = ", ".join(f"affine_map<(h, k, m, n) -> ({x})>" for x in subscripts)
    return f'linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction", "parallel", "parallel"]}}'


def body(multiply):
    return f"""{{ ^bb0(%x: f16, %y: f16, %total: f32):
      %p = arith.extf %x : f16 to f32
      %q = arith.extf %y : f16 to f32
      %r = {multiply} %q, %p : f32
      %s = arith.addf %r, %total : f32
      linalg.yield %s : f32 }}"""


@pytest.mark.parametrize("way", ["cpu", *SIMULATED, *ON_A_GPU])
def test_a_generic_with_its_axes_in_any_order(way):
    a, b, c = integers(72, 3, 648), integers(64, 72), np.zeros((64, 3, 648), np.float32)
    op = generic("k, h, m", "n, k", "n, h, m")
    (f := compiled(function(op, a, b, c, body=body("arith.mulf")), **options_for(way)))(a, b, c)
    np.testing.assert_array_equal(c, np.einsum("khm,nk->nhm", a, b, dtype=np.float32))
    assert has_tiles(f.kernels) == [True]


def test_another_body_or_a_small_product_has_no_tiles():
    a, b, c = integers(72, 3, 648), integers(64, 72), np.zeros((64, 3, 648), np.float32)
    op = generic("k, h, m", "n, k", "n, h, m")
    other = compiled(function(op, a, b, c, body=body("arith.subf")), backend="cpu")
    small = compiled(function("linalg.matmul", b, b.T, c[:, 0, :64]), backend="cpu")
    assert has_tiles([*other.kernels, *small.kernels]) == [False, False]


@pytest.mark.parametrize("way", ["sm90", CUDA])
def test_only_aligned_memrefs_get_the_fast_copies(way):
    room, c = integers(128 * 128 + 1), np.zeros((128, 128), np.float32)
    views = room[:-1].reshape(128, 128), room[1:].reshape(128, 128)
    f = compiled(function("linalg.matmul", views[0], views[0], c), **options_for(way))
    for a in views:
        c[:] = 0
        f(a, a, c)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ a)
    assert any(argument.tensor for argument in f.kernels[0].interface.arguments)


def test_a_product_of_subviews():
    a, c = integers(140, 140), np.zeros((128, 128), np.float32)
    view = "memref<128x128xf16, strided<[140, 1], offset: 283>>"
    text = f"""func.func @f(%a: {memref(a)}, %c: {memref(c)}) {{
      %v = memref.subview %a[2, 3] [128, 128] [1, 1] : {memref(a)} to {view}
      linalg.matmul ins(%v, %v : {view}, {view}) outs(%c : {memref(c)})
      return }}"""
    compiled(text, **options_for("sm90"))(a, c)
    np.testing.assert_array_equal(c, a[2:130, 3:131].astype(np.float32) @ a[2:130, 3:131])
