"""Threads open devices, compile and launch at once."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from xdsl.passes import ModulePass

import vyre
from vyre.dialects.errors import warn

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
