"""Source lines in target text."""

import inspect
import re
import subprocess

import numpy as np
import pytest

import vyre
from vyre.backends.conversion import ConversionPass
from vyre.backends.spirv.assembler import assemble
from vyre.common.errors import SourceLocation
from vyre.dialects.base import location_of
from vyre.tools.opt import main

from support import DEVICE_BACKENDS
from support.kernels import assemble_ptx

MARKER = re.compile(r"^\s*(\.loc |\.file |OpLine |%file\d+ = OpString |// file ).*\n", re.MULTILINE)


@vyre.kernel
def collatz(data: vyre.Buffer[vyre.u32]):
    n, steps = data[vyre.global_id()], 0
    while n > 1:
        n = 3 * n + 1 if n & 1 else n >> 1
        steps += 1
    data[vyre.global_id()] = steps


def with_lines(backend):
    return vyre.Pipeline.default(backend).configured(ConversionPass, debuginfo=True)


def text_of(pipeline, module=None):
    pipeline.apply(module := module or collatz.program.clone())
    return module.ops.first.text.data


@pytest.mark.parametrize("backend", ["cuda", "wgsl", "spirv"])
def test_markers_are_all_that_is_added(backend):
    plain, marked = text_of(vyre.Pipeline.default(backend)), text_of(with_lines(backend))
    assert MARKER.sub("", marked) == plain != marked
    assert __file__ in marked


@pytest.mark.parametrize("backend", ["cuda", "spirv"])
def test_the_store_has_its_own_line(backend):
    text = text_of(with_lines(backend))
    before = text[: re.search(r"st\.global|OpStore", text).start()]
    line = int(re.findall(r"(?:\.loc |OpLine %file)1 (\d+)", before.rpartition("OpLabel")[2])[-1])
    source, _ = inspect.findsource(with_lines)
    assert source[line - 1].strip() == "data[vyre.global_id()] = steps"


@pytest.mark.parametrize("backend", DEVICE_BACKENDS)
def test_marked_text_runs(backend):
    data = np.uint32([1, 6, 27])
    vyre.compile(collatz, backend, pipeline=with_lines(backend)).launch(data)
    assert data.tolist() == [0, 8, 111]


@pytest.mark.parametrize("name", ['a"; ret; "b', "a\nOpReturn", "é\u2028/*//{0}%u32_9;\udc80\\"])
def test_a_file_name_stays_text(name):
    def located(backend):
        module = collatz.program.clone()
        for op in module.walk():
            op.location = location_of(SourceLocation(name, 7, 1))
        text = text_of(with_lines(backend), module)
        assert MARKER.sub("", text) == text_of(vyre.Pipeline.default(backend))
        return text

    assemble_ptx(located("cuda"))
    assert len(located("wgsl").splitlines()) == located("wgsl").count("\n")
    spirv = located("spirv")
    command = ["spirv-as", "--target-env", "vulkan1.2", "-o", "-", "-"]
    theirs = subprocess.run(command, input=spirv.encode(), capture_output=True, check=True).stdout
    assert assemble(spirv)[12:] == theirs[12:]
    subprocess.run(["spirv-val", "--target-env", "vulkan1.2", "-"], input=theirs, check=True)


@pytest.mark.parametrize("passes", [[], ["-p", "vyre-lower,vyre-convert-to-ptx"]])
def test_the_flag_of_vyre_opt(passes, capsys):
    assert main([f"{__file__}:collatz", "-t", "ptx", "--print-debuginfo", *passes]) == 0
    assert f'.file 1 "{__file__}"' in capsys.readouterr().out


def test_compile_takes_debuginfo():
    plain, located = (collatz.compile("spirv", debuginfo=on).text for on in (False, True))
    assert "OpLine" in located and "OpLine" not in plain
