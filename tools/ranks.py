"""`--distributed`: a command that all of `mpiexec`'s ranks run, while only rank 0 prints."""

from __future__ import annotations

import argparse
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from typing import TYPE_CHECKING, TypeAlias

from vyre.common.errors import InputError, VyreError
from vyre.tools.console import run_command

if TYPE_CHECKING:
    from vyre.runtime.team import Team

Parse: TypeAlias = Callable[[Sequence[str]], argparse.Namespace]
Body: TypeAlias = Callable[[argparse.Namespace, "Team | None"], None]

FLAG = "--distributed"


def run_anywhere(parse: Parse, body: Body, argv: Sequence[str] | None) -> int:
    """Run a command alone or, with the flag, on all ranks. Gives the exit status."""
    words = sys.argv[1:] if argv is None else argv
    if FLAG not in words and not (args := parse(words)).distributed:
        return run_command(lambda: body(args, None))
    return run_command(lambda: _run_together(parse, body, words))


def _run_together(parse: Parse, body: Body, words: Sequence[str]) -> int:
    from vyre.runtime.team import Team, mpi

    team, failure = Team.of(mpi().COMM_WORLD), None
    with warnings.catch_warnings(record=True) as caught:
        try:
            with team.together("the command"):
                body(_parsed(parse, words), team)
        except VyreError as error:
            failure = error
    warned = team.gather("reporting", [str(warning.message) for warning in caught])
    if not team.rank:
        lines = dict.fromkeys(line for lines in warned for line in lines)
        for line in [*lines, *filter(None, [failure])]:
            print(line, file=sys.stderr, flush=True)
    team.meet("leaving")  # `mpiexec` ends all ranks at the first that exits with a failure.
    if failure is None:
        return 0
    if failure.code == "E-RANK" and failure.__cause__ is not None:
        raise failure.__cause__
    return 2 if failure.code == "E-USAGE" else 1


def _parsed(parse: Parse, words: Sequence[str]) -> argparse.Namespace:
    """The options, or as an error what the parser would have printed on every rank."""
    try:
        with redirect_stderr(io.StringIO()) as printed:
            return parse(words)
    except SystemExit as leaving:
        if not leaving.code:
            raise
        cause, _, fix = printed.getvalue().strip().partition(": ")[2].rpartition("\nFix: ")
        raise InputError(cause, code="E-USAGE", fix=fix) from None
