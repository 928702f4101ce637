"""`connected_components` on the reference, beside SciPy, at two sizes. Needs no GPU.

Times are CPU time, the median of five calls. SciPy's includes its conversion to CSR.
"""

import resource
import statistics
import sys
import time
from functools import partial

import numpy as np
from scipy.sparse import coo_array, csgraph
from table import Table, parser_for

from vyre.primitives import connected_components


def with_scipy(a, b, nodes):
    matrix = coo_array((np.ones(len(a), bool), (a, b)), shape=(nodes, nodes))
    return csgraph.connected_components(matrix, directed=False)[1]


def milliseconds(run):
    start = time.process_time()
    run()
    return 1e3 * (time.process_time() - start)


def main():
    parser_for(__doc__).parse_args()
    table, notes = Table(), []
    for nodes in (250_000, 2_500_000):
        a, b = np.random.default_rng(0).integers(nodes, size=(2, 4 * nodes), dtype=np.uint32)
        run = partial(connected_components, a, b, nodes, backend="reference")
        first = milliseconds(run)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        notes.append(f"{len(a):,} edges: first call {first:.0f} ms, peak so far {peak:.0f} MiB")
        labels = with_scipy(a, b, nodes)
        if not np.array_equal(run(), np.unique(labels, return_index=True)[1][labels]):
            sys.exit("the labels differ")
        ours, theirs = (
            statistics.median(milliseconds(work) for _ in range(5))
            for work in (run, partial(with_scipy, a, b, nodes))
        )
        table.add("reference components", f"{len(a):,} edges", ours, "SciPy", theirs)
    print(*notes, sep="\n")


if __name__ == "__main__":
    main()
