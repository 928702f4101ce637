"""Arrow columns to and from NumPy, without copies.

Arrow's own converters import pandas where it is installed, which takes longer than reading a
million edges.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Column: TypeAlias = Any  # an Arrow array of integers or of strings
THREADS: int = min(pa.cpu_count(), 8)  # Arrow and NumPy release the interpreter's lock


def from_numpy(values: NDArray[Any]) -> Column:
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(column: Column) -> NDArray[Any]:
    """A read-only view of a column of numbers that has no nulls."""
    return np.from_dlpack(column)


def from_texts(texts: Sequence[str]) -> Column:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def lists_of(offsets: NDArray[Any], items: Column) -> Column:
    return pa.LargeListArray.from_arrays(from_numpy(offsets.astype(np.int64)), items)


def is_text(column: Column) -> bool:
    return not pa.types.is_integer(column.type)


def first_bytes(column: Column) -> tuple[NDArray[np.uint8], NDArray[np.int32]] | None:
    """Each string's first byte and its length, or None if a string is empty."""
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    lengths = starts[1:] - starts[:-1]
    return (np.frombuffer(data, np.uint8).take(starts[:-1]), lengths) if lengths.all() else None
