"""Starting ranks on this machine, over shared memory and loopback only."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import pytest

import vyre
from vyre.runtime.team import Team

from support import ROOT

LOCAL_ONLY = {
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",  # containers forbid the other ways
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
}
_MOST_SECONDS = 240


def mpiexec(ranks, *arguments, cwd=None):
    """Run Python on some ranks. `mpiexec` ends a job that hangs."""
    command = ["mpiexec", "--oversubscribe", "--bind-to", "none", "--timeout", str(_MOST_SECONDS)]
    command += ["--allow-run-as-root"] * (os.geteuid() == 0)
    command += ["-n", str(ranks), sys.executable, *map(str, arguments)]
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **LOCAL_ONLY, "PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_MOST_SECONDS + 30,
        check=False,
    )


def run_checks(ranks, folder, *selections):
    """Run checks in one job. A selection is `FILE:BACKEND`, or `FILE:BACKEND:WORD,…` for some."""
    job = ROOT / "tests" / "ranks" / "job.py"
    done = mpiexec(ranks, "-m", "mpi4py", job, *selections, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-1] == f"all passed on {ranks} ranks"


def refusal(comm, call, kind=vyre.VyreError):
    """The error of a call, which is the same on every rank."""
    with pytest.raises(kind) as caught:
        call()
    assert comm.allgather(str(caught.value)) == [str(caught.value)] * comm.size
    return caught.value


def command(comm, main, *words):
    """Run a command's `main` on all ranks. Gives its status, and what rank 0 alone printed."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([*map(str, words), "--distributed"])
    first, *others = comm.allgather((status, out.getvalue(), err.getvalue()))
    assert others == [(status, "", "")] * len(others)
    return first


def assert_as_alone(comm, *words):
    """`vyre-graph` prints and writes on all ranks what it does alone."""
    from vyre.tools.graph import main

    words = [*map(str, words), "--output"]
    together = command(comm, main, *words, "together.csv")
    if comm.rank == 0:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = main([*words, "alone.csv"])
        assert together == (0, out.getvalue(), err.getvalue()) and status == 0
        assert Path("together.csv").read_bytes() == Path("alone.csv").read_bytes()
    Team.of(comm).meet("waiting without spinning")
