"""Expressions. What is known at translation is computed by Python; the rest emits ops."""

from __future__ import annotations

import ast
import operator
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial, reduce
from types import FunctionType
from typing import Any

import numpy as np

from vyre.dialects import program
from vyre.dialects.errors import CompileError
from vyre.frontends.builder import language
from vyre.frontends.builder.arithmetic import logical_not
from vyre.frontends.builder.control import Range
from vyre.frontends.builder.emitter import (
    MOST_STATEMENTS,
    emit,
    inside,
    refusal,
    splice,
    too_long,
    unsupported,
)
from vyre.frontends.builder.language import Text, formatted, items_of
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.types import find_data_type
from vyre.frontends.builder.values import (
    Value,
    as_number,
    as_value,
    is_number,
    select,
    static,
    truth,
)
from vyre.frontends.python import bindings, library
from vyre.frontends.python.bindings import MismatchError, Unset, is_varying, leaves
from vyre.frontends.python.source import Source, is_language

MOST_LEVELS = 128
_LONGEST_INTEGER = 1 << 16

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
    ast.Lambda: ("`lambda`", _USE_A_HELPER),
    ast.FunctionDef: ("a nested `def`", _USE_A_HELPER),
    ast.ClassDef: ("`class`", _USE_A_TUPLE),
    ast.Dict: ("a dict", _USE_A_TUPLE),
    ast.DictComp: ("a dict", _USE_A_TUPLE),
    ast.Set: ("a set", _USE_A_TUPLE),
    ast.SetComp: ("a set", _USE_A_TUPLE),
    ast.NamedExpr: ("`:=`", "assign in a statement of its own."),
    ast.Yield: ("`yield`", "store the results in a buffer."),
    ast.YieldFrom: ("`yield`", "store the results in a buffer."),
    ast.MatMult: ("`@`", "write the product as a loop."),
    ast.Try: ("`try`", _USE_ASSERT),
    ast.Raise: ("`raise`", _USE_ASSERT),
    ast.With: ("`with`", "write its body without it."),
    ast.Match: ("`match`", "use `if` and `elif`."),
    ast.Delete: ("`del`", "remove it."),
    ast.Global: ("`global`", "write results to a buffer."),
    ast.Nonlocal: ("`nonlocal`", "write results to a buffer."),
    ast.Import: ("`import`", "import outside the kernel."),
    ast.ImportFrom: ("`import`", "import outside the kernel."),
    ast.Attribute: ("assigning to an attribute", "write results to a buffer."),
    ast.Starred: ("a starred target", "name each item."),
}

# Computing these where Python would not is harmless, and cheaper than a branch.
_SPECULABLE = (
    program.ApplyOp,
    program.BitcastOp,
    program.CastOp,
    program.IdOp,
    program.LengthOp,
    program.LetOp,
    program.LiteralOp,
    program.SubgroupIdOp,
    program.VarOp,
)


def refused(node: ast.AST) -> CompileError:
    return unsupported(*REFUSED.get(type(node), (f"`{type(node).__name__}`", "remove it.")))


def in_python(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function now, and report what Python has against it at the current position."""
    try:
        result = function(*arguments, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        message = f"{type(error).__name__}: {error}"
        raise refusal(message, "correct it, as Python would have you do.") from None
    return as_value(result) if isinstance(result, np.number | np.bool_) else result


def condition_of(thing: Any) -> bool | Value:
    """Python's truth of a thing: a bool if it is known now."""
    if is_varying(thing):
        return truth(thing)
    return bool(thing.length() if isinstance(thing, Buffer) else in_python(bool, thing))


def negation(condition: bool | Value) -> bool | Value:
    return not condition if isinstance(condition, bool) else logical_not(condition)


def choose(condition: bool | Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """A conditional expression. Only an arm that has no effects is computed regardless."""
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    with inside(levels=0) as then_block:
        first = then()
    with inside(levels=0) as else_block:
        second = otherwise()
    blocks = then_block, else_block
    try:
        if all(isinstance(op, _SPECULABLE) for block in blocks for op in block.ops):
            for block in blocks:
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


def _selected(condition: Value, first: Any, second: Any) -> Any:
    if is_number(first) and is_number(second):
        return select(condition, first, second)
    return bindings.joined_arms("choice", first, second)


def _both(left: Any, rest: Callable[[], Any]) -> Any:
    return choose(condition_of(left), rest, lambda: False)


def _contains(container: Any, thing: Any) -> Any:
    if isinstance(container, Range) and container.step.constant == 1:
        if not as_number(thing).scalar.is_float:
            return (container.start <= thing) & (thing < container.stop)
    elif isinstance(container, str):
        return in_python(operator.contains, container, thing)
    matches = (_compare(ast.Eq(), thing, item) for item in items_of(container))
    return reduce(operator.or_, matches, False)


def _compare(kind: ast.cmpop, left: Any, right: Any) -> Any:
    if isinstance(kind, ast.In | ast.NotIn):
        found = condition_of(_contains(right, left))
        return found if isinstance(kind, ast.In) else negation(found)
    if any(map(is_varying, leaves((left, right)))):
        if isinstance(kind, ast.Is | ast.IsNot) and is_number(left) and is_number(right):
            raise unsupported("`is` on numbers", "compare with `==`.")
        if isinstance(left, tuple | list) and isinstance(right, tuple | list):
            raise unsupported("comparing tuples of the lane's values", "compare item by item.")
    return static(in_python(OPERATORS[type(kind)], left, right))


def binary(kind: ast.operator, left: Any, right: Any) -> Any:
    if type(kind) not in OPERATORS:
        raise refused(kind)
    for sequence, count in ((left, right), (right, left)):
        if isinstance(sequence, tuple | list | str) and isinstance(count := static(count), int):
            if len(sequence) * count > MOST_STATEMENTS:
                raise too_long()
            return in_python(OPERATORS[type(kind)], sequence, count)
    if isinstance(left, int) and isinstance(right, int) and right > _LONGEST_INTEGER:
        grows = isinstance(kind, ast.LShift) or (isinstance(kind, ast.Pow) and abs(left) > 1)
        if grows:
            raise refusal("this constant is far too large", "stay within 64 bits.", "E-LIMIT")
    return in_python(OPERATORS[type(kind)], left, right)


def item_of(container: Any, index: Any) -> Any:
    if isinstance(container, Buffer):
        return container[index]
    if isinstance(container, Value):
        raise refusal(f"{container.scalar} cannot be indexed", "index a buffer, a tuple or a list.")
    if is_varying(index):
        raise refusal(
            "only a buffer takes an index that is not constant",
            "loop with `vyre.unroll(range(n))`, or keep the data in a buffer or a workgroup array.",
            "E-NOT-CONSTANT",
        )
    if isinstance(container, Range):
        container = items_of(container)
    return in_python(operator.getitem, container, static(index))


class Expressions(ABC):
    """The translation of one function's expressions. Each kind of node has a method of its name."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.node: ast.AST = source.tree
        """Where ops and errors are placed."""
        self.names: ChainMap[str, Any] = ChainMap()
        self.target = "shared"
        """The name that is being assigned, after which a new workgroup array is called."""
        self._level = 0

    @abstractmethod
    def workgroup_array(self, element: object, count: object) -> Buffer[Any]:
        """What `vyre.workgroup_array` gives here."""

    @abstractmethod
    def call_helper(self, helper: Source, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """The result of a function that is written in the kernel language."""

    @abstractmethod
    def bind(self, target: ast.expr, thing: Any) -> None:
        """Assign to a target."""

    @abstractmethod
    def count_statement(self) -> None:
        """Spend one of the statements that a kernel may have."""

    def evaluate(self, node: ast.expr, method: Callable[[Any], Any] | None = None) -> Any:
        outer, self.node = self.node, node
        self._level += 1
        if self._level > MOST_LEVELS:
            raise refusal(
                f"an expression nests more than {MOST_LEVELS} deep",
                "give a part of it a name.",
                "E-LIMIT",
            )
        if (method := method or getattr(self, f"on_{type(node).__name__}", None)) is None:
            raise refused(node)
        thing = method(node)
        self.node = outer
        self._level -= 1
        return thing

    def test(self, node: ast.expr) -> bool | Value:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return condition_of(self.evaluate(node, lambda _: self._chain(node, self.test)))
        return condition_of(self.evaluate(node))

    def _chain(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Any]) -> Any:
        is_and = isinstance(node.op, ast.And)
        left = evaluate(node.values[0])
        for operand in node.values[1:]:
            condition = condition_of(left)
            decided = not is_and if condition is left else left
            arms = partial(evaluate, operand), partial(lambda thing: thing, decided)
            left = choose(condition, *(arms if is_and else arms[::-1]))
        return left

    def _spread(self, nodes: Sequence[ast.expr]) -> Iterator[Any]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from items_of(self.evaluate(node.value))
            else:
                yield self.evaluate(node)

    def on_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def on_Name(self, node: ast.Name) -> Any:
        name = node.id
        try:
            thing = self.names[name]
        except KeyError:
            if name in self.source.liveness.locals:
                thing = Unset("it has no value yet", "assign to it first.")
            else:
                try:
                    return in_python(lambda found: found, self.source.lookup(name))
                except KeyError:
                    thing = Unset("it is not defined", "define it, or correct the spelling.")
        if isinstance(thing, Unset):
            raise refusal(f"`{name}` cannot be read here: {thing.reason}", thing.fix, "E-UNSET")
        return thing

    def on_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        if isinstance(owner, Value) and name in library.METHODS:
            return _Method(library.METHODS[name], owner)
        if isinstance(owner, Buffer) and name in ("size", "dtype"):
            return static(owner.length()) if name == "size" else owner.element
        if isinstance(owner, Value | Buffer | list):
            raise unsupported(
                f"`.{name}` of a number, a buffer or a list",
                "a buffer has only `len`, `.dtype` and items, and a list has a fixed length.",
            )
        return in_python(getattr, owner, name)

    def on_Subscript(self, node: ast.Subscript) -> Any:
        return item_of(self.evaluate(node.value), self.evaluate(node.slice))

    def on_Slice(self, node: ast.Slice) -> slice:
        return slice(
            *(part and self.evaluate(part) for part in (node.lower, node.upper, node.step))
        )

    def on_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._spread(node.elts))

    def on_List(self, node: ast.List) -> list[Any]:
        return list(self._spread(node.elts))

    def on_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        self.names = self.names.new_child()
        items = [self.evaluate(node.elt) for _ in self._generate(node.generators)]
        self.names = self.names.parents
        return items

    def on_GeneratorExp(self, node: ast.GeneratorExp) -> tuple[Any, ...]:
        return tuple(self.on_ListComp(node))

    def _generate(self, clauses: Sequence[ast.comprehension]) -> Iterator[None]:
        if not clauses:
            yield
            return
        for item in items_of(self.evaluate(clauses[0].iter)):
            self.count_statement()
            self.bind(clauses[0].target, bindings.with_lists_as(tuple, item))
            if all(self.test(condition) for condition in clauses[0].ifs):
                yield from self._generate(clauses[1:])

    def on_BinOp(self, node: ast.BinOp) -> Any:
        return binary(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.test(node.operand))
        return in_python(OPERATORS[type(node.op)], self.evaluate(node.operand))

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._chain(node, self.evaluate)

    def on_IfExp(self, node: ast.IfExp) -> Any:
        arms = (partial(self.evaluate, arm) for arm in (node.body, node.orelse))
        return choose(self.test(node.test), *arms)

    def on_Compare(self, node: ast.Compare) -> Any:
        def links(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            holds = _compare(node.ops[position], left, right)
            if position + 1 == len(node.ops):
                return holds
            return _both(holds, lambda: links(right, position + 1))

        return links(self.evaluate(node.left), 0)

    def on_JoinedStr(self, node: ast.JoinedStr) -> str | Text:
        parts = [part for piece in node.values for part in formatted(self.evaluate(piece))]
        words = [part for part in parts if isinstance(part, str)]
        return "".join(words) if len(words) == len(parts) else Text(parts)

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        thing = self.evaluate(node.value)
        spec = "" if node.format_spec is None else self.evaluate(node.format_spec)
        if isinstance(thing, str) and node.conversion == ord("r"):
            thing = repr(thing)
        return in_python(formatted, thing, spec)

    def on_Call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        if (
            (callee is any or callee is all)
            and node.args
            and isinstance(node.args[0], ast.GeneratorExp)
        ):
            return self._quantify(callee is all, node.args[0])
        arguments = list(self._spread(node.args))
        keywords = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                raise unsupported("`**` in a call", "name each argument.")
            keywords[keyword.arg] = self.evaluate(keyword.value)
        if isinstance(callee, FunctionType) and not is_language(callee):
            return self.call_helper(self.source.helper(callee), arguments, keywords)
        if callee is language.workgroup_array:
            return in_python(self.workgroup_array, *arguments, **keywords)
        function = _implementation(callee, [*arguments, *keywords.values()])
        if function is None:
            raise unsupported(
                f"calling `{ast.unparse(node.func)}`",
                "call a helper written with `def`, or a function of `vyre` or `math`.",
            )
        return in_python(function, *arguments, **keywords)

    def _quantify(self, is_all: bool, node: ast.GeneratorExp) -> Any:
        """`any` or `all` of a generator, which stop at the first item that decides."""
        self.names = self.names.new_child()
        verdict: Any = is_all
        for _ in self._generate(node.generators):
            arms = partial(self.test, node.elt), lambda: not is_all
            verdict = choose(condition_of(verdict), *(arms if is_all else arms[::-1]))
        self.names = self.names.parents
        return verdict


class _Method(partial[Any]):
    """A method of an integer of the lane."""


def _implementation(callee: Any, arguments: list[Any]) -> Callable[..., Any] | None:
    if not callable(callee) or not isinstance(callee, Hashable):
        return None
    if is_language(callee) or isinstance(callee, _Method):
        return callee  # type: ignore[no-any-return]
    if callee in library.STRUCTURAL:
        return library.STRUCTURAL[callee]
    if callee not in library.NUMERIC and (data_type := find_data_type(callee)):
        return data_type
    if any(isinstance(leaf, Value) for leaf in leaves(arguments)) and callee in library.NUMERIC:
        return library.NUMERIC[callee]
    if library.is_pure(callee) and not any(map(is_varying, leaves(arguments))):
        return lambda *all, **named: callee(*map(static, all), **named)
    return None
