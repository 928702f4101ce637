"""Tensor maps: the driver's descriptions of arrays, which tensor copies take as arguments."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from vyre.common.errors import DeviceError
from vyre.dialects.interface import Argument, Interface, TensorMap

TENSOR_MAP_BYTES = 128
_ALIGNMENT = 64
_MOST_KEPT = 256
_DATA_TYPES = {"int32": 3, "float16": 6, "float32": 7}
_BY_BITS = {8: 0, 16: 1, 32: 2}
"""Of `CUtensorMapDataType`. A copy needs only an element's size."""
_SWIZZLES = {32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _PROMOTE_128_BYTES, _FILL_WITH_ZEROS = 0, 2, 0


@cache
def driver() -> Any:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def encode(array: Argument, tensor: TensorMap, address: int, numbers: Sequence[int]) -> bytes:
    """`numbers` are the values of the extents, and then of the strides."""
    rank, room = len(tensor.box), ctypes.create_string_buffer(TENSOR_MAP_BYTES + _ALIGNMENT)
    skipped = -ctypes.addressof(room) % _ALIGNMENT
    status = driver().cuTensorMapEncodeTiled(
        ctypes.c_void_p(ctypes.addressof(room) + skipped),
        _DATA_TYPES.get(array.dtype, _BY_BITS[array.bits]),
        rank,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * rank)(*numbers[:rank]),
        (ctypes.c_uint64 * (rank - 1))(*(step * array.bits // 8 for step in numbers[rank:])),
        (ctypes.c_uint32 * rank)(*tensor.box),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NO_INTERLEAVE,
        _SWIZZLES[tensor.swizzle],
        _PROMOTE_128_BYTES,
        _FILL_WITH_ZEROS,
    )
    if status:
        raise DeviceError(
            f"the driver cannot describe `{array.name}` for tensor copies: error {status}",
            code="E-DEVICE",
            fix="compile for `sm=80`, whose copies need no description.",
        )
    return room.raw[skipped : skipped + TENSOR_MAP_BYTES]


class TensorMaps:
    """Packs a launch's arguments with its tensor maps, each encoded once for an array."""

    def __init__(self, interface: Interface, pack_into: Callable[..., None]) -> None:
        self._pack_into, self._arguments = pack_into, interface.arguments
        self._at = {argument.name: k for k, argument in enumerate(interface.arguments)}
        self._maps = [
            (k, itemgetter(*(self._at[name] for name in self._needed(argument))))
            for k, argument in enumerate(interface.arguments)
            if argument.tensor
        ]
        self._encoded = lru_cache(_MOST_KEPT)(self._encode)

    @staticmethod
    def _needed(argument: Argument) -> list[str]:
        """The arguments that a map depends on. With its own, there are always several."""
        assert argument.tensor is not None
        names = (*argument.tensor.extents, *argument.tensor.strides)
        return [argument.name, argument.of, *(name for name in names if not name.isdecimal())]

    def _encode(self, position: int, values: tuple[int, ...]) -> bytes:
        argument = self._arguments[position]
        known, tensor = dict(zip(self._needed(argument), values, strict=True)), argument.tensor
        assert tensor is not None
        numbers = [int(known.get(name, name)) for name in (*tensor.extents, *tensor.strides)]
        return encode(self._arguments[self._at[argument.of]], tensor, known[argument.of], numbers)

    def pack_into(self, block: Any, offset: int, *arguments: Any) -> None:
        filled = list(arguments)
        for position, needed in self._maps:
            filled[position] = self._encoded(position, needed(arguments))
        self._pack_into(block, offset, *filled)
