"""A file as blocks of whole lines, and a block as rows of cells."""

from __future__ import annotations

import codecs
import csv
import gzip
import os
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vyre.dialects.errors import InputError, Place

BLOCK_BYTES = 1 << 20
LONGEST_LINE = 1 << 20
BLANKS = " "
"""The separator that stands for any run of spaces and tabs."""
SEPARATORS = ("\t", ";", ",", "|", BLANKS)
"""From the least to the most likely to be part of an id."""
SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")

_GZIP_MAGIC = b"\x1f\x8b"
_LONGEST_QUOTATION = 40


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Block:
    """`lines` whole lines of `file` from `first_line` on, each ended by a bare line feed."""

    file: str
    first_line: int
    lines: int
    data: bytes

    def text_lines(self) -> list[str]:
        """Bytes that are not UTF-8 become surrogates: they matter only if an id holds them."""
        return self.data.decode("utf-8-sig", "surrogateescape").split("\n")[:-1]

    def from_line(self, line: int) -> Block:
        """The block without the lines before `line`."""
        dropped = min(max(line - self.first_line, 0), self.lines)
        data = self.data.split(b"\n", dropped)[-1]
        return Block(self.file, self.first_line + dropped, self.lines - dropped, data)

    def part(self, index: int, parts: int) -> Block:
        """One of so many runs of lines. Any but the first may be empty."""
        start, stop = (-(-k * self.lines // parts) for k in (index, index + 1))
        ends = np.flatnonzero(np.frombuffer(b"\n" + self.data, np.uint8) == ord("\n"))
        data = self.data[ends[start] : ends[stop]]
        return Block(self.file, self.first_line + start, stop - start, data)


def refusal(file: str, line: int, cause: str, fix: str, code: str = "E-GRAPH-FILE") -> InputError:
    return InputError(cause, code=code, fix=fix, place=Place(file, line))


def quoted(text: str) -> str:
    """A piece of a file, short and printable enough for a message."""
    return repr(text if len(text) <= _LONGEST_QUOTATION else text[:_LONGEST_QUOTATION] + "…")


def read_blocks(
    file: str, on_progress: Callable[[int, int], None] | None = None
) -> Generator[Block]:
    """The blocks of a file or pipe. `on_progress` is told the bytes read and the file's size."""
    line, pending = 1, b""
    for chunk in _chunks(file, on_progress):
        pending += chunk
        end = _end_of_rows(pending) if chunk else len(pending)
        if len(pending) - end > LONGEST_LINE:
            cause = f"the line is longer than the limit of {LONGEST_LINE:,} bytes"
            line += _count(_with_line_feeds(pending[:end]), "\n")
            raise refusal(file, line, cause, "put each edge on a line of its own.", "E-LIMIT")
        data, pending = _with_line_feeds(pending[:end]), pending[end:]
        if (nul := data.find(0)) >= 0:
            raise refusal(
                file,
                line + data.count(b"\n", 0, nul),
                "the file holds a zero byte, so it is not UTF-8 text",
                "save it as text or CSV in UTF-8; the only compression that is read is gzip.",
            )
        if data:
            block = Block(file, line, _count(data, "\n"), data.removeprefix(codecs.BOM_UTF8))
            line += block.lines
            yield block


def _chunks(file: str, on_progress: Callable[[int, int], None] | None) -> Iterator[bytes]:
    """The uncompressed bytes in pieces, of which the last is empty."""
    try:
        with ExitStack() as stack:
            raw = stack.enter_context(open(file, "rb"))  # noqa: PTH123 (Path("") is a folder)
            size = os.fstat(raw.fileno()).st_size
            read: Callable[[int], bytes] = raw.read
            if raw.peek(2).startswith(_GZIP_MAGIC):
                read = stack.enter_context(gzip.GzipFile(fileobj=raw)).read
            while chunk := read(BLOCK_BYTES):
                if on_progress and raw.seekable():
                    on_progress(raw.tell(), size)
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        cause = f"the gzip data is damaged or cut short: {error}"
        raise refusal(file, 0, cause, "fetch or compress the file again.") from None
    except OSError as error:
        cause = f"cannot read the file: {error.strerror or error}"
        raise refusal(file, 0, cause, "name a file that exists and is readable.") from None
    yield b""


def _end_of_rows(data: bytes) -> int:
    """Where to cut so as to split no line, no CRLF and no quoted cell of several lines."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
    if b'"' not in data:
        return end
    cut, quotes = end, _count(data[:end], '"')
    while quotes % 2 and len(data) - cut <= LONGEST_LINE:
        start = data.rfind(b"\n", 0, data.rfind(b'"', 0, cut)) + 1
        cut, quotes = start, quotes - data.count(b'"', start, cut)
    # A quote that stays open for so long is a stray one, as in 5" or in a comment.
    return cut if len(data) - cut <= LONGEST_LINE // 2 else end


def _with_line_feeds(data: bytes) -> bytes:
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") or not data else data + b"\n"


def _count(data: bytes, character: str) -> int:
    """`bytes.count`, several times faster and without the interpreter's lock."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def is_comment(text: str) -> bool:
    return text.startswith(("#", "%", "// ")) and not text.startswith(SPREADSHEET_ERRORS)


def read_rows(
    block: Block, separator: str, skip: Callable[[str], bool] = is_comment
) -> Iterator[Row]:
    """The rows that hold something and are no comments, with their cells unquoted and trimmed."""
    start = 0  # the line on which the row being read began; 0 between rows
    padding = re.compile(f'"[ ]+(?=[{separator}]|$)' if separator != BLANKS else "(?!)")

    def lines() -> Iterator[str]:
        nonlocal start
        for line, text in enumerate(block.text_lines(), block.first_line):
            text = text.removeprefix("\ufeff")  # joined files have one mark each
            if not start and skip(text.lstrip()):
                continue
            start = start or line
            if separator == BLANKS:
                text = text.replace("\t", " ").strip(" ")
            yield (padding.sub('"', text) if '" ' in text else text) + "\n"

    try:
        for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True):
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield Row(start, cells)
            start = 0
    except csv.Error as error:
        cause = f"the row has a quote that is not closed properly, or too long a cell ({error})"
        fix = 'close each quote just before a separator, and write "" for a quote inside.'
        raise refusal(block.file, start, cause, fix) from None
