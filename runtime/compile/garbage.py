"""Fewer garbage collections during a compilation, which makes many objects and frees few."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 500_000
"""The net allocations that start a collection. It still bounds the garbage of a large program."""


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Raise the collector's threshold, and put it back unless somebody has set another meanwhile.

    Only a call that finds it low changes it, so calls may nest, and overlap among threads.
    """
    youngest, *older = before = gc.get_threshold()
    is_low = 0 < youngest < _THRESHOLD
    try:
        if is_low:
            gc.set_threshold(_THRESHOLD, *older)
        yield
    finally:
        if is_low and gc.get_threshold() == (_THRESHOLD, *older):
            gc.set_threshold(*before)
