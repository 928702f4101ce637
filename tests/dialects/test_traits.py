"""xDSL's own passes know the ops only by their traits. They must be right, and still useful."""

import pytest
from xdsl.dialects import scf, test
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Region
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def, traits_def
from xdsl.traits import (
    Commutative,
    MemoryEffect,
    MemoryEffectKind,
    Pure,
    get_effects,
    is_speculatable,
)
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination
from xdsl.transforms.loop_invariant_code_motion import LoopInvariantCodeMotionPass

import vyre
from vyre.dialects import kernel
from vyre.dialects.registry import Vyre, make_context
from vyre.dialects.scalars import U32
from vyre.passes.optimize.optimize import OptimizePass
from vyre.tools.fuzz.compare import Comparison, Route
from vyre.tools.fuzz.generate import generate

from support import parse

CSE = CommonSubexpressionElimination()
STOCK = [DeadCodeElimination(), CSE, CanonicalizePass()]
each_stock_pass = pytest.mark.parametrize("step", STOCK, ids=lambda step: step.name)

LOAD = "k.load %a[%n] : ui32"
BALLOT = "k.subgroup_ballot %c"
EXITS = ["k.if %c { k.return }", 'k.if %c { k.trap "t" %n }']
EXITS += ["k.for %i = %n to %m { k.if %c { k.return } k.continue }"]
ORDERS_MEMORY = [
    *(f"%x = k.load {order} %b[%n] : ui32" for order in ("stale_ok", "relaxed", "acquire")),
    "%x, %y = k.load_vector stale_ok %b[%n] : 2 x ui32",
    "k.store %a[%m], %m : ui32",
    "k.store release %b[%m], %m : ui32",
    "k.store_vector %a[%m], %m, %m : ui32",
    "%x = k.atomic or %b[%n], %n : ui32",
    "%x = k.compare_exchange %b[%n], %n, %m : ui32",
    *("k.barrier", "k.subgroup_barrier", "k.grid_sync", "k.fence grid", 'k.print "here"'),
    'k.call "f"() : () -> ()',
    "k.if %c { %x = k.load acquire %b[%n] : ui32 }",
    "k.loop { k.if %c { k.break } k.continue }",
]


def module_of(*lines):
    words = "!k.buffer<ui32, read_write>"
    head = f'k.func "f"(%a: {words}, %b: {words}, %n: ui32, %m: ui32, %c: i1) workgroup(32)'
    body = (
        "\n".join(lines)
        .replace("k.return }", "k.return\n}")
        .replace("k.continue }", "k.continue\n}")
    )
    return parse(f"{head} {{\n{body}\n}}".replace("k.", "vyre.kernel."))


def after(step, *lines):
    module = module_of(*lines)
    step.apply(make_context(), module)
    module.verify()
    return str(module)


def twice(op, *between):
    return [f"%p = {op}", *between, f"%q = {op}", "k.store %a[%p], %q : ui32"]


def is_merged(op, *between):
    return "%q" not in after(CSE, *twice(op, *between))


@each_stock_pass
@pytest.mark.parametrize("effect", ORDERS_MEMORY + EXITS)
def test_an_effect_stays_and_keeps_loads_apart(step, effect):
    assert after(step, *twice(LOAD, effect)) == str(module_of(*twice(LOAD, effect)))


@pytest.mark.parametrize("order", ["stale_ok", "relaxed", "acquire"])
def test_loads_that_watch_other_threads_are_not_merged(order):
    assert not is_merged(f"k.load {order} %a[%n] : ui32")


@pytest.mark.parametrize(
    "op",
    [
        BALLOT,
        "k.subgroup_shuffle %n from %m : ui32",
        "k.subgroup_reduce add %n : ui32",
        "k.assume_uniform subgroup %n : ui32",
    ],
)
def test_a_convergent_op_is_merged_only_among_the_same_threads(op):
    assert is_merged(op)
    assert not any(is_merged(op, exit) for exit in EXITS)
    first, second, store = twice(op)
    assert "%q" in after(CSE, first, f"k.if %c {{ {second} {store} }}")
    for jump in "break", "continue":
        body = twice(op, f"k.if %c {{ k.{jump} }}")
        assert "%q" in after(CSE, "k.for %i = %n to %m {", *body, "k.continue }")


@each_stock_pass
@pytest.mark.parametrize(
    "unused",
    [
        f"%x = {LOAD}",
        f"%x = {BALLOT}",
        '%x = k.alloc "x" : !k.buffer<ui32, workgroup, 4>',
        f"k.if %c {{ %x = {LOAD} }}",
        "k.for %i = %n to %m { k.if %c { k.break } k.continue }",
    ],
)
def test_what_has_no_effect_is_deleted(step, unused):
    assert after(step, unused) == str(module_of())


def test_plain_loads_are_merged_across_what_only_reads():
    assert is_merged(LOAD, f"%x = {BALLOT}", "k.for %i = %n to %m { k.continue }")


def test_branches_that_differ_only_in_a_type_are_not_merged():
    def branch(name, top, type):
        return f"""%{name} = k.if %c -> (i1) {{
            %top = k.constant {top} : {type}
            %one = k.constant 1 : {type}
            %less = k.lt %top, %one : {type}
            k.yield %less
        }} else {{ k.yield %c }}"""

    uses = [f"k.store %a[%n], %m if %{name} : ui32" for name in "pq"]
    unsigned = branch("p", 2**32 - 1, "ui32")
    assert "%q" in after(CSE, unsigned, branch("q", -1, "si32"), *uses)
    assert "%q" not in after(CSE, unsigned, branch("q", 2**32 - 1, "ui32"), *uses)


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        (["%y = k.add %n, %m : ui32", "%x = k.sub %y, %m : ui32"], "%n"),
        (["%y = k.add %one, %n : ui32", "%x = k.add %y, %top : ui32"], "%n"),
        (["%x = k.if %yes -> (ui32) { k.yield %n } else { k.yield %m }"], "%n"),
        (["%x = k.if %c -> (ui32) { k.yield %m } else { k.yield %m }"], "%m"),
        (["%x = k.for %i = %n to %n (%y = %m) { k.continue %i }"], "%m"),
        (["%x = k.for %i = %n to %m (%y = %m) { k.continue %y }"], "%m"),
        (["%y = k.load %b[%n] if %no : ui32", "%x = k.or %y, %m : ui32"], "%m"),
        (["k.if %yes { k.store %a[%n], %m : ui32 k.return }", "%x = k.not %n : ui32"], "%m"),
    ],
)
def test_canonicalize_applies_our_patterns(lines, value):
    constants = ["%one = k.constant 1 : ui32", f"%top = k.constant {2**32 - 1} : ui32"]
    constants += ["%yes = k.constant true", "%no = k.constant false"]
    found = after(CanonicalizePass(), *constants, *lines, "k.store %a[%n], %x if %yes : ui32")
    assert found == str(module_of(f"k.store %a[%n], {value} : ui32"))


def test_an_operator_is_commutative_if_its_row_says_so():
    commuting = {name for name, op in kernel.OPERATOR_OPS.items() if op.has_trait(Commutative)}
    assert {"add", "mul", "and", "eq"} <= commuting and not {"sub", "lt", "shl"} & commuting


def test_an_access_names_its_buffer():
    function = module_of(f"%x = {LOAD}", "k.store %b[%n], %x : ui32").body.block.first_op
    load, store, _ = function.body.ops
    a, b, *_ = function.body.args
    assert [(e.kind, e.value) for e in get_effects(load)] == [(MemoryEffectKind.READ, a)]
    assert [(e.kind, e.value) for e in get_effects(store)] == [(MemoryEffectKind.WRITE, b)]


def test_only_an_unguarded_division_that_may_fail_is_not_speculatable():
    ops = [
        "div %n, %m",
        "div proven %n, %two",
        "add no_wrap %n, %m",
        "div proven %n, %m",
        "rem proven %n, %m",
    ]
    lines = (f"%x{n} = k.{op} : ui32" for n, op in enumerate(ops))
    function = module_of("%two = k.constant 2 : ui32", *lines).body.block.first_op
    _, *made, _ = function.body.ops
    assert list(map(is_speculatable, made)) == [True, True, True, False, False]


def test_every_op_of_a_function_declares_its_effects():
    ops = {op for op in Vyre.operations if op.name.startswith("vyre.kernel.")}
    symbols = {kernel.FuncOp, kernel.DeviceFuncOp, kernel.ObjectOp}
    assert {op for op in ops if not op.has_trait(MemoryEffect)} == symbols


def test_the_ops_where_threads_meet_are_convergent():
    convergent = {op.name for op in Vyre.operations if op.has_trait(vyre.Convergent)}
    tiles = {op.name for op in Vyre.operations if op.name.startswith("vyre.tile.")}
    assert tiles - convergent == {"vyre.tile.yield"}
    names = {name.split(".")[-1] for name in convergent - tiles}
    hardware = {"ldmatrix", "mma", "elect", "wgmma_fence", "wgmma"}
    subgroup = {f"subgroup_{name}" for name in ("ballot", "shuffle", "reduce", "barrier")}
    others = {"barrier", "grid_sync", "collective", "uniform_load", "assume_uniform", "call"}
    assert names == subgroup | others | hardware


def foreign(*declared):
    @irdl_op_definition
    class ForeignOp(IRDLOperation):
        name = "mine.op"
        result = result_def(U32.type)
        traits = traits_def(*declared)

    return ForeignOp.create(result_types=[U32.type])


@pytest.mark.parametrize("convergent", [False, True])
def test_a_foreign_convergent_op_is_not_hoisted(convergent):
    op = foreign(Pure(), vyre.Convergent()) if convergent else foreign(Pure())
    bounds = test.TestOp(result_types=[IndexType()] * 3)
    body = Block([op, test.TestOp(op.results), scf.YieldOp()], arg_types=[IndexType()])
    module = ModuleOp([bounds, scf.ForOp(*bounds.results, [], Region(body))])
    LoopInvariantCodeMotionPass().apply(make_context(), module)
    assert (op.parent is body) == convergent


def test_being_convergent_does_not_say_that_an_op_has_no_effects():
    assert get_effects(foreign(vyre.Convergent())) is None


@pytest.mark.parametrize("seed", range(8))
def test_stock_passes_keep_the_results_of_random_programs(seed):
    route = Route("stock", "reference", (*STOCK, OptimizePass(), *STOCK))
    assert Comparison(generate(seed)).check(route) is None
