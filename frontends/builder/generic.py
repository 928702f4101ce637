"""What a helper needs in order to serve values of any type. It is answered at translation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from vyre.dialects.attributes import RANK_REDUCTIONS, Reduction
from vyre.dialects.scalars import I64, U32
from vyre.frontends.builder.types import DATA_TYPES, DataType
from vyre.frontends.builder.values import Bounds, Value, as_number, constant_word, holder, holds


def type_of(value: float) -> Any:
    """The data type that a number is held in: a cast, and an element type for an array."""
    return DATA_TYPES[as_number(value).scalar.name]


def is_float(value: float) -> bool:
    return as_number(value).scalar.is_float


@dataclass(frozen=True)
class Accumulator:
    """The type in which several threads' values are combined, and what is known of the result."""

    type: DataType
    flexible: bool
    bounds: Bounds | None = None

    def operand(self, value: float) -> Any:
        return self.type(value)

    def result(self, value: Any) -> Any:
        return self.type(value).known(self.flexible, self.bounds)


def accumulator(value: float, by: str, terms: int) -> Accumulator:
    """A typed value is combined in its type, an untyped integer in one that holds the result."""
    number = as_number(value)
    reduction = Reduction(constant_word(by, "the reduction", RANK_REDUCTIONS))
    if not number.flexible or number.scalar.is_float:
        return Accumulator(type_of(value), number.flexible)
    bounds = _bounds_of(reduction, number, terms)
    wraps = holds(I64, number.bounds) and not holds(I64, bounds)
    scalar = I64 if wraps else U32 if holds(U32, bounds) else holder(bounds)
    return Accumulator(DATA_TYPES[scalar.name], True, bounds)


def _bounds_of(reduction: Reduction, number: Value, terms: int) -> Bounds:
    """An interval that holds the combination of up to so many numbers like this one."""
    if reduction is Reduction.ADD:
        return min(number.low * terms, 0), max(number.high * terms, 0)
    if reduction.is_bitwise:
        top = 1 << max(number.high, ~number.low).bit_length()
        return -top if number.low < 0 else 0, top - 1
    return number.bounds
