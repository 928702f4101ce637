"""Dawn compiles our WGSL, and SPIRV-Cross turns our SPIR-V into Metal's language.

Nothing is run. `.ci/run` names this file, with the npm package `webgpu` on `NODE_PATH`.
"""

import json
import re
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

import vyre
from vyre.backends.spirv.assembler import assemble

from support import ROOT, finish

CORPUS = ROOT / "tests" / "filecheck" / "corpus"
CHOICES = {
    "attention": {"M": 32, "N": 16, "D": 16},
    "persistent_matmul": {"T": vyre.f32, "M": 32, "N": 32, "K": 16},
    "shortest_paths": {"T": vyre.f32},
    "tile_matmul": {"T": vyre.f32, "M": 32, "N": 32, "K": 16},
    "torch_operator": {"T": vyre.f32},
}
"""What an example leaves to its launch."""
NEED_64_BITS = {"scan_chained", "select_chained", "stencil.stencil"}
"""WGSL and Metal have no f64 and no 64-bit atomic sums. Only CUDA runs the chained kernels."""
TAKES_A_U64 = "monte_carlo.monte_carlo"
"""Its seed. Metal has that type, and standard WGSL does not."""
NEED_HIGHER_LIMITS = {
    *("bfs_search", "follow_share", "multi_source_search"),  # storage buffers
    *("scan_tiles", "scatter_by_digit", "select_tiles"),  # workgroup memory
    *("adv_hostile_wg_1024", "spread"),  # threads
}


def example_programs(path):
    with pytest.MonkeyPatch.context() as patch:  # Kernels compile without PyTorch.
        patch.setitem(sys.modules, "torch", mock.MagicMock())
        names = runpy.run_path(str(path))
    for name, thing in names.items():
        if isinstance(thing, vyre.PythonKernel):
            yield f"{path.stem}.{name}", thing.specialize(**CHOICES.get(path.stem, {})).program


@cache
def programs():
    corpus = [path for path in CORPUS.glob("*.mlir") if "reject" not in path.stem]
    found = {path.stem: vyre.load(path) for path in corpus} | vyre.primitives.programs()
    for path in (ROOT / "examples").glob("*.py"):
        found.update(example_programs(path))
    return found


def by_dawn(text):
    """Its objections to the module, and to a pipeline of it."""
    command = ["node", Path(__file__).with_name("dawn.mjs")]
    return json.loads(subprocess.check_output(command, input=text, text=True, timeout=120))


def test_dawn_refuses_a_barrier_under_divergent_control_flow():
    of_module, _ = by_dawn("""
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
          if i == 0 { workgroupBarrier(); }
        }""")
    assert "uniform control flow" in of_module


@pytest.mark.parametrize("name", sorted(programs()))
def test_dawn_compiles_the_wgsl(name):
    binary = finish(programs()[name].clone(), "wgsl")
    of_module, of_pipeline = by_dawn(binary.text.data)
    if name in NEED_64_BITS or name == TAKES_A_U64:
        assert of_module and "shader-int64" in binary.interface.features
    else:
        assert not of_module
        assert "the maximum" in of_pipeline if name in NEED_HIGHER_LIMITS else not of_pipeline


@pytest.mark.parametrize("name", sorted(programs()))
def test_spirv_cross_translates_the_spirv(name):
    binary = assemble(finish(programs()[name].clone(), "spirv").text.data)
    command = ["spirv-cross", "--msl", "--msl-version", "20300", "-"]
    done = subprocess.run(command, input=binary, capture_output=True, timeout=120)
    if name in NEED_64_BITS:
        assert re.search(b"64-bit atomics|double types", done.stderr)
    else:
        assert done.returncode == 0 and b"kernel void main0" in done.stdout, done.stderr
