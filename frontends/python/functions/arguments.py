"""Bringing a function's arguments to one type, and giving its result the type that they had."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vyre.dialects.scalars import I64, U64
from vyre.frontends.builder.arithmetic import as_floats
from vyre.frontends.builder.values import Typing, Value, as_integer, as_number
from vyre.frontends.python.bindings import map_leaves


def on_floats(function: Callable[..., Any], *things: Any) -> Any:
    """Call a function on floats of one type. If they had no declared type, nor do its floats."""
    values = as_floats(*things)
    result = function(*(value.to(value.scalar) for value in values))
    return map_leaves(lambda x: x.with_facts(values[0].typing) if x.scalar.is_float else x, result)


def untyped(value: Value) -> Value:
    """An integer as one of Python's: signed and 64 bits wide, with no declared type."""
    return value.to(I64).with_facts(Typing.UNTYPED)


def whole(rounding: Callable[[Value], Value], thing: Any) -> Value:
    """A float, rounded to an untyped integer. An integer stays as it is."""
    if (value := as_number(thing)).scalar.is_integer:
        return value
    nominal = I64 if value.scalar.bits == 64 else None
    return rounding(value).to(I64).with_facts(Typing.UNTYPED, nominal=nominal)


def on_integers(function: Callable[..., Value], *things: Any) -> Value:
    """Call a function on integers. Its unsigned result is untyped unless an argument is u64."""
    values = [as_integer(thing, "an argument of this function") for thing in things]
    result = function(*(value.to(value.scalar) for value in values))
    return result.to(U64) if any(value.scalar is U64 for value in values) else untyped(result)
