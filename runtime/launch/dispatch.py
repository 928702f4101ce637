"""One launch: the arguments that the launcher supplies, its phases, and what it reports back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from vyre.backends.device import Device, Executable
from vyre.common.errors import DeviceError, LaunchError, TrapError, warn
from vyre.dialects.attributes import Threads
from vyre.dialects.interface import Argument, Exchange, Interface, Role
from vyre.dialects.kernel.cooperation import printed_line
from vyre.dialects.scalars import BY_NAME, Number
from vyre.dialects.syntax import Size
from vyre.runtime.launch import grids
from vyre.runtime.launch.arrays import allocate
from vyre.runtime.launch.binding import Bound, read_all

_WORDS = {Role.RESUME: 1, Role.STATUS: 2}


def launched_grid(interface: Interface, grid: Size) -> Size:
    """The workgroups that stand for the caller's."""
    return -(-grid[0] // interface.coarsening), grid[1], grid[2]


class Launch:
    """Runs a kernel once, on buffers that are already on the device."""

    def __init__(
        self,
        device: Device[Any],
        executable: Executable,
        interface: Interface,
        given: Mapping[str, Bound | Number],
        grid: grids.Grid,
        exchanger: Callable[[Exchange], None] | None = None,
    ) -> None:
        if interface.exchanges and exchanger is None:
            raise LaunchError(
                f"`{interface.name}` has collectives among ranks, and no communicator",
                code="E-NO-COMM",
                fix="compile it with `comm=`, or run it with `--distributed`.",
            )
        self.exchanger = exchanger
        self.device, self.executable, self.interface = device, executable, interface
        self.grid, self.workgroups = grid.workgroups, launched_grid(interface, grid.workgroups)
        self.threads = grid.threads if interface.threads is Threads.GUARDED else (0, 0, 0)
        self.values = dict(given)
        self.own: dict[Role, Bound] = {}
        for argument in interface.arguments:
            if argument.role in (Role.RESUME, Role.STATUS, Role.SCRATCH, Role.LOG):
                self.values[argument.name] = self.own[argument.role] = self._allocate(argument)

    def _allocate(self, argument: Argument) -> Bound:
        words = argument.count + argument.per_workgroup * prod(self.workgroups)
        if words >> 32:
            raise LaunchError(
                f"this grid needs {words:,} words to keep its values across a grid sync",
                code="E-LIMIT",
                fix="launch fewer workgroups, so that it needs fewer than 2^32.",
            )
        nbytes = 4 * _WORDS.get(argument.role, words)
        return Bound(allocate(self.device, nbytes, f"the kernel's {argument.role}"), nbytes)

    def run(self) -> None:
        """Launch every phase. This waits only if the host has something to read."""
        if Role.RESUME not in self.own:
            for phase in range(self.interface.phases):
                if not self._exchange_before(phase):
                    break
                self._dispatch(phase)
        else:
            resume, phase = self.own[Role.RESUME], 0
            while True:
                self._dispatch(phase)
                phase = int(read_all(self.device, resume).view(np.uint32)[0])
                if not phase or self._status()[0] or not self._exchange_before(phase):
                    break
                self.device.clear(resume.memory)
        if Role.LOG in self.own:
            self._print(self.own[Role.LOG])
        self._raise_trap()

    def _exchange_before(self, phase: int) -> bool:
        """Run the collective that leads to a phase, if one does. False if a trap stops it."""
        for exchange in self.interface.exchanges:
            if exchange.phase == phase:
                if self._status()[0]:
                    return False
                assert self.exchanger is not None
                self.exchanger(exchange)
        return True

    def _dispatch(self, phase: int) -> None:
        # The reference runs IR that may still ask for the caller's grid.
        extra = {"grid": self.grid} if self.device.conversion is None else {}
        for base, size in grids.dispatches(self.workgroups, self.device.limits.workgroups):
            values = [self._value(argument, phase, base) for argument in self.interface.arguments]
            self.executable.dispatch(values, size, **extra)

    def _value(self, argument: Argument, phase: int, base: Size) -> Any:
        match argument.role:
            case Role.LENGTH:
                buffer = self.values[argument.of]
                assert isinstance(buffer, Bound)
                return 8 * buffer.nbytes // argument.bits
            case Role.GRID:
                return self.grid[argument.axis]
            case Role.BASE:
                return base[argument.axis]
            case Role.ZERO:
                return self.threads[argument.axis] % (1 << 32) if argument.or_threads else 0
            case Role.PHASE:
                return phase
            case _:
                value = self.values[argument.name]
                return value.memory if isinstance(value, Bound) else value

    def _status(self) -> list[int]:
        if Role.STATUS not in self.own:
            return [0, 0]
        words: list[int] = read_all(self.device, self.own[Role.STATUS]).view(np.uint32).tolist()
        return words

    def _raise_trap(self) -> None:
        number, address = self._status()
        if not number:
            return
        site = self.interface.traps[number - 1]
        if not site.device_limit:
            raise TrapError(site.tag, address, site.place)
        raise DeviceError(
            f"{self.device.name} cannot run this launch: {site.tag}",
            code="E-LIMIT",
            fix="use another backend or device, or give each lane less to do in one launch.",
            place=site.place,
        )

    def _print(self, log: Bound) -> None:
        asked = int(self.device.read(log.memory, 0, 4).view(np.uint32)[0])
        data = self.device.read(log.memory, 4, min(4 * asked, log.nbytes - 4)).tobytes()
        at = 0
        while at < len(data):
            site = self.interface.prints[int.from_bytes(data[at : at + 4], "little")]
            scalars = [BY_NAME[name] for name in site.scalars]
            widths = [max(scalar.bits, 32) // 8 for scalar in scalars]
            if (at := at + 4) + sum(widths) > len(data):
                break
            values = []
            for scalar, width in zip(scalars, widths, strict=True):
                values.append(scalar.array(int.from_bytes(data[at : at + width], "little"))[0])
                at += width
            print(printed_line(site.template, values))
        if 4 * asked > len(data):
            warn(
                f"the kernel printed more than the {log.nbytes:,} bytes of its log hold",
                code="W-PRINT-LOST",
                fix="print from fewer lanes.",
            )
