"""Which of a device's own subgroup operations a shader uses."""

import numpy as np
import pytest

import vyre
from vyre.backends.wgsl.convert import ConvertToWgslPass
from vyre.primitives import Graph
from vyre.runtime.compile.pipeline import code_of

from support.shaders import SHADERS


@pytest.mark.parametrize("reductions", [False, True])
def test_shuffles_are_native_and_reductions_only_on_request(reductions):
    @vyre.kernel(workgroup=64)
    def rotate(data: vyre.Buffer[vyre.u32], trips: vyre.u32):
        own = data[vyre.global_id()]
        for _ in range(trips):
            own = vyre.subgroup_shuffle(own, vyre.subgroup_lane() ^ 1) + vyre.subgroup_sum(own)
        data[vyre.global_id()] = own

    module, options = rotate.program.clone(), {"reductions": True} if reductions else {}
    pipeline = vyre.Pipeline.default("wgsl")
    pipeline.configured(ConvertToWgslPass, subgroups=True, **options).apply(module)
    text = code_of(module, "wgsl").text.data
    assert text.count("subgroupShuffle") == (1 if reductions else 6)
    assert ("subgroupAdd" in text) == reductions
    assert "workgroupBarrier" not in text


@pytest.mark.gpu
@pytest.mark.parametrize("backend", SHADERS)
def test_searches_of_a_skewed_graph_agree_with_cuda(backend):
    random, nodes = np.random.default_rng(0), 1 << 18
    ends = (nodes * random.random((2, 8 * nodes)) ** 4).astype(np.uint32)
    labels = np.where(np.arange(nodes) % 1000 == 0, 2 << 16, 0).astype(np.uint32)
    sources = random.choice(ends[0], 64)
    ours, right = (Graph.from_edges(*ends, nodes, True, name) for name in (backend, "cuda"))
    for source in sources[:3].tolist():
        np.testing.assert_array_equal(ours.bfs(source), right.bfs(source))
    found, wanted = (sorted(g.multi_source_bfs(labels, sources, 9).tolist()) for g in (ours, right))
    assert wanted
    assert found == wanted
