"""Python's built-in functions and `math`, on values of the lane."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np

from vyre.dialects.errors import warn
from vyre.dialects.scalars import I32, I64, U32, U64
from vyre.frontends.builder import arithmetic, operators
from vyre.frontends.builder.arithmetic import table_operator
from vyre.frontends.builder.control import Range
from vyre.frontends.builder.emitter import current, unsupported
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer, not_a_sequence
from vyre.frontends.builder.printing import print_line
from vyre.frontends.builder.values import (
    Value,
    as_number,
    as_value,
    common,
    holds,
    select,
    static,
    truth,
)
from vyre.frontends.python import functions


def _length(thing: Any) -> Any:
    return static(thing.length()) if isinstance(thing, Buffer) else len(items_of(thing))


def _reversed(thing: Any) -> Any:
    if isinstance(thing, Range) and (thing.step.constant == 1 or thing.constant() is not None):
        return thing.backwards()
    return items_of(thing)[::-1]


def note_sign_test(thing: Any, bound: Any) -> None:
    """Warn where an unsigned value is expected to go below zero."""
    is_unsigned = isinstance(thing, Value) and thing.scalar in (U32, U64) and not thing.flexible
    if is_unsigned and thing.constant is None and type(bound) is int and bound == 0:
        warn(
            f"this {thing.scalar} is never below 0: a subtraction from it wraps instead",
            code="W-UNSIGNED",
            fix="start from a signed value, such as `vyre.i32(vyre.global_id())` or `int(len(a))`.",
            place=current().place(),
        )


@dataclass(frozen=True)
class Items:
    """A sequence whose length only the lane knows: a buffer, or `enumerate` or `zip` of one."""

    length: Any
    item: Callable[[Value], Any]

    def __iter__(self) -> NoReturn:
        raise not_a_sequence()


def lane_items(thing: Any) -> Items | None:
    if isinstance(thing, Buffer):
        return Items(thing.size, lambda k: thing.load(thing.position(k)))
    return thing if isinstance(thing, Items) else None


def _enumerate(things: Any, start: Any = 0) -> Any:
    if (items := lane_items(things)) is None:
        return tuple(enumerate(items_of(things), start))
    return Items(items.length, lambda k: (k + start, items.item(k)))


def _zip(*things: Any, strict: bool = False) -> Any:
    columns = [items for items in map(lane_items, things) if items]
    if strict or not things or len(columns) < len(things):
        return tuple(zip(*map(items_of, things), strict=strict))
    shortest = reduce(partial(arithmetic.extremum, "min"), [items.length for items in columns])
    return Items(shortest, lambda k: tuple(items.item(k) for items in columns))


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


def _floats(*things: Any) -> list[Value]:
    values = [as_number(thing) for thing in things]
    scalar, flexible = common([*values, as_value(0.0)])
    return [value.to(scalar).known(flexible) for value in values]


def _on_floats(function: Callable[..., Value], *things: Any) -> Value:
    return function(*_floats(*things))


def _whole(rounding: Callable[[Value], Value], thing: Any) -> Value:
    """A float as an integer as wide as itself. An integer stays as it is."""
    if (value := as_number(thing)).scalar.is_integer:
        return value
    return rounding(value).to(I64 if value.scalar.bits == 64 else I32).known(True)


def _int(thing: Any) -> Value:
    """As in Python, it goes below zero: `int(i) - 1` is -1 for an unsigned `i` of 0."""
    value = _whole(lambda x: x, thing)
    if value.scalar is not U32:
        return value
    return value.to(I32 if holds(I32, value.bounds) else I64).known(True)


def _half_to_even(x: Value) -> Value:
    away = table_operator("round", x)
    return select(abs(away - x) == 0.5, 2 * table_operator("round", x * 0.5), away)


def _round(thing: Any, ndigits: Any = None) -> Value:
    if ndigits is not None:
        raise unsupported("`round` to a number of digits", "scale the number, and round that.")
    return _whole(_half_to_even, thing)


def _log(x: Any, base: Any = None) -> Any:
    if base is None:
        return table_operator("log", x)
    return _log(x) / (_log(base) if isinstance(base, Value) else math.log(base))


def bit_count(value: Value) -> Any:
    return table_operator("popcount", abs(value))


def bit_length(value: Value) -> Any:
    zeros = table_operator("clz", abs(value).to(value.scalar))
    return value.scalar.bits - zeros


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
}

_SAME_NAME = "sqrt exp exp2 log2 sin cos tan asin acos atan sinh cosh tanh"

# These do so when an argument is a value of the lane.
NUMERIC: dict[Any, Callable[..., Any]] = {
    abs: abs,
    divmod: divmod,
    pow: operator.pow,
    round: _round,
    bool: truth,
    int: _int,
    float: lambda x: _floats(x)[0],
    any: lambda things: reduce(operator.or_, map(truth, items_of(things))),
    all: lambda things: reduce(operator.and_, map(truth, items_of(things))),
    **{getattr(math, name): partial(table_operator, name) for name in _SAME_NAME.split()},
    **{
        getattr(math, name): partial(_whole, partial(table_operator, name))
        for name in ("floor", "ceil", "trunc")
    },
    math.log: _log,
    math.log10: lambda x: _log(x, 10),
    math.isnan: partial(table_operator, "is_nan"),
    math.isinf: partial(table_operator, "is_inf"),
    math.isfinite: partial(table_operator, "is_finite"),
    math.fabs: lambda x: abs(_floats(x)[0]),
    math.fmod: partial(_on_floats, arithmetic.fmod),
    math.copysign: partial(_on_floats, arithmetic.copysign),
    math.pow: lambda x, y: _floats(x)[0] ** y,
    **{
        getattr(math, name): partial(_on_floats, getattr(functions, name))
        for name in ("atan2", "hypot", "log1p", "expm1", "erf")
    },
    math.radians: lambda x: x * (math.pi / 180),
    math.degrees: lambda x: x * (180 / math.pi),
}


_NUMPY_NAMES = (
    "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh"
    " tanh hypot isnan isinf isfinite fabs fmod copysign radians degrees"
)

# What NumPy's functions come to on single numbers.
ALIASES: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(math, name.replace("arc", "a")) for name in _NUMPY_NAMES.split()},
    **{getattr(np, name): getattr(operators, name) for name in ("floor", "ceil", "trunc")},
    np.abs: abs,
    np.power: pow,
    np.minimum: min,
    np.maximum: max,
}


def is_pure(callee: Any) -> bool:
    """Whether Python itself may evaluate a call with constant arguments."""
    owner = getattr(callee, "__self__", None)
    return callee in NUMERIC or callee in (sorted, str) or owner is math or type(owner) is int
