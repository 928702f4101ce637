"""Binding a caller's values to a host function's parameters, and converting its results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from math import prod
from typing import Any, cast

import numpy as np
from xdsl.dialects.builtin import IntegerType, MemRefType, Signedness, VectorType, i1
from xdsl.ir import Attribute

from vyre.backends.device import Device
from vyre.backends.target import MemoryKind
from vyre.dialects.interface import DYNAMIC, Argument, Role
from vyre.dialects.operators.terms import ArrayTerm
from vyre.dialects.scalars import BOOL
from vyre.passes.upstream.to_kernel.descriptors import StaticLayout
from vyre.passes.upstream.to_kernel.types import dtype_for, fit, held, width_of
from vyre.runtime.host.memory import Allocation, Buffer, MemRef, contiguous_strides
from vyre.runtime.launch import binding
from vyre.runtime.launch.arrays import DeviceArray, upload
from vyre.runtime.launch.views import View, span_of


def _is_signless(type: Attribute) -> bool:
    return isinstance(type, IntegerType) and type.signedness.data is Signedness.SIGNLESS


def _callers_dtype(type: Attribute) -> np.dtype[Any]:
    return np.dtype(np.bool_) if type == i1 else dtype_for(type)


class NumberParameter:
    def __init__(self, name: str, type: Attribute) -> None:
        self.type, self.scalar = type, held(type)
        self.argument = Argument(name, Role.SCALAR, self.scalar.dtype.name)
        is_integer = isinstance(type, IntegerType) and self.scalar is not BOOL
        self._range = range(*cast(IntegerType, type).value_range()) if is_integer else None

    def bind(self, value: Any) -> Any:
        """The number, checked. A signless integer may be given with a sign or without."""
        width, is_integer = width_of(self.type), self._range and isinstance(value, int | np.integer)
        number = int(value) if is_integer else binding.bind_scalar(self.argument, value)
        if self._range is not None:
            if number not in self._range:
                cause = f"is {number}, which is not a value of {self.type}"
                raise binding.refuse(self.argument, cause, f"pass an integer of {width} bits.")
            lowest = self._range.start
            return (number - lowest) % (1 << width) + lowest
        if not self.scalar.is_float:
            return number
        if width == self.scalar.bits:
            return self.scalar.dtype.type(number)
        return fit(ArrayTerm(np.array([number])), self.type).array[0]


class ArrayParameter:
    """A memref or a tensor. An array that has the type's layout is used where it is."""

    def __init__(self, name: str, type: Any, device: Device[Any], *, writes: bool) -> None:
        self.device, self.writes, self.dtype = device, writes, dtype_for(type.element_type)
        self.layout = StaticLayout.of(type) if isinstance(type, MemRefType) else None
        shape = self.layout and tuple(DYNAMIC if n is None else n for n in self.layout.extents)
        dtype = _callers_dtype(type.element_type)
        self.argument = Argument(
            name, Role.INOUT if writes else Role.INPUT, dtype.name, 8 * dtype.itemsize, shape=shape
        )
        self._other_dtype = f"u{dtype.name}" if _is_signless(type.element_type) else None
        self._checked: dict[Any, tuple[int, ...]] = {}
        """The contiguous strides of each shape that has passed the checks."""

    def resident(self, value: Any) -> MemRef | None:
        """The fast path: a contiguous array on the device, of a shape that was checked before."""
        array = binding.as_it_is(value, self.device, writes=self.writes)
        if array is None or array.dtype != self.dtype:
            return None
        if (strides := self._checked.get(array.shape)) is None:
            return None
        allocation = Allocation.of_device(self.device, array.memory, array.nbytes)
        return MemRef(Buffer(allocation, self.dtype, array), 0, array.shape, strides)

    def take(self, value: Any, cleanup: ExitStack) -> Any:
        """The value as an array of NumPy, of CuPy or of the device, checked."""
        argument = self.argument
        if str(getattr(value, "dtype", "")).rpartition(".")[2] == self._other_dtype:
            argument = replace(argument, dtype=self._other_dtype)
        if isinstance(value, np.generic):
            value = np.asarray(value)
        array = binding.as_array(argument, value, self.device, cleanup)
        binding.check_size(argument, array)
        if self.writes and isinstance(array, np.ndarray) and not array.flags.writeable:
            raise binding.refuse(argument, "is read-only, and is written", "pass a writable copy.")
        return array

    def _strides(self, shape: Sequence[int], actual: Sequence[int]) -> tuple[int, ...] | None:
        """The descriptor's strides, if the type allows those of an array."""
        stated = self.layout and self.layout.strides
        wanted = contiguous_strides(shape)
        if stated is not None:
            wanted = tuple(x if n is None else n for n, x in zip(stated, actual, strict=True))
        agrees = all(n <= 1 or x == y for n, x, y in zip(shape, wanted, actual, strict=True))
        return tuple(x % 2**32 for x in wanted) if agrees or 0 in shape else None

    def bind(self, array: Any, write_backs: list[Callable[[], object]]) -> MemRef:
        """The descriptor of an array, or of a copy if the type does not allow its strides."""
        shape, own, is_on_host = tuple(array.shape), View.of(array), isinstance(array, np.ndarray)
        is_contiguous = own == View.contiguous(shape) and (not is_on_host or array.flags.aligned)
        packed = self._strides(shape, contiguous_strides(shape))
        strides = packed if is_contiguous else own and self._strides(shape, own.strides)
        if is_contiguous and packed is not None:
            self._checked[shape] = packed
        if strides is None and packed is None:
            cause = f"has other strides than its type's, {self.layout and self.layout.strides}"
            raise binding.refuse(self.argument, cause, "pass a view with those, in elements.")
        source = array
        if strides is None or own is None:
            source, strides, own = array.copy(order="C"), packed, View.contiguous(shape)
        span = source.memory if isinstance(source, DeviceArray) else span_of(source, own)
        # Only the view's own elements may come back from the device, and not the gaps between them.
        shares_memory = self.device.target.memory is MemoryKind.HOST
        is_staged = is_on_host and not is_contiguous and not shares_memory
        if is_on_host:
            span = span.copy() if is_staged and source is array else span
            allocation = Allocation.of_host(self.device, span)
        else:
            allocation = Allocation.of_device(self.device, span, own.span * self.dtype.itemsize)
        assert strides is not None
        memref = MemRef(Buffer(allocation, self.dtype), own.offset, shape, strides)

        def write_back() -> None:
            allocation.to_host() if is_on_host else allocation.to_device()
            if is_staged or source is not array:
                array[...] = memref.numpy().view(array.dtype) if is_on_host else source

        if self.writes:
            write_backs.append(write_back)
        return memref


def are_same_view(a: Any, b: Any) -> bool:
    """Whether two arrays are the same elements, in the same order."""

    def key(x: Any) -> Any:
        if isinstance(x, DeviceArray):
            return x.location[1], x.shape, x.dtype
        address = x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr
        return address, x.shape, x.dtype, x.strides

    return bool(key(a) == key(b))


def to_caller(value: Any, type: Any, device: Device[Any], *, on_device: bool, shared: bool) -> Any:
    """A result as a number or an array. A memref that others can still reach is copied."""
    if isinstance(type, VectorType):
        return np.array(value, held(type.element_type).dtype).reshape(type.get_shape())
    if not isinstance(value, MemRef):
        return value.item() if isinstance(value, np.generic) else value
    dtype, (buffer, offset, extents, strides) = _callers_dtype(type.element_type), value
    is_whole = (offset, strides, buffer.count) == (0, contiguous_strides(extents), prod(extents))
    if on_device and is_whole and not shared:
        return DeviceArray(device, buffer.allocation.to_device(), dtype, extents)
    array = value.numpy().view(dtype)
    if on_device:
        return DeviceArray(device, upload(device, array, "a result"), dtype, extents)
    return array.copy() if shared else array
