"""Traps as ordinary code. No target's own trap can be survived, or carries a tag."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.base import place_of
from vyre.dialects.interface import Role, TrapSite
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase


@dataclass(frozen=True)
class LowerTrapsPass(KernelPass):
    """Turn each trap into a record in the status buffer and a return."""

    name = "vyre-lower-traps"

    def run(self, function: kernel.FuncOp) -> None:
        sites = {site: number for number, site in enumerate(function.interface.traps)}
        for op in ops_of(function, kernel.TrapOp):
            site = TrapSite(op.tag.data, place_of(op), op.device_limit is not None)
            code = sites.setdefault(site, len(sites)) + 1
            b, status = kernel.Builder.before(op), function.require(Role.STATUS)
            is_first = b.compare_exchange(status, 0, 0, code, in_bounds=True) == 0
            b.store(status, 1, op.address, is_first, in_bounds=True)
            b.insert(kernel.ReturnOp())
            erase(op)
        function.update(traps=tuple(sites))
