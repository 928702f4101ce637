"""From what a caller passes to what a device takes. Nothing is reinterpreted or narrowed."""

from __future__ import annotations

from array import ArrayType
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import inf, prod
from typing import Any, cast

import numpy as np

from vyre.backends.device import Device
from vyre.backends.ptx import interop
from vyre.backends.ptx.device import CudaDevice
from vyre.backends.target import MemoryKind
from vyre.common.errors import LaunchError
from vyre.dialects.interface import DYNAMIC, Argument, Role, shape_text
from vyre.dialects.scalars import BOOL, BY_DTYPE, Number
from vyre.runtime.launch import foreign
from vyre.runtime.launch.arrays import DeviceArray, upload
from vyre.runtime.launch.locators import locators
from vyre.runtime.launch.tensors import is_plain_tensor, stream_test
from vyre.runtime.launch.views import View, overlaps_itself, share_elements, span_of


def refuse(argument: Argument, cause: str, fix: str) -> LaunchError:
    return LaunchError(f"the argument `{argument.name}` {cause}", code="E-ARGUMENT", fix=fix)


def bind_scalar(argument: Argument, value: Any) -> Number:
    """A Python number that the argument's type holds."""
    scalar = BY_DTYPE[np.dtype(argument.dtype)]
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        foreign.check_complete(value, partial(refuse, argument))
        value = value.item()
    if scalar.is_float and isinstance(value, int | float):
        is_finite = abs(value) < inf
        if not is_finite or abs(value) <= float(np.finfo(scalar.dtype).max) * (1 + 2**-25):
            return float(value)
    elif isinstance(value, int) and scalar.lowest <= int(value) <= scalar.highest:
        return bool(value) if scalar is BOOL else int(value)
    shown = repr(value) if isinstance(value, int | float) else f"a {type(value).__name__}"
    wanted = (
        "a number in its range"
        if scalar.is_float
        else f"an integer from {scalar.lowest} to {scalar.highest}"
    )
    raise refuse(argument, f"is {shown}, which is not a value of {scalar.name}", f"pass {wanted}.")


def as_array(argument: Argument, value: Any, device: Device[Any], cleanup: ExitStack) -> Any:
    """A NumPy array, a CuPy array or a device array that shares the value's memory."""
    if isinstance(value, memoryview | ArrayType | bytes | bytearray):
        value = np.asarray(memoryview(value))
        if value.dtype == np.uint8 and argument.shape is None:
            return value
    if isinstance(value, DeviceArray):
        if value.device is not device:
            raise refuse(
                argument,
                f"is on {value.device.backend}, and the kernel is on {device.backend}",
                f'make it with `vyre.DeviceArray.of(array, "{device.backend}")`.',
            )
        array: Any = value
    elif type(value) is np.ndarray:
        array = value
    else:
        array = _borrowed(argument, value, device, cleanup)
    if argument.is_bool and array.dtype == np.bool_ and not isinstance(array, DeviceArray):
        return array
    if array.dtype != argument.dtype and (array.dtype.name, argument.dtype) not in _SAME_VALUES:
        raise refuse(
            argument,
            f"holds {array.dtype}, and the kernel declares {argument.dtype}",
            f'convert it with `.astype("{argument.dtype}")`, or change the declaration.',
        )
    return array


_SAME_VALUES = {("bfloat16", "uint16")}


def _borrowed(argument: Argument, value: Any, device: Device[Any], cleanup: ExitStack) -> Any:
    """Another library's array, as one of NumPy or of CuPy."""
    refusal, writes = partial(refuse, argument), argument.role is not Role.INPUT
    is_on_cuda = interop.is_on_cuda(value)
    if not (is_on_cuda or isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")):
        cause = f"is a {type(value).__name__}, not an array"
        raise refusal(cause, f"pass an array of {argument.dtype}.")
    if writes and interop.is_tensor(value):
        foreign.check_autograd(value, refusal)
        cleanup.push(partial(_note_write_unless_refused, value))
    if is_on_cuda and device.target.memory is not MemoryKind.CUDA:
        cause = f"is on a CUDA device, and the kernel is on {device.backend}"
        raise refusal(cause, 'use the backend "cuda", or copy it to the host.')
    array = foreign.take(value, refusal, device, cleanup, writes=writes)
    if is_on_cuda and writes and interop.is_read_only(value):
        raise _immutable(argument)
    return array


def _note_write_unless_refused(tensor: Any, kind: object, error: object, trace: object) -> None:
    if not isinstance(error, LaunchError):
        foreign.note_write(tensor)


def _immutable(argument: Argument) -> LaunchError:
    return refuse(argument, "is read-only, and the kernel writes to it", "pass a writable copy.")


def as_input(argument: Argument) -> Argument:
    """The declaration, for an array that will only be read."""
    return replace(argument, role=Role.INPUT) if argument.role is Role.INOUT else argument


def _check_shape(argument: Argument, declared: tuple[int, ...], array: Any) -> None:
    shape = tuple(array.shape)
    if len(shape) != len(declared):
        axes = f"{len(shape)} {'axis' if len(shape) == 1 else 'axes'}"
        cause = f"has {axes}, {shape_text(shape)}, and the kernel declares {len(declared)}"
        raise refuse(argument, cause, "reshape it, or change the declaration.")
    if any(wanted not in (DYNAMIC, n) for wanted, n in zip(declared, shape, strict=True)):
        cause = f"has the shape {shape_text(shape)}, and the kernel declares {shape_text(declared)}"
        raise refuse(argument, cause, "pass an array of that shape.")
    if max(shape, default=0) >> 32:
        cause = f"has the shape {shape_text(shape)}, and an index is 32 bits"
        raise refuse(argument, cause, "keep each axis below 2^32.")


def check_size(argument: Argument, array: Any) -> None:
    if argument.shape is not None:
        _check_shape(argument, argument.shape, array)
    nbytes = array.nbytes * (4 if array.dtype == np.bool_ else 1)
    elements = argument.elements_in(nbytes)
    if elements < argument.count:
        cause = f"has {elements:,} elements, and the kernel declares {argument.count:,}"
        raise refuse(argument, cause, "pass at least that many.")
    if nbytes // np.dtype(argument.dtype).itemsize >> 32 or elements >> 32:
        cause = f"has {elements:,} elements, and an index is 32 bits"
        raise refuse(argument, cause, "split it into arrays of fewer than 2^32 items.")


def check_overlaps(buffers: Sequence[tuple[Argument, Any]]) -> None:
    for argument, array in buffers:
        is_view = argument.role is not Role.INPUT and not isinstance(array, DeviceArray)
        if is_view and overlaps_itself(array):
            raise LaunchError(
                f"the argument `{argument.name}` is written, and its strides {array.strides}"
                " give some of its elements the same memory",
                code="E-OVERLAP",
                fix="pass a copy of it.",
            )
    for (first, a), (second, b) in combinations(buffers, 2):
        if not first.role is second.role is Role.INPUT and _overlap(a, b):
            raise LaunchError(
                f"the arguments `{first.name}` and `{second.name}` overlap, and one is written",
                code="E-OVERLAP",
                fix="pass a copy of one of them.",
            )


def _overlap(a: Any, b: Any) -> bool:
    if isinstance(a, DeviceArray) and isinstance(b, DeviceArray) and a.memory is b.memory:
        return True
    a, b = (x.memory if isinstance(x, DeviceArray) else x for x in (a, b))
    on_host = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    return (on_host or (interop.is_on_cuda(a) and interop.is_on_cuda(b))) and share_elements(a, b)


def as_it_is(value: Any, device: Device[Any], *, writes: bool = False) -> DeviceArray | None:
    """The array, if the device can use it with no conversion, as the fast launch does."""
    if type(value) is DeviceArray:
        return value if value.device is device else None
    if (locate := device.locators.get(type(value))) and locate(value):
        return DeviceArray(device, value, value.dtype, value.shape)
    if device.target.memory is MemoryKind.CUDA and is_plain_tensor(type(value)):
        location = locators(device, writes)[type(value)](value)
        if location and stream_test(device)():
            address, _, dtype, nbytes = location
            memory = cast("CudaDevice", device).adopt(address, nbytes, value)
            return DeviceArray(device, memory, dtype, tuple(value.shape))
    return None


def place(name: str, array: Any, device: Device[Any], dtype: np.dtype[Any]) -> DeviceArray:
    """An array's bytes on the device, as a row of `dtype`: in its own memory, if `_is_in_place`."""
    if isinstance(array, DeviceArray):
        memory = array.memory
    elif not isinstance(array, np.ndarray):
        memory = array if array.flags.c_contiguous else array.copy()
    elif device.target.memory is MemoryKind.HOST:
        memory = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    else:
        memory = upload(device, array, f"`{name}`")
    return DeviceArray(device, memory, dtype, (array.nbytes // dtype.itemsize,))


def _is_in_place(array: Any, device: Device[Any]) -> bool:
    if not isinstance(array, np.ndarray):
        return isinstance(array, DeviceArray) or array.flags.c_contiguous
    is_on_host = device.target.memory is MemoryKind.HOST
    return is_on_host and array.flags.c_contiguous and array.flags.aligned


def bind_in_place(
    argument: Argument, array: Any, device: Device[Any], write_backs: list[Callable[[], object]]
) -> DeviceArray:
    """The array itself if the device can use it; else a copy, and the way back if it is written."""
    writes, is_on_host = argument.role is not Role.INPUT, isinstance(array, np.ndarray)
    if writes and is_on_host and not array.flags.writeable:
        raise _immutable(argument)
    if array.dtype != np.bool_ and _is_in_place(array, device):
        return place(argument.name, array, device, array.dtype)
    copy = bind_copy(argument, array, device)

    def write_back() -> None:
        array[...] = copy.read().reshape(array.shape) if is_on_host else copy.memory

    if writes:
        write_backs.append(write_back)
    return copy


def bind_view(
    argument: Argument, array: Any, device: Device[Any], write_backs: list[Callable[[], object]]
) -> tuple[DeviceArray, View]:
    """A strided array as its span and its geometry.

    Where the device needs a copy, that is of the elements alone if the span is longer.
    """
    view = None if isinstance(array, DeviceArray) else View.of(array)
    if view is not None and not view.span >> 32:
        span = span_of(array, view)
        if view.span <= prod(view.shape) or (span.dtype != np.bool_ and _is_in_place(span, device)):
            return bind_in_place(argument, span, device, write_backs), view
    return bind_in_place(argument, array, device, write_backs), View.contiguous(array.shape)


def bind_copy(argument: Argument, array: Any, device: Device[Any]) -> DeviceArray:
    """A copy of the array on the device, in C order, with a word for each bool."""
    dtype = np.dtype(np.uint32) if array.dtype == np.bool_ else array.dtype
    if not isinstance(array, np.ndarray | DeviceArray):
        return place(argument.name, array.astype(dtype, order="C"), device, dtype)
    host = np.asarray(array, dtype)
    return DeviceArray(device, upload(device, host, f"`{argument.name}`"), dtype, (host.size,))
