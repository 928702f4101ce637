"""Subgroups are 32 lanes on every backend, and only the lanes that are there take part."""

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind, Reduction
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import F64, I32, SCALARS
from vyre.passes.convergence.converge import ConvergePass
from vyre.passes.lower.lower import LowerPass
from vyre.primitives import catalog
from vyre.runtime.compile.pipeline import code_of

from support import BACKENDS
from support.kernels import assemble_ptx, buffer, build

Words = vyre.Buffer[vyre.u32]
FORMS = {"native form": ConvergePass(), "shuffles only": ConvergePass(reductions=False)}
"""What devices with subgroups of 32 get, to be run on the reference."""
TARGETS = [*BACKENDS, *FORMS]


def run(function, target, **arrays):
    pipeline = vyre.Pipeline([LowerPass(), FORMS[target]]) if target in FORMS else None
    backend = "reference" if pipeline else target
    return vyre.compile(function.program, backend, pipeline=pipeline).run(arrays, grid=(1, 1, 1))


def groups_of(lanes):
    return [range(first, min(first + 32, lanes)) for first in range(0, lanes, 32)]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(12, 1, 1), (4, 4, 1), (48, 1, 1)])
def test_absent_and_inactive_lanes_take_no_part(shape, target):
    @vyre.kernel(workgroup=shape)
    def k(out: Words):
        i = vyre.local_index()
        out[5 * i] = vyre.subgroup_sum(vyre.u32(1))
        out[5 * i + 1] = vyre.subgroup_shuffle(i + 1, vyre.subgroup_lane() + 9)
        if i % 2 == 0:
            out[5 * i + 2] = vyre.subgroup_ballot(i % 3 == 0)
            out[5 * i + 3] = vyre.subgroup_shuffle(i + 1, vyre.subgroup_lane() // 2)
        else:
            out[5 * i + 4] = vyre.subgroup_product(i)

    lanes = int(np.prod(shape))
    expected = np.zeros((lanes, 5), np.uint32)
    for group in groups_of(lanes):
        ballot = sum(1 << i % 32 for i in group if i % 6 == 0)
        product = np.prod(group[1::2], dtype=np.uint32)
        for i in group:
            half = group[0] + i % 32 // 2
            branch = [0, 0, product] if i % 2 else [ballot, (half + 1) * (half % 2 == 0), 0]
            expected[i] = [len(group), (i + 10) * (i + 9 in group), *branch]
    out = run(k, target, out=np.zeros(5 * lanes, np.uint32))["out"]
    np.testing.assert_array_equal(out.reshape(lanes, 5), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_each_trip_of_a_divergent_loop_has_its_own_lanes(target):
    @vyre.kernel(workgroup=48)
    def k(out: Words):
        i, total = vyre.local_id(), vyre.u32(0)
        if i == 5:
            return
        for trip in range(i):
            if (i + trip) % 3 == 0:
                continue
            total += vyre.subgroup_sum(vyre.u32(1))
            if total > 200:
                break
        out[i] = total

    expected = np.zeros(48, np.uint32)
    for group in groups_of(48):
        for trip in range(48):
            here = [i for i in group if i != 5 and trip < i and (i + trip) % 3]
            here = [i for i in here if expected[i] <= 200]
            expected[here] += len(here)
    np.testing.assert_array_equal(run(k, target, out=np.zeros(48, np.uint32))["out"], expected)


@pytest.mark.parametrize("target", TARGETS)
def test_a_float_sum_is_the_butterfly_and_wide_values_move_whole(target):
    @vyre.kernel(workgroup=44)
    def k(floats: vyre.Buffer[vyre.f32], wide: vyre.Buffer[vyre.i64]):
        i = vyre.local_id()
        floats[i] = vyre.subgroup_sum(floats[i])
        wide[i] = vyre.subgroup_min(wide[i]) ^ vyre.subgroup_shuffle(wide[i], 3)

    random = np.random.default_rng(0)
    floats = (random.normal(size=44) * 10.0 ** random.integers(-4, 5, 44)).astype(np.float32)
    wide = random.integers(-(1 << 62), 1 << 62, 44)
    sums = np.pad(floats, (0, 20))
    for stride in (16, 8, 4, 2, 1):
        sums = sums + sums[np.arange(64) ^ stride]
    mixed = [wide[group].min() ^ wide[group[3]] for group in groups_of(44) for _ in group]
    out = run(k, target, floats=floats, wide=wide)
    np.testing.assert_array_equal(out["floats"], sums[:44])
    np.testing.assert_array_equal(out["wide"], mixed)


@pytest.mark.parametrize("target", TARGETS)
def test_a_subgroup_barrier_orders_memory_under_a_branch(target):
    @vyre.kernel(workgroup=64)
    def k(out: Words):
        tile, i = vyre.workgroup_array(vyre.u32, 64), vyre.local_id()
        if i >= 32:
            tile[i] = i
            vyre.subgroup_barrier()
            out[i] = tile[i ^ 31]

    expected = [0] * 32 + list(range(63, 31, -1))
    assert run(k, target, out=np.zeros(64, np.uint32))["out"].tolist() == expected


@pytest.mark.parametrize("converge", [*FORMS.values(), ConvergePass(subgroups=False)], ids=str)
@pytest.mark.parametrize("scalar", SCALARS, ids=repr)
def test_lowering_keeps_the_meaning_of_every_type_and_reduction(scalar, converge):
    reductions = [x for x in Reduction if scalar in OPERATORS[x].types]

    def body(b, out):
        i = b.id(IdKind.LINEAR)
        value = ((i * 7 % 5).to(I32) - 2).to(scalar).ssa

        def meet():
            ops = [kernel.ReduceOp(reduction, value) for reduction in reductions]
            for slot, op in enumerate([*ops, kernel.ShuffleOp(value, (i ^ 2).ssa)]):
                b.store(out, i * 8 + slot, b.value(op).to(F64))

        b.if_(i % 5 != 1, meet)

    def result(*passes):
        module, pipeline = build(body, 44, out=buffer("f64")), vyre.Pipeline(passes)
        compiled = vyre.compile(module, "reference", pipeline=pipeline)
        return compiled.run({"out": np.zeros(44 * 8)}, grid=(1, 1, 1))["out"]

    assert result().any()
    np.testing.assert_array_equal(result(converge), result())


def test_ptx_for_gpus_without_reductions_needs_no_more_workgroup_memory():
    def binary(program, sm):
        vyre.Pipeline.default("cuda").configured(ConvertToPtxPass, sm=sm).apply(program)
        return code_of(program, "cuda")

    program = next(x for name, x in catalog.programs().items() if "scan" in name)
    old, new = binary(program.clone(), 75), binary(program, 80)
    assert "redux" in new.text.data
    assert old.interface.workgroup_bytes == new.interface.workgroup_bytes
    assemble_ptx(old.text.data, sm=75)
