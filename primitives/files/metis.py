"""METIS graphs: `NODES EDGES [FORMAT [WEIGHTS]]`, then a line of neighbours for each node.

FORMAT's digits say if a line opens with a size, then has WEIGHTS weights, and if edges have one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import compress

import numpy as np

from vyre.common.errors import InputError
from vyre.primitives.files.columns import from_numpy, from_texts, to_numpy
from vyre.primitives.files.edges import EdgeBatch, edge_batch, with_weights
from vyre.primitives.files.layout import OR_EDGES, Layout, declare
from vyre.primitives.files.text import Block, Row, is_comment, refusal

_SAMPLE_LINES = 1000


def metis_layout(head: Block) -> Layout:
    """The layout. Its `columns` are the index of a line's first neighbour, and the step."""
    line, cells = next((row for row in _lists(head, _SAMPLE_LINES) if row.cells), Row(1, []))
    if not (header := re.fullmatch(r"\d+ \d+(?: ([01]{1,3})(?: (\d{1,4}))?)?", " ".join(cells))):
        raise refusal(head.file, line, "there is no METIS header", f"add `NODES EDGES`, {OR_EDGES}")
    size, weights, edge_weight = map(int, (header[1] or "").zfill(3))
    columns = size + weights * (int(header[2] or 1) or 1), 1 + edge_weight
    sizes = declare(head.file, Row(line, cells[:2]), "NODES EDGES")
    weight = columns[0] + 1 if edge_weight else None
    return Layout(head.file, "metis", line + 1, sizes, True, columns=columns, weight=weight)


def is_metis(head: Block, is_named_so: bool) -> bool:
    """Whether two of three signs hold: the name, uneven lines, and nodes that list each other."""
    is_uneven = len({len(row.cells) for row in _lists(head, _SAMPLE_LINES) if row.cells}) > 1
    with suppress(InputError):
        layout = metis_layout(head)
        if is_named_so == is_uneven:
            return is_uneven
        lists = _lists(head.from_line(layout.first_line), _SAMPLE_LINES)
        arcs = set(zip(*_arcs(lists, 1, layout), strict=True))
        inner = {(a, b) for a, b in arcs if b <= len(lists) or head.lines <= _SAMPLE_LINES}
        return bool(inner or is_uneven) and inner == {(b, a) for a, b in inner if a != b}
    return False


def parse_lists(blocks: Iterable[Block], layout: Layout) -> Iterator[EdgeBatch]:
    """Yield each edge once. A sum of hashes, signed by direction, checks that both ends list it."""
    node, balance = 1, 0
    for lists in map(_lists, blocks):
        (a, b), node = _arcs(lists, node, layout), node + len(lists)
        keys = (np.minimum(a, b) << 32 | np.maximum(a, b)) * 0x2545F4914F6CDD1D
        balance += int(((keys ^ keys >> 29) ** 3 * np.sign(b - a)).sum())
        batch = EdgeBatch(*(from_numpy(end[a <= b].astype(np.uint32)) for end in (a, b)))
        if layout.weight is not None:
            places = [
                (row, c) for row in lists for c in range(layout.weight, len(row.cells) + 1, 2)
            ]
            kept = list(compress(places, a <= b))
            cells = from_texts([row.cell(c) for row, c in kept])
            batch = with_weights(batch, cells, [row.line for row, _ in kept], layout)
        yield batch
    if balance % 2**64:
        cause = "in this METIS graph, a node lists a neighbour that does not list it"
        raise refusal(layout.file, 0, cause, f"fetch it again if it was cut short, {OR_EDGES}")


def _lists(block: Block, most: int = -1) -> list[Row]:
    return [Row(n, text.split()) for n, text in block.text_lines(most) if not is_comment(text)]


def _arcs(lists: list[Row], node: int, layout: Layout) -> list[np.ndarray]:
    """The two ends of each arc in some adjacency lists, of which the first is that of `node`."""
    neighbours = [cells[layout.columns[0] :: layout.columns[1]] for _, cells in lists]
    owners = np.repeat(np.arange(len(lists)), np.fromiter(map(len, neighbours), int))
    ends = [from_numpy(owners + node), from_texts([cell for cells in neighbours for cell in cells])]
    lines = np.array([row.line for row in lists], int)[owners].tolist()
    batch = edge_batch(ends, lines, layout._replace(weight=None))
    return [to_numpy(end).astype(np.int64) for end in batch[:2]]
