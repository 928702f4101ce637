"""`arith` to `vyre.kernel`.

Where MLIR gives poison or leaves the result undefined, it is vyre's: `x / 0` is all ones, a shift
takes its count modulo the width, and a float that is out of an integer's range is clamped to it.
Flags such as `nsw` and `fastmath` only permit shortcuts, so they are ignored.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.arith import CMPF_COMPARISON_OPERATIONS, CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Operation, SSAValue

from vyre.dialects.kernel import Value
from vyre.dialects.operators import select
from vyre.dialects.scalars import BOOL, I32, I64, U32, U64
from vyre.dialects.upstream import inherent
from vyre.dialects.upstream.base import element_of
from vyre.dialects.upstream.builtin import patterns_of
from vyre.passes.edits import choose
from vyre.passes.upstream.errors import unsupported
from vyre.passes.upstream.to_kernel import floats
from vyre.passes.upstream.to_kernel.base import (
    Converter,
    Elementwise,
    Formula,
    OpConversion,
    as_is,
    cast_sources,
    operand_type,
    result_type,
    typed,
)
from vyre.passes.upstream.to_kernel.types import (
    fit,
    from_bits,
    held,
    parts_of,
    scalar_for,
    signed,
    to_bits,
    unsigned,
    width_of,
)


def constant(b: Converter, pattern: int, type: Attribute) -> Value:
    """The number of this type that has these bits."""
    return from_bits(b.constant(pattern, U64 if held(type).bits == 64 else U32), type)


class ConstantConversion(OpConversion):
    OPS = ("arith.constant",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        value, (type,) = op.properties["value"], op.result_types
        if not (parts := parts_of(type)):
            return None
        if isinstance(value, FloatAttr):
            return [b.join([fit(b.constant(value.value.data, parts[0]), type)], type)]
        patterns = [value.value.data] if isinstance(value, IntegerAttr) else patterns_of(value)
        elements = [constant(b, int(pattern), element_of(type)) for pattern in patterns]
        return [b.join(elements * (len(parts) // len(elements)), type)]


class PoisonConversion(OpConversion):
    """Poison is zero."""

    OPS = ("ub.poison",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        (type,) = op.result_types
        return [b.join([b.constant(0, scalar) for scalar in parts_of(type)], type)]


class SelectConversion(OpConversion):
    OPS = ("arith.select",)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue]:
        conditions, left, right = map(b.parts, op.operands)
        conditions *= len(left) // len(conditions)
        choices = zip(conditions, left, right, strict=True)
        chosen = [b[choose(b, c.ssa, x.ssa, y.ssa)] for c, x, y in choices]
        return [b.join(chosen, op.results[0].type)]


class CastConversion(OpConversion):
    """A cast between integers that differ in sign, as where a kernel's `ui32` meets `arith`.

    It also removes each pair of casts that patterns leave where a use was converted first.
    """

    OPS = (UnrealizedConversionCastOp.name,)

    def convert(self, op: Operation, b: Converter) -> Sequence[SSAValue] | None:
        if len(op.operands) != 1:
            return None
        sources = cast_sources(op.operands[0])
        if sources and tuple(source.type for source in sources) == op.result_types:
            return sources
        types = *op.operand_types, *op.result_types
        if len(types) != 2 or not all((x := scalar_for(type)) and x.is_integer for type in types):
            return None
        source, target = types
        if held(target).type == source or held(source).type == target:
            return None
        return [b.join([fit(b.number(op.operands[0]), target)], target)]


# Integers.


def _same(x: Value) -> Value:
    return x


def _rounded_quotient(step: int) -> Formula:
    """A division that rounds up, for a step of 1, or down."""

    def divide(x: Value, y: Value) -> Value:
        remainder = x % y
        is_off = remainder != 0
        if x.scalar.is_signed:
            is_off &= remainder ^ y >= 0 if step > 0 else remainder ^ y < 0
        return x / y + select(is_off, x.constant(step), 0)

    return divide


def _shift(name: str) -> Formula:
    @typed
    def shift(op: Operation, x: Value, count: Value) -> Value:
        type = operand_type(op)
        if width_of(type) != x.scalar.bits:
            count = (unsigned(count, type) % width_of(type)).to(x.scalar)
        return x.apply(name, count)

    return shift


@typed
def _add_extended(op: Operation, x: Value, y: Value) -> tuple[Value, Value]:
    return x + y, unsigned(fit(x + y, operand_type(op)), operand_type(op)) < x


@typed
def _multiply_extended(op: Operation, x: Value, y: Value) -> tuple[Value, Value]:
    low, high, width = x * y, x.apply("mul_high", y), width_of(operand_type(op))
    if spare := x.scalar.bits - width:
        high = high << spare | (low.to(low.scalar.unsigned) >> width).to(x.scalar)
    return low, high


def compare_integers(predicate: str, x: Value, y: Value, type: Attribute) -> Value:
    read = {"s": signed, "u": unsigned}.get(predicate[0], as_is)
    return read(x, type).apply(predicate[-2:], read(y, type))


def _predicate(op: Any, names: Sequence[str]) -> str:
    return str(names[op.properties["predicate"].value.data])


@typed
def _cmpi(op: Operation, x: Value, y: Value) -> Value:
    return compare_integers(_predicate(op, CMPI_COMPARISON_OPERATIONS), x, y, operand_type(op))


SIGNED = Elementwise(
    {
        "arith.addi": "add",
        "arith.subi": "sub",
        "arith.muli": "mul",
        "arith.divsi": "div",
        "arith.remsi": "rem",
        "arith.ceildivsi": _rounded_quotient(1),
        "arith.floordivsi": _rounded_quotient(-1),
        "arith.minsi": "min",
        "arith.maxsi": "max",
        "arith.shli": _shift("shl"),
        "arith.shrsi": _shift("shr"),
        "arith.mulsi_extended": _multiply_extended,
        "arith.extsi": _same,
        "arith.trunci": _same,
        "arith.index_cast": _same,
        "arith.sitofp": _same,
    },
    read=signed,
)
UNSIGNED = Elementwise(
    {
        "arith.divui": "div",
        "arith.remui": "rem",
        "arith.ceildivui": _rounded_quotient(1),
        "arith.minui": "min",
        "arith.maxui": "max",
        "arith.shrui": _shift("shr"),
        "arith.addui_extended": _add_extended,
        "arith.mului_extended": _multiply_extended,
        "arith.extui": _same,
        "arith.index_castui": _same,
        "arith.uitofp": _same,
    },
    read=unsigned,
)


# Floats.

_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


@typed
def _cmpf(op: Operation, x: Value, y: Value) -> Value:
    """The operators are ordered, but for `ne`. An unordered test is the opposite of another."""
    match _predicate(op, CMPF_COMPARISON_OPERATIONS):
        case "false" | "true" as truth:
            return x.constant(truth == "true", BOOL)
        case "ord" | "uno" as test:
            return (x == x) & (y == y) if test == "ord" else (x != x) | (y != y)
        case "one" | "ueq" as test:
            return (x < y) | (x > y) if test == "one" else ~((x < y) | (x > y))
        case test if test[0] == "u" and test != "une":
            return ~x.apply(_NEGATED[test[1:]], y)
        case test:
            return x.apply(test[1:], y)


def _propagating_nan(name: str) -> Formula:
    return lambda x, y: select((x != x) | (y != y), math.nan, x.apply(name, y))


def _truncate(*, is_signed: bool) -> Formula:
    @typed
    def truncate(op: Operation, x: Value) -> Value:
        width = width_of(result_type(op))
        scalar = I32 if width <= 32 else I64
        whole = x.to(scalar if is_signed else scalar.unsigned)
        if width == scalar.bits:
            return whole
        limit = 1 << width - is_signed
        return whole.apply("min", limit - 1).apply("max", -limit if is_signed else 0)

    return truncate


@typed
def _truncf(op: Operation, x: Value) -> Value:
    if isinstance(mode := inherent(op, "roundingmode"), IntegerAttr) and mode.value.data:
        raise unsupported(op, "rounds only to nearest-even here", "leave out its rounding mode.")
    return x


@typed
def _bitcast(op: Operation, x: Value) -> Value:
    return from_bits(to_bits(x, operand_type(op)), result_type(op))


ROUNDED = Elementwise(
    {
        "arith.addf": "add",
        "arith.subf": "sub",
        "arith.mulf": "mul",
        "arith.divf": "div",
        "arith.extf": _same,
        "arith.truncf": _truncf,
        "arith.fptosi": _truncate(is_signed=True),
        "arith.fptoui": _truncate(is_signed=False),
    }
)
EXACT = Elementwise(
    {
        "arith.andi": "and",
        "arith.ori": "or",
        "arith.xori": "xor",
        "arith.cmpi": _cmpi,
        "arith.cmpf": _cmpf,
        "arith.negf": "neg",
        "arith.remf": floats.remainder,
        "arith.minnumf": "min",
        "arith.maxnumf": "max",
        "arith.minimumf": _propagating_nan("min"),
        "arith.maximumf": _propagating_nan("max"),
        "arith.bitcast": _bitcast,
    },
    write=as_is,
)

_TABLES = SIGNED, UNSIGNED, ROUNDED, EXACT
PATTERNS = (
    *_TABLES,
    ConstantConversion(),
    PoisonConversion(),
    SelectConversion(),
    CastConversion(),
)


def table_of(name: str) -> Elementwise:
    return next(table for table in _TABLES if name in table.names)


def combine(name: str, x: Value, y: Value, type: Attribute) -> Value:
    """A binary op of `arith`, by name, as a reduction or an atomic applies it."""
    table = table_of(name)
    formula, x, y = table.formulas[name], table.read(x, type), table.read(y, type)
    return table.write(x.apply(formula, y) if isinstance(formula, str) else formula(x, y), type)
