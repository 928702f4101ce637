"""`print` and f-strings, as a template for the host and the thread's values that fill it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from vyre.dialects import program
from vyre.frontends.builder.emitter import emit, unsupported
from vyre.frontends.builder.values import Composite, Value, literal, static


@dataclass(frozen=True, eq=False)
class Text(Composite):
    """An f-string: a template for `str.format`, and the thread's values for its fields."""

    PARTS = ("values",)
    template: str
    values: tuple[Value, ...] = ()


def formatted(thing: object, spec: str = "") -> Text:
    """A thing as `format` would show it."""
    if isinstance(thing := static(thing), Value):
        format(literal(0, thing.scalar).constant, spec)  # raises if the type has no such format
        return Text(f"{{:{spec}}}" if spec else "{}", (thing,))
    if isinstance(thing, Text) and not spec:
        return thing
    if isinstance(thing, tuple | list) and not spec:
        ends = "[]" if isinstance(thing, list) else ("(", ",)" if len(thing) == 1 else ")")
        items = [repr(item) if isinstance(item, str) else item for item in thing]
        return concatenated([ends[0], concatenated(items, ", "), ends[1]])
    return Text(format(thing, spec).replace("{", "{{").replace("}", "}}"))


def concatenated(things: Iterable[object], separator: str = "") -> Text:
    texts = [formatted(part) for thing in things for part in (separator, thing)][1:]
    values = tuple(value for text in texts for value in text.values)
    return Text("".join(text.template for text in texts), values)


def print_line(*things: object, sep: str | None = None, **others: object) -> None:
    """`print`, from a thread."""
    if others:
        raise unsupported(f"`{min(others)}=` in `print`", "print whole lines.")
    line = concatenated(things, " " if sep is None else sep)
    emit(program.PrintOp(line.template, [value.read() for value in line.values]))
