"""Files that a release wrote still open, and give the bytes that they gave. See `record.py`."""

import json
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre.tools.scripts import kernel_named

from support import BACKENDS

HERE = Path(__file__).parent
EXAMPLES = HERE / "examples"
"""Two of the first release's examples, as they were."""
PROGRAMS = sorted(path for suffix in ("mlir", "vir", "vyre") for path in HERE.glob(f"*/*.{suffix}"))
PROFILES = sorted(HERE.glob("*/*.profile"))


def short(path):
    return str(path.relative_to(HERE))


def beside(path, ending):
    return path.with_name(f"{path.name.partition('.')[0]}.{ending}")


def value_of(stored):
    is_array = isinstance(stored, list)
    return np.frombuffer(bytes.fromhex(stored[1]), stored[0]) if is_array else stored


def assert_gives_the_stored_bytes(kernel, path):
    launch = json.loads(beside(path, "json").read_text())
    inputs = {name: value_of(stored) for name, stored in launch["inputs"].items()}
    outputs = kernel.run(inputs, threads=launch["threads"])
    found = {name: [array.dtype.name, array.tobytes().hex()] for name, array in outputs.items()}
    assert found == launch["outputs"]


def guided_by(profile, program, backend):
    guide = vyre.ApplyProfilePass(str(profile))
    pipeline = vyre.Pipeline.default(backend).insert_after("vyre-lower", guide)
    return vyre.compile(program, backend, pipeline=pipeline)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("path", PROGRAMS, ids=short)
def test_a_stored_program_gives_the_same_bytes(path, backend):
    assert_gives_the_stored_bytes(vyre.compile(vyre.load(path), backend), path)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("profile", PROFILES, ids=short)
def test_a_stored_profile_guides_its_stored_program(profile, backend):
    program = vyre.load(beside(profile, "program.mlir"))
    assert_gives_the_stored_bytes(guided_by(profile, program, backend), profile)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "profile", [p for p in PROFILES if (EXAMPLES / f"{p.stem}.py").exists()], ids=short
)
def test_a_stored_profile_guides_its_python_kernel(profile, backend):
    program = kernel_named(f"{EXAMPLES}/{profile.stem}.py:{profile.stem}")
    assert_gives_the_stored_bytes(guided_by(profile, program, backend), profile)


def test_a_stored_profile_of_another_kernel_is_refused():
    program = kernel_named(f"{EXAMPLES}/saxpy.py:saxpy")
    with pytest.raises(vyre.InputError, match="recorded for another program"):
        guided_by(HERE / "0.1.0/mandelbrot.profile", program, "reference")
