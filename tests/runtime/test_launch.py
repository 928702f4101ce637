"""What a launch does the same on every backend: grids, bounds, traps, prints and limits."""

import subprocess
import sys

import numpy as np
import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import F32, I64
from vyre.runtime.launch import grids

from support import BACKENDS, DEVICE_BACKENDS, finish
from support.kernels import assemble_ptx, buffer, build

U32 = kernel.ELEMENTS["u32"]


def run(body, backend, out, workgroup=1, grid=1, level=2):
    module = build(body, workgroup, out=buffer("u32"))
    compiled = vyre.compile(module, backend, level)
    return compiled.run({"out": np.array(out, np.uint32)}, grid=grid)["out"].tolist()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_more_workgroups_than_one_dispatch_holds_keep_their_ids(axis, backend):
    def body(b, out):
        b.store(out, b.id(IdKind.GLOBAL, axis), b.id(IdKind.WORKGROUP_COUNT, axis))

    grid = tuple(70_000 if k == axis else 1 for k in range(3))
    assert run(body, backend, [0] * 70_001, grid=grid) == [70_000] * 70_000 + [0]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_empty_grid_runs_nothing(backend):
    assert run(lambda b, out: b.store(out, 0, 1), backend, [7], grid=0) == [7]


@pytest.mark.parametrize(
    ("workgroup", "elements", "grid"),
    [((64, 1, 1), 65, (2, 1, 1)), ((1, 1, 1), 0, (1, 1, 1)), ((1, 4, 1), 9, (1, 3, 1)),
     ((8, 8, 1), 640, (4, 4, 1)), ((2, 2, 2), 1000, (5, 5, 5))],
)  # fmt: skip
def test_the_inferred_grid_covers_the_elements(workgroup, elements, grid):
    assert grids.inferred(workgroup, elements) == grid


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("level", [0, 2])
def test_out_of_range_accesses_give_zero_and_write_nothing(level, backend):
    def body(b, out):
        tile = b.insert(kernel.AllocOp("tile", U32, 4)).result
        b.store(tile, 3, 9)
        seen = b.constant(0)
        for memory in (out, tile):
            for index in (b.constant(4), b.constant(2**30 + 2), b.load(out, 1), b.load(out, 3)):
                b.store(memory, index, 77)
                seen |= b.load(memory, index) | b.atomic(kernel.Update.ADD, memory, index, 1)
        b.store(out, 0, seen + b.load(tile, 3) + b.load(tile, 2))

    assert run(body, backend, [1, 100, 5, 2**31 + 2], level=level) == [9, 100, 5, 2**31 + 2]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("count", [5, 700])
def test_workgroup_memory_starts_as_zeros_in_every_workgroup(count, backend):
    def body(b, out):
        tile, lane = b.insert(kernel.AllocOp("tile", U32, count)).result, b.id(IdKind.LOCAL)
        (seen,) = b.for_(0, 11, lambda k, seen: [seen | b.load(tile, k * 64 + lane)], [0])
        b.atomic(kernel.Update.OR, out, 0, seen)
        b.insert(kernel.BarrierOp())
        b.for_(0, 11, lambda k: b.store(tile, k * 64 + lane, 77))
        b.insert(kernel.BarrierOp())
        b.atomic(kernel.Update.MAX, out, 1, b.load(tile, count - 1))

    assert run(body, backend, [0, 0], 64, 600) == [0, 77]


@pytest.mark.parametrize("backend", BACKENDS)
def test_exactly_one_compare_exchange_wins_and_plain_accesses_share_its_buffer(backend):
    def body(b, out):
        lane = b.id(IdKind.LOCAL)
        b.atomic(kernel.Update.ADD, out, 1, 1, b.compare_exchange(out, 0, 0, lane + 1) == 0)
        b.store(out, 3, b.load(out, 2), lane == 0)

    winner, winners, _, copy = run(body, backend, [0, 0, 8, 0], 64)
    assert (1 <= winner <= 64, winners, copy) == (True, 1, 8)


@pytest.mark.parametrize("backend", BACKENDS)
def test_carried_values_that_swap_are_copied_together(backend):
    def body(b, out):
        initial = [b.load(out, k) for k in range(3)]
        for k, value in enumerate(b.for_(0, b.load(out, 3), lambda _, x, y, z: [y, z, x], initial)):
            b.store(out, k, value)

    assert run(body, backend, [1, 2, 3, 4], level=0) == [2, 3, 1, 4]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trap_raises_and_the_kernel_runs_again(backend):
    def body(b, out):
        lane = b.id(IdKind.GLOBAL)
        b.exit_if(b.load(out, lane) == 13, kernel.TrapOp('unlucky\n"größe"', lane.ssa))
        b.store(out, lane, 1)

    compiled = vyre.compile(build(body, out=buffer("u32")), backend)
    with pytest.raises(vyre.TrapError) as caught:
        compiled.launch(np.arange(200, dtype=np.uint32)[::-1].copy())
    assert (caught.value.tag, caught.value.address) == ('unlucky\n"größe"', 186)
    assert compiled.run({"out": np.zeros(3, np.uint32)})["out"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("backend", BACKENDS)
def test_prints_reach_the_host(backend, capsys):
    def body(b, out):
        lane = b.id(IdKind.GLOBAL)
        values = [lane, lane == 1, lane.to(F32) / 10, lane.to(I64) - 2**40]
        b.insert(kernel.PrintOp("{{{:02}}} {} {} {}", [value.ssa for value in values]))

    run(body, backend, [], 2)
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "{00} False 0.0 -1099511627776",
        "{01} True 0.1 -1099511627775",
    ]


@pytest.mark.parametrize("backend", BACKENDS)
def test_hostile_names_stay_distinct_and_an_unused_buffer_still_binds(backend):
    names = ["target", "_", "__x", "min", "WARP_SZ", "größe", "a.b", "a_b", "x\n*/ //"]

    def body(b, *buffers):
        tile = b.insert(kernel.AllocOp("self\n", U32, 1)).result
        for k, out in enumerate(buffers[1:], 1):
            b.store(out, 0, b.atomic(kernel.Update.ADD, tile, 0, 1) + 1 + k)

    module = build(body, 1, **{name: buffer("u32") for name in names})
    outputs = vyre.compile(module, backend).run({n: np.zeros(1, np.uint32) for n in names})
    assert {name: int(out[0]) for name, out in outputs.items()} == {
        name: 2 * k for k, name in enumerate(names)
    }
    assemble_ptx(finish(module, "cuda").text.data)


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_a_limit_of_the_device_is_named(backend):
    def body(b, out):
        tile = b.insert(kernel.AllocOp("tile", U32, 1 << 16)).result
        b.store(tile, b.load(out, 0), 1)
        b.store(out, 0, b.load(tile, b.load(out, 1)))

    # llvmpipe takes one more word for a kernel with a loop, as the zeroing is.
    with pytest.raises(vyre.DeviceError, match=r"262,14[48] bytes of workgroup memory"):
        run(body, backend, [0, 0])
    with pytest.raises(vyre.DeviceError, match="2,048 lanes"):
        run(lambda b, out: None, backend, [0], 2048)
    most = vyre.get_device(backend).limits.buffer_bytes
    with pytest.raises(vyre.DeviceError, match=f"holds at most {most:,}"):
        vyre.DeviceArray.empty(most + 1, np.uint8, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_many_buffers_are_bound_or_the_limit_is_named(backend):
    def summing(count):
        def body(b, out, *others):
            b.store(out, 0, sum(b.load(other, 0) for other in others))

        names = [f"b{k}" for k in range(count)]
        program = build(body, 1, **dict.fromkeys(names, buffer("u32")))
        inputs = {name: np.uint32([1]) for name in names}
        return vyre.compile(program, backend, 0).run(inputs, grid=1)["b0"][0]

    assert summing(9) == 8
    if (most := vyre.get_device(backend).limits.buffers) < 100:
        with pytest.raises(vyre.DeviceError, match=f"{most + 1} buffers"):
            summing(most + 1)


def test_an_unknown_backend_is_refused():
    with pytest.raises(vyre.InputError, match="no backend 'metal'"):
        vyre.get_device("metal")


def test_without_any_driver_a_named_backend_fails_and_auto_is_the_cpu():
    script = """
import os, sys
sys.modules["cupy"] = None
os.environ.update(VK_ICD_FILENAMES="/nowhere", VK_DRIVER_FILES="/nowhere")
import vyre
assert "xdsl" not in sys.modules and "numpy" not in sys.modules
print(vyre.get_device().backend)
for backend in ("cuda", "spirv"):
    try:
        vyre.get_device(backend)
    except vyre.DeviceError as error:
        print(backend, "Fix:" in str(error))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["cpu", "cuda", "True", "spirv", "True"], done.stderr


@vyre.kernel(workgroup=8)
def add_length(source: vyre.Buffer[vyre.u32], out: vyre.Buffer[vyre.u32], extra: vyre.u32):
    out[vyre.global_id()] = len(source) + extra


@pytest.mark.parametrize("backend", BACKENDS)
def test_device_arrays_take_the_short_way_only_if_they_suit(backend):
    direct = add_length.compile(backend).variants.launch_fast
    source, out = (vyre.DeviceArray.zeros(n, "u4", backend) for n in (5, 3))
    assert direct((source, out, 2), 1, None)
    assert out.numpy().tolist() == [7, 7, 7]
    floats = vyre.DeviceArray.zeros(3, "f4", backend)
    elsewhere = vyre.DeviceArray.zeros(3, "u4", "wgsl" if backend == "reference" else "reference")
    for unsuited in ((out, out, 2), (source, out, -1), (floats, out, 2), (elsewhere, out, 2)):
        assert not direct(unsuited, 1, None)
