"""A launch runs the function that Python holds now, with what it captures now."""

from __future__ import annotations

import importlib.util
import pickle
import subprocess
import sys
import textwrap
from collections import deque
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import vyre
from vyre import Buffer, f32, i32, u8, u32

from support.sources import run_cell

one = vyre.kernel(workgroup=1)
Word = u8


def first(kernel, dtype="i4"):
    out = np.zeros(2, dtype)
    kernel.launch(out, threads=1, backend="reference")
    return out[0]


class Settings:
    __slots__ = ("limit",)

    def __init__(self):
        self.limit = 1

    @property
    def doubled(self):
        return 2.0 * self.limit

    def __getitem__(self, index):
        return self.limit + index


@pytest.mark.parametrize(
    ("setup", "text", "change"),
    [
        ("x = 1", "x", "x = 2"),
        ("x = 1", "int(x * 2)", "x = 1.5"),
        ("x = 0.0", "int(math.copysign(1, x))", "x = -0.0"),
        ("", "abs(-3)", "abs = lambda x: x"),
        ("x = [1, 2]", "x[1]", "x[1] = 5"),
        ("x = [1, 2]", "sum(x)", "x.append(5)"),
        ("x = ([1], 2)", "x[0][0]", "x[0][0] = 5"),
        ("x = {'a': [1]}", "x['a'][0]", "x['a'][0] = 5"),
        ("x = {1, 2}", "3 in x", "x.add(3)"),
        ("x = deque([1])", "len(x)", "x.append(3)"),
        ("x = np.zeros(4, 'i4')", "x[out[1] + 2]", "x[:] = 7"),
        ("x = np.zeros(200_000, 'i4')", "x[150_000]", "x[:] = 7"),
        ("x = SimpleNamespace(y=SimpleNamespace(z=[1]))", "x.y.z[0]", "x.y.z[0] = 4"),
        ("x = Settings()", "x.limit", "x.limit = 3"),
        ("x = Settings()", "int(x.doubled)", "x.limit = 3"),
        ("x = Settings()", "x[4]", "x.limit = 3"),
        ("k = 1\ndef f(): return k", "f()", "k = 2"),
        ("def f(): return 1\ndef g(): return 2", "f()", "f = g"),
        ("def f(): return 1\ndef g(): return 2", "f()", "f.__code__ = g.__code__"),
        ("def f(k=[1]): return k[0]", "f()", "f.__defaults__[0][0] = 2"),
        ("k = 1\n@vyre.function\ndef f(): return k", "f()", "k = 2"),
        (
            "class P(NamedTuple):\n a: int\n def get(self): return self.a\ndef g(self): return 9",
            "P(out[1] + 1).get()",
            "P.get = g",
        ),
    ],
)
def test_a_launch_sees_each_change(setup, text, change):
    tools = {"deque": deque, "SimpleNamespace": SimpleNamespace, "NamedTuple": NamedTuple}
    body = f"{setup}\n@vyre.kernel\ndef test(out: Buffer[i32]):\n    out[0] = {text}\n"
    names = run_cell(
        f"{body}def change():\n    global x, k, f, abs\n    {change}", Settings=Settings, **tools
    )
    kernel, expected = names["test"], lambda: eval(text, names, {"out": [0, 0]})
    before, program, compiled = first(kernel), kernel.program, kernel.compile("reference")
    assert before == expected() and kernel.program is program
    names["change"]()
    assert before != first(kernel) == expected()
    assert compiled.run({"out": np.zeros(2, "i4")}, threads=1)["out"][0] == before


def test_kernels_of_a_loop_share_its_variable_and_those_of_a_factory_do_not():
    def make(k):
        @one
        def fill(out: Buffer[i32]):
            out[0] = k

        return fill

    made, shared = [], []
    for k, element in ((1, u32), (2, f32)):

        @one
        def fill(out: Buffer[element]):
            out[0] = k  # noqa: B023

        made.append(make(k))
        shared.append(fill)
    assert [first(kernel) for kernel in made] == [1, 2]
    assert [first(shared[0], "u4"), first(shared[1], "f4")] == [2, 2]


HELPER = """
def step(x, flag=True):
    for k in range(3):
        if k == 1:
            continue
        x = x - k
    return x + 1 if flag and x else 0
"""


def imported(path, text):
    path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def calling(step):
    @one
    def test(out: Buffer[i32]):
        out[0] = step(out[0])

    return test


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("+ 1", "+ 2"),
        ("x - k", "k - x"),
        ("x - k", "x + k"),
        ("continue", "break"),
        (" and ", " or "),
        ("        x = x", "    x = x"),
        ("def step", "\n\ndef step"),
    ],
)
def test_a_helper_that_was_edited_on_disk_is_refused(tmp_path, old, new):
    step = imported(tmp_path / "steps.py", HELPER).step
    (tmp_path / "steps.py").write_text(HELPER.replace(old, new))
    with pytest.raises(vyre.CompileError, match=r"`step` has changed(?s:.*)reload"):
        first(calling(step))


def test_an_edit_after_decoration_or_elsewhere_does_no_harm(tmp_path):
    early, late = (imported(tmp_path / f"{name}.py", HELPER).step for name in ("early", "late"))
    kernel = calling(early)
    (tmp_path / "early.py").write_text("")
    (tmp_path / "late.py").write_text(HELPER + "\nimport os\n")
    assert first(kernel) == first(calling(late)) == early(0)


def test_a_function_compiled_apart_from_its_imports_is_not_stale():
    """As in a notebook, which compiles a statement at a time: calls then have other bytecode."""
    names = run_cell("""
        import math
        class Private:
            @staticmethod
            def root(x):
                __half = x / 2
                return int(math.sqrt(__half)) + sum(k for k in (1, 2) if k in [1, 3])
    """)
    assert first(calling(names["Private"].root)) == 1


def test_a_postponed_annotation_never_takes_a_global_for_a_local():
    def plain(Word):
        def identity(x: Word) -> Word:
            return x + 1000

        return identity

    def marked(Word):
        @vyre.function
        def identity(x: Word):
            y: Word = x + 1000
            return y

        return identity

    assert first(calling(marked(u32))) == 1000
    assert first(calling(marked(u8))) == 1000 % 256
    with pytest.raises(vyre.CompileError, match=r"names `Word`(?s:.*)@vyre.function"):
        first(calling(plain(u32)))


def test_arrays_that_a_helper_declares_are_apart_while_they_are_alive():
    def new_array():
        return vyre.workgroup_array(i32, 2)

    def count(step):
        counter = vyre.workgroup_array(i32, 1)
        counter[0] += step
        return counter[0]

    def nest(depth):
        own = vyre.workgroup_array(i32, 1)
        own[0] = depth
        return (nest(depth - 1) if depth else 0) * 10 + own[0]

    @one
    def test(out: Buffer[i32]):
        left, right = new_array(), new_array()
        left[0], right[0] = 1, 2
        out[0], out[1], out[2], out[3] = left[0], right[0], count(5), count(5)
        out[4], out[5] = nest(0), nest(3)

    result = test.run({"out": np.zeros(6, "i4")}, grid=1, backend="reference")
    assert result["out"].tolist() == [1, 2, 5, 5, 0, 123]


def test_calls_that_cannot_tell_share_an_array():
    def through_memory(x):
        tile = vyre.workgroup_array(i32, 4096)
        tile[x] = x
        return tile[x]

    @one
    def test(out: Buffer[i32]):
        out[0] = sum(through_memory(k) for k in range(20))

    assert first(test) == 190
    assert test.compile("wgsl").interface.workgroup_bytes <= 4 * 4097


@vyre.kernel
def double(out: Buffer[i32]):
    out[vyre.global_id()] = 2 * vyre.global_id() - 1


@pytest.mark.parametrize("backend", ["reference", "wgsl"])
def test_kernels_pickle(backend):
    local = calling(lambda x: x + 41)
    for kernel, expected in ((double, -1), (local, 41)):
        for thing in (kernel, kernel.compile(backend)):
            out = np.zeros(2, "i4")
            pickle.loads(pickle.dumps(thing)).launch(out, threads=1)
            assert out.tolist() == [expected, 0]


def test_a_kernel_goes_to_a_process_pool(tmp_path):
    (script := tmp_path / "pool.py").write_text(
        textwrap.dedent("""
        import multiprocessing, numpy as np, vyre

        def work(kernel):
            return kernel.run({"out": np.zeros(3, "i4")}, backend="reference")["out"].tolist()

        if __name__ == "__main__":
            @vyre.kernel
            def count(out: vyre.Buffer[vyre.i32]):
                out[vyre.global_id()] = vyre.global_id() - 1

            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work, [count]))
        """)
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert done.stdout == "[-1, 0, 1]\n", done.stderr
