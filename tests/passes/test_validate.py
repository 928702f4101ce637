"""The validator's codes are all tested and documented, and bad programs never crash it."""

import random
import re

import pytest
from xdsl.context import Context

import vyre
from vyre.common.errors import SourceLocation
from vyre.dialects import program
from vyre.dialects.base import location_of
from vyre.dialects.scalars import TYPES, U32
from vyre.passes.base import walk
from vyre.passes.lower.error_codes import FIXES
from vyre.passes.lower.lower import LowerPass, ValidatePass

from support import ROOT
from support.sketch import sketch


def codes(module):
    with pytest.raises(vyre.CompileError) as caught:
        ValidatePass().apply(Context(), module)
    return [found.code for found in caught.value.diagnostics]


def test_every_code_has_a_test_of_its_message_and_a_row_in_the_manual():
    lit = "".join(p.read_text() for p in (ROOT / "tests/filecheck/passes/lower").glob("*.mlir"))
    assert set(re.findall(r"CHECK: .*(?:error|warning)\[(.+?)\]", lit)) == set(FIXES)
    manual = (ROOT / "docs/diagnostics.md").read_text()
    assert set(FIXES) <= set(re.findall(r"^\| `(.+?)` \|", manual, re.MULTILINE))


def test_a_fault_is_not_reported_again_where_its_result_is_used():
    source = """
        x = missing + 1
        if x:
            out[x] = sqrt(x)
        async_load(nowhere, out, 0, 4, t)
        wait(t)
        """
    assert codes(sketch(source, out="read_write : u32")) == ["E-UNDECLARED"] * 2


def test_validating_leaves_the_program_as_it_was():
    module = sketch("out[gid] = gid", out="read_write : u32")
    before = str(module)
    ValidatePass().apply(Context(), module)
    assert str(module) == before


def test_calls_and_nesting_together_are_refused_before_the_stack_runs_out():
    nest = "".join(f"{' ' * depth}if x:\n" for depth in range(1, 40)) + " " * 40
    functions = "".join(f"def f{k}(x):\n{nest}f{k + 1}(x)\n" for k in range(10))
    assert codes(sketch(f"{functions}def f10(x):\n stop()\nf0(gid)")) == ["V018"]


def test_statements_past_the_limit_are_refused():
    hundred = "def f():\n" + " fence(grid)\n" * 100
    assert codes(sketch(hundred + "f()\n" * 1000 + "fence(grid)")) == ["V019"]


@pytest.mark.parametrize(
    ("body", "buffers", "cause"),
    [
        ("r[0] = gid", {}, "not a function of its arguments"),
        ("x = 1", {}, "never stores"),
        ("r[0] = 1", {"other": "read_write : u32"}, "does not have the buffers of a function"),
    ],
)
def test_a_registered_program_must_be_a_function(body, buffers, cause):
    vyre.register_function("impure", sketch(body, r="read_write count 1 output : u32", **buffers))
    with pytest.raises(vyre.CompileError, match=cause):
        ValidatePass().apply(Context(), sketch("x = impure()"))


SAMPLE = """
def f(a, x):
    for k in range(3):
        if a[k] == x:
            return a[0], k
    return x, 9

x = a[gid]
y = b[cast(x, u32)]
async_load(a, b, 1, 8, t)
while gid < 3:
    x = select(y, x, x)
    y = cast(shuffle(x, 1), f32) * 2.0
    if bitcast(x, i32) > i32(0):
        break
    b[len(a)] = x
wait(t)
x, n = f(ref(a), x)
y = reduce(add, atomic(add, b, n, x) >> 1)
collective(all_gather, a, b)
trap(end, y)
"""


def test_scrambled_programs_are_refused_or_lower_to_valid_ir():
    rng, accepted = random.Random(0), 0
    elements = [*TYPES, "tensor", "vec(u8, 3)", "array(4)", "quantized(i8, 0, 0, 0, 0)"]
    for _ in range(25):
        a, b = rng.choice([rng.choices(elements, k=2), [rng.choice(elements)] * 2])
        module = sketch(SAMPLE, a=f"read_only : {a}", b=f"read_write bytes_extraction : {b}")
        for op in walk(module.body.block):
            if op.operands and rng.random() < 0.1:
                earlier = [x for y in op.parent.ops if y.is_before_in_block(op) for x in y.results]
                op.operands[len(op.operands) - 1] = rng.choice(earlier)
        # Dropping what is refused makes the rest count.
        for _ in range(20):
            for line, op in enumerate(ops := list(walk(module.body.block))):
                op.location = location_of(SourceLocation("sample", line + 1))
            try:
                LowerPass().apply(Context(), module)
            except vyre.CompileError as error:
                faulty = {ops[found.place.line - 1] for found in error.diagnostics}
                if not all(map(drop, faulty)):
                    break
            else:
                module.verify()
                accepted += 1
                break
    assert accepted > 10


def drop(op):
    """Remove a statement, or turn an expression into a number. False if that cannot be done."""
    if isinstance(op, program.KernelOp | program.ConditionOp):
        return False
    for result in op.results:
        op.parent.insert_op_before(literal := program.LiteralOp(1, U32), op)
        result.replace_all_uses_with(literal.result)
    op.detach()
    return True
