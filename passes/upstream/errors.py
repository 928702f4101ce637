"""The errors of the passes on upstream IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from xdsl.ir import Operation

from vyre.common.errors import CompileError, Diagnostic, VyreError
from vyre.dialects.base import InvalidIRError, place_of

T = TypeVar("T")


def unsupported(op: Operation, cause: str, fix: str) -> CompileError:
    return CompileError(f"`{op.name}` {cause}", code="E-UNSUPPORTED", fix=fix, place=place_of(op))


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Report any exception as invalid IR at an op, since xDSL verifies less than MLIR does."""
    try:
        yield
    except VyreError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InvalidIRError(op, f"it cannot be converted: {cause}") from error


def for_each(items: Iterable[T], work: Callable[[T], object]) -> None:
    """Do the work on every item, even after a failure, and then raise all failures as one."""
    failures: dict[Diagnostic, None] = {}
    for item in items:
        try:
            work(item)
        except CompileError as error:
            failures |= dict.fromkeys(error.diagnostics)
    if failures:
        raise CompileError.of(list(failures))
