"""Arrays of CuPy, PyTorch and JAX, their streams, CUDA graphs, and buffers past 4 GiB."""

import gc
import os
import threading

import pytest

import vyre
from vyre.dialects import kernel
from vyre.dialects.attributes import IdKind
from vyre.dialects.scalars import F32, U32

from support.kernels import buffer, build

pytestmark = pytest.mark.gpu
N = 1 << 22


@pytest.fixture(scope="module")
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def scale():
    def body(b, x, y, factor):
        i = b.id(IdKind.GLOBAL)
        b.store(y, i, b.load(x, i) * b[factor])

    module = build(body, 256, x=buffer("f32", "read"), y=buffer("f32"), factor=F32.type)
    return vyre.compile(module, "cuda")


def test_cupy_arrays_are_not_copied_and_keep_the_order_of_their_stream(cupy, scale):
    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.zeros(N, "f4"), cupy.zeros(N, "f4")
        for _ in range(200):
            x += 1
        before = pool.total_bytes()
        scale.launch(x, y, 2.0, threads=N)
        scale.launch(y, x, 2.0)  # no grid: the general way
        assert pool.total_bytes() == before
        assert bool((x == 800).all())


def test_tensors_are_not_copied_and_keep_the_order_of_their_stream(cupy, torch, scale):
    before = cupy.get_default_memory_pool().used_bytes()
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")
        address = y.data_ptr()
        scale.launch(x, y, 2.0, threads=N)  # so that no compilation hides a wait below
        x += 0
        torch.cuda._sleep(500_000_000)
        x += 3
        scale.launch(x, y, 2.0, threads=N)
        assert not torch.cuda.current_stream().query()
        assert bool((y == 6).all()) and y.data_ptr() == address
    assert cupy.get_default_memory_pool().used_bytes() <= before


def test_a_tensor_and_a_cupy_array_on_two_streams_are_ordered(cupy, torch, scale):
    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        y = cupy.zeros(N, "f4")
        torch.cuda._sleep(50_000_000)
        scale.launch(torch.full((N,), 4.0, device="cuda", requires_grad=True), y, 2.0)
        assert bool((y == 8).all())


def test_an_array_on_another_stream_is_awaited_and_kept_alive(cupy, scale):
    class Foreign:
        def __init__(self):
            with stream:
                self.array = cupy.zeros(N, "f4")
                for _ in range(300):
                    self.array += 1
                self.__cuda_array_interface__ = self.array.__cuda_array_interface__

    stream, y = cupy.cuda.Stream(non_blocking=True), cupy.zeros(N, "f4")
    scale.launch(Foreign(), y, 1.0)
    gc.collect()
    with stream:
        cupy.full(N, -1, "f4")
    assert bool((y == 300).all())


def test_a_jax_array_is_read_but_never_written(cupy, scale):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    x, y = pytest.importorskip("jax.numpy").ones(100, "float32"), cupy.zeros(100, "f4")
    scale.launch(x, y, 3.0)
    assert bool((y == 3).all())
    with pytest.raises(vyre.LaunchError, match="`y` is read-only"):
        scale.launch(y, x, 3.0)


def test_views_are_honoured_and_misuse_is_refused(cupy, scale):
    x = cupy.arange(4100, dtype="f4")
    for view in (lambda a: a[1:], lambda a: a[::2], lambda a: a[::-1]):
        y = cupy.zeros_like(x)
        scale.launch(view(x), view(y), 2.0, threads=4100)
        assert bool((view(y) == 2 * view(x)).all()) and int(y.sum()) == int(view(y).sum())
    for bad, cause in (((x, x[8:], 1.0), "overlap"), ((x.view("i4"), y, 1.0), "holds int32")):
        with pytest.raises(vyre.LaunchError, match=cause):
            scale.launch(*bad, threads=8)
    with pytest.raises(vyre.LaunchError, match="`factor`"):
        scale.launch(x, y, 1e39, threads=8)


def test_a_graph_captures_launches(cupy, scale):
    x, y = cupy.ones(1000, "f4"), cupy.zeros(1000, "f4")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        scale.launch(x, y, 2.0, threads=1000)
        scale.launch(y, x, 1.0)
        graph = stream.end_capture()
        for _ in range(3):
            graph.launch()
        assert bool((x == 8).all())


def test_a_new_thread_can_launch(cupy, scale):
    x, y = cupy.ones(10, "f4"), cupy.zeros(10, "f4")
    thread = threading.Thread(target=scale.launch, args=(x, y, 2.0), kwargs={"grid": 1})
    thread.start()
    thread.join()
    assert bool((y == 2).all())


def test_an_index_past_four_gibibytes_reaches_its_element(cupy):
    module = build(lambda b, a, i: b.store(a, i, 7), 1, a=buffer("u32"), i=U32.type)
    array = cupy.zeros(2**31 + 4, "u4")
    for index in (2**30 + 1, 2**31):
        vyre.compile(module, "cuda").launch(array, index, grid=1)
    assert [int(array[i]) for i in (0, 1, 2**30 + 1, 2**31)] == [0, 0, 7, 7]


def test_a_grid_too_large_to_cooperate_is_split(cupy):
    def body(b, a, out):
        i = b.id(IdKind.GLOBAL)
        b.store(a, i, i)
        b.insert(kernel.GridSyncOp())
        b.store(out, i, b.load(a, b.length(a) - 1 - i) + i)

    compiled = vyre.compile(build(body, 256, a=buffer("u32"), out=buffer("u32")), "cuda")
    for workgroups in (compiled.resident_workgroups, compiled.resident_workgroups + 1):
        a, out = cupy.zeros(256 * workgroups, "u4"), cupy.zeros(256 * workgroups, "u4")
        compiled.launch(a, out, grid=workgroups)
        assert bool((out == len(a) - 1).all())


@vyre.kernel(workgroup=64)
def reverse(data: vyre.Buffer[vyre.u32]):
    own = data[vyre.global_id()]
    vyre.grid_sync()
    data[vyre.u32(len(data) - 1 - vyre.global_id())] = own


def test_a_cooperative_kernel_takes_the_short_way_while_its_grid_is_resident(cupy):
    compiled = reverse.compile("cuda")
    for grid in (compiled.resident_workgroups, compiled.resident_workgroups + 1):
        data = cupy.arange(64 * grid, dtype="u4")
        if not (is_direct := compiled.variants.launch_fast((data,), grid, None)):
            compiled.launch(data, grid=grid)
        assert is_direct == (grid == compiled.resident_workgroups)
        assert data.get().tolist() == list(range(64 * grid))[::-1]


def test_a_cupy_array_of_bools_goes_in_and_out(cupy):
    @vyre.kernel
    def negate(flags: vyre.Buffer[bool]):
        flags[vyre.global_id()] = not flags[vyre.global_id()]

    flags = cupy.array([True, False, False, True, False])
    negate.launch(flags, threads=5, backend="cuda")
    assert flags.tolist() == [False, True, True, False, True]
