"""The ways in which tests run tiles: on each backend, and as NVIDIA's code on the reference."""

import runpy
from functools import cache

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.backends.registry import target_of

from support import CUDA, ROOT

SIMULATED = ["sm80", "sm90"]
ON_A_GPU = [CUDA, pytest.param("cuda80", marks=pytest.mark.gpu)]
"""The GPU's own level, and that of sm_80."""


def options_for(way, fast_math=False):
    if way in SIMULATED:
        target = target_of("cuda", sm=int(way[2:]), emit=False)
        return {
            "backend": "reference",
            "pipeline": vyre.Pipeline.default(target, 2, fast_math=fast_math),
        }
    if way == "cuda80":
        pipeline = vyre.Pipeline.default("cuda", fast_math=fast_math)
        return {"backend": "cuda", "pipeline": pipeline.configured(ConvertToPtxPass, sm=80)}
    return {"backend": way}


@cache
def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def integers(*shape, dtype=np.float16):
    """Small ones, on which every order of additions agrees."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)
