"""Every identity and every interval rule, against the operators' own meaning."""

import itertools

import numpy as np
import pytest
from xdsl.ir import Block
from xdsl.rewriter import InsertPoint

from vyre.dialects import kernel
from vyre.dialects.kernel import rules
from vyre.dialects.operators import OPERATORS, intervals, numerics
from vyre.dialects.scalars import BOOL, F32, INTEGERS, SCALARS, U32, Scalar
from vyre.passes.optimize.simplify import simplify


def edges(scalar):
    if scalar is BOOL:
        return [False, True]
    if scalar.is_float:
        tiny, huge = float(np.finfo(scalar.dtype).tiny), float(np.finfo(scalar.dtype).max)
        return [0.0, -0.0, 1.0, -2.5, 3.0, 4.0, 0.5, tiny, huge, np.inf, -np.inf, np.nan]
    patterns = [0, 1, 2, 3, 8, 31, 33, -1, -8, scalar.highest, scalar.lowest, 1 << scalar.bits - 2]
    return sorted({scalar.decode(scalar.encode(n)) for n in patterns})


def typings(pattern, result):
    """Each way to give types to a pattern with this result, as a list of its nodes' types."""
    if not pattern.operands:
        yield [result]
        return
    operator = OPERATORS[pattern.name]
    for scalar in (s for s in operator.types if operator.result(s) is result):
        choices = map(typings, pattern.operands, operator.operand_types(scalar))
        for below in itertools.product(*choices):
            yield [result, *itertools.chain(*below)]


def nodes(pattern):
    return [pattern, *(node for operand in pattern.operands for node in nodes(operand))]


def instances(text, scalar, rng):
    """Blocks that yield the pattern's value, with arguments for its names and various constants."""
    pattern = rules.parse_pattern(text)
    for types in typings(pattern, OPERATORS[pattern.name].result(scalar)):
        names = {(n.name, t) for n, t in zip(nodes(pattern), types, strict=True) if not n.operands}
        names = sorted((pair for pair in names if pair[0]), key=str)
        free = [(name, t) for name, t in names if name not in rules.CONSTANT_NAMES]
        if len(dict(names)) < len(names):
            continue
        for _ in range(1 if free == names else 12):
            block = Block(arg_types=[t.type for _, t in free])
            b = kernel.Builder(InsertPoint.at_end(block), folds=False)
            values = {
                name: b.constant(edges(t)[rng.integers(len(edges(t)))], t) for name, t in names
            }
            values |= {name: b[x] for (name, _), x in zip(free, block.args, strict=True)}
            root = build(b, pattern, iter(types), values)
            if root.ssa.owner.scalar is scalar:
                b.insert(kernel.YieldOp(root.ssa))
                yield block


def build(b, pattern, types, values):
    scalar = next(types)
    if not pattern.operands:
        return values[pattern.name] if pattern.name else b.constant(pattern.literal, scalar)
    first, *rest = (build(b, operand, types, values) for operand in pattern.operands)
    return first.apply(pattern.name, *rest)


def evaluate(block):
    """The bytes that a block yields, over all edge values of its arguments."""
    axes = [np.array(edges(s), s.dtype) for s in map(Scalar.of, block.args)]
    values = dict(zip(block.args, (x.ravel() for x in np.meshgrid(*axes)), strict=True))
    with np.errstate(all="ignore"):
        for op in list(block.ops)[:-1]:
            if isinstance(op, kernel.ConstantOp):
                values[op.result] = Scalar.of(op.result).array(op.bits.data)
            else:
                values[op.result] = op.operator.evaluate(*(values[x] for x in op.operands))
    result = np.broadcast_to(values[block.last_op.operands[0]], np.prod([1, *map(len, axes)]))
    return (numerics.canonical(result) if result.dtype.kind == "f" else result).tobytes()


def check_row(scalars, text):
    rng, changed = np.random.default_rng(1), False
    for scalar in scalars:
        if scalar in OPERATORS[rules.parse_pattern(text).name].types:
            for block in instances(text, scalar, rng):
                before, root = evaluate(block), block.last_op.operands[0]
                simplify(block, {})
                assert evaluate(block) == before, (text, scalar)
                changed |= block.last_op.operands[0] is not root
    assert changed, f"{text} never applies"


@pytest.mark.parametrize("row", rules.ROWS, ids=lambda row: row[1])
def test_an_identity_applies_and_is_exact(row):
    check_row(*row[:2])


def test_an_inexact_float_identity_would_be_caught(monkeypatch):
    wrong = rules.parse_pattern("add(x, 0.0)"), lambda x: x
    monkeypatch.setitem(rules._RULES, ("add", F32), [wrong])
    monkeypatch.setattr(rules, "_candidates", rules._candidates.__wrapped__)
    with pytest.raises(AssertionError, match="f32"):
        check_row([F32], "add(x, 0.0)")


@pytest.mark.parametrize(
    "text", ["sub(add(x, y), y)", "mul(x, 0.0)", "sub(x, x)", "add(x, 0.0)", "fma(0.0, x, y)"]
)
def test_float_algebra_that_is_not_exact_is_left_undone(text):
    with pytest.raises(AssertionError, match="never applies"):
        check_row([F32], text)


def test_comparisons_with_nan_and_wrapping_sums_keep_their_meaning():
    for text, scalars in (("eq(x, x)", SCALARS), ("not_(lt(x, y))", [BOOL])):
        check_row(scalars, text)
    with pytest.raises(AssertionError, match="never applies"):
        check_row([U32], "gt(add(x, 1), x)")


@pytest.mark.parametrize("scalar", [BOOL, *INTEGERS], ids=str)
def test_an_interval_holds_every_result_of_its_operands(scalar):
    rng = np.random.default_rng(2)
    for operator in OPERATORS.values():
        if scalar not in operator.types or (result := operator.result(scalar)).is_float:
            continue
        types = operator.operand_types(scalar)
        for _ in range(60):
            spans = [
                sorted(int(edges(t)[k]) for k in rng.integers(len(edges(t)), size=2)) for t in types
            ]
            samples = [
                np.array([n for n in {*edges(t), 5, 100} if low <= n <= high], t.dtype)
                for t, (low, high) in zip(types, spans, strict=True)
            ]
            with np.errstate(all="ignore"):
                found = operator.evaluate(*(x.ravel() for x in np.meshgrid(*samples)))
            low, high = intervals.transfer(operator.name, [tuple(s) for s in spans], result)
            assert low <= int(found.min()) and int(found.max()) <= high, (operator.name, spans)
