"""Building `vyre.kernel` IR with Python's operators.

    b = Builder.before(op)
    index = b[op.index]
    inside = index < b.length(op.buffer)
    (x,) = b.if_(inside, lambda: [b.load(op.buffer, index) + 1], lambda: [b.constant(0)])

Wherever a method takes a value, an `SSAValue` or a Python number will do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeAlias, TypeVar

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint

from vyre.dialects.attributes import IdKind
from vyre.dialects.base import UNKNOWN_LOCATION
from vyre.dialects.kernel.arithmetic import OPERATOR_OPS, ConstantOp, IdOp, constant_bits, fold_at
from vyre.dialects.kernel.control import (
    BreakOp,
    ContinueOp,
    ForOp,
    IfOp,
    LoopOp,
    TerminatorOp,
    YieldOp,
)
from vyre.dialects.kernel.memory import (
    AtomicOp,
    CompareExchangeOp,
    LengthOp,
    LoadOp,
    StoreOp,
    Update,
)
from vyre.dialects.kernel.types import layout_of
from vyre.dialects.operators import Flag, Operator, Term
from vyre.dialects.scalars import BOOL, U32, Number, Scalar

OpT = TypeVar("OpT", bound=Operation)
Input: TypeAlias = "Value | SSAValue | Number"
Body: TypeAlias = "Callable[..., Sequence[Value | SSAValue] | None]"


class Value(Term):
    """An SSA value whose operators insert ops at its builder's insertion point.

    A value of another dialect's type can pass through branches and loops, but has no `scalar`.
    """

    __slots__ = ("builder", "ssa")

    def __init__(self, builder: Builder, ssa: SSAValue) -> None:
        self.builder, self.ssa = builder, ssa
        try:
            self.scalar = Scalar.of(ssa)
        except KeyError:
            return

    def from_pattern(self, bits: int, scalar: Scalar) -> Self:
        return type(self)(self.builder, *self.builder.insert(ConstantOp(bits, scalar)).results)

    def combine(self, operator: Operator, operands: Sequence[Self], flag: Flag | None) -> Self:
        inputs = [operand.ssa for operand in operands]
        patterns = [bits for x in inputs if (bits := constant_bits(x)) is not None]
        if self.builder.folds and len(patterns) == len(inputs):
            result = operator.result_of([operand.scalar for operand in operands])
            place = self.builder.point.block.parent_op()
            if (folded := fold_at(place, operator, operands[-1].scalar, patterns)) is not None:
                return self.from_pattern(folded, result)
        op = self.builder.insert(OPERATOR_OPS[operator.name](*inputs, flag=flag))
        return type(self)(self.builder, *op.results)


class Builder:
    """Inserts ops at one point, with one location. Operators on constants fold if `folds`.

    Inside a rewrite pattern, pass the `rewriter`, so that the walker visits the new ops.
    """

    def __init__(
        self,
        point: InsertPoint,
        location: LocationAttr = UNKNOWN_LOCATION,
        *,
        rewriter: PatternRewriter | None = None,
        folds: bool = True,
    ) -> None:
        self.point, self.location, self.rewriter, self.folds = point, location, rewriter, folds

    @classmethod
    def before(cls, op: Operation, rewriter: PatternRewriter | None = None) -> Self:
        """A builder for the ops that replace `op` or lead up to it."""
        return cls(InsertPoint.before(op), op.location, rewriter=rewriter)

    @classmethod
    def after(cls, op: Operation) -> Self:
        """A builder for the ops that follow from `op`."""
        return cls(InsertPoint.after(op), op.location)

    @classmethod
    def at_start(cls, op: Operation) -> Self:
        """A builder at the top of the body of a function or a loop."""
        return cls(InsertPoint.at_start(op.regions[0].block), op.location)

    @contextmanager
    def at(self, point: InsertPoint) -> Iterator[None]:
        """Insert somewhere else for a while."""
        previous, self.point = self.point, point
        try:
            yield
        finally:
            self.point = previous

    def insert(self, op: OpT) -> OpT:
        op.location = self.location
        if (anchor := self.point.insert_before) is None:
            self.point.block.add_op(op)
        else:
            self.point.block.insert_op_before(op, anchor)
        if self.rewriter is not None:
            self.rewriter.has_done_action = True
            self.rewriter.handle_operation_insertion(op)
        return op

    def value(self, op: Operation) -> Value:
        """Insert an op and give its one result."""
        return Value(self, self.insert(op).results[0])

    def __getitem__(self, value: SSAValue) -> Value:
        return Value(self, value)

    def constant(self, number: Number, scalar: Scalar = U32) -> Value:
        return self.value(ConstantOp(scalar.encode(number), scalar))

    def ssa(self, value: Input, scalar: Scalar = U32) -> SSAValue:
        """The SSA value of an input. A number becomes a constant of type `scalar`."""
        if isinstance(value, SSAValue):
            return value
        return (value if isinstance(value, Value) else self.constant(value, scalar)).ssa

    def id(self, kind: IdKind, axis: int = 0) -> Value:
        return self.value(IdOp(kind, axis))

    def length(self, buffer: SSAValue) -> Value:
        return self.value(LengthOp(buffer))

    def _access(self, buffer: SSAValue, index: Input, *data: Input, mask: Input | None) -> Any:
        scalar = layout_of(buffer).element.scalar
        condition = None if mask is None else self.ssa(mask, BOOL)
        return buffer, self.ssa(index), *(self.ssa(x, scalar) for x in data), condition

    def load(self, buffer: SSAValue, index: Input, mask: Input | None = None, **how: Any) -> Value:
        """`how` is `order` and `in_bounds`, here and for the other accesses."""
        return self.value(LoadOp(*self._access(buffer, index, mask=mask), **how))

    def store(
        self, buffer: SSAValue, index: Input, value: Input, mask: Input | None = None, **how: Any
    ) -> None:
        self.insert(StoreOp(*self._access(buffer, index, value, mask=mask), **how))

    def atomic(
        self,
        update: Update,
        buffer: SSAValue,
        index: Input,
        value: Input,
        mask: Input | None = None,
        **how: Any,
    ) -> Value:
        return self.value(AtomicOp(update, *self._access(buffer, index, value, mask=mask), **how))

    def compare_exchange(
        self,
        buffer: SSAValue,
        index: Input,
        expected: Input,
        value: Input,
        mask: Input | None = None,
        **how: Any,
    ) -> Value:
        operands = self._access(buffer, index, expected, value, mask=mask)
        return self.value(CompareExchangeOp(*operands, **how))

    def _fill(self, block: Block, body: Body, jump: Callable[..., Operation]) -> Block:
        with self.at(InsertPoint.at_end(block)):
            values = body(*(self[argument] for argument in block.args)) or ()
            if not isinstance(block.last_op, TerminatorOp):
                self.insert(jump(*map(self.ssa, values)))
        return block

    def if_(self, condition: Input, then: Body, otherwise: Body = lambda: None) -> list[Value]:
        """A branch. Each function fills an arm, and returns its results or ends it itself."""
        test = self.ssa(condition, BOOL)
        arms = [self._fill(Block(), body, YieldOp) for body in (then, otherwise)]
        yields = [arm.last_op for arm in arms if isinstance(arm.last_op, YieldOp)]
        op = self.insert(IfOp(test, yields[0].operand_types if yields else (), *arms))
        return [self[result] for result in op.results]

    def for_(
        self, lower: Input, upper: Input, body: Body, initial: Sequence[Input] = ()
    ) -> list[Value]:
        """A counted loop. `body(counter, *carried)` returns the next carried values."""
        start, stop, *values = map(self.ssa, (lower, upper, *initial))
        block = Block(arg_types=[U32.type, *(value.type for value in values)])
        op = self.insert(ForOp(start, stop, values, self._fill(block, body, ContinueOp)))
        return [self[result] for result in op.results]

    def loop(self, body: Body, initial: Sequence[Input] = ()) -> list[Value]:
        """A loop that runs until it breaks. `body(*carried)` returns the next carried values."""
        values = [self.ssa(value) for value in initial]
        block = Block(arg_types=[value.type for value in values])
        op = self.insert(LoopOp(values, self._fill(block, body, ContinueOp)))
        return [self[result] for result in op.results]

    def exit_if(self, condition: Input, terminator: TerminatorOp) -> None:
        def leave() -> None:
            self.insert(terminator)

        self.if_(condition, leave)

    def break_if(self, condition: Input, *values: Input) -> None:
        self.exit_if(condition, BreakOp(*map(self.ssa, values)))
