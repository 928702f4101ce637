"""What Python's operations do to bindings: computed now if they can be, and emitted if not."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from xdsl.ir import Block

from vyre.common.errors import CompileError
from vyre.dialects import kernel, program
from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.dialects.scalars import U32
from vyre.frontends.builder import tiles
from vyre.frontends.builder.arithmetic import logical_not
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.control import Range
from vyre.frontends.builder.emitter import (
    emit,
    inside,
    observe,
    refusal,
    splice,
    too_large,
    too_long,
    unsupported,
)
from vyre.frontends.builder.foreign_ops import emit_op
from vyre.frontends.builder.foreign_values import ForeignValue
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer, position_in
from vyre.frontends.builder.printing import Text
from vyre.frontends.builder.tile_values import Tile, dot
from vyre.frontends.builder.types import find_data_type
from vyre.frontends.builder.values import (
    Value,
    apply,
    as_number,
    as_value,
    is_number,
    lifted,
    literal,
    select,
    static,
    truth,
)
from vyre.frontends.python import bindings, library
from vyre.frontends.python.bindings import MismatchError, is_varying, leaves
from vyre.frontends.python.source import is_language
from vyre.frontends.python.tables import looked_up, table_of

_LONGEST_INTEGER = 1 << 16
_MOST_PICKED, _MOST_CONSTANTS_PICKED = 256, 8
"""How many items a chain of selects may choose among. More constants than that make a table."""

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}

_USE_A_HELPER = "define a helper with `def`, outside the kernel."
_USE_ASSERT = "test the condition with `if`, or fail the launch with `assert`."
_USE_A_TUPLE = "use a tuple, a list of fixed length, or a buffer."
REFUSED: dict[type[ast.AST], tuple[str, str]] = {
    ast.FunctionDef: ("a nested `def`", _USE_A_HELPER),
    ast.ClassDef: ("`class`", _USE_A_TUPLE),
    ast.Dict: ("a dict", _USE_A_TUPLE),
    ast.DictComp: ("a dict", _USE_A_TUPLE),
    ast.Set: ("a set", _USE_A_TUPLE),
    ast.SetComp: ("a set", _USE_A_TUPLE),
    ast.Yield: ("`yield`", "store the results in a buffer."),
    ast.YieldFrom: ("`yield`", "store the results in a buffer."),
    ast.MatMult: ("`@`", "write the product as a loop, or multiply tiles."),
    ast.Try: ("`try`", _USE_ASSERT),
    ast.Raise: ("`raise`", _USE_ASSERT),
    ast.With: ("`with`", "write its body without it."),
    ast.Match: ("`match`", "use `if` and `elif`."),
    ast.Delete: ("`del`", "remove it."),
    ast.Global: ("`global`", "write results to a buffer."),
    ast.Nonlocal: ("`nonlocal`", "write results to a buffer."),
    ast.Import: ("`import`", "import outside the kernel."),
    ast.ImportFrom: ("`import`", "import outside the kernel."),
    ast.Attribute: ("assigning to an attribute", "write to a buffer, or use `._replace(x=…)`."),
    ast.Starred: ("a starred target", "name each item."),
}

# Computing these where Python would not is harmless, and cheaper than a branch.
_SPECULABLE = (
    kernel.IndexOp,
    kernel.StridedMetadataOp,
    program.ApplyOp,
    program.BitcastOp,
    program.BufferRefOp,
    program.CastOp,
    program.CheckIndexOp,
    program.IdOp,
    program.LastIdOp,
    program.LengthOp,
    program.LiteralOp,
    program.SubgroupIdOp,
    program.TypedOp,
    program.UntypedOp,
    program.VarOp,
)


def refused(node: ast.AST) -> CompileError:
    return unsupported(*REFUSED.get(type(node), (f"`{type(node).__name__}`", "remove it.")))


def in_python(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function now, and report its exception as an error at the current position."""
    try:
        result = function(*arguments, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"{type(error).__name__}: {error}"
        raise refusal(message, "correct it, as Python would have you do.") from None
    return as_value(result) if isinstance(result, np.number | np.bool_) else result


def condition_of(thing: Any) -> bool | Value:
    """Python's truth of a thing: a bool if it is known now."""
    if is_varying(thing) and not isinstance(thing, Tile):
        return truth(thing)
    return bool(thing.length() if isinstance(thing, Buffer) else in_python(observe, bool, thing))


def negation(condition: bool | Value) -> bool | Value:
    return not condition if isinstance(condition, bool) else logical_not(condition)


def choose(
    condition: bool | Value,
    then: Callable[[], Any],
    otherwise: Callable[[], Any],
    outcomes: Callable[[Any, Any], tuple[Any, Any]] = lambda *both: both,
) -> Any:
    """A conditional expression. It is a select if both arms are speculable, and else a branch.

    `outcomes` gives the two things to choose between, from the arms' results.
    """
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    with inside(levels=0) as then_block:
        first = then()
    with inside(levels=0) as else_block:
        second = otherwise()
    blocks, (first, second) = (then_block, else_block), outcomes(first, second)
    try:
        if all(isinstance(op, _SPECULABLE) for block in blocks for op in block.ops):
            for block, holds in zip(blocks, (True, False), strict=True):
                _check_indices_only_if(condition, holds, block)
                splice(block)
            return bindings.map_leaves(partial(_selected, condition), first, second)
        slots = bindings.joined_arms("choice", first, second)
    except MismatchError as error:
        fix = "give both arms the same shape, or use an `if` statement."
        raise refusal(f"the result cannot be held: {error}", fix) from None
    bindings.declare(slots, first)
    for block, arm in zip(blocks, (first, second), strict=True):
        with inside(block):
            bindings.assign(slots, arm)
    emit(program.IfOp(condition.read(), *blocks))
    return slots


def _check_indices_only_if(condition: Value, holds: bool, arm: Block) -> None:
    """Make a speculated arm's index checks pass in the threads that do not take the arm."""
    for check in [op for op in arm.ops if type(op) is program.CheckIndexOp]:
        with inside(levels=0) as prelude:
            arms = Value(check.index, U32), literal(0, U32)
            check.operands[0] = apply("select", condition, *arms[:: 1 if holds else -1]).read()
        arm.insert_ops_before([prelude.detach_op(op) for op in list(prelude.ops)], check)


def _selected(condition: Value, first: Any, second: Any) -> Any:
    if is_number(first) and is_number(second):
        return select(condition, first, second)
    chosen = bindings.joined_arms("choice", first, second)
    if isinstance(chosen, ForeignValue) and chosen is not first:
        operands = condition.read(), first.read(), second.read()
        return chosen.held_in(emit(program.ApplyOp("select", *operands)).result)
    return chosen


def extreme_by(which: Any, pairs: list[tuple[Any, Any]]) -> Any:
    """`min` or `max` with a `key`, given each key with its item. The first of equals wins."""
    best = pairs[0] if pairs else which(())
    for pair in pairs[1:]:
        wins = condition_of(compare(ast.Lt() if which is min else ast.Gt(), pair[0], best[0]))
        best = (pair if wins else best) if isinstance(wins, bool) else _either(wins, pair, best)
    return best[1]


def _contains(container: Any, thing: Any) -> Any:
    if isinstance(container, Range) and container.step.constant == 1:
        if not as_number(thing).scalar.is_float:
            return (container.start <= thing) & (thing < container.stop)
    elif isinstance(container, str):
        return in_python(operator.contains, container, thing)
    matches = (compare(ast.Eq(), thing, item) for item in items_of(container))
    return reduce(operator.or_, matches, False)


def compare(kind: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.In | ast.NotIn):
        found = condition_of(_contains(right, left))
        return found if isinstance(kind, ast.In) else negation(found)
    both_sequences = isinstance(left, tuple | list) and isinstance(right, tuple | list)
    if isinstance(kind, ast.Eq | ast.NotEq):
        if type(left) in (Range, Text) or type(right) in (Range, Text):
            raise unsupported("comparing a range or an f-string", "compare the numbers in it.")
        if both_sequences and isinstance(left, list) != isinstance(right, list):
            fix = "compare two tuples; a list that is captured or passed to a helper is one."
            raise unsupported("comparing a tuple with a list", fix)
    if any(map(is_varying, leaves((left, right)))):
        if isinstance(kind, ast.Is | ast.IsNot) and is_number(left) and is_number(right):
            raise unsupported("`is` on numbers", "compare with `==`.")
        if both_sequences:
            raise unsupported("comparing tuples of the lane's values", "compare item by item.")
    return static(in_python(observe, OPERATORS[type(kind)], left, right))


def binary(kind: ast.operator, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.MatMult) and Tile in (type(left), type(right)):
        return dot(left, right)
    if type(kind) not in OPERATORS:
        raise refused(kind)
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, tuple | list | str) and isinstance(count := static(count), int):
            if len(sequence) * count > MAX_STATEMENTS:
                raise too_long()
            return in_python(OPERATORS[type(kind)], sequence, count)
    if isinstance(left, int) and isinstance(right, int) and right > _LONGEST_INTEGER:
        grows = isinstance(kind, ast.LShift) or (isinstance(kind, ast.Pow) and abs(left) > 1)
        if grows:
            raise too_large()
    return in_python(observe, OPERATORS[type(kind)], left, right)


def item_of(container: Any, index: Any, spelling: ast.expr) -> Any:
    """`container[index]`. The sanitizer calls the container by its spelling in the source."""
    if isinstance(container, Buffer | Array | Tile):
        return container[index]
    if isinstance(container, Value):
        raise refusal(f"{container.scalar} cannot be indexed", "index a buffer, a tuple or a list.")
    if isinstance(container, np.ndarray) and any(map(is_varying, leaves(index))):
        if isinstance(index, tuple) or container.size > _MOST_PICKED:
            return table_of(ast.unparse(spelling), container)[index]
        container = _nested(container)
    if is_varying(index):
        return _picked(container, index, ast.unparse(spelling))
    if isinstance(container, Range):
        container = items_of(container)
    return in_python(observe, operator.getitem, container, static(index))


def _matches(container: Any, index: Value, label: str = "") -> list[tuple[Value, Any]]:
    """Each item, with whether the thread's index names it. With a label, the index is checked."""
    if isinstance(container, dict | str) or len(items := items_of(container)) > _MOST_PICKED:
        raise refusal(
            f"an index that is not constant needs an array, or at most {_MOST_PICKED} values",
            "use a `vyre.local_array` or a buffer, or loop with `vyre.unroll(range(n))`.",
            "E-NOT-CONSTANT",
        )
    index = position_in(lambda: literal(len(items), U32), index)
    if label and index.high >= len(items):
        emit(program.CheckIndexOp(label, index.read(), len(items)))
    return [(index == k, item) for k, item in enumerate(items)]


def _nested(array: Any) -> Any:
    return tuple(map(_nested, array)) if array.ndim else array


def _either(condition: Value, first: Any, second: Any) -> Any:
    try:
        return bindings.map_leaves(partial(_selected, condition), first, second)
    except MismatchError as error:
        fix = "give it a constant index, by looping with `vyre.unroll(range(n))`."
        raise refusal(f"the item cannot be held: {error}", fix, "E-NOT-CONSTANT") from None


def _picked(container: Any, index: Value, label: str) -> Any:
    """The item at a thread's index, from a table or by selects. Out of bounds it is zero."""
    is_long = isinstance(container, tuple | list) and len(container) > _MOST_CONSTANTS_PICKED
    if is_long and (found := looked_up(label, tuple(container), index)) is not None:
        return found
    matches = _matches(container, index, label)
    picked = bindings.map_leaves(lambda _: False, matches[0][1] if matches else 0)
    for is_named, item in matches:
        picked = bindings.owned(
            "item", bindings.with_lists_as(list, _either(is_named, item, picked))
        )
    return picked


def with_item(name: str, container: Any, index: Any, thing: Any) -> Any:
    """A copy of a list or a tuple that `name` holds, with one item replaced."""
    if is_varying(index):
        items = [_either(is_named, thing, old) for is_named, old in _matches(container, index)]
        items = bindings.owned(name, bindings.with_lists_as(list, items))
    else:
        items = list(container)
        items[static(index)] = thing
    return bindings.with_children(container, items)


def _takes_tiles(callee: Any) -> bool:
    """Whether a function takes a tile as a whole, and not element by element."""
    is_own = getattr(callee, "__module__", None) in (tiles.__name__, Tile.__module__)
    return is_own or any(callee is x for x in (emit_op, print, len, tuple, list, sum, range))


def implementation(callee: Any, arguments: list[Any]) -> Any:
    """What to call in the place of a function that is no helper; None if there is nothing."""
    if not callable(callee) or type(callee).__hash__ is None:
        return None
    if any(type(thing) is Tile for thing in arguments) and not _takes_tiles(callee):
        function = implementation(callee, [Value("", U32)])
        return function and partial(lifted, function)
    if is_language(callee) or getattr(callee, "__func__", None) in library.METHODS.values():
        return callee
    if callee in library.STRUCTURAL:
        return library.STRUCTURAL[callee]
    if callee not in library.NUMERIC and (data_type := find_data_type(callee)):
        return data_type
    if any(isinstance(leaf, Value) for leaf in leaves(arguments)) and callee in library.NUMERIC:
        return library.NUMERIC[callee]
    if library.is_pure(callee) and not any(map(is_varying, leaves(arguments))):
        return lambda *things, **named: observe(partial(callee, **named), *map(static, things))
    return None
