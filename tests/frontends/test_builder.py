"""Programs made by running Python code."""

import numpy as np
import pytest

import vyre
from vyre.dialects import program
from vyre.dialects.base import place_of

from support import BACKENDS, parse


def gcd(b, x, y):
    """A fragment."""
    larger, smaller = b.variable(x, name="larger"), b.variable(y, vyre.u32, name="smaller")
    with b.region("gcd"), b.while_(lambda: smaller.value != 0):
        larger.value, smaller.value = smaller.value, larger.value % smaller.value
    return larger.value


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fragment_can_be_used_twice_in_one_scope(backend):
    with vyre.ProgramBuilder("gcds", workgroup=4) as b:
        a, n = b.buffer("a", vyre.u32), b.parameter("n", vyre.u32)
        out = b.output("out", vyre.u32, 4)
        i = vyre.global_id()
        out[i] = gcd(b, a[i], 12) * 100 + gcd(b, a[i], n)
    inputs = {"a": np.array([8, 9, 10, 7], np.uint32), "n": 35}
    assert vyre.compile(b.program, backend).run(inputs)["out"].tolist() == [401, 301, 205, 107]


@pytest.mark.parametrize("options", [{"cout": 3}, {"count": 2.5}])
def test_a_bad_option_of_a_buffer_is_refused(options):
    with pytest.raises(vyre.CompileError, match="`a` has a bad"), vyre.ProgramBuilder("p") as b:
        b.buffer("a", vyre.u32, **options)


def test_branches_loops_and_jumps(capsys):
    with vyre.ProgramBuilder("flow", workgroup=3) as b:
        out, tile = b.buffer("out", vyre.i32), vyre.workgroup_array(vyre.i32, 3)
        i, total = b.let(vyre.local_id(), "i"), b.variable(0)
        with b.if_(i >= out.size):
            b.return_()
        with b.for_(10, -9, -3) as k:
            with b.if_(k == 4):
                b.continue_()
            with b.if_((k < -3) & (i == 0)):
                b.break_()
            with b.else_():
                total.value += k // 2
        tile[i] = total.value
        vyre.barrier()
        out[i] = tile[1 - i]
        with b.if_(i == 0):
            b.print("total", total.value)
    out = np.zeros(2, np.int32)
    vyre.compile(b.program, "reference").launch(out, grid=1)
    assert (out.tolist(), capsys.readouterr().out) == ([0, 7], "total 7\n")


def test_a_built_program_keeps_its_declarations_on_the_wire_and_as_text():
    with vyre.ProgramBuilder("copy", workgroup=2) as b:
        source = b.buffer("source", vyre.u32, "uniform", count=2, binding=3)
        target = b.buffer("target", vyre.u32, count=2, is_output=True, byte_range=(0, 4))
        b.add(program.AsyncLoadOp("source", "target", vyre.u32(4).read(), vyre.u32(4).read(), "t"))
        b.add(program.AsyncWaitOp("t"))
        target[1] = source[0]
    decoded = vyre.from_wire(vyre.to_wire(b.program))
    assert str(decoded.ops.first.buffers[0]).endswith('"source" uniform binding 3 count 2 : u32')
    assert str(parse(str(b.program))) == str(b.program)
    result = vyre.compile(decoded, "reference").run({"source": np.array([5, 6], np.uint32)})
    assert result["target"].tolist() == [6]


def test_a_long_chain_of_operators_stays_within_the_limit_on_expressions():
    with vyre.ProgramBuilder("sum", workgroup=1) as b:
        a = b.buffer("a", vyre.u32)
        a[0] = sum(a[k] for k in range(300))
    result = vyre.compile(b.program, "reference", 0).run({"a": np.ones(300, np.uint32)}, grid=1)
    assert result["a"][0] == 300


def test_ops_are_placed_at_the_line_that_built_them():
    with vyre.ProgramBuilder("placed") as b, b.if_(vyre.global_id() > 0):
        vyre.barrier()
    barrier = next(op for op in b.program.walk() if isinstance(op, program.BarrierOp))
    branch = place_of(barrier.parent_op())
    assert (branch.file, branch.line) == (__file__, place_of(barrier).line - 1)


def use_after_its_block(b):
    with b.if_(True):
        i = vyre.global_id()
    b.let(i)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda b: bool(vyre.global_id() < 3), "branch with `if_`"),
        (lambda b: range(vyre.global_id()), "a constant is needed"),
        (lambda b: len(b.buffer("a", vyre.u32)), "buffer.size"),
        (lambda b: b.else_().__enter__(), "follows no `if_`"),
        (lambda b: [b.parameter("n", vyre.u32) for _ in range(2)], "already in use"),
        (lambda b: setattr(b.variable(0), "value", 0.5), "must be an integer"),
        (lambda b: b.program, "not finished"),
        (use_after_its_block, "not defined before it, in scope"),
    ],
)
def test_a_mistake_is_refused_at_its_line(mistake, words):
    with pytest.raises(vyre.CompileError, match=words) as caught, vyre.ProgramBuilder("bad") as b:
        mistake(b)
    assert caught.value.diagnostics[0].place.file == __file__
