"""What the start of a file says about the rest, and the headers of Matrix Market and DIMACS."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath

from vyre.primitives.files.text import BLANKS, Block, Row, is_comment, quoted, read_rows, refusal

MOST_NODES = 2**31 - 1
MOST_EDGES = 2**32 - 1

_BANNER = re.compile(rb"^[ \t]*%+[ \t]*matrixmarket\b(.*)", re.IGNORECASE | re.MULTILINE)
_PROBLEM = re.compile(rb"^[ \t]*p[ \t]+[a-z]+[ \t]+-?\d+[ \t]+-?\d", re.IGNORECASE | re.MULTILINE)
_BANNER_BYTES = 4096
_EXTENSIONS = {".mtx": "mtx", ".mm": "mtx", ".gr": "dimacs", ".dimacs": "dimacs", ".col": "dimacs"}
_ENTRY_WIDTHS = {"pattern": 2, "integer": 3, "real": 3, "double": 3, "complex": 4}
_MIRRORED = {"general": False, "symmetric": True, "skew-symmetric": True, "hermitian": True}
_UNTAGGED_PROBLEMS = ("tw", "td", "ds", "cep")
_UNDIRECTED_PROBLEMS = ("edge", "edges", "col", *_UNTAGGED_PROBLEMS)


@dataclass(frozen=True)
class Options:
    """What the user said about the file. `read_graph` describes each."""

    format: str | None = None
    columns: Sequence[str | int] | None = None
    header: bool | None = None
    text_ids: bool = False


@dataclass(frozen=True)
class Declared:
    """The sizes that a header gives on `line`. The ids are then 1 to `nodes`."""

    line: int
    nodes: int
    edges: int


@dataclass(frozen=True)
class Layout:
    """All that is needed to parse any block of a file on its own."""

    file: str
    format: str
    first_line: int
    """No edge stands before this line."""
    separator: str = BLANKS
    width: int = 2
    """The cells in a regular row."""
    columns: tuple[int, int] = (0, 1)
    numeric: bool = True
    """Whether an id that is not a whole number is a fault."""
    symmetric: bool = False
    declared: Declared | None = None
    tag: str = ""
    """The letter that opens each edge of a DIMACS file."""
    header: tuple[str, ...] = ()
    options: Options = Options()

    def check_edge_count(self, edges: int) -> None:
        """Refuse a file whose edges, over all shares, are not as many as its header declares."""
        if self.declared and edges != self.declared.edges:
            cause = f"the header declares {self.declared.edges:,} edges, but the file has {edges:,}"
            fix = "fetch the file again if it was cut short, or correct the count."
            raise refusal(self.file, self.declared.line, cause, fix)


def format_of(head: Block) -> str:
    """The format by the file's contents or, where they do not tell, by its extension."""
    if _BANNER.search(head.data, 0, _BANNER_BYTES):
        return "mtx"
    first_edge = re.search(rb"^[ \t]*\d", head.data, re.MULTILINE)
    if _PROBLEM.search(head.data, 0, first_edge.start() if first_edge else len(head.data)):
        return "dimacs"
    return _EXTENSIONS.get(PurePath(head.file.lower().removesuffix(".gz")).suffix, "edges")


def matrix_market_layout(head: Block) -> Layout:
    """`%%MatrixMarket matrix coordinate FIELD SYMMETRY`, comments, then `ROWS COLUMNS ENTRIES`."""
    banner = _BANNER.search(head.data, 0, _BANNER_BYTES)
    line = head.data.count(b"\n", 0, banner.start()) + 1 if banner else 1
    match banner[1].decode(errors="replace").lower().split() if banner else []:
        case ["matrix", "coordinate", field, symmetry] if (
            field in _ENTRY_WIDTHS and symmetry in _MIRRORED
        ):
            width, symmetric = _ENTRY_WIDTHS[field], _MIRRORED[symmetry]
        case ["matrix", "array", *_]:
            cause = "the matrix is a dense `array`, which lists no edges"
            raise refusal(head.file, line, cause, "save it in `coordinate` form.")
        case _:
            raise refusal(
                head.file,
                line,
                "the Matrix Market banner is missing or has an unknown word",
                "begin with a line such as `%%MatrixMarket matrix coordinate pattern general`, "
                "or pass --format edges for a plain list of edges.",
            )
    size, *first = list(islice(read_rows(head.from_line(line), BLANKS), 2)) or [Row(line, [])]
    if first and len(first[0].cells) == 3:  # some files that say `pattern` have values
        width = 3
    rows, columns, entries = _sizes(head.file, size, 3, "ROWS COLUMNS ENTRIES")
    if rows != columns:
        cause = f"the matrix is {rows:,} by {columns:,}, but a graph's matrix is square"
        raise refusal(head.file, size.line, cause, "give both sizes as the number of nodes.")
    declared = _declared(head.file, size.line, rows, entries)
    return Layout(
        head.file, "mtx", size.line + 1, width=width, symmetric=symmetric, declared=declared
    )


def is_dimacs_comment(text: str) -> bool:
    """`n` lines give a node's weight or role, which matter no more than an edge's weight."""
    return text.startswith(("c", "C", "n ", "N ", "n\t", "N\t")) or is_comment(text)


def dimacs_layout(head: Block) -> Layout:
    """`p PROBLEM NODES EDGES`, then `a FROM TO` for an arc or `e A B` for an undirected edge."""
    found = _PROBLEM.search(head.data)
    if found is None or re.search(rb"(?im)^[ \t]*[ae][ \t]+\d", head.data[: found.start()]):
        cause = "no DIMACS problem line stands before the first edge"
        fix = "begin with `p sp NODES EDGES`, or pass --format edges for a plain list of edges."
        raise refusal(head.file, 1, cause, fix)
    body = head.from_line(head.data.count(b"\n", 0, found.start()) + 1)
    (line, cells), *edges = islice(read_rows(body, BLANKS, is_dimacs_comment), 2)
    nodes, count = _sizes(head.file, Row(line, cells[2:]), 2, "p PROBLEM NODES EDGES")
    problem = cells[1].lower()
    tag = edges[0].cells[0].lower() if edges else ""
    if tag not in ("a", "e"):
        tag = "" if problem in _UNTAGGED_PROBLEMS else "e" if problem == "edge" else "a"
    return Layout(
        head.file,
        "dimacs",
        line + 1,
        width=max(len(edges[0].cells) if edges else 0, 3) if tag else 2,
        columns=(1, 2) if tag else (0, 1),
        symmetric=tag == "e" or problem in _UNDIRECTED_PROBLEMS,
        declared=_declared(head.file, line, nodes, count),
        tag=tag,
    )


def _sizes(file: str, row: Row, count: int, form: str) -> list[int]:
    if len(row.cells) != count or not all(re.fullmatch("[0-9]{1,40}", c) for c in row.cells):
        cause = f"expected {count} sizes, found {quoted(' '.join(row.cells))}"
        raise refusal(file, row.line, cause, f"write `{form}`, with whole numbers.")
    return [int(cell) for cell in row.cells]


def _declared(file: str, line: int, nodes: int, edges: int) -> Declared:
    for what, count, most in (("nodes", nodes, MOST_NODES), ("edges", edges, MOST_EDGES)):
        if count > most:
            cause = f"the header declares {count:,} {what}, and the limit is {most:,}"
            raise refusal(file, line, cause, "correct the header, or split the graph.", "E-LIMIT")
    return Declared(line, nodes, edges)
