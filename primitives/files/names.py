"""Choosing a table's columns of ids and of weights. An ambiguous table is refused."""

from __future__ import annotations

import re
from itertools import product

from vyre.primitives.files.layout import Options
from vyre.primitives.files.text import AMBIGUOUS, Row, is_number, quoted, refusal

INDEX = r"|unnamed\d+|indexlevel\d+"  # the plain names that pandas and R give to row numbers
NEO4J = re.compile(r".*:(START|END)_ID(?:\((.*)\))?")

_PAIRS = [
    *product(("source", "src", "origin"), ("target", "tgt", "dst", "dest", "destination", "sink")),
    *(("from", "to"), ("start", "end"), ("u", "v"), ("parent", "child"), ("caller", "callee")),
    *(("sender", "receiver"), ("follower", "followee"), ("nodea", "nodeb")),
    *((f"{n}1", f"{n}2") for n in ("node", "vertex", "id", "user", "person", "protein", "gene")),
]
_WEIGHTS = "weight", "weights"
_FORMS = ("{}", "{}id", "{}name", "{}node", "{}nodeid", "{}vertex", "{}user", "{}userid", "node{}")
_KINDS = re.compile(
    r"(?P<date>(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?:\d\d)([ T:].*)?)"
    r"|(?P<time>1\d{9}(\d{3})?|20\d\d[01]\d[0-3]\d)|(?P<whole>[-+]?\d+(\.0*|(\.\d*)?[eE]\+\d+)?)"
)


def plain_name(cell: str) -> str:
    """`From Node_ID` as `fromnodeid`, and Neo4j's `:START_ID(User)` as `startid`."""
    return re.sub(r"[\W_]", "", (f"{m[1]}id" if (m := NEO4J.fullmatch(cell)) else cell).casefold())


def usual_pairs(names: list[str]) -> list[tuple[int, ...]]:
    """The pairs of columns that are named as an edge's ends. `node1` outranks `node1_id`."""
    where: dict[str, list[int]] = {}
    for column, name in enumerate(map(plain_name, names)):
        if name != "start" or column <= 1 + (not names[0]):  # after other columns, it is a time
            where.setdefault(name, []).append(column)
    pairs: list[tuple[int, ...]] = []
    for pair in (pair for pair in _PAIRS if any(pair[0] in name for name in where)):
        found = [[*product(*(where.get(f.format(end), [])[:2] for end in pair))] for f in _FORMS]
        pairs += found[0] or [ends for form in found for ends in form]
    return pairs


def choose_columns(file: str, header: Row, rows: list[Row], options: Options) -> tuple[int, ...]:
    """The columns of an edge's two ends. A list without names has a `header` with no cells."""
    if options.columns is None:
        return _by_name(file, header, rows) if header.cells else _by_position(file, rows)
    ends = tuple(_column(file, header, str(column)) for column in options.columns)
    if len(ends) != 2 or ends[0] == ends[1]:
        raise refusal(file, 0, "--columns needs two different columns", "pass them as FROM,TO.")
    return ends


def choose_weight(
    file: str, header: Row, rows: list[Row], ends: tuple[int, ...], wanted: str | int | bool
) -> int | None:
    """The column that the user names, or that is named `weight`, or the numbers of `u v weight`."""
    if not isinstance(wanted, bool):
        return _column(file, header, str(wanted), "weights= a name, or a position from 1")
    if header.cells:
        named = [c for c, name in enumerate(header.cells) if plain_name(name) in _WEIGHTS]
        return named[0] if len(named) == 1 and named[0] not in ends else None
    column = max(ends) + 1
    has_numbers = 2 * sum(is_number(row.cell(column)) for row in rows) > len(rows)
    return column if has_numbers and ends[0] == 0 and _kinds(rows, column) != {"time"} else None


def _column(
    file: str, header: Row, column: str, option: str = "--columns two names, or positions from 1"
) -> int:
    if re.fullmatch("[1-9][0-9]{0,3}", column):
        return int(column) - 1
    for spell in (str, plain_name):
        if (spelled := list(map(spell, header.cells))).count(spell(column)) == 1:
            return spelled.index(spell(column))
    cause = f"no single column is named {quoted(column)}; the names are {quoted(*header.cells)}"
    raise refusal(file, header.line, cause, f"give {option}.")


def _by_name(file: str, header: Row, rows: list[Row]) -> tuple[int, ...]:
    """The one pair of usual names, or the only two columns beside a weight and an index."""
    plain = {c: plain_name(header.cell(c)) for c in range(max(len(header.cells), 2))}
    spare = [c for c, name in plain.items() if name in _WEIGHTS]
    for c in (c for c, name in plain.items() if re.fullmatch(INDEX, name)):
        if all(re.fullmatch(r"\d*" if plain[c] or not c else "", row.cell(c)) for row in rows):
            spare.append(c)
    plain = {c: name for c, name in plain.items() if c not in spare[: len(plain) - 2]}
    if len(pairs := usual_pairs(header.cells)) == 1 and _kinds(rows, pairs[0][0]) != {"date"}:
        return pairs[0]
    if len(plain) == 2:
        turned = re.match("(to|target|tgt|dst|dest).*,(from|source|src)", ",".join(plain.values()))
        return tuple(sorted(plain, reverse=bool(turned)))
    raise _ambiguous(file, Row(header.line, [header.cells[c] for c in plain]))


def _by_position(file: str, rows: list[Row]) -> tuple[int, ...]:
    """`u v`, `u -> v` or `u v weight`, unless a date or a label leads, or it is a 3 × 3 matrix."""
    if not rows or len((row := max(rows, key=lambda row: len(row.cells) > 3)).cells) < 3:
        return 0, 1
    if all(row.cell(1) in ("->", "--", "→") for row in rows):
        return 0, 2
    alike, is_weighted = _kinds(rows, 0) & _kinds(rows, 1), _kinds(rows, 2) != {"word"}
    is_matrix = len(rows) == 3 and all(row.cell(i) in ("0", "0.0") for i, row in enumerate(rows))
    if len(row.cells) > 3 or is_matrix or not (alike if is_weighted else alike - {"word"}):
        raise _ambiguous(file, row)
    return 0, 1


def _kinds(rows: list[Row], column: int) -> set[str | None]:
    matches = ((_KINDS.fullmatch(row.cell(column)), row.cell(column)) for row in rows)
    return {m.lastgroup if m else "fraction" if is_number(cell) else "word" for m, cell in matches}


def _ambiguous(file: str, row: Row) -> Exception:
    cause = f"cannot tell which two columns hold the ids: {quoted(*row.cells)}"
    fix = "if each row is one edge, pass --columns FROM,TO. Rewrite a matrix as rows of edges."
    return refusal(file, row.line, cause, fix, AMBIGUOUS)
