"""Statements, translated by abstract interpretation.

The translator walks the code once, with a binding for each name (see `bindings`). An assignment
only rebinds, so a name may be a constant on one line and a float on the next. Types have to agree
only where paths join: after an `if`, a live name that the arms left different gets a slot.

`run_NAME` translates `ast.NAME`, and returns False if control cannot reach the next statement.
"""

from __future__ import annotations

import ast
from abc import ABC
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

from xdsl.ir import Block

from vyre.dialects import program
from vyre.frontends.builder import language
from vyre.frontends.builder.arrays import Array
from vyre.frontends.builder.emitter import (
    count_statement,
    current,
    emit,
    inside,
    refusal,
    unsupported,
)
from vyre.frontends.builder.language import items_of
from vyre.frontends.builder.memory import Buffer
from vyre.frontends.builder.types import Cast
from vyre.frontends.builder.values import Value, as_type, as_value, describe, is_number
from vyre.frontends.python import bindings
from vyre.frontends.python.bindings import MismatchError, Registers, Unset
from vyre.frontends.python.calls import Calls
from vyre.frontends.python.operations import (
    binary,
    condition_of,
    item_of,
    negation,
    refused,
    with_item,
)

NOT_ON_EVERY_PATH = Unset("it is not set on every path to here")


class Unrolled(NamedTuple):
    """An unrolled loop. Its jumps set two hidden names, which guard what follows them."""

    skipping: str
    stopped: str


def annotated(thing: Any, annotation: object, role: str) -> Any:
    """A number in the type that its annotation names. Any other annotation changes nothing."""
    if isinstance(annotation, Cast) and is_number(thing):
        return annotation(as_type(thing, annotation.scalar, role))
    return thing


class Statements(Calls, ABC):
    """The translation of one function's statements, but for loops and `return`."""

    unrolled: Unrolled | None = None
    """The innermost loop, if it is an unrolled one."""

    def block(self, body: Sequence[ast.stmt]) -> bool:
        outer = self.node
        try:
            for position, node in enumerate(body):
                if self._skipping() is not False:
                    return self.unless_skipping(partial(self.block, body[position:]))
                self.node = node
                count_statement()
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
            is_array = isinstance(thing, Array)
            items = thing.unpacked(len(target.elts)) if is_array else items_of(thing)
            if starred := [part for part in target.elts if isinstance(part, ast.Starred)]:
                raise refused(starred[0])
            if len(items) != len(target.elts):
                message = f"{len(items)} values are assigned to {len(target.elts)} targets"
                raise refusal(message, "give as many targets as values.")
            for part, item in zip(target.elts, items, strict=True):
                self.bind(part, item)
        elif isinstance(target, ast.Subscript):
            _, write = self._item(target)
            write(thing)
        else:
            raise refused(target)

    def _item(self, target: ast.Subscript) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        """How to read and how to write `a[i]`, whose parts are evaluated here, once."""
        path, root = [target.slice], target.value
        while isinstance(root, ast.Subscript):
            path, root = [root.slice, *path], root.value
        containers, indices = [self.evaluate(root)], [self.evaluate(path[0])]
        for part in path[1:]:
            containers.append(item_of(containers[-1], indices[-1], root))
            indices.append(self.evaluate(part))
        if isinstance(buffer := containers[-1], Array):
            element = buffer.select(indices[-1])
            return element.read, element.write
        if isinstance(buffer, Buffer):
            position = buffer.position(indices[-1])
            return partial(buffer.load, position), partial(buffer.store, position)
        if not isinstance(buffer, Registers) or not isinstance(root, ast.Name):
            raise refusal(
                f"an item of {describe(buffer)} cannot be assigned",
                "assign to an array, or to a list of this function's; `list(x)` makes one.",
            )
        if isinstance(indices[-1], slice):
            raise unsupported("assigning to a slice", "assign item by item.")
        old, name = item_of(buffer, indices[-1], root), root.id

        def write(thing: Any) -> None:
            thing = bindings.owned(name, thing)
            for container, index in zip(containers[::-1], indices[::-1], strict=True):
                thing = with_item(name, container, index, thing)
            self.names[name] = thing

        return lambda: old, write

    def run_Assign(self, node: ast.Assign) -> None:
        self.target = getattr(node.targets[0], "id", "array")
        thing = self.evaluate(node.value)
        for target in node.targets:
            self.bind(target, thing)
            if isinstance(thing, list):
                thing = Registers(thing)

    def run_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self.target = getattr(node.target, "id", "array")
            thing = self.evaluate(node.value)
            if is_number(thing):
                types, self.types = self.types, {}  # A type variable converts nothing here.
                thing = annotated(thing, self.evaluate(node.annotation), "the value")
                self.types = types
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
        self.evaluate(node.value)
        last = current().block.last_op
        return last is before or not isinstance(last, program.TrapOp)

    def run_Assert(self, node: ast.Assert) -> bool:
        def fail() -> bool:
            lines = self.source.lines[node.lineno - 1 : node.end_lineno]
            text = " ".join(line.strip() for line in lines)
            tag = f"{PurePath(self.source.file).name}:{node.lineno}: {text}"
            emit(program.TrapOp(tag, as_value(language.global_id()).read()))
            return False

        return self.branch(negation(self.test(node.test)), fail, lambda: True)

    # Branches.

    def run_If(self, node: ast.If) -> bool:
        arms = partial(self.block, node.body), partial(self.block, node.orelse)
        return self.branch(self.test(node.test), *arms, self.source.liveness.after[node])

    @contextmanager
    def layer(self) -> Iterator[dict[str, Any]]:
        """Collect assignments apart from the bindings so far, and take them away at the end."""
        layer: dict[str, Any] = {}
        self.names.maps.insert(0, layer)
        yield layer
        del self.names.maps[0]

    def branch(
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
        with inside() as then_block, self.layer() as then_names:
            then_falls_through = then()
        if not then_falls_through:
            emit(program.IfOp(operand, then_block))
            return otherwise()
        with inside() as else_block, self.layer() as else_names:
            else_falls_through = otherwise()
        arms = [(then_block, then_names)]
        if else_falls_through:
            arms.append((else_block, else_names))
        assigned = {name: None for _, names in arms for name in names}
        if self.unrolled is not None and self.unrolled.skipping in assigned:
            live = None  # An unrolled loop's jump reaches this join, unknown to liveness.
        for name in assigned:
            if live is None or name in live:
                before = self.names.get(name, NOT_ON_EVERY_PATH)
                arrivals = [(block, names.get(name, before)) for block, names in arms]
                self.join(name, arrivals, from_arms=else_falls_through)
        emit(program.IfOp(operand, then_block, else_block))
        return True

    def join(self, name: str, arrivals: list[tuple[Block, Any]], *, from_arms: bool) -> None:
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

    def _skipping(self) -> bool | Value:
        return self.unrolled is not None and condition_of(self.names[self.unrolled.skipping])

    def unless_skipping(self, rest: Callable[[], bool]) -> bool:
        def proceed() -> bool:
            self.names.update(dict.fromkeys(self.unrolled or (), False))
            return rest()

        return self.branch(self._skipping(), lambda: True, proceed)
