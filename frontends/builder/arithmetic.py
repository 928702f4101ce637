"""Python's operators. Each gives the exact result, wrapped to the result's type if it has one.

The table's operators are the hardware's: division truncates and shift counts are masked. The
corrections here are emitted only where the operands' intervals allow them to matter.
"""

from __future__ import annotations

import operator
from functools import partial
from types import MappingProxyType
from typing import Any, cast

from vyre.common.errors import CompileError
from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.approximations import multiplied_out
from vyre.dialects.operators.intervals import EXACT, Interval, corners, fits, hull
from vyre.dialects.scalars import BOOL, F32, I32, I64, U32, U64, Scalar
from vyre.frontends.builder.control import Variable, while_loop
from vyre.frontends.builder.emitter import note_wide_data, observe, refusal, unsupported
from vyre.frontends.builder.values import (
    PYTHON_OPERATORS,
    Promotion,
    Typing,
    Value,
    apply,
    as_integer,
    as_number,
    as_type,
    as_value,
    lifted,
    literal,
    promote,
    select,
    smallest_int_type,
    span,
    truth,
)

_WRAPPING, _UNWRAPPED = (U32, I64), (U32, I64, U64)
"""The types for an untyped result that may have wrapped, and for one that cannot have."""
_MULTIPLIED = range(-1, 5)
"""The constant powers of a float that stay within 2 ULP if they are multiplied out."""
_TABLE = MappingProxyType(OPERATORS)
_NEED_A_WIDTH = {
    *("popcount", "clz", "ctz", "reverse_bits", "rotate_left", "rotate_right", "shl", "shr"),
    *("mul_high", "saturating_add", "saturating_sub", "saturating_mul"),
}


def _modular(name: str, left: Any, right: Any) -> Value:
    """An operator whose result is the same whether its operands wrap first or not."""
    a, b = as_number(left), as_number(right)
    kind = promote([a, b], keeps_unsigned=name != "sub")
    scalar, bounds = kind.scalar, EXACT[name](a.bounds, b.bounds)
    if kind.is_exact:
        is_bitwise = name in ("and", "or", "xor")
        scalar = smallest_int_type(bounds, _UNWRAPPED if is_bitwise else _WRAPPING)
    return kind.of(apply(name, a.to(scalar), b.to(scalar)), bounds)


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


def as_floats(*things: Any) -> list[Value]:
    """Numbers in the float type that they would be divided in."""
    values = [as_number(thing) for thing in things]
    kind = promote([*values, as_value(0.0)])
    return [kind.of(value.to(kind.scalar)) for value in values]


def _true_divide(left: Any, right: Any) -> Value:
    a, b = as_floats(left, _divisor(right))
    return apply("div", a, b).with_facts(a.typing)


def _floored_bounds(wants_quotient: bool, a: Value, b: Value) -> Interval | None:
    if not wants_quotient:
        return min(b.low + 1, 0), max(b.high - 1, 0)
    if b.low > 0 or b.high < 0:
        return corners(operator.floordiv, a.bounds, b.bounds)
    return None


def _floored(wants_quotient: bool, left: Any, right: Any) -> Value:
    """`//` or `%`."""
    a, b = as_number(left), _divisor(right)
    kind = promote([a, b])
    if (scalar := kind.scalar).is_float:
        return kind.of(_floored_floats(wants_quotient, a.to(scalar), b.to(scalar)))
    bounds = _floored_bounds(wants_quotient, a, b)
    if kind.is_exact and wants_quotient and scalar is I32 and a.low == I32.lowest and b.low < 0:
        scalar = I64
    if a.low >= 0 and a.high < b.low:
        value = as_value(0) if wants_quotient else a
    elif fits(span([a, b]), scalar):
        value = _floored_integers(wants_quotient, a.to(scalar), b.to(scalar))
    else:
        value = _floored_magnitudes(wants_quotient, a, b)
    return kind.of(value.to(scalar), bounds)


def _floored_magnitudes(wants_quotient: bool, a: Value, b: Value) -> Value:
    """Divide the magnitudes, where no type holds both operands: a u64 and a negative number."""
    greatest = max(abs(end) for end in span([a, b]))
    if not fits((0, greatest), unsigned := U64 if greatest >> 32 else U32):
        raise _no_common_type(a, b)
    x, y = (abs(value).to(value.scalar.unsigned).to(unsigned) for value in (a, b))
    remainder, signs_differ = apply("rem", x, y), (a < 0) != (b < 0)
    overshot = signs_differ & (remainder != 0)
    if wants_quotient:
        size, negative = apply("div", x, y) + overshot, signs_differ
    else:
        size, negative = select(overshot, y - remainder, remainder), b < 0
    size = size.to(promote([a, b]).scalar)
    return select(negative, -size, size)


def _floored_integers(wants_quotient: bool, a: Value, b: Value) -> Value:
    scalar = a.scalar
    size = b.constant
    if scalar.is_signed and isinstance(size, int) and size > 0 and size.bit_count() == 1:
        if wants_quotient:
            return apply("shr", a, literal(size.bit_length() - 1, scalar))
        return apply("and", a, literal(size - 1, scalar))
    if a.low >= 0 and b.low >= 0:
        return apply("div" if wants_quotient else "rem", a, b)
    remainder = apply("rem", a, b)
    overshot = remainder < 0 if b.low >= 0 else (remainder != 0) & (remainder ^ b < 0)
    if wants_quotient:
        return apply("sub", apply("div", a, b), overshot.to(scalar))
    return select(overshot, apply("add", remainder, b), remainder)


def fmod(a: Value, b: Value) -> Value:
    """C's `fmod` of two floats of one type, which is exact: long division, a bit at a time."""
    size = abs(b)
    defined = apply("is_finite", a) & (size > 0)
    rest = Variable("rest", select(defined, abs(a), 0.0))
    step = Variable("step", size)
    with while_loop(lambda: defined & (step.value + step.value <= rest.value)):
        step.value += step.value
    with while_loop(lambda: defined & (rest.value >= size)):
        rest.value = select(rest.value >= step.value, rest.value - step.value, rest.value)
        step.value *= 0.5
    return select(defined, copysign(rest.value, a), float("nan"))


def is_negative(x: Value) -> Any:
    """Whether a float's sign bit is set, as it is in −0."""
    return apply("bits", x) >> x.scalar.bits - 1 != 0


def copysign(magnitude: Value, sign: Value) -> Value:
    return select(is_negative(sign), -abs(magnitude), abs(magnitude))


def _floored_floats(wants_quotient: bool, a: Value, b: Value) -> Value:
    remainder = fmod(a, b)
    overshot = (remainder != 0) & ((remainder < 0) != (b < 0))
    if not wants_quotient:
        return copysign(select(overshot, remainder + b, remainder), b)
    nearly = (a - remainder) / b - overshot
    whole = apply("floor", nearly)
    return select(nearly == 0, copysign(whole, a / b), whole + (nearly - whole > 0.5))


def _of_left_operand(left: Value, right: Value) -> Promotion:
    """The type of a shift or a power, which the right operand never decides."""
    kind = promote([left])
    if kind.typing is Typing.LITERAL and left.constant is not None and right.constant is None:
        return kind._replace(typing=Typing.UNTYPED)
    return kind


def _shift(name: str, left: Any, right: Any) -> Value:
    """A count past the width shifts everything out. So does one that turns out negative."""
    a, count = as_integer(left, "a shifted value"), as_integer(right, "a shift count")
    if count.high < 0:
        raise refusal("the shift count is negative", "shift the other way.")
    kind = _of_left_operand(a, count)
    counts = (min(count.low, 64), min(count.high, 64)) if count.low >= 0 else (0, 64)
    scalar, bounds = kind.scalar, EXACT[name](a.bounds, counts)
    if kind.is_exact and name == "shl":
        scalar = smallest_int_type(bounds, _UNWRAPPED)
    if scalar.bits == 64 and count.constant is None:
        note_wide_data()
    a, last = a.to(scalar), scalar.bits - 1
    if count.low >= 0 and count.high <= last:
        value = apply(name, a, count.to(scalar))
    elif name == "shr" and scalar.is_signed:
        value = apply(name, a, extremum("min", count.to(count.scalar.unsigned), last).to(scalar))
    else:
        value = select(count.to(count.scalar.unsigned) <= last, apply(name, a, count.to(scalar)), 0)
    return kind.of(value, bounds if name == "shr" or count.high <= last else None)


def _power(left: Any, right: Any) -> Value:
    base, exponent = as_number(left), as_number(right)
    power = exponent.constant
    if exponent.scalar.is_float:
        base = as_floats(base, exponent)[0]
    elif base.scalar.is_integer and exponent.high < 0:
        base = as_floats(base)[0]
    if base.scalar.is_integer:
        if base.constant == 2 and exponent.low >= 0:
            return _shift("shl", base - 1, exponent)
        if power is None:
            return _integer_power(base, exponent)
    elif power == 0.5:
        return table_operator("sqrt", base)
    elif power is None or power not in _MULTIPLIED:
        return _float_power(base, exponent)
    if power == 0:
        return promote([base]).of(literal(1, base.scalar))
    product: Value = multiplied_out(base, int(power))
    return product


def _float_power(base: Value, exponent: Value) -> Value:
    rounded = exponent.to(base.scalar).with_facts(base.typing)
    if exponent.scalar.is_float or max(-exponent.low, exponent.high) <= 1 << 24:
        return table_operator("pow", base, rounded)
    size = table_operator("pow", abs(base), rounded)  # Rounding may have made the exponent even.
    return select(exponent & 1 != 0, copysign(size, base), size).with_facts(base.typing)


def _integer_power(base: Value, exponent: Value) -> Value:
    """An integer to a run-time power, by repeated squaring."""
    if exponent.low < 0:
        raise unsupported(
            "an integer to a power that may be negative",
            "write `max(n, 0)` for the exponent, or make the base a float.",
        )
    kind = _of_left_operand(base, exponent)
    scalar = I64 if kind.is_exact else kind.scalar
    product, square = Variable("power", literal(1, scalar)), Variable("square", base.to(scalar))
    rest = Variable("rest", exponent.to(exponent.scalar))
    with while_loop(lambda: rest.value != 0):
        product.value *= select(rest.value & 1 != 0, square.value, 1)
        square.value *= square.value
        rest.value >>= 1
    return kind.of(product.value)


def _compare(name: str, left: Any, right: Any) -> Value:
    a, b = as_value(left), as_value(right)
    if a.scalar is b.scalar is BOOL and name in ("eq", "ne"):
        return apply(name, a, b)
    a, b = as_number(a), as_number(b)
    kind, bounds, test = promote([a, b]), span([a, b]), getattr(operator, name)
    scalar = kind.scalar
    if not scalar.is_float and not fits(bounds, scalar):
        if a.high < b.low or b.high < a.low:
            if scalar is U64 and bounds[0] < 0:
                raise _no_common_type(a, b)
            return Value(test(a.low, b.low), BOOL)
    elif scalar is not I64 or I64 in (a.scalar, b.scalar):
        return apply(name, a.to(scalar), b.to(scalar))
    signed, other = (a, b) if a.low < 0 else (b, a)
    if fits(bounds, scalar := smallest_int_type(bounds)) and (scalar.bits == 32 or other.low < 0):
        return apply(name, a.to(scalar), b.to(scalar))
    if other.scalar.is_signed or other.scalar.bits < signed.scalar.bits:
        return apply(name, a.to(I64), b.to(I64))
    if_negative = test(-1, 0) if signed is a else test(0, -1)
    unsigned = apply(name, a.to(other.scalar), b.to(other.scalar))
    return apply("or", signed < 0, unsigned) if if_negative else apply("and", signed >= 0, unsigned)


def extremum(name: str, left: Any, right: Any) -> Value:
    """Python's `min` or `max`, which keeps the first of two floats unless the second beats it."""
    a, b = as_number(left), as_number(right)
    kind = promote([a, b])
    if (scalar := kind.scalar).is_float:
        a, b = a.to(scalar), b.to(scalar)
        return kind.of(select(b < a if name == "min" else b > a, b, a))
    bounds = EXACT[name](a.bounds, b.bounds)
    if fits(span([a, b]), scalar):
        return kind.of(apply(name, a.to(scalar), b.to(scalar)), bounds)
    if not fits(bounds, scalar):
        kind = Promotion(scalar := smallest_int_type(bounds), Typing.UNTYPED, scalar)
    first_wins = a <= b if name == "min" else a >= b
    return kind.of(select(first_wins, a.to(scalar), b.to(scalar)), bounds)


def keeping_nan(name: str, left: Any, right: Any) -> Value:
    """NumPy's `minimum` or `maximum`, which give a NaN if either operand is one."""
    a, b = as_number(left), as_number(right)
    if a.scalar.is_integer and b.scalar.is_integer:
        return extremum(name, a, b)
    a, b = as_floats(a, b)
    return select((a != a) | (a < b if name == "min" else a > b), a, b)


def _negate(thing: Any) -> Value:
    value = as_number(thing)
    if value.scalar.is_float:
        return apply("neg", value).with_facts(value.typing)
    return _modular("sub", 0, value)


def _invert(thing: Any) -> Value:
    value = as_integer(thing, "the operand of `~`")
    return apply("not", value) if value.is_typed else _modular("sub", -1, value)


def _absolute(thing: Any) -> Value:
    value = as_number(thing)
    if value.scalar.is_integer and value.low >= 0:
        return value
    if not (kind := promote([value])).is_exact:
        return kind.of(apply("abs", value))
    bounds = EXACT["abs"](value.bounds)
    size = apply("abs", value.to(kind.scalar))
    return kind.of(size.to(smallest_int_type(bounds, _UNWRAPPED)), bounds)


def logical_not(thing: Any) -> Value:
    return apply("not", truth(thing))


def nominal_type(values: list[Value]) -> Scalar:
    """The type that integers count as, where their width matters."""
    if nominal := {value.nominal for value in values if value.nominal is not None}:
        return promote([Value("", scalar) for scalar in nominal]).scalar
    bounds = [value.bounds for value in values if value.constant is not None]
    return smallest_int_type(hull(*bounds), (I32, U32, I64, U64)) if bounds else I32


def table_operator(name: str, *things: Any) -> Value:
    """Any row of the operator table, with the operands brought to one type that it takes."""
    return cast(Value, lifted(partial(_table_operator, name), *things))


def _table_operator(name: str, *things: Any) -> Value:
    row = OPERATORS[name]
    if len(things) != row.arity:
        raise refusal(f"`{name}` takes {row.arity} operands, not {len(things)}", "give that many.")
    if name == "select":
        return select(truth(things[0]), *things[1:])
    if not row.is_built_in:
        observe(operator.getitem, _TABLE, name)  # so that a launch notices a new definition
        pairs = zip(things, row.operand_types(row.types[0]), strict=True)
        return apply(name, *(as_type(x, type, f"an operand of `{name}`") for x, type in pairs))
    values = [as_value(thing) for thing in things]
    if BOOL in row.types and all(value.scalar is BOOL for value in values):
        return apply(name, *values)
    values = [as_number(value) for value in values]
    takes_only_floats = all(taken.is_float for taken in row.types)
    kind = promote([*values, as_value(0.0)] if takes_only_floats else values)
    scalar = kind.scalar
    if kind.is_exact and name in ("min", "max"):
        return extremum(name, *values)
    if kind.is_exact and name == "abs_diff":
        return _absolute(values[0].untyped() - values[1])
    if kind.is_exact:
        scalar = nominal_type(values) if name in _NEED_A_WIDTH or I64 not in row.types else I64
    if kind.typing is not Typing.TYPED and scalar not in row.types:
        scalar = next((taken for taken in row.types if taken.is_float == scalar.is_float), scalar)
    if scalar not in row.types:
        taken = " or ".join(taken.name for taken in row.types)
        suggested = F32 if F32 in row.types else row.types[-1]
        raise refusal(f"`{name}` takes {taken}, not {scalar}", f"cast with `vyre.{suggested}(x)`.")
    value = apply(name, *(value.to(scalar) for value in values))
    if name in ("popcount", "clz", "ctz"):
        return value.with_facts(kind.typing, (0, scalar.bits), scalar)
    has_no_type = name not in _NEED_A_WIDTH and value.scalar is scalar
    return kind.of(value) if has_no_type else value


PYTHON_OPERATORS |= {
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
