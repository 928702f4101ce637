"""Ids, as a file or a column has them, to node numbers and back.

Nodes are numbered in the order of their ids: by value if all are plain integers, else by their
UTF-8 bytes. The numbering thus depends only on the set of ids, and not on who read which edge.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.common.errors import InputError
from vyre.primitives.files.columns import THREADS, Column, from_numpy, from_texts, is_text, to_numpy
from vyre.primitives.files.id_columns import as_column

Nodes = NDArray[np.uint32]


@dataclass(frozen=True)
class IdTable:
    """The id of each node."""

    nodes: int
    column: Column | None = None  # the ids in ascending order; None where they are 1 to `nodes`

    @property
    def is_text(self) -> bool:
        return self.column is not None and is_text(self.column)

    def ids_of(self, nodes: NDArray[Any]) -> Column:
        """The ids of these nodes, as an Arrow array of int64 or of strings."""
        if self.column is None:
            return from_numpy(nodes.astype(np.int64) + 1)
        return self.column.take(from_numpy(nodes))

    def __len__(self) -> int:
        return self.nodes

    def __getitem__(self, nodes: Any) -> Any:
        """The id of a node, or a NumPy array of the ids of several nodes, a slice or a mask."""
        if isinstance(nodes, slice):
            nodes = np.arange(*nodes.indices(self.nodes))
        nodes = np.asarray(nodes.get() if type(nodes).__module__ == "cupy" else nodes)
        if nodes.dtype == np.bool_ and nodes.shape == (self.nodes,):
            nodes = np.flatnonzero(nodes)
        if nodes.size and nodes.dtype.kind not in "iu":
            raise IndexError(f"nodes are integers or a bool for each node, not {nodes.dtype}")
        if len(outside := np.flatnonzero((nodes < 0) | (nodes >= self.nodes))):
            raise IndexError(f"there is no node {nodes.flat[outside[0]]} among {self.nodes:,}")
        ids = np.asarray(self.ids_of(nodes.ravel() if nodes.size else np.empty(0, np.int64)))
        return ids.reshape(nodes.shape) if nodes.ndim else ids.tolist()[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __iter__(self) -> Iterator[Any]:
        yield from self[:].tolist()

    def find(self, ids: Iterable[Any]) -> NDArray[np.int64]:
        """The node of each id, and -1 for an id that the graph does not have."""
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
            cause, fix = f"{ids!r:.40} is not a list of ids", "write `find([id])` for a single one."
            raise InputError(cause, code="E-ARGUMENT", fix=fix)
        return self._find(ids)

    def _find(self, ids: Iterable[Any]) -> NDArray[np.int64]:
        if self.is_text:
            return self._index(from_texts(list(map(str, ids))))
        type = np.int64 if self.column is None else to_numpy(self.column).dtype
        matches = (re.fullmatch(r"([-+]?)0*([0-9]{1,20})(\.0*)?", str(one)) for one in ids)
        values, limits = [int(m[1] + m[2]) if m else None for m in matches], np.iinfo(type)
        fits = [value is not None and limits.min <= value <= limits.max for value in values]
        numbers = np.array([x if ok else 0 for x, ok in zip(values, fits, strict=True)], type)
        if self.column is None:
            return np.where((numbers >= 1) & (numbers <= self.nodes), numbers - 1, -1)
        return np.where(fits, self._index(from_numpy(numbers)), -1)

    def _index(self, ids: Column) -> NDArray[np.int64]:
        """The node of each id, or -1. It hashes the ids, as the table is usually far larger."""
        sought = ids.dictionary_encode()
        assert self.column is not None
        positions = pc.index_in(self.column, sought.dictionary.cast(self.column.type))
        nodes = np.full(len(sought.dictionary), -1, np.int64)
        nodes[to_numpy(positions.drop_null())] = to_numpy(pc.indices_nonzero(positions.is_valid()))
        return nodes.take(to_numpy(sought.indices))

    def prefixed(self, prefix: str) -> IdTable:
        """The table with `prefix` before each id, which `union` puts back in order."""
        ids = self.ids_of(np.arange(self.nodes)).cast(pa.large_string())
        return IdTable(self.nodes, pc.utf8_replace_slice(ids, 0, 0, prefix))

    def lookalikes(self) -> list[str]:
        """Some ids that differ only in case, in leading zeros or in how an accent is encoded."""
        if self.column is None or not self.is_text:
            return []
        plain = pc.utf8_ltrim(pc.utf8_lower(pc.utf8_normalize(self.column, "NFKD")), "0")
        codes = to_numpy(plain.dictionary_encode().indices)
        alike = np.flatnonzero(codes == np.bincount(codes).argmax())[:2]
        return self.ids_of(alike).to_pylist() if len(alike) > 1 else []

    @staticmethod
    def union(tables: Sequence[IdTable]) -> tuple[IdTable, list[Nodes]]:
        """One table for all the shares of a file, and each share's old to new node numbers."""
        table, nodes = number_ids([table.column for table in tables])
        return table, np.split(nodes, np.cumsum([table.nodes for table in tables[:-1]], dtype=int))


class ObjectTable(IdTable):
    """Ids that are neither all integers nor all text, in a NumPy array of Python's objects."""

    is_text = False

    def ids_of(self, nodes: NDArray[Any]) -> Column:
        return cast("NDArray[Any]", self.column)[nodes]

    @cached_property
    def _node_of(self) -> dict[Any, int]:
        return {one: node for node, one in enumerate(self)}

    def _find(self, ids: Iterable[Any]) -> NDArray[np.int64]:
        return np.array([self._node_of.get(one, -1) for one in ids], np.int64)


def number_columns(**given: Any) -> tuple[IdTable, list[Nodes]]:
    """The table of the ids in columns of NumPy, pandas, Arrow or Python, and each one's nodes."""
    columns = [as_column(name, values) for name, values in given.items()]
    splits = np.cumsum([len(column) for column in columns[:-1]], dtype=int)
    kinds = {str(getattr(column, "type", "objects")) for column in columns if len(column)}
    if "objects" not in kinds and not {"int64", "uint64"} <= kinds:
        table, nodes = number_ids(columns)
        return table, np.split(nodes, splits)
    ids: list[Any] = [one for x in columns for one in (x if isinstance(x, list) else x.to_pylist())]
    distinct = list(dict.fromkeys(ids))
    with suppress(TypeError):  # Ids that do not compare stay in the order of their first use.
        distinct = sorted(distinct)
    table = ObjectTable(len(distinct), np.fromiter(distinct, object, len(distinct)))
    return table, np.split(table.find(ids).astype(np.uint32), splits)


def number_ids(columns: list[Column], declared: int | None = None) -> tuple[IdTable, Nodes]:
    """The table of the ids in `columns` and the nodes of all of them, end to end.

    With `declared`, the ids are 1 to that number. The list is emptied as the result fills.
    """
    nodes = np.empty(sum(map(len, columns)), np.uint32)
    columns[:] = [column for column in columns if len(column)]
    if declared is not None:
        _drain(columns, nodes, None)
        nodes -= 1
        return IdTable(declared), nodes
    if any(map(is_text, columns)):
        # 32-bit offsets are leaner, and reach 2 GiB. An integer takes at most 20 bytes.
        size = sum(c.nbytes if is_text(c) else 20 * len(c) for c in columns)
        ids, node_of = _hashed(columns, pa.string() if size < 2**31 else pa.large_string())
    elif (span := max(map(_span, columns), default=0)) > 2 * len(nodes):
        is_unsigned = any(column.type == pa.uint64() for column in columns)
        ids, node_of = _hashed(columns, pa.uint64() if is_unsigned else pa.int64())
    else:
        ids, node_of = _marked(columns, span)
    _drain(columns, nodes, node_of)
    return IdTable(len(ids), ids), nodes


def _span(column: Column) -> int:
    """One more than a column's greatest number, or 2^64 if a number is negative."""
    values = to_numpy(column)
    return 1 << 64 if values.dtype.kind == "i" and values.min() < 0 else int(values.max()) + 1


def _marked(columns: list[Column], span: int) -> tuple[Column, Nodes | None]:
    """Number small integers by marking those that occur, with no hashing and no sort."""
    occurs = np.zeros(span, np.bool_)
    with ThreadPoolExecutor(THREADS) as pool:  # every write is of True, so their order is free
        list(pool.map(lambda column: occurs.__setitem__(to_numpy(column), True), columns))
    ids = np.flatnonzero(occurs).astype(np.int64, copy=False)
    if len(ids) == span:
        return from_numpy(ids), None
    node_of = np.zeros(span, np.uint32)
    node_of[ids] = np.arange(len(ids), dtype=np.uint32)
    return from_numpy(ids), node_of


def _hashed(columns: list[Column], id_type: Any) -> tuple[Column, Nodes | None]:
    """Replace each id in `columns` by a code, and sort only the distinct ids."""
    for i, column in enumerate(columns):
        columns[i] = column.cast(id_type)
    chunks = pa.chunked_array(columns, id_type).dictionary_encode().chunks
    columns[:] = [chunk.indices for chunk in chunks]
    pa.default_memory_pool().release_unused()
    distinct = chunks[-1].dictionary
    order = pc.sort_indices(distinct)
    node_of = np.empty(len(distinct), np.uint32)
    node_of[to_numpy(order)] = np.arange(len(distinct), dtype=np.uint32)
    return distinct.take(order), node_of


def _drain(columns: list[Column], nodes: Nodes, node_of: Nodes | None) -> None:
    """Write the nodes of the columns' codes end to end, and free each column once it is read."""
    starts = np.cumsum([0, *map(len, columns)])

    def fill(i: int) -> None:
        codes, columns[i] = to_numpy(columns[i]), None
        nodes[starts[i] : starts[i + 1]] = codes if node_of is None else node_of.take(codes)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fill, range(len(columns))))
    columns.clear()
