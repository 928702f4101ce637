"""Optimised kernels, run beside their unoptimised selves.

The reference refuses a broken `in_bounds` promise and a misaligned vector, so the GPU's pipeline is
checked here without a GPU.
"""

import numpy as np
import pytest
from scipy.sparse import coo_array, csgraph

import vyre
from vyre import Buffer, f32, u8, u32
from vyre.dialects import kernel
from vyre.passes.analysis.profile import Profile, sites_of
from vyre.passes.base import ops_of, walk
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize import exit_retry_loops
from vyre.passes.optimize.apply_profile import ApplyProfilePass
from vyre.passes.optimize.optimize import OptimizePass

from support import BACKENDS

FOR_CUDA = OptimizePass(gpu=True, subgroups=True, vectors=True)
FOR_SHADERS = OptimizePass(gpu=True)


def optimized(source, *passes):
    module = source.program.clone()
    vyre.Pipeline([LowerPass(), *(passes or [FOR_CUDA])]).apply(module)
    module.verify()
    return kernel.functions_of(module)[0]


def run(source, inputs, optimizer=FOR_CUDA, backend="reference", max_steps=None, **extent):
    pipeline = vyre.Pipeline([LowerPass(), optimizer])
    compiled = vyre.compile(source.program, backend, pipeline=pipeline, max_steps=max_steps)
    return compiled.run(inputs, **extent)


def check(source, inputs, backend="reference", **extent):
    """Every level gives what level 0 does, which is returned."""
    expected = run(source, inputs, OptimizePass(level=0), **extent)
    levels = [FOR_CUDA, FOR_SHADERS, OptimizePass(level=1), OptimizePass()]
    for optimizer in levels[1:2] if backend in ("wgsl", "spirv") else levels:
        for name, found in run(source, inputs, optimizer, backend, **extent).items():
            assert found.tobytes() == expected[name].tobytes(), (name, optimizer)
    return expected


def words(count, below=1 << 32, seed=0):
    return np.random.default_rng(seed).integers(below, size=count, dtype="u4")


# Coarsening.


@vyre.kernel(workgroup=256)
def saxpy(x: Buffer[f32], y: Buffer[f32], a: f32):
    i = vyre.global_id()
    if i < len(y):
        y[i] = a * x[i] + y[i]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("xs", "ys", "grid"), [(4096, 4096, 16), (4099, 4099, 17), (1500, 4096, 16), (4096, 4096, 7)]
)
def test_coarsening_keeps_to_the_callers_grid_and_lengths(backend, xs, ys, grid):
    x, y = words(xs, 999).astype("f4"), words(ys, 999, seed=1).astype("f4")
    check(saxpy, {"x": x, "y": y, "a": 3.0}, backend, grid=grid)


def test_saxpy_loads_vectors_before_it_stores():
    function = optimized(saxpy)
    assert function.interface.coarsening == 4
    vectors = [type(op) for op in ops_of(function, kernel.VectorOp)]
    assert vectors == [kernel.LoadVectorOp, kernel.LoadVectorOp, kernel.StoreVectorOp]
    assert [a.alignment for a in function.interface.callers_arguments] == [16, 16, 0]


def test_the_plain_form_announces_the_coarse_one():
    plain = optimized(saxpy, OptimizePass(gpu=True, coarsen=False)).interface
    assert plain.coarsening == 1
    assert 0 < plain.least_grid <= optimized(saxpy).interface.least_grid


@pytest.mark.parametrize("size", [1, 3, 48, 64, 512])
@pytest.mark.parametrize("n", [-5, 2500, 10**6])
def test_coarsened_lanes_keep_their_ids_and_their_returns(size, n):
    @vyre.kernel(workgroup=size)
    def neighbours(a: Buffer[u32], out: Buffer[u32], n: int):
        i = vyre.workgroup_id() * size + vyre.local_id()
        if i >= n:
            return
        left = a[i - 1] if i > 0 else u32(7)
        out[i] = left + a[i + 1] + vyre.local_id() * 3 + vyre.workgroup_id() + vyre.global_size()

    assert optimized(neighbours).interface.coarsening > 1
    check(neighbours, {"a": words(4500), "out": words(5000), "n": n}, threads=4700)


@vyre.kernel(workgroup=1)
def hash_rows(a: Buffer[u8], out: Buffer[u32]):
    row, total = vyre.global_id(), u32(1)
    for k in range(row % 5):
        if a[row + k] == 0:
            return
        total = total * 31 + a[row + k]
    out[row] = total + vyre.local_id()


@pytest.mark.parametrize("backend", BACKENDS)
def test_workgroups_of_one_lane_are_joined(backend):
    interface = optimized(hash_rows).interface
    assert (interface.workgroup, interface.declared_workgroup) == ((64, 1, 1), (1, 1, 1))
    check(hash_rows, {"a": words(200, 9).astype("u1"), "out": words(200)}, backend, grid=131)


def test_lanes_that_meet_are_never_regrouped():
    @vyre.kernel(workgroup=4)
    def reverse(a: Buffer[u32]):
        value = a[vyre.global_id() ^ 3]
        vyre.barrier()
        a[vyre.global_id()] = value

    @vyre.kernel(workgroup=4)
    def total(a: Buffer[u32]):
        a[vyre.global_id()] = vyre.subgroup_sum(a[vyre.global_id()])

    for source in (reverse, total):
        interface = optimized(source).interface
        assert (interface.workgroup, interface.coarsening) == ((4, 1, 1), 1)


# Atomics.


@vyre.kernel(workgroup=256)
def histogram(values: Buffer[u32], bins: Buffer[u32]):
    i = vyre.global_id()
    if i < len(values):
        vyre.atomic_add(bins, values[i], 1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("bins", [5, 1500])
def test_a_private_histogram_counts_low_high_and_absent_bins(backend, bins):
    assert ops_of(optimized(histogram), kernel.AllocOp)
    inputs = {"values": words(20_001, bins + 3), "bins": words(bins)}
    check(histogram, inputs, backend, threads=20_001)


@pytest.mark.parametrize("update", ["add", "min", "max", "and", "or", "xor"])
@pytest.mark.parametrize("scalar", [u32, vyre.i32])
def test_atomics_gathered_through_branches_breaks_and_subgroups_add_up(update, scalar):
    atomic = getattr(vyre, f"atomic_{update}")

    @vyre.kernel(workgroup=64)
    def gather(a: Buffer[scalar], out: Buffer[scalar], at: u32):
        for k in range(vyre.global_id() % 7):
            for j in range(k):
                if a[k * j] & 1:
                    atomic(out, at, a[vyre.global_id() + j])
            if a[vyre.global_id() + k] & 7 == 0:
                break
            atomic(out, 0, a[k])

    function = optimized(gather)
    assert not any(map(kernel.enclosing_loop, ops_of(function, kernel.AtomicOp)))
    assert ops_of(function, kernel.ReduceOp)
    dtype = "u4" if scalar is u32 else "i4"
    for at in (0, 1, 9):
        check(gather, {"a": words(200).view(dtype), "out": words(2).view(dtype), "at": at}, grid=2)


def test_an_atomic_that_the_loop_reads_back_stays_in_it():
    @vyre.kernel(workgroup=1)
    def count(a: Buffer[u32], out: Buffer[u32]):
        for k in range(len(out)):
            vyre.atomic_add(a, 0, 1)
            out[k] = a[0]

    assert check(count, {"a": words(1, 1), "out": words(9)}, grid=1)["out"].tolist()[-2:] == [8, 9]


# Leaving loops.

NODES = 64


@vyre.function
def find(parent: Buffer[u32], node: u32) -> u32:
    above = vyre.atomic_or(parent, node, 0)
    for _ in range(NODES):
        if node != above:
            node = above
            above = vyre.atomic_or(parent, node, 0)
            vyre.atomic_min(parent, node, vyre.atomic_or(parent, above, 0))
    return node


@vyre.kernel(workgroup=32)
def union(parent: Buffer[u32], a: Buffer[u32], b: Buffer[u32]):
    for _ in range(1_000_000):
        x, y = find(parent, a[vyre.global_id()]), find(parent, b[vyre.global_id()])
        if x != y:
            vyre.atomic_compare_exchange(parent, max(x, y), max(x, y), min(x, y))


def merges_exactly(backend="reference"):
    # Many edges share an end, so that lanes lose races for its root.
    a, b = NODES - 1 - words(64, 3), words(64, NODES, seed=1)
    inputs = {"parent": np.arange(NODES, dtype="u4"), "a": a, "b": b}
    steps = 200_000 if backend == "reference" else None
    parent = run(union, inputs, OptimizePass(), backend, steps, grid=2)["parent"]
    for _ in range(6):
        parent = parent[parent]
    labels = csgraph.connected_components(coo_array((a * 0 + 1, (a, b)), shape=(NODES, NODES)))[1]
    return np.array_equal(parent, np.unique(labels, return_index=True)[1][labels])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_retry_loop_ends_early_and_loses_no_merge(backend):
    assert merges_exactly(backend)


def test_a_trip_that_only_changed_nothing_would_lose_merges(monkeypatch):
    observe = exit_retry_loops._observe

    def forgetful(op, salt, state):
        return [observe(op, salt, state)[0], *state[1:]]

    monkeypatch.setattr(exit_retry_loops, "_observe", forgetful)
    assert not merges_exactly()


def test_a_settled_loop_ends_early_with_the_same_values():
    @vyre.kernel(workgroup=32)
    def search(a: Buffer[u32], out: Buffer[u32], bound: u32):
        i, found, steps, total = vyre.global_id(), False, u32(0), u32(0)
        for k in range(bound):
            if not found:
                found, steps = a[k] == i, steps + 1
        for k in range(bound):
            if k < i:
                total += a[k]
        out[i] = steps + total

    inputs = {"a": np.arange(32, dtype="u4")[::-1], "out": words(32), "bound": 40}
    expected = check(search, inputs, grid=1)["out"]
    found = run(search, inputs | {"bound": 4_000_000_000}, OptimizePass(), max_steps=5000, grid=1)
    assert np.array_equal(found["out"], expected)


def test_loops_that_wait_keep_polling():
    @vyre.kernel(workgroup=1)
    def wait(flag: Buffer[u32], out: Buffer[u32]):
        seen = u32(0)
        for _ in range(1000):
            if seen == 0:
                seen = vyre.atomic_or(flag, 0, 0)
        out[0] = seen
        while vyre.atomic_load(flag, 1) == 0:
            pass

    loads = ops_of(optimized(wait), kernel.LoadOp)
    assert [type(kernel.enclosing_loop(op)) for op in loads] == [kernel.ForOp, kernel.LoopOp]
    with pytest.raises(vyre.VyreError, match="never leaves"):
        run(wait, {"flag": words(2, 1), "out": words(1)}, max_steps=20_000, grid=1)


# Batches, shared checks and vectors.


@vyre.kernel(workgroup=8)
def strided_sum(a: Buffer[u32], out: Buffer[u32], start: u32, stop: u32, stride: u32, base: u32):
    total = u32(0)
    for k in range(start, stop):
        total = total * 3 + a[base + vyre.local_id() + k * stride] + a[k]
    out[vyre.local_id()] = total


@pytest.mark.parametrize(
    ("start", "stop", "stride", "base"),
    [
        (0, 37, 2, 0),
        (5, 3, 1, 0),
        (1, 40, 3, 0),
        (0, 9, 2**31, 0),
        (0, 8, 2**32 // 7 + 1, 0),
        (0, 20, 1, 2**32 - 6),
        (0, 20, 2**32 - 1, 30),
        (2**32 - 9, 2**32 - 1, 1, 20),
    ],
)
def test_batches_survive_indices_that_wrap_or_leave_the_buffer(start, stop, stride, base):
    assert len(ops_of(optimized(strided_sum), kernel.ForOp)) == 2
    numbers = {"start": start, "stop": stop, "stride": stride, "base": base}
    check(strided_sum, {"a": words(100), "out": words(8), **numbers}, grid=1)


def test_a_batch_sees_what_earlier_trips_stored():
    @vyre.kernel(workgroup=1)
    def running_sum(a: Buffer[u32], sums: Buffer[u32]):
        for k in range(len(a)):
            sums[k + 1] = sums[k] + a[k]

    a = words(23)
    sums = check(running_sum, {"a": a, "sums": words(24, 1)}, grid=1)["sums"]
    assert np.array_equal(sums[1:], np.cumsum(a, dtype="u4"))


@pytest.mark.parametrize("length", [0, 3, 30, 32])
def test_a_shared_check_falls_back_at_both_ends_of_the_buffer(length):
    @vyre.kernel(workgroup=(10, 2))
    def rotate(a: Buffer[u32], out: Buffer[u32]):
        i = 4 * u32(vyre.global_id()) - 4
        values = [a[i + 3], a[i], a[i + 1], a[i + 2]]
        for k in vyre.unroll(range(4)):
            out[i + k] = values[k]

    assert len(ops_of(optimized(rotate), kernel.VectorOp)) == 2
    check(rotate, {"a": words(length), "out": words(length + 1, seed=1)}, grid=1)


# What must not move.


def test_loads_stay_between_their_barriers_and_equal_atomics_both_run():
    @vyre.kernel(workgroup=8)
    def exchange(out: Buffer[u32], count: Buffer[u32]):
        shared = vyre.workgroup_array(u32, 8)
        lane = vyre.local_id()
        first = shared[0]
        vyre.barrier()
        shared[lane] = 9
        vyre.barrier()
        out[lane] = first + shared[0] + shared[lane ^ 1]
        vyre.barrier()
        shared[lane] = 1
        vyre.atomic_add(count, 0, 1)
        vyre.atomic_add(count, 0, 1)

    found = check(exchange, {"out": words(8), "count": words(1, 1)}, grid=1)
    assert (found["out"].tolist(), found["count"].tolist()) == ([18] * 8, [16])


@pytest.mark.parametrize(("i", "j", "expected"), [(1, 1, 2), (1, 2, 1), (9, 9, 0)])
def test_two_indices_may_be_one_element_or_none(i, j, expected):
    @vyre.kernel(workgroup=1)
    def overwrite(a: Buffer[u32], small: Buffer[u8], out: Buffer[u32], i: u32, j: u32):
        a[i] = 1
        a[j] = 2
        out[0] = a[i]
        small[0] = 256 + j
        a[j + 1] = 7
        out[1] = small[0] + a[j + 1]

    inputs = {"a": words(4), "small": np.zeros(1, "u1"), "out": words(2), "i": i, "j": j}
    assert check(overwrite, inputs, grid=1)["out"].tolist() == [expected, j + 7 * (j < 3)]


def test_nothing_that_can_fault_runs_where_it_would_not_have():
    @vyre.kernel(workgroup=4)
    def guarded(a: Buffer[u32], out: Buffer[u32], at: u32, y: u32, n: u32):
        for k in range(n):
            if y != 0:
                out[k] = at % y
            if at < len(a):
                out[k + 4] = a[at]
            if vyre.local_id() > 4 + y:
                vyre.atomic_add(out, 9, 1)
            assert y < 5

    for n, y in ((0, 7), (3, 0)):
        check(guarded, {"a": words(2), "out": words(10), "at": 5, "y": y, "n": n}, grid=1)
    (remainder,) = ops_of(optimized(guarded, FOR_CUDA, FOR_CUDA), kernel.OPERATOR_OPS["rem"])
    assert remainder.proven is not None and isinstance(remainder.parent_op(), kernel.IfOp)


def test_subgroup_ops_are_neither_hoisted_nor_merged():
    @vyre.kernel(workgroup=32)
    def count(out: Buffer[u32]):
        lane, total = vyre.local_id(), vyre.subgroup_sum(u32(1))
        for _ in range(lane):
            total += vyre.subgroup_sum(u32(1))
        if lane < 3:
            out[lane] = total + vyre.subgroup_ballot(True)
        else:
            out[lane] = total - vyre.subgroup_ballot(True)

    assert check(count, {"out": words(32)}, grid=1)["out"][2] == 32 + 31 + 30 + 7


def test_a_short_loop_unrolled_inside_a_long_one_keeps_its_values_and_places():
    @vyre.kernel(workgroup=2)
    def checksum(a: Buffer[u32], out: Buffer[u32]):
        crc, other = u32(-1), vyre.local_id()
        for k in range(64):
            crc ^= a[k]
            for _ in range(5):
                crc, other = other + 1, (crc >> 1) ^ 0xEDB88320 if crc & 1 else crc >> 1
        out[vyre.local_id()] = crc

    module = checksum.program.clone()
    for step in (LowerPass(), *FOR_CUDA.steps()):
        vyre.Pipeline([step]).apply(module)
        module.verify()
    (function,) = kernel.functions_of(module)
    assert not any(map(kernel.enclosing_loop, ops_of(function, kernel.ForOp)))
    assert len({op.location for op in ops_of(function, kernel.OPERATOR_OPS["shr"])}) == 2
    check(checksum, {"a": words(64), "out": words(2)}, grid=1)


def test_unrolling_grows_a_function_by_a_bounded_share():
    @vyre.kernel(workgroup=1)
    def loops(out: Buffer[u32]):
        x = out[0]
        for _ in vyre.unroll(range(120)):
            for k in range(8):
                x = (x * x) ^ u32(k)
        out[0] = x

    before, after = (len(list(walk(optimized(loops, OptimizePass(n)).body))) for n in (0, 2))
    assert after < 1.25 * before + 1024


# Profiles.


@vyre.kernel(workgroup=32)
def choose(a: Buffer[u32], out: Buffer[u32]):
    x = a[vyre.global_id()]
    if x & 1:
        x = (x * x + 3) * (x >> 3) ^ (x + 9)
    out[vyre.global_id()] = x


def profile_of(source, inputs, path):
    profile = Profile()
    vyre.compile(source.program, "reference", profile=profile).run(inputs, grid=2)
    profile.save(path)
    return ApplyProfilePass(str(path))


def test_a_profile_chooses_a_form_and_never_a_result(tmp_path):
    mixed, even = ({"a": words(64) & mask, "out": words(64)} for mask in (0xFF, 0xFE))
    for seen, branches in ((mixed, 0), (even, 1)):
        passes = profile_of(choose, seen, tmp_path / "p.json"), OptimizePass()
        assert len(sites_of(optimized(choose, *passes))) == branches
        guided = vyre.compile(
            choose.program, "reference", pipeline=vyre.Pipeline([LowerPass(), *passes])
        )
        assert np.array_equal(guided.run(mixed, grid=2)["out"], check(choose, mixed, grid=2)["out"])


@pytest.mark.parametrize(("stop", "loops"), [(2, 1), (300, 2)])
def test_a_profile_says_whether_a_loop_is_long_enough_for_batches(tmp_path, stop, loops):
    inputs = {"a": words(999), "out": words(8), "start": 0, "stop": stop, "stride": 1, "base": 0}
    guide = profile_of(strided_sum, inputs, tmp_path / "p.json")
    assert len(ops_of(optimized(strided_sum, guide, FOR_CUDA), kernel.ForOp)) == loops


def test_the_profile_of_another_program_is_refused(tmp_path):
    stale = profile_of(choose, {"a": words(64), "out": words(64)}, tmp_path / "p.json")
    with pytest.raises(vyre.VyreError, match="another program"):
        optimized(saxpy, stale)
