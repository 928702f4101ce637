"""Memory and control flow on both shader backends, where drivers have gone wrong."""

import math
import sys
from dataclasses import replace

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.passes.shader.branches import FlattenBranchesPass

from support.shaders import SHADERS, SUBGROUPS, compiled, converted, module, words

pytestmark = pytest.mark.parametrize("backend", SHADERS)


def run(backend, body, out, grid=1, workgroup="1"):
    built = compiled(backend, body, workgroup=workgroup)
    return built.run({"out": np.array(out, np.uint32)}, grid=grid)["out"].tolist()


def storing(cases, prelude=""):
    """Each case's result as a u32, in the next element."""
    lines = [prelude]
    for n, case in enumerate(cases):
        lines.append(f"%r{n} = k.{case}")
        cast = f"k.to_u32 %r{n} : si32" if case.endswith("si32") else f"k.or %r{n}, %c0 : ui32"
        lines += [f"%w{n} = {cast}", f"k.store %out[%c{n}], %w{n} : ui32"]
    return "\n".join(lines)


@pytest.mark.parametrize("loaded", [True, False], ids=["loaded", "literal"])
def test_division_and_shift_corners_are_defined_and_compile(backend, loaded):
    numbers = {"zero": 0, "seven": 7, "far": 33, "two": 2, "m1": -1, "m7": -7, "least": -(2**31)}
    prelude = ""
    for name, number in numbers.items():
        source = f"k.add %c{number % 2**32}, %i" if loaded else f"k.constant {number % 2**32}"
        signed = f"k.to_i32 %{name} : ui32" if loaded else f"k.constant {number} : si32"
        prelude += f"%{name} = {source} : ui32\n%s{name} = {signed}\n"
    cases = {
        "div %seven, %zero : ui32": -1,
        "rem %seven, %zero : ui32": 0,
        "div proven %seven, %two : ui32": 3,
        "div %sleast, %sm1 : si32": -(2**31),
        "rem %sm7, %stwo : si32": -1,
        "div %sm7, %stwo : si32": -3,
        "shr %sm7, %sfar : si32": -4,
        "shl %seven, %far : ui32": 14,
        "shl %m1, %two : ui32": -4,
        "sub %two, %seven : ui32": -5,
        "neg %sleast : si32": -(2**31),
        "mul_high %m1, %seven : ui32": 6,
        "clz %sm1 : si32": 0,
        "clz %szero : si32": 32,
    }
    got = run(backend, storing(cases, prelude), [9] * len(cases))
    assert got == [number % 2**32 for number in cases.values()]


def test_accesses_out_of_range_do_nothing(backend):
    prelude = """
        %tile = k.alloc "tile" : !k.buffer<ui32, workgroup, 4>
        k.store %tile[%c3], %c7 : ui32
        k.store %tile[%c4], %c8 : ui32
        k.store %out[%c1073741829], %c8 : ui32"""
    cases = ["load %tile[%c4] : ui32", "load %tile[%c3] : ui32", "load %out[%c1073741829] : ui32"]
    cases += ["atomic add %out[%c100], %c1 : ui32", "load %out[%c4294967295] : ui32"]
    assert run(backend, storing(cases, prelude), [1] * 6) == [0, 7, 0, 0, 0, 1]


def test_workgroup_memory_starts_as_zeros_in_every_workgroup(backend):
    body = """
        %tile = k.alloc "tile" : !k.buffer<ui32, workgroup, 1>
        %x = k.load %tile[%c0] : ui32
        k.store %out[%i], %x : ui32
        k.store %tile[%c0], %c77 : ui32
        %y = k.load %tile[%i] : ui32
        k.store %out[%c40], %y : ui32"""
    assert run(backend, body, [5] * 40, grid=40) == [0] * 40


def test_exactly_one_compare_exchange_wins(backend):
    body = """
        %mine = k.add %i, %c1 : ui32
        %old = k.compare_exchange %out[%c0], %c0, %mine : ui32
        k.store %out[%mine], %old : ui32"""
    winner, *seen = run(backend, body, [0] * 65, workgroup="64")
    assert seen == [0 if lane + 1 == winner else winner for lane in range(64)]


def test_a_barrier_orders_storage_as_well(backend):
    body = """
        %last = k.eq %i, %c63 : ui32
        k.store %out[%c64], %c5 if %last : ui32
        k.barrier
        %x = k.load %out[%c64] : ui32
        k.store %out[%i], %x : ui32"""
    assert run(backend, body, [0] * 65, workgroup="64") == [5] * 65


def test_carried_values_are_copied_all_at_once(backend):
    body = """
        %n = k.load %out[%c0] : ui32
        %x, %y, %z = k.for %j = %c0 to %n (%a = %c1, %b = %c2, %c = %c3) {
          %odd = k.eq %j, %c1 : ui32
          k.if %odd { k.continue %b, %a, %c }
          %done = k.eq %j, %c3 : ui32
          k.if %done { k.break %c, %b, %a }
          k.continue %b, %c, %a
        }
        k.store %out[%c0], %x : ui32
        k.store %out[%c1], %y : ui32
        k.store %out[%c2], %z : ui32"""
    built = compiled(backend, body)
    results = [built.run({"out": words(n, 0, 0)}, grid=1)["out"].tolist() for n in (0, 2, 9)]
    assert results == [[1, 2, 3], [3, 2, 1], [3, 1, 2]]


def test_a_return_leaves_every_loop(backend):
    body = """
        k.for %j = %c0 to %c4 {
          k.loop {
            %mine = k.eq %i, %j : ui32
            k.if %mine { k.return } else { k.break }
            k.continue
          }
          k.continue
        }
        k.store %out[%i], %c1 : ui32"""
    assert run(backend, body, [0] * 6, workgroup="6") == [0, 0, 0, 0, 1, 1]


@pytest.mark.parametrize("loops", [0, 1])
def test_branches_nest_past_the_limits_of_wgsl_and_llvmpipe(backend, loops):
    program = module("")
    (function,) = kernel.functions_of(program)
    b = kernel.Builder.before(function.body.last_op)
    lane = b.id(IdKind.GLOBAL)

    def nest(level):
        if level == 135:
            return [b.constant(1000)]
        if loops and level == 50:
            return b.for_(0, 2, lambda *_: branch(level), [0])
        return branch(level)

    def branch(level):
        return [b.if_(lane > level, lambda: nest(level + 1), lambda: [b.constant(level)])[0] + 1]

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 1000)
    try:
        b.store(function.body.args[0], lane, *nest(0))
        got = vyre.compile(program, backend=backend, opt_level=0).run({"out": words(*[0] * 136)})
    finally:
        sys.setrecursionlimit(limit)
    assert got["out"].tolist() == [2 * lane + 1 for lane in range(135)] + [1135]


@pytest.mark.parametrize("jump", ["return", "continue", "break"])
def test_a_long_row_of_early_exits_is_obeyed(backend, jump):
    body = "\n".join(
        f"""%t{n} = k.eq %i, %c{n} : ui32
            k.if %t{n} {{ k.store %out[%i], %c{n + 1} : ui32 k.{jump} }}"""
        for n in range(90)
    )
    body += "\nk.store %out[%i], %c500 : ui32"
    if jump != "return":
        body = f"k.for %j = %c0 to %c2 {{ {body} k.continue }}"
    assert run(backend, body, [0] * 91, workgroup="91") == [*range(1, 91), 500]


@pytest.mark.parametrize("order", ["", "stale_ok"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_neighbours_in_a_word_do_not_disturb_each_other(backend, dtype, order):
    info = np.iinfo(dtype)
    sign = "s" if info.min else "u"
    element, scalar = f"{sign}i{info.bits}", f"{sign}i32"
    body = f"""
        %x = k.load %in[%i] : {scalar}
        k.store %wide[%i], %x : {scalar}
        %y = k.mul %x, %x : {scalar}
        k.store {order} %out[%i], %y : {scalar}"""
    arguments = f"""%in: !k.buffer<{element}, read>, %out: !k.buffer<{element}, read_write>,
        %wide: !k.buffer<{scalar}, read_write>"""
    x = np.random.default_rng(0).integers(info.min, info.max, 131, dtype, endpoint=True)
    inputs = {"in": x, "out": x[:-2], "wide": np.ones(134, np.int32 if info.min else np.uint32)}
    got = compiled(backend, body, arguments, "64").run(inputs)
    assert got["out"].tolist() == (x * x)[:-2].tolist()
    assert got["wide"].tolist() == [*x.tolist(), 0, 0, 0]


def test_the_last_workgroup_to_arrive_sees_what_the_others_released(backend):
    body = """
        %slot = k.add %i, %c2 : ui32
        k.store %out[%slot], %slot : ui32
        k.fence grid
        %ticket = k.atomic add %out[%c0], %c1 : ui32
        %last = k.eq %ticket, %c99 : ui32
        k.if %last {
          %flag = k.load acquire %out[%c0] : ui32
          %sum = k.for %j = %c2 to %c102 (%s = %flag) {
            %x = k.load %out[%j] : ui32
            %next = k.add %s, %x : ui32
            k.continue %next
          }
          k.store release %out[%c1], %sum : ui32
        }"""
    assert run(backend, body, [0] * 102, grid=100)[1] == 100 + sum(range(2, 102))


def test_scalars_of_every_type_arrive(backend):
    types = {
        "i1": True,
        "ui64": 2**63 + 5,
        "si32": -3,
        "f64": 1 / 3,
        "f32": 1e-40,
        "si64": -(2**40),
    }
    arguments = ", ".join(f"%{type}: {type}" for type in types)
    body = "\n".join(
        f"%x{n} = k.{'bits' if type[0] == 'f' else 'to_f64'} %{type} : {type}\n"
        f"%y{n} = k.{'to_f64' if type[0] == 'f' else 'abs'} %x{n} : "
        f"{f'ui{type[1:]}' if type[0] == 'f' else 'f64'}\n"
        f"k.store %out[%c{n}], %y{n} : f64"
        for n, type in enumerate(types)
    )
    out = np.ones(6)
    built = compiled(backend, body, f"%out: !k.buffer<f64, read_write>, {arguments}")
    built.launch(out, *types.values(), grid=1)
    assert out.tolist() == [1, 2.0**63, 3, float(np.float64(1 / 3).view(np.uint64)), 0, 2.0**40]


def test_64_bit_atomics_and_bit_counts_work(backend):
    body = """
        %wide = k.to_u64 %i : ui32
        %one = k.constant 1 : ui64
        %bit = k.shl %one, %wide : ui64
        %old = k.atomic or %out[%c0], %bit : ui64
        %zeros = k.clz %bit : ui64
        %sum = k.atomic add %out[%c1], %zeros : ui64
        %below = k.ctz %bit : ui64
        %most = k.atomic max %out[%c2], %below : ui64
        %seen = k.compare_exchange %out[%c3], %bit, %wide : ui64"""
    built = compiled(backend, body, "%out: !k.buffer<ui64, read_write>", "64")
    got = built.run({"out": np.uint64([0, 0, 0, 2**63])}, grid=1)["out"]
    assert got.tolist() == [2**64 - 1, 63 * 32, 63, 63]


def test_names_stay_out_of_the_code(backend):
    names = ["target", "self", "_", "__x", "min", "größe", "a.b", "a_b", "x\\0A} OpReturn"]
    arguments = ", ".join(
        f'%b{n}: !k.buffer<ui32, read_write> as {{name = "{name}"}}' for n, name in enumerate(names)
    )
    body = "\n".join(f"k.store %b{n}[%c0], %c{n} : ui32" for n in range(len(names)))
    built, arrays = compiled(backend, body, arguments), [words(99) for _ in names]
    built.launch(*arrays)
    assert [array[0] for array in arrays] == list(range(len(names)))
    assert built.text.isascii()
    assert "target" not in built.text.partition("\n")[2]


def test_unused_and_empty_buffers_are_bound_and_padding_never_shows(backend):
    arguments = "%unused: !k.buffer<ui32, read>, %in: !k.buffer<ui8, read>, "
    body = "%n = k.length %in\nk.store %out[%i], %n : ui32"
    built = compiled(backend, body, arguments + "%out: !k.buffer<ui32, read_write>", "256")
    for length, count in ((0, 0), (0, 1), (3, 257)):
        inputs = {"unused": words(), "in": np.ones(length, np.uint8), "out": words(*[9] * count)}
        assert built.run(inputs)["out"].tolist() == [length] * count


def test_a_grid_past_one_dispatch_keeps_its_ids(backend):
    count = 70_000
    assert run(backend, "k.store %out[%i], %i : ui32", [0] * count, grid=count) == [*range(count)]


COUNTING = """
    %n = k.load %out[%c0] : ui32
    %m = k.load %out[%c1] : ui32
    %total = k.for %j = %c0 to %n (%outer = %c0) {
      %inner = k.for %l = %c0 to %m (%x = %outer) {
        %stepped = k.add %x, %c1 : ui32
        k.continue %stepped
      }
      k.continue %inner
    }
    %expected = k.mul %n, %m : ui32
    %short = k.ne %total, %expected : ui32
    k.if %short { k.trap "short" %total }
    k.store %out[%c0], %total : ui32"""


def test_long_loops_run_in_full_or_name_the_budget(backend):
    built = vyre.compile(module(COUNTING), backend=backend, opt_level=0)

    def count(outer, inner):
        return built.run({"out": words(outer, inner)}, grid=1)["out"][0]

    for outer, inner in ((1, 200_000), (300, 300), (2, 40_000), (7, 13)):
        assert count(outer, inner) == outer * inner
    for outer, inner in ((1, 3_000_000), (70_000, 1)):
        if built.device.conversion.loop_budget:
            with pytest.raises(vyre.DeviceError, match="65,535 trips"):
                count(outer, inner)
        else:
            assert count(outer, inner) == outer * inner


@pytest.mark.parametrize("level", [0, 2])
def test_an_endless_loop_without_effects_spends_the_budget(backend, level):
    @vyre.kernel(workgroup=1)
    def collatz(n: vyre.u32, out: vyre.Buffer[vyre.u32]):
        for k in range(len(out)):
            x = n + k
            while x != 1:
                x = x // 2 if x % 2 == 0 else 3 * x + 1
            out[k] = x

    built = collatz.compile(backend, level)
    assert built.run({"n": 26, "out": words(0, 0)}, grid=1)["out"].tolist() == [1, 1]
    if built.device.conversion.loop_budget:  # Any other device would never return.
        with pytest.raises(vyre.DeviceError, match="65,535 trips"):
            built.run({"n": 0, "out": words(0, 0)}, grid=1)


@pytest.mark.parametrize("reductions", [False, True])
def test_native_subgroup_ops_run_within_the_narrowest_subgroup(backend, reductions):
    conversion = replace(vyre.get_device(backend).conversion, subgroups=True, reductions=reductions)
    binary = converted(module(SUBGROUPS, workgroup="4"), conversion)
    assert any("roup" in feature for feature in binary.interface.features)
    got = vyre.compile(binary.parent_op(), backend=backend).run({"out": words(*[9] * 8)}, grid=1)
    assert got["out"].tolist() == [1, 0, 3, 2, 0b1010, 6, 3, 3]


def test_a_barrier_may_depend_on_workgroup_memory(backend):
    body = """
        %tile = k.alloc "tile" : !k.buffer<ui32, workgroup, 1>
        %rounds = k.loop (%n = %c0) {
          %old = k.atomic add %tile[%c0], %c1 : ui32
          k.barrier
          %count = k.load %tile[%c0] : ui32
          k.barrier
          %done = k.gt %count, %c40 : ui32
          k.if %done { k.break %n }
          %next = k.add %n, %c1 : ui32
          k.continue %next
        }
        k.store %out[%i], %rounds : ui32"""
    assert run(backend, body, [9] * 16, workgroup="16") == [2] * 16


def test_63_nested_branches_on_loads_are_not_flattened_and_run(backend):
    body = "k.store %out[%i], %c100 : ui32"
    for n in range(63):
        test = f"%x{n} = k.load %out[%i] : ui32\n%t{n} = k.gt %x{n}, %c0 : ui32"
        body = f"{test}\nk.if %t{n} {{ {body} }}"
    program = module(body)
    before = str(program)
    vyre.Pipeline([FlattenBranchesPass()]).apply(program)
    assert str(program) == before
    assert run(backend, body, [0, 1], workgroup="2") == [0, 100]


def test_loops_and_branches_nest_64_deep(backend):
    body = "%old = k.compare_exchange %out[%i], %c1, %c5 : ui32"
    for level in range(32):
        body = f"k.for %j{level} = %c0 to %n {{ k.if %first {{ {body} }} k.continue }}"
    body = f"%n = k.load %out[%c1] : ui32\n%first = k.eq %i, %c0 : ui32\n{body}"
    assert run(backend, body, [1, 1], workgroup="2") == [5, 1]


@pytest.mark.parametrize("fence", ["", "k.fence workgroup"])
def test_workgroup_memory_holds_every_kind_of_element(backend, fence):
    body = f"""
        %bytes = k.alloc "bytes" : !k.buffer<ui8, workgroup, 7>
        %floats = k.alloc "floats" : !k.buffer<f32, workgroup, 7>
        %wide = k.alloc "wide" : !k.buffer<ui64, workgroup, 1>
        %word = k.alloc "word" : !k.buffer<ui32, workgroup, 1>
        %float = k.to_f32 %i : ui32
        %long = k.to_u64 %i : ui32
        k.store %bytes[%i], %i : ui32
        k.store %floats[%i], %float : f32
        %a = k.atomic add %wide[%c0], %long : ui64
        %b = k.atomic add %word[%c0], %c100 : ui32
        {fence}
        %all = k.uniform_load %word : !k.buffer<ui32, workgroup, 1>
        %other = k.xor %i, %c1 : ui32
        %x = k.load %bytes[%other] : ui32
        %y = k.load %floats[%x] : f32
        %z = k.load %wide[%c0] : ui64
        %y32 = k.to_u32 %y : f32
        %z32 = k.to_u32 %z : ui64
        %part = k.add %y32, %z32 : ui32
        %sum = k.add %part, %all : ui32
        k.store %out[%i], %sum : ui32"""
    assert run(backend, body, [0] * 8, workgroup="8") == [828 + x for x in (1, 0, 3, 2, 5, 4, 0, 6)]


@pytest.mark.parametrize("workgroup", ["1", "3", "12", "1, 3", "5, 2, 2"])
def test_lanes_that_do_not_exist_keep_no_loop_going(backend, workgroup):
    body = """
        %rounds = k.loop (%n = %c0) {
          %old = k.atomic max %out[%c0], %n : ui32
          k.barrier
          %most = k.load %out[%c0] : ui32
          k.barrier
          %agreed = k.assume_uniform workgroup %most : ui32
          %done = k.ge %agreed, %c3 : ui32
          k.if %done { k.break %n }
          %next = k.add %n, %c1 : ui32
          k.continue %next
        }
        k.barrier
        %sum = k.atomic add %out[%c1], %rounds : ui32"""
    lanes = math.prod(map(int, workgroup.split(",")))
    assert run(backend, body, [0, 0], workgroup=workgroup) == [3, 3 * lanes]
