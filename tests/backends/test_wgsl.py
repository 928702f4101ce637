"""The WGSL text, as a caller without vyre meets it."""

import json
import re

import numpy as np
import pytest

import vyre
from vyre.backends.wgsl.convert import ConvertToWgslPass

from support import finish
from support.kernels import build
from support.shaders import converted, module


def test_the_first_line_gives_even_a_workgroup_of_one_lane():
    text = vyre.compile(build(lambda b: None, 1), "wgsl").text
    assert json.loads(text.partition("\n")[0].removeprefix("//"))["workgroup"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("type", "body", "features"),
    [
        ("f32", "%y = k.tan %x : f32", ()),
        ("f32", "%y = k.fma %x, %x, %x : f32", ()),
        ("si32", "%y = k.saturating_mul %x, %x : si32", ()),
        ("si32", "%y = k.subgroup_reduce add %x : si32", ()),
        ("si64", "%y = k.neg %x : si64", ("shader-int64",)),
        ("f64", "%y = k.neg %x : f64", ("shader-int64", "shader-f64")),
        (
            "ui64",
            "%y = k.atomic add %out[%c0], %x : ui64",
            ("shader-int64", "shader-int64-atomic-all-ops"),
        ),
    ],
)
def test_only_wide_types_need_features(type, body, features):
    body = f"%x = k.load %out[%i] : {type}\n{body}\nk.store %out[%i], %y : {type}"
    program = module(body, f"%out: !k.buffer<{type}, read_write>", "32")
    assert converted(program, ConvertToWgslPass()).interface.features == features


def test_an_op_without_a_spelling_is_an_error():
    function = module("%x = k.load %out[%i] : ui32").ops.first
    with pytest.raises(vyre.CompileError, match=r"no WGSL for `vyre\.kernel\.id`"):
        ConvertToWgslPass().print(function)


def test_no_identifier_hides_a_type():
    loops = "\n".join(
        f"%r{n} = k.for %j{n} = %c0 to %i (%x{n} = %c0) {{ k.continue %j{n} }}\n"
        f"k.store %out[%r{n}], %i : ui32"
        for n in range(20)
    )
    text = converted(module(loops), ConvertToWgslPass()).text.data
    assert set(re.findall(r"(?:let|var) ([a-z]+)\d", text)) == {"v", "n"}


def test_an_emulated_shuffle_orders_no_storage_and_a_subgroup_barrier_does():
    @vyre.kernel(workgroup=64)
    def swap(a: vyre.Buffer[vyre.u32]):
        i = vyre.global_id()
        a[i] = vyre.subgroup_shuffle(a[i], vyre.subgroup_lane() ^ 1) + vyre.subgroup_ballot(i < 1)
        vyre.subgroup_barrier()
        a[i ^ 2] += 10

    text = finish(swap.program.clone(), "wgsl").text.data
    assert text.count("storageBarrier") == 1
    lanes = np.arange(64, dtype=np.uint32)
    found = swap.run({"a": lanes}, grid=1, backend="wgsl")["a"]
    assert found.tolist() == ((lanes ^ 1) + (lanes < 32) + 10).tolist()
