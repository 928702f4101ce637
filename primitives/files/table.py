"""The layout of an edge list, from its first rows: the separator, a title and the header.

Evidence that points both ways is an error that names the option which settles it.
"""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import islice, takewhile
from statistics import multimode

from vyre.common.errors import InputError
from vyre.primitives.files import text
from vyre.primitives.files.layout import Layout, Options, stated_layout
from vyre.primitives.files.names import (
    NEO4J,
    choose_columns,
    choose_weight,
    plain_name,
    usual_pairs,
)
from vyre.primitives.files.text import AMBIGUOUS, BLANKS, Block, Row, is_number, quoted, refusal

TITLE_ROWS, _SAMPLE_ROWS = 20, 1000
SETTLE_HEADER = "pass --header if the row names the columns, or --no-header if it is an edge."

_NODE = "node|vertex|id|name|user|person|friend|follower|neighbou?r|account|page|item"
_NODE = f"(?:{_NODE}|from|to|source|target|src|dst)+[12ab]?"
_NAMES_OF_NODES = re.compile(rf"{_NODE},{_NODE}|head,tail|row,col|([a-z]{{3,}})1,\1[2]")


def table_layout(head: Block, options: Options) -> Layout:
    separators = {"csv": ";,", "tsv": "\t"}.get(options.format or "", text.SEPARATORS)
    if hint := re.match(rb'(?i)"?sep=([\t;,|])"?\n', head.data):  # Excel's
        head, separators = head.from_line(2), hint[1].decode()
    samples = {separator: _sample(head, separator, options) for separator in separators}
    separator, rows = max(samples.items(), key=lambda sample: _score(sample[1]))
    above = head.text_lines(rows[0].line - head.first_line if rows else -1)
    layout = stated_layout(head.file, "\n".join(line for _, line in above))
    if layout.format == "konect":  # any further cells are a weight and a time
        options = options._replace(columns=options.columns or (1, 2), header=bool(options.header))
    comment = _comment_header(head, separator, rows, options) if rows else None
    header = comment or (_header(head.file, separator, rows, options) if rows else None)
    line, cells = header or (head.first_line - 1, [])
    rows = [row if header else without_remarks(row) for row in rows if row.line > line]
    names = Row(line, _names(head, Row(line, cells), rows, options))
    ends = choose_columns(head.file, names, rows, options)
    types = [c for c, name in enumerate(names.cells) if name.lower() == "type" and c not in ends]
    spaces = tuple(f"{m[2] or ''}:" for c in ends if (m := NEO4J.fullmatch(names.cell(c))))
    for column in ends if rows and not options.text_ids else ():
        if all(re.fullmatch(r"[(\[{][^)\]}]*|.*[;:,]", row.cell(column)) for row in rows):
            cause = f"ids such as {quoted(rows[0].cell(column))} seem to hold a list's punctuation"
            fix = "write each edge as `FROM,TO`, or pass --text-ids if it is part of the ids."
            raise refusal(head.file, rows[0].line, cause, fix, AMBIGUOUS)
    return layout._replace(
        first_line=line + 1 + "".join(cells).count("\n"),
        width=max(len(names.cells), _usual_width(rows), max(ends) + 1),
        columns=(*ends, *types[:1]),
        weight=choose_weight(head.file, names, rows, ends, options.weights),
        separator=separator,
        numeric=bool(layout.declared) or (not options.text_ids and _mostly_numbers(rows, ends)),
        sides=spaces if len(set(spaces)) == 2 else layout.sides,
        header=() if comment else tuple(names.cells),
        possible_edge_count=_edge_count(rows) if header == comment else None,
        options=options,
    )


def without_remarks(row: Row, keep_empty: bool = False) -> Row:
    """The row before a trailing comment or NetworkX's `{attributes}`, less empty last cells."""
    cells = row.cells[:2] + list(takewhile(lambda c: c[:1] not in ("#", "%", "{"), row.cells[2:]))
    while cells and not cells[-1] and not keep_empty:
        cells.pop()
    return Row(row.line, cells)


def comment_above(head: Block, row: Row, separator: str) -> tuple[Row | None, bool]:
    """The last comment above `row` if it has as many cells, and whether it may be prose."""
    above = head.text_lines(row.line - head.first_line)
    line, words = max((one for one in above if re.match(r"[#%].*[^\W\d]", one[1])), default=(0, ""))
    is_split = separator != BLANKS and separator in words
    cells = re.sub(r"^[#%]+\s*(\w+:\s)?", "", words).split(separator if is_split else None)
    comment, is_prose = Row(line, [c.strip(' "') for c in cells]), not text.may_be_id(words)
    return comment if len(cells) == len(row.cells) else None, is_prose and not is_split


def _sample(head: Block, separator: str, options: Options) -> list[Row]:
    """The first rows, up to any that cannot be split. Parsing will report that one."""

    def skip(line: str) -> bool:
        return text.is_comment(line) and not (options.text_ids and text.may_be_id(line))

    rows: list[Row] = []
    with suppress(InputError):
        rows.extend(islice(text.read_rows(head, separator, skip), _SAMPLE_ROWS))
    return rows


def _score(rows: list[Row]) -> tuple[bool, bool, bool, float, bool]:
    """A sort key for how much the rows look like a table of edges, the strongest sign first."""
    cut = (without_remarks(row, keep_empty=True).cells for row in rows)
    widths = [len(cells) if sum(map(bool, cells)) > 1 else 0 for cells in cut]
    lower = widths[len(rows) // 2 :]
    pairs = [is_number(row.cell(0)) and is_number(row.cell(1)) for row in rows]
    return (
        any(lower) and any(usual_pairs(row.cells) for row in _top(rows)),
        any(2 * sum(part) > len(part) for part in (pairs, pairs[len(rows) // 2 :])),
        len(set(widths)) == 1 and any(lower),
        max((lower.count(width) / len(lower) for width in set(lower) - {0}), default=0),
        any(widths),
    )


def _mostly_numbers(rows: list[Row], columns: tuple[int, ...]) -> bool:
    votes = [is_number(row.cell(column)) for row in rows for column in columns]
    return 2 * sum(votes) > len(votes)


def _is_above_numbers(cells: list[str], rows: list[Row]) -> bool:
    words = (c for c, cell in enumerate(cells) if cell not in ("", "inf", *text.NULLS))
    return any(not is_number(cells[c]) and _mostly_numbers(rows[:50], (c,)) for c in words)


def _usual_width(rows: list[Row]) -> int:
    return max(multimode(len(row.cells) for row in rows[len(rows) // 2 :]), default=0)


def _top(rows: list[Row]) -> list[Row]:
    """The rows that may be a title or a header: those above the first that starts with a number."""
    return list(takewhile(lambda row: not is_number(row.cells[0]), rows[:TITLE_ROWS]))


def _is_named(cells: list[str], options: Options) -> bool:
    """Whether the cells hold the names that the user gave, or else a pair of usual ones."""
    wanted = {plain_name(str(c)) for c in options.columns or () if not str(c).isdecimal()}
    return wanted <= set(map(plain_name, cells)) if wanted else bool(usual_pairs(cells))


def _comment_header(head: Block, separator: str, rows: list[Row], options: Options) -> Row | None:
    """A comment such as `# from to` or `#year,a,b`, unless a row with names follows."""
    comment, is_prose = comment_above(head, rows[0], separator)
    follows = _is_named(rows[0].cells, options) or _is_above_numbers(rows[0].cells, rows[1:])
    follows |= bool(options.header) and _edge_count(rows) is not None
    if not comment or (follows and options.header is not False):
        return None
    is_phrase = re.fullmatch(r"(?i)(?!.*from)\S+ (to|and|->) \S+", " ".join(comment.cells))
    is_table = not is_prose and _is_above_numbers(comment.cells, rows)
    return comment if is_table or (_is_named(comment.cells, options) and not is_phrase) else None


def _header(file: str, separator: str, rows: list[Row], options: Options) -> Row | None:
    """The row that names the columns. `check_whole` later checks that no name is an id."""
    first, *rest = rows[_title_rows(rows, options) :]
    named, has_number = _is_named(first.cells, options), any(map(is_number, first.cells))
    has_index = not first.cells[0] and (first.cells[1:3] == ["0", "1"] or not has_number)  # pandas
    if options.header is not None or has_index:
        return None if options.header is False else first
    by_name = any(not str(column).isdecimal() for column in options.columns or ())
    if by_name or (_is_above_numbers(first.cells, rest) and (named or not has_number)):
        return first
    ends = [*usual_pairs(first.cells), (0, 1)][0]
    words = {first.cell(c) for c in ends}
    below = {row.cell(c) for row in rest if row.cells != first.cells for c in ends}
    if not named and (has_number or words & below or len(words - {""}) < 2):
        return None
    named = named or bool(_NAMES_OF_NODES.fullmatch(",".join(map(plain_name, first.cells[:2]))))
    alike = {re.sub(r"\d+", "0", w) for w in words} & {re.sub(r"\d+", "0", w) for w in below}
    if (has_number or alike) if named else not (alike or separator == BLANKS):
        cause = f"cannot tell whether {quoted(separator.join(first.cells))} is a header or an edge"
        raise refusal(file, first.line, cause, SETTLE_HEADER, AMBIGUOUS)
    return first if named else None


def _title_rows(rows: list[Row], options: Options) -> int:
    """How many rows stand above the one that may be a header. Rows whose ids recur are edges."""
    top, width = _top(rows), max(_usual_width(rows), 3)
    sizes = [sum(map(bool, without_remarks(row).cells)) for row in top]
    for i, row in enumerate(top):
        ids = [cell for above in top[:i] for cell in above.cells[:2]]
        recur = len(set(ids)) < len(ids) or any(set(ids) & set(below.cells) for below in rows[i:])
        if _is_named(row.cells, options) and sizes[i] <= width and (1 in sizes[:i] or not recur):
            return i
    if top and _mostly_numbers(rows[len(top) :], (0, 1)):
        return len(top) - 1
    return next((i for i, size in enumerate(sizes) if 1 < size <= width), 0)


def _names(head: Block, header: Row, rows: list[Row], options: Options) -> list[str]:
    """The names of the columns. R's `write.table` numbers the rows, and gives that column none."""
    is_title = rows and not 1 < sum(map(bool, header.cells)) <= _usual_width(rows)
    if all(map(is_number, header.cells)) or (is_title and not _is_named(header.cells, options)):
        return []
    if {len(without_remarks(row).cells) for row in rows} == {len(header.cells) + 1}:
        first = head.from_line(rows[0].line).data
        if re.match(rb'"\d+"(?!."\d+"."[\d.]+"\n)', first):
            return ["", *header.cells]
        counts = first[1:2].isspace() and all(r.cells[0] == str(i) for i, r in enumerate(rows, 1))
        if not options.columns and (counts or not is_number(rows[0].cells[len(header.cells)])):
            cause = "the rows have one more cell than the header: a row number, or a weight"
            fix = "pass --columns 2,3 if the ids follow a row number, or else --columns 1,2."
            raise refusal(head.file, header.line, cause, fix, AMBIGUOUS)
    return header.cells


def _edge_count(rows: list[Row]) -> int | None:
    """EDGES, if the first row could be `NODES EDGES` or `NODES NODES EDGES` for the others."""
    sizes = rows and re.fullmatch(r"(\d{1,10})(?: \1)? (\d{1,10})", " ".join(rows[0].cells))
    ids = {cell for _, cells in rows[1:] for cell in cells[:2]}
    if not sizes or not 0 < len(ids) <= (nodes := int(sizes[1])):
        return None
    within = all(re.fullmatch(r"0|[1-9]\d{0,9}", cell) and int(cell) <= nodes for cell in ids)
    return int(sizes[2]) if within or len(ids) == nodes or len(rows) == _SAMPLE_ROWS else None
