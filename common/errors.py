"""Diagnostics and the errors that carry them. Each gives a place, a cause, a code and a fix."""

from __future__ import annotations

import linecache
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, Literal, Self

_LONGEST_EXCERPT = 200


@dataclass(frozen=True)
class SourceLocation:
    """A position in a file. Lines and columns count from 1; a binary file has a byte `offset`."""

    file: str
    line: int = 0
    column: int = 0
    offset: int | None = None

    @classmethod
    def in_text(cls, file: str, text: str, position: int, first_line: int = 1) -> Self:
        """The line and column of an index into a file's text."""
        column = position - text.rfind("\n", 0, position)
        return cls(file, first_line + text.count("\n", 0, position), column)

    def __str__(self) -> str:
        if self.offset is not None:
            return f"{self.file}: byte {self.offset}"
        return ":".join([self.file, *(str(n) for n in (self.line, self.column) if n)])

    def excerpt(self) -> list[str]:
        """The source line with a caret under the column, if there is a column and a source."""
        # Reading a pipe or a device again could block for ever.
        if not self.column or not (self.file in linecache.cache or os.path.isfile(self.file)):  # noqa: PTH113
            return []
        text = linecache.getline(self.file, self.line).rstrip()
        if not 0 < len(text) <= _LONGEST_EXCERPT:
            return []
        indent = "".join(c if c == "\t" else " " for c in text[: self.column - 1])
        return [f"    {text}", f"    {indent}^"]


@dataclass(frozen=True)
class Note:
    """A second place that explains a diagnostic, such as one link in a chain of causes."""

    message: str
    place: SourceLocation | None = None


@dataclass(frozen=True)
class Diagnostic:
    """One finding. `code` is a validator code such as `V008` or a name such as `E-OVERLAP`."""

    code: str
    message: str
    fix: str
    place: SourceLocation | None = None
    notes: tuple[Note, ...] = ()
    severity: Literal["error", "warning"] = "error"

    def __str__(self) -> str:
        lines = _located(self.place, f"{self.severity}[{self.code}]: {self.message}")
        for note in self.notes:
            lines += _located(note.place, f"note: {note.message}")
        return "\n".join([*lines, f"Fix: {self.fix}"])


def _located(place: SourceLocation | None, text: str) -> list[str]:
    return [text] if place is None else [f"{place}: {text}", *place.excerpt()]


class VyreError(Exception):
    """The base of every error that vyre raises. `diagnostics` holds all that was found."""

    diagnostics: tuple[Diagnostic, ...]
    rank: int | None = None
    """The MPI rank at fault, in a launch on several."""

    def __init__(
        self,
        message: str,
        *,
        code: str,
        fix: str,
        place: SourceLocation | None = None,
        notes: Sequence[Note] = (),
    ) -> None:
        super().__init__(message)
        self.diagnostics = (Diagnostic(code, message, fix, place, tuple(notes)),)

    @classmethod
    def of(cls, diagnostics: Sequence[Diagnostic]) -> Self:
        """One error that reports several findings."""
        error = cls.__new__(cls, diagnostics[0].message)
        error.diagnostics = tuple(diagnostics)
        return error

    @property
    def code(self) -> str:
        """The code of the first finding."""
        return self.diagnostics[0].code

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.diagnostics,), vars(self)


class InputError(VyreError):
    """A file, a blob, a graph or an option is malformed or past a limit."""


class CompileError(VyreError):
    """A program is invalid, or cannot be expressed on the target."""


class LaunchError(VyreError):
    """An argument or the grid does not suit the kernel."""


class DeviceError(VyreError):
    """A device is missing, or lacks a feature or the capacity that the launch needs."""


class TrapError(VyreError):
    """A thread ran a trap."""

    def __init__(self, tag: str, address: int, place: SourceLocation | None = None) -> None:
        super().__init__(
            f"the kernel trapped with {tag!r} at address {address}",
            code="E-TRAP",
            fix="pass inputs that meet the condition which the trap guards.",
            place=place,
        )
        self.tag = tag
        self.address = address


class RaceError(VyreError):
    """The sanitizer saw two accesses, one of them a write, that nothing orders."""

    buffer: str
    index: int | tuple[int, ...]
    """A flat index, or one for each axis of a multidimensional array."""
    lanes: tuple[int, int]


class RankError(VyreError):
    """Ranks differ in their programs, sizes or paths, or one met an error that is not vyre's."""


class VyreWarning(UserWarning):
    """A finding that does not stop the work. Its one argument is the `Diagnostic`."""


_collected: ContextVar[list[VyreWarning]] = ContextVar("collected")


def warn(
    message: str,
    *,
    code: str,
    fix: str,
    place: SourceLocation | None = None,
    notes: Sequence[Note] = (),
) -> None:
    """Report a finding through Python's `warnings`, so that the usual filters apply."""
    warn_caller(VyreWarning(Diagnostic(code, message, fix, place, tuple(notes), "warning")))


def warn_caller(warning: VyreWarning) -> None:
    """Warn from the nearest frame that is the user's, so that none of ours is shown."""
    if (collected := _collected.get(None)) is not None:
        collected.append(warning)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("vyre.", "xdsl.")):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def collect_warnings(work: Callable[[], object]) -> list[VyreWarning]:
    """Do the work, and return its warnings instead of reporting them.

    Other threads are not affected, as they are by `warnings.catch_warnings`. The work runs in a
    context of its own, so there is nothing to restore after an interrupt.
    """
    collected: list[VyreWarning] = []
    context = copy_context()
    context.run(_collected.set, collected)
    context.run(work)
    return collected
