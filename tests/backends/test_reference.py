"""The reference's own machinery: atomics in bulk, batches, waiting lanes, promises and profiles."""

import json
import tracemalloc
from random import Random

import numpy as np
import pytest

import vyre
from vyre.backends.reference import atomics, device
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.transcendental import ROUTINES
from vyre.passes.analysis.profile import Profile
from vyre.tools.fuzz.compare import Comparison
from vyre.tools.fuzz.generate import generate
from vyre.tools.fuzz.values import pattern

from support import parse, scalar, scalar_numbers

Words = vyre.Buffer[vyre.u32]
ONES = 0xFFFFFFFF


def run(function, *buffers, grid=1, **options):
    arrays = [np.zeros(b, np.uint32) if isinstance(b, int) else b for b in buffers]
    function.launch(*arrays, grid=grid, backend="reference", opt_level=0, **options)
    return [array.tolist() for array in arrays]


def run_ir(body, data, lanes=4):
    text = f"""vyre.kernel.func "k"(%a: !vyre.kernel.buffer<ui32, read_write>) workgroup({lanes}) {{
      %i = vyre.kernel.id global 0
      %two = vyre.kernel.constant 2 : ui32
      {body}
    }}"""
    array = np.array(data, np.uint32)
    loaded = device.open_device().load(parse(text).body.block.first_op)
    loaded.dispatch([array.view(np.uint8)], (1, 1, 1))
    return array.tolist()


def line_of(error):
    return error.value.diagnostics[0].place.excerpt()[0].strip()


def test_random_programs_agree_with_a_scalar_evaluator():
    compared = 0
    for seed in range(60):
        case = generate(seed)
        names = {getattr(op.properties.get("operator"), "data", "") for op in case.program.walk()}
        if names & ROUTINES.keys() or len(case.inputs["own"]) > 800:
            continue
        outcome = Comparison(case).expected
        try:
            with scalar_numbers.flushing(kernel.flushes(case.program.ops.last)):
                launch = case.grid, case.inputs, case.parameters
                buffers, lines = scalar.evaluate(case.program, *launch)
        except scalar.Trap:
            assert outcome.code == "E-TRAP", seed
            continue
        assert outcome.buffers and len(lines) == len(outcome.lines), seed
        assert all(got.tobytes() == buffers[name] for name, got in outcome.buffers.items()), seed
        compared += 1
    assert compared > 25


@pytest.mark.parametrize("kind", ["u32", "i32", "i64"])
@pytest.mark.parametrize("update", [u for u in kernel.Update if u != "add_float"])
def test_atomics_give_what_one_after_another_would(update, kind):
    random, dtype = np.random.default_rng(1), kernel.ELEMENTS[kind].dtype
    data, values = (np.frombuffer(random.bytes(n * dtype.itemsize), dtype).copy() for n in (40, 90))
    cells = np.minimum(random.integers(0, 60, 90), 39)
    memory, seen, blind = [(kind, x) for x in data.tolist()], [], data.copy()
    for cell, value in zip(cells, values.tolist(), strict=True):
        seen.append(memory[cell][1])
        memory[cell] = scalar.updated(update.value, memory[cell], (kind, value))
    assert atomics.update(update, data, cells, values).tolist() == seen
    atomics.update_without_results(update, blind, cells, values)
    assert data.tolist() == blind.tolist() == [number for _, number in memory]


@pytest.mark.parametrize("flush", [False, True])
def test_every_operator_agrees_with_its_scalar_definition(flush):
    random = Random(0)
    for operator in (row for row in OPERATORS.values() if row.name not in ROUTINES):
        for on in operator.types * 12:
            types = operator.operand_types(on)
            bits = [pattern(random, each) for each in types]
            with scalar_numbers.flushing(flush):
                values = [
                    (each.name, scalar_numbers.from_bits(each.name, x))
                    for each, x in zip(types, bits, strict=True)
                ]
                want = scalar_numbers.to_bits(*scalar_numbers.apply(operator.name, *values))
            assert operator.fold(on, bits, flush=flush) == want, (operator.name, values)


def test_one_lane_wins_each_compare_exchange_and_the_rest_see_its_value():
    @vyre.kernel(workgroup=64)
    def claim(cells: Words, seen: Words):
        i = vyre.global_id()
        seen[i] = vyre.atomic_compare_exchange(cells, i % 2, 0, i)

    cells, seen = run(claim, 2, 64)
    assert cells == [2, 1]  # lane 0 stores the 0 that it expected
    assert seen == [0, 0, 0, 1] + [2, 1] * 30


def test_retrying_lanes_do_not_take_turns_one_by_one():
    @vyre.kernel(workgroup=256)
    def lower(least: Words, offered: Words):
        mine = offered[vyre.global_id()]
        seen = vyre.atomic_load(least, 0)
        while mine < seen:
            seen = vyre.atomic_compare_exchange(least, 0, seen, mine)

    falling, least = np.arange(4096, dtype=np.uint32)[::-1].copy(), np.full(1, ONES, np.uint32)
    assert run(lower, least, falling, grid=16, max_steps=400)[0] == [0]


def test_the_last_lane_wins_conflicting_stores():
    assert run_ir("vyre.kernel.store %a[%two], %i : ui32", [9, 9, 9]) == [9, 9, 3]
    body = "%k = vyre.kernel.div %i, %two : ui32\n vyre.kernel.store %a[%k], %i : ui32"
    assert run_ir(body, [9, 9, 9]) == [1, 3, 9]


def test_vector_accesses_are_out_of_bounds_element_by_element():
    body = """%k = vyre.kernel.mul %i, %two : ui32
      %x, %y = vyre.kernel.load_vector %a[%k] : 2 x ui32
      vyre.kernel.store_vector %a[%k], %y, %x : ui32"""
    assert run_ir(body, [1, 2, 3, 4, 5]) == [2, 1, 4, 3, 0]


def test_masked_lanes_take_no_part():
    body = """%m = vyre.kernel.ge %i, %two : ui32
      %x = vyre.kernel.load in_bounds %a[%i] if %m : ui32
      %all = vyre.kernel.subgroup_reduce add %i if %m : ui32
      %y = vyre.kernel.add %x, %all : ui32
      vyre.kernel.store %a[%i], %y : ui32"""
    assert run_ir(body, [10, 20, 30, 40]) == [5, 5, 35, 45]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("%x = vyre.kernel.load in_bounds %a[%i] : ui32", r"lane 3 .*a\[3\] is out of bounds"),
        ("%x, %y = vyre.kernel.load_vector %a[%i] : 2 x ui32", "lane 1 .* starts at index 1"),
        ("%x = vyre.kernel.assume_uniform subgroup %i : ui32", "lane 1 .* is 1, and 0"),
    ],
)
def test_a_broken_promise_is_an_error(body, cause):
    with pytest.raises(vyre.LaunchError, match=cause):
        run_ir(body, [0, 0, 0])


def test_an_assumption_is_checked_at_its_own_scope_and_place():
    def assuming(scope):
        @vyre.kernel(workgroup=64)
        def copy(out: Words):
            out[vyre.global_id()] = vyre.assume_uniform(vyre.workgroup_id(), scope)

        return copy

    assert run(assuming("workgroup"), 128, grid=2) == [[0] * 64 + [1] * 64]
    with pytest.raises(vyre.LaunchError, match="lane 0 of workgroup 1") as error:
        run(assuming("grid"), 128, grid=2)
    assert "assume_uniform" in line_of(error)


def test_what_only_a_pass_can_resolve_is_refused():
    with pytest.raises(vyre.CompileError, match=r"cannot run `vyre\.kernel\.call`"):
        run_ir('%x = vyre.kernel.call "f"(%i) : (ui32) -> ui32', [0])


def test_a_device_limit_is_not_the_programs_trap():
    with pytest.raises(vyre.DeviceError, match="too long"):
        run_ir('vyre.kernel.trap "too long" %i device_limit', [0])


def test_lanes_that_wait_at_different_barriers_are_an_error():
    body = """%low = vyre.kernel.lt %i, %two : ui32
      vyre.kernel.if %low { vyre.kernel.barrier } else { vyre.kernel.barrier }"""
    with pytest.raises(vyre.LaunchError, match=r"(?s)lane 0 .* never come.*lane 2"):
        run_ir(body, [0])


def test_a_barrier_waits_for_lanes_that_have_yet_to_return():
    body = """%low = vyre.kernel.lt %i, %two : ui32
      vyre.kernel.if %low {
        vyre.kernel.barrier
        %k = vyre.kernel.add %i, %two : ui32
        %x = vyre.kernel.load %a[%k] : ui32
        vyre.kernel.store %a[%i], %x : ui32
      } else { vyre.kernel.store %a[%i], %i : ui32 }"""
    assert run_ir(body, [0, 0, 0, 0]) == [2, 3, 2, 3]


@vyre.kernel(workgroup=(3, 2))
def positions(out: Words):
    tile = vyre.workgroup_array(vyre.u32, 1)
    vyre.atomic_add(tile, 0, 1)
    vyre.barrier()
    out[vyre.global_id(1) * vyre.global_size(0) + vyre.global_id(0)] = (
        tile[0] * 100 + vyre.workgroup_id(1) * 10 + vyre.workgroup_id(0)
    )


def test_batches_keep_ids_and_start_with_fresh_workgroup_memory(monkeypatch):
    monkeypatch.setattr(device, "BATCH_THREADS", 24)
    (out,) = run(positions, 90, grid=(5, 3), cache=False)
    assert out == [600 + y // 2 * 10 + x // 3 for y in range(6) for x in range(15)]


def test_a_grid_sync_spans_what_would_be_several_batches(monkeypatch):
    @vyre.kernel(workgroup=8)
    def reverse(data: Words):
        other = data[len(data) - 1 - vyre.global_id()]
        vyre.grid_sync()
        data[vyre.global_id()] = other

    monkeypatch.setattr(device, "BATCH_THREADS", 8)
    assert run(reverse, np.arange(32, dtype=np.uint32), grid=4) == [list(range(32))[::-1]]


def test_memory_follows_neither_the_grid_nor_the_length_of_the_program():
    @vyre.kernel(workgroup=256)
    def mix(out: Words):
        x = vyre.global_id()
        for k in vyre.unroll(range(30)):
            if x & 1:
                x = x * 3 + k
        vyre.atomic_xor(out, 0, x)

    compiled = mix.compile("reference", 0)
    tracemalloc.start()
    compiled.launch(np.zeros(1, np.uint32), threads=1 << 19)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * device.BATCH_THREADS


def test_lanes_take_a_spin_lock_in_turn_and_meet_again_after_it():
    @vyre.kernel(workgroup=40)
    def count(lock: Words, total: Words, sums: Words):
        for _ in range(2):
            mine = vyre.global_id() + 1
            while vyre.atomic_compare_exchange(lock, 0, 0, 1) != 0:
                pass
            total[0] += mine
            vyre.atomic_store(lock, 0, 0, "release")
            sums[vyre.global_id()] += vyre.subgroup_sum(vyre.u32(1))

    _, total, sums = run(count, 1, 1, 80, grid=2)
    assert total == [80 * 81] and sums == ([64] * 32 + [16] * 8) * 2


def test_a_subgroup_op_under_a_lock_does_not_wait_for_the_lanes_that_want_it():
    @vyre.kernel(workgroup=4)
    def alone(lock: Words, sums: Words):
        while vyre.atomic_exchange(lock, 0, 1) != 0:
            pass
        sums[vyre.global_id()] = vyre.subgroup_sum(vyre.u32(1))
        vyre.atomic_store(lock, 0, 0, "release")

    assert run(alone, 1, 4)[1] == [1] * 4


@pytest.mark.parametrize("batch", [8, 1024])
@pytest.mark.parametrize("counts_tries", [False, True])
def test_a_workgroup_waits_for_an_earlier_one(monkeypatch, batch, counts_tries):
    @vyre.kernel(workgroup=4)
    def chain(flags: Words, out: Words):
        tile, group = vyre.workgroup_array(vyre.u32, 1), vyre.workgroup_id()
        if vyre.local_id() == 0 and group > 0:
            tries = vyre.u32(0)
            while vyre.atomic_load(flags, group - 1, "acquire") == 0 and tries != ONES:
                tries += counts_tries
            tile[0] = vyre.atomic_load(flags, group - 1)
        vyre.barrier()
        out[vyre.global_id()] = tile[0]
        if vyre.local_id() == 3:
            vyre.atomic_store(flags, group, tile[0] + 1, "release")

    monkeypatch.setattr(device, "BATCH_THREADS", batch)
    assert run(chain, 5, 20, grid=5, cache=False)[1] == [n // 4 for n in range(20)]


def test_waiting_for_what_never_comes_is_an_error_without_a_budget():
    @vyre.kernel(workgroup=4)
    def stuck(flag: Words):
        while vyre.atomic_or(flag, vyre.local_id(), 0) == 0:
            pass

    with pytest.raises(vyre.LaunchError, match=r"lane 2 .* never leaves") as error:
        run(stuck, np.array([1, 1, 0, 1], np.uint32))
    assert line_of(error).startswith("while")


def test_a_loop_whose_state_is_in_memory_is_not_taken_for_a_stuck_one():
    @vyre.kernel(workgroup=2)
    def count(cells: Words):
        while cells[vyre.local_id()] < 100:
            cells[vyre.local_id()] += 1

    assert run(count, 2) == [[100, 100]]


def test_the_step_budget_names_the_endless_loop():
    @vyre.kernel(workgroup=4)
    def odd(out: Words):
        x = out[0] | 1
        while x != 0:
            for k in range(3):
                x += 2 * vyre.u32(k)

    with pytest.raises(vyre.LaunchError, match="budget of 501 steps") as error:
        run(odd, 1, max_steps=501)
    assert line_of(error) == "while x != 0:"
    with pytest.raises(vyre.LaunchError, match="budget of 0 steps"):
        run(odd, 1, max_steps=0)


@vyre.kernel(workgroup=64)
def branchy(out: Words):
    if vyre.workgroup_id() == 0:
        out[vyre.global_id()] = 1
    if vyre.local_id() < 32:
        out[vyre.global_id()] += 2
    for _ in range(vyre.local_id() & 1):
        out[vyre.global_id()] += 4
    for _ in range(3):
        if vyre.local_id() == 5:
            return


def test_a_profile_counts_lanes_and_the_scopes_in_which_they_part(tmp_path):
    profile = Profile()
    run(branchy, 128, grid=2, profile=profile)
    assert [(s.kind, s.taken, s.not_taken) for s in profile.sites] == [
        ("if", 64, 64),
        ("if", 64, 64),
        ("for", 64, 128),
        ("for", 380, 126),
        ("if", 2, 378),
    ]
    parted = [[scope.value for scope in Scope if s.diverged(scope)] for s in profile.sites]
    everywhere = ["subgroup", "workgroup", "grid"]
    assert parted == [["grid"], ["workgroup", "grid"], everywhere, [], everywhere]
    profile.save(tmp_path / "p.json")
    assert Profile.load(tmp_path / "p.json") == profile
    other = positions.program.clone()
    vyre.Pipeline.default("reference", 0).apply(other)
    with pytest.raises(vyre.InputError, match="another program"):
        profile.of(other.ops.first)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_profile_counts_one_visit_for_each_set_that_comes_to_a_decision(groups):
    @vyre.kernel(workgroup=64)
    def serial(out: Words):
        if vyre.local_id() == 0:
            for _ in range(3):
                out[vyre.workgroup_id()] += 1

    profile = Profile()
    run(serial, 2, grid=groups, profile=profile)
    branch, loop = profile.sites
    assert branch.visits == {"subgroup": 2 * groups, "workgroup": groups, "grid": 1}
    assert branch.divergences == {"subgroup": groups, "workgroup": groups, "grid": 1}
    assert loop.visits == {"subgroup": 4 * groups, "workgroup": 4 * groups, "grid": 4}
    assert not any(loop.divergences.values())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"format": "vyre-profile-1"}',
        json.dumps({"format": "vyre-profile-1", "digest": "", "sites": [{"kind": "if", "x": 1}]}),
        json.dumps({"format": "vyre-profile-1", "digest": "", "sites": [{"kind": 1, "taken": -1}]}),
    ],
)
def test_a_damaged_profile_is_refused_by_name(tmp_path, text):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(vyre.InputError, match=r"p\.json: .*not a profile"):
        Profile.load(tmp_path / "p.json")


def test_an_operator_may_have_more_than_three_operands():
    sum4 = vyre.define_operator("sum4", [vyre.u32] * 4, vyre.u32, compute=lambda *x: sum(x))

    @vyre.kernel
    def apply(a: Words):
        a[0] = sum4(a[0], a[1], a[2], a[3])

    try:
        assert run(apply, np.arange(1, 5, dtype=np.uint32)) == [[10, 2, 3, 4]]
    finally:
        del OPERATORS["sum4"], kernel.OPERATOR_OPS["sum4"]


def test_a_wait_with_nothing_in_flight_does_nothing():
    body = """vyre.ptx.commit() queue = "cp_async"
      vyre.ptx.wait() queue = "cp_async" later = 0
      vyre.kernel.return"""
    assert run_ir(body, [7]) == [7]
