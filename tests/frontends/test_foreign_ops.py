"""The ops and types of other dialects, in Python kernels and in the builder."""

import numpy as np
import pytest
from xdsl.dialects import arith
from xdsl.dialects.builtin import UnrealizedConversionCastOp, f32
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    result_def,
    traits_def,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure

import vyre
from vyre.dialects import kernel
from vyre.dialects.scalars import F32
from vyre.passes.lower.lower import LowerPass

from support import parse


@irdl_attr_definition
class BoxType(ParametrizedAttribute, TypeAttribute):
    name = "boxes.box"


BOX = BoxType()


@irdl_op_definition
class BoxOp(IRDLOperation):
    name = "boxes.box"
    value = operand_def(f32)
    result = result_def(BOX)
    traits = traits_def(Pure())

    def __init__(self, value):
        super().__init__(operands=[value], result_types=[BOX])


@irdl_op_definition
class UnboxOp(IRDLOperation):
    name = "boxes.unbox"
    value = operand_def(BOX)
    result = result_def(f32)
    traits = traits_def(Pure())

    def __init__(self, value):
        super().__init__(operands=[value], result_types=[f32])


class LowerBoxes(ModulePass):
    name = "lower-boxes"

    def apply(self, ctx, op):
        for inner in list(op.walk()):
            arguments = [x for region in inner.regions for x in region.block.args]
            for value in (*inner.results, *arguments):
                if value.type == BOX:
                    Rewriter.replace_value_with_new_type(value, f32)
            if isinstance(inner, BoxOp | UnboxOp):
                Rewriter.replace_op(inner, [], inner.operands)
            elif isinstance(inner, UnrealizedConversionCastOp):
                Rewriter.replace_op(inner, kernel.ConstantOp(F32.encode(np.nan), F32))


PIPELINE = vyre.Pipeline.default("reference").insert_after("vyre-lower", LowerBoxes())


def box(x):
    return vyre.emit_op(BoxOp, x)


def unbox(x):
    return vyre.emit_op(UnboxOp, x)


def doubled_past(boxed, limit):
    for _ in range(20):
        if unbox(boxed) > limit:
            return boxed
        boxed = box(unbox(boxed) * 2)
    return box(-1.0)


def test_control_flow_and_helpers_carry_a_foreign_type():
    @vyre.kernel
    def carry(a: vyre.Buffer[vyre.f32]):
        i = vyre.global_id()
        small, large = box(a[i]), box(a[i] + 100)
        chosen = small if i % 2 == 0 else large
        if i == 2:
            chosen = box(0.0)
        for _ in range(i):
            chosen = box(unbox(chosen) * 3)
        a[i] = unbox(doubled_past(chosen, 10)) + unbox(large if i & 1 else small)

    a = np.array([1, 2, 3, 4], np.float32)
    carry.launch(a, backend="reference", pipeline=PIPELINE)
    assert a.tolist() == [16 + 1, 306 + 102, -1 + 3, 2808 + 104]

    vyre.register_dialect(Dialect("boxes", [BoxOp, UnboxOp], [BoxType]))
    assert str(parse(str(carry.program))) == str(carry.program)
    with pytest.raises(vyre.CompileError, match="E-ENCODE"):
        vyre.to_wire(carry.program)


def test_the_builder_holds_a_foreign_value_in_a_variable():
    with vyre.ProgramBuilder("boxes", workgroup=2) as b:
        out, i = b.output("out", vyre.f32, 2), vyre.global_id()
        held = b.variable(b.add(BoxOp, 1.5))
        with b.if_(i == 1):
            held.value = b.add(BoxOp, vyre.f32(i) + 6)
        out[i] = b.add(UnboxOp, held.value)
        with pytest.raises(vyre.CompileError, match=r"the variable is !boxes\.box, and the new"):
            held.value = 2.0
    compiled = vyre.compile(b.program, "reference", pipeline=PIPELINE)
    assert compiled.run()["out"].tolist() == [1.5, 7]


def test_a_buffer_is_writable_only_if_an_op_may_write_to_it():
    @vyre.kernel
    def copy(a: vyre.Buffer[vyre.f32], out: vyre.Buffer[vyre.f32]):
        i = vyre.global_id()
        vyre.emit_op(kernel.StoreOp, out, i, vyre.emit_op(kernel.LoadOp, a, i) + 1)

    accesses = [buffer.access.data for buffer in copy.program.body.block.last_op.buffers]
    assert accesses == ["read_only", "read_write"]
    out = np.zeros(3, np.float32)
    copy.launch(np.arange(3, dtype=np.float32), out, backend="reference")
    assert out.tolist() == [1, 2, 3]


def test_a_convergent_op_gets_whole_workgroups():
    @vyre.kernel(workgroup=32)
    def vote(out: vyre.Buffer[vyre.u32]):
        out[0] = vyre.emit_op(kernel.BallotOp, True)

    out = np.zeros(1, np.uint32)
    vote.launch(out, threads=1, backend="reference")
    assert out[0] == 0xFFFFFFFF


def test_a_join_of_two_arms_leaves_no_placeholder():
    @vyre.kernel
    def either(a: vyre.Buffer[vyre.f32]):
        x = box(1.0) if a[0] > 0 else box(vyre.emit_op(arith.NegfOp, a[1]))
        a[0] = unbox(x)

    LowerPass().apply(None, module := either.program.clone())
    assert "-> (!boxes.box)" in str(module) and "arith.negf" in str(module)
    assert "unrealized" not in str(module)


def test_a_region_holds_expressions_and_reads_the_variables_around_it():
    module = parse("""
        vyre.program.kernel "region" workgroup(1) {
          vyre.program.parameter "n" : u32
          %r = "test.op"() ({
          ^bb0(%x: ui32):
            %e = vyre.program.untyped %x : ui32
            %n = vyre.program.var "n"
            %sum = vyre.program.apply add(%e, %n)
            %t = vyre.program.typed %sum : ui32
            "test.termop"(%t) : (ui32) -> ()
          }, {}) : () -> ui32
        }
    """)
    LowerPass().apply(None, module)
    module.verify()
    body = module.body.block.first_op.body
    inner = body.first_op.regions[0].block
    add, end = inner.ops
    assert add.name == "vyre.kernel.add" and [*add.operands] == [*inner.args, *body.args]
    assert [*end.operands] == [add.result]


def wrong_operand(a):
    box(vyre.u32(a[0]))


def arithmetic(a):
    a[0] = box(a[0]) + a[1]


def comparison(a):
    a[0] = box(a[0]) == box(a[1])


def mixed_arms(a):
    a[0] = unbox(box(a[0]) if a[1] > 0 else 1.0)


def missing_operand(a):
    vyre.emit_op(BoxOp)


@pytest.mark.parametrize(
    ("helper", "message"),
    [
        (wrong_operand, "`boxes.box` is invalid"),
        (arithmetic, "a number is needed here, not a value of type !boxes.box"),
        (comparison, "cannot be tested, compared or printed"),
        (mixed_arms, "it is !boxes.box on only some paths"),
        (missing_operand, "the op cannot be built: TypeError"),
    ],
)
def test_a_misuse_is_refused_at_its_line(helper, message):
    @vyre.kernel
    def misuse(a: vyre.Buffer[vyre.f32]):
        helper(a)

    with pytest.raises(vyre.CompileError, match=message) as caught:
        _ = misuse.program
    assert f"{__file__}:{helper.__code__.co_firstlineno + 1}:" in str(caught.value)
