"""Tables that do not go into the target's text, as selects or as a buffer of the launcher's.

A driver parses a large array of constants slowly, and some give each thread a copy of it. A device
also binds few buffers, so the tables of one element type share one, each at an offset.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.rewriter import Rewriter

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.operators import select
from vyre.passes.base import KernelPass
from vyre.passes.edits import erase, replace
from vyre.passes.legalize.bounds import GuardBoundsPass, resolve_lengths

_ALIGNMENT = 16
"""The alignment of each table in its buffer, in bytes: enough for a vector."""


def _tables_in(function: kernel.FuncOp) -> list[kernel.TableOp]:
    return [op for op in function.body.ops if type(op) is kernel.TableOp]


def _select(table: kernel.TableOp, load: kernel.AccessOp) -> None:
    b, scalar = kernel.Builder.before(load), table.layout.element.scalar
    for offset, result in enumerate(load.results):
        value = b.constant(0, scalar)
        for k in range(table.layout.count - offset):
            element = b.value(kernel.ConstantOp(table.bits_at(k + offset), scalar))
            value = select(b[load.index] == k, element, value)
        if load.mask is not None:
            value = select(b[load.mask], value, 0)
        result.replace_all_uses_with(value.ssa)
    erase(load)


@dataclass(frozen=True)
class TablesToSelectsPass(KernelPass):
    """Replace the loads of each table that has at most `most` elements by selects."""

    name = "vyre-tables-to-selects"
    most: int = 8

    def run(self, function: kernel.FuncOp) -> None:
        for table in _tables_in(function):
            if table.layout.count <= self.most:
                for load in resolve_lengths(table):
                    _select(table, load)
                if table.result.first_use is None:
                    erase(table)


def _bind(
    function: kernel.FuncOp, element: kernel.Element, tables: Sequence[kernel.TableOp]
) -> None:
    contents, size = bytearray(), element.bits // 8
    for table in tables:
        for load in resolve_lengths(table):
            if contents:
                index = kernel.Builder.before(load)[load.index] + len(contents) // size
                load.operands[1] = index.ssa
        contents += table.contents.data + bytes(-table.layout.nbytes % _ALIGNMENT)
    layout = kernel.Layout(element, kernel.Space.READ, len(contents) // size)
    record = {"dtype": element.dtype.name, "bits": element.bits, "count": layout.count}
    argument = function.require(Role.TABLE, **record, contents=contents.hex())
    buffer = Rewriter.replace_value_with_new_type(argument, kernel.BufferType(layout))
    for table in tables:
        replace(table, buffer)


@dataclass(frozen=True)
class BindTablesPass(KernelPass):
    """Move the tables of more than `above` bytes into arguments that the launcher supplies."""

    name = "vyre-bind-tables"
    above: int = 0

    def run(self, function: kernel.FuncOp) -> None:
        by_element = defaultdict(list)
        for table in _tables_in(function):
            if table.layout.nbytes > self.above:
                by_element[table.layout.element].append(table)
        if by_element:
            GuardBoundsPass().run(function)  # while each table still has its own length
        for element, tables in by_element.items():
            _bind(function, element, tables)
