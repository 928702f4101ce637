"""The paths behind findings: a tree from each start, and a walk up it from each of its sinks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

import vyre
from vyre.common.errors import InputError
from vyre.primitives.arguments import LONGEST, Array, on_host
from vyre.primitives.calls import Call, Words
from vyre.primitives.csr import Csr
from vyre.primitives.search import single
from vyre.runtime.launch.arrays import DeviceArray

_STEPS = 1 << 12
"""Of a walk in one launch, since some devices cut long loops short."""
_NO_FAULT = 0xFFFFFFFF


@vyre.kernel(workgroup=64)
def walk_up(
    depths: Words,
    tree: Words,
    rows: Words,
    first: vyre.u32,
    sinks: Words,
    offsets: Words,
    walked: vyre.u32,
    nodes: Words,
    fault: Words,
) -> None:
    """Write more of each path, from its end. `fault` gets the first row that has another depth."""
    row = rows[first + vyre.global_id()]
    start, end = offsets[row], offsets[row + 1] - 1
    if depths[sinks[row]] != end - start:
        vyre.atomic_min(fault, 0, row)
    elif walked < end - start:
        node = nodes[end] = sinks[row]
        node = nodes[end - walked] if walked else node
        for step in range(walked + 1, min(end - start, walked + _STEPS) + 1):
            node = nodes[end - step] = tree[node]


def _not_a_finding(table: NDArray[Any], row: int, why: str) -> InputError:
    return InputError(
        f"`findings[{row}]` is {table[row].tolist()}, which is not a finding: {why}",
        code="E-FINDING",
        fix="pass rows that `multi_source_bfs` gave on this graph.",
    )


def _table_of(findings: Array, nodes: int) -> NDArray[Any]:
    """The rows, on the host, with all checked that needs no search."""
    table = on_host("findings", findings)
    table = table.reshape(0, 4).astype(np.uint32) if table.shape == (0,) else table
    if table.ndim != 2 or table.shape[1] != 4 or table.dtype.kind not in "iu":
        raise InputError(
            f"`findings` holds {table.dtype} in the shape {table.shape}",
            code="E-ARGUMENT",
            fix="pass integers in rows of (start, sink, depth, source index); for one, `[row]`.",
        )
    is_wrong = (table[:, :3] < (0, 0, 1)) | (table[:, :3] >= nodes)
    if is_wrong.any():
        row, column = divmod(int(is_wrong.argmax()), 3)
        why = "its start is no node", "its sink is no node", "no sink has such a depth"
        raise _not_a_finding(table, row, why[column])
    return table


def paths(
    call: Call, lists: Csr, parents: Csr | None, findings: Array
) -> tuple[DeviceArray, DeviceArray]:
    """The offsets of the paths, and their nodes. The lists of `parents` ascend."""
    table = _table_of(findings, lists.nodes)
    starts, sinks, depths = table[:, :3].astype(np.uint32).T
    ends = np.cumsum(np.append(np.uint32(0), depths + 1), dtype=np.uint64)
    if (total := int(ends[-1])) > (most := min(LONGEST, call.target.limits.buffer_bytes // 4)):
        cause = f"the paths have {total:,} nodes in all, and an array holds at most {most:,}"
        raise InputError(cause, code="E-LIMIT", fix="pass fewer findings at a time.")
    order, nodes = np.argsort(starts, kind="stable"), call.empty(total)
    rows, goals, offsets, fault = (
        call.words("findings", x) for x in (order, sinks, ends, np.array([_NO_FAULT]))
    )
    distinct, firsts, counts = np.unique(starts[order], return_index=True, return_counts=True)
    for start, first, count in np.column_stack([distinct, firsts, counts]).tolist():
        deepest = int(depths[order[first : first + count]].max())
        found = single.search(call, lists, parents, start, deepest, has_tree=True)
        for walked in range(0, deepest, _STEPS):
            arguments = *found, rows, first, goals, offsets, walked, nodes, fault
            call.launch(walk_up, *arguments, threads=count)
    if (row := int(fault.read()[0])) != _NO_FAULT:
        raise _not_a_finding(table, row, "no shortest path from its start to its sink is that long")
    return offsets, nodes
