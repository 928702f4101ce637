"""The result files of `vyre-graph`: a table of ids and numbers as CSV, JSON or NumPy records."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vyre.common.errors import InputError, SourceLocation
from vyre.primitives.files.columns import Column, is_text
from vyre.primitives.files.node_list import FORMULA

ARROW = " -> "
_BATCH_ROWS = 1 << 16
_BATCH_BYTES = 1 << 24

Writer = Callable[[dict[str, Column], BinaryIO], None]


def _flat(columns: dict[str, Column]) -> dict[str, Column]:
    """Each path as text. An id that holds an arrow or a quote is quoted as in CSV."""

    def joined(paths: Column) -> Column:
        ids = paths.values.cast(pa.large_string())
        quoted = pc.replace_substring_regex(
            pc.replace_substring(ids, '"', '""'), "(?s)^.*$", r'"\0"'
        )
        ids = pc.if_else(pc.match_substring_regex(ids, '->|"'), quoted, ids)
        lists = pa.LargeListArray.from_arrays(paths.offsets, ids)
        return pc.binary_join(lists, pa.scalar(ARROW, pa.large_string()))

    return {k: joined(x) if pa.types.is_large_list(x.type) else x for k, x in columns.items()}


def _write_csv(columns: dict[str, Column], stream: BinaryIO) -> None:
    """An apostrophe goes before any id that a spreadsheet would run as a formula.

    One that has apostrophes there already gets another, so that a list of ids can drop one again.
    """
    guarded = {
        name: pc.replace_substring_regex(ids, f"^{FORMULA}", r"'\0") if is_text(ids) else ids
        for name, ids in _flat(columns).items()
    }
    stream.write(",".join(columns).encode() + b"\n")
    csv.write_csv(pa.table(guarded), stream, csv.WriteOptions(include_header=False))


def _write_json(columns: dict[str, Column], stream: BinaryIO) -> None:
    """An array with an object for each row."""
    stream.write(b"[")
    comma = b""
    for batch in pa.table(columns).to_batches(_BATCH_ROWS):
        stream.write(comma + json.dumps(batch.to_pylist(), ensure_ascii=False)[1:-1].encode())
        comma = b", "
    stream.write(b"]\n")


def _write_npy(columns: dict[str, Column], stream: BinaryIO) -> None:
    """A structured array with a field for each column, which loads without pickle."""
    columns = _flat(columns)
    record = np.dtype([(name, _field_type(column)) for name, column in columns.items()])
    table = pa.table(columns)
    header = {"descr": record.descr, "fortran_order": False, "shape": (len(table),)}
    np.lib.format.write_array_header_1_0(stream, header)
    for batch in table.to_batches(max(_BATCH_BYTES // record.itemsize, 1)):
        fields = [column.to_numpy(zero_copy_only=False) for column in batch.columns]
        stream.write(np.rec.fromarrays(fields, dtype=record).tobytes())


def _field_type(column: Column) -> Any:
    if is_text(column):
        return f"U{pc.max(pc.utf8_length(column)).as_py() or 1}"
    return column.type.to_pandas_dtype()


_WRITERS: dict[str, Writer] = {".csv": _write_csv, ".json": _write_json, ".npy": _write_npy}


def writer_for(path: str) -> Writer:
    """The writer that the file's extension asks for."""
    if writer := _WRITERS.get(Path(path).suffix.lower()):
        return writer
    raise InputError(
        "the output's extension names no format",
        code="E-OUTPUT",
        fix=f"end the name in one of {', '.join(_WRITERS)}.",
        place=SourceLocation(path),
    )
