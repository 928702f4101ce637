"""Runs the functions `check_…(comm, backend)` of some files on every rank.

Starting ranks costs more than most checks, so one job takes many. Under `python -m mpi4py`, an
assertion that fails on one rank ends them all.
"""

import sys
import time
from importlib import import_module
from pathlib import Path

from mpi4py import MPI

comm = MPI.COMM_WORLD
for selection in sys.argv[1:]:
    file, backend, words = [*selection.split(":"), ""][:3]
    sys.path.append(str(Path(file).parent))
    checks = vars(import_module(Path(file).stem))
    for word in words.split(","):
        names = [name for name in checks if name.startswith("check_") and word in name]
        assert names, f"{file} has no check with {word!r} in its name"
        for name in names:
            start = time.process_time()
            checks[name](comm, backend)
            if comm.rank == 0:
                print(f"{name} on {backend}: {time.process_time() - start:.2f} s", flush=True)
comm.barrier()
if comm.rank == 0:
    print(f"all passed on {comm.size} ranks")
