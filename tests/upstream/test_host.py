"""Calling host functions, the commands, and what is refused."""

# ruff: noqa: E501  # MLIR's lines are long.

import subprocess
import sys

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, f32
from xdsl.dialects.linalg.ops import MatmulOp

import vyre
from vyre.tools.run import main as vyre_run

from support import BACKENDS, CUDA, ROOT
from support.mlir import compiled

SCALE = """
func.func @scale(%m: memref<?x2xf32>, %by: f16, %n: i8) -> (tensor<?x2xf32>, f32, i8) {
  %wide = arith.extf %by : f16 to f32
  %old = bufferization.to_tensor %m : memref<?x2xf32> to tensor<?x2xf32>
  linalg.map ins(%m : memref<?x2xf32>) outs(%m : memref<?x2xf32>) (%x: f32) {
    %y = arith.mulf %x, %wide : f32
    linalg.yield %y : f32
  }
  %first = affine.load %m[0, 1] : memref<?x2xf32>
  affine.store %wide, %m[0, 0] : memref<?x2xf32>
  %twice = arith.addi %n, %n : i8
  return %old, %first, %twice : tensor<?x2xf32>, f32, i8
}"""
TENTH = np.float32(np.float16(0.1))


def scaled(array):
    wanted = array * TENTH
    wanted[0, 0] = TENTH
    return wanted


def test_a_transfer_stops_at_the_end_of_its_view():
    view, m = "memref<2xf32, strided<[1], offset: 1>>", np.zeros(5, np.float32)
    compiled(f"""func.func @f(%m: memref<5xf32>, %i: index) {{
      %v = memref.subview %m[1] [2] [1] : memref<5xf32> to {view}
      %ones = arith.constant dense<1.0> : vector<4xf32>
      vector.transfer_write %ones, %v[%i] : vector<4xf32>, {view} return }}""")(m, 0)
    assert m.tolist() == [0, 1, 1, 0, 0]


def test_an_fma_of_f16_rounds_once():
    f = compiled("""func.func @f(%x: f16, %y: f16, %z: f16) -> f16 {
      %r = math.fma %x, %y, %z : f16 return %r : f16 }""")
    cases = {(3, 683, 2.0**-24): 2050, (-7, 293, 2.0**-24): -2050, (3, 683, 0): 2048}
    assert {operands: f(*operands)[0] for operands in cases} == cases


def test_printf_ignores_the_flags_that_c_ignores(capsys):
    compiled("""func.func @f(%x: i32) {
      gpu.printf "%-05d|%+ d|%+u|%+#03c", %x, %x, %x, %x : i32, i32, i32, i32 return }""")(321)
    assert capsys.readouterr().out == "321  |+321|321|  A\n"


@pytest.mark.parametrize("backend", BACKENDS)
def test_memrefs_change_in_place_and_results_come_back(backend):
    f, whole = compiled(SCALE, backend), np.arange(12, dtype=np.float32).reshape(2, 6)
    for view in whole.reshape(6, 2), whole[:, ::2].T:
        before, untouched = view.copy(), whole[:, 1].copy()
        old, first, twice = f(view, 0.1, 200)
        assert np.array_equal(old, before) and np.array_equal(view, scaled(before))
        assert (first, twice) == (before[0, 1] * TENTH, -112)
    assert np.array_equal(whole[:, 1], untouched)
    resident = vyre.DeviceArray.of(before, backend)
    for _ in range(2):  # The second call takes the quick way.
        before = resident.numpy()
        old = f(resident, 0.1, 0)[0]
        assert isinstance(old, vyre.DeviceArray) and np.array_equal(old, before)
        assert np.array_equal(resident, scaled(before))


@pytest.mark.parametrize("backend", [CUDA])
def test_cupy_and_torch_arrays_are_used_in_place(backend):
    import cupy
    import torch

    f, before = compiled(SCALE, backend), np.arange(8, dtype=np.float32).reshape(4, 2)
    for make in (
        cupy.asarray,
        cupy.asarray,
        lambda x: cupy.asarray(x.T.copy()).T,
        lambda x: torch.tensor(x, device="cuda"),
        lambda x: torch.tensor(x.T.copy(), device="cuda").T,
    ):
        old = f(array := make(before), 0.1, 0)[0]
        assert np.array_equal(cupy.asarray(old).get(), before)
        assert np.array_equal(cupy.asarray(array).get(), scaled(before))
        assert getattr(array, "_version", 1) == 1
    with pytest.raises(vyre.LaunchError, match="requires a gradient"):
        f(torch.ones(4, 2, device="cuda", requires_grad=True), 0.1, 0)


def test_data_stays_on_the_device_between_launches(monkeypatch):
    f = compiled(
        """func.func @f(%a: memref<8xf32>, %n: index) {
          %b = memref.alloc() : memref<8xf32>
          affine.for %k = 0 to %n {
            linalg.add ins(%a, %a : memref<8xf32>, memref<8xf32>) outs(%b : memref<8xf32>)
            linalg.copy ins(%b : memref<8xf32>) outs(%a : memref<8xf32>)
          }
          return }""",
        "wgsl",
    )
    moves, device, a = [], type(f.device), np.ones(8, np.float32)
    for name in "read", "write":
        counted = lambda *xs, name=name, own=getattr(device, name): moves.append(name) or own(*xs)  # noqa: E731, B008
        monkeypatch.setattr(device, name, counted)
    f(a, 5)
    assert moves == ["write", "read"] and (a == 32).all()


def test_a_module_built_with_xdsls_own_ops():
    type = MemRefType(f32, [2, 2])
    function = func.FuncOp("f", ([type] * 3, []))
    with ImplicitBuilder(function.body) as (a, b, c):
        MatmulOp([a, b], [c], [])
        func.ReturnOp()
    module, x, out = ModuleOp([function]), np.float32([[1, 2], [3, 4]]), np.ones((2, 2), np.float32)
    text = str(module)
    vyre.compile(module, "reference")(x, x, out)
    assert np.array_equal(out, 1 + x @ x) and str(module) == text


def test_a_huge_splat_is_never_stored():
    f = compiled(
        """func.func @f(%at: tensor<2xindex>) -> tensor<2xf32> {
          %table = arith.constant dense<2.5> : tensor<4000000000xf32>
          %e = tensor.empty() : tensor<2xf32>
          %r = linalg.map ins(%at : tensor<2xindex>) outs(%e : tensor<2xf32>) (%k: index) {
            %x = tensor.extract %table[%k] : tensor<4000000000xf32>
            linalg.yield %x : f32 }
          return %r : tensor<2xf32> }""",
        "wgsl",
    )
    assert f(np.array([3999999999, 4000000000]))[0].tolist() == [2.5, 0]


def test_what_mlir_leaves_undefined_is_the_same_on_host_and_device():
    body = """
      %zero = affine.load %m[9, 0] : memref<1x6xi8>
      %x = affine.load %m[0, 0] : memref<1x6xi8>
      %big = arith.constant 1.0e9 : f32
      %0 = arith.divsi %x, %zero : i8
      %1 = arith.remui %x, %zero : i8
      %2 = arith.shli %x, %x : i8
      %3 = arith.fptosi %big : f32 to i8
      %v = vector.from_elements %0, %1, %2, %3, %x : vector<5xi8>
      affine.vector_store %v, %m[0, 2] : memref<1x6xi8>, vector<5xi8>"""
    for code in body, f"scf.forall (%i) in (1) {{ {body} }}":
        m = np.int8([[9, 5, 5, 5, 5, 5]])
        compiled(f"func.func @f(%m: memref<1x6xi8>) {{ {code} return }}")(m)
        assert m.tolist() == [[9, 5, -1, 0, 18, 127]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((3, 3), np.float32), 1, 1), r"has the shape \(3, 3\)"),
        ((np.zeros((3, 2)), 1, 1), "holds float64"),
        ((np.broadcast_to(np.float32(1), (3, 2)), 1, 1), "is read-only"),
        ((np.zeros((3, 2), np.float32), 1, 256), "not a value of i8"),
        (([1.0], 1, 1), "is a list"),
        ((), "takes 3 arguments"),
    ],
)
def test_a_wrong_argument_is_refused(arguments, cause):
    with pytest.raises(vyre.LaunchError, match=cause):
        compiled(SCALE)(*arguments)


@pytest.mark.parametrize(
    ("type", "value"), [("ui8", 256), ("ui8", -1), ("si8", 128), ("i8", np.array(256))]
)
def test_a_narrow_integer_is_checked_against_its_type(type, value):
    f = compiled(f"func.func @f(%x: {type}) -> {type} {{ return %x : {type} }}")
    assert f(127) == (127,)
    with pytest.raises(vyre.LaunchError, match=f"not a value of {type}"):
        f(value)


def test_wrong_inputs_and_options_are_refused():
    f = compiled(text := "func.func @f(%x: i32) { return }")
    k = compiled("gpu.module @m { gpu.func @k() kernel { gpu.return } }")
    for misuse, cause in [
        (lambda: f.time({}), "`x` is missing"),
        (lambda: f.run([1]), "not a dict"),
        (lambda: k.launch(grid=1, workgroup=1, shared_bytes="x"), "bytes of shared memory"),
        (lambda: compiled(text, opt_level=9), "no optimisation level"),
    ]:
        with pytest.raises(vyre.VyreError, match=cause):
            misuse()


def test_a_library_function_with_another_signature_is_refused():
    ((line, message, fix),) = findings(
        "func.func private @printI64()\nfunc.func @main() { func.call @printI64() : () -> () return }"
    )
    assert line == 2 and "wrong signature" in message and "(number)" in fix


def findings(text, **options):
    with pytest.raises(vyre.VyreError) as caught:
        compiled(text, **options)
    return [(each.place.line, each.message, each.fix) for each in caught.value.diagnostics]


def test_all_that_is_not_supported_is_refused_in_one_run():
    found = findings("""func.func @main(%t: tensor<4xf32>, %i: tensor<1x1xindex>) {
      %0 = "nvgpu.rcp"() : () -> f32
      %1 = arith.constant 1 : i128
      %2 = "tensor.gather"(%t, %i) <{gather_dims = array<i64: 0>}> : (tensor<4xf32>, tensor<1x1xindex>) -> tensor<1xf32>
      return
    }
    func.func @unused() { "async.await"() : () -> () return }""")
    assert [(line, message) for line, message, _ in found] == [
        (2, "`nvgpu.rcp` is not supported"),
        (3, "the type `i128` of `arith.constant` is not supported"),
        (4, "`tensor.gather` on tensors is not supported"),
    ]
    assert "mlir-opt" in found[2][2] and "--one-shot-bufferize" in found[2][2]


def test_custom_syntax_that_cannot_be_read_gets_the_remedy():
    found = findings("""func.func @main(%m: memref<4xf32>, %t: tensor<4xf32>) {
      memref.prefetch %m[%i], read, locality<3>, data : memref<4xf32>
      %0 = tensor.bitcast %t : tensor<4xf32> to tensor<4xi32>
    }""")
    assert [line for line, *_ in found] == [2, 3]
    assert "mlir-opt --mlir-print-op-generic" in found[0][2] and "bufferize" in found[1][2]
    ((line, _, fix),) = findings("func.func @main() {\n%0 = arith.addi newer %a : i32 }")
    assert line == 2 and "mlir-opt --mlir-print-op-generic" in fix


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%t = gpu.thread_id x", "`gpu.thread_id` cannot run on the host"),
        ("func.call @missing() : () -> ()", "@missing, which is only declared"),
        ("%a = arith.addi %b, %b : i8 %b = arith.constant 1 : i8", "not defined before it"),
        ("LAUNCH { func.call @main(%n, %m) : (index, memref<4xi8>) -> ()", "is recursive"),
        ("LAUNCH { %a = memref.alloca(%n) : memref<?xf32>", "needs a constant size"),
        ("LAUNCH { vector.print %n : index", "cannot run in a kernel"),
        ('LAUNCH { gpu.printf "%#o", %n : index', "cannot print `%#o`"),
        ('LAUNCH { gpu.printf "%s", %n : index', "cannot print `%s`"),
        (
            "LAUNCH { %x = memref.load %m[%n] : memref<4xi8> %y = memref.atomic_rmw addi %x, %m[%n] : (i8, memref<4xi8>) -> i8",
            "of i8, in a kernel",
        ),
        (
            "LAUNCH { %c = index.cmp eq(%x0, %n) %a = memref.alloca() : memref<4xi8> %b = arith.select %c, %a, %m : memref<4xi8> %x = memref.load %b[%n] : memref<4xi8>",
            "cannot choose among memrefs",
        ),
    ],
)
def test_an_op_in_the_wrong_place_is_refused_at_its_line(body, cause):
    launch = "gpu.launch blocks(%x0, %y0, %z0) in (%g0 = %n, %g1 = %n, %g2 = %n) threads(%x1, %y1, %z1) in (%b0 = %n, %b1 = %n, %b2 = %n)"
    body = body.replace("LAUNCH", launch) + " gpu.terminator }" * ("LAUNCH" in body)
    ((line, message, _),) = findings(
        f"func.func private @missing()\nfunc.func @main(%n: index, %m: memref<4xi8>) {{\n{body}\nreturn }}"
    )
    assert line == 3 and cause in message


def test_strings_and_locations_beyond_ascii(capsys):
    line = r'vector.print str "caf\C3\A9" loc("d\C3\A9j\C3\A0.mlir":1:2)'
    compiled(f"func.func @main() {{ {line}\n return }}", "reference")()
    assert capsys.readouterr().out == "café"


def test_operands_that_differ_in_a_dynamic_extent_are_refused():
    f = compiled(
        "func.func @f(%a: memref<?xi8>, %b: memref<?xi8>) {\nlinalg.copy ins(%a : memref<?xi8>) outs(%b : memref<?xi8>) return }"
    )
    with pytest.raises(vyre.TrapError, match=r"<text>:2:1: .*differ in an extent"):
        f(np.zeros(3, np.int8), np.zeros(4, np.int8))


def test_an_atomics_number_goes_by_the_version():
    text = """module attributes {{{}}} {{ func.func @f(%x: i32, %m: memref<i32>) {{
      %old = "memref.atomic_rmw"(%x, %m) <{{kind = 11}}> : (i32, memref<i32>) -> i32 return }} }}"""
    with pytest.warns(vyre.VyreWarning, match="MLIR 22's `minu`; until 21 it was `ori`"):
        newer = compiled(text.format(""))
    older = compiled(text.format("vyre.mlir_version = 21"))
    assert [f.run({"x": 1, "m": np.int32(6)})["m"] for f in (newer, older)] == [1, 7]


def test_vyre_run_takes_inputs_by_name_and_finds_a_race_at_its_line(tmp_path, capsys):
    (
        file := tmp_path / "shift.mlir"
    ).write_text("""func.func @shift(%m: memref<2x8xi32>, %by: index) -> index {
      affine.parallel (%i) = (0) to (4) {
        %x = affine.load %m[1, %i] : memref<2x8xi32>
        affine.store %x, %m[1, %i + symbol(%by)] : memref<2x8xi32>
      }
      return %by : index }""")
    np.save(tmp_path / "m.npy", np.arange(16, dtype=np.int32).reshape(2, 8))
    command = [str(file), "--sanitize", "-i", f"m={tmp_path / 'm.npy'}", "-i"]
    assert not vyre_run([*command, "by=4"])
    printed = capsys.readouterr().out
    assert "[ 8,  9, 10, 11,  8,  9, 10, 11]" in printed and "result0: int64[] = 4" in printed
    assert vyre_run([*command, "by=1"])
    assert f"{file}:4:9: error[E-RACE]" in capsys.readouterr().err


def test_a_program_that_uses_none_of_this_does_not_import_it():
    script = """
import sys, vyre
from vyre.tools.opt import main
main([sys.argv[1], "-t", "ptx"])
vyre.compile(vyre.load(sys.argv[2]), "reference")
print(*sys.modules)"""
    files = ROOT / "examples/saxpy.py:saxpy", ROOT / "tests/regressions/f64-nan-minus-itself.mlir"
    done = subprocess.run(
        [sys.executable, "-c", script, *files], capture_output=True, text=True, check=True
    )
    loaded = set(done.stdout.splitlines()[-1].split())
    assert {name for name in loaded if "upstream" in name or "runtime.host" in name} == {
        "vyre.dialects.upstream",
        "vyre.passes.upstream",
        "vyre.passes.upstream.convert",
    }
    assert not loaded & {f"xdsl.dialects.{name}" for name in ("linalg", "gpu", "scf", "math")}
