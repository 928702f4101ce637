"""A pool of device memory, since a driver takes far longer to allocate than to launch.

A queue runs its commands in order, so a block may go to its next owner while commands of the last
one are still waiting. A block that is dropped, on purpose or by an interrupt, is freed.
"""

from __future__ import annotations

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from weakref import ref

T = TypeVar("T")

_LEAST_BLOCK = 256


class Reclaimer(Generic[T]):
    """Holds resources until their owners are collected, which may be at any moment, in any thread.

    No Python code runs then, as it would in `__del__`, where a `KeyboardInterrupt` is dropped.
    """

    def __init__(self) -> None:
        self._resources: dict[ref[Any], T] = {}
        self._collected: deque[ref[Any]] = deque()

    def watch(self, owner: object, resource: T) -> None:
        self._resources[ref(owner, self._collected.append)] = resource

    def has_collected(self) -> bool:
        return bool(self._collected)

    def reclaim(self) -> list[T]:
        """Give up the resources whose owners are gone."""
        found = []
        while self._collected:
            if (resource := self._resources.pop(self._collected[0], None)) is not None:
                found.append(resource)
            self._collected.popleft()
        return found


@dataclass(frozen=True, eq=False)
class Block:
    """The owner of one buffer of the driver's."""

    size: int
    buffer: Any


class Memory:
    """The first `nbytes` of a block, which goes back to its pool with the last reference."""

    __slots__ = ("__weakref__", "block", "nbytes")

    def __init__(self, block: Block, nbytes: int) -> None:
        self.block, self.nbytes = block, nbytes


def block_size(nbytes: int) -> int:
    """The size class of a request: at most an eighth more, beyond the least size."""
    step = max(_LEAST_BLOCK, 1 << max(nbytes.bit_length() - 4, 0))
    return max(step, nbytes + -nbytes % step)


class Pool:
    """Lends blocks, and keeps those that come back."""

    def __init__(self) -> None:
        self._lent: Reclaimer[Block] = Reclaimer()
        self._idle: defaultdict[int, list[Block]] = defaultdict(list)

    def _sort_returned(self) -> None:
        for block in self._lent.reclaim():
            self._idle[block.size].append(block)

    def take(self, size: int) -> Block | None:
        self._sort_returned()
        return blocks.pop() if (blocks := self._idle.get(size)) else None

    def lend(self, block: Block, nbytes: int) -> Memory:
        memory = Memory(block, nbytes)
        self._lent.watch(memory, block)
        return memory

    def trim(self, allowance: int) -> bool:
        """Drop idle blocks, largest first, to fit the allowance. True if any was dropped."""
        self._sort_returned()
        excess = sum([size * len(blocks) for size, blocks in self._idle.items()]) - allowance
        if excess <= 0:
            return False
        for size in sorted(self._idle, reverse=True):
            while excess > 0 and self._idle[size]:
                self._idle[size].pop()
                excess -= size
        return True
