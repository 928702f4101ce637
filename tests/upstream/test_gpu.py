"""Hand-written kernels of the `gpu` dialect, on every backend."""

# ruff: noqa: E501  # MLIR's lines are long.

import numpy as np
import pytest

import vyre

from support import BACKENDS
from support.mlir import by_vyre, compiled

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def kernel(signature, body, before=""):
    return f"gpu.module @m {{ {before} gpu.func @k{signature} kernel {{ {body} gpu.return }} }}"


def test_a_transpose_through_workgroup_memory(backend):
    text = kernel(
        "(%a: memref<?x?xf32>, %b: memref<?x?xf32, strided<[?, ?], offset: ?>>)"
        " workgroup(%tile : memref<4x5xf32, #gpu.address_space<workgroup>>)",
        """
        %x = gpu.thread_id x
        %y = gpu.thread_id y
        %j = gpu.global_id x
        %i = gpu.global_id y
        %v = memref.load %a[%i, %j] : memref<?x?xf32>
        memref.store %v, %tile[%y, %x] : memref<4x5xf32, #gpu.address_space<workgroup>>
        gpu.barrier
        %w = memref.load %tile[%x, %y] : memref<4x5xf32, #gpu.address_space<workgroup>>
        %p = affine.apply affine_map<(g, t, u) -> (g - t + u)>(%j, %x, %y)
        %q = affine.apply affine_map<(g, t, u) -> (g - t + u)>(%i, %y, %x)
        memref.store %w, %b[%p, %q] : memref<?x?xf32, strided<[?, ?], offset: ?>>
        """,
    )
    a, whole = np.arange(42, dtype=np.float32).reshape(6, 7), np.full((14, 6), -1, np.float32)
    compiled(text, backend).launch(a, whole[::-2], grid=(2, 2), workgroup=(4, 4))
    assert np.array_equal(whole[::-2], a.T) and (whole[::2] == -1).all()


def test_shuffles_and_reductions(backend):
    results = [
        "%up#0",
        "%down#0",
        "%idx#0",
        "%xor#0",
        "%least",
        "%cluster",
        "%all",
        "%own",
        "%where",
    ]
    stores = (f"affine.store {x}, %out[{k}, %t] : memref<9x40xi16>" for k, x in enumerate(results))
    text = kernel(
        "(%in: memref<40xi16>, %out: memref<9x40xi16>)",
        f"""
        %t = gpu.thread_id x
        %x = memref.load %in[%t] : memref<40xi16>
        %c3 = arith.constant 3 : i32
        %c8 = arith.constant 8 : i32
        %up:2 = gpu.shuffle up %x, %c3, %c8 : i16
        %down:2 = gpu.shuffle down %x, %c3, %c8 : i16
        %idx:2 = gpu.shuffle idx %x, %c3, %c8 : i16
        %xor:2 = gpu.shuffle xor %x, %c3, %c8 : i16
        %least = gpu.subgroup_reduce minui %x : (i16) -> i16
        %cluster = gpu.subgroup_reduce add %x cluster(size = 2, stride = 4) : (i16) -> i16
        %all = gpu.all_reduce maxsi %x uniform {{}} : (i16) -> i16
        %own = gpu.all_reduce %x {{
        ^bb0(%p: i16, %q: i16):
          %s = func.call @plus(%p, %q) : (i16, i16) -> i16
          gpu.yield %s : i16
        }} : (i16) -> i16
        %lane = gpu.lane_id
        %group = gpu.subgroup_id : index
        %groups = gpu.num_subgroups : index
        %id = affine.apply affine_map<(l, g, n) -> (l + g * 100 + n * 1000)>(%lane, %group, %groups)
        %where = arith.index_cast %id : index to i16
        {" ".join(stores)}
        """,
        "func.func @plus(%p: i16, %q: i16) -> i16 { %s = arith.addi %p, %q : i16 return %s : i16 }",
    )
    x = np.random.default_rng(0).integers(-(2**15), 2**15, 40, dtype=np.int16)
    out = compiled(text, backend).run(
        {"in": x, "out": np.zeros((9, 40), np.int16)}, 1, workgroup=40
    )["out"]
    t = np.arange(40)
    lane = t % 32
    for row, source in zip(out, (lane - 3, lane + 3, 0 * lane + 3, lane ^ 3), strict=False):
        wanted = x[np.where((source >= 0) & (source < 8), t - lane + source, t)]
        assert np.array_equal(row[lane < 8], wanted[lane < 8])
    bits = x.view(np.uint16)
    assert np.array_equal(
        out[4].view(np.uint16), np.where(t < 32, bits[:32].min(), bits[32:].min())
    )
    assert np.array_equal(out[5], x + x[t ^ 4])
    assert (out[6] == x.max()).all() and (out[7] == x.sum(dtype=np.int16)).all()
    assert np.array_equal(out[8], lane + t // 32 * 100 + 2000)


def test_atomics_of_every_kind(backend):
    kinds = {
        "i32": {"addi": np.sum, "muli": np.prod, "maxs": np.max, "xori": np.bitwise_xor.reduce,
                "minu": lambda x: x[x.view(np.uint32).argmin()]},
        "f32": {"addf": np.sum, "mulf": np.prod, "maximumf": np.max, "minnumf": np.min},
    }  # fmt: skip
    updates = (
        f"%{kind}_at = arith.constant {k} : index %{kind} = memref.atomic_rmw {kind} %x{type},"
        f" %{type}[%{kind}_at] : ({type}, memref<?x{type}>) -> {type}"
        for type in kinds
        for k, kind in enumerate(kinds[type])
    )
    text = kernel(
        "(%in: memref<6xi32>, %i32: memref<?xi32>, %f32: memref<?xf32>)",
        "%t = gpu.global_id x %xi32 = memref.load %in[%t] : memref<6xi32>"
        f" %xf32 = arith.sitofp %xi32 : i32 to f32 {' '.join(updates)}",
    )
    x = np.array([4, -3, 7, 2, -5, 6, 3], np.int32)
    totals = np.full(5, x[-1]), np.full(4, x[-1], np.float32)
    compiled(text, backend).launch(x[:6], *totals, grid=2, workgroup=3)
    for total, functions in zip(totals, kinds.values(), strict=True):
        assert total.tolist() == [function(x) for function in functions.values()]


def test_launches_with_tokens_globals_dynamic_memory_and_printf(backend):
    text = r"""
    module attributes {gpu.container_module} {
      gpu.module @kernels [#nvvm.target<chip = "sm_90">] {
        memref.global @calls : memref<i32> = dense<40>
        gpu.func @count(%scale: f32) kernel {
          %calls = memref.get_global @calls : memref<i32>
          %one = arith.constant 1 : i32
          %before = memref.atomic_rmw addi %one, %calls[] : (i32, memref<i32>) -> i32
          %byte = arith.constant -1 : i8
          gpu.printf "{%-4d|%03x|%u|%6.2f%%}\n", %before, %before, %byte, %scale : i32, i32, i8, f32
          gpu.return
        }
      }
      func.func private @printMemrefF32(memref<*xf32>)
      func.func @reverse(%m: memref<?xf32>, %n: index) {
        %c1 = arith.constant 1 : index
        %c8 = arith.constant 8 : index
        %bytes = arith.constant 64 : i32
        gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                   threads(%tx, %ty, %tz) in (%sx = %n, %sy = %c1, %sz = %c1)
                   dynamic_shared_memory_size %bytes private(%own : memref<1xf32, 5>) {
          %all = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
          %row = memref.view %all[%c8][%sx] : memref<?xi8, #gpu.address_space<workgroup>> to memref<?xf32, #gpu.address_space<workgroup>>
          %x = memref.load %m[%tx] : memref<?xf32>
          memref.store %x, %own[%bx] : memref<1xf32, 5>
          memref.store %x, %row[%tx] : memref<?xf32, #gpu.address_space<workgroup>>
          gpu.barrier
          %y = affine.load %row[symbol(%sx) - 1 - %tx] : memref<?xf32, #gpu.address_space<workgroup>>
          %z = memref.load %own[%by] : memref<1xf32, 5>
          %s = math.fma %y, %y, %z : f32
          memref.store %s, %m[%tx] : memref<?xf32>
          gpu.terminator
        }
        return
      }
      func.func @main() {
        %c1 = arith.constant 1 : index
        %c3 = arith.constant 3 : index
        %two = arith.constant 2.0 : f32
        %five = arith.constant 5.0 : f32
        %host = memref.alloc() : memref<3xf32>
        %t0 = gpu.wait async
        %m, %t1 = gpu.alloc async [%t0] (%c3) : memref<?xf32>
        %t2 = gpu.memset async [%t1] %m, %two : memref<?xf32>, f32
        %t3 = gpu.launch_func async [%t2] @kernels::@count blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%two : f32)
        gpu.wait [%t3]
        gpu.launch_func @kernels::@count blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1) args(%five : f32)
        affine.store %five, %m[0] : memref<?xf32>
        call @reverse(%m, %c3) : (memref<?xf32>, index) -> ()
        gpu.memcpy %host, %m : memref<3xf32>, memref<?xf32>
        gpu.dealloc %m : memref<?xf32>
        %all = memref.cast %host : memref<3xf32> to memref<*xf32>
        gpu.host_register %all : memref<*xf32>
        call @printMemrefF32(%all) : (memref<*xf32>) -> ()
        return
      }
    }"""
    first, second, _, data = by_vyre(text, backend, entry="main").splitlines()
    assert (first, second) == ("{40  |028|255|  2.00%}", "{41  |029|255|  5.00%}")
    assert data == "[9,  6,  27]"


def test_one_array_passed_twice_is_one_memory(backend):
    text = kernel(
        "(%a: memref<4xi32>, %b: memref<4xi32>, %n: i8)",
        """
        %t = gpu.thread_id x
        %wide = arith.extsi %n : i8 to i32
        memref.store %wide, %a[%t] : memref<4xi32>
        %x = memref.load %b[%t] : memref<4xi32>
        %y = arith.addi %x, %x : i32
        memref.store %y, %a[%t] : memref<4xi32>
        """,
    )
    k, a = compiled(text, backend), np.arange(5, dtype=np.int32)
    k.launch(a[:4], a[:4], 255, threads=4, workgroup=4)
    assert a.tolist() == [-2, -2, -2, -2, 4]
    with pytest.raises(vyre.LaunchError, match="`a` and `b` overlap"):
        k.launch(a[:4], a[1:], 1, grid=1, workgroup=4)
