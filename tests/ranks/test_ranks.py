"""Jobs of several ranks. The checks that they run are in the files `checks_*.py` beside this."""

import subprocess
import sys

import numpy as np
import pytest

import vyre
from vyre.backends.device import DeviceSelector
from vyre.passes.grid_sync.resolve import ResolveGridSyncPass
from vyre.passes.lower.lower import LowerPass

from support import BACKENDS
from support.ranks import mpiexec, run_checks

EACH_COLLECTIVE = "each_reduction,gather_and_broadcast"
JOBS = {
    1: [
        f"checks_collectives:reference:{EACH_COLLECTIVE},floats,cannot_work",
        f"checks_collectives:spirv:{EACH_COLLECTIVE}",
        "checks_graphs:reference:equal_scipys",
    ],
    2: [
        f"checks_collectives:reference:{EACH_COLLECTIVE},each_element,bools,long_data",
        f"checks_collectives:spirv:{EACH_COLLECTIVE}",
        f"checks_collectives:wgsl:{EACH_COLLECTIVE},a_loop,without_work,a_failure",
        "checks_graphs:spirv:equal_scipys,device_arrays",
        "checks_graphs:reference:no_races",
    ],
    3: [
        f"checks_collectives:reference:{EACH_COLLECTIVE},floats,a_,groups,differ",
        f"checks_collectives:spirv:{EACH_COLLECTIVE}",
        "checks_graphs:reference:equal_scipys,not_edges,bad_input",
        "checks_commands:reference",
    ],
    4: [
        f"checks_collectives:reference:{EACH_COLLECTIVE},groups_exchange,differ",
        f"checks_collectives:spirv:{EACH_COLLECTIVE}",
        "checks_graphs:reference:components",
    ],
}


@pytest.mark.parametrize("ranks", JOBS)
def test_collectives_graphs_and_commands(ranks, tmp_path):
    run_checks(ranks, tmp_path, *JOBS[ranks])


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 2])
def test_cuda_ranks_use_nccl_unless_they_share_a_gpu(ranks, tmp_path):
    run_checks(ranks, tmp_path, "checks_cuda:cuda", "checks_collectives:cuda", "checks_graphs:cuda")


DYING = """
import os, signal
from mpi4py import MPI
import vyre

@vyre.kernel
def total(a: vyre.Buffer[vyre.u32]):
    vyre.all_reduce(a)

if MPI.COMM_WORLD.rank == 1:
    from vyre.runtime.ranks.transports import HostTransport
    HostTransport._send_receive = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_rank_killed_in_a_transfer_ends_the_job_and_leaves_no_output(tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    np.save(tmp_path / "a.npy", np.uint32([1, 2]))
    options = "--backend", "reference", "-i", "a=a.npy", "-o", "out{rank}.npz", "--distributed"
    done = mpiexec(2, "-m", "vyre.tools.run", "dying.py", *options, cwd=tmp_path)
    assert done.returncode == 128 + 9, done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "dying.py"]


def test_a_bad_file_ends_the_job_with_one_message(tmp_path):
    (tmp_path / "part0.txt").write_text("1 2\n")
    words = "components", "part{rank}.txt", "--backend", "reference", "--distributed"
    done = mpiexec(2, "-m", "vyre.tools.graph", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("error[")) == (1, "", 1)
    assert "part1.txt: error[E-GRAPH-FILE]: rank 1: cannot read" in done.stderr
    assert "Traceback" not in done.stderr


WITHOUT_MPI = """
import sys
sys.modules["mpi4py"] = None
from vyre.tools.graph import main
words = ["components", "edges.txt", "--backend", "reference"]
assert main(words) == 0
sys.exit(main([*words, "--distributed"]))
"""


def test_without_mpi4py_only_the_flag_is_refused(tmp_path):
    (tmp_path / "edges.txt").write_text("1 2\n")
    command = [sys.executable, "-c", WITHOUT_MPI]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "components: 1" in done.stdout
    assert done.stderr.startswith("error[E-NO-MPI]") and "Fix: install the extra" in done.stderr


@vyre.kernel
def total(a: vyre.Buffer[vyre.u32]):
    a[0] = 1
    vyre.all_reduce(a)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_collective_without_a_communicator_is_refused_before_any_work(backend):
    pipeline = vyre.Pipeline([LowerPass(distributed=True), ResolveGridSyncPass()])
    a = np.zeros(1, np.uint32)
    with pytest.raises(vyre.LaunchError, match="E-NO-COMM"):
        total.launch(a, backend=backend, pipeline=pipeline)
    assert a[0] == 0


def test_local_ranks_take_the_best_gpus_in_turn(monkeypatch):
    kinds = {"cpu": 2, "first": 0, "integrated": 1, "second": 0}
    for local_rank, expected in [(None, "first"), (0, "first"), (1, "second"), (2, "first")]:
        monkeypatch.setattr(DeviceSelector, "local_rank", local_rank)
        assert DeviceSelector.choose(list(kinds), kinds.get) == expected
