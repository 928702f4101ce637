"""Loops, which the lane runs or the translator unrolls.

At a loop's head, a live name that the loop assigns gets a slot of the type it has on entry. If a
trip brings back something that the slot cannot hold, the slot widens and the loop is translated
again. In `total = 0; for …: total += a[i]`, the second attempt has `a`'s type. Slots only widen,
so this ends.
"""

from __future__ import annotations

import ast
from abc import ABC
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from xdsl.ir import Block

from vyre.dialects import program
from vyre.frontends.builder.control import Range, Variable
from vyre.frontends.builder.emitter import (
    current,
    emit,
    inside,
    refusal,
    splice,
    unsupported,
)
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.values import Value, as_value
from vyre.frontends.python import bindings
from vyre.frontends.python.bindings import MismatchError, Unset
from vyre.frontends.python.library import lane_items
from vyre.frontends.python.operations import condition_of
from vyre.frontends.python.source import Source
from vyre.frontends.python.statements import NOT_ON_EVERY_PATH, Budget, Statements, Unrolled


class _Exit(NamedTuple):
    """A place where a trip ends. Its slots are filled, and its jump emitted, once types settle."""

    block: Block
    names: dict[str, Any]
    jump: ast.Break | ast.Continue | None


@dataclass
class _Loop:
    """A loop that the lane runs."""

    watched: list[str]
    exits: list[_Exit] = field(default_factory=list)
    is_endless: bool = False


class Loops(Statements, ABC):
    """The translation of one function's loops."""

    def __init__(self, source: Source, budget: Budget) -> None:
        super().__init__(source, budget)
        self._loop: _Loop | None = None
        self._settled: dict[Hashable, Any] = {}
        """The slots that loops ended up with, so that an outer retry repeats no inner one."""

    # Loops that the lane runs.

    def run_While(self, node: ast.While) -> bool:
        @contextmanager
        def repeat(loop: _Loop) -> Iterator[bool]:
            with inside() as test:
                condition = self.test(node.test)
                emit(program.ConditionOp(as_value(condition).read()))
            loop.is_endless = condition is True
            with inside() as body:
                yield condition is not False
            emit(program.WhileOp(test, body))

        return self._run_loop(node, repeat, has_a_trip=False)

    def run_For(self, node: ast.For) -> bool:
        numbers = self.evaluate(node.iter)
        if (items := lane_items(numbers)) is not None:
            numbers = Range(items.length)
        if not isinstance(numbers, Range | range):
            return self._unroll(node, items_of(numbers))
        if isinstance(numbers, range):
            numbers = Range(numbers.start, numbers.stop, numbers.step)

        @contextmanager
        def repeat(_: _Loop) -> Iterator[bool]:
            with numbers.loop(getattr(node.target, "id", "index")) as number:
                self.bind(node.target, items.item(number) if items else number)
                yield True

        return self._run_loop(node, repeat, has_a_trip=bool(numbers.constant()))

    def _run_loop(
        self,
        node: ast.For | ast.While,
        repeat: Callable[[_Loop], AbstractContextManager[bool]],
        *,
        has_a_trip: bool,
    ) -> bool:
        liveness = self.source.liveness
        binds = liveness.effects(node).binds
        watched = sorted(
            name
            for name in liveness.at_head[node]
            if name in binds or _holds_a_list(self.names.get(name))
        )
        entry = {name: self.names.get(name, NOT_ON_EVERY_PATH) for name in watched}
        entry = {name: tree for name, tree in entry.items() if not isinstance(tree, Unset)}
        key = node, tuple(entry), bindings.signature(list(entry.values()))
        shapes = self._settled.get(key) or {n: bindings.carried([t]) for n, t in entry.items()}
        spent = self.budget.statements, current().variables
        while True:
            loop, (self.budget.statements, current().variables) = _Loop(watched), spent
            with inside(levels=0) as attempt:
                slots = {name: _declare_slots(name, shapes[name], entry[name]) for name in entry}
                self._attempt(node, repeat, loop, slots)
            wider = {name: _widened(name, entry[name], shapes[name], loop) for name in entry}
            if bindings.signature([*wider.values()]) == bindings.signature([*shapes.values()]):
                break
            shapes = wider
        self._settled[key] = shapes

        breaks = [end for end in loop.exits if isinstance(end.jump, ast.Break)]
        fresh = [name for name in watched if name not in slots]
        skips_else = bool(node.orelse and breaks) and not loop.is_endless
        if skips_else:
            broke = Variable("broke", as_value(False))
            with self.layer() as at_breaks:
                self._bind_at(breaks, fresh, node)
            for end in breaks:
                with inside(end.block):
                    broke.value = True
        last = breaks if loop.is_endless else loop.exits if has_a_trip else []
        self._bind_at(
            [end for end in last if not (skips_else and isinstance(end.jump, ast.Break))],
            fresh,
            node,
        )
        self.names.update(slots)
        self._close_exits(loop, slots)
        splice(attempt)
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
        self,
        node: ast.For | ast.While,
        repeat: Callable[[_Loop], AbstractContextManager[bool]],
        loop: _Loop,
        slots: dict[str, Any],
    ) -> None:
        outer = self._loop, self.unrolled
        self._loop, self.unrolled = loop, None
        with self.layer() as names:
            names.update(slots)
            with repeat(loop) as is_entered:
                if is_entered and self.block(node.body):
                    self._exit(loop, None)
        self._loop, self.unrolled = outer

    def _exit(self, loop: _Loop, jump: ast.Break | ast.Continue | None) -> None:
        names = {name: self.names.get(name, NOT_ON_EVERY_PATH) for name in loop.watched}
        loop.exits.append(_Exit(current().block, names, jump))

    def _close_exits(self, loop: _Loop, slots: dict[str, Any]) -> None:
        outer = self.node
        for block, names, jump in loop.exits:
            self.node = jump or outer
            with inside(block):
                for name, tree in slots.items():
                    if not isinstance(names[name], Unset):
                        bindings.assign(tree, names[name])
                if jump is not None:
                    emit(program.BreakOp() if isinstance(jump, ast.Break) else program.ContinueOp())
        self.node = outer

    def run_Break(self, node: ast.Break | ast.Continue) -> bool:
        if (loop := self.unrolled) is None:
            assert self._loop is not None
            self._exit(self._loop, node)
            return False
        self.names[loop.skipping] = True
        self.names[loop.stopped] = isinstance(node, ast.Break)
        return True

    run_Continue = run_Break

    # Loops that are unrolled.

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> bool:
        def trip(item: Any) -> bool:
            self.bind(node.target, item)
            return self.block(node.body)

        loop = Unrolled(f"skipping.line{node.lineno}", f"stopped.line{node.lineno}")
        outer, self.unrolled = self.unrolled, loop
        self.names[loop.stopped] = False
        goes_on = True
        for position, item in enumerate(items):
            self.count_statement()
            self._refuse_changed_item(node, position, item)
            self._settled.clear()
            self.names[loop.skipping] = self.names[loop.stopped]
            if not (goes_on := self.unless_skipping(partial(trip, item))):
                break
        self.unrolled, stopped = outer, self.names[loop.stopped]
        for hidden in loop:
            self.names.pop(hidden, None)
        if goes_on and node.orelse:
            return self.branch(
                condition_of(stopped), lambda: True, partial(self.block, node.orelse)
            )
        return goes_on

    def _refuse_changed_item(self, node: ast.For, position: int, item: Any) -> None:
        """Python would see an item that an earlier trip assigned, and the items here are copies."""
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


def _declare_slots(name: str, shape: Any, initial: Any) -> Any:
    def named(leaf: Any) -> Any:
        return leaf.held_in(current().fresh(name)) if isinstance(leaf, Value) else leaf

    slots = bindings.map_leaves(named, shape)
    for variable, value in bindings.contents(slots, initial):
        emit(program.LetOp(variable, value.read()))
    return slots


def _widened(name: str, initial: Any, shape: Any, loop: _Loop) -> Any:
    """Slots that also hold what the trips brought back."""
    brought = [end.names[name] for end in loop.exits]
    try:
        if unset := [tree for tree in brought if isinstance(tree, Unset)]:
            raise MismatchError(unset[0].reason)
        return bindings.carried([initial, shape, *brought])
    except MismatchError as error:
        raise refusal(
            f"`{name}` cannot be carried round this loop: {error}",
            "keep its shape, or repeat the body at translation with `vyre.unroll`.",
        ) from None
