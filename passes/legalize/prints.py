"""Prints as records in a buffer, which the launcher formats. WGSL has no other way."""

from __future__ import annotations

from dataclasses import dataclass

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.interface import PrintSite, Role
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import erase
from vyre.passes.words import to_words

LOG_WORDS = 1 << 20


@dataclass(frozen=True)
class LowerPrintsPass(KernelPass):
    """Turn each print into a record in the log buffer."""

    name = "vyre-lower-prints"

    def run(self, function: kernel.FuncOp) -> None:
        sites = list(function.interface.prints)
        for op in ops_of(function, kernel.PrintOp):
            b, log = kernel.Builder.before(op), function.require(Role.LOG, count=LOG_WORDS)
            values = [b[value] for value in op.values]
            record = [b.constant(len(sites)), *(word for x in values for word in to_words(x))]
            sites.append(PrintSite(op.template.data, tuple(x.scalar.name for x in values)))
            # A full log stops counting, so that the count cannot wrap around.
            has_room = b.load(log, 0, order=Order.RELAXED) < LOG_WORDS
            start = b.atomic(kernel.Update.ADD, log, 0, len(record), has_room)
            for offset, word in enumerate(record, 1):
                b.store(log, start + offset, word, has_room)
            erase(op)
        function.update(prints=tuple(sites))
