"""The general launch: its phases and dispatches, and what it reports back."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from vyre.common.errors import DeviceError, LaunchError, TrapError, warn
from vyre.dialects.interface import Exchange, Role
from vyre.dialects.kernel.cooperation import printed_line
from vyre.dialects.scalars import BY_NAME
from vyre.runtime.launch import grids
from vyre.runtime.launch.arrays import DeviceArray
from vyre.runtime.launch.plan import LaunchPlan, Values


class Launch:
    """Runs a kernel once, on buffers that are already on the device."""

    def __init__(
        self,
        plan: LaunchPlan,
        given: Values,
        grid: grids.Grid,
        exchanger: Callable[[Exchange], None] | None = None,
    ) -> None:
        interface = plan.interface
        if interface.exchanges and exchanger is None:
            raise LaunchError(
                f"`{interface.name}` has collectives among ranks, and no communicator",
                code="E-NO-COMM",
                fix="compile it with `comm=`, or run it with `--distributed`.",
            )
        self.plan, self.device, self.interface = plan, plan.device, interface
        self.grid, self.workgroups, self.exchanger = grid, plan.launched(grid.workgroups), exchanger
        self.values, self.own = dict(given), dict[Role, DeviceArray]()
        for _, argument in plan.own:
            buffer = plan.allocate(argument, prod(self.workgroups))
            self.values[argument.name] = self.own[argument.role] = buffer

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
                phase = int(resume.read()[0])
                if not phase or self._status()[0] or not self._exchange_before(phase):
                    break
                resume.clear()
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
        plan, (grid, threads) = self.plan, self.grid
        for base, size in grids.dispatches(self.workgroups, self.device.limits.workgroups):
            arguments = plan.arguments(self.values, grid, threads, base, phase)
            plan.executable.dispatch(arguments, size, grid)

    def _status(self) -> list[int]:
        if Role.STATUS not in self.own:
            return [0, 0]
        words: list[int] = self.own[Role.STATUS].read().tolist()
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

    def _print(self, log: DeviceArray) -> None:
        asked = int(log.read(0, 1)[0])
        data = log.read(1, 1 + asked).tobytes()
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
