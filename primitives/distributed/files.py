"""Reading a graph on several ranks, so that each has a share of the edges and all of the ids."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vyre.primitives.files.ids import IdTable
from vyre.primitives.files.reader import GraphFile, check_whole, read_graph
from vyre.primitives.files.text import refusal
from vyre.runtime.ranks.transports import Bytes, HostTransport
from vyre.runtime.team import Communicator, Team

_RENUMBERED_AT_ONCE = 1 << 18


def read_share(path: str | os.PathLike[str], comm: Communicator, **options: Any) -> GraphFile:
    """This rank's edges, between nodes that are numbered as `read_graph` numbers the whole file's.

    Ranks take the file's blocks in turn. If the name holds `{rank}`, each instead reads the whole
    of its own file. The options are those of `read_graph`.
    """
    team, file = Team.of(comm), os.fspath(path)
    with team.together("reading a graph"):
        is_split = "{rank}" in file
        if not is_split and team.size > 1 and Path(file).exists() and not Path(file).is_file():
            cause = "every rank reads the graph, so it must be a file, not a folder or a pipe"
            raise refusal(file, 0, cause, "save it as a file that all ranks can read.")
        share = (0, 1) if is_split else (team.rank, team.size)
        graph = read_graph(file.replace("{rank}", str(team.rank)), share=share, **options)
        layout = graph.layout
        facts = {
            "the file's checksum": graph.checksum,
            "the declared number of nodes": layout.declared and layout.declared.nodes,
            "the declared symmetry": graph.symmetric,
            "the choice of options": layout.options,
        }
        team.meet("comparing files", facts)
        edges = sum(team.gather("counting edges", graph.edges))
        if graph.ids.column is not None and team.size > 1:
            graph = _renumbered(graph, _all_ids(team, graph.ids))
        if share[1] > 1 and not team.rank:
            check_whole(graph, edges)
        return graph


def _all_ids(team: Team, ids: IdTable) -> IdTable:
    def pack() -> Bytes:
        table, sink = pa.table({"id": ids.column}), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
        return np.frombuffer(sink.getvalue(), np.uint8)

    def merge(data: Bytes) -> None:
        nonlocal ids
        for batch in pa.ipc.open_stream(pa.py_buffer(data)):
            ids, _ = IdTable.union([ids, IdTable(len(batch), batch.column(0))])

    HostTransport(team).merge_all(pack, merge)
    return ids


def _renumbered(graph: GraphFile, ids: IdTable) -> GraphFile:
    """The graph under a table that holds all its ids. Its edges change in place."""
    if (ids.nodes, ids.is_text) != (graph.nodes, graph.ids.is_text):
        _, (_, node_of) = IdTable.union([ids, graph.ids])
        for ends in (graph.edge_a, graph.edge_b):
            for start in range(0, len(ends), _RENUMBERED_AT_ONCE):
                piece = ends[start : start + _RENUMBERED_AT_ONCE]
                piece[:] = node_of.take(piece)
    pa.default_memory_pool().release_unused()
    return replace(graph, ids=ids)
