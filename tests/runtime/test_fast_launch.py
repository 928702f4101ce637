"""Tensors and strided arrays take the fast launches, and only where the general one would agree."""

import sys

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.device import CudaDevice
from vyre.runtime.compile import compiler

from support.mock_cupy import two_gpus
from support.mock_torch import torch_module


@vyre.kernel
def flat(out: vyre.Buffer[vyre.u32], a: vyre.Buffer[vyre.u32], n: vyre.u32):
    out[vyre.global_id()] = a[vyre.global_id()] + n


@vyre.kernel
def strided(out: vyre.Array2D[vyre.u32], a: vyre.Array2D[vyre.u32], n: vyre.u32):
    out[vyre.index(2)] = a[vyre.index(2)] + n


@pytest.fixture(params=[(flat, 6), (strided, (2, 3))], ids=["flat", "strided"])
def warm(request, monkeypatch):
    """On a mock GPU, a function that makes tensors, and one that tries the fast launch on them."""
    cupy, torch = two_gpus(), torch_module()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "torch", torch)
    device, (kernel, shape) = CudaDevice(cupy), request.param
    monkeypatch.setattr(compiler, "get_device", lambda _: device)
    compiled = vyre.compile(kernel, "cuda", cache=False)

    def tensor(shape=(2, 3), dtype=np.uint32):
        return torch.Tensor(cupy.asarray(np.zeros(shape, dtype)))

    def is_fast(out, a, n=1):
        before = len(cupy.launches)
        launched = compiled.launch_fast((out, a, n), None, None, shape)
        assert cupy.launches[before:] == [(0, out.data_ptr())] * launched
        return launched

    compiled.launch(tensor(), tensor(), 0, shape=shape)
    return torch, tensor, is_fast


def test_other_tensors_of_the_same_kind_are_fast_and_get_new_versions(warm):
    _, tensor, is_fast = warm
    assert is_fast(out := tensor(), a := tensor().requires_grad_())
    assert (out._version, a._version) == (1, 0)


def test_any_doubt_goes_to_the_general_launch(warm):
    torch, tensor, is_fast = warm
    assert not is_fast(same := tensor(), same)
    assert not is_fast(tensor(), tensor(dtype=np.int32))
    assert not is_fast(tensor(), tensor(), -1)
    assert not is_fast(weights := tensor().requires_grad_(), tensor())
    with torch.no_grad():
        assert is_fast(weights, tensor())
    with sys.modules["cupy"].cuda.Device(1):
        elsewhere = tensor()
    assert not is_fast(tensor(), elsewhere)
    torch.stream = 7
    assert not is_fast(tensor(), tensor())


@pytest.mark.parametrize("backend", ["reference", "wgsl"])
def test_a_repeated_launch_has_its_own_arrays_numbers_and_shapes(backend):
    for shape, n in (((2, 3), 1), ((2, 3), 2), ((3, 2), 3), ((2, 3), 4)):
        a = np.arange(6, dtype=np.uint32).reshape(shape) * n
        out = vyre.DeviceArray.zeros(shape, np.uint32, backend)
        strided.launch(out, vyre.DeviceArray.of(a, backend), n, shape=(2, 2))
        assert out.numpy().sum() == (a[:2, :2] + n).sum()


@pytest.mark.gpu
def test_views_of_tensors_in_another_stream():
    torch = pytest.importorskip("torch")
    base = torch.arange(6000, dtype=torch.int32, device="cuda").view(60, 100)
    for stream in (torch.cuda.current_stream(), torch.cuda.Stream()):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for a in (base, base.T, base[1::2, 3:], base[:1].expand(60, 100)) * 2:
                out = torch.zeros(a.shape, dtype=torch.int32, device="cuda")
                strided.launch(out.view(torch.uint32), a.view(torch.uint32), 5, shape=a.shape)
                assert torch.equal(out, a + 5)
