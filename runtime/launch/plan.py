"""A launch plan: what all launches of one loaded variant share, worked out once.

Each argument that the launcher supplies is read from the *facts* of a dispatch, a list of numbers:

    the bytes of each argument | base x y z, phase, zero | grid x y z | threads x y z

`LaunchPlan.supplied` says which fact it is. The fast and the general launch both go by that table.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from vyre.backends.device import Device, Executable
from vyre.common.errors import LaunchError
from vyre.dialects.attributes import Threads
from vyre.dialects.interface import BUFFERS, Argument, Interface, Role
from vyre.dialects.scalars import Number
from vyre.dialects.syntax import Size
from vyre.runtime.launch.arrays import DeviceArray, allocate, reusable, upload

Values: TypeAlias = Mapping[str, DeviceArray | Number]
"""Arguments by name, checked and on the device."""

_BASE, _PHASE, _ZERO, _GRID, _THREADS = -11, -8, -7, -6, -3
_WORDS = {Role.RESUME: 1, Role.STATUS: 2}
_WORD = np.dtype(np.uint32)


class LaunchPlan:
    """How to launch one executable."""

    def __init__(self, device: Device[Any], executable: Executable, interface: Interface) -> None:
        self.device, self.executable, self.interface = device, executable, interface
        self.given = interface.given_arguments
        rest = list(enumerate(interface.arguments))[len(self.given) :]
        self.supplied = [self._source(argument) for _, argument in rest]
        """For each of the launcher's arguments, a fact and a width: it is `8 * fact // width`."""
        self.own = [(k, argument) for k, argument in rest if argument.role in BUFFERS]
        """Those of them that are buffers, by position. `allocate` gives their values."""
        self._tables = {a.name: _table(device, a) for _, a in self.own if a.role is Role.TABLE}
        self.blank = [0] * (len(interface.arguments) + _GRID - _BASE)
        """The facts before the grid, for the one dispatch of a first phase with empty buffers."""

    def _source(self, argument: Argument) -> tuple[int, int]:
        if argument.role is Role.LENGTH:
            return [a.name for a in self.interface.arguments].index(argument.of), argument.bits
        if argument.or_threads and self.interface.threads is Threads.GUARDED:
            return _THREADS + argument.axis, 8
        if first := {Role.GRID: _GRID, Role.BASE: _BASE}.get(argument.role):
            return first + argument.axis, 8
        return _PHASE if argument.role is Role.PHASE else _ZERO, 8

    def arguments(
        self, values: Values, grid: Size, threads: Size, base: Size, phase: int
    ) -> list[Any]:
        """What a dispatch takes, given the caller's arguments and the launcher's `own` buffers."""
        known = [values.get(argument.name) for argument in self.interface.arguments]
        facts = [getattr(value, "nbytes", 0) for value in known]
        facts += *base, phase, 0, *grid, *(count % (1 << 32) for count in threads)
        numbers = [*known[: len(self.given)], *(8 * facts[k] // n for k, n in self.supplied)]
        pairs = zip(known, numbers, strict=True)
        return [x.location[0] if isinstance(x, DeviceArray) else number for x, number in pairs]

    def allocate(self, argument: Argument, workgroups: int) -> DeviceArray:
        """One of the launcher's `own` buffers, for so many launched workgroups."""
        if argument.role is Role.TABLE:
            return self._tables[argument.name]
        words = _WORDS.get(argument.role, argument.count + argument.per_workgroup * workgroups)
        if words >> 32:
            raise LaunchError(
                f"this grid needs {words:,} words to keep its values across a grid sync",
                code="E-LIMIT",
                fix="launch fewer workgroups, so that it needs fewer than 2^32.",
            )
        if argument.role is Role.SCRATCH and words == 1 and self.interface.cooperative:
            (counter := reusable(self.device, argument.name, 1, _WORD)).clear()
            return counter
        memory = allocate(self.device, 4 * words, f"the kernel's {argument.role}")
        return DeviceArray(self.device, memory, _WORD, (words,))

    def launched(self, grid: Size) -> Size:
        """The grid that is launched for the caller's, which coarsening makes smaller."""
        return -(-grid[0] // self.interface.coarsening), grid[1], grid[2]

    def sizes(self, values: Values) -> Sequence[int]:
        """Each of the caller's buffers' lengths and integers. A float counts as zero."""
        return [_size(argument, values[argument.name]) for argument in self.given]

    def admits(self, values: Values, grid: Size) -> bool:
        """Whether a launch is within the bounds that the code assumes."""
        if (most := self.interface.most_workgroups) is None:
            return True
        sizes = zip(self.given, self.sizes(values), strict=True)
        is_within = all(a.bounds[0] <= n <= a.bounds[1] for a, n in sizes if a.bounds)
        return is_within and all(map(operator.le, grid, most))


def _table(device: Device[Any], argument: Argument) -> DeviceArray:
    words = np.frombuffer(bytes.fromhex(argument.contents), _WORD)
    return DeviceArray(device, upload(device, words, "a constant table"), _WORD, words.shape)


def _size(argument: Argument, value: DeviceArray | Number) -> int:
    if isinstance(value, DeviceArray):
        return argument.elements_in(value.nbytes)
    return int(value) if isinstance(value, int) else 0
