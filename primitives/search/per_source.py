"""The findings of many sources by a search for each, for a deep graph on a CPU.

Sources seldom meet at a node of such a graph, so a batch shares nothing. It only multiplies the
frontier, which then leaves the cache. The first searches tell whether the graph is deep. A deep
search keeps one core busy, so the others run side by side.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from vyre.primitives.calls import UNREACHED, Call
from vyre.primitives.csr import Csr
from vyre.primitives.search import single
from vyre.primitives.search.multiple import SINK_KINDS, check_rows
from vyre.runtime.launch.arrays import DeviceArray

_DEEP, _MOST_PROBES = 64, 3


def findings(
    call: Call,
    lists: Csr,
    parents: Csr | None,
    labels: DeviceArray,
    sources: DeviceArray,
    deepest: int,
) -> DeviceArray | None:
    """Four words for each finding; or `None`, if a batch would do better."""
    if not call.target.is_cpu or deepest < _DEEP:
        return None
    call.check()
    sinks = np.flatnonzero(np.isin(call.as_numpy(labels) >> 16 & 0xFF, SINK_KINDS))
    starts, probes, tables, rows = call.as_numpy(sources).tolist(), [], [], 0

    def search(index: int) -> NDArray[np.uint32]:
        return call.as_numpy(single.search(call, lists, parents, starts[index], deepest)[0])

    def table_of(index: int, depths: NDArray[np.uint32]) -> NDArray[np.uint32]:
        found = sinks[depths[sinks] - 1 < deepest]
        columns = np.broadcast_arrays(starts[index], found, depths[found], index)
        return np.column_stack(columns).astype(np.uint32)

    for index in range(len(starts)):
        probes.append(table_of(index, depths := search(index)))
        reached = depths[depths != UNREACHED]
        is_wide = len(reached) >= lists.nodes // 16
        if is_wide and reached.max() >= _DEEP:
            break
        if is_wide or index + 1 >= _MOST_PROBES:
            return None
    cores = ThreadPoolExecutor(call.target.multiprocessors)
    try:
        others = cores.map(lambda k: table_of(k, search(k)), range(len(probes), len(starts)))
        for table in chain(probes, others):
            check_rows(rows := rows + len(table))
            tables.append(table)
    finally:
        cores.shutdown(cancel_futures=True)
    return call.words("findings", np.concatenate(tables).ravel())
