"""`vyre.autotune` picks the fastest choice that fits, once, and leaves no trace of its trials."""

import numpy as np
import pytest

import vyre
from vyre import Array1D, Const, f32, tile
from vyre.runtime.python import autotune

from support import CUDA


@vyre.kernel
def increment(a: Array1D[f32], N: Const[int], STEP: Const[int] = 1):
    first = vyre.workgroup_id() * N
    tile.store(a, first, tile.load(a, first, N) + STEP)


@pytest.mark.parametrize("backend", ["reference", "cpu", CUDA])
def test_trials_write_only_to_copies(backend):
    tuned = vyre.autotune(N=[32, 64, 1 << 20])(increment)
    host, device = np.zeros(200, np.float32), vyre.DeviceArray.zeros(100, np.float32, backend)
    tuned.launch(
        host[::2], STEP=2, grid=lambda choice: -(-100 // choice["N"]), backend=backend, cache=False
    )
    tuned.launch(device, grid=lambda N: -(-100 // N), cache=False)
    assert host.tolist() == [2, 0] * 100
    assert device.numpy().tolist() == [1] * 100


def test_the_fastest_is_kept_for_each_shape_and_for_other_processes(monkeypatch):
    timed = []

    def seconds(kernel, arguments, extents):
        timed.append(extents["grid"])
        return abs(extents["grid"] - 4)

    def best_for(length):
        tuned = vyre.autotune(N=[8, 16, 32])(increment)
        tuned.launch(
            np.zeros(length, np.float32), grid=lambda x: length // x.N, backend="reference"
        )
        return tuned.best

    monkeypatch.setattr(autotune, "_seconds", seconds)
    assert [best_for(n) for n in (64, 128, 64)] == [{"N": 16}, {"N": 32}, {"N": 16}]
    assert timed == [8, 4, 2, 16, 8, 4]


def test_trials_stay_out_of_a_profile():
    tuned, profile = vyre.autotune(N=[8, 16])(increment), vyre.Profile()
    tuned.launch(np.zeros(8, np.float32), grid=1, profile=profile, cache=False)
    assert profile.dispatches == 1


def test_arrays_on_another_device_are_tuned_again(monkeypatch):
    def seconds(kernel, arguments, extents):
        return extents["grid"] if kernel.backend == "cpu" else -extents["grid"]

    monkeypatch.setattr(autotune, "_seconds", seconds)
    tuned = vyre.autotune(N=[32, 64])(increment)
    for backend, best in ("reference", 32), ("cpu", 64):
        array = vyre.DeviceArray.zeros(64, np.float32, backend)
        tuned.launch(array, grid=lambda N: 64 // N, cache=False)
        assert tuned.best == {"N": best}


def test_what_is_refused():
    with pytest.raises(vyre.LaunchError, match="lists of values"):
        vyre.autotune(N=[])
    with pytest.raises(vyre.LaunchError, match="no constant or type variable `M`"):
        vyre.autotune(M=[1])(increment)
    with pytest.raises(vyre.LaunchError, match="does not work with `comm`"):
        vyre.autotune(N=[1, 2])(increment).launch(np.zeros(1, "f4"), grid=1, comm=object())
    with pytest.raises(vyre.InputError, match="not a kernel"):
        vyre.autotune(N=[1])(print)
    with pytest.raises(vyre.CompileError, match="E-LIMIT"):
        vyre.autotune(N=[1 << 20, 1 << 21])(increment).launch(np.zeros(1, "f4"), grid=1)
