"""The short way to a CUDA launch, for the usual call: contiguous CuPy arrays and plain numbers.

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
from vyre.dialects.interface import CALLER_BUFFERS, Interface, Role
from vyre.dialects.scalars import BY_DTYPE
from vyre.runtime.grids import MOST_WORKGROUPS

Launcher: TypeAlias = Callable[[Sequence[Any], Any, Any], bool]

_SUPPLIED = (Role.LENGTH, Role.GRID, Role.BASE, Role.SCRATCH)


def direct_launcher(
    device: Device[Any],
    executable: Executable,
    interface: Interface,
    large: float,
    when_large: Launcher | None = None,
) -> Launcher | None:
    """A function of (arguments, grid, threads) that says whether it launched, if there is one.

    A grid of `large` workgroups or more on x goes to `when_large` instead.
    """
    arguments = interface.arguments
    given = [a for a in arguments if a.role in (*CALLER_BUFFERS, Role.SCALAR)]
    supplied = arguments[len(given) :]
    if (
        not isinstance(device, CudaDevice)
        or not isinstance(executable, CudaExecutable)
        or any(argument.role not in _SUPPLIED for argument in supplied)
        or interface.indirect is not None
        or interface.phases > 1
    ):
        return None

    position = {argument.name: k for k, argument in enumerate(given)}
    count, ndarray, ordinal = len(given), device.cupy.ndarray, device.ordinal
    buffers = [
        (k, np.dtype(a.dtype), -(-a.count * a.bits // 8), (a.alignment or 1) - 1)
        for k, a in enumerate(given)
        if a.role is not Role.SCALAR
    ]
    most_bytes = min((min(a.bits, 32) << 29 for a in given if a.role is not Role.SCALAR), default=0)
    numbers = [(k, *_range(a.dtype)) for k, a in enumerate(given) if a.role is Role.SCALAR]
    pairs = [
        (j, k)
        for (j, *_), (k, *_) in combinations(buffers, 2)
        if not given[j].role is given[k].role is Role.INPUT
    ]
    # Each supplied value is a size times 8, divided by a width. The grid follows the arrays' sizes.
    derived = [
        (position[a.of], a.bits)
        if a.role is Role.LENGTH
        else (count + (a.axis if a.role is Role.GRID else 3), 8)
        for a in supplied
    ]
    scratch = [(count + k, a) for k, a in enumerate(supplied) if a.role is Role.SCRATCH]
    most_workgroups = executable.resident if interface.cooperative else math.inf
    lanes = (interface.declared_workgroup or interface.workgroup)[0]
    most_x = min(MOST_WORKGROUPS, (1 << 32) // lanes)
    _, most_y, most_z = device.limits.workgroups
    coarsening, start, blank = interface.coarsening, executable.start, [0] * count

    def launch(values: Sequence[Any], grid: Any, threads: Any) -> bool:
        y = z = 1
        if grid is None and type(threads) is int:
            x = -(-threads // lanes)
        elif threads is None and type(grid) is int:
            x = grid
        elif threads is None and type(grid) is tuple and 0 < len(grid) <= 3:
            x, y, z = (*grid, 1, 1)[:3]
            if not (type(x) is type(y) is type(z) is int and 0 < y <= most_y and 0 < z <= most_z):
                return False
        else:
            return False
        if len(values) != count or not 0 < x <= most_x:
            return False
        if x >= large:
            return when_large is not None and when_large(values, grid, threads)
        words, sizes = list(values), [*blank, x, y, z, 0]
        for k, dtype, least, misalignment in buffers:
            array = values[k]
            if type(array) is not ndarray or array.dtype != dtype or not array._c_contiguous:
                return False
            data = array.data
            words[k] = address = data.ptr
            sizes[k] = nbytes = array.nbytes
            if not least <= nbytes < most_bytes or address & misalignment:
                return False
            if data.device_id != ordinal:
                return False
        for k, kinds, lowest, highest in numbers:
            if type(value := values[k]) not in kinds or not lowest <= value <= highest:
                return False
        for j, k in pairs:
            if words[j] < words[k] + sizes[k] and words[k] < words[j] + sizes[j]:
                return False
        for k, width in derived:
            words.append(8 * sizes[k] // width)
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


def _range(dtype: str) -> tuple[tuple[type, ...], float, float]:
    scalar = BY_DTYPE[np.dtype(dtype)]
    if not scalar.is_float:
        return (int, bool, scalar.dtype.type), scalar.lowest, scalar.highest
    highest = float(np.finfo(scalar.dtype).max)
    return (float, int, scalar.dtype.type), -highest, highest
