"""Variables and loops. A counted loop visits what Python's `range` does, and never overflows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from vyre.dialects import program
from vyre.dialects.operators.intervals import EXACT, Interval, fits
from vyre.dialects.scalars import I64, U32, U64
from vyre.frontends.builder.emitter import current, emit, inside, refusal
from vyre.frontends.builder.foreign_values import RuntimeValue
from vyre.frontends.builder.values import (
    Composite,
    Typing,
    Value,
    apply,
    as_integer,
    as_type,
    as_value,
    literal,
    promote,
    select,
    smallest_int_type,
    span,
    static,
    truth,
)


class Variable:
    """A variable of one type, until the end of the block. Read and assign its `value`."""

    __slots__ = ("_kind", "name")

    def __init__(self, name: str, initial: RuntimeValue) -> None:
        self.name = current().fresh(name)
        emit(program.LetOp(self.name, initial.read()))
        if isinstance(initial, Value):
            is_exact = initial.typing is Typing.UNTYPED and initial.scalar is I64
            typing = Typing.UNTYPED if is_exact else Typing.TYPED
            initial = Value("", initial.scalar, typing, None, initial.nominal)
        self._kind = initial

    @property
    def value(self) -> Any:
        return self._kind.held_in(emit(program.VarOp(self.name)).result)

    @value.setter
    def value(self, new: Any) -> None:
        if isinstance(kind := self._kind, Value):
            new = as_type(new, kind.scalar, "the new value")
        else:
            new = kind.replaced_by(new)
        emit(program.AssignOp(self.name, new.read()))


@contextmanager
def while_loop(condition: Callable[[], Any]) -> Iterator[None]:
    with inside() as test:
        emit(program.ConditionOp(truth(condition()).read()))
    with inside() as body:
        yield
    emit(program.WhileOp(test, body))


class Range(Composite):
    """The arguments of `range`, evaluated once."""

    PARTS = ("start", "stop", "step")

    def __init__(self, *arguments: Any) -> None:
        if not 1 <= len(arguments) <= 3:
            raise refusal("`range` takes one to three arguments", "give a start, stop and step.")
        start, stop, step = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3]
        self.start = as_integer(start, "the start of a range").named("start")
        self.stop = as_integer(stop, "the end of a range").named("stop")
        self.step = as_integer(step, "the step of a range").named("step")
        if self.step.constant == 0:
            raise refusal("the step of a range is zero", "give another step.")
        self.reversed = False

    @property
    def parts(self) -> list[Any]:
        """Literals are Python's numbers here, so that a constant range counts as a constant."""
        return [static(x) if x.typing is Typing.LITERAL else x for x in super().parts]

    def with_parts(self, parts: Iterable[Any]) -> Self:
        return super().with_parts(map(as_value, parts))

    def backwards(self) -> Range:
        """The same numbers, last first."""
        other = copy.copy(self)
        other.reversed = not self.reversed
        return other

    def constant(self) -> range | None:
        if any(part.constant is None for part in (self.start, self.stop, self.step)):
            return None
        whole = range(self.start, self.stop, self.step)
        return whole[::-1] if self.reversed else whole

    def __iter__(self) -> Iterator[int]:
        if (whole := self.constant()) is None:
            raise refusal(
                "this range's length is known only to the lane",
                "give it constant bounds, or use it directly in a `for` statement.",
                "E-NOT-CONSTANT",
            )
        return iter(whole)

    def __bool__(self) -> bool:
        return next(iter(self), None) is not None

    def loop(self, name: str) -> AbstractContextManager[Value]:
        """Emit the loop around a `with` block, which is given the current number."""
        # The slice tests that the trip count fits a u32; `len` could overflow.
        if (whole := self.constant()) is not None and not whole[U32.highest :]:
            return self._constant_loop(name, whole)
        if self.step.constant == 1 and self.start.low >= 0:
            return self._unit_step_loop(name)
        if self.step.constant == 1 and fits(EXACT["sub"](self.stop.bounds, self.start.bounds), I64):
            return self._offset_loop(name)
        return self._strided_loop(name)

    def _number(self, value: Value, bounds: Interval) -> Value:
        """The induction variable, which is untyped unless the range's ends are u64."""
        kind, bounds = promote([self.start, self.stop]), (bounds[0], max(bounds))
        if kind.scalar is U64 and not kind.is_exact and bounds[0] >= 0:
            return value.to(U64).with_facts(Typing.TYPED, bounds)
        nominal = kind.nominal if kind.is_exact else kind.scalar
        return kind._replace(typing=Typing.UNTYPED, nominal=nominal).of(value, bounds)

    @contextmanager
    def _constant_loop(self, name: str, whole: range) -> Iterator[Value]:
        ends = (whole[0], whole[-1]) if whole else (0, 0)
        bounds = min(ends), max(ends)
        with _for_loop(name, literal(0, U32), literal(len(whole), U32)) as number:
            if (whole.start, whole.step) != (0, 1):
                number = number.to(smallest_int_type(bounds))
                number = (number if whole.step == 1 else number * whole.step) + whole.start
            yield self._number(number, bounds)

    @contextmanager
    def _unit_step_loop(self, name: str) -> Iterator[Value]:
        with _for_loop(name, self.start, self.stop) as number:
            yield self._mirrored(number, (self.start.low, self.stop.high - 1))

    @contextmanager
    def _offset_loop(self, name: str) -> Iterator[Value]:
        """A range that may start below zero counts from its start."""
        with _for_loop(name, literal(0, U32), self.stop.untyped() - self.start) as offset:
            scalar = smallest_int_type(bounds := (self.start.low, self.stop.high - 1))
            number = offset.with_facts(Typing.UNTYPED).to(scalar) + self.start.to(scalar)
            yield self._mirrored(number, bounds)

    def _mirrored(self, number: Value, bounds: Interval) -> Value:
        """The induction variable. A reversed range counts forwards, and mirrors each number."""
        if self.reversed:
            start, stop, step = (x.untyped() for x in (self.start, self.stop, self.step))
            last = stop - 1
            if step.constant != 1:
                last = start + (stop - start - select(step > 0, 1, -1)) // step * step
            number = last.to(number.scalar) - (number - start.to(number.scalar))
        return self._number(number, bounds)

    @contextmanager
    def _strided_loop(self, name: str) -> Iterator[Value]:
        """A `while` whose counter stops at the type's limit. It advances first, for `continue`."""
        start, stop, step = self.start, self.stop, self.step
        # `range(n - 1, -1, -1)` counts from n to 0, one above its numbers, and so needs no sign.
        above = step.high < 0 and stop.constant == -1 and not self.reversed
        if above := above and not (start.is_typed and start.scalar.is_signed):
            start, stop = start + 1, stop + 1
        scalar = smallest_int_type(span([start, stop]))
        start, stop = start.to(scalar), stop.to(scalar).named("stop")
        rises, falls = step.high > 0, step.low < 0
        stride = abs(step.untyped())
        stride = stride.to(stride.scalar.unsigned)
        if stride.high > scalar.unsigned.highest:
            stride = apply("min", stride, literal(scalar.unsigned.highest, stride.scalar))
        stride = stride.to(scalar.unsigned).named("stride")
        counter = Variable(name, start)

        def directed(up: Callable[[], Value], down: Callable[[], Value]) -> Value:
            if rises and falls:
                return select(step > 0, up(), down())
            return up() if rises else down()

        def in_range() -> Value:
            within = directed(lambda: counter.value < stop, lambda: counter.value > stop)
            return within & (step != 0) if step.low <= 0 <= step.high else within

        with while_loop(in_range):
            now = counter.value.named(name)
            counter.value = directed(
                lambda: _advanced(now, stride, stop.high - 1, "add"),
                lambda: _advanced(now, stride, stop.low + 1, "sub"),
            )
            low = min(start.low, stop.low + 1) if falls else start.low
            high = max(start.high, stop.high - 1) if not rises or falls else stop.high - 1
            if above:
                yield self._number(now - 1, (0, high))
            else:
                yield self._mirrored(now, (low, high))


def _advanced(now: Value, stride: Value, farthest: int, direction: str) -> Value:
    """`now` plus or minus `stride`, or the type's limit if that comes first."""
    scalar = now.scalar
    reach = farthest + stride.high if direction == "add" else farthest - stride.high
    stride = stride.to(scalar)
    if not fits((reach, reach), scalar):
        if direction == "add":
            now = apply("min", now, apply("sub", literal(scalar.highest, scalar), stride))
        else:
            now = apply("max", now, apply("add", literal(scalar.lowest, scalar), stride))
    return apply(direction, now, stride)


@contextmanager
def _for_loop(name: str, lower: Value, upper: Value) -> Iterator[Value]:
    """A `for` from a number that is not negative, with a counter of 32 bits if that will do."""
    scalar = U32 if upper.high <= U32.highest else U64
    if upper.low < 0:
        upper = apply("max", upper, literal(0, upper.scalar))
    if lower.high > scalar.highest:
        lower = apply("min", lower, literal(scalar.highest, lower.scalar))
    name, bounds = current().fresh(name), (lower.to(scalar).read(), upper.to(scalar).read())
    with inside() as body:
        yield Value(name, scalar)
    emit(program.ForOp(name, *bounds, body))
