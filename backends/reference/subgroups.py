"""Subgroup ops. Values are laid out in a table, with a row of 32 for each running subgroup."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from vyre.backends.reference.state import Slots, State, Step
from vyre.backends.reference.threads import pick, run_starts
from vyre.dialects import kernel
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import SUBGROUP_SIZE, Array, Scalar


def _tabulate(
    state: State, value: Array, masks: Sequence[Array], absent: Array
) -> tuple[Array, Array]:
    """The table, with `absent` where a thread takes no part, and each running thread's row."""
    padded_ids = state.threads.narrow(state.batch.padded_id)
    rows = run_starts(padded_ids // SUBGROUP_SIZE).cumsum() - 1
    table = absent.repeat((rows[-1] + 1) * SUBGROUP_SIZE)
    cells = rows * SUBGROUP_SIZE + (padded_ids & SUBGROUP_SIZE - 1)
    table[cells] = np.where(masks[0], value, absent) if masks else value
    return table.reshape(-1, SUBGROUP_SIZE), rows


def ballot(op: kernel.BallotOp, state: State, condition: Array, *masks: Array) -> list[Array]:
    table, rows = _tabulate(state, condition, masks, np.zeros(1, np.bool_))
    return [pick(np.packbits(table, bitorder="little").view(np.uint32), rows)]


def shuffle(
    op: kernel.ShuffleOp, state: State, value: Array, source: Array, *masks: Array
) -> list[Array]:
    zero = np.zeros(1, value.dtype)
    table, rows = _tabulate(state, value, masks, zero)
    found = table.take(rows * SUBGROUP_SIZE + (source & SUBGROUP_SIZE - 1))
    return [np.where(source < SUBGROUP_SIZE, found, zero)]


def reduce(op: kernel.ReduceOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    scalar = Scalar.of(op.result)
    combine = partial(OPERATORS[op.reduction.data].evaluate, flush=kernel.flushes(op))
    identity = scalar.array(op.reduction.data.identity(scalar))

    def step(slots: Slots, state: State) -> None:
        value, *masks = (slots[slot] for slot in operands)
        table, rows = _tabulate(state, value, masks, identity)
        # Each operator commutes, so folding in halves gives what the butterfly gives every thread.
        column = table.T.ravel()
        while len(column) > len(table):
            half = len(column) // 2
            column = combine(column[:half], column[half:])
        slots[results[0]] = pick(column, rows)

    return step
