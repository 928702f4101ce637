"""Which kernels use a device's own subgroup operations."""

import pytest

import vyre
from vyre.backends.wgsl.convert import ConvertToWgslPass
from vyre.runtime.pipeline import code_of


@pytest.mark.parametrize("is_in_a_loop", [False, True])
def test_a_shuffle_in_a_loop_makes_subgroups_emulated(is_in_a_loop):
    @vyre.kernel(workgroup=64)
    def rotate(data: vyre.Buffer[vyre.u32], trips: vyre.u32):
        own = data[vyre.global_id()]
        for _ in range(trips) if is_in_a_loop else (0,):
            own = vyre.subgroup_shuffle(own, vyre.subgroup_lane() ^ 1)
        data[vyre.global_id()] = own

    module = rotate.program.clone()
    vyre.Pipeline.default("wgsl").configured(ConvertToWgslPass, subgroups=True).apply(module)
    assert ("subgroupShuffle" in code_of(module, "wgsl").text.data) != is_in_a_loop
