"""Making a failing case small.

Edits are tried on a copy, the boldest first, and one is kept if the program is still valid, still
free of races, and still fails the same way. This goes on until no edit is kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from xdsl.ir import Operation, SSAValue

from vyre.common.errors import VyreError
from vyre.dialects import program
from vyre.dialects.scalars import BOOL, F32, F64, I32, I64, U32, U64, Scalar
from vyre.tools.fuzz.case import Case
from vyre.tools.fuzz.compare import Comparison, Failure
from vyre.tools.fuzz.generate import OWNERS
from vyre.tools.fuzz.statements import INDIVISIBLE

_Edit: TypeAlias = Callable[[Sequence[Operation]], None]
"""A change to a program, given its editable ops in pre-order."""
_LITERALS = ((1, U32), (1, BOOL), (0, BOOL), (1, I32), (1, F32), (1, U64), (1, I64), (1, F64))


def shrink(case: Case, failure: Failure, attempts: int = 2000) -> Case:
    """A smaller case that fails on the same route. It gives up after so many attempts."""

    def fails(candidate: Case) -> bool:
        nonlocal attempts
        attempts -= 1
        try:
            comparison = Comparison(candidate)
        except VyreError:
            return False
        again = comparison.check(failure.route, blame=False) if comparison.is_valid else None
        return again is not None and again.code == failure.code

    size_before = None
    while attempts > 0 and (size := len(_editable(case.program))) != size_before:
        size_before = size
        if case.grid != (1, 1, 1) and fails(smaller := replace(case, grid=(1, 1, 1))):
            case = smaller
        for edits_of in (_deletions, _simplifications):
            done = 0
            while attempts > 0 and (edits := list(edits_of(_editable(case.program)))[done:]):
                for edit in edits[:attempts]:
                    candidate = replace(case, program=case.program.clone())
                    edit(_editable(candidate.program))
                    if fails(candidate):
                        case = candidate
                        break
                    done += 1
    declared = {op.label.data for op in program.kernel_of(case.program).buffers}
    return replace(case, inputs={k: data for k, data in case.inputs.items() if k in declared})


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
    """Whether the op is part of the value of a variable that says which elements a lane owns."""
    while op.results and (use := op.results[0].first_use) is not None:
        op = use.operation
        if isinstance(op, program.LetOp):
            return op.variable.data in OWNERS
    return False


def _is_statement(op: Operation) -> bool:
    is_fixed = isinstance(op, program.KernelOp | program.ConditionOp)
    return not is_fixed and all(result.first_use is None for result in op.results)


def _deletions(ops: Sequence[Operation]) -> Iterator[_Edit]:
    """Each statement, from the last: that frees the variables and buffers that come earlier."""
    for at in reversed(range(len(ops))):
        if _is_statement(ops[at]) and not ops[at].regions:
            yield partial(_delete, at)
    for at, op in enumerate(ops):
        if _is_statement(op) and op.regions:
            yield partial(_delete, at)


def _simplifications(ops: Sequence[Operation]) -> Iterator[_Edit]:
    for at in reversed(range(len(ops))):
        op = ops[at]
        if isinstance(op, program.IfOp | program.ForOp | program.WhileOp | program.BlockOp):
            yield from (partial(_unwrap, at, arm) for arm in range(len(op.regions)))
        elif len(op.results) == 1 and not _is_statement(op) and type(op) is not program.LiteralOp:
            yield from (partial(_forward, at, n) for n in range(len(op.operands)))
            if op.operands or type(op) is program.VarOp:
                yield from (partial(_make_literal, at, *literal) for literal in _LITERALS)


def _erase(op: Operation) -> None:
    """Erase an op, and the expressions that only it used."""
    operands = list(op.operands)
    op.detach()
    op.erase(safe_erase=False)
    for operand in operands:
        owner = operand.owner
        if isinstance(owner, Operation) and owner.parent is not None and _is_statement(owner):
            _erase(owner)


def _delete(at: int, ops: Sequence[Operation]) -> None:
    _erase(ops[at])


def _unwrap(at: int, arm: int, ops: Sequence[Operation]) -> None:
    """Put the statements of one region in the place of their owner."""
    op = ops[at]
    assert op.parent is not None
    if isinstance(op, program.ForOp):
        op.parent.insert_op_before(program.LetOp(op.variable.data, op.lower), op)
    for inner in list(op.regions[arm].ops):
        if not isinstance(inner, program.ConditionOp):
            inner.detach()
            op.parent.insert_op_before(inner, op)
    _erase(op)


def _substitute(op: Operation, value: SSAValue) -> None:
    op.results[0].replace_all_uses_with(value)
    _erase(op)


def _forward(at: int, operand: int, ops: Sequence[Operation]) -> None:
    _substitute(ops[at], ops[at].operands[operand])


def _make_literal(at: int, number: int, scalar: Scalar, ops: Sequence[Operation]) -> None:
    literal, op = program.LiteralOp(scalar.encode(number), scalar), ops[at]
    assert op.parent is not None
    op.parent.insert_op_before(literal, op)
    _substitute(op, literal.result)
