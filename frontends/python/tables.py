"""Captured data that a thread indexes. It becomes a read-only table of the kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.dialects.operators.intervals import hull
from vyre.frontends.builder.arrays import MOST_AXES, table
from vyre.frontends.builder.emitter import observe, refusal
from vyre.frontends.builder.types import find_data_type
from vyre.frontends.builder.values import Value, as_value, is_number, join_type
from vyre.frontends.python.bindings import MismatchError, is_varying, leaves, map_leaves


def _contents(array: NDArray[Any]) -> tuple[np.dtype[Any], tuple[int, ...], bytes]:
    native = np.asarray(array, array.dtype.newbyteorder("="))
    return native.dtype, native.shape, native.tobytes()


def table_of(name: str, array: NDArray[Any]) -> Any:
    is_plain = find_data_type(array.dtype) and not np.ma.is_masked(array)
    if not (is_plain and array.size and 1 <= array.ndim <= MOST_AXES):
        raise refusal(
            f"`{name}` is an array of {array.dtype} with the shape {array.shape}",
            f"give a table numbers, none masked, on one to {MOST_AXES} axes; or pass an argument.",
        )
    return table(name, *observe(_contents, array))


def looked_up(name: str, items: tuple[Any, ...], index: Value) -> Any:
    """The item at a thread's index, if the items are numbers or like tuples of them; else None.

    Each place in the tuples has a table, of the type that joins its numbers.
    """

    def item(*column: Any) -> Value:
        kind = join_type(column)
        numbers = [as_value(number).to(kind.scalar).constant for number in column]
        loaded: Value = table_of(name, np.array(numbers, kind.scalar.dtype))[index]
        return loaded.with_facts(kind.typing, hull(kind.bounds, (0, 0)), kind.nominal)

    if not all(is_number(leaf) and not is_varying(leaf) for leaf in leaves(items)):
        return None
    try:
        return map_leaves(item, *items)
    except MismatchError:
        return None
