"""Vector loads and stores.

Plain accesses of one block to consecutive elements become one, if all are known to be in bounds
and the first index is a multiple of their number. Loads gather at the first of them and stores at
the last, so a run ends at anything that either could not cross. The buffer's record then asks for
an aligned array; the runtime compiles scalar code for a caller who has none.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.ir import Block, BlockArgument, SSAValue

from vyre.dialects import kernel
from vyre.passes.optimize.edits import RewritePass, forward
from vyre.passes.optimize.kinds import ACCESSES, KINDS, PURE, is_plain
from vyre.passes.optimize.linear import Linear, Terms, linear

_Run: TypeAlias = dict[int, kernel.AccessOp]
"""Accesses whose indices differ only in their offsets, by offset and in program order."""


def is_candidate(op: kernel.AccessOp) -> bool:
    return (
        type(op) in (kernel.LoadOp, kernel.StoreOp)
        and op.in_bounds is not None
        and is_plain(op)
        and op.guard is None
        and op.layout.element.bits >= 32
    )


class _Vectorizer:
    def __init__(self, function: kernel.FuncOp) -> None:
        self.function, self.changed = function, False

    def visit(self, block: Block) -> None:
        runs: dict[SSAValue, dict[tuple[Terms, bool], _Run]] = {}
        for op in list(block.ops):
            kind = KINDS[type(op)]
            if kind in ACCESSES and is_plain(op):
                self._add(cast(kernel.AccessOp, op), runs.setdefault(op.operands[0], {}))
            elif kind not in PURE:
                while runs:
                    self._end(runs.popitem()[1])
                for region in op.regions:
                    self.visit(region.block)

    def _add(self, op: kernel.AccessOp, runs: dict[tuple[Terms, bool], _Run]) -> None:
        """Loads may pass each other. Stores may only pass those that are known to be elsewhere."""
        terms, offset = linear(op.index)
        key, writes = (terms, op.writes), op.writes
        joins = key in runs and offset not in runs[key] and is_candidate(op)
        if runs and not joins and (writes or next(iter(runs))[1]):
            self._end(runs)
        if is_candidate(op):
            runs.setdefault(key, {}).setdefault(offset, op)

    def _end(self, runs: dict[tuple[Terms, bool], _Run]) -> None:
        for (terms, _), run in runs.items():
            if len(run) > 1:
                self._merge_all(terms, run)
        runs.clear()

    def _merge_all(self, terms: Terms, run: _Run) -> None:
        position = {offset: k for k, offset in enumerate(run)}
        bits = next(iter(run.values())).layout.element.bits
        for width in (4, 2) if bits == 32 else (2,):
            for start in list(run):
                offsets = range(start, start + width)
                if all(k in run for k in offsets) and Linear(terms, start).is_multiple_of(width):
                    members = [run.pop(offset) for offset in offsets]
                    pick = max if members[0].writes else min
                    self._merge(members, pick(offsets, key=position.__getitem__) - start)

    def _merge(self, members: list[kernel.AccessOp], anchor: int) -> None:
        op = members[anchor]
        b, buffer, width = kernel.Builder.before(op), op.buffer, len(members)
        if op.writes:
            values = [member.data[0] for member in members]
            b.insert(kernel.StoreVectorOp(buffer, members[0].index, values, in_bounds=True))
        else:
            index = (b[op.index] - anchor).ssa if anchor else op.index
            values = list(
                b.insert(kernel.LoadVectorOp(buffer, index, width, in_bounds=True)).results
            )
        if isinstance(buffer, BlockArgument):
            needed = width * op.layout.element.bits // 8
            alignment = max(needed, self.function.argument_of(buffer).alignment)
            self.function.describe(buffer, alignment=alignment)
        for member, value in zip(members, values, strict=True):
            forward(member, [value] if member.results else [])
        self.changed = True


@dataclass(frozen=True)
class VectorizePass(RewritePass):
    """Merge accesses to consecutive elements into vector accesses."""

    name = "vyre-vectorize"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        vectorizer = _Vectorizer(function)
        vectorizer.visit(function.body)
        return vectorizer.changed
