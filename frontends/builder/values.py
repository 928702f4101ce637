"""Typed values, and the rules that give several values one type.

A value is *fixed* if its type comes from a buffer, a parameter, an id or a cast. One that is made
of literals alone is *flexible*: it is held in some type that suits it, and takes the type of the
first fixed value that it meets. Each integer also carries the interval that it is known to lie
in, so that `1 << (v & 31)` or `k // 2` pay nothing for cases that cannot arise.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from vyre.dialects import program
from vyre.dialects.operators import OPERATORS
from vyre.dialects.program import ExpressionOp, Form
from vyre.dialects.program.expressions import LOGICAL_OPERATORS
from vyre.dialects.program.limits import MAX_EXPRESSION_DEPTH
from vyre.dialects.scalars import BOOL, BY_DTYPE, F32, F64, I32, I64, U32, U64, Number, Scalar
from vyre.frontends.builder.emitter import current, emit, real, refusal, too_large

Bounds: TypeAlias = tuple[int, int]

_RANGES: dict[Scalar, Bounds] = {
    **{scalar: (scalar.lowest, scalar.highest) for scalar in (BOOL, I32, U32, I64, U64)},
    F32: (0, 0),
    F64: (0, 0),
}
# A longer chain of operators is cut by a variable, to stay within the limit on expressions.
_LONGEST_CHAIN = MAX_EXPRESSION_DEPTH // 2
_ON_BOOLS = {row: name for name, row in LOGICAL_OPERATORS.items()}


def _method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        from vyre.frontends.builder.arithmetic import PYTHON_OPERATORS  # It imports this module.

        return PYTHON_OPERATORS[name](*(operands[::-1] if reflected else operands))

    return method


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(name), _method(name, reflected=True)


class Value:
    """A number of each lane. Its operators emit ops that have Python's meaning.

    `source` is the result of an op, the name of a variable, or a constant.
    """

    __slots__ = ("depth", "flexible", "high", "low", "scalar", "source")
    __array_ufunc__ = None

    def __init__(
        self,
        source: SSAValue | str | Number,
        scalar: Scalar,
        flexible: bool = False,
        bounds: Bounds | None = None,
        depth: int = 0,
    ) -> None:
        self.source, self.scalar, self.flexible, self.depth = source, scalar, flexible, depth
        if isinstance(source, int):
            bounds = source, source
        elif bounds is None or not holds(scalar, bounds):
            bounds = _RANGES[scalar]
        self.low, self.high = bounds

    def __repr__(self) -> str:
        return f"<{self.scalar}>" if self.constant is None else f"{self.scalar}({self.constant})"

    @property
    def constant(self) -> Number | None:
        return self.source if isinstance(self.source, int | float) else None

    @property
    def bounds(self) -> Bounds:
        return self.low, self.high

    @property
    def is_bounded(self) -> bool:
        """Whether more is known of it than its type says."""
        return self.bounds != _RANGES[self.scalar]

    def read(self) -> SSAValue:
        """The value as an operand for an op at the current position."""
        if isinstance(source := self.source, str):
            return emit(program.VarOp(source)).result
        if isinstance(source, int | float):
            return emit(program.LiteralOp(self.scalar.encode(source), self.scalar)).result
        return source

    def held_in(self, source: SSAValue | str) -> Value:
        """The same number, found somewhere else."""
        return Value(source, self.scalar, self.flexible, self.bounds)

    def known(self, flexible: bool, bounds: Bounds | None = None) -> Value:
        """The same value, with what its maker knows of it."""
        return Value(self.source, self.scalar, flexible, bounds or self.bounds, self.depth)

    def named(self, name: str) -> Value:
        """A copy in a new variable, which may be read any number of times, in any inner block."""
        if self.constant is not None:
            return self
        name = current().fresh(name)
        emit(program.LetOp(name, self.read()))
        return self.held_in(name)

    def to(self, scalar: Scalar) -> Value:
        """The fixed value in another type, as `cast` gives it."""
        if (number := self.constant) is not None:
            if isinstance(number, float) and scalar.is_integer:
                return _folded(f"to_{scalar.name}", [Value(number, F64)])
            return literal(bool(number) if scalar is BOOL else number, scalar)
        if scalar is self.scalar:
            return self.known(False) if self.flexible else self
        bounds = None if self.scalar.is_float or scalar.is_float else self.bounds
        if self.scalar.is_integer and scalar.is_integer and scalar.bits < self.scalar.bits:
            # The operator says that bits are meant to go, where a `cast` draws a warning.
            return apply(f"to_{scalar.name}", self).known(False, bounds)
        cast = emit(program.CastOp(self.read(), Form(scalar.name)))
        return Value(cast.result, scalar, False, bounds, self.depth + 1)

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


def holds(scalar: Scalar, bounds: Bounds) -> bool:
    low, high = _RANGES[scalar]
    return low <= bounds[0] and bounds[1] <= high


def hull(values: Sequence[Value]) -> Bounds:
    return min(value.low for value in values), max(value.high for value in values)


def holder(bounds: Bounds) -> Scalar:
    """The first of i32, u32, i64 and u64 that holds an interval; where none does, 64 bits wrap."""
    fitting = (scalar for scalar in (I32, U32, I64, U64) if holds(scalar, bounds))
    return next(fitting, I64 if bounds[0] < 0 else U64)


def literal(number: Number, scalar: Scalar) -> Value:
    """A fixed constant. Integers wrap and floats round."""
    return Value(scalar.decode(scalar.encode(number)), scalar)


def result(op: ExpressionOp, scalar: Scalar, bounds: Bounds | None = None) -> Value:
    """Emit an expression and give its value."""
    return Value(emit(op).result, scalar, False, bounds, _LONGEST_CHAIN // 4 if op.operands else 0)


def describe(thing: object) -> str:
    """What an error calls a thing."""
    if isinstance(thing, Value):
        return thing.scalar.name
    name = type(thing).__name__
    return "None" if thing is None else f"{'an' if name[0] in 'aeiou' else 'a'} `{name}`"


def is_number(thing: object) -> bool:
    return isinstance(thing, Value | int | float | np.number | np.bool_)


def as_value(thing: Any) -> Value:
    """A Python number is flexible, and a NumPy scalar has its own type."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, np.generic) and thing.dtype.kind in "biuf":
        narrow = {"u": U32, "i": I32, "f": F32}.get(thing.dtype.kind, BOOL)
        return literal(thing.item(), BY_DTYPE.get(thing.dtype, narrow))
    if isinstance(thing, bool):
        return Value(thing, BOOL)
    if isinstance(thing, int):
        if thing.bit_length() >= sys.float_info.max_exp:
            raise too_large()
        return Value(int(thing), holder((thing, thing)), True)
    if isinstance(thing, float):
        return Value(thing, real(), True)
    raise refusal(
        f"a number is needed here, not {describe(thing)}",
        "compute with numbers; index a buffer or a tuple to get one, and pass arrays as buffers.",
    )


def as_number(thing: Any) -> Value:
    """An operand of arithmetic, in which a bool counts as 0 or 1."""
    value = as_value(thing)
    return value.to(I32).known(True) if value.scalar is BOOL else value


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


def common(values: Sequence[Value]) -> tuple[Scalar, bool]:
    """The type of arithmetic on these numbers, and whether it is flexible."""
    floats = [value for value in values if value.scalar.is_float]
    fixed = {value.scalar for value in floats or values if not value.flexible}
    if not fixed:
        return real() if floats else holder(hull(values)), True
    if len(fixed) == 1:
        return fixed.pop(), False
    return F64 if floats else U64 if U64 in fixed else I64, False


def either(things: Sequence[Any]) -> Value:
    """A description, without a source, of a value that is one of these.

    Unlike arithmetic, a choice does not wrap: −1 or a u32 is held in 64 bits.
    """
    values = [as_value(thing) for thing in things]
    numbers = [value for value in values if value.scalar is not BOOL]
    if not numbers:
        return Value("", BOOL)
    scalar, flexible = common(numbers)
    if scalar.is_float:
        return Value("", scalar, flexible)
    # A counter that could be any i32 says nothing against the fixed type.
    telling = [v for v in numbers if v.is_bounded or v.scalar is not I32]
    if scalar.bits == 32 and not flexible and telling and not holds(scalar, hull(telling)):
        scalar, flexible = I64, True
    return Value("", scalar, flexible, hull(values))


def apply(name: str, *operands: Value) -> Value:
    """An operator of the table, on operands that have the types it takes."""
    if all(operand.constant is not None for operand in operands):
        return _folded(name, operands)
    scalar = operands[-1].scalar
    spelling = _ON_BOOLS.get(name, name) if scalar is BOOL else name
    op = emit(program.ApplyOp(spelling, *(operand.read() for operand in operands)))
    depth = 1 + max(operand.depth for operand in operands)
    value = Value(op.result, OPERATORS[name].result(scalar), depth=depth)
    return value if depth < _LONGEST_CHAIN else value.named("part")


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
    shape = either([if_true, if_false])
    first, second = (as_value(arm).to(shape.scalar) for arm in (if_true, if_false))
    if shape.scalar is BOOL and second.constant is False:
        return apply("and", condition, first)
    if shape.scalar is BOOL and first.constant is True:
        return apply("or", condition, second)
    return apply("select", condition, first, second).known(shape.flexible, shape.bounds)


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
