"""The CPU time to compile every primitive from Python source to PTX, in two installations.

Each is a folder that `pip install --target` filled. They take turns, in a new process each time,
and the table gives medians. Imports count, from cached bytecode, but for those of NumPy and xDSL.
Needs no GPU.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from table import Table, parser_for

STAGES = ("Python to vyre.program", "vyre.program to PTX", "Python to PTX")


def measure():
    """The number of kernels, and the milliseconds of each stage."""
    import numpy  # noqa: F401
    import xdsl.dialects.builtin  # noqa: F401

    import vyre

    start = time.process_time()
    programs = vyre.primitives.programs()
    middle = time.process_time()
    for module in programs.values():
        vyre.Pipeline.default("cuda").apply(module)
    end = time.process_time()
    print(len(programs), *(1e3 * x for x in (middle - start, end - middle, end - start)))


def measure_in(folder, bytecode):
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-X", f"pycache_prefix={bytecode}", __file__]
    environment = os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": ""}
    return [float(word) for word in subprocess.check_output(command, env=environment).split()]


def main():
    parser = parser_for(__doc__, shared=False)
    parser.add_argument("--new", type=Path, help="the installation to measure")
    parser.add_argument("--old", type=Path, help="the one to measure it against")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if args.new is None or args.old is None:
        return measure()
    with TemporaryDirectory() as bytecode:
        _, *rounds = (
            [*measure_in(args.new, bytecode), *measure_in(args.old, bytecode)]
            for _ in range(args.rounds + 1)
        )
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    (count, *ours), (old_count, *theirs) = medians[:4], medians[4:]
    table, peer = Table(args.json), f"{args.old.name}, {old_count:.0f} kernels"
    for stage, new, old in zip(STAGES, ours, theirs, strict=True):
        table.add(stage, f"{count:.0f} kernels", new, peer, old)
    return None


if __name__ == "__main__":
    main()
