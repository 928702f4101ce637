"""The device behind both shader backends: memory, batches, and failures."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import vyre
from vyre.backends.shader.driver import MOST_BIND_GROUPS, STAGING_BYTES
from vyre.dialects import kernel

from support.shaders import SHADERS, compiled

ADDING = (
    "%old = k.atomic add %out[%c0], %step : ui32",
    "%out: !k.buffer<ui32, read_write>, %step: ui32",
)


@pytest.fixture(params=SHADERS)
def device(request):
    return vyre.get_device(request.param)


def adder(device):
    """A function that dispatches `memory[0] += step`."""
    built = compiled(device.backend, *ADDING)
    executable = device.load(kernel.ObjectOp(device.backend, built.interface, built.text))
    rest = [1] * (len(built.interface.arguments) - 2)
    return lambda memory, step: executable.dispatch([memory, step, *rest], (1, 1, 1))


def word(device, memory):
    return int(device.read(memory, 0, 4).view(np.uint32)[0])


@pytest.mark.parametrize("size", [0, 3, 1001, 70_002, STAGING_BYTES + 5])
def test_bytes_come_back_from_any_range(device, size):
    data = np.frombuffer(np.random.default_rng(size).bytes(size), np.uint8)
    memory = device.allocate(size, zeroed=False)
    device.write(memory, data)
    assert np.array_equal(device.read(memory, 0, size), data)
    assert np.array_equal(device.read(memory, size // 3, size // 2), data[size // 3 :][: size // 2])
    device.write(memory, np.zeros(size // 2, np.uint8))
    assert np.array_equal(device.read(memory, size // 2, size - size // 2), data[size // 2 :])


def test_memory_is_used_again_and_comes_back_as_zeros(device):
    memory = device.allocate(12_345)
    device.write(memory, np.ones(12_345, np.uint8))
    block = memory.block
    del memory
    again = device.allocate(12_346)
    assert again.block is block
    assert not device.read(again, 0, 12_346).any()


def test_idle_memory_is_freed_past_an_allowance(device, monkeypatch):
    monkeypatch.setattr("vyre.backends.shader.device._IDLE_BYTES", {True: 0, False: 0})
    add, kept, dropped = adder(device), device.allocate(4), device.allocate(5000)
    add(dropped, 1)
    add(kept, 2)
    block = dropped.block
    del dropped
    device.wait()
    add(kept, 3)
    assert device.allocate(5000).block is not block
    assert word(device, kept) == 5


def test_commands_keep_their_order_and_their_parameters_across_batches(device):
    add, memory = adder(device), device.allocate(4)
    add(memory, 7)
    device.clear(memory)
    add(memory, 9)
    device.write(memory, np.uint32([1000]).view(np.uint8))
    for step in range(700):
        add(memory, step)
    assert word(device, memory) == 1000 + sum(range(700))


def test_more_buffers_than_bind_groups_are_served(device):
    add, memories = adder(device), [device.allocate(4) for _ in range(MOST_BIND_GROUPS + 10)]
    for step, memory in enumerate(memories):
        add(memory, step)
    assert [word(device, memory) for memory in memories[::103]] == [*range(0, len(memories), 103)]


def test_launches_leave_nothing_behind(device):
    add, memory = adder(device), device.allocate(4)

    def objects_after(launches):
        for _ in range(launches):
            add(memory, 1)
            device.allocate(100)
        device.wait()
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(100)
    assert objects_after(1000) - before < 100
    assert word(device, memory) == 1100


def test_threads_share_a_device(device):
    add = adder(device)

    def total(step):
        memory = device.allocate(4)
        for _ in range(100):
            add(memory, step)
        return word(device, memory)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(4))) == [0, 100, 200, 300]


def test_the_device_times_the_work_and_does_it(device):
    add, memory = adder(device), device.allocate(4)
    assert 0 < device.seconds(lambda: [add(memory, 1) for _ in range(100)]) < 60
    assert word(device, memory) == 100


def test_each_failure_names_its_cause_and_the_device_goes_on(device):
    built = compiled(device.backend, *ADDING)
    with pytest.raises(vyre.DeviceError, match=f"{device.limits.buffer_bytes:,}"):
        device.allocate(device.limits.buffer_bytes + 1)
    with pytest.raises(vyre.DeviceError, match="lacks `ray-tracing`"):
        interface = replace(built.interface, features=("ray-tracing",))
        device.load(kernel.ObjectOp(device.backend, interface, built.text))
    with pytest.raises(vyre.VyreError, match="nonsense"):
        device.load(kernel.ObjectOp(device.backend, built.interface, built.text + "nonsense"))
    with pytest.raises(vyre.DeviceError, match="bytes of workgroup memory"):
        tile = '%tile = k.alloc "tile" : !k.buffer<ui32, workgroup, 65536>\n'
        compiled(device.backend, tile + "%x = k.load %tile[%i] : ui32 k.store %out[%i], %x : ui32")
    memory = device.allocate(4)
    adder(device)(memory, 5)
    assert word(device, memory) == 5


def python(code, **environment):
    command, env = [sys.executable, "-c", code], os.environ | environment
    return subprocess.run(command, env=env, capture_output=True, text=True, check=False)


def test_a_process_exits_quietly_with_work_under_way():
    done = python(
        "import vyre\n"
        "for device in map(vyre.get_device, ('wgsl', 'spirv')):\n"
        "    memory = device.allocate(1 << 22)\n"
        "    for _ in range(70): device.clear(memory)"
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_a_missing_driver_is_an_error_with_a_fix():
    done = python(
        "import vyre\n"
        "for backend in 'wgsl', 'spirv':\n"
        "    try: vyre.get_device(backend)\n"
        "    except vyre.DeviceError as error: print(error)",
        VK_DRIVER_FILES=os.devnull,
        VK_ICD_FILENAMES=os.devnull,
    )
    assert done.stdout.count("Fix: install a Vulkan driver") == 2, done.stderr
