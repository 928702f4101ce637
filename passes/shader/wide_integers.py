"""Wide-integer emulation: each i64 or u64 as a pair of u32 words, for devices without them.

It takes two steps. The first leaves only a few 64-bit operators, by writing the others as formulas
over those. The second gives each 64-bit value a low and a high word, so that `c = a + b` becomes

    c.low = a.low + b.low
    c.high = a.high + b.high + (c.low < a.low)

Branches and loops carry both words, and an array in workgroup memory becomes two arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from xdsl.ir import Attribute, Block, Operation, SSAValue

from vyre.dialects import kernel
from vyre.dialects.attributes import Order
from vyre.dialects.base import blocks_of
from vyre.dialects.kernel import Builder, Value
from vyre.dialects.operators import Term, select
from vyre.dialects.operators.fields import (
    BIAS,
    INFINITY,
    MAGNITUDE,
    SIGN,
    number,
    pattern,
    significand,
)
from vyre.dialects.scalars import BY_TYPE, F32, F64, I32, I64, U32, U64, Scalar
from vyre.passes.base import KernelPass, walk
from vyre.passes.edits import erase, reshape
from vyre.passes.legalize.operators import Rule, rewrite_operators

# Formulas over 64-bit values.


def _high(x: Value) -> Value:
    return (x.to(U64) >> 32).to(U32)


def _clz(x: Value) -> Value:
    high = _high(x)
    return select(high == 0, x.to(U32).apply("clz") + 32, high.apply("clz")).to(x.scalar)


def _unsigned_divmod(a: Value, b: Value) -> Sequence[Value]:
    """The quotient and the remainder, or anything if `b` is zero."""
    builder, known = a.builder, kernel.constant_bits(b.ssa)
    if known is not None and known.bit_count() == 1:
        return a >> known.bit_length() - 1, a & known - 1

    def of_words() -> list[Value]:
        x, y = a.to(U32), b.to(U32)
        quotient = x / y
        return [quotient.to(U64), (x - quotient * y).to(U64)]

    def step(_: Value, quotient: Value, rest: Value, divisor: Value) -> list[Value]:
        fits = rest >= divisor
        return [quotient << 1 | fits.to(U64), select(fits, rest - divisor, rest), divisor >> 1]

    def long_division() -> list[Value]:
        """One iteration for each bit of the quotient."""
        places = (b.apply("clz").to(I32) - a.apply("clz").to(I32)).apply("max", 0).to(U32)
        return builder.for_(0, places + 1, step, [a.constant(0), a, b << places.to(U64)])[:2]

    return builder.if_(_high(a | b) == 0, of_words, long_division)


class _Divisions:
    """The rules for `div` and `rem`, which share their work if they have the same operands."""

    def __init__(self) -> None:
        self._made: dict[tuple[SSAValue, SSAValue], list[SSAValue]] = {}

    def _of_magnitudes(self, a: Value, b: Value) -> list[Value]:
        made, here = self._made.get((a.ssa, b.ssa)), a.builder.point.block
        if made is None or not all(_is_visible(value, here) for value in made):
            results = _unsigned_divmod(abs(a).to(U64), abs(b).to(U64))
            made = self._made[a.ssa, b.ssa] = [result.ssa for result in results]
        return [a.builder[value].to(a.scalar) for value in made]

    def div(self, a: Value, b: Value) -> Term:
        size, _ = self._of_magnitudes(a, b)
        return select(b == 0, -1, select(a ^ b < 0, -size, size) if a.scalar.is_signed else size)

    def rem(self, a: Value, b: Value) -> Term:
        _, size = self._of_magnitudes(a, b)
        return select(b == 0, 0, select(a < 0, -size, size) if a.scalar.is_signed else size)


def _is_visible(value: SSAValue, block: Block) -> bool:
    """Whether an earlier op's result is in scope in a block."""
    assert isinstance(value.owner, Operation) and value.owner.parent is not None
    return value.owner.parent.is_ancestor(block)


def _to_f32(x: Value) -> Term:
    """The leading 32 bits round as all 64 do, if the last of them is sticky."""
    size = abs(x).to(U64)
    spare = _high(size).apply("clz")
    aligned = size << spare.to(U64)
    leading = _high(aligned) | (aligned.to(U32) != 0).to(U32)
    scaled = pattern(leading.to(F32)) + (32 - spare << 23)
    return number(scaled | _high(x) & SIGN if x.scalar.is_signed else scaled)


def _from_f32(target: Scalar, x: Value) -> Term:
    """Toward zero, saturating, and zero for a NaN."""
    word = pattern(x)
    magnitude, is_negative = word & MAGNITUDE, word >= SIGN
    exponent = magnitude >> 23
    size = (significand(word).to(U64) << 40 >> (BIAS + 63 - exponent).to(U64)).to(target)
    is_beyond = exponent >= BIAS + target.highest.bit_length()
    below = select(is_beyond, target.lowest, -size) if target.is_signed else 0
    whole = select(is_negative, below, select(is_beyond, target.highest, size))
    return select((exponent < BIAS) | (magnitude > INFINITY), 0, whole)


_FORMULAS: dict[str, Rule] = {
    "neg": lambda x: 0 - x,
    "min": lambda a, b: select(a < b, a, b),
    "max": lambda a, b: select(a < b, b, a),
    "ne": lambda a, b: ~(a == b),
    "le": lambda a, b: ~(b < a),
    "gt": lambda a, b: b < a,
    "ge": lambda a, b: ~(a < b),
    "clz": _clz,
    "popcount": lambda x: (x.to(U32).apply("popcount") + _high(x).apply("popcount")).to(x.scalar),
    "to_bool": lambda x: x != 0,
    "to_f32": _to_f32,
}


def _expand(function: kernel.FuncOp) -> None:
    """Leave only the 64-bit operators of `_ON_PAIRS`."""
    divisions = _Divisions()
    formulas = _FORMULAS | {"div": divisions.div, "rem": divisions.rem}

    def rule_for(op: kernel.OperatorOp) -> Rule | None:
        if op.scalar is F32 and _is_wide(op.result.type):
            return partial(_from_f32, Scalar.of(op.result))
        return formulas.get(op.operator.name, op.operator.expand) if op.scalar.bits == 64 else None

    rewrite_operators(function, rule_for)


# Formulas over pairs of words.


class _Pair(NamedTuple):
    """The high word is an i32 for an i64, so that it shifts and compares by the sign."""

    low: Value
    high: Value


def _high_scalar(type: Attribute) -> Scalar:
    return I32 if Scalar.of(type).is_signed else U32


def _add(a: _Pair, b: _Pair) -> _Pair:
    low = a.low + b.low
    return _Pair(low, a.high + b.high + (low < a.low).to(a.high.scalar))


def _sub(a: _Pair, b: _Pair) -> _Pair:
    return _Pair(a.low - b.low, a.high - b.high - (a.low < b.low).to(a.high.scalar))


def _mul(a: _Pair, b: _Pair) -> _Pair:
    high = a.low.apply("mul_high", b.low) + a.low * b.high.to(U32) + a.high.to(U32) * b.low
    return _Pair(a.low * b.low, high.to(a.high.scalar))


def _select(condition: Value, a: _Pair, b: _Pair) -> _Pair:
    if (known := kernel.constant_bits(condition.ssa)) is not None:
        return a if known else b
    return _Pair(select(condition, a.low, b.low), select(condition, a.high, b.high))


def _extension(word: Value) -> Value:
    """The word above this one, by its own sign."""
    return word >> 31 if word.scalar.is_signed else word.constant(0)


def _shl(x: _Pair, count: _Pair) -> _Pair:
    """A word shifts by the count modulo 32, so `>> 1 >> ~n` is `>> 32 - n`, even for n = 0."""
    n, scalar = count.low, x.high.scalar
    low, high = x.low << n, x.high.to(U32) << n | x.low >> 1 >> ~n
    return _select(n & 32 == 0, _Pair(low, high.to(scalar)), _Pair(n.constant(0), low.to(scalar)))


def _shr(x: _Pair, count: _Pair) -> _Pair:
    n = count.low
    low, high = x.low >> n | x.high.to(U32) << 1 << ~n, x.high >> n.to(x.high.scalar)
    return _select(n & 32 == 0, _Pair(low, high), _Pair(high.to(U32), _extension(x.high)))


def _bitwise(name: str, *operands: _Pair) -> _Pair:
    return _Pair(*(first.apply(name, *rest) for first, *rest in zip(*operands, strict=True)))


def _widen(high: Scalar, x: _Pair | Value) -> _Pair:
    if isinstance(x, _Pair):
        return _Pair(x.low, x.high.to(high))
    return _Pair(x.to(U32), (_extension(x) if x.scalar is I32 else x.constant(0, U32)).to(high))


_ON_PAIRS: dict[str, Callable[..., _Pair | Value]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "shl": _shl,
    "shr": _shr,
    "select": _select,
    **{name: partial(_bitwise, name) for name in ("and", "or", "xor", "not")},
    "eq": lambda a, b: (a.low == b.low) & (a.high == b.high),
    "lt": lambda a, b: (a.high < b.high) | (a.high == b.high) & (a.low < b.low),
    "to_u32": lambda x: x.low,
    "to_i32": lambda x: x.low.to(I32),
    "to_u64": partial(_widen, U32),
    "to_i64": partial(_widen, I32),
}


# The type conversion.

_OF_EACH_WORD = (kernel.AssumeUniformOp, kernel.ShuffleOp, kernel.LoadOp, kernel.StoreOp)
"""Ops that only move a value, and so become one op for each of its words."""
_CONTROL = (kernel.IfOp, kernel.LoopLikeOp, kernel.JumpOp)


def _scalar_in(type: Attribute) -> Scalar | None:
    return type.data.element.scalar if isinstance(type, kernel.BufferType) else BY_TYPE.get(type)


def _is_wide(type: Attribute) -> bool:
    return _scalar_in(type) in (U64, I64, F64)


def _word_types(type: Attribute) -> list[Attribute]:
    return [U32.type, _high_scalar(type).type] if _is_wide(type) else [type]


def _wide_ops(function: kernel.FuncOp) -> list[Operation]:
    """The ops that take or give 64 bits, in pre-order."""
    ops = walk(function.body)
    return [op for op in ops if any(_is_wide(x.type) for x in (*op.operands, *op.results))]


def _can_split(op: Operation) -> bool:
    if any(_scalar_in(result.type) is F64 for result in op.results):
        return False
    if isinstance(op, kernel.OrderedOp) and op.order.data is not Order.PLAIN:
        return False  # another thread could see one word without the other
    if isinstance(op, kernel.OperatorOp) and not op.operator.is_built_in:
        return False
    made = (kernel.ConstantOp, kernel.OperatorOp, kernel.AllocOp)
    return isinstance(op, (*made, *_OF_EACH_WORD, *_CONTROL))


class _Splitter:
    def __init__(self, function: kernel.FuncOp) -> None:
        self._function = function
        self._words: dict[SSAValue, Sequence[SSAValue]] = {}

    def run(self) -> None:
        ops = _wide_ops(self._function)
        bodies = [block for op in ops for block in blocks_of(op)]
        for op in ops:
            self._bind(op.results, self._split(op))
        for op in ops:
            erase(op)
        for block in bodies:
            for argument in [x for x in block.args if _is_wide(x.type)]:
                block.erase_arg(argument)

    def _bind(self, values: Iterable[SSAValue], words: Iterable[SSAValue]) -> None:
        """Let the words stand for the values, two for each wide one."""
        rest = iter(words)
        for value in values:
            if _is_wide(value.type):
                self._words[value] = next(rest), next(rest)
            else:
                value.replace_all_uses_with(next(rest))

    def _flattened(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [word for value in values for word in self._words.get(value, [value])]

    def _split(self, op: Operation) -> Sequence[SSAValue]:
        """Insert the ops that stand for one, and give the words of its results."""
        b = Builder.before(op)
        if isinstance(op, kernel.ConstantOp):
            return b.ssa(op.bits.data), b.ssa(op.bits.data >> 32, _high_scalar(op.result.type))
        if isinstance(op, kernel.OperatorOp):
            operands = [[b[word] for word in self._flattened([x])] for x in op.operands]
            result = _ON_PAIRS[op.operator.name](*(_Pair(*x) if x[1:] else x[0] for x in operands))
            return [word.ssa for word in (result if isinstance(result, _Pair) else [result])]
        if isinstance(op, kernel.JumpOp):
            return b.insert(type(op)(*self._flattened(op.operands))).results
        if isinstance(op, kernel.AllocOp):
            return self._split_array(op)
        types = [word for type in op.result_types for word in _word_types(type)]
        if isinstance(op, _OF_EACH_WORD):
            halves = (self._for_word(op, half, types[half::2]) for half in range(2))
            return [result for half in halves for result in b.insert(half).results]
        for block in blocks_of(op):
            for argument in [x for x in block.args if _is_wide(x.type)]:
                places = enumerate(_word_types(argument.type), argument.index + 1)
                self._bind([argument], [block.insert_arg(type, at) for at, type in places])
        return reshape(op, self._flattened(op.operands), types).results

    def _split_array(self, op: kernel.AllocOp) -> list[SSAValue]:
        element, space, count = op.layout
        b, uninitialized = Builder.before(op), op.uninitialized is not None
        words = [kernel.ELEMENTS[scalar.name] for scalar in (U32, _high_scalar(element.type))]
        arrays = (
            kernel.AllocOp(op.label.data, x, count, space, uninitialized=uninitialized)
            for x in words
        )
        return [b.insert(array).result for array in arrays]

    def _for_word(self, op: Operation, half: int, types: Sequence[Attribute]) -> Operation:
        operands = [self._words[x][half] if x in self._words else x for x in op.operands]
        return op.create(operands=operands, result_types=types, properties=dict(op.properties))


@dataclass(frozen=True)
class EmulateWideIntegersPass(KernelPass):
    """Compute i64 and u64 in pairs of 32-bit words, so that the device needs no 64-bit feature.

    A function that needs one anyway is left alone: one with f64, with a 64-bit argument, or with
    64-bit workgroup memory that threads access concurrently. Prints, subgroup reductions and
    bounds must have been lowered.
    """

    name = "vyre-emulate-wide-integers"

    def run(self, function: kernel.FuncOp) -> None:
        if any(_is_wide(argument.type) for argument in function.body.args):
            return
        if (ops := _wide_ops(function)) and all(map(_can_split, ops)):
            _expand(function)
            _Splitter(function).run()
