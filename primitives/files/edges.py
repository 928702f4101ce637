"""A block of lines to two columns of ids.

Arrow's CSV parser takes a block in which every line is a regular row, which is nearly every block
of a large file. Any other block is read a row at a time, and that also finds the line at fault.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vyre.common.errors import InputError
from vyre.primitives.files import columns, text
from vyre.primitives.files.columns import Column, from_numpy, from_texts, is_text, to_numpy
from vyre.primitives.files.layout import Layout, is_dimacs_comment
from vyre.primitives.files.table import without_remarks
from vyre.primitives.files.text import BLANKS, Block, Row, is_comment, quoted, refusal

# The first bytes of a comment, of a padded quotation and of a joined file's byte-order mark.
_SUSPECT_STARTS = np.frombuffer(b'#%/"\xef', np.uint8)
_FLOAT = re.compile(r"\+?[0-9]{1,19}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?")
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_DECIMAL_COMMA = r"^(?:([-+]?\d+),(\d{1,2}|\d{4,}|\d+[eE].*)|([-+]?0),(\d+))$"
_UNDIRECTED = r"(?i)^\s*undirected\s*$"
_MISSING = from_texts(["", *text.NULLS, *text.SPREADSHEET_ERRORS])


class EdgeBatch(NamedTuple):
    """The two ends of some edges. A column holds integers only if they print as they were read."""

    a: Column
    b: Column
    undirected: Column | None = None  # where rows have a `Type`, whether each says `Undirected`
    weights: Column | None = None
    fault: InputError | None = None  # about the first weight that is no number


def parse_edges(block: Block, layout: Layout) -> EdgeBatch:
    batch = _parse_regular(block.data, block.lines, layout)
    if batch is None and layout.separator == BLANKS:
        batch = _parse_regular(_single_spaced(block.data), block.lines, layout)
    if batch is None:
        every = text.read_rows(block, layout.separator, lambda line: _is_skipped(layout, line))
        rows = [_checked(row, layout) for row in every if tuple(row.cells) != layout.header]
        lines, *cells = ([row[i] for row in rows] for i in range(1 + len(layout.wanted)))
        batch = edge_batch(list(map(from_texts, cells)), lines, layout)
    return batch


def edge_batch(cells: list[Column], lines: Sequence[int], layout: Layout) -> EdgeBatch:
    """The edges in the cells of `layout.wanted`, which stand on `lines`."""
    batch = EdgeBatch(_ids(cells[0], 0, lines, layout), _ids(cells[1], 1, lines, layout))
    if len(layout.columns) > 2:
        batch = batch._replace(undirected=pc.match_substring_regex(cells[2], _UNDIRECTED))
    return batch if layout.weight is None else with_weights(batch, cells[-1], lines, layout)


def with_weights(
    batch: EdgeBatch, cells: Column, lines: Sequence[int], layout: Layout
) -> EdgeBatch:
    """The batch with its weights, or with a `fault` that is raised only if weights are used."""
    numbers = pc.utf8_trim_whitespace(cells)
    if layout.separator != ",":  # A comma is a decimal point, unless it could group thousands.
        numbers = pc.replace_substring_regex(numbers, _DECIMAL_COMMA, r"\1\3.\2\4")
    faults = pc.indices_nonzero(pc.invert(pc.match_substring_regex(numbers, _NUMBER)))
    if not len(faults):
        return batch._replace(weights=numbers.cast(pa.float64()))
    cause = f"the weight {quoted(cells[first := faults[0].as_py()].as_py())} is not a plain number"
    fix = "write it as in `1234.5`, or read the file with `weights=False`."
    return batch._replace(fault=refusal(layout.file, lines[first], cause, fix, "E-GRAPH-WEIGHT"))


def _parse_regular(data: bytes, lines: int, layout: Layout) -> EdgeBatch | None:
    """The edges, or None if a line is anything but a regular row with valid ids."""
    data = data.replace(b"\t", b" ") if layout.separator == BLANKS and b"\t" in data else data
    if b'"' in data and not _quotes_enclose_cells(data, layout.separator):
        return None
    names = [str(column) for column in range(layout.width)]
    if max(layout.wanted) >= layout.width:
        return None
    wanted = dict.fromkeys(names[: max(layout.wanted) + 1], pa.string())
    with suppress(pa.ArrowInvalid, InputError):
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
        if not len(table) or (len(table) != lines and b'"' in data):  # an id may span lines
            return None
        cells = [column.chunk(0) for column in table.combine_chunks().columns]
        if _are_plain(cells, layout):
            batch = edge_batch([cells[c] for c in layout.wanted], range(lines), layout)
            return None if batch.fault else batch
    return None


def _are_plain(cells: list[Column], layout: Layout) -> bool:
    """Whether no row is a comment, a repeated header, or shifted by blanks.

    Columns of numeric ids need no test, since such a row fails to parse as a number.
    """
    ends = set(layout.columns[:2])
    suspects = set(range(len(cells))) if layout.separator == BLANKS else {0, *ends}
    for column in suspects - ends if layout.numeric else suspects:
        starts = columns.first_bytes(cells[column])
        if starts is None or np.isin(starts[0], _SUSPECT_STARTS).any():
            return False
    if layout.tag and pc.unique(cells[0]).to_pylist() != [layout.tag]:
        return False
    names, ids = from_texts(layout.header[min(ends) :][:1]), cells[min(ends)]
    return layout.numeric or not pc.is_in(pc.utf8_trim_whitespace(ids), names).true_count


def _quotes_enclose_cells(data: bytes, separator: str) -> bool:
    """Whether each pair of quotes encloses a cell. Arrow silently accepts a stray quote."""
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]]).tobytes()
    return len(quotes) % 2 == 0 and not outside.translate(None, f'{separator}\n"'.encode())


def _single_spaced(data: bytes) -> bytes:
    """The lines with one space between cells and none around them. Quoted blanks are kept."""
    if b'"' in data:
        return data
    codes = np.frombuffer(data.replace(b"\t", b" "), np.uint8)
    blank = codes == ord(" ")
    codes = codes[~(blank & np.roll(blank | (codes == ord("\n")), 1))]
    return bytes(codes[~((codes == ord(" ")) & np.roll(codes == ord("\n"), -1))].data)


def _is_skipped(layout: Layout, line: str) -> bool:
    """Whether a line is a comment. Among words, `#rust,#go` is left for `_checked` to judge."""
    if layout.format == "dimacs":
        return is_dimacs_comment(line)
    if layout.numeric or not (is_comment(line) and text.may_be_id(line)):
        return is_comment(line)
    return len(line.split(None if layout.separator == BLANKS else layout.separator)) != layout.width


def _checked(row: Row, layout: Layout) -> tuple[Any, ...]:
    """The row's line and its cells of `layout.wanted`. It may end in an extra weight or remark."""
    if layout.separator == "\t" and layout.numeric and len(row.cells) != layout.width:
        words = " ".join(row.cells).split()  # among numbers, any blanks may stand for one tab
        row = Row(row.line, words) if len(words) == layout.width else row
    cells, (a, b) = row.cells, layout.columns[:2]
    filled = len(without_remarks(row).cells) if len(cells) > layout.width else 0
    weighted = layout.width == max(a, b) + 1 == filled - 1 and text.is_number(cells[filled - 1])
    code, fix = "E-GRAPH-FILE", "correct or delete the row. A comment starts with `# `."
    if layout.tag and cells[0].lower() != layout.tag:
        cause = f"expected `{layout.tag} FROM TO`"
    elif not (row.cell(a) and row.cell(b)):
        cause = f"expected ids in columns {a + 1} and {b + 1}"
    elif is_comment(cells[0]) and not (layout.numeric or layout.options.text_ids):
        code, cause = text.AMBIGUOUS, "cannot tell a comment from an edge"
        fix = "pass --text-ids if it is an edge, or put `# ` before it."
    elif filled > layout.width and not weighted and not layout.options.columns:
        cause = f"expected {layout.width} cells, not {filled}"
        fix = "write one edge a row and quote ids that hold the separator, or put `# ` before it."
    elif not (ends := cells[a] + cells[b]).isprintable() and re.search("[\n\udc80-\udcff]", ends):
        code, cause = "E-GRAPH-ID", "an id is not UTF-8 text, or runs over several lines"
        fix = "save the file as UTF-8, and close each quote on its line."
    else:
        return row.line, *map(row.cell, layout.wanted)
    shown = quoted(layout.separator.join(cells))
    raise refusal(layout.file, row.line, f"{cause}: {shown}", fix, code)


def _ids(cells: Column, end: int, lines: Sequence[int], layout: Layout) -> Column:
    """The ids in the cells of one end of the edges."""

    def check(faults: np.ndarray, cause: str, fix: str) -> None:
        if len(faults):
            cause = f"the id {quoted(str(cells[faults[0]].as_py()))} {cause}"
            raise refusal(layout.file, lines[faults[0]], cause, fix, "E-GRAPH-ID")

    if is_text(ids := _as_integers(cells)):
        ids = pc.utf8_trim_whitespace(ids)
        if not layout.declared:
            fix = "correct or delete the row, or pass --text-ids if that is a node's name."
            missing = _MISSING[:1] if layout.options.text_ids else _MISSING
            check(to_numpy(pc.indices_nonzero(pc.is_in(ids, missing))), "may mean no value", fix)
        if layout.numeric and not pc.all(pc.ascii_is_decimal(ids)).as_py():
            ids = pc.replace_substring_regex(ids, r"^(\d+)\.0$", r"\1")
        if layout.numeric and not pc.all(pc.ascii_is_decimal(ids)).as_py():
            ids = from_texts(numbers := list(map(_whole_number, ids.to_pylist())))
            if not layout.declared:
                fix = "correct it, or pass --text-ids to take every id as it is written."
                faults = np.flatnonzero([not number for number in numbers])
                check(faults, "is not a whole number from 0 up, in a file of numbers", fix)
        if layout.declared:  # leading zeros mean nothing here, and what is no node becomes 0
            ids = pc.replace_substring_regex(ids, r"^(?:0*(\d{1,10})|.*)$", r"0\1").cast("int64")
        ids = _as_integers(ids)
    if sizes := layout.declared:
        faults = np.flatnonzero((to_numpy(ids) < 1) | (to_numpy(ids) > sizes.nodes[end]))
        fix = f"number the nodes from 1, or correct the header on line {sizes.line}."
        check(faults, f"is not one of the nodes 1 to {sizes.nodes[end]:,}", fix)
    return ids


def _as_integers(cells: Column) -> Column:
    """The cells as integers if that loses nothing (no sign, no leading zero), else as they are."""
    if len(cells) == 0:
        return from_numpy(np.empty(0, np.uint32))
    if not is_text(cells) or (starts := columns.first_bytes(cells)) is None:
        return cells
    first, lengths = starts
    if first.min() < ord("0") or first.max() > ord("9") or (lengths[first == ord("0")] > 1).any():
        return cells
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.uint32() if lengths.max() < 10 else pa.int64())
    return cells


def _whole_number(cell: str) -> str:
    """The digits of a whole number such as `7.0` or `7.00e+00`, or else the empty string.

    `1.2E+15` does not count, as it has lost digits; nor does `7.000`, which may be 7000.
    """
    if cell.isdecimal() or not _FLOAT.fullmatch(cell) or cell.endswith(".000"):
        return cell if cell.isascii() and cell.isdecimal() else ""
    _, digits, exponent = (number := Decimal(cell)).as_tuple()
    complete = len(digits) == 1 or int(exponent) <= 0
    return str(int(number)) if complete and number == int(number) else ""
