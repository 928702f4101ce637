"""Lowering keeps the meaning of control flow, describes the launch, and stays within bounds."""

import random

import numpy as np
import pytest
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

import vyre
from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.passes.base import ops_of
from vyre.passes.lower.calls import registered_functions
from vyre.passes.lower.lower import LowerPass

from support import parse
from support.sketch import sketch

OUT = "write_only count 64 : u32"


def lowered(module):
    LowerPass().apply(Context(), module)
    module.verify()
    return kernel.functions_of(module)[0]


def run(module):
    return vyre.compile(module, "reference", 0, cache=False).run()["out"].tolist()


class RandomFunction:
    """Text that Python and `sketch` read alike, with jumps of every kind at every depth."""

    def __init__(self, seed):
        self.rng, self.count = random.Random(seed), 0
        body = self.block(["x", "y"], 0, in_loop=False)
        self.text = "\n".join(["def f(x, y):", *body, "    return x + y, 1"])

    def block(self, names, depth, in_loop):
        names, lines = list(names), []
        for _ in range(self.rng.randint(1, 4)):
            lines += self.statement(names, depth, in_loop)
        if depth and self.rng.random() < 0.5:
            jumps = [f"return {self.value(names)}, {self.count}"] + ["break", "continue"] * in_loop
            lines.append(self.rng.choice(jumps))
        return ["    " + line for line in lines]

    def value(self, names):
        return f"({self.rng.choice(names)} * 5 + {self.rng.choice(names)} + {self.count}) % 251"

    def statement(self, names, depth, in_loop):
        self.count += 1
        new, value = f"v{self.count}", self.value(names)
        kinds = ["let", "assign", "if", "if", "else", "for", "while", "endless"]
        kind = self.rng.choice(kinds if depth < 3 else kinds[:2])
        if kind in ("let", "assign"):
            names += [new] * (kind == "let")
            return [f"{new if kind == 'let' else self.rng.choice(names)} = {value}"]
        body = self.block(names, depth + 1, in_loop or kind not in ("if", "else"))
        if kind == "for":
            return [f"for {new} in range({value} % 3):", *body]
        if kind == "while":
            return [f"{new} = {value} % 3", f"while {new}:", f"    {new} = {new} - 1", *body]
        if kind == "endless":
            step = [f"    {new} = {new} + 1", f"    if {new} > 2:", f"        return {value}, 0"]
            return [f"{new} = 0", "while True:", *step, *body]
        otherwise = ["else:", *self.block(names, depth + 1, in_loop)] if kind == "else" else []
        return [f"if {value} % 3 == 0:", *body, *otherwise]


def assert_agrees_with_python(function):
    scope = {}
    exec(function, scope)
    expected = [a * 1000 + b for a, b in (scope["f"](k, k * k) for k in range(64))]
    module = sketch(f"{function}\na, b = f(gid, gid * gid)\nout[gid] = a * 1000 + b", 64, out=OUT)
    assert run(module) == expected, function
    return module


def test_random_jumps_do_what_python_does():
    for seed in range(40):
        assert_agrees_with_python(RandomFunction(seed).text)


def test_a_long_chain_of_early_leaves_does_not_nest():
    steps = "".join(
        f"    v{k + 1} = v{k} + y % 7\n    if x * 3 == {k}:\n        return v{k + 1}, v{k // 2}\n"
        for k in range(150)
    )
    assert_agrees_with_python(f"def f(x, y):\n    v0 = 1\n{steps}    return v150, v70")


def test_an_expression_outlives_the_leaves_that_follow_it():
    steps = "".join(
        f"%k{k} = vyre.program.literal {k} : u32\n"
        f"%s{k + 1} = vyre.program.apply add(%s{k}, %k{k})\n"
        f"%c{k} = vyre.program.apply eq(%s0, %k{k})\n"
        f"vyre.program.if %c{k} {{ vyre.program.leave (%s{k + 1}) }}\n"
        for k in range(40)
    )
    module = parse(f"""
        vyre.program.function "f"("x") {{
          %s0 = vyre.program.var "x"
          {steps}
          vyre.program.leave (%k35)
        }}
        vyre.program.kernel workgroup(64) {{
          vyre.program.buffer "out" {OUT}
          %i = vyre.program.id global 0
          %r = vyre.program.call "f"(%i)
          vyre.program.store "out"[%i], %r
        }}""")
    assert run(module) == [k + k * (k + 1) // 2 for k in range(40)] + [35] * 24


def test_a_branch_gives_only_the_variables_that_it_assigns():
    lets = "".join(f"v{k} = {k}\n" for k in range(50))
    function = lowered(sketch(lets + "".join(f"if gid:\n    v{k} = 0\n" for k in range(50))))
    assert [len(op.results) for op in ops_of(function, kernel.IfOp)] == [1] * 50


def test_the_deepest_program_allowed_lowers():
    nest = "".join(f"{' ' * depth}if gid > {depth}:\n" for depth in range(64))
    assert run(sketch(f"{nest}{' ' * 64}out[gid - 64] = 5", 66, out=OUT)) == [5, 5] + [0] * 62


def test_the_interface_follows_the_declarations():
    function = lowered(
        sketch(
            "",
            a="uniform count 2 : vec4u32",
            b="read_write : bf16",
            c="read_write count 5 live_out bytes 1 to 2 : i4",
            d="write_only count 1 : bool",
        )
    )
    assert [(a.role, a.dtype, a.bits, a.count) for a in function.interface.arguments] == [
        (Role.INPUT, "uint32", 128, 2),
        (Role.INOUT, "uint16", 16, 0),
        (Role.OUTPUT, "uint8", 4, 5),
        (Role.OUTPUT, "uint32", 32, 1),
    ]
    assert [kernel.layout_of(buffer).count for buffer in function.body.args] == [8, 0, 3, 1]
    assert function.interface.arguments[2].byte_range == (1, 2)


@pytest.mark.parametrize(
    ("source", "others", "sizing"),
    [
        ("", {"b": "read_write : u32"}, "b"),
        ("", {"b": "read_only : u32"}, "ab"),
        ("atomic(add, b, 0, 1)", {"b": "read_write : u32"}, "ab"),
        ("", {"b": "read_write : u32", "t": "workgroup count 1 : u32"}, "ab"),
    ],
)
def test_inputs_size_the_grid_only_if_lanes_cooperate_or_nothing_returns(source, others, sizing):
    arguments = lowered(sketch(source, a="read_only : u32", **others)).interface.arguments
    assert "".join(argument.name for argument in arguments if argument.sizes_grid) == sizing


def test_a_lowered_module_is_left_alone():
    module = sketch("out[0] = 1", out=OUT)
    assert lowered(module) is lowered(module)


def test_code_that_cannot_run_leaves_no_uses_behind():
    function = lowered(sketch("x = gid\ntrap(t, 0)\nout[x] = x", out=OUT))
    assert not function.body.args[0].uses
    assert not ops_of(function, kernel.IdOp)[0].result.uses


def function_of(expression):
    return sketch(f"r[0] = {expression}", x="read_only : u32", r="read_write count 1 output : u32")


def test_registering_again_changes_what_is_compiled_even_through_another_function():
    vyre.register_function("outer_step", function_of("inner_step(x[0]) + 1"))
    caller = sketch("out[0] = outer_step(10)", out="write_only count 1 : u32")
    for factor in (2, 3):
        vyre.register_function("inner_step", function_of(f"x[0] * {factor}"))
        assert len(registered_functions(caller)) == 2
        assert vyre.compile(caller, "reference").run()["out"] == np.uint32(10 * factor + 1)


@pytest.mark.parametrize("program", ["text", ModuleOp([])])
def test_only_a_program_can_be_registered(program):
    with pytest.raises(vyre.CompileError, match="Fix:"):
        vyre.register_function("broken", program)


def test_only_so_many_copies_may_be_pending():
    starts = "".join(f"async_load(a, out, 0, 4, t{k})\n" for k in range(1025))
    with pytest.raises(vyre.CompileError, match="more than 1,024 async copies are pending"):
        lowered(sketch(f"{starts}trap(t, 0)", a="read_only : u32", out=OUT))
