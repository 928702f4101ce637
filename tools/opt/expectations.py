"""The comments that `--verify-diagnostics` checks, in MLIR's syntax.

    // expected-error @+1 {{the buffer is read-only}}
    // expected-warning-re @below {{barrier {{.*}} unknown}}

Each needs a diagnostic of its severity, on its line, that contains its text. Every error and
warning needs such a comment. A note does not, as one barrier can have a long chain of causes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import StringIO

from vyre.common.errors import Diagnostic, InputError, SourceLocation

_START = re.compile(r"expected-(error|warning|note|remark)(-re)?\s*+(?=[@{])")
_REST = re.compile(r"(?:@([+-][0-9]{1,9}|above|below|unknown)\s*+)?\{\{(.*)\}\}")
_EMBEDDED_REGEX = re.compile(r"\{\{(.*?\}*)\}\}")


@dataclass
class Expectation:
    """One comment. A `line` of `None` stands for a diagnostic that has no line in the file."""

    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    comment: SourceLocation
    is_met: bool = False


def read_expectations(source: str, file: str, comment_mark: str) -> list[Expectation]:
    """The expectations in a file's comments."""
    found: list[Expectation] = []
    waiting: list[Expectation] = []
    above = 0
    for number, line in enumerate(StringIO(source), 1):
        mark = line.find(comment_mark)
        if mark < 0 or (start := _START.search(line, mark)) is None:
            while waiting:
                waiting.pop().line = number
            above = number
            continue
        place = SourceLocation(file, number, start.start() + 1)
        if (rest := _REST.fullmatch(line[start.end() :].rstrip())) is None:
            raise _malformed("this is not an expectation", place)
        where, text = rest[1] or "+0", rest[2]
        named = {"above": above, "below": -1, "unknown": None}
        target = named[where] if where in named else number + int(where)
        pattern = _regex(text, place) if start[2] else re.compile(re.escape(text))
        found.append(Expectation(start[1], text, pattern, target, place))
        if where == "below":
            waiting.append(found[-1])
    return found


def _regex(text: str, place: SourceLocation) -> re.Pattern[str]:
    """Literal text, with regular expressions between `{{` and `}}`."""
    if text.rfind("{{") > text.rfind("}}"):
        raise _malformed("a regular expression is not closed", place)
    parts = enumerate(_EMBEDDED_REGEX.split(text))
    try:
        return re.compile("".join(f"(?:{x})" if n % 2 else re.escape(x) for n, x in parts))
    except (re.error, OverflowError, RecursionError) as error:
        raise _malformed(f"the regular expression is invalid: {error}", place) from None


def _malformed(cause: str, place: SourceLocation) -> InputError:
    fix = "write `expected-error @+1 {{text}}` or `expected-error-re {{text {{regex}}}}`."
    return InputError(cause, code="E-EXPECTED", fix=fix, place=place)


def check_expectations(expected: list[Expectation], produced: Iterable[Diagnostic]) -> None:
    """Raise an error that lists each unexpected diagnostic and each expectation that is not met."""
    if failures := list(_failures(expected, produced)):
        raise InputError.of(failures)


def _failures(expected: list[Expectation], produced: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    file = expected[0].comment.file
    by_line: dict[tuple[str, int | None], list[Expectation]] = {}
    for each in expected:
        by_line.setdefault((each.severity, each.line), []).append(each)

    def meet(severity: str, place: SourceLocation | None, *texts: str) -> bool:
        line = place.line if place and place.file == file and place.line else None
        fitting = [
            e for e in by_line.get((severity, line), ()) if any(map(e.pattern.search, texts))
        ]
        if fitting:
            min(fitting, key=lambda each: each.is_met).is_met = True
        return bool(fitting)

    for found in produced:
        for note in found.notes:
            meet("note", note.place, note.message)
        coded = f"[{found.code}]: {found.message}"
        if not meet(found.severity, found.place, found.message, coded):
            fix = f"mend its cause, or add an `expected-{found.severity}` comment for this line."
            message = f"unexpected {found.severity}{coded}"
            yield Diagnostic("E-UNEXPECTED", message, fix, found.place, found.notes)
    for each in expected:
        if not each.is_met:
            message = f'expected {each.severity} "{each.text}" was not produced'
            fix = "check the comment's line and text, or remove it."
            yield Diagnostic("E-EXPECTED", message, fix, each.comment)
