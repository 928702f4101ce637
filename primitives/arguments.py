"""Checking the arguments of a primitive on the host. A refusal names the first bad position."""

from __future__ import annotations

import operator
import sys
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vyre.common.errors import InputError
from vyre.runtime.launch import foreign
from vyre.runtime.launch.arrays import DeviceArray

Array: TypeAlias = Any
"""A list, or a NumPy, CuPy or `vyre.DeviceArray` array, or another library's."""

LONGEST = (1 << 32) - (1 << 16)
"""The most items or nodes. An index that runs past them to the end of a tile is still a u32."""
SEQUENCES = list, tuple, range
ALL_WORDS = 1 << 32


def whole_number(name: str, value: Any, below: int = LONGEST + 1) -> int:
    """An argument that counts or names something."""
    if isinstance(value, np.ndarray):
        foreign.check_complete(value, partial(unusable, name))
    try:
        number = -1 if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = -1
    if not 0 <= number < below:
        raise InputError(
            f"`{name}` is {value!r}, which is not {_wanted(below)}",
            code="E-RANGE",
            fix=f"pass {_wanted(below)}." if below else "pass a graph that has nodes.",
        )
    return number


def is_one_number(value: Any) -> bool:
    """Whether an argument that may be several numbers is meant as one."""
    return isinstance(value, str) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def same_length(**arrays: DeviceArray) -> None:
    """Refuse two arrays that should pair up and do not."""
    (first, a), (second, b) = arrays.items()
    if len(a) != len(b):
        extra = f"{first if len(a) > len(b) else second}[{min(len(a), len(b))}]"
        raise InputError(
            f"`{first}` has {len(a):,} items, and `{second}` has {len(b):,}:"
            f" `{extra}` has no partner",
            code="E-LENGTH",
            fix="pass arrays of the same length.",
        )


def unusable(name: str, cause: str, fix: str) -> InputError:
    return InputError(f"`{name}` {cause}", code="E-ARGUMENT", fix=fix)


def on_host(name: str, given: Array) -> NDArray[Any]:
    if isinstance(given, DeviceArray):
        return given.numpy()
    if not isinstance(given, SEQUENCES):
        return np.asarray(foreign.take(given, partial(unusable, name)))
    # NumPy would make floats of large integers, and refuses ragged lists without a position.
    try:
        array = np.asarray(given)
    except ValueError:
        return np.fromiter(given, object)
    return array if array.dtype.kind in "iub" else np.asarray(given, object)


def typed(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """Python's numbers: as the first of u32, i64 and u64 that holds them all, or else as f64."""
    kinds = set(map(type, array)) if array.dtype == object else {array.dtype.type}
    if not len(array) or all(issubclass(kind, Integral) for kind in kinds):
        least, most = (int(array.min()), int(array.max())) if len(array) else (0, 0)
        for dtype in (np.uint32, np.int64, np.uint64):
            if np.iinfo(dtype).min <= least and most <= np.iinfo(dtype).max:
                return array.astype(dtype, copy=False)
        position = int(array.argmin() if least < -(1 << 63) else array.argmax())
        wanted = "and no integer type of 64 bits holds all the values"
    elif array.dtype != object:
        return array
    else:
        misfits = (k for k, value in enumerate(array) if not _is_f64(value))
        if (position := next(misfits, -1)) < 0:
            return array.astype(np.float64)
        wanted = "which is not an integer or a float"
    cause = f"`{name}[{position}]` is {array[position]!r:.40}, {wanted}"
    raise InputError(cause, code="E-RANGE", fix="correct it, or leave it out.")


def _is_f64(value: Any) -> bool:
    if isinstance(value, Integral):
        return abs(int(value)) <= sys.float_info.max
    return isinstance(value, Real)


def _wanted(below: int) -> str:
    return f"an integer from 0 to {below - 1:,}" if below else "allowed: the range is empty"


def _refusal(name: str, position: int, value: object, below: int) -> InputError:
    return InputError(
        f"`{name}[{position}]` is {value!r:.40}, which is not {_wanted(below)}",
        code="E-RANGE",
        fix="correct it, or the size that bounds it; ids count from 0.",
    )


def check_integers(name: str, array: Array, below: int = ALL_WORDS) -> None:
    if array.dtype == object:
        for position, value in enumerate(array):
            if not isinstance(value, Integral):
                raise _refusal(name, position, value, below)
    elif array.dtype.kind not in "iu" and len(array):
        fix = 'if the values are whole numbers, convert them with `.astype("int64")`.'
        if array.dtype == np.bool_:
            fix = "for the positions where a mask is true, pass `np.flatnonzero(mask)`."
        raise unusable(name, f"holds {array.dtype}, and integers are needed", fix)


def check_range(name: str, array: Array, below: int) -> None:
    check_integers(name, array, below)
    if not len(array) or (array.dtype == np.uint32 and below == ALL_WORDS):
        return
    if (array.dtype.kind != "u" and int(array.min()) < 0) or int(array.max()) >= below:
        array = on_host(name, array)
        position = int(((array < 0) | (array >= below)).argmax())
        raise _refusal(name, position, int(array[position]), below)
