"""What a name can stand for, and how paths that give it different values join.

A binding is a tree. Its branches are tuples, named or not, lists, bound methods and `Composite`
objects. Its leaves are values of the thread and things known at translation: numbers, types,
buffers, functions. Where paths join, each leaf that differs gets a *slot*: a variable of a type
that holds all that arrives.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from types import MethodType
from typing import Any

from xdsl.dialects.builtin import UnrealizedConversionCastOp

from vyre.dialects import program
from vyre.dialects.operators.intervals import fits
from vyre.dialects.scalars import I64, U32, U64
from vyre.frontends.builder.emitter import current, emit, unsupported
from vyre.frontends.builder.foreign_values import ForeignValue, RuntimeValue
from vyre.frontends.builder.records import is_record
from vyre.frontends.builder.values import (
    Composite,
    Typing,
    Value,
    as_value,
    describe,
    is_number,
    join_type,
    literal,
)


class Registers(list[Any]):
    """A list that a name owns. It is never changed: assigning an item makes another."""


@dataclass(frozen=True)
class Unset:
    """The binding of a name that cannot be read, with the reason and its remedy."""

    reason: str
    fix: str = "give it a value before the branch or the loop."


class MismatchError(Exception):
    """No variable can hold all the things that arrive at a join."""


def _is_branch(tree: object) -> bool:
    if type(tree) is MethodType:
        return is_record(type(tree.__self__)) or isinstance(tree.__self__, RuntimeValue)
    if isinstance(tree, tuple):
        return type(tree) is tuple or is_record(type(tree))
    return type(tree) in (list, Registers) or isinstance(tree, Composite)


def _children(branch: Any) -> Sequence[Any]:
    if type(branch) is MethodType:
        return (branch.__self__,)
    return branch.parts if isinstance(branch, Composite) else branch


def _class_of(branch: Any) -> Hashable:
    """What branches must share in order to join. Plain tuples and lists join with any tuple."""
    if type(branch) is MethodType:
        return branch.__func__
    if isinstance(branch, Composite):
        return branch.form
    return is_record(type(branch)) and id(type(branch))


def with_children(branch: Any, items: Iterable[Any], list_type: type | None = None) -> Any:
    """A branch of the same kind, with other children."""
    kind = type(branch)
    if isinstance(branch, Composite):
        return branch.with_parts(items)
    if kind is MethodType:
        return MethodType(branch.__func__, *items)
    if isinstance(branch, list):
        return (list_type or kind)(items)
    return kind._make(items) if is_record(kind) else tuple(items)


def map_children(function: Callable[[Any], Any], tree: Any) -> Any:
    return with_children(tree, map(function, _children(tree))) if _is_branch(tree) else tree


def is_varying(leaf: object) -> bool:
    return isinstance(leaf, RuntimeValue) and leaf.constant is None


def leaves(tree: Any) -> Iterator[Any]:
    if _is_branch(tree):
        for item in _children(tree):
            yield from leaves(item)
    else:
        yield tree


def map_leaves(function: Callable[..., Any], *trees: Any) -> Any:
    """Combine the corresponding leaves of trees that have one shape."""
    first = trees[0]
    if not any(map(_is_branch, trees)):
        return function(*trees)
    if not all(map(_is_branch, trees)) or len({len(_children(tree)) for tree in trees}) > 1:
        raise MismatchError("it has different lengths on different paths")
    classes = set(map(_class_of, trees))
    if len(classes - {False} if all(isinstance(x, tuple | list) for x in trees) else classes) > 1:
        raise MismatchError("it has different classes on different paths")
    rows = zip(*map(_children, trees), strict=True)
    return with_children(first, (map_leaves(function, *items) for items in rows))


def with_lists_as(kind: type, tree: Any) -> Any:
    if not _is_branch(tree):
        return tree
    return with_children(tree, (with_lists_as(kind, item) for item in _children(tree)), kind)


def signature(tree: Any) -> Hashable:
    """Equal for trees that translate alike. The caller keeps the tree alive."""
    if _is_branch(tree):
        return _class_of(tree), *map(signature, _children(tree))
    if isinstance(tree, Value):
        return tree.scalar, tree.typing, tree.nominal, tree.bounds, repr(tree.constant)
    if isinstance(tree, ForeignValue):
        return tree.signature
    return repr(tree) if is_number(tree) or isinstance(tree, str | range) else id(tree)


def owned(name: str, tree: Any, seen: set[int] | None = None) -> Any:
    """A tree ready to be bound to a name: each slot is read, and each list becomes `Registers`."""
    if not _is_branch(tree):
        return tree.named(name) if isinstance(tree, RuntimeValue) else tree
    seen = set() if seen is None else seen
    if isinstance(tree, list):
        if isinstance(tree, Registers) or id(tree) in seen:
            raise unsupported(
                "a second name for a list", "copy it with `list(x)`, or index the original."
            )
        seen.add(id(tree))
    return with_children(tree, (owned(name, item, seen) for item in _children(tree)), Registers)


def unset_as_zero(first: Any, second: Any) -> tuple[Any, Any]:
    """Two bindings, of which one that is unset becomes zeros in the form of the other."""

    def zeros(tree: Any) -> Any:
        return map_leaves(lambda leaf: False if is_number(leaf) else leaf, tree)

    if isinstance(first, Unset):
        return zeros(second), second
    return first, zeros(first) if isinstance(second, Unset) else second


def _agree(arrivals: Sequence[Any]) -> bool:
    return not is_varying(arrivals[0]) and len(set(map(signature, arrivals))) == 1


def are_identical(first: Any, second: Any) -> bool:
    pairs = zip_longest(leaves(first), leaves(second))
    return all(a is b or _agree([a, b]) for a, b in pairs)


def _join_type(arrivals: Sequence[Any]) -> RuntimeValue:
    if foreign := [thing for thing in arrivals if isinstance(thing, ForeignValue)]:
        if len(set(map(signature, arrivals))) > 1:
            raise MismatchError(f"it is {foreign[0].type} on only some paths")
        return foreign[0].held_in("")
    if others := [thing for thing in arrivals if not is_number(thing)]:
        raise MismatchError(f"it is {describe(others[0])} on only some paths")
    return join_type(arrivals)


def joined(name: str, arrivals: Sequence[Any]) -> Any:
    """The binding after a join, with a slot for each leaf but the constants that all agree on."""

    def slot(*things: Any) -> Any:
        return things[0] if _agree(things) else _join_type(things).held_in(current().fresh(name))

    return map_leaves(slot, *arrivals)


def joined_arms(name: str, first: Any, second: Any) -> Any:
    """As `joined`. A value that both arms of a branch have is from before it, and needs no slot."""
    return map_leaves(lambda a, b: a if a is b else joined(name, [a, b]), first, second)


def carried(arrivals: Sequence[Any]) -> Any:
    """The binding at a loop's head, its slots still nameless. Any number may change in a loop."""

    def slot(*things: Any) -> Any:
        if not is_number(things[0]) and _agree(things):
            return things[0]
        kind = _join_type(things)
        if isinstance(kind, ForeignValue):
            return kind
        if kind.is_typed:
            return Value("", kind.scalar)
        values, scalar = [as_value(thing) for thing in things], kind.scalar
        if scalar.is_integer:
            has_top_bit = kind.low >= 0 and any(value.scalar is U64 for value in values)
            scalar = U32 if fits(kind.bounds, U32) else U64 if has_top_bit else I64
        is_literal = all(value.typing is Typing.LITERAL for value in values)
        return Value("", scalar, Typing.LITERAL if is_literal else kind.typing, None, kind.nominal)

    return map_leaves(slot, *arrivals)


def _moves(slots: Any, tree: Any) -> Iterator[tuple[RuntimeValue, Any]]:
    pairs = zip(leaves(slots), leaves(tree), strict=True)
    return ((slot, leaf) for slot, leaf in pairs if is_varying(slot) and slot is not leaf)


def contents(slots: Any, tree: Any) -> Iterator[tuple[str, RuntimeValue]]:
    """Each slot's variable, with what `tree` puts in it."""
    for slot, leaf in _moves(slots, tree):
        yield str(slot.source), as_value(leaf).to(slot.scalar) if isinstance(slot, Value) else leaf


def declare(slots: Any, tree: Any) -> None:
    """Declare the slots that `tree` will be assigned to."""
    for slot, _ in _moves(slots, tree):
        if isinstance(slot, Value):
            unread = literal(0, slot.scalar).read()
        else:
            placeholder = emit(UnrealizedConversionCastOp.get([], [slot.type]))
            unread = slot.held_in(placeholder.results[0]).read()
        emit(program.LetOp(str(slot.source), unread))


def assign(slots: Any, tree: Any) -> None:
    """Assign to slots. Their order does not matter, since `owned` has read any slot in `tree`."""
    for variable, value in contents(slots, tree):
        emit(program.AssignOp(variable, value.read()))
