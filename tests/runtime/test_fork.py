"""A forked child works or is refused, and leaves its parent's devices alone."""

import subprocess
import sys
from textwrap import indent

import pytest

from support import DEVICE_BACKENDS, ROOT

PRELUDE = """
import os, sys
import numpy as np
import vyre
from support.shaders import compiled

backend = sys.argv[1]

def storing(backend):
    return compiled(backend, "k.store %out[%i], %c7 : ui32")

def attempt(work):
    try:
        work()
        print("works", flush=True)
    except vyre.VyreError as error:
        print(error.code, flush=True)

def launch(kernel):
    data = np.zeros(2, np.uint32)
    kernel.launch(data, grid=1)
    assert data.tolist() == [7, 0]
"""


def outcomes(backend, before, child, after=""):
    """What the child and then its parent print. Both exit as a program does, freeing all."""
    fork = f"if not (pid := os.fork()):\n{indent(child, '    ')}\n    sys.exit()"
    script = "\n".join([PRELUDE, before, fork, "assert not os.waitpid(pid, 0)[1]", after])
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script, backend]
    done = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.parametrize("backend", [name for name in DEVICE_BACKENDS if name != "cpu"])
def test_a_child_is_refused_its_parents_device_and_keeps_the_reference(backend):
    before = """
kernel, array = storing(backend), vyre.DeviceArray.zeros(2, np.uint32, backend)
on_host = storing("reference")
kernel.launch(array, grid=1)
"""
    child = """
attempt(lambda: launch(kernel))
attempt(lambda: kernel.launch(array, grid=1))
attempt(array.numpy)
attempt(lambda: storing(backend))
attempt(lambda: vyre.get_device("spirv"))
attempt(lambda: launch(on_host))
del kernel, array
"""
    after = "attempt(lambda: launch(kernel))\nprint(array.numpy()[0])"
    assert outcomes(backend, before, child, after) == [*["E-FORK"] * 5, "works", "works", "7"]


def test_a_child_opens_a_device_if_its_parent_had_none():
    child = "attempt(lambda: launch(storing(backend)))"
    assert outcomes("spirv", 'launch(storing("reference"))', child) == ["works"]


@pytest.mark.parametrize(("is_automatic", "outcome"), [(True, "E-FORK"), (False, "works")])
def test_auto_in_a_child_does_not_put_the_cpu_in_the_place_of_a_gpu(is_automatic, outcome):
    before = f"vyre.get_device(backend).is_automatic = {is_automatic}"
    assert outcomes("spirv", before, 'attempt(lambda: launch(storing("auto")))') == [outcome]
