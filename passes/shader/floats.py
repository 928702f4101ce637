"""Exact floats, on drivers that do algebra, contract, and treat NaNs and subnormals as they like.

All that is left to the device is one correctly rounded operation on operands that it knows
nothing about. Everything else is integer arithmetic on patterns, which no driver gets wrong. A
pattern is *hidden* by mixing it with an argument that is always zero. So `x + 1.0` becomes

    sum = pattern(number(x + zero) + number(0x3F800000 + zero))
    (sum & select(sum & 0x7F800000 == 0, 0x80000000, 0xFFFFFFFF)) ^ zero

where the second line flushes a subnormal, and hides the result from the next operation. Operands
are hidden by a sum and results by an xor, since one may become the other, and two xors cancel.

IEEE rounds a result just below 2^−126 up to that number, which is normal and stays. A device that
flushes gives zero instead, so unless `subnormals` is set, products are checked for that case.

In a function that keeps subnormals, nothing is flushed. If the device might flush them itself,
`underflow.py` guards the arithmetic, and comparisons, roundings and casts allow for it here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue, Use

from vyre.dialects import kernel
from vyre.dialects.interface import Role
from vyre.dialects.kernel import Value
from vyre.dialects.operators import Flag, Signature, Term, select, softfloat
from vyre.dialects.operators.fields import (
    FRACTION,
    HIDDEN_BIT,
    INFINITY,
    MAGNITUDE,
    SIGN,
    number,
    significand,
)
from vyre.dialects.operators.numerics import CANONICAL_NAN, SMALLEST_NORMAL
from vyre.dialects.scalars import F32, F64, FLOATS, I32, I64, INTEGERS, U32, U64, Scalar
from vyre.passes.base import KernelPass, ops_of
from vyre.passes.edits import redirect
from vyre.passes.legalize.operators import Rule, rewrite_unless_flagged
from vyre.passes.shader import doubles
from vyre.passes.shader.underflow import speculate_on_underflow

_INFINITY = {32: INFINITY, 64: F64.encode(math.inf)}
_ROUNDS_TO_LEAST_NORMAL = F64.encode(2.0**-126 - 2.0**-150)
_SIGN_MASKS = {"xor": SIGN, "or": SIGN, "and": MAGNITUDE}
_SUBNORMAL_PLACES = F64.encode(2.0**-97)
"""The f64 whose last place is worth the least subnormal f32."""


def _word(x: Value) -> Value:
    """The pattern of a float, with whichever NaN it holds."""
    source = x.ssa.owner
    if isinstance(source, kernel.OPERATOR_OPS["from_bits"]) and source.flags:
        return x.builder[source.operands[0]]
    return x.apply("bits", flag=Flag.ANY_NAN)


def _chooses(op: Operation) -> bool:
    if isinstance(op, kernel.OPERATOR_OPS["select"]):
        return not op.flags
    return isinstance(op, kernel.JumpOp | kernel.LoopLikeOp)


def _sign_bit(word: Term) -> int:
    return 1 << word.scalar.bits - 1


def _magnitude(word: Value) -> Value:
    return word & _sign_bit(word) - 1


def _is_nan(word: Value) -> Value:
    return _magnitude(word) > _INFINITY[word.scalar.bits]


def _is_tiny(word: Value) -> Value:
    return word & INFINITY == 0


def _rank(word: Value) -> Value:
    """A signed integer that orders as the floats do, with −0 below +0."""
    signed = word.to(I32 if word.scalar is U32 else I64)
    return signed ^ (signed >> word.scalar.bits - 1) & signed.scalar.highest


def _signed_magnitude(word: Value) -> Value:
    """An i32 that orders as the floats do, with both zeros equal."""
    return select(word < SIGN, word, SIGN - word).to(I32)


def _is_normal_constant(x: Value) -> bool:
    return bool(abs(kernel.constant_value(x.ssa) or 0) >= SMALLEST_NORMAL)


def _extreme(comparison: str, a: Value, b: Value) -> Term:
    x, y = _word(a), _word(b)
    return number(select(_is_nan(y) | ~_is_nan(x) & _rank(x).apply(comparison, _rank(y)), x, y))


def _bits(x: Value) -> Value:
    word = _word(x)
    return select(_is_nan(word), CANONICAL_NAN[word.scalar.bits], word)


class _Hardener:
    """The rules. Each takes float values and gives the result; the helpers work on patterns.

    These are for where the device's own operators meet no subnormal, or keep those they meet.
    """

    def __init__(self, function: kernel.FuncOp, options: HardenFloatsPass) -> None:
        self.function, self.options = function, options
        self.hidden: set[SSAValue] = set()

    @cached_property
    def zero(self) -> SSAValue:
        return self.function.require(Role.ZERO)

    def hide(self, word: Value) -> Value:
        if word.ssa not in self.hidden:
            word ^= word.builder[self.zero].to(word.scalar)
            self.hidden.add(word.ssa)
        return word

    def operand(self, word: Value) -> Value:
        return word if word.ssa in self.hidden else self.plus_zero(word)

    def plus_zero(self, word: Value) -> Value:
        word = word.apply("add", word.builder[self.zero].to(word.scalar), flag=Flag.NATIVE)
        self.hidden.add(word.ssa)
        return word

    def native(self, name: str, *words: Value) -> Value:
        """The device's own operator, on floats with these patterns."""
        first, *others = (number(self.operand(word)) for word in words)
        result = first.apply(name, *others, flag=Flag.NATIVE)
        op = result.ssa.owner
        if name in ("add", "sub", "mul", "fma") and isinstance(op, kernel.OperatorOp):
            op.no_contract = UnitAttr()
        return _word(result) if result.scalar.is_float else result

    def result(self, word: Value) -> Term:
        """The float for a pattern that the device computed."""
        return number(word if word.scalar is U64 else self.hide(word))

    def stored(self, x: Value) -> SSAValue:
        """A value to store: with the canonical NaN, and hidden so that the driver keeps it."""
        return self.hide(_bits(x)).apply("from_bits", flag=Flag.NATIVE).ssa

    def hide_constants(self) -> None:
        """Hide float constants from the selects and joins that take them.

        A driver computes a choice between −1 and 0 as a negated bool, which gives −0.
        """
        for op in ops_of(self.function, kernel.ConstantOp):
            choices = [use for use in op.result.uses if _chooses(use.operation)]
            if choices and Scalar.of(op.result).is_float:
                word = _word(kernel.Builder.after(op)[op.result])
                redirect(choices, number(self.hide(word)).ssa)

    def add(self, a: Value, b: Value) -> Term:
        return self.result(self.native("add", _word(a), _word(b)))

    def sub(self, a: Value, b: Value) -> Term:
        # Zero goes into `a` at most once, and twice into `b`, or the driver would see x − x.
        other = self.plus_zero(self.plus_zero(_word(b)))
        return self.result(self.native("sub", _word(a), other))

    def mul(self, a: Value, b: Value) -> Term:
        return self.result(self.native("mul", _word(a), _word(b)))

    def fma(self, a: Value, b: Value, c: Value) -> Term:
        words = [_word(x) for x in (a, b, c)]
        if not self.options.fused_fma:
            return number(softfloat.fma_bits(*words))
        return self.result(self.native("fma", *words))

    def to_whole(self, name: str, x: Value) -> Term:
        """`floor`, `ceil` or `trunc`. A zero that comes out has the operand's sign."""
        word = _word(x)
        if name == "trunc" and x.scalar is F64:
            # On some CPUs, llvmpipe's own is wrong past 2^31. Its `floor` and `ceil` are right.
            return number(self.native("floor", _magnitude(word)) | word & _sign_bit(word))
        return number(self.native(name, word) | word & _sign_bit(word))

    def compare(self, name: str, a: Value, b: Value) -> Term:
        x, y = _word(a), _word(b)
        is_ordered = _magnitude(x).apply("max", _magnitude(y)) <= _INFINITY[x.scalar.bits]
        return self.order(name, a, b) & is_ordered

    def order(self, name: str, a: Value, b: Value) -> Term:
        """A comparison, for where neither operand is a NaN."""
        return self.native(name, _word(a), _word(b))

    def from_integer(self, name: str, x: Value) -> Term:
        return number(self.hide(_word(x.apply(name, flag=Flag.NATIVE))))

    def from_bits(self, word: Value) -> Term:
        return number(word)

    def narrow(self, x: Value) -> Term:
        return self.result(self.native("to_f32", _word(x)))

    def widen(self, x: Value) -> Term:
        return number(self.native("to_f64", _word(x)))

    def rules(self) -> dict[Signature, Rule]:
        for_both: dict[str, Rule] = {
            "add": self.add,
            "sub": self.sub,
            "mul": self.mul,
            "neg": lambda x: number(_word(x) ^ _sign_bit(x)),
            "abs": lambda x: number(_magnitude(_word(x))),
            "min": partial(_extreme, "lt"),
            "max": partial(_extreme, "gt"),
            **{name: partial(self.to_whole, name) for name in ("floor", "ceil", "trunc")},
            **{name: partial(self.compare, name) for name in ("eq", "lt", "le", "gt", "ge")},
            "ne": lambda a, b: ~(a == b),
            "to_bool": lambda x: _magnitude(_word(x)) != 0,
            "bits": _bits,
        }
        return {
            **{(name, scalar): rule for name, rule in for_both.items() for scalar in FLOATS},
            **{
                (f"to_{target}", source): partial(self.from_integer, f"to_{target}")
                for target in FLOATS
                for source in INTEGERS
            },
            ("fma", F32): self.fma,
            ("div", F32): _on_patterns(softfloat.div_bits),
            ("sqrt", F32): _on_patterns(softfloat.sqrt_bits),
            ("div", F64): _on_patterns(doubles.div_bits),
            ("sqrt", F64): _on_patterns(doubles.sqrt_bits),
            ("to_f32", F64): self.narrow,
            ("to_f64", F32): self.widen,
            ("from_bits", U32): self.from_bits,
            ("from_bits", U64): number,
        }


class _FlushingHardener(_Hardener):
    """The rules for a function that flushes subnormals."""

    def result(self, word: Value) -> Term:
        if word.scalar is U32:
            word &= select(_is_tiny(word), word.constant(SIGN), -1)
        return super().result(word)

    def from_bits(self, word: Value) -> Term:
        return self.result(word)

    def mul(self, a: Value, b: Value) -> Term:
        x, y = self.operand(_word(a)), self.operand(_word(b))
        product = self.native("mul", x, y)
        factors = (kernel.constant_value(factor.ssa) for factor in (a, b))
        if a.scalar is F64 or any(factor is not None and abs(factor) >= 1 for factor in factors):
            return number(product)
        if self.options.subnormals:
            return self.result(product)
        least = product & SIGN | self.least_normal_or_zero(x, y)
        return number(self.hide(select(_is_tiny(product), least, product)))

    def least_normal_or_zero(self, x: Value, y: Value) -> Value:
        """The magnitude of a product that is below 2^−126, once it is rounded and flushed."""
        if self.options.fused_fma:
            # Just above 2^−126, numbers are spaced as the subnormals are.
            total = self.native("fma", _magnitude(x), _magnitude(y), x.constant(HIDDEN_BIT))
            return total >> 1 & HIDDEN_BIT
        # Twice the product tells that it is near, and the significands' low word how near.
        is_near = _magnitude(self.native("mul", x + HIDDEN_BIT, y)) - (2 * HIDDEN_BIT - 1) <= 1
        reaches = (significand(x) * significand(y)).to(I32) >= -HIDDEN_BIT
        return select(is_near & reaches & ~_is_tiny(x), x.constant(HIDDEN_BIT), 0)

    def fma(self, a: Value, b: Value, c: Value) -> Term:
        if self.options.subnormals or not self.options.fused_fma:
            return super().fma(a, b, c)
        x, y, z = map(_word, (a, b, c))
        total = self.native("fma", x, y, z)

        def exactly() -> list[Value]:
            word = softfloat.fma_bits(x, y, z)
            assert isinstance(word, Value)
            return [word]

        may_underflow = _is_tiny(total) & ~_is_tiny(x) & ~_is_tiny(y)
        return number(a.builder.if_(may_underflow, exactly, lambda: [total])[0])

    def narrow(self, x: Value) -> Term:
        word = _word(x)
        single = self.native("to_f32", word)
        least = select(_magnitude(word) >= _ROUNDS_TO_LEAST_NORMAL, single.constant(HIDDEN_BIT), 0)
        single = select(_is_tiny(single), (word >> 32).to(U32) & SIGN | least, single)
        return number(self.hide(single))


class _PreservingHardener(_Hardener):
    """The rules for a function that keeps subnormals, on a device that may not."""

    def hide_constants(self) -> None:
        """Sign masks too: NVIDIA's driver turns an xor with one into a negation, which flushes."""
        super().hide_constants()
        operators = ops_of(self.function, kernel.OperatorOp)
        if all(op.signature != ("bits", F32) for op in operators):
            return
        b = kernel.Builder.at_start(self.function)

        @cache
        def hidden(mask: int, scalar: Scalar) -> SSAValue:
            return self.plus_zero(b.constant(mask, scalar)).ssa

        for op in operators:
            if (mask := _SIGN_MASKS.get(op.operator.name)) and op.scalar in (U32, I32):
                op.operands = [
                    hidden(mask, op.scalar) if kernel.constant_bits(x) == mask else x
                    for x in op.operands
                ]

    def to_whole(self, name: str, x: Value) -> Term:
        """A subnormal is first replaced by a tiny normal number, which rounds the same way."""
        if x.scalar is F32 and name != "trunc":
            word = _word(x)
            x = number(select(_magnitude(word) - 1 < FRACTION, word | HIDDEN_BIT, word))
        return super().to_whole(name, x)

    def order(self, name: str, a: Value, b: Value) -> Term:
        if a.scalar is F64 or _is_normal_constant(a) or _is_normal_constant(b):
            return super().order(name, a, b)
        return _signed_magnitude(_word(a)).apply(name, _signed_magnitude(_word(b)))

    def narrow(self, x: Value) -> Term:
        word = _word(x)
        size, sign = _magnitude(word), (word >> 32).to(U32) & SIGN
        tiny = self.native("add", size, size.constant(_SUBNORMAL_PLACES)).to(U32) | sign
        return self.result(select(size < F64.encode(2.0**-126), tiny, self.native("to_f32", word)))

    def widen(self, x: Value) -> Term:
        word = _word(x)
        places = word.constant(_SUBNORMAL_PLACES, U64)
        size = self.native("sub", _magnitude(word).to(U64) | places, places)
        tiny = size | (word & SIGN).to(U64) << 32
        return number(select(_is_tiny(word), tiny, self.native("to_f64", word)))


def _on_patterns(formula: Callable[..., Term]) -> Rule:
    return lambda *operands: number(formula(*map(_word, operands)))


def _is_fast(use: Use) -> bool:
    """Whether the user is a `fast` operator, whose operands are neither flushed nor hidden."""
    return isinstance(use.operation, kernel.OperatorOp) and use.operation.fast is not None


def _flush(b: kernel.Builder, value: SSAValue) -> None:
    """Flush an f32 that comes from outside the kernel."""
    if value.type == F32.type and (uses := [use for use in value.uses if not _is_fast(use)]):
        redirect(uses, _word(b[value]).apply("from_bits").ssa)


def _flush_inputs(function: kernel.FuncOp, accesses: Sequence[kernel.OrderedOp]) -> None:
    for cast in ops_of(function, kernel.OPERATOR_OPS["from_bits"]):
        if uses := list(filter(_is_fast, cast.result.uses)):
            word = kernel.Builder.before(cast)[cast.operands[0]]
            redirect(uses, word.apply("from_bits", flag=Flag.NATIVE).ssa)
    for argument in function.body.args:
        _flush(kernel.Builder.at_start(function), argument)
    defined = [op for op in ops_of(function, kernel.OperatorOp) if not op.operator.is_built_in]
    for op in (*accesses, *defined):
        for result in op.results:
            _flush(kernel.Builder.after(op), result)
    for constant in ops_of(function, kernel.ConstantOp):
        if constant.result.type == F32.type and 0 < abs(constant.value) < SMALLEST_NORMAL:
            _flush(kernel.Builder.after(constant), constant.result)


@dataclass(frozen=True)
class HardenFloatsPass(KernelPass):
    """Make float operators exact on any driver. Those with a flag or an expansion stay.

    `fused_fma` says that the device's `fma` rounds once, and `subnormals` that it keeps them, as
    operands and as results. Whether the kernel keeps them is a property of its function.
    `repeat_loops=false` is for a device that limits iterations, where no loop should run twice.
    """

    name = "vyre-harden-floats"
    fused_fma: bool = False
    subnormals: bool = False
    repeat_loops: bool = True

    def run(self, function: kernel.FuncOp) -> None:
        # An `alloc` holds only what the kernel put there, and the host never sees it.
        accesses = [
            op
            for op in ops_of(function, kernel.OrderedOp)
            if op.layout.element.scalar.is_float and op.layout.space.is_global
        ]
        if kernel.flushes(function):
            _flush_inputs(function, accesses)
            hardener: _Hardener = _FlushingHardener(function, self)
        elif self.subnormals:
            speculate_on_underflow(function, () if self.fused_fma else ("fma",), self.repeat_loops)
            hardener = _Hardener(function, self)
        else:
            speculate_on_underflow(function, ("add", "sub", "mul", "fma"), self.repeat_loops)
            hardener = _PreservingHardener(function, self)
        rewrite_unless_flagged(function, hardener.rules())
        hardener.hide_constants()
        for op in accesses:
            b = kernel.Builder.before(op)
            for place, value in enumerate(op.data, 2):
                op.operands[place] = hardener.stored(b[value])
