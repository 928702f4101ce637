"""What the commands share: errors without tracebacks, and output files that are never half made."""

from __future__ import annotations

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO, NoReturn

from vyre.common.errors import Diagnostic, InputError, SourceLocation, VyreError
from vyre.common.files import is_replaceable, replacing

_FAILED_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)


class ArgumentParser(argparse.ArgumentParser):
    """A parser whose usage errors end in a `Fix:` line, like every other error."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error[E-USAGE]: {message}\nFix: see `{self.prog} --help`.\n")

    def print_help(self, file: Any = None) -> None:
        """argparse's own ignores a write that fails."""
        if status := run_command(lambda: print(self.format_help(), end="", file=file)):
            self.exit(status)


def run_command(body: Callable[[], int | None]) -> int:
    """Run a command and return its exit status, printing errors and warnings as diagnostics."""
    _prepare_streams()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
        try:
            try:
                return body() or 0
            except VyreError as error:
                print(error, file=sys.stderr)
                return 1
            finally:
                sys.stdout.flush()
        except BrokenPipeError:  # The reader left, as `head` does.
            _discard_stdout()
            return 141
        except OSError as error:
            # Named files report their own errors, so a failed write with no name is this one.
            if error.errno not in _FAILED_WRITE or error.filename is not None:
                raise
            _discard_stdout()
            message = f"cannot write to standard output: {error.strerror}"
            fix = "send it to a file that is writable and has room."
            print(Diagnostic("E-OUTPUT", message, fix), file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return 130


def _prepare_streams() -> None:
    """Replace each closed standard stream, and escape what standard output cannot encode.

    Using a closed input or output then raises `OSError`. Messages to a closed stderr are dropped.
    """
    sys.stdin = sys.stdin or os.fdopen(os.open(os.devnull, os.O_WRONLY))
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or os.fdopen(os.open(os.devnull, os.O_WRONLY), "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _discard_stdout() -> None:
    """Drop the output that is still buffered, or Python would fail again to flush it at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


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
        elif is_replaceable(target):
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
            place=SourceLocation(str(path)),
        ) from None
