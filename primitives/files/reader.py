"""Reading a graph file, whole or one rank's share of it."""

from __future__ import annotations

import os
import re
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.common.errors import InputError, SourceLocation, warn
from vyre.primitives.files import layout as layouts
from vyre.primitives.files.columns import THREADS, to_numpy
from vyre.primitives.files.edges import EdgeBatch, parse_edges
from vyre.primitives.files.ids import IdTable, Nodes, number_ids
from vyre.primitives.files.layout import MOST_EDGES, Layout, Options
from vyre.primitives.files.metis import is_metis, metis_layout, parse_lists
from vyre.primitives.files.table import SETTLE_HEADER, table_layout
from vyre.primitives.files.text import AMBIGUOUS, Block, is_number, quoted, read_blocks, refusal

FORMATS = ("mtx", "dimacs", "metis", "edges", "csv", "tsv")

_EXTENSIONS = {"mtx": "mtx", "mm": "mtx", "gr": "dimacs", "dimacs": "dimacs", "col": "dimacs"}
_SIZED = {
    "mtx": layouts.matrix_market_layout,
    "dimacs": layouts.dimacs_layout,
    "metis": metis_layout,
}


@dataclass(frozen=True, eq=False)
class GraphFile:
    """The edges of a file, between nodes numbered from 0, and those nodes' ids."""

    edge_a: Nodes
    edge_b: Nodes
    ids: IdTable
    symmetric: bool  # whether each edge also stands for its reverse
    edges: int  # as listed: unless `symmetric`, the arrays add each `Undirected` row's reverse
    layout: Layout
    checksum: int = 0  # for a share, a CRC of all the edges, to show that shares are of one file
    _weights: NDArray[np.float64] | InputError | None = None

    @property
    def nodes(self) -> int:
        return self.ids.nodes

    @property
    def weights(self) -> NDArray[np.float64] | None:
        """The weight of each edge, if the file has any. One that is no number is refused here."""
        if isinstance(self._weights, InputError):
            raise self._weights
        return self._weights


def read_graph(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    columns: Sequence[str | int] | None = None,
    header: bool | None = None,
    text_ids: bool = False,
    weights: bool | str | int = True,
    share: tuple[int, int] = (0, 1),
    on_progress: Callable[[int, int], None] | None = None,
) -> GraphFile:
    """Read a graph file. `format` is one of `FORMATS`, and is otherwise told from the contents.

    For an edge list, `columns` gives the two columns of ids by name or by position from 1, `header`
    says whether the first row names the columns, and `text_ids` takes every id as it is written.
    `weights` may name the column of the weights likewise; if it is false, none are read.

    `share=(rank, ranks)` keeps a part of the edges, and numbers the nodes within it; `read_share`
    joins the numberings and checks the whole. `on_progress` is told the bytes read and the size.
    """
    file, (rank, ranks), checksum = os.fspath(path), share, 0
    if format not in (None, *FORMATS):
        raise refusal(file, 0, f"there is no format {format!r}", f"use {FORMATS}.", "E-USAGE")
    if not 0 <= rank < ranks:
        raise refusal(file, 0, f"there is no share {share}", "keep 0 <= rank < ranks.", "E-USAGE")

    def summed(block: Block) -> Block:
        nonlocal checksum
        checksum = zlib.crc32(block.data, checksum) if ranks > 1 else 0
        return block

    def part(batch: EdgeBatch) -> EdgeBatch:
        start, stop = (-(-k * len(batch.a) // ranks) for k in (rank, rank + 1))
        columns = zip(batch._fields, batch[:-1], strict=False)
        return batch._replace(**{name: x[start:stop] for name, x in columns if x is not None})

    with closing(read_blocks(file, on_progress)) as blocks:
        head = next(blocks, Block(file, 1, 0, b""))
        layout = _layout(head, Options(format, columns, header, text_ids, weights))
        layout = layout._replace(weight=None) if weights is False else layout
        body = map(summed, chain([head.from_line(layout.first_line)], blocks))
        if layout.format == "metis":  # a line's node is known only by counting all before it
            batches: Iterable[EdgeBatch] = map(part, parse_lists(body, layout))
        else:  # every rank takes a part of the first block, and the others in turn
            parsed = _parse_ahead(chain(islice(body, 1), islice(body, rank, None, ranks)), layout)
            batches = chain(map(part, islice(parsed, 1)), parsed)
        graph = _numbered(batches, layout, ranks == 1)
    pa.default_memory_pool().release_unused()
    if ranks == 1:
        check_whole(graph, graph.edges)
    return replace(graph, checksum=checksum)


def check_whole(graph: GraphFile, edges: int) -> None:
    """Check what only the whole file shows, given a graph with all its ids, and its edge count."""
    layout, file = graph.layout, graph.layout.file
    if layout.declared and edges != layout.declared.edges:
        cause = f"the header declares {layout.declared.edges:,} edges, but the file has {edges:,}"
        fix = "fetch the file again if it was cut short, or correct the count."
        raise refusal(file, layout.declared.line, cause, fix)
    if layout.options.header is None and layout.possible_edge_count == edges - 1:
        cause = "cannot tell whether the first row is an edge or counts the nodes and the edges"
        fix = "pass --header to skip it, or --no-header if it is an edge."
        raise refusal(file, layout.first_line, cause, fix, AMBIGUOUS)
    words = [w for c, w in enumerate(layout.header) if c in layout.columns[:2] and not is_number(w)]
    if words and layout.options.header is None and (graph.ids.find(words) >= 0).any():
        cause = f"{quoted(*words)} look like a header, but recur as ids"
        raise refusal(file, layout.first_line - 1, cause, SETTLE_HEADER, AMBIGUOUS)
    if not layout.options.text_ids and (alike := graph.ids.lookalikes()):
        cause = f"the ids {' and '.join(map(quoted, alike))} look alike, but are different nodes"
        fix = "spell them the same way if they are one node, or pass --text-ids if they are two."
        warn(cause, code="W-GRAPH-ID", fix=fix, place=SourceLocation(file))


def _parse_ahead(blocks: Iterable[Block], layout: Layout) -> Iterator[EdgeBatch]:
    """Each block's edges in turn, parsed a few blocks ahead on threads."""
    pending: deque[Future[EdgeBatch]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for block in blocks:
            pending.append(pool.submit(parse_edges, block, layout))
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _layout(head: Block, options: Options) -> Layout:
    """The format is the one that the user gave, or that the contents show, or the extension's."""
    if not head.data.strip():
        raise refusal(head.file, 1, "the file is empty", "give a file with a header or an edge.")
    if len(head.data) > 1 << 19 and not re.search(rb"(?m)^[ \t]*+(?!// )[^#%\s]", head.data):
        cause = f"there are only comments and empty lines in the first {len(head.data):,} bytes"
        raise refusal(head.file, head.lines, cause, "shorten what is above the edges.", "E-LIMIT")
    if head.is_parquet:
        return table_layout(head, options._replace(format="csv", header=True))
    extension = re.sub(r"\.(gz|bz2|xz)$", "", head.file.lower()).rpartition(".")[2]
    format = options.format or layouts.announced_format(head) or _EXTENSIONS.get(extension)
    format = format or ("metis" if is_metis(head, extension in ("graph", "metis")) else "edges")
    if format in _SIZED and options != Options(options.format, weights=bool(options.weights)):
        cause = f"--columns, --header and --text-ids are for edge lists, and this is {format}"
        raise refusal(head.file, 0, cause, f"leave them out, {layouts.OR_EDGES}", "E-USAGE")
    return _SIZED[format](head) if format in _SIZED else table_layout(head, options)


def _numbered(batches: Iterable[EdgeBatch], layout: Layout, is_whole: bool) -> GraphFile:
    """The graph of these edges. A whole file whose rows are all `Undirected` is symmetric."""
    kept, edges = [], 0
    for batch in batches:
        kept.append(batch)
        if (edges := edges + len(batch.a)) > MOST_EDGES:
            cause = f"the file has more edges than the limit of {MOST_EDGES:,}"
            raise refusal(layout.file, 0, cause, "split the graph.", "E-LIMIT")
    types = [one.undirected for one in kept if one.undirected is not None]
    weights = _weights_of(kept) if layout.weight is not None else None
    ends, count = [one.a for one in kept] + [one.b for one in kept], len(kept)
    kept.clear()  # so that numbering can free each column
    sizes = layout.declared.nodes if layout.declared else (None, None)
    if layout.sides:
        (left, a), (right, b) = map(number_ids, (ends[:count], ends[count:]), sizes)
        ids, new = IdTable.union([left.prefixed(layout.sides[0]), right.prefixed(layout.sides[1])])
        a, b = new[0][a], new[1][b]
    else:
        ids, nodes = number_ids(ends, sizes[0])
        a, b = nodes[:edges], nodes[edges:]
    both = to_numpy(pc.indices_nonzero(pa.concat_arrays(types))) if types else a[:0]
    symmetric = layout.symmetric or (is_whole and 0 < len(both) == edges)
    if len(both) and not symmetric:
        a, b = np.concatenate([a, b[both]]), np.concatenate([b, a[both]])
        if isinstance(weights, np.ndarray):
            weights = np.concatenate([weights, weights[both]])
    return GraphFile(a, b, ids, symmetric, edges, layout, _weights=weights)


def _weights_of(batches: Sequence[EdgeBatch]) -> NDArray[np.float64] | InputError:
    faults = [batch.fault for batch in batches if batch.fault]
    return faults[0] if faults else np.concatenate([[], *(to_numpy(x.weights) for x in batches)])
