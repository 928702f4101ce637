"""Test-case reduction, for `vyre-reduce` and the fuzzer: making IR small while a test holds of it.

Each edit is made on a copy, which is kept if it is smaller, verifies, and passes the test. Ops are
first deleted in chunks that halve, as in delta debugging (Zeller and Hildebrandt, 2002), so that a
few ops among n are found in about log n tests each. Then the finer edits are tried one at a time.
This repeats until no edit is kept. An op of another dialect is edited by its types and traits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove, IsTerminator

from vyre.common.errors import VyreError
from vyre.dialects import kernel, program
from vyre.dialects.scalars import BOOL, BY_TYPE, F32, F64, I32, I64, U32, U64, Scalar
from vyre.dialects.symbols import kernels_of
from vyre.dialects.verifier import verify
from vyre.passes.edits import move_before, reshape

_Edit: TypeAlias = Callable[[Operation], None]
_Reduction: TypeAlias = Callable[[Operation], Iterator[_Edit]]
"""Gives the edits of one kind that fit an op. Each is then called on a copy of that op."""

_CONSTANTS = (kernel.ConstantOp, program.LiteralOp)
_BINDINGS = (program.LetOp, program.AssignOp)
_LITERALS = ((1, U32), (1, BOOL), (0, BOOL), (1, I32), (1, F32), (1, U64), (1, I64), (1, F64))


@dataclass
class Shrinker:
    """A search for the smallest module that passes a test."""

    best: ModuleOp
    """The smallest so far. The test must hold of the first."""
    test: Callable[[ModuleOp], bool]
    editable: Callable[[ModuleOp], list[Operation]] = lambda module: list(module.body.walk())
    """The ops that may change, in pre-order."""
    attempts: float = inf
    """How many more times the test may run."""

    def run(self) -> ModuleOp:
        before = None
        while self.best is not before:
            before = self.best
            for reduction in (_statement_deletions, _deletions):
                chunk = len(self._edits(reduction))
                while chunk:
                    self._sweep(reduction, chunk)
                    chunk = min(chunk // 2, len(self._edits(reduction)))
            for reduction in (_inlinings, _substitutions, _signature_edits):
                self._sweep(reduction, 1)
        return self.best

    def _edits(self, reduction: _Reduction) -> list[tuple[int, _Edit]]:
        """Each with its op's index, from the last op: that frees the values which come earlier."""
        ops = self.editable(self.best)
        return [(at, edit) for at in reversed(range(len(ops))) for edit in reduction(ops[at])]

    def _sweep(self, reduction: _Reduction, chunk: int) -> None:
        edits, done = self._edits(reduction), 0
        while done < len(edits) and self.attempts > 0:
            candidate = self.best.clone()
            ops = self.editable(candidate)
            for at, edit in edits[done : done + chunk]:
                if candidate.is_ancestor(ops[at]):
                    edit(ops[at])
            if self._is_better(candidate):
                self.best = candidate
                edits = self._edits(reduction)
            else:
                done += chunk

    def _is_better(self, candidate: ModuleOp) -> bool:
        if _size(candidate) >= _size(self.best) or _loses_symbol(candidate, self.best):
            return False
        try:
            verify(candidate)
        except VyreError:
            return False
        self.attempts -= 1
        return self.test(candidate)


def _size(module: ModuleOp) -> int:
    """A weight that each kept edit lowers, so that the search ends."""

    def weight(op: Operation) -> int:
        arguments = sum(len(block.args) for region in op.regions for block in region.blocks)
        return 2 + len(op.operands) + 2 * len(op.results) + arguments

    return sum(1 if isinstance(op, _CONSTANTS) else weight(op) for op in module.walk())


def _loses_symbol(module: ModuleOp, before: ModuleOp) -> bool:
    """Whether the last kernel has gone, or a function that is still called."""
    calls = (op for op in module.walk() if isinstance(op, kernel.CallOp | program.CallOp))
    lost = _functions(before) - _functions(module)
    has_lost_kernels = bool(kernels_of(before)) and not kernels_of(module)
    return has_lost_kernels or any(op.callee.data in lost for op in calls)


def _functions(module: ModuleOp) -> set[str]:
    kinds = kernel.DeviceFuncOp, program.FunctionOp
    return {op.label.data for op in module.ops if isinstance(op, kinds)}


# Deleting ops.


def _is_terminator(op: Operation) -> bool:
    return op.has_trait(IsTerminator) or isinstance(op, program.ConditionOp)


def _is_unused(op: Operation) -> bool:
    return not _is_terminator(op) and all(result.first_use is None for result in op.results)


def _statement_deletions(op: Operation) -> Iterator[_Edit]:
    """An op whose results are unused goes, with all that only it needed."""
    if _is_unused(op):
        yield _delete_tree


def _deletions(op: Operation) -> Iterator[_Edit]:
    """An op goes alone. In `vyre.kernel`, its users get zeros."""
    if _is_unused(op) or (_has_constants(op) and not isinstance(op, _CONSTANTS)):
        yield partial(_make_constants, 0)


def _delete_tree(root: Operation) -> None:
    pending = [root]
    while pending:
        if (op := pending.pop()).parent is not None and _is_unused(op):
            owners = (value.owner for inner in op.walk() for value in inner.operands)
            pending += [x for x in owners if isinstance(x, Operation) and not op.is_ancestor(x)]
            Rewriter.erase_op(op)


# Replacing results with simpler values.


def _has_constants(op: Operation) -> bool:
    """Whether a `vyre.kernel.constant` can stand for each result."""
    owner = op.parent_op()
    while owner is not None and not owner.has_trait(IsolatedFromAbove):
        owner = owner.parent_op()
    is_lowered = owner is not None and owner.name.startswith("vyre.kernel.")
    return is_lowered and bool(op.results) and all(type in BY_TYPE for type in op.result_types)


def _make_constants(number: int, op: Operation) -> None:
    for result in op.results:
        if result.first_use is not None:
            result.replace_all_uses_with(kernel.Builder.before(op).ssa(number, Scalar.of(result)))
    Rewriter.erase_op(op)


def _substitutions(op: Operation) -> Iterator[_Edit]:
    """An op gives way to an operand, to an earlier value, or to a constant."""
    if _is_unused(op) or not op.results:
        return
    for index, operand in enumerate(op.operands):
        if op.result_types == (operand.type,):
            yield partial(_forward_operand, index)
    if isinstance(op, program.VarOp):
        yield _forward_binding
    if isinstance(op, program.ExpressionOp | program.CallOp):
        if not isinstance(op, _CONSTANTS):
            yield from (partial(_make_literals, *literal) for literal in _LITERALS)
        return
    yield _reuse_earlier_values
    if _has_constants(op):
        yield partial(_make_constants, 1)


def _forward_operand(index: int, op: Operation) -> None:
    Rewriter.replace_op(op, [], [op.operands[index]])


def _earlier_ops(op: Operation) -> Iterator[Operation]:
    """The ops before this one in its block and in those around it, and their owners, backwards."""
    while (earlier := op.prev_op or op.parent_op()) is not None:
        is_owner = op.prev_op is None
        yield (op := earlier)
        if is_owner and op.has_trait(IsolatedFromAbove):
            return


def _forward_binding(op: Operation) -> None:
    assert isinstance(op, program.VarOp)
    for earlier in _earlier_ops(op):
        if isinstance(earlier, _BINDINGS) and earlier.variable == op.variable:
            Rewriter.replace_op(op, [], earlier.operands)
            return


def _reuse_earlier_values(op: Operation) -> None:
    nearest: dict[Attribute, SSAValue] = {}
    for earlier in reversed(list(_earlier_ops(op))):
        inside = (b for region in earlier.regions for b in region.blocks if b.is_ancestor(op))
        values = earlier.results if (block := next(inside, None)) is None else block.args
        nearest |= {value.type: value for value in values}
    if all(type in nearest for type in op.result_types):
        Rewriter.replace_op(op, [], [nearest[type] for type in op.result_types])


def _make_literals(number: int, scalar: Scalar, op: Operation) -> None:
    literals = [program.LiteralOp(scalar.encode(number), scalar) for _ in op.results]
    Rewriter.insert_op(literals, InsertPoint.before(op))
    Rewriter.replace_op(op, [], [literal.result for literal in literals])


# Regions and signatures.


def _inlinings(op: Operation) -> Iterator[_Edit]:
    """An arm of a branch, or one iteration of a loop, takes the place of its owner."""
    for index, region in enumerate(op.regions):
        if len(region.blocks) == 1 and not op.has_trait(IsolatedFromAbove):
            yield partial(_inline, index)


def _inline(index: int, op: Operation) -> None:
    block = op.regions[index].block
    starts = op.starts if isinstance(op, kernel.LoopLikeOp) else ()
    last = block.last_op if block.last_op and _is_terminator(block.last_op) else None
    own = kernel.JumpOp if isinstance(op, kernel.LoopLikeOp) else kernel.YieldOp
    is_exit = isinstance(last, kernel.TerminatorOp) and not isinstance(last, own)
    gives = last.operand_types if last else ()
    if len(starts) != len(block.args) or (op.results and not is_exit and gives != op.result_types):
        return
    for argument, start in zip(block.args, starts, strict=True):
        argument.replace_all_uses_with(start)
    if isinstance(op, program.ForOp):
        Rewriter.insert_op(program.LetOp(op.variable.data, op.lower), InsertPoint.before(op))
    move_before([inner for inner in block.ops if is_exit or inner is not last], op)
    if is_exit:  # Nothing after it is reached.
        assert op.parent is not None
        for unreached in reversed(list(op.parent.ops)[op.parent.get_operation_index(op) :]):
            Rewriter.erase_op(unreached)
    else:
        Rewriter.replace_op(op, [], last.operands if last and op.results else ())


def _signature_edits(op: Operation) -> Iterator[_Edit]:
    """A kernel loses an unused argument, a branch an unused result, or a loop a carried value."""
    if isinstance(op, kernel.FuncOp):
        yield from (partial(_drop_argument, x.index) for x in op.body.args if x.first_use is None)
    elif isinstance(op, kernel.IfOp):
        yield from (partial(_drop_result, x.index) for x in op.results if x.first_use is None)
    elif isinstance(op, kernel.LoopLikeOp):
        yield from (partial(_drop_result, x.index) for x in op.results)


def _drop_argument(index: int, op: Operation) -> None:
    assert isinstance(op, kernel.FuncOp)
    op.body.erase_arg(op.body.args[index])
    op.update(arguments=tuple(x for n, x in enumerate(op.interface.arguments) if n != index))


def _drop_result(index: int, op: Operation) -> None:
    """A loop-carried value keeps its initial value."""
    operands, kept = list(op.operands), [x for x in op.results if x.index != index]
    jumps: Sequence[Operation]
    if isinstance(op, kernel.LoopLikeOp):
        jumps, carried = kernel.jumps_of(op), op.carried[index]
        initial = operands.pop(index - len(op.results))
        for value in (carried, op.results[index]):
            value.replace_all_uses_with(initial)
        op.body.erase_arg(carried)
    else:
        jumps = [x for region in op.regions for x in region.ops if isinstance(x, kernel.YieldOp)]
    for jump in jumps:
        jump.operands = [x for n, x in enumerate(jump.operands) if n != index]
    new = reshape(op, operands, [result.type for result in kept])
    for old, result in zip(kept, new.results, strict=True):
        old.replace_all_uses_with(result)
    Rewriter.erase_op(op)
