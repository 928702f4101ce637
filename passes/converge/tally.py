"""Votes through workgroup memory."""

from __future__ import annotations

from xdsl.ir import SSAValue

from vyre.dialects import kernel
from vyre.dialects.kernel import Builder, Update, Value


def allocate(function: kernel.FuncOp, label: str, count: int, *, zeroed: bool = True) -> SSAValue:
    """New words of workgroup memory."""
    op = kernel.AllocOp(label, kernel.ELEMENTS["u32"], count, uninitialized=not zeroed)
    op.result.name_hint = label
    return Builder.at_start(function).insert(op).result


def tally(words: SSAValue, index: Value, update: Update, amount: Value, voting: Value) -> Value:
    """The bits of a word that change when the voting lanes each update it.

    Reading the word before and after spares resetting it, and so a third barrier.
    """
    b = index.builder
    before = b.load(words, index, in_bounds=True)
    b.insert(kernel.BarrierOp())
    b.atomic(update, words, index, amount, voting, in_bounds=True)
    b.insert(kernel.BarrierOp())
    return before ^ b.load(words, index, in_bounds=True)
