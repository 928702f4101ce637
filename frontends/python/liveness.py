"""Which names may still be read after a statement, so that only those get a variable at a join.

One backward sweep suffices for structured code: a loop's head needs what follows the loop and
what its body reads before writing.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence, Set
from typing import NamedTuple


class Effects(NamedTuple):
    """The names that some code reads, binds, and assigns an item of."""

    reads: set[str]
    binds: set[str]
    updates: set[str]


class _Jumps(NamedTuple):
    """What is live after a `break` and after a `continue`."""

    broken: Set[str] = frozenset()
    continued: Set[str] = frozenset()


class Liveness:
    """The facts about one function's names."""

    def __init__(self, definition: ast.FunctionDef) -> None:
        self._effects: dict[ast.AST, Effects] = {}
        self._needs: dict[ast.AST, set[str]] = {}
        self.after: dict[ast.AST, set[str]] = {}
        """The names that a branch or a loop changes, and that are live after it."""
        self.at_head: dict[ast.AST, set[str]] = {}
        """The names that a loop changes, and that are live between its iterations."""
        self.locals = {name for node in definition.body for name in self.effects(node).binds}
        lambdas = (node for node in ast.walk(definition) if isinstance(node, ast.Lambda))
        self._captured = {name for node in lambdas for name in self.free_in(node)}
        """A `lambda` may read these wherever it is called."""
        self._sweep(definition.body, set(), _Jumps(), record=True)

    def free_in(self, node: ast.Lambda) -> set[str]:
        parameters = {part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)}
        return self.effects(node.body).reads - parameters

    def effects(self, node: ast.AST) -> Effects:
        """Of a statement with all that it holds, or of an expression."""
        if (known := self._effects.get(node)) is not None:
            return known
        effects = reads, binds, updates = self._effects[node] = Effects(set(), set(), set())
        pending = [node]
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Name):
                (reads if isinstance(part.ctx, ast.Load) else binds).add(part.id)
            elif isinstance(part, ast.stmt) and part is not node:
                for own, inner in zip(effects, self.effects(part), strict=True):
                    own.update(inner)
            elif isinstance(part, ast.comprehension):
                pending += [part.iter, *part.ifs]
            elif not isinstance(part, ast.Constant | ast.expr_context):
                if isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
                    updates.update(_root_of(part))
                elif isinstance(part, ast.NamedExpr):  # It may be skipped, and leave the old value.
                    reads.add(part.target.id)
                pending += ast.iter_child_nodes(part)
        if isinstance(node, ast.AugAssign):
            reads.update(binds)
        elif isinstance(node, ast.AnnAssign) and node.value is None:
            binds.clear()
        return effects

    def _sweep(
        self, body: Sequence[ast.stmt], live: set[str], jumps: _Jumps, *, record: bool
    ) -> set[str]:
        """What is live before a block, from what is live after it. That set is used up."""
        for node in reversed(body):
            reads, binds, updates = self.effects(node)
            live |= self._captured
            if record and isinstance(node, ast.If | ast.For | ast.While):
                self.after[node] = live & (binds | updates)
            match node:
                case ast.If():
                    then = self._sweep(node.body, set(live), jumps, record=record)
                    live = self._sweep(node.orelse, live, jumps, record=record)
                    live |= then | self.effects(node.test).reads
                case ast.For() | ast.While():
                    done = self._sweep(node.orelse, set(live), jumps, record=record)
                    head = live | done | self._needed_by(node)
                    if record:
                        self.after[node] |= done & (binds | updates)
                        self.at_head[node] = head & (binds | updates)
                        self._sweep(node.body, set(head), _Jumps(live, head), record=True)
                    live = head
                    if isinstance(node, ast.For):
                        live |= self.effects(node.iter).reads
                case ast.Break() | ast.Continue():
                    live = set(jumps.broken if isinstance(node, ast.Break) else jumps.continued)
                case ast.Return():
                    live = set(reads)
                case _:
                    live -= binds
                    live |= reads
        return live

    def _needed_by(self, loop: ast.For | ast.While) -> set[str]:
        """What an iteration may read before it writes it."""
        if loop not in self._needs:
            head = self.effects(loop.target if isinstance(loop, ast.For) else loop.test)
            body = self._sweep(loop.body, set(), _Jumps(), record=False)
            self._needs[loop] = body - head.binds | head.reads
        return self._needs[loop]


def _root_of(target: ast.expr) -> list[str]:
    while isinstance(target, ast.Subscript):
        target = target.value
    return [target.id] if isinstance(target, ast.Name) else []
