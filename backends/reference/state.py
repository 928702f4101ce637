"""The state of a running batch, which every step is given."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import Operation

from vyre.backends.reference.engines import Engines
from vyre.backends.reference.sanitizer import Sanitizer
from vyre.backends.reference.threads import Batch, Threads
from vyre.common.errors import LaunchError
from vyre.dialects.base import place_of

Slots: TypeAlias = list[Any]
Step: TypeAlias = "Callable[[Slots, State], None]"


class State:
    """One batch as it runs."""

    def __init__(self, batch: Batch, sanitizer: Sanitizer | None) -> None:
        self.batch = batch
        self.sanitizer = sanitizer
        self.threads: Threads = batch.everyone
        self.changes = 0
        """Grows with each write, or while `watching` only with each that changes memory."""
        self.watching = False
        self.contests = 0
        """How many compare-exchanges have had to choose among threads."""
        self.engines: Engines | None = None
        """For code with asynchronous instructions: what they have in flight."""

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(0)

    def broken_promise(self, op: Operation, position: int, what: str, fix: str) -> LaunchError:
        """The error for a promise in the IR that the running thread at `position` does not keep."""
        thread = self.batch.describe(int(self.threads.ids[position]))
        return LaunchError(f"in {thread}, {what}", code="E-PROMISE", fix=fix, place=place_of(op))
