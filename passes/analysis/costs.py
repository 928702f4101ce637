"""What running code costs a GPU, in counts that need no GPU, and the tables that show them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import PurePath
from typing import NamedTuple

from vyre.common.errors import SourceLocation
from vyre.dialects.scalars import SUBGROUP_SIZE

_TITLES = ("instructions", "efficiency", "sectors", "bank conflicts")
_LONGEST_SOURCE = 60


class Line(NamedTuple):
    """A line of source. It is 0 for a blob, and the file is empty for ops with no location."""

    file: str
    line: int

    def __str__(self) -> str:
        return str(SourceLocation(PurePath(self.file).name or "unknown", self.line))

    def source(self) -> str:
        """The start of its text, if the file can be read."""
        text = "".join(SourceLocation(self.file, self.line, 1).excerpt()[:1]).strip()
        return text if len(text) <= _LONGEST_SOURCE else f"{text[: _LONGEST_SOURCE - 3]}..."


@dataclass(frozen=True)
class Costs:
    """The counts of a line, a kernel or a whole profile."""

    instructions: int = 0
    """Ops issued, counted once a subgroup."""
    active_threads: int = 0
    """Ops issued, counted once for each thread that ran them."""
    sectors: int = 0
    """32-byte sectors of storage touched, counted once an access and subgroup."""
    bank_conflicts: int = 0
    """The extra passes over workgroup memory that threads caused by sharing a bank."""

    @property
    def efficiency(self) -> float:
        """The mean share of a subgroup's threads that were active. It is 1 if nothing ran."""
        return self.active_threads / (SUBGROUP_SIZE * self.instructions) if self.instructions else 1

    def __add__(self, other: Costs) -> Costs:
        return Costs(*map(operator.add, astuple(self), astuple(other)))


def cost_table(lines: Mapping[Line, Costs], sums: Sequence[tuple[str, Costs]]) -> str:
    """A row for each line, with its source, and then one for each named sum."""
    rows = [[str(line), *_cells(costs), line.source()] for line, costs in sorted(lines.items())]
    rows += [[name, *_cells(costs), ""] for name, costs in sums]
    return _aligned([["line", *_TITLES, "source"], *rows])


def comparison_table(pairs: Sequence[tuple[str, Costs, Costs]]) -> str:
    """A row for each named pair of costs, before and after."""
    rows = [[name, *_changes(before, after), ""] for name, before, after in pairs]
    return _aligned([["line", *_TITLES, ""], *rows])


def _cells(costs: Costs) -> list[str]:
    efficiency = f"{costs.efficiency:.1%}" if costs.instructions else "-"
    return [
        f"{costs.instructions:,}",
        efficiency,
        f"{costs.sectors:,}",
        f"{costs.bank_conflicts:,}",
    ]


def _changes(before: Costs, after: Costs) -> list[str]:
    cells = []
    for title, old, new in zip(_TITLES, _cells(before), _cells(after), strict=True):
        a, b = (getattr(costs, title.replace(" ", "_")) for costs in (before, after))
        growth = f" ({b / a - 1:+.1%})" if a and title != "efficiency" else ""
        cells.append(old if old == new else f"{old} -> {new}{growth}")
    return cells


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    """The first and last columns are users' text, and those between are figures."""
    rows = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    first, *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, figures, widths), note]).rstrip()
        for name, *figures, note in rows
    )
