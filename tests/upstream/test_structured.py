"""Structured ops against NumPy: each mapping to the grid, fusion, and the named ops."""

# ruff: noqa: E501  # MLIR's lines are long.

import numpy as np
import pytest
from scipy.signal import correlate
from scipy.special import softmax

import vyre

from support import BACKENDS, CUDA
from support.mlir import compiled

RNG = np.random.default_rng(1)
_NAMES = {"float32": "f32", "float64": "f64", "int32": "i32", "int8": "i8", "int64": "i64"}


def integers(shape, dtype=np.float32):
    """Small ones, on which every order of additions agrees."""
    return RNG.integers(-4, 5, shape).astype(dtype)


def type_of(array, kind="tensor", *, dynamic=False):
    extents = "".join(f"{'?' if dynamic else n}x" for n in array.shape)
    return f"{kind}<{extents}{_NAMES[array.dtype.name]}>"


def one_op(op, inputs, output, tail="", *, dynamic=False):
    """A function that applies one structured op to tensors, the last of which it starts from."""
    *types, out = (type_of(x, dynamic=dynamic) for x in (*inputs, output))
    names = [f"%in{k}" for k in range(len(inputs))]
    parameters = "".join(f"{name}: {type}, " for name, type in zip(names, types, strict=True))
    return f"""func.func @f({parameters}%out: {out}) -> {out} {{
      %r = {op} ins({", ".join(names)} : {", ".join(types)}) outs(%out : {out}) {tail or f"-> {out}"}
      return %r : {out} }}"""


@pytest.mark.parametrize("backend", ["reference", "spirv", CUDA])
@pytest.mark.parametrize(
    ("shape", "axes", "dynamic"),
    [
        ((9, 2052), [1], False),
        ((1501, 70), [0], False),
        ((3, 41, 300), [0, 1, 2], False),
        ((37, 5, 29), [0, 2], True),
    ],
)
def test_sums_that_threads_share(backend, shape, axes, dynamic):
    x = integers(shape)
    start = np.array(integers(x.sum(tuple(axes)).shape))
    text = one_op(
        "linalg.reduce { arith.addf }", [x], start, f"dimensions = {axes}", dynamic=dynamic
    )
    f = compiled(text, backend)
    assert np.array_equal(f(x, start)[0], start + x.sum(tuple(axes)))
    assert any(kernel.interface.workgroup == (256, 1, 1) for kernel in f.kernels)


@pytest.mark.parametrize("shape", [(3, 0), (0, 3), (2, 5000), (700, 3)])
def test_a_maximum_without_an_identity(shape):
    body = """dimensions = [1] (%x: i8, %most: i8) {
      %more = arith.cmpi sgt, %x, %most : i8
      %new = arith.select %more, %x, %most : i8
      linalg.yield %new : i8 }"""
    x, start = integers(shape, np.int8) - 9, np.full(shape[0], -100, np.int8)
    f = compiled(one_op("linalg.reduce", [x], start, body, dynamic=True))
    assert np.array_equal(f(x, start)[0], x.max(1, initial=-100))


def test_a_reduction_that_is_not_associative_keeps_its_order():
    body = """dimensions = [0] (%x: i32, %h: i32) {
      %twice = arith.addi %h, %h : i32
      %new = arith.subi %x, %twice : i32
      linalg.yield %new : i32 }"""
    x, wanted = integers(2000, np.int32), 0
    for element in x.tolist():
        wanted = (element - 2 * wanted) % 2**32
    start = np.zeros((), np.int32)
    assert (
        compiled(one_op("linalg.reduce", [x], start, body))(x, start)[0].view(np.uint32) == wanted
    )


@pytest.mark.parametrize(
    ("name", "subscripts"),
    [
        ("matmul", "ik,kj->ij"),
        ("batch_matmul", "bik,bkj->bij"),
        ("vecmat", "k,kj->j"),
        ("dot", "k,k->"),
        ("batch_reduce_matmul", "bik,bkj->ij"),
        ("mmt4d", "ikab,jkcb->ijac"),
    ],
)
def test_contractions_widen_their_inputs(name, subscripts):
    extents = dict(zip("abcijk", (2, 3, 2, 4, 5, 6), strict=True))
    shapes = [[extents[axis] for axis in part] for part in subscripts.replace("->", ",").split(",")]
    a, b, c = (
        integers(shapes[0], np.int8) * 30,
        integers(shapes[1], np.int8) * 30,
        np.array(integers(shapes[2], np.int32)),
    )
    (result,) = compiled(one_op(f"linalg.{name}", [a, b], c))(a, b, c)
    assert np.array_equal(result, c + np.einsum(subscripts, a, b, dtype=np.int32))


def test_a_convolution_with_strides_and_dilations():
    image, weights, out = integers((1, 2, 9, 8)), integers((3, 2, 2, 3)), integers((1, 3, 4, 4))
    op = "linalg.conv_2d_nchw_fchw {strides = dense<[2, 1]> : vector<2xi64>, dilations = dense<[1, 2]> : vector<2xi64>}"
    dilated = np.zeros((3, 2, 2, 5), np.float32)
    dilated[..., ::2] = weights
    wanted = np.array([correlate(image[0], each, "valid", "direct")[0, ::2] for each in dilated])
    assert np.array_equal(
        compiled(one_op(op, [image, weights], out))(image, weights, out)[0], out + wanted
    )


def test_pooling_and_softmax():
    x, window, out = integers((1, 4, 6, 2)), integers((2, 2)), np.full((1, 2, 3, 2), -9, np.float32)
    pool = compiled(
        one_op("linalg.pooling_nhwc_max {strides = dense<2> : vector<2xi64>}", [x, window], out)
    )
    assert np.array_equal(pool(x, window, out)[0], x.reshape(1, 2, 2, 3, 2, 2).max((2, 4)))
    (result,) = compiled(one_op("linalg.softmax dimension(2)", [x], x))(x, x)
    assert np.allclose(result, softmax(x, 2))


def test_a_tiled_and_unrolled_nest_covers_every_point():
    x = integers((33, 254, 126))
    out = np.zeros((126, 254, 33), np.float32).T.copy()
    row = integers(126)
    f = compiled(
        one_op(
            "linalg.elementwise kind=#linalg.elementwise_kind<sub> indexing_maps = [affine_map<(i, j, k) -> (k, j, i)>, affine_map<(i, j, k) -> (k)>, affine_map<(i, j, k) -> (i, j, k)>]",
            [x.T, row],
            out,
        ),
        "cpu",
    )
    assert np.array_equal(f(x.T, row, out)[0], x - row)
    assert f.kernels[0].interface.workgroup == (128, 2, 1)


CHAIN = """
func.func @f(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %kept: memref<?x?xf32>, %c: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c0 : memref<?x?xf32>
  %m = memref.dim %a, %c1 : memref<?x?xf32>
  %t = memref.alloc(%n, %m) : memref<?x?xf32>
  linalg.add ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%t : memref<?x?xf32>)
  linalg.square ins(%t : memref<?x?xf32>) outs(%t : memref<?x?xf32>)
  linalg.sub ins(%t, %a : memref<?x?xf32>, memref<?x?xf32>) outs(%kept : memref<?x?xf32>)
  linalg.mul ins(%kept, %t : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  linalg.negf ins(%c : memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  memref.dealloc %t : memref<?x?xf32>
  return
}"""


@pytest.mark.parametrize("backend", ["reference", "wgsl", CUDA])
def test_a_chain_is_one_kernel_for_every_shape(backend):
    f = compiled(CHAIN, backend)
    for shape in (3, 5), (70, 9), (0, 2):
        a, b, kept, c = (integers(shape) for _ in range(4))
        assert f(a, b, kept, c) == ()
        assert np.array_equal(kept, (a + b) ** 2 - a) and np.array_equal(c, -kept * (a + b) ** 2)
    assert len(f.kernels) == 1


@pytest.mark.parametrize("same", [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)])
def test_a_fused_chain_on_one_array_twice_is_right_or_refused(same):
    arrays = [integers((3, 5)) for _ in range(4)]
    wanted = [array.copy() for array in arrays]
    for each in arrays, wanted:
        each[same[1]] = each[same[0]]
    a, b, kept, c = wanted
    t = (a + b) ** 2
    kept[:] = t - a
    c[:] = -(kept * t)
    try:
        compiled(CHAIN)(*arrays)
    except vyre.LaunchError as error:
        assert error.code == "E-OVERLAP" and 2 in same, "`c` is written last, so it may be `a`"
    else:
        assert np.array_equal(arrays, wanted)


def test_a_transpose_in_place_needs_its_temporary():
    head = "func.func @f(%a: memref<3x3xf32>) { %t = memref.alloc() : memref<3x3xf32>"
    transpose = (
        "linalg.transpose ins(%a : memref<3x3xf32>) outs({} : memref<3x3xf32>) permutation = [1, 0]"
    )
    a = integers((3, 3))
    wanted = a.T.copy()
    compiled(
        f"{head} {transpose.format('%t')} memref.copy %t, %a : memref<3x3xf32> to memref<3x3xf32> return }}"
    )(a)
    assert np.array_equal(a, wanted)
    with pytest.raises(vyre.LaunchError, match=r"<text>:2:1: error\[E-OVERLAP\]"):
        compiled(f"{head}\n{transpose.format('%a')} return }}")(a)


FILL = "linalg.fill ins(%c : f32) outs(%b : memref<2xf32>)"
SUM = "linalg.reduce { arith.addf } ins(%a : memref<2x3xf32>) outs(%b : memref<2xf32>) dimensions = [1]"
TWO = "%c = arith.constant 2.0 : f32"


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        (f"{TWO} scf.forall (%i) in (1) {{ {FILL} {SUM} }}", 5),
        (f"{TWO} affine.parallel () = () to () {{ {FILL} }}", 2),
        (
            f"""%c = affine.parallel (%i) = (0) to (3) reduce ("addf") -> f32 {{
              %x = affine.load %a[0, %i] : memref<2x3xf32> affine.yield %x : f32 }} {FILL} {SUM}""",
            6,
        ),
        (
            f"""{TWO} %v = memref.cast %b : memref<2xf32> to memref<?xf32> {FILL}
            linalg.add ins(%v, %v : memref<?xf32>, memref<?xf32>) outs(%b : memref<2xf32>)""",
            4,
        ),
        (
            f"""{TWO} {FILL} linalg.map outs(%b : memref<2xf32>) () {{ %i = linalg.index 0 : index
              %x = memref.load %b[%i] : memref<2xf32> linalg.yield %x : f32 }}""",
            2,
        ),
    ],
    ids=["in a loop", "in a loop of no axes", "of a sum", "read by a view", "read by a load"],
)
def test_a_fill_is_not_lost(body, wanted):
    b = np.zeros(2, np.float32)
    text = f"func.func @f(%a: memref<2x3xf32>, %b: memref<2xf32>) {{ {body} return }}"
    compiled(text)(np.ones((2, 3), np.float32), b)
    assert b.tolist() == [wanted] * 2


def test_a_select_of_rank_0_and_a_constant_in_a_region():
    text = """func.func @f(%c: tensor<i1>, %a: tensor<f32>) -> tensor<f32> {
      %b = tensor.generate { %t = arith.constant dense<4.0> : tensor<f32>
        %x = tensor.extract %t[] : tensor<f32> tensor.yield %x : f32 } : tensor<f32>
      %r = arith.select %c, %a, %b : tensor<i1>, tensor<f32>
      return %r : tensor<f32> }"""
    f = compiled(text)
    assert [f(np.array(c), np.array(1, np.float32))[0] for c in (True, False)] == [1, 4]


STENCIL = """
!field = !stencil.field<[-1,9]x[-1,7]x[-1,41]xf64>
!temp = !stencil.temp<?x?x?xf64>
func.func @f(%in: !field, %out: !field) {
  %old = stencil.load %in : !field -> !temp
  %slope = stencil.apply(%u = %old : !temp) -> (!temp) {
    %a = stencil.access %u[-1, 0, 1] : !temp
    %b = stencil.access %u[0, -1, -1] : !temp
    %d = arith.subf %a, %b : f64
    stencil.return %d : f64
  }
  %new = stencil.apply(%u = %slope : !temp) -> (!temp) {
    %a = stencil.access %u[0, 0, 0] : !temp
    %b = stencil.access %u[1, 1, 0] : !temp
    %d = arith.mulf %a, %b : f64
    stencil.return %d : f64
  }
  stencil.store %new to %out(<[0, 0, 0], [8, 6, 40]>) : !temp to !field
  return
}"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stencil_reaches_its_halo(backend):
    u, out = integers((10, 8, 42), np.float64), np.full((10, 8, 42), 7.0)
    wanted, slope = out.copy(), u[:-1, 1:, 2:] - u[1:, :-1, :-2]
    wanted[1:-1, 1:-1, 1:-1] = slope[:-1, :-1] * slope[1:, 1:]
    compiled(STENCIL, backend)(u, out)
    assert np.array_equal(out, wanted)
