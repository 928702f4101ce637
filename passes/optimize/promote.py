"""Private arrays as SSA values: scalar replacement of aggregates, and then mem2reg.

If every index of an array is a constant, each element is a variable. One sweep keeps the current
value of each. A branch or a loop gets a result for each element that is stored to inside it, and
`vyre-dce` drops those that nothing reads.

    store a[0], x                       y = if c { yield f(x) } else { yield x }
    if c { store a[0], f(load a[0]) }
    y = load a[0]

An index that follows from the counters of short loops becomes a constant once they are unrolled.
That is done if it frees a whole array, and one small enough for the registers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.base import blocks_of, ops_in
from vyre.dialects.kernel import Builder, constant_bits
from vyre.dialects.operators import select
from vyre.passes.analysis.block_summary import trip_count
from vyre.passes.analysis.kinds import KINDS, LOOPS, Kind
from vyre.passes.base import RewritePass, walk
from vyre.passes.edits import add_results, erase, replace
from vyre.passes.legalize.bounds import resolve_lengths
from vyre.passes.optimize.simplify import simplify
from vyre.passes.optimize.unroll import unroll

_MOST_UNROLLED_BYTES = 512
"""The largest array for which loops are unrolled: half of a GPU thread's registers."""
_MOST_NEW_OPS = 4096

_Element: TypeAlias = tuple[SSAValue, int]
_Values: TypeAlias = dict[_Element, SSAValue]


def _users(array: kernel.AllocOp) -> list[Operation]:
    return [use.operation for use in array.result.uses]


def _around(op: Operation) -> list[Operation]:
    """The ops around an op, inside its function."""
    parents = []
    while (parent := op.parent_op()) is not None and type(parent) is not kernel.FuncOp:
        parents.append(op := parent)
    return parents


def _indices(array: kernel.AllocOp) -> list[SSAValue] | None:
    """The indices of an array's accesses, if the sweep understands every op that uses it."""
    users = [op for op in _users(array) if type(op) is not kernel.LengthOp]
    is_understood = all(
        type(op) in (kernel.LoadOp, kernel.StoreOp, kernel.ClearOp)
        and all(KINDS[type(parent)] in (Kind.IF, *LOOPS) for parent in _around(op))
        for op in users
    )
    return [x for op in users for x in op.operands[1:2]] if is_understood else None


def _is_promotable(array: kernel.AllocOp) -> bool:
    indices = _indices(array)
    return indices is not None and None not in map(constant_bits, indices)


class _Promoter:
    def __init__(self, arrays: Sequence[kernel.AllocOp]) -> None:
        self._arrays = {array.result for array in arrays}
        self._read: dict[SSAValue, dict[_Element, None]] = defaultdict(dict)
        """The elements of each array that some op loads. No other needs a value."""
        self._stored: dict[Operation, dict[_Element, None]] = defaultdict(dict)
        """The elements that change inside each branch and loop."""
        for array in arrays:
            resolve_lengths(array)
        users = [op for array in arrays for op in _users(array)]
        for op in users:
            if type(op) is kernel.LoadOp and (element := _element_of(op))[1] < op.layout.count:
                self._read[op.buffer][element] = None
        for op in users:
            for parent in _around(op):
                self._stored[parent].update(self._changed_by(op))

    def _changed_by(self, op: Operation) -> dict[_Element, None]:
        read = self._read[op.operands[0]]
        if type(op) is kernel.StoreOp and (element := _element_of(op)) in read:
            return {element: None}
        return read if type(op) is kernel.ClearOp else {}

    def visit(self, block: Block, values: _Values, carried: Sequence[_Element]) -> None:
        """`carried` are the elements that the innermost loop carries."""
        for op in ops_in(block):
            kind = KINDS[type(op)]
            if kind is Kind.IF:
                self._visit_if(op, values, carried)
            elif kind in LOOPS:
                self._visit_loop(op, values)
            elif kind is Kind.JUMP:
                _hand_over(op, values, carried)
            elif kind is Kind.ALLOC and op.results[0] in self._arrays:
                self._clear(Builder.before(op), op.results[0], values)
            elif op.operands and op.operands[0] in self._arrays:
                replace(op, *self._access(op, values))

    def _visit_if(self, op: Operation, values: _Values, carried: Sequence[_Element]) -> None:
        stored = list(self._stored.get(op, ()))
        for arm in blocks_of(op):
            self.visit(arm, inside := dict(values), carried)
            if type(end := arm.last_op) is kernel.YieldOp:
                _hand_over(end, inside, stored)
        _take_results(op, values, stored, [])

    def _visit_loop(self, op: Operation, values: _Values) -> None:
        stored, (body,) = list(self._stored.get(op, ())), blocks_of(op)
        arguments = {x: body.insert_arg(values[x].type, len(body.args)) for x in stored}
        self.visit(body, {**values, **arguments}, stored)
        _take_results(op, values, stored, [values[x] for x in stored])

    def _clear(self, b: Builder, array: SSAValue, values: _Values) -> None:
        zero = b.ssa(0, kernel.layout_of(array).element.scalar)
        values.update(dict.fromkeys(self._read[array], zero))

    def _access(self, op: Operation, values: _Values) -> list[SSAValue]:
        """Do what an op does to the values, and give its results."""
        b, type_ = Builder.before(op), kernel.layout_of(op.operands[0]).element
        if not isinstance(op, kernel.AccessOp):
            self._clear(b, op.operands[0], values)
            return []
        if (element := _element_of(op)) not in values:
            return [b.ssa(0, type_.scalar) for _ in op.results]
        old = b[values[element]]
        if not op.writes:
            return [(old if op.mask is None else select(b[op.mask], old, 0)).ssa]
        new = type_.narrow(b[op.data[0]], lambda name, x, number: x.apply(name, number))
        values[element] = (new if op.mask is None else select(b[op.mask], new, old)).ssa
        return []


def _element_of(op: kernel.AccessOp) -> _Element:
    return op.buffer, cast(int, constant_bits(op.index))


def _hand_over(jump: Operation, values: _Values, elements: Sequence[_Element]) -> None:
    if elements:
        jump.operands = [*jump.operands, *(values[x] for x in elements)]


def _take_results(
    op: Operation, values: _Values, elements: Sequence[_Element], initial: Sequence[SSAValue]
) -> None:
    if elements:
        wider = add_results(op, [values[x].type for x in elements], initial)
        values.update(zip(elements, wider.results[-len(elements) :], strict=True))


def _loops_behind(array: kernel.AllocOp) -> set[Operation]:
    """The counted loops whose unrolling would make every index a constant; else none."""
    loops: set[Operation] = set()
    pending = _indices(array) or []
    seen = set(pending)
    for value in pending:
        source = value.block.parent_op() if isinstance(value, BlockArgument) else value.owner
        if type(source) is kernel.ForOp and kernel.jumps_of(source) == [source.body.last_op]:
            loops.add(source)
            needed = [source.lower, source.upper]
            if value is not source.counter:
                k = [*source.carried, *source.results].index(value) % len(source.results)
                needed += source.initial[k], kernel.terminator_of(source.body).operands[k]
        elif isinstance(source, kernel.ConstantOp | kernel.OperatorOp | kernel.TableOp) or (
            type(source) is kernel.LoadOp
        ):
            needed = list(source.operands)
        else:
            return set()
        pending += (fresh := set(needed) - seen)
        seen |= fresh
    return loops


def _unrolled_size(block: Block, loops: set[Operation], guess: int) -> int:
    """The ops under a block, after unrolling. `guess` stands for a count that is not yet known."""
    size = 0
    for op in ops_in(block):
        copies = 1 if op not in loops else guess if (count := trip_count(op)) is None else count
        size += 1 + copies * sum(_unrolled_size(inner, loops, guess) for inner in blocks_of(op))
    return size


def _unroll_for(function: kernel.FuncOp, array: kernel.AllocOp, most_ops: int) -> bool:
    """Unroll from the outside in, as an inner loop's bounds may follow an outer one's counter."""
    changed = False
    while loops := _loops_behind(array):
        ready = [
            cast(kernel.ForOp, op)
            for op in walk(function.body)
            if op in loops and trip_count(op) is not None
        ]
        if not ready or _unrolled_size(function.body, loops, array.layout.count) > most_ops:
            break
        for loop in reversed(ready):
            unroll(loop)
        simplify(function.body, {})
        changed = True
    return changed


@dataclass(frozen=True)
class PromotePrivatePass(RewritePass):
    """Keep a private array in SSA values if all its indices are constants."""

    name = "vyre-promote-private"
    unroll: bool = True
    """Unroll the short counted loops from whose counters an array's indices follow."""

    def rewrite(self, function: kernel.FuncOp) -> bool:
        arrays, changed = kernel.allocs_in(function, kernel.Space.PRIVATE), False
        if arrays and self.unroll:
            most_ops = len(walk(function.body)) + _MOST_NEW_OPS
            for array in arrays:
                if array.layout.nbytes <= _MOST_UNROLLED_BYTES:
                    changed |= _unroll_for(function, array, most_ops)
        if promoted := list(filter(_is_promotable, arrays)):
            _Promoter(promoted).visit(function.body, {}, [])
        for array in promoted:
            erase(array)
        return changed or bool(promoted)
