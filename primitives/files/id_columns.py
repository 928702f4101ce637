"""A column of ids from NumPy, pandas, Arrow or Python, in one of the forms that `ids` numbers."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre.common.errors import InputError
from vyre.primitives.files.columns import Column

_NO_ARROW_TYPE = pa.ArrowException, OverflowError, TypeError, ValueError


def as_column(name: str, values: Any) -> Column | list[Hashable]:
    """An Arrow array of int64, of larger uint64 or of text; or else a list of Python's objects."""
    is_flat = len(getattr(values, "shape", (0,))) == 1
    if isinstance(values, str | bytes) or not hasattr(values, "__len__") or not is_flat:
        cause, fix = f"`{name}` is not a column of ids", "pass a list, or a column of a table."
        raise InputError(cause, code="E-ARGUMENT", fix=fix)
    with suppress(*_NO_ARROW_TYPE):
        if (column := _typed(values)) is not None:
            return column
    objects = getattr(values, "to_pylist", getattr(values, "tolist", lambda: list(values)))()
    for position, one in enumerate(objects):
        if not isinstance(one, Hashable) or _is_missing(one):
            raise _no_id(name, position, one)
    return objects


def _typed(values: Any) -> Column | None:
    """The values as an Arrow array, or None if they are of another type or an id is missing."""
    is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
    column = values if is_arrow else pa.array(values, from_pandas=True)
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    is_text = column.type in (pa.string(), pa.large_string(), pa.string_view())
    column = column.cast(pa.large_string()) if is_text else column
    if column.null_count or (is_text and pc.any(pc.equal(column, "")).as_py()):
        return None
    if is_text or (column.type == pa.uint64() and (pc.max(column).as_py() or 0) >> 63):
        return column
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column.cast(pa.int64()) if is_number or not len(column) else None


def _is_missing(one: Any) -> bool:
    """Whether a value is None, empty text, NaN, NaT or pandas' `NA`, whose `==` gives no bool."""
    is_itself = (same := one == one) is True or same is np.True_
    return not is_itself or one is None or (isinstance(one, str) and not one)


def _no_id(name: str, position: int, value: object) -> InputError:
    cause = f"`{name}[{position}]` is {value!r:.40}, which is no id"
    fix = "leave out the rows that lack an id, as pandas' `dropna` does."
    return InputError(cause, code="E-GRAPH-ID", fix=fix)
