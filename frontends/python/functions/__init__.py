"""The functions of `math`, and NumPy's on single numbers, as kernels compute them.

`FUNCTIONS` maps each to what is called in its place. On constants that is the function itself.
Where `math` raises a domain or range error, a thread gets C's NaN or infinity.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from vyre.dialects.operators.transcendental import ROUTINES
from vyre.frontends.builder.arithmetic import (
    copysign,
    extremum,
    fmod,
    is_negative,
    keeping_nan,
    table_operator,
)
from vyre.frontends.builder.emitter import observe, unsupported
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.values import (
    Value,
    as_integer,
    as_number,
    constant_integer,
    select,
    static,
    truth,
)
from vyre.frontends.python.bindings import leaves
from vyre.frontends.python.functions import floats, integers
from vyre.frontends.python.functions.arguments import on_floats, on_integers, whole

Function: TypeAlias = Callable[..., Any]


def _floats(function: Function) -> Function:
    return partial(on_floats, function)


def _operator(name: str) -> Function:
    return _floats(partial(table_operator, name))


def _by_kind(of_integers: Function, of_floats: Function) -> Function:
    """A function that is `of_integers` if all arguments are integers, and else `of_floats`."""

    def function(*things: Any) -> Any:
        values = [as_number(thing) for thing in things]
        is_whole = all(value.scalar.is_integer for value in values)
        return of_integers(*values) if is_whole else on_floats(of_floats, *values)

    return function


def _log(x: Any, base: Any = None, /) -> Any:
    if base is None:
        return table_operator("log", x)
    if isinstance(base, Value):
        return table_operator("log_base", x, base)
    math.log(1, base)  # raises if the base is invalid
    return on_floats(partial(floats.logarithm, base), x)


def _pow(x: Any, y: Any, /) -> Any:
    return on_floats(lambda base, _: base, x, y) ** y


def _ldexp(x: Any, count: Any, /) -> Any:
    return on_floats(partial(floats.ldexp, as_integer(count, "the exponent of `ldexp`")), x)


def _dist(p: Any, q: Any, /) -> Any:
    if len(p := items_of(p)) != len(q := items_of(q)):
        raise ValueError("both points must have the same number of dimensions")
    # Integers are subtracted before they are rounded, and in the order that cannot wrap.
    gap = _by_kind(partial(table_operator, "abs_diff"), operator.sub)
    return on_floats(floats.hypot, *map(gap, p, q))


def _fsum(things: Any, /) -> Any:
    return on_floats(floats.fsum, *items_of(things))


def _prod(things: Any, /, *, start: Any = 1) -> Any:
    return reduce(operator.mul, items_of(things), start)


def _isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if any(not isinstance(limit, Value) and limit < 0 for limit in map(static, (rel_tol, abs_tol))):
        raise ValueError("tolerances must be non-negative")
    return on_floats(floats.is_close, a, b, rel_tol, abs_tol)


def _numpy_isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = 0) -> Any:
    close = on_floats(floats.is_close_to_second, a, b, rtol, atol)
    return close | truth(equal_nan) & (a != a) & (b != b)


def _truncated_remainder(a: Value, b: Value) -> Value:
    floored = a % b
    return select((floored != 0) & ((a < 0) != (b < 0)), floored - b, floored)


def _keeping_nan(name: str) -> Function:
    return _by_kind(partial(extremum, name), partial(keeping_nan, name))


def _ignoring_nan(name: str) -> Function:
    return _by_kind(partial(extremum, name), partial(table_operator, name))


_minimum, _maximum = _keeping_nan("min"), _keeping_nan("max")


def _clip(x: Any, a_min: Any = None, a_max: Any = None) -> Any:
    x = x if a_min is None else _maximum(x, a_min)
    return x if a_max is None else _minimum(x, a_max)


def _where(condition: Any, x: Any, y: Any, /) -> Any:
    return select(truth(condition), x, y)


def _round(a: Any, decimals: Any = 0) -> Any:
    """`np.round`, which scales, and so does not always give the nearest decimal."""
    places, value = constant_integer(decimals, "`decimals`", range(-22, 23)), as_number(a)
    scale = 10.0 ** abs(places)
    if value.scalar.is_integer:
        if places < 0:
            raise unsupported("rounding an integer to tens", "use `//`, or convert it to a float.")
        return value
    if not places:
        return on_floats(floats.half_to_even, value)
    scaled, back = (
        (value * scale, operator.truediv) if places > 0 else (value / scale, operator.mul)
    )
    return back(on_floats(floats.half_to_even, scaled), scale)


def _over_items(pair: Function) -> Function:
    return lambda things, /: reduce(pair, items_of(things))


_MATH: dict[str, Function] = {
    **{name: _operator(name) for name in ("sqrt", *ROUTINES) if hasattr(math, name)},
    **{name: partial(whole, partial(table_operator, name)) for name in ("floor", "ceil", "trunc")},
    **{f"is{name}": _operator(f"is_{name}") for name in ("nan", "inf", "finite")},
    **{
        name: _floats(getattr(floats, name))
        for name in ("hypot", "frexp", "modf", "remainder", "nextafter", "ulp")
    },
    **{
        name: partial(on_integers, getattr(integers, name))
        for name in ("isqrt", "gcd", "lcm", "factorial", "comb", "perm")
    },
    "fabs": _floats(abs),
    "fmod": _floats(fmod),
    "copysign": _floats(copysign),
    "radians": _floats(lambda x: x * (math.pi / 180)),
    "degrees": _floats(lambda x: x * (180 / math.pi)),
    "log": _log,
    "pow": _pow,
    "ldexp": _ldexp,
    "dist": _dist,
    "fsum": _fsum,
    "prod": _prod,
    "isclose": _isclose,
}

_NUMPY: dict[str, Function] = {
    **{name: function for name, function in _MATH.items() if hasattr(np, name)},
    **{
        name: _by_kind(operator.pos, partial(table_operator, name))
        for name in ("floor", "ceil", "trunc")
    },
    "log": _operator("log"),
    "deg2rad": _MATH["radians"],
    "rad2deg": _MATH["degrees"],
    "float_power": _pow,
    "pow": operator.pow,
    "abs": abs,
    "square": lambda x: x * x,
    "remainder": operator.mod,
    "fmod": _by_kind(_truncated_remainder, fmod),
    "rint": _floats(floats.half_to_even),
    "sign": _by_kind(lambda n: select(n < 0, -1, n > 0), partial(table_operator, "sign")),
    "signbit": _floats(is_negative),
    "isclose": _numpy_isclose,
    "minimum": _minimum,
    "maximum": _maximum,
    "fmin": _ignoring_nan("min"),
    "fmax": _ignoring_nan("max"),
    "clip": _clip,
    "where": _where,
    **dict.fromkeys(("round", "around"), _round),
    **dict.fromkeys(("min", "amin"), _over_items(_minimum)),
    **dict.fromkeys(("max", "amax"), _over_items(_maximum)),
    "nanmin": _over_items(_ignoring_nan("min")),
    "nanmax": _over_items(_ignoring_nan("max")),
}


def _numpy_result(function: Function, *things: Any, **keywords: Any) -> Any:
    """NumPy's answer on constants. It has a declared type only if an argument had that type."""
    if function is np.power and all(type(thing) is int for thing in things):
        return operator.pow(*things)  # which does not wrap
    with np.errstate(all="ignore"):
        result = function(*things, **keywords)
    declared = {type(leaf) for leaf in leaves(things)}

    def plain(x: Any) -> Any:
        x = x[()] if isinstance(x, np.ndarray) and not x.ndim else x
        return x.item() if isinstance(x, np.generic) and type(x) not in declared else x

    return tuple(map(plain, result)) if isinstance(result, tuple) else plain(result)


def _entry(function: Function, on_constants: Function, on_values: Function) -> Function:
    def call(*things: Any, **keywords: Any) -> Any:
        if not any(isinstance(x, Value | Buffer) for x in leaves([*things, *keywords.values()])):
            return observe(partial(on_constants, **keywords), *things)
        if isinstance(function, np.ufunc) and (keywords or len(things) != function.nin):
            raise unsupported(
                f"this call of `np.{function.__name__}`",
                f"give it {function.nin} of a thread's numbers, and no `out` or other option.",
            )
        return on_values(*things, **keywords)

    return call


def _entries() -> Iterator[tuple[Function, Function]]:
    for module, table in ((math, _MATH), (np, _NUMPY)):
        for name, on_values in table.items():
            function = getattr(module, name)
            on_constants = function if module is math else partial(_numpy_result, function)
            yield function, _entry(function, on_constants, on_values)


FUNCTIONS = dict(_entries())
