"""`vyre-graph components` on a large text file, start to finish, beside pandas with SciPy.

Each runs as a process of its own, imports and device start-up included. The first round is not
counted: it fills the page cache and vyre's kernel cache.

    python benchmarks/graph_file.py --backend cuda --edges 10000000
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from table import figure, print_head, print_row

PEER = """
import json, sys
import numpy as np, pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

table = pd.read_csv(sys.argv[1], sep="\\t", comment="#", header=None)
if sys.argv[2] == "dense":  # ids serve as indices, and those that never occur are left out below
    a, b = table[0].to_numpy(), table[1].to_numpy()
    occurs = np.zeros(max(a.max(), b.max()) + 1, bool)
    occurs[a] = occurs[b] = True
else:
    codes, ids = pd.factorize(pd.concat([table[0], table[1]]))
    (a, b), occurs = np.split(codes, 2), np.ones(len(ids), bool)
matrix = coo_array((np.ones(len(a), bool), (a, b)), shape=(len(occurs),) * 2)
sizes = np.bincount(connected_components(matrix, directed=False)[1][occurs])
figures = {"nodes": sizes.sum(), "components": np.count_nonzero(sizes), "largest": sizes.max()}
print(json.dumps({name: int(figure) for name, figure in figures.items()}))
"""
READER = "import sys, vyre.primitives.files as f; f.read_graph(sys.argv[1]); print('{}')"
SPELLINGS = {"dense": str, "sparse": lambda n: str(n * 2_654_435_761), "words": "user{:x}".format}


def write_graph(path: Path, edges: int, ids: str) -> None:
    """A SNAP file of uniformly random edges, four for each node."""
    import numpy as np

    rng, spell = np.random.default_rng(0), SPELLINGS[ids]
    with path.open("w") as file:
        file.write("# FromNodeId\tToNodeId\n")
        for done in range(0, edges, 1 << 18):
            ends = rng.integers(max(edges // 4, 1), size=(2, min(1 << 18, edges - done))).tolist()
            file.writelines(f"{spell(a)}\t{spell(b)}\n" for a, b in zip(*ends, strict=True))


def measure(command: list[str]) -> tuple[dict, float, float, float]:
    """What the command prints, its seconds on the clock and on the CPU, and its peak MiB."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"this failed: {' '.join(command)}")
    return json.loads(output), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--ids", choices=SPELLINGS, default="dense")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.txt")
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from this process's
            pool.submit(write_graph, path, args.edges, args.ids).result()
        print(f"{args.edges:,} edges, {args.ids} ids, {path.stat().st_size / 2**20:.0f} MiB")
        vyre = ["-m", "vyre.tools.graph", "components", "--json", "--backend", args.backend]
        commands = {
            "vyre-graph": [*vyre, str(path)],
            "read_graph alone": ["-c", READER, str(path)],
            "pandas + SciPy": ["-c", PEER, str(path), args.ids],
        }
        rounds = [
            {name: measure([sys.executable, *command]) for name, command in commands.items()}
            for _ in range(args.rounds + 1)
        ]
    ours, theirs = rounds[-1]["vyre-graph"][0], rounds[-1]["pandas + SciPy"][0]
    if not theirs.items() <= ours.items():
        sys.exit(f"the results differ: {ours} and {theirs}")
    print(f"{ours['backend']} ({ours['device']}); both find {theirs}")
    print_head("", "First run, s>", "Later runs, s>", "CPU time, s>", "Peak host memory, MiB>")
    for name in commands:
        _, seconds, cpu, peak = zip(*(one[name] for one in rounds), strict=True)
        wall, busy = statistics.median(seconds[1:]), statistics.median(cpu[1:])
        print_row(name, *map(figure, (seconds[0], wall, busy, max(peak))))


if __name__ == "__main__":
    main()
