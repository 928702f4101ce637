"""Control flow, names, helpers and the language's functions, in kernels that run."""

from __future__ import annotations

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, i32, u32
from vyre.dialects import program
from vyre.dialects.base import place_of

from support import BACKENDS, parse
from support.sources import run_cell


def run(body, *, data=(0,), element="u32", lanes=1, backend="reference", size=8, **names):
    """The i64 buffer `out` after a kernel body that can read the buffer `a` and its id `i`."""
    lines = "".join(f"\n    {line}" for line in body.split("\n"))
    text = f"""@vyre.kernel(workgroup={lanes})
def test(a: Buffer[{element}], out: Buffer[i64]):
    i = vyre.global_id(){lines}"""
    out = np.zeros(size, np.int64)
    a = np.array(data, f"{element[0]}{int(element[1:]) // 8}")
    run_cell(text, **names)["test"].launch(a, out, grid=1, backend=backend, opt_level=0)
    return out.tolist()


def ops_of(kernel, kind):
    return [op for op in kernel.program.walk() if isinstance(op, kind)]


def test_the_program_mirrors_the_signature_and_reads_back():
    @vyre.kernel(workgroup=(4, 2))
    def copy(source: Buffer[vyre.u8], n: u32, target: Buffer[f32], flags: Buffer[bool]):
        tile = vyre.workgroup_array(f32, 8)
        target[n] = source[n] + tile[0] + flags[0]

    kernel = program.kernel_of(copy.program)
    assert (kernel.op_id.data, kernel.workgroup.data) == ("copy", (4, 2, 1))
    assert [(b.label.data, b.access.data, b.binding.data) for b in kernel.buffers] == [
        ("source", "read_only", 0),
        ("target", "read_write", 1),
        ("flags", "read_only", 2),
        ("tile", "workgroup", 0),
    ]
    place = place_of(ops_of(copy, program.LoadOp)[0])
    assert place.excerpt()[0][place.column + 3 :].startswith("source[n]")
    assert str(parse(str(copy.program))) == str(copy.program)


def test_a_kernel_that_a_blob_can_hold_survives_the_wire():
    @vyre.kernel(workgroup=4)
    def mix(a: Buffer[u32], out: Buffer[u32]):
        i, total = vyre.global_id(), 0
        for k in range(len(a)):
            if k != i and a[k] > 1:
                total += a[k] * 2 if a[k] < 4 else 1
        vyre.atomic_add(out, i, total)

    inputs = {"a": np.array([1, 2, 3, 4], np.uint32), "out": np.zeros(4, np.uint32)}
    decoded = vyre.compile(vyre.from_wire(vyre.to_wire(mix.program)), "reference")
    assert decoded.run(inputs)["out"].tolist() == [11, 7, 5, 10]


@pytest.mark.parametrize("element", ["u8", "i16", "u32", "i32", "u64", "i64", "f32"])
def test_a_literal_takes_the_type_of_what_a_loop_adds_to_it(element):
    big = 2**40 if "64" in element else 100
    body = """total, last = 0, -1
for _ in range(2):
    for k in range(len(a)):
        total += a[k]
        if a[k] > 5:
            last = a[k]
out[0], out[1] = i64(total), i64(last)"""
    assert run(body, data=[big, 3, big], element=element)[:2] == [4 * big + 6, big]
    assert run(body, data=[1], element=element)[1] == -1


def test_minus_one_is_a_sentinel_among_unsigned_values():
    body = """best = -1
for k in range(len(a)):
    if a[k] > best and a[k] != 0:
        best = a[k]
out[0], out[1], out[2] = best, best == -1, best < 0"""
    assert run(body, data=[0, 0])[:3] == [-1, 1, 1]
    assert run(body, data=[5, 2**32 - 1])[:3] == [2**32 - 1, 0, 0]


def test_a_name_may_change_its_type_and_a_counter_may_go_below_zero():
    body = """x = a[0]
x = x / 2
k = 2
while k >= 0:
    out[k] = int(x * 10) + a[k]
    k -= 1"""
    assert run(body, data=[7, 1, 2])[:4] == [42, 36, 37, 0]


TOP, LEAST = 2**32 - 1, -(2**31)


@pytest.mark.parametrize(
    ("element", "triples"),
    [
        ("u32", [(0, 5, 1), (5, 0, 1), (TOP - 5, TOP, 4), (1, TOP, 2**31), (3, 4, TOP), (0, 9, 3)]),
        ("i32", [(-3, 3, 1), (3, -3, -2), (~LEAST - 5, ~LEAST, 4), (LEAST + 5, LEAST, -4)]),
        ("i32", [(LEAST, ~LEAST, ~LEAST), (~LEAST, LEAST, LEAST), (0, 5, -1), (5, 0, 1)]),
        ("i64", [(2**63 - 9, 2**63 - 1, 5), (-(2**63) + 3, -(2**63), -2), (2**40, 2**41, 2**39)]),
    ],
)
def test_a_range_visits_pythons_numbers_up_to_the_limits_of_its_type(element, triples):
    def visited(numbers, **options):
        body = f"n = 0\nfor k in {numbers}:\n    n += 1\n    out[n] = k\n    continue\nout[0] = n"
        count, *found = run(body, element=element, **options)
        return found[:count]

    for triple in triples:
        assert visited("range(a[0], a[1], a[2])", data=triple) == list(range(*triple))
        assert visited(f"range(a[0], a[1], {triple[2]})", data=triple) == list(range(*triple))
        assert visited(f"range{triple}") == list(range(*triple))


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [
        ("range(a[3] - 1, -1, -1)", [2, 1, 0]),
        ("range(a[0] - 1, -1, -1)", []),
        ("range(a[3], 0, -2)", [3, 1]),
        ("range(-2, a[1])", [-2, -1, 0]),
        ("range(i32(a[0]) - 3)", []),
        ("reversed(range(a[1], a[3]))", [2, 1]),
        ("reversed(range(1, 9, 3))", [7, 4, 1]),
        ("range(0, 5, a[0])", []),
        ("range(a[1], 7, 2**40)", [1]),
    ],
)
def test_ranges_that_run_down_or_not_at_all(numbers, expected):
    body = f"n = 0\nfor k in {numbers}:\n    n += 1\n    out[n] = k\nout[0] = n"
    count, *found = run(body, data=[0, 1, 2, 3])
    assert found[:count] == expected


def test_a_unit_range_is_a_for_and_a_strided_one_does_not_divide():
    @vyre.kernel
    def loops(out: Buffer[u32], n: u32):
        for k in range(n):
            out[k] = 1
        for k in range(vyre.global_id(), n, vyre.global_size()):
            out[k] = 2

    assert len(ops_of(loops, program.ForOp)) == len(ops_of(loops, program.WhileOp)) == 1
    assert not {"div", "rem"} & {op.operator.data for op in ops_of(loops, program.ApplyOp)}


def test_a_loops_variable_keeps_its_last_value_and_assigning_it_skips_nothing():
    body = """for j in range(5):
    if j == a[0]:
        break
k, n = 77, a[0]
for k in range(n):
    n = 0
    k *= 10
m = 77
for m in range(a[1]):
    pass
while True:
    found = a[0] + 1
    break
out[0], out[1], out[2], out[3] = j, k, m, found"""
    assert run(body, data=[3, 0])[:4] == [3, 20, 77, 4]


def test_an_unrolled_loop_has_constants_and_jumps():
    body = """acc = [[0] * 2 for _ in range(2)]
for k in vyre.unroll(range(4)):
    if a[k] == 1:
        continue
    if a[k] == 2:
        break
    acc[k // 2][k % 2] += k + 10
for n, value in enumerate(acc[0] + acc[1]):
    if n == 4:
        undefined()
    out[n] = value
out[4] = k"""
    assert run(body, data=[0, 1, 0, 0])[:5] == [10, 0, 12, 13, 3]
    assert run(body, data=[1, 0, 2, 0])[:5] == [0, 11, 0, 0, 2]


@pytest.mark.parametrize("element", ["i32", "i64"])
def test_a_negative_index_counts_from_the_end_whether_constant_or_loaded(element):
    body = "out[0], out[1], out[2], out[3] = a[-1], a[a[0]], a[a[1]], a[-9]\nout[a[0]] = 5"
    assert run(body, data=[-1, -4, 30], element=element) == [30, 30, 0, 0, 0, 0, 0, 5]


@pytest.mark.parametrize("backend", BACKENDS)
def test_narrow_and_bool_buffers_convert_on_load_and_store(backend):
    @vyre.kernel(workgroup=1)
    def convert(h: Buffer[vyre.f16], b: Buffer[vyre.bf16], s: Buffer[vyre.i8], t: Buffer[bool]):
        h[1], b[1], s[1] = h[0] * 3, b[0] + s[0], s[0] * 50
        t[0], t[1] = not t[0], h[0]

    h, b = np.array([0.5, 0], np.float16), np.array([0x3F80, 0], np.uint16)
    s, t = np.array([-3, 0], np.int8), np.array([7, 0], np.uint32)
    convert.launch(h, b, s, t, grid=1, backend=backend)
    assert (h[1], b[1], s[1], t.tolist()) == (1.5, 0xC000, 106, [0, 1])


def test_an_index_past_32_bits_is_out_of_bounds():
    assert run("out[0] = a[a[0]]\nout[2**32 + 1] = 1", data=[2**32], element="u64") == [0] * 8


@pytest.mark.parametrize("backend", BACKENDS)
def test_short_circuits_skip_their_effects(backend):
    @vyre.kernel(workgroup=4)
    def count(hits: Buffer[u32], out: Buffer[u32]):
        i = vyre.global_id()
        first = i < 1 and vyre.atomic_add(hits, 0, 1) < 99
        second = i < 2 or vyre.atomic_add(hits, 1, 1) < 99
        third = vyre.atomic_add(hits, 2, 1) * 0 if i < 3 else 0
        fourth = 2 < i <= vyre.atomic_add(hits, 3, 1)
        fifth = any(vyre.atomic_add(hits, 4, 1) < 99 for _ in range(3))
        out[i] = first + second + third + fourth + fifth

    hits, out = np.zeros(5, np.uint32), np.zeros(4, np.uint32)
    count.launch(hits, out, grid=1, backend=backend)
    assert (hits.tolist(), out.tolist()) == ([1, 2, 3, 1, 4], [3, 2, 2, 2])


def test_evaluation_is_in_pythons_order():
    def tick(out):
        out[7] += 1
        return out[7]

    body = (
        "out[tick(out)] = tick(out) * 10\nout[tick(out)] += tick(out)\nout[0] = out[7] - tick(out)"
    )
    assert run(body, tick=tick) == [-1, 0, 10, 4, 0, 0, 0, 5]


def test_a_helper_is_specialised_once_for_each_signature():
    @vyre.function
    def search(data, wanted, *, missing=-1):
        for k in range(len(data)):
            if data[k] == wanted:
                return k, True
        return missing, False

    def put(target, index, value: i32):
        target[index] = value

    def power(x, n):
        return 1 if n == 0 else x * power(x, n - 1)

    @vyre.kernel(workgroup=1)
    def use(a: Buffer[u32], out: Buffer[i32]):
        tile = vyre.workgroup_array(f32, 2)
        tile[1] = 2.5
        out[0], out[1] = search(a, a[2])
        out[2], out[3] = search(a, a[0] + 100)
        put(out, 4, search(tile, 2.5, missing=9)[0] + power(a[1], power(2, 1)))

    result = use.run(
        {"a": np.array([4, 5, 6], np.uint32), "out": np.zeros(5, np.int32)}, backend="reference"
    )
    assert result["out"].tolist() == [2, 1, -1, 0, 26]
    assert sum(op.label.data.startswith("search") for op in ops_of(use, program.FunctionOp)) == 2
    assert search([1, 2], 2) == (1, True)


def test_a_helper_may_return_from_a_loop_that_is_translated_twice():
    def first_sum_above(data, limit):
        total = 0
        for k in range(len(data)):
            if total > limit:
                return total
            total += data[k]
        return 0

    assert (
        run("out[0] = f(a, 2**40)", data=[2**40] * 3, element="u64", f=first_sum_above)[0] == 2**41
    )


def test_the_calls_of_a_helper_share_the_workgroup_array_that_it_declares():
    def rotated(x):
        seats = vyre.workgroup_array(u32, vyre.workgroup_size())
        seats[vyre.local_id()] = x
        vyre.barrier()
        x = seats[(vyre.local_id() + 1) % len(seats)]
        vyre.barrier()
        return x

    def twice(step, x):
        for _ in range(2):
            x = step(x)
        return x

    @vyre.kernel(workgroup=4, op_id="library::rotate")
    def rotate(a: Buffer[u32]):
        a[vyre.local_id()] = twice(rotated, a[vyre.local_id()]) + rotated(10)

    result = rotate.run({"a": np.arange(4, dtype=np.uint32)}, backend="reference", sanitize=True)
    assert result["a"].tolist() == [12, 13, 10, 11]
    kernel = program.kernel_of(rotate.program)
    assert [buffer.label.data for buffer in kernel.buffers] == ["a", "seats"]
    assert kernel.op_id.data == "library::rotate"


def test_a_loop_over_a_list_may_assign_the_item_that_it_has_reached():
    body = "x = [a[0], a[1]]\nfor k, v in enumerate(x):\n    x[k] = v * 2\nout[0], out[1] = x"
    assert run(body, data=[3, 4])[:2] == [6, 8]


def test_atomics_give_the_old_value():
    body = """out[0] = vyre.atomic_add(a, 0, 3) + vyre.atomic_sub(a, 0, 1)
out[1] = vyre.atomic_min(a, 0, -4) + vyre.atomic_max(a, 0, 12)
out[2] = vyre.atomic_and(a, 0, 6) + vyre.atomic_or(a, 0, 1) + vyre.atomic_xor(a, 0, 7)
out[3] = vyre.atomic_nand(a, 0, 3) + vyre.atomic_exchange(a, 0, 9)
out[4] = vyre.atomic_compare_exchange(a, 0, 8, 1) + vyre.atomic_compare_exchange(a, 0, 9, 20)
out[5] = vyre.atomic_load(a, 0, "acquire")
vyre.atomic_store(a, 0, 21, "release")
vyre.fence("workgroup")
vyre.store_stale(a, 0, vyre.load_stale(a, 0) + 1)
out[6] = vyre.assume_uniform(a[0], "grid")"""
    assert run(body, data=[5], element="i32")[:7] == [13, 3, 21, -1, 18, 20, 22]


def test_subgroup_functions():
    body = """x = i + 1
results = (
    vyre.subgroup_sum(x), vyre.subgroup_product(x), vyre.subgroup_min(x), vyre.subgroup_max(x),
    vyre.subgroup_and(x | 8), vyre.subgroup_or(x), vyre.subgroup_xor(x),
    vyre.subgroup_ballot(x % 2), vyre.subgroup_shuffle(x, 2), vyre.subgroup_sum(x > 1),
    vyre.subgroup_any(x == 4), vyre.subgroup_all(x < 4), vyre.subgroup_all(x),
)
vyre.subgroup_barrier()
if vyre.subgroup_lane() == 0:
    for k, result in enumerate(results):
        out[k] = result"""
    assert run(body, lanes=4, size=13) == [10, 24, 1, 4, 8, 7, 4, 5, 3, 3, 1, 0, 1]


@pytest.mark.parametrize("backend", BACKENDS)
def test_ids_on_three_axes(backend):
    @vyre.kernel(workgroup=(2, 3, 2))
    def where(out: Buffer[u32]):
        x, y, z = [vyre.global_id(axis) for axis in range(3)]
        again = vyre.workgroup_id(2) * vyre.workgroup_size(2) + vyre.local_id(2)
        position = (z * vyre.global_size(1) + y) * vyre.global_size() + x
        out[position] = again * 1000 + vyre.workgroup_count(2) * 100 + vyre.local_index()

    out = np.zeros((6, 3, 4), np.uint32)
    where.launch(out, grid=(2, 1, 3), backend=backend)
    z, y, x = np.indices(out.shape)
    np.testing.assert_array_equal(out, z * 1000 + 300 + z % 2 * 6 + y * 2 + x % 2)


def test_grid_sync_and_the_collectives_of_one_rank():
    @vyre.kernel(workgroup=2)
    def exchange(a: Buffer[u32], b: Buffer[u32], c: Buffer[u32]):
        i = vyre.global_id()
        a[i] = i
        vyre.all_reduce(a, "max")
        vyre.all_gather(a, b)
        vyre.broadcast(b)
        vyre.reduce_scatter(b, c)
        vyre.grid_sync()
        a[i] = c[3 - i]

    result = exchange.run(dict.fromkeys("abc", np.zeros(4, np.uint32)), backend="reference")
    assert result["a"].tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_assert_traps_with_its_source_line_and_print_formats(backend, capsys):
    @vyre.kernel(workgroup=4)
    def check(a: Buffer[f32], limit: f32):
        i = vyre.global_id()
        assert a[i] < limit, "too large"
        if i == 1:
            print(f"{{a}}[{i:02x}] = {a[i]:.2f}, {2 + 2}", (i, i > 0), "end", sep="|")

    a = np.array([0, 0.5, 9, 1], np.float32)
    check.launch(a, 10, grid=1, backend=backend)
    assert capsys.readouterr().out == "{a}[01] = 0.50, 4|(1, True)|end\n"
    with pytest.raises(vyre.TrapError) as caught:
        check.launch(a, 5, grid=1, backend=backend)
    assert caught.value.tag.endswith(': assert a[i] < limit, "too large"')
    assert caught.value.address == 2


def test_a_trap_ends_its_path():
    body = 'if a[0]:\n    x = 1\nelse:\n    vyre.trap("empty", 7)\nout[0] = x'
    assert run(body, data=[1])[0] == 1
    with pytest.raises(vyre.TrapError, match="'empty' at address 7"):
        run(body)


def test_a_kernel_is_compiled_once_for_each_set_of_options():
    @vyre.kernel
    def race(out: Buffer[u32]):
        out[0] = vyre.global_id()

    assert race.compile("reference") is race.compile("reference")
    race.launch(np.zeros(1, np.uint32), grid=1, backend="reference")
    with pytest.raises(vyre.RaceError):
        race.launch(np.zeros(1, np.uint32), grid=1, backend="reference", sanitize=True)


@pytest.mark.parametrize("backend", ["wgsl", "spirv"])
def test_a_device_array_chooses_the_backend(backend):
    @vyre.kernel(workgroup=4)
    def fill(out: Buffer[u32]):
        out[vyre.global_id()] = 7

    out = vyre.DeviceArray.of(np.zeros(4, np.uint32), backend=backend)
    fill.launch(out, grid=1)
    assert np.asarray(out).tolist() == [7] * 4


def test_an_annotated_workgroup_array_takes_its_own_name():
    @vyre.kernel
    def stage(out: vyre.Buffer[vyre.u32]):
        lane = vyre.local_id()
        tile: vyre.Buffer[vyre.u32] = vyre.workgroup_array(vyre.u32, 256)
        out[lane] = tile[lane]

    assert 'vyre.program.buffer "tile" workgroup' in str(stage.program)
