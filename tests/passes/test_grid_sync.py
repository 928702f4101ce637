"""Grid syncs, as launches and as a barrier in memory."""

import numpy as np
import pytest

import vyre
from vyre.dialects.interface import Role
from vyre.passes.convergence.converge import ConvergePass
from vyre.passes.grid_sync.resolve import ResolveGridSyncPass
from vyre.passes.lower.lower import LowerPass

from support import BACKENDS, DEVICE_BACKENDS, meetings

Words = vyre.Buffer[vyre.u32]
FORMS = {"split": ResolveGridSyncPass(), "cooperative": ResolveGridSyncPass(cooperative=True)}


@pytest.fixture(params=[*BACKENDS, *FORMS])
def target(request):
    """A backend, or one of the two forms on the reference."""
    return request.param


def compiled(function, target):
    if target in FORMS:
        pipeline = vyre.Pipeline([LowerPass(), FORMS[target]])
        return vyre.compile(function.program, "reference", pipeline=pipeline)
    return vyre.compile(function.program, target)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(8))
def test_random_control_flow_keeps_its_meaning(seed, form):
    module = meetings.generate(seed, grid_syncs=True)
    passes = [FORMS[form], ConvergePass()][: 1 + seed % 2]
    np.testing.assert_array_equal(meetings.run_after(module, *passes), meetings.run_after(module))


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_random_control_flow_runs_on_devices(backend):
    module = meetings.generate(4, grid_syncs=True)
    np.testing.assert_array_equal(meetings.run(module, backend), meetings.run_after(module))


def test_variables_and_workgroup_memory_keep_their_values(target):
    @vyre.kernel(workgroup=(8, 2, 1))
    def k(data: Words, out: vyre.Buffer[vyre.f32]):
        tile = vyre.workgroup_array(vyre.f32, 40)
        small = vyre.workgroup_array(vyre.i8, 16)
        lane = vyre.local_index()
        i = (vyre.workgroup_id(1) * 2 + vyre.workgroup_id(0)) * 16 + lane
        own = data[i]
        wide, is_odd = vyre.u64(own) << 33, own % 2 == 1
        tile[lane + 24] = vyre.f32(own) / 2
        small[lane] = -3
        data[i] = own * 2
        vyre.grid_sync()
        if is_odd:
            out[i] = tile[39 - lane] + vyre.f32(data[63 - i] + vyre.u32(wide >> 32))
            out[i] += vyre.f32(small[15 - lane])

    data, i = np.arange(100, 164, dtype=np.uint32), np.arange(64)
    out = compiled(k, target).run({"data": data, "out": np.zeros(64, np.float32)}, grid=(2, 2, 1))
    expected = (data[i ^ 15] / 2 + data[::-1] * 2 + data * 2 - 3) * (data % 2)
    np.testing.assert_array_equal(out["out"], expected)


def test_every_trip_of_a_loop_waits_and_returned_lanes_stay_returned(target):
    @vyre.kernel(workgroup=16)
    def k(data: Words, lives: Words):
        i = vyre.global_id()
        for trip in range(lives[0]):
            if trip == lives[i]:
                return
            x = data[(i + 21) % 64]
            vyre.grid_sync()
            data[i] = x + trip
            vyre.grid_sync()
        data[i] += 1000

    lives = np.random.default_rng(0).integers(0, 8, 64).astype(np.uint32)
    lives[0], lives[16:32], lives[32] = 5, 2, 0
    expected = np.arange(64, dtype=np.uint32)
    out = compiled(k, target).run({"data": expected.copy(), "lives": lives}, grid=(4, 1, 1))
    for trip in range(5):
        expected = np.where(lives > trip, np.roll(expected, -21) + trip, expected)
    np.testing.assert_array_equal(out["data"], expected + 1000 * (lives >= 5))


def test_a_loop_may_run_until_the_whole_grid_is_done(target):
    @vyre.kernel(workgroup=16)
    def k(data: Words, busy: Words):
        i, trip = vyre.global_id(), vyre.u32(0)
        while True:
            if data[i] > 1:
                data[i] //= 2
                vyre.atomic_add(busy, trip, 1)
            vyre.grid_sync()
            if vyre.assume_uniform(busy[trip], "grid") == 0:
                break
            trip += 1
        data[i] += trip

    arrays = {"data": np.arange(1, 49, dtype=np.uint32), "busy": np.zeros(8, np.uint32)}
    out = compiled(k, target).run(arrays, grid=(3, 1, 1))
    assert out["busy"].tolist() == [47, 45, 41, 33, 17, 0, 0, 0]
    assert set(out["data"]) == {6}


def test_cheap_values_need_no_scratch_and_a_fixed_sequence_no_resume_word():
    @vyre.kernel(workgroup=16)
    def k(data: Words):
        i = vyre.global_id() * 2 + 1
        data[i] = 1
        vyre.grid_sync()
        data[i + 1] = 2
        vyre.grid_sync()
        data[i] = 3

    interface = compiled(k, "split").interface
    assert interface.phases == 3
    assert [argument.role for argument in interface.arguments] == [Role.INOUT, Role.PHASE]
