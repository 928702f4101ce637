"""A load that comes to run where it would not have keeps nothing that was proven there."""

import re

import pytest

import vyre
from vyre import Buffer, u32
from vyre.backends.ptx.convert import ConvertToPtxPass
from vyre.dialects import kernel
from vyre.passes.lower.lower import LowerPass
from vyre.passes.optimize.licm import LicmPass
from vyre.passes.optimize.ranges import UseRangesPass


@vyre.kernel(workgroup=64)
def branching(a: Buffer[u32], out: Buffer[u32], x: u32):
    i = vyre.global_id()
    if x < i:
        out[i] = a[x + 1] + i


@vyre.kernel(workgroup=64)
def predicated(a: Buffer[u32], out: Buffer[u32], x: u32):
    i = vyre.global_id()
    if x < i:
        out[i] = vyre.subgroup_sum(a[x + 1] + i)


@vyre.kernel(workgroup=64)
def hoisted(a: Buffer[u32], out: Buffer[u32], x: u32, n: u32):
    for i in range(n):
        if x >= i:
            break
        out[i] = a[x + 1] + i


def loads_at_an_offset(source):
    module = source.program.clone()
    vyre.Pipeline([LowerPass(), UseRangesPass(), LicmPass(), ConvertToPtxPass()]).apply(module)
    (binary,) = (op for op in module.ops if isinstance(op, kernel.ObjectOp))
    return bool(re.search(r"ld\.global.*\+4\]", binary.text.data))


def test_a_sum_that_a_branch_keeps_from_wrapping_joins_the_address():
    assert loads_at_an_offset(branching)


@pytest.mark.parametrize("source", [predicated, hoisted], ids=["predicated", "hoisted"])
def test_a_speculated_load_lets_its_index_wrap(source):
    """At x = 2^32 − 1 the index is 0, which is in bounds, and the offset would be 16 GiB away."""
    assert not loads_at_an_offset(source)


@pytest.mark.gpu
def test_idle_lanes_do_not_fault_on_an_index_that_wraps():
    compiled = vyre.compile(predicated.program, "cuda")
    inputs = {"a": bytes(16), "out": bytes(256), "x": 2**32 - 1}
    assert not compiled.run(inputs, grid=(1, 1, 1))["out"].any()
