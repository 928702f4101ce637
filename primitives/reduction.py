# mypy: disable-error-code="valid-type, index"
"""One number from an array. A workgroup reduces a tile, and the tiles' results are combined.

| Values                            | The tiles' results                                          |
|-----------------------------------|-------------------------------------------------------------|
| Integers of up to 32 bits, summed | Are added atomically as digits, which cannot overflow       |
| The same, otherwise               | Meet in one atomic                                          |
| Floats and 64-bit integers        | Are reduced in turn: in one order, and with no wide atomics |

The exact sum needs no 64-bit arithmetic. A tile has fewer than 2^13 values, so the sum of their low
halves and that of their high halves each have 29 bits. Cut into three digits of 10 bits, those can
be added up over 2^20 tiles in an i32. The host puts the six sums together.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

import vyre
from vyre.common.errors import InputError
from vyre.primitives.arguments import Array
from vyre.primitives.blocks import THREADS, stripes, tiles_in
from vyre.primitives.calls import Call
from vyre.primitives.elements import U32, Element, element_of
from vyre.primitives.workgroup import REDUCTIONS, combine, workgroup_reduce
from vyre.runtime.launch.arrays import DeviceArray

_DIGIT_BITS = 10
_PLACES = [half + digit * _DIGIT_BITS for digit in range(3) for half in (0, 16)]
_I32 = np.dtype(np.int32)


@cache
def _summer(element: Element) -> vyre.PythonKernel:
    Values = element.buffer

    @vyre.kernel(workgroup=THREADS)
    def reduce_tiles(values: Values, digits: vyre.Buffer[vyre.i32]) -> None:
        own = [values[i] for i in stripes(vyre.u32(vyre.workgroup_id()))]
        high = workgroup_reduce(vyre.i32(sum([value >> 16 for value in own])))
        low = workgroup_reduce(vyre.i32(sum(own))) - (high << 16)
        place = vyre.u32(vyre.local_id())
        if place < len(_PLACES):
            digit = (high if place % 2 else low) >> place // 2 * _DIGIT_BITS
            # The top digit keeps its sign.
            vyre.atomic_add(digits, place, digit if place // 2 == 2 else digit % 2**_DIGIT_BITS)

    return reduce_tiles


reduce_tiles = _summer(U32)


@cache
def _reducer(element: Element, by: str) -> vyre.PythonKernel:
    Values, Results = element.buffer, element.computed.buffer
    identity, into_memory = _identity(element, by), REDUCTIONS[by].into_memory
    is_atomic = element.fits_a_word

    @vyre.kernel(workgroup=THREADS)
    def combine_tiles(values: Values, results: Results) -> None:
        tile, count = vyre.u32(vyre.workgroup_id()), vyre.u32(len(values))
        own = [values[i] if i < count else identity for i in stripes(tile)]
        combined = workgroup_reduce(combine(own, by), by)
        if vyre.local_id() == 0:
            if is_atomic:
                into_memory(results, 0, combined)
            else:
                results[tile] = combined

    return combine_tiles


@cache
def _identity(element: Element, by: str) -> float:
    if element.is_float:
        return {"min": math.inf, "max": -math.inf}.get(by, 0.0)
    least, most = np.iinfo(element.dtype).min, np.iinfo(element.dtype).max
    return {"min": most, "max": least, "and": least | most}.get(by, 0)


def _exact_sum(call: Call, values: DeviceArray, element: Element) -> int:
    (digits := call.few("digits", len(_PLACES), _I32)).clear()
    call.launch(_summer(element), values, digits, grid=tiles_in(values))
    return sum(map(int.__lshift__, digits.read().tolist(), _PLACES))


def _combined(call: Call, values: DeviceArray, element: Element, by: str) -> Any:
    tiles, wide = tiles_in(values), element.computed
    if not element.fits_a_word:
        results = call.empty(tiles, wide.dtype)
    elif identity := _identity(element, by):
        results = call.numbers("result", np.array([identity], wide.dtype))
    else:
        results = call.zeros(1, wide.dtype)
    call.launch(_reducer(element, by), values, results, grid=tiles)
    return results.read().item() if len(results) == 1 else _combined(call, results, wide, by)


def reduce(
    values: Array, by: str = "add", *, backend: str = "auto", pipeline: vyre.Pipeline | None = None
) -> Any:
    """All values, combined by `"add"`, `"min"`, `"max"`, `"and"`, `"or"` or `"xor"`.

    The result is an `int` or a `float`. Only a sum of 64-bit integers wraps.
    """
    if not isinstance(by, str) or by not in REDUCTIONS:
        fix = f"use one of {', '.join(REDUCTIONS)}."
        raise InputError(f"there is no reduction {by!r}", code="E-OPTION", fix=fix)
    call = Call(backend, pipeline, values)
    numbers = call.numbers("values", values)
    element = element_of(numbers.dtype)
    if element.is_float and by in ("and", "or", "xor"):
        cause = f'`values` holds {numbers.dtype}, and "{by}" combines the bits of integers'
        raise InputError(cause, code="E-ARGUMENT", fix="pass integers, or use add, min or max.")
    if not len(numbers):
        return _identity(element, by)
    if by == "add" and element.fits_a_word:
        return _exact_sum(call, numbers, element)
    return _combined(call, numbers, element, by)
