"""The layout of an edge list, which declares nothing, from a sample of its first rows.

Four questions are settled in turn: the separator, where the table starts, whether its first row is
a header, and which two columns hold the ids. For example,

    Friends, spring term;;        a title, because a header follows
    ;to;from                      a header, because it names both ends
    0;bob;ann                     the edge from ann to bob

Evidence that points both ways is an error that names the option which settles it.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from vyre.dialects.errors import InputError, Place, warn
from vyre.primitives.files.layout import Layout, Options
from vyre.primitives.files.text import (
    BLANKS,
    SEPARATORS,
    Block,
    Row,
    is_comment,
    quoted,
    read_rows,
    refusal,
)

_SAMPLE_ROWS = 1000
_TITLE_ROWS = 20
_WIDEST_WITHOUT_HEADER = 4  # two ids, a weight and a time
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_ENDS = [
    tuple(re.compile(f"(node|vertex)?({end})(node|vertex|user)?(id|name)?") for end in ends)
    for ends in (
        ("source|src|from", "target|tgt|dst|dest|destination|sink|to"),
        ("start|origin|parent|caller|sender", "end|dest|destination|child|callee|receiver"),
    )
]
_NODE = "node|vertex|id|user|person|name|friend|follower|followee|neighbou?r|account|page|item"
_NODE_NAME = re.compile(f"({_NODE})+(id)?[12ab]?|[uvij]|v[12]|row|col|column|head|tail")
_WEIGHT_NAME = re.compile("w|weights?|value|cost|length|distance|count|time|timestamp|date|type")
_INDEX_NAME = re.compile("|id|index|idx|no|nr|row|edge|edgeid|unnamed0")
_ARROWS = ("->", "--", "→")
_SETTLE_HEADER = "pass --header if it names the columns, or --no-header if it is an edge."
_SETTLE_COLUMNS = "name or number the two columns of ids, as in --columns 1,2."


def table_layout(head: Block, options: Options) -> Layout:
    separator, rows = _separator_and_rows(head, options)
    if not rows:
        return Layout(head.file, "edges", 1, separator, options=options)
    start = _start_of_table(rows, options)
    titles, rows = rows[:start], rows[start:]
    header = rows.pop(0) if _has_header(head.file, rows, separator, options) else None
    if titles and not header:
        warn(
            f"skipped {len(titles)} line(s) as a title, from {quoted(' '.join(titles[0].cells))}",
            code="W-GRAPH-TITLE",
            fix="begin a title with `# `; if it is an edge, give it the same cells as the others.",
            place=Place(head.file, titles[0].line),
        )
    names = _with_row_names(head, header, rows) if header else _names_in_comment(head, rows)
    line = (header or rows[0]).line
    columns = _columns(head.file, line, names, rows, options)
    return Layout(
        head.file,
        "edges",
        first_line=_first_line(head, header, titles, rows),
        separator=separator,
        width=max(len(names), _usual_width(rows), max(columns) + 1),
        columns=columns,
        numeric=not options.text_ids and _mostly_numbers(rows, columns),
        header=tuple(header.cells) if header else (),
        options=options,
    )


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def without_remarks(cells: list[str]) -> list[str]:
    """The cells before a trailing comment or NetworkX's `{attributes}`, less empty last ones."""
    cells = cells[: _start_of_remarks(cells)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _start_of_remarks(cells: list[str]) -> int:
    remarks = (i for i in range(2, len(cells)) if cells[i].startswith(("#", "%", "{")))
    return next(remarks, len(cells))


def plain_name(cell: str) -> str:
    """`From Node_ID` as `fromnodeid`."""
    return re.sub(r"[\W_]", "", cell.casefold())


def _separator_and_rows(head: Block, options: Options) -> tuple[str, list[Row]]:
    candidates = {"csv": (";", ","), "tsv": ("\t",)}.get(options.format or "", SEPARATORS)
    if hint := re.match(rb'"?sep=([\t;,|])"?\n', head.data, re.IGNORECASE):  # Excel's
        head, candidates = head.from_line(2), (hint[1].decode(),)
    samples = {separator: _sample(head, separator, options) for separator in candidates}
    best = max(candidates, key=lambda separator: _merit(samples[separator]))
    return best, samples[best] or list(islice(read_rows(head, best), 1))


def _sample(head: Block, separator: str, options: Options) -> list[Row]:
    """The first rows, up to any that cannot be split. Parsing will report that one."""

    def skip(text: str) -> bool:
        return is_comment(text) and not (options.text_ids and may_be_id(text))

    rows: list[Row] = []
    with suppress(InputError):
        rows.extend(islice(read_rows(head, separator, skip), _SAMPLE_ROWS))
    return rows


def may_be_id(comment: str) -> bool:
    """Whether a comment starts as a hashtag does."""
    return comment[1:2].isalnum()


def _merit(rows: list[Row]) -> tuple[bool, bool, bool, float, bool]:
    """How much like a table of edges the rows look, the weightiest sign first."""
    widths = [_start_of_remarks(cells) if sum(map(bool, cells)) > 1 else 0 for _, cells in rows]
    lower = Counter(width for width in widths[len(rows) // 2 :] if width)
    return (
        any(_named_ends(row.cells) for row in rows[:_TITLE_ROWS]) and bool(lower),
        any(_mostly_numbers(part, (0, 1), both=True) for part in (rows, rows[len(rows) // 2 :])),
        len(set(widths)) == 1 and bool(lower),
        max(lower.values(), default=0) / max(len(rows) - len(rows) // 2, 1),
        any(widths),
    )


def _mostly_numbers(rows: Sequence[Row], columns: Sequence[int], both: bool = False) -> bool:
    """Whether most of these cells are numbers or, with `both`, most rows have only numbers."""
    signs = [[c < len(cells) and is_number(cells[c]) for c in columns] for _, cells in rows]
    votes = [all(row) for row in signs] if both else [sign for row in signs for sign in row]
    return 2 * sum(votes) > len(votes)


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in rows[len(rows) // 2 :])
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _start_of_table(rows: list[Row], options: Options) -> int:
    """How many rows are a title. One that starts with a number never is."""
    width = _usual_width(rows)
    wanted = {plain_name(str(c)) for c in options.columns or () if not str(c).isdecimal()}
    top = rows[:_TITLE_ROWS]
    top = top[: next((i + 1 for i, row in enumerate(top) if is_number(row.cells[0])), None)]
    for i, (_, cells) in enumerate(top):
        named = wanted <= set(map(plain_name, cells)) if wanted else _named_ends(cells)
        fits = len(without_remarks(cells)) <= max(width, 3) or i + 1 == len(rows)
        if named and fits and not _are_edges(top[:i], rows[i:], width):
            return i
    if is_number(top[-1].cells[0]) and _mostly_numbers(rows[len(top) - 1 :], (0, 1)):
        above = len(top) - 2
        return above if above >= 0 and _is_full(top[above], width, slack=1) else above + 1
    return next((i for i, row in enumerate(top) if _is_full(row, width)), 0)


def _are_edges(above: list[Row], rest: list[Row], width: int) -> bool:
    """Whether the rows above `source,target` are no title, which makes it an edge like them."""
    if not above or not all(_is_full(row, width) for row in above):
        return False
    ids = {cell for row in rest for cell in row.cells if cell}
    return len(above) > 1 or not ids.isdisjoint(above[0].cells)


def _is_full(row: Row, width: int, slack: int = 0) -> bool:
    """Whether a row has the shape of the table's rows, perhaps without their weight."""
    cells = without_remarks(row.cells)
    return sum(map(bool, cells)) > 1 and min(width - slack, 2) <= len(cells) <= max(width, 2)


def _has_header(file: str, rows: list[Row], separator: str, options: Options) -> bool:
    if options.header is not None:
        return options.header
    (line, cells), *rest = rows
    if any(not str(column).isdecimal() for column in options.columns or ()):
        return True
    if _named_ends(cells) or cells[:3] == ["", "0", "1"]:  # pandas numbers unnamed columns
        return True
    if any(map(is_number, cells)) or sum(map(bool, cells)) < 2:
        return False
    if any(_mostly_numbers(rest, [c]) for c in range(len(cells)) if cells[c]):
        return True
    below = {cell for row in rest if row.cells != cells for cell in row.cells[:2]}
    if below.intersection(cells[:2]):
        return False
    shapes = {re.sub(r"\d+", "0", cell) for cell in below}
    if any(re.sub(r"\d+", "0", cell) in shapes for cell in cells[:2]):  # node1 above node7
        return False
    if sum(bool(_NODE_NAME.fullmatch(plain_name(cell))) for cell in cells) > 1:
        return True
    if separator == BLANKS:  # such lists put their header in a comment
        return False
    cause = f"cannot tell whether {quoted(separator.join(cells))} is a header or an edge"
    raise refusal(file, line, cause, _SETTLE_HEADER, "E-GRAPH-AMBIGUOUS")


def _with_row_names(head: Block, header: Row, rows: list[Row]) -> list[str]:
    """R's `write.table` numbers the rows, in quotes, and gives that column no name."""
    if rows and len(rows[0].cells) == len(header.cells) + 1:
        first = head.from_line(rows[0].line).data
        all_quoted = re.match(rb'"1"."\d+"."[\d.]+"\n', first)
        if first.startswith(b'"1"') and not all_quoted:
            return ["", *header.cells]
    return header.cells


def _names_in_comment(head: Block, rows: list[Row]) -> list[str]:
    """The names in a header such as `# target source` just above the first edge, if any."""
    line, cells = rows[0]
    above = head.text_lines()[line - 2] if line > 1 else ""
    names = re.split(r"[\s;,|]+", above.strip("#% \t"))
    return names if is_comment(above) and len(names) == len(cells) and _named_ends(names) else []


def _first_line(head: Block, header: Row | None, titles: list[Row], rows: list[Row]) -> int:
    """The line after the header or title. Comments from there on are the parser's to judge."""
    if header:
        return header.line + 1 + sum(cell.count("\n") for cell in header.cells)
    settled = titles or head.data.lstrip(b'"')[:4].lower() == b"sep="
    return rows[0].line if settled or _names_in_comment(head, rows) else 1


def _named_ends(cells: Sequence[str]) -> tuple[int, int] | None:
    """The columns that are named as an edge's two ends."""
    names = [plain_name(cell) for cell in cells]
    for patterns in _ENDS:
        starts, ends = ([i for i, n in enumerate(names) if p.fullmatch(n)] for p in patterns)
        if starts and ends:
            return starts[0], ends[0]
    return None


def _columns(
    file: str, line: int, names: list[str], rows: list[Row], options: Options
) -> tuple[int, int]:
    if options.columns is not None:
        chosen = [_column(file, line, names, str(column)) for column in options.columns]
        if len(chosen) != 2 or chosen[0] == chosen[1]:
            raise refusal(file, 0, "--columns needs two different columns", _SETTLE_COLUMNS)
        return chosen[0], chosen[1]
    if names:
        return _named_ends(names) or _likely_columns(file, line, names)
    cells = without_remarks(rows[0].cells)
    if len(cells) > 2 and cells[1] in _ARROWS:
        return 0, 2
    weighted = len(cells) < 3 or is_number(cells[2]) or _mostly_numbers(rows, (0, 1))
    widths = {len(without_remarks(row.cells)) for row in rows}
    lists_neighbours = len(widths) > 1 and max(widths) > 3 and _usual_width(rows) > 3
    if len(cells) > _WIDEST_WITHOUT_HEADER or lists_neighbours or not weighted:
        cause = f"cannot tell which two of up to {max(widths)} cells in a row are an edge's ids"
        raise refusal(file, line, cause, _SETTLE_COLUMNS, "E-GRAPH-AMBIGUOUS")
    return 0, 1


def _column(file: str, line: int, names: list[str], column: str) -> int:
    if re.fullmatch("[1-9][0-9]{0,3}", column):
        return int(column) - 1
    for spell in (str, plain_name):
        if spell(column) in (spelled := [spell(name) for name in names]):
            return spelled.index(spell(column))
    cause = f"no column is named {quoted(column)}; the names are {quoted(', '.join(names))}"
    raise refusal(file, line, cause, "give --columns two of the names, or positions from 1.")


def _likely_columns(file: str, line: int, names: list[str]) -> tuple[int, int]:
    """The first two columns that are neither weights nor an index."""
    plain = [plain_name(name) for name in names]
    left = list(range(max(len(names), 2)))
    for pattern in (_WEIGHT_NAME, _INDEX_NAME):
        if len(left) > 2 and len(kept := [c for c in left if not pattern.fullmatch(plain[c])]) > 1:
            left = kept
    if len(left) > 2 and len(nodes := [c for c in left if _NODE_NAME.fullmatch(plain[c])]) == 2:
        left = nodes
    if len(left) > 2:
        shown = quoted(", ".join(names[c] for c in left))
        cause = f"cannot tell which two of the columns {shown} hold the ids"
        raise refusal(file, line, cause, _SETTLE_COLUMNS, "E-GRAPH-AMBIGUOUS")
    return left[0], left[1]
