"""With two GPUs, work stays on the device's own, and an array on the other is refused."""

import functools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vyre
from vyre.backends.ptx.device import CudaDevice
from vyre.primitives import Graph, calls, connected_components, reduce, scan, select, union_find
from vyre.runtime.compile.pipeline import code_of

from support.mock_cupy import two_gpus
from support.mock_torch import torch_module

OWN, OTHER = 1, 0
VALUES = np.arange(4, dtype=np.uint32)


@vyre.kernel
def double(data: vyre.Buffer[vyre.u32]):
    data[vyre.global_id()] *= 2


@functools.cache
def code_for(kernel):
    module = kernel.program.clone()
    vyre.Pipeline.default("cuda").apply(module)
    return code_of(module, "cuda")


@pytest.fixture
def cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", two_gpus())
    monkeypatch.setitem(sys.modules, "torch", torch_module())
    return sys.modules["cupy"]


@pytest.fixture
def device(cupy, monkeypatch):
    """It is opened on one GPU, and the caller then goes on with the other."""
    with cupy.cuda.Device(OWN):
        device = CudaDevice(cupy)
    monkeypatch.setattr(
        calls, "get_device", lambda b: device if b == "cuda" else vyre.get_device(b)
    )
    monkeypatch.setattr(calls.Call, "compiled", lambda call, kernel: load(call.device, kernel))
    yield device
    assert cupy.cuda.runtime.getDevice() == OTHER


def load(device, kernel=double):
    if device.backend != "cuda":
        return kernel.compile(device.backend)
    return vyre.Kernel(device, code_for(kernel))


def on_gpu(cupy, gpu):
    with cupy.cuda.Device(gpu):
        return cupy.asarray(VALUES)


class Interface:
    """An array of a library that has only the CUDA array interface."""

    def __init__(self, array, **changes):
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | changes

    def __len__(self):
        return self.__cuda_array_interface__["shape"][0]


KINDS = {
    "cupy": lambda array: array,
    "torch": lambda array: sys.modules["torch"].Tensor(array),
    "interface": Interface,
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@every_kind
@pytest.mark.parametrize("size", [{"threads": 4}, {}])
def test_a_launch_works_in_place_on_its_own_gpu(cupy, device, kind, size):
    array = on_gpu(cupy, OWN)
    load(device).launch(kind(array), **size)
    assert cupy.launches == [(OWN, array.data.ptr)]


def test_copies_are_made_on_the_kernels_gpu(cupy, device):
    strided = on_gpu(cupy, OWN)
    strided.flags.c_contiguous = strided._c_contiguous = False
    for given in (VALUES, strided):
        assert load(device).run({"data": given})["data"].tolist() == VALUES.tolist()
    load(device).launch(VALUES.copy(), threads=4)
    assert [gpu for gpu, _ in cupy.launches] == [OWN] * 3


@every_kind
def test_an_array_on_the_other_gpu_is_refused(cupy, device, kind):
    given, kernel = kind(on_gpu(cupy, OTHER)), load(device)
    for call in (
        lambda: kernel.launch(given, threads=4),
        lambda: kernel.run({"data": given}),
        lambda: scan(given),
        lambda: select(VALUES, given),
        lambda: connected_components(given, given, 4),
        lambda: Graph.from_edges(given, given, 4),
    ):
        with pytest.raises(vyre.VyreError, match="is on GPU 0, and vyre runs on GPU 1"):
            call()
    assert not cupy.launches


@every_kind
def test_a_primitive_works_on_its_own_gpu(cupy, device, kind):
    array = on_gpu(cupy, OWN)
    assert scan(kind(array)).data.device_id == OWN
    assert cupy.launches == [(OWN, array.data.ptr)]


@every_kind
def test_another_backend_reads_an_array_from_either_gpu(cupy, device, kind):
    for gpu in (OWN, OTHER):
        assert reduce(kind(on_gpu(cupy, gpu)), backend="reference") == 6


@pytest.mark.parametrize("current", [OWN, OTHER])
def test_threads_launch_their_own_arguments_and_keep_their_gpu(cupy, device, current):
    kernel, arrays = load(device), [on_gpu(cupy, OWN) for _ in range(4)]

    def work(array):
        if current != OTHER:
            cupy.cuda.runtime.setDevice(current)
        for _ in range(50):
            kernel.launch(array, threads=4)
        return cupy.cuda.runtime.getDevice()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, arrays)) == [current] * 4
    assert sorted(cupy.launches) == sorted([(OWN, a.data.ptr) for a in arrays] * 50)


def test_a_new_thread_gets_a_context_on_the_first_gpu(cupy):
    kernel, array = load(CudaDevice(cupy)), on_gpu(cupy, 0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel.launch, array, threads=4).result()
    assert cupy.launches == [(0, array.data.ptr)]


def test_a_mailbox_is_reused_only_in_its_stream(cupy, device):
    pools = []
    for stream in (0, 0, 64):
        cupy.cuda.get_current_stream().ptr = stream
        pools.append(device.mailbox(8).data.owner.pool)
    assert pools[0] is pools[1] is not pools[2]


def test_a_cuda_tensor_is_written_with_autograds_knowledge(cupy, device):
    tensor = sys.modules["torch"].Tensor(on_gpu(cupy, OWN))
    load(device).launch(tensor, threads=4)
    assert tensor._version == 1
    calls.Call("auto", None, tensor).require_writable("parent", tensor)
    assert tensor._version == 2
    with pytest.raises(vyre.LaunchError, match="`data` requires a gradient"):
        load(device).launch(tensor.requires_grad_(), threads=4)


def test_a_cuda_array_that_is_masked_or_read_only_is_refused(cupy, device):
    array = on_gpu(cupy, OWN)
    masked, frozen = Interface(array, mask=array), Interface(array, data=(array.data.ptr, True))
    for call in (load(device).launch, scan):
        with pytest.raises(vyre.VyreError, match="masked"):
            call(masked)
    with pytest.raises(vyre.InputError, match="`parent` cannot be changed in place"):
        union_find(frozen, [0], [1], in_place=True)
