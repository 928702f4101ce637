"""Expressions, evaluated in Python's order over the bindings of the names."""

from __future__ import annotations

import ast
import inspect
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any, TypeVar

from vyre.dialects.program.limits import MAX_EXPRESSION_DEPTH
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.emitter import count_statement, observe, refusal, unsupported
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.printing import Text, concatenated, formatted
from vyre.frontends.builder.records import is_record
from vyre.frontends.builder.tile_values import Tile
from vyre.frontends.builder.values import Value
from vyre.frontends.python import bindings, library
from vyre.frontends.python.bindings import Unset
from vyre.frontends.python.captures import Captures
from vyre.frontends.python.closures import Lambda
from vyre.frontends.python.operations import (
    OPERATORS,
    binary,
    choose,
    compare,
    condition_of,
    in_python,
    item_of,
    negation,
    refused,
)
from vyre.frontends.python.source import Source, source_of

_METHODS = {kind: f"on_{kind.__name__}" for kind in ast.expr.__subclasses__()}
_ARRAY_FIELDS = ("shape", "ndim", "size", "dtype", "T")


class Expressions(ABC):
    """The translation of one function's expressions. `on_NAME` evaluates `ast.NAME`."""

    def __init__(self, source: Source, captures: Captures) -> None:
        self.source, self.captures = source, captures
        source.watch(captures)
        self.node: ast.AST = source.tree
        """Where ops and errors are placed."""
        self.names: ChainMap[str, Any] = ChainMap()
        self.target = "array"
        """The name that is being assigned, after which a new array is called."""
        self.types: dict[str, Any] = {}
        """The data type that each type variable stands for, by name."""
        self._level = 0

    @abstractmethod
    def call_helper(self, helper: Source, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """The result of a function that is written in the kernel language."""

    @abstractmethod
    def bind(self, target: ast.expr, thing: Any) -> None:
        """Assign to a target."""

    def evaluate(self, node: ast.expr, method: Callable[[Any], Any] | None = None) -> Any:
        outer, self.node = self.node, node
        self._level += 1
        if self._level > MAX_EXPRESSION_DEPTH:
            raise refusal(
                f"an expression nests more than {MAX_EXPRESSION_DEPTH} deep",
                "give a part of it a name.",
                "E-LIMIT",
            )
        if (method := method or getattr(self, _METHODS[type(node)], None)) is None:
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
            left = self._choose(node, condition, *(arms if is_and else arms[::-1]))
        return left

    def _choose(self, node: ast.expr, condition: bool | Value, *arms: Callable[[], Any]) -> Any:
        """A conditional part of an expression, which also joins the names that `:=` sets in it.

        Where Python would leave a name unbound, a thread has zero.
        """
        names = sorted(self.source.liveness.effects(node).binds)
        if not names or isinstance(condition, bool):
            return choose(condition, arms[0], arms[1])
        unset, assigned = Unset("it has no value yet"), []

        def with_names(arm: Callable[[], Any]) -> Any:
            self.names.maps.insert(0, {})
            thing, layer = arm(), self.names.maps.pop(0)
            assigned.append({name: layer.get(name, self.names.get(name, unset)) for name in names})
            return thing

        def outcomes(first: Any, second: Any) -> tuple[Any, Any]:
            pairs = {name: [layer[name] for layer in assigned] for name in names}
            names[:] = [name for name in names if not all(type(x) is Unset for x in pairs[name])]
            filled = [bindings.unset_as_zero(*pairs[name]) for name in names]
            return (first, *(x for x, _ in filled)), (second, *(y for _, y in filled))

        then, otherwise = (partial(with_names, arm) for arm in arms)
        thing, *values = choose(condition, then, otherwise, outcomes)
        self.names.update({x: bindings.owned(x, v) for x, v in zip(names, values, strict=True)})
        return thing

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
        for scope in self.names.maps:
            if name in scope:
                thing = scope[name]
                break
        else:
            if name in self.source.liveness.locals:
                thing = Unset("it has no value yet", "assign to it first.")
            else:
                try:
                    found = self.source.lookup(name, self.captures)
                    if isinstance(found, TypeVar):
                        return self.types.get(found.__name__, found)
                    return in_python(lambda thing: thing, found)
                except KeyError:
                    thing = Unset("it is not defined", "define it, or correct the spelling.")
        if isinstance(thing, Unset):
            raise refusal(f"`{name}` cannot be read here: {thing.reason}", thing.fix, "E-UNSET")
        return thing

    def on_Attribute(self, node: ast.Attribute) -> Any:
        owner, name = self.evaluate(node.value), node.attr
        if isinstance(owner, Value) and name in library.METHODS:
            return MethodType(library.METHODS[name], owner)
        if isinstance(owner, Buffer | Array) and name in _ARRAY_FIELDS:
            return getattr(owner, name, owner)
        if isinstance(owner, Tile):
            if name not in Tile.ATTRIBUTES:
                raise unsupported(f"`.{name}` of a tile", f"use {', '.join(Tile.ATTRIBUTES)}.")
            return getattr(owner, name)
        if isinstance(owner, Value | Buffer | Array | list):
            raise unsupported(
                f"`.{name}` of a number, an array or a list",
                f"an array has `len` and {', '.join(_ARRAY_FIELDS)}; a list has a fixed length.",
            )
        if is_record(type(owner)) and name not in owner._fields:
            member = observe(inspect.getattr_static, type(owner), name, None)
            if isinstance(getter := getattr(member, "fget", None), FunctionType):
                return self.call_helper(source_of(getter), [owner], {})
        return in_python(observe, getattr, owner, name)

    def on_Subscript(self, node: ast.Subscript) -> Any:
        return item_of(self.evaluate(node.value), self.evaluate(node.slice), node.value)

    def on_NamedExpr(self, node: ast.NamedExpr) -> Any:
        self.bind(node.target, self.evaluate(node.value))
        return self.names[node.target.id]

    def on_Lambda(self, node: ast.Lambda) -> Lambda:
        if node.args.kwarg or self.source.liveness.effects(node.body).binds:
            raise unsupported("a `lambda` with `**` or `:=`", "define a helper with `def`.")
        given = (*node.args.defaults, *node.args.kw_defaults)
        defaults = tuple(self.evaluate(x) if x else inspect.Parameter.empty for x in given)
        return Lambda(node, self.source, defaults, self.names)

    def on_Slice(self, node: ast.Slice) -> slice:
        return slice(
            *(part and self.evaluate(part) for part in (node.lower, node.upper, node.step))
        )

    def on_Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._spread(node.elts))

    def on_List(self, node: ast.List) -> list[Any]:
        return list(self._spread(node.elts))

    def enter_comprehension(self, node: ast.expr, names: dict[str, Any]) -> None:
        for name in self.source.liveness.effects(node).binds:
            if not isinstance(self.names.get(name, Unset("")), Unset):
                what = f"`:=` on `{name}`, which has a value outside this comprehension,"
                raise unsupported(what, "give it a new name, or write a loop.")
        self.names = self.names.new_child(names)

    def on_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
        self.enter_comprehension(node, {})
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
            count_statement()
            self.bind(clauses[0].target, bindings.with_lists_as(tuple, item))
            if all(map(self._constant_test, clauses[0].ifs)):
                yield from self._generate(clauses[1:])

    def _constant_test(self, node: ast.expr) -> bool:
        if not isinstance(holds := self.test(node), bool):
            raise refusal(
                "a list has a fixed length, and this filter is known only to the thread",
                "give the generator straight to `sum`, `min`, `max`, `any` or `all`, or loop.",
                "E-NOT-CONSTANT",
            )
        return holds

    def on_BinOp(self, node: ast.BinOp) -> Any:
        return binary(node.op, self.evaluate(node.left), self.evaluate(node.right))

    def on_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return negation(self.test(node.operand))
        return in_python(observe, OPERATORS[type(node.op)], self.evaluate(node.operand))

    def on_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._chain(node, self.evaluate)

    def on_IfExp(self, node: ast.IfExp) -> Any:
        arms = (partial(self.evaluate, arm) for arm in (node.body, node.orelse))
        return self._choose(node, self.test(node.test), *arms)

    def on_Compare(self, node: ast.Compare) -> Any:
        def links(left: Any, position: int) -> Any:
            right = self.evaluate(node.comparators[position])
            holds = compare(node.ops[position], left, right)
            if len(node.ops) == 1 and isinstance(node.ops[0], ast.Lt | ast.GtE):
                library.note_sign_test(left, right)
            if position + 1 == len(node.ops):
                return holds
            rest = partial(links, right, position + 1)
            return self._choose(node, condition_of(holds), rest, lambda: False)

        return links(self.evaluate(node.left), 0)

    def on_JoinedStr(self, node: ast.JoinedStr) -> str | Text:
        text = concatenated(map(self.evaluate, node.values))
        return text if text.values else text.template.format()

    def on_FormattedValue(self, node: ast.FormattedValue) -> Any:
        thing = self.evaluate(node.value)
        spec = "" if node.format_spec is None else self.evaluate(node.format_spec)
        if isinstance(thing, str) and node.conversion == ord("r"):
            thing = repr(thing)
        return in_python(observe, formatted, thing, spec)
