"""Statements, translated by abstract interpretation.

The translator walks the code once, with a binding for each name (see `bindings`). An assignment
only rebinds, so a name may be a constant on one line and a float on the next. Types have to agree
only where paths join:

- After an `if`, a live name that the arms left different gets a slot.
- At a loop's head, a live name that the loop assigns gets a slot of the type it has on entry. If
  a trip brings back something that the slot cannot hold, the slot widens and the loop is
  translated again. In `total = 0; for …: total += a[i]`, the second attempt has `a`'s type.

Each method returns whether control can reach the next statement.
"""

from __future__ import annotations

import ast
from abc import ABC
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

from xdsl.ir import Block

from vyre.dialects import program
from vyre.frontends.builder import language
from vyre.frontends.builder.control import Range
from vyre.frontends.builder.emitter import (
    MOST_STATEMENTS,
    current,
    emit,
    inside,
    refusal,
    splice,
    too_long,
    unsupported,
)
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.types import DataType
from vyre.frontends.builder.values import Value, as_type, as_value, describe, is_number, static
from vyre.frontends.python import bindings
from vyre.frontends.python.bindings import MismatchError, Registers, Unset
from vyre.frontends.python.expressions import (
    Expressions,
    binary,
    condition_of,
    item_of,
    negation,
    refused,
)
from vyre.frontends.python.source import Source

_NOT_ON_EVERY_PATH = Unset("it is not set on every path to here")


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


class _Unrolled(NamedTuple):
    """An unrolled loop. Its jumps set two hidden names, which guard what follows them."""

    skipping: str
    stopped: str


@dataclass
class Budget:
    """How many statements a kernel and its helpers have had."""

    statements: int = 0


def annotated(thing: Any, annotation: object, role: str) -> Any:
    """A number in the type that its annotation names. Any other annotation changes nothing."""
    if isinstance(annotation, DataType) and is_number(thing):
        return annotation(as_type(thing, annotation.scalar, role))
    return thing


class Statements(Expressions, ABC):
    """The translation of one function's statements, but for `return`."""

    def __init__(self, source: Source, budget: Budget) -> None:
        super().__init__(source)
        self.budget = budget
        self._loop: _Loop | _Unrolled | None = None
        self._settled: dict[Hashable, Any] = {}
        """The slots that loops ended up with, so that an outer retry repeats no inner one."""

    def count_statement(self) -> None:
        self.budget.statements += 1
        if self.budget.statements > MOST_STATEMENTS:
            raise too_long()

    def block(self, body: Sequence[ast.stmt]) -> bool:
        outer = self.node
        try:
            for position, node in enumerate(body):
                if self._skipping() is not False:
                    return self._unless_skipping(partial(self.block, body[position:]))
                self.node = node
                self.count_statement()
                if (method := getattr(self, f"run_{type(node).__name__}", None)) is None:
                    raise refused(node)
                if method(node) is False:
                    return False
            return True
        finally:
            self.node = outer

    # Assignment.

    def bind(self, target: ast.expr, thing: Any) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = bindings.owned(target.id, thing)
        elif isinstance(target, ast.Tuple | ast.List):
            items = items_of(thing)
            if starred := [part for part in target.elts if isinstance(part, ast.Starred)]:
                raise refused(starred[0])
            if len(items) != len(target.elts):
                message = f"{len(items)} values are assigned to {len(target.elts)} targets"
                raise refusal(message, "give as many targets as values.")
            for part, item in zip(target.elts, items, strict=True):
                self.bind(part, item)
        elif isinstance(target, ast.Subscript):
            self._item(target)[1](thing)
        else:
            raise refused(target)

    def _item(self, target: ast.Subscript) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        """How to read and how to write `a[i]`, whose parts are evaluated here, once."""
        path, root = [target.slice], target.value
        while isinstance(root, ast.Subscript):
            path, root = [root.slice, *path], root.value
        containers, indices = [self.evaluate(root)], [self.evaluate(path[0])]
        for part in path[1:]:
            containers.append(item_of(containers[-1], indices[-1]))
            indices.append(self.evaluate(part))
        if isinstance(buffer := containers[-1], Buffer):
            position = buffer.position(indices[-1])
            return partial(buffer.load, position), partial(buffer.store, position)
        if not isinstance(buffer, Registers) or not isinstance(root, ast.Name):
            raise refusal(
                f"an item of {describe(buffer)} cannot be assigned",
                "assign to a buffer, or to a list of this function's; `list(x)` makes one.",
            )
        if isinstance(indices[-1], slice):
            raise unsupported("assigning to a slice", "assign item by item.")
        old, name = item_of(buffer, indices[-1]), root.id

        def write(thing: Any) -> None:
            thing = bindings.owned(name, thing)
            for container, index in zip(containers[::-1], indices[::-1], strict=True):
                items = list(container)
                items[static(index)] = thing
                thing = type(container)(items)
            self.names[name] = thing

        return lambda: old, write

    def run_Assign(self, node: ast.Assign) -> None:
        self.target = getattr(node.targets[0], "id", "shared")
        thing = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, thing)
            if isinstance(thing, list):
                thing = Registers(thing)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            thing = self.evaluate(node.value)
            if is_number(thing):
                thing = annotated(thing, self.evaluate(node.annotation), "the value")
            self.bind(node.target, thing)

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(target := node.target, ast.Subscript):
            read, write = self._item(target)
        else:
            read, write = partial(self.evaluate, target), partial(self.bind, target)
        write(binary(node.op, read(), self.evaluate(node.value)))

    # Simple statements.

    def run_Pass(self, node: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> bool:
        before = current().block.last_op
        thing = self.evaluate(node.value)
        if bindings.is_varying(thing) and isinstance(node.value, ast.Call):
            thing.named("_")  # The wire format has no statement that is only an expression.
        last = current().block.last_op
        return last is before or not isinstance(last, program.TrapOp)

    def run_Assert(self, node: ast.Assert) -> bool:
        def fail() -> bool:
            lines = self.source.lines[node.lineno - 1 : node.end_lineno]
            text = " ".join(line.strip() for line in lines)
            tag = f"{PurePath(self.source.file).name}:{node.lineno}: {text}"
            emit(program.TrapOp(tag, as_value(language.global_id()).read()))
            return False

        return self._branch(negation(self.test(node.test)), fail, lambda: True)

    # Branches.

    def run_If(self, node: ast.If) -> bool:
        arms = partial(self.block, node.body), partial(self.block, node.orelse)
        return self._branch(self.test(node.test), *arms, self.source.liveness.after[node])

    @contextmanager
    def _layer(self) -> Iterator[dict[str, Any]]:
        """Collect assignments apart from the bindings so far, and take them away at the end."""
        layer: dict[str, Any] = {}
        self.names.maps.insert(0, layer)
        yield layer
        del self.names.maps[0]

    def _branch(
        self,
        condition: bool | Value,
        then: Callable[[], bool],
        otherwise: Callable[[], bool],
        live: Set[str] | None = None,
    ) -> bool:
        """Run one of two arms, and join the `live` names that they assign, or else all."""
        if isinstance(condition, bool):
            return then() if condition else otherwise()
        operand = condition.read()
        with inside() as then_block, self._layer() as then_names:
            then_goes_on = then()
        if not then_goes_on:
            emit(program.IfOp(operand, then_block))
            return otherwise()
        with inside() as else_block, self._layer() as else_names:
            else_goes_on = otherwise()
        arms = [(then_block, then_names), (else_block, else_names)][: 1 + else_goes_on]
        assigned = {name: None for _, names in arms for name in names}
        if isinstance(self._loop, _Unrolled) and self._loop.skipping in assigned:
            live = None  # A jump goes on to the join here, which liveness does not know.
        for name in assigned:
            if live is None or name in live:
                before = self.names.get(name, _NOT_ON_EVERY_PATH)
                arrivals = [(block, names.get(name, before)) for block, names in arms]
                self._join(name, arrivals, from_arms=else_goes_on)
        emit(program.IfOp(operand, then_block, else_block))
        return True

    def _join(self, name: str, arrivals: list[tuple[Block, Any]], *, from_arms: bool) -> None:
        """Bind a name to what arrives from the ends of some blocks."""
        trees = [tree for _, tree in arrivals]
        if unset := [tree for tree in trees if isinstance(tree, Unset)]:
            self.names[name] = unset[0]
            return
        try:
            slots = (
                bindings.joined_arms(name, *trees) if from_arms else bindings.joined(name, trees)
            )
        except MismatchError as error:
            self.names[name] = Unset(str(error), "move its use into the branches.")
            return
        bindings.declare(slots, trees[0])
        for block, tree in arrivals:
            with inside(block):
                bindings.assign(slots, tree)
        self.names[name] = slots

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
        if not isinstance(numbers, Range | range):
            return self._unroll(node, items_of(numbers))
        if isinstance(numbers, range):
            numbers = Range(numbers.start, numbers.stop, numbers.step)

        @contextmanager
        def repeat(_: _Loop) -> Iterator[bool]:
            with numbers.loop(getattr(node.target, "id", "index")) as number:
                self.bind(node.target, number)
                yield True

        return self._run_loop(node, repeat, has_a_trip=bool(numbers.constant()))

    def _run_loop(
        self,
        node: ast.For | ast.While,
        repeat: Callable[[_Loop], AbstractContextManager[bool]],
        *,
        has_a_trip: bool,
    ) -> bool:
        _refuse_else(node)
        liveness = self.source.liveness
        binds = liveness.effects(node).binds
        watched = sorted(
            name
            for name in liveness.at_head[node]
            if name in binds or _holds_a_list(self.names.get(name))
        )
        entry = {name: self.names.get(name, _NOT_ON_EVERY_PATH) for name in watched}
        entry = {name: tree for name, tree in entry.items() if not isinstance(tree, Unset)}
        key = node, tuple(entry), bindings.signature(list(entry.values()))
        shapes = self._settled.get(key) or {n: bindings.carried([t]) for n, t in entry.items()}
        spent = self.budget.statements
        while True:
            loop, self.budget.statements = _Loop(watched), spent
            with inside(levels=0) as attempt:
                slots = {name: _declare_slots(name, shapes[name], entry[name]) for name in entry}
                self._attempt(node, repeat, loop, slots)
            wider = {name: _widened(name, entry[name], shapes[name], loop) for name in entry}
            if bindings.signature([*wider.values()]) == bindings.signature([*shapes.values()]):
                break
            shapes = wider
        self._settled[key] = shapes

        breaks = [end for end in loop.exits if isinstance(end.jump, ast.Break)]
        last = breaks if loop.is_endless else loop.exits if has_a_trip else []
        for name in watched:
            if name not in slots and last and name in liveness.after[node]:
                self._join(name, [(end.block, end.names[name]) for end in last], from_arms=False)
            elif name not in slots:
                self.names[name] = _NOT_ON_EVERY_PATH
        self.names.update(slots)
        self._close_exits(loop, slots)
        splice(attempt)
        return bool(breaks) or not loop.is_endless

    def _attempt(
        self,
        node: ast.For | ast.While,
        repeat: Callable[[_Loop], AbstractContextManager[bool]],
        loop: _Loop,
        slots: dict[str, Any],
    ) -> None:
        outer, self._loop = self._loop, loop
        with self._layer() as names:
            names.update(slots)
            with repeat(loop) as is_entered:
                if is_entered and self.block(node.body):
                    self._exit(loop, None)
        self._loop = outer

    def _exit(self, loop: _Loop, jump: ast.Break | ast.Continue | None) -> None:
        names = {name: self.names.get(name, _NOT_ON_EVERY_PATH) for name in loop.watched}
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
        if isinstance(loop := self._loop, _Loop):
            self._exit(loop, node)
            return False
        assert loop is not None
        self.names[loop.skipping] = True
        self.names[loop.stopped] = isinstance(node, ast.Break)
        return True

    run_Continue = run_Break

    # Loops that are unrolled.

    def _unroll(self, node: ast.For, items: tuple[Any, ...]) -> bool:
        def trip(item: Any) -> bool:
            self.bind(node.target, item)
            return self.block(node.body)

        _refuse_else(node)
        loop = _Unrolled(f"skipping.line{node.lineno}", f"stopped.line{node.lineno}")
        outer, self._loop = self._loop, loop
        self.names[loop.stopped] = False
        goes_on = True
        for position, item in enumerate(items):
            self.count_statement()
            self._refuse_changed_item(node, position, item)
            self._settled.clear()
            self.names[loop.skipping] = self.names[loop.stopped]
            if not (goes_on := self._unless_skipping(partial(trip, item))):
                break
        self._loop = outer
        for hidden in loop:
            self.names.pop(hidden, None)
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

    def _skipping(self) -> bool | Value:
        loop = self._loop
        return isinstance(loop, _Unrolled) and condition_of(self.names[loop.skipping])

    def _unless_skipping(self, rest: Callable[[], bool]) -> bool:
        def proceed() -> bool:
            assert isinstance(self._loop, _Unrolled)
            self.names.update(dict.fromkeys(self._loop, False))
            return rest()

        return self._branch(self._skipping(), lambda: True, proceed)


def _refuse_else(node: ast.For | ast.While) -> None:
    if node.orelse:
        raise unsupported("`else` on a loop", "set a flag before `break`, and test it afterwards.")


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
