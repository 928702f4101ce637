"""Accesses a constant apart: one bounds check for all of them, and vectors of consecutive ones."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.operators import Flag
from vyre.passes.analysis.affine import Linear
from vyre.passes.analysis.kinds import is_plain
from vyre.passes.base import RewritePass
from vyre.passes.edits import replace, run_only_if
from vyre.passes.optimize.adjacent_accesses import Run, is_simple, runs_of

_FEWEST_SHARING = 4
_WIDEST_SPAN = 1 << 24


def _gather(run: Run) -> tuple[kernel.Builder, kernel.Value]:
    """A builder where the run gathers, and its least index there."""
    offset, op = list(run.members.items())[-1 if run.writes else 0]
    b, least = kernel.Builder.before(op), min(run.members)
    if run.writes or offset == least:
        return b, b[run.members[least].index]
    return b, b[op.index] - (offset - least)


def _replace(members: list[kernel.AccessOp], loaded: list[SSAValue]) -> None:
    for k, member in enumerate(members):
        replace(member, *loaded[k : k + 1])


def _is_checked(op: kernel.AccessOp) -> bool:
    return op.in_bounds is None and is_simple(op) and op.layout.space.is_global


def _is_aligned_pair(run: Run) -> bool:
    """Two accesses repay a branch only if they can then be one vector."""
    least = min(run.members)
    return least + 1 in run.members and Linear(run.terms, least).is_multiple_of(2)


def _share_check(run: Run) -> bool:
    least, members = min(run.members), list(run.members.values())
    is_too_short = len(members) < _FEWEST_SHARING and not _is_aligned_pair(run)
    if is_too_short or (span := max(run.members) - least) > _WIDEST_SPAN:
        return False
    (b, first), buffer = _gather(run), members[0].buffer

    def access_all(fits: bool) -> list[kernel.Value]:
        loaded = []
        for offset, op in run.members.items():
            b.location = op.location
            index = first.apply("add", offset - least, flag=Flag.NO_WRAP if fits else None)
            if run.writes:
                b.store(buffer, index, op.data[0], in_bounds=fits)
            else:
                loaded.append(b.load(buffer, index, in_bounds=fits))
        return loaded

    fits = first < b.length(buffer).apply("max", span) - span
    results = b.if_(fits, lambda: access_all(True), lambda: access_all(False))
    _replace(members, [result.ssa for result in results])
    return True


@dataclass(frozen=True)
class ShareChecksPass(RewritePass):
    """Test once whether a run of accesses is in bounds, and check each only if it is not."""

    name = "vyre-share-checks"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        return sum(map(_share_check, runs_of(function.body, _is_checked))) > 0


def suits_a_vector(op: kernel.AccessOp) -> bool:
    return op.mask is None and _suits_a_masked_vector(op)


def _suits_a_masked_vector(op: kernel.AccessOp) -> bool:
    is_access = type(op) in (kernel.LoadOp, kernel.StoreOp) and is_plain(op)
    return is_access and op.in_bounds is not None and op.layout.element.bits >= 32


def _merge(function: kernel.FuncOp, run: Run) -> None:
    members = [run.members[offset] for offset in sorted(run.members)]
    (b, first), buffer, width = _gather(run), members[0].buffer, len(members)
    if run.writes:
        values = [member.data[0] for member in members]
        vector: Operation = kernel.StoreVectorOp(buffer, first.ssa, values, in_bounds=True)
    else:
        vector = kernel.LoadVectorOp(buffer, first.ssa, width, in_bounds=True)
    mask = members[0].mask
    b.insert(vector)
    if isinstance(buffer, BlockArgument):
        needed = width * members[0].layout.element.bits // 8
        function.describe(buffer, alignment=max(needed, function.argument_of(buffer).alignment))
    _replace(members, list(vector.results))
    if mask is not None:
        run_only_if(vector, mask)


def _vectorize(function: kernel.FuncOp, run: Run) -> bool:
    left = dict(run.members)
    bits = next(iter(left.values())).layout.element.bits
    for width in (4, 2) if bits == 32 else (2,):
        groups: dict[int, dict[int, kernel.AccessOp]] = {}
        for offset, op in left.items():
            groups.setdefault(offset - offset % width, {})[offset] = op
        for start, members in groups.items():
            is_whole = len(members) == width and len({op.mask for op in members.values()}) == 1
            if is_whole and Linear(run.terms, start).is_multiple_of(width):
                _merge(function, run._replace(members=members))
                for offset in members:
                    del left[offset]
    return len(left) < len(run.members)


@dataclass(frozen=True)
class VectorizePass(RewritePass):
    """Merge accesses to consecutive elements that are in bounds, from a multiple of their number.

    Those under one mask become a vector in a branch. The buffer's record then asks for an aligned
    array, and the runtime compiles scalar code for a caller who has none.
    """

    name = "vyre-vectorize"

    def rewrite(self, function: kernel.FuncOp) -> bool:
        runs = runs_of(function.body, _suits_a_masked_vector)
        return sum(_vectorize(function, run) for run in runs) > 0
