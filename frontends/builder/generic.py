"""Type queries and accumulators for generic helpers, all evaluated at translation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from vyre.dialects.attributes import RANK_REDUCTIONS, Reduction
from vyre.dialects.operators.intervals import EXACT, FULL, Interval, hull
from vyre.dialects.scalars import I64
from vyre.frontends.builder.emitter import refusal
from vyre.frontends.builder.types import DATA_TYPES
from vyre.frontends.builder.values import (
    Promotion,
    Typing,
    Value,
    as_number,
    as_value,
    constant_word,
    promote,
    smallest_int_type,
)


def type_of(value: float) -> Any:
    """The data type that a number is held in: a cast, and an element type for an array."""
    return DATA_TYPES[as_number(value).scalar.name]


def require(holds: bool, cause: str, fix: str) -> None:
    """Refuse the kernel that calls the helper, unless a constant condition holds."""
    if not holds:
        raise refusal(cause, fix, "E-UNSUPPORTED")


def is_float(value: float) -> bool:
    return as_number(value).scalar.is_float


@dataclass(frozen=True)
class Accumulator:
    """The type in which several threads' values are combined, and what is known of the result."""

    kind: Promotion
    bounds: Interval | None = None

    def operand(self, value: float | Value) -> Any:
        return as_number(value).to(self.kind.scalar)

    def result(self, value: Any) -> Any:
        return self.kind.of(as_value(value).to(self.kind.scalar), self.bounds)


def accumulator(value: float, by: str, terms: int) -> Accumulator:
    """The accumulator for a reduction of at most `terms` values like this one."""
    reduction = Reduction(constant_word(by, "the reduction", RANK_REDUCTIONS))
    return accumulator_for(as_number(value), reduction, terms)


def accumulator_for(value: Value, reduction: Reduction, terms: int) -> Accumulator:
    """A typed value is combined in its type, an untyped integer in one that holds the result."""
    kind, bounds = promote([value]), value.bounds
    if not kind.is_exact:
        return Accumulator(kind)
    if reduction is Reduction.ADD:
        bounds = EXACT["mul"](bounds, (0, terms))
    elif reduction.is_bitwise:
        bounds = EXACT["xor"](bounds, bounds)
    elif reduction is Reduction.MUL:
        bounds = FULL[I64]
    scalar = smallest_int_type(hull(bounds, value.bounds))
    return Accumulator(kind._replace(scalar=scalar, typing=Typing.UNTYPED), bounds)
