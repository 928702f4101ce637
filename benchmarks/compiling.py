"""The CPU time to compile every primitive from Python source to PTX. Needs no GPU.

Each round is a new process, and the table gives medians. Imports count, but for NumPy and xDSL.
"""

import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from table import figure, parser_for, print_head, print_row


def measure():
    """The number of kernels, and the seconds of each stage."""
    import numpy  # noqa: F401
    import xdsl.dialects.builtin  # noqa: F401

    import vyre

    start = time.process_time()
    programs = vyre.primitives.programs()
    middle = time.process_time()
    for module in programs.values():
        vyre.Pipeline.default("cuda").apply(module)
    end = time.process_time()
    return len(programs), middle - start, end - middle


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    count = parser.parse_args().rounds
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rounds = [pool.submit(measure).result() for _ in range(count)]
    kernels, *seconds = map(statistics.median, zip(*rounds, strict=True))
    print_head("Kernels>", "Python to `vyre.program`, s>", "From there to PTX, s>")
    print_row(round(kernels), *map(figure, seconds))


if __name__ == "__main__":
    main()
