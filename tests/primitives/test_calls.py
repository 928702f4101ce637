"""What all primitives accept, refuse and give back."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from xdsl.passes import ModulePass

import vyre
from vyre.primitives import (
    connected_components,
    forest,
    histogram,
    programs,
    scan,
    select,
    union_find,
)

from support import BACKENDS

ENDS = np.array([[1, 0], [2, 1]])
LABELS = [0, 0, 0, 3]


@pytest.mark.parametrize(
    "convert",
    [
        list,
        tuple,
        lambda column: column,
        lambda column: column.astype(np.int8),
        lambda column: column.astype(np.uint64),
        lambda column: column.astype(">u4"),
        lambda column: column.astype(object),
        lambda column: np.uint32(column[::-1])[::-1],
        lambda column: np.frombuffer(b"." + np.uint32(column).tobytes(), np.uint32, offset=1),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_integers_are_taken_in_any_form(backend, convert):
    labels = connected_components(*map(convert, ENDS.T), 4, backend=backend)
    assert (labels.dtype, labels.tolist()) == (np.uint32, LABELS)


@pytest.mark.parametrize(
    ("edge_a", "nodes", "message"),
    [
        ([0, 4], 4, r"`edge_a\[1\]` is 4, which is not an integer from 0 to 3"),
        ([0, -1], 4, r"`edge_a\[1\]` is -1,"),
        (np.array([1 << 32, 0]), 4, r"`edge_a\[0\]` is 4294967296,"),
        ([1 << 63, -1], 4, r"`edge_a\[0\]` is 9223372036854775808,"),
        ([0, 1 << 70], 4, r"`edge_a\[1\]` is 1180591620717411303424,"),
        ([0, 1.0], 4, r"`edge_a\[1\]` is 1.0,"),
        ([0, None], 4, r"`edge_a\[1\]` is None,"),
        ([0, "1"], 4, r"`edge_a\[1\]` is '1',"),
        ([0, [1]], 4, r"`edge_a\[1\]` is \[1\],"),
        (np.zeros(2), 4, "`edge_a` holds float64"),
        (np.zeros(2, bool), 4, "`edge_a` holds bool"),
        (ENDS, 4, r"`edge_a` has the shape \(2, 2\)"),
        (None, 4, "`edge_a` is None"),
        (np.broadcast_to(np.uint8(0), 1 << 32), 4, "`edge_a` has 4,294,967,296 items"),
        ([0], 4, "`edge_a` has 1 items, and `edge_b` has 2"),
        ([0, 0], 0, r"`edge_a\[0\]` is 0, which is not allowed"),
        ([0, 0], -1, "`nodes` is -1"),
        ([0, 0], 4.0, "`nodes` is 4.0"),
        ([0, 0], 1 << 32, "`nodes` is 4294967296"),
    ],
)
def test_bad_input_is_refused_by_position_and_value(edge_a, nodes, message):
    with pytest.raises(vyre.InputError, match=f"(?s){message}.*Fix: "):
        connected_components(edge_a, [0, 0], nodes, backend="reference")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.uint32, np.int32, np.int64])
def test_device_arrays_choose_the_backend_and_come_back(backend, dtype):
    a, b = (vyre.DeviceArray.of(column.astype(dtype), backend) for column in ENDS.T)
    labels = connected_components(a, b, 4)
    assert (labels.device.backend, labels.numpy().tolist()) == (backend, LABELS)
    assert select(labels, labels).numpy().tolist() == [3]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_negative_value_on_the_device_is_shown_as_given(backend):
    ends = vyre.DeviceArray.of(np.int32([0, -2]), backend)
    for run in (lambda: connected_components(ends, ends, 4), lambda: histogram(ends, 4)):
        with pytest.raises(vyre.InputError, match=r"\[1\]` is -2,"):
            run()


def test_a_named_backend_runs_arrays_from_another():
    sums = scan(vyre.DeviceArray.of(np.uint32([4, 5]), "reference"), backend="spirv")
    assert (sums.device.backend, sums.numpy().tolist()) == ("spirv", [0, 4])


def test_a_graph_too_large_for_the_device_is_refused_by_size():
    with pytest.raises(vyre.DeviceError, match="16,000,000,000 bytes"):
        connected_components([0], [1], 4_000_000_000, backend="wgsl")


@dataclass(frozen=True)
class Witness(ModulePass):
    name = "witness"
    seen: list = field(default_factory=list)

    def apply(self, ctx, op):
        self.seen.append(str(op))


def test_a_pipeline_sees_every_kernel_once():
    for witness in (Witness(), Witness()):
        pipeline = vyre.Pipeline.default("reference").insert_before("vyre-lower", witness)
        for _ in range(2):
            merged = union_find([0, 1], [0], [1], backend="reference", pipeline=pipeline)
            assert merged.tolist() == [0, 0]
        kernels = forest.check_order, forest.copy_forest, forest.union_find
        assert witness.seen == [str(kernel.program) for kernel in kernels]


def test_a_list_of_passes_is_not_a_pipeline():
    with pytest.raises(vyre.InputError, match="`pipeline` is a list"):
        scan([1], pipeline=[])


def test_programs_are_valid_copies():
    modules = programs()
    assert {"union_find", "hook", "scan_chained", "select_tiles"} <= set(modules)
    assert modules["union_find"] is not forest.union_find.program
    for module in modules.values():
        module.verify()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["uint32", "int32", "int64", "uint8"])
@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_cupy_in_gives_cupy_out(dtype, backend):
    import cupy

    ends = cupy.asarray(ENDS, dtype)
    labels = connected_components(ends[:, 0], ends[:, 1], 4, backend=backend)
    assert (type(labels), labels.dtype, labels.tolist()) == (cupy.ndarray, np.uint32, LABELS)
    assert select(labels, labels > 0, backend=backend).tolist() == [3]
    with pytest.raises(vyre.InputError, match=r"`edge_a\[1\]` is 2,"):
        connected_components(ends[:, 0], ends[:, 1], 2, backend=backend)


@pytest.mark.gpu
def test_a_cupy_forest_is_changed_in_place_only_if_it_is_contiguous():
    import cupy

    parent = cupy.arange(6, dtype=np.uint32)
    assert union_find(parent, [4], [1], in_place=True).tolist() == [0, 1, 2, 3, 1, 5]
    with pytest.raises(vyre.InputError, match="cannot be changed in place"):
        union_find(cupy.zeros(6, np.uint32)[::2], [0], [1], in_place=True)
