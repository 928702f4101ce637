"""Votes through workgroup memory."""

from __future__ import annotations

from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import Update, Value


def workgroup_vote(
    words: SSAValue, index: Value, update: Update, amount: Value, voting: Value
) -> Value:
    """The bits of a word that change when the voting threads each update it.

    Reading the word before and after spares resetting it, and so a third barrier.
    """
    b = index.builder
    before = b.load(words, index, in_bounds=True)
    b.insert(kernel.BarrierOp(workgroup_only=True))
    b.atomic(update, words, index, amount, voting, in_bounds=True)
    b.insert(kernel.BarrierOp(workgroup_only=True))
    return before ^ b.load(words, index, in_bounds=True)
