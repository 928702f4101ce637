"""`vyre-opt`: read a program, run passes on it, and print it as IR, target text or a report."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.tools.console import run_command
from vyre.tools.opt.driver import VyreOptMain


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command(lambda: VyreOptMain(arguments).execute())
