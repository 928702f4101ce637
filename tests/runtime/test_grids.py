"""A launch runs the threads that it asks for, and a large one gets 32-bit arithmetic."""

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, i32, u32
from vyre.passes.optimize.optimize import OptimizePass
from vyre.passes.optimize.specialize import size_class

from support import BACKENDS, DEVICE_BACKENDS, parse
from support.sources import run_cell


def kernel_of(body, workgroup=64):
    text = f"def test(a: Buffer[u32], out: Buffer[u32]):\n    i = vyre.global_id()\n    {body}"
    return vyre.kernel(run_cell(text)["test"], workgroup=workgroup)


@vyre.kernel(workgroup=(8, 4))
def census(out: Buffer[u32]):
    vyre.atomic_add(out, 0, 1)
    out[1], out[2] = vyre.global_size(0), vyre.global_size(1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("on_device", [False, True])
def test_a_kernel_runs_exactly_the_threads_asked_for(backend, level, on_device):
    for extent, expected in (
        ({"threads": 3}, [3, 3, 1]),
        ({"threads": (9, 5)}, [45, 9, 5]),
        ({"threads": (16, 4)}, [64, 16, 4]),
        ({"grid": 2}, [64, 16, 4]),
        ({"threads": 0}, [0, 0, 0]),
    ):
        out = np.zeros(3, "u4")
        out = vyre.DeviceArray.of(out, backend) if on_device else out
        census.launch(out, backend=backend, opt_level=level, **extent)
        assert np.asarray(out).tolist() == expected


@pytest.mark.parametrize("threads", [1, 1023, 1025, 3000])
def test_coarsened_code_runs_exactly_them_too(threads):
    module = kernel_of("out[i] = a[i] + 1").program.clone()
    vyre.Pipeline.default("cuda").replace("vyre-convert-to-ptx").apply(module)
    kernel = vyre.compile(parse(str(module)), "reference", 0)
    assert kernel.interface.coarsening > 1
    out = kernel.run(dict.fromkeys(("a", "out"), np.zeros(4096, "u4")), threads=threads)["out"]
    assert out.tolist() == [1] * threads + [0] * (4096 - threads)


@pytest.mark.parametrize(
    "use",
    [
        *("vyre.local_id()", "vyre.workgroup_id()", "vyre.workgroup_count()", "vyre.barrier()"),
        *("vyre.workgroup_size()", "vyre.subgroup_size()", "vyre.subgroup_lane()"),
        *("vyre.subgroup_sum(i)", "vyre.workgroup_array(u32, 1)", "vyre.grid_sync()"),
        "vyre.primitives.workgroup_reduce(i)",
    ],
)
def test_a_kernel_that_uses_its_workgroup_gets_whole_ones(use):
    out = np.zeros(2, "u4")
    kernel = kernel_of(f"{use}; vyre.atomic_add(out, 0, 1); out[1] = vyre.global_size()")
    kernel.launch(out[:0], out, threads=3, backend="reference")
    assert out.tolist() == [64, 64]


def test_the_guard_is_no_site():
    kernel, profile = kernel_of("if a[0]:\n        out[i] = 1"), vyre.Profile()
    kernel.launch(np.ones(1, "u4"), np.zeros(9, "u4"), threads=9, profile=profile)
    assert [(site.taken, site.not_taken) for site in profile.sites] == [(9, 0)]
    module = kernel.program.clone()
    vyre.Pipeline.default("reference", 1).apply(module)
    assert "vyre.guard" in str(module)
    assert [site.uniformity for site in vyre.analyze_uniformity(module).branches] == ["Uniform"]


@pytest.mark.parametrize(
    ("body", "lengths", "threads"),
    [
        ("out[0] |= a[i]", (1000, 2), 1000),
        ("out[a[i]] = 0", (3, 500), 3),
        ("out[i] = a[i32(i) + 1]", (700, 5), 700),
        ("out[i] = a[4 * i] + a[4 * i + 1]", (400, 100), 100),
        ("out[2 * i] = a[i]", (100, 200), 200),
        ("out[0] |= a[2 * i]", (1000, 2), 1000),
        ("out[i] = a[0]", (900, 7), 7),
    ],
)
def test_an_inferred_grid_covers_what_ids_index(body, lengths, threads):
    kernel = kernel_of(f"{body}; vyre.trap('size', vyre.global_size())")
    with pytest.raises(vyre.TrapError) as trap:
        kernel.launch(*(np.zeros(n, "u4") for n in lengths), backend="reference")
    assert trap.value.address == threads


def test_a_grid_of_two_axes_is_not_guessed():
    with pytest.raises(vyre.LaunchError, match="threads="):
        kernel_of("out[i] = vyre.global_id(1)").launch(np.zeros(4, "u4"), np.zeros(4, "u4"))


@vyre.kernel
def shifted(a: Buffer[f32], width: int, shift: int, out: Buffer[i32]):
    i = vyre.global_id()
    row, column = divmod(i, width)
    out[i] = (row * shift + column) // 3 + i32(a[(i + shift) % len(a)])


def check_shifted(kernel, width, shift, count=5000, place=np.asarray):
    a, out = np.arange(100, dtype="f4"), place(np.zeros(count, "i4"))
    kernel.launch(place(a), width, shift, out, threads=count)
    exact = [(i // width * shift + i % width) // 3 + (i + shift) % 100 for i in range(count)]
    assert np.asarray(out).tolist() == np.array(exact).astype("i4").tolist()


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_a_large_launch_gets_a_variant_for_its_sizes(backend):
    kernel = shifted.compile(backend, cache=False)
    assert kernel.interface.narrows
    check_shifted(kernel, 7, 5, count=100)
    assert not kernel.variants._narrow
    for width, shift, variants in (
        (7, 5, 1),
        (90, 3, 1),
        (7, -5, 2),
        (-3, 2**31 - 1, 3),
        (8, 6, 3),
    ):
        check_shifted(kernel, width, shift, place=lambda x: vyre.DeviceArray.of(x, backend))
        check_shifted(kernel, width, shift)
        assert len(kernel.variants._narrow) == variants
    assert not kernel.variants._narrow[-1].plan.interface.features


def test_a_variant_has_no_64_bit_arithmetic_and_refuses_other_sizes():
    module = shifted.program.clone()
    sizes = tuple(map(size_class, (5120, 1, 1, 100, 7, 5, 5000)))
    vyre.Pipeline.default("reference").configured(OptimizePass, sizes=sizes).apply(module)
    assert "i64" not in str(module)
    kernel = vyre.compile(parse(str(module)), "reference", 0)
    check_shifted(kernel, 9, 4)
    with pytest.raises(vyre.LaunchError, match="outside the bounds"):
        check_shifted(kernel, 9, 2**31 - 1)
