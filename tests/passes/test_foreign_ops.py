"""Ops and types of other dialects are optimised and analysed by their traits, and by no more."""

from random import Random

import pytest
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, StringAttr
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import Dialect
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.pattern_rewriter import RewritePattern
from xdsl.traits import (
    AlwaysSpeculatable,
    Commutative,
    EffectInstance,
    IsolatedFromAbove,
    MemoryEffect,
    MemoryEffectKind,
    MemoryReadEffect,
    NoMemoryEffect,
    Pure,
)

import vyre
from vyre.dialects import kernel, registry
from vyre.dialects.attributes import Scope
from vyre.dialects.base import place_of
from vyre.dialects.verifier import verify
from vyre.frontends.text import parse_text
from vyre.passes import convergence, grid_sync, legalize, optimize, shader
from vyre.passes.analysis import uniformity
from vyre.passes.optimize.optimize import OptimizePass
from vyre.tools.fuzz.compare import Comparison, Route
from vyre.tools.fuzz.generate import generate


class ReadsFirst(MemoryEffect):
    @classmethod
    def get_effects(cls, op):
        return {EffectInstance(MemoryEffectKind.READ, op.operands[0])}


class WritesFirst(MemoryEffect):
    @classmethod
    def get_effects(cls, op):
        return {EffectInstance(MemoryEffectKind.WRITE, op.operands[0])}


class Variadic(IRDLOperation):
    inputs, outputs = var_operand_def(), var_result_def()


def define(name, *traits, **fields):
    fields |= {"name": f"mine.{name}", "traits": traits_def(*traits)}
    return irdl_op_definition(type(name, (Variadic,), fields))


@irdl_op_definition
class TripleOp(Variadic, HasFolderInterface):
    name = "mine.triple"
    traits = traits_def(Pure())

    def fold(self):
        number = kernel.constant_value(self.operands[0])
        return None if number is None else [IntegerAttr(3 * number, self.results[0].type)]


class CancelFlips(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if isinstance(inner := op.operands[0].owner, FlipOp):
            rewriter.replace(op, [], inner.operands)
            if not inner.results[0].uses:
                rewriter.erase(inner)


@irdl_op_definition
class FlipOp(Variadic, HasCanonicalizationPatternsInterface):
    name = "mine.flip"
    traits = traits_def(Pure())

    @classmethod
    def get_canonicalization_patterns(cls):
        return (CancelFlips(),)


MINE = Dialect(
    "mine",
    [
        TripleOp,
        FlipOp,
        define("unknown"),
        define("pure", Pure()),
        define("mix", Pure(), Commutative()),
        define("partial", NoMemoryEffect()),
        define("vote", Pure(), vyre.Convergent()),
        define("read", ReadsFirst(), AlwaysSpeculatable()),
        define("read_any", MemoryReadEffect()),
        define("write", WritesFirst()),
        define("block_id", Pure(), vyre.Uniform("workgroup")),
        define("lookup", ReadsFirst(), vyre.Uniform("grid", given=[1])),
        define("lane", Pure(), vyre.Divergent()),
        define("meet", vyre.Convergent(), kernel.Synchronizes("workgroup")),
        define("scope", bodies=var_region_def()),
        define("island", IsolatedFromAbove(), bodies=var_region_def()),
    ],
)
WORDS, TABLE = "!k.buffer<ui32, read_write>", "!k.buffer<ui32, read>"
PAIR = "complex<f32>"
TYPES = {"%a": WORDS, "%b": WORDS, "%table": TABLE, "%z": PAIR, "%f": "f32"}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    vyre.register_dialect(MINE)


def mine(name, *operands, gives="ui32"):
    types = ", ".join(TYPES.get(operand, "ui32") for operand in operands)
    return f'"mine.{name}"({", ".join(operands)}) : ({types}) -> ({gives})'


def module_of(*lines):
    arguments = f"%a: {WORDS}, %b: {WORDS}, %table: {TABLE}, %n: ui32, %m: ui32, %f: f32"
    start = ["%i = k.id global 0", "%c = k.lt %i, %n : ui32"]
    text = "\n".join([f'k.func "f"({arguments}) workgroup(64) {{', *start, *lines, "}"])
    return parse_text(text.replace("k.", "vyre.kernel."), "k.mlir")


def after(passes, *lines):
    module = module_of(*lines)
    for name in passes.split():
        registry.installed().all_passes[f"vyre-{name}"]()().apply(registry.make_context(), module)
        verify(module)
    return module


def named(module, name):
    return [op for op in module.walk() if op.name.removeprefix("vyre.kernel.") == name]


def in_loop(*lines):
    return ["k.for %k = %n to %m {", *lines, "k.continue", "}"]


USE = "k.store %a[%p], %q : ui32"


def test_a_folder_runs_between_ours():
    lines = ["%two = k.constant 2 : ui32", f"%six = {mine('triple', '%two')}"]
    lines += ["%p = k.add %six, %two : ui32", f"%q = {mine('triple', '%p')}", USE]
    (store,) = named(after("simplify", *lines), "store")
    assert list(map(kernel.constant_value, store.operands[1:])) == [8, 24]


def test_a_dialect_makes_its_own_constants_and_keeps_the_two_zeros_apart():
    lines = ["%x = arith.constant 2 : i32", "%y = arith.muli %x, %x : i32"]
    lines += ["%plus = arith.constant 0.0 : f32", "%minus = arith.constant -0.0 : f32"]
    module = after("simplify", *lines, '"test.op"(%y, %plus, %minus) : (i32, f32, f32) -> ()')
    made = [str(x.owner.value) for x in named(module, "test.op")[0].operands]
    assert made == ["4 : i32", "0.000000e+00 : f32", "-0.000000e+00 : f32"]


def test_a_canonicalization_pattern_may_erase_an_earlier_op():
    lines = [f"%x = {mine('flip', '%n')}", f"%p = {mine('flip', '%x')}"]
    module = after("simplify", *lines, f"%q = {mine('flip', '%n')}", USE)
    (store,), (flip,) = named(module, "store"), named(module, "mine.flip")
    assert (store.index, store.value) == (flip.operands[0], flip.results[0])


@pytest.mark.parametrize("step", ["simplify", "cse"])
@pytest.mark.parametrize(
    ("first", "second", "is_shared"),
    [
        (mine("pure", "%n"), mine("pure", "%n"), True),
        (mine("partial", "%n"), mine("partial", "%n"), True),
        (mine("mix", "%n", "%m"), mine("mix", "%m", "%n"), True),
        (mine("read", "%table"), mine("read", "%table"), True),
        (mine("pure", "%n", "%m"), mine("pure", "%m", "%n"), False),
        (mine("read", "%b"), mine("read", "%b"), False),
        (mine("vote", "%n"), mine("vote", "%n"), False),
        (mine("unknown", "%n"), mine("unknown", "%n"), False),
    ],
)
def test_what_is_shared(step, first, second, is_shared):
    (store,) = named(after(step, f"%p = {first}", f"%q = {second}", USE), "store")
    assert (store.index is store.value) == is_shared


@pytest.mark.parametrize("step", ["simplify", "cse"])
@pytest.mark.parametrize(("name", "count"), [("scope", 1), ("island", 2)])
def test_nothing_is_shared_with_an_isolated_region(step, name, count):
    inner = "%y = k.constant 2 : ui32\nk.return"
    module = after(step, "%x = k.constant 2 : ui32", f'"mine.{name}"() ({{ {inner} }}) : () -> ()')
    assert len(named(module, "constant")) == count


def test_every_result_is_shared_and_types_tell_ops_apart():
    two, other = mine("pure", "%n", gives="ui32, ui32"), mine("pure", "%n", gives="ui32, f32")
    module = after("cse", f"%p, %x = {two}", f"%y, %w = {other}", f"%v, %q = {two}", USE)
    first, _ = named(module, "mine.pure")
    assert list(named(module, "store")[0].operands[1:]) == list(first.results)


@pytest.mark.parametrize(
    ("op", "is_hoisted"),
    [
        (mine("pure", "%n"), True),
        (mine("read", "%table"), True),
        *((mine(name, "%n"), False) for name in ("partial", "vote", "unknown", "read_any")),
        (mine("read", "%b"), False),
        (mine("pure", "%k"), False),
    ],
)
def test_what_is_hoisted(op, is_hoisted):
    (store,) = named(after("licm", *in_loop(f"%x = {op}", "k.store %a[%k], %x : ui32")), "store")
    assert (store.value.owner.parent is not store.parent) == is_hoisted


@pytest.mark.parametrize(
    "name", ["pure", "partial", "vote", "read", "read_any", "write", "unknown"]
)
def test_only_what_may_write_is_kept_unused(name):
    module = after("dce", "k.if %c {", f"%x = {mine(name, '%a')}", "}")
    assert bool(named(module, "if")) == (name in ("write", "unknown"))


@pytest.mark.parametrize(
    ("between", "keeps_load", "keeps_store"),
    [
        (mine("write", "%b"), False, False),
        (mine("read", "%b"), False, False),
        (mine("read", "%a"), False, True),
        (mine("read_any"), False, True),
        (mine("write", "%a"), True, True),
        (mine("write", "%n"), True, True),
        (mine("unknown"), True, True),
    ],
)
def test_memory_effects_count_by_buffer(between, keeps_load, keeps_store):
    lines = ["k.store %a[%n], %m : ui32", f"%x = {between}", "%q = k.load %a[%n] : ui32"]
    module = after("forward-memory", *lines, "k.store %a[%n], %q : ui32")
    assert (len(named(module, "load")), len(named(module, "store"))) == (
        keeps_load,
        1 + keeps_store,
    )


@pytest.mark.parametrize(("other", "moves"), [("%b", True), ("%a", False)])
def test_loops_are_reshaped_around_effects_on_other_buffers(other, moves):
    load = ["%x = k.load %a[%k] : ui32", mine("write", other, "%x", gives="")]
    assert (len(named(after("batch-loops", *in_loop(*load)), "for")) == 2) == moves
    update = ["%x = k.atomic add %a[%n], %k : ui32", f"%y = {mine('read', other)}"]
    (atomic,) = named(after("sink-atomics", *in_loop(*update)), "atomic")
    assert isinstance(atomic.parent_op(), kernel.FuncOp) == moves


@pytest.mark.parametrize(
    ("op", "coarsens"),
    [(mine("pure", "%i"), True), (mine("pure"), False), (mine("read", "%b"), False)],
)
def test_an_op_that_may_know_its_thread_is_not_coarsened(op, coarsens):
    (function,) = after("coarsen", f"%x = {op}", "k.store %a[%i], %x : ui32").ops
    assert (function.interface.coarsening > 1) == coarsens


@pytest.mark.parametrize(
    ("op", "verdicts"),
    [
        (mine("pure", "%n"), "Uniform Uniform Uniform"),
        (mine("pure", "%i"), "Divergent Divergent Divergent"),
        (mine("pure"), "Unknown Unknown Unknown"),
        (mine("vote", "%n"), "Unknown Unknown Unknown"),
        (mine("read", "%table"), "Unknown Unknown Unknown"),
        (mine("block_id"), "Uniform Uniform Unknown"),
        (mine("lookup", "%table", "%n", "%i"), "Uniform Uniform Uniform"),
        (mine("lookup", "%table", "%i", "%n"), "Divergent Divergent Divergent"),
        (mine("lane"), "Divergent Divergent Divergent"),
        ("arith.constant 1 : i32", "Uniform Uniform Uniform"),
    ],
)
def test_uniformity(op, verdicts):
    (function,) = module_of(f"%x = {op}").ops
    value, uniformity = function.body.last_op.prev_op.results[0], vyre.Uniformity(function)
    assert [uniformity.value(value, scope).verdict for scope in Scope] == verdicts.split()


@pytest.mark.parametrize(
    ("op", "is_settled"),
    [
        (mine("read", "%a"), True),
        (mine("write", "%b"), True),
        (mine("write", "%a"), False),
        (mine("unknown", "%a"), False),
        (mine("pure", "%a", gives="memref<4xi32>"), False),
    ],
)
def test_a_load_is_uniform_unless_a_foreign_op_may_write(op, is_settled):
    module = module_of(f"%x = {op}", "%y = k.load %a[%n] : ui32")
    (load,) = named(module, "load")
    assert bool(vyre.Uniformity(module.body.block.first_op).value(load.result)) == is_settled


def test_an_op_that_synchronises_is_checked_and_predicated():
    lines = ["k.if %c {", mine("meet", gives=""), mine("write", "%a", gives=""), "}"]
    with pytest.raises(vyre.CompileError, match="divergent control flow"):
        after("check-barriers", *lines)
    module = after("predicate", *lines)
    parents = [named(module, f"mine.{name}")[0].parent_op() for name in ("meet", "write")]
    assert list(map(type, parents)) == [kernel.FuncOp, kernel.IfOp]


def test_a_return_in_a_foreign_region_is_not_predicated():
    with pytest.raises(vyre.CompileError, match=r"`mine.scope` cannot be predicated"):
        after("predicate", '"mine.scope"() ({ k.return }) : () -> ()', "k.barrier")


def test_a_foreign_value_is_computed_again_after_a_grid_sync_or_refused():
    def split(source):
        lines = ["%x = k.load %a[%i] : ui32", f"%z = {mine(source, '%x', gives=PAIR)}"]
        return after("resolve-grid-sync", *lines, "k.grid_sync", mine("unknown", "%z", gives=""))

    (user,) = named(split("pure"), "mine.unknown")
    assert user.operands[0].owner.parent is user.parent
    with pytest.raises(vyre.CompileError, match=r"complex<f32> from this `mine.unknown`"):
        split("unknown")


RIDING = f"""
%z = complex.create %f, %f : {PAIR}
%wide = k.to_u64 %i : ui32
%signless = "mine.pure"(%wide) : (ui64) -> i64
%zero = k.constant 0 : ui32
%two = k.constant 2 : ui32
%square = k.for %k = %zero to %two (%x = %z) {{
  %y = complex.mul %x, %z : {PAIR}
  k.continue %y
}}
%chosen, %big = k.if %c -> ({PAIR}, i64) {{
  %votes = k.subgroup_ballot %c
  %y = "mine.unknown"(%votes) : (ui32) -> {PAIR}
  k.yield %y, %signless
}} else {{
  %y = arith.addi %signless, %signless : i64
  k.yield %square, %y
}}
%last, %count = k.for %k = %i to %n (%x = %chosen, %same = %two) {{
  %loaded = k.load %table[%k] : ui32
  %y = "mine.pure"(%x, %loaded) : ({PAIR}, ui32) -> {PAIR}
  %twice = k.add %n, %n : ui32
  "mine.scope"() ({{
  ^bb0(%own: ui32):
    %unused = k.add %own, %twice : ui32
    k.break %y, %own
  }}, {{}}) : () -> ()
  k.continue %y, %same
}}
%voted = k.for %k = %i to %n (%x = %last) {{
  %votes = k.subgroup_ballot %c
  %y = "mine.partial"(%x, %votes) : ({PAIR}, ui32) -> {PAIR}
  k.continue %y
}}
"test.op"(%voted, %big, %count) : ({PAIR}, i64, ui32) -> ()
"""
PARTS = optimize, legalize, convergence, grid_sync, shader, uniformity
EVERY_PASS = [name for part in PARTS for name in part.PASSES]


@pytest.mark.parametrize("name", sorted(set(EVERY_PASS) - {"vyre-apply-profile"}))
def test_no_pass_minds_foreign_types_or_regions(name):
    module = after(name.removeprefix("vyre-"), RIDING)
    (user,) = named(module, "test.op")
    assert kernel.constant_bits(user.operands[2]) is None


@pytest.mark.parametrize("backend", ["cuda", "wgsl", "spirv"])
def test_a_conversion_refuses_a_foreign_op_by_name_and_line(backend):
    module = module_of(RIDING)
    line = place_of(named(module, "complex.create")[0]).line
    with pytest.raises(vyre.CompileError, match=r"`complex\.create`(.|\n)*Fix: ") as caught:
        vyre.Pipeline.default(backend).apply(module)
    assert caught.value.diagnostics[0].place.line == line


DISGUISES = {kernel.LoadOp: "mine.read", kernel.StoreOp: "mine.write"}


class Disguise(RewritePattern):
    """Turns some operators, loads and stores into ops that only their traits describe."""

    def __init__(self, seed):
        self.random = Random(seed)

    def match_and_rewrite(self, op, rewriter):
        is_plain = type(op) in DISGUISES and op.order.data == "plain" and op.in_bounds is None
        if (is_plain or isinstance(op, kernel.OperatorOp)) and self.random.random() < 0.3:
            name = DISGUISES.get(type(op), "mine.pure")
            kind = next(kind for kind in MINE.operations if kind.name == name)
            hidden = {"was": StringAttr(op.name), "with": DictionaryAttr(op.properties)}
            parts = {"operands": op.operands, "result_types": op.result_types}
            rewriter.replace(op, kind.create(**parts, attributes=hidden))


class Reveal(RewritePattern):
    def match_and_rewrite(self, op, rewriter):
        if "was" in op.attributes:
            kind = next(x for x in registry.Vyre.operations if x.name == op.attributes["was"].data)
            parts = {"operands": op.operands, "result_types": op.result_types}
            rewriter.replace(op, kind.create(**parts, properties=op.attributes["with"].data))


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_keep_their_results_with_ops_in_disguise(seed):
    steps = Disguise(seed), OptimizePass(gpu=True, subgroups=True, vectors=True), Reveal()
    route = Route("disguised", "reference", vyre.Pipeline(steps).passes)
    assert Comparison(generate(seed)).check(route) is None
