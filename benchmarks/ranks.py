"""Peak memory and bytes exchanged on several ranks, beside one rank and beside the cost model.

    python benchmarks/ranks.py --nodes 1048576 --backend reference

The graph has 16 uniformly random edges a node. A rank is *idle* once it has done the same job on a
graph of 1,000 nodes, so that the compiler and the driver are loaded. Memory is the resident set on
Linux, which leaves out a GPU's own. All ranks run on this machine, over shared memory.
"""

import argparse
import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from table import print_head, print_row

DEGREE, SMALL = 16, 1000
JOBS = ("components", "bfs", "components FILE", "bfs FILE")
MPIEXEC = "mpiexec --oversubscribe --bind-to none --timeout 1800 --mca pml ob1 --mca btl self,vader"
MPIEXEC += " --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo"


def random_ends(nodes: int, edges: int, seed: int):
    return np.random.default_rng(seed).integers(0, nodes, edges, np.uint32)


def write_graph(path: Path, nodes: int) -> None:
    import pyarrow as pa
    from pyarrow import csv

    ends = {end: random_ends(nodes, DEGREE * nodes, seed) for seed, end in enumerate("ab")}
    csv.write_csv(pa.table(ends), path, csv.WriteOptions(include_header=False))


def run_job(job: str, nodes: int, args: argparse.Namespace, comm):
    """One job, with its share of the edges made or read here. A search gives its depths."""
    from vyre.primitives import bfs, connected_components
    from vyre.tools.graph import main

    if job.endswith("FILE"):
        words = [job.split()[0], f"{args.folder}/{nodes}.csv", "--backend", args.backend]
        with contextlib.redirect_stdout(io.StringIO()):
            assert main([*words, *["--source", "0"] * ("bfs" in job), "--distributed"]) == 0
        return None
    edges, options = DEGREE * nodes // comm.size, {"backend": args.backend, "comm": comm}
    targets = random_ends(nodes, edges, comm.rank)
    if job == "components":
        connected_components(random_ends(nodes, edges, 1000 + comm.rank), targets, nodes, **options)
        return None
    offsets = np.arange(nodes + 1, dtype=np.uint32) * (DEGREE // comm.size)
    return bfs(offsets, targets, 0, **options)


def modelled(job: str, nodes: int, ranks: int, depths) -> tuple[float | None, float | None]:
    """A rank's arrays and the bytes that all send, by the formulas of docs/ranks.md."""
    share = DEGREE * nodes / ranks
    if job == "components":
        return 8 * share + 8 * nodes, 2 * (ranks - 1) * 4 * nodes
    if job == "bfs":
        levels = np.bincount(depths[depths < nodes])[1:]
        return 4 * share + 13 * nodes, (ranks - 1) * np.minimum(8 * levels, nodes / 4).sum()
    return None, 2 * (ranks - 1) * (4 + 8) * nodes if job == "components FILE" else None


def megabytes(nbytes: float | None) -> str:
    return "-" if nbytes is None else f"{nbytes / 1e6:.2f}"


def resident_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def measure(args: argparse.Namespace) -> None:
    """What each rank runs."""
    from mpi4py import MPI

    from vyre.runtime.team import Team

    comm = MPI.COMM_WORLD
    run_job(args.job, SMALL, args, comm)
    idle, sent = resident_bytes("VmRSS"), Team.of(comm).bytes_sent
    start = time.process_time()
    depths = run_job(args.job, args.nodes, args, comm)
    row = {
        "job": args.job,
        "ranks": comm.size,
        "cpu_seconds": comm.allreduce(time.process_time() - start, MPI.MAX),
        "idle_bytes": idle,
        "peak_bytes": comm.allreduce(resident_bytes("VmHWM") - idle, MPI.MAX),
        "sent_bytes": comm.allreduce(Team.of(comm).bytes_sent - sent),
    }
    row["model_peak"], row["model_sent"] = modelled(args.job, args.nodes, comm.size, depths)
    if comm.rank == 0:
        print(json.dumps(row))


def launch(job: str, ranks: int, args: argparse.Namespace, folder: str) -> dict:
    command = [*MPIEXEC.split(), *["--allow-run-as-root"] * (os.geteuid() == 0), "-n", str(ranks)]
    command += [sys.executable, "-m", "mpi4py", __file__, "--job", job, "--folder", folder]
    command += ["--nodes", str(args.nodes), "--backend", args.backend]
    return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=1 << 20)
    parser.add_argument("--backend", default="reference")
    parser.add_argument("--ranks", type=int, nargs="+", choices=(2, 4, 8, 16), default=[2, 4])
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    for internal in ("--job", "--folder"):
        parser.add_argument(internal, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        measure(args)
        return
    print(f"{args.nodes:,} nodes and {DEGREE * args.nodes:,} edges on {args.backend}")
    print_head("Job", "Ranks>", "Of one rank's>", "Memory>", "Model>", "Sent>", "Model>", "CPU s>")
    with tempfile.TemporaryDirectory() as folder:
        for nodes in (SMALL, args.nodes) if any("FILE" in job for job in args.jobs) else ():
            write_graph(Path(folder, f"{nodes}.csv"), nodes)
        for job in args.jobs:
            for ranks in (1, *args.ranks):
                row = launch(job, ranks, args, folder)
                if ranks == 1:
                    alone = row["peak_bytes"]
                sizes = ("peak_bytes", "model_peak", "sent_bytes", "model_sent")
                cells = [ranks, f"{row['peak_bytes'] / alone:.0%}"]
                cells += [*(megabytes(row[size]) for size in sizes), f"{row['cpu_seconds']:.1f}"]
                print_row(job, *cells)


if __name__ == "__main__":
    main()
