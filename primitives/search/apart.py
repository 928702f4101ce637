"""The findings of many sources by one search after another, for a deep graph on a CPU.

Sources seldom meet at a node of such a graph, so a batch shares nothing. It only multiplies the
frontier, which then leaves the cache. The first searches tell whether the graph is deep.
"""

from __future__ import annotations

import numpy as np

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
    tables, is_deep, rows = [], False, 0
    for index, source in enumerate(call.as_numpy(sources).tolist()):
        depths = call.as_numpy(single.depths_from(call, lists, parents, source, deepest))
        if not is_deep:
            reached = depths[depths != UNREACHED]
            is_wide = len(reached) >= lists.nodes // 16
            is_deep = is_wide and reached.max() >= _DEEP
            if not is_deep and (is_wide or index + 1 >= _MOST_PROBES):
                return None
        found = sinks[depths[sinks] - 1 < deepest]
        check_rows(rows := rows + len(found))
        columns = np.broadcast_arrays(source, found, depths[found], index)
        tables.append(np.column_stack(columns).astype(np.uint32))
    return call.words("findings", np.concatenate(tables).ravel())
