"""Each way to order two accesses is tested with it, and without it or with a weaker one."""

import warnings
from contextlib import nullcontext
from random import Random

import numpy as np
import pytest

import vyre
from vyre.backends.reference import device, history
from vyre.backends.reference.history import History

from support import parse

Words = vyre.Buffer[vyre.u32]
pytestmark = pytest.mark.filterwarnings("error")


def run(function, *sizes, grid=1, sanitize=True):
    arrays = [np.zeros(size, np.uint32) for size in sizes]
    function.launch(*arrays, grid=grid, backend="reference", sanitize=sanitize)
    return [array.tolist() for array in arrays]


def racing_unless(is_ordered):
    return nullcontext() if is_ordered else pytest.raises(vyre.RaceError)


def nothing():
    pass


def subgroup():
    vyre.subgroup_barrier()


def workgroup():
    vyre.barrier()


def grid():
    vyre.grid_sync()


MEETINGS = [nothing, subgroup, workgroup, grid]


def test_a_race_names_the_buffer_the_index_the_lanes_and_the_lines():
    @vyre.kernel(workgroup=8)
    def shift(data: Words):
        if vyre.global_id() == 11:
            data[5] = 1
        if vyre.global_id() == 2:
            data[0] = data[5]

    with pytest.raises(vyre.RaceError) as caught:
        run(shift, 8, grid=2)
    error, text = caught.value, str(caught.value)
    assert (error.buffer, error.index, error.lanes) == ("data", 5, (11, 2))
    for part in (
        "lane 3 of workgroup 1",
        "lane 2 of workgroup 0",
        "data[5] = 1",
        "= data[5]",
        "Fix:",
    ):
        assert part in text


@pytest.mark.parametrize("meet", MEETINGS)
@pytest.mark.parametrize(("distance", "needed"), [(1, 1), (32, 2), (64, 3)])
@pytest.mark.parametrize("reads_first", [False, True])
def test_a_barrier_orders_the_lanes_of_its_scope(meet, distance, needed, reads_first):
    @vyre.kernel(workgroup=64)
    def phases(data: Words, out: Words):
        i = vyre.global_id()
        for phase in vyre.unroll(range(2)):
            if phase == reads_first:
                data[i] = i + 1
            else:
                out[i] = data[i ^ distance]
            meet()

    with racing_unless(MEETINGS.index(meet) >= needed):
        run(phases, 128, 128, grid=2)


def test_a_write_races_with_any_of_many_readers(monkeypatch):
    @vyre.kernel(workgroup=32)
    def broadcast(data: Words, out: Words):
        out[vyre.global_id()] = data[0]
        vyre.barrier()
        if vyre.global_id() == len(out) - 1:
            data[0] = 1

    run(broadcast, 1, 32)
    monkeypatch.setattr(device, "BATCH_THREADS", 32)
    with pytest.raises(vyre.RaceError, match="lane 0 of workgroup 0 reads"):
        broadcast.launch(np.zeros(1, "u4"), np.zeros(96, "u4"), grid=3, sanitize=True, cache=False)


@pytest.mark.parametrize("second", [nothing, workgroup])
def test_workgroup_memory_reused_in_a_loop_needs_a_second_barrier(second):
    @vyre.kernel(workgroup=16)
    def rotate(out: Words):
        tile, lane = vyre.workgroup_array(vyre.u32, 16), vyre.local_id()
        for k in range(2):
            tile[lane] = lane + vyre.u32(k)
            vyre.barrier()
            out[vyre.global_id()] += tile[(lane + 1) & 15]
            second()

    with racing_unless(second is workgroup):
        run(rotate, 48, grid=3)


@pytest.mark.parametrize("distance", [1, 2])
def test_a_subgroup_barrier_orders_only_the_lanes_that_take_part(distance):
    @vyre.kernel(workgroup=32)
    def evens(data: Words, out: Words):
        i = vyre.global_id()
        data[i] = i + 1
        if i % 2 == 0:
            vyre.subgroup_barrier()
            out[i] = data[i ^ distance]

    with racing_unless(distance == 2):
        run(evens, 32, 32)


def plain_load(data):
    return data[0]


def plain_store(data):
    data[0] = vyre.global_id() + 1
    return 0


def stale_load(data):
    return vyre.load_stale(data, 0)


def stale_store(data):
    vyre.store_stale(data, 0, 7)
    return 0


def atomic_load(data):
    return vyre.atomic_load(data, 0)


def atomic_add(data):
    return vyre.atomic_add(data, 0, 1)


def atomic_or_zero(data):
    return vyre.atomic_or(data, 0, 0)


@pytest.mark.parametrize(
    ("first", "second", "is_free"),
    [
        (plain_load, plain_load, True),
        (plain_store, plain_store, False),
        (plain_load, atomic_add, False),
        (atomic_add, plain_load, False),
        (atomic_load, plain_store, False),
        (plain_store, atomic_or_zero, False),
        (atomic_or_zero, plain_load, True),
        (atomic_add, atomic_add, True),
        (atomic_add, atomic_load, True),
        (stale_load, atomic_add, True),
        (stale_store, stale_load, True),
        (plain_store, stale_load, True),
    ],
)
def test_which_pairs_of_accesses_conflict(first, second, is_free):
    @vyre.kernel(workgroup=2)
    def pair(data: Words, out: Words):
        if vyre.global_id() == 0:
            out[0] = first(data)
        else:
            out[1] = second(data)

    with racing_unless(is_free):
        run(pair, 1, 2)


@pytest.mark.parametrize("release", ["release", "relaxed", "workgroup", "grid"])
@pytest.mark.parametrize("acquire", ["acquire", "relaxed", "workgroup", "grid"])
@pytest.mark.parametrize("lanes", [2, 1])
def test_a_message_needs_a_release_and_an_acquire_that_span_both_lanes(release, acquire, lanes):
    fences = ("workgroup", "grid")

    @vyre.kernel(workgroup=lanes)
    def message(data: Words, flag: Words):
        if vyre.global_id() == 1:
            while vyre.atomic_load(flag, 0, "relaxed" if acquire in fences else acquire) == 0:
                pass
            if acquire in fences:
                vyre.fence(acquire)
            data[1] = data[0]
        else:
            data[0] = 7
            if release in fences:
                vyre.fence(release)
            vyre.atomic_store(flag, 0, 1, "relaxed" if release in fences else release)

    too_weak = {"relaxed"} if lanes == 2 else {"relaxed", "workgroup"}
    with racing_unless(not too_weak & {release, acquire}):
        assert run(message, 2, 1, grid=2 // lanes)[0] == [7, 7]


def test_a_write_after_the_release_is_not_covered_by_it():
    @vyre.kernel(workgroup=1)
    def late(data: Words, flag: Words):
        if vyre.global_id() == 0:
            vyre.atomic_store(flag, 0, 1, "release")
            data[0] = 7
        elif vyre.atomic_load(flag, 0, "acquire"):
            data[1] = data[0]

    with pytest.raises(vyre.RaceError):
        run(late, 2, 1, grid=2)


@pytest.mark.parametrize("ticket", [5, 4])
@pytest.mark.parametrize("batch", [16, 1024])
def test_only_the_last_workgroup_to_finish_may_read_all_parts(monkeypatch, ticket, batch):
    @vyre.kernel(workgroup=8)
    def last_sums(parts: Words, done: Words, total: Words):
        mine = vyre.workgroup_array(vyre.u32, 1)
        parts[vyre.global_id()] = 1
        vyre.barrier()
        if vyre.local_id() == 0:
            vyre.fence()
            mine[0] = vyre.atomic_add(done, 0, 1)
            vyre.fence()
        vyre.barrier()
        if mine[0] == ticket:
            for k in range(vyre.local_id(), len(parts), 8):
                vyre.atomic_add(total, 0, parts[k])

    monkeypatch.setattr(device, "BATCH_THREADS", batch)
    with racing_unless(ticket == 5):
        assert run(last_sums, 48, 1, 1, grid=6)[2] == [48]


@pytest.mark.parametrize("fencing", [8, 7])
def test_one_lanes_atomic_speaks_for_the_fences_before_a_barrier(fencing):
    @vyre.kernel(workgroup=8)
    def hand_over(data: Words, flag: Words):
        lane, is_first = vyre.local_id(), vyre.workgroup_id() == 0
        if is_first:
            data[lane] = 1
            if lane < fencing:
                vyre.fence()
        vyre.barrier()
        if lane == 0 and is_first:
            vyre.atomic_store(flag, 0, 1)
        while lane == 0 and vyre.atomic_load(flag, 0) == 0:
            pass
        vyre.barrier()
        if not is_first:
            vyre.fence()
            data[8 + lane] = data[lane]

    with racing_unless(fencing == 8):
        assert run(hand_over, 16, 1, grid=2)[0] == [1] * 16


@pytest.mark.parametrize("is_fenced", [True, False])
def test_a_lock_orders_its_holders_if_taking_it_acquires(is_fenced):
    @vyre.kernel(workgroup=6)
    def count(lock: Words, total: Words):
        while vyre.atomic_compare_exchange(lock, 0, 0, 1) != 0:
            pass
        if is_fenced:
            vyre.fence()
        total[0] += 1
        vyre.atomic_store(lock, 0, 0, "release")

    with racing_unless(is_fenced):
        assert run(count, 1, 1, grid=3)[1] == [18]


def test_order_passes_along_a_chain_of_workgroups():
    @vyre.kernel(workgroup=1)
    def relay(data: Words, flags: Words):
        i = vyre.global_id()
        while i > 0 and vyre.atomic_load(flags, i - 1, "acquire") == 0:
            pass
        data[i] = data[0] + 1
        vyre.atomic_store(flags, i, 1, "release")

    assert run(relay, 12, 12, grid=12)[0] == [1] + [2] * 11


@pytest.mark.parametrize("widest", [4, 1 << 20])
def test_the_history_knows_what_vector_clocks_do(monkeypatch, widest):
    monkeypatch.setattr(history, "_WIDEST_SEARCH", widest)
    random, graph, lanes = Random(3), History([0]), range(6)
    nodes, clocks = np.zeros(6, np.int64), np.zeros((6, 6), np.int64)
    for now in range(1, 25):
        source, target = (np.array([lane]) for lane in random.sample(lanes, 2))
        released = graph.release(nodes[source], source, history.THREAD_BITS, [now])
        acquired = graph.acquire(released, target, history.THREAD_BITS, now)
        nodes[target] = graph.join(nodes[target], acquired, now)
        clocks[target] = np.maximum(clocks[target], clocks[source])
        clocks[target, source] = now
    readers, writers = np.nonzero(clocks)
    known = clocks[readers, writers]
    assert graph.first_unknown(nodes[readers], writers, known) is None
    for at in range(len(known)):
        assert (
            graph.first_unknown(nodes[readers], writers, known + (np.arange(len(known)) == at))
            == at
        )


@vyre.kernel(workgroup=4)
def past_the_end(data: Words):
    data[vyre.global_id() + 1] = 1


@vyre.kernel(workgroup=4)
def raise_flag(data: Words):
    data[0] = 1


@vyre.kernel(workgroup=4)
def raise_flag_twice(data: Words):
    for k in range(2):
        if vyre.global_id() == k:
            data[0] = 1


@vyre.kernel(workgroup=4)
def reads_zeros(data: Words):
    tile = vyre.workgroup_array(vyre.u32, 4)
    if vyre.local_id() < 3:
        tile[vyre.local_id()] = 1
    data[vyre.global_id()] = tile[vyre.local_id()]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (past_the_end, r"W-OUT-OF-BOUNDS.*lane 3 of workgroup 0, data\[4\]"),
        (raise_flag, r"W-OVERLAP.*lane 0 .* and lane 3 .* data\[0\]"),
        (raise_flag_twice, r"W-OVERLAP.*lane 1 .* and lane 0 .* data\[0\]"),
        (reads_zeros, r"W-UNWRITTEN.*lane 3 .* tile\[3\]"),
    ],
)
def test_lesser_findings_warn_once_and_are_errors_if_strict(function, message):
    with pytest.warns(vyre.VyreWarning, match=message) as caught:
        run(function, 4)
    assert len(caught) == 1
    with pytest.raises(vyre.LaunchError, match=message):
        run(function, 4, sanitize="strict")


def test_an_overlap_does_not_hide_a_later_race():
    @vyre.kernel(workgroup=2)
    def overwrite(data: Words):
        data[0] = 1
        if vyre.global_id() == 1:
            data[0] = 2

    with warnings.catch_warnings(action="ignore"), pytest.raises(vyre.RaceError):
        run(overwrite, 1)


def test_a_uniform_load_is_between_two_barriers():
    module = parse("""vyre.kernel.func "k"() workgroup(4) {
      %tile = vyre.kernel.alloc "tile" : !vyre.kernel.buffer<ui32, workgroup, 4>
      %i = vyre.kernel.id local 0
      vyre.kernel.store %tile[%i], %i : ui32
      %x = vyre.kernel.uniform_load %tile : !vyre.kernel.buffer<ui32, workgroup, 4>
      vyre.kernel.store %tile[%i], %x : ui32
    }""")
    assert vyre.compile(module, "reference", sanitize="strict").run(grid=2) == {}


def test_the_step_budget_is_on_by_default(monkeypatch):
    @vyre.kernel(workgroup=1)
    def endless(data: Words):
        while True:
            data[0] += 1

    monkeypatch.setattr(device, "SANITIZER_STEPS", 100)
    with pytest.raises(vyre.LaunchError, match="E-STEP-BUDGET"):
        run(endless, 1)
