"""Barriers after returns, and predication as a whole."""

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import Scope
from vyre.passes.analysis.uniformity.barriers import CheckBarriersPass
from vyre.passes.base import ops_of
from vyre.passes.convergence.converge import ConvergePass
from vyre.passes.lower.lower import LowerPass

from support import BACKENDS, DEVICE_BACKENDS, meetings

Words = vyre.Buffer[vyre.u32]


def run(function, backend, count, *arguments):
    out = np.zeros(count, np.uint32)
    function.launch(out, *arguments, threads=count, backend=backend)
    return out


@pytest.mark.parametrize("subgroups", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow_keeps_its_meaning_and_becomes_uniform(seed, subgroups):
    module = meetings.generate(seed)
    expected = meetings.run_after(module, CheckBarriersPass())
    vyre.Pipeline([ConvergePass(subgroups)]).apply(module)
    np.testing.assert_array_equal(meetings.run_after(module), expected)
    (function,) = kernel.functions_of(module)
    uniformity = vyre.Uniformity(function)
    assert all(uniformity.control(op) for op in ops_of(function, kernel.BarrierOp))
    for op in ops_of(function, kernel.SubgroupOp):
        assert subgroups and op.all_threads is not None and uniformity.control(op, Scope.SUBGROUP)


def test_converging_twice_does_no_harm():
    module = meetings.generate(7)
    twice = meetings.run_after(module, ConvergePass(), ConvergePass())
    np.testing.assert_array_equal(twice, meetings.run_after(module))


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
@pytest.mark.parametrize("seed", [1, 2])
def test_random_control_flow_runs_on_devices(seed, backend):
    module = meetings.generate(seed)
    np.testing.assert_array_equal(meetings.run(module, backend), meetings.run_after(module))


@pytest.mark.parametrize("backend", BACKENDS)
def test_lanes_that_have_returned_do_not_hold_up_a_barrier(backend):
    @vyre.kernel(workgroup=64)
    def k(out: Words, n: vyre.u32):
        tile = vyre.workgroup_array(vyre.u32, 64)
        i, lane = vyre.global_id(), vyre.local_id()
        if i >= n:
            return
        tile[lane] = i + 1
        vyre.barrier()
        out[i] = tile[63 - lane] + 1000

    i = np.arange(192)
    mirror = i // 64 * 64 + 63 - i % 64
    expected = np.where(i < 100, np.where(mirror < 100, mirror + 1, 0) + 1000, 0)
    np.testing.assert_array_equal(run(k, backend, 192, 100), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_with_a_barrier_may_end_only_by_returns(backend):
    @vyre.kernel(workgroup=48)
    def k(out: Words):
        present = vyre.workgroup_array(vyre.u32, 8)
        trip = vyre.u32(0)
        while True:
            if trip == vyre.local_id() % 8:
                return
            vyre.atomic_add(present, trip, 1)
            vyre.barrier()
            out[vyre.global_id()] += present[trip]
            vyre.barrier()
            trip += 1

    totals = np.cumsum([0, *range(42, 0, -6)])
    np.testing.assert_array_equal(run(k, backend, 96), totals[np.arange(96) % 8])


@pytest.mark.parametrize("backend", BACKENDS)
def test_idle_lanes_do_not_run_a_loop_that_nobody_entered(backend):
    @vyre.kernel(workgroup=32)
    def k(out: Words, step: vyre.u32):
        if vyre.local_id() >= step:
            return
        x = vyre.u32(0)
        while x < 8:
            vyre.barrier()
            x += step
        out[vyre.global_id()] = x

    assert not run(k, backend, 32, 0).any()
    assert run(k, backend, 32, 3).tolist() == [9] * 3 + [0] * 29


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_barrier_orders_storage_too(backend):
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        if vyre.local_id() == 0:
            out[0] = 5
        vyre.barrier()
        if vyre.local_id() == 63:
            out[1] = out[0]

    assert run(k, backend, 2).tolist() == [5, 5]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trap_before_a_barrier_is_reported(backend):
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        for i in range(4):
            if vyre.local_id() == 40 + i:
                vyre.trap("late", 7)
            vyre.barrier()
        out[vyre.global_id()] = 1

    with pytest.raises(vyre.TrapError, match="'late' at address 7"):
        run(k, backend, 64)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_loop_with_barriers_ends_in_a_workgroup_of_odd_size(backend):
    @vyre.kernel(workgroup=12)
    def k(out: Words):
        tile, i = vyre.workgroup_array(vyre.u32, 13), vyre.local_id()
        while True:
            if i == 0:
                tile[12] += 1
            vyre.barrier()
            done = tile[12] >= 3
            vyre.barrier()
            if done:
                break
        tile[i] = i + 1
        vyre.barrier()
        out[i] = tile[11 - i]

    assert run(k, backend, 12).tolist() == list(range(12, 0, -1))


def test_a_long_arm_is_skipped_by_a_subgroup_that_has_no_lane_in_it():
    @vyre.kernel(workgroup=64)
    def k(out: Words, rare: vyre.u32):
        i = vyre.local_id()
        if i == rare:
            for step in vyre.unroll(range(10)):
                out[i] += vyre.subgroup_sum(i + step)

    module = k.program.clone()
    vyre.Pipeline([LowerPass(), ConvergePass()]).apply(module)
    (function,) = kernel.functions_of(module)
    (skip,) = ops_of(function, kernel.IfOp)
    assert all(op.parent is skip.then for op in ops_of(function, kernel.ReduceOp))
    assert vyre.Uniformity(function).branch(skip, Scope.SUBGROUP)
