"""`linearize` on the reference, and the index by axis with which the sanitizer names an element."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation

from vyre.dialects import kernel
from vyre.dialects.kernel.arrays import OUTSIDE
from vyre.dialects.scalars import I32, Array


def linearize(operands: Sequence[Array]) -> Array:
    rank, flat, inside = len(operands) // 3, operands[-1], np.ones(1, np.bool_)
    for axis in range(rank):
        index, extent, stride = operands[axis:-1:rank]
        flat, inside = flat + index * stride, inside & (index < extent)
    return np.where(inside, flat, np.uint32(OUTSIDE))


class Element(NamedTuple):
    indices: tuple[int, ...]
    shape: tuple[int, ...]


class Indices:
    """The operands with which each `linearize` last ran, and the threads that ran it."""

    def __init__(self) -> None:
        self._latest: dict[object, tuple[Array, Sequence[Array]]] = {}

    def note(self, op: kernel.LinearizeOp, threads: Array, operands: Sequence[Array]) -> None:
        self._latest[op] = threads, operands

    def element(self, access: Operation, thread: int) -> Element | None:
        """What a thread's access names, if it is one to an array."""
        if not isinstance(access, kernel.AccessOp) or access.index.owner not in self._latest:
            return None
        threads, operands = self._latest[access.index.owner]
        if not len(positions := np.flatnonzero(threads == thread)):
            return None
        numbers, rank = [int(x[positions[0] % len(x)]) for x in operands], len(operands) // 3
        shape = tuple(numbers[rank : 2 * rank])
        # A negative index that is still negative has had its extent added.
        pairs = zip(numbers, shape, strict=False)
        index = (k - (1 << 32) - n if k > max(I32.highest, n) else k for k, n in pairs)
        return Element(tuple(index), shape)
