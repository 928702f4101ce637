"""Variables, each with the SSA value that it holds at the point that lowering has reached.

Nothing is copied for a branch. An arm logs the first change to each outer variable, and puts the
old values back when it ends, so a branch costs what its arms assign.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

from vyre.dialects.base import suggest_name
from vyre.dialects.scalars import DataType
from vyre.passes.lower.types import Typed


class Kind(Enum):
    LOCAL = auto()
    COUNTER = auto()
    RESULT = auto()
    """What a function gives back. It has no value on a path that has not left."""
    TAG = auto()
    """An async tag. It has a value while its copy is pending."""


@dataclass(eq=False, slots=True)
class Variable:
    name: str
    kind: Kind
    level: int
    """How many arms were open when it was declared."""
    value: Typed | None = None
    type: DataType | None = None
    """The type of its first value; `None` if a fault left that unknown."""


def name_words(value: Typed, name: str) -> None:
    """Let the IR show a variable's name, where xDSL can spell it."""
    for word in value.words:
        if word.name_hint is None:
            suggest_name(word, name)


class Variables:
    """The values of all variables, of every function that is being inlined."""

    def __init__(self) -> None:
        self._logs: list[dict[Variable, Typed | None]] = []
        self.pending: dict[Variable, Typed] = {}
        """The async tags that have a value."""

    def create(self, name: str, kind: Kind, value: Typed | None = None) -> Variable:
        return Variable(name, kind, len(self._logs), value, value and value.type)

    def assign(self, variable: Variable, value: Typed | None) -> None:
        if variable.level < len(self._logs):
            self._logs[-1].setdefault(variable, variable.value)
        self._set(variable, value)

    def export(self, variable: Variable) -> None:
        """Let a variable of the innermost arm outlive it. On the other path it has no value."""
        variable.level -= 1
        self._logs[-1][variable] = None

    @contextmanager
    def arm(self) -> Iterator[dict[Variable, Typed | None]]:
        """Undo the assignments made inside. The dict then holds the values that they left."""
        changes: dict[Variable, Typed | None] = {}
        self._logs.append({})
        yield changes
        for variable, old in self._logs.pop().items():
            changes[variable] = variable.value
            self._set(variable, old)

    def _set(self, variable: Variable, value: Typed | None) -> None:
        variable.value = value
        if variable.kind is Kind.TAG:
            if value is None:
                self.pending.pop(variable, None)
            else:
                self.pending[variable] = value
