"""Python's operators at fixed width: each gives the exact result, wrapped to the result's type.

The table's operators are the hardware's: division truncates and shift counts are masked. The
corrections here are emitted only where the operands' intervals allow them to matter.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from vyre.dialects.errors import CompileError
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import BOOL, F32, I32, I64, U32, U64
from vyre.frontends.builder.control import Variable, while_loop
from vyre.frontends.builder.emitter import real, refusal, unsupported
from vyre.frontends.builder.values import (
    Bounds,
    Value,
    apply,
    as_integer,
    as_number,
    as_value,
    common,
    holder,
    holds,
    hull,
    literal,
    select,
    truth,
)


def _corners(function: Callable[[int, int], int], a: Value, b: Value) -> Bounds:
    """The interval of a function that is monotonic in each operand."""
    results = [function(x, y) for x in a.bounds for y in b.bounds]
    return min(results), max(results)


def _masked(a: Value, b: Value) -> Bounds | None:
    masks = [value.high for value in (a, b) if value.low >= 0]
    return (0, min(masks)) if masks else None


def _mixed(a: Value, b: Value) -> Bounds | None:
    low, high = hull([a, b])
    return (0, (1 << high.bit_length()) - 1) if low >= 0 else None


_INTERVALS: dict[str, Callable[[Value, Value], Bounds | None]] = {
    "add": partial(_corners, operator.add),
    "sub": partial(_corners, operator.sub),
    "mul": partial(_corners, operator.mul),
    "and": _masked,
    "or": _mixed,
    "xor": _mixed,
}


def _modular(name: str, left: Any, right: Any) -> Value:
    """An operator whose result is the same whether its operands wrap first or not."""
    a, b = as_number(left), as_number(right)
    scalar, flexible = common([a, b])
    bounds = None if scalar.is_float else _INTERVALS[name](a, b)
    if flexible and bounds and a.is_bounded and b.is_bounded:
        scalar = holder(bounds)
    return apply(name, a.to(scalar), b.to(scalar)).known(flexible, bounds)


def _bitwise(name: str, left: Any, right: Any) -> Value:
    a, b = as_value(left), as_value(right)
    if a.scalar is b.scalar is BOOL:
        return apply("ne" if name == "xor" else name, a, b)
    role = "an operand of a bit operator"
    return _modular(name, as_integer(a, role), as_integer(b, role))


def _no_common_type(a: Value, b: Value) -> CompileError:
    return refusal(
        f"no type holds both {a!r} and {b!r}",
        "cast one operand to the other's type, as in `vyre.u64(x)` or `vyre.i64(x)`.",
    )


def _divisor(thing: Any) -> Value:
    if (value := as_number(thing)).constant == 0:
        raise refusal("division by zero", "divide by something else.", "E-DIVISION-BY-ZERO")
    return value


def _true_divide(left: Any, right: Any) -> Value:
    a, b = as_number(left), _divisor(right)
    scalar, flexible = common([a, b, as_value(1.0)])
    return apply("div", a.to(scalar), b.to(scalar)).known(flexible)


def _floored(wants_quotient: bool, left: Any, right: Any) -> Value:
    """`//` or `%`."""
    a, b = as_number(left), _divisor(right)
    scalar, flexible = common([a, b])
    if scalar.is_float:
        return _floored_floats(wants_quotient, a.to(scalar), b.to(scalar)).known(flexible)
    bounds = None
    if b.low > 0:
        bounds = _corners(operator.floordiv, a, b) if wants_quotient else (0, b.high - 1)
    span = hull([a, b])
    if a.low >= 0 and a.high < b.low:
        value = as_value(0) if wants_quotient else a
    elif holds(scalar, span):
        value = _floored_integers(wants_quotient, a.to(scalar), b.to(scalar))
    else:
        value = _floored_magnitudes(wants_quotient, a, b)
    return value.to(scalar).known(flexible, bounds)


def _floored_magnitudes(wants_quotient: bool, a: Value, b: Value) -> Value:
    """For operands of which no one type holds both, such as a u64 and a negative number."""
    greatest = max(abs(end) for end in hull([a, b]))
    if not holds(unsigned := U64 if greatest >> 32 else U32, (0, greatest)):
        raise _no_common_type(a, b)
    x, y = (abs(value).to(value.scalar.unsigned).to(unsigned) for value in (a, b))
    remainder, signs_differ = apply("rem", x, y), (a < 0) != (b < 0)
    overshot = signs_differ & (remainder != 0)
    if wants_quotient:
        size, negative = apply("div", x, y) + overshot, signs_differ
    else:
        size, negative = select(overshot, y - remainder, remainder), b < 0
    size = size.to(common([a, b])[0])
    return select(negative, -size, size)


def _floored_integers(wants_quotient: bool, a: Value, b: Value) -> Value:
    scalar = a.scalar
    if a.low >= 0 and b.low >= 0:
        return apply("div" if wants_quotient else "rem", a, b)
    if isinstance(size := b.constant, int) and size > 0 and size.bit_count() == 1:
        if wants_quotient:
            return apply("shr", a, literal(size.bit_length() - 1, scalar))
        return apply("and", a, literal(size - 1, scalar))
    remainder = apply("rem", a, b)
    overshot = remainder < 0 if b.low >= 0 else (remainder != 0) & (remainder ^ b < 0)
    if wants_quotient:
        return apply("sub", apply("div", a, b), overshot.to(scalar))
    return select(overshot, apply("add", remainder, b), remainder)


def fmod(a: Value, b: Value) -> Value:
    """C's `fmod` of two floats of one type, which is exact: long division, a bit at a time."""
    a, size = a.named("dividend"), abs(b).named("divisor")
    defined = (apply("is_finite", a) & (size > 0)).named("defined")
    rest = Variable("rest", select(defined, abs(a), 0.0))
    step = Variable("step", size)
    with while_loop(lambda: defined & (step.value + step.value <= rest.value)):
        step.value += step.value
    with while_loop(lambda: defined & (rest.value >= size)):
        rest.value = select(rest.value >= step.value, rest.value - step.value, rest.value)
        step.value *= 0.5
    return select(defined, copysign(rest.value, a), float("nan"))


def copysign(magnitude: Value, sign: Value) -> Value:
    negative = apply("bits", sign) >> sign.scalar.bits - 1 != 0
    return select(negative, -abs(magnitude), abs(magnitude))


def _floored_floats(wants_quotient: bool, a: Value, b: Value) -> Value:
    remainder = fmod(a, b)
    overshot = (remainder != 0) & ((remainder < 0) != (b < 0))
    if not wants_quotient:
        return copysign(select(overshot, remainder + b, remainder), b)
    nearly = (a - remainder) / b - overshot
    whole = apply("floor", nearly)
    return select(nearly == 0, copysign(whole, a / b), whole + (nearly - whole > 0.5))


def _shift(name: str, left: Any, right: Any) -> Value:
    """A count past the width shifts everything out. So does one that turns out negative."""
    a, count = as_integer(left, "a shifted value"), as_integer(right, "a shift count")
    if count.high < 0:
        raise refusal("the shift count is negative", "shift the other way.")
    scalar, flexible = common([a, count] if a.flexible else [a])
    bounds = None
    if holds(I32, count.bounds) and count.low >= 0 and count.high <= 64:
        bounds = _corners(operator.lshift if name == "shl" else operator.rshift, a, count)
    if flexible and bounds and a.is_bounded:
        scalar = holder(bounds)
    exact = scalar if name == "shl" or holds(scalar, a.bounds) else holder(a.bounds)
    a, last = a.to(exact), exact.bits - 1
    if count.low >= 0 and count.high <= last:
        value = apply(name, a, count.to(exact))
    elif name == "shr" and exact.is_signed:
        value = apply(name, a, extremum("min", count.to(count.scalar.unsigned), last).to(exact))
    else:
        value = select(count.to(count.scalar.unsigned) <= last, apply(name, a, count.to(exact)), 0)
    return value.to(scalar).known(flexible, bounds)


def _power(left: Any, right: Any) -> Value:
    base, exponent = as_number(left), as_number(right)
    if exponent.scalar.is_float:
        base = _modular("mul", base, 1.0) if base.scalar.is_integer else base
    elif base.constant == 2 and base.scalar.is_integer and exponent.low >= 0:
        return _shift("shl", base - 1 if not base.flexible else 1, exponent)
    if (power := exponent.constant) == 0.5:
        return table_operator("sqrt", base)
    if power is None or not float(power).is_integer():
        return (_real_power if base.scalar.is_float else _integer_power)(base, exponent)
    if power < 0:
        return _true_divide(1, _power(_modular("mul", base, 1.0), -power))
    if power == 0:
        return literal(1, base.scalar).known(base.flexible)
    product = base
    for bit in f"{int(power):b}"[1:]:
        product = product * product * base if bit == "1" else product * product
    return product


def _real_power(base: Value, exponent: Value) -> Value:
    """By way of the logarithm, whose error grows with the result's exponent."""
    exponent = exponent * 1.0
    size = table_operator("exp2", exponent * table_operator("log2", abs(base)))
    size = select((exponent == 0) | (abs(base) == 1), 1.0, size)
    is_whole, is_even = (table_operator("trunc", x) == x for x in (exponent, exponent * 0.5))
    return select(base < 0, select(is_even, size, select(is_whole, -size, math.nan)), size)


def _integer_power(base: Value, exponent: Value) -> Value:
    """By repeated squaring."""
    if exponent.low < 0:
        raise unsupported(
            "an integer to a power that may be negative",
            "make the exponent unsigned with `vyre.u32(n)`, or the base a float.",
        )
    scalar, flexible = common([base] if base.low < 0 or not base.flexible else [base, exponent])
    product, square = Variable("power", literal(1, scalar)), Variable("square", base.to(scalar))
    rest = Variable("rest", exponent.to(exponent.scalar))
    with while_loop(lambda: rest.value != 0):
        product.value *= select(rest.value & 1 != 0, square.value, 1)
        square.value *= square.value
        rest.value >>= 1
    power: Value = product.value
    return power.known(flexible)


def _compare(name: str, left: Any, right: Any) -> Value:
    a, b = as_value(left), as_value(right)
    if a.scalar is b.scalar is BOOL and name in ("eq", "ne"):
        return apply(name, a, b)
    a, b = as_number(a), as_number(b)
    scalar, _ = common([a, b])
    bounds, test = hull([a, b]), getattr(operator, name)
    if not scalar.is_float and not holds(scalar, bounds):
        if a.high < b.low or b.high < a.low:
            if scalar is U64 and bounds[0] < 0:
                raise _no_common_type(a, b)
            return Value(test(a.low, b.low), BOOL)
    elif scalar is not I64 or I64 in (a.scalar, b.scalar):
        return apply(name, a.to(scalar), b.to(scalar))
    signed, other = (a, b) if a.low < 0 else (b, a)
    if holds(scalar := holder(bounds), bounds) and (scalar.bits == 32 or other.low < 0):
        return apply(name, a.to(scalar), b.to(scalar))
    if other.scalar.is_signed or other.scalar.bits < signed.scalar.bits:
        return apply(name, a.to(I64), b.to(I64))
    if_negative = test(-1, 0) if signed is a else test(0, -1)
    unsigned = apply(name, a.to(other.scalar), b.to(other.scalar))
    return apply("or", signed < 0, unsigned) if if_negative else apply("and", signed >= 0, unsigned)


def extremum(name: str, left: Any, right: Any) -> Value:
    """Python's `min` or `max`, which keeps the first of two floats unless the second beats it."""
    a, b = as_number(left), as_number(right)
    scalar, flexible = common([a, b])
    if scalar.is_float:
        a, b = a.to(scalar), b.to(scalar)
        return select(b < a if name == "min" else b > a, b, a).known(flexible)
    bounds = _corners(min if name == "min" else max, a, b)
    if holds(scalar, hull([a, b])):
        return apply(name, a.to(scalar), b.to(scalar)).known(flexible, bounds)
    if not holds(scalar, bounds):
        scalar, flexible = holder(bounds), True
    first_wins = a <= b if name == "min" else a >= b
    return select(first_wins, a.to(scalar), b.to(scalar)).known(flexible, bounds)


def _negate(thing: Any) -> Value:
    value = as_number(thing)
    if value.scalar.is_float:
        return apply("neg", value).known(value.flexible)
    return _modular("sub", 0, value)


def _invert(thing: Any) -> Value:
    value = as_integer(thing, "the operand of `~`")
    return _modular("sub", -1, value) if value.flexible else apply("not", value)


def _absolute(thing: Any) -> Value:
    value = as_number(thing)
    if value.scalar.is_integer and value.low >= 0:
        return value
    return apply("abs", value).known(value.flexible)


def logical_not(thing: Any) -> Value:
    return apply("not", truth(thing))


def table_operator(name: str, *things: Any) -> Value:
    """Any row of the operator table, with the operands brought to one type that it takes."""
    row = OPERATORS[name]
    if len(things) != row.arity:
        raise refusal(f"`{name}` takes {row.arity} operands, not {len(things)}", "give that many.")
    if name == "select":
        return select(truth(things[0]), *things[1:])
    values = [as_value(thing) for thing in things]
    if BOOL in row.types and all(value.scalar is BOOL for value in values):
        return apply(name, *values)
    scalar, flexible = common([as_number(value) for value in values])
    if scalar.is_integer and all(taken.is_float for taken in row.types):
        scalar, flexible = real(), True
    if flexible and scalar not in row.types:
        alike = (taken for taken in row.types if taken.is_float == scalar.is_float)
        scalar = next(alike, scalar)
    if scalar not in row.types:
        taken = " or ".join(taken.name for taken in row.types)
        suggested = F32 if F32 in row.types else row.types[-1]
        raise refusal(f"`{name}` takes {taken}, not {scalar}", f"cast with `vyre.{suggested}(x)`.")
    value = apply(name, *(value.to(scalar) for value in values))
    counts_bits = name in ("popcount", "clz", "ctz")
    stays_flexible = flexible and scalar.is_float and value.scalar is scalar
    return value.known(stays_flexible, (0, scalar.bits) if counts_bits else None)


PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": partial(_modular, "add"),
    "-": partial(_modular, "sub"),
    "*": partial(_modular, "mul"),
    "/": _true_divide,
    "//": partial(_floored, True),
    "%": partial(_floored, False),
    "divmod": lambda a, b: (_floored(True, a, b), _floored(False, a, b)),
    "**": _power,
    "&": partial(_bitwise, "and"),
    "|": partial(_bitwise, "or"),
    "^": partial(_bitwise, "xor"),
    "<<": partial(_shift, "shl"),
    ">>": partial(_shift, "shr"),
    "<": partial(_compare, "lt"),
    "<=": partial(_compare, "le"),
    ">": partial(_compare, "gt"),
    ">=": partial(_compare, "ge"),
    "==": partial(_compare, "eq"),
    "!=": partial(_compare, "ne"),
    "neg": _negate,
    "pos": as_number,
    "~": _invert,
    "abs": _absolute,
}
