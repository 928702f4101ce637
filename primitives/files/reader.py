"""Reading a graph file, whole or one rank's share of it."""

from __future__ import annotations

import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from vyre.dialects.errors import InputError, Place, warn
from vyre.primitives.files.columns import THREADS
from vyre.primitives.files.edges import EdgeBatch, parse_edges
from vyre.primitives.files.ids import IdTable, Nodes, number_ids
from vyre.primitives.files.layout import (
    MOST_EDGES,
    Layout,
    Options,
    dimacs_layout,
    format_of,
    matrix_market_layout,
)
from vyre.primitives.files.table import table_layout
from vyre.primitives.files.text import Block, quoted, read_blocks, refusal

FORMATS = ("mtx", "dimacs", "edges", "csv", "tsv")

_HEAD_BYTES = 1 << 19
_SOME_ROW = re.compile(rb"^[ \t]*+(?!// )[^#%\s]", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class GraphFile:
    """The edges of a file as written, between nodes numbered from 0, and those nodes' ids."""

    edge_a: Nodes
    edge_b: Nodes
    ids: IdTable
    layout: Layout
    checksum: int = 0
    """For a share, a CRC of the whole file's edges, to show that all shares are of one file."""

    @property
    def nodes(self) -> int:
        return self.ids.nodes

    @property
    def symmetric(self) -> bool:
        """Whether the file says that each edge also stands for its reverse."""
        return self.layout.symmetric


def read_graph(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    text_ids: bool = False,
    share: tuple[int, int] = (0, 1),
    on_progress: Callable[[int, int], None] | None = None,
) -> GraphFile:
    """Read a Matrix Market file, a DIMACS file or an edge list, gzipped or not.

    `format` is one of `FORMATS`, and is otherwise told from the contents. For an edge list,
    `columns` gives the two columns of ids by name or by position from 1, `header` says whether the
    first row names the columns, and `text_ids` takes every id as it is written.

    `share=(rank, ranks)` parses and keeps a part of the first block, and one in every `ranks` of
    the others. The nodes are then numbered within the share; `read_share` joins the numberings
    and checks the total. `on_progress` is told the bytes read and the size.
    """
    file, (rank, ranks) = os.fspath(path), share
    if format not in (None, *FORMATS):
        fix = f"choose from {', '.join(FORMATS)}."
        raise InputError(f"there is no format {format!r}", code="E-USAGE", fix=fix)
    if not 0 <= rank < ranks:
        fix = "pass (rank, ranks) with 0 <= rank < ranks."
        raise InputError(f"there is no share {share}", code="E-USAGE", fix=fix)
    checksum = 0

    def own(blocks: Iterable[Block]) -> Iterator[Block]:
        nonlocal checksum
        for number, block in enumerate(blocks):
            checksum = zlib.crc32(block.data, checksum)
            if number == 0 and b'"' not in block.data:  # A quoted cell may span lines.
                yield block.part(rank, ranks)
            elif number % ranks == rank:
                yield block

    with closing(read_blocks(file, on_progress)) as blocks:
        head = _head(file, blocks)
        layout = _layout(head, Options(format, columns, header, text_ids))
        body = chain([head.from_line(layout.first_line)], blocks)
        ends = _collect(parse_blocks(own(body) if ranks > 1 else body, layout), layout)
    if ranks == 1:
        layout.check_edge_count(sum(map(len, ends)) // 2)
    ids, nodes = number_ids(ends, layout.declared.nodes if layout.declared else None)
    pa.default_memory_pool().release_unused()
    graph = GraphFile(nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :], ids, layout, checksum)
    if ranks == 1:
        warn_of_doubts(graph, len(graph.edge_a))
    return graph


def warn_of_doubts(graph: GraphFile, edges: int) -> None:
    """Warn of what may have been misread in a file of so many edges, given its first share."""
    layout = graph.layout
    if not layout.options.text_ids:
        _warn_of_lookalikes(graph)
    if layout.options.header is None and layout.format == "edges" and not layout.header:
        _warn_of_sizes(graph, edges)


def _warn_of_lookalikes(graph: GraphFile) -> None:
    if alike := graph.ids.lookalikes():
        warn(
            f"the ids {' and '.join(map(quoted, alike))} look alike, but are different nodes",
            code="W-GRAPH-ID",
            fix="spell them the same way if they are one node, or pass --text-ids if they are two.",
            place=Place(graph.layout.file),
        )


def _warn_of_sizes(graph: GraphFile, total: int) -> None:
    """Some lists open with `NODES EDGES`, which looks like any other edge."""
    if graph.ids.is_text or total < 2 or not len(graph.edge_a):
        return
    first_and_greatest = np.array([graph.edge_a[0], graph.edge_b[0], graph.nodes - 1])
    nodes, edges, greatest = graph.ids.ids_of(first_and_greatest).to_pylist()
    if edges == total - 1 and greatest == max(nodes, edges):
        warn(
            f"the first row is read as an edge, but may mean {nodes} nodes and {edges} edges",
            code="W-GRAPH-SIZES",
            fix="pass --header to skip it, or --no-header if it is an edge.",
            place=Place(graph.layout.file),
        )


def parse_blocks(blocks: Iterable[Block], layout: Layout) -> Iterator[EdgeBatch]:
    """Each block's edges in turn, parsed a few blocks ahead on threads."""
    pending: deque[Future[EdgeBatch]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for block in blocks:
            pending.append(pool.submit(parse_edges, block, layout))
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _head(file: str, blocks: Iterator[Block]) -> Block:
    """The first blocks as one, to tell the layout from."""
    data, lines = b"", 0
    for block in blocks:
        data, lines = data + block.data, lines + block.lines
        if len(data) >= _HEAD_BYTES:
            if not _SOME_ROW.search(data):
                cause = f"there are only comments and empty lines in the first {len(data):,} bytes"
                raise refusal(file, lines, cause, "shorten what is above the edges.", "E-LIMIT")
            break
    if not data.strip():
        raise refusal(file, 1, "the file is empty", "give a file with a header or an edge.")
    return Block(file, 1, lines, data)


def _layout(head: Block, options: Options) -> Layout:
    format = options.format or format_of(head)
    declaring = {"mtx": matrix_market_layout, "dimacs": dimacs_layout}.get(format)
    if declaring is None:
        return table_layout(head, options)
    if options != Options(options.format):
        cause = f"--columns, --header and --text-ids are for edge lists, and this is {format}"
        raise refusal(head.file, 0, cause, "leave them out.", "E-USAGE")
    return declaring(head)


def _collect(batches: Iterable[EdgeBatch], layout: Layout) -> list[pa.Array]:
    """Every batch's first column, then every batch's second."""
    kept, edges = [], 0
    for batch in batches:
        kept.append(batch)
        edges += len(batch.a)
        if edges > MOST_EDGES:
            cause = f"the file has more edges than the limit of {MOST_EDGES:,}"
            raise refusal(layout.file, 0, cause, "split the graph.", "E-LIMIT")
    return [batch.a for batch in kept] + [batch.b for batch in kept]
