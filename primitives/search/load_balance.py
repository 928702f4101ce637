"""Spreading uneven work evenly over the threads of a subgroup.

Each lane of a subgroup holds some *cards*: the edges of a node, say, or the set bits of a word.
A `Deal` numbers them all, and hands them out 32 at a time.

    lane         0  1  2  3          card    0  1  2  3  4  5
    cards held   2  0  3  1          owner   0  0  2  2  2  3
    before       0  2  2  5          rank    0  1  0  1  2  0

Every lane of the subgroup must make each call. On a CPU a workgroup is a single thread, whose
subgroup is itself. It gets its own cards one at a time, and takes a stretch of the items.
"""

from __future__ import annotations

from typing import NamedTuple

import vyre
from vyre.primitives.workgroup import stretch, subgroup_scan


def grid_threads() -> int:
    """The size of a search's grid, which is far below 2^32."""
    return vyre.u32(vyre.workgroup_count()) * vyre.workgroup_size()


def lanes() -> int:
    """The threads in a subgroup, which is known when compiling."""
    return min(32, vyre.workgroup_size())


def _halves(size: int) -> list[int]:
    return [size >> k for k in range(1, size.bit_length())]


class Share(NamedTuple):
    """Items that the grid's subgroups take in turns, each up to 32 at a time."""

    items: int
    span: int

    def turns(self) -> tuple[int, int, int]:
        """The range of this subgroup's first items. A few turns go to as many workgroups."""
        subgroup = (
            vyre.local_id() // lanes() * vyre.u32(vyre.workgroup_count()) + vyre.workgroup_id()
        )
        return stretch(subgroup * self.span, self.items, grid_threads() // lanes() * self.span)

    def item(self, first: vyre.u32) -> tuple[int, bool]:
        """The lane's item in a turn, and whether it has one."""
        lane = vyre.u32(vyre.subgroup_lane())
        return first + lane, lane < min(self.span, self.items - first)


def share(items: vyre.u32, least: int = 1) -> Share:
    """Turns of at least `least` items, and no longer than it takes to keep the grid busy."""
    return Share(items, min(lanes(), max(least, items // (grid_threads() // lanes()) + 1)))


class Deal(NamedTuple):
    before: int
    total: int

    def card(self, first: vyre.u32) -> tuple[int, int, bool]:
        """The owner and rank of the lane's card in the hand from `first`, and if there is one."""
        card, owner, before = first + vyre.subgroup_lane(), vyre.u32(0), vyre.u32(0)
        for step in _halves(lanes()):
            theirs = vyre.subgroup_shuffle(self.before, owner + step)
            if theirs <= card:
                owner, before = owner + step, theirs
        return owner, card - before, card < self.total

    def bit(self, word: int, first: int) -> tuple[int, bool]:
        """Where cards are set bits: the place of the lane's card among the subgroup's 1,024."""
        owner, rank, is_dealt = self.card(first)
        word, place = vyre.subgroup_shuffle(word, owner), vyre.u32(0)
        for step in _halves(32):
            below = vyre.popcount(word & (1 << step) - 1)
            if below <= rank:
                word, rank, place = word >> step, rank - below, place + step
        return 32 * owner + place, is_dealt

    def verdicts(self, verdict: bool, first: vyre.u32) -> int:
        """A hand's verdicts, back with the owners: bit `rank` is that on the card of that rank."""
        hand = vyre.subgroup_ballot(verdict)
        return hand >> (self.before - first) | hand << (first - self.before)


def deal(cards: int) -> Deal:
    return Deal(subgroup_scan(cards), vyre.subgroup_sum(cards))


def chosen_bits(word: int, verdicts: int) -> int:
    """Those set bits of a word whose ranks are set in `verdicts`."""
    chosen = vyre.u32(0)
    while word and verdicts:
        rest = word & word - 1
        chosen |= word ^ rest if verdicts & 1 else 0
        word, verdicts = rest, verdicts >> 1
    return chosen
