"""Masks, DLPack, other devices and autograd: honoured or refused, by kernels and primitives."""

import copy
import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest

import vyre
from vyre import primitives

from support import BACKENDS, CUDA
from support.mock_torch import torch_module

METAL = 8


@vyre.kernel(workgroup=4)
def add(source: vyre.Buffer[vyre.f32], target: vyre.Buffer[vyre.f32], amount: vyre.f32):
    target[vyre.global_id()] = source[vyre.global_id()] + amount


def launch(source, target, amount=1.0, backend="reference"):
    add.launch(source, target, amount, threads=4, backend=backend)


def floats():
    return np.arange(4, dtype=np.float32)


ENDS = [0, 1, 2]
PRIMITIVES = {
    "reduce": lambda x: primitives.reduce(x, backend="reference"),
    "scan": lambda x: primitives.scan(x, backend="reference"),
    "histogram": lambda x: primitives.histogram(x, 3, backend="reference"),
    "select": lambda x: primitives.select(x, [1, 1, 1], backend="reference"),
    "flags": lambda x: primitives.select(ENDS, x, backend="reference"),
    "components": lambda x: primitives.connected_components(x, ENDS, 3, backend="reference"),
    "union_find": lambda x: primitives.union_find(ENDS, ENDS, x, backend="reference"),
    "offsets": lambda x: primitives.bfs(x, [1, 0], 0, backend="reference"),
    "targets": lambda x: primitives.bfs([0, 1, 2, 3], x, 0, backend="reference"),
    "labels": lambda x: primitives.multi_source_bfs([0] * 4, [], x, [0], 2, backend="reference"),
    "DeviceArray": lambda x: vyre.DeviceArray.of(x, "reference"),
}


@pytest.mark.parametrize("call", PRIMITIVES.values(), ids=PRIMITIVES)
def test_a_primitive_refuses_missing_items(call):
    for given in (np.ma.array(ENDS, mask=[0, 0, 1]), pa.array([0, 1, None])):
        with pytest.raises(vyre.InputError, match=r"(?s)has masked or missing items.*Fix: "):
            call(given)


def test_a_kernel_refuses_masked_items():
    masked = np.ma.masked_greater(floats(), 2)
    for name, arguments in {
        "source": (masked, floats()),
        "target": (floats(), masked),
        "amount": (floats(), floats(), masked[3]),
    }.items():
        with pytest.raises(vyre.LaunchError, match=f"`{name}` has masked"):
            launch(*arguments)
    with pytest.raises(vyre.InputError, match="`bins` has masked"):
        primitives.histogram([0], np.ma.array(3, mask=True))


def test_an_array_with_nothing_masked_is_its_data():
    target = np.ma.array(floats(), mask=False)
    launch(target.copy(), target)
    assert primitives.reduce(target, backend="reference") == 10


class DLPack:
    """An array that has only DLPack."""

    def __init__(self, data, kind=1):
        self.data, self.kind = data, kind

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.kind, 0


class Copying(DLPack):
    def __array__(self, dtype=None, copy=None):
        return self.data.copy()


class Unversioned(DLPack):
    """As DLPack was before it could say whether memory is writable."""

    def __dlpack__(self, stream=None):
        return self.data.__dlpack__()

    def __array__(self, dtype=None, copy=None):
        return self.data


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", [DLPack, Copying, Unversioned])
def test_dlpack_on_the_host_is_read_and_written(backend, kind):
    target = np.zeros(8, np.float32)
    launch(kind(floats()), kind(target[::2]), backend=backend)
    assert target.tolist() == [1, 0, 2, 0, 3, 0, 4, 0]
    assert primitives.reduce(kind(target), backend=backend) == 10


def test_dlpack_that_is_read_only_or_overlaps_is_refused():
    data, frozen = floats(), np.broadcast_to(floats(), 4)
    with pytest.raises(vyre.LaunchError, match="`target` is read-only"):
        launch(floats(), Copying(frozen))
    with pytest.raises(vyre.LaunchError, match="overlap"):
        launch(DLPack(data), DLPack(data))


def test_an_array_on_another_kind_of_device_is_read_through_its_copy_and_never_written():
    target, elsewhere = floats(), Copying(floats(), METAL)
    launch(elsewhere, target)
    assert target.tolist() == [1, 2, 3, 4]
    assert primitives.reduce(elsewhere, backend="reference") == 6
    with pytest.raises(vyre.LaunchError, match=r"`target` is in the memory of a device.*writes"):
        launch(floats(), elsewhere)
    with pytest.raises(vyre.InputError, match="`values` is in the memory of a device"):
        primitives.reduce(DLPack(floats(), METAL), backend="reference")


@pytest.fixture(params=["mock", pytest.param("real", marks=CUDA.marks)])
def torch(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("torch")
    monkeypatch.setitem(sys.modules, "torch", torch_module())
    return sys.modules["torch"]


@pytest.mark.parametrize("backend", ["reference", "wgsl"])
def test_only_a_written_tensor_gets_a_new_version(torch, backend):
    source, target = torch.from_numpy(floats()).requires_grad_(), torch.from_numpy(floats())
    add.run({"source": source, "target": target, "amount": 1}, backend=backend)
    with pytest.raises(vyre.LaunchError, match="`amount`"):
        launch(source, target, None, backend)
    assert target._version == 0
    launch(source, target, backend=backend)
    assert (source._version, target._version, target.tolist()) == (0, 1, [1, 2, 3, 4])
    assert primitives.reduce(source, backend=backend) == 6


def test_a_tensor_that_requires_a_gradient_is_written_only_without_autograd(torch):
    weights = torch.from_numpy(floats()).requires_grad_()
    with pytest.raises(vyre.LaunchError, match=r"(?s)`target` requires a gradient.*no_grad"):
        launch(floats(), weights)
    assert weights.tolist() == [0, 1, 2, 3]
    with torch.no_grad():
        launch(floats(), weights)
    assert (weights._version, weights.tolist()) == (1, [1, 2, 3, 4])


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_backward_pass_notices_that_a_kernel_changed_its_input(place):
    torch = pytest.importorskip("torch")
    w, x = torch.ones(4, device=place, requires_grad=True), torch.full((4,), 3.0, device=place)
    y = (w * x).sum()
    launch(floats(), x[:], backend="cuda" if place == "cuda" else "reference")
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_of_a_device_array_has_its_own_memory_on_the_same_device(backend, clone):
    original = vyre.DeviceArray.of(floats().reshape(2, 2), backend)
    launch(original, copied := clone(original), backend=backend)
    assert copied.numpy().tolist() == [[1, 2], [3, 4]]
    assert original.numpy().tolist() == [[0, 1], [2, 3]]
