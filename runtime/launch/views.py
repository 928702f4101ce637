"""Strided views: where their elements are, and whether two share any.

A kernel sees a view as its *span*, the flat run of memory from its lowest element to its highest,
with an offset and a stride for each axis. These functions take NumPy and CuPy arrays alike.
"""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from vyre.backends.ptx.device import import_cupy


class View(NamedTuple):
    """A geometry, in elements. An axis of one element has the stride 0."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def contiguous(cls, shape: Sequence[int]) -> View:
        strides = (prod(shape[k + 1 :]) * (n > 1) for k, n in enumerate(shape))
        return cls(tuple(shape), tuple(strides))

    @classmethod
    def of(cls, array: Any) -> View | None:
        """An array's own geometry, if its strides are whole elements."""
        shape, item = tuple(array.shape), array.dtype.itemsize
        if not prod(shape) or not hasattr(array, "strides"):
            return cls.contiguous(shape)
        steps = [step * (n > 1) for n, step in zip(shape, array.strides, strict=True)]
        is_whole = not any(step % item for step in steps)
        return cls(shape, tuple(step // item for step in steps)) if is_whole else None

    @property
    def offset(self) -> int:
        """Where the first element is in the span."""
        return sum((n - 1) * max(-step, 0) for n, step in zip(*self, strict=True))

    @property
    def span(self) -> int:
        reach = sum((n - 1) * abs(step) for n, step in zip(*self, strict=True))
        return reach + 1 if prod(self.shape) else 0


def span_of(array: Any, view: View) -> Any:
    """The span, as a flat array on the same memory."""
    if view.offset:
        array = array[tuple(slice(None, None, -1 if step < 0 else 1) for step in view.strides)]
    if isinstance(array, np.ndarray):
        return as_strided(array, (view.span,), (array.itemsize,))
    return import_cupy().ndarray((view.span,), array.dtype, array.data)


def _addresses(array: Any) -> np.ndarray[Any, Any]:
    """For NumPy's solver, an array whose elements have the same addresses. None is ever read."""
    if isinstance(array, np.ndarray):
        return array
    interface = {
        "shape": array.shape,
        "strides": None if array.flags.c_contiguous else array.strides,
        "typestr": f"|V{array.dtype.itemsize}",
        "data": (array.data.ptr, True),
        "version": 3,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def share_elements(a: Any, b: Any) -> bool:
    """Whether two arrays in one address space overlap. Interleaved ones do not."""
    return bool(a.size and b.size) and np.shares_memory(_addresses(a), _addresses(b))


def overlaps_itself(array: Any) -> bool:
    """Whether two indices name the same memory, as in a broadcast view."""
    if array.flags.c_contiguous or not array.size:
        return False
    rest = _addresses(array)
    while rest.ndim:  # Two such indices, moved so that they are zero up to where they differ
        if np.shares_memory(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False
