"""Operators that are added from outside."""

import runpy

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, i32, u32, u64
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.dialects.kernel import OPERATOR_OPS
from vyre.dialects.operators import OPERATORS, select

from support import BACKENDS, ROOT, parse
from support.kernels import assemble_ptx


@pytest.fixture(autouse=True)
def _forget_definitions():
    yield
    for name in [name for name, row in OPERATORS.items() if not row.is_built_in]:
        del OPERATORS[name], OPERATOR_OPS[name]


def applying(function):
    @vyre.kernel
    def apply(data: Buffer[u32]):
        data[vyre.global_id()] = function(data[vyre.global_id()])

    return apply


def run(kernel, backend="reference"):
    kernel.compile(backend).launch(data := np.arange(4, dtype=np.uint32))
    return data.tolist()


def text_of(kernel, backend, **options):
    pipeline = vyre.Pipeline.default(backend).configured(ConvertToPtxPass, **options)
    pipeline.apply(module := kernel.program.clone())
    return module.ops.first.text.data


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_example_runs(backend):
    matvec = runpy.run_path(str(ROOT / "examples/passes/dp4a.py"))["matvec"]
    matrix = np.random.default_rng(1).integers(-128, 128, (40, 32), np.int8)
    words, y = matrix.view(np.uint32), np.zeros(40, np.int32)
    matvec.compile(backend).launch(words, words[0], y, threads=40)
    np.testing.assert_array_equal(y, matrix.astype(np.int32) @ matrix[0])


@pytest.mark.parametrize("backend", BACKENDS)
def test_each_target_prints_its_own_spelling(backend):
    clamp = vyre.define_operator(
        "clamp",
        [u32],
        u32,
        compute=lambda x: np.clip(x.astype(np.int64), 1, 2),
        ptx="max.u32 {d}, {0}, 1; min.u32 {d}, {d}, 2;",
        wgsl="clamp({0}, 1u, 2u)",
        spirv="OpExtInst {T} %glsl UClamp {0} %u32_1 %u32_2",
        llvm="{d}.low = call i32 @llvm.umax.i32(i32 {0}, i32 1)\n"
        "{d} = call i32 @llvm.umin.i32(i32 {d}.low, i32 2)",
    )
    assert run(applying(lambda x: clamp(x) + clamp(7)), backend) == [3, 3, 4, 4]


@pytest.mark.parametrize("backend", BACKENDS)
def test_operands_of_several_types_and_formulas_over_other_definitions(backend):
    high = vyre.define_operator("high", [u64, u32], u32, formula=lambda x, k: (x >> 32).to(u32) + k)
    mix = vyre.define_operator(
        "mix",
        [f32, u32, bool],
        u32,
        formula=lambda scale, x, keep: select(keep, high(x.to(u64) << 33, 1), (scale * 2).to(u32)),
    )
    assert run(applying(lambda x: mix(x * 1.5, x, x % 2 == 0)), backend) == [1, 3, 5, 9]


def test_a_formula_with_wide_steps_needs_no_wide_shader():
    top = vyre.define_operator("top", [u32], u32, formula=lambda x: (x.to(u64) * 999 >> 32).to(u32))
    assert "u64" not in text_of(applying(top), "wgsl")


@pytest.mark.parametrize("backend", ["reference", "wgsl"])
def test_a_new_definition_misses_the_cache_even_through_another(backend):
    results = []
    for step in (1, 2):
        inner = vyre.define_operator("inner", [u32], u32, formula=lambda x, step=step: x + step)
        if step == 1:
            vyre.define_operator("outer", [u32], u32, formula=lambda x, inner=inner: inner(x) * 2)
        results.append(run(applying(vyre.operator("outer")), backend))
    assert results == [[2, 4, 6, 8], [4, 6, 8, 10]]


def test_a_launch_notices_a_new_definition():
    shift = applying(lambda x: vyre.operator("shift")(x))
    for step in (1, 2):
        vyre.define_operator("shift", [u32], u32, formula=lambda x, step=step: x + step)
        shift.launch(data := np.zeros(2, np.uint32))
        assert data.tolist() == [step] * 2


def test_a_spelling_waits_for_its_architecture():
    new = {"ptx": "max.relu.s32 {d}, {0}, {0};", "sm": 90, "ptx_version": "8.0"}
    relu = vyre.define_operator("relu", [i32], i32, formula=lambda x: x.apply("max", 0), **new)
    old, recent = (text_of(applying(relu), "cuda", sm=sm) for sm in (80, 90))
    assert "relu" not in old and "max.relu" in recent
    assemble_ptx(old, 80)
    assemble_ptx(recent, 90)

    relu = vyre.define_operator("relu", [i32], i32, compute=lambda x: np.maximum(x, 0), **new)
    with pytest.raises(vyre.CompileError, match=r"no PTX for `vyre.kernel.relu` before sm_90"):
        text_of(applying(relu), "cuda", sm=80)
    with pytest.raises(
        vyre.CompileError, match=r"(?s)test_define_operator.py.*a spelling as `wgsl`"
    ):
        text_of(applying(relu), "wgsl")


def test_wrong_operands_are_refused_in_python_and_in_text():
    pack = vyre.define_operator("pack", [u32, f32], u32, formula=lambda a, b: a + b.apply("bits"))
    with pytest.raises(vyre.CompileError, match="takes 2 operands, not 1"):
        run(applying(pack))
    with pytest.raises(vyre.CompileError, match="an operand of `pack`"):
        run(applying(lambda x: pack(1.5, x)))
    with pytest.raises(Exception, match=r"`pack` takes \(u32, f32\), not \(f32, f32\)"):
        parse('vyre.kernel.func "k"(%x: f32) workgroup(1) { %y = vyre.kernel.pack %x, %x : f32 }')


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        *(({"name": name}, "has an op of that name") for name in ("add", "load", "logical_or")),
        *(({"name": name}, "no name for an op") for name in ("a.b", "", 3, "x\n")),
        ({"operands": u32}, "no list of operand types"),
        ({"operands": []}, "no list of operand types"),
        ({"result": vyre.u8}, "vyre.u8 is not a type that computes"),
        ({"formula": None}, "no meaning"),
        ({"formula": lambda a: a}, "`formula` fails: TypeError"),
        ({"formula": lambda a, b: a < b}, "it gives bool, not u32"),
        ({"formula": lambda a, b: a if a < b else b}, "no truth value"),
        ({"formula": lambda a, b: a.apply("nothing")}, "KeyError: 'nothing'"),
        ({"compute": lambda a, b: a / b}, "it gives float64"),
        ({"compute": lambda a, b: np.sum(a)}, r"of shape \(\)"),
        ({"compute": np.add}, "by `compute`, but .* by `formula`"),
        ({"commutative": True}, "swapped operands"),
        ({"commutative": True, "operands": [u32, i32]}, "cannot be commutative"),
        ({"ptx": "sub.u32 {d}, {0}, {2};"}, "`ptx` is not a template"),
        ({"ptx": "sub.u32 {d}, {0}, {1}"}, "`ptx` is incomplete"),
        ({"wgsl": 3}, "`wgsl` is not a template"),
        ({"sm": "90"}, "malformed"),
    ],
)
def test_a_bad_definition_is_refused_and_leaves_nothing(changes, message):
    good = {"name": "minus", "operands": [u32, u32], "result": u32, "formula": lambda a, b: a - b}
    with pytest.raises(vyre.InputError, match=f"(?s){message}.*Fix: "):
        vyre.define_operator(**good | changes)
    assert "minus" not in OPERATORS


def test_a_definition_may_not_rest_on_the_one_that_it_replaces():
    twice = vyre.define_operator("twice", [u32], u32, formula=lambda x: x * 2)
    with pytest.raises(vyre.InputError, match="uses the operator itself"):
        vyre.define_operator("twice", [u32], u32, formula=lambda x: twice(x) + 1)


def test_a_blob_cannot_hold_one():
    twice = vyre.define_operator("twice", [u32], u32, formula=lambda x: x * 2)
    with pytest.raises(vyre.VyreError, match="twice"):
        vyre.to_wire(applying(twice).program)
