"""Calls: of helpers, lambdas and the library, and of the built-ins that reduce a sequence."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable
from functools import lru_cache, partial, partialmethod
from types import FunctionType, MethodType
from typing import Any, cast

from vyre.dialects.program import Access
from vyre.frontends.builder import language
from vyre.frontends.builder.emitter import unsupported
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.records import is_record
from vyre.frontends.builder.values import Value
from vyre.frontends.python import library
from vyre.frontends.python.closures import Lambda, closed
from vyre.frontends.python.expressions import Expressions
from vyre.frontends.python.operations import (
    binary,
    choose,
    condition_of,
    extreme_by,
    implementation,
    in_python,
    negation,
)
from vyre.frontends.python.source import is_language, source_of

_ALLOCATORS: dict[object, Access] = {
    language.workgroup_array: Access.WORKGROUP,
    language.local_array: Access.PRIVATE,
}
_REDUCTIONS = (sum, min, max, any, all)
_SEQUENCE = "sequence.of.reduction"


@lru_cache(256)
def _generator_over_sequence(call: ast.Call) -> ast.GeneratorExp:
    """`(item for item in sequence)`, at a call. Cached, as `LoopNest` knows a loop by its node."""
    generator: Any = ast.parse("(item for item in sequence)", mode="eval").body
    generator.generators[0].iter.id = _SEQUENCE
    for node in ast.walk(generator):
        ast.copy_location(node, call)
    return cast(ast.GeneratorExp, generator)


class Calls(Expressions, ABC):
    """The translation of one function's calls."""

    @abstractmethod
    def allocate(self, access: Access, element: object, shape: object) -> Any:
        """What `vyre.workgroup_array` or `vyre.local_array` gives here."""

    @abstractmethod
    def fold(
        self,
        node: ast.GeneratorExp | ast.ListComp,
        start: Any,
        step: Callable[[Any], Any],
        is_decided: Callable[[Any], bool | Value] | None = None,
    ) -> Any:
        """Apply `step` to a total for each item of a generator, of any length."""

    def on_Call(self, node: ast.Call) -> Any:
        callee = self.evaluate(node.func)
        generator = self._reduced_generator(callee, node)
        arguments = list(self._spread(node.args[generator is not None :]))
        keywords = {}
        for keyword in node.keywords:
            if keyword.arg is None:
                raise unsupported("`**` in a call", "name each argument.")
            keywords[keyword.arg] = self.evaluate(keyword.value)
        outer = self.names
        is_reduction = any(callee is f for f in _REDUCTIONS) and "key" not in keywords
        if not generator and is_reduction and arguments and library.runtime_items(arguments[0]):
            self.names = outer.new_child({_SEQUENCE: arguments.pop(0)})
            generator = _generator_over_sequence(node)
        if generator is None:
            return self._call(callee, arguments, keywords, node.func)
        total = in_python(getattr(self, f"_{callee.__name__}"), generator, *arguments, **keywords)
        self.names = outer
        return total

    def _call(
        self, callee: Any, arguments: list[Any], keywords: dict[str, Any], spelling: ast.expr
    ) -> Any:
        if isinstance(callee, Lambda):
            return self._call_lambda(closed(callee), arguments, keywords)
        if (callee is min or callee is max) and keywords.keys() == {"key"}:
            key = partial(self._call, keywords["key"], keywords={}, spelling=spelling)
            items = items_of(arguments[0]) if len(arguments) == 1 else arguments
            return in_python(extreme_by, callee, [(key([item]), item) for item in items])
        if is_record(callee):
            return in_python(callee, *arguments, **keywords)
        if isinstance(callee, MethodType) and is_record(type(callee.__self__)):
            if callee.__name__ == "_replace":
                return in_python(callee, *arguments, **keywords)
            arguments.insert(0, callee.__self__)
            callee = callee.__func__
        if isinstance(callee, FunctionType) and not is_language(callee):
            return self.call_helper(source_of(callee), arguments, keywords)
        if isinstance(callee, FunctionType) and callee in _ALLOCATORS:
            return in_python(self.allocate, _ALLOCATORS[callee], *arguments, **keywords)
        function = implementation(callee, [*arguments, *keywords.values()])
        if function is None:
            raise unsupported(
                f"calling `{ast.unparse(spelling)}`",
                "call a helper written with `def`, or a function of `vyre` or `math`.",
            )
        return in_python(function, *arguments, **keywords)

    def _call_lambda(self, callee: Lambda, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        names = in_python(callee.names, arguments, keywords)
        outer, self.source, self.names = (self.source, self.names), callee.source, ChainMap(names)
        thing = closed(self.evaluate(callee.node.body))
        self.source, self.names = outer
        return thing

    # The built-in functions that reduce a generator.

    def _reduced_generator(
        self, callee: Any, call: ast.Call
    ) -> ast.GeneratorExp | ast.ListComp | None:
        """The first argument, if it is a generator that the callee takes an item at a time."""
        first = call.args[0] if call.args else None
        has_key = any(keyword.arg == "key" for keyword in call.keywords)
        is_extreme = (callee is min or callee is max) and len(call.args) == 1 and not has_key
        if callee is sum or is_extreme:
            return first if isinstance(first, ast.GeneratorExp | ast.ListComp) else None
        is_lazy = isinstance(first, ast.GeneratorExp) and (callee is any or callee is all)
        return cast(ast.GeneratorExp, first) if is_lazy else None

    def _sum(self, node: ast.GeneratorExp, start: Any = 0) -> Any:
        return self.fold(
            node, start, lambda total: binary(ast.Add(), total, self.evaluate(node.elt))
        )

    def _any(self, node: ast.GeneratorExp) -> Any:
        def step(found: Any) -> Any:
            return choose(condition_of(found), lambda: True, partial(self.test, node.elt))

        return self.fold(node, False, step, condition_of)

    def _all(self, node: ast.GeneratorExp) -> Any:
        def step(holds: Any) -> Any:
            return choose(condition_of(holds), partial(self.test, node.elt), lambda: False)

        return self.fold(node, True, step, lambda holds: negation(condition_of(holds)))

    def _extreme(self, which: Any, node: ast.GeneratorExp, **keywords: Any) -> Any:
        """With no item and no `default`, where Python raises an error, a thread gets zero."""
        has_default, default = "default" in keywords, keywords.pop("default", 0)

        def step(state: tuple[Any, Any]) -> tuple[bool, Any]:
            (is_set, best), item = state, self.evaluate(node.elt)
            better = partial(library.STRUCTURAL[which], best, item, **keywords)
            return True, choose(condition_of(is_set), better, lambda: item)

        is_set, best = self.fold(node, (False, default), step)
        return which(()) if is_set is False and not has_default else best

    _min, _max = partialmethod(_extreme, min), partialmethod(_extreme, max)
