"""The short way to a launch, for the usual call: plain numbers, and arrays that are on the device.

Those are `DeviceArray`s, and on CUDA also contiguous CuPy arrays.

It makes the same checks as the general way, in a few microseconds, but explains nothing: at the
first doubt it declines, and the general way launches or raises the error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from vyre.backends.device import Device, Executable
from vyre.backends.ptx.device import CudaDevice, CudaExecutable
from vyre.dialects.attributes import Threads
from vyre.dialects.interface import Argument, Interface, Role
from vyre.dialects.scalars import BY_DTYPE, U32
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.grids import MOST_WORKGROUPS

Launcher: TypeAlias = Callable[[Sequence[Any], Any, Any], bool]

_Taker: TypeAlias = Callable[[list[Any], list[int]], bool]
"""Checks the arrays among some arguments, puts what the driver takes in their place, and notes
their sizes."""

_SUPPLIED = {Role.LENGTH, Role.GRID, Role.BASE, Role.ZERO}


def direct_launcher(
    device: Device[Any],
    executable: Executable,
    interface: Interface,
    large: float,
    when_large: Launcher | None = None,
    most_workgroups: float = math.inf,
) -> Launcher | None:
    """A function of (arguments, grid, threads) that says whether it launched, if there is one.

    A grid of `large` workgroups or more on x goes to `when_large` instead, and one of more than
    `most_workgroups` in all is declined.
    """
    arguments = interface.arguments
    given = interface.callers_arguments
    supplied = arguments[len(given) :]
    if isinstance(device, CudaDevice) and isinstance(executable, CudaExecutable):
        take, start, roles = (
            _cuda_taker(device, given),
            executable.start,
            {*_SUPPLIED, Role.SCRATCH},
        )
    elif device.conversion is not None:
        take, roles = _shader_taker(device, given), _SUPPLIED
        start = lambda words, *size: executable.dispatch(words, size)  # noqa: E731
    else:
        return None
    if any(a.role not in roles for a in supplied) or interface.indirect or interface.phases > 1:
        return None

    position, count = {argument.name: k for k, argument in enumerate(given)}, len(given)
    numbers = [(k, *_range(a)) for k, a in enumerate(given) if a.role is Role.SCALAR]

    def source_of(argument: Argument) -> tuple[int, int]:
        """A place in `sizes` below, and a width: the value is that size times 8, over the width."""
        if argument.role is Role.LENGTH:
            return position[argument.of], argument.bits
        if argument.or_threads and interface.threads is Threads.GUARDED:
            return count + 4 + argument.axis, 8
        return count + (argument.axis if argument.role is Role.GRID else 3), 8

    derived = [source_of(argument) for argument in supplied]
    scratch = [(count + k, a) for k, a in enumerate(supplied) if a.role is Role.SCRATCH]
    if interface.cooperative:
        most_workgroups = min(most_workgroups, executable.resident)
    width, height, depth = extents = interface.callers_workgroup
    assumed = interface.most_workgroups or (MOST_WORKGROUPS,) * 3
    most_x, most_y, most_z = (
        min(limit, most, U32.highest // extent)
        for limit, most, extent in zip(device.limits.workgroups, assumed, extents, strict=True)
    )
    coarsening, blank = interface.coarsening, [0] * count

    def launch(values: Sequence[Any], grid: Any, threads: Any) -> bool:
        if grid is None and type(threads) is int:
            x, y, z = -(-threads // width), 1, 1
            sizes = [*blank, x, 1, 1, 0, threads, 1, 1]
        elif threads is None and type(grid) is int:
            x, y, z = grid, 1, 1
            sizes = [*blank, x, 1, 1, 0, 0, 0, 0]
        else:
            extent = grid if threads is None else threads if grid is None else None
            if type(extent) is not tuple or not 0 < len(extent) <= 3:
                return False
            x, y, z = asked = (*extent, 1, 1)[:3]
            if not type(x) is type(y) is type(z) is int:
                return False
            if grid is None:
                x, y, z = -(-x // width), -(-y // height), -(-z // depth)
            if not (0 < y <= most_y and 0 < z <= most_z):
                return False
            sizes = [*blank, x, y, z, 0, *(asked if grid is None else (0, 0, 0))]
        if len(values) != count or not 0 < x <= most_x:
            return False
        if x >= large:
            return when_large is not None and when_large(values, grid, threads)
        words = list(values)
        if not take(words, sizes):
            return False
        for k, kinds, lowest, highest in numbers:
            if type(value := values[k]) not in kinds or not lowest <= value <= highest:
                return False
        for k, bits in derived:
            words.append(8 * sizes[k] // bits)
        x = -(-x // coarsening)
        if x * y * z > most_workgroups:
            return False
        held = []  # until the launch is in the stream, after which the pool may reuse the memory
        for k, argument in scratch:
            held.append(device.allocate(4 * (argument.count + argument.per_workgroup * x * y * z)))
            words[k] = held[-1].data.ptr
        start(words, x, y, z)
        return True

    return launch


def _buffers(given: Sequence[Argument]) -> list[tuple[int, np.dtype[Any], int, int, int]]:
    """Each buffer's position and type, the range of its bytes, and the mask of a misalignment."""
    buffers = []
    for k, a in enumerate(given):
        if a.role is not Role.SCALAR:
            fewest, most = a.bounds or (0, U32.highest)
            least = max(a.least_bytes, -(-fewest * a.bits // 8))
            limit = min(min(a.bits, 32) << 29, (most + 1) * a.bits // 8)
            buffers.append((k, np.dtype(a.dtype), least, limit, (a.alignment or 1) - 1))
    return buffers


def _must_be_apart(given: Sequence[Argument]) -> list[tuple[int, int]]:
    return [
        (j, k)
        for (j, *_), (k, *_) in combinations(_buffers(given), 2)
        if not given[j].role is given[k].role is Role.INPUT
    ]


def _cuda_taker(device: CudaDevice, given: Sequence[Argument]) -> _Taker:
    buffers, pairs = _buffers(given), _must_be_apart(given)
    ndarray, ordinal = device.cupy.ndarray, device.ordinal

    def take(words: list[Any], sizes: list[int]) -> bool:
        for k, dtype, least, most, misalignment in buffers:
            array = words[k]
            if type(array) is ndarray:
                data = array.data
                if data.device_id != ordinal or not array._c_contiguous:
                    return False
                words[k] = address = data.ptr
            elif type(array) is DeviceArray and array.device is device:
                words[k] = address = array._address
            else:
                return False
            sizes[k] = nbytes = array.nbytes
            if array.dtype != dtype or not least <= nbytes < most or address & misalignment:
                return False
        for j, k in pairs:
            if words[j] < words[k] + sizes[k] and words[k] < words[j] + sizes[j]:
                return False
        return True

    return take


def _shader_taker(device: Device[Any], given: Sequence[Argument]) -> _Taker:
    buffers, pairs = _buffers(given), _must_be_apart(given)

    def take(words: list[Any], sizes: list[int]) -> bool:
        for k, dtype, least, most, _ in buffers:
            array = words[k]
            if type(array) is not DeviceArray or array.device is not device or array.dtype != dtype:
                return False
            words[k], sizes[k] = array.memory, array.nbytes
            if not least <= sizes[k] < most:
                return False
        return not any(words[j] is words[k] for j, k in pairs)

    return take


def _range(argument: Argument) -> tuple[tuple[type, ...], float, float]:
    scalar = BY_DTYPE[np.dtype(argument.dtype)]
    if not scalar.is_float:
        return (int, bool, scalar.dtype.type), *(argument.bounds or (scalar.lowest, scalar.highest))
    highest = float(np.finfo(scalar.dtype).max)
    return (float, int, scalar.dtype.type), -highest, highest
