"""Deferring Ctrl-C, and any other signal with a Python handler, to the end of a critical section.

A handler runs between any two bytecodes of the main thread, and may raise. Just after a call into a
driver, that would lose the record of what the call did. In a finalizer or a callback from C,
Python would print the exception and drop it. Blocking the signal is no help: another thread would
take it, and the handler would still run here.
"""

from __future__ import annotations

# `signal` wraps these in conversions to enums, which cost many times as much as the calls.
import _signal  # type: ignore[import-not-found]
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from types import FrameType
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_SIGNALS = sorted(_signal.valid_signals())


class _Deferral:
    """A signal handler that replaces the installed ones, and records the signals for them."""

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: list[int] = []  # without their frames, which would keep locals alive
        self.is_over = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.is_over:  # A restored handler may raise before the others are restored.
            self._handlers[number](number, frame)
        elif number not in self._arrived:
            self._arrived.append(number)

    def install(self) -> None:
        # Nearly all are `SIG_DFL`, which is 0.
        for number in filter(_signal.getsignal, _SIGNALS):
            if callable(handler := _signal.getsignal(number)):
                self._handlers[number] = handler
                _signal.signal(number, self)

    def restore(self) -> None:
        for number, handler in self._handlers.items():
            if _signal.getsignal(number) is self:
                _signal.signal(number, handler)
        if self._arrived:
            with ExitStack() as deferred:
                for number in reversed(self._arrived):
                    deferred.callback(self._handlers[number], number, sys._getframe(1))


def uninterrupted(function: Callable[P, T]) -> Callable[P, T]:
    """Run the handlers of signals that arrive during a call after it. This costs microseconds."""

    @wraps(function)
    def deferring(*arguments: P.args, **options: P.kwargs) -> T:
        if threading.get_ident() != threading.main_thread().ident:
            return function(*arguments, **options)
        deferral = _Deferral()
        try:
            deferral.install()
            return function(*arguments, **options)
        finally:
            deferral.is_over = True
            deferral.restore()

    return deferring
