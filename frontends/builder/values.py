"""The values of a thread, and the rules that give several of them one type.

A value from a buffer, a cast or a typed parameter is *typed*, and wraps in its type. Ids, lengths,
counters and what is computed from them are *untyped*: Python's integers, exact up to 64 bits. Each
integer carries the interval that it is known to lie in. That picks the type which holds an untyped
one, and lets `1 << (v & 31)` or `k // 2` pay nothing for cases that cannot arise.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
from xdsl.ir import Attribute, SSAValue

from vyre.dialects import program
from vyre.dialects.base import suggest_name
from vyre.dialects.operators import OPERATORS
from vyre.dialects.operators.intervals import FULL, Interval, fits, hull
from vyre.dialects.program import ExpressionOp, WireType
from vyre.dialects.program.expressions import ON_BOOLS
from vyre.dialects.scalars import BOOL, BY_DTYPE, F32, F64, I32, I64, U32, U64, Number, Scalar
from vyre.frontends.builder.emitter import (
    current,
    default_float,
    emit,
    emit_once,
    note_wide_data,
    refusal,
    too_large,
)

PYTHON_OPERATORS: dict[str, Callable[..., Any]] = {}
"""What each operator of a `Value` emits. `arithmetic`, which builds on this module, fills it."""


class Typing(IntEnum):
    """How firmly a value has its type."""

    LITERAL = auto()
    """It takes the type of any typed value that it meets. So does a bool in arithmetic, and an
    accumulator that starts as a literal."""
    UNTYPED = auto()
    TYPED = auto()


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        return operands[0]._operate(name, *(operands[::-1] if reflected else operands))

    return method


def lifted(function: Callable[..., Any], *things: Any, **keywords: Any) -> Any:
    """Call a function of numbers; on each element, if a tile is among the things."""
    for thing in things:
        if hasattr(type(thing), "lifted"):
            return thing.lifted(function, *things, **keywords)
    return function(*things, **keywords)


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(name), _method(name, reflected=True)


class Operand:
    """Has Python's operators. Each calls the subclass's `_operate(name, *operands)`."""

    __slots__ = ()
    __array_ufunc__ = None

    __add__, __radd__ = _pair("+")
    __sub__, __rsub__ = _pair("-")
    __mul__, __rmul__ = _pair("*")
    __truediv__, __rtruediv__ = _pair("/")
    __floordiv__, __rfloordiv__ = _pair("//")
    __mod__, __rmod__ = _pair("%")
    __divmod__, __rdivmod__ = _pair("divmod")
    __pow__, __rpow__ = _pair("**")
    __and__, __rand__ = _pair("&")
    __or__, __ror__ = _pair("|")
    __xor__, __rxor__ = _pair("^")
    __lshift__, __rlshift__ = _pair("<<")
    __rshift__, __rrshift__ = _pair(">>")
    __lt__, __le__, __gt__, __ge__ = map(_method, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _method("=="), _method("!=")
    __neg__, __pos__, __invert__, __abs__ = map(_method, ("neg", "pos", "~", "abs"))


class Value(Operand):
    """A number of each thread. Its operators emit ops that have Python's meaning.

    `source` is the result of an op, a constant, or the name of a variable that keeps its value for
    the rest of any block that reads it. `scalar` is the type that holds the number. An untyped
    integer counts as `nominal` where a width matters, as in `clz`.
    """

    def __init__(
        self,
        source: SSAValue | str | Number,
        scalar: Scalar,
        typing: Typing = Typing.TYPED,
        bounds: Interval | None = None,
        nominal: Scalar | None = None,
    ) -> None:
        self.source, self.scalar, self.typing = source, scalar, typing
        self.is_typed = typing is Typing.TYPED
        self.nominal = scalar if self.is_typed else nominal
        self.constant: Number | None = source if isinstance(source, (int, float)) else None
        if isinstance(source, int):
            bounds = source, source
        elif bounds is None or scalar.is_float or not fits(bounds, scalar):
            bounds = FULL.get(scalar, (0, 0))
        self.bounds = self.low, self.high = bounds

    def __repr__(self) -> str:
        return f"<{describe(self)}>" if self.constant is None else f"{self.scalar}({self.constant})"

    def read(self) -> SSAValue:
        """The value as an operand for an op at the current position."""
        if self.scalar is F64:
            current().default_float = F64
        if isinstance(source := self.source, str):
            return emit_once(program.VarOp, source)
        if isinstance(source, (int, float)):
            return emit_once(program.LiteralOp, self.scalar.encode(source), self.scalar)
        return source

    def typed(self) -> SSAValue:
        """The value as an operand for an op of another dialect than `vyre.program`."""
        return emit_once(program.TypedOp, self.read(), self.scalar.type)

    def _fits_blob_i32(self) -> bool:
        """Whether an i32 will do for the value in a blob, whose ids and lengths are small."""
        if self.scalar.is_float:
            return False
        if self.constant is not None or self.is_typed:
            return fits(self.bounds, I32) or (self.constant is None and self.scalar.bits == 64)
        return self.nominal is None or self.nominal.bits == 32

    def held_in(self, source: SSAValue | str) -> Value:
        """A value with the same type and bounds, and another source."""
        return Value(source, self.scalar, self.typing, self.bounds, self.nominal)

    def with_facts(
        self, typing: Typing, bounds: Interval | None = None, nominal: Scalar | None = None
    ) -> Value:
        """The same value with another typing and nominal type, and with `bounds` if given."""
        return Value(self.source, self.scalar, typing, bounds or self.bounds, nominal)

    def untyped(self) -> Value:
        """The same number, untyped."""
        return self.with_facts(Typing.UNTYPED, nominal=self.nominal)

    def named(self, name: str) -> Value:
        """The value as it is now: an SSA value, with this name hint unless it has one."""
        if self.constant is not None:
            return self
        current().definitions += 1
        if (value := self.read()).name_hint is None:
            suggest_name(value, name)
        return self.held_in(value)

    def to(self, scalar: Scalar) -> Value:
        """The value converted to a type, as by `cast`. The result is typed."""
        if scalar.bits == 64 and not self._fits_blob_i32():
            note_wide_data()
        if (number := self.constant) is not None:
            if isinstance(number, float) and scalar.is_integer:
                return _folded(f"to_{scalar.name}", [Value(number, F64)])
            return literal(bool(number) if scalar is BOOL else number, scalar)
        if scalar is self.scalar:
            return self if self.is_typed else self.with_facts(Typing.TYPED)
        bounds = None if self.scalar.is_float else self.bounds
        if self.scalar.is_integer and scalar.is_integer and scalar.bits < self.scalar.bits:
            # A `cast` that truncates draws a warning, and this operator does not.
            return apply(f"to_{scalar.name}", self).with_facts(Typing.TYPED, bounds)
        cast = emit(program.CastOp(self.read(), WireType(scalar.name)))
        return Value(cast.result, scalar, bounds=bounds)

    def __bool__(self) -> bool:
        return bool(self._on_host())

    def __index__(self) -> int:
        if isinstance(number := self._on_host(), float):
            raise TypeError(f"{self!r} cannot be interpreted as an integer")
        return int(number)

    def _on_host(self) -> Number:
        if self.constant is None:
            raise refusal(
                f"a constant is needed here, and this {self.scalar} is known only to the lane",
                "use a constant. In a builder, branch with `if_` and join tests with `&` and `|`.",
                "E-NOT-CONSTANT",
            )
        return self.constant

    def _operate(self, name: str, *operands: Any) -> Any:
        if hasattr(type(operands[0]), "lifted") or hasattr(type(operands[-1]), "lifted"):
            return NotImplemented
        return PYTHON_OPERATORS[name](*operands)


class Composite:
    """An object that holds run-time values, such as a range or a view of an array.

    The translator takes it apart to pass it to a helper or to join it after a branch.
    """

    PARTS: ClassVar[tuple[str, ...]]
    """The attributes that may hold run-time values or buffers."""

    @property
    def form(self) -> tuple[Any, ...]:
        """Its class and its other attributes. Only objects of one form can be joined."""
        return type(self), *(x for name, x in vars(self).items() if name not in self.PARTS)

    @property
    def parts(self) -> list[Any]:
        return [getattr(self, name) for name in self.PARTS]

    def with_parts(self, parts: Iterable[Any]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **dict(zip(self.PARTS, parts, strict=True)))
        return other


_NUMBERS = (Value, int, float, np.number, np.bool_)


def span(values: Sequence[Value]) -> Interval:
    """The least interval that holds all of some integers."""
    return min([value.low for value in values]), max([value.high for value in values])


def smallest_int_type(bounds: Interval, among: Sequence[Scalar] = (U32, I32, I64, U64)) -> Scalar:
    """The first of some types that holds an interval. Where none does, it wraps in an i64."""
    for scalar in among:
        if scalar.lowest <= bounds[0] and bounds[1] <= scalar.highest:
            return scalar
    return I64


def literal(number: Number, scalar: Scalar) -> Value:
    """A typed constant. Integers wrap and floats round."""
    return Value(scalar.decode(scalar.encode(number)), scalar)


def result(op: ExpressionOp, scalar: Scalar, bounds: Interval | None = None) -> Value:
    """Emit an expression and give its value."""
    return Value(emit(op).result, scalar, bounds=bounds)


def describe(thing: object) -> str:
    """What an error calls a thing."""
    if isinstance(thing, Value):
        return thing.scalar.name if thing.is_typed else "float" if thing.scalar.is_float else "int"
    if hasattr(type(thing), "lifted"):
        return repr(thing)
    if isinstance(kind := getattr(thing, "type", None), Attribute):
        return f"a value of type {kind}"
    name = type(thing).__name__
    return "None" if thing is None else f"{'an' if name[0] in 'aeiou' else 'a'} `{name}`"


def is_number(thing: object) -> bool:
    return isinstance(thing, _NUMBERS)


def as_value(thing: Any) -> Value:
    """A Python number is a literal, and a NumPy scalar has its own type."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, np.generic) and thing.dtype.kind in "biuf":
        if thing.itemsize == 8:
            note_wide_data()
        narrow = {"u": U32, "i": I32, "f": F32}.get(thing.dtype.kind, BOOL)
        return literal(thing.item(), BY_DTYPE.get(thing.dtype, narrow))
    if isinstance(thing, bool):
        return Value(thing, BOOL)
    if isinstance(thing, int):
        if thing.bit_length() >= sys.float_info.max_exp:
            raise too_large()
        return Value(int(thing), smallest_int_type((thing, thing)), Typing.LITERAL)
    if isinstance(thing, float):
        return Value(thing, default_float(), Typing.UNTYPED)
    raise refusal(
        f"a number is needed here, not {describe(thing)}",
        "compute with numbers; index a buffer or a tuple to get one, and pass arrays as buffers.",
    )


def as_number(thing: Any) -> Value:
    """An operand of arithmetic, in which a bool counts as 0 or 1."""
    value = as_value(thing)
    return value.to(U32).with_facts(Typing.LITERAL) if value.scalar is BOOL else value


def as_integer(thing: Any, role: str) -> Value:
    if (value := as_number(thing)).scalar.is_float:
        raise refusal(
            f"{role} must be an integer, not {value.scalar}",
            "convert it with `int(x)` or `vyre.u32(x)`; divide integers with `//`.",
        )
    return value


def as_type(thing: Any, scalar: Scalar, role: str) -> Value:
    """An implicit conversion, which may wrap or round but never drops a fraction."""
    value = as_value(thing)
    if value.scalar.is_float and scalar.is_integer:
        as_integer(value, role)
    return value.to(scalar)


class Promotion(NamedTuple):
    """The type of an operation. If untyped, `scalar` is the smallest that holds its operands."""

    scalar: Scalar
    typing: Typing
    nominal: Scalar | None = None
    is_bounded: bool = True
    """Whether the operands' intervals are narrow enough to decide the result's nominal type."""

    @property
    def is_exact(self) -> bool:
        """Whether the result is one of Python's integers."""
        return self.typing is not Typing.TYPED and self.scalar.is_integer

    def of(self, value: Value, bounds: Interval | None = None) -> Value:
        """The computed value, with the result's typing, bounds and nominal type."""
        nominal = self.nominal
        if self.is_exact and nominal is None and self.is_bounded and bounds:
            scalar = smallest_int_type(bounds, (I32, U32, I64, U64))
            nominal = scalar if scalar is not I32 and fits(bounds, scalar) else None
        return value.with_facts(self.typing, bounds, nominal)


def _is_bounded(value: Value) -> bool:
    """Whether the interval is informative. A loop-carried value has that of its whole type."""
    return value.high - value.low < I32.highest


def _widest(scalars: set[Scalar]) -> Scalar:
    return next(iter(scalars)) if len(scalars) == 1 else U64 if U64 in scalars else I64


def promote(values: Sequence[Value], *, keeps_unsigned: bool = False) -> Promotion:
    """The type of arithmetic on these numbers.

    An untyped integer makes it exact, except beside 64 bits, and in an operator that
    `keeps_unsigned`, as those of a hash must.
    """
    typed = {value.scalar for value in values if value.is_typed}
    if any(value.scalar.is_float for value in values):
        if typed & {F32, F64}:
            return Promotion(F64 if F64 in typed else F32, Typing.TYPED)
        if typed & {I64, U64}:
            current().default_float = F64
        return Promotion(default_float(), Typing.UNTYPED)
    is_mixed = any(value.typing is Typing.UNTYPED for value in values)
    if typed:
        scalar = _widest(typed)
        if not is_mixed or scalar.bits == 64 or (scalar is U32 and keeps_unsigned):
            return Promotion(scalar, Typing.TYPED)
    nominals = {value.nominal for value in values if value.nominal is not None}
    typing = Typing.UNTYPED if is_mixed else Typing.LITERAL
    nominal, is_bounded = _widest(nominals) if nominals else None, all(map(_is_bounded, values))
    return Promotion(smallest_int_type(span(values)), typing, nominal, is_bounded)


def join_type(things: Sequence[Any]) -> Value:
    """The type of a value that is one of these, as a `Value` with no source.

    Unlike arithmetic, a choice does not wrap: −1 or a u32 is an untyped integer.
    """
    values = [as_value(thing) for thing in things]
    numbers = [value for value in values if value.scalar is not BOOL]
    if not numbers:
        return Value("", BOOL)
    scalar, typing, nominal, is_bounded = promote(numbers)
    if scalar.is_float:
        return Value("", scalar, typing)
    informative = [value.bounds for value in numbers if value.is_typed or _is_bounded(value)]
    if typing is Typing.TYPED and scalar.bits == 32 and not fits(hull(*informative), scalar):
        scalar, typing, nominal = I64, Typing.UNTYPED, I64
    elif typing is Typing.LITERAL and all(value.constant is not None for value in numbers):
        typing = Typing.UNTYPED
    return Promotion(scalar, typing, nominal, is_bounded).of(Value("", scalar), span(values))


def apply(name: str, *operands: Value) -> Value:
    """An operator of the table, on operands that have the types it takes."""
    if all(operand.constant is not None for operand in operands):
        return _folded(name, operands)
    scalar = operands[-1].scalar
    spelling = ON_BOOLS.get(name, name) if scalar is BOOL else name
    op = emit(program.ApplyOp(spelling, *map(Value.read, operands)))
    return Value(op.results[0], OPERATORS[name].result(scalar))


def _folded(name: str, operands: Sequence[Value]) -> Value:
    operator, scalar = OPERATORS[name], operands[-1].scalar
    bits = operator.fold(
        scalar, [operand.scalar.encode(operand._on_host()) for operand in operands]
    )
    return Value(operator.result(scalar).decode(bits), operator.result(scalar))


def truth(thing: Any) -> Value:
    """Python's truth of a number, as a bool."""
    value = as_value(thing)
    if value.scalar is BOOL or value.constant is not None:
        return value.to(BOOL)
    return apply("ne", value, literal(0, value.scalar))


def select(condition: Value, if_true: Any, if_false: Any) -> Value:
    """One of two numbers that are both computed already."""
    kind = join_type([if_true, if_false])
    first, second = (as_value(arm).to(kind.scalar) for arm in (if_true, if_false))
    if kind.scalar is BOOL and second.constant is False:
        return apply("and", condition, first)
    if kind.scalar is BOOL and first.constant is True:
        return apply("or", condition, second)
    chosen = apply("select", condition, first, second)
    return chosen.with_facts(kind.typing, kind.bounds, kind.nominal)


def static(thing: Any) -> Any:
    """The Python number of a typed constant; anything else as it is."""
    return thing.constant if isinstance(thing, Value) and thing.constant is not None else thing


def constant_integer(thing: Any, role: str, allowed: range) -> int:
    number = static(thing)
    if not isinstance(number, int | np.integer) or int(number) not in allowed:
        _refuse_constant(role, f"a constant integer from {allowed[0]} to {allowed[-1]}")
    return int(number)


def constant_word(thing: Any, role: str, allowed: Sequence[str]) -> str:
    if not isinstance(thing, str) or thing not in allowed:
        _refuse_constant(role, "one of " + ", ".join(f'"{word}"' for word in allowed))
    return thing


def _refuse_constant(role: str, expected: str) -> NoReturn:
    raise refusal(f"{role} is not {expected}", f"give {expected}.", "E-NOT-CONSTANT")
