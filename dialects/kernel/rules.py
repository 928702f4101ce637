"""Algebraic simplification: a table of identities, and the matcher that applies them.

A row is the types that the operator works on, a pattern, and a function from the pattern's names
to the replacement, which declines by giving `None`. In a pattern `x`, `y` and `p` are any values,
and reach the function as terms; `c`, `d` and `e` are constants, and reach it as numbers; a literal
is that number in the operand's type, with −1 for all ones or true. Commutative operators match
both ways round.

Every row is exact for every operand, which is why floats have so few: `x + 0.0` changes −0.0,
and `x * 0.0` and `x - x` are NaN for an infinity. Each row makes an expression smaller or cheaper,
so rewriting ends.
"""

from __future__ import annotations

import ast
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias, cast

from xdsl.ir import OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from vyre.dialects.kernel.arithmetic import (
    OPERATOR_NAMES,
    ConstantOp,
    OperatorOp,
    constant_bits,
    constant_value,
    operator_of,
    producer,
)
from vyre.dialects.kernel.builder import Builder
from vyre.dialects.operators import OPERATORS, Operand, Term, select
from vyre.dialects.operators.intervals import NEGATED
from vyre.dialects.scalars import (
    BOOL,
    FLOATS,
    I32,
    I64,
    INTEGERS,
    NUMBERS,
    SCALARS,
    U32,
    U64,
    Scalar,
)

CONSTANT_NAMES = "cde"

_UNSIGNED = (U32, U64)
_EXACT = (BOOL, *INTEGERS)

Formula: TypeAlias = Callable[..., "Operand | None"]
Row: TypeAlias = tuple[Sequence[Scalar], str, Formula]


def _same(x: Term, **_: object) -> Term:
    return x


def _is_pow2(c: int) -> bool:
    return c > 0 and c & c - 1 == 0


def _shifted_twice(name: str) -> Formula:
    def formula(x: Term, c: int, d: int) -> Term | None:
        total = c % x.scalar.bits + d % x.scalar.bits
        return x.apply(name, total) if total < x.scalar.bits else None

    return formula


def _has_exact_reciprocal(c: float) -> bool:
    fraction, exponent = math.frexp(c)
    return abs(fraction) == 0.5 and abs(exponent) < 120


def _select_bool(p: Term, if_true: bool, if_false: bool) -> Operand:
    return if_true if if_true == if_false else p if if_true else ~p


def _if_bool(formula: Callable[[Term], Term]) -> Formula:
    return lambda p: formula(p) if p.scalar is BOOL else None


def _if_of(scalar: Scalar) -> Formula:
    return lambda x: x if x.scalar is scalar else None


def _negated(name: str) -> Formula:
    ordered = name not in ("eq", "ne")
    return lambda x, y: None if ordered and x.scalar.is_float else x.apply(NEGATED[name], y)


# fmt: off
ROWS: Sequence[Row] = (
    (INTEGERS, "add(x, 0)", _same),
    (INTEGERS, "add(add(x, c), d)", lambda x, c, d: x + (c + d)),
    (INTEGERS, "add(sub(x, y), y)", _same),
    (INTEGERS, "add(x, neg(y))", lambda x, y: x - y),
    (INTEGERS, "sub(x, x)", lambda x: 0),
    (INTEGERS, "sub(x, c)", lambda x, c: x + -c),
    (INTEGERS, "sub(add(x, y), y)", _same),
    (INTEGERS, "sub(x, add(x, c))", lambda x, c: -c),
    (INTEGERS, "sub(add(x, c), add(x, d))", lambda x, c, d: c - d),
    (INTEGERS, "sub(x, neg(y))", lambda x, y: x + y),
    (INTEGERS, "mul(x, 0)", lambda x: 0),
    (INTEGERS, "mul(mul(x, c), d)", lambda x, c, d: x * (c * d)),
    (INTEGERS, "mul(x, c)", lambda x, c: x << c.bit_length() - 1 if _is_pow2(c) else None),
    (NUMBERS, "div(x, 1)", _same),
    (_UNSIGNED, "div(x, c)", lambda x, c: x >> c.bit_length() - 1 if _is_pow2(c) else None),
    (_UNSIGNED, "div(div(x, c), d)",
     lambda x, c, d: x / (c * d) if 0 < c * d <= x.scalar.highest else None),
    (INTEGERS, "rem(x, 1)", lambda x: 0),
    (_UNSIGNED, "rem(x, c)", lambda x, c: x & c - 1 if _is_pow2(c) else None),
    (NUMBERS, "neg(neg(x))", _same),
    (NUMBERS, "abs(neg(x))", lambda x: abs(x) if x.scalar not in _UNSIGNED else None),
    (NUMBERS, "min(x, x)", _same),
    (NUMBERS, "max(x, x)", _same),

    (_EXACT, "and_(x, 0)", lambda x: 0),
    (_EXACT, "and_(x, -1)", _same),
    (_EXACT, "and_(x, x)", _same),
    (_EXACT, "and_(x, not_(x))", lambda x: 0),
    (INTEGERS, "and_(and_(x, c), d)", lambda x, c, d: x & (c & d)),
    (_EXACT, "or_(x, 0)", _same),
    (_EXACT, "or_(x, -1)", lambda x: -1),
    (_EXACT, "or_(x, x)", _same),
    (_EXACT, "or_(x, not_(x))", lambda x: -1),
    (INTEGERS, "or_(or_(x, c), d)", lambda x, c, d: x | (c | d)),
    (_EXACT, "xor(x, 0)", _same),
    (_EXACT, "xor(x, -1)", lambda x: ~x),
    (_EXACT, "xor(x, x)", lambda x: 0),
    (_EXACT, "xor(xor(x, y), y)", _same),
    (INTEGERS, "xor(xor(x, c), d)", lambda x, c, d: x ^ (c ^ d)),
    (_EXACT, "not_(not_(x))", _same),
    *((INTEGERS, f"{name}(x, 0)", _same) for name in ("shl", "shr")),
    *((INTEGERS, f"{name}({name}(x, c), d)", _shifted_twice(name)) for name in ("shl", "shr")),

    *((_EXACT, f"{name}(x, x)", lambda x: True) for name in ("eq", "le", "ge")),
    *((_EXACT, f"{name}(x, x)", lambda x: False) for name in ("ne", "lt", "gt")),
    *(((BOOL,), f"not_({name}(x, y))", _negated(name)) for name in NEGATED),
    *(((BOOL,), f"and_({name}(x, y), {NEGATED[name]}(x, y))", lambda x, y: False)
      for name in ("eq", "lt", "le")),
    ((BOOL,), "eq(p, c)", lambda p, c: p if c else ~p),
    ((BOOL,), "ne(p, c)", lambda p, c: ~p if c else p),
    (INTEGERS, "eq(select(p, c, d), e)", lambda p, c, d, e: _select_bool(p, c == e, d == e)),
    (INTEGERS, "ne(select(p, c, d), e)", lambda p, c, d, e: _select_bool(p, c != e, d != e)),
    ((U32,), "ne(to_u32(p), 0)", _if_bool(lambda p: p)),
    ((U32,), "eq(to_u32(p), 0)", _if_bool(lambda p: ~p)),
    (INTEGERS, "to_bool(x)", lambda x: x != 0),

    (SCALARS, "select(c, x, y)", lambda c, x, y: x if c else y),
    (SCALARS, "select(p, x, x)", _same),
    (SCALARS, "select(not_(p), x, y)", lambda p, x, y: select(p, y, x)),
    (INTEGERS, "select(ne(x, y), x, y)", _same),
    ((BOOL,), "select(p, x, c)", lambda p, x, c: ~p | x if c else p & x),
    ((BOOL,), "select(p, c, x)", lambda p, c, x: p | x if c else ~p & x),
    (INTEGERS, "select(lt(x, y), x, y)", lambda x, y: x.apply("min", y)),
    (INTEGERS, "select(lt(x, y), y, x)", lambda x, y: x.apply("max", y)),
    (INTEGERS, "select(gt(x, y), x, y)", lambda x, y: x.apply("max", y)),
    (INTEGERS, "select(gt(x, y), y, x)", lambda x, y: x.apply("min", y)),

    *(((via,), f"to_{home.name}(to_{via.name}(x))", _if_of(home))
      for home in (U32, I32, U64, I64) for via in INTEGERS
      if via is not home and via.bits >= home.bits),

    (FLOATS, "add(x, -0.0)", _same),
    (FLOATS, "sub(x, 0.0)", _same),
    (FLOATS, "mul(x, 1)", _same),
    (FLOATS, "div(x, c)", lambda x, c: x * (1 / c) if _has_exact_reciprocal(c) else None),
    *((FLOATS, f"{name}({name}(x))", lambda x, name=name: x.apply(name))
      for name in ("abs", "floor", "ceil", "trunc", "round", "sign")),
)
# fmt: on


class Pattern(NamedTuple):
    """An operator with operands, a name without any, or a literal."""

    name: str
    operands: tuple[Pattern, ...] = ()
    literal: float | None = None


def parse_pattern(node: ast.expr | str) -> Pattern:
    if isinstance(node, str):
        node = ast.parse(node, mode="eval").body
    if isinstance(node, ast.Call):
        return Pattern(parse_pattern(node.func).name, tuple(map(parse_pattern, node.args)))
    if isinstance(node, ast.Name):
        return Pattern(node.id.rstrip("_"))
    return Pattern("", literal=ast.literal_eval(node))


def _by_signature() -> dict[tuple[str, Scalar], list[tuple[Pattern, Formula]]]:
    rules = defaultdict(list)
    for scalars, text, formula in ROWS:
        pattern = parse_pattern(text)
        for scalar in scalars:
            rules[pattern.name, scalar].append((pattern, formula))
    return dict(rules)


_RULES = _by_signature()


Shape: TypeAlias = str | int | None
"""What a value is at a glance: an operator's name, a constant's bit pattern, or neither."""


def shape_of(value: SSAValue) -> Shape:
    if type(value) is not OpResult:
        return None
    op = value.op
    return op.bits.data if type(op) is ConstantOp else OPERATOR_NAMES.get(type(op))


def _may_match(part: Pattern, shape: Shape, scalar: Scalar) -> bool:
    if part.literal is not None:
        return shape == scalar.encode(part.literal)
    if part.operands:
        return shape == part.name
    return isinstance(shape, int) or part.name not in CONSTANT_NAMES


@lru_cache(4096)
def _candidates(
    name: str, scalar: Scalar, has_repeat: bool, *shapes: Shape
) -> list[tuple[Pattern, Formula]]:
    """The rules that may apply to operands of these shapes. For most ops none does.

    `has_repeat` says that the last two operands are one value.
    """
    orders = (shapes, shapes[::-1]) if OPERATORS[name].commutative else (shapes,)
    return [
        (pattern, formula)
        for pattern, formula in _RULES.get((name, scalar), ())
        if has_repeat or pattern.operands[-1:] != pattern.operands[-2:-1]
        if any(all(map(_may_match, pattern.operands, order, repeat(scalar))) for order in orders)
    ]


def _match(pattern: Pattern, value: SSAValue, bound: dict[str, SSAValue]) -> bool:
    name, parts, literal = pattern
    if parts:
        found, operands = operator_of(value)
        return found == name and _match_operands(pattern, operands, bound)
    bits = constant_bits(value)
    if literal is not None:
        return bits is not None and bits == Scalar.of(value).encode(literal)
    if bits is None and name in CONSTANT_NAMES:
        return False
    return bound.setdefault(name, value) is value


def _match_operands(
    pattern: Pattern, operands: Sequence[SSAValue], bound: dict[str, SSAValue]
) -> bool:
    before = len(bound)
    for order in (operands, operands[::-1]) if OPERATORS[pattern.name].commutative else (operands,):
        for part, operand in zip(pattern.operands, order, strict=False):
            if not _match(part, operand, bound):
                break
        else:
            return True
        while len(bound) > before:
            bound.popitem()
    return False


def rewritten(
    op: OperatorOp,
    operands: Sequence[SSAValue],
    shapes: Sequence[Shape],
    rewriter: PatternRewriter,
) -> SSAValue | None:
    """A better form of an op's value by the first row that applies, inserted before the op."""
    scalar, has_repeat = Scalar.of(operands[-1]), len(operands) > 1 and operands[-1] is operands[-2]
    for pattern, formula in _candidates(op.OPERATOR.name, scalar, has_repeat, *shapes):
        bound: dict[str, SSAValue] = {}
        if not _match_operands(pattern, operands, bound):
            continue
        b, previous = Builder.before(op, rewriter), op.prev_op
        named = {n: constant_value(x) if n in CONSTANT_NAMES else b[x] for n, x in bound.items()}
        if (result := formula(**named)) is not None:
            better = b.ssa(cast(Any, result), Scalar.of(op.result))
            new = producer(better)
            if new is op.prev_op and new is not previous and isinstance(new, OperatorOp):
                new.fast = op.fast  # fast math holds for an op that the rule has just made
            return better
    return None
