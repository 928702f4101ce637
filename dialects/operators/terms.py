"""Operators, and formulas over them that are written with Python's operators.

An expansion is written once against `Term`. Given `ArrayTerm`s it computes numbers; given the
kernel builder's `Value`s it creates ops. That is how the reference, the folder and every target
come to share one definition.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np

from vyre.dialects.operators import numerics
from vyre.dialects.operators.flags import Flag
from vyre.dialects.scalars import BY_DTYPE, Array, Number, Scalar

TermT = TypeVar("TermT", bound="Term")
Operand: TypeAlias = "Term | Number"

Signature: TypeAlias = tuple[str, Scalar]
"""An operator's name, and the type that it works on."""


class Spelling(NamedTuple):
    """A target's text for an operator, with the oldest architecture and language that have it."""

    text: str
    architecture: int = 0
    version: str = "0.0"


@dataclass(frozen=True, eq=False)
class Operator:
    """A row of the table. Its operands have one type, out of `types`, but for `leading` ones."""

    name: str
    arity: int
    types: tuple[Scalar, ...]
    summary: str
    _: KW_ONLY
    compute: Callable[..., Array] | None = None
    expand: Callable[..., Term] | None = None
    result: Callable[[Scalar], Scalar] = lambda scalar: scalar
    commutative: bool = False
    leading: tuple[Scalar, ...] = ()
    """The types of the first operands, where they are fixed."""
    spellings: Mapping[str, Spelling] | None = None
    """By target, for a row that a user defined. The backends spell the built-in rows."""
    revision: str = ""
    """Tells a user's definition from every other, in any process."""

    @property
    def is_built_in(self) -> bool:
        return self.spellings is None

    def operand_types(self, scalar: Scalar) -> tuple[Scalar, ...]:
        """The type of each operand, where the operator works on `scalar`."""
        return self.leading + (scalar,) * (self.arity - len(self.leading))

    def result_of(self, operands: Sequence[Scalar]) -> Scalar:
        """The result's type. Raises `TypeError` if the operator does not take these operands."""
        if operands and operands[-1] in self.types:
            scalar = operands[-1]
            if tuple(operands) == self.operand_types(scalar):
                return self.result(scalar)
        accepted = " or ".join(_listed(self.operand_types(scalar)) for scalar in self.types)
        raise TypeError(f"`{self.name}` takes {accepted}, not {_listed(operands)}")

    def evaluate(self, *operands: Array, flush: bool = False) -> Array:
        """The result for each element. Arrays of length 1 broadcast; none is modified.

        With `flush`, a subnormal f32 becomes a zero of its sign, as an operand and as a result.
        """
        if self.compute is not None and not flush:
            return self.compute(*operands)
        terms: list[ArrayTerm] = list(map(FlushedTerm if flush else ArrayTerm, operands))
        return terms[0].combine(self, terms, None).array

    def fold(self, scalar: Scalar, patterns: Sequence[int], *, flush: bool = False) -> int:
        """The result's bit pattern, for constant operands given as theirs."""
        types = self.operand_types(scalar)
        with np.errstate(all="ignore"):
            operands = [t.array(p) for t, p in zip(types, patterns, strict=True)]
            result = self.evaluate(*operands, flush=flush)
            if result.dtype.kind == "f":
                result = numerics.canonical(result)
        return self.result(scalar).bits_of(result)


def _listed(scalars: Sequence[Scalar]) -> str:
    return f"({', '.join(scalar.name for scalar in scalars)})"


OPERATORS: dict[str, Operator] = {}
"""Filled by the operator table, whose expansions are themselves written with terms."""


def _forward(name: str) -> Callable[[TermT, Operand], TermT]:
    return lambda self, other: self.apply(name, other)


def _reflected(name: str) -> Callable[[TermT, Number], TermT]:
    return lambda self, other: self.constant(other).apply(name, self)


class Term(ABC):
    """A typed value. `/`, `%` and `>>` are `div`, `rem` and `shr`; a number takes its type."""

    __slots__ = ("scalar",)
    scalar: Scalar

    @abstractmethod
    def from_pattern(self, bits: int, scalar: Scalar) -> Self:
        """A constant with this bit pattern."""

    @abstractmethod
    def combine(self, operator: Operator, operands: Sequence[Self], flag: Flag | None) -> Self:
        """Apply an operator to terms of this kind."""

    def constant(self, number: Number, scalar: Scalar | None = None) -> Self:
        """A constant, by default of this term's type."""
        scalar = scalar or self.scalar
        return self.from_pattern(scalar.encode(number), scalar)

    def apply(self, name: str, *others: Operand, flag: Flag | None = None) -> Self:
        """The named operator, with this term as its first operand: `x.apply("min", 3)`."""
        typed = [other for other in others if isinstance(other, Term)]
        like = typed[0] if name == "select" else self
        rest: list[Any] = [o if isinstance(o, Term) else like.constant(o) for o in others]
        return self.combine(OPERATORS[name], [self, *rest], flag)

    def to(self, scalar: Scalar) -> Self:
        """The value cast to another type. It may be a `Scalar`, or a type such as `vyre.i32`."""
        target = scalar.scalar
        return self if target is self.scalar else self.apply(f"to_{target.name}")

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __mod__, __rmod__ = _forward("rem"), _reflected("rem")
    __and__, __rand__ = _forward("and"), _reflected("and")
    __or__, __ror__ = _forward("or"), _reflected("or")
    __xor__, __rxor__ = _forward("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _forward("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _forward("shr"), _reflected("shr")
    __lt__, __le__ = _forward("lt"), _forward("le")
    __gt__, __ge__ = _forward("gt"), _forward("ge")

    def __eq__(self, other: Operand) -> Self:  # type: ignore[override]
        return self.apply("eq", other)

    def __ne__(self, other: Operand) -> Self:  # type: ignore[override]
        return self.apply("ne", other)

    def __neg__(self) -> Self:
        return self.apply("neg")

    def __invert__(self) -> Self:
        return self.apply("not")

    def __abs__(self) -> Self:
        return self.apply("abs")

    def __bool__(self) -> NoReturn:
        raise TypeError("a term has no truth value: use `&`, `|`, `~`, `select` or `is None`")


def select(condition: TermT, if_true: Operand, if_false: Operand) -> TermT:
    """One of two values, both evaluated. At least one must be a term, to give the type."""
    return condition.apply("select", if_true, if_false)


class ArrayTerm(Term):
    """A term that computes at once, on a NumPy array."""

    __slots__ = ("array",)

    def __init__(self, array: Array) -> None:
        self.array = array
        self.scalar = BY_DTYPE[array.dtype]

    def from_pattern(self, bits: int, scalar: Scalar) -> Self:
        return type(self)(scalar.array(bits))

    def combine(self, operator: Operator, operands: Sequence[Self], flag: Flag | None) -> Self:
        operator.result_of([operand.scalar for operand in operands])
        if operator.compute is None:
            assert operator.expand is not None
            return cast(Self, operator.expand(*operands))
        return type(self)(operator.compute(*(operand.array for operand in operands)))


class FlushedTerm(ArrayTerm):
    """A term of a kernel that flushes: every f32 is flushed, at each step of a formula."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        super().__init__(numerics.flush(array))
