"""Which names may still be read after each statement, so that only those get a variable at a join.

One backward sweep suffices for structured code: a loop's head needs what follows the loop and
what its body reads before writing. Sets of names are bit masks.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple


class Effects(NamedTuple):
    """The names that some code reads, binds, and assigns an item of."""

    reads: int = 0
    binds: int = 0
    updates: int = 0


class Liveness:
    """The facts about one function's names."""

    def __init__(self, definition: ast.FunctionDef) -> None:
        self._bits: dict[str, int] = {}
        self._names: list[str] = []
        self._effects: dict[ast.AST, Effects] = {}
        self._exposed: dict[ast.AST, int] = {}
        self.after: dict[ast.AST, int] = {}
        self.at_head: dict[ast.AST, int] = {}
        self.locals = 0
        for statement in definition.body:
            self.locals |= self.effects(statement).binds
        self._block(definition.body, 0, (0, 0), record=True)

    def bit(self, name: str) -> int:
        if name not in self._bits:
            self._bits[name] = len(self._names)
            self._names.append(name)
        return 1 << self._bits[name]

    def names(self, mask: int) -> list[str]:
        found = []
        while mask:
            found.append(self._names[last := mask.bit_length() - 1])
            mask ^= 1 << last
        return found[::-1]

    def effects(self, node: ast.AST) -> Effects:
        """Of a statement with all that it holds, or of an expression."""
        if (known := self._effects.get(node)) is not None:
            return known
        reads = binds = updates = 0
        pending = [node]
        while pending:
            part = pending.pop()
            if isinstance(part, ast.Name):
                if isinstance(part.ctx, ast.Load):
                    reads |= self.bit(part.id)
                else:
                    binds |= self.bit(part.id)
            elif isinstance(part, ast.stmt) and part is not node:
                inner = self.effects(part)
                reads, binds, updates = reads | inner[0], binds | inner[1], updates | inner[2]
            elif isinstance(part, ast.comprehension):
                pending += [part.iter, *part.ifs]
            elif not isinstance(part, ast.Constant):
                if isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
                    updates |= self._root(part)
                pending += ast.iter_child_nodes(part)
        if isinstance(node, ast.AugAssign):
            reads |= binds
        elif isinstance(node, ast.AnnAssign) and node.value is None:
            binds = 0
        effects = self._effects[node] = Effects(reads, binds, updates)
        return effects

    def _root(self, target: ast.expr) -> int:
        while isinstance(target, ast.Subscript):
            target = target.value
        return self.bit(target.id) if isinstance(target, ast.Name) else 0

    def _block(
        self, body: Sequence[ast.stmt], live: int, jumps: tuple[int, int], *, record: bool
    ) -> int:
        """What is live before a block, given what is live after it, a `break` and a `continue`."""
        for node in reversed(body):
            if record and isinstance(node, ast.If | ast.For | ast.While):
                self.after[node] = live
            match node:
                case ast.If():
                    then = self._block(node.body, live, jumps, record=record)
                    otherwise = self._block(node.orelse, live, jumps, record=record)
                    live = then | otherwise | self.effects(node.test).reads
                case ast.For() | ast.While():
                    head = live | self._needed_by(node)
                    if record:
                        self.at_head[node] = head
                        self._block(node.body, head, (live, head), record=True)
                    live = head | (
                        self.effects(node.iter).reads if isinstance(node, ast.For) else 0
                    )
                case ast.Break() | ast.Continue():
                    live = jumps[isinstance(node, ast.Continue)]
                case ast.Return():
                    live = self.effects(node).reads
                case _:
                    reads, binds, _ = self.effects(node)
                    live = live & ~binds | reads
        return live

    def _needed_by(self, loop: ast.For | ast.While) -> int:
        """What a trip may read before it writes it."""
        if loop not in self._exposed:
            needed = self._block(loop.body, 0, (0, 0), record=False)
            if isinstance(loop, ast.For):
                target = self.effects(loop.target)
                self._exposed[loop] = needed & ~target.binds | target.reads
            else:
                self._exposed[loop] = needed | self.effects(loop.test).reads
        return self._exposed[loop]
