"""Python's built-in functions, on a thread's values."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from vyre.common.errors import warn
from vyre.dialects.scalars import F64, I32, I64, U32, U64
from vyre.frontends.builder import arithmetic
from vyre.frontends.builder.arithmetic import as_floats, table_operator
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.control import Range
from vyre.frontends.builder.emitter import current, observe, unsupported
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer, not_a_sequence
from vyre.frontends.builder.printing import print_line
from vyre.frontends.builder.values import Composite, Typing, Value, as_value, static, truth
from vyre.frontends.python.functions import FUNCTIONS
from vyre.frontends.python.functions.arguments import whole
from vyre.frontends.python.functions.floats import half_to_even


def _length(thing: Any) -> Any:
    if isinstance(thing, Buffer | Array):
        return static(thing.length())
    return observe(len, thing) if isinstance(thing, np.ndarray | tuple) else len(items_of(thing))


def note_sign_test(thing: Any, bound: Any) -> None:
    """Warn where an unsigned value is expected to go below zero."""
    is_unsigned = isinstance(thing, Value) and thing.scalar in (U32, U64) and thing.is_typed
    if is_unsigned and thing.constant is None and type(bound) is int and bound == 0:
        warn(
            f"this {thing.scalar} is never below 0: a subtraction from it wraps instead",
            code="W-UNSIGNED",
            fix="take `int(x)` of it before subtracting.",
            place=current().place(),
        )


@dataclass(frozen=True, eq=False)
class Items(Composite):
    """A sequence of run-time length: an array, or `enumerate`, `zip` or `reversed` of one."""

    PARTS = ("length", "operands")
    length: Any
    getter: Callable[..., Any]
    """Gives an item, from the operands and then the item's position."""
    operands: tuple[Any, ...]

    def item(self, k: Value) -> Any:
        return self.getter(*self.operands, k)

    def __iter__(self) -> NoReturn:
        raise not_a_sequence()


def runtime_items(thing: Any) -> Items | None:
    if isinstance(thing, Buffer | Array):
        return Items(_length(thing), operator.getitem, (thing,))
    return thing if isinstance(thing, Items) else None


def _reversed_item(items: Items, k: Value) -> Any:
    return items.item((as_value(items.length).to(U32) - 1 - k.to(U32)).untyped())


def _enumerated_item(items: Items, start: Any, k: Value) -> Any:
    return k + start, items.item(k)


def _zipped_item(columns: tuple[Items, ...], k: Value) -> Any:
    return tuple(items.item(k) for items in columns)


def _reversed(thing: Any) -> Any:
    if isinstance(thing, Range):
        return thing.backwards()
    if (items := runtime_items(thing)) is None:
        return items_of(thing)[::-1]
    return Items(items.length, _reversed_item, (items,))


def _enumerate(things: Any, start: Any = 0) -> Any:
    if (items := runtime_items(things)) is None:
        return tuple(enumerate(items_of(things), start))
    return Items(items.length, _enumerated_item, (items, start))


def _zip(*things: Any, strict: bool = False) -> Any:
    columns = tuple(filter(None, map(runtime_items, things)))
    if strict or not things or len(columns) < len(things):
        return tuple(zip(*map(items_of, things), strict=strict))
    shortest = reduce(partial(arithmetic.extremum, "min"), [items.length for items in columns])
    return Items(shortest, _zipped_item, (columns,))


def _extremum(name: str, *things: Any, **keywords: Any) -> Any:
    if keywords:
        raise unsupported(f"`{min(keywords)}=` in `{name}`", "compare the numbers themselves.")

    def pair(a: Any, b: Any) -> Any:
        varies = isinstance(a, Value) or isinstance(b, Value)
        if name == "max":
            note_sign_test(a, b)
            note_sign_test(b, a)
        return arithmetic.extremum(name, a, b) if varies else getattr(builtins, name)(a, b)

    return reduce(pair, items_of(things[0]) if len(things) == 1 else things)


def _float(thing: Any) -> Value:
    """An untyped float is at least as wide as any other in its kernel, so nothing is lost."""
    (value,) = as_floats(thing)
    if value.scalar is F64:
        current().default_float = F64
    return value.to(current().default_float).untyped()


def _int(thing: Any) -> Value:
    """As in Python, it goes below zero: `int(x) - 1` is -1 for an unsigned `x` of 0."""
    value = whole(lambda x: x, thing)
    if value.is_typed and value.scalar is I64:  # Untyped, it would wrap beside a u32.
        return value
    is_signed = value.nominal is U32 and value.high > I32.highest
    return value.with_facts(Typing.UNTYPED, nominal=I64 if is_signed else value.nominal)


def _round(thing: Any, ndigits: Any = None) -> Value:
    if ndigits is not None:
        raise unsupported("`round` to a number of digits", "scale the number, and round that.")
    return whole(half_to_even, thing)


def _counted(name: str, value: Value) -> Value:
    """A count of the bits of an integer's magnitude."""
    size = abs(value)
    count = table_operator(name, size.to(size.scalar))
    return count if value.is_typed else count.untyped()


def bit_count(value: Value) -> Any:
    return _counted("popcount", value)


def bit_length(value: Value) -> Any:
    return abs(value).scalar.bits - _counted("clz", value)


METHODS = {"bit_count": bit_count, "bit_length": bit_length}

# These stand in for Python's own whatever their arguments are.
STRUCTURAL: dict[Any, Callable[..., Any]] = {
    print: print_line,
    range: Range,
    len: _length,
    reversed: _reversed,
    tuple: lambda things=(): items_of(things),
    list: lambda things=(): list(items_of(things)),
    enumerate: _enumerate,
    zip: _zip,
    sum: lambda things, start=0: reduce(operator.add, items_of(things), start),
    min: partial(_extremum, "min"),
    max: partial(_extremum, "max"),
    **FUNCTIONS,
}

# These do so when an argument is a value of the thread.
NUMERIC: dict[Any, Callable[..., Any]] = {
    abs: abs,
    divmod: divmod,
    pow: operator.pow,
    round: _round,
    bool: truth,
    int: _int,
    float: _float,
    any: lambda things: reduce(operator.or_, map(truth, items_of(things))),
    all: lambda things: reduce(operator.and_, map(truth, items_of(things))),
}


def is_pure(callee: Any) -> bool:
    """Whether Python itself may evaluate a call with constant arguments."""
    owner = getattr(callee, "__self__", None)
    return callee in NUMERIC or callee in (sorted, str) or owner is math or type(owner) is int
