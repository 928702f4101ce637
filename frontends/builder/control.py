"""Variables and loops. A counted loop visits what Python's `range` does, and never overflows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from vyre.dialects import program
from vyre.dialects.scalars import U32
from vyre.frontends.builder.emitter import current, emit, inside, refusal
from vyre.frontends.builder.values import (
    Bounds,
    Value,
    apply,
    as_integer,
    as_type,
    common,
    holder,
    holds,
    hull,
    literal,
    result,
    select,
    truth,
)


class Variable:
    """A variable of one type, until the end of the block. Read and assign its `value`."""

    __slots__ = ("name", "scalar")

    def __init__(self, name: str, initial: Value) -> None:
        self.name, self.scalar = current().fresh(name), initial.scalar
        emit(program.LetOp(self.name, initial.read()))

    @property
    def value(self) -> Any:
        return result(program.VarOp(self.name), self.scalar)

    @value.setter
    def value(self, new: Any) -> None:
        emit(program.AssignOp(self.name, as_type(new, self.scalar, "the new value").read()))


@contextmanager
def while_loop(condition: Callable[[], Any]) -> Iterator[None]:
    with inside() as test:
        emit(program.ConditionOp(truth(condition()).read()))
    with inside() as body:
        yield
    emit(program.WhileOp(test, body))


class Range:
    """The arguments of `range`, evaluated once."""

    def __init__(self, *arguments: Any) -> None:
        if not 1 <= len(arguments) <= 3:
            raise refusal("`range` takes one to three arguments", "give a start, stop and step.")
        start, stop, step = (0, *arguments, 1) if len(arguments) == 1 else (*arguments, 1)[:3]
        self.start = as_integer(start, "the start of a range").named("start")
        self.stop = as_integer(stop, "the end of a range").named("stop")
        self.step = as_integer(step, "the step of a range").named("step")
        if self.step.constant == 0:
            raise refusal("the step of a range is zero", "give another step.")
        self.scalar, self.flexible = common(self._ends)
        self.reversed = False

    def backwards(self) -> Range:
        """The same numbers, last first. The range is constant or its step is 1."""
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

    def loop(self, name: str) -> AbstractContextManager[Value]:
        """Emit the loop around a `with` block, which is given the current number."""
        # A slice tells whether a u32 counts the trips, where `len` could overflow.
        if (whole := self.constant()) is not None and not whole[U32.highest :]:
            return self._by_trips(name, whole)
        if self.step.constant == 1 and self.start.low >= 0 and hull(self._ends)[1] <= U32.highest:
            return self._by_ones(name)
        return self._by_steps(name)

    @property
    def _ends(self) -> list[Value]:
        return [self.start, self.stop]

    def _number(self, value: Value, bounds: Bounds) -> Value:
        """The loop's number, in the type of the range's ends if that holds it."""
        bounds = bounds[0], max(bounds)
        if self.flexible or not holds(self.scalar, bounds):
            return value.known(True, bounds)
        return value.to(self.scalar).known(False, bounds)

    @contextmanager
    def _by_trips(self, name: str, whole: range) -> Iterator[Value]:
        ends = (whole[0], whole[-1]) if whole else (0, 0)
        bounds = min(ends), max(ends)
        with _unit_loop(name, literal(0, U32), literal(len(whole), U32)) as trip:
            if (whole.start, whole.step) != (0, 1):
                trip = trip.to(holder(bounds))
                trip = (trip if whole.step == 1 else trip * whole.step) + whole.start
            yield self._number(trip, bounds)

    @contextmanager
    def _by_ones(self, name: str) -> Iterator[Value]:
        stop = self.stop
        if stop.low < 0:
            stop = apply("max", stop, literal(0, stop.scalar))
        with _unit_loop(name, self.start.to(U32), stop.to(U32)) as number:
            yield self._mirrored(number, (self.start.low, self.stop.high - 1))

    def _mirrored(self, number: Value, bounds: Bounds) -> Value:
        if self.reversed:
            number = self.stop.to(number.scalar) - 1 - (number - self.start.to(number.scalar))
        return self._number(number, bounds)

    @contextmanager
    def _by_steps(self, name: str) -> Iterator[Value]:
        """A `while` whose counter stops at the type's limit. It advances first, for `continue`."""
        start, stop, step = self.start, self.stop, self.step
        # `range(n - 1, -1, -1)` of an unsigned n counts from n to 0, one above its numbers.
        above = step.high < 0 and stop.constant == -1 and not start.scalar.is_signed
        if above:
            start, stop = start + 1, stop + 1
        span = hull([start, stop])
        scalar = self.scalar if holds(self.scalar, span) else holder(span)
        start, stop = start.to(scalar), stop.to(scalar).named("stop")
        rises, falls = step.high > 0, step.low < 0
        stride = step if not falls else abs(step) if rises else -step
        stride = stride.to(stride.scalar.unsigned)
        if stride.high > scalar.unsigned.highest:
            stride = apply("min", stride, literal(scalar.unsigned.highest, stride.scalar))
        stride = stride.to(scalar.unsigned).named("stride")
        counter = Variable(name, start)

        def directed(up: Callable[[], Value], down: Callable[[], Value]) -> Value:
            if rises and falls:
                return select(step > 0, up(), down())
            return up() if rises else down()

        def goes_on() -> Value:
            within = directed(lambda: counter.value < stop, lambda: counter.value > stop)
            return within & (step != 0) if step.low <= 0 <= step.high else within

        with while_loop(goes_on):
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
    if not holds(scalar, (reach, reach)):
        if direction == "add":
            now = apply("min", now, apply("sub", literal(scalar.highest, scalar), stride))
        else:
            now = apply("max", now, apply("add", literal(scalar.lowest, scalar), stride))
    return apply(direction, now, stride)


@contextmanager
def _unit_loop(name: str, lower: Value, upper: Value) -> Iterator[Value]:
    name, bounds = current().fresh(name), (lower.read(), upper.read())
    with inside() as body:
        yield Value(name, U32)
    emit(program.ForOp(name, *bounds, body))
