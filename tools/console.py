"""What the commands share: errors without tracebacks, and output files that are never half made."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NoReturn

from vyre.dialects.errors import InputError, Place, VyreError
from vyre.dialects.files import replacing


class ArgumentParser(argparse.ArgumentParser):
    """A parser whose usage errors end in a `Fix:` line, like every other error."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error[E-USAGE]: {message}\nFix: see `{self.prog} --help`.\n")


def run_command(body: Callable[[], int | None]) -> int:
    """Run a command and return its exit status, printing errors and warnings as diagnostics."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
        try:
            status = body() or 0
            sys.stdout.flush()
        except VyreError as error:
            print(error, file=sys.stderr)
            return 1
        except BrokenPipeError:
            # The reader left, as `head` does. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            return 130
        return status


@contextmanager
def output_file(path: str | Path) -> Iterator[BinaryIO]:
    """A stream that replaces `path` if the block succeeds, and leaves it as it was otherwise."""
    with _writing(path), replacing(Path(path)) as stream:
        yield stream


def check_output(path: str | Path) -> None:
    """Refuse a name that `output_file` would, before the work and without leaving a file."""
    with _writing(path):
        if (target := Path(path)).is_dir():
            target.open("wb").close()
        elif target.is_file() or not target.exists():
            TemporaryFile(dir=target.resolve().parent).close()


@contextmanager
def _writing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write the output: {error.strerror or error}",
            code="E-OUTPUT",
            fix="name a file in a folder that exists, is writable and has room.",
            place=Place(str(path)),
        ) from None
