"""Runs: accesses of one block, a constant apart in one buffer, that can be brought together.

A run of loads can gather at its first member, and a run of stores at its last. Loads may pass
loads. A store may only pass accesses that are known to be elsewhere. Nothing passes an op with
regions, or one that synchronises.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from xdsl.ir import Block, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.scalars import I32
from vyre.passes.analysis.affine import Terms, linear
from vyre.passes.analysis.kinds import ACCESSES, KINDS, PURE, Kind, footprint, is_plain


class Run(NamedTuple):
    terms: Terms
    writes: bool
    members: dict[int, kernel.AccessOp]
    """By signed offset, in program order."""


def is_simple(op: kernel.AccessOp) -> bool:
    """Whether an access is a plain load or store of one element, without a mask."""
    return type(op) in (kernel.LoadOp, kernel.StoreOp) and is_plain(op) and op.mask is None


def runs_of(block: Block, admits: Callable[[kernel.AccessOp], bool]) -> Iterator[Run]:
    """The runs of admitted accesses under a block. Each may be rewritten as it is given."""
    open_runs: dict[SSAValue, dict[Terms, Run]] = {}
    for op in list(ops_in(block)):
        if (kind := KINDS[type(op)]) in PURE:
            continue
        if kind in ACCESSES and is_plain(op):
            access = cast(kernel.AccessOp, op)
            yield from _add(access, admits(access), open_runs.setdefault(op.operands[0], {}))
        elif kind is Kind.MEMORY and not (effects := footprint(op)).is_opaque:
            for buffer in list(filter(effects.may_access, open_runs)):
                yield from open_runs.pop(buffer).values()
        else:
            while open_runs:
                yield from open_runs.popitem()[1].values()
            for inner in blocks_of(op):
                yield from runs_of(inner, admits)


def _add(op: kernel.AccessOp, is_admitted: bool, runs: dict[Terms, Run]) -> Iterator[Run]:
    """Add an access to its buffer's runs, which are all of loads or else one of stores."""
    if not runs and not is_admitted:
        return
    (terms, bits), writes = linear(op.index), op.writes
    offset, run = int(I32.decode(bits)), runs.get(terms)
    joins = is_admitted and run is not None and run.writes == writes and offset not in run.members
    if runs and not joins and (writes or next(iter(runs.values())).writes):
        yield from runs.values()
        runs.clear()
    if is_admitted:
        runs.setdefault(terms, Run(terms, writes, {})).members.setdefault(offset, op)
