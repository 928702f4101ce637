"""A block of lines to two columns of ids.

Arrow's CSV parser takes a block in which every line is a regular row, which is nearly every block
of a large file. Any other block is read a row at a time, and that also finds the line at fault.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vyre.primitives.files.columns import (
    Column,
    first_bytes,
    from_numpy,
    from_texts,
    is_text,
    to_numpy,
)
from vyre.primitives.files.layout import Layout, is_dimacs_comment
from vyre.primitives.files.table import is_number, may_be_id, without_remarks
from vyre.primitives.files.text import (
    BLANKS,
    SPREADSHEET_ERRORS,
    Block,
    Row,
    is_comment,
    quoted,
    read_rows,
    refusal,
)

# A cell that starts so may be a comment, a padded quotation or a joined file's byte-order mark.
_SUSPECT_STARTS = np.frombuffer(b'#%/"\xef', np.uint8)
_FLOAT = re.compile(r"\+?[0-9]{1,19}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?")
_UNDECODED = re.compile("[\udc80-\udcff]")


class EdgeBatch(NamedTuple):
    """The two ends of some edges. A column holds integers only if they print as they were read."""

    a: Column
    b: Column


def parse_edges(block: Block, layout: Layout) -> EdgeBatch:
    batch = _parse_regular(block.data, block.lines, layout)
    if batch is None and layout.separator == BLANKS:
        batch = _parse_regular(_single_spaced(block.data), block.lines, layout)
    if batch is None:
        rows = read_rows(block, layout.separator, partial(_is_skipped, layout))
        edges = [_ends(row, layout) for row in rows if tuple(row.cells) != layout.header]
        texts = [from_texts([edge[end] for edge in edges]) for end in (0, 1)]
        batch = EdgeBatch(*map(_as_integers, texts))
    return batch


def _parse_regular(data: bytes, lines: int, layout: Layout) -> EdgeBatch | None:
    """The edges, or None if a line is anything but a regular row with valid ids."""
    if layout.separator == BLANKS and b"\t" in data:
        data = data.replace(b"\t", b" ")
    if b'"' in data and not _quotes_enclose_cells(data, layout.separator):
        return None
    names = [str(column) for column in range(layout.width)]
    wanted = names[: max(layout.columns) + 1]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows == 0:
        return EdgeBatch(*[_as_integers(from_texts([]))] * 2)
    if table.num_rows != lines and b'"' in data:  # an id may run over several lines
        return None
    cells = [column.chunk(0) for column in table.combine_chunks().columns]
    # A comment shows in the first column, and a run of blanks shifts all that follow it.
    others = cells if layout.separator == BLANKS else cells[:1]
    if not all(_is_plain(c) for i, c in enumerate(others) if i not in layout.columns):
        return None
    if layout.tag and pc.unique(cells[0]).to_pylist() != [layout.tag]:
        return None
    a, b = (_regular_ids(cells[column], column, layout) for column in layout.columns)
    return None if a is None or b is None else EdgeBatch(a, b)


def _quotes_enclose_cells(data: bytes, separator: str) -> bool:
    """Arrow would make the best of a stray or unclosed quote, and say nothing."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    outside = np.concatenate([text[quotes[::2] - 1], text[quotes[1::2] + 1]]).tobytes()
    return len(quotes) % 2 == 0 and not outside.translate(None, f'{separator}\n"'.encode())


def _is_plain(cells: Column) -> bool:
    starts = first_bytes(cells)
    return starts is not None and not np.isin(starts[0], _SUSPECT_STARTS).any()


def _regular_ids(cells: Column, column: int, layout: Layout) -> Column | None:
    ids = _as_integers(cells)
    if is_text(ids):
        cells = pc.utf8_trim_whitespace(cells)
        ids = _as_integers(cells)
    if is_text(ids) and layout.numeric and pc.all(pc.ends_with(ids, ".0")).as_py():
        ids = _as_integers(pc.utf8_slice_codeunits(ids, 0, -2))
        if is_text(ids):
            return None
    if layout.declared:
        if is_text(ids):
            return None
        numbers = to_numpy(ids)
        return ids if numbers.min() >= 1 and numbers.max() <= layout.declared.nodes else None
    if not is_text(ids):
        return ids
    if not _is_plain(ids) or (layout.numeric and not pc.all(pc.ascii_is_decimal(ids)).as_py()):
        return None
    name = [cell for cell in layout.header[column : column + 1] if not _UNDECODED.search(cell)]
    repeats_header = pc.any(pc.is_in(ids, from_texts(name))).as_py()
    return None if repeats_header else ids


def _as_integers(cells: Column) -> Column:
    """The cells as integers if that loses nothing (no sign, no leading zero), else as they are."""
    if len(cells) == 0:
        return from_numpy(np.empty(0, np.uint32))
    if (starts := first_bytes(cells)) is None:
        return cells
    first, lengths = starts
    if first.min() < ord("0") or first.max() > ord("9") or (lengths[first == ord("0")] > 1).any():
        return cells
    try:
        return cells.cast(pa.uint32() if lengths.max() < 10 else pa.int64())
    except pa.ArrowInvalid:
        return cells


def _single_spaced(data: bytes) -> bytes:
    """The lines with one space between cells and none around them. Quoted blanks are kept."""
    if b'"' in data:
        return data
    text = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    blank = text == ord(" ")
    text = text[~(blank & np.roll(blank | (text == ord("\n")), 1))]
    return bytes(text[~((text == ord(" ")) & np.roll(text == ord("\n"), -1))].data)


def _is_skipped(layout: Layout, text: str) -> bool:
    """Whether a line is a comment. Among words, `#rust,#go` is left for `_ends` to judge."""
    if layout.format == "dimacs":
        return is_dimacs_comment(text)
    if not is_comment(text):
        return False
    if layout.numeric or not may_be_id(text):
        return True
    return len(text.split(None if layout.separator == BLANKS else layout.separator)) != layout.width


def _ends(row: Row, layout: Layout) -> tuple[str, str]:
    line, cells = row
    if layout.separator == "\t" and layout.numeric and len(cells) != layout.width:
        cells = _respaced(cells, layout)
    if layout.tag and cells[0].lower() != layout.tag:
        cause = f"expected an edge, found a line that starts with {quoted(cells[0])}"
        raise refusal(layout.file, line, cause, f"write each edge as `{layout.tag} FROM TO`.")
    a, b = layout.columns
    if max(a, b) >= len(cells) or not cells[a] or not cells[b]:
        cause = f"expected ids in columns {a + 1} and {b + 1}, found {_shown(cells, layout)}"
        raise refusal(layout.file, line, cause, "give the edge both ends, or delete the line.")
    if is_comment(cells[0]) and not (layout.numeric or layout.options.text_ids):
        cause = f"cannot tell whether {_shown(cells, layout)} is a comment or an edge"
        fix = f"pass --text-ids if it is an edge, or put a space after the `{cells[0][0]}`."
        raise refusal(layout.file, line, cause, fix, "E-GRAPH-AMBIGUOUS")
    if len(cells) > layout.width and not layout.options.columns:
        _check_surplus(Row(line, cells), layout)
    return _checked_id(cells[a], line, layout), _checked_id(cells[b], line, layout)


def _respaced(cells: list[str], layout: Layout) -> list[str]:
    """Among numbers, spaces or several tabs may stand for one tab."""
    words = " ".join(cells).split()
    return words if len(words) == layout.width else cells


def _shown(cells: Sequence[str], layout: Layout) -> str:
    return quoted(layout.separator.join(cells))


def _check_surplus(row: Row, layout: Layout) -> None:
    """A longer row may add a weight or a remark. Anything else may have shifted the ids."""
    cells = without_remarks(row.cells)
    weighted = layout.width == max(layout.columns) + 1 == len(cells) - 1 and is_number(cells[-1])
    if len(cells) > layout.width and not weighted:
        raise refusal(
            layout.file,
            row.line,
            f"expected {layout.width} cells, found {len(cells)} in {_shown(cells, layout)}",
            "write one edge a line and quote ids that hold the separator, or pass --columns.",
        )


def _checked_id(cell: str, line: int, layout: Layout) -> str:
    if not layout.numeric:
        return _checked_word(cell, line, layout)
    number = cell if cell.isascii() and cell.isdecimal() else _whole_number(cell)
    if layout.declared:
        digits = (number or "").lstrip("0")
        if 0 < len(digits) <= 10 and int(digits) <= layout.declared.nodes:
            return digits
        cause = f"the id {quoted(cell)} is not one of the nodes 1 to {layout.declared.nodes:,}"
        fix = f"number the nodes from 1, or correct the header on line {layout.declared.line}."
        raise refusal(layout.file, line, cause, fix, "E-GRAPH-ID")
    if number is None:
        cause = f"the id {quoted(cell)} is not a whole number from 0 up, in a file of numbers"
        fix = "correct it, or pass --text-ids to take every id as it is written."
        raise refusal(layout.file, line, cause, fix, "E-GRAPH-ID")
    return number


def _whole_number(cell: str) -> str | None:
    """The digits of `7.0` or `7.00e+00`. `1.2E+15` has lost some, and `7.000` may be thousands."""
    if not _FLOAT.fullmatch(cell) or cell.endswith(".000"):
        return None
    number = Decimal(cell)
    _, digits, exponent = number.as_tuple()
    complete = len(digits) == 1 or int(exponent) <= 0
    return str(int(number)) if complete and number == int(number) else None


def _checked_word(cell: str, line: int, layout: Layout) -> str:
    if _UNDECODED.search(cell):
        cause, fix = "is not UTF-8 text", "save the file as UTF-8."
    elif cell in SPREADSHEET_ERRORS and not layout.options.text_ids:
        cause, fix = "is a spreadsheet's error", "correct the formula, or pass --text-ids."
    elif "\n" in cell:
        cause, fix = "runs over several lines", "close its quote, or remove the line break."
    else:
        return cell
    raise refusal(layout.file, line, f"the id {quoted(cell)} {cause}", fix, "E-GRAPH-ID")
