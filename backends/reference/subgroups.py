"""Subgroup ops. Values are laid out in a table, with a row of 32 for each subgroup that is here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from vyre.backends.reference.lanes import run_starts
from vyre.backends.reference.state import Slots, State, Step
from vyre.dialects import kernel
from vyre.dialects.operators import OPERATORS
from vyre.dialects.scalars import SUBGROUP_SIZE, Array, Scalar


def _tabulate(
    state: State, value: Array, masks: Sequence[Array], absent: Array
) -> tuple[Array, Array]:
    """The table, with `absent` where a lane takes no part, and each running lane's row."""
    padded_ids = state.lanes.narrow(state.batch.padded_id)
    rows = run_starts(padded_ids // SUBGROUP_SIZE).cumsum() - 1
    table = absent.repeat((rows[-1] + 1) * SUBGROUP_SIZE)
    cells = rows * SUBGROUP_SIZE + (padded_ids & SUBGROUP_SIZE - 1)
    table[cells] = np.where(masks[0], value, absent) if masks else value
    return table.reshape(-1, SUBGROUP_SIZE), rows


def _by_row(results: Array, rows: Array) -> Array:
    return results if len(results) == 1 else results.take(rows)


def ballot(op: kernel.BallotOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    def step(slots: Slots, state: State) -> None:
        condition, *masks = (slots[slot] for slot in operands)
        table, rows = _tabulate(state, condition, masks, np.zeros(1, np.bool_))
        slots[results[0]] = _by_row(np.packbits(table, bitorder="little").view(np.uint32), rows)

    return step


def shuffle(op: kernel.ShuffleOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    zero = Scalar.of(op.result).array(0)

    def step(slots: Slots, state: State) -> None:
        value, lane, *masks = (slots[slot] for slot in operands)
        table, rows = _tabulate(state, value, masks, zero)
        found = table.take(rows * SUBGROUP_SIZE + (lane & SUBGROUP_SIZE - 1))
        slots[results[0]] = np.where(lane < SUBGROUP_SIZE, found, zero)

    return step


def reduce(op: kernel.ReduceOp, operands: Sequence[int], results: Sequence[int]) -> Step:
    scalar = Scalar.of(op.result)
    combine = partial(OPERATORS[op.reduction.data].evaluate, flush=kernel.flushes(op))
    identity = scalar.array(op.reduction.data.identity(scalar))

    def step(slots: Slots, state: State) -> None:
        value, *masks = (slots[slot] for slot in operands)
        table, rows = _tabulate(state, value, masks, identity)
        # Each operator commutes, so folding in halves gives what the butterfly gives every lane.
        column = table.T.ravel()
        while len(column) > len(table):
            half = len(column) // 2
            column = combine(column[:half], column[half:])
        slots[results[0]] = _by_row(column, rows)

    return step
