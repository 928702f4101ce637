"""Making a failing case small, while it stays valid and free of races, and fails the same way."""

from __future__ import annotations

from dataclasses import replace

from xdsl.ir import Operation

from vyre.common.errors import VyreError
from vyre.dialects import program
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.compare import Comparison, Failure
from vyre.tools.fuzz.generate import OWNERS
from vyre.tools.fuzz.statements import INDIVISIBLE
from vyre.tools.shrink import Shrinker

_ATTEMPTS = 2000


def shrink(case: Case, failure: Failure) -> Case:
    """A smaller case that fails on the same route."""

    def fails(candidate: Case) -> bool:
        try:
            comparison = Comparison(candidate)
        except VyreError:
            return False
        again = comparison.check(failure.route, blame=False) if comparison.is_valid else None
        return again is not None and again.code == failure.code

    def with_least_grid(case: Case) -> Case:
        return smaller if fails(smaller := replace(case, grid=(1, 1, 1))) else case

    case = with_least_grid(case)
    shrinker = Shrinker(
        case.program, lambda x: fails(replace(case, program=x)), _editable, _ATTEMPTS
    )
    declared = {op.label.data for op in program.kernel_of(shrinker.run()).buffers}
    inputs = {name: data for name, data in case.inputs.items() if name in declared}
    return with_least_grid(replace(case, program=shrinker.best, inputs=inputs))


def _editable(op: Operation) -> list[Operation]:
    """The ops under this one, but for those that keep the result independent of the schedule."""
    found = []
    for inner in (inner for region in op.regions for inner in region.ops):
        if not _names_owner(inner):
            found.append(inner)
        if not (isinstance(inner, program.RegionOp) and inner.generator.data == INDIVISIBLE):
            found += _editable(inner)
    return found


def _names_owner(op: Operation) -> bool:
    """Whether the op is part of the value of a variable that says which elements a thread owns."""
    return any(
        user.variable.data in OWNERS if isinstance(user, program.LetOp) else _names_owner(user)
        for user in (use.operation for result in op.results for use in result.uses)
    )
