"""A file as blocks of whole lines, and a block as rows of cells. Parquet is turned into CSV."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.csv import WriteOptions, write_csv

from vyre.common.errors import InputError, SourceLocation
from vyre.primitives.files.columns import Column, from_texts, is_text

BLOCK_BYTES = LONGEST_LINE = 1 << 20
BLANKS = " "  # the separator that stands for any run of spaces and tabs
SEPARATORS = ("\t", ";", ",", "|", BLANKS)  # from the least to the most likely to be part of an id
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
NULLS = ("NULL", "null", "(null)", "\\N", "NA", "<NA>", "N/A", "n/a", "NaN", "nan", "None")
AMBIGUOUS = "E-GRAPH-AMBIGUOUS"

_CODECS = {rb"\x1f\x8b": gzip, rb"BZh\d(1AY&SY|\x17rE8P)": bz2, rb"\xfd7zXZ": lzma}
_READ_ERRORS = OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException
_COMMENTS = rb"(\s|(#|%|//|Creator |Version ).*)*+"
_FOREIGN = {
    "GraphML": rb"(?s:<[?!].*?)?<graphml\b",
    "GEXF": rb"(?s:<[?!].*?)?<gexf\b",
    "GML": rb"graph\s*\[\s",
    "Pajek": rb"(?i:\*(vertices|network|arcs|edges))\s",
    "Graphviz DOT": rb"(strict\s+)?(di)?graph\b[^\n{]*+\s*\{(?!['}])",
    "XML or HTML": rb"(?i:<\?xml|<!doctype|<html)",
    "JSON": rb'(\[\s*)?\{\s*"|\[\s*\[\s*("|\d+\s*,)',
    "an archive or a workbook": rb"PK\x03\x04|\x28\xb5\x2f\xfd|PAR1\x15|(?s:.{257})ustar *\0",
}


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Block(NamedTuple):
    """`lines` whole lines of `file` from `first_line` on, each ended by a bare line feed."""

    file: str
    first_line: int
    lines: int
    data: bytes
    is_parquet: bool = False

    def text_lines(self, most: int = -1) -> Iterator[tuple[int, str]]:
        """Bytes that are not UTF-8 become surrogates: they matter only if an id holds them."""
        lines = self.data.decode(errors="surrogateescape").split("\n", most)[:-1]
        return enumerate(lines, self.first_line)

    def from_line(self, line: int) -> Block:
        """The block without the lines before `line`."""
        dropped = min(max(line - self.first_line, 0), self.lines)
        data = self.data.split(b"\n", dropped)[-1]
        return Block(self.file, self.first_line + dropped, self.lines - dropped, data)


def refusal(file: str, line: int, cause: str, fix: str, code: str = "E-GRAPH-FILE") -> InputError:
    return InputError(cause, code=code, fix=fix, place=SourceLocation(file, line))


def quoted(*texts: str) -> str:
    """Pieces of a file, short and printable enough for a message."""
    return ", ".join(repr(text[:40] + "…" * (len(text) > 40)) for text in texts[:30])


def read_blocks(file: str, on_progress: Callable[[int, int], None] | None) -> Generator[Block]:
    """The blocks of a file or pipe. `on_progress` is told the bytes read and the file's size."""
    try:
        with open(file, "rb") as raw:  # noqa: PTH123 (Path("") is a folder)
            line, is_parquet = 1, raw.peek().startswith(b"PAR1\x15")
            for data in _parquet_as_csv(raw) if is_parquet else _whole_lines(raw):
                _check_is_text(file, line, data)
                if on_progress and raw.seekable():
                    on_progress(raw.tell(), os.fstat(raw.fileno()).st_size)
                lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
                yield Block(file, line, lines, data, is_parquet)
                line += lines
    except _READ_ERRORS as error:
        if reason := getattr(error, "strerror", None):
            fix = "name a file that exists and is readable. Parquet cannot come through a pipe."
            raise refusal(file, 0, f"cannot read the file: {reason}", fix) from None
        cause = f"the file is damaged or cut short: {error}"
        raise refusal(file, 0, cause, "fetch or save it again.") from None


def _whole_lines(raw: io.BufferedReader) -> Iterator[bytes]:
    """Pieces that split no line and no quoted cell. A quote that stays open is a stray one."""
    opened = (codec.open(raw) for magic, codec in _CODECS.items() if re.match(magic, raw.peek()))
    with io.TextIOWrapper(next(opened, raw), "latin-1") as stream:  # changes only the line ends
        while text := stream.read(BLOCK_BYTES):
            quotes, rest = '"' in text and text.count('"'), io.StringIO()
            while rest.write(line := stream.readline(LONGEST_LINE)):
                if (quotes := quotes + line.count('"')) % 2 == 0 or rest.tell() > LONGEST_LINE // 4:
                    break
            data = (text + rest.getvalue()).encode("latin-1").removeprefix(BOM_UTF8)
            yield data if data.endswith(b"\n") else data + b"\n"


def _parquet_as_csv(raw: io.BufferedReader) -> Iterator[bytes]:
    """The names, then the rows. Columns of lists or records are left empty."""
    from pyarrow.parquet import ParquetFile

    def printable(column: Column) -> Column:
        with suppress(pa.ArrowException):
            column = pa.nulls(len(column)) if column.type.num_fields else column
            return column.cast(pa.string()) if is_text(column) else column
        return from_texts([str(value) for value in column.to_pylist()])

    table = ParquetFile(raw)
    batches = table.iter_batches() if table.metadata.num_rows else [table.read()]
    for number, batch in enumerate(batches):
        cells = pa.table(list(map(printable, batch.columns)), batch.column_names)
        write_csv(cells, sink := io.BytesIO(), WriteOptions(include_header=number == 0))
        yield sink.getvalue()


def _check_is_text(file: str, line: int, data: bytes) -> None:
    for name, signature in _FOREIGN.items() if line == 1 else ():
        if re.match(b"%s(%s)" % (_COMMENTS, signature), data[: 1 << 16]):
            fix = "export its edges as CSV, from Gephi or with NetworkX's `to_pandas_edgelist`."
            fix = "unpack it, or save the sheet as CSV." if "archive" in name else fix
            raise refusal(file, 0, f"the file is {name}, which vyre does not read", fix)
    if (at := data.find(0)) >= 0:
        cause, fix = "the file holds a zero byte, so it is not UTF-8 text", "save it as UTF-8 text."
        raise refusal(file, line + data.count(b"\n", 0, at), cause, fix)
    if len(data) - (at := data.rfind(b"\n", 0, -1) + 1) > LONGEST_LINE:
        cause = f"the line is longer than the limit of {LONGEST_LINE:,} bytes"
        raise refusal(file, line + data.count(b"\n", 0, at), cause, "break it up.", "E-LIMIT")


def is_comment(text: str) -> bool:
    return text.startswith(("#", "%", "// ")) and not text.startswith(SPREADSHEET_ERRORS)


def may_be_id(comment: str) -> bool:
    """Whether a comment starts as `#rust` and `##linux` do, with no blank after its marks."""
    return re.match(r"[#%]++\S", comment) is not None


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d++([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", cell) is not None


def read_rows(block: Block, separator: str, skip: Callable[[str], bool]) -> Iterator[Row]:
    """The rows that hold something and are not skipped, with their cells unquoted and trimmed."""
    start = 0  # the line on which the row being read began; 0 between rows
    padding = re.compile(f'"[ ]+(?=[{separator}]|$)' if separator != BLANKS else "(?!)")

    def lines() -> Iterator[str]:
        nonlocal start
        for line, text in block.text_lines():
            text = text.removeprefix("\ufeff")  # joined files have one mark each
            if start or not skip(text.lstrip()):
                start = start or line
                text = text.replace("\t", " ").strip(" ") if separator == BLANKS else text
                yield (padding.sub('"', text) if '" ' in text else text) + "\n"

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            if any(cells := [cell.strip() for cell in cells]):
                yield Row(start, cells)
            start = 0
    except csv.Error as error:
        cause = f"the row has a quote that is not closed properly, or too long a cell ({error})"
        fix = 'close each quote just before a separator, and write "" for a quote inside.'
        raise refusal(block.file, start, cause, fix) from None
