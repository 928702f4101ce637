"""Reading text IR: choosing the parser, and turning what it raises into diagnostics."""

from __future__ import annotations

import re
from difflib import get_close_matches
from functools import cache
from itertools import islice

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ParseError

from vyre.common.errors import InputError, SourceLocation, VyreError
from vyre.dialects import program
from vyre.dialects.program.limits import MAX_STATEMENTS
from vyre.dialects.registry import Vyre, make_context
from vyre.dialects.upstream import DIALECTS
from vyre.frontends.parser import TextParser

_LONGEST_CAUSE = 400
_SYNTAX_FIX = "write the op as the op reference describes it."
_UPSTREAM_OP = re.compile(rf'(?:^|[={{])[ \t]*+"?(?:{"|".join(DIALECTS)})\.\w', re.MULTILINE)


def parse_text(
    text: str,
    name: str = "<text>",
    *,
    context: Context | None = None,
    first_line: int = 1,
    implicit_module: bool = True,
) -> ModuleOp:
    """The module in some text IR, not yet verified. Each op has a location."""

    def error(cause: str, code: str, fix: str, position: int) -> InputError:
        place = SourceLocation.in_text(name, text, min(position, len(text)), first_line)
        return InputError(cause[:_LONGEST_CAUSE], code=code, fix=fix, place=place)

    def fix() -> str:
        return (parser and parser.remedy()) or _SYNTAX_FIX

    if (position := _first_statement_too_many(text)) is not None:
        cause = f"the program has more than {MAX_STATEMENTS:,} statements"
        raise error(cause, "V019", "split it into several kernels, or use loops.", position)
    kind, parser = TextParser, None
    if _UPSTREAM_OP.search(text):
        from vyre.frontends.upstream import UpstreamParser

        kind = UpstreamParser
    try:
        parser = kind(context or make_context(), text, name, first_line)
        return parser.parse_whole(implicit_module)
    except RecursionError:
        cause, limit = "the nesting is too deep", "keep statements and types within 64 levels."
        raise error(cause, "E-LIMIT", limit, parser.pos if parser else 0) from None
    except ParseError as failure:
        cause, position = failure.msg, failure.span.start
        if unknown := re.fullmatch("Operation (.*) is not registered", cause, re.DOTALL):
            cause, start = _no_such_op(unknown[1]), text.rfind(unknown[1], 0, position)
            position = position if start < 0 else start
        raise error(cause, "E-SYNTAX", fix(), position) from None
    except VyreError:
        raise
    except Exception as failure:  # xDSL reports some bad text as a ValueError, a KeyError, ...
        cause = f"this cannot be read: {str(failure) or type(failure).__name__}"
        raise error(cause, "E-SYNTAX", fix(), parser.pos if parser else 0) from None


def _no_such_op(name: str) -> str:
    near = get_close_matches(name[:99], [op.name for op in Vyre.operations], 1, 0.85)
    return f"there is no op `{name}`" + (f"; is it `{near[0]}`?" if near else "")


@cache
def _statement_pattern() -> re.Pattern[str]:
    """Matches a comment, a string, or, as a group, the name of a statement in either syntax."""
    uncounted = (program.RegionOp, program.ConditionOp)
    counted = (op for op in Vyre.operations if issubclass(op, program.StatementOp))
    names = "|".join(re.escape(op.name) for op in counted if op not in uncounted)
    return re.compile(rf'//.*|("(?:{names})"\(|(?:{names})\b)|"(?:[^"\\\n]|\\.)*+"?')


def _first_statement_too_many(text: str) -> int | None:
    """Where the first statement past the limit starts. A scan is far quicker than parsing."""
    if text.count("vyre.program.") <= MAX_STATEMENTS:
        return None
    starts = (match.start() for match in _statement_pattern().finditer(text) if match.lastindex)
    return next(islice(starts, MAX_STATEMENTS, None), None)
