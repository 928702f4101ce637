"""A Python kernel's program is in SSA form, but for what control flow reassigns."""

from collections import Counter

import numpy as np

import vyre
from vyre.dialects import kernel, program
from vyre.passes.lower.lower import LowerPass


def lowered(definition):
    LowerPass().apply(None, module := definition.program.clone())
    return module


def test_only_what_control_flow_reassigns_is_a_variable():
    @vyre.kernel
    def scale(a: vyre.Buffer[vyre.u32], n: vyre.u32):
        i = vyre.global_id()
        fixed = a[i] * n + 7
        changing = fixed + n
        if fixed > 7:
            changing = n + 7
        a[i] = changing * changing

    ops = list(scale.program.walk())
    assert [op.variable.data for op in ops if type(op) is program.LetOp] == ["changing"]
    assert [op.variable.data for op in ops if type(op) is program.VarOp] == ["n", "changing"]
    assert Counter(op.bits.data for op in ops if type(op) is program.LiteralOp)[7] == 1
    hints = {value.name_hint for op in lowered(scale).walk() for value in op.results}
    assert {"i", "fixed", "changing"} <= hints


def test_a_long_chain_runs_and_is_encoded():
    @vyre.kernel
    def chain(a: vyre.Buffer[vyre.u32]):
        x = a[0]
        for _ in vyre.unroll(range(150)):
            x = x * 3 + 1
        a[0] = x

    assert not any(type(op) is program.LetOp for op in chain.program.walk())
    expected = 5
    for _ in range(150):
        expected = (expected * 3 + 1) % 2**32
    for module in (chain.program, vyre.from_wire(vyre.to_wire(chain.program))):
        a = np.array([5], np.uint32)
        vyre.compile(module, "reference", opt_level=0).launch(a, threads=1)
        assert a[0] == expected


def returns_twice(a, step):
    for k in range(4):
        if a[k] == 0:
            return 0
    total = a[0] * 9 + step
    for k in range(4):
        if a[k] == total:
            return 1
    return total * 9 + step


def test_a_constant_or_a_parameter_does_not_pass_through_the_guard_after_a_return():
    @vyre.kernel
    def early(a: vyre.Buffer[vyre.u32], step: vyre.u32):
        a[4] = returns_twice(a, step)

    module = lowered(early)
    products = [op for op in module.walk() if op.name == "vyre.kernel.mul"]
    assert [kernel.constant_value(op.operands[1]) for op in products] == [9, 9]
    sums = [op for op in module.walk() if op.name == "vyre.kernel.add"]
    assert [op.operands[1] for op in sums] == [module.body.block.first_op.body.args[1]] * 2
    a = np.array([1, 2, 3, 4, 0], np.uint32)
    early.launch(a, 2, threads=1, backend="reference")
    assert a[4] == 101
