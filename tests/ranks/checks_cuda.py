"""Checks of how CUDA ranks reach each other, on a machine with one GPU."""

import cupy
import numpy as np
from checks_collectives import NUMBERS, UFUNCS, add_up, data_of, dtype_of, folded

import vyre
from vyre.primitives import connected_components
from vyre.runtime.ranks.collectives import _fold_kernel
from vyre.runtime.ranks.transports import HostTransport, NcclTransport, transport_for
from vyre.runtime.team import Team


def check_nccl_serves_ranks_that_each_have_a_gpu(comm, backend):
    device = vyre.get_device(backend, comm=comm)
    gpus = cupy.cuda.runtime.getDeviceCount()
    assert device.ordinal == comm.rank % gpus
    expected = NcclTransport if comm.size <= gpus else HostTransport
    assert type(transport_for(Team.of(comm), device)) is expected


def check_cupy_arrays_are_exchanged_in_place(comm, backend):
    with cupy.cuda.Stream(non_blocking=True):
        values, total = cupy.ones((300, 7), cupy.uint32), cupy.zeros((2, 2), cupy.uint32)
        add_up.launch(values, total, threads=values.size, backend=backend, comm=comm)
        assert total.tolist() == [[2100 * comm.size, 0], [0, 0]]
    a = cupy.array([comm.rank], cupy.uint32)
    labels = connected_components(a, a + 1, comm.size + 1, comm=comm)
    assert isinstance(labels, cupy.ndarray) and not labels.any()


def check_the_fold_on_the_gpu_is_the_hosts(comm, backend):
    """With one GPU, no job reaches this kernel through NCCL."""
    for dtype in map(dtype_of, NUMBERS):
        rows = data_of(3, 1001, dtype)
        for by in list(UFUNCS)[: 3 if dtype.kind == "f" else 6]:
            result = np.zeros(1001, dtype)
            _fold_kernel(dtype.type, by, True, backend).launch(rows, 3, result, threads=1001)
            assert result.tolist() == folded(by, rows).tolist(), (dtype, by)
