"""`print` and f-strings, as a template for the host and the thread's values that fill it."""

from __future__ import annotations

from collections.abc import Iterable

from vyre.dialects import program
from vyre.frontends.builder.emitter import emit, unsupported
from vyre.frontends.builder.values import Value, literal, static


class Text(tuple[str | tuple[Value, str], ...]):
    """An f-string that holds values of the thread, each with its format."""


def formatted(thing: object, spec: str = "") -> Text:
    """A thing as `format` would show it."""
    if isinstance(thing, Text):
        return thing
    if isinstance(thing := static(thing), Value):
        format(literal(0, thing.scalar).constant, spec)  # raises if the type has no such format
        return Text([(thing, spec)])
    if isinstance(thing, tuple | list):
        ends = "[]" if isinstance(thing, list) else ("(", ",)" if len(thing) == 1 else ")")
        items = [repr(item) if isinstance(item, str) else item for item in thing]
        return Text([ends[0], *_joined(items, ", "), ends[1]])
    return Text([format(thing, spec)])


def _joined(things: Iterable[object], separator: str) -> Text:
    return Text([part for thing in things for part in (separator, *formatted(thing))][1:])


def print_line(*things: object, sep: str = " ", **others: object) -> None:
    """`print`, from a thread."""
    if others:
        raise unsupported(f"`{min(others)}=` in `print`", "print whole lines.")
    parts = _joined(things, sep)
    template = "".join(
        part.replace("{", "{{").replace("}", "}}")
        if isinstance(part, str)
        else f"{{:{part[1]}}}".replace("{:}", "{}")
        for part in parts
    )
    emit(program.PrintOp(template, [part[0].read() for part in parts if isinstance(part, tuple)]))
