"""Lists of ids, such as the sources and sinks of a search.

The graph settles most doubts: the separator is the one under which most cells are its ids, and a
row that is in the graph is no header.
"""

from __future__ import annotations

import os
import re
from contextlib import closing

import numpy as np

from vyre.dialects.errors import InputError
from vyre.primitives.files.ids import IdTable, Nodes
from vyre.primitives.files.table import is_number, may_be_id, plain_name
from vyre.primitives.files.text import (
    SEPARATORS,
    Block,
    Row,
    is_comment,
    quoted,
    read_blocks,
    read_rows,
    refusal,
)

_LONGEST_LIST = 64 << 20
_TITLE_ROWS = 20
_ID_NAMES = (
    re.compile("(source|sink|target|start|node|vertex|user|person)?ids?"),
    re.compile("(source|sink|target|start|node|name|user)s?|vertex|vertices|person|people"),
)


def read_nodes(path: str | os.PathLike[str], ids: IdTable) -> Nodes:
    """The nodes whose ids a file lists, in its order and with its repeats.

    Under a header such as `id` or `node`, only that column counts. Otherwise every cell is an id.
    """
    block = _whole(os.fspath(path))
    used = [s for s in SEPARATORS if s == "\t" or s.encode() in block.data]
    faults = []
    for separator in used:
        try:
            return _nodes(block, separator, ids)
        except InputError as error:
            faults.append(error)
    # The reading that went furthest is the one that the user meant.
    raise max(faults, key=lambda error: getattr(error.diagnostics[0].place, "line", 0))


def _whole(file: str) -> Block:
    data, lines = bytearray(), 0
    with closing(read_blocks(file)) as blocks:
        for block in blocks:
            data += block.data
            lines += block.lines
            if len(data) > _LONGEST_LIST:
                cause = f"the list is longer than the limit of {_LONGEST_LIST:,} bytes"
                raise refusal(file, lines, cause, "split the list.", "E-LIMIT")
    return Block(file, 1, lines, bytes(data))


def _nodes(block: Block, separator: str, ids: IdTable) -> Nodes:
    def skip(text: str) -> bool:
        if is_comment(text) and ids.is_text and may_be_id(text):
            return bool(ids.find([text.split(separator)[0].strip()])[0] < 0)
        return is_comment(text) or not text.strip(",; \t") or text.lower().startswith("sep=")

    rows = _below_header(list(read_rows(block, separator, skip)), ids)
    cells = [(line, cell) for line, row in rows for cell in row if cell]
    if not cells:
        raise refusal(block.file, 1, "the file lists no ids", "write one id on each line.")
    nodes = ids.find([cell for _, cell in cells])
    if nodes.min() < 0:
        line, cell = cells[int(nodes.argmin())]
        cause = f"the graph has no node {quoted(cell)}"
        fix = "write one of the graph's ids on each line, under the header `id` or under none."
        raise refusal(block.file, line, cause, fix, "E-GRAPH-ID")
    return nodes.astype(np.uint32)


def _below_header(rows: list[Row], ids: IdTable) -> list[Row]:
    """The rows without a title and a header, cut down to the column that the header names."""
    for i, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
        words = re.split(r"[\s,;|]+", " ".join(cells).strip())
        if (ids.find([*cells, words[0]]) >= 0).any() or is_number(words[0]):
            return rows if ids.is_text else rows[i:]
        for pattern in _ID_NAMES:
            for column, cell in enumerate(cells):
                if pattern.fullmatch(plain_name(cell)):
                    return [Row(line, row[column : column + 1]) for line, row in rows[i + 1 :]]
    return rows
