"""Encoding a block of SSA ops as statements with expression trees.

Expressions wait in a list, in the order in which they are evaluated. An op takes its operands
off the list and so becomes their parent. Where that would change the meaning, everything that
waits is first bound by `let` to fresh variables: when a value has two users or none, outlives a
statement, would be moved across an atomic or a call, or would nest past the format's limit.

    %x = load "a"[%i]               let "%0" = load "a"[i]
    store "a"[%i], %one      =>     store "a"[i], 1
    store "b"[%i], %x               store "b"[i], var "%0"

A leaf that never changes, such as a literal or an id, is written again at each use. What the
reader made is already a list of trees, and is written back as it was.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import Any, NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from vyre.common.errors import CompileError
from vyre.dialects import program
from vyre.dialects.attributes import TextAttr
from vyre.dialects.base import place_of
from vyre.dialects.program.opaque import LITERAL_KINDS, objection_to
from vyre.frontends.wire.codecs import FLAG, MAX_NESTING, U8, UnfitError
from vyre.frontends.wire.forms import height
from vyre.frontends.wire.layouts import (
    ARGUMENT_COUNT,
    EXPRESSIONS,
    OPAQUE_TAG,
    STATEMENT_COUNT,
    STATEMENTS,
    Child,
    Layout,
    Property,
)

_LAYOUTS: dict[type[Operation], list[Layout]] = defaultdict(list)
for _layout in (*STATEMENTS, *EXPRESSIONS):
    _LAYOUTS[_layout.op].append(_layout)

_LITERAL_KIND = {name: kind for kind, name in LITERAL_KINDS.items()}
_UNCHANGING = {
    *(program.LiteralOp, program.IdOp, program.LengthOp, program.BufferRefOp),
    *(program.SubgroupIdOp, program.SubgroupSizeOp),
}
_EFFECTFUL = {program.AtomicOp, program.CallOp, program.OpaqueExpressionOp}


class Tree(NamedTuple):
    """A statement or an expression, encoded, with the levels of nesting that it takes."""

    data: bytes
    height: int
    op: Operation
    body: Sequence[Tree]
    """The statements of its last block."""


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Report what the format cannot hold as an error of this op."""
    try:
        yield
    except UnfitError as error:
        raise _refusal(op, error) from None


def _refusal(op: Operation, error: UnfitError) -> CompileError:
    message = f"a blob cannot hold this `{op.name}`: {error}"
    return CompileError(message, code="E-ENCODE", fix=error.fix, place=place_of(op))


def layout_of(op: Operation) -> Layout:
    """The layout that holds all of the op."""
    if (layouts := _LAYOUTS.get(type(op))) is None:
        raise UnfitError("the format has no such construct")
    if type(op) is program.CallOp and len(op.results) != 1:
        raise UnfitError(f"a call has one result, not {len(op.results)}")
    for layout in layouts:
        has_arity = layout.arity is None or layout.arity == len(op.operands)
        if has_arity and layout.implied.items() <= op.properties.items():
            return layout
    shown = (f"{name} `{_data(op, name)}`" for name in layouts[-1].implied)
    raise UnfitError(f"the format has no {' or '.join(shown)}")


def _data(op: Operation, name: str) -> Any:
    return getattr(op.properties.get(name), "data", None)


class _Waiting:
    """The expressions of one block that no op has taken yet."""

    def __init__(self) -> None:
        self.trees: dict[SSAValue, Tree] = {}
        self.has_effects = False

    def can_give(self, operands: Sequence[SSAValue]) -> bool:
        """Whether these can be evaluated last and in this order, without a change of meaning."""
        if not self.has_effects:
            return True
        taken = [value for value in reversed(operands) if value in self.trees]
        return taken == list(islice(reversed(self.trees), len(taken)))


class TreeEncoder:
    """Encodes the statements of one kernel."""

    def __init__(self, kernel: program.KernelOp) -> None:
        self._leaves: dict[SSAValue, Tree] = {}
        self._fresh = self._fresh_names(kernel)

    @staticmethod
    def _fresh_names(kernel: program.KernelOp) -> Iterator[str]:
        used = {op.properties.get("variable") for op in kernel.walk()}
        yield from (name for n in count() if TextAttr(name := f"%{n}") not in used)

    def statements(self, block: Block, level: int) -> list[Tree]:
        """The block's statements, which stand at this level of nesting; the top level is 1."""
        statements: list[Tree] = []
        waiting, room = _Waiting(), MAX_NESTING - level
        for op in block.ops:
            if type(op) is program.BufferOp:
                continue
            try:
                if type(op) in _UNCHANGING:
                    self._leaves[op.results[0]] = self._leaf(op)
                    continue
                operands = self._take_operands(op, waiting, room, statements)
                if op.results:
                    self._wait(self._encode(op, operands, level), waiting, statements)
                else:
                    self._bind(waiting, statements)
                    statements.append(self._encode(op, operands, level))
            except UnfitError as error:
                raise _refusal(op, error) from None
        return statements

    def _take_operands(
        self, op: Operation, waiting: _Waiting, room: int, statements: list[Tree]
    ) -> list[Tree]:
        trees, values = waiting.trees, op.operands
        tallest = max((trees[value].height for value in values if value in trees), default=0)
        if tallest + len(op.results) > room or not waiting.can_give(values):
            self._bind(waiting, statements)
        return [trees.pop(value) if value in trees else self._leaves[value] for value in values]

    def _wait(self, tree: Tree, waiting: _Waiting, statements: list[Tree]) -> None:
        value = tree.op.results[0]
        waiting.trees[value] = tree
        waiting.has_effects |= type(tree.op) in _EFFECTFUL
        if not value.has_one_use():
            self._bind(waiting, statements)

    def _bind(self, waiting: _Waiting, statements: list[Tree]) -> None:
        """Bind each waiting expression to a fresh variable."""
        for value, tree in waiting.trees.items():
            variable = program.VarOp(next(self._fresh)).at(tree.op.location)
            let = program.LetOp(variable.variable.data, variable.result).at(tree.op.location)
            statements.append(self.assemble(let, [tree], []))
            self._leaves[value] = self._leaf(variable)
        waiting.trees.clear()
        waiting.has_effects = False

    def _leaf(self, op: Operation) -> Tree:
        if type(op) is program.LiteralOp and (kind := _LITERAL_KIND.get(op.scalar.name)):
            op = program.OpaqueExpressionOp(kind, op.bits.data.to_bytes(8, "little"))
        return self.assemble(op, [], [])

    def _encode(self, op: Operation, operands: list[Tree], level: int) -> Tree:
        is_opaque = layout_of(op).tag == OPAQUE_TAG
        if is_opaque and (cause := objection_to(_data(op, "kind"), _data(op, "payload"))):
            raise UnfitError(cause, "register the kind, and give it a payload that it accepts.")
        if level <= MAX_NESTING:
            bodies = [self.statements(region.block, level + 1) for region in op.regions]
            tree = self.assemble(op, operands, bodies)
            if level + len(op.results) + tree.height - 1 <= MAX_NESTING:
                return tree
        raise UnfitError(f"it is nested deeper than {MAX_NESTING} levels")

    def assemble(self, op: Operation, operands: list[Tree], bodies: list[list[Tree]]) -> Tree:
        """One op, from the trees of its operands and of its blocks."""
        layout, body = layout_of(op), []
        parts = [U8.write(layout.tag)]
        remaining, blocks = iter(operands), iter(bodies)
        for field in layout.fields:
            if isinstance(field, Property):
                parts.append(field.codec.write(_data(op, field.name)))
            elif field is Child.STATEMENTS:
                body = next(blocks)
                parts += [STATEMENT_COUNT.write(len(body)), *(tree.data for tree in body)]
            else:
                prefix, taken = _operands_of(field, len(operands))
                parts += [prefix, *(tree.data for tree in islice(remaining, taken))]
        heights = [tree.height for trees in (operands, *bodies) for tree in trees]
        heights.append(height(op.target.data) if type(op) is program.CastOp else 0)
        return Tree(b"".join(parts), 1 + max(heights), op, body)


def _operands_of(field: Child, total: int) -> tuple[bytes, int]:
    """What precedes a field's operands, and how many of the op's they are."""
    if field is Child.EXPRESSIONS:
        return ARGUMENT_COUNT.write(total), total
    if field is Child.OPTIONAL_EXPRESSION:
        return FLAG.write(total == 3), total - 2
    return b"", 1
