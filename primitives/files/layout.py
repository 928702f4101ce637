"""What the start of a file says about the rest, and the headers that declare sizes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from vyre.primitives.files.text import BLANKS, Block, Row, is_comment, quoted, read_rows, refusal

MOST_NODES, MOST_EDGES = 2**31 - 1, 2**32 - 1
OR_EDGES = "or pass --format edges for a plain list of edges."

_BANNER = re.compile(rb"(?im)^[ \t]*%+[ \t]*matrixmarket\b(.*)")
_PROBLEM = re.compile(rb"(?im)^[ \t]*(?:(p)[ \t]+[a-z]+[ \t]+-?\d+[ \t]+-?)?\d")
_KONECT = re.compile(r"(?m)^% *(a?sym|bip)(?:[ \t]+[\w-]+)?\s*$(?:\s%((?:[ \t]*\b\d+){3})\s*$)?")
_WIDTHS = {"pattern": 2, "complex": 4, "real": 3, "double": 3, "integer": 3, "unsigned-integer": 3}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


class Options(NamedTuple):
    """What the user said about the file. `read_graph` describes each."""

    format: str | None = None
    columns: Sequence[str | int] | None = None
    header: bool | None = None
    text_ids: bool = False
    weights: bool | str | int = True


class Declared(NamedTuple):
    """The sizes that a header gives on `line`. Each end's ids are 1 to its entry in `nodes`."""

    line: int
    nodes: tuple[int, int]
    edges: int


class Layout(NamedTuple):
    """All that is needed to parse any block of a file on its own, and to check the whole."""

    file: str
    format: str
    first_line: int  # no edge stands before it
    declared: Declared | None = None
    symmetric: bool = False
    width: int = 2  # the cells in a regular row
    columns: tuple[int, ...] = (0, 1)  # the two ends, then Gephi's `Type` if there is one
    weight: int | None = None  # the column of the weights that are wanted, if there is one
    tag: str = ""  # the letter that opens each edge of a DIMACS file
    separator: str = BLANKS
    numeric: bool = True  # whether an id that is not a whole number is a fault
    sides: tuple[str, ...] = ()  # a prefix for each end, where the ends have separate ids
    header: tuple[str, ...] = ()  # the cells of the header row, which is skipped where it recurs
    possible_edge_count: int | None = None  # EDGES, if the first row could be `NODES EDGES`
    options: Options = Options()

    @property
    def wanted(self) -> tuple[int, ...]:
        """The columns that are read."""
        return self.columns if self.weight is None else (*self.columns, self.weight)


def announced_format(head: Block) -> str | None:
    """Matrix Market by its banner, and DIMACS by a problem line above any line of numbers."""
    found = _PROBLEM.search(head.data)
    return "mtx" if _BANNER.search(head.data, 0, 4096) else "dimacs" if found and found[1] else None


def matrix_market_layout(head: Block) -> Layout:
    """`%%MatrixMarket matrix coordinate FIELD SYMMETRY`, comments, then `ROWS COLUMNS ENTRIES`."""
    banner = _BANNER.search(head.data, 0, 4096)
    line = head.data.count(b"\n", 0, banner.start()) + 1 if banner else 1
    words = banner[1].decode(errors="replace").lower().split() if banner else []
    if words[:2] == ["matrix", "array"]:
        cause = "the matrix is a dense `array`, which lists no edges"
        raise refusal(head.file, line, cause, "save it in `coordinate` form.")
    *kind, field, symmetry = words if len(words) > 1 else ("", "")
    if kind != ["matrix", "coordinate"] or field not in _WIDTHS or symmetry not in _SYMMETRIES:
        cause = "the Matrix Market banner is missing or has an unknown word"
        fix = f"begin with `%%MatrixMarket matrix coordinate real general`, {OR_EDGES}"
        raise refusal(head.file, line, cause, fix)
    rows = read_rows(head.from_line(line), BLANKS, is_comment)
    sizes = declare(head.file, next(rows, Row(line, [])), "ROWS COLUMNS ENTRIES")
    if sizes.nodes[0] != sizes.nodes[1]:
        cause = "the matrix is {:,} by {:,}, but a graph's matrix is square".format(*sizes.nodes)
        fix = "if rows and columns are the same nodes, give the greater size twice."
        raise refusal(head.file, sizes.line, cause, fix)
    has_values = len(next(rows, Row(0, [])).cells) == 3  # even some files that say `pattern` do
    width = 3 if has_values else _WIDTHS[field]
    # The reverse of an entry of a skew-symmetric matrix has another value.
    weight = 2 if width == 3 and field != "pattern" and symmetry != "skew-symmetric" else None
    is_symmetric = symmetry != "general"
    return Layout(head.file, "mtx", sizes.line + 1, sizes, is_symmetric, width, weight=weight)


def is_dimacs_comment(text: str) -> bool:
    """Whether a line is skipped: a comment, or an `n` line, with a node's weight or role."""
    return text.startswith(("c", "C", "n ", "N ", "n\t", "N\t")) or is_comment(text)


def dimacs_layout(head: Block) -> Layout:
    """`p PROBLEM NODES EDGES`, then `a FROM TO` for an arc, or `e A B` or `A B` for an edge."""
    found = _PROBLEM.search(head.data)
    if not (found and found[1]) or re.search(rb"(?im)^[ae][ \t]+\d", head.data[: found.start()]):
        cause = "no DIMACS problem line stands before the first edge"
        raise refusal(head.file, 1, cause, f"begin with `p sp NODES EDGES`, {OR_EDGES}")
    body = head.from_line(head.data.count(b"\n", 0, found.start()) + 1)
    line, cells = next(rows := read_rows(body, BLANKS, is_dimacs_comment))
    sizes = declare(head.file, Row(line, cells[2:]), "NODES EDGES")
    problem, edge = cells[1].lower(), next(rows, Row(0, ["a"])).cells
    if problem in ("tw", "td", "ds", "cep") and edge[0].isdecimal():  # PACE's
        return Layout(head.file, "dimacs", line + 1, sizes, symmetric=True)
    tag = "e" if edge[0].lower() == "e" else "a"
    symmetric = tag == "e" or problem in ("edge", "edges", "col")
    width, weight = max(len(edge), 3), 3 if len(edge) == 4 else None
    return Layout(head.file, "dimacs", line + 1, sizes, symmetric, width, (1, 2), weight, tag)


def stated_layout(file: str, comments: str) -> Layout:
    """What KONECT's `% bip unweighted` and `% EDGES LEFT RIGHT`, or SNAP's first line, state."""
    if not (konect := _KONECT.search(comments)):
        undirected = re.match(r"# Undirected graph *([:(\n]|$)", comments)
        return Layout(file, "edges", 1, symmetric=bool(undirected))
    sides, sizes = ("left:", "right:") if konect[1] == "bip" else (), None
    if konect[2]:
        (edges, *nodes), line = konect[2].split(), comments.count("\n", 0, konect.start(2)) + 1
        sizes = declare(file, Row(line, [*nodes, edges]), "LEFT RIGHT EDGES")
        sizes = sizes if sides else Declared(line, (max(sizes.nodes),) * 2, sizes.edges)
    return Layout(file, "konect", 1, sizes, konect[1] != "asym", sides=sides)


def declare(file: str, row: Row, form: str) -> Declared:
    """The sizes in a row of this `form`: one or two counts of nodes, and one of edges."""
    line, cells = row
    if len(cells) != len(form.split()) or not all(re.fullmatch("[0-9]{1,40}", c) for c in cells):
        cause = f"expected {len(form.split())} sizes, found {quoted(' '.join(cells))}"
        raise refusal(file, line, cause, f"write `{form}`, with whole numbers.")
    *nodes, edges = map(int, cells)
    for what, size, most in (("nodes", max(nodes), MOST_NODES), ("edges", edges, MOST_EDGES)):
        if size > most:
            cause = f"the header declares {size:,} {what}, and the limit is {most:,}"
            raise refusal(file, line, cause, "correct the header, or split the graph.", "E-LIMIT")
    return Declared(line, (nodes[0], nodes[-1]), edges)
