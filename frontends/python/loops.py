"""Loops, which a thread runs or the translator unrolls."""

from __future__ import annotations

import ast
from abc import ABC
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from xdsl.ir import Block

from vyre.dialects import program
from vyre.frontends.builder.control import Range, Variable
from vyre.frontends.builder.emitter import (
    count_statement,
    current,
    emit,
    inside,
    splice,
    unsupported,
)
from vyre.frontends.builder.foreign_values import RuntimeValue
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.values import Value, as_value
from vyre.frontends.python import bindings
from vyre.frontends.python.bindings import Unset
from vyre.frontends.python.library import runtime_items
from vyre.frontends.python.loop_types import LoopNest
from vyre.frontends.python.operations import condition_of, negation
from vyre.frontends.python.statements import NOT_ON_EVERY_PATH, Statements, Unrolled


class _Exit(NamedTuple):
    """The end of an iteration. Its slots are filled, and its jump emitted, once types settle."""

    block: Block
    names: dict[str, Any]
    jump: ast.Break | ast.Continue | None


@dataclass
class _Loop:
    """A loop that the thread runs."""

    carried: list[str]
    """The names that it changes, and that are live between its iterations."""
    exits: list[_Exit] = field(default_factory=list)
    is_endless: bool = False
    block: Block = field(default_factory=Block)
    """The loop, after the declarations of its slots."""
    slots: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    """The slots as the code after the loop sees them: with their types for the next attempt."""


_Repeat: TypeAlias = Callable[[_Loop], AbstractContextManager[bool]]
"""Emits a loop around a `with` block, and tells it whether the body can be reached."""
_TOTAL = "total.of.generator"


class Loops(Statements, ABC):
    """The translation of one function's loops."""

    _loop: _Loop | None = None
    _nest: LoopNest | None = None

    # Loops that the thread runs.

    def run_While(self, node: ast.While) -> bool:
        # The body cannot see the values of the loop's test, so a test with `:=` goes in the body.
        assigns = bool(self.source.liveness.effects(node.test).binds)
        if assigns and node.orelse:
            raise unsupported("`:=` in the test of a `while` that has `else`", "use `while True`.")
        leave = partial(self.run_Break, ast.copy_location(ast.Break(), node))

        @contextmanager
        def repeat(loop: _Loop) -> Iterator[bool]:
            with inside() as test:
                condition = assigns or self.test(node.test)
                emit(program.ConditionOp(as_value(condition).read()))
            loop.is_endless = condition is True
            with inside() as body:
                if assigns:
                    yield self.branch(negation(self.test(node.test)), leave, lambda: True)
                else:
                    yield condition is not False
            emit(program.WhileOp(test, body))

        return self._run_loop(node, repeat, never_empty=False)

    def run_For(self, node: ast.For) -> bool:
        things = self.evaluate(node.iter)
        if isinstance(things, range):
            things = Range(things.start, things.stop, things.step)
        if not isinstance(things, Range) and runtime_items(things) is None:
            return self._unroll(node, items_of(things))
        never_empty = isinstance(things, Range) and bool(things.constant())
        return self._run_loop(node, self._over(things, node.target), never_empty=never_empty)

    def _over(self, things: Any, target: ast.expr) -> _Repeat:
        """The loop that binds a target to each number of a range, or each item of buffers."""
        items = runtime_items(things)
        numbers = things if items is None else Range(items.length)

        @contextmanager
        def repeat(_: _Loop) -> Iterator[bool]:
            with numbers.loop(getattr(target, "id", "index")) as number:
                self.bind(target, items.item(number) if items else number)
                yield True

        return repeat

    def _settle(
        self, node: ast.AST, carried: list[str], repeat: _Repeat, body: Callable[[], bool]
    ) -> _Loop:
        """Translate a loop; an outermost one again and again, until its nest's types settle."""
        if self._nest is not None:
            return self._attempt(self._nest, node, _Loop(carried), repeat, body)
        emitter = current()
        self._nest, spent = LoopNest(), (emitter.statements, emitter.definitions)
        while True:
            emitter.statements, emitter.definitions = spent
            loop = self._attempt(self._nest, node, _Loop(carried), repeat, body)
            if self._nest.settle():
                self._nest = None
                return loop

    def _run_loop(self, node: ast.For | ast.While, repeat: _Repeat, *, never_empty: bool) -> bool:
        liveness = self.source.liveness
        binds = liveness.effects(node).binds
        carried = sorted(
            name
            for name in liveness.at_head[node]
            if name in binds or _holds_a_list(self.names.get(name))
        )
        loop = self._settle(node, carried, repeat, partial(self.block, node.body))
        breaks = [end for end in loop.exits if isinstance(end.jump, ast.Break)]
        fresh = [name for name in carried if name not in loop.slots]
        skips_else = bool(node.orelse and breaks) and not loop.is_endless
        if skips_else:
            broke = Variable("broke", as_value(False))
            with self.layer() as at_breaks:
                self._bind_at(breaks, fresh, node)
            for end in breaks:
                with inside(end.block):
                    broke.value = True
        last = breaks if loop.is_endless else loop.exits if never_empty else []
        self._bind_at(
            [end for end in last if not (skips_else and isinstance(end.jump, ast.Break))],
            fresh,
            node,
        )
        self._close(loop)
        if not skips_else:
            return bool(breaks) if loop.is_endless else self.block(node.orelse)

        def broken() -> bool:
            self.names.update(at_breaks)
            return True

        return self.branch(broke.value, broken, partial(self.block, node.orelse))

    def _bind_at(self, ends: list[_Exit], names: list[str], node: ast.For | ast.While) -> None:
        """Bind the names that a loop was the first to set, to what they are at some exits."""
        for name in names:
            if ends and name in self.source.liveness.after[node]:
                self.join(name, [(end.block, end.names[name]) for end in ends], from_arms=False)
            else:
                self.names[name] = NOT_ON_EVERY_PATH

    def _attempt(
        self, nest: LoopNest, node: ast.AST, loop: _Loop, repeat: _Repeat, body: Callable[[], bool]
    ) -> _Loop:
        entry = {name: self.names.get(name, NOT_ON_EVERY_PATH) for name in loop.carried}
        entry = {name: tree for name, tree in entry.items() if not isinstance(tree, Unset)}
        types = nest.enter(node, entry)
        outer = self._loop, self.unrolled
        self._loop, self.unrolled = loop, None
        with inside(levels=0) as loop.block, self.layer() as names:
            for name, kind in zip(entry, types.values(), strict=True):
                names[name] = loop.slots[name] = _declare_slots(name, kind, entry[name])
            with repeat(loop) as is_entered:
                if is_entered and body():
                    self._exit(loop, None)
        self._loop, self.unrolled = outer
        for name, key in zip(entry, types, strict=True):
            wider = nest.widen(key, [end.names[name] for end in loop.exits])
            loop.after[name] = bindings.map_leaves(_retyped, loop.slots[name], wider)
        return loop

    def _exit(self, loop: _Loop, jump: ast.Break | ast.Continue | None) -> None:
        names = {name: self.names.get(name, NOT_ON_EVERY_PATH) for name in loop.carried}
        loop.exits.append(_Exit(current().block, names, jump))

    def _close(self, loop: _Loop) -> None:
        """Fill the slots and emit the jumps, and put the loop in place."""
        outer = self.node
        for block, names, jump in loop.exits:
            self.node = jump or outer
            with inside(block):
                for name, tree in loop.slots.items():
                    if not isinstance(names[name], Unset):
                        bindings.assign(tree, names[name])
                if jump is not None:
                    emit(program.BreakOp() if isinstance(jump, ast.Break) else program.ContinueOp())
        self.node = outer
        self.names.update(loop.after)
        splice(loop.block)

    def run_Break(self, node: ast.Break | ast.Continue) -> bool:
        if (loop := self.unrolled) is None:
            assert self._loop is not None
            self._exit(self._loop, node)
            return False
        self.names[loop.skipping] = True
        self.names[loop.stopped] = isinstance(node, ast.Break)
        return True

    run_Continue = run_Break

    def fold(
        self,
        node: ast.GeneratorExp | ast.ListComp,
        start: Any,
        step: Callable[[Any], Any],
        is_decided: Callable[[Any], bool | Value] | None = None,
    ) -> Any:
        def visit(clauses: list[ast.comprehension]) -> bool:
            if not clauses:
                self.names[_TOTAL] = step(self.names[_TOTAL])
                return True
            things, clause = self.evaluate(clauses[0].iter), clauses[0]
            rest = partial(filtered, clause.ifs, clauses[1:])
            is_open = isinstance(things, Range) and things.constant() is None
            if not is_open and runtime_items(things) is None:
                for item in items_of(things):
                    count_statement()
                    self.bind(clause.target, bindings.with_lists_as(tuple, item))
                    rest()
                return True
            repeat = self._over(things, clause.target)
            self._close(self._settle(clause, [_TOTAL], repeat, lambda: rest() and go_on()))
            return True

        def filtered(tests: list[ast.expr], clauses: list[ast.comprehension]) -> bool:
            if not tests:
                return visit(clauses)
            rest = partial(filtered, tests[1:], clauses)
            return self.branch(self.test(tests[0]), rest, lambda: True, {_TOTAL})

        def go_on() -> bool:
            leave = partial(self.run_Break, ast.copy_location(ast.Break(), node))
            return not is_decided or self.branch(
                is_decided(self.names[_TOTAL]), leave, lambda: True
            )

        self.enter_comprehension(node, {_TOTAL: start})
        visit(node.generators)
        total, self.names = self.names[_TOTAL], self.names.parents
        return total

    # Loops that are unrolled.

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> bool:
        def iteration(item: Any) -> bool:
            self.bind(node.target, item)
            return self.block(node.body)

        loop = Unrolled(f"skipping.line{node.lineno}", f"stopped.line{node.lineno}")
        outer, self.unrolled = self.unrolled, loop
        self.names[loop.stopped] = False
        falls_through = True
        for position, item in enumerate(items):
            count_statement()
            self._refuse_changed_item(node, position, item)
            self.names[loop.skipping] = self.names[loop.stopped]
            if not (falls_through := self.unless_skipping(partial(iteration, item))):
                break
        self.unrolled, stopped = outer, self.names[loop.stopped]
        for hidden in loop:
            self.names.pop(hidden, None)
        if falls_through and node.orelse:
            return self.branch(
                condition_of(stopped), lambda: True, partial(self.block, node.orelse)
            )
        return falls_through

    def _refuse_changed_item(self, node: ast.For, position: int, item: Any) -> None:
        """Python would see an item that an earlier iteration assigned, but these are copies."""
        effects = self.source.liveness.effects
        changing = effects(node).updates & effects(node.iter).reads
        if not any(_holds_a_list(self.names.get(name)) for name in changing):
            return
        with inside(levels=0):
            now = items_of(self.evaluate(node.iter))[position : position + 1]
        if not bindings.are_identical(now, (item,)):
            raise unsupported(
                "assigning to a later item of a list that the loop runs over",
                "loop over `vyre.unroll(range(len(x)))`, and index the list.",
            )


def _holds_a_list(tree: Any) -> bool:
    return isinstance(tree, list) or (isinstance(tree, tuple) and any(map(_holds_a_list, tree)))


def _declare_slots(name: str, kind: Any, initial: Any) -> Any:
    def named(leaf: Any) -> Any:
        return leaf.held_in(current().fresh(name)) if isinstance(leaf, RuntimeValue) else leaf

    slots = bindings.map_leaves(named, kind)
    for variable, value in bindings.contents(slots, initial):
        emit(program.LetOp(variable, value.read()))
    return slots


def _retyped(slot: Any, kind: Any) -> Any:
    return kind.held_in(slot.source) if isinstance(slot, RuntimeValue) else slot
