"""Traps as ordinary code. No target's own trap can be survived, or carries a tag."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.interface import Role, TrapSite
from vyre.dialects.kernel.builder import Input
from vyre.passes.base import KernelPass, ops_of, replace


def _record(b: kernel.Builder, function: kernel.FuncOp, number: int, address: Input) -> None:
    status = function.require(Role.STATUS)
    is_first = b.compare_exchange(status, 0, 0, number + 1, in_bounds=True) == 0
    b.store(status, 1, address, is_first, in_bounds=True)


def record_trap(b: kernel.Builder, function: kernel.FuncOp, site: TrapSite, address: Input) -> None:
    """Tell the host of a trap, unless another lane was first. The lane goes on."""
    if site not in function.interface.traps:
        function.update(traps=(*function.interface.traps, site))
    _record(b, function, function.interface.traps.index(site), address)


@dataclass(frozen=True)
class LowerTrapsPass(KernelPass):
    """Turns each trap into a record in the status buffer and a return."""

    name = "vyre-lower-traps"

    def run(self, function: kernel.FuncOp) -> None:
        sites = {site: number for number, site in enumerate(function.interface.traps)}
        for op in ops_of(function, kernel.TrapOp):
            site = TrapSite(op.tag.data, place_of(op), op.device_limit is not None)
            b = kernel.Builder.before(op)
            _record(b, function, sites.setdefault(site, len(sites)), op.address)
            b.insert(kernel.ReturnOp())
            replace(op)
        function.update(traps=tuple(sites))
