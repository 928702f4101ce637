"""Threads open devices, compile and launch at once."""

import gc
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass

import vyre
from vyre.common.errors import warn

from support import BACKENDS
from support.kernels import buffer, build


def storing(value):
    return build(lambda b, out: b.store(out, 0, value), 1, out=buffer("u32"))


def test_a_compilation_neither_takes_nor_hides_the_warnings_of_another_thread():
    inside, may_leave = threading.Event(), threading.Event()

    @dataclass(frozen=True)
    class Linger(ModulePass):
        name = "linger"

        def apply(self, ctx, op):
            warn("the pass's", code="W-TEST", fix="none.")
            inside.set()
            may_leave.wait()

    pipeline = vyre.Pipeline.default("reference").insert_after("vyre-lower", Linger())
    with pytest.warns(UserWarning) as seen, ThreadPoolExecutor(1) as pool:
        compiled = pool.submit(vyre.compile, storing(1), "reference", pipeline=pipeline)
        inside.wait()
        warnings.warn("the user's", stacklevel=1)
        meanwhile = [each.category for each in seen]
        may_leave.set()
        compiled.result()
    assert meanwhile == [UserWarning]
    assert [each.category for each in seen] == [UserWarning, vyre.VyreWarning]


def test_threads_that_start_together_share_one_translation():
    @vyre.kernel
    def count_up(data: vyre.Buffer[vyre.u32]):
        for k in [*range(50)]:
            data[k] += k

    gate, interval = threading.Barrier(4), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            programs = set(pool.map(lambda _: (gate.wait(), count_up.program)[1], range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert len(programs) == 1


@pytest.mark.parametrize("meanwhile", [None, (9, 8, 7)])
def test_a_compilation_leaves_the_collector_as_the_user_set_it(meanwhile):
    before, during = gc.get_threshold(), []

    class Fails(ModulePass):
        def apply(self, ctx, op):
            during.append(gc.get_threshold()[0])
            if meanwhile:
                gc.set_threshold(*meanwhile)
            raise KeyError

    with pytest.raises(vyre.CompileError):
        vyre.compile(storing(1), "reference", pipeline=vyre.Pipeline([Fails()]))
    after = gc.get_threshold()
    gc.set_threshold(*before)
    assert during[0] > before[0] and after == (meanwhile or before)


FIRST_USE = """
import sys
from concurrent.futures import ThreadPoolExecutor
import vyre

def first_use(n):
    from vyre.primitives import reduce

    total = reduce(list(range(n + 2)), backend=sys.argv[1])
    return vyre.get_device(sys.argv[1]), int(total)

sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(4) as pool:
    devices, totals = zip(*pool.map(first_use, range(4)))
print(len(set(devices)), *totals)
"""


@pytest.mark.parametrize("backend", BACKENDS)
def test_threads_that_start_together_share_one_device(backend):
    command = [sys.executable, "-c", FIRST_USE, backend]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("1 1 3 6 10\n", "")
