"""The accepted cases of the hostile corpus pass each target's validator, and have their effect."""

import subprocess

import numpy as np
import pytest

import vyre

from support import BACKENDS, ROOT, finish
from support.kernels import assemble_ptx

CORPUS = ROOT / "tests" / "filecheck" / "corpus"
ACCEPTED = sorted(path.stem for path in CORPUS.glob("*.mlir") if "reject" not in path.stem)


def words(values):
    return np.array(values, np.uint32)


# The inputs, and the output that one workgroup leaves. `adv_multi_binding` races.
EFFECTS = {
    "adv_deep_if_else": ({"out": words([5] * 64)}, [5, 42] + [5] * 62),
    "adv_hostile_wg_1024": ({"out": words([0] * 1024)}, range(1, 1025)),
    "adv_shared_global_tile": (
        {"global_in": words(range(256)), "global_out": words([0] * 256)},
        range(0, 512, 2),
    ),
    "adv_loop_barrier": ({"out": words([0] * 8)}, [7] * 8),
    "adv_atomic_counter": ({"counter": words([3])}, [67]),
    "adv_dead_identity": ({"out": words([0])}, [99]),
    "adv_vec_load_fusion": (
        {"input": words(range(1, 17)), "output": words([0] * 16)},
        [10] + [0] * 15,
    ),
    "adv_signed_buffer_arith": (
        {"src": np.array([-1, 0, 0, 0], np.int32), "out": words([0] * 4)},
        [32, 0, 0, 0],
    ),
}


def load(case):
    return vyre.load(CORPUS / f"{case}.mlir")


def test_nine_cases_are_accepted_and_eight_are_run():
    assert set(ACCEPTED) == {*EFFECTS, "adv_multi_binding"}


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("case", ACCEPTED)
def test_ptxas_naga_and_spirv_val_accept_the_text(case, level):
    assemble_ptx(finish(load(case), "cuda", level).text.data)
    assert "@compute" in vyre.compile(load(case), "wgsl", level).text  # loading it runs naga
    text = finish(load(case), "spirv", level).text.data.encode()
    environment = ["--target-env", "vulkan1.2"]
    assemble = ["spirv-as", *environment, "-", "-o", "-"]
    binary = subprocess.run(assemble, input=text, capture_output=True, check=True).stdout
    subprocess.run(["spirv-val", *environment, "-"], input=binary, check=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("case", EFFECTS)
def test_one_workgroup_has_the_effect(case, level, backend):
    inputs, effect = EFFECTS[case]
    (output,) = vyre.compile(load(case), backend, level).run(inputs, grid=1).values()
    assert output.tolist() == list(effect)


@pytest.mark.parametrize("backend", ["cuda", "wgsl", "spirv"])
def test_optimising_a_dead_chain_makes_the_text_no_longer(backend):
    raw, optimised = (finish(load("adv_dead_identity"), backend, n).text.data for n in (0, 2))
    assert len(optimised) <= len(raw)
