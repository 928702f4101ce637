"""Lists of ids, such as the sources and sinks of a search. Each separator is tried in turn."""

from __future__ import annotations

import os
import re
from contextlib import closing

import numpy as np

from vyre.common.errors import InputError
from vyre.primitives.files import text
from vyre.primitives.files.ids import IdTable, Nodes
from vyre.primitives.files.names import INDEX, plain_name
from vyre.primitives.files.table import TITLE_ROWS, comment_above
from vyre.primitives.files.text import AMBIGUOUS, Block, Row, is_number, quoted, refusal

FORMULA = r"'*[=+\-@\t\r]"  # a spreadsheet formula, which CSV output escapes with `'`

_LONGEST_LIST = 64 << 20
_NAME = re.compile("((source|sink|target|start|seed|node|vertex|user|person|id|name)s?)+|vertices")
_UNCLEAR = "cannot tell which columns hold the ids"
_FIX = "write one of the graph's ids on each line, under the header `id` or under none."


def read_nodes(path: str | os.PathLike[str], ids: IdTable) -> Nodes:
    """The nodes whose ids a file lists, in its order and with its repeats."""
    whole, faults = Block(file := os.fspath(path), 1, 0, b""), []
    with closing(text.read_blocks(file, None)) as blocks:
        for block in blocks:
            data, lines = whole.data + block.data, whole.lines + block.lines
            whole = Block(file, 1, lines, data, block.is_parquet)
            if len(data) > _LONGEST_LIST:
                cause = f"the list is longer than the limit of {_LONGEST_LIST:,} bytes"
                raise refusal(file, whole.lines, cause, "split the list.", "E-LIMIT")
    for separator in (s for s in text.SEPARATORS if s == "\t" or s.encode() in whole.data):
        try:
            return _nodes(file, _rows(whole, separator, ids), ids)
        except InputError as error:
            code, line = error.diagnostics[0].code, getattr(error.diagnostics[0].place, "line", 0)
            faults.append(((code == AMBIGUOUS, line, code == "E-GRAPH-ID"), error))
    raise max(faults, key=lambda fault: fault[0])[1]  # from the separator that got furthest


def _nodes(file: str, rows: list[Row], ids: IdTable) -> Nodes:
    if not (cells := [(line, cell) for line, row in rows for cell in row if cell]):
        raise refusal(file, 1, "the file lists no ids", _FIX)
    nodes = ids.find([cell for _, cell in cells])
    escaped = [i for i, (_, c) in enumerate(cells) if c[0] == "'" and re.match(FORMULA, c)]
    bare = ids.find([cells[i][1][1:] for i in escaped])
    nodes[escaped] = np.where(bare >= 0, bare, nodes[escaped])
    if nodes.min() < 0:
        line, cell = cells[int(nodes.argmin())]
        raise refusal(file, line, f"the graph has no node {quoted(cell)}", _FIX, "E-GRAPH-ID")
    return nodes.astype(np.uint32)


def _rows(block: Block, separator: str, ids: IdTable) -> list[Row]:
    """The rows below any title and header. Without a header, every cell is an id."""

    def skip(line: str) -> bool:
        if text.is_comment(line) and ids.is_text and text.may_be_id(line):
            return bool(ids.find([line.split(separator)[0].strip()])[0] < 0)
        return text.is_comment(line) or not line.strip(",; \t") or line.lower().startswith("sep=")

    rows = list(text.read_rows(block, separator, skip))
    for i, (line, cells) in enumerate(rows[:TITLE_ROWS]):
        known, names = (ids.find(cells) >= 0).any(), [_NAME.fullmatch(plain_name(c)) for c in cells]
        has_index = len(cells) == 2 and not cells[0] and rows[-1].cells[0].isdecimal()  # pandas
        is_named = any(names) or (len(cells) == 1 and re.search(r"(?i)[\W_](id|node)s?$", cells[0]))
        if block.is_parquet or (has_index and not i) or (is_named and not known):
            return _column(block.file, rows[i], rows[i + 1 :], ids)
        if all(names) and not i and len(rows) > 1:
            cause = f"cannot tell whether {quoted(*cells)} is a header or an id"
            fix = "delete the line if it is a header, or else put the header `node_id` above it."
            raise refusal(block.file, line, cause, fix, AMBIGUOUS)
        if known or re.match(r"[-+]?\d", cells[0]):
            break
    if len(widths := {len(row.cells) for row in rows}) == 1 and widths != {1}:
        (line, cells), (comment, is_prose) = rows[0], comment_above(block, rows[0], separator)
        if comment and not is_prose:
            return _column(block.file, comment, rows, ids)
        counts = all(row.cells[0] == str(i) for i, row in enumerate(rows, int(cells[0] == "1")))
        is_table = len(rows) > 1 and (counts or (ids.find(cells) < 0).all())
        if is_table or (comment and _NAME.fullmatch(plain_name(comment.cells[0]))):
            raise refusal(block.file, line, f"{_UNCLEAR}: {quoted(*cells)}", _FIX, AMBIGUOUS)
    return rows


def _column(file: str, header: Row, rows: list[Row], ids: IdTable) -> list[Row]:
    """The only column with data, or the only one with a usual name and the graph's kind of ids."""
    rows, names = [r for r in rows if r.cells != header.cells], list(map(plain_name, header.cells))
    if wide := [r for r in rows if re.match(r"[^#%]", "".join(r.cells[len(names) :]))]:
        raise refusal(file, wide[0].line, "the row has more cells than the header", _FIX)
    data = [c for c, name in enumerate(names) if not re.fullmatch(INDEX, name)]
    usual = {c: [row.cell(c) for row in rows] for c in data if _NAME.fullmatch(names[c])}
    signs = {c: ids.find(x) >= 0 if ids.is_text else map(is_number, x) for c, x in usual.items()}
    found = [c for c in usual if any(signs[c])] or [*usual][:1]
    found = found or [c for c in data if any(row.cell(c) for row in rows)]
    if len(found) > 1:
        cause = f"{_UNCLEAR}: {quoted(*map(header.cell, found))}"
        raise refusal(file, header.line, cause, _FIX, AMBIGUOUS)
    return [Row(row.line, [row.cell(c) for c in found]) for row in rows]
